package index

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/index/opensearch"
	"fleetlens.io/fleetlens/test/harness"
	"fleetlens.io/fleetlens/test/querytest"
)

func queryOpenPoints(t *testing.T) int {
	var reply struct{ Pits []any }
	harness.Must(t, storeClient(t, store.Config()).Do(t.Context(), http.MethodGet, "/_search/point_in_time/_all", nil, &reply))
	return len(reply.Pits)
}

func queryClosePoints(t *testing.T) {
	harness.Must(t, storeClient(t, store.Config()).Do(t.Context(), http.MethodDelete, "/_search/point_in_time/_all", nil, nil))
}

func queriesPageThroughAPointInTime(t *testing.T) {
	namespace := fleet.NewNamespace(t)
	queryAddPods(t, "m1", namespace, "b", "d", "f", "h")
	querytest.Until(t, admin, 4, queryPods(namespace))
	queryClosePoints(t)
	var specs []querytest.Spec
	for _, where := range []string{"", "true"} {
		spec := queryPods(namespace)
		spec.Where, spec.Limit = where, 1
		spec.Continue = querytest.Until(t, admin, 4, spec).Continue
		specs = append(specs, spec)
	}
	queryAddPods(t, "m2", namespace, "a", "e")
	harness.Must(t, fleet.Member("m1").Client.CoreV1().Pods(namespace).Delete(t.Context(), "d", metav1.DeleteOptions{}))
	querytest.Until(t, admin, 5, queryPods(namespace))

	peer, err := fleet.Admin(t.Context(), harness.UniqueName(t))
	harness.Must(t, err)
	for _, spec := range specs {
		queryFails(t, peer, spec, 410, "start again")
		stop := store.Refuse(t, http.StatusBadGateway)
		queryFails(t, admin, spec, 503, "the index is unavailable")
		stop()
		var names []string
		for spec.Limit = 2; spec.Continue != ""; {
			status := querytest.Until(t, admin, 4, spec)
			names, spec.Continue = append(names, queryNames(status)...), status.Continue
		}
		if want := []string{"d@m1", "f@m1", "h@m1"}; !slices.Equal(names, want) {
			t.Errorf("with where %q, got %q, want %q", spec.Where, names, want)
		}
	}
	if open := queryOpenPoints(t); open != 0 {
		t.Errorf("%d points in time are open after the last pages", open)
	}

	spec, tokens := queryPods(namespace), []string{}
	for spec.Limit = 1; len(tokens) < 10; {
		tokens = append(tokens, querytest.Until(t, peer, 5, spec).Continue)
	}
	if open := queryOpenPoints(t); open != 8 {
		t.Errorf("one user holds %d points in time", open)
	}
	spec.Continue = tokens[0]
	queryFails(t, peer, spec, 410, "start again")
	spec.Continue = tokens[9]
	querytest.Until(t, peer, 5, spec)
	queryClosePoints(t) // as OpenSearch does when their time is up
	queryFails(t, peer, spec, 410, "start again")

	// A node's own limit, here two points of two shards each, never keeps a new query out.
	limit := func(value string) {
		harness.Must(t, storeClient(t, store.Config()).Do(context.Background(), http.MethodPut, "/_cluster/settings",
			[]byte(`{"transient":{"search.max_open_pit_context":`+value+`}}`), nil))
	}
	limit("4")
	defer limit("null")
	spec.Continue = ""
	for range 3 {
		tokens[0] = querytest.Until(t, peer, 5, spec).Continue
	}
	spec.Continue = tokens[0]
	querytest.Until(t, peer, 5, spec)
}

func queriesHaveLimits(t *testing.T) {
	namespace := fleet.NewNamespace(t)
	queryAddPods(t, "m1", namespace, "web")
	spec := queryPods(namespace)
	for i := range 99 {
		spec.Namespaces = append(spec.Namespaces, fmt.Sprint("none-", i))
	}
	querytest.Until(t, admin, 1, spec)

	spec = queryPods(namespace)
	spec.LabelSelector = "!a"
	for i := range 1100 {
		spec.LabelSelector += fmt.Sprint(",!k", i)
	}
	queryFails(t, admin, spec, 422, "the selectors are too long for OpenSearch")

	// Indexing that many objects would take longer than the whole suite, so only their count is changed.
	rewriteReplies(t, `"total":{"value":1,`, `"total":{"value":200001,`)
	for question, want := range map[string]string{
		`{where: "true"}`: "because of its where, the query has to fetch 200001 objects from the index, and the limit is 50000: narrow it",
		`{sort: [Node]}`:  "because of its sort", `{groupBy: [Node]}`: "because of its groupBy", `{drift: {}}`: "because of its drift",
		`{offset: 100001}`: "in the index it may be at most 100000",
	} {
		spec = queryPods(namespace)
		harness.Must(t, yaml.UnmarshalStrict([]byte(question), &spec))
		queryFails(t, admin, spec, 422, want)
	}
	spec = queryPods(namespace)
	spec.Sort, spec.Text, spec.Limit = []string{"Age", "name"}, "web", 1
	querytest.Until(t, admin, 200001, spec)
	spec.Sort, spec.GroupBy = nil, []string{"cluster", "Status"}
	querytest.Until(t, admin, 1, spec)
}

// rewriteReplies replaces a text in the replies to searches for objects in a point in time.
func rewriteReplies(t *testing.T, old, with string) (stop func()) {
	return store.Intercept(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.URL.Path != "/_search" {
			next.ServeHTTP(w, r)
			return
		}
		reply := httptest.NewRecorder()
		next.ServeHTTP(reply, r)
		w.WriteHeader(reply.Code)
		_, _ = io.WriteString(w, strings.Replace(reply.Body.String(), old, with, 1))
	})
}

func TestReadingGoesPastTheResultWindow(t *testing.T) {
	t.Parallel()
	const count = 10_050
	s := newScratch(t)
	var operations []opensearch.Operation
	for i := range count {
		operations = append(operations, s.put(fmt.Sprintf(`{"metadata":{"name":"%05d","resourceVersion":"1"}}`, i)))
	}
	harness.Must(t, errors.Join(s.write(operations...), s.Refresh(t.Context())))
	point, err := s.OpenPoint(t.Context())
	harness.Must(t, err)
	defer point.Close(t.Context())
	// More generations than a request may have clauses.
	filter := opensearch.Filter{Slices: []opensearch.Slice{{Generation: s.ID, Selectors: &cache.Filter{}}}}
	for i := range 2000 {
		filter.Slices = append(filter.Slices, opensearch.Slice{Generation: fmt.Sprint(i), Selectors: &cache.Filter{}})
	}

	if total, err := point.Count(t.Context(), &filter); total != count {
		t.Errorf("the count is %d, %v", total, err)
	}
	if total, err := point.Count(t.Context(), &opensearch.Filter{}); total != 0 || err != nil {
		t.Errorf("a filter without slices picks %d, %v", total, err)
	}
	order := []opensearch.Order{{Field: opensearch.Namespace}, {Field: opensearch.Name}}
	for skip, want := range map[int]int{0: 700, 10_020: 30} {
		next := skip
		for hit, err := range point.Scan(t.Context(), opensearch.Search{Filter: filter, Order: order, Skip: skip, Limit: 700}) {
			if name := gjson.GetBytes(hit.Object, "metadata.name"); err != nil || name.Int() != int64(next) {
				t.Fatalf("document %d is %s, %v", next, name, err)
			}
			next++
		}
		if next != skip+want {
			t.Errorf("after %d documents came %d, want %d", skip, next-skip, want)
		}
	}
	names := map[string]int64{}
	for bucket, err := range point.Buckets(t.Context(), &filter, []opensearch.Field{opensearch.Name, opensearch.Status}) {
		harness.Must(t, err)
		names[string(bucket.Values[0])] += bucket.Count
	}
	if len(names) != count || slices.Max(slices.Collect(maps.Values(names))) != 1 {
		t.Errorf("there are %d buckets, or one came twice", len(names))
	}
}
