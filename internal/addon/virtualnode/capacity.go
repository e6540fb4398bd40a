package virtualnode

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	quota "k8s.io/apiserver/pkg/quota/v1"
	nodeutil "k8s.io/component-helpers/node/util"
	resourcehelper "k8s.io/component-helpers/resource"

	"fleetlens.io/fleetlens/internal/addon"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// memberNode is what capacity needs of a member's node.
type memberNode struct {
	name        string
	labels      labels.Set
	taints      []corev1.Taint
	schedulable bool
	allocatable corev1.ResourceList
}

func digestNode(node *corev1.Node) memberNode {
	_, ready := nodeutil.GetNodeCondition(&node.Status, corev1.NodeReady)
	return memberNode{
		name: node.Name, labels: node.Labels, taints: node.Spec.Taints, allocatable: node.Status.Allocatable,
		schedulable: ready != nil && ready.Status == corev1.ConditionTrue && !node.Spec.Unschedulable,
	}
}

// takesPods reports whether the member's scheduler could put a copy on the node.
func (n memberNode) takesPods(selector labels.Selector, template []corev1.Taint) bool {
	return n.schedulable && selector.Matches(n.labels) && !slices.ContainsFunc(n.taints, func(taint corev1.Taint) bool {
		return taint.Effect != corev1.TaintEffectPreferNoSchedule && !slices.ContainsFunc(passedOn(template), func(t corev1.Taint) bool {
			return t.MatchTaint(&taint) && t.Value == taint.Value
		})
	})
}

// passedOn returns the taints of a template that stand for those of the member's nodes. A member that is a host
// too has virtual nodes of its own, which are never used.
func passedOn(template []corev1.Taint) []corev1.Taint {
	return slices.DeleteFunc(slices.Clone(template), func(t corev1.Taint) bool { return t.Key == fleetv1alpha1.VirtualNodeKey })
}

// memberPod is what capacity needs of a member's pod. It is zero for one that takes no room on a node.
type memberPod struct {
	node     string
	original types.UID
	requests corev1.ResourceList
}

func digestPod(pod *corev1.Pod) memberPod {
	if pod.Spec.NodeName == "" || addon.Finished(pod) {
		return memberPod{}
	}
	return memberPod{node: pod.Spec.NodeName, original: types.UID(pod.Annotations[hostPodUIDKey]), requests: requests(pod)}
}

func requests(pod *corev1.Pod) corev1.ResourceList {
	list := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{UseStatusResources: true})
	list[corev1.ResourcePods] = *resource.NewQuantity(1, resource.DecimalSI)
	return list
}

// capacityOf returns a virtual Node's capacity. The host's scheduler takes from it the requests of the pods that are
// bound to the Node, so those are put back if the member has counted them already, or if they will never run.
func capacityOf(spec *fleetv1alpha1.VirtualNodeSpec, selector labels.Selector, nodes []memberNode, pods []memberPod, bound []*corev1.Pod) corev1.ResourceList {
	used, placed := map[string]corev1.ResourceList{}, map[types.UID]bool{}
	for _, pod := range pods {
		used[pod.node], placed[pod.original] = quota.Add(used[pod.node], pod.requests), true
	}
	total := corev1.ResourceList{corev1.ResourceCPU: {}, corev1.ResourceMemory: {}, corev1.ResourcePods: {}}
	for _, node := range nodes {
		if node.takesPods(selector, spec.Template.Taints) {
			free := quota.SubtractWithNonNegativeResult(node.allocatable, used[node.name])
			if !free.Pods().IsZero() {
				total = quota.Add(total, quota.Mask(free, quota.ResourceNames(node.allocatable)))
			}
		}
	}
	var idle corev1.ResourceList
	for _, pod := range bound {
		switch {
		case addon.Finished(pod):
		case placed[pod.UID]:
			total = quota.Add(total, requests(pod))
		case parked(pod):
			idle = quota.Add(idle, requests(pod))
		}
	}
	for name, limit := range spec.Limits {
		if amount, offered := total[name]; offered && amount.Cmp(limit) > 0 {
			total[name] = limit
		}
	}
	return quota.Add(total, idle)
}
