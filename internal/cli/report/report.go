package report

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"k8s.io/cli-runtime/pkg/printers"
	"sigs.k8s.io/yaml"
)

// Formats are the values of -o.
var Formats = []string{"table", "wide", "json", "yaml", "name", "csv"}

// Report is an answer in each of its forms.
type Report struct {
	header []string
	rows   [][]string
	// wide marks the columns that only -o wide and csv show.
	wide map[int]bool
	// draw, if set, is shown in place of the table.
	draw  func(w io.Writer, color bool)
	names []string
	// summary, if set, is what -o table shows. The other formats have a row for each object.
	summary *Report
	// after, if set, follows a table, and goes with the notes for other formats.
	after *Report
	data  any
	// none is said in place of an empty table.
	none string
}

// NewTable returns a report that is a table, and data for -o json and yaml.
func NewTable(header []string, rows [][]string, data any) *Report {
	return &Report{header: header, rows: rows, data: data}
}

// Print writes the report to out, or says to notes that there is nothing in it.
func (r *Report) Print(out, notes io.Writer, format string, color bool) error {
	var text strings.Builder
	switch {
	case format == "json" || format == "yaml":
		if err := r.encode(&text, format); err != nil {
			return err
		}
	case format == "csv":
		r.writeCSV(&text)
	case len(r.rows) == 0:
		fmt.Fprintln(notes, r.none)
	case format == "name":
		for _, name := range r.names {
			text.WriteString(Plain(name) + "\n")
		}
	case format == "table" && r.summary != nil:
		r.summary.writeTable(&text, false)
	case r.draw != nil:
		r.draw(&text, color)
	default:
		r.writeTable(&text, format == "wide")
	}
	if r.after != nil && (format == "table" || format == "wide") {
		if text.Len() > 0 {
			text.WriteString("\n")
		}
		r.after.writeTable(&text, false)
	} else if r.after != nil {
		r.after.writeTable(notes, false)
	}
	_, err := io.WriteString(out, text.String())
	return err
}

// Lines returns what Print shows for table, wide or diff, with a tab between cells and no padding. The header is
// apart if all lines are its rows. Without any row, none says so.
func (r *Report) Lines(format string) (header string, lines []string, none string) {
	var text strings.Builder
	if r.after != nil {
		r.after.writeCells(&text, false)
	}
	switch {
	case len(r.rows) == 0:
		none = r.none
	case format == "table" && r.summary != nil:
		r.summary.writeCells(&text, false)
	case r.draw != nil:
		r.draw(&text, false)
	default:
		r.writeCells(&text, format == "wide")
	}
	lines = strings.FieldsFunc(text.String(), func(c rune) bool { return c == '\n' })
	if r.after == nil && r.draw == nil && r.header != nil && len(lines) > 0 {
		return lines[0], lines[1:], none
	}
	return "", lines, none
}

func (r *Report) encode(w *strings.Builder, format string) error {
	var encoded strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(r.data); err != nil {
		return err
	}
	text := PlainJSON(encoded.String())
	if format == "json" {
		w.WriteString(text)
		return nil
	}
	converted, err := yaml.JSONToYAML([]byte(text))
	if bytes.ContainsFunc(converted, func(c rune) bool { return unicode.Is(unicode.Bidi_Control, c) }) {
		converted = []byte(text) // the converter would leave those bare, and JSON is YAML too
	}
	w.Write(converted)
	return err
}

func (r *Report) writeTable(w io.Writer, wide bool) {
	table := printers.GetNewTabWriter(w)
	r.writeCells(table, wide)
	table.Flush()
}

// writeCells writes the header, if there is one, and the rows, with tabs between the cells.
func (r *Report) writeCells(table io.Writer, wide bool) {
	var cells []string
	write := func(row []string, show func(string) string) {
		cells = cells[:0]
		for i, cell := range row {
			if wide || !r.wide[i] {
				cells = append(cells, Plain(show(cell)))
			}
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	if r.header != nil {
		write(r.header, strings.ToUpper)
	}
	for _, row := range r.rows {
		write(row, func(cell string) string { return cmp.Or(cell, "-") })
	}
}

var (
	// A spreadsheet that splits at semicolons starts a new cell after each. Tabs and line breaks are escaped by then.
	formula = regexp.MustCompile(`(^|;)([\p{Z}\x{FEFF}"]*[=+\-@＝＋－＠])`)
	numeral = regexp.MustCompile(`^-\d+(\.\d+)?$`)
)

func (r *Report) writeCSV(w *strings.Builder) {
	records, rows := [][]string{}, r.rows
	if r.header != nil {
		rows = append([][]string{r.header}, rows...)
	}
	for _, row := range rows {
		var record []string
		for _, cell := range row {
			if !numeral.MatchString(cell) {
				cell = formula.ReplaceAllString(Plain(cell), "$1'$2")
			}
			record = append(record, cell)
		}
		records = append(records, record)
	}
	_ = csv.NewWriter(w).WriteAll(records) // a Builder takes all
}

// steers reports whether a character moves a terminal's cursor, changes its state or reorders its text.
func steers(c rune) bool {
	if c >= ' ' && c <= '~' {
		return false
	}
	return unicode.In(c, unicode.Cc, unicode.Zl, unicode.Zp, unicode.Bidi_Control)
}

// Plain writes out the characters that steer, as \n or \x1b.
func Plain(text string) string {
	return escape(text, steers, func(c rune) string { return strings.Trim(strconv.QuoteRuneToASCII(c), "'") })
}

// PlainJSON is Plain for encoded JSON, whose encoder escapes only the first 32 control characters.
func PlainJSON(encoded string) string {
	return escape(encoded, func(c rune) bool { return c != '\n' && steers(c) }, func(c rune) string { return fmt.Sprintf(`\u%04x`, c) })
}

func escape(text string, needs func(rune) bool, spell func(rune) string) string {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, needs) {
		return text
	}
	var out strings.Builder
	for _, c := range text {
		if needs(c) {
			out.WriteString(spell(c))
		} else {
			out.WriteRune(c)
		}
	}
	return out.String()
}
