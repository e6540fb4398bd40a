package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// The scopes that every server has.
const (
	// ScopeAll is the whole fleet.
	ScopeAll = "all"
	// ScopeQualified is the whole fleet, with every name written name@cluster.
	ScopeQualified = "qualified"
	// ScopeView is the whole fleet, read-only.
	ScopeView = "view"
)

// +genclient
// +genclient:nonNamespaced
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=fleetlens
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Members",type=string,JSONPath=`.status.members`
// +kubebuilder:printcolumn:name="Qualified",type=boolean,JSONPath=`.spec.qualifiedNames`
// +kubebuilder:printcolumn:name="Read-Only",type=boolean,JSONPath=`.spec.readOnly`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="self.metadata.name.matches('^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$')",message="the name must be a DNS label: at most 63 lower-case letters, digits and hyphens"
// +kubebuilder:validation:XValidation:rule="!(self.metadata.name in ['all', 'qualified', 'view'])",message="all, qualified and view are the names of built-in scopes"

// Scope is a part of the fleet with a URL and host RBAC of its own. It is not served if a Cluster has its name.
type Scope struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec says which members the scope reaches, and how.
	Spec ScopeSpec `json:"spec"`
	// Status says whether the scope is served.
	// +optional
	Status ScopeStatus `json:"status,omitempty"`
}

// ScopeSpec says which members a scope reaches, and how.
type ScopeSpec struct {
	// TargetCluster picks the members. Empty picks all.
	// +optional
	TargetCluster ClusterSelector `json:"targetCluster,omitempty"`
	// QualifiedNames writes every name as name@cluster, for clients that key objects by name.
	// +optional
	QualifiedNames bool `json:"qualifiedNames,omitempty"`
	// ReadOnly refuses writes, exec, attach, port-forward and proxy.
	// +optional
	ReadOnly bool `json:"readOnly,omitempty"`
}

// ScopeStatus says whether a scope is served, and which members it reaches.
type ScopeStatus struct {
	// Conditions holds Ready.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Members lists the members that the scope reaches.
	// +listType=atomic
	// +optional
	Members []string `json:"members,omitempty"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:object:root=true

// ScopeList is a list of Scopes.
type ScopeList struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`

	// Items are the Scopes.
	Items []Scope `json:"items"`
}
