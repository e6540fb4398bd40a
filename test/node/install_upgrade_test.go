//go:build node

package node

import (
	"cmp"
	"os"
	"testing"

	"fleetlens.io/fleetlens/test/node/lab"
)

// The release's program needs Git history to build. So its chart runs today's, under the chart's default name for the
// image, unless FLEETLENS_RELEASED_IMAGE names an archive.
func TestAnUpgradeFromTheReleasedChartFailsNoRequest(t *testing.T) {
	replaceInstallation(t, removal(t))
	host.LoadImage(t, cmp.Or(os.Getenv("FLEETLENS_RELEASED_IMAGE"), shell.Archive(t)), lab.DefaultImage)
	shell.Must(t, `helm install fleetlens %q/test/node/testdata/chart-3e83047.tgz -n fleetlens-system --create-namespace
		kubectl -n fleetlens-system rollout status deployment/fleetlens
		fleetlens join eu-1 --member-context eu-1 --grant cluster-admin --member-namespace kube-system
		fleetlens kubeconfig --merge`, shell.Repository)

	rollOutUnderLoad(t, manual(t, "operations.md", "Upgrades")[0])

	for _, pod := range servers(t) {
		if image := pod.Spec.Containers[0].Image; image != lab.Image {
			t.Errorf("%s runs %s", pod.Name, image)
		}
	}
	host.Fleetlens(t, "doctor")
}
