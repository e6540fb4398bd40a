package search

import (
	"encoding/json"
	"fmt"
	"iter"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/object/table"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	"fleetlens.io/fleetlens/test/workload"
)

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// oddPod returns the JSON and cells of a pod that has few choices in each part, so that pods often agree in some parts
// and differ in others.
func oddPod(random *rand.Rand, key cache.Key) (object, cells string) {
	some := func(choices ...string) string { return pick(random, choices...) }
	join := func(parts ...string) string {
		return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ",")
	}
	resources := func() string {
		return some("", `"resources":{}`, `"resources":{"requests":{"cpu":"`+some("50m", "1", "0.5")+`","memory":"`+some("1Gi", "1073741824", "1G")+`","gpu":1}}`)
	}
	container := func(name string) string {
		image := some("nginx", "docker.io/library/nginx:latest", "Redis:7", "example.com/tool:1.2@sha256:"+strings.Repeat("a", 64), "")
		return "{" + join(`"name":"`+name+`"`, `"image":"`+image+`"`, resources(), some("", `"restartPolicy":"Always"`),
			some("", `"env":[]`, `"env":[{"name":"A","value":"`+some("1", strings.Repeat("x", 300))+`"}]`)) + "}"
	}
	metadata := `"metadata":{` + join(fmt.Sprintf(`"namespace":%q,"name":%q,"uid":"u","resourceVersion":"%d"`, key.Namespace, key.Name, random.Int64()),
		some("", `"labels":{}`, `"labels":{"app":"`+some("", "Web", "db")+`"}`, `"labels":{"tier":"db","fleetlens.io/cluster":"`+some("a", "b")+`"}`),
		some("", `"annotations":{"owner":"`+some("ZOË", `\u0041 \"b\"`, strings.Repeat("long ", 300)+"end")+`"}`)) + "}"
	spec := `"spec":{` + join(some("", `"nodeName":"n1"`, `"nodeName":"n2"`), some("", `"priority":0.1`, `"priority":70000`, `"priority":1e17`, `"priority":"x"`),
		some("", `"initContainers":[`+container("init")+"]"), some(`"containers":[]`, `"containers":[`+container("a")+"]", `"containers":[`+container("a")+","+container("b")+"]"),
		some("", `"volumes":[{"name":"v","image":{"reference":"`+some("data:1", "data:2")+`"}},{"name":"w"}]`), some("", `"overhead":{"cpu":"5m"}`)) + "}"
	restarts := some("0", "3", "12")
	status := some("", `"status":{`+join(`"phase":"`+some("Running", "Pending")+`"`, some("", `"conditions":[{"type":"PodResizePending","reason":"`+some("Infeasible", "Deferred")+`"}]`),
		`"containerStatuses":[{`+join(`"name":"a","restartCount":`+restarts, resources())+"}]")+"}")
	// Kubernetes writes the metadata first, but nothing says that a server must.
	object = "{" + some(join(metadata, spec, status), join(metadata, spec, status), join(spec, metadata, status), join(status, spec, metadata), metadata) + "}"
	return object, fmt.Sprintf(`[%q,"1/1",%q,%q,"5m","","n1","<none>","<none>"]`, key.Name, some("Running", "Error"), restarts)
}

var (
	someConditions = []string{
		"", "", "cluster != 'm1'", "cells.Status == 'Error'", "cells.exists(name, cells[name] == '3')", "cells.Nothing == 1",
		"object.metadata.labels.app == 'db'", "has(object.metadata.labels)", "'app' in object.metadata.labels", "object.metadata.labels['fleetlens.io/cluster'] == 'a'",
		"object.spec.nodeName == 'n1' || object.status.phase == 'Running'", "has(object.status)", "object.kind == 'Pod' && has(object.spec.overhead)",
		"object.spec.containers.exists(c, c.image.endsWith(':7'))", "object.spec.containers.size() > 1", "object.spec.volumes.exists(v, has(v.image))",
		"object.spec.containers.all(c, c.?env.orValue([]).all(object, object.value == '1'))", "object.spec.containers.exists(object, .object.spec.nodeName == 'n1')",
		"object.spec.containers.exists(i, c, i == 1 && c.name == 'b')", "object.spec.exists(key, key == 'priority')", "object.spec.containers[0] == object.spec.containers[1]",
		"'nginx:latest' in images(object) && object.metadata.namespace == 'a'", "podRequest(object, 'cpu').isGreaterThan(quantity('0.6'))", "size(object) > 4",
		// This one spends the whole budget on a few objects, unless there are enough others before them.
		"object.metadata.?labels.?app.orValue('') != 'Web' || sets.intersects(lists.range(215), lists.range(215))",
	}
	someColumns = []string{
		"''", "object.metadata.name", "object.metadata.namespace", "object.spec.nodeName", "object.metadata.labels.app", "object.metadata.annotations",
		"images(object)", "[object].map(object, images(object))[0]", "podRequest(object, 'cpu')", "podRequest(object, 'memory')", "podRequest(object, 'gpu')",
		"podRequest(object, has(object.status) ? 'cpu' : 'memory')", "object.spec.priority", "object.status.containerStatuses.map(c, c.restartCount)",
		"object.spec.containers.map(c, c.image)", "(object.spec.containers + object.spec.?initContainers.orValue([])).map(c, c.image)",
		"object.spec.containers.filter(c, has(c.env)).size()", "object.spec.?initContainers[?0].or(object.spec.?containers[?0]).?resources", "cells.Restarts",
	}
	someTexts = []string{"", "", "", "nginx", "REDIS:7 zoë", "app=web", "app=", `a "b"`, "end", "tool:1.2", "pod-1 db", "data:1"}
)

func randomQuestion(random *rand.Rand) searchv1alpha1.QuerySpec {
	spec := searchv1alpha1.QuerySpec{
		Where: pick(random, someConditions...), Text: pick(random, someTexts...), Exact: random.IntN(4) == 0,
		Limit: pick[int32](random, 1, 7, 1000), Columns: []searchv1alpha1.Column{{Name: "x", Expression: pick(random, someColumns...)}, {Name: "y", Expression: pick(random, someColumns...)}},
	}
	if random.IntN(3) == 0 {
		spec.Offset = 5
	}
	if random.IntN(2) == 0 {
		spec.GroupBy = pick(random, []string{"cluster"}, []string{"x"}, []string{"x", "y"}, []string{"Status", "y", "namespace"})
	} else {
		spec.Sort = pick(random, nil, []string{"-Restarts"}, []string{"x", "-cluster"}, []string{"-y", "name"})
	}
	return spec
}

// outcome is all that a caller could learn of a run, and what it has cost.
func outcome(r *run, err error) string {
	if err != nil {
		return err.Error()
	}
	status, _ := json.Marshal(r.status)
	return fmt.Sprintf("%s with %d left", status, r.budget.balance)
}

// answerPlainly opens every object, evaluates every expression on it, and sorts them all.
func answerPlainly(t *testing.T, p *plan, objects []item) string {
	plain := *p
	unremembered := func(e *expression) *expression { return &expression{e.Program, e.field, &inputs{whole: true}} }
	if plain.columns = nil; p.where != nil {
		plain.where = unremembered(p.where)
	}
	for _, e := range p.columns {
		plain.columns = append(plain.columns, unremembered(e))
	}
	plain.page.Version = 1 // as for a later page, for which no object is dropped early
	r := newRun(&plain, &searchv1alpha1.QueryStatus{})
	return outcome(r, r.evaluate(t.Context(), []segment{func(yield func(item, error) bool) {
		for i := 0; i < len(objects) && yield(objects[i], nil); i++ {
			continue
		}
	}}))
}

func TestFastPathsAnswerAsThePlainEvaluationOfWhatTheCallerMaySee(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4))
	random, store := rand.New(rand.NewPCG(20, 1)), cache.New(time.Now())
	// A collection of another resource works out no facts.
	pods, bare := store.Collection(corev1.SchemeGroupVersion.WithResource("pods")), store.Collection(schema.GroupVersionResource{Resource: "bare"})
	sources, resource := map[string]*cache.Source{}, schema.GroupResource{Resource: "pods"}
	for _, name := range []string{"m1", "m2", "m3"} {
		sources[name] = &cache.Source{
			Cluster: name, Kind: corev1.SchemeGroupVersion.WithKind("Pod"),
			Layout: table.NewLayout(resource, workload.Columns(), nil), Fields: cache.SelectableFields(resource, nil),
		}
	}
	change := func() {
		key := cache.Key{Cluster: pick(random, "m1", "m2", "m3"), Namespace: pick(random, "a", "b"), Name: fmt.Sprint("pod-", random.IntN(30))}
		object, cells := oddPod(random, key)
		isDeleted := random.IntN(5) == 0
		for _, collection := range []*cache.Collection{pods, bare} {
			if e, err := collection.NewEntry(sources[key.Cluster], []byte(object), []byte(cells)); err != nil {
				t.Fatal(err)
			} else if isDeleted {
				collection.Delete(e)
			} else {
				collection.Put(e)
			}
		}
	}
	for range 400 {
		change()
	}
	rights := []func(*cache.Entry) bool{
		func(*cache.Entry) bool { return true },
		func(e *cache.Entry) bool { return e.Cluster() != "m2" },
		func(e *cache.Entry) bool { return e.Cluster() == "m3" || e.Namespace() == "b" },
	}
	for i := range 400 {
		spec, mayList := randomQuestion(random), pick(random, rights...)
		p, err := newPlan(spec)
		if err != nil {
			t.Fatal(err)
		}
		visible := func(entries iter.Seq[*cache.Entry]) iter.Seq[*cache.Entry] {
			return slices.Values(slices.DeleteFunc(slices.Collect(entries), func(e *cache.Entry) bool { return !mayList(e) }))
		}
		var objects []item
		for e := range visible(bare.Snapshot().Scan(cache.Range{})) {
			objects = append(objects, item{e, bare})
		}
		r, snapshot := newRun(p, &searchv1alpha1.QueryStatus{}), pods.Snapshot()
		for range 5 {
			change()
		}
		var segments []segment
		for _, entries := range snapshot.Split(r.narrowing().Range, pick(random, 1, 9, 70, 1000)) {
			segments = append(segments, itemsOf(visible(entries), pods))
		}
		r.cores = newCores()
		if got, want := outcome(r, r.evaluate(t.Context(), segments)), answerPlainly(t, p, objects); got != want {
			question, _ := json.Marshal(spec)
			t.Fatalf("case %d, %s:\n got %s\nwant %s", i, question, got, want)
		}
	}
}

func TestPodsOfOneTemplateAreGroupedAsOneByOne(t *testing.T) {
	random, store := rand.New(rand.NewPCG(20, 2)), cache.New(time.Now())
	pods, bare := store.Collection(corev1.SchemeGroupVersion.WithResource("pods")), store.Collection(schema.GroupVersionResource{Resource: "bare"})
	source := &cache.Source{Cluster: "m1", Layout: table.NewLiveLayout(nil)}
	var objects []item
	for i := range 150 {
		object, _ := oddPod(rand.New(rand.NewPCG(uint64(i/3), 0)), cache.Key{Namespace: fmt.Sprintf("n%02d", i/7), Name: fmt.Sprintf("pod-%03d", i)})
		withFacts, _ := pods.NewEntry(source, []byte(object), nil)
		without, _ := bare.NewEntry(source, []byte(object), nil)
		pods.Put(withFacts)
		objects = append(objects, item{without, bare})
	}
	columns := []string{
		"''", "cluster", "object.metadata.namespace", "images(object)", "podRequest(object, 'cpu')", "podRequest(object, 'memory')", "podRequest(object, 'gpu')",
		"object.spec.containers.map(c, c.name)", "object.spec.containers.size()", "object.spec.nodeName", "has(object.spec)",
	}
	for range 100 {
		spec := searchv1alpha1.QuerySpec{
			GroupBy: pick(random, []string{"cluster"}, []string{"x"}, []string{"namespace", "x"}, []string{"x", "y"}),
			Columns: []searchv1alpha1.Column{{Name: "x", Expression: pick(random, columns...)}, {Name: "y", Expression: pick(random, columns...)}},
		}
		p, err := newPlan(spec)
		if err != nil {
			t.Fatal(err)
		}
		r := newRun(p, &searchv1alpha1.QueryStatus{})
		if got, want := outcome(r, r.evaluate(t.Context(), []segment{itemsOf(pods.Snapshot().Scan(cache.Range{}), pods)})), answerPlainly(t, p, objects); got != want {
			t.Fatalf("%v by %v:\n got %s\nwant %s", spec.Columns, spec.GroupBy, got, want)
		}
	}
}

func TestRequestsThatAllDifferSumAsThePlainEvaluation(t *testing.T) {
	store := cache.New(time.Now())
	pods, bare := store.Collection(corev1.SchemeGroupVersion.WithResource("pods")), store.Collection(schema.GroupVersionResource{Resource: "bare"})
	source := &cache.Source{Cluster: "m1", Layout: table.NewLiveLayout(nil)}
	var objects []item
	for i := range 2 * maxRememberedRequests {
		object := fmt.Appendf(nil, `{"metadata":{"name":"pod-%04d"},"spec":{"containers":[{"resources":{"requests":{"memory":"%d"}}}]}}`, i, i*i*i*i)
		withFacts, _ := pods.NewEntry(source, object, nil)
		without, _ := bare.NewEntry(source, object, nil)
		pods.Put(withFacts)
		objects = append(objects, item{without, bare})
	}
	p, err := newPlan(searchv1alpha1.QuerySpec{GroupBy: []string{"cluster"}, Columns: []searchv1alpha1.Column{{Name: "memory", Expression: "podRequest(object, 'memory')"}}})
	if err != nil {
		t.Fatal(err)
	}
	r := newRun(p, &searchv1alpha1.QueryStatus{})
	if got, want := outcome(r, r.evaluate(t.Context(), []segment{itemsOf(pods.Snapshot().Scan(cache.Range{}), pods)})), answerPlainly(t, p, objects); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
