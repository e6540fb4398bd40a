package change

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"
)

func decodeYAML(t *testing.T, text string) (object map[string]any) {
	t.Helper()
	json, err := yaml.YAMLToJSON([]byte(text))
	if err == nil {
		err = utiljson.Unmarshal(json, &object)
	}
	if err != nil {
		t.Fatal(err)
	}
	return object
}

func TestUndoPutsBackOnlyWhatStillHasTheChangedValue(t *testing.T) {
	for name, c := range map[string]struct{ before, after, live, want, left string }{
		"a rival's other field":        {`{data: {a: "1", b: "1"}}`, `{data: {a: "2", b: "1"}}`, `{data: {a: "2", b: "9"}}`, `{data: {a: "1", b: "9"}}`, "[]"},
		"a rival's same field":         {`{data: {a: "1", b: "1"}}`, `{data: {a: "2", b: "2"}}`, `{data: {a: "9", b: "2"}}`, `{data: {a: "9", b: "1"}}`, "[data.a]"},
		"already undone":               {`{data: {a: "1"}}`, `{data: {a: "2"}}`, `{data: {a: "1"}}`, `{data: {a: "1"}}`, "[]"},
		"a map's first key":            {`{metadata: {}}`, `{metadata: {labels: {a: x}}}`, `{metadata: {labels: {a: x, b: z}}}`, `{metadata: {labels: {b: z}}}`, "[]"},
		"a map's last key":             {`{data: {"a]b": x}}`, `{}`, `{data: {c: z}}`, `{data: {"a]b": x, c: z}}`, "[]"},
		"a field that has gone":        {`{spec: {a: 1}}`, `{spec: {a: 2}}`, `{spec: {}}`, `{spec: {}}`, "[spec.a]"},
		"an item, in its old place":    {`{env: [{name: a}, {name: b}, {name: c}]}`, `{env: [{name: a}, {name: c}]}`, `{env: [{name: z}, {name: a}, {name: c}]}`, `{env: [{name: z}, {name: a}, {name: b}, {name: c}]}`, "[]"},
		"an added item that is edited": {`{env: [{name: a}]}`, `{env: [{name: a}, {name: b}]}`, `{env: [{name: a}, {name: b, value: x}]}`, `{env: [{name: a}, {name: b, value: x}]}`, "[env[name=b]]"},
		"items without keys":           {`{rules: [{a: 1}, {a: 2}]}`, `{rules: [{a: 2}, {a: 2}]}`, `{rules: [{a: 2}]}`, `{rules: [{a: 2}]}`, "[rules]"},
		"a reordering":                 {`{env: [{name: a}, {name: b}]}`, `{env: [{name: b}, {name: a}]}`, `{env: [{name: b}, {name: a}]}`, `{env: [{name: a}, {name: b}]}`, "[]"},
		"a large number":               {`{spec: {a: 1, n: 9007199254740993}}`, `{spec: {a: 2, n: 9007199254740993}}`, `{spec: {a: 2, n: 9007199254740993}}`, `{spec: {a: 1, n: 9007199254740993}}`, "[]"},
		"status and counters": {
			`{metadata: {generation: 1, annotations: {deployment.kubernetes.io/revision: "1"}}, spec: {a: 1}, status: {a: 1}}`,
			`{metadata: {generation: 2, annotations: {deployment.kubernetes.io/revision: "2"}}, spec: {a: 2}, status: {a: 2}}`,
			`{metadata: {generation: 2, annotations: {deployment.kubernetes.io/revision: "2"}}, spec: {a: 2}, status: {a: 2}}`,
			`{metadata: {generation: 2, annotations: {deployment.kubernetes.io/revision: "2"}}, spec: {a: 1}, status: {a: 2}}`, "[]",
		},
	} {
		got, left := Undo(decodeYAML(t, c.before), decodeYAML(t, c.after), decodeYAML(t, c.live))
		if JSON(got) != JSON(decodeYAML(t, c.want)) || fmt.Sprint(left) != c.left {
			t.Errorf("%s: got %s and left %v, want %s and %s", name, JSON(got), left, c.want, c.left)
		}
	}
}

// edited returns a copy of an object with a few random edits, to the keys and variables whose names start with a prefix.
func edited(random *rand.Rand, object map[string]any, prefix string) map[string]any {
	object = runtime.DeepCopyJSON(object)
	data, env := object["data"].(map[string]any), object["env"].([]any)
	for range 4 {
		name, value := fmt.Sprint(prefix, random.IntN(4)), fmt.Sprint(random.IntN(3))
		at := slices.IndexFunc(env, func(item any) bool { return item.(map[string]any)["name"] == name })
		switch choice := random.IntN(4); {
		case choice == 0:
			data[name] = value
		case choice == 1:
			delete(data, name)
		case at < 0:
			env = slices.Insert(env, random.IntN(len(env)+1), any(map[string]any{"name": name, "value": value}))
		case choice == 2:
			env[at].(map[string]any)["value"] = value
		default:
			// Its name is not used again, since that would be a reordering, which is undone only as a whole.
			env, prefix = slices.Delete(env, at, at+1), prefix+"x"
		}
	}
	object["env"] = env
	return object
}

func TestUndoTakesBackOneChangeAndNoneOfARivals(t *testing.T) {
	random := rand.New(rand.NewPCG(22, 1))
	only := func(prefix string, object map[string]any) string {
		kept := map[string]any{}
		for key, value := range object["data"].(map[string]any) {
			if key[:1] == prefix {
				kept[key] = value
			}
		}
		kept["env"] = slices.DeleteFunc(slices.Clone(object["env"].([]any)), func(item any) bool { return item.(map[string]any)["name"].(string)[:1] != prefix })
		return JSON(kept)
	}
	for round := range 2000 {
		before := edited(random, edited(random, decodeYAML(t, `{data: {}, env: []}`), "a"), "b")
		after := edited(random, before, "a")
		live := edited(random, after, "b")
		got, left := Undo(before, after, live)
		if only("a", got) != only("a", before) || only("b", got) != only("b", live) || len(left) > 0 {
			t.Fatalf("round %d: undoing %s → %s in %s gives %s, and leaves %v", round, JSON(before), JSON(after), JSON(live), JSON(got), left)
		}
	}
}

func TestWhatAClusterAllocatedGoesUnlessSomebodyChoseIt(t *testing.T) {
	for name, c := range map[string]struct{ object, want string }{
		"a Service": {
			`{apiVersion: v1, kind: Service, metadata: {name: a, uid: u, resourceVersion: "7", annotations: {fleetlens.io/cluster: m1, argocd.argoproj.io/tracking-id: shop},
			  managedFields: [{manager: argocd-controller, fieldsV1: {"f:metadata": {"f:annotations": {"f:argocd.argoproj.io/tracking-id": {}}},
			    "f:spec": {"f:ports": {'k:{"port":80,"protocol":"TCP"}': {"f:nodePort": {}}, 'k:{"port":81,"protocol":"TCP"}': {"f:port": {}}}}}}]},
			  spec: {clusterIP: 10.0.0.1, clusterIPs: [10.0.0.1], ports: [{port: 80, nodePort: 30080}, {port: 81, nodePort: 31234}]}, status: {}}`,
			`{apiVersion: v1, kind: Service, metadata: {name: a, annotations: {argocd.argoproj.io/tracking-id: shop}}, spec: {ports: [{port: 80, nodePort: 30080}, {port: 81}]}}`,
		},
		"a headless Service": {`{apiVersion: v1, kind: Service, spec: {clusterIP: None}}`, `{apiVersion: v1, kind: Service, spec: {clusterIP: None}}`},
		"a bound claim": {
			`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: a, annotations: {pv.kubernetes.io/bind-completed: "yes"},
			  managedFields: [{manager: kube-controller-manager, fieldsV1: {"f:spec": {"f:volumeName": {}}}}]}, spec: {volumeName: pv-1, volumeMode: Block}}`,
			`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: a}, spec: {volumeMode: Block}}`,
		},
		"a pod": {
			`{apiVersion: v1, kind: Pod, spec: {nodeName: n1, volumes: [{name: kube-api-access-x}, {name: tmp, emptyDir: {}}],
			  containers: [{name: a, resources: {}, volumeMounts: [{name: kube-api-access-x, mountPath: /var/run/secrets/kubernetes.io/serviceaccount}]}]}}`,
			`{apiVersion: v1, kind: Pod, spec: {volumes: [{name: tmp, emptyDir: {}}], containers: [{name: a, resources: {}}]}}`,
		},
	} {
		decode := func(text string) map[string]any { return decodeYAML(t, strings.ReplaceAll(text, "\t", " ")) }
		if got, want := JSON(WithoutAllocated(decode(c.object))), JSON(decode(c.want)); got != want {
			t.Errorf("%s:\ngot  %s\nwant %s", name, got, want)
		}
	}
}
