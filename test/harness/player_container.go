package harness

import (
	"fmt"
	"math"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/rand"
)

const (
	// untilChanged is the pause of a container that will do nothing until its pod or its configuration changes.
	untilChanged = time.Duration(math.MaxInt64)
	// pullErrorTime is how long a container shows ErrImagePull before ImagePullBackOff.
	pullErrorTime   = time.Second
	trafficInterval = 2 * time.Second
	// A real kubelet restarts a container at once the first time, and then with pauses that double between these.
	firstBackOff, maxBackOff = 10 * time.Second, 5 * time.Minute
)

// playedContainer is one container through all of its runs.
type playedContainer struct {
	status corev1.ContainerStatus
	log    *Log
	// since is when it entered its state. The times in the status have only whole seconds.
	since       time.Time
	lastTraffic time.Time
	// backOff is the pause after its next exit, and restartAt the end of the pause after its last one.
	backOff   time.Duration
	restartAt time.Time
}

// circumstances is all that a container's next step depends on.
type circumstances struct {
	// pod names the pod as the kubelet does in messages.
	pod, image  string
	policy      corev1.RestartPolicy
	configError string
	fate        func(restarts int32) Fate
	record      func(kind, reason, message string)
}

// advance takes every step that is due, and returns the pause until the next.
func (c *playedContainer) advance(in circumstances) time.Duration {
	for {
		pause := untilChanged
		switch {
		case c.status.State.Running != nil:
			pause = c.run(in)
		case c.status.State.Waiting != nil:
			pause = c.tryToStart(in)
		}
		if pause > 0 {
			return pause
		}
	}
}

func (c *playedContainer) tryToStart(in circumstances) time.Duration {
	hasRun, restarts := c.status.ContainerID != "", c.status.RestartCount
	if hasRun {
		restarts++
	}
	if c.status.Image != in.image {
		c.status.Image, c.backOff, c.restartAt = in.image, 0, time.Time{}
	}
	fate := in.fate(restarts)
	switch {
	case fate.ImageMissing:
		return c.failToPull(in)
	case in.configError != "":
		if c.wait("CreateContainerConfigError", in.configError) {
			in.record(corev1.EventTypeWarning, "Failed", "Error: "+in.configError)
		}
		return untilChanged
	case fate.Exit != nil && time.Now().Before(c.restartAt):
		// Only a container that would end again waits, so that nobody sits out five minutes to see that a repair worked.
		return time.Until(c.restartAt)
	}

	if hasRun {
		c.log.Restart()
	}
	c.log.Append(fate.Log...)
	c.since, c.lastTraffic = time.Now(), time.Now()
	c.status.State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: statusTime(c.since)}}
	c.status.RestartCount, c.status.ContainerID, c.status.Started = restarts, "containerd://"+rand.String(16), new(true)
	in.record(corev1.EventTypeNormal, "Started", "Started container "+c.status.Name)
	return 0
}

func (c *playedContainer) failToPull(in circumstances) time.Duration {
	cause := fmt.Sprintf("rpc error: code = NotFound desc = failed to pull and unpack image %[1]q: failed to resolve reference %[1]q: %[1]s: not found", in.image)
	backingOff := fmt.Sprintf("Back-off pulling image %q", in.image)
	message := backingOff + ": ErrImagePull: " + cause
	if c.status.State.Waiting.Message == message {
		return untilChanged
	}
	if c.wait("ErrImagePull", cause) {
		in.record(corev1.EventTypeWarning, "Failed", fmt.Sprintf("Failed to pull image %q: %s", in.image, cause))
	}
	if left := pullErrorTime - time.Since(c.since); left > 0 {
		return left
	}
	c.wait("ImagePullBackOff", message)
	in.record(corev1.EventTypeNormal, "BackOff", backingOff)
	return untilChanged
}

func (c *playedContainer) run(in circumstances) time.Duration {
	if c.status.Image != in.image {
		in.policy, c.backOff = corev1.RestartPolicyAlways, 0 // a new image restarts it under any policy
		c.exit(in, Exit{})
		return 0
	}
	fate, pause := in.fate(c.status.RestartCount), untilChanged
	if fate.Exit != nil {
		if pause = fate.Exit.After - time.Since(c.since); pause <= 0 {
			c.exit(in, *fate.Exit)
			return 0
		}
	}
	c.status.Ready = !fate.Unready
	if fate.Traffic == nil {
		return pause
	}
	if time.Since(c.lastTraffic) >= trafficInterval {
		c.log.Append(fate.Traffic())
		c.lastTraffic = time.Now()
	}
	return min(pause, trafficInterval-time.Since(c.lastTraffic))
}

func (c *playedContainer) exit(in circumstances, exit Exit) {
	c.log.Append(exit.Log...)
	ended := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
		ExitCode: exit.Code, Reason: "Completed", ContainerID: c.status.ContainerID,
		StartedAt: statusTime(c.since), FinishedAt: statusTime(time.Now()),
	}}
	if exit.Code != 0 {
		ended.Terminated.Reason = "Error"
	}
	if in.policy == corev1.RestartPolicyNever || in.policy == corev1.RestartPolicyOnFailure && exit.Code == 0 {
		c.status.State, c.status.Ready, c.status.Started = ended, false, new(false)
		return
	}
	c.status.LastTerminationState = ended
	c.wait("CrashLoopBackOff", fmt.Sprintf("back-off %s restarting failed container=%s pod=%s", c.backOff, c.status.Name, in.pod))
	if c.backOff > 0 {
		in.record(corev1.EventTypeWarning, "BackOff", fmt.Sprintf("Back-off restarting failed container %s in pod %s", c.status.Name, in.pod))
	}
	c.restartAt = time.Now().Add(c.backOff)
	c.backOff = min(max(2*c.backOff, firstBackOff), maxBackOff)
}

// wait has the container wait, and reports whether it was not waiting for just that already.
func (c *playedContainer) wait(reason, message string) bool {
	waiting := corev1.ContainerStateWaiting{Reason: reason, Message: message}
	if old := c.status.State.Waiting; old != nil && *old == waiting {
		return false
	}
	c.status.State, c.status.Ready, c.status.Started = corev1.ContainerState{Waiting: &waiting}, false, new(false)
	c.since = time.Now()
	return true
}
