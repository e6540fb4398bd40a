package drift

import (
	"crypto/sha256"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/api/resource"

	"fleetlens.io/fleetlens/internal/object/quantity"
	"fleetlens.io/fleetlens/internal/object/rawjson"
)

// maxDepth is the length of path at which a field is compared as one value, whatever it holds.
const maxDepth = 32

// node is a field that is compared. A nil one is not set.
type node struct {
	// meaning is a hash that is the same for two nodes exactly if they agree.
	meaning [sha256.Size]byte
	// json is set for a value that is compared as a whole. Otherwise there are steps, each with a child.
	json     string
	steps    []string
	children map[string]*node
	isList   bool
	// isOrdered is set for a list whose items have names, and whose order counts as well.
	isOrdered bool
	// isSet is set for a list whose items have only places, and whose order does not count.
	isSet bool
}

// shape is what a built-in kind's Go type says of a field. For other kinds it is empty.
type shape struct {
	goType   reflect.Type
	mergeKey string
	isSet    bool
}

func (c *Comparer) shapeBelow(parent shape, key string) shape {
	t := parent.goType
	switch {
	case t == nil:
		return shape{}
	case t.Kind() == reflect.Slice || t.Kind() == reflect.Map:
		return shape{goType: t.Elem()}
	case t.Kind() != reflect.Struct:
		return shape{}
	}
	if c.shapes[t] == nil {
		c.shapes[t] = map[string]shape{}
		for _, field := range reflect.VisibleFields(t) {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if _, taken := c.shapes[t][name]; taken && len(field.Index) > 1 {
				continue
			}
			if field.Type.Kind() == reflect.Pointer {
				field.Type = field.Type.Elem()
			}
			c.shapes[t][name] = shape{field.Type, field.Tag.Get("patchMergeKey"), strings.Contains(field.Tag.Get("patchStrategy"), "merge")}
		}
	}
	return c.shapes[t][key]
}

func (c *Comparer) read(path Path, value gjson.Result, s shape) *node {
	whole, part := c.wants(path, value.Raw)
	if value.Type == gjson.Null || !part {
		return nil
	}
	n := &node{isList: value.IsArray()}
	var items []gjson.Result
	if len(path) < maxDepth && value.IsObject() {
		for key, item := range value.ForEach {
			n.steps, items = append(n.steps, key.Str), append(items, item)
		}
	} else if len(path) < maxDepth && n.isList {
		all := value.Array()
		if items = slices.DeleteFunc(all, func(item gjson.Result) bool { return isGeneratedItem(path, item) }); len(items) == 0 && len(all) > 0 {
			return nil
		}
		var keyed bool
		if n.steps, keyed = itemSteps(items, s); keyed {
			n.isOrdered = whole && c.orderCounts(path, s, value)
		} else {
			n.isSet = c.isUnordered(path, s, value)
		}
	}
	if n.steps == nil {
		if !whole {
			return nil
		}
		return &node{json: value.Raw, meaning: sha256.Sum256([]byte(c.meaningOf(path, value, s)))}
	}
	n.children = make(map[string]*node, len(items))
	for i, step := range n.steps {
		n.children[step] = c.read(append(path, step), items[i], c.shapeBelow(s, step))
	}
	n.steps = slices.DeleteFunc(n.steps, func(step string) bool { return n.children[step] == nil })
	if len(n.steps) == 0 {
		return nil
	}
	meaning := []byte{0} // no value starts so
	var parts []string
	for _, step := range n.steps {
		var part []byte
		if !n.isSet {
			part = rawjson.AppendString(nil, step)
		}
		parts = append(parts, string(append(part, n.children[step].meaning[:]...)))
	}
	slices.Sort(parts)
	meaning = append(meaning, strings.Join(parts, "")...)
	if n.isOrdered && len(n.steps) > 1 {
		meaning = append(meaning, strings.Join(n.steps, "\x00")...)
	}
	n.meaning = sha256.Sum256(meaning)
	return n
}

// itemSteps names the items of a list of objects: by the merge key, by name where the type is not known, or else by
// place. Any other list is one value.
func itemSteps(items []gjson.Result, s shape) (steps []string, keyed bool) {
	if slices.ContainsFunc(items, func(item gjson.Result) bool { return !item.IsObject() }) {
		return nil, false
	}
	key := s.mergeKey
	if s.goType == nil {
		key = "name"
	}
	keyed = key != "" && !slices.ContainsFunc(items, func(item gjson.Result) bool { return !item.Get(key).Exists() })
	seen := map[string]int{}
	for i, item := range items {
		step := strconv.Itoa(i)
		if keyed {
			step = key + "=" + item.Get(key).String()
			if protocol := item.Get("protocol").Str; key != "name" && protocol != "" && protocol != "TCP" {
				step += "/" + protocol
			}
		}
		if seen[step]++; seen[step] > 1 {
			step += "#" + strconv.Itoa(seen[step])
		}
		steps = append(steps, step)
	}
	return steps, keyed
}

func (c *Comparer) meaningOf(path Path, value gjson.Result, s shape) string {
	parent := path[max(len(path)-2, 0):]
	if s.goType == reflect.TypeFor[resource.Quantity]() || s.goType == nil && len(parent) == 2 && (parent[0] == "requests" || parent[0] == "limits") {
		if q, ok := quantity.Parse(value.String()); ok {
			digits, exponent := q.AsCanonicalBytes(nil)
			return string(digits) + "e" + strconv.Itoa(int(exponent))
		}
	}
	switch {
	case value.Type == gjson.String:
		return rawjson.Quote(value.Str)
	case value.IsArray() && (s.isSet || c.isUnordered(path, s, value)):
		var items []string
		for _, item := range value.ForEach {
			items = append(items, item.Raw)
		}
		slices.Sort(items)
		return "[" + strings.Join(items, ",") + "]"
	}
	return value.Raw
}

func (n *node) appendJSON(dst []byte) []byte {
	switch {
	case n == nil:
		return append(dst, "null"...)
	case n.steps == nil:
		return append(dst, n.json...)
	case n.isList:
		dst = append(dst, '[')
		for _, step := range n.steps {
			dst = n.children[step].appendJSON(rawjson.AppendComma(dst))
		}
		return append(dst, ']')
	}
	dst = append(dst, '{')
	for _, step := range n.steps {
		dst = n.children[step].appendJSON(rawjson.AppendKey(dst, rawjson.Quote(step)))
	}
	return append(dst, '}')
}
