package chart

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

const (
	pluginAddress = "fleetlens.io/address"
	pluginJoin    = "join games --member-context games --labels env=prod --resources configmaps --impersonate-users nobody --impersonate-groups none"
	// The range has room for sixty pods.
	pluginFirstPort, pluginLastPort = 21000, 21059
	// pluginNodeIP is the node's external address, and is never dialled.
	pluginNodeIP = "198.18.200.1"
)

// pluginFleet is the shared fleet with the webhook on, as the chart sets it up. m3 has joined as "games", with the
// least rights and in no registry.
type pluginFleet struct {
	games, m1       *harness.Member
	namespace, node string
	flags           []string
	// held has the pod of games that has each host port.
	held map[int32]string
}

func pluginShell(t *testing.T) *harness.Shell {
	return fleet.NewShell(t, map[string]*rest.Config{"host": fleet.Host.Config, "games": fleet.Member("m3").Config, "m1": fleet.Member("m1").Config})
}

func startPluginFleet(t *testing.T) *pluginFleet {
	ctx, shell := t.Context(), pluginShell(t)
	p := &pluginFleet{games: fleet.Member("m3"), m1: fleet.Member("m1"), namespace: fleet.NewNamespace(t), node: harness.UniqueName(t), held: map[int32]string{}}
	shell.Fleetlens(pluginJoin+" --pod-plugins").Fails("pod plugins are off", "--webhook-port")

	port, err := fleet.FreePort()
	harness.Must(t, err)
	chart := shell.Helm("template fleetlens artifacts/chart -n fleetlens-system -s templates/pod-plugins.yaml -s templates/deployment.yaml "+
		"--set podPlugins.enabled=true,podPlugins.port=%d,podPlugins.url=https://127.0.0.1:%[1]d/hook/,podPlugins.hostPortRange=%d-%d",
		port, pluginFirstPort, pluginLastPort).Succeeds()
	p.flags = regexp.MustCompile(`--(webhook-|host-port-)[^\s"]+`).FindAllString(chart, -1)
	objects := strings.Join(slices.DeleteFunc(strings.Split(chart, "\n---\n"), func(doc string) bool { return strings.Contains(doc, "kind: Deployment") }), "\n---\n")
	target := func(ctx context.Context, exclude string) error {
		_, err := fleet.Host.Fleetlens.FleetV1alpha1().ResourceRegistries().Patch(ctx, "default", types.MergePatchType,
			fmt.Appendf(nil, `{"spec":{"targetCluster":{"exclude":%s}}}`, exclude), metav1.PatchOptions{})
		return err
	}
	t.Cleanup(func() {
		ctx, now := context.Background(), *metav1.NewDeleteOptions(0)
		harness.Must(t, errors.Join(fleet.Server.Stop(), p.m1.Relay.Heal(), target(ctx, "null"), p.games.Join(ctx),
			fleet.Host.Kubectl().WithStdin(objects).Run(ctx, "delete", "--wait=false", "--ignore-not-found", "-f", "-").Err()))
		for _, m := range []*harness.Member{p.games, p.m1} {
			harness.Must(t, errors.Join(m.Client.CoreV1().Pods(p.namespace).DeleteCollection(ctx, now, metav1.ListOptions{}),
				m.Client.CoreV1().RESTClient().Delete().Namespace(p.namespace).Resource("services").Do(ctx).Error(),
				m.Client.CoreV1().Nodes().DeleteCollection(ctx, now, metav1.ListOptions{FieldSelector: "metadata.name=" + p.node})))
		}
		harness.Must(t, fleet.Server.Start(ctx))
		fixture.AwaitSynced(t)
	})
	harness.Must(t, errors.Join(fleet.Host.Apply(ctx, objects), fleet.Server.Stop(), p.games.Leave(ctx), target(ctx, `["games"]`)))
	harness.Must(t, fleet.Server.Start(ctx, p.flags...))

	p.games.FillTokenSecrets(t)
	t.Cleanup(func() {
		shell.Fleetlens("unjoin games --member-context games").Succeeds()
		if left := shell.Kubectl("--context games get mutatingwebhookconfigurations,clusterroles,clusterrolebindings -o name").Succeeds(); strings.Contains(left, "fleetlens-games") {
			t.Errorf("unjoin leaves:\n%s", left)
		}
	})
	shell.Fleetlens(pluginJoin+" --pod-plugins").Succeeds("member/games: mutatingwebhookconfiguration/fleetlens-games-plugins applied", "games is ready")
	_, err = p.games.AddNode(ctx, p.node, func(node *corev1.Node) {
		node.Status.Addresses = append(node.Status.Addresses, corev1.NodeAddress{Type: corev1.NodeExternalIP, Address: pluginNodeIP})
	})
	harness.Must(t, err)
	p.awaitWebhook(t, p.games)
	return p
}

func (p *pluginFleet) pod(name, plugin, ports string) *corev1.Pod {
	pod := harness.NewPod(p.namespace, name, "", map[string]string{"fleetlens.io/plugin": plugin})
	pod.Annotations = map[string]string{"fleetlens.io/ports": ports}
	if strings.HasSuffix(name, "-") {
		pod.Name, pod.GenerateName = "", name
	}
	return pod
}

type pluginWarnings struct{ text string }

func (w *pluginWarnings) HandleWarningHeader(_ int, _, text string) { w.text += text }

// pluginCreate creates a pod in a member, and returns it with the member's warnings.
func pluginCreate(ctx context.Context, m *harness.Member, pod *corev1.Pod, dryRun ...string) (*corev1.Pod, string, error) {
	created, warnings := &corev1.Pod{}, &pluginWarnings{}
	err := m.Client.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").
		VersionedParams(&metav1.CreateOptions{DryRun: dryRun}, metav1.ParameterCodec).
		WarningHandler(warnings).Body(pod).Do(ctx).Into(created)
	return created, warnings.text, err
}

// create fails the test unless the pod is created in games, without a warning of the webhook's.
func (p *pluginFleet) create(t *testing.T, pod *corev1.Pod, dryRun ...string) *corev1.Pod {
	t.Helper()
	created, warning, err := pluginCreate(t.Context(), p.games, pod, dryRun...)
	if err != nil || strings.Contains(warning, "fleetlens") {
		t.Fatalf("creating %s%s: %v %s", pod.GenerateName, pod.Name, err, warning)
	}
	return created
}

func (p *pluginFleet) pods() coreclient.PodInterface {
	return p.games.Client.CoreV1().Pods(p.namespace)
}

func (p *pluginFleet) patch(t *testing.T, name, patch string, subresources ...string) {
	t.Helper()
	_, err := p.pods().Patch(t.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresources...)
	harness.Must(t, err)
}

func (p *pluginFleet) remove(t *testing.T, name string) {
	t.Helper()
	harness.Must(t, p.pods().Delete(t.Context(), name, *metav1.NewDeleteOptions(0)))
}

func (p *pluginFleet) bind(t *testing.T, name string) {
	t.Helper()
	binding := &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: name}, Target: corev1.ObjectReference{Name: p.node}}
	harness.Must(t, p.pods().Bind(t.Context(), binding, metav1.CreateOptions{}))
}

func (p *pluginFleet) awaitWebhook(t *testing.T, m *harness.Member) {
	t.Helper()
	harness.Eventually(t, func(ctx context.Context) error {
		pod, warning, err := pluginCreate(ctx, m, p.pod("probe", "identity", ""), metav1.DryRunAll)
		if err == nil && len(pod.Spec.Containers[0].Env) == 0 {
			err = fmt.Errorf("%s does not use the webhook: %s", m.Name, warning)
		}
		return err
	})
}

// awaitAddress waits for a pod to have the address of some ports of a host. With no ports, it must have none.
func (p *pluginFleet) awaitAddress(t *testing.T, name, host string, ports ...int32) {
	t.Helper()
	var want []string
	for _, port := range ports {
		want = append(want, fmt.Sprintf("%s:%d", host, port))
	}
	harness.Eventually(t, func(ctx context.Context) error {
		pod, err := p.pods().Get(ctx, name, metav1.GetOptions{})
		if err == nil && pod.Annotations[pluginAddress] != strings.Join(want, ",") {
			err = fmt.Errorf("%s has the address %q, want %v", name, pod.Annotations[pluginAddress], want)
		}
		return err
	})
}

// awaitService waits for a pod to have one Service with that many ports, or with 0 for it to have none. It returns
// the Service's name and node ports.
func (p *pluginFleet) awaitService(t *testing.T, pod *corev1.Pod, ports int) (name string, nodePorts []int32) {
	t.Helper()
	harness.Eventually(t, func(ctx context.Context) error {
		list, err := p.games.Client.CoreV1().Services(p.namespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		owned := slices.DeleteFunc(list.Items, func(s corev1.Service) bool { return !metav1.IsControlledBy(&s, pod) })
		if len(owned) != min(ports, 1) || ports > 0 && len(owned[0].Spec.Ports) != ports {
			return fmt.Errorf("%s has the Services %v, want %d ports", pod.Name, owned, ports)
		}
		for _, service := range owned {
			name = service.Name
			for _, port := range service.Spec.Ports {
				nodePorts = append(nodePorts, port.NodePort)
			}
		}
		return nil
	})
	return name, nodePorts
}

// pluginAwaitEvent waits for a pod to have just one Event, a Warning with some text.
func pluginAwaitEvent(t *testing.T, m *harness.Member, pod *corev1.Pod, text string) {
	t.Helper()
	harness.Eventually(t, func(ctx context.Context) error {
		events, err := m.Client.CoreV1().Events(pod.Namespace).List(ctx, metav1.ListOptions{FieldSelector: "involvedObject.uid=" + string(pod.UID)})
		if err == nil && (len(events.Items) != 1 || events.Items[0].Type != corev1.EventTypeWarning || !strings.Contains(events.Items[0].Message, text)) {
			err = fmt.Errorf("%s has the Events %v, want one Warning with %q", pod.Name, events.Items, text)
		}
		return err
	})
}

func pluginRegistration(t *testing.T, m *harness.Member, name string) *registrationv1.MutatingWebhookConfiguration {
	t.Helper()
	registration, err := m.Client.AdmissionregistrationV1().MutatingWebhookConfigurations().Get(t.Context(), "fleetlens-"+name+"-plugins", metav1.GetOptions{})
	harness.Must(t, err)
	return registration
}

// pluginHostPort returns a pod's first host port, or 0.
func pluginHostPort(pod *corev1.Pod) int32 {
	if ports := pod.Spec.Containers[0].Ports; len(ports) > 0 {
		return ports[0].HostPort
	}
	return 0
}
