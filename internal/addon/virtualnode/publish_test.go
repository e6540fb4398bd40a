package virtualnode

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestANodeIsShelteredFromItsHostsCloud(t *testing.T) {
	for _, c := range []struct{ hostVersion, before, want string }{
		{"v1.33.4-gke.1245000", "", "fleetlens://virtual-node/u"},
		{"v1.33.2", "", "fleetlens://virtual-node/u"},
		{"v1.33.2", "other://set-by-hand", "other://set-by-hand"},
		{"v1.33.5-eks-113cf36", "", ""},
	} {
		node := from[corev1.Node](t, `metadata: {name: i-spare, annotations: {fleetlens.io/virtual-node-uid: u}}`)
		node.Spec.ProviderID = c.before
		shelter(node, c.hostVersion)
		if node.Spec.ProviderID != c.want || node.Labels["kubernetes.azure.com/managed"] != "false" {
			t.Errorf("on %s, the Node has the providerID %q and the labels %v; want %q", c.hostVersion, node.Spec.ProviderID, node.Labels, c.want)
		}
	}
}
