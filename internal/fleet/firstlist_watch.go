package fleet

import (
	"cmp"
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/watch"

	"fleetlens.io/fleetlens/internal/cache"
)

func (c personal) watch(ctx context.Context, read Read, after int64) (*Watch, error) {
	first := c.fleet.firstLists.find(after)
	if first == nil {
		return c.cached.watch(ctx, read, after)
	} else if first.key != c.recordKey(read) {
		return nil, cannotFollow(after)
	}
	w, err := c.cached.watch(ctx, read, 0)
	if err != nil {
		return nil, err
	}
	changes := first.changesTo(w.Listing)
	answering := w.Clusters()
	// A member that no longer answers would look like deletions.
	lost := slices.ContainsFunc(first.Clusters(), func(name string) bool { return !slices.Contains(answering, name) })
	if lost || !isConfinedAlike(first.States, w.States) || !first.canRender(read) && len(changes) > 0 && changes[0].Type == watch.Deleted {
		w.Close()
		return nil, cannotFollow(after)
	}
	if len(changes) > 0 {
		w.ChangeStream = &catchUp{ChangeStream: w.ChangeStream, changes: changes, version: w.Version()}
	}
	return w, nil
}

// changesTo returns the events that lead from a first list to a later listing, in the order of their versions. The
// deletions have the first list's own, so that a client who resumes in their midst gets them again.
func (f *firstList) changesTo(now *Listing) []Change {
	var changes []Change
	rest := f.entries
	deleteNext := func() {
		changes, rest = append(changes, Change{watch.Deleted, rest[0], f.Version()}), rest[1:]
	}
	for e := range now.After(cache.Key{}) {
		for len(rest) > 0 && (rest[0].Key().Compare(e.Key()) < 0 || rest[0].Key() == e.Key() && rest[0].UID() != e.UID()) {
			deleteNext()
		}
		if len(rest) == 0 || rest[0].Key() != e.Key() {
			changes = append(changes, Change{watch.Added, e, now.VersionOf(e)})
			continue
		}
		if rest[0].MemberVersion() != e.MemberVersion() {
			changes = append(changes, Change{watch.Modified, e, now.VersionOf(e)})
		}
		rest = rest[1:]
	}
	for len(rest) > 0 {
		deleteNext()
	}
	slices.SortStableFunc(changes, func(a, b Change) int { return cmp.Compare(a.Version, b.Version) })
	return changes
}

// catchUp is a watch that starts with some changes, which bring its caller to the version that it was opened at.
type catchUp struct {
	ChangeStream
	changes []Change
	version int64
}

func (w *catchUp) Next(ctx context.Context, tick <-chan time.Time) ([]Change, int64, error) {
	if changes := w.changes; changes != nil {
		w.changes = nil
		return changes, w.version, nil
	}
	return w.ChangeStream.Next(ctx, tick)
}
