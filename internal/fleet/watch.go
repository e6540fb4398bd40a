package fleet

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/watch"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/member/access"
)

// cacheWatch follows the cache's history for one caller.
type cacheWatch struct {
	*Listing
	caller  *Caller
	watcher *cache.Watcher
	record  *record
	// since is the version from which the caller's view of the members is known to have held.
	since int64
	// settled has the members whose outcome is from the latest check, and not only remembered.
	settled    map[uint64]bool
	renew      *time.Timer
	namespaces namespaceCopies
	changes    []Change
}

func (c cached) watch(ctx context.Context, read Read, after int64) (*Watch, error) {
	w := &cacheWatch{
		Listing: &Listing{Collection: c.fleet.cache.Collection(read.Resource.GVR)}, caller: c.Caller,
		renew: time.NewTimer(access.Lifetime),
	}
	watching := check{Read: read, verb: "watch"}
	states, included, err := w.review(ctx, watching)
	if err != nil {
		return nil, err
	}
	w.Visibility, err = c.see(watching, states)
	if err != nil {
		return nil, err
	}
	w.include(included)
	w.since = after
	if after == 0 {
		w.since = w.snapshot.Version
	}
	if w.since < w.record.changed.Load() {
		return nil, rightsChanged()
	}
	if IsNamespaces(read.Resource) {
		start, err := w.Collection.SnapshotAt(w.since, "")
		if err != nil {
			return nil, tooOld(after)
		}
		w.namespaces = newNamespaceCopies(w.copies(start, cache.Range{}))
	}
	w.watcher, err = w.Collection.Watch(read.Namespace, w.since)
	if err != nil {
		return nil, tooOld(after)
	}
	return &Watch{w.Listing, w}, nil
}

// review asks each member whether the caller may watch, enters the answers in the visibility log, and sets the timer
// to ask again when the first of them expires. It also asks whether the caller may list: they hold the objects of
// their last list, and those are wrong too once that right has changed.
//
// It returns the members' states, and for each member ID whether the watch includes it.
func (w *cacheWatch) review(ctx context.Context, watching check) ([]MemberState, map[uint64]bool, error) {
	c, listing := w.caller, watching
	listing.verb, listing.hurried = "list", true
	states := c.checkMembers(ctx, watching)
	listStates := c.checkMembers(ctx, listing)
	if !slices.EqualFunc(states, listStates, func(a, b MemberState) bool { return a.Answer == b.Answer }) {
		// A change in the right to list has just ended the decision on watching. If the old one were recorded, the
		// caller's next watch would find the same change again, and be refused.
		watching.hurried = true
		states = c.checkMembers(ctx, watching)
	}
	if ctx.Err() != nil {
		return nil, nil, ctx.Err()
	}
	var included map[uint64]bool
	// The snapshot must be from after any change of view that these very notes record.
	for first := true; first || w.record.changed.Load() > w.snapshot.Version; first = false {
		w.snapshot = w.Collection.Snapshot()
		c.note(listing, listStates, w.snapshot)
		w.record, included = c.note(watching, states, w.snapshot)
	}

	w.settled = map[uint64]bool{}
	for member := range included {
		w.settled[member] = !included[member]
	}
	expires := time.Now().Add(access.Lifetime)
	for _, state := range slices.Concat(states, listStates) {
		if !state.Serves() {
			continue
		}
		w.settled[state.Member.ID] = w.settled[state.Member.ID] || included[state.Member.ID]
		if state.Expires.Before(expires) {
			expires = state.Expires
		}
	}
	w.renew.Reset(time.Until(expires))
	return states, included, nil
}

// refresh works out again what the caller may see, and fails if that has changed for any member.
func (w *cacheWatch) refresh(ctx context.Context) error {
	c, err := w.caller.fleet.open(w.caller.Scope.Name, w.caller.Identity)
	if err != nil || c.Direct != w.caller.Direct || c.Scope.QualifiedNames != w.caller.Scope.QualifiedNames {
		return Errorf(http.StatusGone, "scope %q has changed: list again", w.caller.Scope.Name)
	}
	if err := c.checkCached(w.Read); err != nil {
		return err
	}
	w.caller = c
	_, included, err := w.review(ctx, check{Read: w.Read, verb: "watch", hurried: true})
	w.snapshot = cache.Snapshot{}
	if err != nil {
		return err
	}
	for member, was := range w.included {
		if is, known := included[member]; known && is != was {
			return rightsChanged()
		}
	}
	w.include(included)
	return nil
}

func (w *cacheWatch) Next(ctx context.Context, tick <-chan time.Time) ([]Change, int64, error) {
	w.snapshot = cache.Snapshot{} // an open watch must not keep old entries alive
	for {
		var err error
		ticked := false
		select {
		case <-w.watcher.Ready():
		case <-tick:
			ticked = true
		case <-w.renew.C:
			err = w.refresh(ctx)
		case <-w.caller.reconfigured:
			err = w.refresh(ctx)
		case <-ctx.Done():
			err = ctx.Err()
		}
		if err != nil {
			return nil, 0, err
		}
		if version, err := w.collect(ctx); err != nil || ticked || len(w.changes) > 0 {
			return w.changes, version, err
		}
	}
}

func (w *cacheWatch) collect(ctx context.Context) (int64, error) {
	clear(w.changes)
	w.changes = w.changes[:0]
	events, version, err := w.watcher.Next()
	if errors.Is(err, cache.ErrExpired) {
		return 0, Errorf(http.StatusGone, "this watch has fallen behind the fleet's history: list again")
	}
	for _, event := range events {
		if err := w.settle(ctx, event); err != nil {
			return 0, err
		}
		if change, ok := w.translate(event); ok {
			w.changes = append(w.changes, change)
		}
	}
	// This comes last: a caller who was told of a version after the change could resume from it, and never learn.
	if w.record.changed.Load() > w.since {
		return 0, rightsChanged()
	}
	return version, nil
}

// settle makes sure that it is known whether the caller sees the member that an event is from. It may have just
// joined, or left.
func (w *cacheWatch) settle(ctx context.Context, event cache.Event) error {
	member := event.After.Source().Member
	if w.settled[member] || event.Deleted && w.included[member] {
		return nil
	}
	if err := w.refresh(ctx); err != nil {
		return err
	}
	if _, known := w.included[member]; !known {
		return rightsChanged()
	}
	w.settled[member] = true
	return nil
}

func (w *cacheWatch) translate(event cache.Event) (Change, bool) {
	var before, after *cache.Entry
	if event.Before != nil && w.Shows(event.Before) {
		before = event.Before
	}
	if !event.Deleted && w.Shows(event.After) {
		after = event.After
	}
	if w.namespaces != nil && (before != nil || after != nil) {
		before, after = w.namespaces.apply(event.After.Key(), after)
	}
	change := Change{Type: watch.Modified, Entry: after, Version: w.watcher.Version(event)}
	switch {
	case before == after:
		return Change{}, false
	case before == nil:
		change.Type = watch.Added
	case after == nil && event.Deleted:
		change.Type, change.Entry = watch.Deleted, event.After
	case after == nil: // it stopped matching, and its new state is not the caller's to see
		change.Type, change.Entry = watch.Deleted, before
	}
	return change, true
}

func (w *cacheWatch) Close() {
	w.renew.Stop()
	w.watcher.Stop()
}
