//go:build !race

package judgement

import (
	"encoding/base64"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

// writeChart returns the folder of a chart that has one template.
func writeChart(t *testing.T, version, manifest string) string {
	folder := t.TempDir()
	harness.Must(t, os.Mkdir(filepath.Join(folder, "templates"), 0o700))
	for name, content := range map[string]string{"Chart.yaml": "{apiVersion: v2, name: shop, appVersion: two, version: " + version + "}", "templates/a.yaml": manifest} {
		harness.Must(t, os.WriteFile(filepath.Join(folder, name), []byte(content), 0o600))
	}
	return folder
}

func TestUpgradeOfAnOldMember(t *testing.T) {
	old, err := fleet.StartMember(t.Context(), "old", "1.29")
	harness.Must(t, err)
	fixture.RecoverAfter(t, "old")
	harness.Must(t, old.Join(t.Context()))
	_, err = admin.Allow(t.Context(), old, "", harness.Rule("*", "*", "*"))
	harness.Must(t, err)
	const check = "check upgrade -c old --exit-code --to "
	awaitCommand(t, admin, check+"1.30", 2, "you may not get /metrics", "old 1.29 1.30 Unknown")
	_, err = old.GrantRole(t.Context(), admin.Prefixed(), "", "cluster-admin")
	harness.Must(t, err)
	awaitCommand(t, admin, check+"1.32", 0, "old 1.29 1.32 Ready")

	const level = "apiVersion: flowcontrol.apiserver.k8s.io/v1beta3\nkind: PriorityLevelConfiguration\nmetadata: {name: ours}\nspec: {type: Limited, limited: {limitResponse: {type: Reject}}}\n"
	kubeconfig, err := old.Kubectl().Kubeconfig()
	harness.Must(t, err)
	fixture.Shell(t, admin).Helm("install shop %s --kubeconfig %s -n default", writeChart(t, "1.0.0", level), kubeconfig).Succeeds()
	_, err = old.AddNode(t.Context(), "n1")
	harness.Must(t, err)
	awaitCommand(t, admin, check+"1.31", 0, "old 1.29 1.31 Ready")
	awaitCommand(t, admin, check+"1.33", 1, "PriorityLevelConfiguration - ours upgrade/removed-api helm last wrote it", "HelmRelease default shop upgrade/removed-api",
		"API - prioritylevelconfigurations upgrade/requested-api", "Node - n1 upgrade/kubelet-skew", "old 1.29 1.33 Blocked")
	awaitCommand(t, admin, "check upgrade -c m2 --to 1.30", 0, "m2 1.34 1.30 Done")
	awaitCommand(t, admin, "check upgrade --to banana", 1, "not a minor version")
}

func TestReleasesShowTheirLatestRevisionAndNoValue(t *testing.T) {
	t.Parallel()
	namespace, shell := fleet.NewNamespace(t), fixture.Shell(t, admin)
	const manifest = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: shop}\ndata: {password: {{ .Values.password }}}\n"
	for _, step := range [][2]string{{"m2", "1.0.0"}, {"m2", "1.1.0"}, {"m3", "1.0.0"}} {
		kubeconfig, err := fleet.Member(step[0]).Kubectl().Kubeconfig()
		harness.Must(t, err)
		shell.Helm("upgrade --install web %s --set password=hunter2 --kubeconfig %s -n %s", writeChart(t, step[1], manifest), kubeconfig, namespace).Succeeds()
	}
	awaitCommand(t, admin, "releases --require-complete -n "+namespace, 0, "m2 "+namespace+" web shop 1.1.0 two 2 deployed", "m3 "+namespace+" web shop 1.0.0 two 1 deployed")
	result := awaitCommand(t, admin, "releases -o json -n "+namespace, 0)
	if len(decoded[searchv1alpha1.Release](t, result)) != 2 || strings.Contains(result.Stdout, "hunter2") {
		t.Error(result)
	}
}

func TestSecurityCertificatesAndRules(t *testing.T) {
	t.Parallel()
	namespace, pair := fleet.NewNamespace(t), harness.NewAuthority("ca").Serving()
	key := base64.StdEncoding.EncodeToString(pair.Key)
	apply(t, "m2", namespace, workload("Deployment", "root", 3, "auto", "", "securityContext: {privileged: true}")+workload("Deployment", "plain", 1, "auto", "", ""))
	_, err := fleet.Member("m2").Client.CoreV1().Secrets(namespace).Create(t.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "tls"},
		Type:       corev1.SecretTypeTLS,
		Data:       map[string][]byte{corev1.TLSCertKey: pair.Cert, corev1.TLSPrivateKeyKey: pair.Key},
	}, metav1.CreateOptions{})
	harness.Must(t, err)
	in := " --exit-code -n " + namespace
	findings := decoded[searchv1alpha1.Finding](t, awaitCommand(t, admin, "check security -o json"+in, 1, "privileged"))
	if len(findings) != 1 || findings[0].Name != "root" || findings[0].Cluster != "m2" || findings[0].Check != "security/baseline" {
		t.Errorf("got %+v", findings)
	}
	awaitCommand(t, admin, "check security --level restricted"+in, 1, "plain security/restricted")
	awaitCommand(t, admin, "check certificates --within 1m"+in, 0, "No findings.")
	if result := awaitCommand(t, admin, "check certificates --within 20y -o yaml"+in, 1, "certificates/tls-secret"); strings.Contains(result.Stdout, key[:40]) {
		t.Error("the key is shown")
	}

	rules := filepath.Join(t.TempDir(), "rules.yaml")
	for where, want := range map[string]struct {
		code int
		text string
	}{
		"object.spec.replicas < 2": {1, "critical m2 Deployment " + namespace + " plain single it has one replica"},
		"object.spec.replicas > 5": {0, "No findings."},
		"object.spec.replics > 5":  {2, "rules.yaml: line 2: rule single leaves 2 objects unchecked"},
	} {
		harness.Must(t, os.WriteFile(rules, []byte("rules:\n- {name: single, kinds: [deploy], severity: critical, message: it has one replica, where: "+where+"}\n"), 0o600))
		awaitCommand(t, admin, "check -f "+rules+in, want.code, want.text)
	}
	for _, what := range []string{"security", "-f " + rules} {
		awaitCommand(t, admin, "check "+what+" --exit-code -n mistyped", 2, `no cluster has the namespace "mistyped"`)
	}
}
