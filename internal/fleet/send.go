package fleet

import (
	"errors"
	"net"
	"net/http"
	"net/url"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	apirequest "k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/streaming/pkg/httpstream"

	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/object/rewrite"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// Send sends a request to a member as the caller, once. It is the only way to change anything in a member: whatever
// could do so must pass the scope's readOnly, the member's write policy and its node policy here. An error is a
// Status that names the member.
func (c *Caller) Send(m *member.Member, req *http.Request) (*http.Response, error) {
	return c.gate(m, req, c.forward)
}

type sender func(*member.Member, *http.Request) (*http.Response, error)

// gate goes by the request itself, and not by what its sender says of it.
func (c *Caller) gate(m *member.Member, req *http.Request, send sender) (*http.Response, error) {
	info, err := ParseRequest(req.Method, req.URL.Path)
	if err != nil {
		return nil, err
	}
	isReview := IsSelfReview(schema.GroupResource{Group: info.APIGroup, Resource: info.Resource})
	if c.IsPast() && !isReview && (info.IsResourceRequest || info.Path == "/metrics") { // the answer would be of the present
		return nil, c.onlyObjectsAreRecorded()
	} else if !Changes(info, req) {
		return send(m, req)
	}
	send = c.attributing(info, send)
	if err := c.MayChange(m, m == c.named || m == c.Direct, info.Name); err != nil {
		return nil, err
	}
	// A proxy request goes to the kubelet, not to the Node.
	toNode := info.APIGroup == "" && info.Resource == "nodes" && info.Subresource != "proxy"
	if policy := m.Spec().NodeWrites; policy != nil && toNode && req.Method != http.MethodGet && req.Method != http.MethodHead {
		return c.sendToNode(m, req, info.Name, policy, send)
	}
	return send(m, req)
}

// Naming returns the caller as one who has named a member, if named is set. A member whose write policy is Named
// takes changes from no other.
func (c *Caller) Naming(m *member.Member, named bool) *Caller {
	if !named {
		return c
	}
	naming := *c
	naming.named = m
	return &naming
}

// ParseRequest reads the path of a request to a Kubernetes API. It does not look at the query, so it calls a watch a list.
func ParseRequest(method, path string) (*apirequest.RequestInfo, error) {
	info, err := requestInfos.NewRequestInfo(&http.Request{Method: method, URL: &url.URL{Path: path}})
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	return info, nil
}

var requestInfos = &apirequest.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}

// IsConnection reports whether a request is for a stream between the caller and something in a member.
func IsConnection(info *apirequest.RequestInfo, req *http.Request) bool {
	switch info.Subresource {
	case "log", "exec", "attach", "portforward", "proxy":
		return true
	}
	// With a body it would be a write that skips what writes go through.
	return info.Subresource != "" && req.ContentLength == 0 && httpstream.IsUpgradeRequest(req)
}

// Changes reports whether a request could change something. Its method does not tell: an exec may be a GET.
func Changes(info *apirequest.RequestInfo, req *http.Request) bool {
	if IsConnection(info, req) {
		return info.Subresource != "log" || req.Method != http.MethodGet
	}
	return req.Method != http.MethodGet && req.Method != http.MethodHead && !IsSelfReview(schema.GroupResource{Group: info.APIGroup, Resource: info.Resource})
}

// MayChange returns an error unless the scope, and the member's write policy, let a change or a connection reach
// it. Send asks it too; others ask to refuse early, or in better words. named says whether the caller named the
// member, and name is the object's, for the message.
func (c *Caller) MayChange(m *member.Member, named bool, name string) error {
	if err := c.Writable(); err != nil {
		return err
	}
	switch m.Spec().Writes {
	case fleetv1alpha1.WritesNone:
		return Errorf(http.StatusForbidden, "cluster %s takes no writes through the fleet: its spec.writes is None", m.Name)
	case fleetv1alpha1.WritesNamed:
		if !named {
			return Errorf(http.StatusForbidden, "cluster %s takes only writes that name it: use %s", m.Name, rewrite.Join(name, m.Name))
		}
	}
	return nil
}

// Writable returns an error if the scope is read-only.
func (c *Caller) Writable() error {
	if c.IsPast() {
		return c.onlyObjectsAreRecorded()
	} else if c.Scope.ReadOnly {
		return Errorf(http.StatusForbidden, "scope %q is read-only: it refuses writes, exec, attach, port-forward and proxy", c.Scope.Name)
	}
	return nil
}

// forward sends a request that has passed the gate, and makes a Status of a failure.
func (c *Caller) forward(m *member.Member, req *http.Request) (*http.Response, error) {
	if m.Health().Connecting() {
		c.awaitCatalog(req.Context(), m)
	}
	resp, err := c.Identity.Send(m, req)
	switch {
	case err == nil && resp.StatusCode == http.StatusUnauthorized && resp.Header.Get("Content-Type") == "application/json":
		// Passed on, this would send the caller to log in again, which cannot help.
		_ = resp.Body.Close()
		return nil, Errorf(http.StatusServiceUnavailable, "cluster %s rejects the fleet's credentials", m.Name)
	case err == nil:
		return resp, nil
	case errors.As(err, new(*http.MaxBytesError)), apierrors.IsBadRequest(err):
		return nil, err
	}
	return nil, Unanswered(m, req.Method, err)
}

// Unanswered is the error for a request that a member did not answer, or not in full. It has no Retry-After,
// which would make clients send a write a second time.
func Unanswered(m *member.Member, method string, err error) error {
	if dial, ok := errors.AsType[*net.OpError](err); errors.Is(err, member.ErrNotSent) || ok && dial.Op == "dial" {
		return Errorf(http.StatusServiceUnavailable, "cluster %s is unavailable: %v", m.Name, err)
	}
	if problem := m.Health().Problem; problem != nil {
		err = problem
	}
	silence, cause := "did not answer", ": "+err.Error()
	if patience, isSilent := strings.CutPrefix(err.Error(), "it "+silence); isSilent { // as its health check has found too
		silence, cause = silence+patience, ""
	}
	if method == http.MethodGet {
		return Errorf(http.StatusServiceUnavailable, "cluster %s %s%s", m.Name, silence, cause)
	}
	return UncertainError{Errorf(http.StatusServiceUnavailable, "cluster %s %s, and may or may not have made the change%s", m.Name, silence, cause)}
}

// UncertainError is the error of a write that was sent and not answered.
type UncertainError struct{ *apierrors.StatusError }
