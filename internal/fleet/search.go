package fleet

import (
	"iter"
	"slices"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/ingest"
	"fleetlens.io/fleetlens/internal/member"
)

// Cached returns what is being cached from a member, whether or not the caller may list it.
func (c *Caller) Cached(m *member.Member) ingest.Report {
	report := c.fleet.ingester.Report(m)
	if c.IsPast() { // what is cached on demand is not recorded
		report.Streams = slices.DeleteFunc(report.Streams, func(s ingest.Stream) bool { return s.OnDemand })
	}
	return report
}

// Advance moves a listing on to a later version, so that listings of several resources can be one snapshot. Its
// member states stay as they were, so they never promise more than the snapshot holds.
func (l *Listing) Advance(version int64) error {
	if version <= l.snapshot.Version {
		return nil
	}
	snapshot, err := l.Collection.SnapshotAt(version, l.part())
	if err != nil {
		return RetryLater("the cache of %s is being replaced", l.Resource)
	}
	l.snapshot = snapshot
	return l.rewind()
}

// Split is Copies in consecutive parts of at most size entries, which may be read at the same time. It is only for a
// listing that is not Fetched.
func (l *Listing) Split(within cache.Range, size int) []iter.Seq[*cache.Entry] {
	parts := l.snapshot.Split(l.narrow(within), size)
	for i, part := range parts {
		parts[i] = func(yield func(*cache.Entry) bool) {
			own := memberFilters{}
			for e := range part {
				if own.shows(l.Visibility, e) && !yield(e) {
					return
				}
			}
		}
	}
	return parts
}

// EachCount calls each with the number of a member's entries, and the first, for every member that has any. It reports
// false, and may have called it for some, if selectors or a confinement make it necessary to look at them all.
func (l *Listing) EachCount(each func(first *cache.Entry, count int)) bool {
	for i := range l.States {
		m := l.States[i].Member
		if _, isConfined := l.confined[m.ID]; isConfined || len(l.Selection.In(m.Name).Labels)+len(l.Selection.In(m.Name).Fields) > 0 {
			return false
		}
		if count, first := l.snapshot.Count(m.Name, l.Namespace); count > 0 && l.Shows(first) {
			each(first, count)
		}
	}
	return true
}
