//go:build node

package node

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"fleetlens.io/fleetlens/test/harness"
	"fleetlens.io/fleetlens/test/node/lab"
)

// ui/tests/sso.node.ts is the browser's half. It runs the provider, so the dashboard has to start without one.
// The file's name puts this before the agent's test, after which the installation would have to be made again.
func TestATeamSignsInToTheChartsDashboard(t *testing.T) {
	useSharedInstallation(t)
	const routerAddress, ingressPort, nodePort = "10.10.1.1", 8443, 30410
	namespace := member.NewNamespace(t)
	member.Kubectl(t, "-n %s run counter --image=%s --command -- sh -c 'echo started; exec sleep 86400'", namespace, lab.Busybox)

	ca := harness.NewAuthority("provider")
	serving := ca.Serving(routerAddress)
	issuer := harness.Issuer{
		URL: "https://" + routerAddress + ":9443", ClientID: "fleetlens",
		CAFile: filepath.Join(t.TempDir(), "ca.crt"), Cert: string(serving.Cert), Key: string(serving.Key),
	}
	harness.Must(t, os.WriteFile(issuer.CAFile, ca.Bundle, 0o600))
	const clientSecret, upgrade = "a secret", "helm upgrade fleetlens artifacts/chart -n fleetlens-system --reuse-values"
	grant := "oidc:alice@example.com --role edit --cluster eu-1 -n " + namespace
	t.Cleanup(func() {
		shell.Must(t, `%s --set dashboard.enabled=false
			kubectl -n fleetlens-system delete pods -l app.kubernetes.io/name=fleetlens-dashboard --grace-period=1
			fleetlens revoke %s`, upgrade, grant)
	})
	shell.Must(t, `kubectl -n fleetlens-system create secret generic oidc --from-literal=clientSecret=%q --from-file=%s
		%s --set dashboard.enabled=true,dashboard.url=https://127.0.0.1:%d,dashboard.impersonation.enabled=true \
			--set dashboard.oidc.issuerURL=%s,dashboard.oidc.clientID=%s,dashboard.oidc.existingSecret=oidc,dashboard.oidc.privateCA=true
		kubectl -n fleetlens-system patch service fleetlens-dashboard -p '{"spec": {"type": "NodePort", "ports": [{"port": 80, "nodePort": %d}]}}'
		fleetlens grant %s
		kubectl -n fleetlens-system rollout status deployment/fleetlens-dashboard`,
		clientSecret, issuer.CAFile, upgrade, ingressPort, issuer.URL, issuer.ClientID, nodePort, grant)

	description, err := json.Marshal(map[string]any{
		"issuer": issuer, "clientSecret": clientSecret, "ingressPort": ingressPort, "namespace": namespace,
		"dashboard": map[string]any{"host": host.Address, "port": nodePort},
	})
	harness.Must(t, err)
	environment := fmt.Sprintf("FLEETLENS_NODE='%s'", description)
	if chromium := os.Getenv("CHROMIUM"); chromium != "" {
		environment += fmt.Sprintf(" CHROMIUM=%q", chromium)
	}
	shell.Must(t, "cd %q; %s node_modules/.bin/playwright test --config playwright.node.config.ts --output %q",
		filepath.Join(shell.Repository, "ui"), environment, filepath.Join(shell.Dir, "playwright"))
}
