package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupName is the aggregated API group.
const GroupName = "search.fleetlens.io"

// SchemeGroupVersion is the group and version of this package's types.
var SchemeGroupVersion = schema.GroupVersion{Group: GroupName, Version: "v1alpha1"}

// Resource qualifies a resource with this package's group.
func Resource(resource string) schema.GroupResource {
	return SchemeGroupVersion.WithResource(resource).GroupResource()
}

// ScopePath is the path below which a scope, or a member, answers as a Kubernetes API.
func ScopePath(scope string) string {
	return "/apis/" + SchemeGroupVersion.String() + "/proxying/" + scope + "/proxy"
}

// AddToScheme registers this package's types.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(SchemeGroupVersion,
		&Member{}, &MemberList{},
		&Query{}, &NodePatch{},
	)
	metav1.AddToGroupVersion(scheme, SchemeGroupVersion)
	return nil
}
