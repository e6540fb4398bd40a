package agent

import (
	"bufio"
	"net/http"
	"strings"
	"testing"
)

// parse reads a request as the agent's server does. Its lines are separated by "|".
func parse(t *testing.T, text string) *http.Request {
	t.Helper()
	line, headers, _ := strings.Cut(text+"|", "|")
	req, err := http.ReadRequest(bufio.NewReader(strings.NewReader(line + " HTTP/1.1\r\nHost: edge\r\n" + strings.ReplaceAll(headers, "|", "\r\n") + "\r\n")))
	if err != nil {
		t.Fatal(err)
	}
	return req
}

func TestLimits(t *testing.T) {
	const (
		alice   = "|Impersonate-User: fleetlens:alice"
		upgrade = "|Connection: Upgrade|Upgrade: websocket"
		pod     = "/api/v1/namespaces/shop/pods/web"
	)
	for name, test := range map[string]struct {
		limits  Limits
		allowed []string
		// refused has a part of each request's reason.
		refused map[string]string
	}{
		"the reader": {
			allowed: []string{
				"GET /version", "GET /readyz", "GET /api", "GET /apis", "GET /api/v1", "GET /apis/apps/v1",
				"GET /api/v1/pods?limit=500", "GET /api/v1/namespaces/shop/configmaps?watch=1", "GET /api/v1/namespaces", "GET /apis/example.com/v1/secrets",
			},
			refused: map[string]string{
				"GET /api/v1/secrets":                            "--allow-secrets",
				"GET /api/v1/secrets/":                           "--allow-secrets",
				"GET /api/v1/%73ecrets":                          "--allow-secrets",
				"GET /api/v1/namespaces/shop/secrets?watch=true": "--allow-secrets",
				"GET /api/v1/namespaces%2Fshop%2Fsecrets":        "--allow-secrets",
				"GET /api/v1/watch/secrets":                      "only list and watch",
				"GET /api/v1/namespaces/shop/secrets/password":   "only list and watch",
				"GET /api/v1//secrets":                           "empty segment",
				"GET /api/v1/nodes//proxy/x":                     "empty segment",
				"GET //api/v1/secrets":                           "empty segment",
				"GET /api/v1/pods/../secrets":                    ". or ..",
				"GET /apis/%2E%2E/api/v1/secrets":                ". or ..",
				"GET " + pod + "/log":                            "only list and watch",
				"GET " + pod + "/exec" + upgrade:                 "only list and watch",
				"GET /api/v1/nodes/n1/proxy//pods":               "only list and watch",
				"GET /api/v1/pods" + upgrade:                     "only list and watch",
				"DELETE /api/v1/namespaces/shop/pods":            "only list and watch",
				"HEAD /api/v1/pods":                              "only list and watch",
				"GET /metrics":                                   "only list and watch",
				"GET /logs/kube-apiserver.log":                   "only list and watch",
				"GET http://127.0.0.1:1/version":                 "its own API server",
				"CONNECT 127.0.0.1:1":                            "its own API server",
				"OPTIONS *":                                      "its own API server",
			},
		},
		"a reader with Secrets": {limits: Limits{AllowSecrets: true}, allowed: []string{"GET /api/v1/secrets", "GET /api/v1/pods"}},
		"a narrowed reader": {
			limits:  Limits{Resources: []string{"pods", "deployments.apps"}},
			allowed: []string{"GET /apis", "GET /api/v1/pods", "GET /apis/apps/v1/deployments"},
			refused: map[string]string{
				"GET /api/v1/configmaps": "--resources", "GET /apis/metrics.k8s.io/v1beta1/pods": "--resources", "GET /api/v1/secrets": "Secrets",
			},
		},
		"identities": {
			allowed: []string{
				"DELETE " + pod + alice + "|Impersonate-Group: fleetlens:system:masters", "GET /api/v1/secrets" + alice + "|Impersonate-Extra-Scopes: a",
				"GET " + pod + "/proxy/a//b" + alice,
			},
			refused: map[string]string{
				"GET /version|Impersonate-User: alice":                        "lacks the prefix",
				"GET /version|impersonate-user: system:admin":                 "lacks the prefix",
				"GET /version|Impersonate-User: Fleetlens:alice":              "lacks the prefix",
				"GET /version" + alice + "|Impersonate-Group: system:masters": "lacks the prefix",
				"GET /version" + alice + "|Impersonate-Group:":                "lacks the prefix",
				"GET /version" + alice + "|Impersonate-User: admin":           "exactly one",
				"GET /api/v1/secrets|Impersonate-User:":                       "exactly one",
				"GET /api/v1/secrets|Impersonate-Group: fleetlens:sre":        "exactly one",
				"GET /api/v1/secrets|Impersonate-Extra-Scopes: a":             "exactly one",
				"GET /version" + alice + "|Impersonate-Uid: 0":                "Impersonate-Uid",
				"GET /version" + alice + "|Fleetlens-Identity: Shared":        "--allow-shared-identity",
			},
		},
		"shared identities": {
			limits:  Limits{AllowSharedIdentity: true},
			allowed: []string{"GET /version|Impersonate-User: alice|Impersonate-Group: fleetlens:system:authenticated|Fleetlens-Identity: Shared"},
			refused: map[string]string{
				"GET /version|Impersonate-User: system:serviceaccount:kube-system:default":       "lacks the prefix",
				"GET /version|Impersonate-User: alice|Impersonate-Group: kubeadm:cluster-admins": "lacks the prefix",
			},
		},
		"read-only": {
			limits: Limits{ReadOnly: true},
			allowed: []string{
				"GET " + pod + alice, "GET " + pod + "/log" + alice, "GET /openapi/v3" + alice,
				"POST /apis/authorization.k8s.io/v1/selfsubjectaccessreviews" + alice,
			},
			refused: map[string]string{
				"PATCH " + pod + alice:                 "read-only",
				"POST " + pod + "/eviction" + alice:    "read-only",
				"GET " + pod + "/exec" + alice:         "read-only",
				"GET " + pod + "/portforward" + alice:  "read-only",
				"GET /api/v1/nodes/n1/proxy/x" + alice: "read-only",
				"GET /api/v1/proxy/nodes/n1" + alice:   "read-only",
				"GET /apis/vm.example.com/v1/machines/a/console" + alice + upgrade + "|Content-Length: 1": "read-only",
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			for _, text := range test.allowed {
				if err := test.limits.check(parse(t, text)); err != nil {
					t.Errorf("%s: %v", text, err)
				}
			}
			for text, want := range test.refused {
				if err := test.limits.check(parse(t, text)); err == nil || !strings.Contains(err.Error(), want) {
					t.Errorf("%s: got %v, want a refusal with %q", text, err, want)
				}
			}
		})
	}
}
