package fleet

import (
	"context"
	"iter"
	"net/http"
	"slices"
	"sort"

	corev1 "k8s.io/api/core/v1"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/member/access"
)

// Listing is one snapshot of a resource, as one caller may see it.
type Listing struct {
	*Visibility
	Collection *cache.Collection
	snapshot   cache.Snapshot
	// entries are the objects of a listing that is Fetched, whose snapshot has a version only if it is a first list.
	entries []*cache.Entry
	log     *visibilityLog
	record  *record
	// rewound is set if the snapshot lacks some members' latest changes, and so is this caller's alone.
	rewound bool
}

// Version returns the newest fleet resourceVersion.
func (c *Caller) Version() int64 { return c.fleet.cache.Version() }

func (c cached) list(ctx context.Context, read Read, version int64) (*Listing, error) {
	s := check{Read: read, verb: "list"}
	states := c.checkMembers(ctx, s)
	if ctx.Err() != nil { // the verdicts are unknown for no fault of the members, and must not be recorded
		return nil, ctx.Err()
	}
	l := &Listing{Collection: c.fleet.cache.Collection(read.Resource.GVR), log: c.fleet.visibilityLog}
	var included map[uint64]bool
	// A change that this very list finds must come before its version, or its own watch would be refused.
	for l.record == nil || l.record.changed.Load() > l.snapshot.Version {
		l.snapshot = l.Collection.Snapshot()
		l.record, included = c.note(s, states, l.snapshot)
	}
	var err error
	l.Visibility, err = c.see(s, states)
	if err != nil {
		return nil, err
	}
	l.include(included)
	if version != 0 && version < l.record.changed.Load() {
		return nil, rightsChanged()
	} else if version != 0 {
		l.snapshot, err = l.Collection.SnapshotAt(version, l.part())
		if err != nil {
			return nil, tooOld(version)
		}
	}
	if err := l.rewind(); err != nil {
		return nil, err
	}
	return l, c.checkOneCopy(l.Read, l.After(cache.Key{}))
}

func rightsChanged() error {
	return Errorf(http.StatusGone, "the clusters that you can see have changed since that resource version: list again")
}

func tooOld(version int64) error {
	return Errorf(http.StatusGone, "too old resource version: %d is not in the fleet's history: list again", version)
}

// note enters a read in the visibility log.
func (c *Caller) note(s check, states []MemberState, snapshot cache.Snapshot) (*record, map[uint64]bool) {
	outcomes := make([]outcome, 0, len(c.Members)+len(c.outside))
	for _, m := range c.outside {
		outcomes = append(outcomes, outcome{member: m.ID})
	}
	for _, m := range c.Members {
		if s.Selection.In(m.Name) == nil {
			outcomes = append(outcomes, outcome{member: m.ID})
		}
	}
	for i := range states {
		if state := &states[i]; state.Serves() {
			outcomes = append(outcomes, outcome{
				member: state.Member.ID, included: state.Answer == access.Allowed,
				tentative: state.Answer == access.Unknown && !snapshot.Any(cache.Range{Cluster: state.Member.Name}),
			})
		}
	}
	return c.fleet.visibilityLog.note(c.recordKey(s.Read), s.verb == "watch", outcomes)
}

func (c *Caller) recordKey(read Read) recordKey {
	var extraKeys []string
	for _, m := range c.Members {
		extraKeys = append(extraKeys, m.Spec().Impersonation.ExtraKeys...)
	}
	slices.Sort(extraKeys)
	narrowing := access.DigestOf(read.Namespace, read.Selection.Text[0], read.Selection.Text[1])
	return recordKey{c.Identity.GetName(), c.Identity.KeyWith(slices.Compact(extraKeys)), c.Scope.Name, read.Resource.GVR, narrowing}
}

// Version returns the snapshot's version.
func (l *Listing) Version() int64 { return l.snapshot.Version }

// VersionOf returns the fleet resourceVersion of one of its entries.
func (l *Listing) VersionOf(e *cache.Entry) int64 {
	if !l.HasPages() {
		return l.Collection.Number(e)
	}
	return l.Collection.Version(e)
}

// HasPages reports whether the listing can be asked for again by its version.
func (l *Listing) HasPages() bool { return !l.Fetched || l.snapshot.Version != 0 }

// Keep says that the caller will ask for this snapshot again, for another page.
func (l *Listing) Keep() {
	if !l.rewound && !l.Fetched {
		l.Collection.Pin(l.snapshot, l.Namespace)
	}
}

// Copies yields each member's entries that are within a range, in key order. The read's own namespace and
// selectors replace the range's.
func (l *Listing) Copies(within cache.Range) iter.Seq[*cache.Entry] {
	if l.Fetched {
		return slices.Values(l.entries[sort.Search(len(l.entries), func(i int) bool { return l.entries[i].Key().Compare(within.After) > 0 }):])
	}
	return l.copies(l.snapshot, within)
}

// After yields the items of the list that come after a key. A Namespace is one item, however many members have it.
func (l *Listing) After(key cache.Key) iter.Seq[*cache.Entry] {
	copies := l.Copies(cache.Range{After: key})
	if !IsNamespaces(l.Resource) {
		return copies
	}
	return func(yield func(*cache.Entry) bool) {
		last := key.Name
		for e := range copies {
			if e.Name() != last && !yield(e) {
				return
			}
			last = e.Name()
		}
	}
}

// Pinned reports whether the selectors leave one member, so that names should be qualified to keep the caller's
// next requests there. A node name does that if only one member has the node, which is how kubectl drain lists.
func (c *Caller) Pinned(ctx context.Context, l *Listing) bool {
	node, byNode := l.Selection.Common.Exactly(cache.FieldNode)
	if l.Selection.Pinned != "" || !byNode || node == "" || !l.HasPages() {
		return l.Selection.Pinned != ""
	}
	holders := map[string]bool{}
	onNode := cache.Range{Namespace: l.Namespace}
	for _, want := range l.Selection.Common.Fields {
		if want.Field == cache.FieldNode {
			onNode.Filter.Fields = append(onNode.Filter.Fields, want)
		}
	}
	pods := slices.Values(l.entries)
	if !l.Fetched {
		pods = l.snapshot.Scan(onNode)
	}
	for e := range pods {
		if l.Fetched || l.included[e.Source().Member] {
			holders[e.Cluster()] = true
		}
	}
	for _, m := range c.nodeHolders(ctx, node) {
		holders[m] = true
	}
	return len(holders) == 1
}

// nodeHolders returns the members in which the caller can see a cached Node of that name.
func (c *Caller) nodeHolders(ctx context.Context, name string) []string {
	var holders []string
	for _, node := range c.fleet.cache.Collection(corev1.SchemeGroupVersion.WithResource("nodes")).Copies("", name) {
		m, question := c.Member(node.Cluster()), access.Question{Verb: "get", Resource: "nodes", Name: name}
		if m != nil && c.fleet.reviewer.Ask(ctx, m, c.Identity, question).Answer == access.Allowed {
			holders = append(holders, m.Name)
		}
	}
	return holders
}
