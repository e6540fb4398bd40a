package search

import (
	"context"
	"fmt"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const maxRunning, maxPending = 4, 32

// userLimiter lets each user run a few queries at once, so that a greedy one starves nobody else. A dashboard asks in
// bursts, so some more may wait.
type userLimiter struct {
	mu     sync.Mutex
	queues map[string]*queue
}

type queue struct {
	running chan struct{}
	pending int
}

func (l *userLimiter) await(ctx context.Context, user string) (release func(), err error) {
	q := l.join(user)
	if q == nil {
		return nil, apierrors.NewTooManyRequests(fmt.Sprintf("user %q already has %d queries open, which is the limit", user, maxPending), 1)
	}
	select {
	case q.running <- struct{}{}:
		return func() {
			<-q.running
			l.leave(user)
		}, nil
	case <-ctx.Done():
		l.leave(user)
		return nil, ctx.Err()
	}
}

func (l *userLimiter) join(user string) *queue {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.queues == nil {
		l.queues = map[string]*queue{}
	}
	if l.queues[user] == nil {
		l.queues[user] = &queue{running: make(chan struct{}, maxRunning)}
	}
	q := l.queues[user]
	if q.pending == maxPending {
		return nil
	}
	q.pending++
	return q
}

func (l *userLimiter) leave(user string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.queues[user].pending--
	if l.queues[user].pending == 0 {
		delete(l.queues, user)
	}
}
