package provider

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"k8s.io/klog/v2"

	"fleetlens.io/fleetlens/internal/member"
)

const (
	// patience is less than a probe's, so that the probe can tell a plugin that hangs from a member that does.
	patience = 8 * time.Second
	// minRunGap keeps a plugin that fails, or a member that refuses every token, from having it run all the time.
	minRunGap = 10 * time.Second
)

// source keeps a plugin's token. It runs the plugin again halfway through the token's life, in the background, so a
// request waits only if there is no valid token. A member's probe asks often enough for that.
type source struct {
	name string
	run  func() (credential, error)

	mu      sync.Mutex
	current credential
	failure error
	// running is closed when the run that is under way ends, and is nil if there is none.
	running chan struct{}
	ended   time.Time
	// due is when to replace the current token, or zero for never.
	due time.Time
}

func (s *source) transport(base http.RoundTripper) http.RoundTripper {
	return member.RoundTripper(func(req *http.Request) (*http.Response, error) {
		token, err := s.token(req.Context())
		if err != nil {
			if req.Body != nil {
				_ = req.Body.Close()
			}
			return nil, fmt.Errorf("%w (%w)", err, member.ErrNotSent)
		}
		req = req.Clone(req.Context())
		req.Header.Set("Authorization", "Bearer "+token)
		resp, err := base.RoundTrip(req)
		if err == nil && resp.StatusCode == http.StatusUnauthorized {
			s.doubt(token)
		}
		return resp, err
	})
}

func (s *source) token(ctx context.Context) (string, error) {
	token, running, err := s.look()
	if token != "" || err != nil {
		return token, err
	}
	select {
	case <-running:
		return s.token(ctx)
	case <-time.After(patience):
		return "", member.Problemf(member.ReasonProviderFailed, "its credential provider %s has given no token in %s", s.name, patience)
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

// look starts a run if one is needed. It returns a valid token, or else why there is none, or else what to wait for.
func (s *source) look() (token string, running <-chan struct{}, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	isValid := s.current.token != "" && (s.current.expires.IsZero() || now.Before(s.current.expires))
	isWanted := !isValid || !s.due.IsZero() && !now.Before(s.due)
	mayRun := now.Sub(s.ended) >= minRunGap || !isValid && s.failure == nil
	if s.running == nil && isWanted && mayRun {
		s.running = make(chan struct{})
		go s.refresh()
	}
	switch {
	case isValid:
		return s.current.token, nil, nil
	case s.failure != nil:
		return "", nil, member.Problemf(member.ReasonProviderFailed, "its credential provider %s has failed: %v", s.name, s.failure)
	}
	return "", s.running, nil
}

func (s *source) refresh() {
	next, err := s.run()
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil && s.failure == nil {
		klog.Background().Error(err, "A credential provider has failed", "provider", s.name)
	}
	close(s.running)
	s.running, s.ended, s.failure = nil, time.Now(), err
	if err != nil {
		return
	}
	s.current, s.due = next, time.Time{}
	if !next.expires.IsZero() {
		s.due = s.ended.Add(next.expires.Sub(s.ended) / 2)
	}
}

// doubt has a token replaced that a member has refused. It stays in use until then, since other members may take it.
func (s *source) doubt(token string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if token == s.current.token {
		s.due = time.Now()
	}
}
