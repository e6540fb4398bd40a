package search

import (
	"cmp"
	"context"
	"iter"
	"runtime"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

const (
	// segmentSize is how many of the cache's entries one core takes at a time.
	segmentSize = 16 << 10
	// A scan lets other goroutines run each time it has looked at yieldEvery objects.
	yieldEvery = 512
)

// segment is some consecutive objects of a query.
type segment = iter.Seq2[item, error]

// collector takes the matches of one segment.
type collector struct {
	// add is called while a match is the subject.
	add func()
	// merge hands them to the whole. It is called for one segment at a time, in their order.
	merge func() error
}

// scan looks at every object, and has the matches of each segment collected by a run of the same plan.
//
// Segments are looked at side by side, and then merged in order, so that the answer is that of one pass over them all,
// with the same first error, wherever the segments were cut. That matters, since the cuts fall among hidden objects too.
func (r *run) scan(ctx context.Context, segments []segment, collect func(context.Context, *run) collector) error {
	inner, stop := context.WithCancel(ctx)
	defer stop()
	// turns[i] is closed once the segments before i have been merged. Until it closes the next, segment i owns r.
	turns := make([]chan struct{}, len(segments)+1)
	for i := range turns {
		turns[i] = make(chan struct{})
	}
	close(turns[0])
	r.cores.share(len(segments), func() func(int) {
		w := newRun(r.plan, &searchv1alpha1.QueryStatus{Kinds: r.status.Kinds})
		return func(i int) {
			defer func() { // even after a panic, the turn passes on in order
				<-turns[i]
				close(turns[i+1])
			}()
			if inner.Err() != nil {
				return
			}
			// What the segments before will leave of the budget is not known until they are merged.
			opening := int64(baseBudget)
			select {
			case <-turns[i]:
				opening = r.budget.balance
			default:
			}
			c := w.look(inner, segments[i], opening, collect)
			if <-turns[i]; inner.Err() != nil {
				return
			}
			if opening != r.budget.balance && !w.budget.holdsFrom(r.budget.balance) {
				c = w.look(inner, segments[i], r.budget.balance, collect)
			}
			if r.err = r.absorb(w, c); r.err != nil {
				stop()
			}
		}
	})
	r.err = cmp.Or(ctx.Err(), r.err)
	return r.err
}

// look starts afresh on one segment.
func (r *run) look(ctx context.Context, objects segment, opening int64, collect func(context.Context, *run) collector) collector {
	r.status.Matched, r.status.Unevaluated, r.budget, r.err = 0, nil, newBudget(opening), nil
	c, seen := collect(ctx, r), 0
	for object, err := range objects {
		if err != nil && r.err == nil {
			r.err = err
		}
		if !r.turn(ctx, object) {
			break
		}
		if r.meets(ctx) {
			r.status.Matched++
			c.add()
		}
		if seen++; seen%yieldEvery == 0 {
			runtime.Gosched()
		}
	}
	return c
}

// absorb adds what another run has found in the next segment.
func (r *run) absorb(w *run, c collector) error {
	if w.err != nil {
		return w.err
	}
	r.status.Matched += w.status.Matched
	r.budget.balance += w.budget.balance - w.budget.opening
	for _, u := range w.status.Unevaluated {
		r.countFailure(u.Field, u.Message, u.Objects)
	}
	return c.merge()
}
