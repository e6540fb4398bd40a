package kubeconfig

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/client-go/transport"

	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/notify"
)

// deference is how long a context waits for a preferred one at its address, so that a cluster has the same name in each run.
const deference = 2 * time.Second

// claims finds the contexts that reach one cluster. The first to stake its claim has the cluster. Any other fails its
// first probe, so it never lists an object, and in the next reading it only lends its rights to the first.
type claims struct {
	// contested receives when a context has lost, or may no longer have.
	contested chan struct{}
	answered  notify.Signal

	mu         sync.Mutex
	held, lost map[string]claim
	// tried has the contexts that have asked their cluster, with or without success.
	tried map[string]bool
}

// claim is what a context found at the end of a route, with the credentials that have a digest.
type claim struct {
	route, digest string
	fingerprint
}

func newClaims() *claims {
	return &claims{contested: make(chan struct{}, 1), held: map[string]claim{}, lost: map[string]claim{}, tried: map[string]bool{}}
}

// heldBy returns a context's claim, which is zero unless it holds a cluster.
func (c *claims) heldBy(context string) claim {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.held[context]
}

// lostTo returns the one of members, given as the route of each context, that has a context's cluster, or "". Other
// credentials may lead elsewhere, so they have to ask again.
func (c *claims) lostTo(context, digest string, members map[string]string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if found := c.lost[context]; found.digest == digest {
		for holder, held := range c.held {
			if members[holder] == held.route && held.sameCluster(found.fingerprint) {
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

func (c *claims) stake(context string, found claim) (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	before, had := c.held[context]
	c.held[context] = found
	for holder, held := range c.held {
		if holder != context && held.sameCluster(found.fingerprint) {
			delete(c.held, context)
			c.lost[context], err = found, member.Problemf(member.ReasonDuplicate, "it is the same cluster as context %q", holder)
		}
	}
	if err != nil || had && !before.sameCluster(found.fingerprint) {
		select {
		case c.contested <- struct{}{}:
		default:
		}
	}
	return err
}

func (c *claims) noteTried(context string) {
	c.mu.Lock()
	c.tried[context] = true
	c.mu.Unlock()
	c.answered.Notify()
}

func (c *claims) awaitTried(ctx context.Context, contexts []string) {
	ctx, cancel := context.WithTimeout(ctx, deference)
	defer cancel()
	for {
		answered := c.answered.Changed()
		c.mu.Lock()
		pending := slices.ContainsFunc(contexts, func(name string) bool { return !c.tried[name] })
		c.mu.Unlock()
		if !pending {
			return
		}
		select {
		case <-answered:
		case <-ctx.Done():
			return
		}
	}
}

// check returns a wrapper that stakes a context's claim, after those of the preferred contexts, before it lets a
// probe pass. A member is sent nothing else until one has.
func (c *claims) check(context string, conn *connection, preferred []string) transport.WrapperFunc {
	return func(next http.RoundTripper) http.RoundTripper {
		return member.RoundTripper(func(req *http.Request) (*http.Response, error) {
			resp, err := next.RoundTrip(req)
			if !strings.HasSuffix(req.URL.Path, "/version") || c.heldBy(context).digest == conn.digest {
				return resp, err
			}
			defer c.noteTried(context)
			if err != nil || resp.StatusCode != http.StatusOK {
				return resp, err
			}
			found, err := takeFingerprint(next, req, resp.Header, conn)
			if err == nil {
				c.awaitTried(req.Context(), preferred)
				err = c.stake(context, claim{conn.route, conn.digest, found})
			}
			if err != nil {
				_ = resp.Body.Close()
				return nil, err
			}
			return resp, nil
		})
	}
}
