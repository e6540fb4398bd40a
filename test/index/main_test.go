// Package index tests what registries with a backendStore do, against a real OpenSearch. The tests share one fleet,
// so each works in a namespace of its own and undoes its faults.
package index

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"

	"fleetlens.io/fleetlens/test/harness"
)

var (
	// fleet is a host, the members m1 and m2, and the server.
	fleet *harness.Fleet
	// admin may do anything, on the host and in every member.
	admin *harness.User
	store *harness.OpenSearch
	// worker indexes what the registry "indexed" selects, which is ConfigMaps, and what tests add.
	worker *harness.Worker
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
	if fleet, err = harness.Start(ctx, harness.Options{Members: 2}); err != nil {
		return err
	}
	if err = configureFleet(ctx); err == nil && m.Run() != 0 {
		err = errors.New("tests failed")
	}
	if worker != nil {
		err = errors.Join(err, worker.Stop())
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
	if store, err = fleet.StartOpenSearch(ctx, harness.OpenSearchOptions{}); err != nil {
		return err
	}
	if err := store.CreateRegistry(ctx, "indexed", harness.Kinds("v1", "ConfigMap")...); err != nil {
		return err
	}
	return startSharedWorker(ctx)
}

func startSharedWorker(ctx context.Context) (err error) {
	worker, err = fleet.StartWorker(ctx, "--shards=2")
	return err
}
