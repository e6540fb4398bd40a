package hub

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	apirequest "k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/client-go/rest"

	"fleetlens.io/fleetlens/internal/agent/tunnel"
	"fleetlens.io/fleetlens/internal/fleet"
	"fleetlens.io/fleetlens/internal/member"
)

// site is a leader and a follower that expect the member edge. A caller's token is their name.
type site struct {
	t                *testing.T
	url              string
	leader, follower *Hub
	connected        chan string
}

func newSite(t *testing.T) *site {
	s := &site{t: t, leader: New(&rest.Config{}, "system"), connected: make(chan string, 2*maxTunnels)}
	handler := s.leader.Handler(authorizerfactory.NewAlwaysAllowAuthorizer(), func(name string) { s.connected <- name }, http.NotFoundHandler())
	host := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		info, _ := fleet.ParseRequest(req.Method, req.URL.Path)
		caller := &user.DefaultInfo{Name: strings.TrimPrefix(req.Header.Get("Authorization"), "Bearer ")}
		handler.ServeHTTP(w, req.WithContext(apirequest.WithUser(apirequest.WithRequestInfo(req.Context(), info), caller)))
	}))
	t.Cleanup(host.Close)
	s.url, s.follower = host.URL, New(&rest.Config{Host: host.URL, BearerToken: "follower"}, "system")
	for _, h := range []*Hub{s.leader, s.follower} {
		h.Expect(map[string]types.UID{"edge": "1"})
		t.Cleanup(func() { h.Expect(nil) })
	}
	// It has led for long, so it does not wait for an agent.
	s.leader.leadingSince, s.leader.links["edge"].joined = time.Now().Add(-time.Hour), time.Time{}
	return s
}

func (s *site) dial() (*tunnel.Tunnel, error) {
	return tunnel.Dial(s.t.Context(), &rest.Config{Host: s.url, BearerToken: "system:serviceaccount:system:fleetlens-agent-edge"}, tunnel.FromAgent, "edge")
}

func (s *site) startAgent(handler http.HandlerFunc) *tunnel.Tunnel {
	s.t.Helper()
	t, err := s.dial()
	if err != nil {
		s.t.Fatal(err)
	}
	go func() { _ = http.Serve(t, handler) }()
	<-s.connected
	return t
}

func says(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) }
}

func ask(ctx context.Context, h *Hub) (string, error) {
	config := h.Route("edge", "Prefixed")
	resp, err := config.WrapTransport(&http.Transport{DialContext: config.Dial}).RoundTrip(
		httptest.NewRequestWithContext(ctx, http.MethodPost, config.Host+"/", nil))
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return string(body), err
}

func (s *site) want(text string) {
	s.t.Helper()
	var asking sync.WaitGroup
	for range 10 {
		for _, h := range []*Hub{s.leader, s.follower} {
			asking.Go(func() {
				if got, err := ask(s.t.Context(), h); err != nil || got != text {
					s.t.Errorf("got %q, %v, want %q", got, err, text)
				}
			})
		}
	}
	asking.Wait()
}

func TestWithoutATunnelNothingIsSent(t *testing.T) {
	s := newSite(t)
	for _, h := range []*Hub{s.leader, s.follower} {
		_, err := ask(t.Context(), h)
		if problem, ok := errors.AsType[*member.Problem](err); !ok || problem.Message != "its agent has no tunnel to the server" || !errors.Is(err, member.ErrNotSent) {
			t.Errorf("got %v", err)
		}
	}
}

func TestRequestsStayWithOneAgentUntilItLosesItsAPIServer(t *testing.T) {
	s := newSite(t)
	lost := make(chan struct{})
	s.startAgent(func(w http.ResponseWriter, req *http.Request) {
		select {
		case <-lost:
			w.Header().Set(tunnel.FailureHeader, tunnel.FailureUnanswered)
			w.WriteHeader(http.StatusBadGateway)
		default:
			says("first")(w, req)
		}
	})
	s.startAgent(says("second"))
	s.want("first")
	close(lost)
	if _, err := ask(t.Context(), s.leader); err == nil || errors.Is(err, member.ErrNotSent) {
		t.Errorf("a request that may have arrived ended with %v", err)
	}
	s.want("second")
}

func TestAReplyThatIsCutIsAnError(t *testing.T) {
	for _, pick := range []func(*site) *Hub{func(s *site) *Hub { return s.leader }, func(s *site) *Hub { return s.follower }} {
		s := newSite(t)
		begun := make(chan struct{})
		agent := s.startAgent(func(w http.ResponseWriter, req *http.Request) {
			says("a part")(w, req)
			_ = http.NewResponseController(w).Flush()
			close(begun)
			<-req.Context().Done()
		})
		go func() { <-begun; _ = agent.Close() }()
		if got, err := ask(t.Context(), pick(s)); err == nil || errors.Is(err, member.ErrNotSent) {
			t.Errorf("got %q, %v", got, err)
		}
	}
}

func TestAClusterThatIsMadeAgainLosesItsTunnels(t *testing.T) {
	s := newSite(t)
	old := s.startAgent(says("old"))
	s.leader.Expect(map[string]types.UID{"edge": "2"})
	<-old.Closed()
	s.startAgent(says("new"))
	s.want("new")
}

func TestAMembersTunnelsAreBounded(t *testing.T) {
	s := newSite(t)
	for range maxTunnels {
		s.startAgent(says("any"))
	}
	if _, err := s.dial(); !apierrors.IsTooManyRequests(err) {
		t.Errorf("got %v", err)
	}
}

func TestCallersFillOneTunnelAfterAnotherAndLeaveRoomForTheCache(t *testing.T) {
	s := newSite(t)
	fill := func(agent string) {
		t.Helper()
		ctx := context.WithValue(t.Context(), passageKey{}, &passage{limit: callerStreams})
		s.startAgent(says(agent))
		for range callerStreams {
			if _, err := s.leader.open(ctx, "edge"); err != nil {
				t.Fatal(err)
			}
		}
	}
	fill("first")
	fill("second")
	ctx := context.WithValue(t.Context(), passageKey{}, &passage{limit: callerStreams})
	if _, err := s.leader.Route("edge", "").Dial(ctx, "", ""); !errors.Is(err, member.ErrNotSent) || errors.As(err, new(*member.Problem)) {
		t.Errorf("a further caller got %v, which must be no outage", err)
	}
	s.want("first")
}

func TestANewLeaderUsesTheLastOnesTunnelsUntilItHasItsOwn(t *testing.T) {
	s := newSite(t)
	s.startAgent(says("agent"))
	s.want("agent")
	s.follower.change(func() { s.follower.leadingSince = time.Now() })
	s.want("agent")
}
