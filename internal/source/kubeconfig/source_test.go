package kubeconfig

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Nothing in these tests is dialled or run.
const sample = `
current-context: b
clusters:
- {name: one, cluster: {server: "https://one.invalid"}}
- {name: one-again, cluster: {server: "https://ONE.invalid:443/"}}
- {name: gateway, cluster: {server: "https://gateway.invalid"}}
- {name: no-ca, cluster: {server: "https://no-ca.invalid", certificate-authority: missing.crt}}
users:
- {name: token, user: {token: secret}}
- {name: x, user: {exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: login, args: [x]}}}
- {name: z, user: {exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: login, args: [z]}}}
- {name: oidc, user: {auth-provider: {name: oidc, config: {client-id: a, idp-issuer-url: "https://idp.invalid"}}}}
contexts:
- {name: a, context: {cluster: one, user: token}}
- {name: b, context: {cluster: one-again, user: token}}
- {name: c, context: {cluster: no-ca, user: token}}
- {name: x, context: {cluster: gateway, user: x}}
- {name: z, context: {cluster: gateway, user: z}}
`

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, content string) (*Source, *Reading) {
	path := filepath.Join(t.TempDir(), "config")
	must(t, os.WriteFile(path, []byte(content), 0o600))
	s, reading, err := Open(Options{Path: path})
	must(t, err)
	return s, reading
}

func expectMembers(t *testing.T, reading *Reading, want string) {
	t.Helper()
	var names []string
	for _, c := range reading.Contexts {
		if c.Skipped == "" {
			names = append(names, c.Member.Name)
		}
	}
	if got := strings.Join(names, " "); got != want {
		t.Errorf("the members are %q, want %q", got, want)
	}
}

func TestKubeconfigReadsTheSameHoweverItWasSaved(t *testing.T) {
	windows := "\ufeff" + strings.ReplaceAll(sample, "\n", "\r\n")
	wide, err := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune(windows)))
	must(t, err)
	for _, content := range []string{sample, windows, string(wide), "---" + sample} {
		_, reading := open(t, content)
		expectMembers(t, reading, "b x z")
	}
}

func TestSwitchingContextsChangesNoMember(t *testing.T) {
	s, _ := open(t, sample)
	s.config.CurrentContext = "a"
	expectMembers(t, s.read(), "b x z")
}

func TestMemberWhoseContextBreaksStays(t *testing.T) {
	s, before := open(t, sample)
	delete(s.config.Clusters, "one-again")
	after := s.read()
	expectMembers(t, after, "a b x z") // a can no longer be known to be b's cluster
	if b := after.Contexts[1].Member; b.Problem == nil || b.Target != before.Contexts[1].Member.Target {
		t.Errorf("b is %+v", b)
	}
}

// claimOf returns what a context would find in a cluster with a UID.
func (s *Source) claimOf(t *testing.T, context, uid string) claim {
	conn, err := connect(s.config, context, s.policy)
	must(t, err)
	return claim{conn.route, conn.digest, fingerprint{address: conn.address, uid: uid}}
}

func TestOneAddressWithOtherCredentialsIsNotTakenForOneCluster(t *testing.T) {
	s, reading := open(t, strings.Replace(sample, "one-again, user: token", "one-again, user: oidc", 1))
	expectMembers(t, reading, "a b x z")
	must(t, s.claims.stake("b", s.claimOf(t, "b", "1")))
	must(t, s.claims.stake("a", s.claimOf(t, "a", "2")))
	expectMembers(t, s.read(), "a b x z")
	if s.claims.stake("a", s.claimOf(t, "a", "1")) == nil {
		t.Error("two contexts have one cluster")
	}
	reading = s.read()
	expectMembers(t, reading, "b x z")
	if b := reading.Contexts[1].Member; len(b.Alternates) != 1 {
		t.Errorf("b has %d alternates, want a's credentials", len(b.Alternates))
	}
}

func TestContextTakesOverAClusterWhenItsRivalLeaves(t *testing.T) {
	s, _ := open(t, sample)
	must(t, s.claims.stake("z", s.claimOf(t, "z", "1")))
	if s.claims.stake("x", s.claimOf(t, "x", "1")) == nil {
		t.Error("two contexts have one cluster")
	}
	expectMembers(t, s.read(), "b z")
	delete(s.config.Contexts, "z")
	expectMembers(t, s.read(), "b x")
}

func TestWrittenFileKeepsWhatItsUserAdded(t *testing.T) {
	f := &File{Path: filepath.Join(t.TempDir(), "fleet"), Root: &rest.Config{Host: "https://local.invalid", BearerToken: "secret"}, Current: "all"}
	load := func() *clientcmdapi.Config {
		config, err := clientcmd.LoadFromFile(f.Path)
		must(t, err)
		return config
	}
	must(t, f.Write(map[string]string{"all": "", "m1": ""}))
	config := load()
	config.CurrentContext, config.Contexts["all"].Namespace, config.AuthInfos["mine"] = "m1", "shop", &clientcmdapi.AuthInfo{Token: "mine"}
	must(t, clientcmd.WriteToFile(*config, f.Path))

	must(t, f.Write(map[string]string{"all": ""}))
	if config = load(); config.CurrentContext != "m1" || config.Contexts["m1"] != nil || config.Contexts["all"].Namespace != "shop" {
		t.Errorf("after m1 left: %+v", config)
	}
	must(t, f.Remove())
	if config = load(); len(config.AuthInfos) != 1 || config.AuthInfos["mine"] == nil || len(config.Clusters) > 0 {
		t.Errorf("after the end: %+v", config)
	}
}
