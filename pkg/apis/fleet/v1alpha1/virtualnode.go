package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// VirtualNodeKey is the key of a virtual Node's NoSchedule taint. It is also a label, with the VirtualNode's name,
// on that Node and on the pods that it runs in its member.
const VirtualNodeKey = "fleetlens.io/virtual-node"

// PodDelegated is a condition of a pod on a virtual Node. It is True once the member has the pod, False while the
// pod is held back or when it was given up, and Unknown while the member that has it is lost.
const PodDelegated corev1.PodConditionType = "fleetlens.io/Delegated"

// +genclient
// +genclient:nonNamespaced
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=fleetlens
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Cluster",type=string,JSONPath=`.spec.cluster`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="CPU",type=string,JSONPath=`.status.capacity.cpu`
// +kubebuilder:printcolumn:name="Memory",type=string,JSONPath=`.status.capacity.memory`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="self.metadata.name.matches('^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$')",message="the name must be a DNS label: at most 63 lower-case letters, digits and hyphens"

// VirtualNode offers a member's spare capacity to the host's scheduler, as a Node of the same name.
type VirtualNode struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec says whose capacity is offered, how much of it, and to whom.
	Spec VirtualNodeSpec `json:"spec"`
	// Status says whether the Node takes pods.
	// +optional
	Status VirtualNodeStatus `json:"status,omitempty"`
}

// VirtualNodeSpec says whose capacity is offered, how much of it, and to whom.
type VirtualNodeSpec struct {
	// Cluster names the member. It cannot change.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot change: make another VirtualNode"
	Cluster string `json:"cluster"`
	// Namespaces are the host's namespaces whose pods may run here. Each runs in the member's namespace of that name.
	// +listType=set
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=256
	Namespaces []string `json:"namespaces"`
	// NodeSelector picks the member's nodes that are counted, and that the pods run on. Absent picks all.
	// +optional
	NodeSelector *metav1.LabelSelector `json:"nodeSelector,omitempty"`
	// Limits caps the Node's capacity. A resource that is not named has no cap.
	// +kubebuilder:validation:MaxProperties=64
	// +optional
	Limits corev1.ResourceList `json:"limits,omitempty"`
	// PendingTimeout is how long after it was bound a pod fails, unless the member has started it. The server's
	// default is 5m unless it is told otherwise.
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s')",message="must be a duration of at least 1s, such as 5m"
	// +optional
	PendingTimeout *metav1.Duration `json:"pendingTimeout,omitempty"`
	// Template is what the Node is given.
	// +optional
	Template VirtualNodeTemplate `json:"template,omitempty"`
}

// VirtualNodeTemplate is the labels and taints of a virtual Node.
type VirtualNodeTemplate struct {
	// Labels always include fleetlens.io/cluster.
	// +kubebuilder:validation:MaxProperties=64
	// +optional
	Labels map[string]string `json:"labels,omitempty"`
	// Taints always include fleetlens.io/virtual-node:NoSchedule. A tainted node of the member is used only if its
	// taints are here too.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	// +optional
	Taints []corev1.Taint `json:"taints,omitempty"`
}

// VirtualNodeStatus says whether a virtual Node takes pods.
type VirtualNodeStatus struct {
	// Conditions holds Ready.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Capacity is the Node's.
	// +optional
	Capacity corev1.ResourceList `json:"capacity,omitempty"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:object:root=true

// VirtualNodeList is a list of VirtualNodes.
type VirtualNodeList struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`

	// Items are the VirtualNodes.
	Items []VirtualNode `json:"items"`
}
