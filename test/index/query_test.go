package index

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	"fleetlens.io/fleetlens/test/harness"
	"fleetlens.io/fleetlens/test/querytest"
)

// queryRegistry has queryKinds indexed. Other kinds of queries' tests are cached.
const queryRegistry = "query-indexed"

var queryKinds = slices.Concat(harness.Kinds("v1", "Pod"), harness.Kinds("apps/v1", "ReplicaSet"), harness.Kinds("queries.example.com/v1", "Widget"))

const widgetCRD = `
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.queries.example.com},
 spec: {group: queries.example.com, scope: Namespaced, names: {plural: widgets, kind: Widget}, versions: [{name: v1, served: true, storage: true,
  additionalPrinterColumns: [{name: Status, type: string, jsonPath: .color}, {name: Size, type: integer, jsonPath: .size}, {name: Age, type: date, jsonPath: .made}],
  selectableFields: [{jsonPath: .color}, {jsonPath: .size}],
  schema: {openAPIV3Schema: {type: object, properties: {color: {type: string}, size: {type: integer}, made: {type: string}}}}}]}}`

// The subtests share their registries, since indexing a kind takes seconds.
func TestQueries(t *testing.T) {
	ctx := t.Context()
	for _, m := range fleet.Members {
		harness.Must(t, m.Apply(ctx, widgetCRD))
	}
	deleteRegistryAfter(t, queryRegistry)
	harness.Must(t, store.CreateRegistry(ctx, queryRegistry, queryKinds...))
	worker, err := fleet.StartWorker(ctx, "--shards=2")
	harness.Must(t, err)
	t.Cleanup(func() { harness.Must(t, worker.Stop()) })
	queryCache(t, "query-cached", slices.Concat(
		harness.Kinds("v1", "Node", "Service", "Event"), harness.Kinds("apps/v1", "*"), harness.Kinds("discovery.k8s.io/v1", "EndpointSlice"))...)
	harness.Must(t, fleet.WaitRegistry(ctx, queryRegistry))
	registryIs(t, queryRegistry, "^Ready: it applies to 2 of the fleet's clusters$")

	t.Run("agree with the members' own lists", func(t *testing.T) { querytest.CheckAgainstMembers(t, fleet, admin, 40) })
	t.Run("answer as the cache does", queriesAnswerAsTheCacheDoes)
	t.Run("that span both stores are refused", queriesThatSpanBothStoresAreRefused)
	t.Run("ask only for what the caller may see", queriesAskOnlyForWhatTheCallerMaySee)
	t.Run("page through a point in time", queriesPageThroughAPointInTime)
	t.Run("have limits", queriesHaveLimits)
	t.Run("find objects to use by name@cluster", indexedObjectsAreUsedByQualifiedName)
	t.Run("show in the dashboard", dashboardShowsIndexedKinds)
	t.Run("report each member's freshness", queriesReportFreshness)
	t.Run("alone fail without OpenSearch", onlyQueriesFailWithoutOpenSearch)
}

func deleteRegistryAfter(t *testing.T, name string) {
	t.Cleanup(func() {
		harness.Must(t, fleet.Host.Fleetlens.FleetV1alpha1().ResourceRegistries().Delete(context.Background(), name, metav1.DeleteOptions{}))
	})
}

// queryCache has kinds cached until the test ends.
func queryCache(t *testing.T, name string, selectors ...fleetv1alpha1.ResourceSelector) {
	deleteRegistryAfter(t, name)
	harness.Must(t, fleet.Host.CreateRegistry(t.Context(), name, selectors...))
	harness.Must(t, fleet.WaitRegistry(t.Context(), name))
}

func queryPods(namespaces ...string) querytest.Spec {
	return querytest.Spec{Kinds: []string{"pods"}, Namespaces: namespaces}
}

func queryAddPods(t *testing.T, cluster, namespace string, names ...string) {
	for _, name := range names {
		_, err := fleet.Member(cluster).Client.CoreV1().Pods(namespace).Create(t.Context(), harness.NewPod(namespace, name, "", nil), metav1.CreateOptions{})
		harness.Must(t, err)
	}
}

func queryNames(status *querytest.Status) (names []string) {
	for _, row := range status.Rows {
		names = append(names, row.Name+"@"+row.Cluster)
	}
	return names
}

// queryFails waits until a query is refused with a code and a text.
func queryFails(t *testing.T, u *harness.User, spec querytest.Spec, code int32, text string) {
	t.Helper()
	harness.Eventually(t, func(ctx context.Context) error {
		_, err := querytest.Ask(ctx, u, spec)
		if status, ok := err.(apierrors.APIStatus); !ok || status.Status().Code != code || !strings.Contains(err.Error(), text) {
			return fmt.Errorf("want %d %q for %.300s, got %w", code, text, querytest.JSON(spec), err)
		}
		return nil
	})
}

// registryIs waits until a registry's condition, written "REASON: MESSAGE", matches.
func registryIs(t *testing.T, name, pattern string) {
	t.Helper()
	harness.Eventually(t, func(ctx context.Context) error {
		r, err := fleet.Host.Fleetlens.FleetV1alpha1().ResourceRegistries().Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if c := meta.FindStatusCondition(r.Status.Conditions, "Ready"); c == nil || !regexp.MustCompile(pattern).MatchString(c.Reason+": "+c.Message) {
			return fmt.Errorf("the condition is %v, want %s", c, pattern)
		}
		return nil
	})
}

func queryCommand(t *testing.T, args ...string) harness.Result {
	kubeconfig, err := fleet.Kubectl(admin.HostConfig()).Kubeconfig()
	harness.Must(t, err)
	return querytest.Command(t.Context(), kubeconfig, args...)
}

// queryShop puts a Deployment, its ReplicaSet, three pods, a Service and three Widgets into each member.
func queryShop(t *testing.T, namespace, note string) {
	for i, m := range fleet.Members {
		template := `spec: {selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: "nginx:1.2%[2]d"}]}}}`
		harness.Must(t, m.Apply(t.Context(), fmt.Sprintf(`
{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: %[1]s}, `+template+`}
---
{apiVersion: v1, kind: Service, metadata: {name: web, namespace: %[1]s}, spec: {selector: {app: web}, ports: [{port: 80}]}}
---
{apiVersion: queries.example.com/v1, kind: Widget, metadata: {name: a, namespace: %[1]s}, color: red, size: 1%[2]d, made: "201%[2]d-01-01T00:00:00Z"}
---
{apiVersion: queries.example.com/v1, kind: Widget, metadata: {name: b, namespace: %[1]s}, size: 9}
---
{apiVersion: queries.example.com/v1, kind: Widget, metadata: {name: c, namespace: %[1]s, annotations: {failed: %[3]q}}, color: %[3]q, size: 8}`,
			namespace, i, "{kind: Secret, data: {key: hunter2}}")))
		_, err := m.AddNode(t.Context(), namespace)
		harness.Must(t, err)
		deployment, err := m.Client.AppsV1().Deployments(namespace).Get(t.Context(), "web", metav1.GetOptions{})
		harness.Must(t, err)
		owned := func(name, kind string, owner metav1.Object) metav1.ObjectMeta {
			return metav1.ObjectMeta{Name: name, Namespace: namespace, Labels: map[string]string{"app": "web"},
				OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: kind, Name: owner.GetName(), UID: owner.GetUID()}}}
		}
		// No built-in controller makes a Widget.
		harness.Must(t, m.Client.Discovery().RESTClient().Patch(types.MergePatchType).AbsPath("/apis/queries.example.com/v1/namespaces", namespace, "widgets/b").
			Body([]byte(`{"metadata":`+querytest.JSON(owned("b", "Deployment", deployment))+`}`)).Do(t.Context()).Error())
		set, err := m.Client.AppsV1().ReplicaSets(namespace).Create(t.Context(), &appsv1.ReplicaSet{
			ObjectMeta: owned("web-1", "Deployment", deployment), Spec: appsv1.ReplicaSetSpec{Selector: deployment.Spec.Selector, Template: deployment.Spec.Template},
		}, metav1.CreateOptions{})
		harness.Must(t, err)
		for rank, name := range []string{"web-a", "web-b", "web-" + m.Name} {
			pod := &corev1.Pod{ObjectMeta: owned(name, "ReplicaSet", set), Spec: deployment.Spec.Template.Spec}
			pod.Labels["rank"] = fmt.Sprint(9 * rank)
			if rank == i {
				pod.Annotations, pod.Labels["empty"], pod.Spec.NodeName = map[string]string{"note": note}, "", namespace
				_, err = m.RunPod(t.Context(), pod)
			} else {
				_, err = m.Client.CoreV1().Pods(namespace).Create(t.Context(), pod, metav1.CreateOptions{})
			}
			harness.Must(t, err)
		}
	}
}

// queryVarying is what differs between two answers from one store too: ages, versions and tokens.
var queryVarying = regexp.MustCompile(`"(Age|resourceVersion|continue)":"[^"]*"`)

func queryAllPages(ctx context.Context, spec querytest.Spec) (pages string, _ error) {
	for more := true; more; {
		status, err := querytest.Ask(ctx, admin, spec)
		if apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) {
			return err.Error(), nil
		} else if err != nil || !status.Complete {
			return "", fmt.Errorf("%.300s: %q, %w", querytest.JSON(spec), status.Warnings, err)
		}
		pages += queryVarying.ReplaceAllString(querytest.JSON(status), "$1") + "\n"
		spec.Continue, spec.Offset, more = status.Continue, 0, status.Continue != ""
	}
	return pages, nil
}

func queriesAnswerAsTheCacheDoes(t *testing.T) {
	namespace, long := fleet.NewNamespace(t), strings.Repeat("a", 300)
	queryShop(t, namespace, `İß ZOË "q" a*b c?d e\f {x:1} /re.*/ `+strings.Repeat("x", 8100)+long+"z")
	// Each question comes with the number of objects that match.
	questions := map[string]int{
		`{}`: 6, `{limit: 4, includeObject: true, columns: [{name: c, expression: object.spec.nodeName}]}`: 6,
		`{kinds: [pods, rs], limit: 3}`: 8, `{kinds: [pods, rs], sort: [-kind, -cluster], limit: 5}`: 8, `{offset: 1, limit: 2}`: 6, `{offset: 9}`: 6,
		`{sort: [-created, -name], limit: 2}`: 6, `{sort: [age], limit: 4}`: 6, `{sort: [-Status], limit: 4}`: 6, `{sort: [nonsense]}`: 0,
		`{groupBy: [cluster, status], limit: 3}`: 6, `{kinds: [pods, rs], groupBy: [Status, kind]}`: 8, `{groupBy: [created, name, namespace], sort: [-name]}`: 6,
		`{groupBy: [Node]}`: 6, `{groupBy: [cluster], sort: [nonsense]}`: 0, `{where: "object.spec.nodeName != ''", limit: 1}`: 2,
		`{labelSelector: "rank>8,rank<10"}`: 2, `{labelSelector: "empty="}`: 2, `{labelSelector: "!empty,rank notin (0)"}`: 3, `{labelSelector: "other!=x"}`: 6,
		`{labelSelector: "rank in (0@m1,9@m2,18)"}`: 4, `{labelSelector: "fleetlens.io/cluster=m2"}`: 3, `{fieldSelector: "metadata.name=web-a@m2"}`: 1,
		`{fieldSelector: "spec.nodeName=,metadata.name!=web-b"}`: 3, `{fieldSelector: "spec.nonsense=x"}`: 0, `{kinds: [pods, rs], fieldSelector: "status.phase=Running"}`: 0,
		`{text: "zoë İß"}`: 2, `{text: "nginx:1.2", exact: true}`: 0, `{text: "nginx:1.21", exact: true}`: 3, `{text: "NX:1.21 pp=w"}`: 3, `{text: '"q" a*b c?d e\f {x:1} /re.*/'}`: 2, `{text: "*"}`: 2, `{text: "w*b"}`: 0, `{text: "w?b"}`: 0, `{text: '\'}`: 2,
		`{text: '"}}],"should":[{"match_all":{}}'}`: 0, `{text: fleetlens.io/cluster}`: 0, `{text: ` + long[:255] + `z}`: 2, `{text: ` + long + `z}`: 2, `{text: ` + long + `y}`: 0,
		`{text: "` + strings.Repeat("web ", 20) + `zoë"}`:            2,
		`{kinds: [pods, rs], drift: {includeEqual: true}, limit: 2}`: 5, `{drift: {}, text: zoë}`: 2, `{drift: {}, fieldSelector: metadata.name=web-a}`: 1,

		// A Widget's Age does not count from its creation, and one has neither that nor a Status.
		`{kinds: [widgets], includeObject: true}`: 6, `{kinds: [widgets], sort: [Age], limit: 3}`: 6, `{kinds: [widgets], sort: [-Size]}`: 6,
		`{kinds: [widgets, pods], groupBy: [Status]}`: 12, `{kinds: [widgets], fieldSelector: "color=red,size!=10"}`: 1, `{kinds: [widgets], fieldSelector: color=}`: 2,
	}
	// The index has the words of a Secret that an annotation quotes. With hideSecrets, a right guess is like a wrong one.
	const rightGuess, wrongGuess = `{kinds: [widgets], text: hunter2, hideSecrets: true}`, `{kinds: [widgets], text: hunter3, hideSecrets: true}`
	maps.Copy(questions, map[string]int{
		rightGuess: 0, wrongGuess: 0, `{kinds: [widgets], text: hunter2}`: 2, `{text: zoë, hideSecrets: true}`: 2,
		`{kinds: [widgets], includeObject: true, hideSecrets: true}`: 6, `{kinds: [widgets], groupBy: [Status], hideSecrets: true}`: 6,
	})
	for root, related := range map[string]int{"deploy, name: web": 8, "pod, name: web-a": 5, "svc, name: web": 7, "node, name: " + namespace: 4} {
		questions[`{kinds: null, namespaces: null, related: {cluster: m1, namespace: `+namespace+`, kind: `+root+`}}`] = related
	}
	specOf := func(question string) querytest.Spec {
		spec := queryPods(namespace)
		harness.Must(t, yaml.UnmarshalStrict([]byte(question), &spec))
		return spec
	}
	querytest.Until(t, admin, 2, specOf(`{fieldSelector: status.phase=Running}`))
	querytest.Until(t, admin, 2, specOf(`{kinds: [widgets], labelSelector: app}`))
	querytest.Until(t, admin, 14, specOf(`{kinds: [pods, rs, widgets]}`))
	fromIndex := map[string]string{}
	for question, matched := range questions {
		harness.Eventually(t, func(ctx context.Context) (err error) {
			fromIndex[question], err = queryAllPages(ctx, specOf(question))
			return err
		})
		if got := gjson.Get(fromIndex[question], "matched").Int(); got != int64(matched) {
			t.Errorf("%.200s matches %d, want %d: %.500s", question, got, matched, fromIndex[question])
		}
	}
	for question, answer := range fromIndex {
		if strings.Contains(question, "hideSecrets") && strings.Contains(answer, "hunter2") {
			t.Errorf("%s shows the Secret: %s", question, answer)
		}
	}
	if fromIndex[rightGuess] != fromIndex[wrongGuess] {
		t.Errorf("a right guess at a Secret gets %s, and a wrong one %s", fromIndex[rightGuess], fromIndex[wrongGuess])
	}
	for command, want := range map[string]string{
		"search -k pods zoë -o name": "pod/web-a@m1\npod/web-b@m2\n", "images": "1.21", "problems": "No problems", "capacity": "m2",
		"tree deploy/web@m1": "pod/web-m1", "drift rs": "nginx:1.21", "search web": "what is kept in OpenSearch was not searched",
	} {
		if r := queryCommand(t, append(strings.Fields(command), "-n", namespace)...); r.Code != 0 || !strings.Contains(r.Stdout+r.Stderr, want) {
			t.Errorf("want %q: %s", want, r)
		}
	}

	broken := fleet.NewNamespace(t)
	_, err := fleet.Member("m1").RunPod(t.Context(), harness.NewPod(broken, "evicted", "", nil), func(status *corev1.PodStatus) {
		status.Phase, status.Reason = corev1.PodFailed, "Evicted"
	})
	harness.Must(t, err)
	querytest.Until(t, admin, 1, querytest.Spec{Kinds: []string{"pods"}, Namespaces: []string{broken}, FieldSelector: "status.phase=Failed"})
	if r := queryCommand(t, "problems", "-n", broken); !strings.Contains(r.Stdout, "pod/evicted") {
		t.Error(r)
	}

	askOfFactsAgain := askOfFacts(t)

	// What a registry without a store names is served from the cache.
	queryCache(t, "query-both", queryKinds...)
	registryIs(t, queryRegistry, "^Ready: .*pods, replicasets.apps, widgets.queries.example.com are served from memory")
	searches := recordRequests(t, "pit")
	for question, want := range fromIndex {
		var got string
		harness.Eventually(t, func(ctx context.Context) (err error) {
			got, err = queryAllPages(ctx, specOf(question))
			return err
		})
		if got != want {
			t.Errorf("%.200s\nthe cache: %.3000s\nthe index: %.3000s", question, got, want)
		}
	}
	askOfFactsAgain()
	if sent := searches(); len(sent) > 0 {
		t.Errorf("the index was asked for what is cached: %.300s", sent[0])
	}
}

func queriesThatSpanBothStoresAreRefused(t *testing.T) {
	namespace := fleet.NewNamespace(t)
	queryFails(t, admin, querytest.Spec{Kinds: []string{"deploy", "pods", "rs", "nodes"}}, 422,
		"ask once for what is cached (deployments.apps; nodes), and once for what is in OpenSearch (pods; replicasets.apps)")

	queryCache(t, "query-namespace", fleetv1alpha1.ResourceSelector{APIVersion: "v1", Kind: "Pod", Namespace: namespace})
	queryFails(t, admin, queryPods(namespace, "default"), 422, "(pods in the namespaces "+namespace+"), and once for what is in OpenSearch (pods in the namespaces default)")

	deleteRegistryAfter(t, "query-m1")
	_, err := fleet.Host.Fleetlens.FleetV1alpha1().ResourceRegistries().Create(t.Context(), &fleetv1alpha1.ResourceRegistry{
		ObjectMeta: metav1.ObjectMeta{Name: "query-m1"},
		Spec: fleetv1alpha1.ResourceRegistrySpec{
			TargetCluster: fleetv1alpha1.ClusterSelector{ClusterNames: []string{"m1"}}, ResourceSelectors: harness.Kinds("apps/v1", "ReplicaSet"),
		},
	}, metav1.CreateOptions{})
	harness.Must(t, err)
	spec := querytest.Spec{Kinds: []string{"rs"}, Namespaces: []string{namespace}}
	queryFails(t, admin, spec, 422, "(replicasets.apps of the clusters m1), and once for what is in OpenSearch (replicasets.apps of the clusters m2)")
	for _, m := range fleet.Members {
		spec.Clusters.ClusterNames = []string{m.Name}
		querytest.Until(t, admin, 0, spec)
	}
	sets := admin.Client("all").AppsV1().ReplicaSets(namespace)
	if _, err := sets.List(t.Context(), metav1.ListOptions{}); !apierrors.IsMethodNotSupported(err) || !strings.Contains(err.Error(), "those of m1 are cached") {
		t.Errorf("a list of both: %v", err)
	}
	_, err = sets.List(t.Context(), metav1.ListOptions{LabelSelector: fleetv1alpha1.ClusterKey + "=m1"})
	harness.Must(t, err)
}

func queriesAskOnlyForWhatTheCallerMaySee(t *testing.T) {
	own, other, alice := fleet.NewNamespace(t), fleet.NewNamespace(t), querytest.NewUser(t, fleet)
	_, err := alice.Allow(t.Context(), fleet.Member("m1"), own, harness.Rule("list", "", "pods"))
	harness.Must(t, err)
	queryAddPods(t, "m1", own, "web")
	queryAddPods(t, "m1", other, "hidden")
	queryAddPods(t, "m2", own, "web", "hidden")
	querytest.Until(t, admin, 4, queryPods(own, other))

	requests := recordRequests(t, `"generation"`)
	for _, question := range []string{`{}`, `{text: e}`, `{groupBy: [name]}`, `{where: "true"}`, `{drift: {includeEqual: true}}`, `{sort: [Status]}`} {
		spec := queryPods(own, other)
		harness.Must(t, yaml.UnmarshalStrict([]byte(question), &spec))
		harness.Eventually(t, func(ctx context.Context) error {
			status, err := querytest.Ask(ctx, alice, spec)
			if err != nil || status.Matched != 1 || status.Total != 1 || status.Complete || status.Members[1].State != searchv1alpha1.MemberForbidden {
				return fmt.Errorf("%s: %s, %w", question, querytest.JSON(status), err)
			}
			return nil
		})
	}
	// OpenSearch itself finds one document for each of those requests, so nothing was left out afterwards.
	client, sent := storeClient(t, store.Config()), requests()
	for _, request := range sent {
		var reply struct{ Count int }
		harness.Must(t, client.Do(t.Context(), http.MethodPost, "/"+client.Index()+"/_count", []byte(`{"query":`+gjson.Get(request, "query").Raw+`}`), &reply))
		if reply.Count != 1 {
			t.Errorf("%d documents match %s", reply.Count, request)
		}
	}
	if len(sent) < 6 {
		t.Errorf("only %d requests were seen", len(sent))
	}
	queryFails(t, alice, queryPods(other), 403, "cannot list")
	queryFails(t, alice, queryPods(), 403, "cannot list")
}

// recordRequests returns the bodies so far of the searches in a point in time that contain a text.
func recordRequests(t *testing.T, text string) func() []string {
	var mu sync.Mutex
	var bodies []string
	store.Intercept(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		body, _ := io.ReadAll(r.Body)
		if r.URL.Path == "/_search" && strings.Contains(string(body), text) {
			mu.Lock()
			bodies = append(bodies, string(body))
			mu.Unlock()
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		next.ServeHTTP(w, r)
	})
	return func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(bodies)
	}
}

func indexedObjectsAreUsedByQualifiedName(t *testing.T) {
	ctx, m1, namespace := t.Context(), fleet.Member("m1"), fleet.NewNamespace(t)
	_, err := m1.AddNode(ctx, namespace)
	harness.Must(t, err)
	_, err = m1.RunPod(ctx, harness.NewPod(namespace, "web", namespace, nil))
	harness.Must(t, err)
	queryAddPods(t, "m2", namespace, "web")
	spec := queryPods(namespace)
	spec.IncludeObject = true
	found := querytest.Until(t, admin, 2, spec)

	kubectl, pods := admin.Kubectl("all").In(namespace), admin.Client("all").CoreV1().Pods(namespace)
	for command, want := range map[string]string{"get pods": `use a query, as in "fleetlens search -k pods"`, "delete pod web": "write web@CLUSTER"} {
		if r := kubectl.Run(ctx, strings.Fields(command)...); r.Code == 0 || !strings.Contains(r.Stderr, want) {
			t.Errorf("want %q: %s", want, r)
		}
	}
	if _, err := pods.Watch(ctx, metav1.ListOptions{}); !apierrors.IsMethodNotSupported(err) {
		t.Errorf("a watch: %v", err)
	}
	// The cache's wildcard for apps/v1 has not taken ReplicaSets.
	harness.Eventually(t, func(ctx context.Context) error {
		cluster, err := fleet.Host.Fleetlens.FleetV1alpha1().Clusters().Get(ctx, "m1", metav1.GetOptions{})
		cached := querytest.JSON(cluster.Status.Resources)
		if err != nil || !strings.Contains(cached, "statefulsets") || strings.Contains(cached, "replicasets") || strings.Contains(cached, `"pods"`) {
			return fmt.Errorf("m1's cached resources are %s, %w", cached, err)
		}
		return nil
	})
	if _, err := admin.Client("all").AppsV1().ReplicaSets("").List(ctx, metav1.ListOptions{}); !apierrors.IsMethodNotSupported(err) {
		t.Errorf("a list of what a wildcard selects too: %v", err)
	}

	// What the index has is never the basis of a write, and what a get has is until it is outdated.
	var indexed corev1.Pod
	harness.Must(t, json.Unmarshal(found.Rows[1].Object.Raw, &indexed))
	indexed.Name = "web@m2"
	pod, err := pods.Get(ctx, "web@m2", metav1.GetOptions{})
	harness.Must(t, err)
	pod.Labels["edited"] = "yes"
	for i, attempt := range []*corev1.Pod{&indexed, pod, pod} {
		if _, err := pods.Update(ctx, attempt, metav1.UpdateOptions{}); i == 1 && err != nil || i != 1 && !apierrors.IsConflict(err) {
			t.Errorf("update %d: %v", i, err)
		}
	}
	spec.LabelSelector = "edited"
	if names := queryNames(querytest.Until(t, admin, 1, spec)); names[0] != "web@m2" {
		t.Errorf("the edit went to %s", names)
	}

	watching, err := kubectl.Start(ctx, "get", "pod", "web@m1", "--watch", "--output-watch-events")
	harness.Must(t, err)
	defer watching.Stop()
	_, err = watching.WaitFor(ctx, "Running")
	harness.Must(t, err)
	kubectl.Must(t, "patch", "pod", "web@m1", "-p", `{"metadata":{"finalizers":["example.com/hold"]}}`)
	deleting, err := kubectl.Start(ctx, "delete", "pod", "web@m1", "-v=6")
	harness.Must(t, err)
	defer deleting.Stop()
	harness.Eventually(t, func(context.Context) error {
		if log := deleting.Stderr.String(); !strings.Contains(log, `watch=true" status="200 OK"`) {
			return fmt.Errorf("kubectl delete does not watch: %s", log)
		}
		return nil
	})
	_, err = pods.Patch(ctx, "web@m1", types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{})
	harness.Must(t, err)
	harness.Eventually(t, func(context.Context) error {
		if deleting.Running() {
			return errors.New("kubectl delete still waits")
		}
		return nil
	})
	harness.Must(t, deleting.Wait().Err())
	_, err = watching.WaitFor(ctx, "DELETED")
	harness.Must(t, err)

	byName := metav1.ListOptions{FieldSelector: "metadata.name=web@m2", ResourceVersion: pod.ResourceVersion}
	outdated, err := pods.Watch(ctx, byName)
	harness.Must(t, err)
	defer outdated.Stop()
	if event := <-outdated.ResultChan(); event.Object == nil || !apierrors.IsResourceExpired(apierrors.FromObject(event.Object)) {
		t.Errorf("a watch from an outdated version: %v", event)
	}
	stranger := fleet.User(harness.UniqueName(t))
	_, err = stranger.AllowScopes(ctx, "all")
	harness.Must(t, err)
	_, listErr := stranger.Client("all").CoreV1().Pods(namespace).List(ctx, byName)
	_, watchErr := stranger.Client("all").CoreV1().Pods(namespace).Watch(ctx, byName)
	if !apierrors.IsForbidden(listErr) || !apierrors.IsForbidden(watchErr) {
		t.Errorf("without rights in the member: %v; %v", listErr, watchErr)
	}
}
