package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	"fleetlens.io/fleetlens/test/harness"
)

// faultPatch is a merge patch that changes any object.
const faultPatch = `{"metadata":{"labels":{"touched":"yes"}}}`

// faultClient shows what the server really answers: it neither retries, follows redirects nor cleans paths. A path
// that does not start with a slash is below the pods of its namespace, as in "web@m1" or "?limit=1".
type faultClient struct {
	config    *rest.Config
	namespace string
}

type faultReply struct {
	request string
	code    int
	header  http.Header
	body    string
	err     error
}

// open sends a request, with headers as names and values in turn, and leaves the reply to be read.
func (c faultClient) open(ctx context.Context, method, path string, body io.Reader, headers ...string) (*http.Response, error) {
	if !strings.HasPrefix(path, "/") {
		if path != "" && path[0] != '?' {
			path = "/" + path
		}
		path = "/api/v1/namespaces/" + c.namespace + "/pods" + path
	}
	req, err := http.NewRequestWithContext(ctx, method, c.config.Host+path, body)
	if err != nil {
		return nil, err
	}
	if req.Header.Set("Content-Type", "application/json"); method == http.MethodPatch {
		req.Header.Set("Content-Type", string(types.MergePatchType))
	}
	for pair := range slices.Chunk(headers, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	transport, err := rest.TransportFor(c.config)
	if err != nil {
		return nil, err
	}
	return transport.RoundTrip(req)
}

func (c faultClient) stream(ctx context.Context, method, path string, body io.Reader, headers ...string) faultReply {
	ctx, cancel := context.WithTimeout(ctx, harness.Timeout)
	defer cancel()
	reply := faultReply{request: fmt.Sprintf("%s %.200s", method, path)}
	resp, err := c.open(ctx, method, path, body, headers...)
	if reply.err = err; err != nil {
		return reply
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	reply.code, reply.header, reply.body, reply.err = resp.StatusCode, resp.Header, string(text), err
	return reply
}

func (c faultClient) send(ctx context.Context, method, path, body string, headers ...string) faultReply {
	return c.stream(ctx, method, path, strings.NewReader(body), headers...)
}

// ask is send, but tries again if a busy machine made a member late with its access review.
func (c faultClient) ask(t *testing.T, method, path, body string, headers ...string) (reply faultReply) {
	t.Helper()
	harness.Eventually(t, func(ctx context.Context) error {
		reply = c.send(ctx, method, path, body, headers...)
		return reply.reviewed()
	})
	return reply
}

func (c faultClient) get(t *testing.T, path string) faultReply {
	t.Helper()
	return c.ask(t, http.MethodGet, path, "")
}

// awaitPods waits until the list is exactly these, each written name@cluster.
func (c faultClient) awaitPods(t *testing.T, want ...string) (reply faultReply) {
	t.Helper()
	harness.Eventually(t, func(ctx context.Context) error {
		reply = c.send(ctx, http.MethodGet, "", "")
		if err := errors.Join(reply.check(http.StatusOK), reply.reviewed()); err != nil {
			return err
		}
		if got := reply.items(); !slices.Equal(got, want) {
			return fmt.Errorf("the list is %v, want %v (%s)", got, want, reply.warnings())
		}
		return nil
	})
	return reply
}

func (r faultReply) reviewed() error {
	if strings.Contains(r.warnings()+r.field("message"), "did not answer an access review") {
		return errors.New(r.String())
	}
	return nil
}

func (r faultReply) String() string {
	return fmt.Sprintf("%s: %d %.600s (warnings: %s; error: %v)", r.request, r.code, r.body, r.warnings(), r.err)
}

func (r faultReply) warnings() string         { return strings.Join(r.header.Values("Warning"), "; ") }
func (r faultReply) field(path string) string { return gjson.Get(r.body, path).String() }

func (r faultReply) items() []string {
	var names []string
	for _, item := range gjson.Get(r.body, "items").Array() {
		names = append(names, faultName(item))
	}
	return names
}

func faultName(object gjson.Result) string {
	return object.Get("metadata.name").Str + "@" + object.Get("metadata.annotations").Map()[fleetv1alpha1.ClusterKey].Str
}

// check fails unless the reply has the code, and each text in its Status message or its warnings.
func (r faultReply) check(code int, texts ...string) error {
	said := r.field("message") + r.warnings()
	if r.err != nil || r.code != code || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(said, text) }) {
		return fmt.Errorf("want %d with %q, got %s", code, texts, r)
	}
	return nil
}

func (r faultReply) want(t *testing.T, code int, texts ...string) faultReply {
	t.Helper()
	if err := r.check(code, texts...); err != nil {
		t.Error(err)
	}
	return r
}

// faultWatch has a watch's events, written like "ADDED web@m1" or "ERROR 410". It is closed when the watch ends.
type faultWatch <-chan string

// watch opens a watch that lasts until ctx ends.
func (c faultClient) watch(ctx context.Context, t *testing.T, query string) faultWatch {
	t.Helper()
	events := make(chan string, 100)
	harness.Eventually(t, func(context.Context) error {
		resp, err := c.open(ctx, http.MethodGet, "?watch=true&"+query, nil) //nolint:bodyclose // the goroutine below does
		if err != nil {
			return err
		}
		reply := faultReply{request: "watch " + query, code: resp.StatusCode, header: resp.Header}
		if err := errors.Join(reply.check(http.StatusOK), reply.reviewed()); err != nil {
			resp.Body.Close()
			return err
		}
		go func() {
			defer resp.Body.Close()
			defer close(events)
			var raw json.RawMessage
			for decoder := json.NewDecoder(resp.Body); decoder.Decode(&raw) == nil; {
				event := gjson.ParseBytes(raw)
				kind, about := event.Get("type").Str, faultName(event.Get("object"))
				if kind == "ERROR" {
					about = event.Get("object.code").String()
				}
				select {
				case events <- kind + " " + about:
				case <-ctx.Done():
				}
			}
		}()
		return nil
	})
	return events
}

// want takes the next events, which may come in any order. "END" stands for the end of the watch.
func (w faultWatch) want(t *testing.T, want ...string) {
	t.Helper()
	var got []string
	for timeout := time.After(harness.Timeout); len(got) < len(want); {
		select {
		case event, open := <-w:
			if !open {
				event = "END"
			}
			got = append(got, event)
		case <-timeout:
			t.Fatalf("got only the events %q, want %q", got, want)
		}
	}
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		t.Fatalf("got the events %q, want %q", got, want)
	}
}

// faultPods creates pods, each written name@cluster. They have no node, so a deletion removes one at once.
func faultPods(t *testing.T, namespace string, pods ...string) {
	t.Helper()
	for _, pod := range pods {
		name, cluster, _ := strings.Cut(pod, "@")
		_, err := fleet.Member(cluster).Client.CoreV1().Pods(namespace).Create(t.Context(), harness.NewPod(namespace, name, "", nil), metav1.CreateOptions{})
		harness.Must(t, err)
	}
}

// faultUser makes a user who may use every scope, and do anything with the pods of a namespace in some members.
func faultUser(t *testing.T, namespace string, members ...string) *harness.User {
	t.Helper()
	user := fleet.User(harness.UniqueName(t))
	_, err := user.AllowScopes(t.Context())
	harness.Must(t, err)
	for _, name := range members {
		_, err := user.Allow(t.Context(), fleet.Member(name), namespace, harness.Rule("*", "", "pods"))
		harness.Must(t, err)
	}
	return user
}

// faultAwaitReason waits until the Ready condition of a Cluster's present spec has a reason, and a text in its message.
func faultAwaitReason(t *testing.T, name, reason, text string) {
	t.Helper()
	harness.Eventually(t, func(ctx context.Context) error {
		cluster, err := fleet.Host.Fleetlens.FleetV1alpha1().Clusters().Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		ready := meta.FindStatusCondition(cluster.Status.Conditions, fleetv1alpha1.ConditionReady)
		if ready == nil || ready.ObservedGeneration != cluster.Generation || ready.Reason != reason || !strings.Contains(ready.Message, text) {
			return fmt.Errorf("%s is %+v, want %s with %q", name, ready, reason, text)
		}
		return nil
	})
}

// faultAwaitSynced asks the server itself, since after a fault or a restart a Cluster's status may be from before.
func faultAwaitSynced(t *testing.T) {
	t.Helper()
	harness.Eventually(t, func(ctx context.Context) error {
		members, err := fleet.Host.Fleetlens.SearchV1alpha1().Members().List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		for _, m := range members.Items {
			if !meta.IsStatusConditionTrue(m.Status.Conditions, fleetv1alpha1.ConditionSynced) {
				return fmt.Errorf("%s is not synced: %+v", m.Name, m.Status.Conditions)
			}
		}
		if len(members.Items) != len(fleet.Members) {
			return fmt.Errorf("the server has %d members", len(members.Items))
		}
		return nil
	})
}

// faultRecoverAfter makes the fleet whole when a test ends: without the Clusters named, and with all else running.
func faultRecoverAfter(t *testing.T, extraClusters ...string) {
	t.Cleanup(func() {
		ctx := context.Background()
		for _, name := range extraClusters {
			harness.Must(t, fleet.Host.RemoveCluster(ctx, name))
		}
		for _, m := range fleet.Members {
			harness.Must(t, errors.Join(m.Start(ctx), m.Relay.Heal(), m.Join(ctx)))
		}
		if fleet.Server.PID() == 0 {
			harness.Must(t, fleet.Server.Start(ctx))
		}
		for _, m := range fleet.Members {
			faultAwaitReason(t, m.Name, "Ready", "")
		}
		faultAwaitSynced(t)
		harness.Must(t, fleet.WaitSynced(ctx))
	})
}

// faultRegistry selects a kind for as long as a test lasts.
func faultRegistry(t *testing.T, selector fleetv1alpha1.ResourceSelector) {
	t.Helper()
	name := harness.UniqueName(t)
	harness.Must(t, fleet.Host.CreateRegistry(t.Context(), name, selector))
	t.Cleanup(func() {
		harness.Must(t, fleet.Host.Fleetlens.FleetV1alpha1().ResourceRegistries().Delete(context.Background(), name, metav1.DeleteOptions{}))
	})
	harness.Must(t, fleet.WaitRegistry(t.Context(), name))
}

func faultMetric(t *testing.T, name string, labels ...string) float64 {
	t.Helper()
	value, err := fleet.Server.Metric(t.Context(), name, labels...)
	harness.Must(t, err)
	return value
}

// faultLiveMiB returns the server's heap after two collections, the second of which empties its pools.
func faultLiveMiB(t *testing.T) float64 {
	t.Helper()
	for range 2 {
		_, err := fleet.Server.Get(t.Context(), "/debug/pprof/heap?gc=1")
		harness.Must(t, err)
	}
	return faultMetric(t, "go_gc_heap_live_bytes") / (1 << 20)
}
