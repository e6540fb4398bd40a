package ingest

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/discovery"
)

// IndexedNamespaces returns the namespaces in which a member's resource is indexed, each by a stream of its own. A
// single "" stands for all.
func IndexedNamespaces(rules []Rule, spec *member.Spec, r *discovery.Resource) []string {
	if !r.Can("watch") || r.GVR.GroupResource() == (schema.GroupResource{Resource: "secrets"}) {
		return nil
	}
	var namespaces []string
	for _, rule := range rules {
		if !rule.Indexed || !rule.Targets.Matches(spec) {
			continue
		}
		for _, s := range rule.Selectors {
			if Selects(s, r) {
				namespaces = append(namespaces, s.Namespace)
			}
		}
	}
	if slices.Contains(namespaces, "") {
		return []string{""}
	}
	return slices.Compact(slices.Sorted(slices.Values(namespaces)))
}
