package chart

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"fleetlens.io/fleetlens/test/harness"
)

func TestPodPlugins(t *testing.T) {
	p, audit := startPluginFleet(t), fleet.Member("m3").Audit()
	registration := pluginShell(t).Fleetlens("webhook-config m1 --rbac").Succeeds()
	t.Cleanup(func() {
		harness.Must(t, p.m1.Kubectl().WithStdin(registration).Run(context.Background(), "delete", "--wait=false", "-f", "-").Err())
	})
	harness.Must(t, p.m1.Apply(t.Context(), registration))
	p.awaitWebhook(t, p.m1)
	// Every pod of games is now admitted more than once, as when another webhook causes a reinvocation.
	twice := pluginRegistration(t, p.games, "games")
	twice.Webhooks = append(twice.Webhooks, twice.Webhooks[0])
	twice.Webhooks[1].Name = "again.fleetlens.io"
	_, err := p.games.Client.AdmissionregistrationV1().MutatingWebhookConfigurations().Update(t.Context(), twice, metav1.UpdateOptions{})
	harness.Must(t, err)

	// m1 hangs for as long as a plugin may take, while games is served.
	harness.Must(t, fleet.WaitSynced(t.Context(), "m1"))
	p.m1.Relay.Freeze()
	var slow struct {
		sync.WaitGroup
		pod     *corev1.Pod
		warning string
		err     error
	}
	slow.Go(func() {
		slow.pod, slow.warning, slow.err = pluginCreate(t.Context(), p.m1, p.pod("slow-", "host-port", "game:7777"))
		slow.err = errors.Join(slow.err, p.m1.Relay.Heal())
	})
	t.Run("the example", p.example)
	t.Run("failures", p.failures)
	t.Run("a Service follows its pod", p.service)
	t.Run("who may", p.whoMay)
	slow.Wait()
	t.Run("a slow member", func(t *testing.T) {
		const want = "it took over 8s: the pods of m1 are not known"
		if slow.err != nil || pluginHostPort(slow.pod) != 0 || !strings.Contains(slow.warning, want) {
			t.Fatalf("got the port %d, the warning %q and %v", pluginHostPort(slow.pod), slow.warning, slow.err)
		}
		pluginAwaitEvent(t, p.m1, slow.pod, want)
	})
	t.Run("an outage", p.outage)
	t.Run("tokens", p.tokens)
	t.Run("ports across a restart", p.restart)

	t.Run("all writes are the plugins' own", func(t *testing.T) {
		events, err := audit.Events()
		harness.Must(t, err)
		written := map[string]bool{}
		for _, e := range events {
			if !strings.Contains(e.User.Username, "fleetlens-games") || e.ObjectRef == nil || e.ObjectRef.Namespace != p.namespace || e.Verb == "list" {
				continue
			}
			if written[e.ObjectRef.Resource] = true; e.ImpersonatedUser == nil || e.ImpersonatedUser.Username != "fleetlens:system:plugins" {
				t.Errorf("%s %s was not the plugins'", e.Verb, e.RequestURI)
			}
		}
		if len(written) != 3 {
			t.Errorf("got writes to %v, want pods, services and events", written)
		}
	})
	t.Run("a join without the flag takes them away", func(t *testing.T) {
		shell := pluginShell(t)
		if printed := shell.Fleetlens(pluginJoin + " --pod-plugins --dry-run -o yaml").Succeeds("fleetlens:system:plugins"); strings.Contains(printed, "/hook/") {
			t.Errorf("join prints a token:\n%s", printed)
		}
		// This user has what unjoin needs of a member without plugins or virtual nodes, and no more.
		user := harness.UniqueName(t)
		_, err := p.games.Grant(t.Context(), harness.UserSubject(user), "", harness.Rule("get,list,delete", "", "secrets,serviceaccounts"),
			harness.Rule("get", "", "namespaces"), harness.Rule("get,list,delete", "rbac.authorization.k8s.io", "clusterroles,clusterrolebindings"))
		harness.Must(t, err)
		narrow := fleet.NewShell(t, map[string]*rest.Config{"host": fleet.Host.Config, "games": p.games.ConfigAs(user)})
		const unjoin = "unjoin games --member-context games --dry-run"
		narrow.Fleetlens(unjoin).Fails(`cannot list resource "mutatingwebhookconfigurations"`)
		shell.Fleetlens(pluginJoin).Succeeds("mutatingwebhookconfiguration/fleetlens-games-plugins deleted", "clusterrole/fleetlens-games-plugins deleted")
		narrow.Fleetlens(unjoin).Succeeds("clusterrole/fleetlens-games-reader deleted")
		shell.Kubectl("--context games get mutatingwebhookconfiguration/fleetlens-games-plugins clusterrole/fleetlens-games-plugins").
			Fails(`mutatingwebhookconfigurations.admissionregistration.k8s.io "fleetlens-games-plugins" not found`, `clusterroles.rbac.authorization.k8s.io "fleetlens-games-plugins" not found`)
		shell.Fleetlens(pluginJoin + " --pod-plugins").Succeeds() // for unjoin to find
	})
	t.Run("a failover", p.failover)
}

func (p *pluginFleet) example(t *testing.T) {
	pluginShell(t).Kubectl("--context games -n %s apply -f artifacts/examples/pod-plugins.yaml", p.namespace).Succeeds()
	get := func(name string) *corev1.Pod {
		pod, err := p.pods().Get(t.Context(), name, metav1.GetOptions{})
		harness.Must(t, err)
		return pod
	}
	if env := get("whereami").Spec.Containers[0].Env; len(env) != 2 || env[0].Value != "games" || !strings.Contains(env[1].Value, "env=prod") {
		t.Errorf("whereami has the variables %v", env)
	}
	p.bind(t, "arena")
	p.bind(t, "lobby")
	arena, lobby := get("arena"), get("lobby")
	if ports := arena.Spec.Containers[0].Ports; len(ports) != 1 || ports[0].ContainerPort != 7777 || ports[0].Protocol != corev1.ProtocolUDP {
		t.Fatalf("arena has the ports %v", ports)
	}
	name, nodePorts := p.awaitService(t, lobby, 2)
	p.awaitAddress(t, "arena", pluginNodeIP, pluginHostPort(arena))
	p.awaitAddress(t, "lobby", pluginNodeIP, nodePorts...)
	service, err := p.games.Client.CoreV1().Services(p.namespace).Get(t.Context(), name, metav1.GetOptions{})
	harness.Must(t, err)
	selected, err := p.pods().List(t.Context(), metav1.ListOptions{LabelSelector: labels.FormatLabels(service.Spec.Selector)})
	if err != nil || len(selected.Items) != 1 || selected.Items[0].UID != lobby.UID {
		t.Errorf("the Service selects %v: %v", selected, err)
	}

	duplicate := p.pod("copy", "host-port", "game:7777/UDP")
	duplicate.Annotations, duplicate.Spec = get("arena").Annotations, arena.Spec
	if duplicate = p.create(t, duplicate, metav1.DryRunAll); pluginHostPort(duplicate) == pluginHostPort(arena) || duplicate.Annotations[pluginAddress] != "" {
		t.Errorf("a copy keeps the port %d or the address in %v", pluginHostPort(duplicate), duplicate.Annotations)
	}

	_, err = p.games.Client.CoreV1().Nodes().PatchStatus(t.Context(), p.node, []byte(`{"status":{"addresses":[{"type":"ExternalIP","address":"2001:db8::1"}]}}`))
	harness.Must(t, err)
	p.awaitAddress(t, "arena", "[2001:db8::1]", pluginHostPort(arena))
	p.awaitAddress(t, "lobby", "[2001:db8::1]", nodePorts...)
	_, err = p.games.Client.CoreV1().Nodes().PatchStatus(t.Context(), p.node, []byte(`{"status":{"addresses":[{"type":"ExternalIP","address":"`+pluginNodeIP+`"}]}}`))
	harness.Must(t, err)

	p.patch(t, "arena", `{"status":{"phase":"Succeeded"}}`, "status")
	p.awaitAddress(t, "arena", "")
	p.remove(t, "lobby")
	p.awaitService(t, lobby, 0)
}

func (p *pluginFleet) failures(t *testing.T) {
	for want, pod := range map[string]*corev1.Pod{
		`"nonesuch" failed: it is unknown`:                 p.pod("unknown-", "nonesuch", ""),
		`fleetlens.io/ports is malformed: "game:port/UDP"`: p.pod("malformed-", "host-port", "game:port/UDP"),
		"the annotation fleetlens.io/ports is missing":     p.pod(strings.Repeat("long.", 50)+"pod", "node-port", ""),
	} {
		created, warning, err := pluginCreate(t.Context(), p.games, pod)
		if err != nil || !strings.Contains(warning, want) || pluginHostPort(created) != 0 || len(created.Annotations) != 1 {
			t.Fatalf("got %v, the warning %q and %v, want %q", created, warning, err, want)
		}
		pluginAwaitEvent(t, p.games, created, want)
	}
}

func (p *pluginFleet) service(t *testing.T) {
	ctx, services := t.Context(), p.games.Client.CoreV1().Services(p.namespace)
	refused := p.pod("refused", "node-port", "game:7777")
	refused.Spec.RestartPolicy = "Sometimes"
	if _, _, err := pluginCreate(ctx, p.games, refused); !apierrors.IsInvalid(err) {
		t.Fatalf("got %v, want a refusal", err)
	}
	p.create(t, p.pod("tried", "node-port", "game:7777"), metav1.DryRunAll)

	// The name is too long for a Service, has a dot and starts with a digit. The label comes once its first choice is taken.
	pod := p.pod("0."+strings.Repeat("a", 200), "node-port", "game:7777/UDP")
	pod.Labels, pod.Spec.NodeName = nil, p.node
	pod = p.create(t, pod)
	digest := sha256.Sum256(fmt.Appendf(nil, "%q", []string{string(pod.UID), "0"}))
	stem := "pod-0-" + strings.Repeat("a", 48)
	taken, err := services.Create(ctx, &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("%s-%x", stem, digest[:4]), Labels: map[string]string{"fleetlens.io/pod-uid": string(pod.UID)}},
		Spec:       corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}},
	}, metav1.CreateOptions{})
	harness.Must(t, err)
	p.patch(t, pod.Name, `{"metadata":{"labels":{"fleetlens.io/plugin":"node-port"}}}`)
	name, first := p.awaitService(t, pod, 1)
	if !strings.HasPrefix(name, stem) || name == taken.Name {
		t.Errorf("the Service is %s", name)
	}
	p.awaitAddress(t, pod.Name, pluginNodeIP, first...)

	p.patch(t, pod.Name, `{"metadata":{"annotations":{"fleetlens.io/ports":"admin:80,game:7777/UDP"}}}`)
	_, second := p.awaitService(t, pod, 2)
	p.awaitAddress(t, pod.Name, pluginNodeIP, second[0], first[0])

	harness.Must(t, services.Delete(ctx, name, metav1.DeleteOptions{}))
	_, third := p.awaitService(t, pod, 2)
	p.awaitAddress(t, pod.Name, pluginNodeIP, third...)

	p.patch(t, pod.Name, `{"metadata":{"labels":{"fleetlens.io/plugin":null}}}`)
	p.awaitService(t, pod, 0)
	p.awaitAddress(t, pod.Name, "")
	left, err := services.List(ctx, metav1.ListOptions{})
	if err != nil || len(left.Items) != 1 || left.Items[0].ResourceVersion != taken.ResourceVersion {
		t.Errorf("got the Services %v and %v, want just the one that took the name, untouched", left, err)
	}
}

func (p *pluginFleet) whoMay(t *testing.T) {
	shell, name := pluginShell(t), harness.UniqueName(t)
	_, err := fleet.Host.Grant(t.Context(), harness.UserSubject(name), "", harness.Rule("*", "fleetlens.io", "*"))
	harness.Must(t, err)
	shell.Fleetlens("webhook-config games --as %s", name).Fails(`secrets "fleetlens-webhook" is forbidden`)
	shell.Fleetlens("webhook-config nonesuch").Fails(`"nonesuch" not found`)

	_, err = fleet.User("system:plugins", "system:masters").Client("games").CoreV1().Pods(p.namespace).
		Patch(t.Context(), "whereami", types.MergePatchType, []byte("{}"), metav1.PatchOptions{})
	if err == nil || !strings.Contains(err.Error(), "reserved") {
		t.Errorf("a caller with the plugins' name got %v", err)
	}
}

func (p *pluginFleet) outage(t *testing.T) {
	var pod *corev1.Pod
	harness.Eventually(t, func(ctx context.Context) (err error) { // m1 may still be recovering
		if pod, _, err = pluginCreate(ctx, p.m1, p.pod("brief-", "host-port", "game:7777")); err == nil && pluginHostPort(pod) == 0 {
			err = errors.New("the pod has no port")
		}
		return err
	})
	p.awaitPort(t, p.m1, pod, false)
	p.m1.Relay.Stop()
	harness.Must(t, errors.Join(p.m1.Client.CoreV1().Pods(p.namespace).Delete(t.Context(), pod.Name, *metav1.NewDeleteOptions(0)), p.m1.Relay.Heal()))
	p.awaitPort(t, p.m1, pod, true)
}

// awaitPort waits until a copy of a pod would keep that pod's host port, or would get another.
func (p *pluginFleet) awaitPort(t *testing.T, m *harness.Member, holder *corev1.Pod, free bool) {
	t.Helper()
	probe := p.pod("probe", "host-port", "game:7777")
	probe.Spec = holder.Spec
	harness.Eventually(t, func(ctx context.Context) error {
		got, warning, err := pluginCreate(ctx, m, probe, metav1.DryRunAll)
		if err == nil && (warning != "" || free != (pluginHostPort(got) == pluginHostPort(holder))) {
			err = fmt.Errorf("a copy of %s, which had %d, gets %d: %s", holder.Name, pluginHostPort(holder), pluginHostPort(got), warning)
		}
		return err
	})
}

func (p *pluginFleet) tokens(t *testing.T) {
	old, other := pluginRegistration(t, p.m1, "m1").Webhooks[0].ClientConfig, *pluginRegistration(t, p.games, "games").Webhooks[0].ClientConfig.URL
	client, err := rest.HTTPClientFor(&rest.Config{TLSClientConfig: rest.TLSClientConfig{CAData: old.CABundle}})
	harness.Must(t, err)
	defer client.CloseIdleConnections()
	post := func(url, body string, want int) error {
		resp, err := client.Post(url, "application/json", strings.NewReader(body))
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		if resp.StatusCode != want {
			return fmt.Errorf("%s: got %s, want %d", url, resp.Status, want)
		}
		return nil
	}
	const review = `{"request":{}}`
	base, token := path.Split(*old.URL)
	harness.Must(t, errors.Join(
		post(*old.URL, review, http.StatusOK), post(*old.URL, "{}", http.StatusBadRequest), post(*old.URL, "{", http.StatusBadRequest),
		post(*old.URL, strings.Repeat(" ", 4<<20+1), http.StatusRequestEntityTooLarge),
		post(base, review, http.StatusForbidden), post(base+token[1:], review, http.StatusForbidden), post(base+path.Base(other), review, http.StatusForbidden),
		post(strings.Replace(*old.URL, "/m1/", "/m9/", 1), review, http.StatusForbidden),
	))

	rotated := pluginShell(t).Fleetlens("webhook-config m1 --rotate").Succeeds()
	harness.Eventually(t, func(context.Context) error { return post(*old.URL, review, http.StatusForbidden) })
	harness.Must(t, errors.Join(post(other, review, http.StatusOK), p.m1.Apply(t.Context(), rotated)))
	p.awaitWebhook(t, p.m1)

	log, err := os.ReadFile(fleet.Server.LogPath())
	if err != nil || strings.Contains(string(log), token[1:]) || strings.Contains(string(log), path.Base(other)) {
		t.Errorf("the log has a token: %v", err)
	}
}

// createAtOnce makes pods with no name, and adds their ports to those that are held.
func (p *pluginFleet) createAtOnce(t *testing.T, count int) {
	t.Helper()
	pods := make([]*corev1.Pod, count)
	var creating sync.WaitGroup
	for i := range pods {
		creating.Go(func() {
			pod := p.pod("match-", "host-port", "game:7777/UDP")
			pod.Labels["app"] = "match"
			created, warning, err := pluginCreate(t.Context(), p.games, pod)
			if pods[i] = created; err != nil || warning != "" {
				t.Errorf("got %v and the warning %q", err, warning)
			}
		})
	}
	creating.Wait()
	for _, pod := range pods {
		port := pluginHostPort(pod)
		if port < pluginFirstPort || port > pluginLastPort || p.held[port] != "" {
			t.Fatalf("%s has the port %d, which is out of range or that of %q", pod.Name, port, p.held[port])
		}
		p.held[port] = pod.Name
	}
}

// awaitFree waits until a pod with that many ports would get them.
func (p *pluginFleet) awaitFree(t *testing.T, count int) {
	t.Helper()
	var ports []string
	for i := range count {
		ports = append(ports, fmt.Sprintf("p%d:%d", i, i+1))
	}
	harness.Eventually(t, func(ctx context.Context) error {
		pod, warning, err := pluginCreate(ctx, p.games, p.pod("probe-", "host-port", strings.Join(ports, ",")), metav1.DryRunAll)
		if err == nil && pluginHostPort(pod) == 0 {
			err = fmt.Errorf("%d ports are not free: %s", count, warning)
		}
		return err
	})
}

func (p *pluginFleet) restart(t *testing.T) {
	ctx, held := t.Context(), p.held
	plain := harness.NewPod(p.namespace, "plain", "", nil)
	plain.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 7777, HostPort: pluginFirstPort + 7}}
	held[pluginHostPort(p.create(t, plain))] = "plain"
	p.awaitPort(t, p.games, plain, false)
	gone, kept := p.create(t, p.pod("gone", "node-port", "game:7777")), p.create(t, p.pod("kept", "node-port", "game:7777"))
	p.awaitService(t, gone, 1)
	_, keptPorts := p.awaitService(t, kept, 1)
	for range 3 { // these would use up the range, if they reserved
		p.awaitFree(t, 30)
	}
	p.createAtOnce(t, 50)
	if calls, err := fleet.Server.Metric(ctx, "fleetlens_plugin_admissions_total", `member="games"`, `plugin="host-port"`, `result="ok"`); err != nil || calls < 100 {
		t.Errorf("50 pods made %v calls, want two each: %v", calls, err)
	}

	fleet.Server.Kill()
	p.remove(t, "gone")
	missed, late := p.create(t, p.pod("missed", "host-port", "game:7777")), p.create(t, p.pod("late", "node-port", "game:7777"))
	p.bind(t, "late")
	harness.Must(t, fleet.Server.Start(ctx, p.flags...))

	p.createAtOnce(t, 9) // the range is now full
	const full = "no free host port is left in --host-port-range 21000-21059"
	unlucky, warning, err := pluginCreate(ctx, p.games, p.pod("unlucky-", "host-port", "game:7777"))
	if err != nil || pluginHostPort(unlucky) != 0 || !strings.Contains(warning, full) {
		t.Fatalf("got the port %d, the warning %q and %v", pluginHostPort(unlucky), warning, err)
	}
	pluginAwaitEvent(t, p.games, unlucky, full)
	pluginAwaitEvent(t, p.games, missed, "create the pod again")
	p.awaitService(t, gone, 0)
	_, latePorts := p.awaitService(t, late, 1)
	p.awaitAddress(t, "late", pluginNodeIP, latePorts...)
	if _, ports := p.awaitService(t, kept, 1); !slices.Equal(ports, keptPorts) {
		t.Errorf("a restart turned the node ports %v into %v", keptPorts, ports)
	}

	// One pod is deleted, one ends, and the one without the label goes too.
	p.remove(t, held[pluginFirstPort])
	p.patch(t, held[pluginLastPort], `{"status":{"phase":"Failed"}}`, "status")
	p.remove(t, "plain")
	for _, port := range []int32{pluginFirstPort, pluginLastPort, pluginFirstPort + 7} {
		delete(held, port)
	}
	p.awaitFree(t, 3)
	p.createAtOnce(t, 3)
}

// failover has the members call a follower, which then takes over. The range is full when it begins.
func (p *pluginFleet) failover(t *testing.T) {
	port, err := fleet.FreePort()
	harness.Must(t, err)
	replicas, flags := fleet.UseReplicas(t), slices.Concat(replicaPatient, p.flags)
	leader := replicas.Start(slices.Concat(flags, []string{fmt.Sprint("--webhook-port=", port)})...)
	harness.Eventually(t, leader.Leads)
	follower := replicas.Start(flags...)
	p.awaitWebhook(t, p.games)
	if _, err := leader.Metric(t.Context(), "fleetlens_plugin_admissions_total", `plugin="identity"`); err != nil {
		t.Errorf("the call did not reach the leader: %v", err)
	}

	harness.Must(t, leader.Stop())
	harness.Eventually(t, follower.Leads)
	p.remove(t, p.held[pluginFirstPort])
	delete(p.held, pluginFirstPort)
	p.awaitFree(t, 1)
	p.createAtOnce(t, 1)
	p.awaitService(t, p.create(t, p.pod("after", "node-port", "game:7777")), 1)
}

func TestPodPluginsAreOffInTheChartByDefault(t *testing.T) {
	t.Parallel()
	shell := fleet.NewShell(t, nil)
	if rendered := shell.Helm("template fleetlens artifacts/chart").Succeeds(); strings.Contains(rendered, "-webhook") {
		t.Errorf("the default has the webhook:\n%s", rendered)
	}
	shell.Helm("template fleetlens artifacts/chart --set podPlugins.enabled=true").Fails("podPlugins.url must say")

	// After helm upgrade --reuse-values from a release without plugins, there are only the values that are set.
	const on = "template fleetlens artifacts/chart -s templates/pod-plugins.yaml -s templates/deployment.yaml --set podPlugins.enabled=true,podPlugins.url=https://hook.example"
	if got, want := shell.Helm(on+",podPlugins.port=null,podPlugins.hostPortRange=null,podPlugins.service=null").Succeeds(), shell.Helm(on).Succeeds(); got != want {
		t.Errorf("without the default values the chart has:\n%s\nwant:\n%s", got, want)
	}
}
