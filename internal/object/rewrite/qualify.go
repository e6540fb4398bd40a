package rewrite

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"fleetlens.io/fleetlens/internal/object/rawjson"
)

// Qualify appends an object as it reads under a qualified name, so that the requests that clients derive from it
// stay in its member.
func (s *Shape) Qualify(dst, object []byte, cluster string) []byte {
	dst, _ = s.qualify(dst, rawjson.Next(rawjson.View(object)), cluster, true)
	return dst
}

// QualifyOnNode is Qualify for an object whose spec.nodeName is known, or else "". Most of a pod lies between its name and
// its node's, and to search that for the node is several times faster than to read it.
func (s *Shape) QualifyOnNode(dst, object []byte, cluster, node string) []byte {
	if s.withoutNode == nil || node == "" {
		return s.Qualify(dst, object, cluster)
	}
	start := len(dst)
	dst = s.withoutNode.Qualify(dst, object, cluster)
	// The search starts at a capital, since few bytes are one. Only a sole match is sure to be the spec's own field.
	sought := `Name":"` + node + `"`
	before, after, found := strings.Cut(rawjson.View(dst[start:]), sought)
	if !found || !strings.HasSuffix(before, `"node`) || strings.Contains(after, sought) {
		return s.Qualify(dst[:start], object, cluster)
	}
	return slices.Insert(dst, len(dst)-len(after)-len(`"`), rawjson.Bytes("@"+cluster)...)
}

// QualifyMetadata is Qualify for an object's metadata alone.
func (s *Shape) QualifyMetadata(dst, metadata []byte, cluster string) []byte {
	return s.keys["metadata"].Qualify(dst, metadata, cluster)
}

// qualify appends the value that text starts with, and returns the text after it. Nothing is scanned twice.
// isLast says that nothing changes after this value, so that what follows its last change may be copied unread, to the
// end of the text.
func (s *Shape) qualify(dst []byte, text, cluster string, isLast bool) ([]byte, string) {
	qualified := s != nil && s.qualified
	isMark := qualified && (s.role == mark || s.role == selectorMark)
	switch {
	case !qualified || isMark:
	case strings.HasPrefix(text, "{"):
		return s.qualifyObject(dst, text[1:], cluster, isLast)
	case strings.HasPrefix(text, "["):
		for dst, text = append(dst, '['), rawjson.Next(text[1:]); rawjson.More(text); text = rawjson.Next(text) {
			dst, text = s.each.qualify(rawjson.AppendComma(dst), text, cluster, false)
		}
		return append(dst, ']'), strings.TrimPrefix(text, "]")
	}
	value, rest := rawjson.Cut(text)
	switch {
	case isMark:
		return rawjson.AppendString(dst, cluster), rest
	case !qualified || s.role == container || len(value) <= len(`""`) || value[0] != '"':
		return append(dst, value...), rest
	case s.role == lastApplied:
		return appendLastApplied(dst, gjson.Parse(value), cluster), rest
	}
	return append(append(append(append(dst, value[:len(value)-1]...), '@'), cluster...), '"'), rest
}

// qualifyObject is qualify for text that starts after an object's opening brace.
func (s *Shape) qualifyObject(dst []byte, text, cluster string, isLast bool) ([]byte, string) {
	present, left := false, s.qualifiedKeys
	isLast = isLast && (s.each == nil || !s.each.qualified)
	for dst, text = append(dst, '{'), rawjson.Next(text); rawjson.More(text); text = rawjson.Next(text) {
		key, rest := rawjson.Cut(text)
		name := rawjson.Unquote(key)
		present = present || name == s.adds
		child := s.child(name)
		if child != nil && child.qualified {
			left--
		}
		isDone := isLast && left == 0
		dst, text = child.qualify(rawjson.AppendKey(dst, key), rawjson.Next(rest), cluster, isDone)
		if isDone {
			return append(dst, text...), ""
		}
	}
	if !present && s.adds != "" {
		dst, _ = s.keys[s.adds].qualify(append(rawjson.AppendString(rawjson.AppendComma(dst), s.adds), ':'), "{}", cluster, false)
	}
	return append(dst, '}'), strings.TrimPrefix(text, "}")
}

// appendLastApplied qualifies the name in a last-applied-configuration, so that kubectl apply finds nothing to
// change in a file that says name@cluster.
func appendLastApplied(dst []byte, annotation gjson.Result, cluster string) []byte {
	applied := annotation.Str
	name := gjson.Get(applied, "metadata.name")
	if name.Str == "" || name.Index == 0 || !json.Valid(rawjson.Bytes(applied)) {
		return append(dst, annotation.Raw...)
	}
	end := name.Index + len(name.Raw) - 1
	return rawjson.AppendString(dst, applied[:end]+"@"+cluster+applied[end:])
}
