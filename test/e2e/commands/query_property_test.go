package commands

import (
	"testing"

	"fleetlens.io/fleetlens/test/querytest"
)

func TestQueryAgreesWithTheMembersOwnLists(t *testing.T) {
	t.Parallel()
	querytest.CheckAgainstMembers(t, fleet, admin, 100)
}
