package fleet

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/watch"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/member/access"
)

// A user's idle watches that need access reviews of their own take turns, once they are more than fewWatches: each
// is reviewed about once in as many seconds as there are of them. A watch is always reviewed before it sends a change.
const fewWatches = 30

// cacheWatch follows the cache's history for one caller.
type cacheWatch struct {
	*Listing
	caller  *Caller
	watcher *cache.Watcher
	// since is the version from which the caller's view of the members is known to have held.
	since int64
	// settled has the members whose outcome is from the latest check, and not only remembered.
	settled map[uint64]bool
	// lapsed has, by name, the members whose yes has lapsed, and held has what they have changed since.
	lapsed map[string]bool
	held   map[string]*heldChanges

	renew *time.Timer
	// reviewed is when the members were last asked, and expires is when the first of their answers does.
	reviewed, expires time.Time
	// narrow is 1 if the watch counts among those that take turns, and otherwise 0. turn scatters those.
	narrow int
	turn   float64
	// idle is set while the watch lets its answers stay expired, and woken is when that last ended.
	idle  bool
	woken time.Time

	namespaces namespaceCopies
	// holders has the member of the one copy in each namespace, if the read is OneCopy.
	holders       map[string]string
	changes       []Change
	releaseRecord func()
}

func (c cached) watch(ctx context.Context, read Read, after int64) (*Watch, error) {
	w := &cacheWatch{
		Listing: &Listing{Collection: c.fleet.cache.Collection(read.Resource.GVR), log: c.fleet.visibilityLog}, caller: c.Caller,
		renew: time.NewTimer(access.Lifetime), held: map[string]*heldChanges{},
	}
	w.record, w.releaseRecord = w.log.keep(c.recordKey(read))
	if err := w.open(ctx, read, after); err != nil {
		w.Close()
		return nil, err
	}
	return &Watch{w.Listing, w}, nil
}

func (w *cacheWatch) open(ctx context.Context, read Read, after int64) error {
	needsSnapshot := after == 0 || IsNamespaces(read.Resource) || read.OneCopy
	watching := check{Read: read, verb: "watch", ongoing: true, resumed: !needsSnapshot}
	states, included, err := w.review(ctx, watching)
	if err != nil {
		return err
	}
	w.Visibility, err = w.caller.see(watching, states)
	if err != nil {
		return err
	}
	w.include(included)
	w.since = cmp.Or(after, w.snapshot.Version)
	if w.since < w.record.changed.Load() {
		return rightsChanged()
	}
	if needsSnapshot {
		if err := w.startFrom(after); err != nil {
			return err
		}
	}
	w.watcher, err = w.Collection.Watch(w.part(), w.since)
	if err != nil || !w.resumeHolding() && after != 0 {
		return tooOld(after)
	}
	return nil
}

// startFrom makes the snapshot what the caller has at a version, or now for 0, and notes what the watch must know of it.
func (w *cacheWatch) startFrom(version int64) (err error) {
	if version != 0 {
		w.snapshot, err = w.Collection.SnapshotAt(version, w.part())
		if err != nil {
			return tooOld(version)
		}
	}
	if err := w.rewind(); err != nil {
		return err
	}
	if IsNamespaces(w.Resource) {
		w.namespaces = newNamespaceCopies(w.Copies(cache.Range{}))
	}
	return w.findHolders()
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

	w.settled, w.lapsed = map[uint64]bool{}, map[string]bool{}
	for member := range included {
		w.settled[member] = !included[member]
	}
	for _, state := range states {
		if state.lapsed {
			w.lapsed[state.Member.Name] = true
		}
	}
	narrow := 0
	w.reviewed, w.expires, w.turn = time.Now(), time.Now().Add(access.Lifetime), 2*rand.Float64()
	for _, state := range slices.Concat(states, listStates) {
		if !state.Serves() {
			continue
		}
		w.settled[state.Member.ID] = w.settled[state.Member.ID] || included[state.Member.ID]
		if state.Expires.Before(w.expires) {
			w.expires = state.Expires
		}
		if state.Narrow {
			narrow = 1
		}
	}
	w.log.countNarrow(c.Identity.GetName(), narrow-w.narrow)
	w.narrow = narrow
	w.renew.Reset(time.Until(w.expires))
	return states, included, nil
}

// renewInTurn is refresh, unless the watch is to wait for its turn.
func (w *cacheWatch) renewInTurn(ctx context.Context) error {
	rivals := w.narrow * w.log.countNarrow(w.caller.Identity.GetName(), 0)
	left := time.Duration(w.turn*float64(rivals)*float64(time.Second)) - time.Since(w.reviewed)
	if rivals <= fewWatches || left <= 0 || len(w.held) > 0 {
		return w.refresh(ctx)
	}
	w.idle = true
	w.renew.Reset(min(left, access.Lifetime))
	for i := range w.States {
		if state := &w.States[i]; state.OnDemand && state.Answers() {
			w.caller.keepDemand(w.Read, state)
		}
	}
	return nil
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
	if w.idle && len(w.lapsed) == 0 {
		w.woken = time.Now()
	}
	w.idle = false
	states, included, err := w.review(ctx, check{Read: w.Read, verb: "watch", hurried: true, ongoing: true, resumed: true, woken: w.woken})
	w.snapshot = cache.Snapshot{}
	if err != nil {
		return err
	}
	for member, was := range w.included {
		if is, known := included[member]; known && is != was {
			return rightsChanged()
		}
	}
	if !isConfinedAlike(w.States, states) {
		return rightsChanged()
	}
	w.States = states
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
			err = w.renewInTurn(ctx)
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
	if len(events) > 0 && !time.Now().Before(w.expires) {
		if err := w.refresh(ctx); err != nil {
			return 0, err
		}
	}
	for _, event := range events {
		if err := w.settle(ctx, event); err != nil {
			return 0, err
		}
	}
	if len(w.held) > 0 {
		events = append(w.release(), events...)
	}
	for _, event := range events {
		if len(w.lapsed) > 0 && w.lapsed[event.After.Cluster()] {
			w.hold(event)
		} else if change, ok := w.translate(event); ok {
			if err := w.followHolder(change); err != nil {
				return 0, err
			}
			w.changes = append(w.changes, change)
		}
	}
	for cluster, held := range w.held {
		w.log.withhold(w.record, cluster, held.from, version)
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
	if w.watcher != nil {
		w.watcher.Stop()
	}
	w.log.countNarrow(w.caller.Identity.GetName(), -w.narrow)
	w.releaseRecord()
}
