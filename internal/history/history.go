// Package history records the changes to what is cached for good, in one SQLite file, and reads the past back from it.
//
// It keeps each object's latest state once, and for each change what turns the later state back into the earlier. So the
// oldest changes can be dropped without touching anything else. Streams only ever add to a queue in memory, which one
// goroutine writes out. Whatever the disk does, they are not held up: what cannot be written becomes a gap.
//
// It knows nothing of users. Package fleet decides who may read what.
package history

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"k8s.io/klog/v2"

	"fleetlens.io/fleetlens/internal/notify"
)

const (
	// MinSize is the least that Options.Size may be.
	MinSize = 1 << 20
	// commitInterval is how long a change waits to be written.
	commitInterval = 250 * time.Millisecond
	// A disk that has failed is tried again after a pause that doubles from minRetry to maxRetry.
	minRetry, maxRetry = time.Second, 30 * time.Second
	// stopWait is how long a stop waits for the disk.
	stopWait = 5 * time.Second
)

// Options say where to record, and how much.
type Options struct {
	Dir       string
	Retention time.Duration
	// Size bounds the bytes of the files in Dir.
	Size int64
	// Now is the clock, if that is not the system's.
	Now func() time.Time
	// Problem, if set, is called with each new reason why nothing is being recorded.
	Problem func(error)
}

// Recorder is the record, and the queue of what is still to be written to it.
type Recorder struct {
	options Options
	// wake tells the writer not to wait for its interval.
	wake chan struct{}
	// progress tells of changes to written, db, failure and members.
	progress notify.Signal

	mu      sync.Mutex
	queue   queue
	tracks  map[*Track]struct{}
	members map[uint64]*identified
	// db is nil while the record cannot be read.
	db *database
	// failure is why nothing is being written, or nil.
	failure *Failure
	// failed is when a failure was last reported.
	failed time.Time
	// damage is set by a reader who has found some, for the writer to act on.
	damage error
	// written is the time up to which all that was queued is in the record.
	written int64
	stats   Stats
}

// New returns a recorder that queues what it is given until it is run.
func New(options Options) *Recorder {
	if options.Now == nil {
		options.Now = time.Now
	}
	return &Recorder{
		options: options, wake: make(chan struct{}, 1), queue: queue{limit: maxQueueBytes},
		tracks: map[*Track]struct{}{}, members: map[uint64]*identified{}, stats: Stats{Failures: map[Cause]int64{}},
	}
}

// now is in microseconds, as are all times in the record.
func (r *Recorder) now() int64 { return r.options.Now().UnixMicro() }

// Run writes the record until ctx ends.
func (r *Recorder) Run(ctx context.Context) {
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		r.keepWriting(ctx)
	}()
	<-ctx.Done()
	select {
	case <-stopped:
	case <-time.After(stopWait):
		klog.FromContext(ctx).Info("Stopping without the history's last changes, since its disk does not answer")
	}
}

func (r *Recorder) keepWriting(ctx context.Context) {
	w := &writer{Recorder: r}
	defer w.close()
	for pause := minRetry; ; pause = min(2*pause, maxRetry) {
		began := time.Now()
		err := guarded(func() error { return w.run(ctx) })
		if err == nil {
			return
		}
		failure := w.explain(err)
		r.fail(ctx, failure)
		if w.abandon(failure); time.Since(began) > 2*maxRetry || failure.Cause == Locked {
			pause = minRetry
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

// guarded turns a panic into an error. SQLite trusts its file, and a damaged one must not end the server. A panic
// elsewhere says nothing of the file, which must not be set aside for it.
func guarded(do func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil && bytes.Contains(debug.Stack(), []byte("modernc.org/sqlite/lib.")) {
			err = fmt.Errorf("%w: %v", errDamaged, cause)
		} else if cause != nil {
			klog.ErrorS(nil, "Observed a panic", "cause", cause, "stack", string(debug.Stack()))
			err = &Failure{Unusable, "Fleetlens has a fault, which its log shows"}
		}
	}()
	return do()
}

// fail drops the queue. Each track is compared with the cache again once the disk works.
func (r *Recorder) fail(ctx context.Context, failure *Failure) {
	r.mu.Lock()
	r.failure = failure
	r.stats.Dropped += r.queue.changes()
	r.queue.take()
	for t := range r.tracks {
		t.inStep = false
	}
	r.mu.Unlock()
	r.progress.Notify()
	r.report(ctx, failure)
}

func (r *Recorder) report(ctx context.Context, failure *Failure) {
	r.mu.Lock()
	r.stats.Failures[failure.Cause]++
	isNew := failure.Error() != r.stats.LastFailure || time.Since(r.failed) > 2*maxRetry
	r.stats.LastFailure, r.failed = failure.Error(), time.Now()
	r.mu.Unlock()
	if isNew && r.options.Problem != nil {
		r.options.Problem(fmt.Errorf("the history in %s has a gap: %w", r.options.Dir, failure))
	} else if isNew {
		klog.FromContext(ctx).Error(failure, "The history has a gap", "dir", r.options.Dir)
	}
}

// Cause is a kind of failure.
type Cause string

// The causes. Unusable is any that is not one of the others.
const (
	Full     Cause = "full"
	Slow     Cause = "slow"
	Damaged  Cause = "corrupt"
	Locked   Cause = "locked"
	Unusable Cause = "unusable"
)

// Failure says why changes are not being recorded.
type Failure struct {
	Cause   Cause
	Message string
}

func (f *Failure) Error() string { return f.Message }

var errDamaged = errors.New("its contents make no sense")

// Stats are for metrics.
type Stats struct {
	// Recorded counts the changes that have been written, and Dropped those for which there was no room or no disk.
	Recorded, Dropped int64
	Failures          map[Cause]int64
	LastFailure       string
	// Bytes is the size of the files, and Oldest the time that the record reaches back to.
	Bytes  int64
	Oldest time.Time
	// Lag is how far the record is behind.
	Lag       time.Duration
	Recording bool
}
