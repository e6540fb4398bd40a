package change

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// object returns the JSON of some fields in YAML's flow style, in which T1 to T9 are times. "-" is no object.
func object(t *testing.T, fields string) string {
	t.Helper()
	if fields == "-" {
		return ""
	}
	for i := 1; i <= 9; i++ {
		fields = strings.ReplaceAll(fields, fmt.Sprint("T", i), fmt.Sprintf(`"2026-01-10t12:00:0%dZ"`, i))
	}
	json, err := yaml.YAMLToJSON([]byte("{" + strings.ReplaceAll(fields, "10t12", "10T12") + "}"))
	if err != nil {
		t.Fatalf("%s: %v", fields, err)
	}
	return string(json)
}

func describe(fields []searchv1alpha1.ChangedField) string {
	var lines []string
	for _, f := range fields {
		line := fmt.Sprintf("%s %s>%s", f.Path, f.Before.Raw, f.After.Raw)
		if f.Hidden {
			line += " hidden"
		}
		lines = append(lines, strings.ReplaceAll(line, `"`, ""))
	}
	return strings.Join(lines, "; ")
}

func TestFields(t *testing.T) {
	for name, c := range map[string]struct{ before, after, want string }{
		"set, changed and removed": {"spec: {a: 1, b: 2}", "spec: {b: 3, c: 4}", "spec.b 2>3; spec.c >4; spec.a 1>"},
		"null is not set":          {"spec: {a: null}", "spec: {}", ""},
		"the server's counters": {
			"metadata: {resourceVersion: '1', generation: 1, managedFields: [a], annotations: {deprecated.daemonset.template.generation: '1'}}",
			"metadata: {resourceVersion: '2', generation: 2, managedFields: [b], annotations: {deprecated.daemonset.template.generation: '2'}}", "",
		},
		"a first label":       {"metadata: {}", "metadata: {labels: {a.io/b: c}}", "metadata.labels[a.io/b] >c"},
		"an empty object":     {"spec: {}", "spec: {emptyDir: {}}", "spec.emptyDir >{}"},
		"another type":        {"spec: {a: {b: 1}}", "spec: {a: [1]}", "spec.a {b:1}>[1]"},
		"items by name":       {"c: [{name: a, v: 1}]", "c: [{name: b}, {name: a, v: 2}]", "c[name=b] >{name:b}; c[name=a].v 1>2"},
		"items by their key":  {"ports: [{port: 80, to: 1}]", "ports: [{port: 80, to: 2}]", "ports[port=80].to 1>2"},
		"a key that is twice": {"ports: [{port: 53, name: a}, {port: 53, name: b}]", "ports: [{port: 53, name: a}]", "ports[name=b] {name:b,port:53}>"},
		"items by place":      {"rules: [{a: 1}, {a: 2}]", "rules: [{a: 1}, {a: 3}]", "rules[1].a 2>3"},
		"a list of words":     {"args: [a, b]", "args: [a, c]", "args [a,b]>[a,c]"},
		"a spec's order":      {"env: [{name: a}, {name: b}]", "env: [{name: b}, {name: a}]", "env [{name:a},{name:b}]>[{name:b},{name:a}]"},
		"a status's order":    {"status: {conditions: [{type: a}, {type: b}]}", "status: {conditions: [{type: b}, {type: a}]}", ""},
	} {
		if got := describe(Export(Fields(object(t, c.before), object(t, c.after)))); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAVeryDeepFieldIsOneValue(t *testing.T) {
	nested := func(value string) string { return strings.Repeat(`{"a":`, 100) + value + strings.Repeat("}", 100) }
	if fields := Fields(nested("1"), nested("2")); len(fields) != 1 || len(fields[0].Path) != maxDepth {
		t.Errorf("got %v", fields)
	}
}

// entry returns an entry of managed fields. A manager is followed by its subresource, if it has one.
func entry(manager, at, owned string) string {
	name, subresource, _ := strings.Cut(manager, "/")
	text := fmt.Sprintf("manager: %s, fieldsV1: {%s}", name, owned)
	if at != "" {
		text += ", time: " + at
	}
	if subresource != "" {
		text += ", subresource: " + subresource
	}
	return "{" + text + "}"
}

func managed(more string, entries ...string) string {
	return "metadata: {managedFields: [" + strings.Join(entries, ", ") + "], " + more + "}, "
}

func TestJudge(t *testing.T) {
	const (
		controller = "kube-controller-manager"
		owned      = "ownerReferences: [{uid: x, controller: true}]"
		a, b, ab   = `"f:spec": {"f:a": {}}`, `"f:spec": {"f:b": {}}`, `"f:spec": {"f:a": {}, "f:b": {}}`
		note       = `"f:metadata": {"f:annotations": {"f:note": {}}}`
		data       = `"f:data": {"f:a": {}, "f:end": {}}`
		status     = `"f:status": {}`
	)
	by := func(manager, at, owned string) string { return managed("", entry(manager, at, owned)) }
	for name, c := range map[string]struct{ kind, before, after, want string }{
		"a person creates":      {"ConfigMap", "-", by("kubectl-create", "T1", a), "notable kubectl-create:"},
		"a controller creates":  {"Pod", "-", managed(owned, entry(controller, "T1", a)), "routine kube-controller-manager:"},
		"an operator creates":   {"Service", "-", managed(owned, entry("manager", "T1", a)), "routine manager:"},
		"a node joins":          {"Node", "-", by("kubelet", "T1", a), "notable kubelet:"},
		"an Event":              {"Event", "-", by("manager", "T1", a), "routine manager:"},
		"an owned pod goes":     {"Pod", managed(owned), "-", "routine :"},
		"a controller's goes":   {"Endpoints", by(controller, "T1", a), "-", "routine :"},
		"an upgraded one goes":  {"PersistentVolumeClaim", managed("", entry(controller, "T1", a), entry("helm", "T2", ab)), "-", "notable :"},
		"only the version":      {"Pod", "metadata: {resourceVersion: '1'}", "metadata: {resourceVersion: '2'}", "noise"},
		"a heartbeat":           {"Node", "status: {conditions: [{type: Ready, at: T1}]}", "status: {conditions: [{type: Ready, at: T2}]}", "noise"},
		"a heartbeat in a text": {"ConfigMap", `data: {a: 'seen T1'}`, `data: {a: 'seen T2'}`, "noise"},
		"a status with a time":  {"Pod", "status: {a: 1, at: T1}", by("kubelet/status", "T2", status) + "status: {a: 2, at: T2}", "routine kubelet: status.a"},
		"a restart":             {"Deployment.apps", "spec: {a: T1}", by("kubectl-rollout", "T2", a) + "spec: {a: T2}", "notable kubectl-rollout: spec.a"},
		"a person sets a time":  {"ConfigMap", "data: {end: T1}", by("kubectl-edit", "T2", data) + "data: {end: T2}", "notable kubectl-edit: data.end"},
		"and something else":    {"ConfigMap", "data: {a: x, end: T1}", by("helm", "T2", data) + "data: {a: z, end: T2}", "notable helm: data.a data.end"},
		"an apply's copy": {
			"Service", "spec: {a: 1}", managed("annotations: {kubectl.kubernetes.io/last-applied-configuration: x}", entry("kubectl", "T2", a)) + "spec: {a: 2}", "notable kubectl: spec.a",
		},
		"an autoscaler":          {"Deployment.apps", "spec: {a: 1}", by(controller+"/scale", "", a) + "spec: {a: 2}", "routine kube-controller-manager: spec.a"},
		"a person scales again":  {"Deployment.apps", by("kubectl/scale", "", a) + "spec: {a: 1}", by("kubectl/scale", "", a) + "spec: {a: 2}", "notable kubectl: spec.a"},
		"twice in one second":    {"Service", by("helm", "T1", a) + "spec: {a: 1}", by("helm", "T1", a) + "spec: {a: 2}", "notable helm: spec.a"},
		"a person, on an owned":  {"Pod", managed(owned) + "spec: {a: 1}", managed(owned, entry("kubectl-edit", "T2", a)) + "spec: {a: 2}", "notable kubectl-edit: spec.a"},
		"an operator, on its":    {"Pod", managed(owned) + "spec: {a: 1}", managed(owned, entry("ocelot", "T2", a)) + "spec: {a: 2}", "routine ocelot: spec.a"},
		"a finalizer":            {"Service", managed(""), managed("finalizers: [a]", entry("manager", "T2", "")), "routine manager: metadata.finalizers"},
		"a removal with a write": {"Service", by("helm", "T1", ab) + "spec: {a: 1, b: 1}", by("helm", "T2", a) + "spec: {a: 1}", "notable helm: spec.b"},
		"a removal by anybody":   {"Service", by("helm", "T1", ab) + "spec: {a: 1, b: 1}", by("helm", "T1", a) + "spec: {a: 1}", "notable : spec.b"},
		"a controller's removal": {"Node", managed("annotations: {note: x}", entry(controller, "T1", note)), managed(""), "routine : metadata.annotations.note"},
		"a new node is ready":    {"Node", "spec: {taints: [{key: node.kubernetes.io/not-ready}]}", "spec: {}", "routine : spec.taints"},
		"a person's taint goes":  {"Node", "spec: {taints: [{key: gpu}]}", "spec: {}", "notable : spec.taints"},
		"two owners": {
			"Service", managed("", entry("argocd", "T1", a), entry("helm", "T1", a)) + "spec: {a: 1}",
			managed("", entry("argocd", "T1", a), entry("helm", "T2", a)) + "spec: {a: 2}", "notable helm: spec.a",
		},
		"admission sets another's field": {
			"Service", by("helm", "T1", a) + "spec: {a: 1}", managed("", entry("helm", "T1", a), entry("kubectl-set", "T2", b)) + "spec: {a: 2, b: 1}", "notable kubectl-set: spec.a spec.b",
		},
		"a rollout in a gap, and its controller's answer": {
			"Deployment.apps", managed("annotations: {note: '1'}") + "spec: {a: 1}",
			managed("annotations: {note: '2'}", entry(controller+"/status", "T3", note), entry("helm", "T2", a)) + "spec: {a: 2}", "notable helm: metadata.annotations.note spec.a",
		},
	} {
		state := func(fields string) string {
			if fields != "-" && !strings.HasPrefix(fields, "metadata") {
				fields = "metadata: {}, " + fields
			}
			return object(t, fields)
		}
		v := Judge(States{Kind: c.kind, Before: state(c.before), After: state(c.after)})
		got := map[bool]string{true: "notable ", false: "routine "}[v.IsNotable] + v.Manager + ":"
		for _, f := range v.Fields {
			got += " " + f.Path
		}
		if v.IsNoise {
			got = "noise"
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestOnlyAChangeOfHealthIsNotableInAStatus(t *testing.T) {
	states := []string{`status: "True"`, "status: Unknown", `status: "False"`, `status: "True"`}
	var got []string
	s := States{Kind: "Node"}
	for i, state := range states {
		s.Before, s.After = s.After, object(t, "status: {conditions: [{type: Ready, "+state+"}]}")
		if i > 0 {
			v := Judge(s)
			s.Trouble, got = v.Trouble, append(got, fmt.Sprint(v.Health, " ", v.IsNotable))
		}
	}
	if want := []string{"NotReady true", " false", "Recovered true"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestFieldsPastTheLimitAreCounted(t *testing.T) {
	var keys []string
	for i := range maxFields + 7 {
		keys = append(keys, fmt.Sprintf("k%d: v", i))
	}
	if v := Judge(States{Kind: "ConfigMap", Before: "{}", After: object(t, "data: {"+strings.Join(keys, ", ")+"}")}); len(v.Fields) != maxFields || v.MoreFields != 7 {
		t.Errorf("got %d fields and %d more", len(v.Fields), v.MoreFields)
	}
}

func TestScrubLeavesNoValueOfASecret(t *testing.T) {
	for name, c := range map[string]struct{ kind, object, kept string }{
		"a Secret":           {"Secret", "data: {key: hunter2}, stringData: {b: hunter2}", `"key"`},
		"its copies":         {"Secret", "metadata: {annotations: {any: hunter2, meta.helm.sh/release-name: web}}", `"web"`},
		"a recorded command": {"Secret", "metadata: {annotations: {kubernetes.io/change-cause: kubectl patch -p hunter2}}", "change-cause"},
		"a Helm release":     {"ConfigMap", "metadata: {labels: {owner: helm}}, data: {release: hunter2}", `"release"`},
		"one in a list":      {"Work.example.com", "metadata: {annotations: {zipped: hunter2}}, spec: {items: [{kind: Secret, data: {key: hunter2}}, {kind: ConfigMap, data: {a: plain}}]}", "plain"},
		"one in YAML":        {"ConfigMap", `data: {a: plain, b: "kind: Secret\nstringData:\n  key: hunter2"}`, "plain"},
		"one in JSON":        {"ConfigMap", `data: {a: plain, b: '{"data":{"key":"hunter2"},"kind":"Secret"}'}`, "plain"},
		"YAML in JSON":       {"ConfigMap", `data: {a: plain, b: '{"text":"kind: Secret\ndata:\n  key: hunter2"}'}`, "plain"},
		"kubectl's error":    {"Event", `b: plain, message: 'error when applying patch: {"data":{"key":"hunter2"}} to: GroupVersionKind: "/v1, Kind=Secret"'`, "plain"},
		"Helm's error":       {"Event", `b: plain, message: 'cannot patch "db" with kind Secret: Invalid value: "{\"data\":{\"key\":\"hunter2\"}}"'`, "plain"},
		"one very deep":      {"Work.example.com", "b: plain, a: " + strings.Repeat("[", 50) + "{kind: Secret, data: {key: hunter2}}" + strings.Repeat("]", 50), "plain"},
	} {
		got, hasHidden := Scrub(c.kind, object(t, c.object))
		if !hasHidden || strings.Contains(got, "hunter2") || !strings.Contains(got, c.kept) {
			t.Errorf("%s: got %s, %v", name, got, hasHidden)
		}
		if again, _ := Scrub(c.kind, got); again != got {
			t.Errorf("%s: %s is scrubbed again to %s", name, got, again)
		}
	}
}

func TestScrubLeavesWhatOnlyNamesASecret(t *testing.T) {
	for _, fields := range []string{
		"metadata: {annotations: {a: b}}, spec: {ref: {kind: Secret, name: tls}}", "kind: ExternalSecret, data: {a: b}", "kind: SecretStore, data: {a: b}",
		`data: {a: "kind: Secret\nmetadata: {}"}`,
	} {
		if got, hasHidden := Scrub("ConfigMap", object(t, fields)); hasHidden || got != object(t, fields) {
			t.Errorf("%s became %s", fields, got)
		}
	}
}

func TestASecretsChangeNamesKeysAndNoValues(t *testing.T) {
	before, after := object(t, "data: {same: a, turned: b, was: c}"), object(t, "data: {new: d, same: a, turned: e}")
	s := States{Kind: "Secret", HiddenFields: Fields(before, after)}
	s.Before, _ = Scrub(s.Kind, before)
	s.After, _ = Scrub(s.Kind, after)
	const want = "data.new >(hidden) hidden; data.was (hidden)> hidden; data.turned (hidden)>(hidden) hidden"
	for _, fields := range [][]searchv1alpha1.ChangedField{Judge(s).Fields, Export(ScrubbedFields(s.Kind, before, after))} {
		if got := describe(fields); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAnAnnotationThatIsHiddenFromNowOnHasNotChanged(t *testing.T) {
	const metadata = "metadata: {annotations: {team: shop}}, "
	fields := ScrubbedFields("ConfigMap", object(t, metadata+"data: {a: plain}"), object(t, metadata+`data: {a: "kind: Secret\ndata: {}"}`))
	if got, want := describe(Export(fields)), "data.a plain>(hidden) hidden"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestGroup(t *testing.T) {
	group := func(cluster, name, health, workload, before, after string) string {
		return Group(&searchv1alpha1.Change{
			ObjectRef: searchv1alpha1.ObjectRef{Cluster: cluster, Kind: "Pod", Name: name}, Health: health, Fields: Export(Fields(object(t, before), object(t, after))),
		}, workload)
	}
	image := group("m1", "web", "", "", "image: a", "image: c")
	for name, c := range map[string]struct {
		a, b   string
		isSame bool
	}{
		"one image from two":  {image, group("m2", "web", "", "", "image: b", "image: c"), true},
		"two images":          {image, group("m2", "web", "", "", "image: a", "image: d"), false},
		"two objects":         {image, group("m1", "api", "", "", "image: a", "image: c"), false},
		"a restart":           {group("m1", "web", "", "", "", "at: T1"), group("m2", "web", "", "", "", "at: T2"), true},
		"a workload's pods":   {group("m1", "web-a", "Failed", "web-", "", ""), group("m2", "web-b", "Failed", "web-", "", ""), true},
		"their two troubles":  {group("m1", "web-a", "Failed", "web-", "", ""), group("m1", "web-b", "Evicted", "web-", "", ""), false},
		"a trouble's numbers": {group("m1", "web", "Down", "", "", "status: {a: 1}"), group("m2", "web", "Down", "", "", "status: {a: 2}"), true},
	} {
		if (c.a == c.b) != c.isSame {
			t.Errorf("%s: the groups are %s and %s", name, c.a, c.b)
		}
	}
}

func TestSchedulingAPodIsNobodysChange(t *testing.T) {
	for after, want := range map[string]bool{"spec: {nodeName: a}": false, "spec: {nodeName: a, activeDeadlineSeconds: 5}": true} {
		if v := Judge(States{Kind: "Pod", Before: object(t, "spec: {}"), After: object(t, after)}); v.IsNotable != want {
			t.Errorf("%s: notable is %t", after, v.IsNotable)
		}
	}
}
