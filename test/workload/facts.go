package workload

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Facts are what the answers about a pod are checked against. Pods share the slices, which must not be changed.
type Facts struct {
	// Images has each image once.
	Images []string
	// Values are those of the environment variables that the template fixes.
	Values []string
	// Restarts is the number in the Restarts cell.
	Restarts int64
	// MilliCPU and Memory are the requests of all containers together.
	MilliCPU, Memory int64
}

// Facts is cheap enough to call for a million pods.
func (p Pod) Facts() Facts {
	facts := p.template().facts
	facts.Memory += p.extraMemory()
	return facts
}

func factsOf(pod *corev1.Pod) Facts {
	facts := Facts{Restarts: int64(pod.Status.ContainerStatuses[0].RestartCount)}
	for _, c := range pod.Spec.Containers {
		if !slices.Contains(facts.Images, c.Image) {
			facts.Images = append(facts.Images, c.Image)
		}
		for _, variable := range c.Env {
			if variable.Value != "" && !strings.Contains(variable.Value, "~") {
				facts.Values = append(facts.Values, variable.Value)
			}
		}
		facts.MilliCPU += c.Resources.Requests.Cpu().MilliValue()
		facts.Memory += c.Resources.Requests.Memory().Value()
	}
	return facts
}
