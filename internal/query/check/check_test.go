package check

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/pod-security-admission/api"

	"fleetlens.io/fleetlens/internal/query/helm"
	"fleetlens.io/fleetlens/internal/query/snapshot/snapshottest"
)

// want compares findings with lines of "SEVERITY KIND/NAME: the start of the message".
func want(t *testing.T, findings []Finding, lines ...string) {
	t.Helper()
	var got []string
	for _, f := range findings {
		if got = append(got, fmt.Sprintf("%s %s/%s: %s", f.Severity, f.Kind, f.Name, f.Message)); f.Fix == "" {
			t.Errorf("%+v has no fix", f)
		}
	}
	slices.Sort(got)
	if !slices.EqualFunc(got, lines, strings.HasPrefix) {
		t.Errorf("got:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(lines, "\n"))
	}
}

func TestUpgradeFindsWhatStandsInItsWay(t *testing.T) {
	const flowSchema, old = "flowcontrol.apiserver.k8s.io/v1 FlowSchema ", "apiVersion: flowcontrol.apiserver.k8s.io/v1beta3"
	c := snapshottest.New(t, "m1", nil,
		flowSchema+"ours @{managedFields: [{manager: argocd, "+old+"}]}@",
		flowSchema+"theirs @{managedFields: [{manager: api-priority-and-fairness-config-producer-v1, "+old+"}]}@",
		flowSchema+"moved-on @{managedFields: [{manager: a, time: ago(9h), "+old+"}, {manager: a, time: ago(1h), apiVersion: flowcontrol.apiserver.k8s.io/v1}]}@",
		`batch/v1 CronJob ns/ancient @{annotations: {kubectl.kubernetes.io/last-applied-configuration: '{"apiVersion":"batch/v1beta1"}'}}@`,
		"v1 Node old status: {nodeInfo: {kubeletVersion: v1.28.9-eks-1}}", "v1 Node new status: {nodeInfo: {kubeletVersion: v1.29.0}}",
		"policy/v1 PodDisruptionBudget ns/tight status: {observedGeneration: 1, expectedPods: 1, currentHealthy: 1, desiredHealthy: 1}",
		`policy/v1 PodDisruptionBudget ns/blind status: {conditions: [{type: DisruptionAllowed, status: "False", reason: SyncFailed}]}`,
		"policy/v1 PodDisruptionBudget twice/one spec: {selector: {}}", "policy/v1 PodDisruptionBudget twice/two spec: {selector: {}}", "v1 Pod twice/a status: {phase: Running}",
		"policy/v1 PodDisruptionBudget unborn/b spec: {selector: {}}, status: {observedGeneration: 1, expectedPods: 1}", "v1 Pod unborn/a status: {phase: Pending}",
		"policy/v1 PodDisruptionBudget ns/loose status: {observedGeneration: 1, expectedPods: 2, disruptionsAllowed: 1}",
		"policy/v1 PodDisruptionBudget ns/empty spec: {maxUnavailable: 0}, status: {observedGeneration: 1}",
	)
	u := Upgrade{From: 31, To: 32}
	want(t, u.Objects(c),
		"critical FlowSchema/ours: argocd last wrote it as flowcontrol.apiserver.k8s.io/v1beta3 FlowSchema, which is removed in 1.32",
		"critical Node/old: its kubelet is v1.28.9-eks-1, and 1.32 needs at least 1.29",
		"critical PodDisruptionBudget/blind: it allows no disruption, since its pods cannot be counted",
		"critical PodDisruptionBudget/tight: it allows no disruption even with all",
		"critical PodDisruptionBudget/two: it shares pod a with budget one",
		"warning CronJob/ancient: kubectl apply last wrote it as batch/v1beta1 CronJob, which was removed in 1.25")

	release := helm.Revision{Kinds: []schema.GroupVersionKind{schema.FromAPIVersionAndKind("policy/v1beta1", "PodSecurityPolicy"), schema.FromAPIVersionAndKind("apps/v1", "Deployment")}}
	want(t, Upgrade{From: 24, To: 25}.Release(release), "critical HelmRelease/: revision 0 has policy/v1beta1 PodSecurityPolicy, which is removed in 1.25")
	want(t, Upgrade{From: 23, To: 24}.Release(release))

	requested, err := u.Requests(strings.NewReader(`other 1
apiserver_requested_deprecated_apis{group="flowcontrol.apiserver.k8s.io",removed_release="1.32",resource="flowschemas",subresource="",version="v1beta3"} 1
apiserver_requested_deprecated_apis{group="",removed_release="",resource="endpoints",subresource="",version="v1"} 1
`))
	if err != nil {
		t.Fatal(err)
	}
	want(t, requested, "critical API/flowschemas: a client has asked for it in flowcontrol.apiserver.k8s.io/v1beta3")
}

func TestKnownMinorIsThatOfTheLibrary(t *testing.T) {
	if module, err := os.ReadFile("../../../go.mod"); err != nil || !strings.Contains(string(module), fmt.Sprintf("k8s.io/api v0.%d.", KnownMinor)) {
		t.Errorf("go.mod does not have k8s.io/api of 1.%d: %v", KnownMinor, err)
	}
}

func TestSecurityHasOneFindingForEachWorkload(t *testing.T) {
	const (
		plain, privileged = "containers: [{name: app}]", "containers: [{name: app, securityContext: {privileged: true}}]"
		ofWeb             = "@{labels: {pod-template-hash: x}, ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-x, uid: x}]}@ "
	)
	c := snapshottest.New(t, "m1", nil,
		"apps/v1 Deployment ns/web spec: {template: {spec: {"+privileged+"}}}",
		"v1 Pod ns/web-a "+ofWeb+"spec: {hostPID: true, "+privileged+"}", "v1 Pod ns/web-b "+ofWeb+"spec: {"+privileged+"}",
		"apps/v1 ReplicaSet ns/fixed-old @{ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: fixed}]}@ spec: {template: {spec: {"+privileged+"}}}",
		"batch/v1 CronJob ns/idle spec: {jobTemplate: {spec: {template: {spec: {hostNetwork: true, "+plain+"}}}}}",
		"argoproj.io/v1alpha1 Rollout ns/canary spec: {template: {spec: {hostIPC: true, "+plain+"}}}",
		"v1 Pod ns/debugged spec: {"+plain+", ephemeralContainers: [{name: d, securityContext: {privileged: true}}]}",
	)
	findings, err := Security(t.Context(), c, api.LevelBaseline, 34)
	want(t, findings, "warning CronJob/idle: host namespaces (hostNetwork=true)", "warning Deployment/web: host namespaces (hostPID=true), privileged (", "warning Rollout/canary: host namespaces")
	restricted, _ := Security(t.Context(), c, api.LevelRestricted, 34)
	if err != nil || len(restricted) != 4 {
		t.Errorf("restricted finds %+v, %v", restricted, err)
	}
}

func certificates(t *testing.T, days ...int) string {
	var text []byte
	public, private, _ := ed25519.GenerateKey(nil)
	for _, n := range days {
		template := &x509.Certificate{Subject: pkix.Name{CommonName: fmt.Sprint("day", n)}, NotAfter: snapshottest.Now.AddDate(0, 0, n)}
		der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
		if err != nil {
			t.Fatal(err)
		}
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
	}
	return base64.StdEncoding.EncodeToString(text)
}

func TestAChainLastsAsItsFirstAndABundleAsItsLast(t *testing.T) {
	c := Certificates{Now: snapshottest.Now, Within: 30 * 24 * time.Hour}
	secret := func(chain string) []Finding {
		return c.Secret(`{"metadata":{"name":"tls"},"data":{"tls.crt":"` + chain + `"}}`)
	}
	want(t, secret(certificates(t, 31)))
	want(t, secret(certificates(t, 90, 10)), `warning Secret/tls: the certificate of "day10" expires on 2026-01-20, in 10d`)
	want(t, secret(certificates(t, -3)), `critical Secret/tls: the certificate of "day-3" expired on 2026-01-07`)
	want(t, secret("bm8="), "warning Secret/tls: it holds no certificate")
	const hooks = "admissionregistration.k8s.io/v1 MutatingWebhookConfiguration %s webhooks: [{clientConfig: {caBundle: %[2]s}}, {clientConfig: {caBundle: %[2]s}}]"
	want(t, c.Authorities(snapshottest.New(t, "m1", nil, fmt.Sprintf(hooks, "rotated", certificates(t, -1, 400)), fmt.Sprintf(hooks, "due", certificates(t, 5)))),
		"warning MutatingWebhookConfiguration/due: caBundle: ")
}
