//go:build node

package node

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"fleetlens.io/fleetlens/test/harness"
	"fleetlens.io/fleetlens/test/node/lab"
)

// asEdge has a block of the page on agents name the lab's member.
func asEdge(block string) string {
	return strings.NewReplacer("edge-1", member.Name, "edge-2", member.Name).Replace(block)
}

func TestAMemberThatTheHostCannotReachJoinsThroughAnAgent(t *testing.T) {
	useSharedInstallation(t)
	t.Cleanup(func() { installation.shared = false }) // the member no longer has what the add-ons need
	host.Fleetlens(t, "unjoin eu-1 --member-context eu-1")
	shell.HideMember(t)
	member.Kubectl(t, "label namespace fleetlens-access pod-security.kubernetes.io/enforce=restricted --overwrite")

	_, err := shell.Run(t.Context(), `fleetlens join eu-1 --member-context eu-1 --agent --image "$IMAGE" --host-tls-server-name wrong.example --timeout 15s`)
	if err == nil || !strings.Contains(err.Error(), "has no tunnel") || !strings.Contains(err.Error(), "wrong.example") {
		t.Errorf("a join whose agent cannot trust the host ended with %v", err)
	}
	wantIn(t, shell.Must(t, "%s", asEdge(manual(t, "agent.md", "Join")[0])), "eu-1 is ready", "till-")
	wantIn(t, host.Kubectl(t, "-n fleetlens-system get secrets -l fleetlens.io/joined-as 2>&1"), "No resources found")
	host.Fleetlens(t, "doctor")

	shell.Must(t, `fleetlens join eu-1 --member-context eu-1 --agent --image "$IMAGE" --grant cluster-admin --virtual-node-namespaces batch`)
	s := newSubject(t)
	s.wantConnectionsToWork()

	t.Run("its agents are restarted", func(t *testing.T) {
		load := startLoad(t)
		member.Kubectl(t, "-n fleetlens-access rollout restart deployment/fleetlens-eu-1-agent")
		member.Kubectl(t, "-n fleetlens-access rollout status deployment/fleetlens-eu-1-agent")
		member.Await(t, "count 2", "-n fleetlens-access get pods -o go-template='count {{len .items}}'")
		if load.finish(); len(load.failures) > 0 {
			t.Errorf("requests failed: %v", load.failures)
		}
	})

	t.Run("its tunnels are cut", func(t *testing.T) {
		load := startLoad(t)
		heal := shell.CutMemberConnections(t)
		host.Await(t, "NoTunnel", "get cluster eu-1")
		wantIn(t, fleet.Kubectl(t, "-n shop get pods 2>&1"), "till-", "Warning", "tunnel")
		heal()
		load.finish()
	})

	t.Run("the leader changes", TestARollingRestartFailsNoRequest)
	s.wantConnectionsToWork()

	t.Run("a Job runs in it through a virtual node", func(t *testing.T) {
		host.Apply(t, "batch", `{apiVersion: fleetlens.io/v1alpha1, kind: VirtualNode, metadata: {name: edge}, spec: {cluster: eu-1, namespaces: [batch]}}`)
		defer host.Kubectl(t, "delete virtualnode edge")
		host.Apply(t, "batch", `{apiVersion: batch/v1, kind: Job, metadata: {name: at-edge}, spec: {template: {spec: {
  restartPolicy: Never, nodeSelector: {kubernetes.io/hostname: edge}, tolerations: [{operator: Exists}],
  containers: [{name: app, image: `+lab.Busybox+`, command: ["true"]}]}}}}`)
		host.Kubectl(t, "-n batch wait --for=condition=Complete job/at-edge --timeout=60s")
		host.Kubectl(t, "-n batch delete job at-edge")
	})

	t.Run("it joins by printed objects", func(t *testing.T) {
		host.Fleetlens(t, "unjoin eu-1 --member-context eu-1")
		blocks := manual(t, "agent.md", "A member that you cannot reach")
		shell.Must(t, "%s", asEdge(blocks[0]))
		shell.Must(t, "%s", strings.ReplaceAll(asEdge(blocks[1]), "kubectl ", "kubectl --context eu-1 "))
		defer func() {
			harness.Must(t, member.Client.CoreV1().Secrets("fleetlens-access").Delete(t.Context(), "fleetlens-eu-1-agent", metav1.DeleteOptions{}))
		}()
		host.Kubectl(t, "wait --for=condition=Ready cluster/eu-1 --timeout=60s")
	})
}
