package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// +genclient
// +genclient:nonNamespaced
// +genclient:onlyVerbs=get,list,watch
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// Member is a cluster of the fleet as the server sees it now.
type Member struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Status is the member's health and freshness.
	Status MemberStatus `json:"status"`
}

// MemberStatus is a member's health and freshness.
type MemberStatus struct {
	fleetv1alpha1.ClusterStatus `json:",inline"`

	// StaleSince is when the stalest of the member's resources stopped being followed.
	// +optional
	StaleSince *metav1.Time `json:"staleSince,omitempty"`
	// Objects is the number of objects cached from the member.
	Objects int64 `json:"objects"`
	// Writes says which writes may reach the member.
	// +optional
	Writes fleetv1alpha1.WritePolicy `json:"writes,omitempty"`
	// Scopes lists the scopes that reach the member.
	// +listType=atomic
	// +optional
	Scopes []string `json:"scopes,omitempty"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// MemberList is a list of Members.
type MemberList struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`

	// Items are the Members.
	Items []Member `json:"items"`
}
