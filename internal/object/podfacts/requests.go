package podfacts

import (
	"strings"

	"github.com/tidwall/gjson"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"

	"fleetlens.io/fleetlens/internal/object/quantity"
	"fleetlens.io/fleetlens/internal/object/rawjson"
)

// Requests is what the scheduler sets aside for a pod. Each quantity's text has been made, so String does not write to it.
type Requests struct {
	CPU, Memory resource.Quantity
}

// Of returns the request for a resource, or nil if that is not among the facts.
func (r *Requests) Of(name string) *resource.Quantity {
	switch {
	case r == nil:
		return nil
	case name == string(corev1.ResourceCPU):
		return &r.CPU
	case name == string(corev1.ResourceMemory):
		return &r.Memory
	}
	return nil
}

// requestsProjection is all that Request reads.
var requestsProjection = rawjson.NewProjection(strings.Fields(`
	spec.containers[].name spec.containers[].resources.requests spec.overhead spec.resources.requests
	spec.initContainers[].name spec.initContainers[].resources.requests spec.initContainers[].restartPolicy
	status.conditions[].type status.conditions[].reason status.resize
	status.containerStatuses[].name status.containerStatuses[].allocatedResources status.containerStatuses[].resources.requests
	status.initContainerStatuses[].name status.initContainerStatuses[].allocatedResources status.initContainerStatuses[].resources.requests`)...)

func requestsIn(pod string) *Requests {
	all := Request(pod, corev1.ResourceCPU, corev1.ResourceMemory)
	if all == nil {
		return nil
	}
	r := &Requests{CPU: *all.Name(corev1.ResourceCPU, resource.DecimalSI), Memory: *all.Name(corev1.ResourceMemory, resource.DecimalSI)}
	_, _ = r.CPU.String(), r.Memory.String()
	return r
}

// Request returns what the scheduler sets aside, of some resources, for the JSON of a pod or a pod template. It
// returns nil for an object that has no containers.
func Request(object string, names ...corev1.ResourceName) corev1.ResourceList {
	only := func(amounts gjson.Result) (list corev1.ResourceList) {
		for key, amount := range amounts.ForEach {
			for _, name := range names {
				if key.Str != string(name) {
					continue
				}
				if q, ok := quantity.Parse(strings.Clone(amount.String())); ok && list == nil {
					list = corev1.ResourceList{name: q}
				} else if ok {
					list[name] = q
				}
			}
		}
		return list
	}
	top := rawjson.Split(nil, object)
	spec, status := rawjson.Split(nil, top.Get("spec").Raw), rawjson.Split(nil, top.Get("status").Raw)
	containers := func(key string) (out []corev1.Container) {
		for i, c := range itemsOf(spec.Get(key)) {
			out = append(out, corev1.Container{Name: c.Get("name").Str, Resources: corev1.ResourceRequirements{Requests: only(c.Get("resources.requests"))}})
			if key == "initContainers" && c.Get("restartPolicy").Str == string(corev1.ContainerRestartPolicyAlways) {
				out[i].RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
			}
		}
		return out
	}
	pod := corev1.Pod{Spec: corev1.PodSpec{Containers: containers("containers"), InitContainers: containers("initContainers"), Overhead: only(spec.Get("overhead"))}}
	if pod.Spec.Containers == nil {
		return nil
	}
	if resources := spec.Get("resources"); resources.IsObject() {
		pod.Spec.Resources = &corev1.ResourceRequirements{Requests: only(resources.Get("requests"))}
	}
	// During a resize, and after one that cannot be made, a pod holds what its status says.
	if pending := status.Get("conditions").Get(`#(type=="` + string(corev1.PodResizePending) + `")`); pending.Exists() {
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodResizePending, Reason: pending.Get("reason").Str}}
	}
	if status.Get("resize").Str == corev1.PodReasonInfeasible { // as it was told before 1.33
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodResizePending, Reason: corev1.PodReasonInfeasible}}
	}
	for _, c := range append(itemsOf(status.Get("containerStatuses")), itemsOf(status.Get("initContainerStatuses"))...) {
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, corev1.ContainerStatus{
			Name: c.Get("name").Str, AllocatedResources: only(c.Get("allocatedResources")),
			Resources: &corev1.ResourceRequirements{Requests: only(c.Get("resources.requests"))},
		})
	}
	return resourcehelper.PodRequests(&pod, resourcehelper.PodResourcesOptions{UseStatusResources: true})
}

func itemsOf(list gjson.Result) []gjson.Result {
	if !list.IsArray() {
		return nil
	}
	return list.Array()
}
