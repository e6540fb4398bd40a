// Package discovery keeps what APIs each member serves, and merges them into the fleet's.
package discovery

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clientdiscovery "k8s.io/client-go/discovery"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// Resource is one version of a resource, as a member describes it.
type Resource struct {
	GVR schema.GroupVersionResource
	metav1.APIResource
	Subresources []metav1.APIResource
	// Preferred is set for one version of each resource.
	Preferred bool
}

// GVK returns the kind of the resource's objects.
func (r *Resource) GVK() schema.GroupVersionKind { return r.GVR.GroupVersion().WithKind(r.Kind) }

// Can reports whether the resource has a verb.
func (r *Resource) Can(verb string) bool { return slices.Contains(r.Verbs, verb) }

// String names the resource as kubectl does in its messages.
func (r *Resource) String() string { return r.GVR.GroupResource().String() }

// Path returns the API path of the resource in a namespace, followed by parts.
func (r *Resource) Path(namespace string, parts ...string) string {
	path := GroupVersionPath(r.GVR.GroupVersion())
	if namespace != "" {
		path += "/namespaces/" + namespace
	}
	return strings.Join(append([]string{path, r.GVR.Resource}, parts...), "/")
}

// GroupVersionPath returns the API path of a group and version.
func GroupVersionPath(gv schema.GroupVersion) string {
	if gv.Group == "" {
		return "/api/" + gv.Version
	}
	return "/apis/" + gv.String()
}

// Catalog is a list of resources, in the server's order of preference. It never changes.
type Catalog struct {
	Resources []*Resource
	versions  map[schema.GroupResource][]*Resource
	failed    map[schema.GroupVersion]error
}

// Failure says why the server could not describe a group and version that it has, or returns nil.
func (c *Catalog) Failure(gv schema.GroupVersion) error {
	if c == nil || c.failed[gv] == nil {
		return nil
	}
	return fmt.Errorf("its API %s cannot be discovered: %w", gv, c.failed[gv])
}

// Versions returns every version of a resource, the preferred one first.
func (c *Catalog) Versions(resource schema.GroupResource) []*Resource {
	if c == nil {
		return nil
	}
	return c.versions[resource]
}

// Lookup returns a resource, or nil.
func (c *Catalog) Lookup(gvr schema.GroupVersionResource) *Resource {
	for _, r := range c.Versions(gvr.GroupResource()) {
		if r.GVR.Version == gvr.Version {
			return r
		}
	}
	return nil
}

func (c *Catalog) add(r Resource) {
	if c.versions == nil {
		c.versions = map[schema.GroupResource][]*Resource{}
	}
	gr := r.GVR.GroupResource()
	r.Preferred = len(c.versions[gr]) == 0
	c.versions[gr] = append(c.versions[gr], &r)
	c.Resources = append(c.Resources, &r)
}

// Fetch asks a server for its catalog. Groups that it cannot describe just now, such as an aggregated API that
// is down, keep what previous says of them; complete is false if there are any.
func Fetch(ctx context.Context, client *clientdiscovery.DiscoveryClient, previous *Catalog) (catalog *Catalog, complete bool, err error) {
	groups, lists, err := client.ServerGroupsAndResourcesWithContext(ctx)
	failed, partial := clientdiscovery.GroupDiscoveryFailedErrorGroups(err)
	if err != nil && !partial {
		return nil, false, err
	}
	if _, coreFailed := failed[schema.GroupVersion{Version: "v1"}]; coreFailed {
		return nil, false, err
	}
	// Aggregated discovery returns the lists in a map's order, and only the groups in the server's.
	var order []string
	for _, group := range groups {
		order = append(order, group.PreferredVersion.GroupVersion)
		for _, version := range group.Versions {
			order = append(order, version.GroupVersion)
		}
	}
	slices.SortFunc(lists, func(a, b *metav1.APIResourceList) int {
		return slices.Index(order, a.GroupVersion) - slices.Index(order, b.GroupVersion)
	})
	catalog = &Catalog{failed: failed}
	for _, list := range lists {
		catalog.addList(list)
	}
	if previous != nil {
		for _, r := range previous.Resources {
			if failed[r.GVR.GroupVersion()] != nil && catalog.Lookup(r.GVR) == nil {
				catalog.add(*r)
			}
		}
	}
	return catalog, !partial, nil
}

func (c *Catalog) addList(list *metav1.APIResourceList) {
	gv, err := schema.ParseGroupVersion(list.GroupVersion)
	// A host may be a member too, and then the fleet must not contain itself.
	if err != nil || gv.Group == searchv1alpha1.GroupName {
		return
	}
	for _, api := range list.APIResources {
		if !strings.Contains(api.Name, "/") {
			c.add(Resource{GVR: gv.WithResource(api.Name), APIResource: api})
		}
	}
	for _, api := range list.APIResources {
		parent, _, isSub := strings.Cut(api.Name, "/")
		if r := c.Lookup(gv.WithResource(parent)); isSub && r != nil {
			r.Subresources = append(r.Subresources, api)
		}
	}
}
