package search

import (
	"encoding/binary"
	"math"
	"slices"
	"strconv"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/api/resource"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/object/podfacts"
	"fleetlens.io/fleetlens/internal/object/rawjson"
	"fleetlens.io/fleetlens/internal/query/expr"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// inputs says how to get what an expression reads of an object, with the least opening of it.
type inputs struct {
	*expr.Reads
	// cells are the names of those that are read, unless all are.
	cells    []string
	allCells bool
	// fields are the object's top-level fields that are read, unless it is read whole. half is where they should be.
	fields []string
	whole  bool
	half   half
	// shallow has a function for each value that is read of the object, if an entry may have them all outside its JSON.
	shallow   []shallowInput
	isShallow bool
	// inOutline is set if a pod's outline has all that is read of the object.
	inOutline bool
}

// shallowInput returns text that stands for one value of an object, or "" if the entry cannot tell.
type shallowInput func(*cache.Entry) string

func newInputs(reads *expr.Reads) *inputs {
	in := &inputs{Reads: reads, isShallow: true, inOutline: podfacts.OutlineProjection.Covers(&reads.Object)}
	cells, onlyCells := reads.Cells.Keys()
	fields, onlyFields := reads.Object.Keys()
	in.cells, in.allCells, in.fields, in.whole = cells, !onlyCells, fields, !onlyFields
	isInFront := func(field string) bool { return field == "metadata" || field == "kind" || field == "apiVersion" }
	if !slices.ContainsFunc(fields, isInFront) {
		in.half = backHalf
	} else if !slices.ContainsFunc(fields, func(field string) bool { return !isInFront(field) }) {
		in.half = frontHalf
	}
	for _, field := range fields {
		in.addShallow(field, reads.Object.Field(field))
	}
	return in
}

// podFields are those of a pod that an entry keeps, and that are always text.
var podFields = []string{cache.FieldNode, "spec.restartPolicy", "spec.schedulerName", "spec.serviceAccountName", "status.phase", "status.podIP"}

func (in *inputs) addShallow(top string, wanted *rawjson.Projection) {
	keys, only := wanted.Keys()
	in.isShallow = in.isShallow && only && len(keys) > 0
	for _, key := range keys {
		switch path := top + "." + key; {
		case path == cache.FieldName:
			in.shallow = append(in.shallow, (*cache.Entry).Name)
		case path == cache.FieldNamespace:
			in.shallow = append(in.shallow, (*cache.Entry).Namespace)
		case path == "metadata.labels":
			in.addLabels(wanted.Field(key))
		case slices.Contains(podFields, path):
			in.shallow = append(in.shallow, ofPod(func(e *cache.Entry) string { value, _ := e.Field(path); return value }))
		case top == "spec" && podfacts.OutlineProjection.Field(top).Field(key).Covers(wanted.Field(key)):
			in.shallow = append(in.shallow, ofPod(func(e *cache.Entry) string { return e.Facts().Containers.Outline }))
		default:
			in.isShallow = false
		}
	}
}

func ofPod(read shallowInput) shallowInput {
	return func(e *cache.Entry) string {
		if !e.Facts().Known() {
			return ""
		}
		return read(e)
	}
}

func (in *inputs) addLabels(wanted *rawjson.Projection) {
	keys, only := wanted.Keys()
	// An entry's labels leave out one that would pass for the fleet's own.
	in.isShallow = in.isShallow && only && len(keys) > 0 && !slices.Contains(keys, fleetv1alpha1.ClusterKey)
	for _, key := range keys {
		in.shallow = append(in.shallow, func(e *cache.Entry) string {
			value, isSet := e.Labels().Lookup(key)
			if !isSet && e.Labels() != "" {
				return "no such label" // which is no label's value
			}
			return value
		})
	}
}

// reader gets the inputs of expressions, and is the subject that they are evaluated on.
type reader struct {
	*subject
	inputs *inputs
	// source is where the JSON of the expression in hand comes from.
	source               jsonSource
	signature, projected []byte
}

type jsonSource int

const (
	fromWhole jsonSource = iota
	fromOutline
	// fromProjection has yet to be made, unlike fromProjected.
	fromProjection
	fromProjected
)

// sign turns to an expression on a subject. It returns bytes that are equal only for subjects on which the expression
// has the same value, unless it reads too much for that to be worth knowing. They are valid until the next call.
func (r *reader) sign(in *inputs, s *subject) (signature []byte, isSigned bool) {
	r.subject, r.inputs, r.source, r.signature = s, in, fromWhole, r.signature[:0]
	if in.whole || !r.signFacts() {
		return nil, false
	}
	if r.source = fromProjection; in.inOutline && s.Facts().Known() {
		r.source = fromOutline
	}
	if in.Cluster {
		r.add(s.Cluster())
	}
	if in.allCells {
		for name, json := range s.Cells() {
			r.add(name)
			r.add(json)
		}
		r.add("")
	}
	for _, name := range in.cells {
		r.add(s.cell(name).JSON(s.now))
	}
	if before := len(r.signature); !r.signShallow() {
		r.signature = r.signature[:before]
		r.add("") // with which no shallow input starts
		r.add(r.JSON())
	}
	return r.signature, true
}

// add appends text to the signature, with its length, so that no two lists of texts give the same bytes.
func (r *reader) add(text string) {
	size := len(text)
	r.signature = append(append(r.signature, byte(size), byte(size>>8), byte(size>>16), byte(size>>24)), text...)
}

func (r *reader) signFacts() bool {
	facts := r.Facts()
	if r.inputs.Images && !facts.Known() {
		return false
	} else if r.inputs.Images {
		r.add(facts.Containers.Outline)
	}
	for _, name := range r.inputs.Requests {
		amount := facts.Requests.Of(name)
		if amount == nil {
			return false
		}
		r.addQuantity(amount)
	}
	return true
}

// addQuantity adds more than the text. 500m and 500m make a quantity that reads 1, but of which isInteger() is false,
// and asApproximateFloat() too depends on the unit that a quantity is held in.
func (r *reader) addQuantity(amount *resource.Quantity) {
	_, isInteger := amount.AsInt64()
	r.add(amount.String())
	r.add(string(amount.Format))
	r.add(strconv.FormatBool(isInteger))
	r.signature = binary.LittleEndian.AppendUint64(r.signature, math.Float64bits(amount.AsApproximateFloat64()))
}

func (r *reader) signShallow() bool {
	if !r.inputs.isShallow {
		return false
	}
	for _, read := range r.inputs.shallow {
		text := read(r.Entry)
		if text == "" {
			return false
		}
		r.add(text)
	}
	return true
}

// JSON returns as much of the object as the expression reads.
func (r *reader) JSON() string {
	switch r.source {
	case fromWhole:
		return r.subject.JSON()
	case fromOutline:
		return r.Facts().Containers.Outline
	case fromProjection:
		r.project()
	}
	return rawjson.View(r.projected)
}

func (r *reader) project() {
	in := r.inputs
	if r.source, r.projected = fromProjected, append(r.projected[:0], "{}"...); len(in.fields) == 0 {
		return
	}
	r.projected = in.Object.Append(r.projected[:0], r.open(in.half))
	// A server may write an object's fields in any order.
	if r.json == "" && slices.ContainsFunc(in.fields, func(field string) bool {
		return !gjson.Get(rawjson.View(r.projected), gjson.Escape(field)).Exists()
	}) {
		r.projected = in.Object.Append(r.projected[:0], r.subject.JSON())
	}
}
