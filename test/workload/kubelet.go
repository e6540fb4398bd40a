package workload

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// What a kubelet reports of a pod's first container, step after step. After restarted it begins again.
const (
	recovered = iota // ready after a restart
	probeFailed
	probePassed
	crashed
	backingOff
	restarted
	stepsPerCycle
)

// report is a template after one step.
type report struct{ object, cells form }

// report returns the pod's forms. The first crash is the last step that shows the template's own lastState.
func (p Pod) report() report {
	t := p.template()
	if p.Step == 0 {
		return t.report
	}
	step := p.Step
	if step > crashed {
		step = backingOff + (step-backingOff)%stepsPerCycle
	}
	return t.steps()[step-1]
}

// ChangesHealth reports whether the pod's last step has put it in trouble, or has ended that.
func (p Pod) ChangesHealth() bool {
	return p.Step > 0 && (p.Step%stepsPerCycle == backingOff || p.Step%stepsPerCycle == recovered)
}

// restarts counts those of the pod's steps.
func (p Pod) restarts() int { return (p.Step + stepsPerCycle - restarted) / stepsPerCycle }

// appendStepTime appends the moment of a step. They are some minutes apart.
func appendStepTime(dst []byte, p Pod, step int) []byte {
	const apart = 300
	source := p.random(saltStep + 2*step)
	return appendTime(dst, p, step*apart+int(source.Uint64()%apart))
}

// stepBlank returns the blanks that depend on the pod's step, or nil. For "began" and "beganBefore", n is when the
// template's own container started. For "restarts" it is the template's count, and otherwise how far to look back.
func stepBlank(name string, n int) func([]byte, Pod) []byte {
	began := func(dst []byte, p Pod, run int) []byte {
		if run == 0 {
			return appendTime(dst, p, n)
		}
		return appendStepTime(dst, p, (run-1)*stepsPerCycle+restarted)
	}
	switch name {
	case "step":
		return func(dst []byte, p Pod) []byte { return appendStepTime(dst, p, p.Step-n) }
	case "began":
		return func(dst []byte, p Pod) []byte { return began(dst, p, p.restarts()) }
	case "beganBefore":
		return func(dst []byte, p Pod) []byte { return began(dst, p, p.restarts()-1) }
	case "restarts":
		return func(dst []byte, p Pod) []byte { return strconv.AppendInt(dst, int64(n+p.restarts()), 10) }
	case "run":
		return func(dst []byte, p Pod) []byte {
			if run := p.restarts() - n; run > 0 {
				return appendID(dst, p.random(saltStep+2*run+1), hexDigits, 64)
			}
			return appendID(dst, p.random(saltContainer), hexDigits, 64)
		}
	}
	return nil
}

// Typed times and numbers cannot hold blanks, so these stand in for them. The times are in seconds, as after takes them.
const (
	standInBegan, standInBeganBefore, standInStep = 30, 31, 40
	standInRestarts                               = 1234567
)

// reportAfter returns a template's forms after a step.
func reportAfter(first *corev1.Pod, step int, distinct bool) report {
	pod, phase := first.DeepCopy(), step%stepsPerCycle
	pod.Annotations[ChangeAnnotation] = "0"
	c := &pod.Status.ContainerStatuses[0]
	started, restarts := c.State.Running.StartedAt.Second(), fmt.Sprintf("~restarts:%d~", c.RestartCount)
	restartsCell := "0"
	if c.RestartCount > 0 || step >= restarted {
		restartsCell = restarts + " (30d ago)"
	}
	statusCell, readyCount := setContainer(c, step), len(pod.Spec.Containers)
	if !c.Ready {
		readyCount--
	}
	setReadiness(&pod.Status, c, after(standInStep+max(phase-crashed, 0)))
	pod.ManagedFields[1] = managedBy("kubelet", "status", after(standInStep), map[string]any{"status": pod.Status})

	stamp := func(seconds int) string { return after(seconds).UTC().Format(time.RFC3339) }
	blanks := []string{
		fmt.Sprint(`"restartCount":`, standInRestarts), `"restartCount":` + restarts,
		stamp(standInBegan), fmt.Sprintf("~began:%d~", started), stamp(standInBeganBefore), fmt.Sprintf("~beganBefore:%d~", started),
	}
	for back := range stepsPerCycle + 1 {
		blanks = append(blanks, stamp(standInStep+back), fmt.Sprintf("~step:%d~", back))
	}
	return newReport(pod, strings.NewReplacer(blanks...).Replace(string(marshal(pod))), distinct, readyCount, statusCell, restartsCell)
}

// setContainer gives a container its status after a step, and returns the pod's Status cell.
func setContainer(c *corev1.ContainerStatus, step int) string {
	ended := func(began, stepsAgo, runsAgo int) corev1.ContainerState {
		return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
			ExitCode: 1, Reason: "Error", StartedAt: after(began), FinishedAt: after(standInStep + stepsAgo), ContainerID: fmt.Sprintf("containerd://~run:%d~", runsAgo),
		}}
	}
	phase := step % stepsPerCycle
	c.ContainerID, c.RestartCount, c.State.Running.StartedAt = "containerd://~run~", standInRestarts, after(standInBegan)
	c.Ready, c.Started = phase == recovered || phase == probePassed, new(phase != crashed && phase != backingOff)
	if step >= restarted {
		c.LastTerminationState = ended(standInBeganBefore, step-crashed, 1)
	}
	switch phase {
	case crashed:
		c.State = ended(standInBegan, 0, 0)
		return c.State.Terminated.Reason
	case backingOff:
		c.LastTerminationState, c.State = ended(standInBegan, 1, 0), corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{
			Reason: "CrashLoopBackOff", Message: "back-off 10s restarting failed container=" + c.Name + " pod=~name~_~namespace~(~uid~)",
		}}
		return c.State.Waiting.Reason
	}
	return "Running"
}

// setReadiness makes a pod's conditions follow one container.
func setReadiness(status *corev1.PodStatus, c *corev1.ContainerStatus, since metav1.Time) {
	for i := range status.Conditions {
		condition := &status.Conditions[i]
		if condition.Type != corev1.PodReady && condition.Type != corev1.ContainersReady {
			continue
		}
		condition.LastTransitionTime = since
		if !c.Ready {
			condition.Status, condition.Reason, condition.Message = corev1.ConditionFalse, "ContainersNotReady", "containers with unready status: ["+c.Name+"]"
		}
	}
}
