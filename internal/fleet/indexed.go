package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/index/opensearch"
	registry "fleetlens.io/fleetlens/internal/ingest"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/access"
	"fleetlens.io/fleetlens/internal/member/discovery"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// Homes names the members that have a part in a read, by where their objects are.
type Homes struct {
	Cached, Indexed []string
}

// Indexes reports whether any registry has a backendStore.
func (c *Caller) Indexes() bool { return c.fleet.Registry.Indexes() }

// Indexed returns the namespaces in which a member's resource is indexed. A single "" stands for all.
func (c *Caller) Indexed(m *member.Member, resource *discovery.Resource) []string {
	return c.fleet.Registry.Indexed(m, resource)
}

// Homes returns where the objects of a read are. It names no member while no registry has a backendStore.
func (c *Caller) Homes(read Read) (homes Homes) {
	if !c.Indexes() {
		return homes
	}
	for _, m := range c.Members {
		if read.Selection.In(m.Name) == nil {
			continue
		}
		switch c.fleet.Registry.State(m, read.Resource, read.Namespace).Mode {
		case registry.Cached:
			homes.Cached = append(homes.Cached, m.Name)
		case registry.Indexed:
			homes.Indexed = append(homes.Indexed, m.Name)
		}
	}
	return homes
}

// Some joins the first few of many names, for a message.
func Some(names []string) string {
	if more := len(names) - maxWarnings; more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:maxWarnings], ", "), more)
	}
	return strings.Join(names, ", ")
}

func (c *Caller) refuseIndexedList(read Read) error {
	homes, rest := c.Homes(read), ""
	if len(homes.Indexed) == 0 {
		return nil
	}
	if len(homes.Cached) > 0 {
		rest = fmt.Sprintf("; those of %s are cached: pick them by the label %s", Some(homes.Cached), fleetv1alpha1.ClusterKey)
	}
	return Errorf(http.StatusMethodNotAllowed,
		"%s are kept in OpenSearch, so the fleet cannot list or watch them: use a query, as in \"fleetlens search -k %[1]s\", or a cluster's own context%s",
		read.Resource, rest)
}

// refuseIndexedName refuses to find an owner in the index, which lags too far to route by. Members are asked for a
// Namespace instead, because kubectl gets that by its bare name after any 404.
func (c *Caller) refuseIndexedName(s survey) error {
	if len(c.Homes(s.Read).Indexed) == 0 || IsNamespaces(s.Resource) {
		return nil
	}
	return Errorf(http.StatusBadRequest, "%s are kept in OpenSearch, so a name needs its cluster: write %s@CLUSTER, which \"fleetlens search -k %[1]s -o name\" shows",
		s.Resource, s.name)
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

var errNoWorker = errors.New("no index worker has taken it up")

// IndexState says how far the index can be trusted for a member's resource in a namespace, or in all for "", and by
// which records.
func (f *Fleet) IndexState(records *Records, m *member.Member, resource *discovery.Resource, namespace string) (registry.State, []*opensearch.Record) {
	state := registry.State{Mode: registry.Indexed}
	var found []*opensearch.Record
	for _, within := range f.Registry.Indexed(m, resource) {
		if within != namespace && within != "" && namespace != "" {
			continue
		}
		record := records.byStream[opensearch.Stream{Cluster: m.Name, Resource: opensearch.ResourceName(resource.GVR), Namespace: within}]
		if record == nil || !record.Of(m) {
			return registry.State{Mode: registry.Indexed, Problem: errNoWorker}, nil
		}
		since, why := record.Stale(records.at)
		if since = cmp.Or(since, record.Heartbeat); why != "" && (state.Problem == nil || since.Before(state.StaleSince)) {
			state.StaleSince, state.Problem = since, errors.New(why)
		}
		found = append(found, record)
	}
	state.Synced = len(found) > 0 && !slices.ContainsFunc(found, func(r *opensearch.Record) bool { return !r.Synced() })
	return state, found
}

// Extract is the part of the index that one caller may list for one read.
type Extract struct {
	*Sight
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

// Index returns the client of the fleet's store, to be used with the slices of an Extract.
func (c *Caller) Index() (*opensearch.Client, error) { return c.fleet.Store.Client() }

// Extract is List for a resource in the index. It reads the records only for a caller whom a member allows.
func (c *Caller) Extract(ctx context.Context, read Read, readRecords func() (*Records, error)) (*Extract, error) {
	s := survey{Read: read, verb: "list"}
	standings := c.survey(ctx, s)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	e := &Extract{Generations: map[string]Generation{}}
	for i := range standings {
		standing := &standings[i]
		if standing.Mode == registry.Cached {
			return nil, RetryLater("the registries of %s are changing", read.Resource)
		} else if standing.Mode != registry.Indexed || standing.Answer != access.Allowed {
			continue
		}
		records, err := readRecords()
		if err != nil {
			return nil, err
		}
		state, found := c.fleet.IndexState(records, standing.Member, read.Resource, read.Namespace)
		state.Only = standing.Only
		if standing.State = state; state.Synced {
			e.add(read, standing, found)
		}
	}
	var err error
	e.Sight, err = c.see(s, standings)
	return e, err
}

func (e *Extract) add(read Read, standing *Standing, records []*opensearch.Record) {
	selectors := read.Selection.In(standing.Member.Name)
	for _, record := range records {
		source := record.Source(standing.Member)
		selectable := true
		for _, want := range selectors.Fields {
			selectable = selectable && source.Selects(want.Field)
		}
		if standing.Source = source; selectable {
			e.Generations[record.Generation] = Generation{record, source}
			e.Slices = append(e.Slices, opensearch.Slice{Generation: record.Generation, Namespace: read.Namespace, Selectors: selectors})
		}
	}
}
