package proxy

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxTurn ends a turn whose client is slow to take its chunk, so that the user's other replies go on.
	maxTurn = 20 * time.Millisecond
	// contention is how long after one user's request followed another's the users take turns.
	contention = time.Minute
)

// turns shares the processors between users. Go shares them between goroutines, so a user with 200 lists would get
// 200 times as much as a user with one. Instead, each user's lists and watches make and send a few chunks at a time.
// A user who has the server to themselves is not held back.
type turns struct {
	// switched is when a request last came from another user than the one before, in Unix nanoseconds.
	switched atomic.Int64

	mu    sync.Mutex
	last  string
	lanes map[string]*lane
}

// lane is one user's turns.
type lane struct {
	turns    *turns
	taken    chan struct{}
	requests int
}

// enter returns the lane of a user's request, until leave is called.
func (t *turns) enter(user string) (_ *lane, leave func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.last != user && t.last != "" {
		t.switched.Store(time.Now().UnixNano())
	}
	t.last = user
	l := t.lanes[user]
	if l == nil {
		l = &lane{turns: t, taken: make(chan struct{}, max(1, runtime.GOMAXPROCS(0)/2))}
		t.lanes[user] = l
	}
	l.requests++
	return l, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		l.requests--
		if l.requests == 0 {
			delete(t.lanes, user)
		}
	}
}

// take waits for a turn, or until gone is closed. A nil lane has no need of one.
func (l *lane) take(gone <-chan struct{}) (end func()) {
	if l == nil || time.Since(time.Unix(0, l.turns.switched.Load())) > contention {
		return func() {}
	}
	select {
	case l.taken <- struct{}{}:
	case <-gone:
		return func() {}
	}
	timer := time.AfterFunc(maxTurn, func() { <-l.taken })
	return func() {
		if timer.Stop() {
			<-l.taken
		}
	}
}
