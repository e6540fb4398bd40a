package search

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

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
	// segments is objects in consecutive pieces.
	segments(ctx context.Context, reads []*read, n narrowing) []segment
	// shortcut answers a run without handing it every object, and reports whether it could.
	shortcut(ctx context.Context, r *run, kinds []kind) (bool, error)
}

// stores are those of one page of one query. Only this file chooses between them.
type stores struct{ *index }

func newStores(caller *fleet.Caller, points *points, page *page) *stores {
	return &stores{&index{caller: caller, points: points, page: page, scratch: cache.New(time.Time{}), records: map[string]*fleet.Records{}}}
}

// unsearched returns a warning if a query that names no kinds passes over a store.
func unsearched(caller *fleet.Caller) []string {
	if !caller.Indexes() {
		return nil
	}
	return []string{"what is kept in OpenSearch was not searched: name its kinds"}
}

// stored is where a read's objects are. Once the read is open, it has its store's kind of listing.
type stored struct {
	placement    fleet.Placement
	store        store
	listing      *fleet.Listing
	indexListing *fleet.IndexListing
}

func (r *read) place(caller *fleet.Caller) {
	if r.err == nil {
		r.placement = caller.Placement(r.asked)
	}
}

// isRemote reports whether each look at the read's objects costs a request.
func (r *read) isRemote() bool { return len(r.placement.Indexed) > 0 }

// openInEachStore is for a walk, which has no pages to keep in step and no way to be split.
func (v *view) openInEachStore(ctx context.Context, reads []*read) error {
	remote := slices.DeleteFunc(slices.Clone(reads), func(r *read) bool { return !r.isRemote() })
	return cmp.Or(v.open(ctx, slices.DeleteFunc(reads, (*read).isRemote)), v.open(ctx, remote))
}

const reviewsAtOnce = 32

// open opens reads in one store, all at once, so that a slow member is waited for only once.
func (v *view) open(ctx context.Context, reads []*read) error {
	var from store = memory{v.caller, v.version}
	if slices.ContainsFunc(reads, (*read).isRemote) {
		from = v.stores.index
	}
	var opening errgroup.Group
	if len(reads) > maxReads { // a member would not answer so many access reviews in the time that each has
		opening.SetLimit(reviewsAtOnce)
	}
	for _, r := range reads {
		r.store = from
		opening.Go(func() error { r.open(ctx, v.caller); return nil })
	}
	_ = opening.Wait()
	return ctx.Err()
}

// align brings every listing to the newest one's version.
func (v *view) align() error {
	listed := slices.DeleteFunc(slices.Clone(v.reads), func(r *read) bool { return r.listing == nil })
	for _, r := range listed {
		v.version = max(v.version, r.listing.Version())
	}
	for _, r := range listed {
		if err := r.listing.Advance(v.version); err != nil {
			return err
		}
	}
	return nil
}

// isRemote reports whether any of the view's objects cost a request.
func (v *view) isRemote() bool { return slices.ContainsFunc(v.reads, (*read).isRemote) }

// everythingRemote is everything for the index.
func (n *neighbourhood) everythingRemote(namespace string) []*read {
	catalog := n.caller.CatalogOf(n.member)
	if _, known := n.remote[namespace]; known || catalog == nil || !n.caller.Indexes() {
		return n.remote[namespace]
	}
	var reads []*read
	for _, resource := range catalog.Resources {
		for _, within := range n.caller.Indexed(n.member, resource) {
			if namespace == "" || resource.Namespaced && (within == "" || within == namespace) {
				reads = append(reads, &read{resource: resource, namespace: cmp.Or(namespace, within)})
			}
		}
	}
	n.remote[namespace] = nil
	for _, r := range n.fit(reads) {
		n.remote[namespace] = append(n.remote[namespace], n.want(r.resource, r.namespace, true))
	}
	return n.remote[namespace]
}

// narrowing is what a run goes on to ask of each object.
type narrowing struct {
	cache.Range
	words []string
	// done is the last object of earlier pages. Unless After is set too, the cache yields those again, as each adds to
	// the query's budget.
	done cache.Key
}

// memory is the cache, at one version or, for 0, at the newest.
type memory struct {
	caller  *fleet.Caller
	version int64
}

func (m memory) open(ctx context.Context, r *read, asked fleet.Read) error {
	listing, err := m.caller.List(ctx, asked, m.version)
	if err != nil {
		return err
	}
	// What the members answered themselves is in no snapshot, and cannot be searched by name or owner.
	if listing.Fetched {
		return fmt.Errorf("its %s cannot be watched", r.resource)
	}
	r.listing, r.visibility = listing, listing.Visibility
	return nil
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
	return itemsOf(entries, reads[0].listing.Collection)
}

func (m memory) segments(ctx context.Context, reads []*read, n narrowing) (segments []segment) {
	if len(reads) > 1 && reads[0].namespace == "" { // members that are cached in different namespaces, whose objects interleave
		return []segment{m.objects(ctx, reads, n)}
	}
	for _, r := range reads {
		for _, entries := range r.listing.Split(n.Range, segmentSize) {
			segments = append(segments, itemsOf(entries, r.listing.Collection))
		}
	}
	return segments
}

func itemsOf(entries iter.Seq[*cache.Entry], collection *cache.Collection) iter.Seq2[item, error] {
	return func(yield func(item, error) bool) {
		for e := range entries {
			if !yield(item{e, collection}, nil) {
				return
			}
		}
	}
}

// openInOneStore refuses reads whose objects no one snapshot holds, and says how to split them.
func (v *view) openInOneStore(ctx context.Context, reads []*read) error {
	cached, indexed := placementOf(reads, false), placementOf(reads, true)
	if cached == "" || indexed == "" {
		return cmp.Or(v.open(ctx, reads), v.stores.err)
	}
	return invalid(specPath("kinds"), "a query reads the cache or OpenSearch, not both: ask once for what is cached (%s), and once for what is in OpenSearch (%s)",
		cached, indexed)
}

// placementOf describes the part of some reads that is in one store, in as few words as tell it from the rest.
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
		s.partial = s.partial || len(here) == 0 && len(there) > 0
		if len(here) > 0 {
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
