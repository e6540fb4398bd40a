package fleet

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/ingest"
	"fleetlens.io/fleetlens/internal/member"
)

// personal is the store of a personal fleet, which often lives for one command. So the members themselves answer the
// first list of a resource, with no more than the reply needs, and the cache is filled for a repeat, a watch or a query.
//
// A first list has versions that the cache knows nothing of. It is kept, for its later pages, for writes that quote
// one of its objects, and for a watch, which starts with the differences between it and the cache. Those are all in
// one direction, because a first list counts only if it has ended before any stream of its objects began.
type personal struct{ cached }

func (c personal) list(ctx context.Context, read Read, version int64) (*Listing, error) {
	if first := c.fleet.firstLists.find(version); first != nil && first.Version() == version {
		if first.key != c.recordKey(read) || !first.canRender(read) {
			return nil, tooOld(version)
		}
		return first.Listing, nil
	}
	if version != 0 || !read.OneOff || IsNamespaces(read.Resource) || c.isFollowed(read) || !c.fleet.firstLists.begin(read) {
		return c.cached.list(ctx, read, version)
	}
	l, err := live(c.cached).list(ctx, read, 0)
	if apierrors.IsBadRequest(err) { // the members may differ in the fields that they select by, which the cache can tell
		return c.cached.list(ctx, read, 0)
	} else if err != nil {
		return nil, err
	}
	if !c.isFollowed(read) {
		l.snapshot.Version = l.Collection.NumberList(l.entries, namesOf(c.pickedBy(read)), read.Namespace)
	}
	if c.isFollowed(read) || l.snapshot.Version == 0 {
		return c.cached.list(ctx, read, 0)
	}
	c.fleet.firstLists.keep(&firstList{Listing: l, key: c.recordKey(read)})
	return l, nil
}

func (c personal) isFollowed(read Read) bool {
	return slices.ContainsFunc(c.pickedBy(read), func(m *member.Member) bool { return c.fleet.ingester.Follows(m, read.Resource, read.Namespace) })
}

func (c personal) pickedBy(read Read) []*member.Member {
	return slices.DeleteFunc(slices.Clone(c.Members), func(m *member.Member) bool { return read.Selection.In(m.Name) == nil })
}

// firstList is a first list that has been answered. Nothing changes its Listing.
type firstList struct {
	*Listing
	key   recordKey
	bytes int64
	used  time.Time
}

// canRender reports whether its entries have all that a read wants of them.
func (f *firstList) canRender(read Read) bool {
	return (f.Cells || !read.Cells) && (!f.MetadataOnly || read.MetadataOnly) && (!f.ForPrinting || read.ForPrinting)
}

// firstVersion returns the version of its first entry. The others follow, and then its own.
func (f *firstList) firstVersion() int64 { return f.Version() - int64(len(f.entries)) }

// firstLists keeps first lists by the limits of what is cached on demand.
type firstLists struct {
	limits ingest.Options

	mu    sync.Mutex
	asked map[listed]time.Time
	kept  []*firstList
}

type listed struct {
	resource  schema.GroupVersionResource
	namespace string
}

// begin reports whether a read is the first of its resource and namespace, or the first in a long time.
func (l *firstLists) begin(read Read) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	key := listed{read.Resource.GVR, read.Namespace}
	_, repeat := l.asked[key]
	l.asked[key] = time.Now()
	return !repeat
}

func (l *firstLists) keep(first *firstList) {
	for _, e := range first.entries {
		first.bytes += e.Size()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	first.used, l.kept = time.Now(), append(l.kept, first)
	slices.SortFunc(l.kept, func(a, b *firstList) int { return b.used.Compare(a.used) })
	var total int64
	l.kept = slices.DeleteFunc(l.kept, func(other *firstList) bool {
		total += other.bytes
		return other != first && total > l.limits.OnDemandBytes
	})
}

func (l *firstLists) expire() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.kept = slices.DeleteFunc(l.kept, func(first *firstList) bool { return time.Since(first.used) > l.limits.OnDemandIdle })
	for key, asked := range l.asked {
		if time.Since(asked) > l.limits.OnDemandIdle {
			delete(l.asked, key)
		}
	}
}

// find returns the list that has a version, as its own or an entry's, or nil.
func (l *firstLists) find(version int64) *firstList {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, first := range l.kept {
		if first.firstVersion() <= version && version <= first.Version() {
			first.used = time.Now()
			return first
		}
	}
	return nil
}

// entry returns the entry that has a version, or nil.
func (l *firstLists) entry(collection *cache.Collection, version int64) *cache.Entry {
	first := l.find(version)
	if first == nil || first.Collection != collection || version == first.Version() {
		return nil
	}
	return first.entries[version-first.firstVersion()]
}

func cannotFollow(version int64) error {
	return Errorf(http.StatusGone, "resource version %d is from a list that this watch cannot carry on from: list again", version)
}
