package listwatch

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/url"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/object/resourceversion"
)

// After this many watches in a row that were cut at once and brought nothing, only a list can be believed.
const maxFruitless = 4

var (
	errRestored = errors.New("its resourceVersions have gone back")
	errOutage   = errors.New("it has been unreachable")
)

// Resumable is a Handler's error after which the watch may go on from the last event that the Handler took.
type Resumable struct{ Err error }

func (r Resumable) Error() string { return r.Err.Error() }

// keepWatching opens one watch after another, and returns why only a new list can be believed.
func (f *Follower) keepWatching(ctx context.Context, version string, events *backlog) error {
	m, retry := f.Member, member.NewRetry(ctx, MaxRetryDelay, "Watching again")
	// cut is when a watch was cut, until another has worked.
	for cut := (time.Time{}); ; {
		// That it has not been ready since may be all that shows of a restore, such as one that lost the credentials.
		if !cut.IsZero() && m.Health().ReadySince.After(cut) {
			return errOutage
		}
		began, from := time.Now(), version
		err := f.checkContinuity(ctx, version)
		if err == nil {
			version, err = f.watch(ctx, version, events)
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		f.Suspect = err != nil
		f.fruitless++
		if time.Since(began) > MaxRetryDelay || version != from {
			f.fruitless = 0
			retry.Reset()
		}
		if err == nil {
			cut = time.Time{}
		} else if errors.Is(err, ErrCut) {
			cut = time.Now()
		}
		if stall, ok := errors.AsType[*Stall](err); ok && !stall.flowing && f.freshness.listIsDue(events.listAge()) {
			return err
		}
		// Gateways cut watches all the time, so the objects are stale only if the next attempt fails too.
		routine := err == nil || errors.Is(err, ErrCut) && f.fruitless < maxFruitless
		if !routine && !isResumable(err) {
			return err
		}
		stale := err != nil && (!routine || !m.Health().Ready() || f.freshness.doubted)
		_ = events.do(statusKey, func() error { f.Handler.Interrupted(err, stale); return nil })
		if err != nil && (!retry.Pause(err) || !m.Wait(ctx, func() bool { return m.Health().Ready() || m.Health().Outages != f.Outages })) {
			return cmp.Or(context.Cause(ctx), err)
		}
	}
}

func isResumable(err error) bool {
	return errors.As(err, new(Resumable)) || errors.As(err, new(*Stall)) ||
		apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err) || apierrors.IsTooManyRequests(err)
}

// checkContinuity fails if the member may not be as the list found it. A restore from a backup, and a new
// definition of the resource, show only as a watch that ends early.
func (f *Follower) checkContinuity(ctx context.Context, version string) error {
	switch health := f.Member.Health(); {
	case health.Outages != f.Outages && health.Ready():
		return errOutage
	case health.Outages != f.Outages:
		return health.Problem
	case !f.Suspect:
		return nil
	}
	shape, err := f.definition(ctx)
	if err != nil {
		return err
	}
	page, err := f.peek(ctx)
	shape.Columns = page.Columns
	switch {
	case err != nil:
		return err
	case resourceversion.Newer(version, page.ResourceVersion):
		return errRestored
	case !shape.equal(f.Shape):
		return errRedefined
	}
	return nil
}

// peek returns the member's present version and columns, with the smallest list that there is.
func (f *Follower) peek(ctx context.Context) (Page, error) {
	unfiltered := f.Remote
	unfiltered.LabelSelector = "" // with one, the member would read on until something matched
	return f.page(ctx, unfiltered, url.Values{"limit": {"1"}}, func([]metav1.TableColumnDefinition, []byte, []byte) error { return nil })
}

// watch runs one watch, and returns the version that it has reached. The error is nil if it has run its time.
func (f *Follower) watch(following context.Context, version string, events *backlog) (string, error) {
	began, length := time.Now(), f.freshness.nextWatch()
	ctx, cancel := context.WithTimeout(following, length+maxLateness)
	defer cancel()
	var heard, changed time.Time
	resp, err := f.request(ctx, url.Values{
		"watch": {"true"}, "allowWatchBookmarks": {"true"}, "resourceVersion": {version}, "timeoutSeconds": {strconv.Itoa(int(length.Seconds()))},
	})
	if err == nil {
		defer resp.Body.Close()
		if !f.freshness.doubted {
			_ = events.do(statusKey, func() error { f.Handler.Opened(); return nil })
		}
		err = ReadEvents(resp.Body, func(e Event) error {
			e.Version = cmp.Or(e.Version, version)
			if err := f.deliver(events, e); err != nil {
				return err
			}
			version, heard = e.Version, time.Now()
			if e.Type != watch.Bookmark {
				changed = heard
			}
			return nil
		})
	}
	lateness := time.Since(began) - length
	if errors.Is(err, ErrCut) && ctx.Err() == nil && !heard.IsZero() || lateness > -punctual/10 && lateness < punctual {
		if stall := f.checkBacklog(following, version, time.Since(changed) < punctual); stall != nil {
			return version, stall
		}
	}
	switch {
	case errors.Is(ctx.Err(), context.DeadlineExceeded) && (resp == nil || errors.Is(err, ErrCut)):
		return version, f.judgeOverdue(following, version, events, began, heard)
	case !errors.Is(err, ErrCut):
	case lateness > -punctual/10 && lateness < punctual:
		f.freshness.endsWatches = true
		f.freshness.confirm(time.Now())
		return version, nil
	case !heard.IsZero(), lateness > 0 && length == probeWatch && errors.Is(err, io.EOF):
		// What was sent got through, and cannot be later than the watch is old.
		f.freshness.confirm(began)
	case f.freshness.overdue() && f.Member.Health().Ready(), lateness > 0 && length == probeWatch:
		return version, f.judgeOverdue(following, version, events, began, heard)
	}
	// An end that is not punctual may be a gateway's own time limit. The next watch is then a probe, which ends sooner.
	if errors.Is(err, ErrCut) && time.Since(began) > length {
		err = nil
	}
	return version, err
}

// deliver hands an event to the Handler, now or after the list, and moves the Cursor past it.
func (f *Follower) deliver(events *backlog, e Event) error {
	if err := f.Shape.checkColumns(e.Columns); err != nil {
		return err
	}
	return events.change(e, func(e Event) error {
		err := f.Handler.Change(e)
		if err == nil {
			f.Version = e.Version
		}
		return err
	})
}
