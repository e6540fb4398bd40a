package search

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"fleetlens.io/fleetlens/internal/cache"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// list answers with rows. Of the objects that are not on the page it works out only what they are sorted by.
func (r *run) list(ctx context.Context, segments []segment) error {
	if _, err := r.sortKeys(ctx); err != nil {
		return err
	}
	all := &ranking{sort: r.Sort, keep: r.page.Offset + r.page.limit}
	if r.page.Version != 0 { // who asks for a second page is likely to ask for the rest
		all.keep = math.MaxInt
	}
	err := r.scan(ctx, segments, func(ctx context.Context, w *run) collector {
		keys, _ := w.sortKeys(ctx) // which has passed for r
		own, ranks := &ranking{sort: all.sort, keep: all.keep}, make([]rank, len(keys))
		return collector{
			add: func() {
				for i := range keys {
					ranks[i] = keys[i].rank()
				}
				own.add(w.subject.item, ranks)
			},
			merge: func() error { all.merge(own); return nil },
		}
	})
	if err != nil {
		return err
	}
	all.trim()
	r.status.Total = r.status.Matched
	sorted := r.newResults()
	sorted.items = all.items
	return r.reply(ctx, sorted)
}

// resumes reports whether the rows come in the stores' own order, and the page before has said where it ended.
func (r *run) resumes() bool {
	return r.page.Last != nil && len(r.Sort) == 0 && len(r.GroupBy) == 0 && r.Drift == nil
}

// resume answers with a later page, and looks only at the objects between its first row and its last.
func (r *run) resume(ctx context.Context, kinds []kind) error {
	last := r.page.Last
	from := slices.IndexFunc(kinds, func(k kind) bool { return k.Kind == last.Kind && k.GVR.GroupVersion().String() == last.APIVersion })
	if from < 0 {
		return invalid(specPath("continue"), "it is not the status.continue of a query")
	}
	items := r.matchesAfter(ctx, kinds[from:], last.Key)
	r.status.Total, r.status.Matched, r.status.Unevaluated = r.page.Total, r.page.Total, nil
	if r.page.Failures != nil {
		r.status.Unevaluated = append(r.status.Unevaluated, *r.page.Failures)
	}
	for _, object := range items {
		if !r.addRow(ctx, object) {
			break
		}
	}
	return r.err
}

// matchesAfter returns a page of the objects that meet the filters. The first kind starts after a key.
func (r *run) matchesAfter(ctx context.Context, kinds []kind, after cache.Key) (items []item) {
	for _, k := range kinds {
		n := r.narrowing()
		if n.done, after = after, (cache.Key{}); r.where == nil && len(r.columns) == 0 { // then no budget is needed
			n.After = n.done
		}
		for object, err := range k.objects(ctx, n) {
			if r.err = cmp.Or(r.err, err); !r.turn(ctx, object) {
				return items
			}
			if (n.done.Name == "" || object.Key().Compare(n.done) > 0) && r.meets(ctx) {
				if items = append(items, object); len(items) == r.page.limit {
					return items
				}
			}
		}
	}
	return items
}

func (r *run) sortKeys(ctx context.Context) (keys []key, _ error) {
	for i, name := range r.Sort {
		k, err := r.key(ctx, specPath("sort").Index(i), strings.TrimPrefix(name, "-"))
		if err != nil {
			return nil, err
		}
		keys = append(keys, k)
	}
	return keys, nil
}

// addRow adds an object to the reply, unless that is full or the run has ended.
func (r *run) addRow(ctx context.Context, object item) bool {
	if r.full() || !r.turn(ctx, object) {
		return false
	}
	row := searchv1alpha1.Row{
		Cluster: object.Cluster(), Namespace: object.Namespace(), Name: object.Name(), UID: object.UID(),
		Created: metav1.NewTime(object.Created()), Cells: map[string]searchv1alpha1.Value{}, Columns: map[string]searchv1alpha1.Value{},
	}
	row.APIVersion, row.Kind = object.Source().Kind.ToAPIVersionAndKind()
	for name, json := range r.subject.Cells() {
		row.Cells[name] = r.replyValue(json)
	}
	row.Matches = r.text.Places(object.Entry, r.subject.JSON)
	for i, column := range r.Columns {
		row.Columns[column.Name] = r.replyValue(r.value(ctx, i).json)
	}
	if r.IncludeObject {
		row.Object = new(r.replyValue(r.subject.JSON()))
	}
	r.status.Rows = append(r.status.Rows, row)
	return true
}
