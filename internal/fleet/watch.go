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

// Change is a watch event for one caller.
type Change struct {
	Type    watch.EventType
	Entry   *cache.Entry
	Version int64
}

// Stream is a caller's open watch. Its Listing is the collection as it was when the watch was opened.
type Stream struct {
	*Listing
	caller  *Caller
	watcher *cache.Watcher
	record  *record
	// since is the version from which the caller's view of the members is known to have held.
	since int64
	// settled has the members whose outcome is from the latest survey, and not only remembered.
	settled    map[uint64]bool
	renew      *time.Timer
	namespaces namespaceCopies
	changes    []Change
}

// Watch opens a watch of the changes after a version or, if that is 0, after the stream's Listing. The caller must
// close it. An error with the code 410 belongs in the stream.
func (c *Caller) Watch(ctx context.Context, read Read, after int64) (*Stream, error) {
	s := &Stream{
		Listing: &Listing{Collection: c.fleet.Cache.Collection(read.Resource.GVR)}, caller: c,
		renew: time.NewTimer(access.Lifetime),
	}
	survey := survey{Read: read, verb: "watch"}
	standings, included, err := s.review(ctx, survey)
	if err != nil {
		return nil, err
	}
	if s.Sight, err = c.see(survey, standings); err != nil {
		return nil, err
	}
	s.include(included)
	if s.since = after; after == 0 {
		s.since = s.snapshot.Version
	}
	if s.since < s.record.changed.Load() {
		return nil, rightsChanged()
	}
	if IsNamespaces(read.Resource) {
		start, err := s.Collection.SnapshotAt(s.since, "")
		if err != nil {
			return nil, tooOld(after)
		}
		s.namespaces = newNamespaceCopies(s.copies(start, cache.Range{}))
	}
	if s.watcher, err = s.Collection.Watch(read.Namespace, s.since); err != nil {
		return nil, tooOld(after)
	}
	return s, nil
}

// review asks the members about the watch, and about the list that goes with it: if the right to list changes,
// what the caller holds from their last list is wrong too.
func (s *Stream) review(ctx context.Context, watching survey) ([]Standing, map[uint64]bool, error) {
	c, listing := s.caller, watching
	if err := c.refuseIndexedList(watching.Read); err != nil {
		return nil, nil, err
	}
	listing.verb, listing.hurried = "list", true
	standings := c.survey(ctx, watching)
	listStandings := c.survey(ctx, listing)
	if !slices.EqualFunc(standings, listStandings, func(a, b Standing) bool { return a.Answer == b.Answer }) {
		// A change in the right to list has just ended the decision on watching. If the old one were recorded, the
		// caller's next watch would find the same change again, and be refused.
		watching.hurried = true
		standings = c.survey(ctx, watching)
	}
	if ctx.Err() != nil {
		return nil, nil, ctx.Err()
	}
	var included map[uint64]bool
	for first := true; first || s.record.changed.Load() > s.snapshot.Version; first = false {
		s.snapshot = s.Collection.Snapshot()
		c.note(listing, listStandings, s.snapshot)
		s.record, included = c.note(watching, standings, s.snapshot)
	}

	s.settled = map[uint64]bool{}
	for member := range included {
		s.settled[member] = !included[member]
	}
	expires := time.Now().Add(access.Lifetime)
	for _, standing := range slices.Concat(standings, listStandings) {
		if !standing.Serves() {
			continue
		}
		s.settled[standing.Member.ID] = s.settled[standing.Member.ID] || included[standing.Member.ID]
		if standing.Expires.Before(expires) {
			expires = standing.Expires
		}
	}
	s.renew.Reset(time.Until(expires))
	return standings, included, nil
}

// refresh works out again what the caller may see, and fails if that has changed for any member.
func (s *Stream) refresh(ctx context.Context) error {
	c, err := s.caller.fleet.open(s.caller.Scope.Name, s.caller.Identity)
	if err != nil || c.Direct != s.caller.Direct || c.Scope.QualifiedNames != s.caller.Scope.QualifiedNames {
		return Errorf(http.StatusGone, "scope %q has changed: list again", s.caller.Scope.Name)
	}
	s.caller = c
	_, included, err := s.review(ctx, survey{Read: s.Read, verb: "watch", hurried: true})
	s.snapshot = cache.Snapshot{}
	if err != nil {
		return err
	}
	for member, was := range s.included {
		if is, known := included[member]; known && is != was {
			return rightsChanged()
		}
	}
	s.include(included)
	return nil
}

// Next waits for changes, or for a tick, and returns them with the version that they bring the caller to. They
// are valid until the next call. The stream's Listing is not valid after the first.
func (s *Stream) Next(ctx context.Context, tick <-chan time.Time) ([]Change, int64, error) {
	s.snapshot = cache.Snapshot{} // an open watch must not keep old entries alive
	for {
		var err error
		ticked := false
		select {
		case <-s.watcher.Ready():
		case <-tick:
			ticked = true
		case <-s.renew.C:
			err = s.refresh(ctx)
		case <-s.caller.reconfigured:
			err = s.refresh(ctx)
		case <-ctx.Done():
			err = ctx.Err()
		}
		if err != nil {
			return nil, 0, err
		}
		if version, err := s.collect(ctx); err != nil || ticked || len(s.changes) > 0 {
			return s.changes, version, err
		}
	}
}

func (s *Stream) collect(ctx context.Context) (int64, error) {
	clear(s.changes)
	s.changes = s.changes[:0]
	events, version, err := s.watcher.Next()
	if errors.Is(err, cache.ErrExpired) {
		return 0, Errorf(http.StatusGone, "this watch has fallen behind the fleet's history: list again")
	}
	for _, event := range events {
		if err := s.settle(ctx, event); err != nil {
			return 0, err
		}
		if change, ok := s.translate(event); ok {
			s.changes = append(s.changes, change)
		}
	}
	// This comes last: a caller who was told of a version after the change could resume from it, and never learn.
	if s.record.changed.Load() > s.since {
		return 0, rightsChanged()
	}
	return version, nil
}

// settle makes sure that it is known whether the caller sees the member that an event is from. It may have just
// joined, or left.
func (s *Stream) settle(ctx context.Context, event cache.Event) error {
	member := event.After.Source().Member
	if s.settled[member] || event.Deleted && s.included[member] {
		return nil
	}
	if err := s.refresh(ctx); err != nil {
		return err
	}
	if _, known := s.included[member]; !known {
		return rightsChanged()
	}
	s.settled[member] = true
	return nil
}

func (s *Stream) translate(event cache.Event) (Change, bool) {
	var before, after *cache.Entry
	if event.Before != nil && s.Shows(event.Before) {
		before = event.Before
	}
	if !event.Deleted && s.Shows(event.After) {
		after = event.After
	}
	if s.namespaces != nil && (before != nil || after != nil) {
		before, after = s.namespaces.apply(event.After.Key(), after)
	}
	change := Change{Type: watch.Modified, Entry: after, Version: s.watcher.Version(event)}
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

// Close ends the watch.
func (s *Stream) Close() {
	s.renew.Stop()
	s.watcher.Stop()
}
