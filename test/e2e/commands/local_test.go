package commands

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

func TestLocalServesAnUntidyKubeconfig(t *testing.T) {
	t.Parallel()
	const arn = "arn:aws:eks:eu-west-1:123:cluster/Prod"
	m1, m2 := fleet.Member("m1"), fleet.Member("m2")
	byName := rest.CopyConfig(m2.Config)
	byName.Host, byName.ServerName = strings.Replace(byName.Host, "127.0.0.1", "localhost", 1), "127.0.0.1"
	l := fixture.NewLaptop(t, map[string]*rest.Config{
		arn: m1.Config, "again": m1.Config, "Dev": m2.Config, "Dev/by-name": byName, "broken": m1.Config, "team": admin.Config("all"),
	})
	l.Edit(func(c *clientcmdapi.Config) {
		c.CurrentContext, c.Contexts[arn].Namespace, c.Contexts["broken"].Cluster = arn, l.Namespace, "gone"
	})
	before, err := os.ReadFile(l.Source)
	harness.Must(t, err)
	p := l.Serve(nil, "--scope", "eks=arn:*")
	p.WaitFor(`context "`+arn+`" is cluster prod`, `context "again" is part of cluster prod: it is the same cluster as context "`+arn,
		`context "broken" is skipped: its cluster "gone" is not in the kubeconfig`, `context "team" is skipped: it is a view of a fleet`,
		`: it is the same cluster as context "Dev`, "cluster prod is ready, Kubernetes v1.")
	dev := "dev" // whichever of the two answered first
	if strings.Contains(p.Printed(), `context "Dev" is part of`) {
		dev = "dev-by-name"
	}

	t.Run("no object shows twice", func(*testing.T) {
		l.WaitForObjects("all", "in-m1@prod", "in-m2@"+dev)
		l.WaitForObjects("eks", "in-m1@prod")
	})
	t.Run("the written kubeconfig is private and has every scope", func(t *testing.T) {
		written, err := clientcmd.LoadFromFile(l.Written())
		harness.Must(t, err)
		// A context that was merged keeps its name, which a command may be using already.
		want := []string{"all", "dev", "dev-by-name", "eks", "fleetlens", "prod", "qualified", "view"}
		if got := slices.Sorted(maps.Keys(written.Contexts)); !slices.Equal(got, want) || written.CurrentContext != "all" {
			t.Errorf("contexts are %q with %q current, want %q with all", got, written.CurrentContext, want)
		}
		if info, err := os.Stat(l.Written()); err != nil || info.Mode() != 0o600 {
			t.Errorf("the file is %v, %v", info, err)
		}
		harness.Must(t, fixture.Lacks(l.Kubectl("--context=fleetlens", "get", "members").String(), "prod", dev))
	})
	t.Run("writes and Secrets work, in the current context's namespace", func(t *testing.T) {
		harness.Must(t, l.Kubectl("--context=prod", "create", "secret", "generic", "key").Err())
		harness.Eventually(t, func(context.Context) error { return l.Kubectl("label", "secret", "key", "seen=yes").Err() })
		harness.Must(t, fixture.Lacks(m1.Kubectl().In(l.Namespace).Must(t, "get", "secrets", "-l", "seen=yes"), "key"))
	})
	t.Run("impersonation is refused", func(t *testing.T) {
		harness.Must(t, fixture.Lacks(l.Kubectl("--as=bob", "get", "--raw=/version").String(), "exit code 1", "acts only as each context's own user"))
	})
	t.Run("only health answers without the token", func(t *testing.T) {
		for _, token := range []string{"", "wrong"} {
			config := l.Config("fleetlens")
			config.BearerToken = token
			client, err := rest.HTTPClientFor(config)
			harness.Must(t, err)
			for _, path := range []string{
				"/healthz", "/livez", "/readyz", "/", "/version", "/apis", "/metrics", "/openapi/v2", "/debug/pprof/", "/healthz/../metrics",
				"/apis/search.fleetlens.io/v1alpha1/members", searchv1alpha1.ScopePath("all") + "/api/v1/secrets", searchv1alpha1.ScopePath("prod") + "/healthz",
			} {
				want := http.StatusUnauthorized
				if token == "" && slices.Contains([]string{"/healthz", "/livez", "/readyz"}, path) {
					want = http.StatusOK
				}
				resp, err := client.Get(config.Host + path)
				harness.Must(t, err)
				if resp.Body.Close(); resp.StatusCode != want {
					t.Errorf("%s with token %q: %s, want %d", path, token, resp.Status, want)
				}
			}
		}
	})
	t.Run("no file in use is overwritten", func(*testing.T) {
		l.Run(1, []string{"local"}, "belongs to another fleetlens local")
		l.Run(1, []string{"local", "--write-kubeconfig", l.Source}, "holds something that fleetlens local did not write")
	})

	harness.Must(t, p.Process.Signal(os.Interrupt))
	if code := p.ExitCode(); code != 0 {
		t.Errorf("exit code %d after Ctrl-C", code)
	}
	if _, err := os.Stat(l.Written()); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the fleet's kubeconfig outlived it: %v", err)
	}
	if after, _ := os.ReadFile(l.Source); !bytes.Equal(before, after) {
		t.Errorf("the user's kubeconfig was changed to:\n%s", after)
	}
}

func TestLocalWithRightsInOneNamespace(t *testing.T) {
	t.Parallel()
	m2, user := fleet.Member("m2"), harness.UniqueName(t)
	contexts := fixture.Contexts("m1")
	contexts["m2"] = m2.ConfigAs(user)
	l := fixture.NewLaptop(t, contexts)
	_, err := m2.GrantRole(t.Context(), harness.UserSubject(user), l.Namespace, "view")
	harness.Must(t, err)
	harness.Eventually(t, func(ctx context.Context) error {
		return fleet.Kubectl(contexts["m2"]).In(l.Namespace).Run(ctx, "get", "configmaps").Err()
	})
	l.Edit(func(c *clientcmdapi.Config) { c.Contexts["m2"].Namespace = l.Namespace })
	l.Serve(nil)

	l.WaitForObjects("all", "in-m1@m1", "in-m2@m2")
	harness.Must(t, fixture.Lacks(l.Kubectl("--context=m2", "get", "configmaps").String(), "in-m2"))
	harness.Eventually(t, func(context.Context) error {
		return fixture.Lacks(l.Kubectl("get", "configmaps", "-A").String(),
			"exit code 0", "in-m1", "in-m2", "Warning: cluster m2 is shown only for namespace "+l.Namespace+": its context may not list configmaps in all namespaces")
	})
}

func TestLocalReadOnlyRefusesWritesInEveryScope(t *testing.T) {
	t.Parallel()
	l := fixture.NewLaptop(t, fixture.Contexts("m1", "m2", "m3"))
	l.Serve(nil, "--read-only", "--contexts", "m1,?2", "--scope", "one=m1")
	l.WaitForObjects("all", "in-m1@m1", "in-m2@m2")
	for _, scope := range []string{"all", "qualified", "one", "m1"} {
		harness.Must(t, fixture.Lacks(l.Kubectl("--context", scope, "-n", l.Namespace, "delete", "configmap", "in-m1").String(), "exit code 1", "is read-only"))
	}
	fleet.Member("m1").Kubectl().In(l.Namespace).Must(t, "get", "configmap", "in-m1")
}

func TestLocalFollowsAListOfKubeconfigs(t *testing.T) {
	t.Parallel()
	m1, m2 := fleet.Member("m1"), fleet.Member("m2")
	proxy, err := m1.NewConnectProxy()
	harness.Must(t, err)
	t.Cleanup(proxy.Close)
	l := fixture.NewLaptop(t, fixture.Contexts("m1"))
	stranger := harness.NewAuthority("stranger").Client("admin")
	l.Write("client.crt", string(stranger.Cert))
	l.Write("client.key", string(stranger.Key))
	l.Edit(func(c *clientcmdapi.Config) {
		cluster := c.Clusters["m1"]
		cluster.Server, cluster.ProxyURL, cluster.TLSServerName = proxy.EndpointBehind, proxy.URL, m1.ServerName()
		c.AuthInfos["m1"] = &clientcmdapi.AuthInfo{ClientCertificate: "../client.crt", ClientKey: "../client.key"}
	})
	later := filepath.Join(l.Home, "later", "config")
	p := l.Serve([]string{"KUBECONFIG=" + l.Written() + ":" + l.Source + ":" + later}, "--scope", "first=m1")
	p.WaitFor("cluster m1 is not ready: it rejects the credentials")

	l.Write("client.crt", string(m1.Config.CertData))
	l.Write("client.key", string(m1.Config.KeyData))
	l.WaitForObjects("all", "in-m1@m1")

	harness.Must(t, l.Kubectl("config", "use-context", "view").Err())
	harness.Must(t, harness.WriteKubeconfig(later, "", map[string]*rest.Config{"m2": m2.Config}))
	l.WaitForObjects("all", "in-m1@m1", "in-m2@m2")
	l.WaitForObjects("m2", "in-m2@")
	harness.Must(t, fixture.Lacks(l.Kubectl("config", "current-context").Stdout, "view"))

	l.Write(".kube/config", "contexts: [")
	p.WaitFor("warning: the members stay as they are", l.Source)
	l.WaitForObjects("all", "in-m1@m1", "in-m2@m2")

	l.Write(".kube/config", "")
	p.WaitFor("cluster m1 has left")
	l.WaitForObjects("all", "in-m2@m2")
	if result := l.Kubectl("--context=first", "-n", l.Namespace, "get", "configmaps"); strings.Contains(result.Stdout, "in-m2") {
		t.Errorf("a scope whose member has left took another: %s", result)
	}
}

func TestLocalRunsACommand(t *testing.T) {
	t.Parallel()
	l := fixture.NewLaptop(t, fixture.Contexts("m1", "m2"))
	script := func(text string) []string { return []string{"local", "--", "sh", "-c", text} }

	p := l.Run(7, script("kubectl get configmaps -n "+l.Namespace+" -o name; exit 7"))
	if want := "configmap/in-m1\nconfigmap/in-m2\n"; p.Printed() != want {
		t.Errorf("the output is %q, want only the command's %q", p.Printed(), want)
	}
	l.Write("k9s", "#!/bin/sh\nexec kubectl config current-context\n")
	l.Run(0, []string{"local", "--", "k9s"}, "qualified")
	l.Run(127, []string{"local", "--", "no-such-program"}, "no-such-program", "not found")

	p = l.Start(nil, l.Binary, script(`trap 'n=$((n+1)); kubectl get --raw /readyz --context fleetlens && echo " after $n"' INT
		echo started; while :; do sleep 0.1; done`)...)
	p.WaitFor("started")
	for _, n := range []string{"1", "2"} {
		harness.Must(t, p.Process.Signal(os.Interrupt))
		p.WaitFor("ok after " + n)
	}
	harness.Must(t, p.Process.Signal(syscall.SIGTERM))
	if code := p.ExitCode(); code != 128+int(syscall.SIGTERM) {
		t.Errorf("exit code %d after SIGTERM", code)
	}
	if left, _ := filepath.Glob(filepath.Join(l.Home, "fleetlens-*")); len(left) > 0 {
		t.Errorf("temporary files are left: %q", left)
	}
}
