package host

import (
	"cmp"
	"fmt"
	"strings"

	"fleetlens.io/fleetlens/internal/fleet"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/registry"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

func registryStatus(f *fleet.Fleet, r *fleetv1alpha1.ResourceRegistry) fleetv1alpha1.ResourceRegistryStatus {
	members, problem := targets(f, r.Spec.TargetCluster)
	if problem != nil {
		return fleetv1alpha1.ResourceRegistryStatus{Conditions: stamp(r, r.Status.Conditions, *problem)}
	}
	var status fleetv1alpha1.ResourceRegistryStatus
	var useless []string
	for i, selector := range r.Spec.ResourceSelectors {
		progress, why := selectorStatus(f, members, selector)
		if status.Selectors = append(status.Selectors, progress); len(members) > 0 && len(progress.Missing) == len(members) {
			useless = append(useless, fmt.Sprintf("resourceSelectors[%d] selects nothing: %s", i,
				cmp.Or(why, fmt.Sprintf("no member has the kind %s in %s", selector.Kind, selector.APIVersion))))
		}
	}
	condition := ready("it applies to %d of the fleet's clusters", len(members))
	if len(useless) > 0 {
		condition = notReady("SelectsNothing", "%s", strings.Join(useless, "; "))
	}
	status.Conditions = stamp(r, r.Status.Conditions, condition)
	return status
}

// selectorStatus also returns why a member that has the kind is among the missing, if one is.
func selectorStatus(f *fleet.Fleet, members []*member.Member, selector fleetv1alpha1.ResourceSelector) (_ fleetv1alpha1.SelectorStatus, why string) {
	status := fleetv1alpha1.SelectorStatus{APIVersion: selector.APIVersion, Kind: selector.Kind, Namespace: selector.Namespace}
	for _, m := range members {
		catalog, _ := f.Directory.Catalog(m)
		if catalog == nil {
			status.Pending = append(status.Pending, m.Name)
			continue
		}
		found, synced := false, true
		for _, resource := range catalog.Resources {
			if found = found || registry.Selects(selector, resource); !selector.OnDemand && registry.Selects(selector, resource) {
				state := f.Registry.State(m, resource, selector.Namespace)
				synced = synced && (state.Synced || state.OnDemand)
			}
		}
		switch {
		case !found:
			status.Missing, why = append(status.Missing, m.Name), cmp.Or(why, registry.WhyNot(selector, catalog))
		case synced:
			status.Synced = append(status.Synced, m.Name)
		default:
			status.Pending = append(status.Pending, m.Name)
		}
	}
	return status, why
}
