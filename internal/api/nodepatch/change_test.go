package nodepatch

import (
	"encoding/json"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/yaml"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

var (
	testKeys    = []string{"a.io/x", "a.io/y", "b.io/x"}
	testEffects = []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute}
)

// facts flattens a node into one entry for each thing that a patch can name, and one for the rest.
func facts(node *corev1.Node) map[string]string {
	flat := map[string]string{"rest": node.Spec.PodCIDR}
	for key, value := range node.Labels {
		flat["label "+key] = value
	}
	for key, value := range node.Annotations {
		flat["annotation "+key] = value
	}
	for _, taint := range node.Spec.Taints {
		flat["taint "+taint.Key+" "+string(taint.Effect)] += taint.Value + ";"
	}
	for name, amount := range node.Status.Capacity {
		flat["capacity "+string(name)] = amount.String()
	}
	if node.Spec.Unschedulable {
		flat["cordoned"] = "yes"
	}
	return flat
}

// randomSpec returns a patch, and applies it to facts in the plainest way.
func randomSpec(rng *rand.Rand, want map[string]string) *searchv1alpha1.NodePatchSpec {
	spec := &searchv1alpha1.NodePatchSpec{Labels: map[string]string{}, Annotations: map[string]string{}, Capacity: map[string]intstr.IntOrString{}}
	maybe := func(fact, key string, set func(key, value string)) {
		switch value := []string{"1", "2"}[rng.IntN(2)]; rng.IntN(4) {
		case 0:
			set(key, value)
			if want[fact] = value; strings.HasPrefix(fact, "taint") {
				want[fact] += ";"
			}
		case 1:
			set("-"+key, "")
			delete(want, fact)
		}
	}
	for _, key := range testKeys {
		maybe("label "+key, key, func(key, value string) { spec.Labels[key] = value })
		maybe("annotation "+key, key, func(key, value string) { spec.Annotations[key] = value })
		maybe("capacity "+key, key, func(key, value string) { spec.Capacity[key] = intstr.FromString(value) })
		if rng.IntN(6) == 0 {
			spec.Taints = append(spec.Taints, searchv1alpha1.NodeTaint{Key: "-" + key})
			maps.DeleteFunc(want, func(fact, _ string) bool { return strings.HasPrefix(fact, "taint "+key) })
			continue
		}
		for _, effect := range testEffects {
			maybe("taint "+key+" "+string(effect), key, func(key, value string) {
				spec.Taints = append(spec.Taints, searchv1alpha1.NodeTaint{Key: key, Value: value, Effect: effect})
			})
		}
	}
	if spec.Unschedulable = new(rng.IntN(2) == 0); *spec.Unschedulable {
		want["cordoned"] = "yes"
	} else {
		delete(want, "cordoned")
	}
	return spec
}

func patched(t *testing.T, node *corev1.Node, spec *searchv1alpha1.NodePatchSpec) *corev1.Node {
	t.Helper()
	document, _ := json.Marshal(node)
	for _, patch := range []object{mainPatch(node, spec), statusPatch(node, spec)} {
		text, _ := json.Marshal(patch)
		var err error
		if document, err = jsonpatch.MergePatch(document, text); err != nil {
			t.Fatal(err)
		}
	}
	after := &corev1.Node{}
	if err := json.Unmarshal(document, after); err != nil {
		t.Fatal(err)
	}
	return after
}

func TestAPatchChangesOnlyWhatItNamesAndTwiceEqualsOnce(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	node := &corev1.Node{Spec: corev1.NodeSpec{PodCIDR: "192.0.2.0/24"}}
	for range 1000 {
		want, original := facts(node), node.DeepCopy()
		spec := randomSpec(rng, want)
		if spec.NodeSelector = new(metav1.LabelSelector); len(validate(spec)) > 0 {
			t.Fatal(validate(spec))
		}
		after := patched(t, node, spec)
		if !maps.Equal(facts(after), want) || !equality.Semantic.DeepEqual(node, original) {
			t.Fatalf("%+v makes %v of %v, want %v", spec, facts(after), facts(original), want)
		}
		if len(mainPatch(after, spec))+len(statusPatch(after, spec)) > 0 {
			t.Fatalf("%+v has more to do the second time: %v, %v", spec, mainPatch(after, spec), statusPatch(after, spec))
		}
		node = after
	}
}

func TestABadPatchIsRefusedWithItsCause(t *testing.T) {
	for text, want := range map[string]string{
		`{labels: {a: b}}`:   "there is no target",
		`{nodeSelector: {}}`: "there is no change",
		`{nodeSelector: {}, capacity: {a.io/x: "1e-999999999"}}`:                        "spec.capacity[a.io/x]",
		`{nodes: [{cluster: m1, name: ../pods}], labels: {a: b}}`:                       "spec.nodes[0].name",
		`{nodes: [{cluster: m1, name: n1}, {cluster: m1, name: n1}], labels: {a: b}}`:   "Duplicate",
		`{nodeSelector: {}, labels: {"": b}}`:                                           "non-empty",
		`{nodeSelector: {}, labels: {"-": ""}}`:                                         "non-empty",
		`{nodeSelector: {}, labels: {a: b, -a: ""}}`:                                    "both set and removed",
		`{nodeSelector: {}, labels: {a: "b c"}}`:                                        "spec.labels[a]",
		`{nodeSelector: {}, annotations: {fleetlens.io/cluster: m1}}`:                   "the fleet sets this key",
		`{nodeSelector: {}, taints: [{key: a}]}`:                                        "spec.taints[0].effect",
		`{nodeSelector: {}, taints: [{key: a, effect: NoExecute}, {key: -a}]}`:          "the same taint",
		`{nodeSelector: {}, capacity: {cpu: 4}}`:                                        "extended resource",
		`{nodeSelector: {}, capacity: {a.io/x: 500m}}`:                                  "whole number",
		`{nodeSelector: {}, unschedulable: false, maxNodes: -1}`:                        "spec.maxNodes",
		`{nodeSelector: {matchExpressions: [{key: a, operator: Has}]}, labels: {a: b}}`: "spec.nodeSelector",
	} {
		var spec searchv1alpha1.NodePatchSpec
		if err := yaml.UnmarshalStrict([]byte(text), &spec); err != nil {
			t.Fatal(err)
		}
		if err := validate(&spec).ToAggregate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gets %v, want %q", text, err, want)
		}
	}
}
