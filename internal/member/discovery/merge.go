package discovery

import (
	"slices"

	apidiscoveryv2 "k8s.io/api/apidiscovery/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/apiserver/pkg/endpoints"
)

// The media types of aggregated discovery. Both have the same fields.
const (
	AcceptV2      = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
	AcceptV2Beta1 = "application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList"
)

// Merge adds a resource to a catalog that is being built. Of two descriptions the first counts, with the
// subresources of both.
func (c *Catalog) Merge(r *Resource) {
	have := c.Lookup(r.GVR)
	if have == nil {
		c.add(*r)
		return
	}
	for _, sub := range r.Subresources {
		if !slices.ContainsFunc(have.Subresources, func(s metav1.APIResource) bool { return s.Name == sub.Name }) {
			have.Subresources = append(slices.Clip(have.Subresources), sub)
		}
	}
}

// Groups returns the catalog's groups in its order, each with its versions from the most stable down. The core
// group has the name "".
func (c *Catalog) Groups() []metav1.APIGroup {
	groups := []metav1.APIGroup{}
	for _, r := range c.Resources {
		at := slices.IndexFunc(groups, func(g metav1.APIGroup) bool { return g.Name == r.GVR.Group })
		if at < 0 {
			at, groups = len(groups), append(groups, metav1.APIGroup{Name: r.GVR.Group})
		}
		v := metav1.GroupVersionForDiscovery{GroupVersion: r.GVR.GroupVersion().String(), Version: r.GVR.Version}
		if !slices.Contains(groups[at].Versions, v) {
			groups[at].Versions = append(groups[at].Versions, v)
		}
	}
	for i := range groups {
		slices.SortFunc(groups[i].Versions, func(a, b metav1.GroupVersionForDiscovery) int {
			return version.CompareKubeAwareVersionStrings(b.Version, a.Version)
		})
		groups[i].PreferredVersion = groups[i].Versions[0]
	}
	return groups
}

// List returns the resources and subresources of a group and version, with only the verbs that allows accepts.
func (c *Catalog) List(gv schema.GroupVersion, allows func(resource, verb string) bool) []metav1.APIResource {
	list := []metav1.APIResource{}
	for _, r := range c.Resources {
		if r.GVR.GroupVersion() != gv {
			continue
		}
		for _, api := range append([]metav1.APIResource{r.APIResource}, r.Subresources...) {
			api.Verbs = slices.DeleteFunc(slices.Clone(api.Verbs), func(verb string) bool { return !allows(api.Name, verb) })
			if len(api.Verbs) > 0 && api.Namespaced == r.Namespaced {
				list = append(list, api)
			}
		}
	}
	return list
}

// Aggregated returns one group in the form of aggregated discovery.
func (c *Catalog) Aggregated(group metav1.APIGroup, allows func(resource, verb string) bool) (apidiscoveryv2.APIGroupDiscovery, error) {
	out := apidiscoveryv2.APIGroupDiscovery{ObjectMeta: metav1.ObjectMeta{Name: group.Name}}
	for _, v := range group.Versions {
		resources, err := endpoints.ConvertGroupVersionIntoToDiscovery(c.List(schema.GroupVersion{Group: group.Name, Version: v.Version}, allows))
		if err != nil {
			return out, err
		}
		out.Versions = append(out.Versions, apidiscoveryv2.APIVersionDiscovery{
			Version: v.Version, Resources: resources, Freshness: apidiscoveryv2.DiscoveryFreshnessCurrent,
		})
	}
	return out, nil
}
