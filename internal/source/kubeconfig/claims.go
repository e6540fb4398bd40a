package kubeconfig

import (
	"maps"
	"net/http"
	"strings"
	"sync"

	"github.com/tidwall/gjson"
	"k8s.io/client-go/transport"

	"fleetlens.io/fleetlens/internal/member"
)

// claims finds the contexts that reach one cluster by different routes. The first to get an answer has the cluster.
// Any other fails its first probe, so it never lists an object, and is left out of the next reading.
type claims struct {
	// contested receives when a context has lost.
	contested chan struct{}

	mu         sync.Mutex
	held, lost map[string]claim
}

// claim is what a context found at the end of a route.
type claim struct {
	address, route string
	// uid is that of the Namespace kube-system, or empty if the context may not get it.
	uid string
}

func (a claim) sameCluster(b claim) bool {
	if a.uid != "" && b.uid != "" {
		return a.uid == b.uid
	}
	return a.address == b.address
}

func newClaims() *claims {
	return &claims{contested: make(chan struct{}, 1), held: map[string]claim{}, lost: map[string]claim{}}
}

// route returns the route by which a context holds a cluster, or "".
func (c *claims) route(context string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.held[context].route
}

// lostTo returns the one of members, given as the route of each context, that has a context's cluster, or "".
func (c *claims) lostTo(context, route string, members map[string]string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if found := c.lost[context]; found.route == route {
		for holder, held := range c.held {
			if members[holder] == held.route && held.sameCluster(found) {
				return holder
			}
		}
	}
	return ""
}

// keep drops the claims of all but members.
func (c *claims) keep(members map[string]string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.held, func(context string, held claim) bool { return members[context] != held.route })
}

func (c *claims) stake(context string, found claim) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for holder, held := range c.held {
		if holder != context && held.sameCluster(found) {
			c.lost[context] = found
			select {
			case c.contested <- struct{}{}:
			default:
			}
			return member.Problemf("Duplicate", "it is the same cluster as context %q", holder)
		}
	}
	c.held[context] = found
	return nil
}

// check returns a wrapper that stakes a context's claim before it lets a probe through. A member is sent nothing
// else until a probe has passed.
func (c *claims) check(context string, conn *connection) transport.WrapperFunc {
	return func(next http.RoundTripper) http.RoundTripper {
		return member.RoundTripper(func(req *http.Request) (*http.Response, error) {
			prefix, isProbe := strings.CutSuffix(req.URL.Path, "/version")
			if !isProbe || c.route(context) == conn.route {
				return next.RoundTrip(req)
			}
			ask := req.Clone(req.Context()) // with the credentials that are already on it
			ask.URL.Path = prefix + "/api/v1/namespaces/kube-system"
			resp, err := next.RoundTrip(ask)
			if err != nil || resp.StatusCode == http.StatusUnauthorized || resp.StatusCode == http.StatusTooManyRequests ||
				resp.StatusCode >= http.StatusInternalServerError {
				return resp, err
			}
			body, err := member.ReadAll(resp)
			if err == nil {
				err = c.stake(context, claim{conn.address, conn.route, gjson.GetBytes(body, "metadata.uid").Str})
			}
			if err != nil {
				return nil, err
			}
			return next.RoundTrip(req)
		})
	}
}
