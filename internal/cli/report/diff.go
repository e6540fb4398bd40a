package report

import (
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
		p.line(yellow, "  and %s, too many to keep", count(int(c.MoreFields), "more field"))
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
