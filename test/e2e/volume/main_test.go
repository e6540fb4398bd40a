//go:build !race

// Package volume tests the server's memory with much data. Under the race detector the server would take minutes to
// read that much, so the package is left out of such builds, and make test-volume runs it.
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
