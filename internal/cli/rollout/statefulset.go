package rollout

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"fleetlens.io/fleetlens/internal/query/change"
	judgement "fleetlens.io/fleetlens/internal/query/health"
)

// blockedRollout says which pods of an earlier revision hold a StatefulSet up, and how to free it, or is empty.
func (s *step) blockedRollout(ctx context.Context) string {
	set := s.statefulSet(s.judged)
	if set == nil || set.Status.ObservedGeneration < set.Generation {
		return ""
	}
	pods := s.blockingPods(ctx, set, set.Status.UpdateRevision)
	if pods == "" {
		return ""
	}
	return fmt.Sprintf("%s: it does not replace a pod of an earlier revision that is not ready. To free it: %s", s.Ref, s.deletePods(pods))
}

// warnOfBlockingPods is for a run that changes a StatefulSet's template, and will not stay to see it held up.
func (s *step) warnOfBlockingPods(ctx context.Context) {
	set, planned := s.statefulSet(s.seen), s.statefulSet(s.planned)
	if set == nil || planned == nil || s.cluster.options.Wait || change.JSON(set.Spec.Template) == change.JSON(planned.Spec.Template) {
		return
	}
	if pods := s.blockingPods(ctx, planned, ""); pods != "" {
		s.warn("it does not replace a pod that is not ready. To free it after the write: " + s.deletePods(pods))
	}
}

// deletePods returns a command. It does not wait, since kubectl can take a pod's successor of the same name for the pod itself.
func (s *step) deletePods(names string) string {
	return fmt.Sprintf("%s delete pod %s -n %s --wait=false", s.cluster.Kubectl, names, s.Namespace)
}

// statefulSet is nil for any other object.
func (s *step) statefulSet(object *unstructured.Unstructured) *appsv1.StatefulSet {
	set := &appsv1.StatefulSet{}
	if s.kind() != statefulSetKind || object == nil || runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, set) != nil {
		return nil
	}
	return set
}

// blockingPods names the pods that lack a revision and are not ready. A StatefulSet that starts its pods in order waits
// for those to be ready before it replaces any, which a broken one never is. It is only advice, so an error gives none.
func (s *step) blockingPods(ctx context.Context, set *appsv1.StatefulSet, revision string) string {
	if set.Spec.PodManagementPolicy == appsv1.ParallelPodManagement {
		return ""
	}
	pods, err := s.cluster.objects.Resource(corev1.SchemeGroupVersion.WithResource("pods")).Namespace(s.Namespace).
		List(ctx, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(set.Spec.Selector)})
	if err != nil {
		return ""
	}
	partition := 0 // the pods below it come back with the revision that they have
	if update := set.Spec.UpdateStrategy.RollingUpdate; update != nil && update.Partition != nil {
		partition = int(*update.Partition)
	}
	var names []string
	for _, pod := range pods.Items {
		ordinal, _ := strconv.Atoi(strings.TrimPrefix(pod.GetName(), set.Name+"-"))
		isOutdated := pod.GetLabels()[appsv1.StatefulSetRevisionLabel] != revision && ordinal >= partition
		if metav1.IsControlledBy(&pod, set) && isOutdated && pod.GetDeletionTimestamp() == nil && judgement.RolloutOf("Pod", change.JSON(pod.Object)).Pending != "" {
			names = append(names, pod.GetName())
		}
	}
	return strings.Join(names, " ")
}
