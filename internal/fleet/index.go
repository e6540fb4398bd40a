package fleet

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/index/opensearch"
	"fleetlens.io/fleetlens/internal/ingest"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/access"
	"fleetlens.io/fleetlens/internal/member/discovery"
)

// Placement names the members that have a part in a read, by where their objects are.
type Placement struct {
	Cached, Indexed []string
}

// Indexes reports whether any registry has a backendStore.
func (c *Caller) Indexes() bool { return c.fleet.ingester.Indexes() }

// Indexed returns the namespaces in which a member's resource is indexed. A single "" stands for all.
func (c *Caller) Indexed(m *member.Member, resource *discovery.Resource) []string {
	return c.fleet.ingester.Indexed(m, resource)
}

// Placement returns where the objects of a read are. It names no member while no registry has a backendStore.
func (c *Caller) Placement(read Read) (placement Placement) {
	if !c.Indexes() || c.IsPast() {
		return placement
	}
	for _, m := range c.Members {
		if read.Selection.In(m.Name) == nil {
			continue
		}
		switch c.fleet.ingester.State(m, read.Resource, read.Namespace).Mode {
		case ingest.Cached:
			placement.Cached = append(placement.Cached, m.Name)
		case ingest.Indexed:
			placement.Indexed = append(placement.Indexed, m.Name)
		}
	}
	return placement
}

// Records are some of the index's records, as of a moment.
type Records struct {
	at       time.Time
	byStream map[opensearch.Stream]*opensearch.Record
}

// NewRecords returns records that were read at a moment.
func NewRecords(records []*opensearch.Record, at time.Time) *Records {
	r := &Records{at: at, byStream: map[opensearch.Stream]*opensearch.Record{}}
	for _, record := range records {
		r.byStream[record.Stream] = record
	}
	return r
}

// IndexRecords reads all of the index's records. After an error there are none.
func (p Privileged) IndexRecords(ctx context.Context) (*Records, error) {
	var records []*opensearch.Record
	began := time.Now()
	client, err := p.index.Client()
	if err == nil {
		records, err = client.Records(ctx, "")
	}
	return NewRecords(records, began), err
}

var errNoWorker = errors.New("no index worker has taken it up")

// IndexState says how far the index can be trusted for a member's resource in a namespace, or in all for "", and by
// which records.
func (f *Fleet) IndexState(records *Records, m *member.Member, resource *discovery.Resource, namespace string) (ingest.State, []*opensearch.Record) {
	indexed := ingest.State{Mode: ingest.Indexed}
	var found []*opensearch.Record
	for _, within := range f.ingester.Indexed(m, resource) {
		if within != namespace && within != "" && namespace != "" {
			continue
		}
		record := records.byStream[opensearch.Stream{Cluster: m.Name, Resource: opensearch.ResourceName(resource.GVR), Namespace: within}]
		if record == nil || !record.Of(m) {
			return ingest.State{Mode: ingest.Indexed, Problem: errNoWorker}, nil
		}
		since, why := record.Stale(records.at)
		if since = cmp.Or(since, record.Heartbeat); why != "" && (indexed.Problem == nil || since.Before(indexed.StaleSince)) {
			indexed.StaleSince, indexed.Problem = since, errors.New(why)
		}
		found = append(found, record)
	}
	indexed.Synced = len(found) > 0 && !slices.ContainsFunc(found, func(r *opensearch.Record) bool { return !r.Synced() })
	return indexed, found
}

// IndexListing is the part of the index that one caller may list for one read.
type IndexListing struct {
	*Visibility
	// Slices must be in every request for its objects.
	Slices []opensearch.Slice
	// Generations describes those of the slices, by ID.
	Generations map[string]Generation
}

// Generation describes documents of one member.
type Generation struct {
	*opensearch.Record
	Source *cache.Source
}

// Index returns the client of the fleet's store, to be used with the slices of an IndexListing.
func (c *Caller) Index() (*opensearch.Client, error) { return c.fleet.index.Client() }

// IndexListing is List for a resource in the index. It reads the records only for a caller whom a member allows.
func (c *Caller) IndexListing(ctx context.Context, read Read, readRecords func() (*Records, error)) (*IndexListing, error) {
	s := check{Read: read, verb: "list"}
	states := c.checkMembers(ctx, s)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	e := &IndexListing{Generations: map[string]Generation{}}
	for i := range states {
		state := &states[i]
		if state.Mode == ingest.Cached {
			return nil, RetryLater("the registries of %s are changing", read.Resource)
		} else if state.Mode != ingest.Indexed || state.Answer != access.Allowed {
			continue
		}
		records, err := readRecords()
		if err != nil {
			return nil, err
		}
		indexed, found := c.fleet.IndexState(records, state.Member, read.Resource, read.Namespace)
		indexed.Only = state.Only
		state.State = indexed
		if indexed.Synced {
			e.add(read, state, found)
		}
	}
	var err error
	e.Visibility, err = c.see(s, states)
	return e, err
}

func (e *IndexListing) add(read Read, state *MemberState, records []*opensearch.Record) {
	selectors := read.Selection.In(state.Member.Name)
	for _, record := range records {
		source := record.Source(state.Member)
		selectable := true
		for _, want := range selectors.Fields {
			selectable = selectable && source.Selects(want.Field)
		}
		state.Source = source
		if selectable {
			e.Generations[record.Generation] = Generation{record, source}
			e.Slices = append(e.Slices, opensearch.Slice{Generation: record.Generation, Namespace: read.Namespace, Selectors: selectors})
		}
	}
}
