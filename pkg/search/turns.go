package search

import (
	"context"
	"fmt"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const maxRunning, maxPending = 4, 32

// turns lets each user run a few queries at once, so that a greedy one starves nobody else. A dashboard asks in
// bursts, so some more may wait.
type turns struct {
	mu     sync.Mutex
	queues map[string]*queue
}

type queue struct {
	running chan struct{}
	pending int
}

func (t *turns) await(ctx context.Context, user string) (release func(), err error) {
	q := t.join(user)
	if q == nil {
		return nil, apierrors.NewTooManyRequests(fmt.Sprintf("user %q already has %d queries open, which is the limit", user, maxPending), 1)
	}
	select {
	case q.running <- struct{}{}:
		return func() {
			<-q.running
			t.leave(user)
		}, nil
	case <-ctx.Done():
		t.leave(user)
		return nil, ctx.Err()
	}
}

func (t *turns) join(user string) *queue {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.queues == nil {
		t.queues = map[string]*queue{}
	}
	if t.queues[user] == nil {
		t.queues[user] = &queue{running: make(chan struct{}, maxRunning)}
	}
	q := t.queues[user]
	if q.pending == maxPending {
		return nil
	}
	q.pending++
	return q
}

func (t *turns) leave(user string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.queues[user].pending--; t.queues[user].pending == 0 {
		delete(t.queues, user)
	}
}
