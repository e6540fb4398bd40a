package change

import (
	"encoding/base64"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"fleetlens.io/fleetlens/internal/object/rawjson"
)

// hidden stands in for a value. Where clients expect base64, it is encoded.
const hidden = `"(hidden)"`

var hiddenData = `"` + base64.StdEncoding.EncodeToString([]byte(strings.Trim(hidden, `"`))) + `"`

// Text that has both of these holds a Secret's manifest, in YAML or in JSON, or quotes a patch of a Secret that has failed,
// as kubectl does with "Kind=Secret" and Helm with "kind Secret".
var (
	secretKind = regexp.MustCompile(`(kind\\*["']?\s*:\s*\\*["']?|Kind=|with kind )Secret\b`)
	secretData = regexp.MustCompile(`(\b|\\n)(data|stringData)\\*["']?\s*:`)
)

// plainAnnotations start the names of the annotations that are known never to copy their object.
var plainAnnotations = []string{
	"fleetlens.io/", "kubernetes.io/service-account.", "meta.helm.sh/", "cert-manager.io/", "argocd.argoproj.io/", "deployment.kubernetes.io/",
}

// Scrub returns an object without the values of Secrets: its own if it is one, those of any Secret that it holds as an
// object or as text, and a Helm release's. Such an object's annotations go too, since tools copy whole objects there,
// some of them compressed. The keys stay.
func Scrub(kind, object string) (_ string, hasHidden bool) {
	isRelease := kind == "ConfigMap" && gjson.Get(object, "metadata.labels.owner").Str == "helm"
	if kind != "Secret" && !isRelease && !mentionsSecret(object) {
		return object, false
	}
	s := scrubber{}
	out := s.append(nil, gjson.Parse(object), kind == "Secret" || isRelease, 0)
	if !s.hasHidden && kind != "Secret" {
		return object, false
	}
	s.hidesAnnotations = true
	return string(s.append(nil, gjson.ParseBytes(out), false, 0)), true
}

// HasHidden reports whether an object that Scrub has passed may lack some of its values.
func HasHidden(kind, scrubbed string) bool {
	return kind == "Secret" || strings.Contains(scrubbed, hidden) || strings.Contains(scrubbed, hiddenData)
}

// Shown returns an object as Scrub does, but with the same stand-in everywhere, for people to read.
func Shown(kind, object string) string {
	shown, _ := ShownAndLost(kind, object)
	return shown
}

// ShownAndLost is Shown, and reports whether more than a Secret's own data is hidden.
func ShownAndLost(kind, object string) (_ string, hidesMore bool) {
	scrubbed, hasHidden := Scrub(kind, object)
	if !hasHidden {
		return scrubbed, false
	}
	return strings.ReplaceAll(scrubbed, hiddenData, hidden), kind != "Secret" || strings.Contains(scrubbed, hidden)
}

// ShownText returns a text, or the stand-in if it quotes a Secret's manifest.
func ShownText(text string) string {
	if quotesSecret(text) {
		return strings.Trim(hidden, `"`)
	}
	return text
}

func quotesSecret(text string) bool { return mentionsSecret(text) && secretData.MatchString(text) }

// mentionsSecret spares nearly every object the regular expression.
func mentionsSecret(text string) bool {
	for from := 0; ; {
		at := strings.Index(text[from:], "Secret")
		if at < 0 {
			return false
		}
		if from += at + len("Secret"); secretKind.MatchString(text[max(from-64, 0):min(from+1, len(text))]) {
			return true
		}
	}
}

type scrubber struct {
	hidesAnnotations, hasHidden bool
}

func (s *scrubber) append(dst []byte, value gjson.Result, isSecret bool, depth int) []byte {
	switch {
	case depth > maxDepth && mentionsSecret(value.Raw), value.Type == gjson.String && quotesSecret(value.Str):
		s.hasHidden = true
		return append(dst, hidden...)
	case depth > maxDepth || value.Type != gjson.JSON:
		return append(dst, value.Raw...)
	case value.IsArray():
		dst = append(dst, '[')
		for _, item := range value.ForEach {
			dst = s.append(rawjson.AppendComma(dst), item, false, depth+1)
		}
		return append(dst, ']')
	}
	isSecret = isSecret || value.Get("kind").Str == "Secret"
	dst = append(dst, '{')
	for key, item := range value.ForEach {
		switch dst = rawjson.AppendKey(dst, key.Raw); {
		case isSecret && (key.Str == "data" || key.Str == "stringData" || key.Str == "binaryData"):
			dst, s.hasHidden = appendHidden(dst, item, hiddenData, nil), true
		case s.hidesAnnotations && key.Str == "annotations":
			dst = appendHidden(dst, item, hidden, plainAnnotations)
		default:
			dst = s.append(dst, item, false, depth+1)
		}
	}
	return append(dst, '}')
}

// appendHidden appends a map with standIn for each value, but for the keys that start in some ways.
func appendHidden(dst []byte, values gjson.Result, standIn string, kept []string) []byte {
	if !values.IsObject() {
		return append(dst, "null"...)
	}
	dst = append(dst, '{')
	for key, value := range values.ForEach {
		if dst = rawjson.AppendKey(dst, key.Raw); slices.ContainsFunc(kept, func(start string) bool { return strings.HasPrefix(key.Str, start) }) {
			dst = append(dst, value.Raw...)
		} else {
			dst = append(dst, standIn...)
		}
	}
	return append(dst, '}')
}

// ScrubbedFields is Fields for two states that Scrub has not passed. A field that it hides is there without its values.
func ScrubbedFields(kind, before, after string) []Field {
	fields := Fields(before, after)
	before, hidBefore := Scrub(kind, before)
	after, hidAfter := Scrub(kind, after)
	if !hidBefore && !hidAfter {
		return fields
	}
	return withHidden(Fields(before, after), fields)
}

// withHidden marks the fields whose values Scrub has hidden, and adds those in which it has hidden the difference. Of
// those it keeps only the paths.
func withHidden(fields, unscrubbed []Field) []Field {
	for i := range fields {
		f := &fields[i]
		f.Before, f.After = strings.ReplaceAll(f.Before, hiddenData, hidden), strings.ReplaceAll(f.After, hiddenData, hidden)
		f.Hidden = strings.Contains(f.Before, hidden) || strings.Contains(f.After, hidden)
	}
	// Where only one state is scrubbed, its annotations differ from the other's without having changed.
	fields = slices.DeleteFunc(fields, func(f Field) bool {
		return f.Hidden && len(unscrubbed) > 0 && slices.Contains(f.Path, "annotations") && !slices.ContainsFunc(unscrubbed, f.Overlaps)
	})
	visible := len(fields)
	for _, f := range unscrubbed {
		if !f.isTimestamp() && !slices.ContainsFunc(fields[:visible], f.Overlaps) {
			fields = append(fields, Field{Path: f.Path, Before: hidden, After: hidden, Hidden: true})
		}
	}
	return fields
}
