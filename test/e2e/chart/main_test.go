// Package chart tests the Helm chart and what it sets up: an installation, replicas, their history, pod plugins and
// virtual nodes. The tests that change the fleet run one at a time, and each undoes its changes.
package chart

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
