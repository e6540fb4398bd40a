package search

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/fleet"
)

// store is where objects are. Whichever it is, a run judges them alike.
type store interface {
	// open settles what the caller may see of a read, as it is now or as it was for the first page.
	open(ctx context.Context, r *read, asked fleet.Read) error
	// objects yields what open reads of one kind hold, by namespace, name and cluster. It may leave out what does
	// not meet a narrowing, but need not.
	objects(ctx context.Context, reads []*read, n narrowing) iter.Seq2[item, error]
	// shortcut answers a run without handing it every object, and reports whether it could.
	shortcut(ctx context.Context, r *run, kinds []kind) (bool, error)
}

// narrowing is what a run goes on to ask of each object.
type narrowing struct {
	cache.Range
	words []string
	// done is the last object of earlier pages. The cache yields those again, as each adds to the query's budget.
	done cache.Key
}

// memory is the cache, at one version or, for 0, at the newest.
type memory struct {
	caller  *fleet.Caller
	version int64
}

func (m memory) open(ctx context.Context, r *read, asked fleet.Read) (err error) {
	if r.listing, err = m.caller.List(ctx, asked, m.version); err == nil {
		r.visibility = r.listing.Visibility
	}
	return err
}

func (memory) objects(_ context.Context, reads []*read, n narrowing) iter.Seq2[item, error] {
	entries := reads[0].listing.Copies(n.Range)
	if len(reads) > 1 {
		var all []*cache.Entry
		for _, r := range reads {
			all = slices.AppendSeq(all, r.listing.Copies(n.Range))
		}
		slices.SortFunc(all, func(a, b *cache.Entry) int { return a.Key().Compare(b.Key()) })
		entries = slices.Values(all)
	}
	return func(yield func(item, error) bool) {
		for e := range entries {
			if !yield(item{e, reads[0].listing.Collection}, nil) {
				return
			}
		}
	}
}

func (memory) shortcut(context.Context, *run, []kind) (bool, error) { return false, nil }

// refuseBothStores refuses reads whose objects no one snapshot holds, and says how to split them.
func refuseBothStores(reads []*read) error {
	cached, indexed := placementOf(reads, false), placementOf(reads, true)
	if cached == "" || indexed == "" {
		return nil
	}
	return invalid(specPath("kinds"), "a query reads the cache or OpenSearch, not both: ask once for what is cached (%s), and once for what is in OpenSearch (%s)",
		cached, indexed)
}

// homesOf describes the part of some reads that is in one store, in as few words as tell it from the rest.
func placementOf(reads []*read, indexed bool) string {
	type share struct {
		namespaces, clusters []string
		partial, byCluster   bool
	}
	shares := map[string]*share{}
	for _, r := range reads {
		here, there := r.placement.Cached, r.placement.Indexed
		if indexed {
			here, there = there, here
		}
		if shares[r.resource.String()] == nil {
			shares[r.resource.String()] = &share{}
		}
		s := shares[r.resource.String()]
		if s.partial = s.partial || len(here) == 0 && len(there) > 0; len(here) > 0 {
			s.namespaces, s.clusters = append(s.namespaces, r.namespace), append(s.clusters, here...)
			s.byCluster = s.byCluster || len(there) > 0
		}
	}
	var parts []string
	for _, text := range slices.Sorted(maps.Keys(shares)) {
		s := shares[text]
		if s.byCluster {
			text += " of the clusters " + fleet.Some(slices.Compact(slices.Sorted(slices.Values(s.clusters))))
		}
		if s.partial {
			text = fmt.Sprintf("%s in the namespaces %s", text, fleet.Some(s.namespaces))
		}
		if len(s.clusters) > 0 {
			parts = append(parts, text)
		}
	}
	return strings.Join(parts, "; ")
}
