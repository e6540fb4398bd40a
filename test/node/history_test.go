//go:build node

package node

import (
	"fmt"
	"testing"
)

// A volume of this kind is a folder of root's, to which the kubelet applies the pod's fsGroup.
const localVolume = `
apiVersion: v1
kind: PersistentVolume
metadata: {name: %s}
spec:
  capacity: {storage: 12Gi}
  accessModes: [ReadWriteOnce]
  local: {path: %s/%[1]s}
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: Exists}]}]}}`

// testHistoryOutlivesThePods turns the history on in the shared installation.
func testHistoryOutlivesThePods(t *testing.T) {
	for _, volume := range []string{"volume-a", "volume-b"} {
		shell.Must(t, "mkdir --mode=0755 %s/%s", shell.Dir, volume)
		host.Apply(t, "default", fmt.Sprintf(localVolume, volume, shell.Dir))
	}
	rollOutUnderLoad(t, manual(t, "operations.md", "Turning it on or off")[0])

	// The member keeps no trace of a deleted Service, so only a record can tell of it.
	member.Kubectl(t, "-n shop create service clusterip fleeting --tcp=80")
	fleet.Await(t, "fleeting", "-n shop get services")
	member.Kubectl(t, "-n shop delete service fleeting")
	const changes = "fleetlens changes service/fleeting@eu-1 -n shop -o json"
	shell.Await(t, "Deleted", changes)

	host.Kubectl(t, "-n fleetlens-system delete pods --all")
	host.Kubectl(t, "-n fleetlens-system rollout status statefulset/fleetlens")
	wantIn(t, shell.Await(t, "Deleted", changes), "Created")
}
