package index

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"fleetlens.io/fleetlens/internal/index/opensearch"
	"fleetlens.io/fleetlens/test/harness"
)

// TestWorkers is steps that build on each other, since to start workers takes longer than most of them do. They
// mostly wait, so the tests that use neither the fleet nor the proxy run beside them.
func TestWorkers(t *testing.T) {
	t.Parallel()
	c := newCrew(t)
	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"share the members and follow their changes", c.shareAndFollow},
		{"a frozen worker's late writes replace nothing", c.lateWrites},
		{"one takes over from another that dies", c.takeOver},
		{"operations that are throttled are sent again", c.throttled},
		{"an object that is rejected makes its member stale", c.rejected},
		{"an outage of OpenSearch and a new password lose nothing", c.storeOutage},
		{"they carry on while the host is away", c.hostOutage},
		{"the manual's commands work", c.followManual},
		{"a lost index and lost documents are rebuilt", c.lostIndex},
		{"members are restored, leave, and list slowly", c.memberFaults},
		{"the index is emptied after the last registry", c.lastRegistryGoes},
	} {
		if !t.Run(step.name, step.run) {
			return
		}
	}
}

func (c *crew) shareAndFollow(t *testing.T) {
	for _, name := range []string{"changed", "deleted", "again"} {
		c.set(t, name, "old")
	}
	first := c.hire(t)
	holds(t, first, 2)
	generations := c.converges(t)

	second := c.hire(t)
	c.set(t, "changed", "new")
	c.set(t, "deleted", "")
	c.set(t, "again", "")
	c.set(t, "again", "new")
	holds(t, first, 1)
	holds(t, second, 1)
	c.convergesFrom(t, generations)
}

// lateWrites keeps a copy of what a worker sends, and delivers it after the next worker has moved on.
func (c *crew) lateWrites(t *testing.T) {
	frozen, other := c.workers[0], c.workers[1]
	var mu sync.Mutex
	var copies []opensearch.Operation
	stop := store.Intercept(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		operations := bulkOf(r)
		mu.Lock()
		copies = append(copies, operations...)
		mu.Unlock()
		next.ServeHTTP(w, r)
	})
	c.set(t, "changed", "late")
	c.set(t, "deleted", "late")
	c.set(t, "again", "")
	generations := c.converges(t)
	stop()

	harness.Must(t, frozen.Signal(syscall.SIGSTOP))
	c.set(t, "changed", "newest")
	c.set(t, "deleted", "")
	c.set(t, "again", "newest")
	holds(t, other, 2)
	c.converges(t)

	client := storeClient(t, store.Config())
	mu.Lock()
	defer mu.Unlock()
	outcomes, err := client.Write(t.Context(), copies)
	harness.Must(t, errors.Join(append(outcomes, err, client.Refresh(t.Context()))...))
	if len(copies) < 3*len(fleet.Members) {
		t.Fatalf("only %d operations were copied", len(copies))
	}
	// Neither a repair by an audit, nor by the worker that wakes, may hide what the late writes did.
	c.convergesFrom(t, generations)
	harness.Must(t, frozen.Signal(syscall.SIGCONT))
	holds(t, other, 1)
	holds(t, frozen, 1)
	c.set(t, "changed", "after")
	c.converges(t)
}

func (c *crew) takeOver(t *testing.T) {
	generations := c.converges(t)
	c.workers[0].Kill()
	c.set(t, "again", "")
	c.set(t, "added", "in the gap")
	holds(t, c.workers[1], 2)
	c.convergesFrom(t, generations)
}

// throttled refuses a whole request, then any with more than four operations, and the first try of each third one.
func (c *crew) throttled(t *testing.T) {
	generations, client := c.converges(t), storeClient(t, store.Config())
	var mu sync.Mutex
	var requests int
	refused, taken := map[string]bool{}, map[string]int{}
	stop := store.Intercept(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		operations := bulkOf(r)
		if operations == nil || r.URL.Query().Has("pretty") {
			next.ServeHTTP(w, r)
			return
		}
		mu.Lock()
		defer mu.Unlock()
		if requests++; requests == 1 {
			w.WriteHeader(http.StatusTooManyRequests)
			return
		} else if len(operations) > 4 {
			w.WriteHeader(http.StatusRequestEntityTooLarge)
			return
		}
		var items []string
		for _, op := range operations {
			status := http.StatusOK
			if !refused[string(op)] && (len(refused)+len(taken))%3 == 0 {
				refused[string(op)], status = true, http.StatusTooManyRequests
			} else if taken[string(op)]++; client.Do(r.Context(), http.MethodPost, r.URL.Path+"?pretty", []byte(op), nil) != nil {
				t.Error("an operation could not be passed on")
			}
			items = append(items, fmt.Sprintf(`{"index":{"status":%d}}`, status))
		}
		fmt.Fprintf(w, `{"items":[%s]}`, strings.Join(items, ","))
	})
	for i := range 5 {
		c.set(t, fmt.Sprint("throttled-", i), "value")
	}
	c.convergesFrom(t, generations)
	stop()
	mu.Lock()
	defer mu.Unlock()
	for op, times := range taken {
		if times > 1 {
			t.Errorf("an operation that succeeded was sent %d times: %.200s", times, op)
		}
	}
	retries, err := c.workers[1].Metric(t.Context(), "fleetlens_index_retries_total", `cause="throttled"`)
	if err != nil || len(refused) == 0 || int(retries) <= len(refused) {
		t.Errorf("%d operations and a request were refused, and the worker counts %v: %v", len(refused), retries, err)
	}
}

func (c *crew) rejected(t *testing.T) {
	m, client := fleet.Member("m1"), storeClient(t, store.Config())
	store.Intercept(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if body := slices.Concat(bulkOf(r)...); body != nil { // a field that the mapping lacks
			r.Body = io.NopCloser(bytes.NewReader(bytes.ReplaceAll(body, []byte(`"name":"poison"`), []byte(`"nome":"poison"`))))
		}
		next.ServeHTTP(w, r)
	})
	c.setIn(t, m, "poison", "value")
	harness.Eventually(t, func(ctx context.Context) error {
		r, err := recordOf(ctx, client, m.Name, configMaps)
		if err == nil && (r.Problem != "an object cannot be indexed" || !r.Synced()) {
			return fmt.Errorf("the record should keep its objects, and tell callers nothing of that one: %+v", r)
		}
		return err
	})
	registryIs(t, crewRegistry, `^IndexBehind: .*configmaps of m1: an object cannot be indexed: .*\[nome\]`)
	c.setIn(t, m, "poison", "")
	c.converges(t)
}

func (c *crew) storeOutage(t *testing.T) {
	w, generations, old := c.workers[1], c.converges(t), store.Password()
	t.Cleanup(func() { harness.Must(t, errors.Join(store.Relay.Heal(), store.WriteSecret(context.Background(), nil))) })
	store.Relay.Stop()
	store.ChangePassword()
	c.set(t, "throttled-0", "")
	c.set(t, "throttled-1", "during the outage")
	// These are more than the worker will hold, so it must drop its watch and come back for the rest.
	noise, m := make([]byte, 750_000), fleet.Member("m1")
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	for i := range 10 {
		c.setIn(t, m, "large", fmt.Sprint(i, base64.StdEncoding.EncodeToString(noise)))
	}
	c.setIn(t, m, "large", "small again")
	until(t, "the worker drops its watch", func() bool { return logged(w, "OpenSearch is not keeping up") })
	if queued, err := w.Metric(t.Context(), "fleetlens_index_queued_bytes"); err != nil || queued > 8<<20 {
		t.Errorf("the worker holds %v bytes: %v", queued, err)
	}
	until(t, "the worker reports the outage", func() bool { return logged(w, "OpenSearch cannot be reached") })
	harness.Must(t, store.Relay.Heal())
	until(t, "the worker reports the password", func() bool { return logged(w, "OpenSearch rejects the credentials") })
	harness.Must(t, store.WriteSecret(t.Context(), nil))
	c.convergesFrom(t, generations)
	if logged(w, old) || logged(w, store.Password()) {
		t.Error("the worker has logged a password")
	}
}

func (c *crew) hostOutage(t *testing.T) {
	w, generations := c.workers[1], c.converges(t)
	t.Cleanup(func() { harness.Must(t, fleet.Host.Relay.Heal()) })
	fleet.Host.Relay.Stop()
	until(t, "the worker's Lease runs out", func() bool { _, err := w.Get(t.Context(), "/readyz"); return err != nil })
	c.set(t, "throttled-2", "")
	c.convergesFrom(t, generations)
}

func (c *crew) lostIndex(t *testing.T) {
	ctx, client := t.Context(), storeClient(t, store.Config())
	harness.Must(t, client.Do(ctx, http.MethodDelete, "/"+client.Index()+"-objects", nil, nil))
	c.set(t, "throttled-1", "")
	generations := c.converges(t)
	var indexes map[string]struct{ Mappings struct{ Dynamic string } }
	harness.Must(t, client.Do(ctx, http.MethodGet, "/"+client.Index()+"*/_mapping", nil, &indexes))
	if len(indexes) != 1 || indexes[client.Index()+"-objects"].Mappings.Dynamic != "strict" {
		t.Errorf("the indexes are %v", indexes)
	}

	harness.Must(t, client.Do(ctx, http.MethodPost, "/"+client.Index()+"/_delete_by_query?refresh=true",
		fmt.Appendf(nil, `{"query":{"bool":{"filter":[{"term":{"generation":%q}},{"term":{"name":"changed"}}]}}}`, generations[0]), nil))
	if now := c.converges(t); now[0] == generations[0] || now[1] != generations[1] {
		t.Errorf("m1 alone should have been listed again: the generations were %v, and are %v", generations, now)
	}
}

func (c *crew) memberFaults(t *testing.T) {
	for name, run := range map[string]func(*testing.T){"restored": c.restored, "guest": c.guest, "kinds": c.kindsGo} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run(t)
		})
	}
}

// restored takes m2 back, so that the true state of its objects has a lower version than the one in the index.
func (c *crew) restored(t *testing.T) {
	m, client := fleet.Member("m2"), storeClient(t, store.Config())
	agrees := func() (r *opensearch.Record) {
		harness.Eventually(t, func(ctx context.Context) (err error) { r, err = compare(ctx, client, m.Name, m); return err })
		return r
	}
	m.RecoverAfter(t)
	backup, err := m.Backup()
	harness.Must(t, err)
	c.setIn(t, m, "changed", "lost with the backup")
	c.setIn(t, m, "added", "")
	c.setIn(t, m, "unborn", "lost with the backup")
	before := agrees()

	m.Kill()
	harness.Eventually(t, func(ctx context.Context) error {
		r, err := recordOf(ctx, client, m.Name, configMaps)
		if err == nil && (r.Problem == "" || r.StaleSince.IsZero() || r.Generation != before.Generation) {
			return fmt.Errorf("a dead member's objects should stay, and be stale: %+v", r)
		}
		return err
	})
	harness.Must(t, m.Restore(t.Context(), backup))
	agrees()
}

// guest joins m1 under another name, through a gateway that holds the list's second page back until the member has
// changed, then says that the list has expired. Then the guest leaves.
func (c *crew) guest(t *testing.T) {
	const name = "guest"
	ctx, m, client := t.Context(), fleet.Member("m1"), storeClient(t, store.Config())
	for i := range 52 {
		c.setIn(t, m, fmt.Sprintf("page-%02d", i), "old")
	}
	var pages, watches atomic.Int32
	resume := make(chan struct{})
	release := sync.OnceFunc(func() { close(resume) })
	defer release()
	url := interceptMember(t, m, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		switch query := r.URL.Query(); {
		case r.URL.Path != "/api/v1/configmaps":
		case query.Has("watch"):
			watches.Add(1)
		case query.Get("continue") != "" && pages.Add(1) == 1:
			<-resume
			w.WriteHeader(http.StatusGone)
			fmt.Fprintf(w, `{"kind":"Status","reason":"Expired","metadata":{"continue":%q}}`, query.Get("continue"))
			return
		}
		next.ServeHTTP(w, r)
	})
	t.Cleanup(func() { harness.Must(t, fleet.Host.RemoveCluster(context.Background(), name)) })
	harness.Must(t, m.Join(ctx, harness.As(name), harness.Via(url)))
	until(t, "the watch runs beside the list", func() bool { return pages.Load() > 0 && watches.Load() > 0 })
	building, err := recordOf(ctx, client, name, configMaps)
	if err != nil || building.Synced() {
		t.Fatalf("half a list should not count: %+v, %v", building, err)
	}
	// The second page is of the moment before these changes, and is written after them.
	c.setIn(t, m, "page-50", "")
	c.setIn(t, m, "page-51", "new")
	harness.Eventually(t, func(ctx context.Context) error {
		objects, err := objectsOf(ctx, client, c.namespace, building.Building)
		if !slices.ContainsFunc(objects, func(object string) bool { return strings.Contains(object, `"page-51"`) }) {
			return errors.Join(err, errors.New("the change has not been written"))
		}
		return nil
	})
	release()
	harness.Eventually(t, func(ctx context.Context) error {
		r, err := compare(ctx, client, name, m)
		if err == nil && r.Generation != building.Building {
			t.Fatal("the list was begun again")
		}
		return err
	})

	harness.Must(t, fleet.Host.RemoveCluster(ctx, name))
	forgotten(t, client, name, configMaps)
	swept(t, building.Building)
}

// kindsGo indexes two kinds of m1. One is then no longer selected, and the other's CRD is deleted.
func (c *crew) kindsGo(t *testing.T) {
	const gadgets, accounts = "workers.example.com/v1/gadgets", "v1/serviceaccounts"
	ctx, m, client := t.Context(), fleet.Member("m1"), storeClient(t, store.Config())
	harness.Must(t, m.Apply(ctx, `{"apiVersion":"apiextensions.k8s.io/v1","kind":"CustomResourceDefinition","metadata":{"name":"gadgets.workers.example.com"},
		"spec":{"group":"workers.example.com","scope":"Cluster","names":{"plural":"gadgets","kind":"Gadget"},"versions":[{"name":"v1","served":true,"storage":true,
		"additionalPrinterColumns":[{"name":"Made","type":"date","jsonPath":".made"}],"selectableFields":[{"jsonPath":".made"}],
		"schema":{"openAPIV3Schema":{"type":"object","properties":{"made":{"type":"string"}}}}}]}}`))
	selectors := slices.Concat(harness.Kinds("workers.example.com/v1", "Gadget"), harness.Kinds("v1", "ServiceAccount"))
	harness.Must(t, store.CreateRegistry(ctx, "going", selectors...))
	t.Cleanup(func() { fleet.Host.Kubectl().Run(context.Background(), "delete", "resourceregistry", "going") })
	records := map[string]*opensearch.Record{}
	for _, resource := range []string{gadgets, accounts} {
		harness.Eventually(t, func(ctx context.Context) (err error) {
			if records[resource], err = recordOf(ctx, client, m.Name, resource); err == nil && !records[resource].Synced() {
				return fmt.Errorf("%s have not synced: %+v", resource, records[resource])
			}
			return err
		})
	}
	if r := records[gadgets]; r.DatePaths["Made"] != ".made" || !slices.Equal(r.SelectableFields, []string{".made"}) || len(r.Columns) != 2 {
		t.Errorf("the record does not describe the CRD: %+v", r.Shape)
	}
	if objects, err := objectsOf(ctx, client, "", records[accounts].Generation); len(objects) == 0 {
		t.Errorf("no service account is in the index: %v", err)
	}

	harness.Must(t, store.CreateRegistry(ctx, "going", selectors[0]))
	m.Kubectl().Must(t, "delete", "crd", "gadgets.workers.example.com", "--wait=false")
	forgotten(t, client, m.Name, accounts)
	forgotten(t, client, m.Name, gadgets)
	swept(t, records[accounts].Generation)
}

func (c *crew) lastRegistryGoes(t *testing.T) {
	generations, client := c.converges(t), storeClient(t, store.Config())
	fleet.Host.Kubectl().Must(t, "delete", "resourceregistry", crewRegistry)
	for _, m := range fleet.Members {
		forgotten(t, client, m.Name, configMaps)
	}
	swept(t, generations...)
}

func forgotten(t *testing.T, client *opensearch.Client, cluster, resource string) {
	t.Helper()
	harness.Eventually(t, func(ctx context.Context) error {
		r, err := recordOf(ctx, client, cluster, resource)
		if err == nil && r.Worker != "" {
			return fmt.Errorf("%s still has a record of %s, written %s ago", cluster, resource, time.Since(r.Heartbeat))
		}
		return err
	})
}

func logged(w *harness.Worker, text string) bool { return strings.Contains(w.Log(), text) }
