package index

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/index/opensearch"
	"fleetlens.io/fleetlens/internal/object/podfacts"
	"fleetlens.io/fleetlens/internal/query/health"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	"fleetlens.io/fleetlens/test/harness"
	"fleetlens.io/fleetlens/test/querytest"
)

// factPods is how many pods addFactPods puts into a member.
const factPods = 10

// addFactPods gives a member pods that differ in every fact, and Services whose verdicts turn on the well ones.
func addFactPods(t *testing.T, m *harness.Member, namespace string, memories ...string) {
	ctx, dead := t.Context(), namespace+"-dead"
	_, err := m.AddNode(ctx, namespace)
	harness.Must(t, err)
	_, err = m.AddNode(ctx, dead, func(node *corev1.Node) { node.Status.Conditions[0].Status = corev1.ConditionUnknown })
	harness.Must(t, err)
	t.Cleanup(func() {
		harness.Must(t, m.Client.CoreV1().Nodes().Delete(context.Background(), dead, metav1.DeleteOptions{}))
	})
	restarted := func(ago time.Duration) func(*corev1.PodStatus) {
		return func(status *corev1.PodStatus) {
			c, at := &status.ContainerStatuses[0], metav1.NewTime(time.Now().Add(-ago))
			c.RestartCount, c.State.Running.StartedAt = 5, at
			c.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{ExitCode: 1, StartedAt: metav1.NewTime(at.Add(-20 * time.Minute)), FinishedAt: at}
		}
	}
	edits := map[string]func(*corev1.PodStatus){
		"done": func(status *corev1.PodStatus) { status.Phase = corev1.PodSucceeded }, "flapping": restarted(time.Minute), "calm": restarted(time.Hour),
		"web-crashing": func(status *corev1.PodStatus) {
			status.Conditions[3].Status = corev1.ConditionFalse
			status.ContainerStatuses[0].State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff"}}
		},
	}
	for i, name := range [factPods]string{"web-1", "web-2", "web-crashing", "db", "done", "flapping", "calm", "stranded", "leaving", "unplaced"} {
		app, _, _ := strings.Cut(name, "-")
		pod := harness.NewPod(namespace, name, namespace, map[string]string{"app": app, "group": "all"})
		c := &pod.Spec.Containers[0]
		c.Image, c.Ports = []string{"redis", "docker.io/library/redis:latest", "nginx:1"}[i%3], []corev1.ContainerPort{{Name: app, ContainerPort: 80}}
		if i < len(memories) {
			c.Resources.Requests = corev1.ResourceList{"cpu": resource.MustParse(fmt.Sprint(250*i, "m")), "memory": resource.MustParse(memories[i])}
		}
		switch name {
		case "db":
			pod.Spec.InitContainers = []corev1.Container{{Name: "init", Image: "busybox"}}
		case "stranded":
			pod.Spec.NodeName = dead
		case "leaving":
			pod.Finalizers = []string{"example.com/hold"}
		case "unplaced":
			pod.Spec.NodeName = ""
		}
		if name == "unplaced" {
			_, err = m.Client.CoreV1().Pods(namespace).Create(ctx, pod, metav1.CreateOptions{})
		} else if edits[name] != nil {
			_, err = m.RunPod(ctx, pod, edits[name])
		} else {
			_, err = m.RunPod(ctx, pod)
		}
		harness.Must(t, err)
	}
	harness.Must(t, m.Client.CoreV1().Pods(namespace).Delete(ctx, "leaving", metav1.DeleteOptions{}))
	for name, spec := range map[string][2]string{"web": {"web", "web"}, "misnamed": {"db", "web"}, "done": {"done", "80"}, "stranded": {"stranded", "80"}} {
		harness.Must(t, m.Apply(ctx, fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: %s, namespace: %s},
			spec: {clusterIP: None, selector: {app: %s, group: all}, ports: [{port: 80, targetPort: %s}]}}`, name, namespace, spec[0], spec[1])))
	}
}

// askOfFacts puts questions that the index answers from pods' facts. It returns a check that they get the same answers
// later, from the cache.
func askOfFacts(t *testing.T) (askAgain func()) {
	namespace, alice := fleet.NewNamespace(t), querytest.NewUser(t, fleet)
	// A sum is written as its first request is, and the index cannot sum 5Ti.
	addFactPods(t, fleet.Member("m1"), namespace, "1024k", "1Mi", "2048k", "2Mi")
	addFactPods(t, fleet.Member("m2"), namespace, "1024k", "1Mi", "5Ti", "1Gi", "1.1Gi")
	_, err := alice.Allow(t.Context(), fleet.Member("m1"), namespace, harness.Rule("list", "", "pods"), harness.Rule("list", "", "services"))
	harness.Must(t, err)
	const (
		sums     = `{name: cpu, expression: "podRequest(object, 'cpu')"}, {name: memory, expression: "podRequest(object, 'memory')"}`
		image    = `{name: image, expression: images(object)}`
		problems = `{kinds: null, problems: {}}`
	)
	ask := func(u *harness.User, question string) (status *querytest.Status) {
		spec := queryPods(namespace)
		harness.Must(t, yaml.UnmarshalStrict([]byte(question), &spec))
		harness.Eventually(t, func(ctx context.Context) (err error) {
			status, err = querytest.Ask(ctx, u, spec)
			return err
		})
		return status
	}
	askAll := func() (answers []string) {
		for _, question := range []string{
			problems, `{kinds: null, problems: {}, labelSelector: app=stranded}`,
			`{groupBy: [image, cluster], fieldSelector: "status.phase!=Succeeded", columns: [` + image + `]}`,
			`{groupBy: [cluster], columns: [` + sums + `]}`,
			`{groupBy: [cluster, part], fieldSelector: "spec.nodeName!=", columns: [{name: part, expression: "''"}, ` + sums + `]}`,
			`{groupBy: [part, kind], columns: [{name: part, expression: object.metadata.namespace}, ` + sums + `]}`,
			`{groupBy: [part, cluster], sort: [-memory], columns: [{name: part, expression: object.spec.nodeName}, ` + sums + `]}`,
			`{groupBy: [image, namespace], text: web, columns: [` + image + `, ` + sums + `]}`,
			`{groupBy: [cluster], where: "'redis:latest' in images(object) && object.spec.nodeName != ''", columns: [` + sums + `]}`,
		} {
			answers = append(answers, question+querytest.JSON(ask(admin, question)), question+querytest.JSON(ask(alice, question)))
		}
		return answers
	}
	querytest.Until(t, admin, 2, querytest.Spec{Kinds: []string{"pods"}, Namespaces: []string{namespace}, Where: "has(object.metadata.deletionTimestamp)"})
	harness.Eventually(t, func(context.Context) error {
		var found []string
		for _, p := range ask(admin, problems).Problems {
			found = append(found, p.Kind+"/"+p.Name)
		}
		slices.Sort(found)
		want := []string{"Node/" + namespace + "-dead", "Pod/flapping", "Pod/stranded", "Pod/web-crashing", "Service/done", "Service/misnamed", "Service/stranded"}
		if len(found) != 2*len(want) || !slices.Equal(slices.Compact(slices.Clone(found)), want) {
			return fmt.Errorf("the problems are %q, want %q in each member", found, want)
		}
		return nil
	})
	until(t, "alice sees her pods", func() bool { return len(ask(alice, problems).Pods) == 1 })

	requests := recordRequests(t, `"payload"`)
	fromIndex := askAll()
	client := storeClient(t, store.Config())
	for _, request := range requests() {
		var reply struct{ Count int }
		wellPods := `{"terms": {"name": ["web-1", "web-2", "db", "done", "calm"]}}`
		harness.Must(t, client.Do(t.Context(), http.MethodPost, "/"+client.Index()+"/_count",
			fmt.Appendf(nil, `{"query": {"bool": {"filter": [%s, %s]}}}`, gjson.Get(request, "query").Raw, wellPods), &reply))
		if reply.Count > 0 {
			t.Errorf("%d well pods are fetched by %s", reply.Count, request)
		}
	}

	// Indexing that many pods would take longer than the whole suite, so only their count is changed.
	stop := rewriteReplies(t, fmt.Sprintf(`"total":{"value":%d,`, factPods), `"total":{"value":40000,`)
	if status := ask(admin, problems); status.Complete || len(status.Pods) != 1 || !strings.Contains(fmt.Sprint(status.Warnings), "pods are left unchecked in m2: 39995 of them may be problems") ||
		slices.ContainsFunc(status.Problems, func(p searchv1alpha1.Problem) bool { return p.Cluster == "m2" && p.Kind == "Service" }) {
		t.Errorf("with room for one member's pods: %s", querytest.JSON(status))
	}
	stop()
	stop = rewriteReplies(t, fmt.Sprintf(`"total":{"value":%d,`, factPods), `"total":{"value":60000,`)
	if r := queryCommand(t, "problems", "-n", namespace); r.Code == 0 || !strings.Contains(r.Stderr, "the pods of m1, m2 cannot be checked") {
		t.Errorf("with room for no member's pods: %s", r)
	}
	stop()

	return func() {
		for i, fromCache := range askAll() {
			if fromCache != fromIndex[i] {
				t.Errorf("the cache: %s\nthe index: %s", fromCache, fromIndex[i])
			}
		}
	}
}

func TestFactsAreSummedExactlyAndSifted(t *testing.T) {
	t.Parallel()
	const count, least = 3001, 1 << 42 // so that the bytes pass 2^53
	s, now := newScratch(t), time.Now()
	s.Facts = &podfacts.Finder{}
	var operations []opensearch.Operation
	var want int64
	for i := range int64(count) {
		want += least + 2*i + 1
		operations = append(operations, s.put(fmt.Sprintf(`{"metadata":{"name":"%04d","namespace":"n%d","resourceVersion":"1","creationTimestamp":%q},
			"spec":{"containers":[{"resources":{"requests":{"memory":"%d"}}}]},"status":{"phase":"Succeeded"}}`,
			i, i%2, now.Add(-time.Duration(i)*time.Second).Format(time.RFC3339), least+2*i+1)))
	}
	s.Facts = nil // as an earlier release writes
	operations = append(operations, s.put(`{"metadata":{"name":"old","resourceVersion":"1"},"spec":{"containers":[{}]},"status":{"phase":"Succeeded"}}`))
	harness.Must(t, errors.Join(s.write(operations...), s.Refresh(t.Context())))
	point, err := s.OpenPoint(t.Context())
	harness.Must(t, err)
	defer point.Close(t.Context())
	filter := opensearch.Filter{Slices: []opensearch.Slice{{Generation: s.ID, Selectors: &cache.Filter{}}}}

	var got []string
	for sum, err := range point.Sums(t.Context(), filter, opensearch.Summing{By: []opensearch.Field{opensearch.Cluster}, Requests: true, First: true}) {
		harness.Must(t, err)
		got = append(got, fmt.Sprint(sum.Count, sum.Requests.Memory.Value(), sum.First))
	}
	if want := fmt.Sprint(count, want, cache.Key{Namespace: "n0", Name: "0000", Cluster: "m1"}); !slices.Equal(got, []string{want}) {
		t.Errorf("the sums are %q, want only %s", got, want)
	}
	if census, err := point.Census(t.Context(), &filter); census != (opensearch.Census{Unsummable: 1}) {
		t.Errorf("the census is %+v, %v", census, err)
	}
	sieve := &health.Sieve{Namespaces: []string{"n0"}, CreatedSince: now.Add(-10 * time.Second)}
	if sifted, err := point.Sift(t.Context(), &filter, sieve); sifted != (opensearch.Sifted{Held: 6 + 1, Succeeded: count - 6}) {
		t.Errorf("with six new pods and one without facts: %+v, %v", sifted, err)
	}
}
