package index

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"fleetlens.io/fleetlens/test/harness"
)

func hostShell(t *testing.T) *harness.Shell {
	return fleet.NewShell(t, map[string]*rest.Config{"host": fleet.Host.Config})
}

// installChart gives the host the chart's part for workers. It returns the flags of their container, with the
// credentials of its service account, but for the port that each has to itself in a pod.
func installChart(t *testing.T) (flags []string) {
	const name = "fleetlens-index"
	manifests := hostShell(t).Helm("template fleetlens artifacts/chart -n %s --set index.enabled=true,index.shards=2 -s templates/index.yaml", harness.Namespace).Succeeds()
	kubectl := fleet.Host.Kubectl().In(harness.Namespace)
	kubectl.WithStdin(manifests).Must(t, "apply", "--server-side", "--validate=strict", "-f", "-")
	harness.Must(t, yaml.Unmarshal([]byte(kubectl.Must(t, "get", "deployment", name, "-o", "jsonpath={.spec.template.spec.containers[0].args}")), &flags))
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	harness.Must(t, harness.WriteKubeconfig(kubeconfig, "host", map[string]*rest.Config{"host": {
		Host: fleet.Host.Relay.URL(), BearerToken: strings.TrimSpace(kubectl.Must(t, "create", "token", name)),
		TLSClientConfig: rest.TLSClientConfig{CAData: fleet.Host.CA.Bundle},
	}}))
	return append(slices.DeleteFunc(flags[1:], regexp.MustCompile("^--(health-port|bind-address)=").MatchString), "--kubeconfig="+kubeconfig)
}

func example(t *testing.T) string {
	text, err := os.ReadFile("../../artifacts/examples/opensearch.yaml")
	harness.Must(t, err)
	return strings.ReplaceAll(string(text), "https://opensearch.example:9200", store.Relay.URL())
}

// followManual makes the Secret and the registry with the manual's commands, and asks its question.
func (c *crew) followManual(t *testing.T) {
	manual, err := os.ReadFile("../../docs/opensearch.md")
	harness.Must(t, err)
	dir, shell := t.TempDir(), hostShell(t)
	for name, content := range map[string]string{"ca.pem": string(store.CA.Bundle), "password.txt": store.Password() + "\r\n", "opensearch.yaml": example(t)} {
		harness.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	_, err = fleet.Member("m1").RunPod(t.Context(), harness.NewPod(c.namespace, "from-the-manual", "", nil))
	harness.Must(t, err)
	t.Cleanup(func() {
		fleet.Host.Kubectl().Run(context.Background(), "delete", "resourceregistry", "in-opensearch")
	})
	shell.Kubectl("delete secret opensearch -n %s", harness.Namespace).Succeeds()
	local := strings.NewReplacer("\\\n", "", "https://opensearch.example:9200", store.Relay.URL(), "artifacts/examples", dir,
		"=ca.pem", "="+dir+"/ca.pem", "=password.txt", "="+dir+"/password.txt")
	commands := regexp.MustCompile(`(?m)^kubectl (.*)`).FindAllStringSubmatch(local.Replace(string(manual)), -1)
	if len(commands) < 3 {
		t.Fatalf("the manual has only the commands %q", commands)
	}
	for _, command := range commands {
		shell.Kubectl("%s", command[1]).Succeeds()
	}
	caller := fleet.NewShell(t, map[string]*rest.Config{"host": admin.HostConfig()})
	caller.Eventually(func() harness.Outcome { return caller.Fleetlens("search -k pods -n %s", c.namespace) }, true, "from-the-manual")
}

func TestRegistryRefusesWhatCannotBeIndexed(t *testing.T) {
	const selector = "apiVersion: v1, kind: Pod"
	var manifests, wants []string
	for _, c := range [][3]string{
		{selector, "apiVersion: v1, kind: Secret", "Secrets are never indexed"},
		{selector, `apiVersion: "*", kind: Secret`, "wildcards are not indexed"},
		{selector, selector + ", onDemand: true", "onDemand does not go with a backendStore"},
		{"https://", "http://", "must be an https URL"},
	} {
		manifests, wants = append(manifests, strings.Replace(example(t), c[0], c[1], 1)), append(wants, c[2])
	}
	result := fleet.Host.Kubectl().WithStdin(strings.Join(manifests, "---\n")).Run(t.Context(), "create", "--dry-run=server", "-f", "-")
	for _, want := range wants {
		if result.Stdout != "" || !strings.Contains(result.Stderr, want) {
			t.Errorf("want %q: %s", want, result)
		}
	}
}
