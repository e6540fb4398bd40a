package expr

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	apiservercel "k8s.io/apiserver/pkg/cel"

	"fleetlens.io/fleetlens/internal/object/rawjson"
)

// MaxValueBytes is the most JSON in one result.
const MaxValueBytes = 64 << 10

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
		return append(dst, o.whole()...), nil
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
