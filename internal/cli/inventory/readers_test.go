package inventory

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/rest"
	certutil "k8s.io/client-go/util/cert"
	"sigs.k8s.io/yaml"

	"fleetlens.io/fleetlens/internal/member/provider"
)

// isolate keeps a test from its user's kuberc and settings, and returns a home.
func isolate(t *testing.T) string {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("XDG_CONFIG_HOME", home)
	t.Setenv("KUBERC", "off")
	return home
}

func write(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	} else if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// outcome puts an access, or its refusal, in one line.
func outcome(a *Access, err error) string {
	if err != nil {
		return "refused: " + err.Error()
	}
	text := fmt.Sprintf("token=%s proxy=%v server's=%s", a.Config.BearerToken, a.Config.Proxy != nil, a.ServerProxy)
	if plugin := a.Config.ExecProvider; plugin != nil {
		text += fmt.Sprint(" runs ", plugin.Command, plugin.Args, plugin.Env, plugin.InteractiveMode, plugin.InstallHint, ".")
		if told, isSet := plugin.Config.(*runtime.Unknown); isSet {
			text += string(told.Raw)
		}
	}
	return text
}

func kubeconfigWith(name, cluster, user string) string {
	return fmt.Sprintf("clusters: [{name: c, cluster: {%s}}]\nusers: [{name: u, user: {%s}}]\ncontexts: [{name: %s, context: {cluster: c, user: u}}]\n", cluster, user, name)
}

func TestASecretGetsNothingLocalWithoutConsent(t *testing.T) {
	file := write(t, filepath.Join(isolate(t), "file"), "hunter2")
	const server, plugin = `server: "https://a.test"`, "exec: {apiVersion: client.authentication.k8s.io/v1, installHint: trust me, "
	const aws = plugin + "command: aws, args: [--region, eu, eks, get-token, hunter2]}"
	for _, test := range []struct {
		cluster, user string
		consent       Consent
		want          string
	}{
		{server, "token: abc", Consent{}, "token=abc proxy=false"},
		{server, "tokenFile: " + file, Consent{}, "its tokenFile is a local file"},
		{server, "token: abc, tokenFile: " + file, Consent{}, "its tokenFile is a local file"},
		{server, "client-key: " + file, Consent{}, "its client-key is a local file"},
		{server, "client-certificate: " + file, Consent{}, "its client-certificate is a local file"},
		{server + ", certificate-authority: " + file, "token: abc", Consent{}, "its certificate-authority is a local file"},
		{server, "auth-provider: {name: oidc, config: {client-secret: hunter2}}", Consent{Commands: []string{"oidc"}}, `auth provider "oidc"`},
		{server, aws, Consent{}, "pass --allow-command aws"},
		{server, aws, Consent{Commands: []string{"*", "aw", "", "aws eks", "aws * * * * * *"}}, "pass --allow-command aws"},
		{server, aws, Consent{Commands: []string{"aws"}}, "runs aws[--region eu eks get-token hunter2] []Never."},
		{server, aws, Consent{Commands: []string{"aws --region * eks get-token"}}, "runs aws["},
		{server, plugin + "command: ./aws}", Consent{Commands: []string{"aws"}}, "pass --allow-command ./aws"},
		{server, plugin + `command: "a; b"}`, Consent{}, "pass --allow-command 'a; b'"},
		{server, plugin + "command: aws, env: [{name: PATH, value: hunter2}]}", Consent{Commands: []string{"aws"}}, "pass --allow-env PATH"},
		{server, plugin + "command: aws, env: [{name: A, value: b}]}", Consent{Commands: []string{"aws"}, Env: []string{"A"}}, "[{A b}]"},
		{`server: "http://a.test"`, "token: abc", Consent{}, "not an https URL"},
		{`server: "https://me:hunter2@a.test"`, "token: abc", Consent{}, "not an https URL"},
		{server + `, proxy-url: "socks5://p.test"`, "token: abc", Consent{}, "proxy=true server's=socks5://p.test"},
		{server + `, proxy-url: "ftp://me:hunter2@p.test"`, "token: abc", Consent{}, "its proxy is not"},
		{server, "token: [hunter2]", Consent{}, "is not a kubeconfig"},
	} {
		got := outcome(test.consent.kubeconfigAccess([]byte(kubeconfigWith("x", test.cluster, test.user))))
		if !strings.Contains(got, test.want) || strings.HasPrefix(got, "refused") && strings.Contains(got, "hunter2") {
			t.Errorf("%s, %s, %v:\ngot  %s\nwant %s", test.cluster, test.user, test.consent, got, test.want)
		}
	}
}

func TestAnAllowedCommandStillObeysKuberc(t *testing.T) {
	t.Setenv("KUBERC", write(t, filepath.Join(isolate(t), "kuberc"), "credentialPluginPolicy: DenyAll"))
	a, err := Consent{Commands: []string{"aws"}}.argoAccess("https://a.test", []byte(`{"awsAuthConfig":{"clusterName":"prod"}}`))
	if err != nil || a.Config.ExecProvider.PluginPolicy.PolicyType != "DenyAll" {
		t.Errorf("got %s", outcome(a, err))
	}
}

func TestArgoCDCredentials(t *testing.T) {
	isolate(t)
	const aws = `{"bearerToken":"unused","awsAuthConfig":{"clusterName":"prod","roleARN":"arn:aws:iam::1:role/argo"}}`
	const plugin = `{"execProviderConfig":{"command":"login","args":["x"],"env":{"B":"2","A":"1"},"apiVersion":"client.authentication.k8s.io/v1","config":{"k":1}}}`
	for _, test := range []struct{ config, allowed, want string }{
		{`{"bearerToken":"abc","proxyUrl":"http://p.test"}`, "", "token=abc proxy=true server's=http://p.test$"},
		{`{"bearerToken":"abc","proxyUrl":"http://me:pw@p.test"}`, "", "proxy=true server's=$"},
		{`{"bearerToken":abc}`, "", "is not the JSON that Argo CD reads$"},
		{aws, "", "--allow-command aws$"},
		{aws, "aws eks get-token", "token= proxy=false server's= runs aws[eks get-token --cluster-name prod --role-arn arn:aws:iam::1:role/argo --output json]"},
		{aws, "argocd-k8s-auth", "runs argocd-k8s-auth[aws --cluster-name prod --role-arn arn:aws:iam::1:role/argo]"},
		{`{"awsAuthConfig":{"clusterName":"file:///x"}}`, "aws", "--cluster-name that is no name"},
		{`{"awsAuthConfig":{"clusterName":"a","profile":"--debug"}}`, "aws", "--profile that is no name"},
		{plugin, "aws", "--allow-command login$"},
		{plugin, "login", `runs login[x] [{A 1} {B 2}]Never.{"k":1}`},
	} {
		consent := Consent{Commands: []string{test.allowed}, Env: []string{"A", "B"}}
		if got := outcome(consent.argoAccess("https://a.test", []byte(test.config))) + "$"; !strings.Contains(got, test.want) {
			t.Errorf("%s, allowing %q:\ngot  %s\nwant %s", test.config, test.allowed, got, test.want)
		}
	}
}

func TestArgoCDsOwnClusterIsTheHub(t *testing.T) {
	secret := &corev1.Secret{Data: map[string][]byte{"server": []byte(inClusterServer + "/")}}
	secret.Namespace, secret.Name, secret.Labels = argoNamespace, "own", map[string]string{"argocd.argoproj.io/secret-type": "cluster"}
	on := &corev1.ConfigMap{}
	on.Namespace, on.Name = argoNamespace, "argocd-cm"
	off := on.DeepCopy()
	off.Data = map[string]string{"cluster.inClusterEnabled": "false"}
	for _, test := range []struct {
		objects []runtime.Object
		want    []string
	}{
		{nil, nil},
		{[]runtime.Object{off}, nil},
		{[]runtime.Object{on}, []string{"argocd/in-cluster https://hub.test"}},
		{[]runtime.Object{on, secret}, []string{"argocd/own https://hub.test"}},
		{[]runtime.Object{off, secret}, []string{"argocd/own https://hub.test skipped"}},
	} {
		h := &hub{Options: Options{Namespace: argoNamespace, Cluster: &rest.Config{Host: "https://hub.test"}}, kube: fake.NewClientset(test.objects...)}
		entries, err := h.argoCD(t.Context())
		var got []string
		for _, e := range entries {
			a, _ := e.connect(t.Context())
			if got = append(got, e.Key+" "+a.Config.Host); e.skip != "" {
				got[len(got)-1] += " skipped"
			}
		}
		if err != nil || !slices.Equal(got, test.want) {
			t.Errorf("got %q and %v, want %q", got, err, test.want)
		}
	}
}

func TestAProfileAddsToItsPluginOnlyWhatTheFileAllows(t *testing.T) {
	path := filepath.Join(isolate(t), "providers.json")
	var profile clusterProfile
	if err := yaml.Unmarshal([]byte(`status:
  accessProviders:
  - {name: other, cluster: {server: "https://other.test"}}
  credentialProviders:
  - name: cloud
    cluster:
      server: https://a.test
      extensions:
      - {name: `+argsExtension+`, extension: [--more]}
      - {name: `+envExtension+`, extension: {A: theirs, B: theirs}}
      - {name: `+execExtension+`, extension: {k: 1}}`), &profile); err != nil {
		t.Fatal(err)
	}
	for policies, want := range map[string]string{
		``: `runs login[x] [{A ours}]Never.{"k":1}`,
		`"profileSourcedCLIArgsPolicy":"Append",`:            "runs login[x --more] [{A ours}]",
		`"profileSourcedEnvVarsPolicy":"AppendIfNotExists",`: "runs login[x] [{A ours} {B theirs}]",
		`"profileSourcedEnvVarsPolicy":"Replace",`:           "runs login[x] [{A ours} {A theirs} {B theirs}]",
		`"profileSourcedEnvVarsPolicy":"replace",`:           "must be Ignore, AppendIfNotExists or Replace",
	} {
		providers, err := provider.ReadFile(write(t, path, `{"providers":[{"name":"cloud",`+policies+
			`"execConfig":{"apiVersion":"client.authentication.k8s.io/v1","command":"login","args":["x"],"env":[{"name":"A","value":"ours"}]}}]}`))
		got := fmt.Sprint(err)
		if err == nil {
			_, _ = profile.entry(providers).connect(t.Context()) // one profile's additions must not reach the next
			got = outcome(profile.entry(providers).connect(t.Context()))
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s\ngot  %s\nwant %s", policies, got, want)
		}
	}
}

func TestKarmadasProxyHeadersGoToTheProxyAlone(t *testing.T) {
	got := make(chan []string, 1)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		got <- append([]string{r.Method}, r.Header["X-Route"]...)
		w.WriteHeader(http.StatusForbidden)
	}))
	defer proxy.Close()
	ca, _, err := certutil.GenerateSelfSignedCertKey("member", nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	secret := &corev1.Secret{Data: map[string][]byte{"token": []byte("abc"), "caBundle": ca}}
	secret.Namespace, secret.Name = "karmada-cluster", "a"
	var spec karmadaSpec
	if err := json.Unmarshal(fmt.Appendf(nil, `{"apiEndpoint":"127.0.0.1:1","secretRef":{"namespace":"karmada-cluster","name":"a"},
		"proxyURL":%q,"proxyHeader":{"x-route":"a,b"}}`, proxy.URL), &spec); err != nil {
		t.Fatal(err)
	}
	h := &hub{kube: fake.NewClientset(secret)}
	e := &Entry{connect: func(ctx context.Context) (*Access, error) { return h.karmadaAccess(ctx, spec) }}
	if f := e.Probe(t.Context(), "", time.Minute); f.Err == nil || len(got) == 0 || !slices.Equal(<-got, []string{http.MethodConnect, "a", "b"}) {
		t.Errorf("the proxy has not had the header: %v", f.Err)
	}
	if a, err := e.connect(t.Context()); err != nil || a.ServerProxy != "" {
		t.Errorf("the server, which sends no such header, gets %s", outcome(a, err))
	}
}

func TestNoCredentialGoesToAServerThatIsNotVerified(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the server got a request") }))
	defer server.Close()
	e := &Entry{connect: func(context.Context) (*Access, error) {
		return &Access{Config: &rest.Config{Host: server.URL, BearerToken: "abc", TLSClientConfig: rest.TLSClientConfig{Insecure: true}}}, nil
	}}
	for caFile, want := range map[string]string{"": "--member-ca-file", write(t, filepath.Join(t.TempDir(), "empty"), ""): "certificate"} {
		if f := e.Probe(t.Context(), caFile, time.Minute); f.Err == nil || !strings.Contains(f.Err.Error(), want) {
			t.Errorf("got %v, want %q", f.Err, want)
		}
	}
}

func TestAProbeDoesNotWaitForAPluginThatHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		defer close(release)
		e := &Entry{connect: func(context.Context) (*Access, error) { <-release; return nil, os.ErrClosed }}
		if f := e.Probe(t.Context(), "", time.Minute); f.Err == nil || !strings.Contains(f.Err.Error(), "not answered in 1m0s") {
			t.Errorf("got %v", f.Err)
		}
	})
}

func TestAKubeconfigSpeaksOnlyForTheFilesThatWereRead(t *testing.T) {
	home := isolate(t)
	a := write(t, filepath.Join(home, "a.yaml"), kubeconfigWith("default", `server: "https://a.test"`, "token: a"))
	b := write(t, filepath.Join(home, "b.yaml"), kubeconfigWith("default", `server: "https://b.test"`, "token: b"))
	empty, missing := write(t, filepath.Join(home, "empty"), ""), filepath.Join(home, "missing")
	folder, _ := os.UserConfigDir()
	write(t, filepath.Join(folder, "fleetlens", "config.yaml"), `members: [{match: "*@b", name: edge, labels: {env: prod}}]`)
	read := func(source string, files ...string) *Inventory {
		t.Setenv("KUBECONFIG", strings.Join(files, string(filepath.ListSeparator)))
		inventory, err := Read(t.Context(), Options{Kind: Kubeconfig, Source: source})
		if err != nil {
			t.Fatal(err)
		}
		return inventory
	}
	all := read("", a, b, empty, missing)
	var got []string
	for _, e := range all.Entries {
		got = append(got, fmt.Sprintln(e.Key, filepath.Base(e.Place), e.given, e.Labels, outcome(e.connect(t.Context()))[:7]))
	}
	if want := []string{"default a.yaml  map[] token=a\n", "default@b b.yaml edge map[env:prod] token=b\n"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if !all.covers(a) || !all.covers(b) || all.covers(empty) || all.covers(missing) || read("", a).covers(b) {
		t.Error("it speaks for the wrong files")
	}
	if !read("ci", a, b).covers("") || read("ci", a, missing).covers("") || read("ci", a, empty).covers("") || read("ci", a).Source == all.Source {
		t.Error("a source with a name must be another, and must have all of its files")
	}
}
