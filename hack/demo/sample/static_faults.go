package sample

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const noRoom = "0/3 nodes are available: 3 Insufficient memory."

// setStatus turns the status of a running pod into one that shows the fault.
func (f fault) setStatus(status *corev1.PodStatus) {
	container := &status.ContainerStatuses[0]
	switch f {
	case healthy:
		return
	case unschedulable:
		*status = corev1.PodStatus{Phase: corev1.PodPending, QOSClass: status.QOSClass, Conditions: []corev1.PodCondition{{
			Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, Message: noRoom,
		}}}
		return
	case imagePull:
		status.Phase = corev1.PodPending
		container.State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{
			Reason: "ImagePullBackOff", Message: fmt.Sprintf("Back-off pulling image %q", container.Image),
		}}
	case crashLoop:
		container.RestartCount = 7
		container.State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{
			Reason: "CrashLoopBackOff", Message: "back-off 5m0s restarting failed container " + container.Name,
		}}
		container.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{
			ExitCode: 1, Reason: "Error", StartedAt: metav1.NewTime(time.Now().Add(-time.Second)), FinishedAt: metav1.Now(),
		}
	}
	container.Ready, container.Started = false, new(false)
	for i, condition := range status.Conditions {
		if condition.Type == corev1.PodReady || condition.Type == corev1.ContainersReady {
			status.Conditions[i].Status, status.Conditions[i].Reason = corev1.ConditionFalse, "ContainersNotReady"
			status.Conditions[i].LastTransitionTime = metav1.Now()
		}
	}
}

func (f fault) event(pod *corev1.Pod) event {
	container := pod.Spec.Containers[0]
	switch f {
	case crashLoop:
		return event{corev1.EventTypeWarning, "kubelet", "BackOff", "Back-off restarting failed container " + container.Name}
	case imagePull:
		return event{corev1.EventTypeWarning, "kubelet", "Failed", fmt.Sprintf("Failed to pull image %q: not found", container.Image)}
	case unschedulable:
		return event{corev1.EventTypeWarning, "default-scheduler", "FailedScheduling", noRoom}
	default:
		return event{corev1.EventTypeNormal, "kubelet", "Started", "Started container " + container.Name}
	}
}
