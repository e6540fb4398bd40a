//go:build node

package node

import (
	"fmt"
	"strings"
	"testing"

	"fleetlens.io/fleetlens/test/node/lab"
)

// Each run of this container counts to 200, with a pause halfway, and exits as soon as it has. The first run pauses until
// /state/go exists, and the third stays.
const restartingPod = `
apiVersion: v1
kind: Pod
metadata: {name: counter}
spec:
  terminationGracePeriodSeconds: 0
  volumes: [{name: state, emptyDir: {}}]
  containers:
    - name: app
      image: %s
      volumeMounts: [{name: state, mountPath: /state}]
      command:
        - sh
        - -c
        - |
          echo >>/state/runs
          run=$(wc -l </state/runs)
          seq 1 100 | sed "s/^/run $run line /"
          until [ -e /state/go ]; do sleep 0.2; done
          sleep 2
          seq 101 200 | sed "s/^/run $run line /"
          [ $run -lt 3 ] || exec sleep 86400
          exit 1`

func TestFollowedLogsLoseAndRepeatNoLineOverRestarts(t *testing.T) {
	t.Parallel()
	useSharedInstallation(t)
	namespace := member.NewNamespace(t)
	member.Apply(t, namespace, fmt.Sprintf(restartingPod, lab.Busybox))
	fleet.Await(t, "Running", "-n %s get pod counter", namespace)

	logs := shell.Start(t, "fleetlens logs pod/counter -n %s -f", namespace)
	logs.Await("run 1 line 100\n")
	member.Kubectl(t, "-n %s exec counter -- touch /state/go", namespace)

	var want strings.Builder
	for run := 1; run <= 3; run++ {
		for line := 1; line <= 200; line++ {
			fmt.Fprintf(&want, "eu-1 counter app run %d line %d\n", run, line)
		}
	}
	if got := logs.Await("run 3 line 200\n"); got != want.String() {
		t.Errorf("got:\n%s", got)
	}
	if notes := logs.Stderr.String(); strings.Contains(notes, "missing") {
		t.Errorf("no line is missing, but it says:\n%s", notes)
	}
}
