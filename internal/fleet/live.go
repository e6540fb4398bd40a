package fleet

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/ingest"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/access"
	"fleetlens.io/fleetlens/internal/member/discovery"
	"fleetlens.io/fleetlens/internal/object/table"
)

// liveTimeout is how long a resource that cannot be cached waits for one member.
const liveTimeout = 5 * time.Second

// live is the store of a resource that cannot be watched. It asks each member, as the caller, every time.
type live struct{ *Caller }

func (c live) watch(_ context.Context, read Read, _ int64) (*Watch, error) {
	return nil, apierrors.NewMethodNotSupported(read.Resource.GVR.GroupResource(), "watch")
}

func (c live) holders(ctx context.Context, s check) ([]*member.Member, []MemberState, error) {
	// kubectl gets the Namespace after any 404, and would report that as missing if it were not served.
	unserved := IsNamespaces(s.Resource) && !slices.ContainsFunc(c.Members, func(m *member.Member) bool { return c.serves(m, s.Resource) })
	states := c.states(ctx, s.Read)
	for i := 0; unserved && i < len(states); i++ {
		states[i].State = ingest.State{Mode: ingest.Live}
	}
	return c.askWhoHolds(ctx, s, states), states, nil
}

// states returns the members that a read's selectors leave, as they stand before they are asked.
func (c live) states(ctx context.Context, read Read) []MemberState {
	var states []MemberState
	for _, m := range c.Members {
		if read.Selection.In(m.Name) != nil {
			c.awaitCatalog(ctx, m)
			state := c.fleet.ingester.State(m, read.Resource, read.Namespace)
			state.StaleSince, state.Source = time.Time{}, nil // those are the cache's
			states = append(states, MemberState{Member: m, State: state})
		}
	}
	return states
}

func (c live) list(ctx context.Context, read Read, version int64) (*Listing, error) {
	if version != 0 {
		return nil, Errorf(http.StatusBadRequest, "%s cannot be watched, so the fleet keeps no versions of it to page through or go back to", read.Resource)
	}
	states := c.states(ctx, read)
	lists, errs := make([][]*cache.Entry, len(states)), make([]error, len(states))
	var asking sync.WaitGroup
	var taken atomic.Int64
	for i := range states {
		if state := &states[i]; state.Serves() {
			asking.Go(func() {
				f := fetch{Caller: c.Caller, state: state, taken: &taken}
				errs[i] = f.run(ctx, read)
				lists[i] = f.entries
			})
		}
	}
	asking.Wait()
	if at := slices.IndexFunc(errs, apierrors.IsBadRequest); at >= 0 {
		return nil, errs[at]
	}
	visibility, err := c.see(check{Read: read, verb: "list", fetched: true}, states)
	entries := slices.Concat(lists...)
	slices.SortFunc(entries, func(a, b *cache.Entry) int { return a.Key().Compare(b.Key()) })
	if err == nil {
		err = c.checkOneCopy(read, slices.Values(entries))
	}
	return &Listing{Visibility: visibility, Collection: c.fleet.cache.Collection(read.Resource.GVR), entries: entries}, err
}

func verdictOf(err error) access.Verdict {
	switch {
	case err == nil:
		return access.Verdict{Answer: access.Allowed}
	case apierrors.IsForbidden(err):
		return access.Verdict{Answer: access.Refused}
	}
	return access.Verdict{Reason: err.Error()}
}

// askWhoHolds gets a name from each member that serves it, as the caller, and returns those that have it.
func (c *Caller) askWhoHolds(ctx context.Context, s check, states []MemberState) []*member.Member {
	ctx, cancel := context.WithTimeout(ctx, liveTimeout)
	defer cancel()
	holders := make([]*member.Member, len(states))
	var asking sync.WaitGroup
	for i := range states {
		if state := &states[i]; state.Serves() {
			asking.Go(func() {
				resource := s.Resource
				if own := c.CatalogOf(state.Member).Versions(resource.GVR.GroupResource()); len(own) > 0 {
					resource = own[0]
				}
				req := member.NewRequest(ctx, http.MethodGet, resource.Path(s.Namespace, s.name), nil, nil)
				resp, err := member.OnlySuccess(c.Identity.Send(state.Member, req)) //nolint:bodyclose // closed below, or by OnlySuccess
				if err == nil {
					_ = resp.Body.Close()
					holders[i] = state.Member
				} else if apierrors.IsNotFound(err) {
					err = nil
				}
				state.Synced, state.Verdict = true, verdictOf(err)
			})
		}
	}
	asking.Wait()
	return slices.DeleteFunc(holders, func(m *member.Member) bool { return m == nil })
}

// LiveSource describes the objects in a reply that a member has just made.
func LiveSource(m *member.Member, resource *discovery.Resource, columns []metav1.TableColumnDefinition) *cache.Source {
	return &cache.Source{
		Cluster: m.Name, Member: m.ID, Kind: resource.GVK(),
		Layout: table.NewLiveLayout(columns),
	}
}
