package chart

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	certutil "k8s.io/client-go/util/cert"

	"fleetlens.io/fleetlens/internal/api/apiservice"
	"fleetlens.io/fleetlens/test/harness"
)

// installation is a host of its own, which takes two of the shared members under other names.
type installation struct {
	*harness.Shell
	t         *testing.T
	host      *harness.BareHost
	m1, m2    *harness.Member
	user      string
	namespace string
}

func TestInstallJoinUseAndRemove(t *testing.T) {
	in := &installation{
		t: t, host: fleet.StartBareHost(t), m1: fleet.Member("m1"), m2: fleet.Member("m2"), user: harness.UniqueName(t), namespace: fleet.NewNamespace(t),
	}
	in.Shell = fleet.NewShell(t, map[string]*rest.Config{
		"host": in.host.ConfigAs(in.user, "system:masters"), "m1": in.m1.Config, "m2": in.m2.Config,
	})
	in.m1.FillTokenSecrets(t)
	in.m2.FillTokenSecrets(t)
	before := in.memberObjects()

	stop := in.install()
	in.join()
	in.readAndWrite()
	in.growAccess()
	in.loseGrants()
	in.rotate()
	in.rejoin()
	in.renewCertificate()
	in.unjoin()
	if after := in.memberObjects(); !slices.Equal(before, after) {
		t.Errorf("the members had\n%v\nand are left with\n%v", before, after)
	}

	in.Helm("uninstall fleetlens -n fleetlens-system").Succeeds()
	stop()
	in.upgradeToReplicas()
	in.turnDashboardOnAndOff()
	in.turnHistoryOnAndOff()
	in.Helm("uninstall fleetlens -n fleetlens-system").Succeeds()
	in.upgradeOnPlatforms()
	if _, err := in.host.Dynamic.Resource(apiservice.Resource).Get(t.Context(), apiservice.Name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		t.Errorf("the APIService is still there: %v", err)
	}
	harness.Eventually(t, func(context.Context) error {
		_, _, err := in.host.Client.Discovery().ServerGroupsAndResources()
		return err
	})
	if left := in.Kubectl("get secrets,serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings -A -o name").Succeeds(); strings.Contains(left, "fleetlens") {
		t.Errorf("the host is left with:\n%s", left)
	}
	in.Kubectl("apply --server-side --dry-run=server -f artifacts/manifests").Succeeds("apiservice.apiregistration.k8s.io/" + apiservice.Name)
}

// memberObjects lists all that a join might leave behind.
func (in *installation) memberObjects() []string {
	var names []string
	for _, m := range []string{"m1", "m2"} {
		for name := range strings.FieldsSeq(in.Kubectl("--context %s get secrets,serviceaccounts,clusterroles,clusterrolebindings -A -o name", m).Succeeds()) {
			names = append(names, m+" "+name)
		}
	}
	return names
}

func (in *installation) install() (stop func()) {
	doctor := func() harness.Outcome { return in.Fleetlens("doctor") }
	doctor().Fails("BROKEN APIService", "Install the Helm chart")
	in.Fleetlens("join east --member-context m1").Fails("install Fleetlens there")

	release := fmt.Sprintf("fleetlens artifacts/chart -n fleetlens-system --set port=%d,servicePort=%[1]d,viewers[0].kind=Group,viewers[0].name=viewers", in.host.ServerPort)
	// No Service has to be waited for here, at a stop.
	release += fmt.Sprintf(",healthPort=%d,extraArgs={--shutdown-delay-duration=0s,--leader-elect-retry-period=200ms}", in.host.HealthPort)
	release += " --set virtualNodes.enabled=true"
	in.Helm("install %s --create-namespace", release).Succeeds("fleetlens join")
	in.Eventually(doctor, false, "BROKEN APIService", "No pod of the server is ready")

	// With this label, the host warns of a pod that is root or may gain privileges.
	in.Kubectl("label namespace fleetlens-system pod-security.kubernetes.io/warn=restricted").Succeeds()
	in.checkRestricted("deployment")

	stop = in.host.RunDeployment(in.t)
	var published string
	harness.Eventually(in.t, func(ctx context.Context) error {
		if published = in.caBundle(ctx); published == "" {
			return errors.New("the APIService has no caBundle")
		}
		return nil
	})
	issued := in.certificateSecret().Data
	in.Helm("upgrade %s --set podLabels.upgraded=yes", release).Succeeds()
	if in.caBundle(in.t.Context()) != published || !maps.EqualFunc(issued, in.certificateSecret().Data, slices.Equal) {
		in.t.Error("an upgrade lost the certificate")
	}
	// The server runs, and has the member ready, but the host has no route to it yet.
	in.Fleetlens("join early --member-context m1 --timeout 5s").Fails("the host does not pass requests on to the server")
	in.Fleetlens("unjoin early --member-context m1").Succeeds()
	harness.Must(in.t, in.host.RouteService(in.t.Context()))
	doctor().Fails("ok APIService", "ok registries default", "BROKEN members", "fleetlens join")
	in.trustVirtualNodeWebhook()
	return stop
}

func (in *installation) checkRestricted(kind string) {
	if warnings := in.Kubectl("set env %s/fleetlens -n fleetlens-system A=b --dry-run=server", kind); warnings.Check(true) != nil || warnings.Stderr != "" {
		in.t.Errorf("the pod does not meet the restricted standard: %s", warnings.Stderr)
	}
}

func (in *installation) caBundle(ctx context.Context) string {
	object, err := in.host.Dynamic.Resource(apiservice.Resource).Get(ctx, apiservice.Name, metav1.GetOptions{})
	harness.Must(in.t, err)
	bundle, _, _ := unstructured.NestedString(object.Object, "spec", "caBundle")
	return bundle
}

func (in *installation) certificateSecret() *corev1.Secret {
	secret, err := in.host.Client.CoreV1().Secrets(harness.Namespace).Get(in.t.Context(), "fleetlens-certificate", metav1.GetOptions{})
	harness.Must(in.t, err)
	return secret
}

func (in *installation) join() {
	// None of these may change anything.
	in.Fleetlens("join east --member-context m1 --dry-run=server -o yaml").Succeeds("apply-to: host", "apply-to: member/east", "kind: Cluster ")
	in.Fleetlens("join view --member-context m1").Fails("names of built-in scopes")
	in.Fleetlens("join east --member-context m1 --grant veiw").Fails(`"veiw" not found`)
	in.Kubectl("create secret generic taken-reader -n fleetlens-system").Succeeds()
	in.Fleetlens("join taken --member-context m1").Fails("secret/taken-reader exists, and this command did not make it")
	in.Fleetlens("unjoin east --member-context m1").Fails("found nothing")

	in.Eventually(func() harness.Outcome {
		return in.Fleetlens("join east --member-context m1 --member-tls-server-name wrong.test --timeout 2s")
	}, false, "certificate is not trusted", "--member-tls-server-name")
	in.Fleetlens("join east --member-context m1 --grant edit --labels env=prod").Succeeds("east is ready")
	in.Fleetlens("join east --member-context m2").Fails("east is another cluster")
	for _, verb := range []string{"grant", "revoke"} {
		in.Fleetlens("%s alice --role view --cluster east --member-context m2 -A", verb).Fails("east is another cluster")
	}
	in.Fleetlens("join again --member-context m1 --endpoint https://elsewhere.test").Fails("already the member east")
	in.Fleetlens("join again --member-context m1 --allow-twin --dry-run=server").Succeeds()
	// This is where the first release put the accounts. Later joins leave them there.
	in.Fleetlens("join west --member-context m2 --grant edit --member-namespace kube-system").Succeeds("west is ready")
	in.Kubectl("--context m1 -n fleetlens-access get serviceaccounts").Succeeds("fleetlens-east-reader", "fleetlens-east-impersonator")

	printed := in.Fleetlens("join east --member-context m1 --dry-run -o yaml --only host").Succeeds("kind: Secret", "caBundle:", `proxyURL: ""`, `tlsServerName: ""`)
	if strings.Contains(printed, "token") || strings.Contains(printed, "member/east") {
		in.t.Errorf("the host's half has a token, or the member's objects:\n%s", printed)
	}
}

func (in *installation) readAndWrite() {
	ctx := in.t.Context()
	for name, m := range map[string]*harness.Member{"in-east": in.m1, "in-west": in.m2} {
		harness.Must(in.t, m.Apply(ctx, fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, namespace: %s}}", name, in.namespace)))
		_, err := m.Client.CoreV1().Pods(in.namespace).Create(ctx, harness.NewPod(in.namespace, name, "", nil), metav1.CreateOptions{})
		harness.Must(in.t, err)
	}
	in.Fleetlens("kubeconfig --merge").Succeeds("fleet-all", "fleet-east")
	in.Eventually(func() harness.Outcome {
		return in.Kubectl("--context fleet-all -n %s get pods,configmaps -o name", in.namespace)
	}, true, "pod/in-east", "pod/in-west", "configmap/in-east", "configmap/in-west")

	in.Kubectl("--context fleet-all -n %s label pod in-west@west seen=yes", in.namespace).Succeeds()
	pod, err := in.m2.Client.CoreV1().Pods(in.namespace).Get(ctx, "in-west", metav1.GetOptions{})
	if err != nil || pod.Labels["seen"] != "yes" {
		in.t.Errorf("the write did not reach the member: %v, %v", pod, err)
	}
	in.Eventually(func() harness.Outcome { return in.Fleetlens("doctor") }, true, "ok member/east", "ok member/west",
		"note answers you may not list nodes in east, west, so capacity lacks", "--role fleet-infrastructure --cluster east,west -A")

	// The chart's viewers have the read-only scope, and no other.
	viewer := "--as " + in.user + " --as-group viewers"
	in.Fleetlens("doctor %s", viewer).Fails("BROKEN scope")
	in.Eventually(func() harness.Outcome { return in.Fleetlens("doctor %s --scope view", viewer) }, true, "ok member/east")
}

func (in *installation) narrow() {
	in.Fleetlens("join west --member-context m2 --resources po,deployments.apps --impersonate-users %s --impersonate-groups sre", in.user).Succeeds("west is ready")
	const reader = "--context m2 --as system:serviceaccount:kube-system:fleetlens-west-reader"
	in.Eventually(func() harness.Outcome { return in.Kubectl("%s auth can-i list secrets -A", reader) }, false, "no")
	harness.Eventually(in.t, func(ctx context.Context) error {
		west, err := in.host.Fleetlens.SearchV1alpha1().Members().Get(ctx, "west", metav1.GetOptions{})
		if err == nil && (len(west.Status.Resources) != 2 || !meta.IsStatusConditionTrue(west.Status.Conditions, "Synced")) {
			err = fmt.Errorf("west has not synced just two resources: %+v", west.Status)
		}
		return err
	})
	in.Eventually(func() harness.Outcome { return in.Kubectl("--context fleet-all -n %s get pods", in.namespace) }, true, "in-west")
	in.Eventually(func() harness.Outcome { return in.Fleetlens("doctor west --as stranger --as-group system:masters") },
		false, "BROKEN member/west", "cannot impersonate", "--impersonate-users")
	in.Fleetlens("grant dev --group --role view --cluster west -A").Fails(`group "dev" is not sent to west`)
}

// renewCertificate gives the server a certificate that is near its end, and that the APIService does not trust.
func (in *installation) renewCertificate() {
	const name = "fleetlens." + harness.Namespace + ".svc"
	// The certificate starts an hour ago, so it has had over half its life.
	cert, key, err := certutil.GenerateSelfSignedCertKeyWithOptions(certutil.SelfSignedCertKeyOptions{Host: name, MaxAge: 100 * time.Minute})
	harness.Must(in.t, err)
	secret := in.certificateSecret()
	secret.Data = map[string][]byte{"tls.crt": cert, "tls.key": key}
	_, err = in.host.Client.CoreV1().Secrets(harness.Namespace).Update(in.t.Context(), secret, metav1.UpdateOptions{})
	harness.Must(in.t, err)

	roots, err := certutil.NewPoolFromBytes(cert)
	harness.Must(in.t, err)
	harness.Eventually(in.t, func(ctx context.Context) error {
		conn, err := (&tls.Dialer{Config: &tls.Config{RootCAs: roots, ServerName: name}}).DialContext(ctx, "tcp", fmt.Sprintf("127.0.0.1:%d", in.host.ServerPort))
		if err != nil {
			return err
		}
		return conn.Close()
	})
	if data := in.certificateSecret().Data; !slices.Equal(data["previous.crt"], cert) || slices.Equal(data["tls.crt"], cert) {
		in.t.Error("the old certificate has no successor")
	}
	in.Eventually(func() harness.Outcome { return in.Fleetlens("status") }, true, "east True")
}

func (in *installation) unjoin() {
	in.Fleetlens("unjoin east --member-context m2").Fails("east is another cluster")
	in.Fleetlens("unjoin east --member-context m1 --dry-run").Succeeds("host: cluster/east deleted (dry run)")
	// This is what m1 would hold as the host of another fleet, with an east of its own.
	harness.Must(in.t, in.m1.Apply(in.t.Context(), fmt.Sprintf(`
apiVersion: v1
kind: Secret
metadata: {name: east-reader, namespace: %s, labels: {fleetlens.io/joined-as: east}, annotations: {fleetlens.io/apply-to: host}}
`, in.namespace)))
	in.Fleetlens("unjoin east --member-context m1").Succeeds("host: cluster/east deleted", "member/east: serviceaccount/fleetlens-east-reader deleted")
	in.Kubectl("--context m1 -n %s delete secret east-reader", in.namespace).Succeeds()
	in.Fleetlens("kubeconfig --merge").Succeeds("context fleet-east removed", "context fleet-west written")
	in.Kubectl("config get-contexts fleet-east").Fails("not found")
	in.Fleetlens("unjoin west --host-only -n default").Succeeds("host: resourceregistry/member-west deleted", "host: secret/west-reader deleted")
	in.Fleetlens("unjoin west --member-context m2").Succeeds("member/west: secret/fleetlens-west-impersonator deleted")
	if left := in.Kubectl("get clusters.fleetlens.io,secrets -n fleetlens-system -o name").Succeeds("taken-reader"); strings.Contains(left, "east") || strings.Contains(left, "west") {
		in.t.Errorf("the host is left with:\n%s", left)
	}
}

func TestInstallChartOptionsRender(t *testing.T) {
	t.Parallel()
	shell, values := fleet.NewShell(t, nil), filepath.Join(t.TempDir(), "values.yaml")
	harness.Must(t, os.WriteFile(values, []byte(`
certManager: {enabled: true}
serviceMonitor: {enabled: true}
tolerations: [{operator: Exists}]
extraArgs: ["--on-demand-memory=1Gi"]
`), 0o600))
	rendered := shell.Helm("template fleetlens artifacts/chart -n other -f %s", values).Succeeds(
		"cert-manager.io/inject-ca-from: other/fleetlens", "dnsNames: [fleetlens.other.svc]", "--tls-cert-file=/tls/tls.crt", "--namespace=other",
		"kind: ServiceMonitor", "name: fleetlens-tls, key: ca.crt", "- operator: Exists", "--on-demand-memory=1Gi")
	for _, unwanted := range []string{"--certificate-secret", "apiservices", "fleetlens-system", "insecureSkip"} {
		if strings.Contains(rendered, unwanted) {
			t.Errorf("the chart renders %q", unwanted)
		}
	}
	shell.Helm("template fleetlens artifacts/chart --set replicaCount=2").Fails("replicaCount")
}
