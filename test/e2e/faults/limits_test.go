package faults

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

func TestLimitsAuditAndMetricsFollowTheFlags(t *testing.T) {
	ctx, namespace, dir := t.Context(), fleet.NewNamespace(t), t.TempDir()
	fixture.RecoverAfter(t)
	fixture.CreatePods(t, namespace, "web@m1", "web@m2")
	policy, auditLog := filepath.Join(dir, "policy.yaml"), filepath.Join(dir, "audit.log")
	harness.Must(t, os.WriteFile(policy, []byte("apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: Metadata}]\n"), 0o600))
	t.Cleanup(func() { harness.Must(t, fleet.Server.Stop()) })
	harness.Must(t, fleet.Server.Restart(ctx, "--audit-policy-file="+policy, "--audit-log-path="+auditLog,
		"--max-body-bytes=4096", "--max-selector-bytes=50", "--max-requests-per-user=2", "--max-streams-per-user=3",
		"--max-concurrent-lists=1", "--on-demand-memory=64Ki", "--on-demand-idle=2s"))
	fixture.AwaitSynced(t)
	other := fixture.Client{Config: admin.Config("all"), Namespace: namespace}
	other.AwaitPods(t, "web@m1", "web@m2")

	t.Run("body", func(t *testing.T) {
		other.Ask(t, http.MethodPatch, "web@m1", fmt.Sprintf("%4096s", fixture.TouchPatch)).Want(t, http.StatusOK)
		other.Ask(t, http.MethodPatch, "web@m1", fmt.Sprintf("%4097s", fixture.TouchPatch)).Want(t, http.StatusRequestEntityTooLarge, "4096", "--max-body-bytes")
	})

	t.Run("selectors", func(t *testing.T) {
		for parameter, start := range map[string]string{"labelSelector": "app=", "fieldSelector": "metadata.name="} {
			query := "?" + parameter + "=" + start + strings.Repeat("x", 50-len(start))
			other.Get(t, query).Want(t, http.StatusOK)
			other.Get(t, query+"x").Want(t, http.StatusBadRequest, parameter, "--max-selector-bytes")
		}
	})

	t.Run("a greedy user starves nobody else", func(t *testing.T) {
		greedy := fixture.Client{Config: fixture.PodUser(t, namespace, "m1").Config("all"), Namespace: namespace}
		holding, release := context.WithCancel(t.Context())
		defer release()
		for range 3 {
			greedy.Watch(holding, t, "")
		}
		greedy.Get(t, "?watch=true").Want(t, http.StatusTooManyRequests, "--max-streams-per-user")
		greedy.Get(t, "web@m1/log").Want(t, http.StatusTooManyRequests, "--max-streams-per-user")

		// Of three writes whose bodies never end, one is refused and two stay in flight.
		replies := make(chan fixture.Reply, 3)
		for range cap(replies) {
			body, writer := io.Pipe()
			context.AfterFunc(holding, func() { writer.CloseWithError(context.Canceled) })
			go func() { replies <- greedy.Stream(holding, http.MethodPatch, "web@m1", body) }()
		}
		if reply := (<-replies).Want(t, http.StatusTooManyRequests, "--max-requests-per-user"); reply.Header.Get("Retry-After") != "1" {
			t.Errorf("Retry-After is %q", reply.Header.Get("Retry-After"))
		}
		greedy.Get(t, "").Want(t, http.StatusTooManyRequests)
		other.Get(t, "").Want(t, http.StatusOK)
		other.Watch(holding, t, "").Want(t, "ADDED web@m1", "ADDED web@m2")

		release()
		greedy.AwaitPods(t, "web@m1")
		greedy.Watch(t.Context(), t, "").Want(t, "ADDED web@m1")
	})

	t.Run("on demand", func(t *testing.T) {
		fixture.SelectKind(t, fleetv1alpha1.ResourceSelector{APIVersion: "v1", Kind: "ConfigMap", Namespace: namespace, OnDemand: true})
		for member, size := range map[string]int{"m1": 10, "m2": 200 << 10} {
			_, err := fleet.Member(member).Client.CoreV1().ConfigMaps(namespace).Create(ctx,
				&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "data"}, Data: map[string]string{"data": rand.String(size)}}, metav1.CreateOptions{})
			harness.Must(t, err)
		}
		harness.Eventually(t, func(ctx context.Context) error {
			reply := other.Send(ctx, http.MethodGet, "/api/v1/namespaces/"+namespace+"/configmaps", "")
			if !slices.Equal(reply.Items(), []string{"data@m1"}) {
				return errors.New(reply.String())
			}
			return reply.Check(http.StatusOK, "cluster m2 is left out", "--on-demand-memory (64Ki)")
		})
		harness.Eventually(t, func(ctx context.Context) error {
			m1, err := fleet.Host.Fleetlens.SearchV1alpha1().Members().Get(ctx, "m1", metav1.GetOptions{})
			if err == nil && slices.ContainsFunc(m1.Status.Resources, func(r fleetv1alpha1.CachedResource) bool { return r.Namespace == namespace }) {
				err = errors.New("the idle stream is still there")
			}
			return err
		})
	})

	t.Run("audit", func(t *testing.T) {
		for _, request := range []struct {
			scope, method, path string
			code                int
			want                map[string]string
		}{
			{"all", http.MethodGet, "", http.StatusOK, map[string]string{"verb": "list", "resource": "pods", "members": "m1,m2,m3"}},
			{"all", http.MethodPatch, "web@m2/status", http.StatusOK, map[string]string{"verb": "patch", "resource": "pods/status", "name": "web@m2", "members": "m2"}},
			{"all", http.MethodDelete, "web", http.StatusBadRequest, map[string]string{"verb": "delete", "resource": "pods", "name": "web"}},
			{"m1", http.MethodGet, "web", http.StatusOK, map[string]string{"verb": "get", "resource": "pods", "name": "web", "members": "m1"}},
		} {
			request.want["namespace"] = namespace
			body := map[string]string{http.MethodPatch: fixture.TouchPatch}[request.method]
			reply := fixture.Client{Config: admin.Config(request.scope), Namespace: namespace}.Ask(t, request.method, request.path, body).Want(t, request.code)
			harness.Eventually(t, func(context.Context) error {
				if got, err := limitsAuditAnnotations(auditLog, reply.Header.Get("Audit-Id")); err != nil || !maps.Equal(got, request.want) {
					return fmt.Errorf("%s is recorded with %v, want %v: %w", reply.Request, got, request.want, err)
				}
				return nil
			})
		}
	})

	t.Run("metrics", func(t *testing.T) {
		other.Get(t, "").Want(t, http.StatusOK)
		fixture.Client{Config: admin.Config("made-up"), Namespace: namespace}.Get(t, "").Want(t, http.StatusNotFound)
		for _, sample := range [][]string{
			{"fleetlens_requests_total", `scope="all"`, `verb="patch"`, `code="413"`},
			{"fleetlens_requests_total", `scope="all"`, `verb="watch"`, `code="429"`},
			{"fleetlens_requests_total", `scope="m1"`, `verb="get"`, `code="200"`},
			{"fleetlens_requests_total", `scope=""`, `code="404"`},
			{"fleetlens_request_duration_seconds_count", `scope="all"`, `verb="list"`},
			{"fleetlens_member_ready", `member="m1"`},
			{"fleetlens_member_objects", `member="m1"`},
			{"fleetlens_member_bytes", `member="m1"`},
		} {
			if fixture.Metric(t, sample[0], sample[1:]...) <= 0 {
				t.Errorf("%v is not above 0", sample)
			}
		}
		stranger := fleet.User(harness.UniqueName(t)).HostConfig()
		stranger.Host = fleet.Server.URL()
		fixture.Client{Config: stranger}.Get(t, "/metrics").Want(t, http.StatusForbidden)
	})

	t.Run("a limit of zero", func(t *testing.T) {
		binary, err := fleet.Server.Binary(ctx)
		harness.Must(t, err)
		out, err := exec.CommandContext(ctx, binary, "serve", "--kubeconfig="+filepath.Join(dir, "none"), "--max-streams-per-user=0").CombinedOutput()
		if err == nil || !strings.Contains(string(out), "--max-streams-per-user must be more than 0") {
			t.Errorf("got %v: %s", err, out)
		}
	})
}

// limitsAuditAnnotations returns the server's own annotations on the last record of a request, without their prefix.
func limitsAuditAnnotations(path, id string) (map[string]string, error) {
	log, err := os.ReadFile(path)
	annotations := map[string]string{}
	for line := range strings.Lines(string(log)) {
		var event auditv1.Event
		if !strings.Contains(line, id) || json.Unmarshal([]byte(line), &event) != nil || event.User.Username != admin.Name {
			continue
		}
		for key, value := range event.Annotations {
			if name, own := strings.CutPrefix(key, "fleetlens.io/"); own {
				annotations[name] = value
			}
		}
	}
	return annotations, err
}
