package search

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"fleetlens.io/fleetlens/internal/object/quantity"
	"fleetlens.io/fleetlens/internal/object/rawjson"
	"fleetlens.io/fleetlens/internal/object/table"
)

// key is something of the subject to sort or group by.
type key struct {
	// json's result is valid until its next call.
	json func() string
	rank func() rank
	// field is set for a standard key, cell for a cell, and value for a column.
	field string
	cell  string
	value func() *value
}

// key finds what a name stands for: a column, else a standard key, else a cell, in any letter case if need be.
func (r *run) key(ctx context.Context, path *field.Path, name string) (key, error) {
	s := &r.subject
	if column := r.column(name); column >= 0 {
		value := func() *value { return r.value(ctx, column) }
		return key{value: value, json: func() string { return value().json }, rank: func() rank { return value().rank() }}, nil
	}
	text := map[string]func() string{
		"cluster": func() string { return s.Cluster() }, "kind": func() string { return s.Source().Kind.Kind },
		"namespace": func() string { return s.Namespace() }, "name": func() string { return s.Name() },
	}[name]
	if name == "created" {
		return key{
			json: func() string { return timeJSON(s.Created()) }, field: name,
			rank: func() rank { return rank{class: number, number: float64(s.Created().Unix())} },
		}, nil
	} else if text != nil {
		var quoted []byte
		return key{
			field: name,
			json: func() string {
				quoted = rawjson.AppendString(quoted[:0], text())
				return rawjson.View(quoted)
			},
			rank: func() rank { return rank{class: word, text: text()} },
		}, nil
	}
	var cells []string
	for _, k := range r.status.Kinds {
		for _, cell := range k.Cells {
			if !slices.Contains(cells, cell.Name) {
				cells = append(cells, cell.Name)
			}
		}
	}
	if at := slices.IndexFunc(cells, func(cell string) bool { return strings.EqualFold(cell, name) }); at >= 0 && !slices.Contains(cells, name) {
		name = cells[at]
	} else if at < 0 && len(cells) > 0 {
		return key{}, invalid(path, "%.70q is not a column, a cell (%s), or one of cluster, kind, namespace, name and created", name, strings.Join(cells, ", "))
	}
	return s.cellKey(name), nil
}

func timeJSON(t time.Time) string { return rawjson.Quote(t.UTC().Format(time.RFC3339)) }

func (s *subject) cellKey(name string) key {
	// Neighbours mostly have the same cell.
	var last table.Cell
	var lastRank rank
	return key{
		cell: name,
		json: func() string { return cmp.Or(s.cell(name).JSON(s.now), "null") },
		rank: func() rank {
			if cell := s.cell(name); cell != last {
				last, lastRank = cell, rankOfCell(name, cell, s.now)
			}
			return lastRank
		},
	}
}

func rankOfCell(name string, cell table.Cell, now time.Time) rank {
	if since, isAge := cell.Since(); isAge {
		return rank{class: number, number: now.Sub(since).Seconds()}
	}
	value := gjson.Parse(cell.JSON(now))
	if name == "Name" && cell != "" {
		return rank{class: word, text: value.Str}
	}
	return rankOf(value, name == "Duration" || name == "Age")
}

// rank is a value's place in an order: first what is not set, then what has a size, then words.
type rank struct {
	class  int
	number float64
	text   string
}

const (
	unset = iota
	number
	word
)

func (a rank) compare(b rank) int {
	switch {
	case a.class != b.class:
		return a.class - b.class
	case a.number != b.number:
		return cmp.Compare(a.number, b.number)
	}
	return strings.Compare(a.text, b.text)
}

// rankOf ranks a value as people read it. Only its column tells whether 5m is minutes or millicores.
func rankOf(value gjson.Result, isDuration bool) rank {
	switch value.Type {
	case gjson.Null:
		return rank{}
	case gjson.Number:
		return rank{class: number, number: value.Num}
	case gjson.String:
	default:
		return rank{class: word, text: value.Raw}
	}
	text := value.Str
	if text == "" || text == "<none>" || text == "<unknown>" {
		return rank{}
	}
	if size, ok := sizeOf(text, isDuration); ok {
		return rank{class: number, number: size}
	}
	return rank{class: word, text: text}
}

// sizeOf reads 512Mi, 2d3h, 1/2 and "3 (5m ago)".
func sizeOf(text string, isDuration bool) (float64, bool) {
	if text[0] > '9' {
		return 0, false
	}
	text, _, _ = strings.Cut(text, " (")
	if part, whole, isRatio := strings.Cut(text, "/"); isRatio {
		a, errA := strconv.Atoi(part)
		b, errB := strconv.Atoi(whole)
		if b == 0 { // all of nothing is ready
			a, b = 1, 1
		}
		return float64(a) / float64(b), errA == nil && errB == nil
	}
	if seconds, ok := secondsOf(text); ok && (isDuration || !strings.HasSuffix(text, "m") || strings.Contains(text, "h")) {
		return seconds, true
	}
	if whole, err := strconv.Atoi(text); err == nil {
		return float64(whole), true
	}
	q, ok := quantity.Parse(text)
	return q.AsApproximateFloat64(), ok
}

func secondsOf(text string) (seconds float64, ok bool) {
	for text != "" {
		at := strings.IndexAny(text, "smhdy")
		if at < 1 || strings.Trim(text[:at], "-.0123456789") != "" {
			return 0, false
		}
		count, err := strconv.ParseFloat(text[:at], 64)
		if err != nil {
			return 0, false
		}
		seconds += count * [...]float64{1, 60, 3600, 24 * 3600, 365 * 24 * 3600}[strings.IndexByte("smhdy", text[at])]
		text, ok = text[at+1:], true
	}
	return seconds, ok
}

// order returns the places of results in sorted order, given each one's ranks in a row. Ties keep their order.
func order(count int, ranks []rank, sort []string) []int {
	places := make([]int, count)
	for i := range places {
		places[i] = i
	}
	slices.SortFunc(places, func(a, b int) int {
		return cmp.Or(compareRanks(ranks[a*len(sort):], ranks[b*len(sort):], sort), a-b)
	})
	return places
}

func compareRanks(a, b []rank, sort []string) int {
	for i, name := range sort {
		if c := a[i].compare(b[i]); c != 0 && strings.HasPrefix(name, "-") {
			return -c
		} else if c != 0 {
			return c
		}
	}
	return 0
}
