package host

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"fleetlens.io/fleetlens/internal/ingest"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/discovery"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

const (
	statusInterval = 500 * time.Millisecond
	maxStatusDelay = 10 * time.Second
	// maxMessage keeps what a member says well inside a condition's limit.
	maxMessage = 1024
)

// Fleet is what the statuses are read from.
type Fleet interface {
	Members() []*member.Member
	Status(*member.Member) fleetv1alpha1.ClusterStatus
	Catalog(*member.Member) (*discovery.Catalog, error)
	State(m *member.Member, resource *discovery.Resource, namespace string) ingest.State
	indexedFleet
}

// WriteStatus keeps the status of Clusters, registries and Scopes current until ctx ends.
func (h *Host) WriteStatus(ctx context.Context, f Fleet) {
	backoff := member.NewBackoff(maxStatusDelay)
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		err := h.writeStatus(ctx, f)
		if err == nil || ctx.Err() != nil {
			backoff = member.NewBackoff(maxStatusDelay)
			return
		}
		klog.FromContext(ctx).Error(err, "Cannot write a status to the host")
		member.Pause(ctx, backoff.Step(), err)
	}, statusInterval)
}

func (h *Host) writeStatus(ctx context.Context, f Fleet) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	h.mu.Lock()
	applied := h.applied
	h.mu.Unlock()
	isApplied := func(object metav1.Object) bool { return applied[object.GetUID()] == object.GetGeneration() }
	var failure error
	check := func(_ any, err error) {
		if err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) { // those pass by the next round
			failure = err
		}
	}
	api := h.client.FleetV1alpha1()

	for _, cluster := range all(h.clusters.List) {
		if m := member.Find(f.Members(), cluster.Name); m != nil && isApplied(cluster) {
			status := f.Status(m)
			isRenewed := meta.FindStatusCondition(status.Conditions, fleetv1alpha1.ConditionRenewing) != nil
			status.Conditions = stamp(cluster, cluster.Status.Conditions, status.Conditions...)
			if !isRenewed {
				meta.RemoveStatusCondition(&status.Conditions, fleetv1alpha1.ConditionRenewing)
			}
			if !equality.Semantic.DeepEqual(status, cluster.Status) {
				cluster = cluster.DeepCopy()
				cluster.Status = status
				check(api.Clusters().UpdateStatus(ctx, cluster, metav1.UpdateOptions{}))
			}
		}
	}
	for _, r := range all(h.registries.List) {
		if status := h.registryStatus(ctx, f, r); isApplied(r) && !equality.Semantic.DeepEqual(status, r.Status) {
			r = r.DeepCopy()
			r.Status = status
			check(api.ResourceRegistries().UpdateStatus(ctx, r, metav1.UpdateOptions{}))
		}
	}
	for _, scope := range all(h.scopes.List) {
		if status := scopeStatus(f, scope); isApplied(scope) && !equality.Semantic.DeepEqual(status, scope.Status) {
			scope = scope.DeepCopy()
			scope.Status = status
			check(api.Scopes().UpdateStatus(ctx, scope, metav1.UpdateOptions{}))
		}
	}
	return failure
}

// stamp returns an object's conditions with new ones set, which keep their times unless their status changes.
func stamp(object metav1.Object, conditions []metav1.Condition, updates ...metav1.Condition) []metav1.Condition {
	conditions = slices.Clone(conditions)
	for _, condition := range updates {
		condition.ObservedGeneration, condition.Message = object.GetGeneration(), fmt.Sprintf("%.*s", maxMessage, condition.Message)
		meta.SetStatusCondition(&conditions, condition)
	}
	return conditions
}

func ready(format string, args ...any) metav1.Condition {
	return metav1.Condition{Type: fleetv1alpha1.ConditionReady, Status: metav1.ConditionTrue, Reason: "Ready", Message: fmt.Sprintf(format, args...)}
}

func notReady(reason, format string, args ...any) metav1.Condition {
	return metav1.Condition{Type: fleetv1alpha1.ConditionReady, Status: metav1.ConditionFalse, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// targets returns the members that a selector picks, or the condition that says what is wrong with it.
func targets(f Fleet, spec fleetv1alpha1.ClusterSelector) ([]*member.Member, *metav1.Condition) {
	selector, err := member.NewSelector(spec)
	if err != nil {
		return nil, new(notReady(reasonInvalidSpec, "targetCluster.%v", err))
	}
	return slices.DeleteFunc(slices.Clone(f.Members()), func(m *member.Member) bool { return !selector.Matches(m.Spec()) }), nil
}

func scopeStatus(f Fleet, scope *fleetv1alpha1.Scope) fleetv1alpha1.ScopeStatus {
	members, problem := targets(f, scope.Spec.TargetCluster)
	condition := ready("it reaches %d of the fleet's clusters", len(members))
	if member.Find(f.Members(), scope.Name) != nil {
		members, condition = nil, notReady("NameTaken", "it is not served, because a Cluster has the same name")
	} else if problem != nil {
		condition = *problem
	}
	status := fleetv1alpha1.ScopeStatus{Conditions: stamp(scope, scope.Status.Conditions, condition)}
	for _, m := range members {
		status.Members = append(status.Members, m.Name)
	}
	return status
}
