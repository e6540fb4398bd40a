package check

import (
	"reflect"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
)

// removal is when Kubernetes stops serving a version of a kind.
type removal struct {
	minor int
	// successor is the apiVersion to use, or "" if there is none.
	successor string
}

// removedLongAgo has the versions whose types k8s.io/api may no longer have, or does not date.
var removedLongAgo = []struct {
	minor                        int
	apiVersion, kinds, successor string
}{
	{16, "extensions/v1beta1", "Deployment DaemonSet ReplicaSet", "apps/v1"},
	{16, "extensions/v1beta1", "NetworkPolicy", "networking.k8s.io/v1"},
	{16, "extensions/v1beta1", "PodSecurityPolicy", ""},
	{22, "apiextensions.k8s.io/v1beta1", "CustomResourceDefinition", "apiextensions.k8s.io/v1"},
	{22, "apiregistration.k8s.io/v1beta1", "APIService", "apiregistration.k8s.io/v1"},
	{25, "policy/v1beta1", "PodSecurityPolicy", ""},
	{25, "autoscaling/v2beta1", "HorizontalPodAutoscaler", "autoscaling/v2"},
	{26, "autoscaling/v2beta2", "HorizontalPodAutoscaler", "autoscaling/v2"},
}

// removals has the dates that Kubernetes gives its own types, by which kube-apiserver stops serving them.
var removals = sync.OnceValue(func() map[schema.GroupVersionKind]removal {
	all := map[schema.GroupVersionKind]removal{}
	for kind, t := range scheme.Scheme.AllKnownTypes() {
		object := reflect.New(t).Interface()
		dated, is := object.(interface{ APILifecycleRemoved() (major, minor int) })
		if !is || strings.HasSuffix(kind.Kind, "List") {
			continue
		}
		var r removal
		_, r.minor = dated.APILifecycleRemoved()
		successor := kind
		if replaced, is := object.(interface {
			APILifecycleReplacement() schema.GroupVersionKind
		}); is {
			successor = replaced.APILifecycleReplacement()
			r.successor = successor.GroupVersion().String()
		}
		if successor.Version != "v2" && scheme.Scheme.Recognizes(successor.GroupKind().WithVersion("v1")) {
			r.successor = successor.GroupKind().WithVersion("v1").GroupVersion().String()
		}
		all[kind] = r
	}
	for _, row := range removedLongAgo {
		for kind := range strings.FieldsSeq(row.kinds) {
			all[schema.FromAPIVersionAndKind(row.apiVersion, kind)] = removal{row.minor, row.successor}
		}
	}
	return all
})

// HasRemovedVersion reports whether some version of a kind is gone by a minor version. Events and Leases do not count,
// since only programs write them, and those show in the API server's metrics.
func HasRemovedVersion(kind schema.GroupKind, by int) bool {
	for old, r := range removals() {
		if old.GroupKind() == kind && r.minor <= by {
			return kind.Kind != "Event" && kind.Kind != "Lease"
		}
	}
	return false
}
