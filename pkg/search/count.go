package search

import (
	"context"
	"slices"

	"fleetlens.io/fleetlens/internal/cache"
)

// shortcut counts by cluster or kind without a scan, if nothing is filtered: the cache's index knows how many objects
// each member has in a namespace.
func (memory) shortcut(ctx context.Context, r *run, kinds []kind) (bool, error) {
	if len(r.GroupBy) == 0 || len(r.columns) > 0 || len(r.words) > 0 || r.where != nil ||
		slices.ContainsFunc(r.GroupBy, func(name string) bool { return name != "cluster" && name != "kind" }) {
		return false, nil
	}
	var batches []batch
	for _, k := range kinds {
		for _, read := range k.reads {
			if !read.listing.EachCount(func(first *cache.Entry, count int) {
				batches = append(batches, batch{standIn: item{first, read.listing.Collection}, count: int64(count)})
			}) {
				return false, nil
			}
		}
	}
	return true, r.group(ctx, func([]key) ([]*group, error) { return r.gatherBatches(ctx, batches) })
}
