package member

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/transport"
)

// ReasonLoginRequired is why a member is not ready whose credential plugin fails, or does not finish.
const ReasonLoginRequired = "LoginRequired"

// pluginPatience is less than probeTimeout, so that a probe can tell a plugin that waits from a member that does.
const pluginPatience = 8 * time.Second

// PluginGuard keeps a member's exec plugin from holding up its requests. client-go runs a plugin with no time limit,
// whatever the request's context, and again for every request after a failure.
type PluginGuard struct {
	command  string
	patience time.Duration
	// unstuck is called when a plugin that has outlasted the patience ends.
	unstuck func()

	mu sync.Mutex
	// running counts the requests that wait for the plugin, and ended is when one last stopped waiting.
	running int
	ended   time.Time
	// stuck counts the requests that have outlasted the patience and still wait for the plugin. It is left to
	// run, since its user may be logging in with a browser.
	stuck   int
	failure error
	retryAt time.Time
	backoff wait.Backoff
}

// NewPluginGuard returns a guard for all the transports that use one plugin.
func NewPluginGuard(command string) *PluginGuard {
	return &PluginGuard{command: command, patience: pluginPatience, unstuck: func() {}}
}

// attempt is one request's way past the plugin. Whether it is sent or given up is decided once, so a write that
// was reported as not sent never is.
type attempt struct {
	state atomic.Int32
	// passed is called once the plugin has ended, well or not.
	passed func()
}

const (
	waiting = iota
	sent
	givenUp
)

// decide reports whether the attempt's outcome is state.
func (a *attempt) decide(state int32) bool {
	return a.state.CompareAndSwap(waiting, state) || a.state.Load() == state
}

type attemptKey struct{}

// Transport builds a transport over base, from settings that include the plugin.
func (g *PluginGuard) Transport(settings *transport.Config, base http.RoundTripper) (http.RoundTripper, error) {
	withPlugin, err := transport.HTTPWrappersForConfig(settings, RoundTripper(func(req *http.Request) (*http.Response, error) {
		a := req.Context().Value(attemptKey{}).(*attempt)
		a.passed()
		if !a.decide(sent) {
			return nil, ErrNotSent
		}
		return base.RoundTrip(req)
	}))
	return RoundTripper(func(req *http.Request) (*http.Response, error) { return g.send(withPlugin, req) }), err
}

func (g *PluginGuard) send(via http.RoundTripper, req *http.Request) (*http.Response, error) {
	if err := g.refusal(); err != nil {
		return nil, err
	}
	g.addRunning(1)
	a := attempt{passed: sync.OnceFunc(func() { g.addRunning(-1) })}
	var resp *http.Response
	var err error
	done, out := make(chan struct{}), req.Clone(context.WithValue(req.Context(), attemptKey{}, &a))
	go func() {
		defer close(done)
		defer a.passed()
		resp, err = via.RoundTrip(out) //nolint:bodyclose // returned, or closed below
	}()
	for patience := time.After(g.patience); ; {
		select {
		case <-done:
			if failure := g.note(a.state.Load() == sent, err); failure != nil {
				return nil, failure
			}
			return resp, err
		case <-patience:
			if a.decide(givenUp) {
				g.addStuck(1)
				go func() { <-done; g.addStuck(-1); g.unstuck() }()
				return nil, g.unfinished()
			}
		case <-req.Context().Done():
			go func() {
				if <-done; err == nil {
					_ = resp.Body.Close()
				}
			}()
			return nil, req.Context().Err()
		}
	}
}

func (g *PluginGuard) refusal() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case g.stuck > 0:
		return g.unfinished()
	case time.Now().Before(g.retryAt):
		return g.failure
	}
	return nil
}

func (g *PluginGuard) addRunning(n int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.running += n
	if n < 0 {
		g.ended = time.Now()
	}
}

func (g *PluginGuard) state() (running bool, ended time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.running > 0, g.ended
}

func (g *PluginGuard) addStuck(n int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.stuck += n
}

// note records whether the plugin let a request pass, and returns the error if it did not.
func (g *PluginGuard) note(passed bool, err error) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case passed:
		g.failure = nil
		return nil
	case g.failure == nil:
		g.backoff = wait.Backoff{Duration: 2 * time.Second, Factor: 3, Steps: 32, Cap: time.Minute}
	}
	g.failure, g.retryAt = loginRequired("its credential plugin failed, and may need you to log in: %v", err), time.Now().Add(g.backoff.Step())
	return g.failure
}

func (g *PluginGuard) unfinished() error {
	return loginRequired("its credential plugin %s has not finished in %s, and may be waiting for you to log in", g.command, g.patience)
}

func loginRequired(format string, args ...any) error {
	return fmt.Errorf("%w (%w)", Problemf(ReasonLoginRequired, format, args...), ErrNotSent)
}

// RoundTripper is a function that sends requests.
type RoundTripper func(*http.Request) (*http.Response, error)

// RoundTrip calls f.
func (f RoundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }
