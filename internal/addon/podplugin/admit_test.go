package podplugin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/klog/v2"

	"fleetlens.io/fleetlens/internal/member"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

func absentMember() member.Spec {
	return member.Spec{Name: "m1", Labels: map[string]string{"region": "eu", "env": "prod"}, Problem: member.Problemf("Test", "not to be contacted")}
}

// emptyCluster has the plugins, and a member that is never contacted and is known to have no pods.
func emptyCluster(t testing.TB, ports PortRange, changes ...func(*member.Spec)) *cluster {
	inventory, spec := member.NewInventory(), absentMember()
	for _, change := range changes {
		change(&spec)
	}
	inventory.Apply(t.Context(), []member.Spec{spec})
	c := &cluster{member: inventory.Members()[0], failures: utilcache.NewLRUExpireCache(maxFailures)}
	c.plugins = map[string]Plugin{
		identityName: identity{c.member}, nodePortName: &nodePort{cluster: c},
		hostPortName: &hostPort{cluster: c, ledger: newLedger(ports), holders: &mirror[[]int32]{start: func() {}}},
	}
	return c
}

func podFor(plugin, ports string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "games", GenerateName: "arena-", Labels: map[string]string{pluginLabel: plugin}, Annotations: map[string]string{portsAnnotation: ports},
		},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "a"}, {Name: "b"}}, InitContainers: []corev1.Container{{Name: "init"}}},
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func reviewRaw(t *testing.T, c *cluster, raw []byte, dryRun bool) ([]byte, *admissionv1.AdmissionResponse) {
	t.Helper()
	response := c.admit(klog.NewContext(t.Context(), klog.Logger{}), &admissionv1.AdmissionRequest{
		UID: "call", Operation: admissionv1.Create, Resource: podResource, Namespace: "games", Object: runtime.RawExtension{Raw: raw}, DryRun: &dryRun,
	})
	if !response.Allowed || response.UID != "call" {
		t.Fatalf("the pod is not admitted: %+v", response)
	}
	if response.Patch != nil {
		raw = must(must(jsonpatch.DecodePatch(response.Patch)).Apply(raw))
	}
	return raw, response
}

func review(t *testing.T, c *cluster, pod *corev1.Pod, dryRun bool) (*corev1.Pod, *admissionv1.AdmissionResponse) {
	t.Helper()
	raw, response := reviewRaw(t, c, must(json.Marshal(pod)), dryRun)
	var admitted corev1.Pod
	if err := json.Unmarshal(raw, &admitted); err != nil {
		t.Fatal(err)
	}
	return &admitted, response
}

// spoiler changes a pod, and then goes wrong.
type spoiler struct {
	identity
	then func(context.Context) error
}

func (s spoiler) Admit(ctx context.Context, pod *corev1.Pod, _ bool) error {
	pod.Labels["spoilt"] = "yes"
	return s.then(ctx)
}

func TestAPluginThatGoesWrongLeavesThePodUnchanged(t *testing.T) {
	for want, then := range map[string]func(context.Context) error{
		"out of luck":              func(context.Context) error { return errors.New("out of\nluck") },
		"it panicked: oh no":       func(context.Context) error { panic("oh no") },
		"it took over 8s;":         func(context.Context) error { time.Sleep(time.Minute); return nil },
		"it took over 8s: waiting": func(ctx context.Context) error { <-ctx.Done(); return errors.New("waiting") },
	} {
		synctest.Test(t, func(t *testing.T) {
			c, pod, began := emptyCluster(t, PortRange{1, 1}), podFor("spoiler", ""), time.Now()
			c.plugins["spoiler"] = spoiler{then: then}
			_, response := review(t, c, pod, false)
			if response.Patch != nil || len(response.Warnings) != 1 || !strings.Contains(response.Warnings[0], want) {
				t.Errorf("got the patch %s and the warnings %q, want none and %q", response.Patch, response.Warnings, want)
			}
			if took := time.Since(began); took >= callTimeout || strings.Contains(want, "8s") && took < 8*time.Second {
				t.Errorf("%s: the reply took %s", want, took)
			}
			pod.Name = "arena-x7k2p"
			if _, ok := c.failures.Get(attemptOf(pod)); !ok {
				t.Errorf("%s: the cause is not kept for the Event", want)
			}
			time.Sleep(time.Minute) // of the bubble's time, for the hook that was left behind
		})
	}
}

func TestMutationIsIdempotent(t *testing.T) {
	for _, plugin := range []string{hostPortName, nodePortName, identityName} {
		for _, name := range []string{"", "arena"} {
			for _, dryRun := range []bool{false, true} {
				c, pod := emptyCluster(t, PortRange{100, 101}), podFor(plugin, "game:7777/udp, admin:7777")
				pod.Name, pod.Annotations[addressAnnotation] = name, "192.0.2.1:1"
				once, first := review(t, c, pod, dryRun)
				if _, second := review(t, c, once, dryRun); first.Patch == nil || second.Patch != nil || first.Warnings != nil || second.Warnings != nil {
					t.Errorf("%s, name %q, dry run %t: got %v and then %v", plugin, name, dryRun, first, second)
				}
			}
		}
	}
}

func TestPodsFromOneAdmittedTemplateGetDistinctPorts(t *testing.T) {
	c := emptyCluster(t, PortRange{100, 109})
	template, _ := review(t, c, podFor(hostPortName, "game:7777"), true)
	template.Annotations[claimAnnotation] = "from-an-earlier-pod"
	var ports []int32
	for range 10 {
		pod, _ := review(t, c, template, false)
		ports = append(ports, hostPortsOf(pod)...)
	}
	if slices.Sort(ports); len(slices.Compact(ports)) != 10 {
		t.Errorf("ten pods have the ports %v", ports)
	}
}

func TestAPodThatIsStoredJustAfterATakeoverKeepsItsPort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := emptyCluster(t, PortRange{100, 101})
		plugin := c.plugins[hostPortName].(*hostPort)
		plugin.settled, plugin.ledger.next = time.Now().Add(settleTime), 0
		time.AfterFunc(time.Second, func() { plugin.ledger.move(nil, []int32{100}) })
		if pod, _ := review(t, c, podFor(hostPortName, "game:7777"), false); !slices.Equal(hostPortsOf(pod), []int32{101}) {
			t.Errorf("got the ports %v, want 101", hostPortsOf(pod))
		}
	})
}

func TestHostPortsGoToTheContainerThatDeclaresThem(t *testing.T) {
	pod := podFor(hostPortName, "game:7777/UDP,admin:8080")
	pod.Spec.Containers[1].Ports = []corev1.ContainerPort{{ContainerPort: 7777, Protocol: corev1.ProtocolUDP, HostPort: 7777}, {ContainerPort: 9, HostPort: 101}}
	pod, _ = review(t, emptyCluster(t, PortRange{100, 102}), pod, false)
	a, b := pod.Spec.Containers[0].Ports, pod.Spec.Containers[1].Ports
	if len(a) != 1 || a[0].Name != "admin" || len(b) != 2 || b[1].HostPort != 101 || min(a[0].HostPort, b[0].HostPort) != 100 || max(a[0].HostPort, b[0].HostPort) != 102 {
		t.Errorf("the containers have %v and %v", a, b)
	}
}

func TestPodsThatCannotBeServedAreToldWhy(t *testing.T) {
	onHost, clash := podFor(hostPortName, "game:1"), podFor(hostPortName, "game:1")
	onHost.Spec.HostNetwork = true
	clash.Spec.Containers[1].Ports = []corev1.ContainerPort{{Name: "game", ContainerPort: 2}}
	empty := podFor(hostPortName, "game:1")
	empty.Spec.Containers = nil
	for want, pod := range map[string]*corev1.Pod{
		"must be one of host-port, identity, node-port": podFor("hostport", ""),
		"hostNetwork":                       onHost,
		"but 2/TCP in its container":        clash,
		"has no container":                  empty,
		"--host-port-range 100-100":         podFor(hostPortName, "a:1,b:2"),
		"missing or empty":                  podFor(nodePortName, " "),
		`"7777" is not NAME:PORT`:           podFor(nodePortName, "7777"),
		`"" is not NAME:PORT`:               podFor(hostPortName, "a:1,"),
		`"Game:1" has a bad name`:           podFor(hostPortName, "Game:1"),
		`"a:0" has no port from 1 to 65535`: podFor(hostPortName, "a:0"),
		`"a:65536" has no port`:             podFor(hostPortName, "a:65536"),
		`"a:1/" has a protocol other than`:  podFor(hostPortName, "a:1/"),
		`"a:2" repeats`:                     podFor(hostPortName, "a:1,a:2"),
		`"b:1/tcp" repeats`:                 podFor(hostPortName, "a:1,b:1/tcp"),
		"33 ports, and the limit is 32":     podFor(hostPortName, strings.Repeat("a:1,", 32)+"a:1"),
	} {
		_, response := review(t, emptyCluster(t, PortRange{100, 100}), pod, false)
		if response.Patch != nil || !strings.Contains(strings.Join(response.Warnings, ""), want) {
			t.Errorf("got the patch %s and the warnings %q, want none and %q", response.Patch, response.Warnings, want)
		}
	}
}

func TestAMemberThatTakesNoWritesHasOnlyIdentity(t *testing.T) {
	c := emptyCluster(t, PortRange{100, 100}, func(spec *member.Spec) { spec.Writes = fleetv1alpha1.WritesNone })
	for plugin, works := range map[string]bool{hostPortName: false, nodePortName: false, identityName: true} {
		_, response := review(t, c, podFor(plugin, "game:7777"), false)
		if works != (response.Patch != nil) || works == strings.Contains(strings.Join(response.Warnings, ""), "writes: None") {
			t.Errorf("%s: got the patch %s and the warnings %q", plugin, response.Patch, response.Warnings)
		}
	}
}

// A member validates a pod only after its admission.
func TestLittleIsKeptOfAPodWithHugeFields(t *testing.T) {
	c, huge := emptyCluster(t, PortRange{100, 100}), strings.Repeat("x", 1<<14)
	pod := podFor(hostPortName, "game:7777")
	pod.Name, pod.GenerateName = huge, ""
	review(t, c, pod, false)
	pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{Name: "game", Protocol: corev1.Protocol(huge)}}
	review(t, c, pod, false)
	cause, failed := c.failures.Get(attemptOf(pod))
	reserved := c.plugins[hostPortName].(*hostPort).ledger.reserved
	if kept := fmt.Sprint(c.failures.Keys(), cause, reserved); !failed || len(reserved) != 1 || len(kept) > 2000 {
		t.Errorf("%d bytes are kept, with %d reservations; failed: %t", len(kept), len(reserved), failed)
	}
}

func TestIdentityReachesEveryContainerAndKeepsUnknownFields(t *testing.T) {
	raw, _ := reviewRaw(t, emptyCluster(t, PortRange{1, 1}), fmt.Appendf(nil, `{"metadata":{"labels":{%q:"identity"}},"spec":{"future":1,
		"initContainers":[{"name":"init"}],
		"containers":[{"name":"a","env":[{"name":"X","valueFrom":{"futureRef":{}}},{"name":"FLEETLENS_CLUSTER","value":"elsewhere"}]}]}}`, pluginLabel), false)
	for text, want := range map[string]int{`"m1"`: 2, `"env=prod,region=eu"`: 2, `"future":1`: 1, "futureRef": 1, "elsewhere": 0} {
		if got := strings.Count(string(raw), text); got != want {
			t.Errorf("%s is there %d times, want %d: %s", text, got, want, raw)
		}
	}
}
