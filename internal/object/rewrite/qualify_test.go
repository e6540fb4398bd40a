package rewrite

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"reflect"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/object/table"
)

func TestQualifyKeepsFollowUpRequestsInTheMember(t *testing.T) {
	for _, test := range []struct{ resource, object, want string }{
		{"pods", `{'metadata':{'name':'web','ownerReferences':[{'name':'rs'}]},'spec':{'nodeName':'n1'}}`,
			`{'metadata':{'name':'web@m1','ownerReferences':[{'name':'rs@m1'}],'labels':{'KEY':'m1'}},'spec':{'nodeName':'n1@m1'}}`},
		{"pods", `{'metadata':{'labels':{'KEY':'m2','a':'b'}},'spec':{'nodeName':''}}`, `{'metadata':{'labels':{'KEY':'m1','a':'b'}},'spec':{'nodeName':''}}`},
		{"deployments.apps", `{'spec':{'selector':{'matchExpressions':[]},'template':{'metadata':{}}}}`,
			`{'spec':{'selector':{'matchExpressions':[],'matchLabels':{'KEY':'m1'}},'template':{'metadata':{}}}}`},
		{"services", `{'spec':{'selector':{'app':'web'}}}`, `{'spec':{'selector':{'app':'web','KEY':'m1'}}}`},
		{"services", `{'spec':{'type':'ExternalName'}}`, `{'spec':{'type':'ExternalName'}}`},
		{"poddisruptionbudgets.policy", `{'spec':{'selector':null}}`, `{'spec':{'selector':null}}`},
		{"events", `{'involvedObject':{'name':'web'}}`, `{'involvedObject':{'name':'web@m1'}}`},
		{"widgets.example.com", `{'spec':{'selector':{},'nodeName':'n1'}}`, `{'spec':{'selector':{},'nodeName':'n1'}}`},
		{"configmaps", `{'metadata':{'labels':{},'annotations':{'APPLIED':'{\'metadata\':{\'name\':\'web\'}}'}}}`,
			`{'metadata':{'labels':{'KEY':'m1'},'annotations':{'APPLIED':'{\'metadata\':{\'name\':\'web@m1\'}}'}}}`},
	} {
		if got := shapeFor(test.resource).Qualify(nil, []byte(short(test.object)), "m1"); string(got) != short(test.want) {
			t.Errorf("want %s\n got %s", short(test.want), got)
		}
	}
}

type object = map[string]any

// generator makes objects as a member might hold them.
type generator struct{ *rand.Rand }

func pick[T any](g generator, choices ...T) T { return choices[g.IntN(len(choices))] }

// anything is a value that the fleet must leave alone, however much it looks like its own.
func (g generator) anything(depth int) any {
	switch choice := g.IntN(4); {
	case choice == 0 && depth > 0:
		return []any{g.anything(depth - 1), g.anything(depth - 1)}
	case choice == 1 && depth > 0:
		return object{pick(g, "metadata", "name", "resourceVersion", clusterKey, `"<é>\`, ""): g.anything(depth - 1)}
	}
	return pick[any](g, nil, true, "", "web@m1", "a@m2-b", fleetVersion, "\x00\u2028😀\"\\", object{}, []any{},
		json.Number("9007199254740993"), json.Number("-9223372036854775808"), json.Number("123456789012345678901234567890"), json.Number("1.10e+400"))
}

// some keeps each field with a chance of two in three, and may add one that no Kubernetes has.
func (g generator) some(fields ...any) object {
	o := object{}
	for i := 0; i < len(fields); i += 2 {
		if g.IntN(3) > 0 {
			o[fields[i].(string)] = fields[i+1]
		}
	}
	if g.IntN(2) == 0 {
		o["unknown"] = g.anything(3)
	}
	return o
}

func (g generator) object(t *testing.T, name string) object {
	labels := func() object { return object{pick(g, "app", "example.com/a", "name"): pick(g, "web", "m1", "")} }
	podSpec := func() object {
		return g.some("nodeName", pick(g, "n1", ""), "containers", []any{g.some("name", "app", "image", "app@m1")})
	}
	record := encode(t, object{"metadata": object{"name": name, "resourceVersion": "7"}, "spec": podSpec()}, pick(g, "", "  "))
	annotations := pick(g, object{"owner": "ops@m2"}, object{corev1.LastAppliedConfigAnnotation: string(record)})
	metadata := g.some("labels", labels(), "annotations", annotations, "generateName", "web-", "namespace", "team",
		"ownerReferences", []any{g.some("name", "rs", "uid", "1"), g.some("name", "job")})
	metadata["name"], metadata["resourceVersion"] = name, memberVersion

	spec := podSpec()
	spec["selector"] = pick[any](g, labels(), object{"matchLabels": labels()}, object{"matchExpressions": []any{g.anything(1)}}, nil, "a=b")
	spec["template"], spec["scaleTargetRef"] = g.some("metadata", g.some("labels", labels()), "spec", podSpec()), g.some("name", "web")
	o := g.some("spec", spec, "status", g.anything(3), "involvedObject", g.some("name", "web", "resourceVersion", "7"))
	o["apiVersion"], o["kind"], o["metadata"] = "v1", "Thing", metadata
	return o
}

func encode(t *testing.T, value any, indent string) []byte {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(value); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func decode(t *testing.T, data []byte) (value any) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		t.Fatalf("%v: %s", err, data)
	}
	return value
}

func TestUndoingAReadGivesBackTheMembersObject(t *testing.T) {
	source := &cache.Source{Cluster: "m1", Layout: table.NewLayout(schema.GroupResource{}, nil, nil)}
	version, _ := strconv.ParseInt(fleetVersion, 10, 64)
	for seed := range uint64(3000) {
		g := generator{rand.New(rand.NewPCG(seed, 0))}
		resource, name := pick(g, "pods", "deployments.apps", "services", "events", "poddisruptionbudgets.policy", "cronjobs.batch",
			"horizontalpodautoscalers.autoscaling", "widgets.example.com", "rolebindings.rbac.authorization.k8s.io"), "web"
		if strings.HasPrefix(resource, "rolebindings") {
			name = pick(g, "ops@m1", "ops@m2", "ops@eu.example.com", `<a::"b">`)
		}
		shape, held := shapeFor(resource), g.object(t, name)
		stored := encode(t, held, pick(g, "", "\t"))
		entry, err := source.LiveEntry(stored, nil)
		if err != nil {
			t.Fatal(err)
		}
		read := entry.AppendJSON(nil, version)
		if g.IntN(4) > 0 {
			read = shape.Qualify(nil, read, "m1")
		}
		if g.IntN(2) == 0 { // most clients decode what they read
			read = encode(t, decode(t, read), "")
		}
		body, err := ParseBody(asJSON, read)
		if err != nil {
			t.Fatalf("seed %d: %v: %s", seed, err, read)
		}
		undone, err := body.Undo(shape, targetInM1(name))
		if err != nil || !reflect.DeepEqual(decode(t, undone), decode(t, stored)) {
			t.Fatalf("seed %d, %s: %v\n held %s read %s\n sent %s", seed, resource, err, encode(t, held, ""), read, undone)
		}
	}
}

func TestShortcutsQualifyAsAFullReadingDoes(t *testing.T) {
	for seed := range uint64(3000) {
		g := generator{rand.New(rand.NewPCG(seed, 1))}
		shape, held := shapeFor(pick(g, "pods", "pods", "deployments.apps", "services", "events", "widgets.example.com")), g.object(t, "web")
		spec, _ := held["spec"].(object)
		node, _ := spec["nodeName"].(string)
		if spec != nil && g.IntN(2) == 0 { // before or after the real one
			spec[pick(g, "csi", "nodeSelector")] = object{pick(g, "nodeName", "hostName", `a"nodeName`): pick(g, "n1", "n2")}
		}
		text := encode(t, held, pick(g, "", "", "\t"))
		want, _ := shape.qualify(nil, string(text), "m1", false)
		for _, got := range [][]byte{shape.Qualify(nil, text, "m1"), shape.QualifyOnNode([]byte(" "), text, "m1", node)} {
			if !reflect.DeepEqual(decode(t, got), decode(t, want)) {
				t.Fatalf("seed %d:\nwant %s\n got %s", seed, want, got)
			}
		}
	}
}
