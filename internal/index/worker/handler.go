package worker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/klog/v2"

	"fleetlens.io/fleetlens/internal/member/listwatch"
	"fleetlens.io/fleetlens/internal/object/rawjson"
)

// A generation is its follower's handler. Each write carries the member's version, so the order in which the list
// and the watch write does not matter.
var _ listwatch.Handler = &generation{}

// BeginList has the record name the generation before it has a document, or the sweeper would take it for an
// abandoned one.
func (g *generation) BeginList() error {
	x := g.session
	x.worker.metrics.lists.Inc()
	x.mu.Lock()
	x.active = g
	x.mu.Unlock()
	return g.persist(func() error { _, err := x.publish(); return err })
}

func (g *generation) Add(object, cells []byte) error {
	g.describe()
	return g.write(g.ctx, watch.Added, object, cells)
}

func (g *generation) EndPage(objects int, exact bool) error {
	g.describe()
	x := g.session
	x.mu.Lock()
	defer x.mu.Unlock()
	g.objects, g.uncounted = g.objects+int64(objects), !exact
	if !errors.Is(x.problem, errRejected) { // the member answers again
		x.problem = errListing
	}
	return nil
}

// Commit makes the generation the one that counts, once all of its list can be found.
func (g *generation) Commit(string) error {
	reached, err := g.settle(g.ctx)
	if err != nil {
		return err
	}
	if err := g.persist(g.refresh); err != nil {
		return err
	}
	g.session.update(func() { g.complete = true })
	klog.FromContext(g.ctx).V(1).Info("Listed", "objects", reached.objects, "took", time.Since(g.began))
	return nil
}

func (g *generation) Opened() {
	if g.reached().problem != nil {
		g.session.update(func() { g.problem = nil })
	}
}

// Change gives up on a writer that has no room. A watch that nobody reads would fill a buffer, and there may be
// thousands, so the changes wait in the member instead.
func (g *generation) Change(e listwatch.Event) error {
	if e.Type != watch.Bookmark {
		g.changing.Lock()
		defer g.changing.Unlock()
		ctx, cancel := context.WithTimeout(g.ctx, g.session.worker.options.heartbeat()/2)
		defer cancel()
		if err := g.write(ctx, e.Type, rawjson.Bytes(e.Object), rawjson.Bytes(e.Cells)); errors.Is(err, context.DeadlineExceeded) {
			return errBehind
		} else if err != nil {
			return fmt.Errorf("a change cannot be indexed: %w", err)
		}
	}
	g.session.mu.Lock()
	defer g.session.mu.Unlock()
	g.position = e.Version
	switch e.Type {
	case watch.Added:
		g.objects++
	case watch.Deleted:
		g.objects--
	}
	return nil
}

// Interrupted holds the next watch back until the writer has caught up with this one.
func (g *generation) Interrupted(err error, stale bool) {
	if stale {
		g.session.update(func() { g.problem = err })
	}
	if errors.Is(err, errBehind) { // the follower says so too, but only once this has returned
		klog.FromContext(g.ctx).Info("Holding back the watch", "cause", err)
	}
	if err != nil {
		_, _ = g.settle(g.ctx) // it fails only once the generation has ended
	}
}
