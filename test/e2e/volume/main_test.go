//go:build !race

// Package volume tests the server's memory with much data, and that a greedy user or a slow member hurts no other.
// Under the race detector that would take many minutes, so the package is left out of such builds, and make test-volume runs it.
package volume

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
