package drift

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestOnlyWhatWasAskedForDiffers(t *testing.T) {
	pod, service := schema.GroupVersionKind{Version: "v1", Kind: "Pod"}, schema.GroupVersionKind{Version: "v1", Kind: "Service"}
	custom := schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Pod"}
	memory := func(size string) string {
		return `{"spec":{"containers":[{"name":"a","resources":{"limits":{"memory":"` + size + `"}}}]}}`
	}
	configMap := schema.GroupVersionKind{Version: "v1", Kind: "ConfigMap"}
	ca := func(name, text string) string {
		return `{"metadata":{"name":"` + name + `"},"data":{"ca.crt":"` + text + `"}}`
	}
	nested := func(depth int, text string) string {
		return strings.Repeat(`{"a":`, depth) + text + strings.Repeat("}", depth)
	}
	for name, c := range map[string]struct {
		kind                schema.GroupVersionKind
		field, ignore, a, b string
		want                string
	}{
		"order of keyed items":  {kind: pod, a: `{"spec":{"containers":[{"name":"a"},{"name":"b"}]}}`, b: `{"spec":{"containers":[{"name":"b"},{"name":"a"}]}}`},
		"an extra item":         {kind: pod, a: `{"spec":{"containers":[{"name":"a"},{"name":"b"}]}}`, b: `{"spec":{"containers":[{"name":"a"}]}}`, want: `spec.containers[name=b] {"name":"b"} null`},
		"order of arguments":    {kind: custom, a: `{"args":["a","b"]}`, b: `{"args":["b","a"]}`, want: `args ["a","b"] ["b","a"]`},
		"equal quantities":      {kind: pod, a: memory("1Gi"), b: memory("1073741824")},
		"in a custom resource":  {kind: custom, a: memory("1Gi"), b: memory("1024Mi")},
		"unequal quantities":    {kind: pod, a: memory("1Gi"), b: memory("1G"), want: `spec.containers[name=a].resources.limits.memory "1Gi" "1G"`},
		"a label is text":       {kind: pod, a: `{"metadata":{"labels":{"a.b/c":"1"}}}`, b: `{"metadata":{"labels":{"a.b/c":"1.0"}}}`, want: `metadata.labels[a.b/c] "1" "1.0"`},
		"empty is not unset":    {kind: custom, a: `{"spec":{"selector":{}}}`, b: `{"status":1}`, want: `spec.selector {} null`},
		"allocated":             {kind: service, a: `{"spec":{"clusterIP":"a","ports":[{"port":1,"nodePort":2}]},"status":1}`, b: `{"spec":{"clusterIP":"b","ports":[{"port":1,"nodePort":3}]}}`},
		"headless":              {kind: service, a: `{"spec":{"clusterIP":"None"}}`, b: `{"spec":{"clusterIP":"b"}}`, want: `spec.clusterIP "None" null`},
		"a field that is named": {kind: pod, field: "status.phase", a: `{"spec":{"a":1},"status":{"phase":"A"}}`, b: `{"status":{"phase":"B"}}`, want: `status.phase "A" "B"`},
		"a cluster's own CA":    {kind: configMap, a: ca("kube-root-ca.crt", "a"), b: ca("kube-root-ca.crt", "b")},
		"that CA, if named":     {kind: configMap, field: "data[ca.crt]", a: ca("kube-root-ca.crt", "a"), b: ca("kube-root-ca.crt", "b"), want: `data[ca.crt] "a" "b"`},
		"another CA":            {kind: configMap, a: ca("ours", "a"), b: ca("ours", "b"), want: `data[ca.crt] "a" "b"`},
		"deep and equal":        {kind: custom, a: nested(5000, "1"), b: nested(5000, "1")},
		"deep is one value":     {kind: custom, a: nested(maxDepth+1, "1"), b: nested(maxDepth+1, "2"), want: strings.Repeat("a.", maxDepth-1) + `a {"a":1} {"a":2}`},
		"a field to ignore":     {kind: pod, ignore: "spec.containers[*].resources", a: memory("1"), b: memory("2")},
	} {
		paths := func(text string) []Path {
			if path, err := ParsePath(text); err == nil {
				return []Path{path}
			}
			return nil
		}
		variants := NewComparer(c.kind, paths(c.field), paths(c.ignore)).Variants([]Copy{{"m1", c.a}, {"m2", c.b}}, "")
		var got []string
		for _, f := range Fields(variants) {
			got = append(got, fmt.Sprintf("%s %s %s", f.Path, f.Values[0].Raw, f.Values[1].Raw))
		}
		if strings.Join(got, "; ") != c.want || (len(variants) == 1) != (c.want == "") {
			t.Errorf("%s: %d variants differ in %q, want %q", name, len(variants), got, c.want)
		}
	}
}
