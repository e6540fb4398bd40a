package hub

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"fleetlens.io/fleetlens/internal/agent/tunnel"
	"fleetlens.io/fleetlens/internal/member"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// Route returns how to reach a member through its agent. It has no credentials: the agent adds its own.
func (h *Hub) Route(name string, identity fleetv1alpha1.IdentityMode) *rest.Config {
	return &rest.Config{
		Host:  "http://" + name, // the tunnel is encrypted, and nothing looks this name up
		Proxy: func(*http.Request) (*url.URL, error) { return nil, nil },
		Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
			stream, err := h.open(ctx, name)
			if err != nil {
				return nil, fmt.Errorf("%w (%w)", err, member.ErrNotSent)
			}
			return stream, nil
		},
		WrapTransport: func(next http.RoundTripper) http.RoundTripper {
			return member.RoundTripper(func(req *http.Request) (*http.Response, error) { return h.send(next, req, name, identity) })
		},
	}
}

// passage is in a request's context. It tells open how full a tunnel may be, and open notes the one that it has picked.
type passage struct {
	limit int
	used  atomic.Pointer[tunnel.Tunnel]
}

type passageKey struct{}

// send gives a request a stream of its own, so that no pool holds on to a tunnel that has been retired.
func (h *Hub) send(next http.RoundTripper, req *http.Request, name string, identity fleetv1alpha1.IdentityMode) (*http.Response, error) {
	p := &passage{limit: callerStreams}
	demote := func() {
		if l := h.find(name); l != nil {
			h.demote(l, p.used.Load())
		}
	}
	switch user := req.Header.Get(authenticationv1.ImpersonateUserHeader); {
	case user == member.ProbeUser, user == "" && (req.URL.Path == "/version" || req.URL.Path == "/readyz"):
		p.limit = tunnel.MaxStreams
		defer time.AfterFunc(probePatience, demote).Stop()
	case user == "":
		p.limit = readerStreams
	}
	req = req.Clone(context.WithValue(req.Context(), passageKey{}, p))
	req.Close = req.Header.Get("Upgrade") == ""
	req.Header.Set(tunnel.IdentityHeader, string(identity))
	resp, err := next.RoundTrip(req)
	if errors.Is(err, tunnel.ErrLost) && !errors.Is(err, member.ErrNotSent) {
		return nil, member.Problemf(member.ReasonNoTunnel, "its agent's tunnel was lost")
	} else if err != nil || resp.Header.Get(tunnel.FailureHeader) == "" {
		return resp, err
	}
	demote()
	problem := member.Problemf(member.ReasonUnreachable, "its agent is connected, but %v", member.ErrorFrom(resp))
	if resp.Header.Get(tunnel.FailureHeader) == tunnel.FailureNotSent {
		return nil, fmt.Errorf("%w (%w)", problem, member.ErrNotSent)
	}
	return nil, problem
}

func (h *Hub) open(ctx context.Context, name string) (net.Conn, error) {
	l := h.find(name)
	if l == nil {
		return nil, noTunnel(time.Time{})
	}
	p := ctx.Value(passageKey{}).(*passage)
	for retried := false; ; retried = true {
		t, err := h.pick(ctx, l, p.limit)
		if err != nil {
			return nil, err
		} else if open := t.Streams(); open >= p.limit {
			return nil, fmt.Errorf("its agents' tunnels are full, with %d open requests each", open)
		}
		p.used.Store(t)
		if stream, err := t.Open(ctx); err == nil || retried || !t.IsClosed() {
			return stream, err
		}
	}
}

// pick returns an agent's own tunnel if this process has one or is the one to get it, and otherwise a relay.
func (h *Hub) pick(ctx context.Context, l *link, limit int) (*tunnel.Tunnel, error) {
	for {
		changed := h.changed.Changed()
		h.mu.Lock()
		leads, relay := !h.leadingSince.IsZero(), l.relay
		h.mu.Unlock()
		// A new leader has no tunnel for a moment, while the last one still has them all.
		switch own := h.best(l, limit); {
		case own != nil:
			return own, nil
		case relay != nil && (!relay.IsRetired() && !leads || answers(relay) && leads):
			return relay, nil
		case leads:
			return h.await(ctx, l, limit)
		}
		select {
		case opened := <-h.relayDials.DoChan(string(l.uid), func() (any, error) { return h.openRelay(l) }):
			return opened.Val.(*tunnel.Tunnel), opened.Err
		case <-changed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (h *Hub) openRelay(l *link) (*tunnel.Tunnel, error) {
	relay, err := tunnel.Dial(l.dropped, h.host, tunnel.Relay, l.name)
	if apierrors.ReasonForError(err) == metav1.StatusReason(member.ReasonNoTunnel) {
		return nil, member.Problemf(member.ReasonNoTunnel, "%v", err)
	} else if err != nil {
		return nil, member.Problemf(member.ReasonNoTunnel, "the leader, which has its agent's tunnel, cannot be reached through the host: %v", err)
	}
	go func() {
		defer context.AfterFunc(l.dropped, func() { _ = relay.Close() })()
		<-relay.Closed()
	}()
	h.mu.Lock()
	defer h.mu.Unlock()
	l.relay = relay
	return relay, nil
}
