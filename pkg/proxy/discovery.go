package proxy

import (
	"io"
	"net/http"
	"slices"
	"strings"

	apidiscoveryv2 "k8s.io/api/apidiscovery/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/apiserver/pkg/util/compatibility"

	"fleetlens.io/fleetlens/internal/fleet"
	"fleetlens.io/fleetlens/internal/member/discovery"
)

// describe serves the paths by which clients learn about an API.
func (p *proxy) describe(w http.ResponseWriter, r *request) error {
	if r.changes() {
		return fleet.Errorf(http.StatusMethodNotAllowed, "%s is not allowed on %s", r.Method, r.info.Path)
	}
	root, rest, _ := strings.Cut(strings.Trim(r.info.Path, "/"), "/")
	switch root {
	case "":
		return r.respondOK(w, &metav1.RootPaths{Paths: []string{"/api", "/apis", "/healthz", "/livez", "/openapi/v2", openAPIV3, "/readyz", "/version"}})
	case "healthz", "livez", "readyz":
		_, _ = io.WriteString(w, "ok")
		return nil
	case "version":
		return r.respondOK(w, r.oldestVersion())
	case "api", "apis", "openapi":
	default:
		return r.noSuchPath()
	}
	catalog, err := r.caller.Catalog(r.Context())
	// For other commands, discovery is only a step, and a member that is missing may not matter.
	if missing := r.caller.Undiscovered(); strings.HasPrefix(r.kubectlCommand(), "api-") {
		r.caller.WarnPartial(r.Context(), missing...)
	} else if err == nil {
		fleet.Warn(r.Context(), missing...)
	}
	switch {
	case err != nil:
		return err
	case root == "openapi":
		return r.serveOpenAPI(w, catalog)
	case rest == "":
		return r.serveGroups(w, catalog, root == "api")
	case root == "api":
		return r.serveGroup(w, catalog, "", rest)
	}
	group, groupVersion, _ := strings.Cut(rest, "/")
	return r.serveGroup(w, catalog, group, groupVersion)
}

func (r *request) respondOK(w http.ResponseWriter, value any) error {
	return r.respond(w, http.StatusOK, runtime.ContentTypeJSON, value)
}

// oldestVersion is what a client can count on in every member.
func (r *request) oldestVersion() *version.Info {
	if members := r.caller.ByVersion(r.Context()); len(members) > 0 {
		return members[len(members)-1].Health().Version
	}
	info := compatibility.DefaultBuildEffectiveVersion().Info()
	info.GitVersion = "v" + info.Major + "." + info.Minor + ".0"
	return info
}

// offers reports whether the scope has a verb of a resource, given as "pods" or "pods/exec".
func (r *request) offers(resource, verb string) bool {
	_, subresource, _ := strings.Cut(resource, "/")
	switch {
	case verb == "deletecollection":
		return false
	case !r.caller.Scope.ReadOnly || strings.HasPrefix(resource, "selfsubject"):
		return true
	}
	return isReadVerb(verb, subresource)
}

func isReadVerb(verb, subresource string) bool {
	return (verb == "get" || verb == "list" || verb == "watch") && !slices.Contains([]string{"exec", "attach", "portforward", "proxy"}, subresource)
}

func (r *request) serveGroups(w http.ResponseWriter, catalog *discovery.Catalog, core bool) error {
	groups := slices.DeleteFunc(catalog.Groups(), func(g metav1.APIGroup) bool { return (g.Name == "") != core })
	as, _ := r.negotiate(func(as schema.GroupVersionKind) bool {
		return as.Kind == "APIGroupDiscoveryList" && as.Group == apidiscoveryv2.GroupName && (as.Version == "v2" || as.Version == "v2beta1")
	})
	if as.Kind != "" {
		return r.serveAggregated(w, catalog, groups, as.Version)
	}
	if !core {
		return r.respondOK(w, &metav1.APIGroupList{TypeMeta: metav1.TypeMeta{Kind: "APIGroupList", APIVersion: "v1"}, Groups: groups})
	}
	versions := &metav1.APIVersions{TypeMeta: metav1.TypeMeta{Kind: "APIVersions"}, Versions: []string{}}
	if len(groups) > 0 {
		versions.Versions = []string{"v1"}
	}
	return r.respondOK(w, versions)
}

func (r *request) serveAggregated(w http.ResponseWriter, catalog *discovery.Catalog, groups []metav1.APIGroup, version string) error {
	list := &apidiscoveryv2.APIGroupDiscoveryList{
		TypeMeta: metav1.TypeMeta{Kind: "APIGroupDiscoveryList", APIVersion: apidiscoveryv2.GroupName + "/" + version},
		Items:    []apidiscoveryv2.APIGroupDiscovery{},
	}
	for _, group := range groups {
		item, err := catalog.Aggregated(group, r.offers)
		if err != nil {
			return err
		}
		list.Items = append(list.Items, item)
	}
	contentType := discovery.AcceptV2
	if version == "v2beta1" {
		contentType = discovery.AcceptV2Beta1
	}
	w.Header().Add("Vary", "Accept")
	return r.respond(w, http.StatusOK, contentType, list)
}

func (r *request) serveGroup(w http.ResponseWriter, catalog *discovery.Catalog, name, version string) error {
	if version == "" {
		for _, group := range catalog.Groups() {
			if group.Name == name {
				group.TypeMeta = metav1.TypeMeta{Kind: "APIGroup", APIVersion: "v1"}
				return r.respondOK(w, &group)
			}
		}
	}
	gv := schema.GroupVersion{Group: name, Version: version}
	resources := catalog.List(gv, r.offers)
	if len(resources) == 0 {
		return r.noSuchPath()
	}
	return r.respondOK(w, &metav1.APIResourceList{
		TypeMeta: metav1.TypeMeta{Kind: "APIResourceList", APIVersion: "v1"}, GroupVersion: gv.String(), APIResources: resources,
	})
}
