package virtualnode

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestPodsStayWithinLimitsBeforeAndAfterTheyAreSent(t *testing.T) {
	var bound []*corev1.Pod
	bind := func(cpu int, phase corev1.PodPhase) *corev1.Pod {
		bound = append(bound, from[corev1.Pod](t, fmt.Sprintf(
			`{metadata: {uid: p%d}, spec: {containers: [{name: c, resources: {requests: {cpu: %d}}}]}, status: {phase: %s}}`, len(bound), cpu, phase)))
		return bound[len(bound)-1]
	}
	var a allowance
	want := func(admitted bool, pod *corev1.Pod, limits, when string) {
		t.Helper()
		if why := a.admit(pod, *from[corev1.ResourceList](t, limits), func() []*corev1.Pod { return bound }); (why == nil) != admitted {
			t.Errorf("%s: %v", when, why)
		}
	}
	earlier := bind(2, corev1.PodRunning) // sent by another leader
	bind(9, corev1.PodSucceeded)
	first, second, tiny := bind(2, corev1.PodPending), bind(2, corev1.PodPending), bind(0, corev1.PodPending)

	want(true, first, `{cpu: 4}`, "a pod that just fits")
	want(true, first, `{cpu: 4}`, "the same pod again")
	want(false, second, `{cpu: 4}`, "while the first is on its way")
	want(false, tiny, `{pods: 2}`, "one pod too many")
	want(true, tiny, `{cpu: 1}`, "a pod that asks for none of what has run out")
	earlier.Status.Phase = corev1.PodFailed
	want(true, second, `{cpu: 4}`, "after a pod has ended")
}
