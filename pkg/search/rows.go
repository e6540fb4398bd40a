package search

import (
	"context"
	"iter"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// list answers with rows. Of the objects that are not on the page it works out only what they are sorted by.
func (r *run) list(ctx context.Context, matches iter.Seq[item]) error {
	keys, err := r.sortKeys(ctx)
	if err != nil {
		return err
	}
	var items []item
	var ranks []rank
	for match := range matches {
		items = append(items, match)
		for _, k := range keys {
			ranks = append(ranks, k.rank())
		}
	}
	if r.err != nil {
		return r.err
	}
	for _, name := range r.Sort {
		if column := r.column(strings.TrimPrefix(name, "-")); column >= 0 {
			r.counted[column] = true
		}
	}
	r.status.Total = int64(len(items))
	for _, place := range cut(r.page, order(len(items), ranks, r.Sort)) {
		if !r.addRow(ctx, items[place]) {
			break
		}
	}
	return r.err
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
	var items []item
	for match := range r.matches(ctx, kinds[from:], last.Key) {
		if items = append(items, match); len(items) == r.page.limit {
			break
		}
	}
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
		row.Cells[name] = r.reply(json)
	}
	row.Matches = r.subject.matches(r.words, r.Exact)
	for i, column := range r.Columns {
		row.Columns[column.Name] = r.reply(r.value(ctx, i))
	}
	if r.IncludeObject {
		row.Object = new(r.reply(r.subject.JSON()))
	}
	r.status.Rows = append(r.status.Rows, row)
	return true
}
