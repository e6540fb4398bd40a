package chart

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"fleetlens.io/fleetlens/test/harness"
)

// The API versions by which the chart knows a platform.
const (
	gkeAPI       = "networking.gke.io/v1"
	openShiftAPI = "security.openshift.io/v1"
)

// podsIn returns the pod of each Deployment and StatefulSet in some manifests, by name.
func podsIn(t *testing.T, manifests string) map[string]corev1.PodSpec {
	t.Helper()
	pods := map[string]corev1.PodSpec{}
	for decoder := yaml.NewYAMLOrJSONDecoder(strings.NewReader(manifests), 4096); ; {
		var workload appsv1.Deployment // a StatefulSet has its template in the same place
		err := decoder.Decode(&workload)
		if errors.Is(err, io.EOF) {
			return pods
		}
		if workload.Kind == "Deployment" || workload.Kind == "StatefulSet" {
			harness.Must(t, err)
			pods[workload.Name] = workload.Spec.Template.Spec
		}
	}
}

// summary has all of a pod that depends on the platform.
func summary(t *testing.T, pod corev1.PodSpec) string {
	t.Helper()
	var words []string
	container, security := pod.Containers[0], pod.SecurityContext
	if port := container.Ports[0]; port.Name == "https" {
		words = append(words, fmt.Sprint("port=", port.ContainerPort))
		if !slices.Contains(container.Args, fmt.Sprint("--secure-port=", port.ContainerPort)) {
			t.Errorf("the pod declares port %d, but has the arguments %v", port.ContainerPort, container.Args)
		}
	}
	for _, other := range container.Ports[1:] {
		if other.ContainerPort == container.Ports[0].ContainerPort {
			t.Errorf("the port %s is the server's too: %v", other.Name, container.Ports)
		}
	}
	if !*security.RunAsNonRoot || security.SeccompProfile.Type != corev1.SeccompProfileTypeRuntimeDefault {
		t.Errorf("the pod does not meet the restricted standard: %v", security)
	}
	for i, id := range []*int64{security.RunAsUser, security.RunAsGroup, security.FSGroup} {
		if id != nil {
			words = append(words, fmt.Sprint([]string{"user=", "group=", "fsGroup="}[i], *id))
		}
	}
	if pod.HostNetwork {
		words = append(words, "hostNetwork", string(pod.DNSPolicy))
	}
	return strings.Join(words, " ")
}

func TestPlatformValuesRender(t *testing.T) {
	t.Parallel()
	shell := fleet.NewShell(t, nil)
	const (
		template  = "template fleetlens artifacts/chart --set index.enabled=true "
		gke       = "--api-versions " + gkeAPI
		openShift = "--api-versions " + openShiftAPI
		usual     = "user=65532 group=65532"
	)
	for _, c := range []struct{ flags, server, worker string }{
		{"--kube-version v1.33.5-eks-113cf36", "port=8443 " + usual, usual},
		{"--kube-version v1.33.4-gke.1245000", "port=10250 " + usual, usual},
		{gke, "port=10250 " + usual, usual},
		{gke + " --set port=8443", "port=8443 " + usual, usual},
		{gke + " --set healthPort=10250", "port=8443 " + usual, usual},
		{gke + " --set podPlugins.enabled=true,podPlugins.url=https://a.test,podPlugins.port=10250", "port=8443 " + usual, usual},
		{gke + " --set hostNetwork=true", "port=8443 " + usual + " hostNetwork ClusterFirstWithHostNet", usual},
		{"--set history.enabled=true", "port=8443 " + usual + " fsGroup=65532", usual},
		{openShift + " --set history.enabled=true", "port=8443", ""},
		{openShift + " --set podSecurityContext.runAsUser=1000", "port=8443 user=1000", "user=1000"},
		// A file's numbers are floats, which must not be printed with an exponent.
		{"--set-json podSecurityContext.runAsUser=1000680000", "port=8443 user=1000680000 group=65532", "user=1000680000 group=65532"},
	} {
		pods := podsIn(t, shell.Helm(template+"%s", c.flags).Succeeds())
		if server, worker := summary(t, pods["fleetlens"]), summary(t, pods["fleetlens-index"]); server != c.server || worker != c.worker {
			t.Errorf("with %s, the server has %q and a worker %q; want %q and %q", c.flags, server, worker, c.server, c.worker)
		}
	}
	shell.Helm(template + "--set hostNetwork=true,port=10250").Fails("the kubelet's")
	shell.Helm(template + "--set healthPort=8443").Fails("the server's port is 8443")
	shell.Helm(template + "--set port=443").Fails("port")

	// The plain manifests are for every platform, and are applied over those of earlier releases.
	manifests, err := os.ReadFile("../../../artifacts/manifests/fleetlens.yaml")
	harness.Must(t, err)
	if got := summary(t, podsIn(t, string(manifests))["fleetlens"]); got != "port=8443" {
		t.Errorf("the plain manifests have %q", got)
	}
}

// upgradeOnPlatforms has the host pass for both GKE and OpenShift, where a new release gets another port and user than
// an earlier one has. It starts and ends without a release.
func (in *installation) upgradeOnPlatforms() {
	t := in.t
	const release = " fleetlens artifacts/chart -n fleetlens-system --set history.enabled=true"
	want := func(want string) {
		t.Helper()
		if got := summary(t, podsIn(t, in.Kubectl("get statefulset/fleetlens -n fleetlens-system -o yaml").Succeeds())["fleetlens"]); got != want {
			t.Errorf("the server has %q, want %q", got, want)
		}
	}
	in.Helm("install" + release).Succeeds()
	for _, api := range []string{gkeAPI, openShiftAPI} {
		harness.Must(t, in.host.Apply(t.Context(), fmt.Sprintf(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: markers.%[1]s}
spec:
  group: %[1]s
  scope: Cluster
  names: {plural: markers, kind: Marker}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
`, strings.TrimSuffix(api, "/v1"))))
		harness.Eventually(t, func(context.Context) error {
			_, err := in.host.Client.Discovery().ServerResourcesForGroupVersion(api)
			return err
		})
	}

	// No controller runs here, so the test says whether the pods were admitted. Those that were own a record.
	const setPods = `patch statefulset/fleetlens -n fleetlens-system --subresource=status --type=merge -p {"status":{"replicas":%d}}`
	in.Kubectl(setPods, 2).Succeeds()
	in.Helm("upgrade" + release).Succeeds()
	want("port=8443 user=65532 group=65532 fsGroup=65532")
	in.Kubectl(setPods, 0).Succeeds()
	in.Kubectl("scale statefulset/fleetlens -n fleetlens-system --replicas 0").Succeeds()
	in.Helm("upgrade" + release).Succeeds()
	want("port=8443 user=65532 group=65532 fsGroup=65532")

	// This is what --cascade=orphan leaves: a pod, and no StatefulSet.
	set, err := in.host.Client.AppsV1().StatefulSets(harness.Namespace).Get(t.Context(), "fleetlens", metav1.GetOptions{})
	harness.Must(t, err)
	orphan := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "fleetlens-1", Labels: set.Spec.Template.Labels}, Spec: set.Spec.Template.Spec}
	orphan.Spec.Volumes = append(orphan.Spec.Volumes, corev1.Volume{Name: "history"})
	_, err = in.host.Client.CoreV1().Pods(harness.Namespace).Create(t.Context(), orphan, metav1.CreateOptions{})
	harness.Must(t, err)
	in.Kubectl("delete statefulset/fleetlens -n fleetlens-system").Succeeds()
	in.Helm("upgrade" + release).Succeeds()
	want("port=8443 user=65532 group=65532 fsGroup=65532")

	// The new StatefulSet wants pods and has none, as when OpenShift refuses them.
	in.Kubectl("delete pod/fleetlens-1 -n fleetlens-system").Succeeds()
	in.Helm("upgrade" + release).Succeeds()
	want("port=8443")

	in.Helm("uninstall fleetlens -n fleetlens-system").Succeeds()
	in.Helm("install" + release).Succeeds()
	want("port=10250")
	in.Helm("uninstall fleetlens -n fleetlens-system").Succeeds()
}
