package commands

import (
	"fmt"
	"strings"
	"testing"
)

func TestCRDsValidateAndDefault(t *testing.T) {
	t.Parallel()
	const secrets = `secretRef: {namespace: a, name: b}, impersonatorSecretRef: {namespace: a, name: c}`
	const endpoint = secrets + `, apiEndpoint: "https://m.example"`
	tests := []struct {
		name, kind, object, spec string
		code                     int
		want                     string
	}{
		{"a Cluster gets defaults", "Cluster", "x", endpoint, 0, "identity: Prefixed"},
		{"an endpoint with a path", "Cluster", "x", secrets + `, apiEndpoint: "https://m.example:6443/a/b"`, 0, "writes: Any"},
		{"an endpoint without TLS", "Cluster", "x", secrets + `, apiEndpoint: "http://m.example"`, 1, "must be an https URL"},
		{"an endpoint with credentials", "Cluster", "x", secrets + `, apiEndpoint: "https://u:p@m.example"`, 1, "must be an https URL"},
		{"no Secrets", "Cluster", "x", `apiEndpoint: "https://m.example"`, 1, "spec.secretRef: Required"},
		{"an agent", "Cluster", "x", `connection: Agent`, 0, ""},
		{"an agent and an endpoint", "Cluster", "x", `connection: Agent, apiEndpoint: "https://m.example"`, 1, "has no apiEndpoint"},
		{"an unknown write policy", "Cluster", "x", endpoint + `, writes: Some`, 1, "spec.writes: Unsupported"},
		{"an unknown proxy scheme", "Cluster", "x", endpoint + `, proxyURL: "ftp://p.example"`, 1, "must be an http, https or socks5 URL"},
		{"a name with a dot", "Cluster", "a.b", endpoint, 1, "must be a DNS label"},
		{"a Cluster named as a built-in scope", "Cluster", "all", endpoint, 1, "built-in scopes"},
		{"a Scope", "Scope", "x", `readOnly: true`, 0, "readOnly: true"},
		{"a Scope named as a built-in one", "Scope", "view", ``, 1, "built-in scopes"},
		{"wildcards", "ResourceRegistry", "x", `resourceSelectors: [{apiVersion: "*", kind: "*", onDemand: true}]`, 0, "onDemand: true"},
		{"no selectors", "ResourceRegistry", "x", `resourceSelectors: []`, 1, "at least 1 items"},
		{"a bad apiVersion", "ResourceRegistry", "x", `resourceSelectors: [{apiVersion: a/b/c, kind: Pod}]`, 1, "apiVersion in body should match"},
	}
	kubectl := fleet.Host.Kubectl()
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			manifest := fmt.Sprintf("apiVersion: fleetlens.io/v1alpha1\nkind: %s\nmetadata: {name: %s}\nspec: {%s}", test.kind, test.object, test.spec)
			result := kubectl.WithStdin(manifest).Run(t.Context(), "create", "--dry-run=server", "--validate=false", "-o", "yaml", "-f", "-")
			if result.Code != test.code || !strings.Contains(result.Stdout+result.Stderr, test.want) {
				t.Errorf("want exit code %d and %q, got %s", test.code, test.want, result)
			}
		})
	}
}
