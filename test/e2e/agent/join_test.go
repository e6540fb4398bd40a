//go:build !race

package agent

import (
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

const joinedKinds = "serviceaccounts,secrets,configmaps,deployments,rolebindings,clusterroles,clusterrolebindings"

// joined lists what joins have made in a context's cluster.
func joined(shell *harness.Shell, context string) string {
	return shell.Kubectl("--context %s get %s -A -l fleetlens.io/joined-as -o name", context, joinedKinds).Succeeds()
}

func TestAMemberGoesFromDirectToAnAgentAndBackAndLeavesNothing(t *testing.T) {
	shell := operator(t)
	edge.FillTokenSecrets(t)
	shell.Fleetlens("join m2 --member-context m2").Succeeds("m2 is ready")
	directOnHost, directInMember := joined(shell, "host"), strings.Count(joined(shell, "m2"), "\n")

	agents := join(t, "--agent-replicas=1")
	if left := joined(shell, "host") + joined(shell, "m2"); strings.Contains(left, "secret/m2-") || strings.Contains(left, "secret/fleetlens-m2-reader") ||
		strings.Contains(left, "serviceaccount/fleetlens-m2-impersonator") {
		t.Errorf("the direct member's credentials are left:\n%s", left)
	}

	again := "join m2 --member-context m2 --agent --image fleetlens --agent-replicas 1 --host-endpoint " + fleet.Host.Config.Host
	agentsOwn(t)
	versions := func() string {
		return shell.Kubectl("--context m2 get %s -A -l fleetlens.io/joined-as -o jsonpath={.items[*].metadata.resourceVersion}", joinedKinds).Succeeds()
	}
	before := versions()
	shell.Fleetlens("%s", again).Succeeds("m2 is ready")
	fixture.Equal(t, "the versions after a second join", versions(), before)
	shell.Answer("n", "%s --allow-secrets", again).Fails("the agent lets the host list Secrets", "nothing was changed")
	shell.Answer("n", "join m2 --member-context m2").Fails("--agent is dropped", "nothing was changed")
	shell.Fleetlens("%s --writes None --timeout 1s", again).Fails("its agent is not ready") // nothing here rolls the Deployment out

	end(t, agents...)
	shell.Fleetlens("join m2 --member-context m2").Succeeds("m2 is ready")
	fixture.Equal(t, "the host's objects", joined(shell, "host"), directOnHost)
	fixture.Equal(t, "the number of the member's objects", strings.Count(joined(shell, "m2"), "\n"), directInMember)

	join(t, "--agent-replicas=1")
	shell.Fleetlens("unjoin m2 --member-context m2").Succeeds()
	fixture.Equal(t, "what unjoin has left", joined(shell, "host")+joined(shell, "m2"), "")
}

func TestPrintedObjectsJoinAMemberThatCannotBeReachedThroughAProxy(t *testing.T) {
	shell := operator(t)
	t.Cleanup(func() { shell.Fleetlens("unjoin m2 --member-context m2").Succeeds() })
	const line = "join m2 --agent --image fleetlens --resources pods --dry-run -o yaml --only %s"
	shell.Fleetlens(line, "member").Fails("pass --host-endpoint")
	printed := shell.Fleetlens(line+" --host-endpoint https://host.example.com", "member")
	printed.Succeeds("kubectl create token fleetlens-agent-m2 --namespace fleetlens-system", "--resources=customresourcedefinitions.apiextensions.k8s.io,pods")
	if strings.Contains(printed.Stdout, "kind: Secret") {
		t.Error("a Secret is printed")
	}
	edge.Kubectl().WithStdin(printed.Stdout).Must(t, "apply", "-f", "-")
	fleet.Host.Kubectl().WithStdin(shell.Fleetlens(line+" --host-endpoint https://host.example.com", "host").Succeeds()).Must(t, "apply", "-f", "-")
	fixture.AwaitReason(t, "m2", "NoTunnel", "")
	shell.Fleetlens("join again --member-context m2").Fails("this cluster is already the member m2")
	shell.Fleetlens("unjoin m2 --member-context host").Fails("has nothing that fleetlens join m2 made")

	// Only the proxy knows the host's name.
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		host, dialErr := net.Dial("tcp", strings.TrimPrefix(fleet.Host.Config.Host, "https://"))
		client, _, hijackErr := http.NewResponseController(w).Hijack()
		if err := errors.Join(dialErr, hijackErr); err != nil || req.Host != "host.invalid:443" {
			t.Errorf("a request for %s: %v", req.Host, err)
			return
		}
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(host, client); host.Close() }()
		_, _ = io.Copy(client, host)
		client.Close()
	}))
	defer proxy.Close()
	a, err := edge.StartAgent(t.Context(), "m2", "/livez", []string{"HTTPS_PROXY=" + proxy.URL}, "--host-endpoint=https://host.invalid", "--host-tls-server-name=localhost")
	harness.Must(t, err)
	defer end(t, a)
	token := fleet.Host.Kubectl().Must(t, "create", "token", "fleetlens-agent-m2", "--namespace", harness.Namespace)
	edge.Kubectl().Must(t, "create", "secret", "generic", "fleetlens-m2-agent", "--namespace", harness.AgentNamespace, "--from-literal", "token="+token+"\n")
	defer edge.Kubectl().Must(t, "delete", "secret", "fleetlens-m2-agent", "--namespace", harness.AgentNamespace)
	fixture.AwaitReason(t, "m2", "Ready", "")
	agentsOwn(t)
	shell.Fleetlens("join m2 --member-context m2 --agent --image newer --resources pods --host-endpoint https://host.example.com --dry-run=server").Succeeds()
	if strings.Contains(a.Log(), "eyJ") {
		t.Errorf("the log has a token:\n%s", a.Log())
	}
}

func TestJoinRefusesFlagsThatDoNotFit(t *testing.T) {
	for flags, want := range map[string]string{
		"--agent":                                    "needs --image",
		"--image i":                                  "--image needs --agent",
		"--agent --image i --endpoint https://a":     "the --host-* flags",
		"--agent --image i --token-lifetime 1m":      "at least 10m",
		"--token-lifetime 0s":                        "at least 10m",
		"--agent --image i --agent-replicas 0":       "between 1 and 5",
		"--agent --image i --host-endpoint http://a": "https URL",
		"--agent --image i --host-endpoint https://a --host-proxy-url http://me:pw@proxy": "from a Secret",
	} {
		operator(t).Fleetlens("join m2 --member-context m2 %s", flags).Fails(want)
	}
}
