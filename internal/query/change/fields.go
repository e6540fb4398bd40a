package change

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"fleetlens.io/fleetlens/internal/object/rawjson"
	"fleetlens.io/fleetlens/internal/query/drift"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// maxDepth is the length of path at which a field is compared as one value, whatever it holds.
const maxDepth = 32

// Field is a field that differs. Before and After are JSON, and empty where it is not set.
type Field struct {
	Path          drift.Path
	Before, After string
	Hidden        bool
}

// Fields returns the fields in which two objects differ, but for their versions and managed fields.
func Fields(before, after string) []Field {
	return fieldsBetween(rawjson.Split(nil, before), rawjson.Split(nil, after))
}

// Export returns fields as the API has them.
func Export(fields []Field) []searchv1alpha1.ChangedField {
	out := make([]searchv1alpha1.ChangedField, len(fields))
	for i, f := range fields {
		out[i] = searchv1alpha1.ChangedField{Path: f.Path.String(), Hidden: f.Hidden}
		out[i].Before.Raw, out[i].After.Raw = []byte(f.Before), []byte(f.After)
	}
	return out
}

// Listed is Export for as many fields as a change lists. It counts the rest.
func Listed(fields []Field) (_ []searchv1alpha1.ChangedField, more int) {
	return Export(fields[:min(len(fields), maxFields)]), max(len(fields)-maxFields, 0)
}

// Overlaps reports whether two fields are the same, or one holds the other.
func (f Field) Overlaps(other Field) bool {
	shorter := min(len(f.Path), len(other.Path))
	return slices.Equal(f.Path[:shorter], other.Path[:shorter])
}

func fieldsBetween(before, after rawjson.Object) []Field {
	var d differ
	d.pairs(make(drift.Path, 0, 8), stepsOf(before), stepsOf(after))
	return d.fields
}

type differ struct{ fields []Field }

func (d *differ) values(path drift.Path, before, after string) {
	if before == "null" {
		before = ""
	}
	if after == "null" {
		after = ""
	}
	if before == after || isCounter(path) {
		return
	}
	isObject := func(value string) bool { return value == "" && isOpenMap(path) || strings.HasPrefix(value, "{") }
	switch {
	case len(path) >= maxDepth:
	case isObject(before) && isObject(after):
		were, are := stepsOfBoth(before, after)
		d.pairs(path, were, are)
		return
	case strings.HasPrefix(before, "[") && strings.HasPrefix(after, "[") && d.lists(path, before, after):
		return
	}
	d.fields = append(d.fields, Field{Path: slices.Clone(path), Before: before, After: after})
}

// isOpenMap reports whether a field is a map that counts as empty where it is not set, so that its first key is a field too.
func isOpenMap(path drift.Path) bool {
	return len(path) > 0 && slices.Contains([]string{"labels", "annotations", "data", "binaryData", "status"}, path[len(path)-1])
}

// isCounter reports whether a field is one that the API server moves on by itself when others change.
func isCounter(path drift.Path) bool {
	return len(path) == 2 && path[0] == "metadata" && slices.Contains([]string{"resourceVersion", "managedFields", "generation"}, path[1]) ||
		slices.Equal(path, drift.Path{"metadata", "annotations", appsv1.DeprecatedTemplateGeneration})
}

// step is one field of an object, or one item of a list.
type step struct{ name, json string }

func stepsOf(object rawjson.Object) []step {
	steps := make([]step, len(object))
	for i := range object {
		steps[i] = step{object[i].Key.Str, object[i].Value.Raw}
	}
	return steps
}

// pairs compares the steps of the same name. They are nearly always in the same order.
func (d *differ) pairs(path drift.Path, before, after []step) {
	for len(before) > 0 && len(after) > 0 && before[0].name == after[0].name {
		d.values(append(path, before[0].name), before[0].json, after[0].json)
		before, after = before[1:], after[1:]
	}
	left := map[string]string{}
	for _, s := range before {
		left[s.name] = s.json
	}
	for _, s := range after {
		d.values(append(path, s.name), left[s.name], s.json)
		delete(left, s.name)
	}
	for _, s := range before {
		d.values(append(path, s.name), left[s.name], "")
	}
}

// listKeys are what tells apart the items of the lists in which that is not their name.
var listKeys = map[string][]string{
	"conditions": {"type"}, "volumeMounts": {"mountPath"}, "ownerReferences": {"uid"}, "ports": {"containerPort", "port", "name"}, "taints": {"key"},
}

// keysOf returns the keys that may tell apart the items of a list, the likeliest first.
func keysOf(list drift.Path) []string {
	return append(slices.Clip(listKeys[list[len(list)-1]]), "name")
}

// lists compares two lists of objects item by item, and reports whether it could. Any other list is one value.
func (d *differ) lists(path drift.Path, listBefore, listAfter string) bool {
	before, after := stepsOfBoth(listBefore, listAfter)
	if slices.ContainsFunc(slices.Concat(before, after), func(item step) bool { return !strings.HasPrefix(item.json, "{") }) {
		return false
	}
	for _, key := range keysOf(path) {
		were, are := keyed(before, key), keyed(after, key)
		if were == nil || are == nil {
			continue
		} else if !isSameOrder(were, are) && path[0] != "status" {
			return false
		}
		d.pairs(path, were, are)
		return true
	}
	if len(before) != len(after) {
		return false
	}
	for i := range before {
		d.values(append(path, strconv.Itoa(i)), before[i].json, after[i].json)
	}
	return true
}

// keyed names items by a key, or returns nil if that does not tell them all apart.
func keyed(items []step, key string) []step {
	steps, seen := make([]step, 0, len(items)), map[string]bool{}
	for _, item := range items {
		value := gjson.Get(item.json, key)
		if !value.Exists() || seen[value.Raw] {
			return nil
		}
		steps, seen[value.Raw] = append(steps, step{key + "=" + value.String(), item.json}), true
	}
	return steps
}

// isSameOrder reports whether the items that both lists have are in one order.
func isSameOrder(a, b []step) bool {
	places, last := map[string]int{}, -1
	for i, s := range a {
		places[s.name] = i
	}
	for _, s := range b {
		if place, isShared := places[s.name]; isShared && place < last {
			return false
		} else if isShared {
			last = place
		}
	}
	return true
}

const timestampPattern = `\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z| ?[+-]\d\d:?\d\d( UTC)?)?`

var anyTimestamp, onlyTimestamp = regexp.MustCompile(timestampPattern), regexp.MustCompile(`^"` + timestampPattern + `"$`)

func isTimestamp(json string) bool { return onlyTimestamp.MatchString(json) }

// isTimestamp reports whether nothing but the times in a text has changed, as in a heartbeat. A spec's times are meant.
func (f Field) isTimestamp() bool {
	const longest = 16 << 10
	isTimed := func(json string) bool {
		return len(json) < longest && strings.HasPrefix(json, `"`) && strings.Count(json, ":") >= 2
	}
	return f.Path[0] != "spec" && !f.Hidden && isTimed(f.Before) && isTimed(f.After) && withoutTimes(f.Before) == withoutTimes(f.After)
}

// withoutTimes spares the regular expression a time that is all of a value, in the form that Kubernetes writes.
func withoutTimes(json string) string {
	const form = `"0000-00-00T00:00:00Z"`
	isPlain := len(json) == len(form)
	for i := 0; isPlain && i < len(form); i++ {
		isPlain = json[i] == form[i] || form[i] == '0' && json[i]-'0' < 10
	}
	if isPlain {
		return `""`
	}
	return anyTimestamp.ReplaceAllLiteralString(json, "")
}

func (f Field) isLastApplied() bool {
	return slices.Equal(f.Path, drift.Path{"metadata", "annotations", corev1.LastAppliedConfigAnnotation})
}

// isIntent reports whether a field is one by which people say what they want.
func (f Field) isIntent() bool {
	return f.Path[0] != "status" && !f.isLastApplied() && !f.isConditionTaint() && (f.Path[0] != "metadata" || len(f.Path) < 2 || f.Path[1] != "finalizers")
}

// isConditionTaint reports whether a field holds only taints that mirror a node's conditions. No manager owns the first.
func (f Field) isConditionTaint() bool {
	const prefix = "node.kubernetes.io/"
	if len(f.Path) < 2 || f.Path[0] != "spec" || f.Path[1] != "taints" {
		return false
	}
	isMirror := func(key string) bool { return strings.HasPrefix(key, prefix) && key != corev1.TaintNodeOutOfService }
	if len(f.Path) > 2 {
		return isMirror(strings.TrimPrefix(f.Path[2], "key="))
	}
	return !slices.ContainsFunc(slices.Concat(gjson.Get(f.Before, "#.key").Array(), gjson.Get(f.After, "#.key").Array()), func(key gjson.Result) bool { return !isMirror(key.Str) })
}
