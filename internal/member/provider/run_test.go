package provider

import (
	"context"
	"strings"
	"testing"
	"time"

	clientauthenticationv1 "k8s.io/client-go/pkg/apis/clientauthentication/v1"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

func script(text string) Provider {
	return Provider{Name: "cloud", ExecConfig: &clientcmdapi.ExecConfig{
		APIVersion: "client.authentication.k8s.io/v1", Command: "sh", Args: []string{"-c", text}, Env: []clientcmdapi.ExecEnvVar{{Name: "TOKEN", Value: "hunter2"}},
	}}
}

func printing(status string) string {
	return `echo "{apiVersion: client.authentication.k8s.io/v1, kind: ExecCredential, status: {` + status + `}}"`
}

func TestAPluginGetsItsEnvironmentAndItsCluster(t *testing.T) {
	p := script(`case "$KUBERNETES_EXEC_INFO" in *'"server":"https://m1"'*) ` + printing(`token: $TOKEN, expirationTimestamp: '2999-01-01T00:00:00Z'`) + `; esac`)
	if got, err := p.run(t.Context(), &clientauthenticationv1.Cluster{Server: "https://m1"}); err != nil || got.token != "hunter2" || got.expires.UTC().Year() != 2999 {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestAPluginsFailureQuotesNothingThatItPrinted(t *testing.T) {
	for text, want := range map[string]string{
		`echo $TOKEN; echo $TOKEN >&2; exit 3`:                                 "exit status 3",
		`echo $TOKEN`:                                                          "not an ExecCredential",
		`echo "{\"token\": \"$TOKEN\"}"`:                                       "not an ExecCredential",
		printing(`clientKeyData: $TOKEN`):                                      "no token",
		printing(`token: Bearer $TOKEN`):                                       "white space",
		printing(`expirationTimestamp: $TOKEN`):                                "not an ExecCredential",
		printing(`token: $TOKEN, expirationTimestamp: '2001-01-01T00:00:00Z'`): "has expired",
	} {
		if _, err := script(text).run(t.Context(), nil); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestAPluginThatHangsIsKilled(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	began := time.Now()
	if _, err := script("exec sleep 60").run(ctx, nil); err == nil || !strings.Contains(err.Error(), "was killed") || time.Since(began) > 30*time.Second {
		t.Errorf("got %v after %s", err, time.Since(began))
	}
}
