package logs

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// neverStarted is the reason that a kubelet gives a container which was still waiting when its pod ended.
const neverStarted = "ContainerStatusUnknown"

// run is what a pod's status says of a container's latest start. Each run has a log of its own, and the kubelet serves
// at most two: the latest run's, and the "previous" one.
type run struct {
	// number counts from 0. It is -1 if the container has never started, and waiting then says why.
	number  int
	waiting string
	ended   bool
	// oldest is the first run whose log can still be asked for. While a container waits to restart, the kubelet
	// gives the log of the run that has just ended both as the latest and as the previous one.
	oldest      int
	hasPrevious bool
	// started and podCreated are rounded down to the second.
	started, podCreated time.Time
}

// runsOf returns the latest run of each container, by name.
func runsOf(pod *corev1.Pod) map[string]run {
	runs := map[string]run{}
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		runs[c.Name] = run{number: -1, waiting: cmp.Or(pod.Status.Reason, string(pod.Status.Phase)), podCreated: pod.CreationTimestamp.Time}
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses, pod.Status.EphemeralContainerStatuses) {
		state, last := status.State, status.LastTerminationState.Terminated
		r := run{number: int(status.RestartCount), oldest: int(status.RestartCount), hasPrevious: last != nil, podCreated: pod.CreationTimestamp.Time}
		switch {
		case state.Running != nil:
			r.started, r.oldest = state.Running.StartedAt.Time, r.number-1
			r.ended = pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded // as when its node is lost
		case state.Terminated != nil && (state.Terminated.ContainerID != "" || state.Terminated.Reason != neverStarted):
			r.started, r.oldest, r.ended = state.Terminated.StartedAt.Time, r.number-1, true
		case last != nil:
			r.started, r.ended = last.StartedAt.Time, true
		case state.Waiting != nil:
			r.number, r.waiting = -1, state.Waiting.Reason
		default:
			r.number, r.waiting = -1, pod.Status.Reason
		}
		runs[status.Name] = r
	}
	return runs
}
