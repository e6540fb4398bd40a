package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// +genclient
// +genclient:nonNamespaced
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=fleetlens
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Synced",type=string,JSONPath=`.status.conditions[?(@.type=="Synced")].status`
// +kubebuilder:printcolumn:name="Version",type=string,JSONPath=`.status.kubernetesVersion`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Endpoint",type=string,JSONPath=`.spec.apiEndpoint`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="self.metadata.name.matches('^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$')",message="the name must be a DNS label: at most 63 lower-case letters, digits and hyphens"
// +kubebuilder:validation:XValidation:rule="!(self.metadata.name in ['all', 'qualified', 'view'])",message="all, qualified and view are the names of built-in scopes"

// Cluster is a member of the fleet.
type Cluster struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec says how to reach the member.
	Spec ClusterSpec `json:"spec"`
	// Status is what the server last saw of the member.
	// +optional
	Status ClusterStatus `json:"status,omitempty"`
}

// ClusterSpec says how to reach a member, and who callers are there.
// +kubebuilder:validation:XValidation:rule="has(self.apiEndpoint) || has(self.connection) && self.connection == 'Agent'",fieldPath=".apiEndpoint",reason=FieldValueRequired,message="unless connection is Agent"
// +kubebuilder:validation:XValidation:rule="has(self.secretRef) || has(self.connection) && self.connection == 'Agent'",fieldPath=".secretRef",reason=FieldValueRequired,message="unless connection is Agent"
// +kubebuilder:validation:XValidation:rule="has(self.impersonatorSecretRef) || has(self.connection) && self.connection == 'Agent'",fieldPath=".impersonatorSecretRef",reason=FieldValueRequired,message="unless connection is Agent"
// +kubebuilder:validation:XValidation:rule="!has(self.connection) || self.connection != 'Agent' || !(has(self.apiEndpoint) || has(self.secretRef) || has(self.impersonatorSecretRef) || has(self.proxyURL) || has(self.tlsServerName))",message="a member whose connection is Agent has no apiEndpoint, secretRef, impersonatorSecretRef, proxyURL or tlsServerName"
// +kubebuilder:validation:XValidation:rule="!has(self.connection) || self.connection != 'Agent' || !(has(self.credentialProvider) || has(self.impersonatorCredentialProvider))",message="a member whose connection is Agent has no credentialProvider or impersonatorCredentialProvider"
type ClusterSpec struct {
	// Connection says who connects to whom. Absent means Direct.
	// +optional
	Connection ConnectionMode `json:"connection,omitempty"`
	// APIEndpoint is a direct member's https URL. It may have a path.
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:XValidation:rule="self.matches('^https://[^/?#@ ]+(/[^?# ]*)?$')",message="must be an https URL without credentials, query or fragment"
	// +optional
	APIEndpoint string `json:"apiEndpoint,omitempty"`
	// SecretRef names the credentials that fill the cache from a direct member. They need list and watch, no more.
	// +optional
	SecretRef SecretReference `json:"secretRef,omitzero"`
	// ImpersonatorSecretRef names the credentials that act as callers in a direct member. They need impersonate, no more.
	// +optional
	ImpersonatorSecretRef SecretReference `json:"impersonatorSecretRef,omitzero"`
	// CredentialProvider names the plugin, among those in the server's file, that gives the token for secretRef.
	// That Secret must have the same name under its key credentialProvider.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	CredentialProvider string `json:"credentialProvider,omitempty"`
	// ImpersonatorCredentialProvider is the same for impersonatorSecretRef.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	ImpersonatorCredentialProvider string `json:"impersonatorCredentialProvider,omitempty"`
	// Identity says what a caller is called in the member.
	// +kubebuilder:default=Prefixed
	// +optional
	Identity IdentityMode `json:"identity,omitempty"`
	// Impersonation narrows what is sent of a caller's identity.
	// +optional
	Impersonation *Impersonation `json:"impersonation,omitempty"`
	// Writes says which writes may reach the member.
	// +kubebuilder:default=Any
	// +optional
	Writes WritePolicy `json:"writes,omitempty"`
	// NodeWrites limits what may be changed in the member's nodes through the fleet. Absent means anything.
	// +optional
	NodeWrites *NodeWrites `json:"nodeWrites,omitempty"`
	// ProxyURL is an http, https or socks5 proxy through which the member is reached.
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:XValidation:rule="self == '' || self.matches('^(http|https|socks5)://[^ ]+$')",message="must be an http, https or socks5 URL"
	// +optional
	ProxyURL string `json:"proxyURL,omitempty"`
	// TLSServerName is the name to expect in the member's certificate, if not the endpoint's.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	TLSServerName string `json:"tlsServerName,omitempty"`
}

// ConnectionMode says how the server and a member are connected.
// +kubebuilder:validation:Enum=Direct;Agent
type ConnectionMode string

const (
	// ConnectionDirect has the server connect to the member, with credentials that the host keeps.
	ConnectionDirect ConnectionMode = "Direct"
	// ConnectionAgent has an agent in the member connect to the host, which keeps no credential of the member.
	ConnectionAgent ConnectionMode = "Agent"
)

// SecretReference names a Secret in the server's own namespace, with the keys server, caBundle, and either token
// or tls.crt and tls.key.
type SecretReference struct {
	// Namespace must be the server's own.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Namespace string `json:"namespace"`
	// Name is the Secret's name.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`
}

// The keys of a member's Secret.
const (
	SecretKeyServer   = "server"
	SecretKeyCABundle = "caBundle"
	SecretKeyToken    = "token"
	SecretKeyCert     = "tls.crt"
	SecretKeyKey      = "tls.key"
	// If a Secret has one of these keys, even an empty one, it is used only by a Cluster whose field of that name is the same.
	SecretKeyProxyURL      = "proxyURL"
	SecretKeyTLSServerName = "tlsServerName"
	// SecretKeyTokenLifetime, a duration such as 24h, has the server renew the token, which must be a service account's.
	SecretKeyTokenLifetime = "tokenLifetime"
	// SecretKeyCredentialProvider names the one plugin whose tokens may be sent to the Secret's server.
	SecretKeyCredentialProvider = "credentialProvider"
)

// IdentityMode says how a host's user and group names are written in a member.
// +kubebuilder:validation:Enum=Prefixed;Shared
type IdentityMode string

const (
	// IdentityPrefixed puts IdentityPrefix before every name.
	IdentityPrefixed IdentityMode = "Prefixed"
	// IdentityShared keeps names, except those that start with "system:" or "kubeadm:".
	IdentityShared IdentityMode = "Shared"
)

// IdentityPrefix marks the host's users and groups in a member.
const IdentityPrefix = "fleetlens:"

// Impersonation lists the parts of a caller's identity that a member is sent.
type Impersonation struct {
	// Groups lists the groups to send, by their names on the host. Empty sends every group.
	// +listType=set
	// +kubebuilder:validation:MaxItems=256
	// +optional
	Groups []string `json:"groups,omitempty"`
	// ExtraKeys lists the keys of the caller's extra attributes to send. Empty sends none.
	// +listType=set
	// +kubebuilder:validation:MaxItems=64
	// +optional
	ExtraKeys []string `json:"extraKeys,omitempty"`
}

// WritePolicy says which writes may reach a member.
// +kubebuilder:validation:Enum=Any;Named;None
type WritePolicy string

const (
	// WritesAny accepts every write that has one owner.
	WritesAny WritePolicy = "Any"
	// WritesNamed accepts only writes that name the member.
	WritesNamed WritePolicy = "Named"
	// WritesNone refuses every write.
	WritesNone WritePolicy = "None"
)

// NodeWrites lists what may be changed in a member's nodes. Nothing else may, and no node may be created or deleted.
type NodeWrites struct {
	// Labels are the keys of labels that may be changed.
	// +listType=set
	// +optional
	Labels []KeyGlob `json:"labels,omitempty"`
	// Annotations are the keys of annotations that may be changed.
	// +listType=set
	// +optional
	Annotations []KeyGlob `json:"annotations,omitempty"`
	// Taints are the keys of taints that may be changed.
	// +listType=set
	// +optional
	Taints []KeyGlob `json:"taints,omitempty"`
	// Capacity names the resources whose capacity, and allocatable amount, may be changed.
	// +listType=set
	// +optional
	Capacity []KeyGlob `json:"capacity,omitempty"`
	// Unschedulable allows nodes to be cordoned and uncordoned.
	// +optional
	Unschedulable bool `json:"unschedulable,omitempty"`
}

// KeyGlob is a key in which "*" stands for any text, slashes included.
// +kubebuilder:validation:MaxLength=317
// +kubebuilder:validation:Pattern=`^[A-Za-z0-9*._/-]+$`
type KeyGlob string

// Condition types.
const (
	// ConditionReady is true while a member answers and impersonation is known to arrive, or while a Scope or
	// ResourceRegistry is in use.
	ConditionReady = "Ready"
	// ConditionSynced is true while everything that is cached from a member is current.
	ConditionSynced = "Synced"
	// ConditionRenewing is false while the server keeps failing to renew a member's tokens. Only a member whose
	// Secrets have a tokenLifetime has it.
	ConditionRenewing = "Renewing"
)

// ClusterStatus is a member's health and the state of its part of the cache.
type ClusterStatus struct {
	// Conditions are Ready and Synced, and Renewing if the server renews the member's tokens.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// KubernetesVersion is the member's version.
	// +optional
	KubernetesVersion string `json:"kubernetesVersion,omitempty"`
	// Resources lists what is cached from the member.
	// +listType=atomic
	// +optional
	Resources []CachedResource `json:"resources,omitempty"`
}

// CachedResource is the state of one stream from a member.
type CachedResource struct {
	// APIVersion is the resource's group and version.
	APIVersion string `json:"apiVersion"`
	// Resource is its plural name.
	Resource string `json:"resource"`
	// Namespace is set if only that namespace is cached.
	// +optional
	Namespace string `json:"namespace,omitempty"`
	// Synced is true once a first list has ended.
	Synced bool `json:"synced"`
	// StaleSince is when the cache stopped following the member.
	// +optional
	StaleSince *metav1.Time `json:"staleSince,omitempty"`
	// Message says why the resource is stale or not synced.
	// +optional
	Message string `json:"message,omitempty"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:object:root=true

// ClusterList is a list of Clusters.
type ClusterList struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`

	// Items are the Clusters.
	Items []Cluster `json:"items"`
}
