package reconstruct

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/query/snapshot"
	"fleetlens.io/fleetlens/internal/query/snapshot/snapshottest"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// These are sets of managed fields.
const (
	ownsImage    = `"f:spec": {"f:template": {"f:spec": {"f:containers": {'k:{"name":"app"}': {"f:image": {}}}}}}`
	ownsRest     = `"f:spec": {"f:replicas": {}, "f:selector": {}, "f:strategy": {}, "f:template": {"f:spec": {"f:containers": {'k:{"name":"app"}': {"f:name": {}}}}}}`
	ownsData     = `"f:data": {"f:a": {}}`
	ownsMoreData = `"f:data": {"f:b": {}, "f:c": {}}`
)

// wrote returns an entry of managed fields. A manager is followed by its subresource, if it has one.
func wrote(manager, age, owned string) string {
	name, subresource, _ := strings.Cut(manager, "/")
	return fmt.Sprintf("{manager: %s, operation: Update, subresource: %q, time: ago(%s), fieldsV1: {%s}}", name, subresource, age, owned)
}

func managed(entries ...string) string { return "managedFields: [" + strings.Join(entries, ", ") + "]" }

func ownedBy(uid string) string { return "ownerReferences: [{uid: " + uid + ", controller: true}]" }

func pods(image string) string {
	return "spec: {containers: [{name: app, image: " + image + "}], volumes: [{name: v, configMap: {name: settings}}]}"
}

func web(kind, image string, entries ...string) string {
	return fmt.Sprintf("apps/v1 %s ns/web @{%s}@ spec: {template: {metadata: {labels: {app: web}}, %s}}", kind, managed(entries...), pods(image))
}

// set returns a ReplicaSet of web that has had some numbers, and was last written to at some age.
func set(image, numbers, age, written string) string {
	all := strings.Split(numbers, ",")
	return fmt.Sprintf(`apps/v1 ReplicaSet ns/web-%s @{creationTimestamp: ago(%s), %s, %s,
		annotations: {deployment.kubernetes.io/revision: "%s", deployment.kubernetes.io/revision-history: "%s"}}@
		spec: {template: {metadata: {labels: {app: web, pod-template-hash: %[1]s}}, %[7]s}}`,
		image, age, ownedBy("web"), managed(wrote("kube-controller-manager", written, `"f:metadata": {"f:annotations": {"f:deployment.kubernetes.io/revision": {}}}`)),
		all[len(all)-1], strings.Join(all[:len(all)-1], ","), pods(image))
}

func revision(image string, number int, age, written string) string {
	return fmt.Sprintf(`apps/v1 ControllerRevision ns/web-%s @{creationTimestamp: ago(%s), %s, %s}@
		revision: %d, data: {spec: {template: {$patch: replace, metadata: {labels: {app: web}}, %s}}}`,
		image, age, ownedBy("web"), managed(wrote("kube-controller-manager", written, `"f:revision": {}`)), number, pods(image))
}

func event(name, about, eventType, reason, first, last string) string {
	kind, object, _ := strings.Cut(about, "/")
	namespace := map[bool]string{false: "ns"}[kind == "Node"]
	return fmt.Sprintf(`v1 Event ns/%s involvedObject: {apiVersion: v1, kind: %s, namespace: %q, name: %s, uid: %[4]s}, type: %s, reason: %s, message: text,
		firstTimestamp: ago(%s), lastTimestamp: ago(%s)`, name, kind, namespace, object, eventType, reason, first, last)
}

// lastHours asks for the default kinds in the last 12 hours, which leaves out most creations.
func lastHours() *Query {
	q := &Query{
		Since: snapshottest.Now.Add(-12 * time.Hour), Until: snapshottest.Now,
		Selects: func(*cache.Entry) bool { return true }, SelectsUnseen: func(string) bool { return true },
	}
	q.Kinds, q.EventKinds = DefaultKinds()
	return q
}

// changesIn returns changes oldest first, and checks what every one must have.
func changesIn(t *testing.T, cluster string, q *Query, objects ...string) (changes []searchv1alpha1.Change) {
	t.Helper()
	ids := map[string]bool{"": true}
	err := Changes(t.Context(), snapshottest.New(t, cluster, nil, objects...), q, func(c searchv1alpha1.Change) error {
		if ids[c.ID] || !c.Reconstructed || c.Fields == nil || c.Group == "" || !strings.Contains(c.Message, "(from ") {
			t.Errorf("malformed or repeated: %+v", c)
		}
		ids[c.ID], changes = true, append(changes, c)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	slices.SortStableFunc(changes, func(a, b searchv1alpha1.Change) int { return a.Time.Compare(b.Time.Time) })
	return changes
}

func describe(c searchv1alpha1.Change) string {
	age := func(at time.Time) string { return fmt.Sprintf("%.0fm", snapshottest.Now.Sub(at).Minutes()) }
	words := []string{age(c.Time.Time), c.Name, c.Manager, c.Health}
	if c.Since != nil {
		words[0] = age(c.Since.Time) + ".." + words[0]
	}
	if c.Type == searchv1alpha1.ChangeCreated {
		words = append(words, "created")
	}
	for _, f := range c.Fields {
		path := strings.TrimPrefix(f.Path, "spec.template.spec.containers[name=app].image")
		words = append(words, path, strings.ReplaceAll(string(f.Before.Raw)+">"+string(f.After.Raw), `"`, ""))
	}
	return strings.Join(strings.Fields(strings.Join(words, " ")), " ")
}

type story struct {
	objects []string
	want    string
}

func check(t *testing.T, q *Query, stories map[string]story) {
	t.Helper()
	for name, s := range stories {
		var got []string
		for _, c := range changesIn(t, "m1", q, s.objects...) {
			got = append(got, describe(c))
		}
		if got := strings.Join(got, "; "); got != s.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, s.want)
		}
	}
}

func TestRolloutsOfDeployments(t *testing.T) {
	const kind = "Deployment"
	creator, first := wrote("helm", "24h", ownsRest), set("a", "1", "24h", "24h")
	check(t, lastHours(), map[string]story{
		"a rollout and its write are one": {[]string{web(kind, "b", creator, wrote("kubectl-set", "60m", ownsImage)), first, set("b", "2", "60m", "60m")}, "60m web kubectl-set a>b"},
		"a later write is another":        {[]string{web(kind, "b", creator, wrote("argocd", "5m", ownsImage)), first, set("b", "2", "60m", "5m")}, "60m web argocd a>b; 5m web argocd"},
		"an owner made only the last": {
			[]string{web(kind, "c", creator, wrote("kubectl-set", "30m", ownsImage)), first, set("b", "2", "60m", "30m"), set("c", "3", "30m", "30m")}, "60m web a>b; 30m web kubectl-set b>c",
		},
		"a manager that wrote just then": {
			[]string{web(kind, "c", wrote("helm", "60m", ownsRest), wrote("kubectl-set", "30m", ownsImage)), first, set("b", "2", "60m", "30m"), set("c", "3", "30m", "30m")},
			"60m web helm a>b; 30m web kubectl-set b>c",
		},
		"a paused edit is no rollout, and not the last one's author": {
			[]string{web(kind, "c", creator, wrote("kubectl-set", "5m", ownsImage)), first, set("b", "2", "60m", "60m")}, "60m web a>b; 5m web kubectl-set",
		},
		"a pruned revision": {[]string{web(kind, "d", creator), first, set("c", "3", "60m", "30m"), set("d", "4", "30m", "30m")}, "60m web; 30m web c>d"},
		"a rollback, scaled since": {
			[]string{web(kind, "a", creator, wrote("kubectl", "30m", ownsImage)), set("a", "1,3", "24h", "1m"), set("b", "2", "60m", "30m")}, "60m web a>b; 60m..30m web kubectl b>a",
		},
		"a rollback that only its condition dates": {
			[]string{
				web(kind, "a", creator, wrote("kube-controller-manager/status", "1m", `"f:status": {}`)) + `, status: {conditions: [{type: Progressing, message: 'ReplicaSet "web-a" has progressed', lastUpdateTime: ago(29m)}]}`,
				set("a", "1,3", "24h", "1m"), set("b", "2", "60m", "30m"),
			}, "60m web a>b; 60m..29m web b>a",
		},
		"a rollback between two rollouts": {
			[]string{web(kind, "c", creator), set("a", "1,3", "24h", "9m"), set("b", "2", "60m", "30m"), set("c", "4", "10m", "10m")}, "60m web a>b; 60m..10m web b>a; 10m web a>c",
		},
		"those of an earlier namesake": {[]string{web(kind, "b", wrote("helm/status", "1m", "")), first, strings.Replace(set("b", "2", "60m", "60m"), "uid: web", "uid: old", 1)}, ""},
		"a creation, its write and its first revision are one": {
			[]string{strings.Replace(web(kind, "a", wrote("helm", "60m", ownsRest)), "@{", "@{creationTimestamp: ago(60m), ", 1), set("a", "1", "60m", "60m")}, "60m web helm created",
		},
		"adopted revisions": {
			[]string{strings.Replace(web(kind, "b"), "@{", "@{creationTimestamp: ago(10m), ", 1), set("a", "1", "90m", "10m"), set("b", "2", "60m", "10m")}, "10m web created",
		},
	})
}

func TestRolloutsFromControllerRevisions(t *testing.T) {
	for _, kind := range []string{"StatefulSet", "DaemonSet"} {
		creator := wrote("helm", "24h", ownsRest)
		check(t, lastHours(), map[string]story{
			"a rollout": {[]string{web(kind, "b", creator, wrote("kubectl-set", "60m", ownsImage)), revision("a", 1, "24h", "24h"), revision("b", 2, "60m", "60m")}, "60m web kubectl-set a>b"},
			"a rollback": {
				[]string{web(kind, "a", creator, wrote("kubectl", "30m", ownsImage)), revision("a", 3, "24h", "30m"), revision("b", 2, "60m", "60m")}, "60m web a>b; 30m web kubectl b>a",
			},
			"a rollback after pruning": {
				[]string{web(kind, "b", creator), revision("a", 7, "20h", "20h"), revision("b", 10, "90m", "30m"), revision("c", 9, "60m", "60m")}, "90m web a>b; 60m web b>c; 30m web c>b",
			},
			"numbers that could be either's": {
				[]string{web(kind, "b", creator), revision("b", 10, "90m", "30m"), revision("c", 9, "60m", "60m")}, "90m web; 60m web; 30m web c>b",
			},
		})
	}
}

func TestWritesClaimNoFields(t *testing.T) {
	settings := func(metadata string) []string { return []string{"v1 ConfigMap ns/settings @{" + metadata + "}@"} }
	const recent = "creationTimestamp: ago(60m), "
	routine := map[string]story{
		"a controller's":   {settings(recent + managed(wrote("kube-controller-manager", "60m", ownsData))), "60m settings kube-controller-manager created"},
		"an operator's":    {settings(ownedBy("x") + ", " + managed(wrote("manager", "5m", ownsData))), "5m settings manager"},
		"a status":         {settings(managed(wrote("manager/status", "5m", `"f:status": {"f:a": {}}`))), "5m settings manager"},
		"a finalizer":      {settings(managed(wrote("manager", "5m", `"f:metadata": {"f:finalizers": {".": {}}}`))), "5m settings manager"},
		"a routine Event":  {[]string{event("e", "Pod/a", "Normal", "Pulled", "5m", "5m")}, "5m a"},
		"a node's joining": {[]string{event("e", "Node/n1", "Normal", "NodeReady", "5m", "5m")}, "5m n1"},
	}
	all := lastHours()
	all.All = true
	check(t, all, routine)
	for name, s := range routine {
		check(t, lastHours(), map[string]story{name: {s.objects, ""}})
	}
	check(t, lastHours(), map[string]story{
		"an edit": {settings(recent + managed(wrote("helm", "60m", ownsMoreData), wrote("kubectl-edit", "5m", ownsData))), "60m settings helm created; 5m settings kubectl-edit"},
		"the oldest entry is not the creator's": {
			settings(recent + managed(wrote("kubectl-edit", "30m", ownsData), wrote("helm", "5m", ownsMoreData))), "60m settings created; 30m settings kubectl-edit; 5m settings helm",
		},
		"a deletion": {settings("deletionTimestamp: ago(4m), deletionGracePeriodSeconds: 60"), "5m settings metadata.deletionTimestamp >2026-01-10T11:56:00Z"},
	})
}

func TestEventsTellWhenTroubleBeginsAndEnds(t *testing.T) {
	check(t, lastHours(), map[string]story{
		"a series is news once": {[]string{event("e", "Pod/a", "Warning", "BackOff", "50m", "1m"), event("f", "Pod/a", "Warning", "BackOff", "20m", "20m")}, "50m a BackOff"},
		"again after a lull":    {[]string{event("e", "Pod/a", "Warning", "BackOff", "50m", "45m"), event("f", "Pod/a", "Warning", "BackOff", "20m", "20m")}, "50m a BackOff; 20m a BackOff"},
		"one that began before": {[]string{event("e", "Pod/a", "Warning", "BackOff", "20h", "1m")}, ""},
		"another kind":          {[]string{event("e", "PersistentVolume/a", "Warning", "Failed", "5m", "5m")}, ""},
		"a node flaps": {
			[]string{event("e", "Node/n1", "Normal", "NodeNotReady", "50m", "10m"), event("f", "Node/n1", "Normal", "NodeNotReady", "49m", "49m"), event("g", "Node/n1", "Normal", "NodeReady", "2h", "40m")},
			"50m n1 NotReady; 40m n1 Recovered; 10m n1 NotReady",
		},
		"one of two troubles ends": {
			[]string{event("e", "Node/n1", "Normal", "NodeHasDiskPressure", "50m", "50m"), event("f", "Node/n1", "Normal", "NodeNotReady", "40m", "40m"), event("g", "Node/n1", "Normal", "NodeReady", "30m", "30m")},
			"50m n1 DiskPressure; 40m n1 NotReady",
		},
	})
}

func TestAQueryNarrows(t *testing.T) {
	objects := []string{
		"v1 ConfigMap ns/a @{creationTimestamp: ago(30m), labels: {app: web}}@", "v1 ConfigMap ns/b @{creationTimestamp: ago(20m)}@", "v1 Pod ns/c @{labels: {app: web}}@",
		event("e", "Pod/c", "Warning", "BackOff", "10m", "10m"), event("f", "Pod/gone", "Warning", "BackOff", "5m", "5m"),
	}
	for want, narrow := range map[string]func(*Query){
		"20m b created":                func(q *Query) { q.Name = "b" },
		"20m b created; 10m c BackOff": func(q *Query) { q.Since, q.Until = q.Until.Add(-30*time.Minute), q.Until.Add(-10*time.Minute) },
		"30m a created; 20m b created": func(q *Query) { q.Kinds, q.EventKinds = []string{"ConfigMap"}, nil },
		"30m a created; 10m c BackOff": func(q *Query) {
			q.Selects, q.SelectsUnseen = func(e *cache.Entry) bool { return e.Labels().Has("app") }, func(string) bool { return false }
		},
	} {
		q := lastHours()
		narrow(q)
		check(t, q, map[string]story{"narrowed": {objects, want}})
	}
	full := errors.New("full")
	if err := Changes(t.Context(), snapshottest.New(t, "m1", nil, objects...), lastHours(), func(searchv1alpha1.Change) error { return full }); !errors.Is(err, full) {
		t.Errorf("got %v", err)
	}
}

func TestOneChangeInTwoClustersHasOneGroupAndTwoIDs(t *testing.T) {
	last := func(cluster string, objects ...string) searchv1alpha1.Change {
		changes := changesIn(t, cluster, lastHours(), objects...)
		return changes[len(changes)-1]
	}
	rollout := func(cluster, from, to, written string) searchv1alpha1.Change {
		return last(cluster, web("Deployment", to), set(from, "4", "20h", written), set(to, "5", "60m", written))
	}
	one := rollout("m1", "a", "c", "60m")
	if later := rollout("m1", "a", "c", "1m"); later.ID != one.ID {
		t.Errorf("scaling changed the ID from %s to %s", one.ID, later.ID)
	}
	if same, other := rollout("m2", "b", "c", "60m"), rollout("m2", "a", "d", "60m"); same.Group != one.Group || same.ID == one.ID || other.Group == one.Group {
		t.Errorf("got %+v, %+v and %+v", one, same, other)
	}
	crash := func(pod string) string {
		return last("m1", event("e", "Pod/"+pod, "Warning", "BackOff", "5m", "5m")).Group
	}
	if crash("web-5f7-x2x9z") != crash("web-5f7-bq4kd") || crash("web-5f7-x2x9z") == crash("api-5f7-x2x9z") {
		t.Error("pods are not grouped by their workload")
	}
}

func TestNoValueOfASecretIsRepeated(t *testing.T) {
	const manifest = `"kind: Secret\ndata: {key: hunter2}"`
	changes := changesIn(t, "m1", lastHours(), web("Deployment", "b"), set("a", "1", "24h", "24h"),
		strings.Replace(set("b", "2", "60m", "60m"), "image: b", "image: a, args: ["+manifest+"]", 1),
		strings.Replace(event("e", "Pod/a", "Warning", "Failed", "5m", "5m"), "text", manifest, 1))
	if len(changes) != 2 || !changes[0].Fields[0].Hidden || strings.Contains(describe(changes[0])+changes[1].Message, "hunter2") {
		t.Errorf("got %+v", changes)
	}
}

func TestLatestLooksAtAWorkloadAndItsConfigMaps(t *testing.T) {
	for want, more := range map[string][]string{
		"60m web a>b": {
			"v1 ConfigMap ns/unused @{" + managed(wrote("kubectl-edit", "5m", ownsData)) + "}@",
			"v1 ConfigMap ns/settings @{" + managed(wrote("helm", "60m", ownsMoreData), wrote("cainjector", "5m", ownsData)) + "}@",
		},
		"5m settings kubectl-edit": {"v1 ConfigMap ns/settings @{" + managed(wrote("kubectl-edit", "5m", ownsData)) + "}@"},
	} {
		c := snapshottest.New(t, "m1", nil, append(more, web("Deployment", "b"), set("a", "1", "24h", "24h"), set("b", "2", "60m", "60m"))...)
		if got := Latest(c, c.Find(deployment, "ns", "web")); got == nil || describe(*got) != want {
			t.Errorf("got %+v, want %s", got, want)
		}
	}
	c := snapshottest.New(t, "m1", nil, "batch/v1 Job ns/run @{"+ownedBy("nightly")+"}@")
	if got := Latest(c, c.Find("Job.batch", "ns", "run")); got != nil {
		t.Errorf("a CronJob's run has %+v", got)
	}
}

func TestAWorkloadsConfigMapsAreFoundWhereverItNamesThem(t *testing.T) {
	const spec = `spec: {
		volumes: [{configMap: {name: a}}, {secret: {secretName: x}}, {projected: {sources: [{secret: {name: x}}, {configMap: {name: b}}]}}],
		containers: [{name: none}, {envFrom: [{configMapRef: {name: c}}, {configMapRef: {name: a}}]}],
		initContainers: [{env: [{name: x, value: x}, {valueFrom: {configMapKeyRef: {name: d}}}]}], ephemeralContainers: [{envFrom: [{configMapRef: {name: e}}]}]}`
	c := snapshottest.New(t, "m1", nil, "v1 Pod ns/a "+spec, "apps/v1 Deployment ns/a spec: {template: {"+spec+"}}", "batch/v1 CronJob ns/a spec: {jobTemplate: {spec: {template: {"+spec+"}}}}")
	for _, kind := range c.Kinds() {
		if got := snapshot.Open(c.Find(kind, "ns", "a")).Uses("ConfigMap"); strings.Join(got, "") != "abcde" {
			t.Errorf("%s: got %q", kind, got)
		}
	}
}
