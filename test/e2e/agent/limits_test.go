//go:build !race

package agent

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"fleetlens.io/fleetlens/internal/agent/tunnel"
	"fleetlens.io/fleetlens/internal/member/satoken"
	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

// mockHost takes an agent's tunnel, as a host would that has been taken over. It returns a function that sends a
// request, whose lines are separated by "|", and returns the reply's code and body.
func mockHost(t *testing.T, flags ...string) func(request, body string) string {
	t.Helper()
	tunnels := make(chan *tunnel.Tunnel, 1)
	host := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if opened, err := tunnel.Upgrade(w, req, tunnel.FromAgent); err == nil {
			tunnels <- opened
		}
	}))
	host.TLS = &tls.Config{Certificates: []tls.Certificate{fleet.Host.CA.Serving().TLS()}}
	host.StartTLS()
	t.Cleanup(host.Close)
	a, err := edge.StartAgent(t.Context(), "m2", "/readyz", nil, append(flags, "--host-endpoint="+host.URL)...)
	harness.Must(t, err)
	t.Cleanup(func() { end(t, a) })
	opened := <-tunnels
	return func(request, body string) string {
		t.Helper()
		stream, err := opened.Open(t.Context())
		harness.Must(t, err)
		defer stream.Close()
		line, headers, _ := strings.Cut(request+"|", "|")
		_, err = fmt.Fprintf(stream, "%s HTTP/1.1\r\nHost: m2\r\nContent-Type: application/json\r\nContent-Length: %d\r\n%s\r\n%s",
			line, len(body), strings.ReplaceAll(headers, "|", "\r\n"), body)
		harness.Must(t, err)
		resp, err := http.ReadResponse(bufio.NewReader(stream), nil)
		harness.Must(t, err)
		defer resp.Body.Close()
		reply, err := io.ReadAll(resp.Body)
		harness.Must(t, err)
		return resp.Status + " " + string(reply)
	}
}

func TestAHostThatIsTakenOverGetsWhatTheMemberHasGrantedAndNoMore(t *testing.T) {
	join(t, "--agent-replicas=1")
	namespace := fleet.NewNamespace(t)
	fixture.CreatePods(t, namespace, "web@m2")
	user := "|Impersonate-User: " + fixture.PodUser(t, namespace, "m2").Prefixed().Name
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "password"}}
	_, err := edge.Client.CoreV1().Secrets(namespace).Create(t.Context(), secret, metav1.CreateOptions{})
	harness.Must(t, err)
	var strayed atomic.Bool
	neighbour := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { strayed.Store(true) }))
	defer neighbour.Close()

	ask, in := mockHost(t), "/api/v1/namespaces/"+namespace
	const refused, whoAmI = "403 Forbidden", "POST /apis/authentication.k8s.io/v1/selfsubjectreviews"
	const review = `{"apiVersion":"authentication.k8s.io/v1","kind":"SelfSubjectReview"}`
	for _, test := range []struct{ request, body, code, text string }{
		{"GET " + in + "/pods", "", "200 OK", `"web"`},
		{"DELETE " + in + "/pods/web?dryRun=All" + user, "", "200 OK", `"web"`},
		{"GET " + in + "/secrets", "", refused, "agent refuses"},
		{"GET " + in + "/secrets/password", "", refused, "agent refuses"},
		{"GET /api/v1/namespaces/fleetlens-access/secrets/fleetlens-m2-agent", "", refused, "agent refuses"},
		{"GET " + in + "/secrets" + user, "", refused, "cannot list resource"},
		{"GET " + in + "/secrets" + user + "|Impersonate-Group: fleetlens:system:masters", "", refused, "cannot list resource"},
		{"GET " + in + "/secrets" + user + "|Impersonate-Group: system:masters", "", refused, "agent refuses"},
		{"GET " + in + "/secrets|Impersonate-User: system:serviceaccount:fleetlens-access:fleetlens-m2-agent", "", refused, "agent refuses"},
		{"GET " + in + "/secrets|Impersonate-User: ", "", refused, "agent refuses"},
		{"GET " + in + "/secrets" + user + "|Connection: Impersonate-User", "", refused, "cannot list resource"},
		{whoAmI + user + "|X-Remote-User: admin|Authorization: Bearer other", review, "201 Created", `"username":"fleetlens:`},
		{whoAmI + user + "|Impersonate-Extra-Scopes: all", review, refused, "cannot impersonate"},
		{"GET " + neighbour.URL + "/version" + user, "", refused, "its own API server"},
		{"CONNECT " + neighbour.Listener.Addr().String() + user, "", refused, "its own API server"},
	} {
		if got := ask(test.request, test.body); !strings.HasPrefix(got, test.code) || !strings.Contains(got, test.text) {
			t.Errorf("%s: got %.300s, want %s with %q", test.request, got, test.code, test.text)
		}
	}
	fixture.Equal(t, "whether another server was reached", strayed.Load(), false)

	ask = mockHost(t, "--read-only", "--resources=services")
	fixture.Contains(t, ask("GET "+in+"/pods/web"+user, ""), "200 OK")
	fixture.Contains(t, ask("DELETE "+in+"/pods/web"+user, ""), refused, "read-only")
	fixture.Contains(t, ask("GET "+in+"/pods", ""), refused, "--resources")
	fixture.Contains(t, ask("GET "+in+"/services", ""), "200 OK")
}

func TestSharedIdentityNeedsTheMembersConsent(t *testing.T) {
	operator(t).Fleetlens("join m2 --member-context m2 --agent --image i --identity Shared").Fails("add --allow-shared-identity")
	join(t, "--agent-replicas=1")
	_, err := fleet.Host.Fleetlens.FleetV1alpha1().Clusters().Patch(t.Context(), "m2", types.MergePatchType, []byte(`{"spec":{"identity":"Shared"}}`), metav1.PatchOptions{})
	harness.Must(t, err)
	fixture.AwaitReason(t, "m2", "ImpersonationFailed", "--allow-shared-identity")
}

// agentsOwn reaches the host with the token that the agents have, once they have renewed it.
func agentsOwn(t *testing.T) *rest.Config {
	t.Helper()
	config := rest.AnonymousClientConfig(fleet.Host.Config)
	harness.Eventually(t, func(ctx context.Context) error {
		secret, err := edge.Client.CoreV1().Secrets(harness.AgentNamespace).Get(ctx, "fleetlens-m2-agent", metav1.GetOptions{})
		if err != nil {
			return err
		}
		token, isRenewed := satoken.Current(secret)
		if config.BearerToken = token; !isRenewed {
			return errors.New("the agent has not renewed its token")
		}
		return nil
	})
	return config
}

func TestAnAgentsCredentialOpensItsOwnTunnelAndEndsWithUnjoin(t *testing.T) {
	join(t, "--agent-replicas=1")
	config := agentsOwn(t)
	own, err := tunnel.Dial(t.Context(), config, tunnel.FromAgent, "m2")
	harness.Must(t, err)
	_, err = kubernetes.NewForConfigOrDie(config).CoreV1().Secrets(harness.Namespace).List(t.Context(), metav1.ListOptions{})
	fixture.Equal(t, "whether it is refused the Secrets", apierrors.IsForbidden(err), true)

	// Not even a careless grant to all service accounts lets it do more in the fleet.
	grant, err := fleet.Host.Grant(t.Context(), harness.GroupSubject("system:serviceaccounts"), "", harness.Rule("*", "search.fleetlens.io", "*"))
	harness.Must(t, err)
	defer func() { harness.Must(t, grant.Revoke(context.Background())) }()
	_, err = tunnel.Dial(t.Context(), config, tunnel.FromAgent, "m1")
	fixture.Contains(t, fmt.Sprint(err), "only the service account fleetlens-system/fleetlens-agent-m1")
	_, err = tunnel.Dial(t.Context(), config, tunnel.Relay, "m2")
	fixture.Contains(t, fmt.Sprint(err), "its own tunnel and nothing else")
	fixture.Client{Config: config}.Get(t, "/apis/search.fleetlens.io/v1alpha1/proxying/all/proxy/api/v1/pods").Want(t, http.StatusForbidden, "nothing else")

	operator(t).Fleetlens("unjoin m2 --host-only").Succeeds("serviceaccount/fleetlens-agent-m2 deleted")
	<-own.Closed()
	if _, err := tunnel.Dial(t.Context(), config, tunnel.FromAgent, "m2"); err == nil {
		t.Error("the token still opens a tunnel")
	}
}
