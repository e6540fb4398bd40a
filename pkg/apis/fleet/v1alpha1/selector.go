package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ClusterSelector picks members. A member must meet every part that is set, so an empty selector picks all.
type ClusterSelector struct {
	// ClusterNames lists members by name.
	// +listType=set
	// +optional
	ClusterNames []string `json:"clusterNames,omitempty"`
	// LabelSelector picks members by their labels.
	// +optional
	LabelSelector *metav1.LabelSelector `json:"labelSelector,omitempty"`
	// Exclude lists members to leave out.
	// +listType=set
	// +optional
	Exclude []string `json:"exclude,omitempty"`
}
