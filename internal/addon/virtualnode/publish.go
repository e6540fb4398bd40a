package virtualnode

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationapply "k8s.io/client-go/applyconfigurations/coordination/v1"
	metaapply "k8s.io/client-go/applyconfigurations/meta/v1"
	nodeutil "k8s.io/component-helpers/node/util"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

const (
	// A kubelet's.
	leaseSeconds  = 40
	renewInterval = 10 * time.Second
	// measureInterval keeps a busy member from becoming a stream of writes to the host.
	measureInterval = 3 * time.Second

	// templateKey holds what a Node was last given, to tell that from the labels and taints that others add.
	templateKey = "fleetlens.io/template"

	azureManagedKey = "kubernetes.azure.com/managed"
)

// assess says whether the Node can take pods, and measures its capacity if that can be known. It returns nil to
// leave things as they are, so that a start of the server does not make every Node NotReady.
func (n *node) assess(virtual *fleetv1alpha1.VirtualNode) *cause {
	m, lost := n.member()
	if lost != nil {
		return lost
	}
	if problem, settled := n.view.problem(m); problem != nil {
		if _, ours := n.hostNode(); ours && !settled {
			return nil
		}
		return problem
	}
	selector, err := metav1.LabelSelectorAsSelector(cmp.Or(virtual.Spec.NodeSelector, &metav1.LabelSelector{}))
	if err != nil {
		return causef(reasonInvalidSpec, "nodeSelector: %v", err)
	}
	if time.Since(n.measured) > measureInterval || n.measuredGeneration != virtual.Generation {
		nodes, pods := n.view.load()
		n.capacity = capacityOf(&virtual.Spec, selector, nodes, pods, n.boundPods())
		n.measured, n.measuredGeneration = time.Now(), virtual.Generation
	}
	return cmp.Or(refusesWrites(m), causef(reasonReady, "it offers the spare capacity of member %s", n.cluster))
}

// publish writes the Node, its Lease and the VirtualNode's status, as far as they have changed.
func (n *node) publish(ctx context.Context, virtual *fleetv1alpha1.VirtualNode, state *cause) error {
	current, ours := n.hostNode()
	if current != nil && !ours {
		return n.writeStatus(ctx, virtual, causef(reasonNameTaken, "the host has a Node named %s that is not this one's", n.name), nil)
	}
	var err error
	if ours {
		err = errors.Join(n.renewLease(ctx, current), n.updateNode(ctx, current, virtual, state))
	} else if state != nil {
		err = n.createNode(ctx, virtual, state)
	}
	if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) {
		return errors.Join(err, n.writeStatus(ctx, virtual, causef(reasonRefusedByHost, "the host answers: %v", err), n.capacity))
	}
	if err != nil || state == nil {
		return err
	}
	return n.writeStatus(ctx, virtual, state, n.capacity)
}

func (n *node) createNode(ctx context.Context, virtual *fleetv1alpha1.VirtualNode, state *cause) error {
	created := &corev1.Node{ObjectMeta: metav1.ObjectMeta{
		Name: n.name, Annotations: map[string]string{virtualNodeUIDKey: string(n.uid)},
		OwnerReferences: []metav1.OwnerReference{{
			APIVersion: fleetv1alpha1.SchemeGroupVersion.String(), Kind: "VirtualNode", Name: n.name, UID: n.uid, Controller: new(true),
		}},
	}}
	applyTemplate(created, virtual.Spec.Template)
	shelter(created, n.hostVersion)
	n.setNodeStatus(&created.Status, state)
	_, err := n.host.kube.CoreV1().Nodes().Create(ctx, created, metav1.CreateOptions{})
	n.renewed = time.Time{}
	return err
}

func (n *node) updateNode(ctx context.Context, current *corev1.Node, virtual *fleetv1alpha1.VirtualNode, state *cause) (err error) {
	nodes, next := n.host.kube.CoreV1().Nodes(), current.DeepCopy()
	applyTemplate(next, virtual.Spec.Template)
	shelter(next, n.hostVersion)
	if !equality.Semantic.DeepEqual(current, next) {
		if next, err = nodes.Update(ctx, next, metav1.UpdateOptions{}); err != nil {
			return err
		}
	}
	if state == nil {
		return nil
	}
	if n.setNodeStatus(&next.Status, state); !equality.Semantic.DeepEqual(current.Status, next.Status) {
		_, err = nodes.UpdateStatus(ctx, next, metav1.UpdateOptions{})
	}
	return err
}

// applyTemplate gives a Node a template's labels and taints, and takes away those of the template before.
func applyTemplate(node *corev1.Node, template fleetv1alpha1.VirtualNodeTemplate) {
	var before fleetv1alpha1.VirtualNodeTemplate
	_ = json.Unmarshal([]byte(node.Annotations[templateKey]), &before) // without it, nothing is taken away
	applied, _ := json.Marshal(template)
	node.Annotations[templateKey] = string(applied)

	maps.DeleteFunc(node.Labels, func(key, _ string) bool { _, given := before.Labels[key]; return given })
	for _, set := range []map[string]string{
		{corev1.LabelHostname: node.Name, corev1.LabelNodeExcludeBalancers: "true"}, template.Labels, {fleetv1alpha1.VirtualNodeKey: node.Name},
	} {
		for key, value := range set {
			metav1.SetMetaDataLabel(&node.ObjectMeta, key, value)
		}
	}

	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool {
		return indexTaint(before.Taints, t) >= 0 && indexTaint(template.Taints, t) < 0
	})
	for _, taint := range template.Taints {
		if at := indexTaint(node.Spec.Taints, taint); at >= 0 {
			node.Spec.Taints[at].Value = taint.Value
		} else {
			node.Spec.Taints = append(node.Spec.Taints, taint)
		}
	}
}

// shelter keeps a Node from the host's cloud controller, which deletes one that is not Ready if the cloud says that it
// has no such machine. Azure's passes over a Node with the label. Google's and others fail to read the providerID, and
// delete nothing after an error. EKS's fails in the same way without one, whereas the cluster autoscaler for AWS can stop
// at a providerID that it cannot read.
func shelter(node *corev1.Node, hostVersion string) {
	metav1.SetMetaDataLabel(&node.ObjectMeta, azureManagedKey, "false")
	// A providerID can be set only once. It ends with the UID, since a name could pass for a machine's.
	if node.Spec.ProviderID == "" && !strings.Contains(hostVersion, "-eks-") {
		node.Spec.ProviderID = "fleetlens://virtual-node/" + node.Annotations[virtualNodeUIDKey]
	}
}

// indexTaint goes by key and effect, which is what makes a Node's taints distinct.
func indexTaint(taints []corev1.Taint, like corev1.Taint) int {
	return slices.IndexFunc(taints, func(t corev1.Taint) bool { return t.MatchTaint(&like) })
}

func (n *node) setNodeStatus(status *corev1.NodeStatus, state *cause) {
	if n.capacity != nil {
		status.Capacity, status.Allocatable = n.capacity, n.capacity
	}
	if m, _ := n.member(); m != nil && m.Health().Version != nil {
		status.NodeInfo.KubeletVersion = m.Health().Version.GitVersion
	}
	setNodeCondition(status, corev1.NodeReady, corev1.ConditionStatus(readiness(state)), state)
	// The node lifecycle controller makes these Unknown while the server is away, and only a kubelet resets them.
	for _, pressure := range []corev1.NodeConditionType{corev1.NodeMemoryPressure, corev1.NodeDiskPressure, corev1.NodePIDPressure} {
		setNodeCondition(status, pressure, corev1.ConditionFalse, &cause{reason: "VirtualNode"})
	}
}

func readiness(state *cause) metav1.ConditionStatus {
	if state.reason == reasonReady {
		return metav1.ConditionTrue
	}
	return metav1.ConditionFalse
}

func setNodeCondition(status *corev1.NodeStatus, kind corev1.NodeConditionType, value corev1.ConditionStatus, why *cause) {
	now := metav1.Now()
	next := corev1.NodeCondition{Type: kind, Status: value, Reason: why.reason, Message: why.message, LastHeartbeatTime: now, LastTransitionTime: now}
	switch _, current := nodeutil.GetNodeCondition(status, kind); {
	case current == nil:
		status.Conditions = append(status.Conditions, next)
	case current.Status != value:
		*current = next
	default:
		current.Reason, current.Message = why.reason, why.message
	}
}

// renewLease goes on while the member is lost. The Lease says that someone keeps the Node's conditions true.
func (n *node) renewLease(ctx context.Context, owner *corev1.Node) error {
	if time.Since(n.renewed) < renewInterval {
		return nil
	}
	lease := coordinationapply.Lease(n.name, corev1.NamespaceNodeLease).
		WithOwnerReferences(metaapply.OwnerReference().WithAPIVersion("v1").WithKind("Node").WithName(n.name).WithUID(owner.UID)).
		WithSpec(coordinationapply.LeaseSpec().WithHolderIdentity(n.name).WithLeaseDurationSeconds(leaseSeconds).WithRenewTime(metav1.NowMicro()))
	_, err := n.host.kube.CoordinationV1().Leases(corev1.NamespaceNodeLease).Apply(ctx, lease, metav1.ApplyOptions{FieldManager: component, Force: true})
	if err == nil {
		n.renewed = time.Now()
	}
	return err
}

func (n *node) writeStatus(ctx context.Context, virtual *fleetv1alpha1.VirtualNode, state *cause, capacity corev1.ResourceList) error {
	next := virtual.DeepCopy()
	next.Status.Capacity = capacity
	meta.SetStatusCondition(&next.Status.Conditions, metav1.Condition{
		Type: fleetv1alpha1.ConditionReady, Status: readiness(state), Reason: state.reason, Message: state.message, ObservedGeneration: virtual.Generation,
	})
	if equality.Semantic.DeepEqual(virtual.Status, next.Status) {
		return nil
	}
	_, err := n.host.virtualNodes().UpdateStatus(ctx, next, metav1.UpdateOptions{})
	return err
}
