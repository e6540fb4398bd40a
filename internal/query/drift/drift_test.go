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
	role, account := schema.GroupVersionKind{Group: "rbac.authorization.k8s.io", Version: "v1", Kind: "Role"}, schema.GroupVersionKind{Version: "v1", Kind: "ServiceAccount"}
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
		"order of keyed items":     {kind: pod, a: `{"spec":{"containers":[{"name":"a"},{"name":"b"}]}}`, b: `{"spec":{"containers":[{"name":"b"},{"name":"a"}]}}`},
		"an extra item":            {kind: pod, a: `{"spec":{"containers":[{"name":"a"},{"name":"b"}]}}`, b: `{"spec":{"containers":[{"name":"a"}]}}`, want: `spec.containers[name=b] {"name":"b"} null`},
		"order of arguments":       {kind: custom, a: `{"args":["a","b"]}`, b: `{"args":["b","a"]}`, want: `args ["a","b"] ["b","a"]`},
		"equal quantities":         {kind: pod, a: memory("1Gi"), b: memory("1073741824")},
		"in a custom resource":     {kind: custom, a: memory("1Gi"), b: memory("1024Mi")},
		"unequal quantities":       {kind: pod, a: memory("1Gi"), b: memory("1G"), want: `spec.containers[name=a].resources.limits.memory "1Gi" "1G"`},
		"a label is text":          {kind: pod, a: `{"metadata":{"labels":{"a.b/c":"1"}}}`, b: `{"metadata":{"labels":{"a.b/c":"1.0"}}}`, want: `metadata.labels[a.b/c] "1" "1.0"`},
		"empty is not unset":       {kind: custom, a: `{"spec":{"selector":{}}}`, b: `{"status":1}`, want: `spec.selector {} null`},
		"allocated":                {kind: service, a: `{"spec":{"clusterIP":"a","ports":[{"port":1,"nodePort":2}]},"status":1}`, b: `{"spec":{"clusterIP":"b","ports":[{"port":1,"nodePort":3}]}}`},
		"headless":                 {kind: service, a: `{"spec":{"clusterIP":"None"}}`, b: `{"spec":{"clusterIP":"b"}}`, want: `spec.clusterIP "None" null`},
		"a field that is named":    {kind: pod, field: "status.phase", a: `{"spec":{"a":1},"status":{"phase":"A"}}`, b: `{"status":{"phase":"B"}}`, want: `status.phase "A" "B"`},
		"a cluster's own CA":       {kind: configMap, a: ca("kube-root-ca.crt", "a"), b: ca("kube-root-ca.crt", "b")},
		"that CA, if named":        {kind: configMap, field: "data[ca.crt]", a: ca("kube-root-ca.crt", "a"), b: ca("kube-root-ca.crt", "b"), want: `data[ca.crt] "a" "b"`},
		"another CA":               {kind: configMap, a: ca("ours", "a"), b: ca("ours", "b"), want: `data[ca.crt] "a" "b"`},
		"deep and equal":           {kind: custom, a: nested(5000, "1"), b: nested(5000, "1")},
		"deep is one value":        {kind: custom, a: nested(maxDepth+1, "1"), b: nested(maxDepth+1, "2"), want: strings.Repeat("a.", maxDepth-1) + `a {"a":1} {"a":2}`},
		"routes in another order":  {kind: custom, a: `{"routes":[{"name":"a"},{"name":"b"}]}`, b: `{"routes":[{"name":"b"},{"name":"a"}]}`, want: `routes ["name=a","name=b"] ["name=b","name=a"]`},
		"one more route":           {kind: custom, a: `{"routes":[{"name":"a"},{"name":"b"}]}`, b: `{"routes":[{"name":"b"}]}`, want: `routes[name=a] {"name":"a"} null`},
		"an operator's containers": {kind: custom, a: `{"containers":[{"name":"a"},{"name":"b"}]}`, b: `{"containers":[{"name":"b"},{"name":"a"}]}`},
		"order of init containers": {kind: pod, a: `{"spec":{"initContainers":[{"name":"a"},{"name":"b"}]}}`, b: `{"spec":{"initContainers":[{"name":"b"},{"name":"a"}]}}`, want: `spec.initContainers ["name=a","name=b"] ["name=b","name=a"]`},
		"order of plain variables": {kind: custom, a: `{"env":[{"name":"a"},{"name":"b"}]}`, b: `{"env":[{"name":"b"},{"name":"a"}]}`},
		"one that uses another":    {kind: custom, a: `{"env":[{"name":"a"},{"name":"b","value":"$(a)"}]}`, b: `{"env":[{"name":"b","value":"$(a)"},{"name":"a"}]}`, want: `env ["name=a","name=b"] ["name=b","name=a"]`},
		"order of a role's rules":  {kind: role, a: `{"rules":[{"verbs":["get","list"]},{"verbs":["watch"]}]}`, b: `{"rules":[{"verbs":["watch"]},{"verbs":["list","get"]}]}`},
		"one rule of several":      {kind: role, a: `{"rules":[{"verbs":["get"]},{"verbs":["list"]},{"verbs":["watch"]}]}`, b: `{"rules":[{"verbs":["watch"]},{"verbs":["get"]},{"verbs":["delete"]}]}`, want: `rules[1].verbs ["list"] ["delete"]`},
		"an Ingress's own paths":   {kind: schema.GroupVersionKind{Group: "networking.k8s.io", Version: "v1", Kind: "Ingress"}, field: "spec.rules[*].host", a: `{"spec":{"rules":[{"host":"a","t":"ImplementationSpecific"},{"host":"b"}]}}`, b: `{"spec":{"rules":[{"host":"b"},{"host":"a","t":"ImplementationSpecific"}]}}`, want: `spec.rules[0].host "a" "b"; spec.rules[1].host "b" "a"`},
		"order of custom rules":    {kind: custom, a: `{"rules":[{"a":1},{"a":2}]}`, b: `{"rules":[{"a":2},{"a":1}]}`, want: `rules[0].a 1 2; rules[1].a 2 1`},
		"generated pull secrets":   {kind: account, a: `{"imagePullSecrets":[{"name":"app-dockercfg-x7k2p"},{"name":"ours"}]}`, b: `{"imagePullSecrets":[{"name":"ours"},{"name":"app-dockercfg-9zzq4"}]}`},
		"only a generated one":     {kind: account, a: `{"a":1,"imagePullSecrets":[{"name":"app-dockercfg-x7k2p"}]}`, b: `{"a":1}`},
		"a pull secret of ours":    {kind: account, a: `{"imagePullSecrets":[{"name":"ours"}]}`, b: `{"imagePullSecrets":[{"name":"app-dockercfg-9zzq4"}]}`, want: `imagePullSecrets[0] {"name":"ours"} null`},
		"a field to ignore":        {kind: pod, ignore: "spec.containers[*].resources", a: memory("1"), b: memory("2")},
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
