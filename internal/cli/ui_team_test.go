package cli

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/cli-runtime/pkg/genericiooptions"
)

func TestATeamsDashboardRefusesUnsafeFlags(t *testing.T) {
	t.Setenv(clientSecretVariable, "")
	t.Setenv("KUBECONFIG", os.DevNull)
	secret := filepath.Join(t.TempDir(), "secret")
	if err := os.WriteFile(secret, []byte("secret\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	plain := httptest.NewServer(http.NotFoundHandler())
	defer plain.Close()
	team := "--oidc-issuer-url=https://id.test --oidc-client-id=a --url=https://fleet.test --session-namespace=sessions --oidc-client-secret-file=" + secret
	for line, want := range map[string]string{
		"--bind-address=0.0.0.0":                    "listens only on 127.0.0.1",
		"--bind-address=0.0.0.0 --oidc-issuer-url=": "--oidc-issuer-url must be a URL",
		"--url=https://fleet.test":                  "needs --oidc-issuer-url",
		"--oidc-issuer-url=https://id.test":         "for a trial\n--session-namespace must name",
		"--impersonate":                             "needs --oidc-issuer-url",

		team + " --oidc-issuer-url=http://id.test":                   "must start with https://",
		team + " --url=http://fleet.test":                            "must start with https://",
		team + " --url=http://127.0.0.1:7410 --bind-address=0.0.0.0": "must start with https://",
		team + " --url=https://example.test/fleet":                   "cannot have a path",
		team + " --oidc-issuer-url=https://id.test" + discoveryPath:  "takes the issuer itself",
		team + " --oidc-client-id=":                                  "--oidc-client-id is missing",
		team + " --oidc-client-secret-file=":                         "the client secret is missing",
		team + " --oidc-ca-file=" + secret:                           "--oidc-ca-file",
		team + " --session-namespace=":                               "--session-namespace must name",
		team + " --session-lifetime=0":                               "between 1s and 720h",
		team + " --contexts=*":                                       "does not go with",
		team + " --oidc-auth-param=state=a":                          "cannot set state",
		team + " --oidc-required-claim=hd":                           "NAME=VALUE",
		team + " --oidc-groups-prefix=a:":                            "needs --impersonate",
		team + " --impersonate --oidc-username-prefix=":              "then a colon",
		team + " --impersonate --oidc-username-prefix=sys":           "then a colon",
		team + " --impersonate --oidc-groups-prefix=system:":         "nobody can be impersonated",
		team + " --server=" + plain.URL:                              "needs the host itself, over https",
	} {
		command := NewCommand(genericiooptions.NewTestIOStreamsDiscard())
		command.SetArgs(strings.Fields("ui " + line))
		if err := command.ExecuteContext(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", strings.TrimPrefix(line, team), err, want)
		}
	}
}

func TestTheClientSecretIsReadAsEditorsSaveIt(t *testing.T) {
	for content, wantErr := range map[string]string{
		"secret": "", "secret\n": "", "\ufeffsecret\r\n": "",
		"\n": "is empty", "id\nsecret\n": "one line", "\xff\xfes\x00e\x00": "UTF-16",
	} {
		flags := &teamFlags{secretFile: filepath.Join(t.TempDir(), "secret")}
		if err := os.WriteFile(flags.secretFile, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		err := flags.readSecret()
		if got := flags.options.SignIn.ClientSecret; wantErr == "" && got != "secret" {
			t.Errorf("%q: got %q, %v", content, got, err)
		}
		if wantErr != "" && (err == nil || !strings.Contains(err.Error(), wantErr)) {
			t.Errorf("%q: got %v, want %q", content, err, wantErr)
		}
	}
}
