package table

import (
	"iter"
	"strconv"
	"strings"
	"time"

	"fleetlens.io/fleetlens/internal/object/rawjson"
)

// Cell is one cell of a stored row.
type Cell string

// Cells yields a row's cells, each with its column's distinct name.
func (r Row) Cells() iter.Seq2[string, Cell] {
	return func(yield func(string, Cell) bool) {
		for i, rest := 0, r.Packed; rest != ""; i++ {
			var cell string
			if cell, rest, _ = strings.Cut(rest, cellEnd); !yield(r.Layout.names[i], Cell(cell)) {
				return
			}
		}
	}
}

// Cell returns the row's cell of that name, or "".
func (r Row) Cell(name string) Cell {
	for column, cell := range r.Cells() {
		if column == name {
			return cell
		}
	}
	return ""
}

// JSON returns the cell as it reads at now.
func (c Cell) JSON(now time.Time) string {
	if !strings.HasPrefix(string(c), timeMark) {
		return string(c)
	}
	return rawjson.View(appendCell(nil, string(c), now))
}

// Since returns the moment that a cell counts from, if it is an age and nothing else.
func (c Cell) Since() (time.Time, bool) {
	rest, isAge := strings.CutPrefix(string(c), timeMark+timeMark)
	if !isAge {
		return time.Time{}, false
	}
	unix, _, _ := strings.Cut(rest, timeMark)
	seconds, _ := strconv.ParseInt(unix, 10, 64)
	return time.Unix(seconds, 0), true
}
