// Package e2e tests the real server, behind a real aggregator, with real kubectl and client-go. The tests share one
// fleet, so each works in a namespace of its own and undoes its faults.
package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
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
	if err := runSuite(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runSuite(m *testing.M) error {
	ctx := context.Background()
	var err error
	if fleet, err = harness.Start(ctx, harness.Options{}); err != nil {
		return err
	}
	if err = configureFleet(ctx); err == nil && m.Run() != 0 {
		err = errors.New("tests failed")
	}
	if err != nil {
		fleet.KeepLogs()
		err = fmt.Errorf("%w\nlogs are in %s", err, fleet.Dir)
	}
	return errors.Join(err, fleet.Close())
}

func configureFleet(ctx context.Context) error {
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
