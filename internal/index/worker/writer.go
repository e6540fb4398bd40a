package worker

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"fleetlens.io/fleetlens/internal/index/opensearch"
	"fleetlens.io/fleetlens/internal/member"
)

const (
	// queueBytes bounds the operations that a worker holds, those being sent included. Streams wait for room.
	queueBytes = 8 << 20
	// minOperationBytes is what a small operation counts as.
	minOperationBytes = 512
	senders           = 4

	maxBatchBytes, minBatchBytes = 1 << 20, 32 << 10
	// linger is how long a batch that is not full waits for more.
	linger             = 50 * time.Millisecond
	minPause, maxPause = 50 * time.Millisecond, 5 * time.Second
)

// write is an operation on its way.
type write struct {
	operation opensearch.Operation
	// The operation is dropped once its session has ended, and ends it if OpenSearch will never take it.
	session context.Context
	fail    context.CancelCauseFunc
	// receipt is told only of a success.
	receipt *receipt
}

func (w *write) weight() int64 {
	return int64(min(max(len(w.operation), minOperationBytes), queueBytes))
}

// writer sends the operations of all streams in bulk, and repeats each until it has succeeded.
type writer struct {
	store   *opensearch.Store
	metrics *workerMetrics
	// longestPause is at most maxPause.
	longestPause time.Duration
	room         *semaphore.Weighted
	queue        chan *write
	// gathering lets one sender at a time fill a batch.
	gathering sync.Mutex

	mu sync.Mutex
	// A failure doubles the pause before each request and halves its size. Successes undo that.
	pause      time.Duration
	batchBytes int
}

func newWriter(store *opensearch.Store, metrics *workerMetrics, longestPause time.Duration) *writer {
	return &writer{
		store: store, metrics: metrics, longestPause: min(longestPause, maxPause), batchBytes: maxBatchBytes,
		room: semaphore.NewWeighted(queueBytes), queue: make(chan *write, queueBytes/minOperationBytes),
	}
}

// add waits for room until ctx ends.
func (w *writer) add(ctx context.Context, item *write) error {
	if err := w.room.Acquire(ctx, item.weight()); err != nil {
		return err
	}
	w.metrics.queued.Add(float64(item.weight()))
	w.queue <- item
	return nil
}

func (w *writer) finish(item *write, result string) {
	w.metrics.operations.WithLabelValues(result).Inc()
	w.metrics.queued.Add(-float64(item.weight()))
	w.room.Release(item.weight())
}

func (w *writer) run(ctx context.Context) {
	var running sync.WaitGroup
	for range senders {
		running.Go(func() {
			for ctx.Err() == nil {
				w.deliver(ctx, w.gather(ctx))
			}
		})
	}
	running.Wait()
}

func (w *writer) gather(ctx context.Context) []*write {
	w.gathering.Lock()
	defer w.gathering.Unlock()
	var batch []*write
	var due <-chan time.Time
	for _, room := w.pace(); room > 0; {
		select {
		case item := <-w.queue:
			if batch, room = append(batch, item), room-len(item.operation); due == nil {
				due = time.After(linger)
			}
		case <-due:
			return batch
		case <-ctx.Done():
			return nil
		}
	}
	return batch
}

func (w *writer) deliver(ctx context.Context, batch []*write) {
	for len(batch) > 0 {
		if pause, _ := w.pace(); !member.Pause(ctx, wait.Jitter(pause, 1)/2, nil) {
			return
		}
		batch = slices.DeleteFunc(batch, func(item *write) bool {
			if item.session.Err() == nil {
				return false
			}
			w.finish(item, "dropped")
			return true
		})
		if len(batch) == 0 {
			return
		}
		outcomes, err := w.send(ctx, batch)
		if opensearch.HasStatus(err, http.StatusRequestEntityTooLarge) && len(batch) > 1 {
			w.deliver(ctx, batch[:len(batch)/2])
			batch = batch[len(batch)/2:]
			continue
		}
		if err != nil {
			outcomes = slices.Repeat([]error{err}, len(batch))
		}
		batch = w.settle(ctx, batch, outcomes)
	}
}

func (w *writer) send(ctx context.Context, batch []*write) ([]error, error) {
	client, err := w.store.Client()
	if err != nil {
		return nil, err
	}
	operations := make([]opensearch.Operation, len(batch))
	for i, item := range batch {
		operations[i] = item.operation
	}
	defer func(began time.Time) { w.metrics.bulkSeconds.Observe(time.Since(began).Seconds()) }(time.Now())
	return client.Write(ctx, operations)
}

// settle returns the operations to send again.
func (w *writer) settle(ctx context.Context, batch []*write, outcomes []error) []*write {
	var again []*write
	var trouble error
	for i, item := range batch {
		switch err := outcomes[i]; {
		case err == nil:
			w.finish(item, "written")
			item.receipt.done()
		case opensearch.IsMissing(err):
			w.finish(item, "dropped")
			item.fail(opensearch.ErrSuperseded)
		case opensearch.HasStatus(err, http.StatusBadRequest), opensearch.HasStatus(err, http.StatusRequestEntityTooLarge):
			w.finish(item, "rejected")
			item.fail(fmt.Errorf("%w: %w", errRejected, err))
		case opensearch.HasStatus(err, http.StatusTooManyRequests):
			w.metrics.retries.WithLabelValues("throttled").Inc()
			again, trouble = append(again, item), err
		default:
			w.metrics.retries.WithLabelValues("failed").Inc()
			again, trouble = append(again, item), err
		}
	}
	w.adapt(ctx, trouble)
	return again
}

func (w *writer) pace() (pause time.Duration, batchBytes int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.pause, w.batchBytes
}

func (w *writer) adapt(ctx context.Context, trouble error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if trouble == nil {
		w.pause, w.batchBytes = w.pause/2, min(w.batchBytes*3/2, maxBatchBytes)
		if w.pause < minPause {
			w.pause = 0
		}
		return
	}
	if w.pause == 0 && ctx.Err() == nil {
		klog.FromContext(ctx).Info("Slowing down", "cause", trouble)
	}
	w.pause, w.batchBytes = min(max(2*w.pause, minPause), w.longestPause), max(w.batchBytes/2, minBatchBytes)
}
