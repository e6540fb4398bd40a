package fleet

import (
	"net/http"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/config"
	"fleetlens.io/fleetlens/internal/ingest"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/access"
	"fleetlens.io/fleetlens/internal/member/discovery"
)

// Privileged is the fleet for the server's own parts, which act for no caller: it checks nobody's right to read.
// Only the server's wiring makes one. Each part declares an interface of the few methods that it needs.
type Privileged struct {
	*Fleet
	*cache.Cache
	*ingest.Ingester
	*discovery.Directory
}

// Privilege is no method, so that a program with a Fleet from pkg/fleet cannot call it.
func Privilege(f *Fleet) Privileged { return Privileged{f, f.cache, f.ingester, f.directory} }

// Snapshot returns all that is cached of a resource.
func (p Privileged) Snapshot(resource schema.GroupVersionResource) cache.Snapshot {
	return p.Collection(resource).Snapshot()
}

// Transport sends requests to a member as an identity of the server's choosing, through the same gate as a caller
// who has named the member. It leaves the transport's errors as they are.
func (p Privileged) Transport(id access.Identity, m *member.Member) http.RoundTripper {
	c := &Caller{Scope: config.Scope{ReadOnly: p.options.ReadOnly}, Identity: id, fleet: p.Fleet, named: m}
	return member.RoundTripper(func(req *http.Request) (*http.Response, error) { return c.gate(m, req, id.Send) })
}

// Warm reports whether each member has given the cache all that it will: its first lists have ended, well or not.
func (p Privileged) Warm() bool {
	return !slices.ContainsFunc(p.Members(), func(m *member.Member) bool {
		_, err := p.Catalog(m)
		return m.Health().Connecting() || m.Health().Ready() && err == nil && !p.Report(m).Listed()
	})
}
