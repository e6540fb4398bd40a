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
	registry "fleetlens.io/fleetlens/internal/ingest"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/access"
)

// liveTimeout is how long a resource that cannot be cached waits for one member.
const liveTimeout = 5 * time.Second

// ListLive asks each member, as the caller, for a resource that cannot be watched, and merges the answers.
func (c *Caller) ListLive(ctx context.Context, read Read, asTable bool) (*Sight, []*cache.Entry, error) {
	var standings []Standing
	for _, m := range c.Members {
		if read.Selection.In(m.Name) != nil {
			c.awaitCatalog(ctx, m)
			standings = append(standings, Standing{Member: m, State: c.fleet.Registry.State(m, read.Resource, read.Namespace)})
		}
	}
	lists, errs := make([][]*cache.Entry, len(standings)), make([]error, len(standings))
	var asking sync.WaitGroup
	for i := range standings {
		if standing := &standings[i]; standing.Serves() {
			asking.Go(func() {
				lists[i], errs[i] = c.listOne(ctx, read, standing, asTable)
				standing.Synced, standing.Verdict = true, verdictOf(errs[i])
			})
		}
	}
	asking.Wait()
	if at := slices.IndexFunc(errs, apierrors.IsBadRequest); at >= 0 {
		return nil, nil, errs[at]
	}
	sight, err := c.see(survey{Read: read, verb: "list"}, standings)
	entries := slices.Concat(lists...)
	slices.SortFunc(entries, func(a, b *cache.Entry) int { return a.Key().Compare(b.Key()) })
	return sight, entries, err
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

func (c *Caller) listOne(ctx context.Context, read Read, standing *Standing, asTable bool) ([]*cache.Entry, error) {
	ctx, cancel := context.WithTimeout(ctx, liveTimeout)
	defer cancel()
	m, filter := standing.Member, read.Selection.In(standing.Member.Name)
	req := member.NewRequest(ctx, http.MethodGet, read.Resource.Path(read.Namespace), url.Values{
		"labelSelector": {filter.LabelSelector()}, "fieldSelector": {filter.FieldSelector()}, "includeObject": {"Object"},
	}, nil)
	if asTable {
		req.Header.Set("Accept", registry.AcceptTable)
	}
	resp, err := member.OnlySuccess(c.Identity.Send(m, req)) //nolint:bodyclose // closed below, or by OnlySuccess
	if err != nil {
		return nil, err
	}
	defer func() { _ = resp.Body.Close() }()
	var source *cache.Source
	var entries []*cache.Entry
	_, err = registry.ReadPage(resp.Body, func(columns []metav1.TableColumnDefinition, object, cells []byte) error {
		if source == nil {
			source = registry.LiveSource(m, read.Resource, columns)
		}
		e, err := source.LiveEntry(object, cells)
		if err == nil && (len(standing.Only) == 0 || slices.Contains(standing.Only, e.Namespace())) {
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
func (c *Caller) askWhoHolds(ctx context.Context, s survey, standings []Standing) []*member.Member {
	ctx, cancel := context.WithTimeout(ctx, liveTimeout)
	defer cancel()
	holders := make([]*member.Member, len(standings))
	var asking sync.WaitGroup
	for i := range standings {
		if standing := &standings[i]; standing.Serves() {
			asking.Go(func() {
				resource := s.Resource
				if own := c.CatalogOf(standing.Member).Versions(resource.GVR.GroupResource()); len(own) > 0 {
					resource = own[0]
				}
				req := member.NewRequest(ctx, http.MethodGet, resource.Path(s.Namespace, s.name), nil, nil)
				resp, err := member.OnlySuccess(c.Identity.Send(standing.Member, req)) //nolint:bodyclose // closed below, or by OnlySuccess
				if err == nil {
					_ = resp.Body.Close()
					holders[i] = standing.Member
				} else if apierrors.IsNotFound(err) {
					err = nil
				}
				standing.Synced, standing.Verdict = true, verdictOf(err)
			})
		}
	}
	asking.Wait()
	return slices.DeleteFunc(holders, func(m *member.Member) bool { return m == nil })
}
