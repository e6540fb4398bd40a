// Package sample is the workload that the demo shows and the dashboard's tests look at.
package sample

import (
	"context"
	"fmt"
	"slices"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	"fleetlens.io/fleetlens/test/harness"
)

// Members is the number of members that Fill needs.
const Members = len(sites)

// Fill gives members that have not joined their workload, joins them, and waits until it is cached. It returns
// the logs of the healthy pods.
func Fill(ctx context.Context, fleet *harness.Fleet) ([]*harness.Log, error) {
	return fill(ctx, fleet, sites[:])
}

func fill(ctx context.Context, fleet *harness.Fleet, sites []site) ([]*harness.Log, error) {
	var logs []*harness.Log
	for i, member := range fleet.Members {
		busy, err := populate(ctx, member, sites[i])
		if err != nil {
			return nil, fmt.Errorf("populating %s: %w", member.Name, err)
		}
		logs = append(logs, busy...)
		if err := member.Join(ctx, harness.WithLabels(map[string]string{"env": sites[i].env, "region": sites[i].region})); err != nil {
			return nil, err
		}
	}
	return logs, register(ctx, fleet)
}

// register caches the common kinds from the start, and any other on demand.
func register(ctx context.Context, fleet *harness.Fleet) error {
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
