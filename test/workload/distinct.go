package workload

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// makeDistinct turns a template into that of Jobs' pods. Each has an owner, two label values, an annotation, an
// argument, a variable and a memory request of its own. Its images and its AppLabel stay those of its app.
func makeDistinct(pod *corev1.Pod) {
	owner := &pod.OwnerReferences[0]
	owner.APIVersion, owner.Kind, owner.UID = "batch/v1", "Job", "~jobUID~"
	delete(pod.Labels, "pod-template-hash")
	pod.Labels["batch.kubernetes.io/job-name"] = "~owner~"
	pod.Labels["batch.kubernetes.io/controller-uid"] = "~jobUID~"
	pod.Annotations["run"] = "~revision~"
	pod.Spec.RestartPolicy = corev1.RestartPolicyOnFailure
	main := &pod.Spec.Containers[0]
	main.Args = append(main.Args, "--run=~revision~")
	main.Env = append(main.Env, corev1.EnvVar{Name: "RUN_ID", Value: "~jobUID~"})
}

// withMemoryBlank puts a blank for the first container's memory request in a pod's JSON, since a typed quantity cannot hold one.
func withMemoryBlank(object string, pod *corev1.Pod) string {
	request := pod.Spec.Containers[0].Resources.Requests.Memory()
	return strings.Replace(object, fmt.Sprintf(`"memory":"%s"`, request), fmt.Sprintf(`"memory":"~memory:%d~"`, request.Value()), 1)
}

// extraMemory is how many bytes a pod requests beyond its template. They differ for each of up to 65,536 distinct pods
// in a member, and are odd, since Kubernetes would write a round number with a suffix.
func (p Pod) extraMemory() int64 {
	if !p.Distinct {
		return 0
	}
	return 2*int64(p.Member<<16+p.Index) + 1
}
