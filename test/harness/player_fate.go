package harness

import (
	"path"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Script decides what a container does, or returns nil to leave that to the next script, and in the end to the image's
// tag. It must not change what it is given.
//
// It is asked at each start, and again whenever a ConfigMap of the namespace changes. So a running container can crash
// on a new value, and a crashing one starts without waiting out its back-off once the script lets it live.
type Script func(Run) *Fate

// Run is one run of a container.
type Run struct {
	Pod       *corev1.Pod
	Container *corev1.Container
	// Restarts is the number of runs before this one.
	Restarts int32
	// ConfigMaps has the data of each ConfigMap that the pod mounts or the container's environment uses, by name.
	ConfigMaps map[string]map[string]string
	// Usual is what it does if no script decides, for a script that only adds to that.
	Usual Fate
}

// Fate is what a container does. With the zero value it is ready, says nothing, and runs for ever.
type Fate struct {
	// ImageMissing keeps it from starting.
	ImageMissing bool
	// Log is what it writes when it starts.
	Log []string
	// Traffic, if set, gives a further line every two seconds, so that a follower has something to show.
	Traffic func() string
	// Unready has it fail its readiness probe.
	Unready bool
	// Exit, if set, ends it.
	Exit *Exit
}

// Exit is how a container ends.
type Exit struct {
	// After is how long it runs first. With zero it is never seen to be ready.
	After time.Duration
	Code  int32
	// Log is what it writes as it ends.
	Log []string
}

func (p *player) fateOf(run Run, isInit bool) Fate {
	run.Usual = p.usualFate(run, isInit)
	for _, script := range p.scripts {
		if fate := script(run); fate != nil {
			return *fate
		}
	}
	return run.Usual
}

func (p *player) usualFate(run Run, isInit bool) Fate {
	starting := "starting " + run.Container.Image + " in " + p.kubelet.cluster.Name
	serving := []string{starting, "listening on :8080"}
	crash := &Exit{Code: 1, Log: []string{"panic: runtime error: invalid memory address or nil pointer dereference"}}
	_, tag, _ := strings.Cut(path.Base(run.Container.Image), ":")
	owner := metav1.GetControllerOf(run.Pod)
	switch {
	case strings.Contains(tag, "missing"):
		return Fate{ImageMissing: true}
	case strings.Contains(tag, "flaky") && run.Restarts == 0:
		crash.After = 3 * time.Second
		return Fate{Log: serving, Exit: crash}
	case strings.Contains(tag, "flaky"), strings.Contains(tag, "crash"):
		return Fate{Log: []string{starting}, Exit: crash}
	case isInit, owner != nil && owner.Kind == "Job":
		return Fate{Log: []string{starting}, Exit: &Exit{Log: []string{"done"}}}
	}
	return Fate{Log: serving}
}
