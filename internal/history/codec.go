package history

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"fmt"
	"sync"

	"github.com/klauspost/compress/zstd"
	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/object/rawjson"
	"fleetlens.io/fleetlens/internal/query/change"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// separator is a byte that JSON text cannot hold.
const separator = 0

// state is an object as the record has it: its Table cells as JSON, by name, then separator, then its own JSON.
type state []byte

func (s state) object() string {
	_, object, _ := bytes.Cut(s, []byte{separator})
	return rawjson.View(object)
}

// cells returns the state's cells under some columns, as a JSON array.
func (s state) cells(columns []metav1.TableColumnDefinition, names []string) []byte {
	byName, _, _ := bytes.Cut(s, []byte{separator})
	known, cells := rawjson.Split(nil, rawjson.View(byName)), []byte{'['}
	for i := range columns {
		cell := gjson.Result{Raw: "null"}
		for _, field := range known {
			if field.Key.Str == names[i] {
				cell = field.Value
			}
		}
		cells = append(rawjson.AppendComma(cells), cell.Raw...)
	}
	return append(cells, ']')
}

// appendState appends an entry's state, and reports whether it has left out values that are secret.
func appendState(dst []byte, kind string, e *cache.Entry) (_ []byte, hasHidden bool) {
	dst = append(dst, '{')
	for name, cell := range e.Row().Cells() {
		// A cell that tells time is worked out anew from the object. Any fixed moment keeps it from looking changed.
		dst = append(rawjson.AppendKey(dst, rawjson.Quote(name)), cell.JSON(e.Created())...)
	}
	dst = append(dst, '}', separator)
	start := len(dst)
	dst = e.AppendJSON(dst, 0)
	if scrubbed, hasHidden := change.Scrub(kind, rawjson.View(dst[start:])); hasHidden {
		return append(dst[:start], scrubbed...), true
	}
	return dst, false
}

// detail is the part of a change that is not searched by SQLite. A change's data is this as JSON, then separator, then a delta.
type detail struct {
	Manager    string                        `json:"manager,omitempty"`
	Fields     []searchv1alpha1.ChangedField `json:"fields,omitempty"`
	MoreFields int                           `json:"moreFields,omitempty"`
	Health     string                        `json:"health,omitempty"`
	Message    string                        `json:"message,omitempty"`
	Workload   string                        `json:"generateName,omitempty"`
	Labels     json.RawMessage               `json:"labels,omitempty"`
	// LabelsBefore is set if they were others.
	LabelsBefore json.RawMessage `json:"labelsBefore,omitempty"`
}

// unpackChange returns the JSON of a change's detail, and its delta.
func unpackChange(packed []byte) (detail, delta []byte, _ error) {
	plain, err := unpack(nil, packed)
	detail, delta, _ = bytes.Cut(plain, []byte{separator})
	return detail, delta, err
}

// dictionary is text that objects and changes commonly have. Each is compressed by itself, and would hardly shrink
// without it. It is part of the format, and must never change.
//
//go:embed dictionary.txt
var dictionary []byte

const dictionaryID = 1

// The options are constant, so neither constructor can fail. Each frame has a checksum.
func newEncoder() *zstd.Encoder {
	e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20),
		zstd.WithEncoderDictRaw(dictionaryID, dictionary))
	return e
}

var decoder = sync.OnceValue(func() *zstd.Decoder {
	d, _ := zstd.NewReader(nil, zstd.WithDecoderDictRaw(dictionaryID, dictionary), zstd.WithDecoderMaxMemory(256<<20))
	return d
})

func unpack(dst, packed []byte) ([]byte, error) {
	plain, err := decoder().DecodeAll(packed, dst)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errDamaged, err)
	}
	return plain, nil
}
