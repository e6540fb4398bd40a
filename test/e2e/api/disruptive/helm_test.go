package disruptive

import (
	"os"
	"path/filepath"
	"testing"

	"k8s.io/client-go/rest"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

func TestHelmNeverTakesTwoMembersReleasesForOne(t *testing.T) {
	namespace, chart := fleet.NewNamespace(t), t.TempDir()
	harness.Must(t, os.WriteFile(filepath.Join(chart, "Chart.yaml"), []byte("{apiVersion: v2, name: empty, version: 1.0.0}"), 0o600))
	fixture.Register(t, fleetv1alpha1.ResourceSelector{APIVersion: "v1", Kind: "Secret"})
	contexts := map[string]*rest.Config{"host": admin.HostConfig()}
	for _, scope := range []string{"all", "qualified", "m1", "m2"} {
		contexts[scope] = admin.Config(scope)
	}
	shell := fleet.NewShell(t, contexts)
	helm := func(context, command string) func() harness.Outcome {
		return func() harness.Outcome { return shell.Helm("--kube-context %s -n %s %s", context, namespace, command) }
	}
	helm("m1", "install shop "+chart)().Succeeds()
	helm("m2", "install blog "+chart)().Succeeds()
	shell.Eventually(helm("all", "list -A"), true, "shop", "blog")

	helm("m2", "install shop "+chart)().Succeeds()
	helm("m2", "upgrade shop "+chart)().Succeeds()
	for _, context := range []string{"all", "qualified"} {
		for _, command := range []string{"list -A", "history shop", "status shop", "get values shop", "uninstall shop"} {
			shell.Eventually(helm(context, command), false, `release "shop" is in more than one cluster`, "own context, such as m1, m2")
		}
	}
	helm("all", "history blog")().Succeeds("deployed")
	helm("m2", "history shop")().Succeeds("superseded")
	shell.Kubectl("--context all -n %s get secrets -l owner=helm,name=shop -o name", namespace).Succeeds("shop.v1", "shop.v2")
}
