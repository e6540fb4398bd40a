package expr

import (
	"reflect"
	"slices"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"

	"fleetlens.io/fleetlens/internal/object/podfacts"
	"fleetlens.io/fleetlens/internal/object/rawjson"
)

// object is a JSON object as a CEL map. Passing over text is most of what a query does, so it reads no further than
// the start of the field that is asked for, and decodes only that.
type object struct {
	// text starts with the object, which is valid JSON. It ends with it once sized is set.
	text  string
	sized bool
	// at is where the last of fields has its value, or 0 before the first. It is len(text) once all are known.
	at     int
	fields []field
	// facts is set for the subject itself.
	facts *podfacts.Facts
}

type field struct {
	// text starts with the value, and ends with it once any but an object is decoded.
	key, text string
	value     ref.Val
}

var _ traits.Mapper = &object{}

// next finds one more field, if there is one.
func (o *object) next() bool {
	if o.at == len(o.text) {
		return false
	}
	if o.at == 0 {
		o.fields = make([]field, 0, 8)
	} else {
		o.at += o.fields[len(o.fields)-1].size()
	}
	for o.text[o.at] != '"' && o.text[o.at] != '}' {
		o.at++
	}
	if o.text[o.at] == '}' {
		o.at++
		o.text, o.sized = o.text[:o.at], true
		return false
	}
	quoted, _ := rawjson.Cut(o.text[o.at:])
	for o.at += len(quoted); o.text[o.at] <= ' ' || o.text[o.at] == ':'; {
		o.at++
	}
	o.fields = append(o.fields, field{key: rawjson.Unquote(quoted), text: o.text[o.at:]})
	return true
}

func (o *object) split() []field {
	for o.next() {
		continue
	}
	return o.fields
}

// whole returns the object's text, and nothing after it.
func (o *object) whole() string {
	if !o.sized {
		o.split()
	}
	return o.text
}

func (f *field) size() int {
	if o, ok := f.value.(*object); ok {
		return len(o.whole())
	}
	if f.value != nil {
		return len(f.text)
	}
	value, _ := rawjson.Cut(f.text)
	return len(value)
}

func (f *field) get() ref.Val {
	if f.value == nil && f.text[0] == '{' {
		f.value = &object{text: f.text}
	} else if f.value == nil {
		f.value, f.text = decode(f.text)
	}
	return f.value
}

// field returns the value of a key, or nil.
func (o *object) field(key string) ref.Val {
	for i := 0; i < len(o.fields) || o.next(); i++ {
		if o.fields[i].key == key {
			return o.fields[i].get()
		}
	}
	return nil
}

func (o *object) Find(key ref.Val) (ref.Val, bool) {
	name, ok := key.(types.String)
	if !ok {
		return nil, false
	}
	value := o.field(string(name))
	return value, value != nil
}

func (o *object) Get(key ref.Val) ref.Val {
	if value, found := o.Find(key); found {
		return value
	}
	return types.NewErr("no such key: %v", key)
}

func (o *object) Contains(key ref.Val) ref.Val {
	_, found := o.Find(key)
	return types.Bool(found)
}

// Iterator keeps the text's order, so that an expression gives the same result for every page.
func (o *object) Iterator() traits.Iterator {
	var keys []string
	for _, f := range o.split() {
		keys = append(keys, f.key)
	}
	return types.NewStringList(types.DefaultTypeAdapter, keys).Iterator()
}

func (o *object) plain() traits.Mapper {
	entries := map[ref.Val]ref.Val{}
	for i := range slices.Backward(o.split()) {
		entries[types.String(o.fields[i].key)] = o.fields[i].get()
	}
	return types.NewRefValMap(types.DefaultTypeAdapter, entries)
}

// Equal takes time in proportion to the smaller side, so that looking for an object in a list is one pass.
func (o *object) Equal(other ref.Val) ref.Val {
	if m, ok := other.(traits.Mapper); !ok || m.Size() != o.Size() {
		return types.False
	}
	if raw, ok := other.(*object); ok {
		other = raw.plain()
	}
	return o.plain().Equal(other)
}

func (o *object) Size() ref.Val                               { return types.Int(len(o.split())) }
func (o *object) Type() ref.Type                              { return types.MapType }
func (o *object) Value() any                                  { return o }
func (o *object) ConvertToType(t ref.Type) ref.Val            { return o.plain().ConvertToType(t) }
func (o *object) ConvertToNative(t reflect.Type) (any, error) { return o.plain().ConvertToNative(t) }
