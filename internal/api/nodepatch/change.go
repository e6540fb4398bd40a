// Package nodepatch serves the nodepatches resource, which changes nodes across the fleet. It reaches members only
// as the caller.
package nodepatch

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"fleetlens.io/fleetlens/internal/object/quantity"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// object is a JSON object: a merge patch, or a part of one.
type object = map[string]any

// removes reads a key of a change.
func removes(key string) (bare string, removal bool) { return strings.CutPrefix(key, "-") }

// mainPatch returns the merge patch that makes a node's metadata and spec as asked. It is empty if they already are.
func mainPatch(node *corev1.Node, spec *searchv1alpha1.NodePatchSpec) object {
	same := func(a, b string) bool { return a == b }
	metadata, nodeSpec := object{}, object{}
	setUnlessEmpty(metadata, "labels", mapPatch(node.Labels, spec.Labels, same))
	setUnlessEmpty(metadata, "annotations", mapPatch(node.Annotations, spec.Annotations, same))
	if taints, changed := changeTaints(node.Spec.Taints, spec.Taints); changed {
		nodeSpec["taints"] = taints
	}
	if spec.Unschedulable != nil && *spec.Unschedulable != node.Spec.Unschedulable {
		nodeSpec["unschedulable"] = *spec.Unschedulable
	}
	patch := object{}
	setUnlessEmpty(patch, "metadata", metadata)
	setUnlessEmpty(patch, "spec", nodeSpec)
	return patch
}

// statusPatch is mainPatch for the capacity. The kubelet works out what is allocatable.
func statusPatch(node *corev1.Node, spec *searchv1alpha1.NodePatchSpec) object {
	capacity := map[string]resource.Quantity{}
	for name, amount := range spec.Capacity {
		capacity[name], _ = quantity.Parse(amount.String()) // only a removal's may be invalid
	}
	status, patch := object{}, object{}
	setUnlessEmpty(status, "capacity", mapPatch(node.Status.Capacity, capacity, func(a, b resource.Quantity) bool { return a.Cmp(b) == 0 }))
	setUnlessEmpty(patch, "status", status)
	return patch
}

func setUnlessEmpty(parent object, key string, child object) {
	if len(child) > 0 {
		parent[key] = child
	}
}

func mapPatch[K ~string, V any](have map[K]V, changes map[string]V, same func(a, b V) bool) object {
	patch := object{}
	for key, value := range changes {
		key, removal := removes(key)
		switch old, present := have[K(key)]; {
		case removal && present:
			patch[key] = nil
		case !removal && (!present || !same(old, value)):
			patch[key] = value
		}
	}
	return patch
}

// changeTaints returns the whole list, since that is the only way to patch it. Others' taints keep their places.
func changeTaints(taints []corev1.Taint, changes []searchv1alpha1.NodeTaint) (_ []corev1.Taint, changed bool) {
	taints = slices.Clone(taints)
	for _, change := range changes {
		key, removal := removes(change.Key)
		matches := func(t corev1.Taint) bool { return t.Key == key && (change.Effect == "" || t.Effect == change.Effect) }
		switch at := slices.IndexFunc(taints, matches); {
		case removal && at >= 0:
			taints, changed = slices.DeleteFunc(taints, matches), true
		case removal:
		case at < 0:
			taints, changed = append(taints, corev1.Taint{Key: key, Value: change.Value, Effect: change.Effect}), true
		case taints[at].Value != change.Value:
			taints[at].Value, changed = change.Value, true
		}
	}
	return taints, changed
}
