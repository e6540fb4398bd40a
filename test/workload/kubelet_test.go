package workload

import (
	"encoding/json"
	"reflect"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestEachStepFollowsFromTheOneBefore(t *testing.T) {
	for app := range 20 {
		var before corev1.Pod
		for step := range 3 * stepsPerCycle {
			var pod corev1.Pod
			if err := json.Unmarshal(Pod{Index: app * PodsPerApp, Change: step, Step: step}.AppendJSON(nil), &pod); err != nil {
				t.Fatal(err)
			}
			if step > 0 {
				if fault := faultBetween(&before, &pod, step%stepsPerCycle); fault != "" {
					t.Fatalf("app %d, step %d: %s\n%s\n%s", app, step, fault, marshal(before.Status), marshal(pod.Status))
				}
			}
			before = pod
		}
	}
}

func faultBetween(before, pod *corev1.Pod, phase int) string {
	was, is, now := before.Status.ContainerStatuses[0], pod.Status.ContainerStatuses[0], pod.ManagedFields[1].Time
	wasReady, ready := before.Status.Conditions[2], pod.Status.Conditions[2]
	lastState := was.LastTerminationState
	if phase == backingOff {
		lastState = was.State
	}
	switch {
	case !reflect.DeepEqual([]any{before.Spec, before.Labels, before.Annotations}, []any{pod.Spec, pod.Labels, pod.Annotations}):
		return "more than the status has changed"
	case !before.ManagedFields[1].Time.Before(now):
		return "the kubelet's time has not moved"
	case is.Ready != (ready.Status == corev1.ConditionTrue) || is.Ready != (ready.Reason == ""):
		return "the condition does not follow the container"
	case was.Ready == is.Ready && wasReady != ready, was.Ready != is.Ready && !ready.LastTransitionTime.Equal(now):
		return "the condition's time is not that of its transition"
	case (was.ContainerID != is.ContainerID) != (phase == restarted), (is.RestartCount == was.RestartCount+1) != (phase == restarted):
		return "only a restart makes a new container, and counts"
	case !reflect.DeepEqual(is.LastTerminationState, lastState):
		return "lastState is not the last crash"
	}
	return ""
}
