package querytest

import (
	"cmp"
	"context"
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
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	"fleetlens.io/fleetlens/test/harness"
)

// memberPod is a pod as its member lists it.
type memberPod struct {
	corev1.Pod
	cluster string
}

func (p memberPod) id() string             { return p.Namespace + "/" + p.Name + "@" + p.cluster }
func (p memberPod) cpu() int64             { return p.Spec.Containers[0].Resources.Requests.Cpu().MilliValue() }
func (p memberPod) restarts() int32        { return p.Status.ContainerStatuses[0].RestartCount }
func (p memberPod) has(label string) bool  { return p.Labels[label] != "" }
func (p memberPod) imageIs(is string) bool { return p.Spec.Containers[0].Image == is }

// Each table gives a part of a query, and what it means in plain Go.
var (
	conditions = map[string]func(memberPod) (holds, fails bool){
		"":                                    func(memberPod) (bool, bool) { return true, false },
		"cluster != 'm2'":                     func(p memberPod) (bool, bool) { return p.cluster != "m2", false },
		"object.metadata.labels.tier == 'db'": func(p memberPod) (bool, bool) { return p.Labels["tier"] == "db", !p.has("tier") },
		"cells.Node == 'n1'":                  func(p memberPod) (bool, bool) { return p.Spec.NodeName == "n1", false },
		"object.status.containerStatuses.exists(c, c.restartCount > 8)": func(p memberPod) (bool, bool) { return p.restarts() > 8, false },
		"podRequest(object, 'cpu').isGreaterThan(quantity('0.5'))":      func(p memberPod) (bool, bool) { return p.cpu() > 500, false },
		"object.spec.containers.exists(c, c.image.endsWith(':1.27'))":   func(p memberPod) (bool, bool) { return p.imageIs("nginx:1.27"), false },
		"'redis:1.25' in images(object) && object.spec.nodeName == 'n2'": func(p memberPod) (bool, bool) {
			return p.imageIs("redis:1.25") && p.Spec.NodeName == "n2", false
		},
	}
	texts = map[string]func(memberPod) bool{
		"":           func(memberPod) bool { return true },
		"NGINX 1.25": func(p memberPod) bool { return p.imageIs("nginx:1.25") },
		"zoë tier":   func(p memberPod) bool { return p.Annotations["owner"] == "ZOË" && p.has("tier") },
		"pod-1":      func(p memberPod) bool { return strings.HasPrefix(p.Name, "pod-1") },
	}
	orders = map[string]func(a, b memberPod) int{
		"cluster":   func(a, b memberPod) int { return cmp.Compare(a.cluster, b.cluster) },
		"namespace": func(a, b memberPod) int { return cmp.Compare(a.Namespace, b.Namespace) },
		"name":      func(a, b memberPod) int { return cmp.Compare(a.Name, b.Name) },
		"created":   func(a, b memberPod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) },
		"Age":       func(a, b memberPod) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) },
		"Restarts":  func(a, b memberPod) int { return cmp.Compare(a.restarts(), b.restarts()) },
		"cpu":       func(a, b memberPod) int { return cmp.Compare(a.cpu(), b.cpu()) },
	}
	groupings = map[string]func(memberPod) string{
		"cluster":   func(p memberPod) string { return p.cluster },
		"namespace": func(p memberPod) string { return p.Namespace },
		"Node":      func(p memberPod) string { return p.Spec.NodeName },
	}
)

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func pickKeys[T any](random *rand.Rand, table map[string]T, count int) []string {
	keys := slices.Sorted(maps.Keys(table))
	random.Shuffle(len(keys), func(i, j int) { keys[i], keys[j] = keys[j], keys[i] })
	return keys[:count]
}

func addRandomPod(t *testing.T, random *rand.Rand, m *harness.Member, namespace string, number int) {
	pod := harness.NewPod(namespace, "pod-"+strconv.Itoa(number), pick(random, "n1", "n2"), map[string]string{"app": pick(random, "a", "b")})
	if tier := pick(random, "", "db", "web"); tier != "" {
		pod.Labels["tier"] = tier
	}
	pod.Annotations = map[string]string{"owner": pick(random, "ZOË", "max")}
	pod.Spec.Containers[0].Image = pick(random, "nginx:1.25", "nginx:1.27", "redis:1.25")
	pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{"cpu": resource.MustParse(pick(random, "50m", "500m", "1", "1500m", "10"))}
	restarts := pick[int32](random, 0, 2, 9, 10, 100)
	_, err := m.RunPod(t.Context(), pod, func(status *corev1.PodStatus) {
		if status.ContainerStatuses[0].RestartCount = restarts; restarts > 0 {
			status.ContainerStatuses[0].LastTerminationState.Terminated = &corev1.ContainerStateTerminated{FinishedAt: metav1.Now()}
		}
	})
	harness.Must(t, err)
}

func changeRandomPod(t *testing.T, random *rand.Rand, m *harness.Member, namespace string) {
	client := m.Client.CoreV1().Pods(namespace)
	pods, err := client.List(t.Context(), metav1.ListOptions{})
	harness.Must(t, err)
	patch := fmt.Sprintf(`[{"op":"replace","path":"/spec/containers/0/image","value":%q}]`, pick(random, "nginx:1.25", "nginx:1.27", "redis:1.25"))
	_, err = client.Patch(t.Context(), pick(random, pods.Items...).Name, types.JSONPatchType, []byte(patch), metav1.PatchOptions{})
	harness.Must(t, err)
}

func randomSpec(random *rand.Rand, namespaces []string) Spec {
	spec := Spec{
		Kinds:      []string{pick(random, "pods", "po", "Pod")},
		Namespaces: pick(random, namespaces, namespaces, namespaces[:1], namespaces[1:]),
		Where:      pick(random, "", pickKeys(random, conditions, 1)[0]), Text: pick(random, "", pickKeys(random, texts, 1)[0]),
		LabelSelector: pick(random, "", "", "app=a", "tier,tier notin (db)"), FieldSelector: pick(random, "", "", "", "spec.nodeName=n2"),
		Columns: []searchv1alpha1.Column{
			{Name: "cpu", Expression: "object.spec.containers[0].resources.requests.cpu"},
			{Name: "restarted", Expression: "object.status.containerStatuses.map(c, c.restartCount)"},
		},
		Limit: pick[int32](random, 4, 15, 100),
	}
	spec.Clusters.ClusterNames = pick(random, nil, nil, []string{"m1", "m2"})
	spec.Clusters.Exclude = pick(random, nil, nil, []string{"m1"})
	if random.IntN(3) == 0 {
		spec.GroupBy = pickKeys(random, groupings, 1+random.IntN(2))
		spec.Columns = pick(random, nil, spec.Columns) // an index counts by itself only without sums
		return spec
	}
	for _, name := range pickKeys(random, orders, random.IntN(3)) {
		spec.Sort = append(spec.Sort, pick(random, "", "-")+name)
	}
	return spec
}

// answer is the answer to a query, worked out from what the members list for the user.
type answer struct {
	pods             []memberPod
	failures         int64
	allowed, refused bool
}

func askMembers(t *testing.T, fleet *harness.Fleet, u *harness.User, spec Spec) (truth answer) {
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
				pod := memberPod{item, m.Name}
				if holds, fails := conditions[spec.Where](pod); texts[spec.Text](pod) && fails {
					truth.failures++
				} else if texts[spec.Text](pod) && holds {
					truth.pods = append(truth.pods, pod)
				}
			}
		}
	}
	return truth
}

func (truth answer) results(spec Spec) (results []string) {
	slices.SortFunc(truth.pods, func(a, b memberPod) int {
		for _, name := range spec.Sort {
			if name, descending := strings.CutPrefix(name, "-"); orders[name](a, b) != 0 && descending {
				return orders[name](b, a)
			} else if orders[name](a, b) != 0 {
				return orders[name](a, b)
			}
		}
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.cluster, b.cluster))
	})
	groups := map[string][]memberPod{}
	for _, pod := range truth.pods {
		key := ""
		for _, name := range spec.GroupBy {
			key += `"` + groupings[name](pod) + `"`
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
		sums := " "
		if spec.Columns != nil {
			sums = fmt.Sprintf(`"%s" %d`, resource.NewMilliQuantity(cpu, resource.DecimalSI), restarts)
		}
		results = append(results, fmt.Sprintf("%s %d %s", key, len(groups[key]), sums))
	}
	return results
}

func resultsOf(spec Spec, status *Status) (results []string) {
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
func (truth answer) check(ctx context.Context, u *harness.User, spec Spec, jump bool) error {
	want := truth.results(spec)
	var got []string
	for more := true; more; {
		status, err := Ask(ctx, u, spec)
		if !truth.allowed && apierrors.IsForbidden(err) {
			return nil
		} else if err != nil || !truth.allowed {
			return fmt.Errorf("allowed: %t, but the error is %w", truth.allowed, err)
		}
		var failures int64
		for _, u := range status.Unevaluated {
			failures += u.Objects
		}
		page := resultsOf(spec, status)
		if status.Total != int64(len(want)) || status.Matched != int64(len(truth.pods)) || failures != truth.failures ||
			status.Complete == truth.refused || len(page) != min(int(spec.Limit), len(want)-len(got)) {
			status.Kinds = nil
			return fmt.Errorf("want %d results of %d pods, %d failures, refused %t; got %s", len(want), len(truth.pods), truth.failures, truth.refused, JSON(status))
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

// CheckAgainstMembers holds random queries about pods, by users with various rights, against what the members list
// for those users. It is the same for pods in the cache and in an index.
func CheckAgainstMembers(t *testing.T, fleet *harness.Fleet, admin *harness.User, cases int) {
	random, namespaces := rand.New(rand.NewPCG(6, 1)), []string{fleet.NewNamespace(t), fleet.NewNamespace(t)}
	const each = 7
	for _, m := range fleet.Members {
		for _, namespace := range namespaces {
			for _, number := range random.Perm(12)[:each] {
				addRandomPod(t, random, m, namespace, number)
			}
		}
	}
	m1, m2 := fleet.Member("m1"), fleet.Member("m2")
	mixed := map[*harness.Member]string{m1: namespaces[0], m2: namespaces[1]}
	for _, m := range fleet.Members[2:] {
		mixed[m] = ""
	}
	users := []*harness.User{admin}
	for _, rights := range []map[*harness.Member]string{{m1: ""}, mixed, {m2: namespaces[0]}} {
		u := NewUser(t, fleet)
		for m, namespace := range rights {
			_, err := u.Allow(t.Context(), m, namespace, harness.Rule("list", "", "pods"))
			harness.Must(t, err)
		}
		users = append(users, u)
	}
	Until(t, admin, int64(len(fleet.Members)*2*each), Spec{Kinds: []string{"pods"}, Namespaces: namespaces, FieldSelector: "status.phase=Running"})

	for i := range cases {
		if i%10 == 9 { // a pod comes, and another's image changes
			m, namespace := pick(random, fleet.Members...), pick(random, namespaces...)
			addRandomPod(t, random, m, namespace, 100+i)
			changeRandomPod(t, random, m, namespace)
		}
		u, spec, jump := users[i%len(users)], randomSpec(random, namespaces), random.IntN(2) == 0
		if i < len(users) { // the plainest count has a path of its own
			spec = Spec{Kinds: spec.Kinds, Namespaces: namespaces, Clusters: spec.Clusters, GroupBy: []string{"cluster"}, Limit: 100}
		}
		truth := askMembers(t, fleet, u, spec)
		// A busy member may not review a user's access in time, and is then left out of that answer.
		if err := harness.Wait(t.Context(), harness.Timeout/4, func(ctx context.Context) error { return truth.check(ctx, u, spec, jump) }); err != nil {
			t.Fatalf("case %d, %s: %v", i, JSON(spec), err)
		}
	}
}
