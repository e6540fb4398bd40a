// Package drift compares the copies of an object by what their owners asked for. It does no I/O.
package drift

import (
	"maps"
	"reflect"
	"slices"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// NoSuchField starts the warning about a field that was asked for and never found, by which a command knows it.
const NoSuchField = "no object that was compared has the field "

// Comparer compares objects of one kind. It is not safe for concurrent use.
type Comparer struct {
	// Found says, for each of the fields asked for, whether any object has had it.
	Found []bool

	kind schema.GroupKind
	// own is what is allocated in any copy of the object that is being read.
	own []Path

	fields, ignore, allocated []Path
	root                      shape
	shapes                    map[reflect.Type]map[string]shape
}

// NewComparer returns a comparer of the given fields, or of all if there are none, less those to ignore.
func NewComparer(kind schema.GroupVersionKind, fields, ignore []Path) *Comparer {
	return &Comparer{
		Found: make([]bool, len(fields)), kind: kind.GroupKind(), fields: fields, ignore: ignore,
		allocated: slices.DeleteFunc(allocated(kind.GroupKind()), func(p Path) bool { return slices.ContainsFunc(fields, p.covers) }),
		root:      shape{goType: scheme.Scheme.AllKnownTypes()[kind]},
		shapes:    map[reflect.Type]map[string]shape{},
	}
}

// wants reports whether a field is compared as a whole, and whether any part of it may be.
func (c *Comparer) wants(path Path, json string) (whole, part bool) {
	covers := func(p Path) bool { return p.covers(path) }
	if slices.ContainsFunc(c.ignore, covers) || slices.ContainsFunc(c.own, covers) || slices.ContainsFunc(c.allocated, covers) && !chosen(path, json) {
		return false, false
	}
	whole = len(c.fields) == 0
	for i, field := range c.fields {
		if part = part || field.meets(path); field.covers(path) {
			whole, c.Found[i] = true, true
		}
	}
	return whole, whole || part
}

// Copy is one member's object.
type Copy struct {
	Cluster, JSON string
}

// Variant is copies that agree.
type Variant struct {
	Clusters []string
	tree     *node
}

// Variants sorts copies into those that agree: first the baseline's, then the larger before the smaller.
func (c *Comparer) Variants(copies []Copy, baseline string) []Variant {
	var variants []Variant
	c.own = nil
	for _, one := range copies {
		c.own = append(c.own, allocatedIn(c.kind, gjson.Parse(one.JSON))...)
	}
	c.own = slices.DeleteFunc(c.own, func(p Path) bool { return slices.ContainsFunc(c.fields, p.covers) })
	for _, one := range copies {
		tree := c.read(make(Path, 0, 16), gjson.Parse(one.JSON), c.root)
		at := slices.IndexFunc(variants, func(v Variant) bool { return agree(v.tree, tree) })
		if at < 0 {
			at, variants = len(variants), append(variants, Variant{tree: tree})
		}
		variants[at].Clusters = append(variants[at].Clusters, one.Cluster)
	}
	rank := func(v Variant) int {
		if slices.Contains(v.Clusters, baseline) {
			return len(copies) + 1
		}
		return len(v.Clusters)
	}
	slices.SortStableFunc(variants, func(a, b Variant) int { return rank(b) - rank(a) })
	return variants
}

func agree(a, b *node) bool { return a == b || a != nil && b != nil && a.meaning == b.meaning }

// Fields returns where variants differ.
func Fields(variants []Variant) []searchv1alpha1.DriftField {
	var trees []*node
	for _, v := range variants {
		trees = append(trees, v.tree)
	}
	return appendFields(nil, nil, trees, false)
}

func appendFields(fields []searchv1alpha1.DriftField, path Path, nodes []*node, isItem bool) []searchv1alpha1.DriftField {
	if !slices.ContainsFunc(nodes, func(n *node) bool { return !agree(n, nodes[0]) }) {
		return fields
	}
	// An item that a variant lacks, such as a container, is one difference and not one for each of its fields.
	if slices.ContainsFunc(nodes, func(n *node) bool { return n == nil && isItem || n != nil && n.steps == nil }) {
		field := searchv1alpha1.DriftField{Path: path.String()}
		for _, n := range nodes {
			field.Values = append(field.Values, searchv1alpha1.Value{Raw: n.appendJSON(nil)})
		}
		return append(fields, field)
	}
	if !slices.ContainsFunc(nodes, func(n *node) bool { return n == nil || !n.isSet }) {
		return appendSetFields(fields, path, nodes)
	}
	fields = appendOrder(fields, path, nodes)
	steps := map[string]bool{} // true for an item of a list
	for _, n := range nodes {
		if n != nil {
			for _, step := range n.steps {
				steps[step] = n.isList
			}
		}
	}
	for _, step := range slices.Sorted(maps.Keys(steps)) {
		below := make([]*node, len(nodes))
		for i, n := range nodes {
			if n != nil {
				below[i] = n.children[step]
			}
		}
		fields = appendFields(fields, append(path, step), below, steps[step])
	}
	return fields
}
