// Package commands tests the commands of fleetlens, the queries and node patches behind them, the CRDs and the
// harness's kubelet, on a fleet that stays whole. Every test is parallel and keeps to objects of its own.
package commands

import (
	"testing"

	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

var (
	fleet *harness.Fleet
	admin *harness.User
)

func TestMain(m *testing.M) {
	fixture.Main(m, func(f *harness.Fleet, u *harness.User) { fleet, admin = f, u })
}
