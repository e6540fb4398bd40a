package table

import (
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"fleetlens.io/fleetlens/internal/object/rawjson"
)

// Merged is the fleet's columns for one reply: the members', matched by name, and Cluster last. It is not safe
// for concurrent use.
type Merged struct {
	Columns []metav1.TableColumnDefinition

	positions map[*Layout][]int // for each merged column but the last, its place in a layout, or -1
	cells     []string
}

// Merge returns the union of the layouts' columns, in the order of the layout that has the most.
func Merge(layouts []*Layout) *Merged {
	if len(layouts) == 0 {
		layouts = []*Layout{NewLayout(schema.GroupResource{}, nil, nil)}
	}
	layouts = slices.Clone(layouts)
	slices.SortStableFunc(layouts, func(a, b *Layout) int { return len(b.Columns) - len(a.Columns) })
	columns := slices.Clone(layouts[0].Columns)
	for _, layout := range layouts[1:] {
		next := map[string]int{} // a CRD may use one name for two columns
		for _, column := range layout.Columns {
			at := find(columns, column.Name, next[column.Name])
			if at < 0 {
				at, columns = len(columns), append(columns, column)
			}
			next[column.Name] = at + 1
		}
	}
	columns = append(columns, metav1.TableColumnDefinition{
		Name: "Cluster", Type: "string", Description: "The member of the fleet that holds the object.",
	})
	return &Merged{Columns: columns, positions: map[*Layout][]int{}}
}

// find returns the place of the first column of that name at or after from, or -1.
func find(columns []metav1.TableColumnDefinition, name string, from int) int {
	for i := from; i < len(columns); i++ {
		if columns[i].Name == name {
			return i
		}
	}
	return -1
}

func (m *Merged) positionsIn(layout *Layout) []int {
	positions, ok := m.positions[layout]
	if ok {
		return positions
	}
	next := map[string]int{}
	for _, column := range m.Columns[:len(m.Columns)-1] {
		at := find(layout.Columns, column.Name, next[column.Name])
		next[column.Name] = max(next[column.Name], at+1)
		positions = append(positions, at)
	}
	m.positions[layout] = positions
	return positions
}

// Row is a stored row and where it came from.
type Row struct {
	Layout  *Layout
	Packed  string
	Cluster string
	// Qualified writes the name cell as name@cluster.
	Qualified bool
}

// AppendCells appends the row's cells, as they read at now, as a JSON array.
func (m *Merged) AppendCells(dst []byte, row Row, now time.Time) []byte {
	m.cells = split(m.cells[:0], row.Packed)
	dst = append(dst, '[')
	for _, at := range m.positionsIn(row.Layout) {
		switch {
		case at < 0 || at >= len(m.cells):
			dst = append(dst, "null"...)
		case row.Qualified && isName(row.Layout.Columns[at]) && strings.HasPrefix(m.cells[at], `"`):
			name := m.cells[at]
			dst = append(append(append(append(dst, name[:len(name)-1]...), '@'), row.Cluster...), '"')
		default:
			dst = appendCell(dst, m.cells[at], now)
		}
		dst = append(dst, ',')
	}
	return append(rawjson.AppendString(dst, row.Cluster), ']')
}

func isName(column metav1.TableColumnDefinition) bool {
	return column.Format == "name" || column.Name == "Name"
}

func appendCell(dst []byte, cell string, now time.Time) []byte {
	rest, timed := strings.CutPrefix(cell, timeMark)
	if !timed {
		return append(dst, cell...)
	}
	before, rest, _ := strings.Cut(rest, timeMark)
	unix, after, _ := strings.Cut(rest, timeMark)
	seconds, _ := strconv.ParseInt(unix, 10, 64)
	dst = append(append(dst, '"'), before...)
	dst = appendAge(dst, now.Sub(time.Unix(seconds, 0)))
	return append(append(dst, after...), '"')
}
