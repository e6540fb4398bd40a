package search

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"maps"
	"net/http"
	"sync"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/fleet"
	"fleetlens.io/fleetlens/internal/index/opensearch"
)

// What one query may fetch from the index to look at. Fetching an object takes several times as long as evaluating it.
const (
	maxFetched      = 50_000
	maxFetchedBytes = 512 << 20
)

// index is OpenSearch at one point in time, for one page of one query. It is contacted only once a read needs it.
type index struct {
	caller *fleet.Caller
	points *points
	page   *page
	// scratch compresses what is fetched. It numbers nothing, so each object has a version that is never issued.
	scratch *cache.Cache
	fetched int
	bytes   atomic.Int64

	mu      sync.Mutex
	held    *point
	records map[string]*fleet.Records
	// err is why the index cannot be read.
	err error
}

func (x *index) open(ctx context.Context, r *read, asked fleet.Read) (err error) {
	r.indexListing, err = x.caller.IndexListing(ctx, asked, func() (*fleet.Records, error) {
		x.mu.Lock()
		defer x.mu.Unlock()
		resource := opensearch.ResourceName(r.resource.GVR)
		if x.err == nil && x.records[resource] == nil {
			x.records[resource], x.err = x.readRecords(ctx, resource)
		}
		return x.records[resource], x.err
	})
	if err == nil {
		r.visibility = r.indexListing.Visibility
	}
	return err
}

func (x *index) readRecords(ctx context.Context, resource string) (*fleet.Records, error) {
	client, err := x.caller.Index()
	switch {
	case err != nil:
		return nil, x.explain(ctx, err)
	case x.held != nil:
	case x.page.Version != 0:
		x.held = x.points.take(x.page.Point, x.caller.Identity.Key(), x.page.Spec)
		if x.held == nil {
			return nil, expired()
		}
		x.held.Client = client // the credentials may have changed
		records, err := x.held.Resume(ctx, resource)
		return fleet.NewRecords(records, x.page.Now), x.explain(ctx, err)
	default:
		opened, err := x.points.open(ctx, client)
		if opensearch.IsMissing(err) {
			return fleet.NewRecords(nil, x.page.Now), nil
		} else if err != nil {
			return nil, x.explain(ctx, err)
		}
		x.held = newPoint(opened, x.caller.Identity.Key(), x.page.Spec)
	}
	records, err := client.Records(ctx, x.held.ID, resource)
	return fleet.NewRecords(records, x.page.Now), x.explain(ctx, err)
}

// handle names the point in time for the next page, if there is one.
func (x *index) handle() string {
	if x.held == nil {
		return ""
	}
	return x.held.handle
}

// finish closes the point in time, unless the caller may come back for it.
func (x *index) finish(ctx context.Context, user string, again bool) {
	if x.held != nil && again {
		x.points.keep(ctx, user, x.held)
	} else if x.held != nil {
		x.held.Close(ctx)
	}
}

func expired() error {
	return fleet.Errorf(http.StatusGone, "the first page's snapshot of the index is no longer kept: start again")
}

// explain turns a failure of OpenSearch into a Status. It has no Retry-After, which would keep the cause from the
// user for ten more tries.
func (x *index) explain(ctx context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case opensearch.HasTooManyClauses(err):
		return invalid(specPath("labelSelector"), "the selectors are too long for OpenSearch: use fewer requirements, or name fewer namespaces")
	case opensearch.HasStatus(err, http.StatusNotFound) && x.page.Version != 0:
		return expired()
	case opensearch.HasStatus(err, http.StatusTooManyRequests):
		return apierrors.NewTooManyRequests("the index is busy: "+err.Error(), 1)
	}
	return fleet.Errorf(http.StatusServiceUnavailable, "the index is unavailable: %v", err)
}

// filterOf is the only source of filters, so every request is held to what the caller may see.
func filterOf(reads []*read, n narrowing) opensearch.Filter {
	filter := opensearch.Filter{Owner: n.Owner, Selectors: n.Filter, Words: n.words}
	for _, r := range reads {
		filter.Slices = append(filter.Slices, r.indexListing.Slices...)
	}
	return filter
}

var keyOrder = []opensearch.Order{{Field: opensearch.Namespace}, {Field: opensearch.Name}, {Field: opensearch.Cluster}}

func (x *index) objects(ctx context.Context, reads []*read, n narrowing) iter.Seq2[item, error] {
	return func(yield func(item, error) bool) {
		// One more than there is room for tells a read that is too large from one that is over.
		search := opensearch.Search{Filter: filterOf(reads, n), Order: keyOrder, Limit: max(maxFetched-x.fetched, 0) + 1}
		if n.done.Name != "" {
			search.After = []any{n.done.Namespace, n.done.Name, n.done.Cluster}
		}
		for object, err := range x.fetch(ctx, generationsOf(reads), search) {
			if x.fetched++; err == nil && x.fetched > maxFetched {
				err = tooMuch()
			}
			if err = cmp.Or(err, x.checkBytes()); err != nil {
				yield(item{}, err)
				return
			}
			// The index cannot compare a label with a number.
			if reads[0].visibility.Selection.In(object.Cluster()).Matches(object.Entry) && !yield(object, nil) {
				return
			}
		}
	}
}

func (x *index) segments(ctx context.Context, reads []*read, n narrowing) []segment {
	return []segment{x.objects(ctx, reads, n)}
}

const advice = "narrow it by cluster, namespace, label, field or text"

func tooMuch() error {
	return invalid(specPath("kinds"), "the query has to look at more of the index than %d objects or %d MiB: %s", maxFetched, maxFetchedBytes>>20, advice)
}

// generationsOf returns the generations of reads in the index, by ID.
func generationsOf(reads []*read) map[string]fleet.Generation {
	generations := map[string]fleet.Generation{}
	for _, r := range reads {
		maps.Copy(generations, r.indexListing.Generations)
	}
	return generations
}

// checkBytes returns an error once too much has been fetched.
func (x *index) checkBytes() error {
	if x.bytes.Load() > maxFetchedBytes {
		return tooMuch()
	}
	return nil
}

// fetch may be called by several goroutines at once.
func (x *index) fetch(ctx context.Context, generations map[string]fleet.Generation, search opensearch.Search) iter.Seq2[item, error] {
	return func(yield func(item, error) bool) {
		if len(search.Slices) == 0 {
			return
		}
		for hit, err := range x.held.Scan(ctx, search) {
			var object item
			if g, asked := generations[hit.Generation]; err == nil && !asked {
				err = errors.New("OpenSearch sent a document that was not asked for")
			} else if err == nil {
				x.bytes.Add(int64(len(hit.Object)))
				object.collection = x.scratch.Collection(g.GVR())
				object.Entry, err = object.collection.NewEntry(g.Source, hit.Object, hit.Cells)
			}
			if !yield(object, x.explain(ctx, err)) || err != nil {
				return
			}
		}
	}
}
