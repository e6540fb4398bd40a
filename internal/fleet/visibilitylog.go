package fleet

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/lru"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/member/access"
)

const maxRecords = 8192

// visibilityLog remembers which members each caller's lists and watches included. When that changes for a member,
// objects appear or vanish for the caller without any event, so a watch or a continue from before must start over.
type visibilityLog struct {
	cache *cache.Cache

	mu      sync.Mutex
	records *lru.Cache // recordKey to *record
	// forgotten is the version at which a record that was still in use last had to make room.
	forgotten int64
}

type recordKey struct {
	identity, scope string
	resource        schema.GroupVersionResource
	// narrowing stands for the namespace and the selectors.
	narrowing access.Digest
}

type record struct {
	// changed is the version at which a member last came into or went out of view. It may be read without the lock.
	changed atomic.Int64
	// listed and watched tell, by member ID, who was included. They are replaced, never changed. They keep members
	// that have left for a while, since those can no longer be asked whether the caller may see them go.
	listed, watched map[uint64]bool
	used            time.Time
}

// outcome is whether a read includes a member.
type outcome struct {
	member   uint64
	included bool
	// tentative is set where a member is left out for now, but has nothing to miss. It counts only as a change.
	tentative bool
}

func newVisibilityLog(c *cache.Cache) *visibilityLog {
	l := &visibilityLog{cache: c}
	l.records = lru.NewWithEvictionFunc(maxRecords, func(_ lru.Key, value any) {
		if time.Since(value.(*record).used) < cache.HistoryAge {
			l.forgotten = c.Version()
		}
	})
	return l
}

// note records which members a list or a watch includes. If a member has come into or gone out of this caller's view
// since their last such read, it marks the present version as the record's change: a watch or a later page from
// before the mark would miss that member's objects, or keep them, and so gets a 410.
//
// Lists and watches are kept apart, because a caller may have the right to one and not the other. note returns the
// record, and for each member ID whether this read includes it.
func (l *visibilityLog) note(key recordKey, watching bool, outcomes []outcome) (*record, map[uint64]bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	value, _ := l.records.Get(key)
	r, known := value.(*record)
	if !known {
		r = &record{}
		r.changed.Store(l.forgotten)
		l.records.Add(key, r)
	}
	present := func(member uint64) bool {
		return slices.ContainsFunc(outcomes, func(o outcome) bool { return o.member == member })
	}
	// Members that have left the fleet are dropped once no watch could resume from their time, or they are too many.
	if known && (time.Since(r.used) > cache.HistoryAge || max(len(r.listed), len(r.watched)) > 2*len(outcomes)+64) {
		r.listed, r.watched = filter(r.listed, present), filter(r.watched, present)
	}
	r.used = time.Now()

	var flipped []outcome
	if watching {
		r.watched, flipped = merge(r.watched, outcomes)
		for member, included := range r.listed {
			if _, known := r.watched[member]; !known && !present(member) { // it left between the list and the watch
				r.watched, _ = merge(r.watched, []outcome{{member: member, included: included}})
			}
		}
	} else {
		r.listed, flipped = merge(r.listed, outcomes)
		// Otherwise the watch that follows this list would find the same change, and be told to list again.
		r.watched, _ = merge(r.watched, flipped)
	}
	if len(flipped) > 0 {
		r.changed.Store(l.cache.Mark())
	}
	if watching {
		return r, r.watched
	}
	return r, r.listed
}

// merge returns included with the outcomes applied, and those that contradict it.
func merge(included map[uint64]bool, outcomes []outcome) (_ map[uint64]bool, flipped []outcome) {
	copied := false
	for _, o := range outcomes {
		was, known := included[o.member]
		if known && was == o.included || !known && o.tentative {
			continue
		}
		if known {
			flipped = append(flipped, o)
		}
		if !copied {
			included, copied = filter(included, func(uint64) bool { return true }), true
		}
		included[o.member] = o.included
	}
	return included, flipped
}

func filter(included map[uint64]bool, keep func(member uint64) bool) map[uint64]bool {
	kept := make(map[uint64]bool, len(included))
	maps.Copy(kept, included)
	maps.DeleteFunc(kept, func(member uint64, _ bool) bool { return !keep(member) })
	return kept
}
