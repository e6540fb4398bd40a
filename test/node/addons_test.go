//go:build node

package node

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"fleetlens.io/fleetlens/test/harness"
	"fleetlens.io/fleetlens/test/node/lab"
)

func TestTheExampleJobRunsInTheMemberThroughAVirtualNode(t *testing.T) {
	t.Parallel()
	useSharedInstallation(t)
	member.Kubectl(t, "label node eu-1 pool=batch")
	host.Kubectl(t, "apply -f artifacts/examples/virtualnode.yaml")
	host.Kubectl(t, "-n batch wait --for=condition=Complete job/hello --timeout=2m")

	const describe = "-n batch get pods -l job-name=hello -o jsonpath='{.items[*].spec.nodeName} {.items[*].status.phase} {.items[*].status.containerStatuses[0].state.terminated.exitCode}'"
	for cluster, want := range map[*lab.Cluster]string{host: "eu-1-spare Succeeded 0", member: "eu-1 Succeeded 0"} {
		if got := cluster.Kubectl(t, describe); got != want {
			t.Errorf("in %s the Job's pods are %q, want %q", cluster.Name, got, want)
		}
	}
	pod := host.Kubectl(t, "-n batch get pods -l job-name=hello -o jsonpath={.items[0].metadata.name}")
	if log := fleet.Kubectl(t, "-n batch logs %s@eu-1", pod); log != "hello\n" {
		t.Errorf("its log is %q", log)
	}

	// A pod that is deleted on the host gets a real SIGTERM, and its end comes back.
	host.Apply(t, "batch", fmt.Sprintf(`
apiVersion: v1
kind: Pod
metadata: {name: stopped, finalizers: [example.com/keep]}
spec:
  restartPolicy: Never
  nodeName: eu-1-spare
  containers:
    - {name: app, image: %s, command: [sh, -c, 'trap "exit 7" TERM; echo started; sleep 600 & wait']}`, lab.Busybox))
	fleet.Await(t, "started", "-n batch logs stopped@eu-1")
	host.Await(t, "Running", "-n batch get pod stopped")
	host.Kubectl(t, "-n batch delete pod stopped --wait=false")
	host.Await(t, "Failed 7", "-n batch get pod stopped -o jsonpath='{.status.phase} {.status.containerStatuses[0].state.terminated.exitCode}'")
	host.Kubectl(t, `-n batch patch pod stopped -p '{"metadata": {"finalizers": null}}'`)

	host.Kubectl(t, "delete -f artifacts/examples/virtualnode.yaml")
	member.Kubectl(t, "-n batch wait --for=delete pods --all --timeout=1m")
}

func TestTrafficReachesThePortsThatPluginsGive(t *testing.T) {
	t.Parallel()
	useSharedInstallation(t)
	namespace := member.NewNamespace(t)
	member.Kubectl(t, "-n %s apply -f artifacts/examples/pod-plugins.yaml", namespace)
	addresses := func(pod string) []string {
		return strings.Split(member.Await(t, member.Address, `-n %s get pod %s -o jsonpath='{.metadata.annotations.fleetlens\.io/address}'`, namespace, pod), ",")
	}

	// Two pods ask for one port, and each must get its own traffic.
	for _, pod := range []string{"east", "west"} {
		member.Apply(t, namespace, fmt.Sprintf(`
apiVersion: v1
kind: Pod
metadata: {name: %s, labels: {fleetlens.io/plugin: host-port}, annotations: {fleetlens.io/ports: "web:8080"}}
spec:
  containers:
    - {name: app, image: %s, command: [sh, -c, 'hostname >/tmp/index.html; httpd -f -p 8080 -h /tmp']}`, pod, lab.Busybox))
	}
	member.Await(t, "", "-n %s exec lobby -- sh -c 'hostname >/tmp/index.html'", namespace)
	for pod, address := range map[string]string{"east": addresses("east")[0], "west": addresses("west")[0], "lobby": addresses("lobby")[1]} {
		harness.Eventually(t, func(context.Context) error {
			page, err := fetch("http://" + address)
			if err == nil && page != pod+"\n" {
				t.Fatalf("%s is the address of %s, and %q answers", address, pod, page)
			}
			return err
		})
	}

	member.Await(t, addresses("arena")[0], "-n %s logs arena", namespace)
	member.Await(t, "eu-1 fleetlens.io/joined-as=eu-1", "-n %s logs whereami", namespace)
}
