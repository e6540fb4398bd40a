// Package api tests reads, writes, kubectl and identity on a fleet that stays whole. Every test is parallel and keeps to
// a namespace of its own. make test-skew also runs the package on members and kubectl of other versions.
package api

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
