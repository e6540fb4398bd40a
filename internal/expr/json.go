package expr

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/tidwall/gjson"
	apiservercel "k8s.io/apiserver/pkg/cel"

	"fleetlens.io/fleetlens/internal/rawjson"
)

// MaxValueBytes is the most JSON in one result.
const MaxValueBytes = 64 << 10

func valueOf(json gjson.Result) ref.Val {
	switch {
	case json.Type == gjson.String:
		return types.String(json.Str)
	case json.Type == gjson.Number:
		if whole, err := strconv.ParseInt(json.Raw, 10, 64); err == nil {
			return types.Int(whole)
		}
		return types.Double(json.Num)
	case json.IsBool():
		return types.Bool(json.Bool())
	case json.IsObject():
		return &object{text: json.Raw}
	case json.IsArray():
		var items []ref.Val
		for _, item := range json.ForEach {
			items = append(items, valueOf(item))
		}
		return types.NewRefValList(types.DefaultTypeAdapter, items)
	}
	return types.NullValue
}

// object is a JSON object as a CEL map. It is split into fields when first used, and each is decoded when first read.
type object struct {
	text   string
	fields []field
}

type field struct {
	key, text string
	value     ref.Val
}

var _ traits.Mapper = &object{}

func (o *object) split() []field {
	if o.fields == nil {
		o.fields = make([]field, 0, 8)
		for key, value := range gjson.Parse(o.text).ForEach {
			o.fields = append(o.fields, field{key: key.Str, text: value.Raw})
		}
	}
	return o.fields
}

func (f *field) get() ref.Val {
	if f.value == nil {
		f.value = valueOf(gjson.Parse(f.text))
	}
	return f.value
}

func (o *object) Find(key ref.Val) (ref.Val, bool) {
	if name, ok := key.(types.String); ok {
		for i := range o.split() {
			if o.fields[i].key == string(name) {
				return o.fields[i].get(), true
			}
		}
	}
	return nil, false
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

var errTooLarge = fmt.Errorf("the value has more than %d bytes", MaxValueBytes)

func appendJSON(dst []byte, value ref.Val) ([]byte, error) {
	dst, err := appendUnchecked(dst, value)
	if len(dst) > MaxValueBytes {
		return dst, errTooLarge
	}
	return dst, err
}

func appendUnchecked(dst []byte, value ref.Val) ([]byte, error) {
	if o, ok := value.(*object); ok && o.text != "" {
		return append(dst, o.text...), nil
	}
	switch v := value.(type) {
	case types.Null:
		return append(dst, "null"...), nil
	case types.Bool, types.Int, types.Uint:
		return fmt.Append(dst, v.Value()), nil
	case types.Double:
		if math.IsInf(float64(v), 0) || math.IsNaN(float64(v)) {
			return dst, errors.New("the value is not a finite number")
		}
		return strconv.AppendFloat(dst, float64(v), 'f', -1, 64), nil
	case types.String:
		return rawjson.AppendString(dst, string(v)), nil
	case types.Timestamp:
		return rawjson.AppendString(dst, v.UTC().Format(time.RFC3339)), nil
	case types.Duration:
		return rawjson.AppendString(dst, strconv.FormatFloat(v.Seconds(), 'f', -1, 64)+"s"), nil
	case apiservercel.Quantity:
		return rawjson.AppendString(dst, v.String()), nil
	case *types.Optional:
		if !v.HasValue() {
			return append(dst, "null"...), nil
		}
		return appendJSON(dst, v.GetValue())
	case traits.Lister:
		return appendList(dst, v)
	case traits.Mapper:
		return appendMap(dst, v)
	}
	if text, ok := value.Value().(fmt.Stringer); ok { // a version, a URL or an address
		return rawjson.AppendString(dst, text.String()), nil
	}
	return dst, fmt.Errorf("a %s has no JSON form", value.Type().TypeName())
}

func appendList(dst []byte, list traits.Lister) (_ []byte, err error) {
	dst = append(dst, '[')
	for items := list.Iterator(); err == nil && items.HasNext() == types.True; {
		dst, err = appendJSON(rawjson.AppendComma(dst), items.Next())
	}
	return append(dst, ']'), err
}

func appendMap(dst []byte, m traits.Mapper) (_ []byte, err error) {
	var keys []ref.Val
	for all := m.Iterator(); all.HasNext() == types.True; {
		keys = append(keys, all.Next())
	}
	name := func(key ref.Val) string { return fmt.Sprint(key.Value()) }
	slices.SortFunc(keys, func(a, b ref.Val) int { return strings.Compare(name(a), name(b)) })
	dst = append(dst, '{')
	for _, key := range keys {
		if dst, err = appendJSON(rawjson.AppendKey(dst, rawjson.Quote(name(key))), m.Get(key)); err != nil {
			break
		}
	}
	return append(dst, '}'), err
}
