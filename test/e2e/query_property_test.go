package e2e

import (
	"testing"

	"fleetlens.io/fleetlens/test/querytest"
)

func TestQueryAgreesWithTheMembersOwnLists(t *testing.T) {
	querytest.CheckAgainstMembers(t, fleet, admin, 100)
}
