package config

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

// EverythingOnDemand is the rule of a fleet that has no registries: it caches whatever is asked for.
func EverythingOnDemand() Rule {
	return Rule{Selectors: []fleetv1alpha1.ResourceSelector{
		{APIVersion: fleetv1alpha1.Wildcard, Kind: fleetv1alpha1.Wildcard, OnDemand: true},
		{APIVersion: "v1", Kind: "Secret", OnDemand: true},
	}}
}

// WorthRecording returns the rules that keep what an incident is usually about cached for good, in a fleet without
// registries. A member that may be refused all namespaces is followed in its own too.
func WorthRecording(members []member.Spec) []Rule {
	in := func(namespace string) (selectors []fleetv1alpha1.ResourceSelector) {
		for apiVersion, kinds := range map[string][]string{
			"v1":      {"Pod", "Node", "Namespace", "Service", "ConfigMap", "Event", "ReplicationController"},
			"apps/v1": {"Deployment", "ReplicaSet", "StatefulSet", "DaemonSet"}, "batch/v1": {"Job", "CronJob"}, "networking.k8s.io/v1": {"Ingress"},
			"autoscaling/v2": {"HorizontalPodAutoscaler"},
		} {
			for _, kind := range kinds {
				selectors = append(selectors, fleetv1alpha1.ResourceSelector{APIVersion: apiVersion, Kind: kind, Namespace: namespace})
			}
		}
		return selectors
	}
	rules := []Rule{{Selectors: in("")}}
	for _, spec := range members {
		only, _ := member.NewSelector(fleetv1alpha1.ClusterSelector{ClusterNames: []string{spec.Name}}) // it has no label selector to be wrong
		for _, namespace := range spec.Namespaces {
			rules = append(rules, Rule{Targets: only, Selectors: in(namespace)})
		}
	}
	return rules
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
