// Package ingest turns registries and demand into streams from the members that fill the cache.
package ingest

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/discovery"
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
	// indexed are not cached for that reason, but may be for another.
	indexed []string
}

func cover(rules []Rule, spec *member.Spec, r *discovery.Resource) coverage {
	var c coverage
	// What is in the index, in any version or namespace, is too large for a wildcard to take.
	tooLarge := slices.ContainsFunc(rules, func(rule Rule) bool { return rule.indexes(spec, r.GVK().GroupKind()) })
	if tooLarge {
		c.indexed = IndexedNamespaces(rules, spec, r)
	}
	for _, rule := range rules {
		if rule.Indexed || !rule.Targets.Matches(spec) {
			continue
		}
		for _, s := range rule.Selectors {
			switch {
			case !Selects(s, r), tooLarge && (s.APIVersion == fleetv1alpha1.Wildcard || s.Kind == fleetv1alpha1.Wildcard):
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

func (rule Rule) indexes(spec *member.Spec, kind schema.GroupKind) bool {
	return rule.Indexed && rule.Targets.Matches(spec) && slices.ContainsFunc(rule.Selectors, func(s fleetv1alpha1.ResourceSelector) bool {
		return s.Kind == kind.Kind && schema.FromAPIVersionAndKind(s.APIVersion, s.Kind).Group == kind.Group
	})
}

// Indexes reports whether a rule has a backendStore.
func (r *Ingester) Indexes() bool {
	return slices.ContainsFunc(*r.rules.Load(), func(rule Rule) bool { return rule.Indexed })
}

// Indexed returns the namespaces of the streams that index a member's resource.
func (r *Ingester) Indexed(m *member.Member, resource *discovery.Resource) []string {
	return IndexedNamespaces(*r.rules.Load(), m.Spec(), resource)
}

// serving returns the selected namespaces that a request for namespace reads, and whether they are in the index. The
// cache comes first, unless only the index has all that is asked for.
func (c coverage) serving(namespace string) (namespaces []string, indexed bool) {
	namespaces = c.answering(namespace)
	if len(c.indexed) == 0 || c.includes(namespace) || len(namespaces) > 0 && !includes(c.indexed, namespace) {
		return namespaces, false
	}
	return coverage{always: c.indexed}.answering(namespace), true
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
