package history

import (
	"iter"
	"maps"
	"time"

	"fleetlens.io/fleetlens/internal/cache"
)

const (
	// maxQueueBytes is how much of changes may wait for the disk. Later ones become a gap.
	maxQueueBytes = 64 << 20
	// hurryAt is how many operations are worth writing without waiting for the interval.
	hurryAt = 2000
)

// operation is one thing to write. Exactly one of the fields after track is set.
type operation struct {
	at    int64
	track *Track

	change *changed
	list   *listed
	// resumed begins a span, and paused ends one.
	resumed bool
	paused  *paused
	write   *Write
}

type changed struct {
	// before is the state that the cache had, or nil.
	before, after *cache.Entry
	deleted       bool
	// since is set for a change that a watch may be delivering late.
	since int64
}

type listed struct {
	identity Identity
	shape    Shape
	entries  iter.Seq[*cache.Entry]
}

type paused struct {
	since int64
	why   string
}

type queue struct {
	operations   []operation
	bytes, limit int64
}

func (q *queue) take() []operation {
	taken := q.operations
	q.operations, q.bytes = nil, 0
	return taken
}

func (q *queue) changes() (count int64) {
	for i := range q.operations {
		if q.operations[i].change != nil {
			count++
		}
	}
	return count
}

// enqueue needs the lock. While the disk has failed, it keeps nothing.
func (r *Recorder) enqueue(op operation, bytes int64) {
	if r.failure != nil {
		return
	}
	const overhead = 128
	op.at = r.now()
	r.queue.operations, r.queue.bytes = append(r.queue.operations, op), r.queue.bytes+bytes+overhead
	if len(r.queue.operations) == hurryAt {
		r.hurry()
	}
}

func (r *Recorder) hurry() {
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

// Stats returns how the recording is going.
func (r *Recorder) Stats() Stats {
	r.mu.Lock()
	defer r.mu.Unlock()
	stats := r.stats
	stats.Failures, stats.Recording = maps.Clone(stats.Failures), r.failure == nil && r.db != nil
	if r.written != 0 {
		stats.Lag = time.Duration(max(r.now()-r.written, 0)) * time.Microsecond
	}
	return stats
}
