// Package table keeps the members' Table cells, brings those that tell time up to date, and merges the columns
// of members that differ. It does no I/O.
package table

import (
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"fleetlens.io/fleetlens/internal/object/rawjson"
)

// A packed row is its cells as JSON text, each ended by cellEnd. A cell that tells time is stored as
// timeMark, the text before the duration, timeMark, a Unix time, timeMark, the text after. JSON text can hold
// neither byte.
const (
	cellEnd  = "\x00"
	timeMark = "\x01"
)

// Layout is one member's columns for one resource.
type Layout struct {
	Columns []metav1.TableColumnDefinition

	names     []string // see DistinctNames
	clocks    []clock  // by column; nil where a cell does not tell time
	datePaths map[string]string
	madeUp    bool
}

// NewLayout describes a member's Table. datePaths holds the JSONPath of each of a CRD's date columns, by name.
// Without columns, as from an API that has no Tables, the layout is Name and Age.
func NewLayout(resource schema.GroupResource, columns []metav1.TableColumnDefinition, datePaths map[string]string) *Layout {
	l := &Layout{Columns: columns, datePaths: datePaths}
	if len(columns) == 0 {
		l.madeUp = true
		l.Columns = []metav1.TableColumnDefinition{
			{Name: "Name", Type: "string", Format: "name", Description: "The object's name."},
			{Name: "Age", Type: "string", Description: "The time since the object was created."},
		}
	}
	l.names = DistinctNames(l.Columns)
	for _, column := range l.Columns {
		l.clocks = append(l.clocks, clockFor(resource, column.Name, datePaths))
	}
	return l
}

// DistinctNames returns the names by which queries know columns. A CRD may use one name twice, and the second is
// then called "Available (2)".
func DistinctNames(columns []metav1.TableColumnDefinition) (names []string) {
	for _, column := range columns {
		name := column.Name
		for n := 2; slices.Contains(names, name); n++ {
			name = column.Name + " (" + strconv.Itoa(n) + ")"
		}
		names = append(names, name)
	}
	return names
}

// NewLiveLayout describes a Table that is served as soon as it is read, so that the member's cells are current.
func NewLiveLayout(columns []metav1.TableColumnDefinition) *Layout {
	l := NewLayout(schema.GroupResource{}, columns, nil)
	if !l.madeUp {
		clear(l.clocks)
	}
	return l
}

// Equal reports whether both layouts pack a row alike.
func (l *Layout) Equal(other *Layout) bool {
	return slices.Equal(l.Columns, other.Columns) && slices.EqualFunc(l.Columns, other.Columns,
		func(a, _ metav1.TableColumnDefinition) bool { return l.datePaths[a.Name] == other.datePaths[a.Name] })
}

// Pack appends the stored form of a row, given its cells as a JSON array and its object.
func (l *Layout) Pack(dst []byte, cells string, object rawjson.Object) []byte {
	if l.madeUp {
		cells = "[" + rawjson.Quote(object.Get("metadata.name").Str) + `,"<unknown>"]`
	}
	column := 0
	for _, cell := range gjson.Parse(cells).ForEach {
		if column == len(l.clocks) {
			break
		}
		dst = append(packCell(dst, cell, l.clocks[column], object), cellEnd...)
		column++
	}
	return dst
}

func packCell(dst []byte, cell gjson.Result, clock clock, object rawjson.Object) []byte {
	if clock == nil {
		return append(dst, cell.Raw...)
	}
	before, since, after := clock(cell.Str, object)
	if since.IsZero() {
		return append(dst, cell.Raw...)
	}
	dst = append(append(append(dst, timeMark...), before...), timeMark...)
	dst = strconv.AppendInt(dst, since.Unix(), 10)
	return append(append(dst, timeMark...), after...)
}

// split appends the cells of a packed row to cells.
func split(cells []string, packed string) []string {
	for packed != "" {
		var cell string
		cell, packed, _ = strings.Cut(packed, cellEnd)
		cells = append(cells, cell)
	}
	return cells
}
