package search

import (
	"math"
	"math/big"
	"slices"
	"strconv"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/api/resource"

	"fleetlens.io/fleetlens/internal/object/quantity"
	"fleetlens.io/fleetlens/internal/object/rawjson"
)

// sum adds numbers and quantities. It rounds nothing until it is read, so it does not matter how a scan was divided.
type sum struct {
	// whole has the small whole numbers, and rest, which may be nil, all others.
	whole      int64
	rest       *big.Float
	quantity   resource.Quantity
	isQuantity bool
}

// exactBits is enough for any sum of the float64s that read accepts.
const exactBits = 1536

// read adds a value, and reports whether it is one that can be added.
func (s *sum) read(value gjson.Result) bool {
	switch {
	case value.IsArray():
		return !slices.ContainsFunc(value.Array(), func(item gjson.Result) bool { return !s.read(item) })
	case value.Type == gjson.String:
		q, ok := quantity.Parse(value.Str)
		s.add(&sum{quantity: q, isQuantity: true})
		return ok
	case value.Type != gjson.Number || !(math.Abs(value.Num) < 1e100):
		return value.Type == gjson.Null
	case value.Num == float64(int16(value.Num)):
		s.whole += int64(value.Num)
	default:
		s.add(&sum{rest: big.NewFloat(value.Num)})
	}
	return true
}

func (s *sum) add(other *sum) {
	s.whole += other.whole
	if other.rest != nil {
		if s.rest == nil {
			s.rest = new(big.Float).SetPrec(exactBits)
		}
		s.rest.Add(s.rest, other.rest)
	}
	if other.isQuantity {
		s.quantity.Add(other.quantity)
		s.isQuantity = true
	}
}

func (s *sum) number() float64 {
	if s.rest == nil {
		return float64(s.whole)
	}
	total, _ := new(big.Float).Add(s.rest, new(big.Float).SetInt64(s.whole)).Float64()
	return total
}

func (s *sum) size() float64 { return s.number() + s.quantity.AsApproximateFloat64() }

func (s *sum) json() string {
	text := strconv.FormatFloat(s.number(), 'f', -1, 64)
	if !s.isQuantity {
		return text
	}
	total := s.quantity.DeepCopy()
	total.Add(resource.MustParse(text))
	return rawjson.Quote(total.String())
}
