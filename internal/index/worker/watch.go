package worker

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"fleetlens.io/fleetlens/internal/ingest"
	"fleetlens.io/fleetlens/internal/object/rawjson"
	"fleetlens.io/fleetlens/internal/object/resourceversion"
	"fleetlens.io/fleetlens/internal/object/table"
)

// After this many watches in a row that were cut at once and brought nothing, only a list can be believed.
const maxFruitless = 4

var (
	errRedefined = errors.New("its columns or selectable fields have changed")
	errRestored  = errors.New("its resourceVersions have gone back")
	errOutage    = errors.New("it has been unreachable")
)

// keepWatching opens one watch after another, and returns why only a new list can be believed.
func (g *generation) keepWatching() error {
	x := g.session
	retry := newRetry(g.ctx, maxRetryDelay, "Watching again")
	x.mu.Lock()
	interrupted := g.complete // it comes from another session
	x.mu.Unlock()
	for fruitless := 0; ; {
		began, from := time.Now(), g.reached().position
		err := g.checkContinuity(interrupted)
		if err == nil {
			err = x.remote.Watch(g.ctx, from, ingest.Watcher{Opened: g.opened, Bookmark: func(version string) { g.advance(version, 0) }, Change: g.change})
		}
		if interrupted = err != nil; !interrupted {
			continue
		}
		if fruitless++; time.Since(began) > maxRetryDelay || g.reached().position != from {
			fruitless = 0
			retry.reset()
		}
		switch {
		case g.ctx.Err() != nil:
			return err
		case errors.Is(err, ingest.ErrCut) && fruitless < maxFruitless:
			// Gateways cut watches all the time, and it is stale only if the next attempt fails.
		case errors.Is(err, errBehind), apierrors.IsUnauthorized(err), apierrors.IsForbidden(err), apierrors.IsTooManyRequests(err):
			x.update(func() { g.problem = err })
		default:
			return err
		}
		if !retry.pause(err) {
			return err
		}
		if _, err := g.settle(g.ctx); err != nil {
			return err
		}
	}
}

// checkContinuity fails if the member may not be as the generation knows it. A restore and a new definition show
// only as a watch that ends early.
func (g *generation) checkContinuity(interrupted bool) error {
	remote := g.session.remote
	if health := remote.Member.Health(); health.Outages != g.outages && health.Ready() {
		return errOutage
	} else if health.Outages != g.outages {
		return health.Problem
	} else if !interrupted {
		return nil
	}
	definition, err := remote.Definition(g.ctx)
	if err != nil {
		return err
	}
	page, err := g.page(url.Values{"limit": {"1"}}, func([]metav1.TableColumnDefinition, []byte, []byte) error { return nil })
	switch {
	case err != nil:
		return err
	case resourceversion.Newer(g.reached().position, page.ResourceVersion):
		return errRestored
	case !g.Source.Equal(g.sourceOf(g.shapeOf(definition, page.Columns))):
		return errRedefined
	}
	return nil
}

func (g *generation) reached() progress {
	g.session.mu.Lock()
	defer g.session.mu.Unlock()
	return g.progress
}

func (g *generation) opened() {
	if g.reached().problem != nil {
		g.session.update(func() { g.problem = nil })
	}
}

func (g *generation) advance(position string, objects int64) {
	g.session.mu.Lock()
	defer g.session.mu.Unlock()
	g.position, g.objects = position, g.objects+objects
}

// change gives up on a writer that has no room. A watch that nobody reads would fill a buffer, and there may be
// thousands, so the changes wait in the member instead.
func (g *generation) change(kind watch.EventType, reply table.Single) error {
	if err := g.checkColumns(reply.Columns); err != nil {
		return err
	}
	g.changing.Lock()
	defer g.changing.Unlock()
	ctx, cancel := context.WithTimeout(g.ctx, g.session.worker.options.heartbeat()/2)
	defer cancel()
	e, err := g.write(ctx, kind, rawjson.Bytes(reply.Object), rawjson.Bytes(reply.Cells))
	if errors.Is(err, context.DeadlineExceeded) {
		return errBehind
	} else if err != nil {
		return fmt.Errorf("a change cannot be indexed: %w", err)
	}
	var objects int64
	switch kind {
	case watch.Added:
		objects = 1
	case watch.Deleted:
		objects = -1
	}
	g.advance(strings.Clone(e.MemberVersion()), objects)
	return nil
}
