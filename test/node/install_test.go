//go:build node

package node

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"fleetlens.io/fleetlens/test/harness"
	"fleetlens.io/fleetlens/test/node/lab"
)

func TestNoCommandOfThePageOnInstallingIsLeftOut(t *testing.T) {
	page, err := os.ReadFile(filepath.Join(shell.Repository, "docs", "install.md"))
	harness.Must(t, err)
	left := len(shellBlock.FindAll(page, -1))
	for heading, tested := range map[string]int{"Install": 2, "Join a member": 1, "Rotating tokens": 1, "GitOps": 2, "Let people in": 1, "Remove": 1} {
		if found := len(manual(t, "install.md", heading)); found != tested {
			t.Errorf("%q has %d blocks of commands, and the tests run %d", heading, found, tested)
		}
		left -= tested
	}
	if left != 0 {
		t.Errorf("no test runs %d of the page's blocks of commands", left)
	}
}

func TestInstallingAndJoiningGoAsWritten(t *testing.T) {
	replaceInstallation(t, removal(t))
	// TestMain has run the first line. The others run as one script, with no pause for the pods to start.
	_, install, _ := strings.Cut(manual(t, "install.md", "Install")[0], "\n")
	wantIn(t, shell.Must(t, "%s", install), "till-")

	shell.Must(t, "%s", manual(t, "install.md", "Join a member")[0])
	wantIn(t, host.Kubectl(t, "get cluster eu-1 --show-labels"), "env=prod")

	token := func() string {
		return host.Kubectl(t, "-n fleetlens-system get secret eu-1-reader -o jsonpath={.data.token}")
	}
	before := token()
	shell.Must(t, "%s", manual(t, "install.md", "Rotating tokens")[0])
	if token() == before {
		t.Error("the host still has the old token")
	}
	member.Kubectl(t, "-n shop create service clusterip rotated --tcp=80")
	fleet.Await(t, "rotated", "-n shop get services")

	wantIn(t, shell.Must(t, "%s", manual(t, "install.md", "Let people in")[0]), "alice", "sre", "Granted")
	fleet.Await(t, "till-", "--as bob --as-group sre -n shop get pods")
	if output, err := shell.Run(t.Context(), "kubectl --context fleet-all --as alice -n shop get pods"); err == nil || !strings.Contains(err.Error(), "Forbidden") {
		t.Errorf("after revoke, alice got %v:\n%s", err, output)
	}
	host.Fleetlens(t, "doctor")
}

func TestManifestsAndGitOpsGoAsWritten(t *testing.T) {
	replaceInstallation(t, `fleetlens unjoin eu-1 --member-context eu-1
		kubectl delete -f artifacts/manifests
		kubectl delete -f artifacts/crds`)
	host.LoadImage(t, shell.Archive(t), lab.DefaultImage)
	shell.Must(t, "%s", manual(t, "install.md", "Install")[1])

	gitOps := manual(t, "install.md", "GitOps")
	shell.Must(t, "%s", gitOps[0])
	member.Kubectl(t, "apply -f member.yaml")
	host.Kubectl(t, "apply -f host.yaml")
	member.Kubectl(t, "-n fleetlens-access wait --for=jsonpath={.data.token} secrets --all")
	shell.Must(t, "%s", gitOps[1])

	member.Kubectl(t, "-n shop create rolebinding gitops --clusterrole=view --user=fleetlens:admin")
	shell.Await(t, "till-", "fleetlens kubeconfig --merge; kubectl --context fleet-all -n shop get pods")
}

// An APIService that nothing serves keeps every namespace of its host from being deleted.
func TestRemovingGoesAsWrittenAndLeavesNamespacesDeletable(t *testing.T) {
	useSharedInstallation(t)
	installation.shared = false
	// Removing has the most to do with a history. Turning that on spoils the shared installation, as removing does.
	t.Run("HistoryOutlivesThePods", testHistoryOutlivesThePods)
	onHost, inMember := host.NewNamespace(t), member.NewNamespace(t)
	host.Apply(t, onHost, `{apiVersion: fleetlens.io/v1alpha1, kind: VirtualNode, metadata: {name: leaving}, spec: {cluster: eu-1, namespaces: [batch]}}`)
	host.Kubectl(t, "wait --for=create node/leaving")

	uninstall := installation.uninstall
	installation.uninstall = ""
	wantIn(t, shell.Must(t, "%s", uninstall), "history-fleetlens-0", "history-fleetlens-1")

	member.Kubectl(t, "delete namespace %s --wait=false", inMember)
	host.Kubectl(t, "delete namespace %s fleetlens-system", onHost)
	member.Kubectl(t, "wait --for=delete namespace/%s", inMember)
	for _, cluster := range []*lab.Cluster{host, member} {
		if _, _, err := cluster.Client.Discovery().ServerGroupsAndResources(); err != nil {
			t.Errorf("the discovery of %s: %v", cluster.Name, err)
		}
		left := cluster.Kubectl(t, "get -o name apiservices,crds,mutatingwebhookconfigurations,validatingadmissionpolicies")
		if strings.Contains(left, "fleetlens") {
			t.Errorf("%s still has some of these:\n%s", cluster.Name, left)
		}
		nodes, err := cluster.Client.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})
		harness.Must(t, err)
		if len(nodes.Items) != 1 {
			t.Errorf("%s has %d nodes", cluster.Name, len(nodes.Items))
		}
	}
}
