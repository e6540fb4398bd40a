package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// +genclient
// +genclient:nonNamespaced
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=fleetlens
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`

// ResourceRegistry selects resources to cache and serve. Registries add up.
type ResourceRegistry struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec says what to cache, and from which members.
	Spec ResourceRegistrySpec `json:"spec"`
	// Status says how far each selector has come.
	// +optional
	Status ResourceRegistryStatus `json:"status,omitempty"`
}

// ResourceRegistrySpec says what to cache, and from which members.
type ResourceRegistrySpec struct {
	// TargetCluster picks the members. Empty picks all.
	// +optional
	TargetCluster ClusterSelector `json:"targetCluster,omitempty"`
	// ResourceSelectors pick the resources.
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=256
	ResourceSelectors []ResourceSelector `json:"resourceSelectors"`
}

// Wildcard selects every APIVersion or every Kind. It never selects Secrets.
const Wildcard = "*"

// ResourceSelector picks a kind, or all kinds, in one namespace or in all.
type ResourceSelector struct {
	// APIVersion is a group and version, such as apps/v1, or "*".
	// +kubebuilder:validation:MaxLength=317
	// +kubebuilder:validation:Pattern=`^(\*|([a-z0-9.-]+/)?[a-z0-9-]+)$`
	APIVersion string `json:"apiVersion"`
	// Kind is a kind, such as Deployment, or "*".
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^(\*|[A-Za-z][A-Za-z0-9-]*)$`
	Kind string `json:"kind"`
	// Namespace limits the selector to one namespace.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$`
	// +optional
	Namespace string `json:"namespace,omitempty"`
	// OnDemand caches a resource from the first authorized request until it has been idle for ten minutes.
	// +optional
	OnDemand bool `json:"onDemand,omitempty"`
}

// ResourceRegistryStatus says how far each selector has come.
type ResourceRegistryStatus struct {
	// Conditions holds Ready.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Selectors has an entry for each of the spec's selectors, in the same order.
	// +listType=atomic
	// +optional
	Selectors []SelectorStatus `json:"selectors,omitempty"`
}

// SelectorStatus sorts a registry's members by their state for one selector.
type SelectorStatus struct {
	// APIVersion repeats the selector's.
	APIVersion string `json:"apiVersion"`
	// Kind repeats the selector's.
	Kind string `json:"kind"`
	// Namespace repeats the selector's.
	// +optional
	Namespace string `json:"namespace,omitempty"`
	// Synced lists the members from which the selection is served.
	// +listType=atomic
	// +optional
	Synced []string `json:"synced,omitempty"`
	// Pending lists the members that have not answered yet.
	// +listType=atomic
	// +optional
	Pending []string `json:"pending,omitempty"`
	// Missing lists the members that have no such kind.
	// +listType=atomic
	// +optional
	Missing []string `json:"missing,omitempty"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:object:root=true

// ResourceRegistryList is a list of ResourceRegistries.
type ResourceRegistryList struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`

	// Items are the registries.
	Items []ResourceRegistry `json:"items"`
}
