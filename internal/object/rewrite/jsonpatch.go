package rewrite

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"fleetlens.io/fleetlens/internal/object/rawjson"
)

var unescapePointer = strings.NewReplacer("~1", "/", "~0", "~")

// undoJSONPatch undoes each operation's value by the shape at its path, and drops operations on added fields.
func (u *undoer) undoJSONPatch(dst []byte, patch gjson.Result) []byte {
	dst = append(dst, '[')
	touched := map[string]bool{}
	for index, element := range patch.ForEach {
		operation := rawjson.Split(nil, element.Raw)
		if err := checkOperation(operation); err != nil {
			u.fail(apierrors.NewBadRequest(fmt.Sprintf("operation %s of the JSON patch %v", index, err)))
			break
		}
		op := operation.Get("op").Str
		s := u.descend(operation.Get("path").Str)
		if s != nil && (s.role == mark || s.role == selectorMark) {
			if op == "move" || op == "copy" {
				u.fail(apierrors.NewBadRequest(u.place() + " is set by the fleet, and cannot be written"))
			}
			u.undoField(s.role, operation.Get("value"))
			continue
		}
		if len(u.path) >= 2 && u.path[0] == "metadata" && (u.path[1] == "annotations" || u.path[1] == "labels") && !touched[u.path[1]] {
			touched[u.path[1]] = true
			if replacesWhole := op == "add" && len(u.path) == 2; !replacesWhole && u.Lacks(u.path[1]) {
				// The caller saw a map that only the fleet's entry made. The test keeps this from emptying one that
				// has come since.
				dst = fmt.Appendf(rawjson.AppendComma(dst),
					`{"op":"test","path":"/metadata/%s","value":null},{"op":"add","path":"/metadata/%[1]s","value":{}}`, u.path[1])
			}
		}
		dst = u.undoOperation(dst, s, operation)
	}
	return append(dst, ']')
}

func checkOperation(operation rawjson.Object) error {
	var seen []string
	for _, field := range operation {
		switch key := field.Key.Str; {
		case slices.Contains(seen, key): // the member would take the last one
			return fmt.Errorf("has %q twice", key)
		case key == "op" || key == "path" || key == "value":
			seen = append(seen, key)
		}
	}
	if path := operation.Get("path"); path.Type != gjson.String || path.Str != "" && path.Str[0] != '/' || operation.Get("op").Str == "" {
		return fmt.Errorf("needs an %q, and a %q that starts with /", "op", "path")
	}
	return nil
}

// descend sets the undoer's path to a JSON pointer, and returns the shape there, or nil.
func (u *undoer) descend(pointer string) *Shape {
	u.path = u.path[:0]
	s := u.root
	for _, token := range strings.Split(pointer, "/")[1:] {
		u.path = append(u.path, unescapePointer.Replace(token))
		if s != nil {
			s = s.child(u.path[len(u.path)-1])
		}
	}
	return s
}

func (u *undoer) undoOperation(dst []byte, s *Shape, operation rawjson.Object) []byte {
	start := len(dst)
	dst = append(rawjson.AppendComma(dst), '{')
	for _, field := range operation {
		dst = rawjson.AppendKey(dst, field.Key.Raw)
		if field.Key.Str != "value" {
			dst = append(dst, field.Value.Raw...)
			continue
		}
		var keep bool
		if dst, keep = u.undo(dst, s, field.Value); !keep && s.role != container {
			return dst[:start]
		}
	}
	return append(dst, '}')
}
