//go:build node

package node

import (
	"testing"
)

func TestAMemberThatIsCutOffIsServedWithAWarningUntilItReturns(t *testing.T) {
	useSharedInstallation(t)
	namespace := member.NewNamespace(t)
	fleet.Await(t, "till-", "-n shop get pods")

	heal := shell.HideMember(t)
	member.Kubectl(t, "-n %s create service clusterip meanwhile --tcp=80", namespace)
	wantIn(t, fleet.Await(t, "Warning", "-n shop get pods 2>&1"), "eu-1", "till-")

	// The other direction is open, until it is cut too. The host answers plain HTTP with a 400.
	callHost := func(seconds int) string {
		return member.Kubectl(t, "-n shop exec deploy/till -- timeout %d wget -O- http://%s:6443 2>&1 || true", seconds, host.Address)
	}
	wantIn(t, callHost(30), "400 Bad Request")
	healCut := shell.CutMemberConnections(t)
	wantIn(t, callHost(30), "refused")
	healCut()
	thaw := shell.FreezeMemberConnections(t)
	wantIn(t, callHost(2), "exit code 143") // only this call waits in vain
	thaw()

	heal()
	fleet.Await(t, "meanwhile", "-n %s get services", namespace)
}
