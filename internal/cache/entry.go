package cache

import (
	"cmp"
	"encoding/binary"
	"iter"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"github.com/klauspost/compress/s2"

	"fleetlens.io/fleetlens/internal/object/podfacts"
	"fleetlens.io/fleetlens/internal/object/rawjson"
	"fleetlens.io/fleetlens/internal/object/table"
)

// The parts of an entry's blob, in order. The object's JSON follows the last.
const (
	partNamespace = iota
	partName
	partUID
	partMemberVersion
	partLabels // a list: key, value, key, …
	partFields // a list, in the order of the source's fields
	partOwners // a list of UIDs
	partCells
	parts
)

// Entry is one state of one member's object. It never changes once a collection holds it.
type Entry struct {
	// What a scan reads of every entry comes first, so that it is close together.
	source               *Source
	compressed, deleting bool
	// head is how many of the stored bytes hold the JSON up to metadataEnd. A Table's rows open no more than those.
	head  uint32
	facts podfacts.Facts
	blob  string // one allocation without pointers, so the garbage collector never looks inside
	ends  [parts]uint32

	dict    *s2.Dict
	seq     int64
	hash    uint64 // of the member's JSON
	created int64
	// Offsets in the object's JSON. versionAt is 0 if the object has no resourceVersion.
	metadataAt, metadataEnd, versionAt uint32
}

// Key names an entry within a collection. Collections are ordered by it.
type Key struct {
	Namespace, Name, Cluster string
}

// Compare orders keys by namespace, name and cluster.
func (k Key) Compare(other Key) int {
	if c := strings.Compare(k.Namespace, other.Namespace); c != 0 {
		return c
	}
	return cmp.Or(strings.Compare(k.Name, other.Name), strings.Compare(k.Cluster, other.Cluster))
}

// probe returns an entry that is good only for finding key in a tree.
func probe(key Key) *Entry {
	e := &Entry{source: &Source{Cluster: key.Cluster}, blob: key.Namespace + key.Name}
	e.ends[partNamespace], e.ends[partName] = uint32(len(key.Namespace)), uint32(len(e.blob))
	return e
}

func (e *Entry) part(i int) string { return e.blob[e.ends[i-1]:e.ends[i]] }

// Key returns the entry's key.
func (e *Entry) Key() Key { return Key{e.Namespace(), e.Name(), e.source.Cluster} }

// Source says which member the entry is from.
func (e *Entry) Source() *Source { return e.source }

// Cluster returns the member's name.
func (e *Entry) Cluster() string { return e.source.Cluster }

// Namespace returns the object's namespace.
func (e *Entry) Namespace() string { return e.blob[:e.ends[partNamespace]] }

// Name returns the object's name in its member.
func (e *Entry) Name() string { return e.part(partName) }

// UID returns the object's UID.
func (e *Entry) UID() string { return e.part(partUID) }

// MemberVersion returns the object's resourceVersion in its member.
func (e *Entry) MemberVersion() string { return e.part(partMemberVersion) }

// Created returns the object's creation time.
func (e *Entry) Created() time.Time { return time.Unix(e.created, 0) }

// Deleting reports whether the object has a deletionTimestamp.
func (e *Entry) Deleting() bool { return e.deleting }

// Owners yields the UIDs of the object's owners.
func (e *Entry) Owners() iter.Seq[string] { return list(e.part(partOwners)).all }

// Labels returns the object's labels.
func (e *Entry) Labels() Labels { return Labels(e.part(partLabels)) }

// Facts returns what was worked out of a pod when it entered a collection. For any other entry they know nothing.
func (e *Entry) Facts() *podfacts.Facts { return &e.facts }

// Row returns the object's Table row.
func (e *Entry) Row() table.Row {
	return table.Row{Layout: e.source.Layout, Packed: e.part(partCells), Cluster: e.source.Cluster}
}

// Field returns the value of a selectable field, and whether the entry's member lets it be selected.
func (e *Entry) Field(name string) (string, bool) {
	switch name {
	case FieldName:
		return e.Name(), true
	case FieldNamespace:
		return e.Namespace(), true
	}
	values := list(e.part(partFields))
	for i := range e.source.Fields {
		var value string
		value, values = values.next()
		if e.source.Fields[i].Name == name {
			return value, true
		}
	}
	return "", false
}

// Size estimates the memory that the entry takes, its places in the indexes included.
func (e *Entry) Size() int64 {
	const indexes = 192
	return int64(len(e.blob)) + int64(unsafe.Sizeof(*e)) + int64(e.facts.OwnBytes) + indexes
}

// JSONSize returns the length of what AppendJSON appends.
func (e *Entry) JSONSize() int {
	stored := e.blob[e.ends[parts-1]:]
	if !e.compressed {
		return len(stored)
	}
	head, _ := s2.DecodedLen(rawjson.Bytes(stored[:e.head]))
	rest, _ := s2.DecodedLen(rawjson.Bytes(stored[e.head:]))
	return head + rest
}

// AppendJSON appends the object with its cluster annotation, and with version as its resourceVersion.
func (e *Entry) AppendJSON(dst []byte, version int64) []byte {
	return e.appendStored(e.appendHead(dst, version), e.blob[e.ends[parts-1]+e.head:])
}

// AppendMetadata is AppendJSON for the object's metadata alone.
func (e *Entry) AppendMetadata(dst []byte, version int64) []byte {
	start := len(dst)
	dst = e.appendHead(dst, version)
	return append(dst[:start], dst[start+int(e.metadataAt):]...)
}

// AppendFront appends an object of the fields up to and including the metadata, which is cheaper than AppendJSON.
func (e *Entry) AppendFront(dst []byte, version int64) []byte {
	return append(e.appendHead(dst, version), '}')
}

// AppendBack appends an object of the fields that AppendFront leaves out. They are usually the spec and the status.
func (e *Entry) AppendBack(dst []byte) []byte {
	start := len(dst)
	if dst = e.appendStored(dst, e.blob[e.ends[parts-1]+e.head:]); dst[start] == '}' {
		return append(dst[:start], "{}"...)
	}
	dst[start] = '{' // in place of the comma after the metadata
	return dst
}

func (e *Entry) appendHead(dst []byte, version int64) []byte {
	at := len(dst) + int(e.versionAt)
	if dst = e.appendStored(dst, e.blob[e.ends[parts-1]:][:e.head]); e.versionAt > 0 {
		strconv.AppendInt(dst[at:at:at+len(versionPlace)], version, 10)
	}
	return dst
}

func (e *Entry) appendStored(dst []byte, stored string) []byte {
	if e.compressed {
		return appendDecompressed(dst, stored, e.dict)
	}
	return append(dst, stored...)
}

// list is strings in a row, each after its length.
type list string

func appendItem(dst []byte, item string) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(item))), item...)
}

func (l list) next() (string, list) {
	if end := 1 + int(l[0]); l[0] < 0x80 { // nearly all are this short
		return string(l[1:end]), l[end:]
	}
	size, n := binary.Uvarint(rawjson.Bytes(string(l)))
	end := n + int(size)
	return string(l[n:end]), l[end:]
}

func (l list) all(yield func(string) bool) {
	for l != "" {
		var item string
		if item, l = l.next(); !yield(item) {
			return
		}
	}
}

// Labels is an entry's labels, as label selectors read them.
type Labels list

// All yields each key and value.
func (l Labels) All(yield func(key, value string) bool) {
	for rest := list(l); rest != ""; {
		var key, value string
		key, rest = rest.next()
		if value, rest = rest.next(); !yield(key, value) {
			return
		}
	}
}

// Lookup returns a label's value, and whether it is set.
func (l Labels) Lookup(label string) (string, bool) {
	for key, value := range l.All {
		if key == label {
			return value, true
		}
	}
	return "", false
}

// Has reports whether a label is set.
func (l Labels) Has(label string) bool {
	_, ok := l.Lookup(label)
	return ok
}

// Get returns a label's value.
func (l Labels) Get(label string) string {
	value, _ := l.Lookup(label)
	return value
}
