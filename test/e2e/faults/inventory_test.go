package faults

import (
	"context"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"fleetlens.io/fleetlens/internal/cli/onboard"
	"fleetlens.io/fleetlens/test/harness"
)

const accountKinds = "secrets,serviceaccounts,clusterroles,clusterrolebindings,rolebindings"

// inventories keeps them in m3, and lists m1 and m2 in them. The fleet has those through their relays and by no ID,
// so at their own addresses they pass for new clusters.
type inventories struct {
	*harness.Shell
	t         *testing.T
	hub       *harness.Cluster
	m1, m2    *harness.Member
	namespace string
	// token is an administrator's of m1. login is a plugin that prints it, and leaves the file ran.
	token, login, ran string
}

func newInventories(t *testing.T) *inventories {
	in := &inventories{t: t, hub: fleet.Member("m3").Cluster, m1: fleet.Member("m1"), m2: fleet.Member("m2"), namespace: fleet.NewNamespace(t)}
	in.Shell = fleet.NewShell(t, map[string]*rest.Config{"host": fleet.Host.Config, "hub": in.hub.Config, "m1": in.m1.Config, "m2": in.m2.Config})
	for _, m := range fleet.Members {
		m.FillTokenSecrets(t)
	}
	t.Cleanup(in.unjoinAll)
	kubectl := in.m1.Kubectl().In(in.namespace)
	kubectl.Must(t, "create", "serviceaccount", "manager")
	kubectl.Must(t, "create", "clusterrolebinding", in.namespace, "--clusterrole=cluster-admin", "--serviceaccount="+in.namespace+":manager")
	in.token = strings.TrimSpace(kubectl.Must(t, "create", "token", "manager"))
	in.login, in.ran = filepath.Join(t.TempDir(), "login"), filepath.Join(t.TempDir(), "ran")
	harness.Must(t, os.WriteFile(in.login, fmt.Appendf(nil, `#!/bin/sh
echo "$KUBERNETES_EXEC_INFO" >'%s'
echo '{"apiVersion":"client.authentication.k8s.io/v1","kind":"ExecCredential","status":{"token":"%s"}}'
`, in.ran, in.token), 0o700))
	return in
}

// unjoinAll removes what any join has made, on both sides.
func (in *inventories) unjoinAll() {
	ctx := context.Background()
	for _, cluster := range []*harness.Cluster{fleet.Host.Cluster, in.m1.Cluster, in.m2.Cluster, in.hub} {
		kinds := "deployments,configmaps," + accountKinds
		if cluster == fleet.Host.Cluster {
			kinds = "clusters.fleetlens.io,resourceregistries.fleetlens.io," + accountKinds
		}
		harness.Must(in.t, cluster.Kubectl().Run(ctx, "delete", kinds, "-A", "-l", "fleetlens.io/joined-as").Err())
	}
	harness.Must(in.t, harness.Wait(ctx, harness.Timeout, func(ctx context.Context) error {
		members, err := fleet.Host.Fleetlens.SearchV1alpha1().Members().List(ctx, metav1.ListOptions{})
		if err == nil && len(members.Items) != len(fleet.Members) {
			return fmt.Errorf("the server still has %d members", len(members.Items))
		}
		return err
	}))
}

// versions has the resourceVersion of all that joins have made. A Cluster has its generation, since the server writes its status.
func (in *inventories) versions() string {
	const made = "-A -l fleetlens.io/joined-as -o custom-columns=N:.metadata.name,"
	text := in.Kubectl("get clusters.fleetlens.io " + made + "G:.metadata.generation,L:.metadata.labels,A:.metadata.annotations").Succeeds()
	for _, context := range []string{"host", "m1", "m2"} {
		text += in.Kubectl("--context %s get deployments,configmaps,%s "+made+"V:.metadata.resourceVersion", context, accountKinds).Succeeds()
	}
	return text
}

func (in *inventories) members() string {
	return strings.Join(strings.Fields(in.Kubectl("get clusters.fleetlens.io -l fleetlens.io/joined-as --no-headers -o custom-columns=N:.metadata.name").Succeeds()), " ")
}

func (in *inventories) wantMembers(want string) {
	in.t.Helper()
	if got := in.members(); got != want {
		in.t.Fatalf("the joined members are %q, want %q", got, want)
	}
}

func (in *inventories) secret(name, labels, data string) {
	create(in.t, in.hub, fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {namespace: %s, name: %s, labels: {%s}}, stringData: {%s}}", in.namespace, name, labels, data))
}

func encoded(data []byte) string { return base64.StdEncoding.EncodeToString(data) }

func TestJoinFromKubeconfig(t *testing.T) {
	in := newInventories(t)
	down, err := in.m1.NewConnectProxy()
	harness.Must(t, err)
	dead := rest.CopyConfig(in.m1.Config)
	dead.Host = down.EndpointBehind
	const arn, gke = "arn:aws:eks:eu-west-1:123456789012:cluster/East", "gke_shop_europe-west1_west"
	path := filepath.Join(t.TempDir(), "clusters")
	contexts := map[string]*rest.Config{arn: in.m1.Config, gke: in.m2.Config, "a-viewer": in.m1.ConfigAs("nobody"), "dead": dead, "host": fleet.Host.Config}
	harness.Must(t, harness.WriteKubeconfig(path, "", contexts))
	from := "join --from kubeconfig --from-kubeconfig " + path

	in.Fleetlens("%s --dry-run", from).Fails(arn+" east join", gke+" west join", "host - skip - it is the host", "a-viewer - skip", "dead - fail", "(dry run)")
	in.Answer("n", "%s", from).Fails("nothing was changed")
	if printed := in.Fleetlens("%s --include east --dry-run -o yaml --only host", from).Succeeds("kind: Cluster"); !strings.HasPrefix(printed, "apiVersion") {
		t.Errorf("the objects are not alone on the standard output:\n%s", printed)
	}
	in.wantMembers("")
	from += " --labels tier=pci --writes None"
	in.Answer("y", "%s", from).Fails("east is ready", "west is ready", "2 joined, 2 skipped, 1 failed", "these have failed: dead")

	before := in.versions()
	in.Fleetlens("%s --exclude dead --prune", from).Succeeds("east unchanged tier=pci", "2 unchanged")
	in.Answer("n", "join --from kubeconfig --from-kubeconfig %s --include east", path).Fails("east update", "the label tier=pci is dropped", "--writes goes from None to Any")
	if after := in.versions(); after != before {
		t.Errorf("a second run has changed\n%s\nto\n%s", before, after)
	}

	// What is lost in a member is made again, and what a flag has made goes with the flag.
	in.Kubectl("--context m1 delete clusterrole fleetlens-east-reader").Succeeds()
	in.Fleetlens("%s --include east --virtual-node-namespaces %s --writes Any", from, in.namespace).Succeeds("it changes: Cluster, ClusterRole, RoleBinding", "1 updated")
	in.Fleetlens("%s --include east --writes Any", from).Succeeds("it changes: ClusterRole, RoleBinding", "1 updated")

	// A join by hand takes a member from its inventory.
	in.Fleetlens("join west --member-context m2").Succeeds()
	in.Fleetlens("%s --include west", from).Succeeds("west skip - it was joined by hand")
	delete(contexts, arn)
	delete(contexts, gke)
	delete(contexts, "a-viewer")
	harness.Must(t, harness.WriteKubeconfig(path, "", contexts))
	in.Fleetlens("%s --prune", from).Fails("east keep - its entry has gone, but dead has failed")
	harness.Must(t, harness.WriteKubeconfig(path+"-other", "", contexts))
	in.Fleetlens("join --from kubeconfig --from-kubeconfig %s-other --exclude dead --prune", path).Succeeds("east keep - its entry was in " + path)
	in.Fleetlens("%s --exclude dead --prune --dry-run", from).Succeeds("east prune")
	in.wantMembers("east west")
	in.Fleetlens("%s --exclude dead --prune", from).Succeeds("east is removed", "1 removed")
	in.wantMembers("west")
	in.Fleetlens("unjoin east --member-context m1").Succeeds("member/east: serviceaccount/fleetlens-east-reader deleted")
	in.Fleetlens("join --from kubeconfig --include m2 --adopt").Succeeds("m2 west update", "west is ready")
}

func TestJoinFromWithAgents(t *testing.T) {
	in := newInventories(t)
	const from = "join --from kubeconfig --include m1 --rename m1=edge"
	withAgent := from + " --agent --image fleetlens --agent-replicas 1 --host-endpoint " + fleet.Host.Config.Host
	joined := make(chan harness.Outcome, 1)
	go func() { joined <- in.Fleetlens("%s", withAgent) }()
	in.Eventually(func() harness.Outcome {
		return in.Kubectl("--context m1 -n %s get deployment fleetlens-edge-agent", harness.AgentNamespace)
	}, true)
	agents, err := in.m1.RunAgents(t.Context(), "edge")
	for _, agent := range agents {
		defer agent.Kill()
	}
	outcome := <-joined
	harness.Must(t, err)
	outcome.Succeeds("edge is ready")

	before := in.versions()
	in.Fleetlens("%s", withAgent).Succeeds("1 unchanged")
	in.Answer("n", from).Fails("--agent is dropped", "nothing was changed")
	if after := in.versions(); after != before {
		t.Errorf("a second run has changed\n%s\nto\n%s", before, after)
	}
	in.Kubectl(`--context m1 -n %s patch deployment fleetlens-edge-agent --subresource status -p {"status":{"updatedReplicas":0}}`, harness.AgentNamespace).Succeeds()
	in.Fleetlens("%s --dry-run", withAgent).Succeeds("edge update - it changes: Deployment")

	in.Kubectl("config delete-context m1").Succeeds()
	in.Fleetlens("join --from kubeconfig --include m1 --prune").Succeeds("edge is removed")
	if left := in.Kubectl("get %s -A -l fleetlens.io/joined-as -o name", accountKinds).Succeeds(); left != "" {
		t.Errorf("the host is left with:\n%s", left)
	}
}

func TestJoinFromArgoCD(t *testing.T) {
	in := newInventories(t)
	from := "join --from argocd --from-context hub --from-namespace " + in.namespace
	in.Fleetlens("%s", from).Fails("argocd has no clusters")
	proxy, err := in.m2.NewConnectProxy()
	harness.Must(t, err)
	const isCluster = "argocd.argoproj.io/secret-type: cluster"
	create(t, in.hub, "{apiVersion: v1, kind: ConfigMap, metadata: {name: argocd-cm, namespace: "+in.namespace+"}}")
	in.secret("repo", "argocd.argoproj.io/secret-type: repository", "url: nowhere")
	in.secret("cluster-1", isCluster+", env: prod, app.kubernetes.io/instance: clusters", fmt.Sprintf(`name: "arn:aws:eks:eu-west-1:1:cluster/east", server: "%s/",
  config: '{"tlsClientConfig":{"caData":%q},"execProviderConfig":{"apiVersion":"client.authentication.k8s.io/v1","command":%q}}'`, in.m1.Config.Host, encoded(in.m1.CA.Bundle), in.login))
	in.secret("cluster-2", isCluster, fmt.Sprintf(`name: west, server: %q, config: '{"proxyUrl":%q,"tlsClientConfig":{"caData":%q,"certData":%q,"keyData":%q}}'`,
		proxy.EndpointBehind, proxy.URL, encoded(in.m2.CA.Bundle), encoded(in.m2.Config.CertData), encoded(in.m2.Config.KeyData)))

	in.Fleetlens("%s --rename in-cluster=argo", from).Fails("pass --allow-command "+in.login, "west is ready", "argo is ready")
	if _, err := os.Stat(in.ran); err == nil {
		t.Fatal("the Secret's command has run without consent")
	}
	in.Fleetlens("%s --allow-command %s", from, in.login).Succeeds("east join env=prod -", "east is ready", "argo unchanged", "west unchanged")
	in.Kubectl("get clusters.fleetlens.io argo west -o jsonpath={.items[*].spec}").Succeeds(in.hub.Config.Host, proxy.URL)
	stored := in.Kubectl("get clusters.fleetlens.io,secrets -n %s -o yaml", harness.Namespace).Succeeds()
	for _, credential := range []string{in.token, encoded([]byte(in.token)), encoded(in.m2.Config.KeyData), encoded(in.hub.Config.KeyData)} {
		if strings.Contains(stored, credential) {
			t.Error("the host has a credential of the inventory")
		}
	}

	in.Kubectl("--context hub -n %s label secret cluster-1 env=dev --overwrite", in.namespace).Succeeds()
	in.Fleetlens("%s --include east --allow-command %s", from, in.login).Succeeds("east update env=dev it changes: Cluster; env was prod")
	in.Kubectl("get clusters.fleetlens.io -l env=dev -o name").Succeeds("east")

	in.Kubectl("--context hub -n %s delete secrets cluster-1 cluster-2", in.namespace).Succeeds()
	in.Fleetlens("%s --prune", from).Succeeds("east keep", "which is empty")
	in.wantMembers("argo east west")
}

func TestJoinFromClusterAPI(t *testing.T) {
	in := newInventories(t)
	const from = "join --from cluster-api --from-context hub"
	in.Fleetlens(from).Fails("does not serve clusters.cluster.x-k8s.io")
	path := filepath.Join(t.TempDir(), "kubeconfig")
	for name, m := range map[string]*harness.Member{"east": in.m1, "west": in.m2} {
		harness.Must(t, harness.WriteKubeconfig(path, name, map[string]*rest.Config{name: m.Config}))
		text, err := os.ReadFile(path)
		harness.Must(t, err)
		in.secret(name+"-kubeconfig", "", fmt.Sprintf("value: %q", text))
	}
	cluster := func(t *testing.T, version, name, status string) {
		create(t, in.hub, fmt.Sprintf(`{apiVersion: cluster.x-k8s.io/%s, kind: Cluster, spec: {paused: false}, status: {%s},
  metadata: {namespace: %s, name: %s, labels: {env: prod, cluster.x-k8s.io/cluster-name: %[4]s}}}`, version, status, in.namespace, name))
	}
	t.Run("v1beta1", func(t *testing.T) {
		serve(t, in.hub, clusterAPIRelease.crd(t, "v1beta1"))
		cluster(t, "v1beta1", "east", "controlPlaneReady: true")
		cluster(t, "v1beta1", "west", `conditions: [{type: ControlPlaneInitialized, status: "True", lastTransitionTime: "2026-01-01T00:00:00Z"}]`)
		cluster(t, "v1beta1", "new", "phase: Provisioning")
		harness.Must(t, in.Fleetlens(from).Check(true, "east join env=prod -", "west is ready", "no control plane yet: its phase is Provisioning", "2 joined, 1 skipped"))
	})

	serve(t, in.hub, clusterAPIRelease.crd(t, "v1beta2"))
	cluster(t, "v1beta2", "east", "initialization: {controlPlaneInitialized: true}")
	// Someone who may list the Clusters, but not read their Secrets, loses no member for that.
	in.Kubectl("--context hub -n %s create role lister --verb list --resource clusters.cluster.x-k8s.io", in.namespace).Succeeds()
	in.Kubectl("--context hub -n %s create rolebinding lister --role lister --user lister", in.namespace).Succeeds()
	harness.Must(t, harness.WriteKubeconfig(path, "hub", map[string]*rest.Config{"hub": in.hub.ConfigAs("lister")}))
	system, err := in.hub.Client.CoreV1().Namespaces().Get(t.Context(), metav1.NamespaceSystem, metav1.GetOptions{})
	harness.Must(t, err)
	lister := fmt.Sprintf("join --from cluster-api --from-kubeconfig %s --source %s --prune", path, system.UID)
	in.Fleetlens("%s", lister).Fails("reading the inventory", "forbidden")
	in.Fleetlens("%s --from-namespace %s --exclude west", lister, in.namespace).Fails("east fail", `"east-kubeconfig" is forbidden`)
	in.wantMembers("east west")
	in.Fleetlens("%s --prune", from).Succeeds("east unchanged", "west is removed")
	in.wantMembers("east")
}

func TestJoinFromClusterProfiles(t *testing.T) {
	in := newInventories(t)
	providers := filepath.Join(t.TempDir(), "providers.json")
	harness.Must(t, os.WriteFile(providers, fmt.Appendf(nil,
		`{"providers":[{"name":"cloud","execConfig":{"apiVersion":"client.authentication.k8s.io/v1","command":%q,"provideClusterInfo":true}}]}`, in.login), 0o600))
	from := "join --from clusterprofile --from-context hub --from-namespace " + in.namespace
	for _, test := range []struct{ version, field, want string }{
		{"v1alpha1", "credentialProviders", "east is ready"}, {"v1alpha2", "accessProviders", "east unchanged"},
	} {
		t.Run(test.version, func(t *testing.T) {
			serve(t, in.hub, clusterProfileRelease.crd(t, test.version))
			profile := "{apiVersion: multicluster.x-k8s.io/" + test.version + ", kind: ClusterProfile, spec: {clusterManager: {name: ocm}}, metadata: {namespace: " + in.namespace
			create(t, in.hub, profile+", name: new}}")
			create(t, in.hub, profile+fmt.Sprintf(`, name: east, labels: {env: prod, x-k8s.io/cluster-manager: ocm}}, status: {%s: [{name: cloud, cluster: {
  server: %q, certificate-authority-data: %q, extensions: [{name: client.authentication.k8s.io/exec, extension: {clusterName: east}}]}}]}}`,
				test.field, in.m1.Config.Host, encoded(in.m1.CA.Bundle)))
			harness.Must(t, in.Fleetlens("%s", from).Check(false, `one of the providers ["cloud"]`))
			harness.Must(t, in.Fleetlens("%s --clusterprofile-provider-file %s", from, providers).Check(true, test.want, "env=prod -", "no access provider yet"))
			if told, _ := os.ReadFile(in.ran); !strings.Contains(string(told), `"config":{"clusterName":"east"}`) {
				t.Errorf("the plugin was told %s", told)
			}
		})
	}
}

func TestJoinFromKarmada(t *testing.T) {
	in := newInventories(t)
	serve(t, in.hub, karmadaCRD(t))
	in.secret("east", "", fmt.Sprintf("token: %s, caBundle: %q", in.token, in.m1.CA.Bundle))
	const cluster = "{apiVersion: cluster.karmada.io/v1alpha1, kind: Cluster, "
	create(t, in.hub, cluster+"metadata: {name: edge}, spec: {syncMode: Pull}}")
	create(t, in.hub, cluster+fmt.Sprintf(`metadata: {name: east, labels: {env: prod}}, spec: {syncMode: Push, provider: aws, region: West Europe,
  apiEndpoint: %q, secretRef: {namespace: %s, name: east}}}`, strings.TrimPrefix(in.m1.Config.Host, "https://"), in.namespace))
	in.secret("other", "", "token: someone-elses")
	create(t, in.hub, cluster+fmt.Sprintf(`metadata: {name: lure}, spec: {syncMode: Push, apiEndpoint: "127.0.0.1:1", secretRef: {namespace: %s, name: other}}}`, in.namespace))
	const from = "join --from karmada --from-context hub"
	in.Fleetlens(from).Fails("east join env=prod,provider=aws", `"region=West Europe" cannot be a label`, "east is ready", "Pull mode", "has no caBundle", "these have failed: edge")
	in.Fleetlens("%s --from-selector env=prod", from).Succeeds("1 unchanged")
	in.Kubectl("--context m1 -n %s get serviceaccounts", onboard.AccountsNamespace).Succeeds("fleetlens-east-reader")
}
