package commands

import (
	"context"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

// deadContext leads to a port that closes each connection.
func deadContext(t *testing.T) *rest.Config {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Must(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			conn.Close()
		}
	}()
	return &rest.Config{Host: "https://" + listener.Addr().String(), BearerToken: "unused"}
}

func listConfigMaps(flags ...string) []string {
	return append(append([]string{"local"}, flags...), "--", "kubectl", "get", "configmaps", "-A")
}

// slowContext leads to a member that takes some time to list ConfigMaps.
func slowContext(t *testing.T, member string, delay time.Duration) *rest.Config {
	return newTap(t, member, func(req *http.Request) {
		if strings.HasSuffix(req.URL.Path, "/configmaps") {
			select {
			case <-time.After(delay):
			case <-req.Context().Done():
			}
		}
	}).Config
}

func TestLocalWaitsForSlowLoginsAndLists(t *testing.T) {
	t.Parallel()
	contexts := fixture.Contexts("m1", "m2")
	contexts["m3"] = slowContext(t, "m3", 6*time.Second)
	l := fixture.NewLaptop(t, contexts)
	l.Issue("m2.json", fleet.Member("m2").Config, time.Now().Add(time.Hour))
	l.UsePlugin("m2", clientcmdapi.IfAvailableExecInteractiveMode, "sleep 4; cat m2.json")

	waiting := l.Start(nil, l.Binary, listConfigMaps("--require-complete")...)
	doctor := l.Start(nil, l.Binary, "doctor", "--require-complete")
	// The wait also bounds m1's start, so it leaves room for a busy machine. Without it, this m3 would be in time.
	hurried := fixture.NewLaptop(t, map[string]*rest.Config{"m1": contexts["m1"], "m3": slowContext(t, "m3", 14*time.Second)})
	hurried.Run(3, listConfigMaps("--require-complete", "--wait=8s"), "in-m1", "cluster m3 is left out", "--wait")
	fixture.Equal(t, "the exit code of a list", waiting.ExitCode(), 0)
	fixture.Contains(t, waiting.Printed(), "in-m1", "in-m2", "in-m3")
	fixture.Equal(t, "the exit code of doctor", doctor.ExitCode(), 0)
}

func TestRequireCompleteFailsEveryCommandThatLacksACluster(t *testing.T) {
	t.Parallel()
	contexts := fixture.Contexts("m1", "m2")
	contexts["dead"] = deadContext(t)
	l := fixture.NewLaptop(t, contexts)
	in := " -n " + l.Namespace
	for command, code := range map[string]int{
		"local -- kubectl get configmaps" + in: 0, "problems" + in: 0, "search -k cm" + in: 0, "images" + in: 0, "capacity": 0, "status": 0, "status -o json": 0,
		"tree cm/in-m1" + in: 0, "drift cm" + in: 0, "drift cm --exit-code" + in: 1, "can-i list pods": 0, "doctor": 1,
		"local -- kubectl get configmap typo" + in: 1, "local -- kubectl get kinds-of-the-dead": 1,
	} {
		name, rest, _ := strings.Cut(command, " ")
		l.Run(code, strings.Fields(command), "dead")
		l.Run(3, strings.Fields(name+" --require-complete "+rest), "dead")
	}
	if kept, _ := filepath.Glob(filepath.Join(l.Home, ".cache/fleetlens/kubectl/*")); len(kept) > 0 {
		t.Errorf("a partial discovery was kept in %q", kept)
	}
	l.Run(0, strings.Fields("search -k cm --require-complete -c m1,m2"+in), "in-m1", "in-m2")
	l.Run(0, strings.Fields("status --require-complete --contexts m?"), "m1", "m2")

	l.Edit(func(c *clientcmdapi.Config) { c.Contexts["dead"].Cluster = "gone" })
	l.Run(3, listConfigMaps("--require-complete"), `context "dead" is skipped`)
}

func TestLocalFindsClustersThatShareEveryName(t *testing.T) {
	t.Parallel()
	l := fixture.NewLaptop(t, map[string]*rest.Config{"default": fleet.Member("m1").Config})
	second := filepath.Join(l.Home, "edge.yaml")
	harness.Must(t, harness.WriteKubeconfig(second, "default", map[string]*rest.Config{"default": fleet.Member("m2").Config}))
	p := l.Start([]string{"KUBECONFIG=" + l.Source + ":" + second}, l.Binary, listConfigMaps("--require-complete")...)
	fixture.Equal(t, "the exit code", p.ExitCode(), 0)
	fixture.Contains(t, p.Printed(), "in-m1", "in-m2", `is called "default@edge" here`)

	edge, err := clientcmd.LoadFromFile(second)
	harness.Must(t, err)
	edge.Contexts, edge.CurrentContext = map[string]*clientcmdapi.Context{"edge": edge.Contexts["default"]}, ""
	harness.Must(t, clientcmd.WriteToFile(*edge, second))
	p = l.Start([]string{"KUBECONFIG=" + l.Source + ":" + second}, l.Binary, "search", "-k", "cm", "-n", l.Namespace, "-o", "name", "--contexts", "edge")
	fixture.Equal(t, "the exit code", p.ExitCode(), 0)
	fixture.Equal(t, "the objects of a context whose cluster is hidden", p.Out.String(), "configmap/in-m2@edge\n")
}

func TestLocalAddsUpTheRightsOfOneClustersContexts(t *testing.T) {
	t.Parallel()
	m1, user := fleet.Member("m1"), harness.UniqueName(t)
	contexts := map[string]*rest.Config{"a": m1.ConfigAs(user + "-a"), "b": m1.ConfigAs(user + "-b")}
	l := fixture.NewLaptop(t, contexts)
	namespaces := map[string]string{"a": l.Namespace, "b": fleet.NewNamespace(t)}
	for name, namespace := range namespaces {
		_, err := m1.GrantRole(t.Context(), harness.UserSubject(user+"-"+name), namespace, "edit")
		harness.Must(t, err)
		harness.Eventually(t, func(ctx context.Context) error {
			return fleet.Kubectl(contexts[name]).In(namespace).Run(ctx, "create", "configmap", "of-"+name).Err()
		})
		l.Edit(func(c *clientcmdapi.Config) { c.Contexts[name].Namespace = namespace })
	}
	p := l.Run(0, listConfigMaps(), "of-a", "of-b", `context "b" is part of cluster a`, "Warning: cluster a is shown only for namespaces")
	fixture.Equal(t, "rows of one object", strings.Count(p.Out.String(), "in-m1"), 1)
	l.Run(0, []string{"search", "-k", "cm"}, "of-a", "of-b")
	labelled := l.Write("labels.yaml", "members: [{match: b, labels: {env: prod}}]")
	l.Run(0, []string{"search", "-k", "cm", "--config", labelled, "--cluster-selector", "env=prod"}, "of-a", "of-b")
	l.Run(1, []string{"local", "--", "kubectl", "-n", namespaces["b"], "delete", "configmap", "of-b@b", "--ignore-not-found"}, "b is the same cluster as a")
	l.Run(0, []string{"local", "--require-complete", "--", "kubectl", "-n", namespaces["b"], "delete", "configmap", "of-b"}, "deleted")
}

func TestLocalSaysWhereItCouldNotLookForAName(t *testing.T) {
	t.Parallel()
	contexts := fixture.Contexts("m1")
	contexts["m2"] = fleet.Member("m2").ConfigAs(harness.UniqueName(t))
	l := fixture.NewLaptop(t, contexts)
	kubectl := func(command string) []string {
		return strings.Fields("local --require-complete -- kubectl -n " + l.Namespace + " " + command)
	}
	l.Run(3, kubectl("delete configmap in-m2 --ignore-not-found"), "cluster m2 is left out: its context may not get")
	l.Run(3, kubectl("get configmap in-m1"), "in-m1", "cluster m2 is left out")
	l.Run(3, append(kubectl("get configmaps -l"), "fleetlens.io/cluster in (m1,m22)"), "in-m1", `names "m22", which is no cluster`)
	l.Run(0, []string{"status", "--config", l.Write("typo.yaml", "contexts: [m1, m22]")}, `picks context "m22", which is not in the kubeconfig`)
	l.Run(1, []string{"status", "--config", l.Write("taken.yaml", "members: [{match: m1, name: m2}]")}, "another context's name")
	l.Run(1, []string{"problems", "--kubeconfig", l.Write("empty", "")}, "there is no context in")
}

func TestKubercDecidesWhichPluginsRun(t *testing.T) {
	t.Parallel()
	l := fixture.NewLaptop(t, fixture.Contexts("m1", "m2"))
	l.Issue("m2.json", fleet.Member("m2").Config, time.Now().Add(time.Hour))
	l.UsePlugin("m2", clientcmdapi.NeverExecInteractiveMode, "touch ran; cat m2.json")
	l.Edit(func(c *clientcmdapi.Config) { c.CurrentContext = "m2" })
	l.Write(".kube/kuberc", "apiVersion: kubectl.config.k8s.io/v1beta1\nkind: Preference\ncredentialPluginPolicy: DenyAll\n")
	l.Run(3, []string{"search", "-k", "cm", "-n", l.Namespace, "--require-complete"}, "in-m1", "the answer is partial for m2", "DenyAll")
	l.Run(1, []string{"kubeconfig"}, "DenyAll")
	if _, err := os.Stat(filepath.Join(l.Home, "ran")); err == nil {
		t.Error("the plugin was run")
	}
}

func TestReadingCommandsUseAnOrdinaryKubeconfig(t *testing.T) {
	t.Parallel()
	const arn = "arn:aws:eks:eu-west-1:123:cluster/prod-eu"
	l := fixture.NewLaptop(t, map[string]*rest.Config{arn: fleet.Member("m1").Config, "prod-us": fleet.Member("m2").Config, "lab": fleet.Member("m3").Config})
	l.Edit(func(c *clientcmdapi.Config) { c.CurrentContext = "lab" })
	search := func(flags string) []string {
		return strings.Fields("search in-m -o name -n " + l.Namespace + " " + flags)
	}
	finds := func(flags string, want string, notes ...string) {
		t.Helper()
		fixture.Equal(t, "search "+flags, strings.Join(strings.Fields(l.Run(0, search(flags), notes...).Out.String()), " "), want)
	}
	finds("", "configmap/in-m1@prod-eu configmap/in-m2@prod-us configmap/in-m3@lab", "Using 3 contexts of your kubeconfig: "+arn+", lab, prod-us")
	finds("-k cm --context prod-us", "configmap/in-m2@prod-us", "Using 1 context")
	finds("-k cm --contexts prod-*", "configmap/in-m2@prod-us", "although its member's name, prod-eu, matches")
	l.Run(1, strings.Fields("problems --cluster-selector env=prod"), "label contexts in "+filepath.Join(l.Home, ".config/fleetlens/config.yaml"))

	harness.Must(t, os.MkdirAll(filepath.Join(l.Home, ".config/fleetlens"), 0o700))
	l.Write(".config/fleetlens/config.yaml", "contexts: ['*prod*']\nmembers:\n- {match: prod-*, labels: {env: prod}}\n- {match: prod-us, name: us}\nscopes: {eu: '*-eu'}\n")
	finds("-k cm --cluster-selector env=prod", "configmap/in-m1@prod-eu configmap/in-m2@us")
	finds("-k cm --scope eu", "configmap/in-m1@prod-eu")
	finds("-k cm --contexts lab", "configmap/in-m3@lab")
	l.Run(1, search("--config "+l.Write("bad.yaml", "contexts: [lab]\nscope: {}\n")), `bad.yaml: line 2: unknown key "scope"`)

	for typed, want := range map[string]string{
		"status ": "prod-eu us", "search -c us,p": "us,prod-eu", "search -k pods,configm": "pods,configmaps", "drift deployments.a": "deployments.apps",
		"tree -n " + l.Namespace + " cm/in": "cm/in-m1@prod-eu cm/in-m2@us", "problems --contexts l": "lab",
	} {
		choices, _, _ := strings.Cut(l.Run(0, strings.Split("__complete "+typed, " ")).Out.String(), "\n:")
		fixture.Equal(t, "completions of "+typed, strings.Join(strings.Fields(choices), " "), want)
	}
	l.Start(nil, l.Binary, "ui", "--open=false", "--port=0").WaitFor("Using 2 contexts", "Dashboard: http://127.0.0.1:")
}

func TestHostThatIsDownIsNotReplacedByTheKubeconfig(t *testing.T) {
	t.Parallel()
	closed, err := fleet.FreePort() // the port of a listener that has closed could go to another test's
	harness.Must(t, err)
	contexts := fixture.Contexts("m1")
	contexts["host"] = admin.HostConfig()
	l := fixture.NewLaptop(t, contexts)
	l.Edit(func(c *clientcmdapi.Config) { c.CurrentContext = "host" })
	if p := l.Run(0, []string{"status"}, "m3"); p.Errors() != "" {
		t.Errorf("a host's fleet came with %q", p.Errors())
	}
	config, err := clientcmd.LoadFromFile(l.Source)
	harness.Must(t, err)
	config.Clusters["host"].ProxyURL = "http://127.0.0.1:" + strconv.Itoa(closed)
	harness.Must(t, clientcmd.WriteToFile(*config, l.Source))
	l.Run(1, []string{"status"}, "connection refused")
	l.Run(0, []string{"status", "--contexts", "m1"}, "Using 1 context")
}
