//go:build !race

package volume

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"

	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

// bystander is a user with a pod, and a watch of it.
type bystander struct {
	fixture.Client
	events fixture.Events
	checks int
}

func newBystander(t *testing.T) *bystander {
	namespace := fleet.NewNamespace(t)
	b := &bystander{Client: fixture.Client{Config: fixture.PodUser(t, namespace, "m1").Config("all"), Namespace: namespace}}
	fixture.CreatePods(t, namespace, "web@m1")
	b.AwaitPods(t, "web@m1")
	b.events = b.Watch(t.Context(), t, "")
	b.events.Want(t, "ADDED web@m1")
	return b
}

// check ends the test unless the bystander can list, and their watch brings a change.
func (b *bystander) check(t *testing.T) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second) // less than a stalled client is borne with
	defer cancel()
	harness.Must(t, b.Send(ctx, http.MethodGet, "", "").Check(http.StatusOK))
	b.checks++
	fixture.PodKind(b.Namespace).Label(t, "web@m1", "checks", strconv.Itoa(b.checks))
	b.events.Want(t, "MODIFIED web@m1")
}

// largeConfigMaps selects the ConfigMaps of a new namespace, and puts some of a size in m1.
func largeConfigMaps(t *testing.T, count, size int) fixture.Kind {
	kind := fixture.Kind{APIVersion: "v1", Kind: "ConfigMap", Resource: "configmaps", Namespace: fleet.NewNamespace(t)}
	var names []string
	for i := range count {
		names = append(names, fmt.Sprintf("c%d@m1", i))
		kind.Put(t, names[i], "data: {noise: '"+fixture.Noise(byte(i), size)+"'}")
	}
	fixture.Register(t, kind.Selector())
	kind.URL().Await(t, names...)
	return kind
}

// neverRead sends a request many times, and reads none of the replies until the test ends.
func neverRead(t *testing.T, config *rest.Config, path string, times int) {
	tlsConfig, err := rest.TLSConfigFor(config)
	harness.Must(t, err)
	transport := &http.Transport{
		TLSClientConfig: tlsConfig, ForceAttemptHTTP2: true, DisableCompression: true, ResponseHeaderTimeout: 20 * time.Second,
		HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: 16 << 10},
	}
	t.Cleanup(transport.CloseIdleConnections)
	var opening errgroup.Group
	opening.SetLimit(8)
	failed, fail := context.WithCancel(t.Context())
	defer fail()
	for i := 0; i < times && failed.Err() == nil; i++ {
		opening.Go(func() error {
			req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, config.Host+path, nil)
			resp, err := transport.RoundTrip(req) //nolint:bodyclose // it ends with the test's context
			if err == nil && resp.StatusCode != http.StatusOK {
				err = fmt.Errorf("request %d: %s", i, resp.Status)
			}
			if err != nil {
				fail()
			}
			return err
		})
	}
	harness.Must(t, opening.Wait())
}

func TestAUserWhoStopsReadingHoldsUpNobodyElse(t *testing.T) {
	large, small := largeConfigMaps(t, 6, 1000<<10), largeConfigMaps(t, 1, 240<<10)
	stall := func(path string, times int) func(*testing.T) {
		return func(t *testing.T) {
			b := newBystander(t)
			neverRead(t, admin.Config("all"), path, times)
			for range 10 {
				time.Sleep(500 * time.Millisecond) // for the buffers on the way to fill
				b.check(t)
			}
		}
	}
	t.Run("watches", stall(large.URL().Path+"?watch=true", 300))
	// To the server each of these has ended, and counts against no quota. Together they are over 1 GiB.
	t.Run("lists that fit in the host's buffers", stall(small.URL().Path, 5500))
	t.Run("watches through a follower", func(t *testing.T) {
		replicas := fleet.UseReplicas(t)
		harness.Eventually(t, replicas.Start().Leads)
		replicas.Route(replicas.Start())
		replicas.AwaitAPIService()
		large.URL().Await(t, "c0@m1", "c1@m1", "c2@m1", "c3@m1", "c4@m1", "c5@m1")
		stall(large.URL().Path+"?watch=true", 300)(t)
	})
	harness.Eventually(t, func(ctx context.Context) error {
		return fixture.Client{Config: admin.Config("all"), Namespace: "default"}.Send(ctx, http.MethodGet, "", "").Check(http.StatusOK)
	})
}

func TestStalledReadersOfALargeObjectShareOneCopy(t *testing.T) {
	kind := largeConfigMaps(t, 1, 1000<<10)
	for name, query := range map[string]string{"watchers": "?watch=true", "lists": ""} {
		t.Run(name, func(t *testing.T) {
			before, readers := fixture.LiveMiB(t), map[string]int{"watchers": 300, "lists": 150}[name]
			neverRead(t, admin.DirectConfig("all"), kind.URL().Path+query, readers)
			if each := (fixture.LiveMiB(t) - before) / float64(readers); each > 0.25 {
				t.Errorf("each of %d readers takes %.2f MiB", readers, each)
			} else {
				t.Logf("each of %d readers takes %.3f MiB", readers, each)
			}
		})
	}
}

func TestLargeWritesCostAnotherNamespaceNoHistory(t *testing.T) {
	busy := fixture.Kind{APIVersion: "v1", Kind: "ConfigMap", Resource: "configmaps", Namespace: fleet.NewNamespace(t)}
	quiet := busy
	quiet.Namespace = fleet.NewNamespace(t)
	fixture.Register(t, busy.Selector(), quiet.Selector())
	list := quiet.URL().Await(t)
	quiet.Add(t, "small@m1")
	for i := range byte(25) {
		busy.Put(t, "large@m1", "data: {noise: '"+fixture.Noise(i, 1000<<10)+"'}")
	}
	busy.Add(t, "last@m1")
	busy.URL().Await(t, "large@m1", "last@m1")
	quiet.URL().WatchAfter(t, list).Expect(t, "ADDED small@m1")
}
