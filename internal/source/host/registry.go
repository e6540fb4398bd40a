package host

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"fleetlens.io/fleetlens/internal/config"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/discovery"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

func (h *Host) registryStatus(ctx context.Context, f Fleet, r *fleetv1alpha1.ResourceRegistry) fleetv1alpha1.ResourceRegistryStatus {
	members, problem := targets(f, r.Spec.TargetCluster)
	if err := h.storeProblem(r); err != nil {
		problem = new(notReady(reasonInvalidSpec, "%v", err))
	}
	if problem != nil {
		return fleetv1alpha1.ResourceRegistryStatus{Conditions: stamp(r, r.Status.Conditions, *problem)}
	}
	synced := func(m *member.Member, resource *discovery.Resource, namespace string) bool {
		return isCached(f, m, resource, namespace)
	}
	var index *indexReport
	if r.Spec.BackendStore != nil {
		index = h.index.report(ctx, f)
		synced = index.synced
	}
	var status fleetv1alpha1.ResourceRegistryStatus
	var useless []string
	for i, selector := range r.Spec.ResourceSelectors {
		progress, why := selectorStatus(f, members, selector, synced)
		status.Selectors = append(status.Selectors, progress)
		if len(members) > 0 && len(progress.Missing) == len(members) {
			useless = append(useless, fmt.Sprintf("resourceSelectors[%d] selects nothing: %s", i,
				cmp.Or(why, fmt.Sprintf("no member has the kind %s in %s", selector.Kind, selector.APIVersion))))
		}
	}
	condition := ready("it applies to %d of the fleet's clusters", len(members))
	if index != nil {
		condition = index.condition(condition)
	}
	if len(useless) > 0 {
		condition = notReady("SelectsNothing", "%s", strings.Join(useless, "; "))
	}
	status.Conditions = stamp(r, r.Status.Conditions, condition)
	return status
}

// selectorStatus also returns why a member that has the kind is among the missing, if one is.
func selectorStatus(f Fleet, members []*member.Member, selector fleetv1alpha1.ResourceSelector,
	isSynced func(*member.Member, *discovery.Resource, string) bool,
) (_ fleetv1alpha1.SelectorStatus, why string) {
	status := fleetv1alpha1.SelectorStatus{APIVersion: selector.APIVersion, Kind: selector.Kind, Namespace: selector.Namespace}
	for _, m := range members {
		catalog, _ := f.Catalog(m)
		if catalog == nil {
			status.Pending = append(status.Pending, m.Name)
			continue
		}
		found, synced := false, true
		for _, resource := range catalog.Resources {
			if found = found || config.Selects(selector, resource); !selector.OnDemand && config.Selects(selector, resource) {
				synced = isSynced(m, resource, selector.Namespace) && synced
			}
		}
		switch {
		case !found:
			status.Missing, why = append(status.Missing, m.Name), cmp.Or(why, config.WhyNot(selector, catalog))
		case synced:
			status.Synced = append(status.Synced, m.Name)
		default:
			status.Pending = append(status.Pending, m.Name)
		}
	}
	return status, why
}
