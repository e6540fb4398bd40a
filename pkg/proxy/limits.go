package proxy

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"fleetlens.io/fleetlens/internal/fleet"
)

// admit applies the limits to a request. The caller must call release when it is done.
func (p *proxy) admit(r *request) (release func(), err error) {
	for _, name := range []string{"labelSelector", "fieldSelector"} {
		if size := len(r.query.Get(name)); size > p.options.MaxSelectorBytes {
			return nil, fleet.Errorf(http.StatusBadRequest, "the %s has %d bytes, and the limit is %d (--max-selector-bytes)",
				name, size, p.options.MaxSelectorBytes)
		}
	}
	if !r.isConnection() && r.ContentLength > p.options.MaxBodyBytes {
		return nil, bodyTooLarge(p.options.MaxBodyBytes)
	}

	isStream, quota := r.isConnection() || r.info.Verb == "watch", p.requests
	if isStream {
		quota = p.streams
	}
	user := r.caller.Identity.GetName()
	if err := quota.take(user); err != nil {
		return nil, err
	}
	lane, leave := p.turns.enter(user)
	if r.info.Verb == "list" || r.info.Verb == "watch" {
		r.lane = lane
	}
	ctx, cancel := context.WithCancel(r.Context())
	stop := func() bool { return true }
	switch {
	case isStream:
		stop = context.AfterFunc(p.serving, cancel)
	case r.info.Verb != "list": // a list may take as long as its reader keeps reading
		stop = time.AfterFunc(requestTimeout, cancel).Stop
	}
	r.Request = r.WithContext(ctx)
	if !r.isConnection() && r.ContentLength != 0 {
		r.Body = http.MaxBytesReader(nil, r.Body, p.options.MaxBodyBytes)
	}
	return func() {
		stop()
		cancel()
		leave()
		quota.release(user)
	}, nil
}

func bodyTooLarge(limit int64) *apierrors.StatusError {
	return apierrors.NewRequestEntityTooLargeError(fmt.Sprintf("the limit is %d bytes (--max-body-bytes)", limit))
}

// quota bounds how many of something each user has at once, so that a greedy one starves nobody else.
type quota struct {
	limit      int
	what, flag string

	mu   sync.Mutex
	held map[string]int
}

func newQuota(limit int, what, flag string) *quota {
	return &quota{limit: limit, what: what, flag: flag, held: map[string]int{}}
}

func (q *quota) take(user string) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.held[user] >= q.limit {
		return apierrors.NewTooManyRequests(fmt.Sprintf("user %q already has %d %s, which is the limit (%s)", user, q.limit, q.what, q.flag), 1)
	}
	q.held[user]++
	return nil
}

func (q *quota) release(user string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.held[user]--
	if q.held[user] == 0 {
		delete(q.held, user)
	}
}
