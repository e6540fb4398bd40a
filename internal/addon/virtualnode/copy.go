package virtualnode

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

const (
	// Annotations of a copy. The first is on the Node too.
	virtualNodeUIDKey = "fleetlens.io/virtual-node-uid"
	hostPodUIDKey     = "fleetlens.io/host-pod-uid"
	serviceAccountKey = "fleetlens.io/host-service-account"
	// memberPodUIDKey is an annotation of the host's pod. It names the one copy that may run.
	memberPodUIDKey = "fleetlens.io/member-pod-uid"

	// gate keeps a copy from being scheduled until the host's pod names it.
	gate = fleetv1alpha1.VirtualNodeKey
)

func gated(remote *corev1.Pod) bool {
	return slices.Contains(remote.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: gate})
}

// unfit says why a pod can never run through a VirtualNode, or returns nil.
func unfit(pod *corev1.Pod, virtual *fleetv1alpha1.VirtualNode) *cause {
	if !slices.Contains(virtual.Spec.Namespaces, pod.Namespace) {
		return causef(reasonNamespaceNotListed, "namespace %s is not in spec.namespaces of VirtualNode %s", pod.Namespace, virtual.Name)
	}
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil || volume.Ephemeral != nil {
			return causef(reasonUnsupported, "volume %q is a claim on the host's storage, which member %s cannot mount", volume.Name, virtual.Spec.Cluster)
		}
	}
	if claims := pod.Spec.ResourceClaims; len(claims) > 0 {
		return causef(reasonUnsupported, "resource claim %q is for the host's devices, which member %s cannot use", claims[0].Name, virtual.Spec.Cluster)
	}
	return nil
}

// copyOf returns the pod to create in the member.
func copyOf(pod *corev1.Pod, virtual *fleetv1alpha1.VirtualNode) *corev1.Pod {
	remote := &corev1.Pod{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: pod.Namespace, Name: pod.Name,
			// A host labels a pod with the topology of the Node that it is bound to.
			Labels:      without(pod.Labels, fleetv1alpha1.ClusterKey, corev1.LabelTopologyZone, corev1.LabelTopologyRegion),
			Annotations: without(without(pod.Annotations, hostAnnotations...), fleetv1alpha1.ClusterKey, memberPodUIDKey, corev1.LastAppliedConfigAnnotation, corev1.MirrorPodAnnotationKey),
		},
		Spec: *pod.Spec.DeepCopy(),
	}
	remote.Labels[fleetv1alpha1.VirtualNodeKey] = virtual.Name
	remote.Annotations[virtualNodeUIDKey] = string(virtual.UID)
	remote.Annotations[hostPodUIDKey] = string(pod.UID)
	remote.Annotations[serviceAccountKey] = cmp.Or(pod.Spec.ServiceAccountName, "default")

	spec := &remote.Spec
	placeInMember(spec, &virtual.Spec)
	dropToken(spec)
	dropAdmitted(spec, pod)
	// The member's admission works these out for itself, and refuses values that differ from its own.
	spec.PriorityClassName, spec.Priority, spec.PreemptionPolicy, spec.Overhead = "", nil, nil, nil
	// Nobody in the member would answer for these.
	spec.ReadinessGates, spec.EvictionResponders, spec.EphemeralContainers = nil, nil, nil
	return remote
}

func without(all map[string]string, keys ...string) map[string]string {
	kept := map[string]string{}
	for key, value := range all {
		if !slices.Contains(keys, key) {
			kept[key] = value
		}
	}
	return kept
}

// placeInMember replaces what chose the virtual Node with what chooses among the nodes that it counts.
func placeInMember(spec *corev1.PodSpec, virtual *fleetv1alpha1.VirtualNodeSpec) {
	spec.NodeName, spec.SchedulerName, spec.TopologySpreadConstraints, spec.SchedulingGroup = "", "", nil, nil
	spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: gate}}
	spec.Affinity = affinityFor(virtual.NodeSelector)
	// These two say what the images can run on, in any cluster.
	maps.DeleteFunc(spec.NodeSelector, func(key, _ string) bool { return key != corev1.LabelOSStable && key != corev1.LabelArchStable })

	// A pod that tolerates everything on the host must not reach the member's control plane.
	asked := spec.Tolerations
	spec.Tolerations = nil
	for _, taint := range passedOn(virtual.Template.Taints) {
		if schedulinghelper.TolerationsTolerateTaint(klog.Background(), asked, &taint, true) {
			spec.Tolerations = append(spec.Tolerations, corev1.Toleration{Key: taint.Key, Operator: corev1.TolerationOpEqual, Value: taint.Value, Effect: taint.Effect})
		}
	}
}

func affinityFor(selector *metav1.LabelSelector) *corev1.Affinity {
	if selector == nil || len(selector.MatchLabels)+len(selector.MatchExpressions) == 0 {
		return nil
	}
	var all []corev1.NodeSelectorRequirement
	for _, key := range slices.Sorted(maps.Keys(selector.MatchLabels)) {
		all = append(all, corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{selector.MatchLabels[key]}})
	}
	for _, e := range selector.MatchExpressions {
		all = append(all, corev1.NodeSelectorRequirement{Key: e.Key, Operator: corev1.NodeSelectorOperator(e.Operator), Values: e.Values})
	}
	return &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: all}}},
	}}
}

// dropToken removes the volume that the host's admission added. The member adds its own only for a pod that asks:
// a program that expects the host's API would otherwise act on the member's.
func dropToken(spec *corev1.PodSpec) {
	spec.AutomountServiceAccountToken = cmp.Or(spec.AutomountServiceAccountToken, new(false))
	dropVolumes(spec, func(name string) bool { return strings.HasPrefix(name, "kube-api-access-") })
}

// dropVolumes removes some projected volumes and their mounts, and reports whether there were any.
func dropVolumes(spec *corev1.PodSpec, unwanted func(name string) bool) bool {
	dropped, before := map[string]bool{}, len(spec.Volumes)
	spec.Volumes = slices.DeleteFunc(spec.Volumes, func(volume corev1.Volume) bool {
		dropped[volume.Name] = volume.Projected != nil && unwanted(volume.Name)
		return dropped[volume.Name]
	})
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			containers[i].VolumeMounts = slices.DeleteFunc(containers[i].VolumeMounts, func(mount corev1.VolumeMount) bool { return dropped[mount.Name] })
		}
	}
	return len(spec.Volumes) < before
}

// reference is an object in a pod's namespace.
type reference struct {
	kind, name string
}

func configMap(name string) reference { return reference{"ConfigMap", name} }
func secret(name string) reference    { return reference{"Secret", name} }
func (r reference) resource() string  { return strings.ToLower(r.kind) + "s" }

// required returns the ConfigMaps and Secrets without which a pod cannot start.
func required(spec *corev1.PodSpec) []reference {
	var all []reference
	add := func(ref reference, optional *bool) {
		if (optional == nil || !*optional) && !slices.Contains(all, ref) {
			all = append(all, ref)
		}
	}
	for _, volume := range spec.Volumes {
		switch {
		case volume.ConfigMap != nil:
			add(configMap(volume.ConfigMap.Name), volume.ConfigMap.Optional)
		case volume.Secret != nil:
			add(secret(volume.Secret.SecretName), volume.Secret.Optional)
		case volume.Projected != nil:
			for _, source := range volume.Projected.Sources {
				if source.ConfigMap != nil {
					add(configMap(source.ConfigMap.Name), source.ConfigMap.Optional)
				} else if source.Secret != nil {
					add(secret(source.Secret.Name), source.Secret.Optional)
				}
			}
		}
	}
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		for _, source := range container.EnvFrom {
			if source.ConfigMapRef != nil {
				add(configMap(source.ConfigMapRef.Name), source.ConfigMapRef.Optional)
			} else if source.SecretRef != nil {
				add(secret(source.SecretRef.Name), source.SecretRef.Optional)
			}
		}
		for _, variable := range container.Env {
			if from := variable.ValueFrom; from != nil && from.ConfigMapKeyRef != nil {
				add(configMap(from.ConfigMapKeyRef.Name), from.ConfigMapKeyRef.Optional)
			} else if from != nil && from.SecretKeyRef != nil {
				add(secret(from.SecretKeyRef.Name), from.SecretKeyRef.Optional)
			}
		}
	}
	return all
}
