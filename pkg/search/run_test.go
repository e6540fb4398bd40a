package search

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	corev1 "k8s.io/api/core/v1"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/object/table"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	"fleetlens.io/fleetlens/test/workload"
)

func somePods(t testing.TB, count int) (pods []item) {
	resource := corev1.SchemeGroupVersion.WithResource("pods")
	collection := cache.New(time.Now()).Collection(resource)
	source := &cache.Source{Cluster: "m1", Kind: corev1.SchemeGroupVersion.WithKind("Pod"), Layout: table.NewLayout(resource.GroupResource(), workload.Columns(), nil)}
	for i := range count {
		pod := workload.Pod{Index: i}
		e, err := collection.NewEntry(source, pod.AppendJSON(nil), pod.AppendCells(nil))
		if err != nil {
			t.Fatal(err)
		}
		pods = append(pods, item{e, collection})
	}
	return pods
}

// listOf evaluates a spec over pods, and calls each after every one that is looked at.
func listOf(ctx context.Context, spec searchv1alpha1.QuerySpec, pods []item, each func()) error {
	p, err := newPlan(spec)
	if err != nil {
		return err
	}
	return newRun(p, &searchv1alpha1.QueryStatus{}).evaluate(ctx, []segment{func(yield func(item, error) bool) {
		for i := 0; i < len(pods) && yield(pods[i], nil); i++ {
			each()
		}
	}})
}

func TestAClientThatLeavesStopsItsQuery(t *testing.T) {
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	seen := 0
	err := listOf(ctx, searchv1alpha1.QuerySpec{Where: "has(object.spec)"}, somePods(t, 10), func() {
		seen++
		leave()
	})
	if !errors.Is(err, context.Canceled) || seen != 1 {
		t.Errorf("%d objects were looked at, and the error is %v", seen, err)
	}
}

func TestCostlyExpressionsAreRefused(t *testing.T) {
	pods, long := somePods(t, 100), "'"+strings.Repeat("a", 1000)+"'"
	for where, want := range map[string]string{
		"lists.range(40000).size() > 0":                                                    "a query may cost",
		long + ".replace('', " + long + ").replace('', " + long + ") > ''":                 "on one object",
		"lists.range(2000).map(i, 'a').join(" + long + ") > ''":                            "on one object",
		"1 in [[0]]" + strings.Repeat(".map(l, l"+strings.Repeat("+l", 40)+")", 4) + "[0]": "on one object",
	} {
		if err := listOf(t.Context(), searchv1alpha1.QuerySpec{Where: where}, pods, func() {}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.50s: got %v, want %q", where, err, want)
		}
	}
}

func TestValuesSortAsPeopleReadThem(t *testing.T) {
	for _, c := range []struct {
		isDuration bool
		values     string
	}{
		{false, `["<none>", "250m", "1/2", 0.75, "9", "12 (5m ago)", "1G", "1Gi", "1e999999999", "Running"]`},
		{true, `[null, "45s", "2m3s", "5m", "3h", "2d1h", "1y"]`},
	} {
		values := gjson.Parse(c.values).Array()
		for i, value := range values[1:] {
			if rankOf(values[i], c.isDuration).compare(rankOf(value, c.isDuration)) >= 0 {
				t.Errorf("%s is not before %s", values[i].Raw, value.Raw)
			}
		}
	}
}

func TestAFilterSaysWhereHiddenTextMayHaveMatched(t *testing.T) {
	resource := corev1.SchemeGroupVersion.WithResource("secrets")
	collection := cache.New(time.Now()).Collection(resource)
	source := &cache.Source{Cluster: "m1", Kind: corev1.SchemeGroupVersion.WithKind("Secret"), Layout: table.NewLayout(resource.GroupResource(), nil, nil)}
	var secrets []item
	for _, metadata := range []string{`"name":"plain"`, `"name":"noted","annotations":{"team":"pay"}`} {
		e, err := collection.NewEntry(source, []byte(`{"metadata":{"resourceVersion":"1",`+metadata+`},"type":"Opaque","data":{"key":"eA=="}}`), nil)
		if err != nil {
			t.Fatal(err)
		}
		secrets = append(secrets, item{e, collection})
	}
	for _, c := range []struct {
		text, where string
		unsure      int64
	}{
		{text: "pay", unsure: 1},
		{where: "object.metadata.?annotations.?team.orValue('') == 'pay'", unsure: 1},
		{where: "object.type == 'kubernetes.io/tls'"},
	} {
		p, err := newPlan(searchv1alpha1.QuerySpec{HideSecrets: true, Text: c.text, Where: c.where})
		if err != nil {
			t.Fatal(err)
		}
		status, unsure := &searchv1alpha1.QueryStatus{}, int64(0)
		err = newRun(p, status).evaluate(t.Context(), []segment{func(yield func(item, error) bool) { _ = yield(secrets[0], nil) && yield(secrets[1], nil) }})
		for _, u := range status.Unevaluated {
			unsure += u.Objects
		}
		if err != nil || status.Total != 0 || unsure != c.unsure {
			t.Errorf("%+v: %d match, %d are unevaluated, and the error is %v", c, status.Total, unsure, err)
		}
	}
}

func TestAFieldSelectorCannotTestAGuessAtAHiddenValue(t *testing.T) {
	const guess = `color={kind: Secret\, data: {key: hunter2}}`
	for _, c := range []struct {
		selector         string
		hides, isRefused bool
	}{
		{guess, true, true},
		{"size=1," + strings.Replace(guess, "=", "!=", 1), true, true},
		{guess, false, false},
		{"involvedObject.kind=Secret,involvedObject.name=data", true, false},
	} {
		_, err := newPlan(searchv1alpha1.QuerySpec{HideSecrets: c.hides, FieldSelector: c.selector})
		if (err != nil) != c.isRefused || err != nil && !strings.Contains(err.Error(), "quotes a Secret") {
			t.Errorf("%+v: the error is %v", c, err)
		}
	}
}
