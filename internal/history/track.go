package history

import (
	"context"
	"iter"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"fleetlens.io/fleetlens/internal/cache"
)

// catchUp is how long after a watch has resumed its changes are taken to be from the time that it was away.
const catchUp = 2 * time.Second

// Origin is one stream of the cache.
type Origin struct {
	// Member is the member's ID.
	Member    uint64
	Resource  schema.GroupVersionResource
	Namespace string
	// Entries returns the stream's objects as the cache has them at the time of the call.
	Entries func() iter.Seq[*cache.Entry]
}

// Shape is what it takes to make entries of a resource's objects again.
type Shape struct {
	Kind             string                         `json:"kind"`
	Columns          []metav1.TableColumnDefinition `json:"columns,omitempty"`
	DatePaths        map[string]string              `json:"datePaths,omitempty"`
	SelectableFields []string                       `json:"selectableFields,omitempty"`
}

// Records reports whether a resource is worth recording. A Lease is nothing but a heartbeat.
func Records(resource schema.GroupResource) bool { return resource.Group != "coordination.k8s.io" }

// Track records one stream. None of its methods waits for the disk, and those of a nil one do nothing.
type Track struct {
	Origin
	recorder *Recorder

	// These are guarded by the recorder's lock.
	shape Shape
	// isCurrent is set while the stream follows its member, and inStep while the record, with the queue, has all
	// that the stream has brought.
	isCurrent, inStep bool
	// pausedAt is when the last pause began. Changes that come before lateUntil may be from that time.
	pausedAt, lateUntil int64

	// stream is the track's row in the record. It belongs to the writer.
	stream int64
}

// Track begins to record a stream, from its next Resume.
func (r *Recorder) Track(origin Origin) *Track {
	t := &Track{Origin: origin, recorder: r}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.tracks[t] = struct{}{}
	return t
}

func (t *Track) locked(do func(*Recorder)) {
	if t != nil {
		t.recorder.mu.Lock()
		defer t.recorder.mu.Unlock()
		do(t.recorder)
	}
}

// Listed says that the cache has a new list of the stream's, which it follows from now on.
func (t *Track) Listed(shape Shape) {
	t.locked(func(r *Recorder) {
		t.pause(r.now(), "it was listed again")
		t.shape, t.isCurrent, t.inStep = shape, true, false
		t.catchUp()
	})
}

// Resume says that the stream follows its member, from where it had paused.
func (t *Track) Resume() {
	t.locked(func(r *Recorder) {
		if !t.isCurrent && t.inStep {
			t.lateUntil = r.now() + catchUp.Microseconds()
			r.enqueue(operation{track: t, resumed: true}, 0)
		}
		t.isCurrent = t.shape.Kind != ""
		t.catchUp()
	})
}

// Pause says that the stream has not followed its member since a time.
func (t *Track) Pause(since time.Time, why string) {
	t.locked(func(*Recorder) { t.pause(since.UnixMicro(), why) })
}

func (t *Track) pause(since int64, why string) {
	if t.isCurrent && t.inStep {
		t.pausedAt = since
		t.recorder.enqueue(operation{track: t, paused: &paused{since, why}}, 0)
	}
	t.isCurrent = false
}

// Close ends the recording.
func (t *Track) Close(why string) {
	t.locked(func(r *Recorder) {
		t.pause(r.now(), why)
		delete(r.tracks, t)
	})
}

// Change records a change that the cache has taken. before is what the cache had, or nil.
func (t *Track) Change(before, after *cache.Entry, deleted bool) {
	var overflowed bool
	t.locked(func(r *Recorder) {
		if overflowed = t.inStep && r.queue.bytes > r.queue.limit; overflowed {
			wasCurrent := t.isCurrent
			t.pause(r.now(), errSlow.Message)
			t.isCurrent, t.inStep = wasCurrent, false
		}
		if !t.inStep {
			r.stats.Dropped++
			return
		}
		c := &changed{before: before, after: after, deleted: deleted}
		if !t.isCurrent || r.now() < t.lateUntil {
			c.since = t.pausedAt
		}
		r.enqueue(operation{track: t, change: c}, 2*after.Size())
	})
	if overflowed {
		t.recorder.report(context.Background(), errSlow)
	}
}

var errSlow = &Failure{Slow, "the history's disk was too slow for the rate of changes"}

// catchUp has the record compared with the cache, if it has missed something and now could. It needs the lock.
func (t *Track) catchUp() {
	r := t.recorder
	if m := r.members[t.Member]; t.isCurrent && !t.inStep && m != nil && m.isFresh && r.failure == nil && r.queue.bytes < r.queue.limit/2 {
		t.inStep, t.lateUntil = true, 0
		r.enqueue(operation{track: t, list: &listed{m.Identity, t.shape, t.Entries()}}, 0)
	}
}

// Write is a change that a user has made through Fleetlens.
type Write struct {
	// ID is the change's, and Began is when the request was sent.
	ID    uint64
	Began time.Time
	User  string
	// IsNotable is false for a write that only a controller would make.
	IsNotable bool
}

// Attribute names the user of a change, whether or not that has arrived yet.
func (r *Recorder) Attribute(w Write) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.queue.bytes < r.queue.limit {
		r.enqueue(operation{write: &w}, int64(len(w.User)))
	}
}
