package search

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/object/table"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

func TestRequestsThatReadAlikeKeepTheirOwnValues(t *testing.T) {
	collection := cache.New(time.Now()).Collection(corev1.SchemeGroupVersion.WithResource("pods"))
	source := &cache.Source{Cluster: "m1", Kind: corev1.SchemeGroupVersion.WithKind("Pod"), Layout: table.NewLiveLayout(nil)}
	const pod = `{"metadata":{"name":"p%d"},"spec":{"containers":[{"resources":{"requests":{"cpu":%q}}},{"resources":{"requests":{"cpu":%q}}}]}}`
	var pods []item
	for i, cpu := range [][2]string{{"1", "1"}, {"1500m", "500m"}, {"100m", "200m"}, {"0.1", "0.2"}} {
		e, err := collection.NewEntry(source, fmt.Appendf(nil, pod, i, cpu[0], cpu[1]), nil)
		if err != nil {
			t.Fatal(err)
		}
		pods = append(pods, item{e, collection})
	}
	for _, method := range []string{"isInteger", "asInteger", "asApproximateFloat"} {
		p, err := newPlan(searchv1alpha1.QuerySpec{Columns: []searchv1alpha1.Column{{Name: "x", Expression: "podRequest(object, 'cpu')." + method + "()"}}})
		if err != nil {
			t.Fatal(err)
		}
		shared := newMemo(p)
		for _, pod := range pods {
			if got, want := shared.column(t.Context(), 0, &subject{item: pod}), newMemo(p).column(t.Context(), 0, &subject{item: pod}); got.json != want.json {
				t.Errorf("%s of %s is %s after other pods, and %s alone", method, pod.Name(), got.json, want.json)
			}
		}
	}
}
