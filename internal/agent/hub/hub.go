// Package hub is the server's end of the agents' tunnels. Every connection to the server ends at the leader, so the
// leader holds all tunnels. A follower or an index worker reaches a member through a relay to the leader.
package hub

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"fleetlens.io/fleetlens/internal/agent/tunnel"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/notify"
)

const (
	// maxTunnels bounds one member's tunnels, with those that are retired or dead and not yet known to be.
	maxTunnels = 16
	// reconnectWait is how long a request waits for an agent that has had cause to connect again.
	reconnectWait = 5 * time.Second
	// maxSilence is how long a tunnel may fail to answer before another agent's is preferred.
	maxSilence = 2 * time.Second
	// probePatience is the same for an agent's API server. The probe's second try comes a second later.
	probePatience = 4 * time.Second

	// Callers cannot fill a tunnel, so that the cache has room, and the cache cannot either, so that the probe has.
	callerStreams, readerStreams = tunnel.MaxStreams - 256, tunnel.MaxStreams - 16
)

// Hub has the tunnels of one process.
type Hub struct {
	host *rest.Config
	// namespace is the server's, which has the agents' service accounts.
	namespace string
	// changed is notified when a tunnel comes, and when this process begins or ceases to lead.
	changed notify.Signal
	// relayDials has a flight for each member whose relay is being opened.
	relayDials singleflight.Group

	mu sync.Mutex
	// links is nil until the configuration has been read.
	links map[string]*link
	// leadingSince is zero while this process does not lead.
	leadingSince time.Time
}

// link is how one member is reached. The hub's mutex guards the fields after drop.
type link struct {
	name string
	uid  types.UID
	// dropped ends when the member leaves the fleet, or no longer has an agent.
	dropped context.Context
	drop    context.CancelFunc

	// tunnels are in the order of preference.
	tunnels []*tunnel.Tunnel
	// reserved counts those, and the ones that are being opened.
	reserved int
	relay    *tunnel.Tunnel
	// joined is when the member was first expected, and lost when one of its tunnels last ended.
	joined, lost time.Time
}

// New returns a hub that expects no agent yet.
func New(host *rest.Config, namespace string) *Hub {
	return &Hub{host: rest.CopyConfig(host), namespace: namespace}
}

// Expect names the members that have agents, each with its Cluster's UID. It closes the tunnels of all others.
func (h *Hub) Expect(members map[string]types.UID) {
	h.mu.Lock()
	defer h.mu.Unlock()
	links := map[string]*link{}
	for name, uid := range members {
		l := h.links[name]
		if l == nil || l.uid != uid {
			l = &link{name: name, uid: uid, joined: time.Now()}
			l.dropped, l.drop = context.WithCancel(context.Background())
		}
		links[name] = l
	}
	for name, l := range h.links {
		if links[name] != l {
			l.drop()
		}
	}
	h.links = links
}

// Lead says, until ctx ends, that agents connect to this process, so that it is of no use to ask for a relay.
func (h *Hub) Lead(ctx context.Context) {
	set := func(since time.Time) {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.leadingSince = since
		h.changed.Notify()
	}
	set(time.Now())
	<-ctx.Done()
	set(time.Time{})
}

// Tunnels counts each expected member's open tunnels to this process.
func (h *Hub) Tunnels() map[string]int {
	h.mu.Lock()
	defer h.mu.Unlock()
	counts := map[string]int{}
	for name, l := range h.links {
		counts[name] = len(l.tunnels)
	}
	return counts
}

func (h *Hub) find(name string) *link {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.links[name]
}

// best returns the first tunnel that is in good order and has fewer open streams than limit, or else the next best, or
// nil. Requests stay with one agent, so that they reach one of the member's API servers.
func (h *Hub) best(l *link, limit int) *tunnel.Tunnel {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, isFit := range []func(*tunnel.Tunnel) bool{
		func(t *tunnel.Tunnel) bool { return answers(t) && t.Streams() < limit && !t.IsRetired() },
		func(t *tunnel.Tunnel) bool { return answers(t) && t.Streams() < limit },
		func(t *tunnel.Tunnel) bool { return !t.IsClosed() },
	} {
		if at := slices.IndexFunc(l.tunnels, isFit); at >= 0 {
			return l.tunnels[at]
		}
	}
	return nil
}

func answers(t *tunnel.Tunnel) bool { return t.Silence() < maxSilence && !t.IsClosed() }

// demote puts a tunnel last, because its agent has lost its API server and another agent may not have.
func (h *Hub) demote(l *link, t *tunnel.Tunnel) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if at := slices.Index(l.tunnels, t); at >= 0 {
		l.tunnels = append(slices.Delete(l.tunnels, at, at+1), t)
	}
}

// await returns an agent's tunnel to this process. It waits for one only while the agent has fresh cause to connect.
func (h *Hub) await(ctx context.Context, l *link, limit int) (*tunnel.Tunnel, error) {
	for {
		changed := h.changed.Changed()
		if t := h.best(l, limit); t != nil {
			return t, nil
		}
		h.mu.Lock()
		lost, cause := l.lost, slices.MaxFunc([]time.Time{l.joined, l.lost, h.leadingSince}, time.Time.Compare)
		if len(l.tunnels) > 0 { // it has closed, and is about to be taken out
			cause = time.Now()
		}
		h.mu.Unlock()
		patience := time.Until(cause.Add(reconnectWait))
		if patience <= 0 {
			return nil, noTunnel(lost)
		}
		select {
		case <-changed:
		case <-time.After(patience):
		case <-ctx.Done():
			return nil, noTunnel(lost)
		}
	}
}

func noTunnel(lost time.Time) *member.Problem {
	if lost.IsZero() {
		return member.Problemf(member.ReasonNoTunnel, "its agent has no tunnel to the server")
	}
	return member.Problemf(member.ReasonNoTunnel, "its agent has had no tunnel to the server since %s", lost.UTC().Format(time.RFC3339))
}
