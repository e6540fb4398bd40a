package search

import (
	"context"
	"slices"
	"strings"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/query/fulltext"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// maxReplyBytes is how much of objects and values a page takes before it ends early.
const maxReplyBytes = 16 << 20

// run is one evaluation of a plan, over objects that the caller may see. It knows nothing of users or members, and
// belongs to one goroutine.
type run struct {
	*plan
	status  *searchv1alpha1.QueryStatus
	subject subject
	text    *fulltext.Matcher
	memo    *memo
	budget  budget
	// cores lets a scan use more than one, if it is set.
	cores *cores
	// values holds the subject's columns, as far as they have been evaluated.
	values []*value
	// counted marks the columns whose failures have been counted over all objects already.
	counted []bool
	// failures counts the calls of countFailure.
	failures int
	// sorted is what the page was cut from.
	sorted *results
	// err ends the run: the budget is spent, the store has failed, or the client has left.
	err        error
	replyBytes int
}

func newRun(p *plan, status *searchv1alpha1.QueryStatus) *run {
	text := fulltext.NewMatcher(p.words, p.Exact)
	text.AnnotationsFromJSON = p.HideSecrets
	return &run{
		plan: p, status: status, subject: subject{now: p.page.Now, hidesSecrets: p.HideSecrets}, text: text, memo: newMemo(p),
		budget: newBudget(baseBudget), values: make([]*value, len(p.columns)), counted: make([]bool, len(p.columns)),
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
	var segments []segment
	for _, k := range kinds {
		segments = append(segments, k.reads[0].store.segments(ctx, k.reads, r.narrowing())...)
	}
	return r.evaluate(ctx, segments)
}

func (r *run) evaluate(ctx context.Context, segments []segment) error {
	if len(r.GroupBy) == 0 {
		return r.list(ctx, segments)
	}
	return r.group(ctx, func([]key) ([]*group, error) { return r.gather(ctx, segments) })
}

// narrowing returns what a store may leave out objects by, besides the selectors of its reads.
func (r *run) narrowing() narrowing {
	if r.Drift == nil {
		n := narrowing{Range: cache.Range{Preload: r.partsRead()}}
		// The index has the hidden words too, so the count of objects that it hands over would tell whether a guess is right.
		if !r.HideSecrets {
			n.words = r.words
		}
		return n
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

// partsRead guesses which parts of each entry the run will look at. Only its speed depends on that.
func (r *run) partsRead() (parts cache.Parts) {
	if len(r.words) > 0 || r.LabelSelector != "" {
		parts |= cache.NamesAndLabels
	}
	if r.FieldSelector != "" {
		parts |= cache.SelectableValues
	}
	for _, e := range append(slices.Clip(r.columns), r.where) {
		if e != nil && slices.Contains(e.inputs.fields, "metadata") {
			parts |= cache.NamesAndLabels
		} else if e != nil && len(e.inputs.fields) > 0 && !e.inputs.inOutline {
			parts |= cache.SelectableValues
		}
		if e != nil && len(e.inputs.cells) > 0 {
			parts |= cache.Cells
		}
	}
	keys := r.GroupBy
	if len(keys) == 0 {
		keys = r.Sort
	}
	for _, name := range keys {
		if name = strings.TrimPrefix(name, "-"); name == "name" || name == "namespace" {
			parts |= cache.NamesAndLabels
		} else if r.column(name) < 0 && name != "cluster" && name != "kind" && name != "created" {
			parts |= cache.Cells
		}
	}
	return parts
}

// turn makes an object the subject, and reports whether the run may go on.
func (r *run) turn(ctx context.Context, to item) bool {
	if r.err == nil {
		r.err = ctx.Err()
	}
	r.subject.turn(to)
	r.budget.balance += objectBudget
	clear(r.values)
	return r.err == nil
}

// meets reports whether the subject meets text and where.
func (r *run) meets(ctx context.Context) bool {
	if len(r.words) > 0 && !r.text.Has(r.subject.Entry, r.subject.JSON) {
		r.noteHidden("text")
		return false
	} else if r.where == nil {
		return true
	}
	v := r.charge(r.where, r.memo.condition(ctx, &r.subject), true)
	if !v.holds && v.failure == "" && r.subject.lacksText && (!r.subject.isSecret() || strings.Contains(r.Where, "annotations")) {
		r.noteHidden("where")
	}
	return v.holds
}

// noteHidden counts a subject that a filter has turned down, if it might have passed but for hideSecrets.
func (r *run) noteHidden(filter string) {
	if r.subject.lacksText {
		r.countFailure(specPath(filter).String(), "their annotations, or a Secret that they hold, are hidden and were not searched", 1)
	}
}

// value returns one of the subject's columns.
func (r *run) value(ctx context.Context, column int) *value {
	if r.values[column] == nil {
		r.values[column] = r.charge(r.columns[column], r.memo.column(ctx, column, &r.subject), !r.counted[column])
	}
	return r.values[column]
}

// charge takes note of what an expression came to on the subject. It costs the same whether or not it was remembered.
func (r *run) charge(e *expression, v *value, countsFailure bool) *value {
	if r.spend(e.field, v.cost); v.fatal != nil && r.err == nil {
		r.err = v.fatal
	} else if v.failure != "" && countsFailure {
		r.countFailure(e.field, v.failure, 1)
	}
	return v
}

// countFailure notes that an expression has failed on some objects. The first message is the one that is kept.
func (r *run) countFailure(field, message string, objects int64) {
	all := &r.status.Unevaluated
	at := slices.IndexFunc(*all, func(u searchv1alpha1.Unevaluated) bool { return u.Field == field })
	if at < 0 {
		at, *all = len(*all), append(*all, searchv1alpha1.Unevaluated{Field: field, Message: message})
	}
	(*all)[at].Objects += objects
	r.failures++
}

// reply fills the page from results.
func (r *run) reply(ctx context.Context, sorted *results) error {
	r.sorted = sorted
	r.status.Total, r.status.Matched, r.status.Unevaluated = sorted.total, sorted.matched, slices.Clone(sorted.unevaluated)
	r.budget = sorted.budget
	for _, name := range r.Sort {
		if column := r.column(strings.TrimPrefix(name, "-")); column >= 0 {
			r.counted[column] = true
		}
	}
	for _, object := range cut(r.page, sorted.items) {
		if !r.addRow(ctx, object) {
			break
		}
	}
	for _, g := range cut(r.page, sorted.groups) {
		if !r.full() {
			r.addGroup(g)
		}
	}
	return r.err
}

// replyValue returns JSON as a value of the reply.
func (r *run) replyValue(json string) searchv1alpha1.Value {
	r.replyBytes += len(json)
	return searchv1alpha1.Value{Raw: []byte(json)}
}

func (r *run) full() bool { return r.replyBytes > maxReplyBytes }
