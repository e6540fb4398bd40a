// Package sample is a fleet's worth of workload, in two forms. Play runs it with real controllers and gives it a past,
// for the demo and for tests of an incident. Fill writes a still picture of it, for tests that only look.
package sample

import (
	"context"
	"slices"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	"fleetlens.io/fleetlens/test/harness"
)

// Members is the number of members that the sample has a workload for.
const Members = len(sites)

// join joins the members with their sites' labels, and waits until they are cached. The common kinds are cached from the
// start, and any other on demand.
func join(ctx context.Context, fleet *harness.Fleet) error {
	for i, member := range fleet.Members {
		if err := member.Join(ctx, harness.WithLabels(map[string]string{"env": sites[i].env, "region": sites[i].region})); err != nil {
			return err
		}
	}
	err := fleet.Host.CreateRegistry(ctx, "demo", slices.Concat(
		harness.Kinds("v1", "Pod", "Node", "Namespace", "Service", "Endpoints", "Event", "ConfigMap"),
		harness.Kinds("apps/v1", "Deployment", "ReplicaSet", "DaemonSet"),
		harness.Kinds("discovery.k8s.io/v1", "EndpointSlice"),
		harness.Kinds("demo.fleetlens.io/v1", "Database"),
		[]fleetv1alpha1.ResourceSelector{{APIVersion: fleetv1alpha1.Wildcard, Kind: fleetv1alpha1.Wildcard, OnDemand: true}},
	)...)
	if err != nil {
		return err
	}
	if err := fleet.WaitRegistry(ctx, "demo"); err != nil {
		return err
	}
	return fleet.WaitSynced(ctx)
}
