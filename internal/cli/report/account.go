package report

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/util/sets"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

const (
	notSet = "<not set>"
	// valueWidth and messageWidth are the most characters that an account has of a value, and of a message.
	valueWidth, messageWidth = 40, 100
)

// account says in a few words what an entry's changes did. It says only what is true of them all. The dashboard words
// them in the same way, and the cases in testdata/timeline.json hold both to that.
func (e entry) account() string {
	first := e[0]
	var parts []string
	if first.Type != searchv1alpha1.ChangeUpdated {
		parts = append(parts, string(first.Type))
	}
	if objects := e.distinct(func(c *searchv1alpha1.Change) string { return c.Cluster + "/" + c.Name }); len(objects) < len(e) {
		parts = append(parts, fmt.Sprintf("%s %d times", first.Health, len(e)))
	} else if first.Health != "" {
		parts = append(parts, first.Health)
	}
	if detail := cmp.Or(e.fields(), e.message()); detail != "" {
		parts = append(parts, detail)
	}
	text := cmp.Or(strings.Join(parts, ", "), string(first.Type))
	if first.Reconstructed {
		text += " (reconstructed)"
	}
	return text
}

// knownFrom ends the message of a reconstructed change. Only a diff has the room for it.
var knownFrom = regexp.MustCompile(` \(from [^()]*\)$`)

// message returns what an update's message adds to its health.
func (e entry) message() string {
	gist := func(c *searchv1alpha1.Change) string {
		return strings.TrimPrefix(knownFrom.ReplaceAllString(c.Message, ""), c.Health+": ")
	}
	switch text := clip(gist(e[0]), messageWidth); {
	case text == "" || e[0].Type != searchv1alpha1.ChangeUpdated:
		return ""
	case len(e.distinct(gist)) > 1:
		return "the first: " + text
	default:
		return text
	}
}

// fields words the most telling field, and counts the others. A change of health says enough about the status.
func (e entry) fields() string {
	fields := slices.DeleteFunc(slices.Clone(e[0].Fields), func(f searchv1alpha1.ChangedField) bool {
		return e[0].Health != "" && strings.HasPrefix(f.Path, "status")
	})
	if len(fields) == 0 {
		return ""
	}
	lead := slices.MinFunc(fields, func(a, b searchv1alpha1.ChangedField) int { return cmp.Compare(dullness(a.Path), dullness(b.Path)) })
	before, after := shortValues(lead)
	for _, c := range e[1:] {
		at := slices.IndexFunc(c.Fields, func(f searchv1alpha1.ChangedField) bool { return f.Path == lead.Path })
		if at < 0 {
			return ""
		}
		if !bytes.Equal(c.Fields[at].Before.Raw, lead.Before.Raw) {
			before = "<various>"
		}
		if !bytes.Equal(c.Fields[at].After.Raw, lead.After.Raw) {
			after = "<various>"
		}
	}
	text := fmt.Sprintf("%s: %s → %s", shortPath(lead.Path), before, after)
	if strings.HasSuffix(lead.Path, "template.metadata.annotations[kubectl.kubernetes.io/restartedAt]") && after != notSet {
		text = "restarted"
	} else if lead.Path == "metadata.deletionTimestamp" {
		return "Terminating"
	} else if lead.Hidden && before == after {
		text = shortPath(lead.Path) + ": changed (hidden)"
	}
	if more := len(fields) - 1 + int(e[0].MoreFields); more > 0 {
		text += fmt.Sprintf(", +%d more", more)
	}
	return text
}

// dullness orders fields by how little they say about a change.
func dullness(path string) int {
	switch {
	case strings.HasPrefix(path, "status"):
		return 3
	case strings.Contains(path, "metadata."):
		return 2
	case strings.HasSuffix(path, ".image"):
		return 0
	}
	return 1
}

var usualStart = regexp.MustCompile(`^metadata\.|^spec\.(jobTemplate\.spec\.)?(template\.spec\.)?(containers\[[^\]]*\]\.)?`)

func shortPath(path string) string { return usualStart.ReplaceAllString(path, "") }

// shortValues returns a field's values, cut down to where they differ.
func shortValues(f searchv1alpha1.ChangedField) (before, after string) {
	was, is := parsed(f.Before), parsed(f.After)
	before, after = bare(was), bare(is)
	if before == after && !f.Hidden { // as with 80 and "80"
		before, after = was.Raw, is.Raw
	}
	if was.Type == gjson.String && is.Type == gjson.String && strings.Contains(before+after, "\n") {
		before, after = differingLines(was.Str, is.Str)
	}
	b, a := []rune(before), []rune(after)
	same := 0
	for same < min(len(b), len(a)) && b[same] == a[same] {
		same++
	}
	if skip := same - valueWidth/2; skip > 1 && max(len(b), len(a)) > valueWidth {
		before, after = "…"+string(b[skip:]), "…"+string(a[skip:])
	}
	return clip(before, valueWidth), clip(after, valueWidth)
}

// bare writes a value as JSON, but a string without its quotes.
func bare(value gjson.Result) string {
	if value.Type == gjson.Null {
		return notSet
	}
	return cmp.Or(value.Str, withoutHTMLEscapes.Replace(value.Raw))
}

// withoutHTMLEscapes undoes what Go's encoder does to JSON for the sake of browsers. The first pair passes over a backslash
// that is itself escaped.
var withoutHTMLEscapes = strings.NewReplacer(`\\`, `\\`, `\u003c`, "<", `\u003e`, ">", `\u0026`, "&")

// differingLines returns the lines in which two texts differ.
func differingLines(before, after string) (string, string) {
	b, a := strings.Split(before, "\n"), strings.Split(after, "\n")
	for len(b) > 0 && len(a) > 0 && b[0] == a[0] {
		b, a = b[1:], a[1:]
	}
	for len(b) > 0 && len(a) > 0 && b[len(b)-1] == a[len(a)-1] {
		b, a = b[:len(b)-1], a[:len(a)-1]
	}
	// The lines between two edits are on both sides, and would crowd out the second. If lines only moved, all are shown.
	if removed, added := without(b, a), without(a, b); len(removed)+len(added) > 0 {
		b, a = removed, added
	}
	join := func(lines []string) string {
		if len(lines) == 0 {
			return "<no line>"
		}
		return cmp.Or(strings.Join(lines, "\n"), "<empty line>")
	}
	return join(b), join(a)
}

func without(lines, others []string) []string {
	return slices.DeleteFunc(slices.Clone(lines), sets.New(others...).Has)
}

func clip(text string, width int) string {
	if runes := []rune(text); len(runes) > width {
		return string(runes[:width-1]) + "…"
	}
	return text
}
