package fleet

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"fleetlens.io/fleetlens/internal/ingest"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/access"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// Status describes a member's health and its part of the cache. The conditions have no times.
func (f *Fleet) Status(m *member.Member) fleetv1alpha1.ClusterStatus {
	health, report := m.Health(), f.ingester.Report(m)
	ready := metav1.Condition{Type: fleetv1alpha1.ConditionReady, Status: metav1.ConditionTrue, Reason: "Ready", Message: "it answers"}
	if health.Problem != nil {
		ready.Status, ready.Reason, ready.Message = metav1.ConditionFalse, health.Problem.Reason, health.Problem.Message
	}
	if health.Connecting() {
		ready.Status = metav1.ConditionUnknown
	}
	status := fleetv1alpha1.ClusterStatus{Conditions: []metav1.Condition{ready, f.syncedCondition(m, report)}}
	if m.Spec().IsRenewed() {
		status.Conditions = append(status.Conditions, renewingCondition(m))
	}
	if health.Version != nil {
		status.KubernetesVersion = health.Version.GitVersion
	}
	for _, s := range report.Streams {
		resource := fleetv1alpha1.CachedResource{
			APIVersion: s.Resource.GVR.GroupVersion().String(), Resource: s.Resource.GVR.Resource, Namespace: s.Namespace, Synced: s.Synced,
		}
		if !s.StaleSince.IsZero() {
			resource.StaleSince = new(metav1.NewTime(s.StaleSince.Truncate(time.Second)))
		}
		if s.Problem != nil && health.Ready() { // otherwise the Ready condition says it once for all
			resource.Message = s.Problem.Error()
		}
		status.Resources = append(status.Resources, resource)
	}
	return status
}

func renewingCondition(m *member.Member) metav1.Condition {
	if failure := m.RenewalFailure(); failure != "" {
		return metav1.Condition{Type: fleetv1alpha1.ConditionRenewing, Status: metav1.ConditionFalse, Reason: member.ReasonRenewalFailed, Message: failure}
	}
	return metav1.Condition{
		Type: fleetv1alpha1.ConditionRenewing, Status: metav1.ConditionTrue, Reason: "Renewing",
		Message: "its tokens are valid until " + m.Spec().Expiry().UTC().Format(time.RFC3339),
	}
}

func (f *Fleet) syncedCondition(m *member.Member, report ingest.Report) metav1.Condition {
	not := func(reason, message string) metav1.Condition {
		return metav1.Condition{Type: fleetv1alpha1.ConditionSynced, Status: metav1.ConditionFalse, Reason: reason, Message: message}
	}
	catalog, err := f.directory.Catalog(m)
	if err != nil {
		return not("DiscoveryFailed", err.Error())
	}
	if !m.Health().Ready() {
		return not("NotReady", "the member is not ready")
	}
	syncing := !report.Planned
	if f.options.Personal != nil { // it lists nothing until it is asked to
		syncing = catalog == nil
	}
	for _, s := range report.Streams {
		switch {
		case s.Problem != nil && s.Synced:
			return not("Stale", fmt.Sprintf("%s: %v", s.Resource, s.Problem))
		case s.Problem != nil:
			return not("ListFailed", fmt.Sprintf("%s: %v", s.Resource, s.Problem))
		}
		syncing = syncing || !s.Synced && !s.OnDemand
	}
	if syncing {
		return not("Syncing", "the first lists are under way")
	}
	return metav1.Condition{Type: fleetv1alpha1.ConditionSynced, Status: metav1.ConditionTrue, Reason: "Synced", Message: "the cache is current"}
}

// Listable returns those of a member's streams whose objects a caller may list. Those of which the member cannot say
// are left out too, and then isSure is false.
func (f *Fleet) Listable(ctx context.Context, m *member.Member, id access.Identity) (streams []ingest.Stream, isSure bool) {
	streams = f.ingester.Report(m).Streams
	if f.reviewer.Ask(ctx, m, id, access.Question{Verb: "list", Group: "*", Resource: "*"}).Answer == access.Allowed {
		return streams, true
	}
	answers := make([]access.Answer, len(streams))
	var asking sync.WaitGroup
	for i, s := range streams {
		question := access.Question{Verb: "list", Group: s.Resource.GVR.Group, Resource: s.Resource.GVR.Resource, Namespace: s.Namespace}
		asking.Go(func() {
			if answers[i] = f.reviewer.Ask(ctx, m, id, question).Answer; answers[i] != access.Allowed {
				streams[i].Resource = nil
			}
		})
	}
	asking.Wait()
	return slices.DeleteFunc(streams, func(s ingest.Stream) bool { return s.Resource == nil }), !slices.Contains(answers, access.Unknown)
}
