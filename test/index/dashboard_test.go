package index

import (
	"os"
	"os/exec"
	"testing"

	"fleetlens.io/fleetlens/test/harness"
	"fleetlens.io/fleetlens/test/querytest"
)

// dashboardShowsIndexedKinds runs ui/tests/indexed.ts in Chromium, while pods, ReplicaSets and Widgets are indexed.
func dashboardShowsIndexedKinds(t *testing.T) {
	namespace := fleet.NewNamespace(t)
	queryShop(t, namespace, "")
	binary, err := fleet.Server.Binary(t.Context())
	harness.Must(t, err)
	kubeconfigs := map[string]string{}
	for name, client := range map[string]*harness.Kubectl{"admin": fleet.Kubectl(admin.HostConfig()), "m1": fleet.Member("m1").Kubectl()} {
		kubeconfigs[name], err = client.Kubeconfig()
		harness.Must(t, err)
	}
	// ui/tests/fleet.ts reads this.
	description := querytest.JSON(map[string]any{"fleetlens": binary, "kubectl": fleet.Host.Kubectl().Program(), "kubeconfigs": kubeconfigs})

	playwright := exec.CommandContext(t.Context(), "node_modules/.bin/playwright", "test", "--config=playwright.indexed.config.ts")
	playwright.Dir = "../../ui"
	playwright.Env = append(os.Environ(), "FLEETLENS_FLEET="+description, "FLEETLENS_NAMESPACE="+namespace)
	if output, err := playwright.CombinedOutput(); err != nil {
		t.Fatalf("%v; make test-index installs Playwright, and Chromium must be on the PATH:\n%s", err, output)
	}
}
