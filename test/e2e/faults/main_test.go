// Package faults tests the server under faults, load and limits, and the commands and policies whose tests disturb a
// fleet. The tests run one at a time, and each undoes its changes.
package faults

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
