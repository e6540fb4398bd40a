package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// +genclient
// +genclient:nonNamespaced
// +genclient:onlyVerbs=create
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// NodePatch changes nodes in many members at once, as the caller. It is never stored: the reply holds the outcome
// for each node.
type NodePatch struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec says which nodes to change, and how.
	Spec NodePatchSpec `json:"spec"`
	// Status is filled in by the server.
	// +optional
	Status NodePatchStatus `json:"status,omitempty"`
}

// NodePatchSpec says which nodes to change, and how. In every change, a key written "-KEY" removes KEY.
type NodePatchSpec struct {
	// Scope is one that the caller may write through. The default is all.
	// +optional
	Scope string `json:"scope,omitempty"`
	// TargetCluster narrows the scope's members. Empty picks all.
	// +optional
	TargetCluster fleetv1alpha1.ClusterSelector `json:"targetCluster,omitempty"`
	// NodeSelector picks nodes by their labels. An empty one picks all. With Nodes, it skips those that do not match.
	// +optional
	NodeSelector *metav1.LabelSelector `json:"nodeSelector,omitempty"`
	// Nodes names the nodes one by one.
	// +listType=atomic
	// +optional
	Nodes []NodeReference `json:"nodes,omitempty"`

	// Labels are set, or removed.
	// +optional
	Labels map[string]string `json:"labels,omitempty"`
	// Annotations are set, or removed.
	// +optional
	Annotations map[string]string `json:"annotations,omitempty"`
	// Taints are set, or removed. A new value replaces the old one of that key and effect.
	// +listType=atomic
	// +optional
	Taints []NodeTaint `json:"taints,omitempty"`
	// Unschedulable cordons or uncordons the nodes.
	// +optional
	Unschedulable *bool `json:"unschedulable,omitempty"`
	// Capacity sets, or removes, extended resources in the nodes' status. A value is a whole quantity, such as 2 or 1Gi.
	// +optional
	Capacity map[string]intstr.IntOrString `json:"capacity,omitempty"`

	// MaxNodes refuses the whole patch if more nodes than this are picked. The default is 100.
	// +optional
	MaxNodes int32 `json:"maxNodes,omitempty"`
}

// NodeReference names one member's node.
type NodeReference struct {
	// Cluster is the member's name.
	Cluster string `json:"cluster"`
	// Name is the node's name in the member.
	Name string `json:"name"`
	// UID, if set, skips a node of that name that has another.
	// +optional
	UID types.UID `json:"uid,omitempty"`
}

// NodeTaint is a taint to set or to remove.
type NodeTaint struct {
	// Key is the taint's key, or "-" and the key to remove it.
	Key string `json:"key"`
	// Value is the taint's value. A removal has none.
	// +optional
	Value string `json:"value,omitempty"`
	// Effect is needed to set a taint. A removal without one removes every effect.
	// +optional
	Effect corev1.TaintEffect `json:"effect,omitempty"`
}

// NodePatchStatus is what became of each node.
type NodePatchStatus struct {
	// Results has an entry for each node, by cluster and name, and one without a name for each member whose nodes
	// could not be listed.
	// +listType=atomic
	// +optional
	Results []NodeResult `json:"results,omitempty"`
}

// NodeResult is what became of one node.
type NodeResult struct {
	// Cluster is the member's name.
	Cluster string `json:"cluster"`
	// Name is the node's name in the member.
	// +optional
	Name string `json:"name,omitempty"`
	// UID is the node's, if it is known.
	// +optional
	UID types.UID `json:"uid,omitempty"`
	// Outcome is Patched, Unchanged, Skipped, Partial, Failed, Unknown or NotAttempted.
	Outcome NodeOutcome `json:"outcome"`
	// Message says why, unless the node was patched or unchanged.
	// +optional
	Message string `json:"message,omitempty"`
}

// NodeOutcome is how the patch of one node ended.
type NodeOutcome string

const (
	// NodePatched means that the node was changed as asked.
	NodePatched NodeOutcome = "Patched"
	// NodeUnchanged means that it already was as asked.
	NodeUnchanged NodeOutcome = "Unchanged"
	// NodeSkipped means that it is gone, has another UID, or no longer matches the selector.
	NodeSkipped NodeOutcome = "Skipped"
	// NodePartial means that some of the changes were made, and others not.
	NodePartial NodeOutcome = "Partial"
	// NodeFailed means that nothing was changed.
	NodeFailed NodeOutcome = "Failed"
	// NodeUnknown means that a write was sent and not answered.
	NodeUnknown NodeOutcome = "Unknown"
	// NodeNotAttempted means that the time was up, or the member lost, before the node's turn.
	NodeNotAttempted NodeOutcome = "NotAttempted"
)
