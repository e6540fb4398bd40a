// Package index tests what registries with a backendStore do, against a real OpenSearch. The tests share one fleet,
// so each works in a namespace of its own and undoes its faults.
package index

import (
	"context"
	"testing"

	"golang.org/x/sync/errgroup"

	"fleetlens.io/fleetlens/test/harness"
)

var (
	// fleet is a host, the members m1 and m2, and the server.
	fleet *harness.Fleet
	// admin may do anything, on the host and in every member.
	admin *harness.User
	store *harness.OpenSearch
)

func TestMain(m *testing.M) {
	harness.RunSuite(m, harness.Options{Members: 2, NoServer: true}, configureFleet)
}

// configureFleet starts OpenSearch while the server is being linked, which takes one core.
func configureFleet(ctx context.Context, started *harness.Fleet) error {
	fleet = started
	var group errgroup.Group
	group.Go(func() (err error) {
		store, err = fleet.StartOpenSearch(ctx, harness.OpenSearchOptions{})
		return err
	})
	group.Go(func() (err error) {
		if admin, err = fleet.Admin(ctx, "admin"); err != nil {
			return err
		}
		return fleet.Server.Start(ctx)
	})
	return group.Wait()
}
