package podplugin

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// addressAnnotation has HOST:PORT for each port that the pod asks for, in that order, with commas between.
const addressAnnotation = "fleetlens.io/address"

// node is what is kept of one.
type node struct {
	name, address string
}

// trimNode picks the address that is most likely to be reached from outside.
func trimNode(n *corev1.Node) (node, bool) {
	for _, kind := range []corev1.NodeAddressType{corev1.NodeExternalIP, corev1.NodeExternalDNS, corev1.NodeInternalIP, corev1.NodeInternalDNS, corev1.NodeHostName} {
		for _, address := range n.Status.Addresses {
			if address.Type == kind && address.Address != "" {
				return node{n.Name, address.Address}, true
			}
		}
	}
	return node{}, false
}

// publish gives a pod labels, and the address of some ports of its node. Until it has a node with an address, it has
// none either.
func (c *cluster) publish(ctx context.Context, pod *corev1.Pod, ports []int32, labels map[string]string) error {
	var addresses []string
	if pod.Spec.NodeName != "" {
		if err := c.nodes.await(ctx); err != nil {
			return err
		}
		if nodes := c.nodes.in(pod.Spec.NodeName); len(nodes) > 0 {
			for _, port := range ports {
				addresses = append(addresses, net.JoinHostPort(nodes[0].address, strconv.Itoa(int(port))))
			}
		}
	}
	// By now the pod may have lost its label. The watch would not show this write, and so nothing would withdraw it.
	return c.mark(ctx, pod, pod.ResourceVersion, labels, map[string]string{addressAnnotation: strings.Join(addresses, ",")})
}

// withdraw undoes publish, unless the pod is on its way out.
func (c *cluster) withdraw(ctx context.Context, pod *corev1.Pod) error {
	if pod.DeletionTimestamp != nil {
		return nil
	}
	return c.mark(ctx, pod, "", map[string]string{podLabel: ""}, map[string]string{addressAnnotation: ""})
}

// mark sets a pod's labels and annotations, and removes those that are given as empty. With a version, it is a
// conflict if the pod has another.
func (c *cluster) mark(ctx context.Context, pod *corev1.Pod, version string, labels, annotations map[string]string) error {
	metadata := map[string]any{}
	compare := func(field string, has, wants map[string]string) {
		changes := map[string]any{}
		for key, value := range wants {
			switch value {
			case has[key]:
			case "":
				changes[key], metadata[field] = nil, changes
			default:
				changes[key], metadata[field] = value, changes
			}
		}
	}
	compare("labels", pod.Labels, labels)
	compare("annotations", pod.Annotations, annotations)
	if len(metadata) == 0 {
		return nil
	}
	metadata["uid"] = pod.UID // which cannot change, so a later pod of this name refuses the patch
	if version != "" {
		metadata["resourceVersion"] = version
	}
	patch, err := json.Marshal(map[string]any{"metadata": metadata})
	if err != nil {
		return err
	}
	_, err = c.writer.Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	cause, _ := apierrors.StatusCause(err, metav1.CauseTypeFieldValueInvalid)
	if err == nil || apierrors.IsNotFound(err) || cause.Field == "metadata.uid" {
		return nil
	}
	return fmt.Errorf("setting %s: %w", addressAnnotation, err)
}
