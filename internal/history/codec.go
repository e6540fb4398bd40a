package history

import (
	"bytes"
	"cmp"
	_ "embed"
	"encoding/json"
	"fmt"
	"strconv"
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
	start := len(dst)
	dst = append(dst, '{')
	for name, cell := range e.Row().Cells() {
		// A cell that tells time is worked out anew from the object. Any fixed moment keeps it from looking changed.
		dst = append(rawjson.AppendKey(dst, rawjson.Quote(name)), cell.JSON(e.Created())...)
	}
	dst = append(dst, '}')
	// A cell may quote a Secret, as the message of an Event about a failed apply does.
	if scrubbed, hasHidden := change.Scrub("", rawjson.View(dst[start:])); hasHidden {
		dst = append(dst[:start], scrubbed...)
	}
	dst = append(dst, separator)
	start = len(dst)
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

// appendJSON appends what json.Marshal would, without checking the values again.
func (d *detail) appendJSON(dst []byte) []byte {
	text := func(key, value string) {
		if value != "" {
			dst = rawjson.AppendString(rawjson.AppendKey(dst, key), value)
		}
	}
	raw := func(key string, value []byte) {
		if len(value) > 0 {
			dst = append(rawjson.AppendKey(dst, key), value...)
		}
	}
	dst = append(dst, '{')
	text(`"manager"`, d.Manager)
	if len(d.Fields) > 0 {
		dst = append(rawjson.AppendKey(dst, `"fields"`), '[')
		for i := range d.Fields {
			dst = appendField(rawjson.AppendComma(dst), &d.Fields[i])
		}
		dst = append(dst, ']')
	}
	if d.MoreFields > 0 {
		dst = strconv.AppendInt(rawjson.AppendKey(dst, `"moreFields"`), int64(d.MoreFields), 10)
	}
	text(`"health"`, d.Health)
	text(`"message"`, d.Message)
	text(`"generateName"`, d.Workload)
	raw(`"labels"`, d.Labels)
	raw(`"labelsBefore"`, d.LabelsBefore)
	return append(dst, '}')
}

func appendField(dst []byte, f *searchv1alpha1.ChangedField) []byte {
	dst = rawjson.AppendString(append(dst, `{"path":`...), f.Path)
	dst = append(append(dst, `,"before":`...), cmp.Or(rawjson.View(f.Before.Raw), "null")...)
	dst = append(append(dst, `,"after":`...), cmp.Or(rawjson.View(f.After.Raw), "null")...)
	if f.Hidden {
		dst = append(dst, `,"hidden":true`...)
	}
	return append(dst, '}')
}

// unpackChange returns the JSON of a change's detail, and its delta.
func unpackChange(name string, packed []byte) (detail, delta []byte, _ error) {
	plain, err := unpack(nil, name, packed)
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

// packer compresses states and changes, for one goroutine.
type packer struct {
	short shortener
	long  *zstd.Encoder // made when it is first needed
}

// append appends the compressed form of a text about the object of some name.
func (p *packer) append(dst []byte, name string, plain []byte) []byte {
	if len(name)+len(plain) <= maxShort {
		// What is left larger than a page is mostly text of its own, on which zstd does better.
		if packed := p.short.append(dst, name, plain); len(packed)-len(dst) <= pageSize {
			return packed
		}
	}
	if p.long == nil {
		p.long = newEncoder()
	}
	return p.long.EncodeAll(plain, dst)
}

// unpack returns the text that a packer was given with the same name. It may use the room of buffer.
func unpack(buffer []byte, name string, packed []byte) ([]byte, error) {
	if len(packed) > 0 && packed[0] == shortMark {
		return expand(buffer, name, packed)
	}
	plain, err := decoder().DecodeAll(packed, buffer[:0])
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errDamaged, err)
	}
	return plain, nil
}
