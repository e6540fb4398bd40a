package proxy

import (
	"net/http"
	"slices"
	"strings"

	"k8s.io/kube-openapi/pkg/handler3"

	"fleetlens.io/fleetlens/internal/fleet"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/discovery"
)

const openAPIV3 = "/openapi/v3"

// serveOpenAPI lists the scope's group versions, and gets each one's document from the newest member that has it.
func (r *request) serveOpenAPI(w http.ResponseWriter, catalog *discovery.Catalog) error {
	path := strings.TrimSuffix(r.info.Path, "/")
	if path == openAPIV3 {
		index := handler3.OpenAPIV3Discovery{Paths: map[string]handler3.OpenAPIV3DiscoveryGroupVersion{}}
		for _, resource := range catalog.Resources {
			groupPath := discovery.GroupVersionPath(resource.GVR.GroupVersion())
			index.Paths[groupPath[1:]] = handler3.OpenAPIV3DiscoveryGroupVersion{ServerRelativeURL: openAPIV3 + groupPath}
		}
		return r.respondOK(w, &index)
	}
	wanted := slices.DeleteFunc(slices.Clone(catalog.Resources), func(resource *discovery.Resource) bool {
		return path != "/openapi/v2" && path != openAPIV3+discovery.GroupVersionPath(resource.GVR.GroupVersion())
	})
	if len(wanted) == 0 {
		return r.noSuchPath()
	}
	m := r.bestDescriber(wanted)
	if m == nil {
		return fleet.Errorf(http.StatusServiceUnavailable, "no cluster that serves %s is ready to describe it", path)
	}
	r.auditMembers(m.Name)
	return r.relayOpenAPI(w, m)
}

// bestDescriber returns the newest ready member that has some of the resources. Among members of one version, as
// when they differ only in CRDs, it is the one that has most.
func (r *request) bestDescriber(resources []*discovery.Resource) *member.Member {
	var best *member.Member
	most := 0
	for _, m := range r.caller.ByVersion(r.Context()) {
		if best != nil && m.Health().Version.GitVersion != best.Health().Version.GitVersion {
			break
		}
		catalog, has := r.caller.CatalogOf(m), 0
		for _, resource := range resources {
			if catalog.Lookup(resource.GVR) != nil {
				has++
			}
		}
		if has > most && m.Health().Ready() {
			best, most = m, has
		}
	}
	return best
}

// relayOpenAPI leaves the hash out. A member redirects on a stale one, and the aggregator would make that a 502.
func (r *request) relayOpenAPI(w http.ResponseWriter, m *member.Member) error {
	r.query.Del("hash")
	return r.relay(w, m, r.info.Path, r.query.Encode())
}
