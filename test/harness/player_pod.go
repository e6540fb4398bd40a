package harness

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
)

// playedPod is what a player remembers of a pod.
type playedPod struct {
	uid        types.UID
	ip         string
	started    metav1.Time
	containers map[string]*playedContainer
}

// play advances a pod's containers, the init containers first and in order, and sets the pod's status from them.
func (s *session) play(played *playedPod, pod *corev1.Pod) {
	status := &pod.Status
	status.InitContainerStatuses, status.ContainerStatuses = nil, nil
	initialized := true
	for i := range pod.Spec.InitContainers {
		c := s.playContainer(played, pod, &pod.Spec.InitContainers[i], true, initialized)
		status.InitContainerStatuses = append(status.InitContainerStatuses, c)
		initialized = initialized && c.Ready
	}
	var unready []string
	for i := range pod.Spec.Containers {
		c := s.playContainer(played, pod, &pod.Spec.Containers[i], false, initialized)
		status.ContainerStatuses = append(status.ContainerStatuses, c)
		if !c.Ready {
			unready = append(unready, c.Name)
		}
	}

	status.Phase, status.StartTime = phaseOf(status), &played.started
	status.PodIP, status.PodIPs = played.ip, []corev1.PodIP{{IP: played.ip}}
	reason, message := "ContainersNotReady", fmt.Sprintf("containers with unready status: %v", unready)
	if status.Phase == corev1.PodSucceeded {
		reason, message = "PodCompleted", ""
	}
	setCondition(status, corev1.PodScheduled, true, "", "")
	setCondition(status, corev1.PodInitialized, initialized, "ContainersNotInitialized", "")
	setCondition(status, corev1.ContainersReady, len(unready) == 0, reason, message)
	setCondition(status, corev1.PodReady, len(unready) == 0, reason, message)
}

func (s *session) playContainer(played *playedPod, pod *corev1.Pod, spec *corev1.Container, isInit, mayStart bool) corev1.ContainerStatus {
	c := played.containers[spec.Name]
	if c == nil {
		c = &playedContainer{log: s.kubelet.Log(pod.Namespace, pod.Name, spec.Name), status: corev1.ContainerStatus{Name: spec.Name, Image: spec.Image}}
		c.wait("PodInitializing", "")
		played.containers[spec.Name] = c
	}
	if !mayStart {
		return *c.status.DeepCopy()
	}

	// An init container with a restart policy of its own is a sidecar, which runs as the main containers do.
	policy, completes := pod.Spec.RestartPolicy, isInit && spec.RestartPolicy == nil
	if completes && policy == corev1.RestartPolicyAlways {
		policy = corev1.RestartPolicyOnFailure
	}
	configMaps, complaint := s.configOf(pod, spec)
	pause := c.advance(circumstances{
		image: spec.Image, policy: policy, configError: complaint,
		pod: fmt.Sprintf("%s_%s(%s)", pod.Name, pod.Namespace, pod.UID),
		fate: func(restarts int32) Fate {
			return s.fateOf(Run{Pod: pod, Container: spec, Restarts: restarts, ConfigMaps: configMaps}, completes)
		},
		record: func(kind, reason, message string) { s.events.Event(pod, kind, reason, message) },
	})
	if pause != untilChanged {
		s.queue.AddAfter(cache.MetaObjectToName(pod), pause)
	}
	status := *c.status.DeepCopy()
	if completes {
		status.Ready = status.State.Terminated != nil && status.State.Terminated.ExitCode == 0
	}
	return status
}

func phaseOf(status *corev1.PodStatus) corev1.PodPhase {
	hasFailed := func(c corev1.ContainerStatus) bool {
		return c.State.Terminated != nil && c.State.Terminated.ExitCode != 0
	}
	hasNeverRun := func(c corev1.ContainerStatus) bool { return c.ContainerID == "" }
	goesOn := func(c corev1.ContainerStatus) bool { return c.State.Terminated == nil }
	switch {
	case slices.ContainsFunc(status.InitContainerStatuses, hasFailed):
		return corev1.PodFailed
	case slices.ContainsFunc(status.ContainerStatuses, hasNeverRun):
		return corev1.PodPending
	case slices.ContainsFunc(status.ContainerStatuses, goesOn):
		return corev1.PodRunning
	case slices.ContainsFunc(status.ContainerStatuses, hasFailed):
		return corev1.PodFailed
	}
	return corev1.PodSucceeded
}

// setCondition keeps the time of a condition that has not changed. The reason and the message are for a false one.
func setCondition(status *corev1.PodStatus, kind corev1.PodConditionType, holds bool, reason, message string) {
	condition := corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: statusTime(time.Now())}
	if !holds {
		condition.Status, condition.Reason, condition.Message = corev1.ConditionFalse, reason, message
	}
	i := slices.IndexFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind })
	if i < 0 {
		status.Conditions = append(status.Conditions, condition)
		return
	}
	if status.Conditions[i].Status == condition.Status {
		condition.LastTransitionTime = status.Conditions[i].LastTransitionTime
	}
	status.Conditions[i] = condition
}
