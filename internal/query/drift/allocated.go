package drift

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/runtime/schema"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// allocated returns the paths that a cluster fills in by itself, and that differ where nothing has drifted.
func allocated(kind schema.GroupKind) []Path {
	paths := `status metadata.uid metadata.resourceVersion metadata.generation metadata.selfLink
		metadata.creationTimestamp metadata.managedFields metadata.ownerReferences
		metadata.annotations[` + fleetv1alpha1.ClusterKey + `]
		metadata.annotations[kubectl.kubernetes.io/last-applied-configuration]
		metadata.annotations[argocd.argoproj.io/tracking-id] metadata.labels[argocd.argoproj.io/instance]
		metadata.annotations[kapp.k14s.io/*] metadata.annotations[objectset.rio.cattle.io/*] metadata.labels[objectset.rio.cattle.io/hash]
		metadata.annotations[field.cattle.io/publicEndpoints] metadata.annotations[operator-sdk/primary-resource*]
		spec.template.metadata.annotations[kubectl.kubernetes.io/restartedAt] `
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
		paths += `spec.clusterIP spec.clusterIPs spec.healthCheckNodePort spec.ports[*].nodePort metadata.annotations[cloud.google.com/neg-status]
			metadata.annotations[service.alpha.openshift.io/serving-cert-signed-by] metadata.annotations[service.beta.openshift.io/serving-cert-signed-by]`
	case "Endpoints":
		paths += `subsets metadata.annotations[endpoints.kubernetes.io/last-change-trigger-time]`
	case "Ingress.networking.k8s.io":
		for name := range strings.FieldsSeq("backends forwarding-rule https-forwarding-rule target-proxy https-target-proxy url-map ssl-cert static-ip") {
			paths += "metadata.annotations[ingress.kubernetes.io/" + name + "] "
		}
	case "Pod":
		paths += `spec.nodeName spec.volumes[name=kube-api-access-*]
			spec.*[*].volumeMounts[mountPath=/var/run/secrets/kubernetes.io/serviceaccount]
			metadata.annotations[cni.projectcalico.org/*] metadata.annotations[k8s.ovn.org/*] metadata.annotations[k8s.v1.cni.cncf.io/network-status]`
	case "PersistentVolumeClaim":
		paths += `spec.volumeName metadata.annotations[pv.kubernetes.io/*] metadata.annotations[volume.kubernetes.io/*]
			metadata.annotations[volume.beta.kubernetes.io/storage-provisioner]`
	case "PersistentVolume":
		paths += `spec.claimRef.uid spec.claimRef.resourceVersion`
	case "Node":
		paths += `spec.podCIDR spec.podCIDRs spec.providerID`
	case "Namespace":
		paths += `metadata.annotations[openshift.io/sa.scc.*] metadata.annotations[cattle.io/status] metadata.annotations[lifecycle.cattle.io/*]
			metadata.annotations[field.cattle.io/projectId] metadata.labels[field.cattle.io/projectId] metadata.labels[olm.operatorgroup.uid/*]`
	case "ServiceAccount":
		paths += `secrets metadata.annotations[openshift.io/internal-registry-pull-secret-ref]`
	case "Secret":
		paths += `metadata.annotations[kubernetes.io/service-account.uid] metadata.labels[kubernetes.io/legacy-token-*]`
	case "HorizontalPodAutoscaler.autoscaling":
		paths += `metadata.annotations[autoscaling.alpha.kubernetes.io/conditions] metadata.annotations[autoscaling.alpha.kubernetes.io/current-metrics]`
	case "MutatingWebhookConfiguration.admissionregistration.k8s.io", "ValidatingWebhookConfiguration.admissionregistration.k8s.io":
		paths += `webhooks[*].clientConfig.caBundle`
	case "CustomResourceDefinition.apiextensions.k8s.io":
		paths += `spec.conversion.webhook.clientConfig.caBundle`
	case "APIService.apiregistration.k8s.io":
		paths += `spec.caBundle`
	}
	return parsePaths(paths)
}

// Allocation is the fields of one object that its cluster may have filled in.
type Allocation []Path

// AllocationOf returns an object's allocation.
func AllocationOf(kind schema.GroupKind, json string) Allocation {
	return append(allocated(kind), allocatedIn(kind, gjson.Parse(json))...)
}

// Has reports whether a field is allocated as a whole, and whether anything at or below it may be.
func (a Allocation) Has(path Path, json string) (whole, part bool) {
	whole = slices.ContainsFunc(a, func(p Path) bool { return p.covers(path) }) && !chosen(path, json)
	return whole, slices.ContainsFunc(a, func(p Path) bool { return p.meets(path) })
}

func parsePaths(paths string) (parsed []Path) {
	for text := range strings.FieldsSeq(paths) {
		path, _ := ParsePath(text)
		parsed = append(parsed, path)
	}
	return parsed
}

// allocatedIn returns what a cluster fills in of one object, because of its name, its type or what it asks for.
func allocatedIn(kind schema.GroupKind, object gjson.Result) []Path {
	meta := object.Get("metadata")
	marks := meta.Get("annotations").Map()
	maps.Copy(marks, meta.Get("labels").Map())
	has := func(keys ...string) bool {
		return slices.ContainsFunc(keys, func(key string) bool { return marks[key].Exists() })
	}
	switch name := meta.Get("name").Str; kind.String() {
	case "ConfigMap":
		if name == "kube-root-ca.crt" || name == "istio-ca-root-cert" || has("service.beta.openshift.io/inject-cabundle", "config.openshift.io/inject-trusted-cabundle") {
			return parsePaths(`data[ca.crt] data[root-cert.pem] data[service-ca.crt] data[ca-bundle.crt]`)
		}
	case "Secret":
		if object.Get("type").Str == "kubernetes.io/service-account-token" {
			return parsePaths(`data.token data[ca.crt] data[service-ca.crt]`)
		} else if has("cert-manager.io/certificate-name", "service.beta.openshift.io/originating-service-name") {
			return parsePaths(`data[tls.crt] data[tls.key] data[ca.crt] metadata.annotations[service.beta.openshift.io/*] metadata.annotations[service.alpha.openshift.io/*]`)
		}
	case "ClusterRole.rbac.authorization.k8s.io":
		if object.Get("aggregationRule").Exists() {
			return parsePaths(`rules`)
		}
	case "Route.route.openshift.io":
		if marks["openshift.io/host.generated"].Bool() {
			return parsePaths(`spec.host`)
		}
	}
	return nil
}

// pullSecret is the name that OpenShift gives the Secret which it makes for each ServiceAccount.
var pullSecret = regexp.MustCompile(`.-dockercfg-[a-z0-9]{5}$`)

// isGeneratedItem reports whether the cluster has added an item to a list that people write too.
func isGeneratedItem(path Path, item gjson.Result) bool {
	return path[len(path)-1] == "imagePullSecrets" && pullSecret.MatchString(item.Get("name").Str)
}

// IsGenerated reports whether each cluster makes an object of its own, under another name, so that none is missing it.
func IsGenerated(kind schema.GroupKind, json string) bool {
	if kind.String() != "Secret" {
		return false
	}
	name, secretType := gjson.Get(json, "metadata.name").Str, gjson.Get(json, "type").Str
	return secretType == "helm.sh/release.v1" || secretType == "kubernetes.io/dockercfg" && pullSecret.MatchString(name) ||
		secretType == "kubernetes.io/service-account-token" && tokenSecret.MatchString(name)
}

var tokenSecret = regexp.MustCompile(`.-token-[bcdfghjklmnpqrstvwxz2456789]{5}$`)

// chosen reports whether a field that is usually allocated has a value that someone chose: a headless Service.
func chosen(path Path, json string) bool {
	return json == `"None"` && path.String() == "spec.clusterIP"
}
