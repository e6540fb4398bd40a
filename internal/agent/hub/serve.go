package hub

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	apirequest "k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/klog/v2"

	"fleetlens.io/fleetlens/internal/agent/tunnel"
	"fleetlens.io/fleetlens/internal/fleet"
	"fleetlens.io/fleetlens/internal/member"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// IsTunnelRequest reports whether a request is for a tunnel or a relay. It goes by what the host has authorized.
func IsTunnelRequest(info *apirequest.RequestInfo) bool {
	return info.IsResourceRequest && info.APIGroup == searchv1alpha1.GroupName && info.Subresource == "proxy" && info.Namespace == "" &&
		(info.Resource == string(tunnel.FromAgent) || info.Resource == string(tunnel.Relay))
}

// Handler serves tunnels and relays, and passes other requests to next. It must come after authentication and
// authorization. It calls connected when a member has got a tunnel.
func (h *Hub) Handler(host authorizer.Authorizer, connected func(member string), next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		info, _ := apirequest.RequestInfoFrom(req.Context())
		caller, isKnown := apirequest.UserFrom(req.Context())
		if !isKnown {
			next.ServeHTTP(w, req)
			return
		}
		var err error
		agentOf := h.agentOf(caller)
		switch isTunnel := IsTunnelRequest(info) && info.Resource == string(tunnel.FromAgent); {
		case isTunnel && agentOf == info.Name:
			err = h.serveTunnel(w, req, info.Name, connected)
		case isTunnel: // RBAC alone would let in whoever has a role with a wildcard
			err = fleet.Errorf(http.StatusForbidden, "only the service account %s/%s may open the tunnel of cluster %s", h.namespace, tunnel.HostAccount(info.Name), info.Name)
		case agentOf != "" && h.find(agentOf) != nil: // whatever the host grants to all service accounts
			err = fleet.Errorf(http.StatusForbidden, "an agent's credential opens its own tunnel and nothing else")
		case IsTunnelRequest(info):
			if err = h.mayRelay(req.Context(), host, caller); err == nil {
				err = h.serveRelay(w, req, info.Name)
			}
		default:
			next.ServeHTTP(w, req)
		}
		if err != nil {
			tunnel.WriteStatus(w, err)
		}
	})
}

// agentOf returns the member whose agent a caller would be, or "".
func (h *Hub) agentOf(caller user.Info) string {
	if name, is := strings.CutPrefix(caller.GetName(), serviceaccount.MakeUsername(h.namespace, tunnel.HostAccount(""))); is {
		return name
	}
	return ""
}

// mayRelay lets in only those who could read a direct member's credentials, since a relay is worth as much.
func (h *Hub) mayRelay(ctx context.Context, host authorizer.Authorizer, caller user.Info) error {
	decision, _, err := host.Authorize(ctx, authorizer.AttributesRecord{
		User: caller, Verb: "list", Namespace: h.namespace, APIVersion: "v1", Resource: "secrets", ResourceRequest: true,
	})
	switch {
	case decision == authorizer.DecisionAllow:
		return nil
	case err != nil:
		return fleet.Errorf(http.StatusServiceUnavailable, "the host did not say whether user %q may use a relay: %v", caller.GetName(), err)
	}
	return fleet.Errorf(http.StatusForbidden, "a relay is for the server's own processes, and user %q may not list the Secrets of namespace %s", caller.GetName(), h.namespace)
}

func (h *Hub) admit(req *http.Request, name string) (*link, error) {
	if err := tunnel.CheckRequest(req); err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	} else if l := h.find(name); l != nil {
		return l, nil
	}
	return nil, fleet.Errorf(http.StatusNotFound, "the server knows no Cluster %s whose spec.connection is Agent", name)
}

func (h *Hub) serveTunnel(w http.ResponseWriter, req *http.Request, name string, connected func(string)) error {
	l, err := h.admit(req, name)
	if err != nil {
		return err
	}
	var isFull bool
	h.change(func() { l.reserved++; isFull = l.reserved > maxTunnels })
	defer h.change(func() { l.reserved-- })
	if isFull {
		return fleet.Errorf(http.StatusTooManyRequests, "cluster %s has %d tunnels already, which is the most", name, maxTunnels)
	}
	logger := klog.FromContext(req.Context()).WithValues("member", name)
	t, err := tunnel.Upgrade(w, req, tunnel.FromAgent)
	if err != nil {
		logger.Info("An agent's tunnel did not open", "cause", err)
		return nil
	}
	h.change(func() { l.tunnels = append(l.tunnels, t) })
	h.changed.Notify()
	logger.Info("An agent has connected")
	connected(name)

	hold(req.Context(), l, t)
	h.change(func() {
		l.tunnels, l.lost = slices.DeleteFunc(l.tunnels, func(other *tunnel.Tunnel) bool { return other == t }), time.Now()
	})
	logger.Info("An agent's tunnel has ended")
	return nil
}

func (h *Hub) change(edit func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	edit()
}

// hold returns when a tunnel has ended. A request's context ends when the replica that holds or carries the tunnel
// is stopping, which leaves time for another, or when the host has taken the caller's right away, which leaves none.
func hold(ctx context.Context, l *link, t *tunnel.Tunnel) {
	defer context.AfterFunc(l.dropped, func() { _ = t.Close() })()
	defer context.AfterFunc(ctx, func() {
		if t.Retire(); apierrors.IsForbidden(context.Cause(ctx)) {
			_ = t.Close()
		}
	})()
	<-t.Closed()
}

func (h *Hub) serveRelay(w http.ResponseWriter, req *http.Request, name string) error {
	l, err := h.admit(req, name)
	if err != nil {
		return err
	}
	if _, err := h.await(req.Context(), l, readerStreams); err != nil {
		refusal := fleet.Errorf(http.StatusServiceUnavailable, "%v", err)
		refusal.ErrStatus.Reason = metav1.StatusReason(member.ReasonNoTunnel)
		return refusal
	}
	relay, err := tunnel.Upgrade(w, req, tunnel.Relay)
	if err != nil {
		return nil // the client has been answered, and logs it
	}
	ctx, cancel := context.WithCancel(l.dropped)
	defer cancel()
	go func() {
		for stream, err := relay.Accept(); err == nil; stream, err = relay.Accept() {
			go func() {
				agent, err := h.await(ctx, l, readerStreams)
				if err != nil { // when it asks for the next relay, the follower is told why
					_ = relay.Close()
					return
				}
				defer stream.Close()
				if agent.Streams() >= tunnel.MaxStreams-4 { // a follower's probe may come this way, and the leader's must still fit
					return
				}
				if onward, err := agent.Open(ctx); err == nil {
					tunnel.Splice(stream, onward)
				}
			}()
		}
	}()
	hold(req.Context(), l, relay)
	return nil
}
