package doctor

import (
	"context"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// MemberIDAnnotation is where join notes the UID of a member's kube-system, which tells the cluster whatever its address.
const MemberIDAnnotation = "fleetlens.io/kube-system-uid"

// Identify returns the UID of a cluster's kube-system.
func Identify(ctx context.Context, kube kubernetes.Interface) (string, error) {
	namespace, err := kube.CoreV1().Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	return string(namespace.UID), nil
}

// IsSameCluster reports whether two Clusters lead to one: by what join has noted of both, or else by their route.
func IsSameCluster(a, b *fleetv1alpha1.Cluster) bool {
	if one, other := a.Annotations[MemberIDAnnotation], b.Annotations[MemberIDAnnotation]; one != "" && other != "" {
		return one == other
	}
	route := func(c *fleetv1alpha1.Cluster) [3]string {
		return [3]string{strings.TrimRight(c.Spec.APIEndpoint, "/"), c.Spec.TLSServerName, c.Spec.ProxyURL}
	}
	return a.Spec.APIEndpoint != "" && route(a) == route(b) // a member with an agent has none
}

// checkTwins notes the examined members that are one cluster with another.
func (e *examination) checkTwins() (findings []Finding) {
	for i, cluster := range e.clusters {
		for _, other := range e.clusters[i+1:] {
			if IsSameCluster(&cluster, &other) && (e.examines(cluster.Name) || e.examines(other.Name)) {
				finding := note("%s and %s look like one cluster, whose objects are then all there twice", cluster.Name, other.Name)
				finding.Link, finding.Fix = "members", "Unless one is a copy made from the other's backup, run fleetlens unjoin for one of "+cluster.Name+" and "+other.Name+"."
				findings = append(findings, finding)
			}
		}
	}
	return findings
}
