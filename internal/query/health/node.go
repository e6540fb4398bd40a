package health

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"fleetlens.io/fleetlens/internal/query/snapshot"
)

const nodeNotReady = "NotReady"

var (
	// joining is what a kubelet says until the node's own daemons have started.
	joining = regexp.MustCompile(`(?i)network (plugin )?(is )?not ready|cni|CSINode|runtime status check may not have completed`)
	// leavingTaints are set by autoscalers on a node that they are removing.
	leavingTaints = []string{"ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted", "karpenter.sh/disruption"}
	// nodeFaults are conditions that are bad when true, besides pressure. All but the first are node-problem-detector's.
	nodeFaults = []string{"NetworkUnavailable", "KernelDeadlock", "ReadonlyFilesystem", "CorruptDockerOverlay2", "FrequentKubeletRestart", "FrequentContainerdRestart"}
)

func judgeNode(j *judge, node *snapshot.Object) *problem {
	readiness, isNew := node.Condition("Ready"), !j.isOlder(node.Created(), grace)
	if !readiness.Is("True") {
		isLeaving := false
		for _, key := range node.Get("spec.taints.#.key").Array() {
			isLeaving = isLeaving || slices.Contains(leavingTaints, key.Str)
		}
		if isNew && (!readiness.Exists() || joining.MatchString(readiness.Message())) || isLeaving && !j.isOlder(readiness.Since(), grace) {
			return nil
		}
		return &problem{since: readiness.Since(), reason: nodeNotReady, cause: cmp.Or(readiness.Message(), "its kubelet has not said that it is ready")}
	}
	for _, item := range node.Get(`status.conditions.#(status=="True")#`).Array() {
		c, name := snapshot.Condition{Result: item}, item.Get("type").Str
		p := &problem{severity: warning, since: c.Since(), reason: name, cause: cmp.Or(c.Message(), name)}
		switch {
		case name == "NetworkUnavailable" && isNew && c.Reason() == "NoRouteCreated":
		case name == "NetworkUnavailable":
			p.severity = critical
			return p
		case isNodeFault(name):
			return p
		}
	}
	return nil
}

func isNodeFault(condition string) bool {
	return strings.HasSuffix(condition, "Pressure") || slices.Contains(nodeFaults, condition)
}
