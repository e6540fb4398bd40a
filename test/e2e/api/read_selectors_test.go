package api

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/labels"

	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

// readCompareWithMembers checks a list, and a Table, against what the members answer. onCluster is a requirement on
// the cluster label, or "". It returns the number of objects.
func readCompareWithMembers(t *testing.T, list fixture.URL, labelSelector, fieldSelector, onCluster string) int {
	t.Helper()
	query := func(labelSelector string) string {
		return url.Values{"labelSelector": {strings.Trim(labelSelector, ",")}, "fieldSelector": {fieldSelector}}.Encode()
	}
	clusters, err := labels.Parse(onCluster)
	harness.Must(t, err)
	type row struct {
		object gjson.Result
		cells  map[string]string
	}
	var want []row
	for _, m := range fleet.Members {
		if clusters.Matches(labels.Set{"fleetlens.io/cluster": m.Name}) {
			table := list.On(m.Config).With(query(labelSelector)).As(fixture.AsTable).Get(t)
			objects := table.Objects()
			for i, cells := range table.Cells() {
				cells["Cluster"] = m.Name
				want = append(want, row{objects[i], cells})
			}
		}
	}
	slices.SortStableFunc(want, func(a, b row) int {
		compare := func(path string) int { return strings.Compare(a.object.Get(path).Str, b.object.Get(path).Str) }
		return cmp.Or(compare("metadata.namespace"), compare("metadata.name"))
	})

	list = list.With(query(labelSelector + "," + onCluster))
	table := list.As(fixture.AsTable).Get(t)
	items, rows := list.Get(t).Objects(), table.Cells()
	what := fmt.Sprintf("-l %q, %q, --field-selector %q", labelSelector, onCluster, fieldSelector)
	if len(items) != len(want) || len(rows) != len(want) {
		t.Fatalf("%s: the members have %d, the list %d and the Table %d %s", what, len(want), len(items), len(rows), table.Warnings)
	}
	for i, want := range want {
		fixture.Equal(t, what+": UID", items[i].Get("metadata.uid").Str, want.object.Get("metadata.uid").Str)
		fixture.Equal(t, what+": cluster", fixture.ClusterOf(items[i]), want.cells["Cluster"])
		rows[i]["Name"] = strings.TrimSuffix(rows[i]["Name"], "@"+want.cells["Cluster"])
		for column, cell := range want.cells {
			if column != "Age" && !strings.HasSuffix(column, " Seen") { // the two were asked at different times
				fixture.Equal(t, what+": "+column, rows[i][column], cell)
			}
		}
	}
	return len(want)
}

func TestReadRandomSelectorsEqualTheUnionOfTheMembers(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(2, 3))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	some := func(most int, one func() string) string {
		terms := make([]string, random.IntN(most+1))
		for i := range terms {
			terms[i] = one()
		}
		return strings.Join(terms, ",")
	}
	namespaces := []string{fleet.NewNamespace(t), fleet.NewNamespace(t)}
	run := "run=" + namespaces[0]
	var last []string
	for _, m := range fleet.Members {
		for i := range 10 {
			pods, name := fixture.PodKind(pick(namespaces...)), fmt.Sprintf("p%d@%s", i, m.Name)
			pods.Put(t, name, fmt.Sprintf(`metadata: {labels: {run: %s, %s %s}}, spec: {nodeName: %q, restartPolicy: %s, hostNetwork: %s, %s}`,
				namespaces[0], pick("", "app: web,", "app: db,", `app: "",`), pick("", `rank: "1"`, `rank: "2"`, `rank: "10"`),
				pick("", "n1", "n2", "only-"+m.Name), pick("Always", "Never"), pick("true", "false"), fixture.Containers))
			harness.Must(t, pods.TryPatch(t.Context(), name, fmt.Sprintf(`{"status":{"phase":%q}}`, pick("Pending", "Running", "Failed")), "status"))
		}
		fixture.PodKind(namespaces[0]).Add(t, "last@"+m.Name)
		last = append(last, "last@"+m.Name)
	}
	fixture.PodsURL("all", namespaces[0]).With("fieldSelector=metadata.name=last").Await(t, last...)

	labelTerm := func() string {
		return pick("app", "!app", "app=web", "app==db", "app!=web", "app=", "app in (web, db)", "app in (web)", "app notin (db,none)", "app in (db,)",
			"rank", "!rank", "rank>1", "rank<10", "rank=2", "rank notin (1)", "absent!=x")
	}
	fieldTerm := func() string {
		is := pick("=", "==", "!=")
		return pick("spec.nodeName"+is+pick("", "n1", "only-m2"), "status.phase"+is+pick("Running", "Pending"), "spec.restartPolicy"+is+"Never",
			"spec.hostNetwork"+is+pick("true", "false"), "metadata.name"+is+pick("p1", "p2"), "metadata.namespace"+is+pick(namespaces...))
	}
	const rounds = 60
	matched := 0
	for range rounds {
		list, labelSelector := fixture.PodsURL("all", pick(namespaces...)), some(2, labelTerm)
		if random.IntN(2) == 0 {
			list, labelSelector = fixture.ScopeURL("all", "/api/v1/pods"), strings.TrimSuffix(run+","+labelSelector, ",")
		}
		fieldSelector := some(2, fieldTerm)
		onCluster := pick("", "", "", "fleetlens.io/cluster=m2", "fleetlens.io/cluster!=m1", "fleetlens.io/cluster in (m1,m3)", "fleetlens.io/cluster")
		matched += min(1, readCompareWithMembers(t, list, labelSelector, fieldSelector, onCluster))
	}
	if matched < rounds/3 || matched == rounds {
		t.Errorf("%d of %d selectors matched something, so they show little", matched, rounds)
	}
}

func TestReadFieldSelectorsOfOtherKinds(t *testing.T) {
	t.Parallel()
	namespace := fleet.NewNamespace(t)
	events, nodes := fixture.Kind{APIVersion: "v1", Kind: "Event", Resource: "events", Namespace: namespace}, fixture.Kind{APIVersion: "v1", Kind: "Node", Resource: "nodes", Namespace: ""}
	events.Put(t, "a@m1", "involvedObject: {kind: Pod, name: web, namespace: "+namespace+"}, reason: Pulled, type: Normal, source: {component: kubelet}")
	events.Put(t, "a@m2", "involvedObject: {kind: Service, name: web, namespace: "+namespace+"}, reason: Failed, type: Warning")
	events.Put(t, "b@m2", "involvedObject: {kind: Pod, name: db, namespace: "+namespace+"}, reason: Failed, type: Warning")
	nodes.Put(t, namespace+"@m1", "metadata: {labels: {run: "+namespace+"}}, spec: {unschedulable: true}")
	nodes.Put(t, namespace+"@m2", "metadata: {labels: {run: "+namespace+"}}")
	events.URL().Await(t, "a@m1", "a@m2", "b@m2")
	nodes.URL().With("labelSelector=run="+namespace).Await(t, namespace+"@m1", namespace+"@m2")

	for selector, want := range map[string]int{
		"involvedObject.name=web": 2, "involvedObject.name=web,involvedObject.kind=Pod": 1, "type!=Normal": 2, "reason=Pulled": 1, "source=kubelet": 1,
	} {
		fixture.Equal(t, selector, readCompareWithMembers(t, events.URL(), "", selector, ""), want)
	}
	for _, selector := range []string{"spec.unschedulable=true", "spec.unschedulable=false"} {
		fixture.Equal(t, selector, readCompareWithMembers(t, nodes.URL(), "run="+namespace, selector, ""), 1)
	}
	events.URL().With("fieldSelector=message=x").AwaitStatus(t, http.StatusBadRequest, "field label not supported: message")
	events.URL().With("labelSelector=a+in").AwaitStatus(t, http.StatusBadRequest, "the label selector cannot be read")
}
