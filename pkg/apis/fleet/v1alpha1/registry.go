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
// +kubebuilder:validation:XValidation:rule="!has(self.backendStore) || self.resourceSelectors.all(s, s.apiVersion != '*' && s.kind != '*')",message="with a backendStore, name each apiVersion and kind: wildcards are not indexed"
// +kubebuilder:validation:XValidation:rule="!has(self.backendStore) || self.resourceSelectors.all(s, s.apiVersion != 'v1' || s.kind != 'Secret')",message="Secrets are never indexed: select them in a registry without a backendStore"
// +kubebuilder:validation:XValidation:rule="!has(self.backendStore) || self.resourceSelectors.all(s, !has(s.onDemand) || !s.onDemand)",message="onDemand does not go with a backendStore"
type ResourceRegistrySpec struct {
	// TargetCluster picks the members. Empty picks all.
	// +optional
	TargetCluster ClusterSelector `json:"targetCluster,omitempty"`
	// ResourceSelectors pick the resources.
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=256
	ResourceSelectors []ResourceSelector `json:"resourceSelectors"`
	// BackendStore keeps the resources in an index instead of the server's memory. A fleet has one store, that of
	// the oldest registry with one. The others must name the same Secret.
	// +optional
	BackendStore *BackendStore `json:"backendStore,omitempty"`
}

// BackendStore is where `fleetlens index` workers write objects, and where queries find them.
type BackendStore struct {
	// OpenSearch is an OpenSearch cluster.
	OpenSearch OpenSearchStore `json:"openSearch"`
}

// OpenSearchStore says how to reach an OpenSearch cluster.
type OpenSearchStore struct {
	// Addresses are https URLs of the cluster's nodes, or of what stands before them. The Secret must name each.
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:MaxLength=2048
	// +kubebuilder:validation:items:XValidation:rule="self.matches('^https://[^/?#@ ]+(/[^?# ]*)?$')",message="must be an https URL without credentials, query or fragment"
	Addresses []string `json:"addresses"`
	// SecretRef names a Secret with the keys addresses and caBundle, and either username with password, token, or
	// tls.crt with tls.key. Its key index, if set, replaces "fleetlens" in the index's name.
	SecretRef SecretReference `json:"secretRef"`
}

// The keys that a store's Secret has and a member's has not.
const (
	SecretKeyAddresses = "addresses"
	SecretKeyUsername  = "username"
	SecretKeyPassword  = "password"
	SecretKeyIndex     = "index"
)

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
