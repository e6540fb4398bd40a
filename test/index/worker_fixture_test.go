package index

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"fleetlens.io/fleetlens/internal/index/opensearch"
	"fleetlens.io/fleetlens/test/harness"
)

const crewRegistry, configMaps = "indexed", "v1/configmaps"

// crew is the chart's workers, which are quick to take over and to sweep. They index ConfigMaps.
type crew struct {
	workers   []*harness.Worker
	flags     []string
	namespace string
}

func newCrew(t *testing.T) *crew {
	c := &crew{namespace: fleet.NewNamespace(t), flags: append(installChart(t), "--lease-duration=2s", "--audit-interval=1s")}
	harness.Must(t, store.CreateRegistry(t.Context(), crewRegistry, harness.Kinds("v1", "ConfigMap")...))
	t.Cleanup(func() {
		for _, w := range c.workers {
			if err := w.Stop(); err != nil {
				t.Error(err)
			}
		}
		fleet.Host.Kubectl().Run(context.Background(), "delete", "resourceregistry", crewRegistry)
	})
	return c
}

func (c *crew) hire(t *testing.T) *harness.Worker {
	w, err := fleet.StartWorker(t.Context(), c.flags...)
	harness.Must(t, err)
	c.workers = append(c.workers, w)
	return w
}

// holds waits until a worker has a number of members, and all its streams are current.
func holds(t *testing.T, w *harness.Worker, members float64) {
	t.Helper()
	harness.Eventually(t, func(ctx context.Context) error {
		has, err1 := w.Metric(ctx, "fleetlens_index_members")
		streams, err2 := w.Metric(ctx, "fleetlens_index_streams")
		current, err3 := w.Metric(ctx, "fleetlens_index_streams_current")
		if err := errors.Join(err1, err2, err3); err != nil || has != members || streams < members || current != streams {
			return fmt.Errorf("the worker has %v members, not %v, and %v of %v streams are current: %w", has, members, current, streams, err)
		}
		return nil
	})
}

// set gives a ConfigMap a value in every member, or with "" deletes it.
func (c *crew) set(t *testing.T, name, value string) {
	t.Helper()
	for _, m := range fleet.Members {
		c.setIn(t, m, name, value)
	}
}

func (c *crew) setIn(t *testing.T, m *harness.Member, name, value string) {
	t.Helper()
	api := m.Client.CoreV1().ConfigMaps(c.namespace)
	object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string]string{"value": value}}
	if value == "" {
		harness.Must(t, api.Delete(t.Context(), name, metav1.DeleteOptions{}))
	} else if _, err := api.Update(t.Context(), object, metav1.UpdateOptions{}); err != nil {
		_, err = api.Create(t.Context(), object, metav1.CreateOptions{})
		harness.Must(t, err)
	}
}

func recordOf(ctx context.Context, client *opensearch.Client, cluster, resource string) (*opensearch.Record, error) {
	return client.Record(ctx, opensearch.Stream{Cluster: cluster, Resource: resource})
}

// compare fails unless a Cluster's record is current, and its generation has the very ConfigMaps of a member.
func compare(ctx context.Context, client *opensearch.Client, cluster string, m *harness.Member) (*opensearch.Record, error) {
	r, err := recordOf(ctx, client, cluster, configMaps)
	if err != nil {
		return nil, err
	}
	if _, why := r.Stale(time.Now()); why != "" || !r.Synced() {
		return nil, fmt.Errorf("%s is not current: %s", cluster, why)
	}
	objects, indexErr := objectsOf(ctx, client, "", r.Generation)
	list, listErr := m.Client.CoreV1().ConfigMaps("").List(ctx, metav1.ListOptions{})
	if err := errors.Join(indexErr, listErr); err != nil {
		return nil, err
	}
	differences := map[string]int{}
	for _, object := range objects {
		fields := gjson.GetMany(object, "metadata.name", "metadata.uid", "metadata.resourceVersion", "data.value")
		differences[fmt.Sprintf("%s %s %s %.20s", fields[0].Str, fields[1].Str, fields[2].Str, fields[3].Str)]++
	}
	for _, object := range list.Items {
		differences[fmt.Sprintf("%s %s %s %.20s", object.Name, object.UID, object.ResourceVersion, object.Data["value"])]--
	}
	if maps.DeleteFunc(differences, func(_ string, n int) bool { return n == 0 }); len(differences) > 0 {
		return nil, fmt.Errorf("%s has too many (1) or too few (-1) of these in the index: %v", cluster, differences)
	}
	return r, nil
}

// converges waits until the index agrees with every member, and returns their generations.
func (c *crew) converges(t *testing.T) (generations []string) {
	t.Helper()
	client := storeClient(t, store.Config())
	for _, m := range fleet.Members {
		harness.Eventually(t, func(ctx context.Context) error {
			r, err := compare(ctx, client, m.Name, m)
			if err == nil {
				generations = append(generations, r.Generation)
			}
			return err
		})
	}
	return generations
}

// convergesFrom also fails if a member was listed again.
func (c *crew) convergesFrom(t *testing.T, generations []string) {
	t.Helper()
	if now := c.converges(t); !slices.Equal(now, generations) {
		t.Errorf("members were listed again: the generations were %v, and are %v", generations, now)
	}
}

// swept waits until some generations have no documents.
func swept(t *testing.T, generations ...string) {
	t.Helper()
	client := storeClient(t, store.Config())
	harness.Eventually(t, func(ctx context.Context) error {
		objects, err := objectsOf(ctx, client, "", generations...)
		if len(objects) > 0 {
			return fmt.Errorf("the generations %v still have %d objects", generations, len(objects))
		}
		return err
	})
}

// bulkOf returns the operations of a bulk request, which can still be sent on, or nil for another request.
func bulkOf(r *http.Request) (operations []opensearch.Operation) {
	if !strings.HasSuffix(r.URL.Path, "/_bulk") {
		return nil
	}
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	for pair := range slices.Chunk(slices.Collect(bytes.Lines(body)), 2) {
		operations = append(operations, bytes.Join(pair, nil))
	}
	return operations
}

func until(t *testing.T, what string, holds func() bool) {
	t.Helper()
	harness.Eventually(t, func(context.Context) error {
		if !holds() {
			return errors.New("still waiting until " + what)
		}
		return nil
	})
}

// interceptMember returns a URL at which a member is reached through a function, until the test ends.
func interceptMember(t *testing.T, m *harness.Member, intercept harness.Interceptor) string {
	target, err := url.Parse(m.Config.Host)
	harness.Must(t, err)
	next := httputil.NewSingleHostReverseProxy(target)
	next.Transport, next.ErrorLog = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: m.CA.Pool()}}, log.New(io.Discard, "", 0)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { intercept(w, r, next) }))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{m.CA.Serving().TLS()}}
	server.StartTLS()
	t.Cleanup(func() { server.Config.Close() })
	return server.URL
}
