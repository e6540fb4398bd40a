package fleet

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/access"
	"fleetlens.io/fleetlens/internal/member/discovery"
	"fleetlens.io/fleetlens/internal/member/listwatch"
	"fleetlens.io/fleetlens/internal/object/table"
)

// liveTimeout is how long a resource that cannot be cached waits for one member.
const liveTimeout = 5 * time.Second

// ListLive asks each member, as the caller, for a resource that cannot be watched, and merges the answers.
func (c *Caller) ListLive(ctx context.Context, read Read, asTable bool) (*Visibility, []*cache.Entry, error) {
	var states []MemberState
	for _, m := range c.Members {
		if read.Selection.In(m.Name) != nil {
			c.awaitCatalog(ctx, m)
			states = append(states, MemberState{Member: m, State: c.fleet.Ingester.State(m, read.Resource, read.Namespace)})
		}
	}
	lists, errs := make([][]*cache.Entry, len(states)), make([]error, len(states))
	var asking sync.WaitGroup
	for i := range states {
		if state := &states[i]; state.Serves() {
			asking.Go(func() {
				lists[i], errs[i] = c.listOne(ctx, read, state, asTable)
				state.Synced, state.Verdict = true, verdictOf(errs[i])
			})
		}
	}
	asking.Wait()
	if at := slices.IndexFunc(errs, apierrors.IsBadRequest); at >= 0 {
		return nil, nil, errs[at]
	}
	visibility, err := c.see(check{Read: read, verb: "list"}, states)
	entries := slices.Concat(lists...)
	slices.SortFunc(entries, func(a, b *cache.Entry) int { return a.Key().Compare(b.Key()) })
	return visibility, entries, err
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

func (c *Caller) listOne(ctx context.Context, read Read, state *MemberState, asTable bool) ([]*cache.Entry, error) {
	ctx, cancel := context.WithTimeout(ctx, liveTimeout)
	defer cancel()
	m, filter := state.Member, read.Selection.In(state.Member.Name)
	req := member.NewRequest(ctx, http.MethodGet, read.Resource.Path(read.Namespace), url.Values{
		"labelSelector": {filter.LabelSelector()}, "fieldSelector": {filter.FieldSelector()}, "includeObject": {"Object"},
	}, nil)
	if asTable {
		req.Header.Set("Accept", listwatch.AcceptTable)
	}
	resp, err := member.OnlySuccess(c.Identity.Send(m, req)) //nolint:bodyclose // closed below, or by OnlySuccess
	if err != nil {
		return nil, err
	}
	defer func() { _ = resp.Body.Close() }()
	var source *cache.Source
	var entries []*cache.Entry
	_, err = listwatch.ReadPage(resp.Body, func(columns []metav1.TableColumnDefinition, object, cells []byte) error {
		if source == nil {
			source = LiveSource(m, read.Resource, columns)
		}
		e, err := source.LiveEntry(object, cells)
		if err == nil && (len(state.Only) == 0 || slices.Contains(state.Only, e.Namespace())) {
			entries = append(entries, e)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return entries, nil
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
