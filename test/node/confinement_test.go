//go:build node

package node

import (
	"fmt"
	"strings"
	"testing"

	"fleetlens.io/fleetlens/test/node/lab"
)

// Every test on the shared installation runs under these bounds. This one shows that the bounds are real.
func TestTheServersRunRestrictedAsAnyUserWithinAMemoryLimit(t *testing.T) {
	t.Parallel()
	useSharedInstallation(t)
	wantIn(t, host.Kubectl(t, "-n fleetlens-system run unrestricted --image=%s --dry-run=server 2>&1 || true", lab.Busybox), `violates PodSecurity "restricted`)

	for _, pod := range servers(t) {
		process := host.Process(t, pod.Namespace, pod.Name)
		status := strings.Join(strings.Fields(shell.Must(t, "cat %s/status", process)), " ")
		wantIn(t, status, "Name: fleetlens", fmt.Sprint("Uid: ", arbitraryUser), "Gid: 0", "CapBnd: 0000000000000000", "NoNewPrivs: 1", "Seccomp: 2")
		// The server finds the limit in its cgroup, and has the garbage collector stay a tenth below it.
		wantIn(t, host.Kubectl(t, "-n fleetlens-system logs %s", pod.Name), fmt.Sprintf(`"Keeping within a memory limit" bytes=%d`, memoryLimit*9/10))
		if last := pod.Status.ContainerStatuses[0].LastTerminationState.Terminated; last != nil && last.Reason == "OOMKilled" {
			t.Errorf("%s was killed for memory", pod.Name)
		}
	}
}
