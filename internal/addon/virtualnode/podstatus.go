package virtualnode

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// started reports whether any container, init containers included, is known to have run.
func started(pod *corev1.Pod) bool {
	return cmp.Or(pod.Status.Phase, corev1.PodPending) != corev1.PodPending ||
		slices.ContainsFunc(containerStatuses(pod), func(s corev1.ContainerStatus) bool {
			return s.State.Running != nil || s.State.Terminated != nil || s.RestartCount > 0
		})
}

// sent reports whether a pod has had its one chance to run. It goes by the status, which neither a pod's template nor
// its owner can set or clear.
func sent(pod *corev1.Pod) bool {
	return started(pod) || cmp.Or(delegation(pod).Status, corev1.ConditionFalse) != corev1.ConditionFalse
}

// parked reports whether a pod is left pending for good. If it failed, its DaemonSet or ReplicaSet would make
// another at once, for ever.
func parked(pod *corev1.Pod) bool { return pod.Spec.RestartPolicy == corev1.RestartPolicyAlways }

func containerStatuses(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

func indexCondition(pod *corev1.Pod, kind corev1.PodConditionType) int {
	return slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind })
}

// conditionOf returns the zero condition for one that a pod lacks.
func conditionOf(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	if at := indexCondition(pod, kind); at >= 0 {
		return pod.Status.Conditions[at]
	}
	return corev1.PodCondition{}
}

func delegation(pod *corev1.Pod) corev1.PodCondition {
	return conditionOf(pod, fleetv1alpha1.PodDelegated)
}

// boundAt allows for times being cut to whole seconds, so that a pod never gets less than its time.
func boundAt(pod *corev1.Pod) time.Time {
	at := pod.CreationTimestamp
	if scheduled := conditionOf(pod, corev1.PodScheduled); scheduled.Status == corev1.ConditionTrue {
		at = scheduled.LastTransitionTime
	}
	return at.Add(time.Second)
}

// waitingFor says what keeps a copy from starting.
func waitingFor(remote *corev1.Pod) string {
	for _, status := range containerStatuses(remote) {
		if waiting := status.State.Waiting; waiting != nil {
			return "container " + status.Name + ": " + cmp.Or(waiting.Message, waiting.Reason)
		}
	}
	if remote.Spec.NodeName != "" {
		return "its node has not reported on it"
	}
	if scheduled := conditionOf(remote, corev1.PodScheduled); gated(remote) || scheduled.Reason != corev1.PodReasonSchedulingGated {
		return cmp.Or(scheduled.Message, "it has not been scheduled")
	}
	return "it has not been scheduled"
}

func setCondition(pod *corev1.Pod, kind corev1.PodConditionType, status corev1.ConditionStatus, why *cause) {
	next := corev1.PodCondition{Type: kind, Status: status, Reason: why.reason, Message: why.message, LastTransitionTime: metav1.Now()}
	at := indexCondition(pod, kind)
	if at < 0 {
		pod.Status.Conditions = append(pod.Status.Conditions, next)
		return
	}
	if pod.Status.Conditions[at].Status == status {
		next.LastTransitionTime = pod.Status.Conditions[at].LastTransitionTime
	}
	pod.Status.Conditions[at] = next
}

// troubled returns a pod that is not ready, and says why.
func troubled(pod *corev1.Pod, delegated corev1.ConditionStatus, why *cause) *corev1.Pod {
	next := pod.DeepCopy()
	next.Status.Reason, next.Status.Message = why.reason, why.message
	setCondition(next, fleetv1alpha1.PodDelegated, delegated, why)
	for _, kind := range []corev1.PodConditionType{corev1.PodReady, corev1.ContainersReady} {
		if conditionOf(next, kind).Status == corev1.ConditionTrue {
			setCondition(next, kind, corev1.ConditionFalse, why)
		}
	}
	return next
}

// held returns a pod that has not been sent, and says why.
func held(pod *corev1.Pod, why *cause) *corev1.Pod { return troubled(pod, corev1.ConditionFalse, why) }

// unknown returns a pod that says that its member is lost. Its phase stays, so its Job does not run it elsewhere.
func unknown(pod *corev1.Pod, why *cause) *corev1.Pod {
	return troubled(pod, corev1.ConditionUnknown, why)
}

// failed returns a pod that is given up. Its containers end as a kubelet ends those that it has lost track of.
func failed(pod *corev1.Pod, why *cause) *corev1.Pod {
	next := troubled(pod, corev1.ConditionFalse, why)
	next.Status.Phase = corev1.PodFailed
	for _, statuses := range [][]corev1.ContainerStatus{next.Status.InitContainerStatuses, next.Status.ContainerStatuses} {
		for i := range statuses {
			if s := &statuses[i]; s.State.Terminated == nil {
				s.Ready, s.Started = false, new(false)
				s.State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 137, Reason: why.reason}}
			}
		}
	}
	return next
}

// mirrored returns a pod with its copy's status. Addresses stay behind: the host's Services would send traffic to them.
func mirrored(pod, remote *corev1.Pod, why *cause) *corev1.Pod {
	next := pod.DeepCopy()
	from, to := &remote.Status, &next.Status
	if !started(pod) || from.Phase != corev1.PodPending {
		to.Phase = from.Phase
	}
	to.Reason, to.Message, to.StartTime = from.Reason, from.Message, cmp.Or(to.StartTime, from.StartTime)
	if started(remote) || !started(pod) {
		to.InitContainerStatuses = statusesOf(pod.Spec.InitContainers, from.InitContainerStatuses)
		to.ContainerStatuses = statusesOf(pod.Spec.Containers, from.ContainerStatuses)
	}
	for _, kind := range []corev1.PodConditionType{
		corev1.PodReadyToStartContainers, corev1.PodInitialized, corev1.ContainersReady, corev1.PodReady, corev1.DisruptionTarget,
	} {
		if c := conditionOf(remote, kind); c.Status != "" {
			setCondition(next, kind, c.Status, &cause{c.Reason, c.Message})
		}
	}
	setCondition(next, fleetv1alpha1.PodDelegated, corev1.ConditionTrue, why)
	return next
}

// statusesOf leaves out the containers that the member's admission added, and what tells of the member's node.
func statusesOf(containers []corev1.Container, statuses []corev1.ContainerStatus) []corev1.ContainerStatus {
	var kept []corev1.ContainerStatus
	for _, s := range statuses {
		if slices.ContainsFunc(containers, func(c corev1.Container) bool { return c.Name == s.Name }) {
			kept = append(kept, corev1.ContainerStatus{
				Name: s.Name, State: s.State, LastTerminationState: s.LastTerminationState, Ready: s.Ready, Started: s.Started,
				RestartCount: s.RestartCount, Image: s.Image, ImageID: s.ImageID, ContainerID: s.ContainerID,
			})
		}
	}
	return kept
}
