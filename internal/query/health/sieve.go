package health

import (
	"context"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/object/rawjson"
	"fleetlens.io/fleetlens/internal/query/snapshot"
)

// Sieve says which of a cluster's pods Judge has to be given, for a store from which each is costly to get. Those are
// the pods that are neither Steady nor Succeeded, the pods that are being deleted, and those named here. The rest pass
// through, and may be given as snapshot.Counted. To hold back more changes no verdict.
type Sieve struct {
	// A steady pod is held back if it has restarted at or after RestartedSince, or is on one of Nodes.
	RestartedSince time.Time
	Nodes          []string
	// Any pod is held back if it is in one of Namespaces, and was created at or after CreatedSince.
	Namespaces   []string
	CreatedSince time.Time
	// Selectors are those of the Services, and none is empty. A steady pod that passes, and that one of them matches,
	// needs a stand-in.
	Selectors []labels.Set
}

// BackendProjection is all that the judgement of a Service reads of a steady pod, and so what its stand-in must have.
// Indexes store it, so it must not be changed.
var BackendProjection = rawjson.NewProjection("metadata.namespace", "metadata.labels", "spec.containers[].ports[].name", "spec.initContainers[].ports[].name")

// SieveOf returns the sieve of a cluster that has all its objects but the pods, and knows what time those are from.
func SieveOf(ctx context.Context, c *snapshot.Cluster) *Sieve {
	const claims = "PersistentVolumeClaim"
	j := &judge{Cluster: c, problems: map[*cache.Entry]*problem{}, now: c.TimeOf("Node")}
	j.each(ctx, "Node", judgeNode)
	s := &Sieve{RestartedSince: SettledBefore(c.TimeOf("Pod")), Nodes: slices.Sorted(maps.Keys(j.deadNodes())), CreatedSince: c.TimeOf(claims).Add(-grace)}
	for claim := range c.Each(claims, "") {
		if claim.Get("status.phase").Str == "Pending" && hasSelectedNode(claim) {
			s.Namespaces = append(s.Namespaces, claim.Namespace())
		}
	}
	s.Namespaces = slices.Compact(s.Namespaces)
	for service := range c.Each("Service", "") {
		if hasSelector(service) {
			s.Selectors = append(s.Selectors, stringMap(service.Get("spec.selector")))
		}
	}
	return s
}
