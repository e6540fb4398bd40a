// Package e2e tests the real server, behind a real aggregator, with real kubectl and client-go. The tests share one
// fleet, so each works in a namespace of its own and undoes its faults.
package e2e

import (
	"context"
	"slices"
	"testing"

	"fleetlens.io/fleetlens/test/harness"
)

var (
	// fleet is a host, the members m1, m2 and m3, and the server.
	fleet *harness.Fleet
	// admin may do anything, on the host and in every member.
	admin *harness.User
)

func TestMain(m *testing.M) {
	harness.RunSuite(m, harness.Options{}, configureFleet)
}

func configureFleet(ctx context.Context, started *harness.Fleet) error {
	fleet = started
	var err error
	if admin, err = fleet.Admin(ctx, "admin"); err != nil {
		return err
	}
	err = fleet.Host.CreateRegistry(ctx, "default", slices.Concat(
		harness.Kinds("v1", "Pod", "Node", "Namespace", "Service", "Endpoints", "Event"),
		harness.Kinds("discovery.k8s.io/v1", "EndpointSlice"),
		harness.Kinds("apps/v1", "Deployment", "ReplicaSet", "DaemonSet"),
		harness.Kinds("batch/v1", "Job"),
		harness.Kinds("rbac.authorization.k8s.io/v1", "RoleBinding"),
	)...)
	if err != nil {
		return err
	}
	if err := fleet.WaitRegistry(ctx, "default"); err != nil {
		return err
	}
	return fleet.WaitSynced(ctx)
}
