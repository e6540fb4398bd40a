package fleet

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/fairlru"
	"fleetlens.io/fleetlens/internal/member/access"
)

// maxRecords bounds the records that no open watch has.
const maxRecords = 32768

// visibilityLog remembers which members each caller's lists and watches included. When that changes for a member,
// objects appear or vanish for the caller without any event, so a watch or a continue from before must start over.
type visibilityLog struct {
	cache *cache.Cache

	mu sync.Mutex
	// A record is in watched while a watch is open on it, and otherwise in records.
	watched map[recordKey]*record
	records *fairlru.Cache[recordKey, *record]
	// forgotten has, by user, the version at which a record of theirs that was still in use last had to make room.
	forgotten map[string]int64
	// narrow counts, by user, the open watches that need access reviews of their own.
	narrow map[string]int
}

type recordKey struct {
	user, identity, scope string
	resource              schema.GroupVersionResource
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
	watches         int
	// withheld has the changes that some of the versions which the caller was given do not include. Those from before
	// resumable may lack others, which have been forgotten.
	withheld  []withholding
	resumable int64
}

// withholding says that the caller's versions after from, up to until, may lack a member's changes after from.
type withholding struct {
	cluster     string
	from, until int64
	noted       time.Time
}

// outcome is whether a read includes a member.
type outcome struct {
	member   uint64
	included bool
	// tentative is set where a member is left out for now, but has nothing to miss. It counts only as a change.
	tentative bool
}

func newVisibilityLog(c *cache.Cache) *visibilityLog {
	l := &visibilityLog{
		cache: c, watched: map[recordKey]*record{}, records: fairlru.New[recordKey, *record](maxRecords, cache.HistoryAge),
		forgotten: map[string]int64{}, narrow: map[string]int{},
	}
	l.records.Evicted = func(user string, _ *record) { l.forgotten[user] = c.Version() }
	return l
}

func (l *visibilityLog) find(key recordKey) *record {
	r := l.watched[key]
	if r == nil {
		r = l.records.Get(key, time.Now())
	}
	if r == nil {
		r = &record{used: time.Now()}
		r.changed.Store(l.forgotten[key.user])
		l.records.Add(key.user, key, r, time.Now())
	}
	return r
}

// keep returns the record of a watch, which is not forgotten until release is called.
func (l *visibilityLog) keep(key recordKey) (_ *record, release func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	r := l.find(key)
	l.records.Remove(key)
	l.watched[key] = r
	r.watches++
	return r, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		r.watches--
		r.used = time.Now()
		if r.watches == 0 {
			delete(l.watched, key)
			l.records.Add(key.user, key, r, time.Now())
		}
	}
}

// countNarrow adds to the count of a user's watches that need reviews of their own, and returns it.
func (l *visibilityLog) countNarrow(user string, more int) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.narrow[user] += more
	count := l.narrow[user]
	if count == 0 {
		delete(l.narrow, user)
	}
	return count
}

// withhold notes that a caller is given the version until, without a member's changes after from.
func (l *visibilityLog) withhold(r *record, cluster string, from, until int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	r.withheld = slices.DeleteFunc(r.withheld, func(w withholding) bool {
		same, old := w.cluster == cluster && w.from == from, time.Since(w.noted) > cache.HistoryAge
		if same {
			until = max(until, w.until)
		} else if old {
			r.resumable = max(r.resumable, w.until+1)
		}
		return same || old
	})
	r.withheld = append(r.withheld, withholding{cluster, from, until, time.Now()})
}

// withheldAt returns, by member, the version after which a caller who is at a version may lack its changes. It
// reports false if that is no longer known.
func (l *visibilityLog) withheldAt(r *record, version int64) (map[string]int64, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	from := map[string]int64{}
	for _, w := range r.withheld {
		if w.from < version && version <= w.until {
			from[w.cluster] = min(w.from, cmp.Or(from[w.cluster], w.from))
		}
	}
	return from, version >= r.resumable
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
	r := l.find(key)
	present := func(member uint64) bool {
		return slices.ContainsFunc(outcomes, func(o outcome) bool { return o.member == member })
	}
	// Members that have left the fleet are dropped once no watch could resume from their time, or they are too many.
	if r.watches == 0 && time.Since(r.used) > cache.HistoryAge || max(len(r.listed), len(r.watched)) > 2*len(outcomes)+64 {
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
