// Package disruptive tests reads, writes, kubectl and identity while members, registries or the server change. The
// tests run one at a time, and each undoes its changes. make test-skew also runs the package on members and kubectl of
// other versions.
package disruptive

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
