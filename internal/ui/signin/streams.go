package signin

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

// recheckInterval is how often a session is looked at while it has requests that are open.
const recheckInterval = 5 * time.Second

// streams are the sessions that have open requests on this replica. All requests of one share its checks.
type streams struct {
	mu        sync.Mutex
	bySession map[string]*watched
}

type watched struct {
	// lasting ends with the session, or with the last of its requests.
	lasting  context.Context
	end      context.CancelFunc
	requests int
}

// Identify returns whose session a cookie is.
func (s *Sessions) Identify(ctx context.Context, cookie string) (Identity, error) {
	r, err := s.current(ctx, cookie)
	if err != nil {
		return Identity{}, err
	}
	return r.Identity, nil
}

// During calls serve with whose session a cookie is, and with a context that ends when the session does. A watch, a log
// or a shell is authenticated only at its start, and would otherwise outlast a sign-out.
func (s *Sessions) During(ctx context.Context, cookie string, serve func(context.Context, Identity)) error {
	r, err := s.current(ctx, cookie)
	if err != nil {
		return err
	}
	w := s.join(ctx, r)
	defer s.leave(cookie, w)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(w.lasting, cancel)()
	serve(ctx, r.Identity)
	return nil
}

func (s *Sessions) join(ctx context.Context, r *record) *watched {
	s.streams.mu.Lock()
	defer s.streams.mu.Unlock()
	w := s.streams.bySession[r.cookie]
	if w == nil || w.lasting.Err() != nil {
		w = &watched{}
		w.lasting, w.end = context.WithCancel(context.WithoutCancel(ctx))
		s.streams.bySession[r.cookie] = w
		go s.watch(w, r)
	}
	w.requests++
	return w
}

func (s *Sessions) leave(cookie string, w *watched) {
	s.streams.mu.Lock()
	defer s.streams.mu.Unlock()
	if w.requests--; w.requests == 0 {
		w.end()
		if s.streams.bySession[cookie] == w {
			delete(s.streams.bySession, cookie)
		}
	}
}

// covers reports whether an identity has the name and all the groups of an earlier one. Where the host reads the token,
// neither is known here.
func (id Identity) covers(earlier Identity) bool {
	return id.Person == nil || earlier.Person == nil || id.Person.User == earlier.Person.User &&
		!slices.ContainsFunc(earlier.Person.Groups, func(group string) bool { return !slices.Contains(id.Person.Groups, group) })
}

// watch ends a session's requests when the session is over, or its person has lost a group. While the host or the provider does not answer, they last
// as long as the provider has vouched for the person.
func (s *Sessions) watch(w *watched, last *record) {
	defer w.end()
	for ticks := time.Tick(recheckInterval); ; {
		select {
		case <-ticks:
		case <-w.lasting.Done():
			return
		}
		ctx, cancel := context.WithTimeout(w.lasting, recheckInterval)
		r, err := s.current(ctx, last.cookie)
		cancel()
		if now := time.Now(); err == nil && !r.covers(last.Identity) {
			return // the page opens its watches again, as who the person is now
		} else if err == nil {
			last = r
		} else if errors.Is(err, ErrSignedOut) || now.After(last.Vouched) || now.After(last.Ends) {
			return
		}
	}
}
