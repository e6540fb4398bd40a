package cache

import (
	"errors"
	"hash/maphash"
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"fleetlens.io/fleetlens/internal/object/podfacts"
	"fleetlens.io/fleetlens/internal/object/rawjson"
	"fleetlens.io/fleetlens/internal/object/table"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// versionPlace stands in a stored object where its fleet resourceVersion goes.
const versionPlace = "0000000000000000"

var seed = maphash.MakeSeed()

// Source is what the entries of one resource from one member have in common.
type Source struct {
	Cluster string
	// Member tells a member from an earlier one of the same name.
	Member uint64
	Kind   schema.GroupVersionKind
	Layout *table.Layout
	Fields []Field
	// ForPrinting leaves the metadata that table.IsNeverPrinted out of the entries.
	ForPrinting bool
}

// Equal reports whether both sources make the same entry of an object.
func (s *Source) Equal(other *Source) bool {
	return s.Member == other.Member && s.Kind == other.Kind && s.Layout.Equal(other.Layout) &&
		slices.EqualFunc(s.Fields, other.Fields, func(a, b Field) bool { return a.Name == b.Name })
}

// draft is an entry being made, with the buffers for it.
type draft struct {
	entry            Entry
	object, metadata rawjson.Object
	// sections has the fields of the top-level keys that have been looked into, such as spec.
	sections       []section
	blob, json, s2 []byte
}

type section struct {
	name   string
	fields rawjson.Object
}

var drafts = sync.Pool{New: func() any { return new(draft) }}

// LiveEntry makes an entry that will be served once and not stored. object is valid JSON, and cells is the
// member's Table row for it as a JSON array, if there is one.
func (s *Source) LiveEntry(object, cells []byte) (*Entry, error) {
	d := drafts.Get().(*draft)
	defer drafts.Put(d)
	if err := d.open(s, object); err != nil {
		return nil, err
	}
	d.fill(cells)
	return d.finish(d.json), nil
}

// NewEntry makes an entry for the collection. If the collection already holds that very state, it returns the
// entry that it has, so that a second list of a member costs no memory.
func (c *Collection) NewEntry(s *Source, object, cells []byte) (*Entry, error) {
	d := drafts.Get().(*draft)
	defer drafts.Put(d)
	if err := d.open(s, object); err != nil {
		return nil, err
	}
	key := Key{d.metadata.Get("namespace").Str, d.metadata.Get("name").Str, s.Cluster}
	if key.Name == "" {
		return nil, errors.New("an object has no name")
	}
	if held := c.Get(key); held != nil && held.source == s && held.hash == d.entry.hash {
		return held, nil
	}
	d.fill(cells)
	if c.facts != nil && !s.ForPrinting {
		d.entry.facts = c.facts.OfParts(podfacts.Parts{
			Annotations: d.metadata.Get("annotations").Raw, Spec: d.section("spec"), Status: d.section("status"), HasSpec: d.object.Get("spec").IsObject(),
		})
	}
	var head int
	d.s2, head, d.entry.dict = c.compressor.compress(d.s2, d.json, int(d.entry.metadataEnd))
	d.entry.head, d.entry.compressed = uint32(head), true
	return d.finish(d.s2), nil
}

func (d *draft) open(s *Source, object []byte) error {
	d.entry = Entry{source: s, hash: maphash.Bytes(seed, object)}
	d.object, d.sections = rawjson.Split(d.object[:0], rawjson.View(object)), d.sections[:0]
	metadata := d.object.Get("metadata")
	if !metadata.IsObject() {
		return errors.New("an object has no metadata")
	}
	d.metadata = rawjson.Split(d.metadata[:0], metadata.Raw)
	return nil
}

// get returns the value at a path.
func (d *draft) get(path string) gjson.Result {
	name, rest, nested := strings.Cut(path, ".")
	if !nested {
		return d.object.Get(name)
	}
	return d.section(name).Get(rest)
}

// section returns the fields of a top-level key, whose text it scans only once.
func (d *draft) section(name string) rawjson.Object {
	for _, s := range d.sections {
		if s.name == name {
			return s.fields
		}
	}
	d.sections = slices.Grow(d.sections, 1)[:len(d.sections)+1] // with the buffer that an earlier object has left there
	s := &d.sections[len(d.sections)-1]
	s.name, s.fields = name, rawjson.Split(s.fields[:0], d.object.Get(name).Raw)
	return s.fields
}

func (d *draft) finish(stored []byte) *Entry {
	entry := d.entry
	entry.blob = rawjson.View(d.blob) + rawjson.View(stored)
	return &entry
}

func (d *draft) fill(cells []byte) {
	e := &d.entry
	blob := d.blob[:0]
	for part, key := range [...]string{partNamespace: "namespace", partName: "name", partUID: "uid", partMemberVersion: "resourceVersion"} {
		blob = append(blob, d.metadata.Get(key).Str...)
		e.ends[part] = uint32(len(blob))
	}
	for key, value := range d.metadata.Get("labels").ForEach {
		if value.Type == gjson.String && key.Str != fleetv1alpha1.ClusterKey {
			blob = appendItem(appendItem(blob, key.Str), value.Str)
		}
	}
	e.ends[partLabels] = uint32(len(blob))
	for _, field := range e.source.Fields {
		blob = appendItem(blob, field.read(d))
	}
	e.ends[partFields] = uint32(len(blob))
	for _, owner := range d.metadata.Get("ownerReferences").ForEach {
		blob = appendItem(blob, owner.Get("uid").Str)
	}
	e.ends[partOwners] = uint32(len(blob))
	d.blob = e.source.Layout.Pack(blob, rawjson.View(cells), d.object)
	e.ends[partCells] = uint32(len(d.blob))

	e.created = d.metadata.Get("creationTimestamp").Time().Unix()
	e.deleting = d.metadata.Get("deletionTimestamp").Str != ""
	d.writeObject()
}

func (d *draft) writeObject() {
	out := append(d.json[:0], '{')
	// The items of a plain list of a built-in kind do not say what they are.
	if !d.object.Get("kind").Exists() {
		out = rawjson.AppendString(rawjson.AppendKey(out, `"kind"`), d.entry.source.Kind.Kind)
	}
	if !d.object.Get("apiVersion").Exists() {
		out = rawjson.AppendString(rawjson.AppendKey(out, `"apiVersion"`), d.entry.source.Kind.GroupVersion().String())
	}
	for _, field := range d.object {
		switch {
		case field.Key.Str != "metadata":
			out = append(rawjson.AppendKey(out, field.Key.Raw), field.Value.Raw...)
		case d.entry.metadataAt == 0: // a second one could claim to be from another member
			out = rawjson.AppendKey(out, field.Key.Raw)
			d.entry.metadataAt = uint32(len(out))
			out = d.appendMetadata(out)
			d.entry.metadataEnd = uint32(len(out))
			d.entry.head = d.entry.metadataEnd
		}
	}
	d.json = append(out, '}')
}

func (d *draft) appendMetadata(out []byte) []byte {
	out = append(out, '{')
	annotated := false
	for _, field := range d.metadata {
		switch field.Key.Str {
		case "resourceVersion":
			if d.entry.versionAt == 0 && field.Value.Str != "" {
				out = append(rawjson.AppendKey(out, field.Key.Raw), '"')
				d.entry.versionAt = uint32(len(out))
				out = append(out, versionPlace+`"`...)
			}
		case "annotations":
			out, annotated = d.appendAnnotations(out, field.Value), true
		default:
			if !d.entry.source.ForPrinting || !table.IsNeverPrinted(field.Key.Str) {
				out = append(rawjson.AppendKey(out, field.Key.Raw), field.Value.Raw...)
			}
		}
	}
	if !annotated {
		out = d.appendAnnotations(out, gjson.Result{})
	}
	return append(out, '}')
}

func (d *draft) appendAnnotations(out []byte, annotations gjson.Result) []byte {
	out = append(rawjson.AppendKey(out, `"annotations"`), '{')
	if annotations.IsObject() {
		for key, value := range annotations.ForEach {
			if key.Str != fleetv1alpha1.ClusterKey {
				out = append(rawjson.AppendKey(out, key.Raw), value.Raw...)
			}
		}
	}
	out = rawjson.AppendKey(out, `"`+fleetv1alpha1.ClusterKey+`"`)
	return append(rawjson.AppendString(out, d.entry.source.Cluster), '}')
}
