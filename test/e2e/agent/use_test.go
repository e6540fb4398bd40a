//go:build !race

package agent

import (
	"bytes"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

func TestKubectlWorksThroughAnAgent(t *testing.T) {
	join(t, "--agent-replicas=1")
	s := fixture.NewSite(t)
	s.Plant(t, "m1", "m2")
	kubectl := admin.Kubectl("all").In(s.Namespace)

	t.Run("reads, writes and watches", func(t *testing.T) {
		awaitKubectl(t, "get pods -o name -n "+s.Namespace, true, "web-0")
		pods := fixture.PodsURL("all", s.Namespace)
		watch := pods.WatchAfter(t, pods.Get(t))
		kubectl.Must(t, "label", "pod/web-0@m2", "seen=yes")
		fixture.Equal(t, "the label in the event", watch.Next(t).Object.Get("metadata.labels.seen").Str, "yes")
		own := admin.Kubectl("m2").In(s.Namespace)
		own.WithStdin(`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"large"},"data":{"a":"`+strings.Repeat("a", 900<<10)+`"}}`).Must(t, "create", "-f", "-")
		fixture.Equal(t, "the size of a large object's value", len(own.Must(t, "get", "configmap/large", "-o", "jsonpath={.data.a}")), 900<<10)
	})

	t.Run("a caller has only their own rights", func(t *testing.T) {
		user := fixture.PodUser(t, s.Namespace, "m2").Kubectl("m2").In(s.Namespace)
		fixture.WantKubectl(t, user, "get pods", 0, "web-0")
		fixture.WantKubectl(t, user, "get services", 1, "Forbidden")
		fixture.WantKubectl(t, user, "delete service web", 1, "Forbidden", `"fleetlens:`)
	})

	t.Run("Secrets are read only as the caller", func(t *testing.T) {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "password"}}
		_, err := edge.Client.CoreV1().Secrets(s.Namespace).Create(t.Context(), secret, metav1.CreateOptions{})
		harness.Must(t, err)
		fixture.WantKubectl(t, admin.Kubectl("m2").In(s.Namespace), "get secrets", 0, "password")
		harness.Must(t, fleet.Host.CreateRegistry(t.Context(), "secrets", harness.Kinds("v1", "Secret")...))
		defer fixture.Unregister(t, "secrets")
		awaitKubectl(t, "get secrets -n "+s.Namespace, true, "Warning", "m2", "--allow-secrets")
	})

	for protocol, webSocket := range map[string]bool{"WebSocket": true, "SPDY": false} {
		t.Run("exec, cp and port-forward over "+protocol, func(t *testing.T) {
			kubectl := fixture.KubectlOver(kubectl, webSocket)
			fixture.WantKubectl(t, kubectl.WithStdin("echo out-$MEMBER; exit 3\n"), "exec -i web-0@m2 -- sh", 3, "out-m2")
			noise, sent, back := []byte(fixture.Noise(1, 3<<20)), filepath.Join(t.TempDir(), "sent"), filepath.Join(t.TempDir(), "back")
			harness.Must(t, os.WriteFile(sent, noise, 0o600))
			kubectl.Must(t, "cp", sent, "web-0@m2:"+protocol)
			kubectl.Must(t, "cp", "web-0@m2:"+protocol, back)
			if got, err := os.ReadFile(back); err != nil || !bytes.Equal(got, noise) {
				t.Errorf("cp brought back %d of %d bytes: %v", len(got), len(noise), err)
			}
			fixture.WantForwardedTo(t, fixture.PortForward(t, kubectl, "svc/web@m2", 80), "m2")
		})
	}

	t.Run("logs are followed", func(t *testing.T) {
		follow, err := kubectl.Start(t.Context(), "logs", "-f", "web-0@m2", "-c", harness.Container)
		harness.Must(t, err)
		defer follow.Stop()
		_, err = follow.WaitFor(t.Context(), "serving in m2.\n")
		harness.Must(t, err)
		edge.Kubelet.Log(s.Namespace, "web-0", harness.Container).Append("a later line")
		_, err = follow.WaitFor(t.Context(), "a later line\n")
		harness.Must(t, err)
	})

	t.Run("the host has no credential of the member", func(t *testing.T) {
		secrets, err := fleet.Host.Client.CoreV1().Secrets("").List(t.Context(), metav1.ListOptions{LabelSelector: "fleetlens.io/joined-as"})
		harness.Must(t, err)
		fixture.Equal(t, "the join's Secrets on the host", len(secrets.Items), 0)
		operator(t).Fleetlens("rotate m2").Succeeds("nothing to replace")
	})

	t.Run("a relay is only for the server's processes", func(t *testing.T) {
		user := fleet.User(harness.UniqueName(t))
		_, err := fleet.Host.Grant(t.Context(), harness.UserSubject(user.Name), "", harness.Rule("*", "search.fleetlens.io", "*"))
		harness.Must(t, err)
		client := fixture.Client{Config: user.HostConfig()}
		client.Get(t, "/apis/search.fleetlens.io/v1alpha1/relays/m2/proxy").Want(t, http.StatusForbidden, "may not list the Secrets")
		client.Get(t, "/apis/search.fleetlens.io/v1alpha1/tunnels/m2/proxy").Want(t, http.StatusForbidden, "only the service account")
	})
}
