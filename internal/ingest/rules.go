// Package ingest turns registries and demand into streams from the members that fill the cache.
package ingest

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"fleetlens.io/fleetlens/internal/config"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/discovery"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// coverage is the namespaces of one member's resource that the rules select. "" stands for all.
type coverage struct {
	always, onDemand []string
	// indexed are not cached for that reason, but may be for another.
	indexed []string
}

func cover(rules []config.Rule, spec *member.Spec, r *discovery.Resource) coverage {
	var c coverage
	// What is in the index, in any version or namespace, is too large for a wildcard to take.
	tooLarge := slices.ContainsFunc(rules, func(rule config.Rule) bool { return indexes(rule, spec, r.GVK().GroupKind()) })
	if tooLarge {
		c.indexed = config.IndexedNamespaces(rules, spec, r)
	}
	for _, rule := range rules {
		if rule.Indexed || !rule.Targets.Matches(spec) {
			continue
		}
		for _, s := range rule.Selectors {
			switch {
			case !config.Selects(s, r), tooLarge && (s.APIVersion == fleetv1alpha1.Wildcard || s.Kind == fleetv1alpha1.Wildcard):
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

func indexes(rule config.Rule, spec *member.Spec, kind schema.GroupKind) bool {
	return rule.Indexed && rule.Targets.Matches(spec) && slices.ContainsFunc(rule.Selectors, func(s fleetv1alpha1.ResourceSelector) bool {
		return s.Kind == kind.Kind && schema.FromAPIVersionAndKind(s.APIVersion, s.Kind).Group == kind.Group
	})
}

// Indexes reports whether a rule has a backendStore.
func (r *Ingester) Indexes() bool {
	return slices.ContainsFunc(*r.rules.Load(), func(rule config.Rule) bool { return rule.Indexed })
}

// Indexed returns the namespaces of the streams that index a member's resource.
func (r *Ingester) Indexed(m *member.Member, resource *discovery.Resource) []string {
	return config.IndexedNamespaces(*r.rules.Load(), m.Spec(), resource)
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
