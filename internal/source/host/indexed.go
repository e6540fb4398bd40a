package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"fleetlens.io/fleetlens/internal/fleet"
	"fleetlens.io/fleetlens/internal/index/opensearch"
	"fleetlens.io/fleetlens/internal/ingest"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/discovery"
)

// recordsTimeout is the longest that OpenSearch holds up the writing of statuses.
const recordsTimeout = 5 * time.Second

type indexedFleet interface {
	Indexes() bool
	IndexRecords(context.Context) (*fleet.Records, error)
	IndexState(*fleet.Records, *member.Member, *discovery.Resource, string) (ingest.State, []*opensearch.Record)
}

// indexReading is the index's records as they were last read, for the one goroutine that writes statuses.
type indexReading struct {
	records *fleet.Records
	err     error
	expires time.Time
}

// report reads the records again after a second, or later if there are so many that it takes long.
func (r *indexReading) report(ctx context.Context, f Fleet) *indexReport {
	if start := time.Now(); start.After(r.expires) {
		ctx, cancel := context.WithTimeout(ctx, recordsTimeout)
		defer cancel()
		r.records, r.err = f.IndexRecords(ctx)
		r.expires = time.Now().Add(min(time.Second+5*time.Since(start), maxStatusDelay))
	}
	return &indexReport{indexReading: *r, fleet: f}
}

// isCached reports whether a registry without a backendStore has nothing more to wait for. Its wildcards skip what
// is indexed.
func isCached(f Fleet, m *member.Member, resource *discovery.Resource, namespace string) bool {
	state := f.State(m, resource, namespace)
	return state.Synced || state.OnDemand || state.Mode == ingest.Indexed || state.Mode == ingest.Unselected && f.Indexes()
}

// indexReport gathers what there is to say of one registry with a backendStore.
type indexReport struct {
	indexReading
	fleet Fleet
	// behind are members, and why is the first one's reason.
	behind []string
	why    string
	// cached are resources that another registry has served from memory.
	cached []string
}

func (s *indexReport) synced(m *member.Member, resource *discovery.Resource, namespace string) bool {
	if s.fleet.State(m, resource, namespace).Mode == ingest.Cached && !slices.Contains(s.cached, resource.String()) {
		s.cached = append(s.cached, resource.String())
	}
	state, records := s.fleet.IndexState(s.records, m, resource, namespace)
	if at := slices.IndexFunc(records, func(r *opensearch.Record) bool { return r.Detail != "" }); at >= 0 {
		state.Problem = fmt.Errorf("%s: %s", records[at].Problem, records[at].Detail)
	}
	if !resource.Can("watch") {
		state.Problem = errors.New("they cannot be watched, so they cannot be indexed")
	}
	if state.Problem != nil && !slices.Contains(s.behind, m.Name) {
		s.behind, s.why = append(s.behind, m.Name), cmp.Or(s.why, fmt.Sprintf("%s of %s: %v", resource, m.Name, state.Problem))
	}
	return state.Synced
}

func (s *indexReport) condition(otherwise metav1.Condition) metav1.Condition {
	switch {
	case s.err != nil:
		return notReady("StoreUnavailable", "%v", s.err)
	case len(s.behind) > 0:
		return notReady("IndexBehind", "the index is not current for %s (%s)", fleet.Some(s.behind), s.why)
	case len(s.cached) > 0:
		otherwise.Message += fmt.Sprintf(", but %s are served from memory while a registry without a backendStore names them too", fleet.Some(s.cached))
	}
	return otherwise
}
