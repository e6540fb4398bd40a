package drift

import (
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// allocated returns the paths that a cluster fills in by itself, and that differ where nothing has drifted.
func allocated(kind schema.GroupKind) []Path {
	paths := `status metadata.uid metadata.resourceVersion metadata.generation metadata.selfLink
		metadata.creationTimestamp metadata.managedFields metadata.ownerReferences
		metadata.annotations[` + fleetv1alpha1.ClusterKey + `]
		metadata.annotations[kubectl.kubernetes.io/last-applied-configuration] `
	switch kind.String() {
	case "Deployment.apps", "ReplicaSet.apps":
		paths += `metadata.annotations[deployment.kubernetes.io/*]`
	case "DaemonSet.apps":
		paths += `metadata.annotations[deprecated.daemonset.template.generation]`
	case "Job.batch":
		for _, labels := range []string{"metadata.labels", "spec.selector.matchLabels", "spec.template.metadata.labels"} {
			paths += labels + ".controller-uid " + labels + "[batch.kubernetes.io/controller-uid] "
		}
	case "Service":
		paths += `spec.clusterIP spec.clusterIPs spec.healthCheckNodePort spec.ports[*].nodePort`
	case "Endpoints":
		paths += `subsets metadata.annotations[endpoints.kubernetes.io/last-change-trigger-time]`
	case "Pod":
		paths += `spec.nodeName spec.volumes[name=kube-api-access-*]
			spec.*[*].volumeMounts[mountPath=/var/run/secrets/kubernetes.io/serviceaccount]`
	case "PersistentVolumeClaim":
		paths += `spec.volumeName metadata.annotations[pv.kubernetes.io/*] metadata.annotations[volume.kubernetes.io/selected-node]`
	case "PersistentVolume":
		paths += `spec.claimRef.uid spec.claimRef.resourceVersion`
	case "Node":
		paths += `spec.podCIDR spec.podCIDRs spec.providerID`
	case "ServiceAccount":
		paths += `secrets`
	case "Secret":
		paths += `metadata.annotations[kubernetes.io/service-account.uid]`
	case "MutatingWebhookConfiguration.admissionregistration.k8s.io", "ValidatingWebhookConfiguration.admissionregistration.k8s.io":
		paths += `webhooks[*].clientConfig.caBundle`
	}
	var parsed []Path
	for text := range strings.FieldsSeq(paths) {
		path, _ := ParsePath(text)
		parsed = append(parsed, path)
	}
	return parsed
}

// isOwnAuthority reports whether a field is the cluster's certificate, which it publishes in every namespace.
func isOwnAuthority(kind schema.GroupKind, name string, path Path) bool {
	return kind == schema.GroupKind{Kind: "ConfigMap"} && name == "kube-root-ca.crt" && authority().covers(path)
}

func authority() Path { return Path{"data", "ca.crt"} }

// chosen reports whether a field that is usually allocated has a value that someone chose: a headless Service.
func chosen(path Path, json string) bool {
	return json == `"None"` && path.String() == "spec.clusterIP"
}
