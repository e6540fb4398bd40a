package agent

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	apirequest "k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/streaming/pkg/httpstream"

	"fleetlens.io/fleetlens/internal/agent/tunnel"
	"fleetlens.io/fleetlens/internal/fleet"
	"fleetlens.io/fleetlens/internal/member/access"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// Limits are what a member lets its host ask for. They hold against a host that has been taken over, so nothing in a
// request is believed. The member's own authorization comes on top of them.
type Limits struct {
	// Resources are the only ones that the reader may list and watch, as in "deployments.apps". None means all but Secrets.
	Resources []string
	// AllowSecrets adds Secrets to those.
	AllowSecrets bool
	// ReadOnly refuses whatever could change something, whoever it is for.
	ReadOnly bool
	// AllowSharedIdentity lets the host act under names without the fleet's prefix.
	AllowSharedIdentity bool
}

// check returns why a request from the host is refused, or nil. One that impersonates nobody is the reader's.
func (l Limits) check(req *http.Request) error {
	if req.Method == http.MethodConnect || !strings.HasPrefix(req.RequestURI, "/") {
		return errors.New("it forwards only to its own API server")
	}
	segments := strings.Split(req.URL.Path, "/")[1:]
	if slices.Contains(segments, ".") || slices.Contains(segments, "..") {
		return errors.New("a path may not have . or .. in it")
	}
	info, err := fleet.ParseRequest(req.Method, req.URL.Path)
	if err != nil {
		return err
	}
	// What such a path names depends on who cleans it. Only one that goes on to a pod or a Service has a use for it.
	if strings.Contains(req.URL.Path, "//") && (info.Subresource != "proxy" || info.Name == "") {
		return errors.New("a path may not have an empty segment")
	}
	if len(impersonation(req.Header)) == 0 {
		return l.checkReader(info, req)
	} else if err := l.checkIdentity(req.Header); err != nil {
		return err
	} else if l.ReadOnly && !isRead(info, req) {
		return errors.New("it is read-only, and refuses writes, exec, attach, port-forward and proxy")
	}
	return nil
}

// impersonation returns the headers that say who a request is for.
func impersonation(header http.Header) http.Header {
	found := http.Header{}
	for name, values := range header {
		if strings.HasPrefix(name, "Impersonate-") {
			found[name] = values
		}
	}
	return found
}

func (l Limits) checkIdentity(header http.Header) error {
	mode := fleetv1alpha1.IdentityPrefixed
	if l.AllowSharedIdentity {
		mode = fleetv1alpha1.IdentityShared
	} else if header.Get(tunnel.IdentityHeader) == string(fleetv1alpha1.IdentityShared) {
		return errors.New("the Cluster's spec.identity is Shared, and the agent runs without --allow-shared-identity")
	}
	// To an API server an empty name is none, and the request would be the agent's own.
	if users := header.Values(authenticationv1.ImpersonateUserHeader); len(users) != 1 || users[0] == "" {
		return errors.New("a request must impersonate exactly one user, or nobody")
	}
	for name, values := range impersonation(header) {
		switch {
		case name == authenticationv1.ImpersonateUserHeader || name == authenticationv1.ImpersonateGroupHeader:
			for _, value := range values {
				if !strings.HasPrefix(value, fleetv1alpha1.IdentityPrefix) && access.NameIn(mode, value) != value {
					return fmt.Errorf("it does not act as %.100q, which lacks the prefix %s", value, fleetv1alpha1.IdentityPrefix)
				}
			}
		case !strings.HasPrefix(name, authenticationv1.ImpersonateUserExtraHeaderPrefix): // each extra needs a grant of its own in the member
			return fmt.Errorf("it does not pass on the header %.100s", name)
		}
	}
	return nil
}

func (l Limits) checkReader(info *apirequest.RequestInfo, req *http.Request) error {
	resource := schema.GroupResource{Group: info.APIGroup, Resource: info.Resource}.String()
	switch isPlainGet := req.Method == http.MethodGet && !httpstream.IsUpgradeRequest(req); {
	case isPlainGet && !info.IsResourceRequest && isDiscovery(info):
		return nil
	case !isPlainGet || !info.IsResourceRequest || info.Name+info.Subresource != "" || info.Verb != "list":
		return errors.New("the reader may only list and watch")
	case slices.Contains(l.Resources, resource):
		return nil
	case resource == "secrets" && l.AllowSecrets:
		return nil
	case resource == "secrets":
		return errors.New("the reader may not list Secrets, unless the agent runs with --allow-secrets")
	case len(l.Resources) > 0:
		return fmt.Errorf("the reader may not list %.100s, which is not among the agent's --resources", resource)
	}
	return nil
}

func isDiscovery(info *apirequest.RequestInfo) bool {
	first, _, _ := strings.Cut(strings.TrimPrefix(info.Path, "/"), "/")
	return first == "api" || first == "apis" || info.Path == "/version" || info.Path == "/readyz"
}

// isRead names the subresources that it knows, since a GET of another may open a console.
func isRead(info *apirequest.RequestInfo, req *http.Request) bool {
	return !fleet.Changes(info, req) && info.Verb != "proxy" && slices.Contains([]string{"", "status", "scale", "log"}, info.Subresource)
}
