package fleet

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/ingest"
	"fleetlens.io/fleetlens/internal/member/access"
)

// A member that sheds load may fail to renew a caller's yes while its streams still flow. To leave it out would look
// like deletions, and to serve it would show what the caller may have lost the right to. So for access.Grace the caller
// keeps that member's objects as they last saw them: a list undoes the later changes, and a watch holds them back.

// honourLapse lets a member whose yes has lapsed answer with its past, if the history has that.
func (c *Caller) honourLapse(s check, state *MemberState) {
	lapse := state.Lapsed
	if lapse == nil || state.Mode != ingest.Cached || !state.Synced || time.Since(lapse.Given) > access.Grace && time.Since(s.woken) > access.Grace {
		return
	}
	asOf, err := c.fleet.cache.Collection(s.Resource.GVR).VersionAt(lapse.Seen, s.Namespace, state.Member.Name)
	if err != nil && !s.resumed {
		return
	}
	state.Answer, state.lapsed, state.asOf = access.Allowed, true, asOf
	if state.StaleSince.IsZero() || lapse.Seen.Before(state.StaleSince) {
		state.StaleSince, state.Problem = lapse.Seen, errors.New(state.Reason)
	}
}

// rewind takes the changes of the members whose yes has lapsed out of the listing's snapshot.
func (l *Listing) rewind() error {
	for i := range l.States {
		state := &l.States[i]
		if !state.lapsed || state.asOf >= l.Version() {
			continue
		}
		changes, err := l.Collection.Changes(state.asOf, l.Version(), l.Namespace, state.Member.Name)
		if err != nil {
			return RetryLater("the history of %s in cluster %s has just run out", l.Resource, state.Member.Name)
		}
		if len(changes) > 0 {
			l.snapshot, l.rewound = l.Collection.Undo(l.snapshot, changes), true
			l.log.withhold(l.record, state.Member.Name, state.asOf, l.Version())
		}
	}
	return nil
}

// heldChanges are one member's changes that a watch has yet to send.
type heldChanges struct {
	// from is the version up to which none is held.
	from  int64
	byKey map[cache.Key]heldChange
}

// heldChange is an object's last change. first is its state before any was held, and selected is the latest earlier
// state that the caller has selected.
type heldChange struct {
	cache.Event
	first, selected *cache.Entry
}

func (w *cacheWatch) hold(event cache.Event) {
	key := event.After.Key()
	held := w.held[key.Cluster]
	if held == nil {
		held = &heldChanges{from: w.watcher.Version(event) - 1, byKey: map[cache.Key]heldChange{}}
		w.held[key.Cluster] = held
	}
	change, known := held.byKey[key]
	if !known && !w.Shows(event.After) && (event.Before == nil || !w.Shows(event.Before)) {
		return
	} else if !known {
		change.first = event.Before
	}
	if event.Before != nil && w.Shows(event.Before) {
		change.selected = event.Before
	}
	change.Event = event
	held.byKey[key] = change
}

// resumeHolding takes up the changes that an earlier list or watch has withheld from the version that this one starts at.
func (w *cacheWatch) resumeHolding() (ok bool) {
	withheld, ok := w.log.withheldAt(w.record, w.since)
	for cluster, from := range withheld {
		events, err := w.Collection.Changes(from, w.since, w.Namespace, cluster)
		ok = ok && err == nil
		for _, event := range events {
			w.hold(event)
		}
	}
	return ok
}

// release returns the held changes of the members that have said yes again, as one for each object.
func (w *cacheWatch) release() (events []cache.Event) {
	for cluster, held := range w.held {
		if w.lapsed[cluster] {
			continue
		}
		for _, change := range held.byKey {
			change.Before = change.first
			if change.Deleted || !w.Shows(change.After) { // after a resume, the caller may have any of the states
				change.Before = change.selected
			}
			events = append(events, change.Event)
		}
		delete(w.held, cluster)
	}
	slices.SortFunc(events, func(a, b cache.Event) int { return cmp.Compare(w.watcher.Version(a), w.watcher.Version(b)) })
	return events
}
