package chart

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"fleetlens.io/fleetlens/internal/member/provider"
	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

func TestTheManualsCredentialProvidersReachBothKindsOfPod(t *testing.T) {
	t.Parallel()
	manual, err := os.ReadFile("../../../docs/credentials.md")
	harness.Must(t, err)
	_, example, _ := strings.Cut(string(manual), "```yaml\n")
	example, _, _ = strings.Cut(example, "```")
	values, file := filepath.Join(t.TempDir(), "values.yaml"), filepath.Join(t.TempDir(), "providers.json")
	harness.Must(t, os.WriteFile(values, []byte(example), 0o600))
	for _, template := range []string{"deployment.yaml", "deployment.yaml --set history.enabled=true,certManager.enabled=true", "index.yaml"} {
		objects := strings.Split(fleet.NewShell(t, nil).Helm("template fleetlens artifacts/chart --values %s --set index.enabled=true --show-only templates/%s", values, template).Succeeds(), "\n---\n")
		var workload appsv1.Deployment // a StatefulSet has its template in the same place
		harness.Must(t, yaml.Unmarshal([]byte(objects[len(objects)-1]), &workload))
		fleet.Host.Kubectl().WithStdin(objects[len(objects)-1]).Must(t, "create", "--dry-run=server", "-f", "-")

		pod := workload.Spec.Template
		harness.Must(t, os.WriteFile(file, []byte(pod.Annotations["fleetlens.io/credential-providers"]), 0o600))
		providers, err := provider.ReadFile(file)
		harness.Must(t, err)
		fixture.Equal(t, "the number of providers", len(providers), 2)
		fixture.Equal(t, "the number of init containers", len(pod.Spec.InitContainers), 1)
		container := pod.Spec.Containers[0]
		isMounted := func(path string) bool {
			return slices.ContainsFunc(container.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == path })
		}
		if !isMounted("/plugins") || !isMounted("/credential-providers") || !slices.Contains(container.Args, "--clusterprofile-provider-file=/credential-providers/providers.json") {
			t.Errorf("%s: the container has the mounts %v and the arguments %v", template, container.VolumeMounts, container.Args)
		}
	}
}
