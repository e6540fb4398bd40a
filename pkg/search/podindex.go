package search

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/fleet"
	"fleetlens.io/fleetlens/internal/index/opensearch"
)

// requestsAtOnce is how many requests one query has OpenSearch work on.
const requestsAtOnce = 8

// memberPods is the indexed pods of one member that the caller may see.
type memberPods struct {
	filter      opensearch.Filter
	generations map[string]fleet.Generation
	// source is that of any of the generations, to make stand-ins with.
	source *cache.Source
}

// podsByMember divides slices, and returns the members in the order of their names.
func podsByMember(all []opensearch.Slice, generations map[string]fleet.Generation) []*memberPods {
	byName := map[string]*memberPods{}
	for _, slice := range all {
		g := generations[slice.Generation]
		if byName[g.Cluster] == nil {
			byName[g.Cluster] = &memberPods{generations: map[string]fleet.Generation{}, source: g.Source}
		}
		m := byName[g.Cluster]
		m.filter.Slices, m.generations[slice.Generation] = append(m.filter.Slices, slice), g
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b *memberPods) int { return strings.Compare(a.source.Cluster, b.source.Cluster) })
}

// askSideBySide returns the first error, which ends the other calls.
func askSideBySide[T any](ctx context.Context, all []T, ask func(context.Context, T) error) error {
	running, ctx := errgroup.WithContext(ctx)
	running.SetLimit(requestsAtOnce)
	for _, one := range all {
		running.Go(func() error { return ask(ctx, one) })
	}
	return running.Wait()
}

// anyHasFacts reports whether the index has pods' facts to ask for. Pods that lack them are fetched.
func anyHasFacts(generations map[string]fleet.Generation) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(generations)), func(g fleet.Generation) bool { return g.HasFacts })
}

// rebuilding ends a refusal that pods' facts would have avoided. It is empty if they all have them.
func rebuilding(generations map[string]fleet.Generation) string {
	var clusters []string
	for _, g := range generations {
		if !g.HasFacts {
			clusters = append(clusters, g.Cluster)
		}
	}
	if slices.Sort(clusters); len(clusters) == 0 {
		return ""
	}
	return fmt.Sprintf(", or wait: the index is being rebuilt for %s, which lifts this limit (if that does not end, see the workers' log)", fleet.Some(slices.Compact(clusters)))
}
