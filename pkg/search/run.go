package search

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/query/expr"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// maxReplyBytes is how much of objects and values a page takes before it ends early.
const maxReplyBytes = 16 << 20

// run is one evaluation of a plan, over objects that the caller may see. It knows nothing of users or members.
type run struct {
	*plan
	status    *searchv1alpha1.QueryStatus
	subject   subject
	evaluator *expr.Evaluator
	// values holds the subject's columns, as far as they have been evaluated.
	values []string
	// counted marks the columns whose failures have been counted over all objects already.
	counted []bool
	// err ends the run: the budget is spent, the store has failed, or the client has left.
	err        error
	replyBytes int
}

func newRun(p *plan, status *searchv1alpha1.QueryStatus) *run {
	return &run{
		plan: p, status: status, subject: subject{now: p.page.Now}, evaluator: expr.NewEvaluator(p.page.Now),
		values: make([]string, len(p.columns)), counted: make([]bool, len(p.columns)),
	}
}

func (r *run) answer(ctx context.Context, kinds []kind) error {
	if len(kinds) > 0 {
		if done, err := kinds[0].reads[0].store.shortcut(ctx, r, kinds); done || err != nil {
			return err
		}
	}
	if r.Drift != nil {
		return r.compare(ctx, kinds)
	}
	if r.resumes() {
		return r.resume(ctx, kinds)
	}
	return r.evaluate(ctx, r.matches(ctx, kinds, cache.Key{}))
}

func (r *run) evaluate(ctx context.Context, matches iter.Seq[item]) error {
	if len(r.GroupBy) == 0 {
		return r.list(ctx, matches)
	}
	return r.group(ctx, func(keys []key) ([]*group, error) { return r.gather(ctx, matches, keys) })
}

// narrowing returns what a store may leave out objects by, besides the selectors of its reads.
func (r *run) narrowing() narrowing {
	if r.Drift == nil {
		return narrowing{words: r.words}
	}
	// Drift needs every copy if one meets the filters, and copies are sure to share only these.
	var n narrowing
	for _, want := range r.selection.Common.Fields {
		if want.Field == cache.FieldName || want.Field == cache.FieldNamespace {
			n.Filter.Fields = append(n.Filter.Fields, want)
		}
	}
	return n
}

// turn makes an object the subject, and reports whether the run may go on.
func (r *run) turn(ctx context.Context, to item) bool {
	if r.err == nil {
		r.err = ctx.Err()
	}
	r.subject.turn(to)
	r.evaluator.Turn(&r.subject)
	clear(r.values)
	return r.err == nil
}

// matches yields the objects that meet the filters, each while it is the subject. The first kind starts after a key.
func (r *run) matches(ctx context.Context, kinds []kind, after cache.Key) iter.Seq[item] {
	return func(yield func(item) bool) {
		for i, k := range kinds {
			n := r.narrowing()
			if i == 0 {
				n.done = after
			}
			for object, err := range k.objects(ctx, n) {
				r.err = cmp.Or(r.err, err)
				if !r.turn(ctx, object) {
					return
				}
				if (n.done.Name == "" || object.Key().Compare(n.done) > 0) && r.meets(ctx) {
					r.status.Matched++
					if !yield(r.subject.item) {
						return
					}
				}
			}
		}
	}
}

// meets reports whether the subject meets text and where.
func (r *run) meets(ctx context.Context) bool {
	if found := r.subject.has(r.words, r.Exact); !found || r.where == nil {
		return found
	}
	holds, err := r.evaluator.Bool(ctx, r.where.Program)
	if err != nil {
		r.fail(ctx, r.where, err, true)
	}
	return holds
}

// value returns one of the subject's columns, as JSON.
func (r *run) value(ctx context.Context, column int) string {
	if r.values[column] == "" {
		var err error
		r.values[column], err = r.evaluator.JSON(ctx, r.columns[column].Program)
		if err != nil {
			r.values[column] = "null"
			r.fail(ctx, r.columns[column], err, !r.counted[column])
		}
	}
	return r.values[column]
}

// fail notes that an expression has failed on the subject.
func (r *run) fail(ctx context.Context, e *expression, err error, count bool) {
	switch {
	case ctx.Err() != nil:
		r.err = ctx.Err()
	case errors.Is(err, expr.ErrTooCostly):
		r.err = invalid(field.NewPath(e.field), "%v", err)
	case count:
		all := &r.status.Unevaluated
		at := slices.IndexFunc(*all, func(u searchv1alpha1.Unevaluated) bool { return u.Field == e.field })
		if at < 0 {
			at, *all = len(*all), append(*all, searchv1alpha1.Unevaluated{Field: e.field, Message: fmt.Sprintf("%.200s", err)})
		}
		(*all)[at].Objects++
	}
}

// reply returns JSON as a value of the reply.
func (r *run) reply(json string) searchv1alpha1.Value {
	r.replyBytes += len(json)
	return searchv1alpha1.Value{Raw: []byte(json)}
}

func (r *run) full() bool { return r.replyBytes > maxReplyBytes }
