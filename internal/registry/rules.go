// Package registry turns registries and demand into streams from the members that fill the cache.
package registry

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"fleetlens.io/fleetlens/internal/discovery"
	"fleetlens.io/fleetlens/internal/member"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// Rule is one ResourceRegistry.
type Rule struct {
	Targets   member.Selector
	Selectors []fleetv1alpha1.ResourceSelector
	// Indexed is set for a registry with a backendStore, whose resources are not cached.
	Indexed bool
}

// Selects reports whether a selector picks a resource.
func Selects(s fleetv1alpha1.ResourceSelector, r *discovery.Resource) bool {
	anyVersion, anyKind := s.APIVersion == fleetv1alpha1.Wildcard, s.Kind == fleetv1alpha1.Wildcard
	if !anyKind && s.Kind != r.Kind || !anyVersion && s.APIVersion != r.GVR.GroupVersion().String() {
		return false
	}
	if (anyVersion || anyKind) && r.GVR.GroupResource() == (schema.GroupResource{Resource: "secrets"}) {
		return false
	}
	return r.Can("list") && (s.Namespace == "" || r.Namespaced)
}

// WhyNot says why a selector picks nothing from a catalog that has its kind, or returns "".
func WhyNot(s fleetv1alpha1.ResourceSelector, catalog *discovery.Catalog) string {
	for _, r := range catalog.Resources {
		switch {
		case s.Kind != r.Kind || s.APIVersion != fleetv1alpha1.Wildcard && s.APIVersion != r.GVR.GroupVersion().String():
		case !r.Can("list"):
			return fmt.Sprintf("%s cannot be listed", r)
		case s.Namespace != "" && !r.Namespaced:
			return fmt.Sprintf("%s are not in namespaces", r)
		case !Selects(s, r):
			return "a wildcard never selects Secrets"
		}
	}
	return ""
}

// coverage is the namespaces of one member's resource that the rules select. "" stands for all.
type coverage struct {
	always, onDemand []string
}

func cover(rules []Rule, spec *member.Spec, r *discovery.Resource) coverage {
	var c coverage
	for _, rule := range rules {
		if rule.Indexed || !rule.Targets.Matches(spec) {
			continue
		}
		for _, s := range rule.Selectors {
			switch {
			case !Selects(s, r):
			// Every version of a resource has the same objects, so a wildcard keeps only one of them warm.
			case s.OnDemand || s.APIVersion == fleetv1alpha1.Wildcard && !r.Preferred:
				c.onDemand = append(c.onDemand, s.Namespace)
			default:
				c.always = append(c.always, s.Namespace)
			}
		}
	}
	return c
}

func includes(namespaces []string, namespace string) bool {
	return slices.Contains(namespaces, "") || slices.Contains(namespaces, namespace)
}

func (c coverage) includes(namespace string) bool {
	return includes(c.always, namespace) || includes(c.onDemand, namespace)
}

// answering returns the selected namespaces that a request for namespace reads.
func (c coverage) answering(namespace string) []string {
	if c.includes(namespace) {
		return []string{namespace}
	}
	if namespace != "" {
		return nil
	}
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(c.always, c.onDemand))))
}
