package virtualnode

import (
	"context"
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"fleetlens.io/fleetlens/internal/addon"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// finalizer keeps a VirtualNode until its pods have left the member.
const finalizer = fleetv1alpha1.VirtualNodeKey

func (n *node) setFinalizer(ctx context.Context, virtual *fleetv1alpha1.VirtualNode, wanted bool) error {
	if slices.Contains(virtual.Finalizers, finalizer) == wanted {
		return nil
	}
	finalizers := slices.DeleteFunc(slices.Clone(virtual.Finalizers), func(f string) bool { return f == finalizer })
	if wanted {
		finalizers = append(finalizers, finalizer)
	}
	patch, _ := json.Marshal(map[string]any{"metadata": map[string]any{"resourceVersion": virtual.ResourceVersion, "finalizers": finalizers}})
	_, err := n.host.virtualNodes().Patch(ctx, n.name, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}

// leave removes the Node last. Without it, the host's pod collector would fail pods that may still be running.
func (n *node) leave(ctx context.Context, virtual *fleetv1alpha1.VirtualNode) error {
	current, ours := n.hostNode()
	if waiting := n.remains(ctx); waiting != nil {
		if ours {
			return n.publish(ctx, virtual, waiting)
		}
		return n.writeStatus(ctx, virtual, waiting, nil)
	}
	if ours {
		err := n.host.kube.CoordinationV1().Leases(corev1.NamespaceNodeLease).Delete(ctx, n.name, metav1.DeleteOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		if err := n.host.kube.CoreV1().Nodes().Delete(ctx, n.name, *metav1.NewPreconditionDeleteOptions(string(current.UID))); err != nil {
			return err
		}
	}
	return n.setFinalizer(ctx, virtual, false)
}

// remains says what the workers have yet to clear away, or returns nil.
func (n *node) remains(ctx context.Context) *cause {
	m, lost := n.member()
	if m != nil && lost != nil {
		return causef(reasonDeleting, "its pods cannot be deleted while %s: if that is for good, remove the Cluster", lost)
	}
	waiting := causef(reasonDeleting, "its pods are being deleted in member %s", n.cluster)
	if n.registered() && slices.ContainsFunc(n.boundPods(), func(pod *corev1.Pod) bool { return !addon.Finished(pod) }) {
		return waiting
	}
	if m == nil {
		return nil
	}
	example := func(namespace, name string) *cause {
		return causef(reasonDeleting, "%s, such as %s/%s", waiting, namespace, name)
	}
	// The cache is asked first. A deletion can wait for days, and the list below has the member read all its pods.
	if problem, _ := n.view.problem(m); problem == nil {
		for _, key := range slices.SortedFunc(maps.Keys(n.view.copies), func(a, b types.NamespacedName) int { return strings.Compare(a.String(), b.String()) }) {
			if n.unwanted(n.view.cachedCopy(key), nil) {
				return example(key.Namespace, key.Name)
			}
		}
	}
	copies, err := listMetadata(ctx, m, "/api/v1/pods", url.Values{"labelSelector": {n.view.ours.String()}})
	if err != nil {
		return causef(reasonDeleting, "the pods of member %s cannot be read: %v", n.cluster, err)
	}
	for _, remote := range copies {
		if remote.Annotations[virtualNodeUIDKey] == string(n.uid) && remote.DeletionTimestamp == nil {
			return example(remote.Namespace, remote.Name)
		}
	}
	return nil
}
