package virtualnode

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// This file takes from a copy what the host's admission gave its pod, and that holds only on the host. The member's
// admission then adds its own, which it would not do in the place of a value that is there.

// sccKey is the annotation of a pod that OpenShift has admitted.
const sccKey = "openshift.io/scc"

// hostAnnotations record how OpenShift admitted a pod, and the addresses that its network gave it.
var hostAnnotations = []string{sccKey, "security.openshift.io/validated-scc-subject-type", "k8s.ovn.org/pod-networks", "k8s.v1.cni.cncf.io/network-status"}

// cloudIdentities has the prefixes of the names of what a cloud's webhook adds.
var cloudIdentities = []struct{ volumes, variables, containers []string }{
	{volumes: []string{"aws-iam-token", "eks-pod-identity-token"}, variables: []string{"AWS_"}},
	{volumes: []string{"azure-identity-token", "azure-workload-identity-"}, variables: []string{"AZURE_"}, containers: []string{"azwi-proxy"}},
}

// written is the fields that clients wrote in some part of a pod. An API server records a request's fields before its
// admission runs, so what admission adds has no manager.
type written struct{ *fieldpath.Set }

// writtenSpec returns false if a pod's managedFields do not say who wrote its spec.
func writtenSpec(pod *corev1.Pod) (written, bool) {
	all := fieldpath.NewSet()
	for _, entry := range pod.ManagedFields {
		fields := fieldpath.NewSet()
		if entry.FieldsV1 == nil || fields.FromJSON(entry.FieldsV1.GetRawReader()) != nil {
			return written{}, false
		}
		all = all.Union(fields)
	}
	spec := written{all}.in("spec")
	return spec, spec.has("containers")
}

func (w written) in(field string) written {
	return written{w.WithPrefix(fieldpath.FieldNameElement(field))}
}

func (w written) item(list, name string) written {
	return written{w.in(list).WithPrefix(fieldpath.KeyElementByFields("name", name))}
}

// has reports whether a client wrote a field, or any part of it.
func (w written) has(field string) bool {
	return w.Members.Has(fieldpath.FieldNameElement(field)) || !w.in(field).Empty()
}

// injected reports whether admission added an item to a list, and its name has one of some prefixes.
func (w written) injected(list, name string, prefixes []string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) && w.item(list, name).Empty()
}

func (w written) eachContainer(spec *corev1.PodSpec, visit func(*corev1.Container, written)) {
	for list, containers := range map[string][]corev1.Container{"initContainers": spec.InitContainers, "containers": spec.Containers} {
		for i := range containers {
			visit(&containers[i], w.item(list, containers[i].Name))
		}
	}
}

// dropAdmitted edits the spec of a pod's copy. All that the pod's author wrote stays.
func dropAdmitted(spec *corev1.PodSpec, pod *corev1.Pod) {
	author, known := writtenSpec(pod)
	if !known {
		return
	}
	dropCloudIdentity(spec, author)
	// Elsewhere, a user that admission adds is a policy's choice, and is as good in one cluster as in another.
	if pod.Annotations[sccKey] != "" {
		dropNamespaceRanges(spec, author)
	}
}

func dropCloudIdentity(spec *corev1.PodSpec, author written) {
	for _, cloud := range cloudIdentities {
		if !dropVolumes(spec, func(name string) bool { return author.injected("volumes", name, cloud.volumes) }) {
			continue
		}
		spec.InitContainers = slices.DeleteFunc(spec.InitContainers, func(c corev1.Container) bool { return author.injected("initContainers", c.Name, cloud.containers) })
		spec.Containers = slices.DeleteFunc(spec.Containers, func(c corev1.Container) bool { return author.injected("containers", c.Name, cloud.containers) })
		author.eachContainer(spec, func(container *corev1.Container, author written) {
			container.Env = slices.DeleteFunc(container.Env, func(v corev1.EnvVar) bool { return author.injected("env", v.Name, cloud.variables) })
		})
	}
}

// dropNamespaceRanges removes the user, the groups and the SELinux level that OpenShift took from the namespace.
func dropNamespaceRanges(spec *corev1.PodSpec, author written) {
	if context, author := spec.SecurityContext, author.in("securityContext"); context != nil {
		if !author.has("fsGroup") {
			context.FSGroup = nil
		}
		if !author.has("supplementalGroups") {
			context.SupplementalGroups = nil
		}
		if !author.has("seLinuxOptions") {
			context.SELinuxOptions = nil
		}
	}
	author.eachContainer(spec, func(container *corev1.Container, author written) {
		context, author := container.SecurityContext, author.in("securityContext")
		if context == nil {
			return
		}
		// What the host would not run as root must not become root in the member, by its image's choice.
		if user := context.RunAsUser; user != nil && *user != 0 && !author.has("runAsUser") {
			context.RunAsUser, context.RunAsNonRoot = nil, new(true)
		}
		if !author.has("seLinuxOptions") {
			context.SELinuxOptions = nil
		}
	})
}
