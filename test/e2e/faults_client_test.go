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

// TouchPatch is a merge patch that changes any object.
const TouchPatch = `{"metadata":{"labels":{"touched":"yes"}}}`

// Client shows what the server really answers: it neither retries, follows redirects nor cleans paths. A path
// that does not start with a slash is below the pods of its namespace, as in "web@m1" or "?limit=1".
type Client struct {
	Config    *rest.Config
	Namespace string
}

// Reply is an answer to a Client, or the error that came in its place.
type Reply struct {
	Request string
	Code    int
	Header  http.Header
	Body    string
	Err     error
}

// Open sends a request, with headers as names and values in turn, and leaves the reply to be read.
func (c Client) Open(ctx context.Context, method, path string, body io.Reader, headers ...string) (*http.Response, error) {
	if !strings.HasPrefix(path, "/") {
		if path != "" && path[0] != '?' {
			path = "/" + path
		}
		path = "/api/v1/namespaces/" + c.Namespace + "/pods" + path
	}
	req, err := http.NewRequestWithContext(ctx, method, c.Config.Host+path, body)
	if err != nil {
		return nil, err
	}
	if req.Header.Set("Content-Type", "application/json"); method == http.MethodPatch {
		req.Header.Set("Content-Type", string(types.MergePatchType))
	}
	for pair := range slices.Chunk(headers, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	transport, err := rest.TransportFor(c.Config)
	if err != nil {
		return nil, err
	}
	return transport.RoundTrip(req)
}

// Stream sends a request whose body comes from a reader, and reads the whole reply.
func (c Client) Stream(ctx context.Context, method, path string, body io.Reader, headers ...string) Reply {
	ctx, cancel := context.WithTimeout(ctx, harness.Timeout)
	defer cancel()
	reply := Reply{Request: fmt.Sprintf("%s %.200s", method, path)}
	resp, err := c.Open(ctx, method, path, body, headers...)
	if reply.Err = err; err != nil {
		return reply
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	reply.Code, reply.Header, reply.Body, reply.Err = resp.StatusCode, resp.Header, string(text), err
	return reply
}

// Send sends a request, and reads the whole reply.
func (c Client) Send(ctx context.Context, method, path, body string, headers ...string) Reply {
	return c.Stream(ctx, method, path, strings.NewReader(body), headers...)
}

// Ask is Send, but tries again if a busy machine made a member late with its access review.
func (c Client) Ask(t *testing.T, method, path, body string, headers ...string) (reply Reply) {
	t.Helper()
	harness.Eventually(t, func(ctx context.Context) error {
		reply = c.Send(ctx, method, path, body, headers...)
		return reply.Reviewed()
	})
	return reply
}

// Get is Ask for a GET.
func (c Client) Get(t *testing.T, path string) Reply {
	t.Helper()
	return c.Ask(t, http.MethodGet, path, "")
}

// AwaitPods waits until the list is exactly these, each written name@cluster.
func (c Client) AwaitPods(t *testing.T, want ...string) (reply Reply) {
	t.Helper()
	harness.Eventually(t, func(ctx context.Context) error {
		reply = c.Send(ctx, http.MethodGet, "", "")
		if err := errors.Join(reply.Check(http.StatusOK), reply.Reviewed()); err != nil {
			return err
		}
		if got := reply.Items(); !slices.Equal(got, want) {
			return fmt.Errorf("the list is %v, want %v (%s)", got, want, reply.Warnings())
		}
		return nil
	})
	return reply
}

// Reviewed fails if the reply says that a member was late with its access review.
func (r Reply) Reviewed() error {
	if strings.Contains(r.Warnings()+r.Field("message"), "did not answer an access review") {
		return errors.New(r.String())
	}
	return nil
}

func (r Reply) String() string {
	return fmt.Sprintf("%s: %d %.600s (warnings: %s; error: %v)", r.Request, r.Code, r.Body, r.Warnings(), r.Err)
}

// Warnings returns the Warning headers as one text.
func (r Reply) Warnings() string { return strings.Join(r.Header.Values("Warning"), "; ") }

// Field returns the value at a gjson path of the body.
func (r Reply) Field(path string) string { return gjson.Get(r.Body, path).String() }

// Items returns the objects of a list, each written name@cluster.
func (r Reply) Items() []string {
	var names []string
	for _, item := range gjson.Get(r.Body, "items").Array() {
		names = append(names, qualifiedName(item))
	}
	return names
}

func qualifiedName(object gjson.Result) string {
	return object.Get("metadata.name").Str + "@" + object.Get("metadata.annotations").Map()[fleetv1alpha1.ClusterKey].Str
}

// Check fails unless the reply has the code, and each text in its Status message or its warnings.
func (r Reply) Check(code int, texts ...string) error {
	said := r.Field("message") + r.Warnings()
	if r.Err != nil || r.Code != code || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(said, text) }) {
		return fmt.Errorf("want %d with %q, got %s", code, texts, r)
	}
	return nil
}

// Want fails the test unless Check passes.
func (r Reply) Want(t *testing.T, code int, texts ...string) Reply {
	t.Helper()
	if err := r.Check(code, texts...); err != nil {
		t.Error(err)
	}
	return r
}

// Events has a watch's events, written like "ADDED web@m1" or "ERROR 410". It is closed when the watch ends.
type Events <-chan string

// Watch opens a watch that lasts until ctx ends.
func (c Client) Watch(ctx context.Context, t *testing.T, query string) Events {
	t.Helper()
	events := make(chan string, 100)
	harness.Eventually(t, func(context.Context) error {
		resp, err := c.Open(ctx, http.MethodGet, "?watch=true&"+query, nil) //nolint:bodyclose // the goroutine below does
		if err != nil {
			return err
		}
		reply := Reply{Request: "watch " + query, Code: resp.StatusCode, Header: resp.Header}
		if err := errors.Join(reply.Check(http.StatusOK), reply.Reviewed()); err != nil {
			resp.Body.Close()
			return err
		}
		go func() {
			defer resp.Body.Close()
			defer close(events)
			var raw json.RawMessage
			for decoder := json.NewDecoder(resp.Body); decoder.Decode(&raw) == nil; {
				event := gjson.ParseBytes(raw)
				kind, about := event.Get("type").Str, qualifiedName(event.Get("object"))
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

// Want takes the next events, which may come in any order. "END" stands for the end of the watch.
func (w Events) Want(t *testing.T, want ...string) {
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

// CreatePods creates pods, each written name@cluster. They have no node, so a deletion removes one at once.
func CreatePods(t *testing.T, namespace string, pods ...string) {
	t.Helper()
	for _, pod := range pods {
		name, cluster, _ := strings.Cut(pod, "@")
		_, err := fleet.Member(cluster).Client.CoreV1().Pods(namespace).Create(t.Context(), harness.NewPod(namespace, name, "", nil), metav1.CreateOptions{})
		harness.Must(t, err)
	}
}

// PodUser makes a user who may use every scope, and do anything with the pods of a namespace in some members.
func PodUser(t *testing.T, namespace string, members ...string) *harness.User {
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

// AwaitReason waits until the Ready condition of a Cluster's present spec has a reason, and a text in its message.
func AwaitReason(t *testing.T, name, reason, text string) {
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

// AwaitSynced asks the server itself, since after a fault or a restart a Cluster's status may be from before.
func AwaitSynced(t *testing.T) {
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

// RecoverAfter makes the fleet whole when a test ends: without the Clusters named, and with all else running.
func RecoverAfter(t *testing.T, extraClusters ...string) {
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
			AwaitReason(t, m.Name, "Ready", "")
		}
		AwaitSynced(t)
		harness.Must(t, fleet.WaitSynced(ctx))
	})
}

// SelectKind selects a kind for as long as a test lasts.
func SelectKind(t *testing.T, selector fleetv1alpha1.ResourceSelector) {
	t.Helper()
	name := harness.UniqueName(t)
	harness.Must(t, fleet.Host.CreateRegistry(t.Context(), name, selector))
	t.Cleanup(func() {
		harness.Must(t, fleet.Host.Fleetlens.FleetV1alpha1().ResourceRegistries().Delete(context.Background(), name, metav1.DeleteOptions{}))
	})
	harness.Must(t, fleet.WaitRegistry(t.Context(), name))
}

// Metric sums the server's samples of a metric that have the labels, and ends the test if there is none.
func Metric(t *testing.T, name string, labels ...string) float64 {
	t.Helper()
	value, err := fleet.Server.Metric(t.Context(), name, labels...)
	harness.Must(t, err)
	return value
}

// LiveMiB returns the server's heap after two collections, the second of which empties its pools.
func LiveMiB(t *testing.T) float64 {
	t.Helper()
	for range 2 {
		_, err := fleet.Server.Get(t.Context(), "/debug/pprof/heap?gc=1")
		harness.Must(t, err)
	}
	return Metric(t, "go_gc_heap_live_bytes") / (1 << 20)
}
