package fleet

import (
	"fleetlens.io/fleetlens/internal/ingest"
	"fleetlens.io/fleetlens/internal/member"
)

// Cached returns what is being cached from a member, whether or not the caller may list it.
func (c *Caller) Cached(m *member.Member) ingest.Report { return c.fleet.ingester.Report(m) }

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
