package index

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/config"
	"fleetlens.io/fleetlens/internal/index/opensearch"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/test/harness"
)

// scratch is an index of one test's own, which no worker and no fault touches.
type scratch struct {
	*opensearch.Client
	opensearch.Generation
	t *testing.T
}

func newScratch(t *testing.T) *scratch {
	config := &config.Store{Addresses: []string{store.DirectURL}, Index: harness.UniqueName(t)}
	record := opensearch.Record{Stream: opensearch.Stream{Resource: "v1/pods"}, Shape: opensearch.Shape{Kind: "Pod"}}
	s := &scratch{storeClient(t, config), opensearch.Generation{ID: "g", Resource: record.Resource, Source: record.Source(&member.Member{Name: "m1"})}, t}
	harness.Must(t, s.CreateIndex(t.Context(), 1))
	return s
}

func storeClient(t *testing.T, config *config.Store) *opensearch.Client {
	client, err := opensearch.NewClient(config)
	harness.Must(t, err)
	t.Cleanup(client.Close)
	return client
}

func (s *scratch) entry(object string) *cache.Entry {
	e, err := s.Source.LiveEntry([]byte(object), nil)
	harness.Must(s.t, err)
	return e
}

func podAt(version int) string {
	return fmt.Sprintf(`{"metadata":{"name":"web","namespace":"shop","resourceVersion":"%d"}}`, version)
}

func (s *scratch) put(object string) opensearch.Operation {
	op, err := s.Put(s.entry(object), []byte(object), nil)
	harness.Must(s.t, err)
	return op
}

func (s *scratch) delete(object string) opensearch.Operation {
	op, err := s.Delete(s.entry(object), time.Now())
	harness.Must(s.t, err)
	return op
}

func (s *scratch) write(operations ...opensearch.Operation) error {
	outcomes, err := s.Write(s.t.Context(), operations)
	return errors.Join(append(outcomes, err)...)
}

// objectsOf returns the JSON of the objects in some generations, in all namespaces or in one.
func objectsOf(ctx context.Context, client *opensearch.Client, namespace string, generations ...string) ([]string, error) {
	type object = map[string]any
	filter := []object{{"terms": object{"generation": generations}}}
	if namespace != "" {
		filter = append(filter, object{"term": object{"namespace": namespace}})
	}
	var reply struct {
		Hits struct {
			Hits []struct {
				Source struct{ Payload []byte } `json:"_source"`
			}
		}
	}
	err := client.Do(ctx, http.MethodPost, "/"+client.Index()+"/_search", object{"size": 10000, "query": object{"bool": object{"filter": filter}}}, &reply)
	var objects []string
	for _, hit := range reply.Hits.Hits {
		object, _, unpackErr := opensearch.Unpack(hit.Source.Payload)
		objects, err = append(objects, string(object)), errors.Join(err, unpackErr)
	}
	return objects, err
}

func (s *scratch) expect(want ...string) {
	s.t.Helper()
	harness.Must(s.t, s.Refresh(s.t.Context()))
	got, err := objectsOf(s.t.Context(), s.Client, "", s.ID)
	if err != nil || !slices.Equal(got, want) {
		s.t.Fatalf("the index has %.300q, %v, and should have %.300q", got, err, want)
	}
}

func TestStoreKeepsTheNewestStateInAnyOrder(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	harness.Must(t, s.write(s.put(podAt(7)), s.put(podAt(5)), s.put(podAt(7)), s.delete(podAt(6))))
	s.expect(podAt(7))

	// OpenSearch remembers its own deletes for index.gc_deletes, and a tombstone must not depend on that.
	harness.Must(t, s.Do(t.Context(), http.MethodPut, "/"+s.Index()+"/_settings", []byte(`{"gc_deletes":"0s"}`), nil))
	harness.Must(t, s.write(s.delete(podAt(7))))
	s.expect()
	harness.Must(t, s.write(s.put(podAt(7)), s.put(podAt(6))))
	s.expect()
	harness.Must(t, s.write(s.put(podAt(8))))
	s.expect(podAt(8))
}

func TestStoreTakesAnyObjectWithoutGrowingItsMapping(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	mapping := func() string {
		var reply any
		harness.Must(t, s.Do(t.Context(), http.MethodGet, "/"+s.Index()+"/_mapping", nil, &reply))
		return fmt.Sprint(reply)
	}
	before, long := mapping(), strings.Repeat("é", 40_000)
	object := `{"metadata":{"name":"a/\"b\n","resourceVersion":"2305843009213693951","labels":{"a.b":"1","a":"x","":""},` +
		`"annotations":{"big":"` + long + `","bad":"\ud800\u0000` + "\xff" + `"},"ownerReferences":[{"uid":"` + long + `"}]},` +
		`"spec":{"nodeName":"` + long + `","twice":1e999,"twice":` + strings.Repeat("[", 2000) + strings.Repeat("]", 2000) + `}}`
	harness.Must(t, s.write(s.put(object)))
	s.expect(object)
	if after := mapping(); after != before {
		t.Errorf("the mapping has changed from %s to %s", before, after)
	}
	outcomes, err := s.Write(t.Context(), []opensearch.Operation{[]byte("{\"index\":{}}\n{\"other\":1}\n"), s.delete(object)})
	if err != nil || !opensearch.HasStatus(outcomes[0], http.StatusBadRequest) || outcomes[1] != nil {
		t.Errorf("an unknown field should fail its own operation alone: %v, %v", outcomes, err)
	}
}

func TestStoreRecordHasOneWriterAndGoesWithItsIndex(t *testing.T) {
	t.Parallel()
	s, ctx, stream := newScratch(t), t.Context(), opensearch.Stream{Cluster: "m1", Resource: "apps/v1/deployments"}
	read := func() *opensearch.Record {
		r, err := s.Record(ctx, stream)
		harness.Must(t, err)
		return r
	}
	first, rival := read(), read()
	harness.Must(t, s.PutRecord(ctx, first))
	second := read()
	second.Generation = "second"
	harness.Must(t, s.PutRecord(ctx, second))
	for _, err := range []error{s.PutRecord(ctx, rival), s.PutRecord(ctx, first), s.DeleteRecord(ctx, first)} {
		if !errors.Is(err, opensearch.ErrSuperseded) {
			t.Errorf("a writer that is behind got %v", err)
		}
	}
	harness.Must(t, s.Refresh(ctx))
	if records, err := s.Records(ctx, "", stream.Resource); err != nil || len(records) != 1 || records[0].Generation != "second" {
		t.Errorf("the records are %+v, %v", records, err)
	}

	harness.Must(t, s.Do(ctx, http.MethodDelete, "/"+s.Index()+"-objects", nil, nil))
	_, readErr := s.Record(ctx, stream)
	if put, del := s.write(s.put(podAt(1))), s.write(s.delete(podAt(1))); !opensearch.IsMissing(put) || !opensearch.IsMissing(del) || !opensearch.IsMissing(readErr) {
		t.Errorf("without an index, a put got %v, a delete %v, and a read %v", put, del, readErr)
	}
	if put, del := s.PutRecord(ctx, second), s.DeleteRecord(ctx, second); !errors.Is(put, opensearch.ErrSuperseded) || !errors.Is(del, opensearch.ErrSuperseded) {
		t.Errorf("without an index, storing a record got %v, and deleting it %v", put, del)
	}
	if err := s.Refresh(ctx); !opensearch.IsMissing(err) {
		t.Errorf("a write has created an index: %v", err)
	}
	harness.Must(t, s.CreateIndex(ctx, 1))
	harness.Must(t, s.CreateIndex(ctx, 1))
	if err := s.PutRecord(ctx, second); !errors.Is(err, opensearch.ErrSuperseded) {
		t.Errorf("a record got into an index without its objects: %v", err)
	}
}

func TestStoreClientAuthenticates(t *testing.T) {
	pair := store.CA.Client("fleetlens")
	for name, c := range map[string]struct {
		edit func(*config.Store)
		want string
	}{
		"password":       {func(*config.Store) {}, "<nil>"},
		"token":          {func(c *config.Store) { c.Username, c.Password, c.Token = "", "", c.Password }, "<nil>"},
		"certificate":    {func(c *config.Store) { c.Username, c.Password, c.Cert, c.Key = "", "", pair.Cert, pair.Key }, "<nil>"},
		"wrong password": {func(c *config.Store) { c.Password = "wrong" }, "rejects the credentials"},
		"another CA":     {func(c *config.Store) { c.CABundle = fleet.Host.CA.Bundle }, "unknown authority"},
	} {
		config := store.Config()
		c.edit(config)
		if err := storeClient(t, config).Do(t.Context(), http.MethodGet, "/", nil, nil); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s: got %v, want %s", name, err, c.want)
		}
	}
}

func TestStoreClientPassesOverAnAddressThatIsDown(t *testing.T) {
	// A socket that is bound and does not listen keeps its port, and refuses connections.
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	harness.Must(t, err)
	defer syscall.Close(socket)
	harness.Must(t, syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	bound, err := syscall.Getsockname(socket)
	harness.Must(t, err)
	store.Intercept(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		r.URL.Path = strings.TrimPrefix(r.URL.Path, "/behind")
		next.ServeHTTP(w, r)
	})
	config := store.Config()
	config.Addresses = []string{fmt.Sprintf("https://127.0.0.1:%d/other", bound.(*syscall.SockaddrInet4).Port), store.Relay.URL() + "/behind"}
	client := storeClient(t, config)
	for range 6 {
		_, err := client.Records(t.Context(), "")
		harness.Must(t, err)
	}
}

func TestStoreUpkeepSeesPastOnePage(t *testing.T) {
	t.Parallel()
	const records, generations = 2001, 5001
	s, ctx := newScratch(t), t.Context()
	old, err := s.Delete(s.entry(podAt(7)), time.Now().Add(-2*time.Hour))
	harness.Must(t, err)
	recent := strings.Replace(podAt(7), "web", "api", 1)
	operations := []opensearch.Operation{old, s.delete(recent)}
	for i := range generations {
		record := ""
		if i < records {
			record = fmt.Sprintf(`,"recordOf":"v1/pods","recordID":"%d","record":{"cluster":"m%[1]d"}`, i)
		}
		operations = append(operations, fmt.Appendf(nil, "{\"index\":{\"_id\":\"%d\"}}\n{\"generation\":\"%[1]d\"%s}\n", i, record))
	}
	harness.Must(t, errors.Join(s.write(operations...), s.Refresh(ctx)))
	harness.Must(t, errors.Join(s.DeleteTombstones(ctx, time.Now().Add(-time.Hour)), s.Refresh(ctx)))
	gotRecords, recordsErr := s.Records(ctx, "")
	gotGenerations, generationsErr := s.Generations(ctx)
	if err := errors.Join(recordsErr, generationsErr); err != nil || len(gotRecords) != records || len(gotGenerations) != generations {
		t.Errorf("found %d records and %d generations: %v", len(gotRecords), len(gotGenerations), err)
	}

	var left struct{ Count int }
	harness.Must(t, s.Do(ctx, http.MethodGet, "/"+s.Index()+"/_count?q=deleted:*", nil, &left))
	if left.Count != 1 {
		t.Errorf("%d tombstones are left, want the recent one", left.Count)
	}
	harness.Must(t, s.write(s.put(recent), s.put(podAt(8))))
	s.expect(podAt(8))
}
