package report

import (
	"io"
	"slices"
	"strings"

	"github.com/pmezard/go-difflib/difflib"
	"github.com/tidwall/gjson"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// contextLines is how many unchanged lines of a text are shown on each side of a change.
const contextLines = 2

func (p painter) change(c *searchv1alpha1.Change) {
	title := kindName(c.APIVersion, c.Kind) + "/" + c.Name + "@" + c.Cluster
	if c.Namespace != "" {
		title += " in namespace " + c.Namespace
	}
	p.line(bold, "%s", title)
	what := string(c.Type) + " at " + clock(c.Time.Time)
	if c.Since != nil {
		what = string(c.Type) + " at some time from " + interval(c.Since.Time, c.Time.Time)
	}
	if c.User != "" && c.Manager != "" {
		what += " by " + c.User + " with " + c.Manager
	} else if author(c) != "" {
		what += " by " + author(c)
	}
	p.line("", "  %s, ID %s", what, c.ID)
	if c.Reconstructed {
		p.line(yellow, "  %s", strings.TrimSuffix("reconstructed: "+c.Message, ": "))
	} else if c.Message != "" {
		p.line("", "  %s", c.Message)
	}
	if c.Health != "" {
		p.line(yellow, "  health: %s", c.Health)
	}
	for _, f := range c.Fields {
		p.field(f)
	}
	if c.MoreFields > 0 {
		p.line(yellow, "  and %s, too many to keep", Count(int(c.MoreFields), "more field"))
	}
	p.line("", "")
}

func (p painter) field(f searchv1alpha1.ChangedField) {
	p.line("", "  %s", f.Path)
	before, after := parsed(f.Before), parsed(f.After)
	isText := func(value gjson.Result) bool { return value.Type == gjson.String || value.Type == gjson.Null }
	if isText(before) && isText(after) && strings.Contains(before.Str+after.Str, "\n") {
		p.text(before.Str, after.Str)
		return
	}
	json := func(value gjson.Result) string {
		if value.Type == gjson.Null {
			return notSet
		}
		return value.Raw
	}
	p.line(red, "  - %s", json(before))
	p.line(green, "  + %s", json(after))
}

// text shows the lines in which two texts differ.
func (p painter) text(before, after string) {
	was, is := slices.Collect(strings.Lines(before)), slices.Collect(strings.Lines(after))
	endsDiffer := before != "" && after != "" && strings.HasSuffix(before, "\n") != strings.HasSuffix(after, "\n")
	show := func(style, sign string, lines []string) {
		for _, line := range lines {
			line, isEnded := strings.CutSuffix(line, "\n")
			if p.line(style, "  %s %s", sign, line); !isEnded && endsDiffer {
				p.line("", `  \ no line break at the end`)
			}
		}
	}
	for _, hunk := range difflib.NewMatcher(was, is).GetGroupedOpCodes(contextLines) {
		p.line("", "  @ line %d", hunk[0].J1+1)
		for _, op := range hunk {
			if op.Tag == 'e' {
				show("", " ", was[op.I1:op.I2])
			} else {
				show(red, "-", was[op.I1:op.I2])
				show(green, "+", is[op.J1:op.J2])
			}
		}
	}
}

// Diff draws differences as changes -o diff does, for another command.
type Diff struct{ painter }

// NewDiff returns a Diff that writes to w.
func NewDiff(w io.Writer, color bool) Diff { return Diff{painter{w, color}} }

// Title begins an object.
func (d Diff) Title(text string) { d.line(bold, "%s", text) }

// Note is a remark on the object.
func (d Diff) Note(text string) { d.line(yellow, "  %s", text) }

// Field shows a field's two values.
func (d Diff) Field(f searchv1alpha1.ChangedField) { d.field(f) }

// Added shows a text that is new.
func (d Diff) Added(text string) { d.lines(green, "+", text) }

// Removed shows a text that goes.
func (d Diff) Removed(text string) { d.lines(red, "-", text) }

func (d Diff) lines(style, sign, text string) {
	for line := range strings.Lines(text) {
		d.line(style, "  %s %s", sign, strings.TrimSuffix(line, "\n"))
	}
}
