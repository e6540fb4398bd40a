package e2e

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"fleetlens.io/fleetlens/test/harness"
)

func queryJSON(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

// queryPod is a pod as its member lists it.
type queryPod struct {
	corev1.Pod
	cluster string
}

func (p queryPod) id() string             { return p.Namespace + "/" + p.Name + "@" + p.cluster }
func (p queryPod) cpu() int64             { return p.Spec.Containers[0].Resources.Requests.Cpu().MilliValue() }
func (p queryPod) restarts() int32        { return p.Status.ContainerStatuses[0].RestartCount }
func (p queryPod) has(label string) bool  { return p.Labels[label] != "" }
func (p queryPod) imageIs(is string) bool { return p.Spec.Containers[0].Image == is }

// Each table gives a part of a query, and what it means in plain Go.
var (
	queryConditions = map[string]func(queryPod) (holds, fails bool){
		"":                                    func(queryPod) (bool, bool) { return true, false },
		"cluster != 'm2'":                     func(p queryPod) (bool, bool) { return p.cluster != "m2", false },
		"object.metadata.labels.tier == 'db'": func(p queryPod) (bool, bool) { return p.Labels["tier"] == "db", !p.has("tier") },
		"cells.Node == 'n1'":                  func(p queryPod) (bool, bool) { return p.Spec.NodeName == "n1", false },
		"object.status.containerStatuses.exists(c, c.restartCount > 8)": func(p queryPod) (bool, bool) { return p.restarts() > 8, false },
		"podRequest(object, 'cpu').isGreaterThan(quantity('0.5'))":      func(p queryPod) (bool, bool) { return p.cpu() > 500, false },
	}
	queryTexts = map[string]func(queryPod) bool{
		"":           func(queryPod) bool { return true },
		"NGINX 1.25": func(p queryPod) bool { return p.imageIs("nginx:1.25") },
		"zoë tier":   func(p queryPod) bool { return p.Annotations["owner"] == "ZOË" && p.has("tier") },
		"pod-1":      func(p queryPod) bool { return strings.HasPrefix(p.Name, "pod-1") },
	}
	queryOrders = map[string]func(a, b queryPod) int{
		"cluster":  func(a, b queryPod) int { return cmp.Compare(a.cluster, b.cluster) },
		"name":     func(a, b queryPod) int { return cmp.Compare(a.Name, b.Name) },
		"created":  func(a, b queryPod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) },
		"Age":      func(a, b queryPod) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) },
		"Restarts": func(a, b queryPod) int { return cmp.Compare(a.restarts(), b.restarts()) },
		"cpu":      func(a, b queryPod) int { return cmp.Compare(a.cpu(), b.cpu()) },
	}
	queryGroupings = map[string]func(queryPod) string{
		"cluster":   func(p queryPod) string { return p.cluster },
		"namespace": func(p queryPod) string { return p.Namespace },
		"Node":      func(p queryPod) string { return p.Spec.NodeName },
	}
)

func queryPick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func queryPickKeys[T any](random *rand.Rand, table map[string]T, count int) []string {
	keys := slices.Sorted(maps.Keys(table))
	random.Shuffle(len(keys), func(i, j int) { keys[i], keys[j] = keys[j], keys[i] })
	return keys[:count]
}

func queryRandomPod(t *testing.T, random *rand.Rand, m *harness.Member, namespace string, number int) {
	pod := harness.NewPod(namespace, "pod-"+strconv.Itoa(number), queryPick(random, "n1", "n2"), map[string]string{"app": queryPick(random, "a", "b")})
	if tier := queryPick(random, "", "db", "web"); tier != "" {
		pod.Labels["tier"] = tier
	}
	pod.Annotations = map[string]string{"owner": queryPick(random, "ZOË", "max")}
	pod.Spec.Containers[0].Image = queryPick(random, "nginx:1.25", "nginx:1.27", "redis:1.25")
	pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{"cpu": resource.MustParse(queryPick(random, "50m", "500m", "1", "1500m", "10"))}
	restarts := queryPick[int32](random, 0, 2, 9, 10, 100)
	_, err := m.RunPod(t.Context(), pod, func(status *corev1.PodStatus) {
		if status.ContainerStatuses[0].RestartCount = restarts; restarts > 0 {
			status.ContainerStatuses[0].LastTerminationState.Terminated = &corev1.ContainerStateTerminated{FinishedAt: metav1.Now()}
		}
	})
	harness.Must(t, err)
}

func queryRandomSpec(random *rand.Rand, namespaces []string) querySpec {
	spec := querySpec{
		Kinds:      []string{queryPick(random, "pods", "po", "Pod")},
		Namespaces: queryPick(random, namespaces, namespaces, namespaces[:1], namespaces[1:]),
		Where:      queryPickKeys(random, queryConditions, 1)[0], Text: queryPick(random, "", queryPickKeys(random, queryTexts, 1)[0]),
		LabelSelector: queryPick(random, "", "", "app=a", "tier,tier notin (db)"), FieldSelector: queryPick(random, "", "", "", "spec.nodeName=n2"),
		Columns: []queryColumn{
			{Name: "cpu", Expression: "object.spec.containers[0].resources.requests.cpu"},
			{Name: "restarted", Expression: "object.status.containerStatuses.map(c, c.restartCount)"},
		},
		Limit: queryPick[int32](random, 4, 15, 100),
	}
	spec.Clusters.ClusterNames = queryPick(random, nil, nil, []string{"m1", "m2"})
	spec.Clusters.Exclude = queryPick(random, nil, nil, []string{"m1"})
	if random.IntN(3) == 0 {
		spec.GroupBy = queryPickKeys(random, queryGroupings, 1+random.IntN(2))
		return spec
	}
	for _, name := range queryPickKeys(random, queryOrders, random.IntN(3)) {
		spec.Sort = append(spec.Sort, queryPick(random, "", "-")+name)
	}
	return spec
}

// queryTruth is the answer to a query, worked out from what the members list for the user.
type queryTruth struct {
	pods             []queryPod
	failures         int64
	allowed, refused bool
}

func queryMembers(t *testing.T, u *harness.User, spec querySpec) (truth queryTruth) {
	for _, m := range fleet.Members {
		if names := spec.Clusters.ClusterNames; names != nil && !slices.Contains(names, m.Name) || slices.Contains(spec.Clusters.Exclude, m.Name) {
			continue
		}
		config := m.ImpersonatorConfig()
		config.Impersonate.UserName = u.Prefixed().Name
		for _, namespace := range spec.Namespaces {
			list, err := kubernetes.NewForConfigOrDie(config).CoreV1().Pods(namespace).List(t.Context(),
				metav1.ListOptions{LabelSelector: spec.LabelSelector, FieldSelector: spec.FieldSelector})
			if apierrors.IsForbidden(err) {
				truth.refused = true
				continue
			}
			harness.Must(t, err)
			truth.allowed = true
			for _, item := range list.Items {
				pod := queryPod{item, m.Name}
				if holds, fails := queryConditions[spec.Where](pod); queryTexts[spec.Text](pod) && fails {
					truth.failures++
				} else if queryTexts[spec.Text](pod) && holds {
					truth.pods = append(truth.pods, pod)
				}
			}
		}
	}
	return truth
}

func (truth queryTruth) results(spec querySpec) (results []string) {
	slices.SortFunc(truth.pods, func(a, b queryPod) int {
		for _, name := range spec.Sort {
			if name, descending := strings.CutPrefix(name, "-"); queryOrders[name](a, b) != 0 && descending {
				return queryOrders[name](b, a)
			} else if queryOrders[name](a, b) != 0 {
				return queryOrders[name](a, b)
			}
		}
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.cluster, b.cluster))
	})
	groups := map[string][]queryPod{}
	for _, pod := range truth.pods {
		key := ""
		for _, name := range spec.GroupBy {
			key += `"` + queryGroupings[name](pod) + `"`
		}
		groups[key], results = append(groups[key], pod), append(results, fmt.Sprintf("%s %s [%d]", pod.id(), pod.UID, pod.restarts()))
	}
	if spec.GroupBy == nil {
		return results
	}
	results = nil
	for _, key := range slices.SortedFunc(maps.Keys(groups), func(a, b string) int { return cmp.Or(len(groups[b])-len(groups[a]), cmp.Compare(a, b)) }) {
		var cpu, restarts int64
		for _, pod := range groups[key] {
			cpu, restarts = cpu+pod.cpu(), restarts+int64(pod.restarts())
		}
		results = append(results, fmt.Sprintf(`%s %d "%s" %d`, key, len(groups[key]), resource.NewMilliQuantity(cpu, resource.DecimalSI), restarts))
	}
	return results
}

func queryResults(spec querySpec, status *queryStatus) (results []string) {
	for _, row := range status.Rows {
		results = append(results, fmt.Sprintf("%s/%s@%s %s %s", row.Namespace, row.Name, row.Cluster, row.UID, row.Columns["restarted"].Raw))
	}
	for _, g := range status.Groups {
		key := ""
		for _, name := range spec.GroupBy {
			key += string(g.Key[name].Raw)
		}
		results = append(results, fmt.Sprintf("%s %d %s %s", key, g.Count, g.Sums["cpu"].Raw, g.Sums["restarted"].Raw))
	}
	return results
}

// check pages through a query, by continue or by offset.
func (truth queryTruth) check(ctx context.Context, u *harness.User, spec querySpec, jump bool) error {
	want := truth.results(spec)
	var got []string
	for more := true; more; {
		status, err := queryAs(ctx, u, spec)
		if !truth.allowed && apierrors.IsForbidden(err) {
			return nil
		} else if err != nil || !truth.allowed {
			return fmt.Errorf("allowed: %t, but the error is %w", truth.allowed, err)
		}
		var failures int64
		for _, u := range status.Unevaluated {
			failures += u.Objects
		}
		page := queryResults(spec, status)
		if status.Total != int64(len(want)) || status.Matched != int64(len(truth.pods)) || failures != truth.failures ||
			status.Complete == truth.refused || len(page) != min(int(spec.Limit), len(want)-len(got)) {
			status.Kinds = nil
			return fmt.Errorf("want %d results of %d pods, %d failures, refused %t; got %s", len(want), len(truth.pods), truth.failures, truth.refused, queryJSON(status))
		}
		if got, more = append(got, page...), status.Continue != ""; jump {
			spec.Offset += spec.Limit
		} else {
			spec.Continue = status.Continue
		}
	}
	if !slices.Equal(got, want) {
		return fmt.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
	return nil
}

func TestQueryAgreesWithTheMembersOwnLists(t *testing.T) {
	random, namespaces := rand.New(rand.NewPCG(6, 1)), []string{fleet.NewNamespace(t), fleet.NewNamespace(t)}
	const each = 7
	for _, m := range fleet.Members {
		for _, namespace := range namespaces {
			for _, number := range random.Perm(12)[:each] {
				queryRandomPod(t, random, m, namespace, number)
			}
		}
	}
	m1, m2, m3 := fleet.Member("m1"), fleet.Member("m2"), fleet.Member("m3")
	users := []*harness.User{admin}
	for _, rights := range []map[*harness.Member]string{{m1: ""}, {m1: namespaces[0], m2: namespaces[1], m3: ""}, {m2: namespaces[0]}} {
		u := newQueryUser(t)
		for m, namespace := range rights {
			_, err := u.Allow(t.Context(), m, namespace, harness.Rule("list", "", "pods"))
			harness.Must(t, err)
		}
		users = append(users, u)
	}
	queryUntil(t, 3*2*each, querySpec{Kinds: []string{"pods"}, Namespaces: namespaces, FieldSelector: "status.phase=Running"})

	for i := range 100 {
		u, spec, jump := users[i%len(users)], queryRandomSpec(random, namespaces), random.IntN(2) == 0
		truth := queryMembers(t, u, spec)
		// A busy member may not review a user's access in time, and is then left out of that answer.
		if err := harness.Wait(t.Context(), harness.Timeout/4, func(ctx context.Context) error { return truth.check(ctx, u, spec, jump) }); err != nil {
			t.Fatalf("case %d, %s: %v", i, queryJSON(spec), err)
		}
	}
}
