package search

import (
	"crypto/sha256"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"
	"unsafe"

	"fleetlens.io/fleetlens/internal/fairlru"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

const (
	// The results of this many queries are kept for their next pages, each for this long.
	maxKept, keptFor = 16, time.Minute
	// maxKeptBytes is for all queries together.
	maxKeptBytes = 256 << 20
)

// results is a query's groups or objects, in order. It does not change once it is made.
type results struct {
	groups []*group
	// items may be only the first.
	items          []item
	total, matched int64
	unevaluated    []searchv1alpha1.Unevaluated
	// budget is what finding them has left for a page's columns.
	budget budget
}

func (r *run) newResults() *results {
	return &results{total: r.status.Total, matched: r.status.Matched, unevaluated: slices.Clone(r.status.Unevaluated), budget: r.budget}
}

// size estimates the memory that results take, apart from the cache's entries.
func (r *results) size() int {
	total := len(r.items) * int(unsafe.Sizeof(item{}))
	for _, g := range r.groups {
		total += int(unsafe.Sizeof(*g)) + len(g.sums)*int(unsafe.Sizeof(sum{}))
		for _, key := range g.key { // whose rank may have a copy of it
			total += int(unsafe.Sizeof(key)+unsafe.Sizeof(rank{})) + 2*len(key)
		}
	}
	return total
}

// keptResults holds results between two pages, so that only the first has to find them. A page that finds none kept
// works them out again.
type keptResults struct {
	mu    sync.Mutex
	byKey *fairlru.Cache[keptKey, *keptEntry]
	bytes int
}

type keptEntry struct {
	*results
	bytes  int
	expiry *time.Timer
}

// keptKey is all that results depend on. The caller's rights have been checked again by the time it is made.
type keptKey struct {
	caller       string
	spec         uint64
	version, now int64
	seen         [sha256.Size]byte
}

func keyOf(v *view, t token) keptKey {
	seen := sha256.New()
	for _, r := range v.reads {
		fmt.Fprintln(seen, r.resource.GVR, r.namespace, r.isRemote())
		for i := 0; r.visibility != nil && i < len(r.visibility.States); i++ {
			if state := &r.visibility.States[i]; state.Answers() {
				fmt.Fprintln(seen, state.Member.ID, state.Only, state.StaleSince.UnixNano())
			}
		}
	}
	return keptKey{v.caller.Identity.Key(), t.Spec, t.Version, t.Now.UnixNano(), [sha256.Size]byte(seen.Sum(nil))}
}

func newKeptResults() *keptResults {
	const neverIdle = math.MaxInt64 // each entry's timer removes it, and Evicted is not called for one that is idle
	k := &keptResults{byKey: fairlru.New[keptKey, *keptEntry](maxKept, neverIdle)}
	k.byKey.Evicted = func(_ string, e *keptEntry) { k.release(e) }
	return k
}

// put keeps results for the page that a token asks for, if they are whole. Objects from the index take too much room.
func (k *keptResults) put(v *view, next token, sorted *results) {
	if sorted == nil || int64(len(sorted.groups)+len(sorted.items)) < sorted.total || len(sorted.items) > 0 && v.isRemote() {
		return
	}
	k.add(v.caller.Identity.GetName(), keyOf(v, next), sorted)
}

// add keeps a user's results, if there is room for them and the key has none yet.
func (k *keptResults) add(user string, key keptKey, sorted *results) {
	bytes := sorted.size()
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.bytes+bytes > maxKeptBytes || k.byKey.Get(key, time.Now()) != nil {
		return
	}
	k.bytes += bytes
	k.byKey.Add(user, key, &keptEntry{sorted, bytes, time.AfterFunc(keptFor, func() { k.remove(key) })}, time.Now())
}

// take returns the results for a later page, or nil.
func (k *keptResults) take(v *view, t token) *results {
	if t.Version == 0 {
		return nil
	}
	return k.remove(keyOf(v, t))
}

func (k *keptResults) remove(key keptKey) *results {
	k.mu.Lock()
	defer k.mu.Unlock()
	e := k.byKey.Get(key, time.Now())
	if e == nil {
		return nil
	}
	k.byKey.Remove(key)
	k.release(e)
	return e.results
}

// release follows an entry's removal from byKey. It needs mu.
func (k *keptResults) release(e *keptEntry) {
	e.expiry.Stop()
	k.bytes -= e.bytes
}
