package drift

import (
	"errors"
	"regexp"
	"strings"
)

// Path leads to a field. Each step is a key, an index, or a list item's merge key and value, such as name=web. As a
// pattern, it covers all below it, and a step that ends in * matches every step that starts alike.
type Path []string

var nextStep = regexp.MustCompile(`^(?:\.?\[([^\]]+)\]|\.([^.\[\]]+))`)

// isPlain reports whether a step can be written after a dot.
func isPlain(step string) bool {
	for i, c := range []byte(step) {
		if isLetter := c|0x20 >= 'a' && c|0x20 <= 'z' || c == '_'; !isLetter && (i == 0 || c != '-' && (c < '0' || c > '9')) {
			return false
		}
	}
	return step != ""
}

// ParsePath reads a path as String writes it.
func ParsePath(text string) (Path, error) {
	var path Path
	for rest := "." + strings.TrimPrefix(text, "."); rest != ""; {
		step := nextStep.FindStringSubmatch(rest)
		if step == nil {
			return nil, errors.New("a path looks like spec.template.spec.containers[name=web].image or metadata.labels[app.kubernetes.io/name]")
		}
		path, rest = append(path, step[1]+step[2]), rest[len(step[0]):]
	}
	return path, nil
}

func (p Path) String() string {
	var text strings.Builder
	for _, step := range p {
		if isPlain(step) {
			text.WriteString("." + step)
		} else {
			text.WriteString("[" + step + "]")
		}
	}
	return strings.TrimPrefix(text.String(), ".")
}

// meets reports whether a pattern and a path agree for as far as both go.
func (p Path) meets(path Path) bool {
	for i := range min(len(p), len(path)) {
		if prefix, wild := strings.CutSuffix(p[i], "*"); p[i] != path[i] && (!wild || !strings.HasPrefix(path[i], prefix)) {
			return false
		}
	}
	return true
}

func (p Path) covers(path Path) bool { return len(p) <= len(path) && p.meets(path) }
