package report

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/randfill"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	searchclient "fleetlens.io/fleetlens/pkg/generated/clientset/versioned/typed/search/v1alpha1"
)

// serving returns a client of a server that gives one reply to everything.
func serving(t testing.TB, code int, reply any) *searchclient.SearchV1alpha1Client {
	t.Helper()
	body, err := json.Marshal(reply)
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", runtime.ContentTypeJSON)
		w.WriteHeader(code)
		_, _ = w.Write(body)
	}))
	t.Cleanup(server.Close)
	return searchclient.NewForConfigOrDie(&rest.Config{Host: server.URL, QPS: -1})
}

func replyOf(status searchv1alpha1.QueryStatus) *searchv1alpha1.Query {
	return &searchv1alpha1.Query{TypeMeta: metav1.TypeMeta{Kind: "Query", APIVersion: searchv1alpha1.SchemeGroupVersion.String()}, Status: status}
}

func TestAnswersAreDecodedAsTheGeneratedClientDoes(t *testing.T) {
	for seed := range int64(30) {
		var status searchv1alpha1.QueryStatus
		randfill.NewWithSeed(seed).NumElements(0, 2).Funcs(
			func(v *searchv1alpha1.Value, c randfill.Continue) {
				v.Raw, _ = json.Marshal([]any{nil, c.String(0), c.Int63(), map[string]any{"<": []any{1.5}}}[c.Intn(4)])
			},
			func(v *runtime.RawExtension, _ randfill.Continue) { v.Raw = []byte(`{"kind":"Pod"}`) },
		).Fill(&status)
		client := serving(t, http.StatusCreated, replyOf(status))
		want, err := client.Queries().Create(t.Context(), &searchv1alpha1.Query{}, metav1.CreateOptions{})
		if err != nil {
			t.Fatal(err)
		}
		got, err := NewQueries(client.RESTClient()).Create(t.Context(), &searchv1alpha1.Query{}, metav1.CreateOptions{})
		if err != nil || got.Kind != "Query" || !equality.Semantic.DeepEqual(got.Status, want.Status) { // client-go would clear the kind
			t.Fatalf("seed %d: got %+v, %v\nwant %+v", seed, got, err, want)
		}
	}
}

func TestAFailureIsNoEmptyAnswer(t *testing.T) {
	expired := apierrors.NewResourceExpired("ask again").ErrStatus
	expired.TypeMeta = metav1.TypeMeta{Kind: "Status", APIVersion: "v1"}
	for _, code := range []int{http.StatusGone, http.StatusOK} {
		_, err := NewQueries(serving(t, code, expired).RESTClient()).Create(t.Context(), &searchv1alpha1.Query{}, metav1.CreateOptions{})
		if !apierrors.IsResourceExpired(err) {
			t.Errorf("a Status with %d gave %v", code, err)
		}
	}
}

// BenchmarkReports is the client's whole part in answers about a million pods in 100 clusters.
func BenchmarkReports(b *testing.B) {
	text := func(format string, n int) searchv1alpha1.Value {
		return searchv1alpha1.Value{Raw: fmt.Appendf(nil, `"`+format+`"`, n)}
	}
	var images, nodes searchv1alpha1.QueryStatus
	for i := range 55_000 {
		images.Groups = append(images.Groups, searchv1alpha1.Group{Count: 18, Key: map[string]searchv1alpha1.Value{
			"image": text("registry.example.com/team/app-%d:v1.2.3", i/100), "cluster": text("member-%d", i%100),
		}})
	}
	for i := range 33_000 {
		nodes.Groups = append(nodes.Groups, searchv1alpha1.Group{
			Count: 30, Key: map[string]searchv1alpha1.Value{"cluster": text("member-%d", i/330), "part": text("node-%d", i)},
			Sums: map[string]searchv1alpha1.Value{"cpu": text("%dm", i), "memory": text("%dMi", i)},
		})
	}
	for name, c := range map[string]struct {
		status searchv1alpha1.QueryStatus
		ask    func(*Asker) (*Report, error)
	}{
		"images": {images, func(a *Asker) (*Report, error) { return a.Images(b.Context(), searchv1alpha1.QuerySpec{}, "") }},
		"nodes":  {nodes, func(a *Asker) (*Report, error) { return a.Capacity(b.Context(), searchv1alpha1.QuerySpec{}, "node") }},
	} {
		b.Run(name, func(b *testing.B) {
			asker := &Asker{Queries: NewQueries(serving(b, http.StatusCreated, replyOf(c.status)).RESTClient()), Notes: io.Discard}
			b.ReportAllocs()
			for b.Loop() {
				report, err := c.ask(asker)
				if err != nil || len(report.rows) == 0 || report.Print(io.Discard, io.Discard, "table", false) != nil {
					b.Fatalf("no report: %v", err)
				}
			}
		})
	}
}
