// Package rawjson reads and writes pieces of JSON text without decoding the rest. Its input must be valid JSON.
package rawjson

import (
	"strings"
	"unsafe"

	"github.com/tidwall/gjson"
)

// View returns data as a string without copying it. The string, and all that is cut from it, is valid only while
// data is unchanged.
func View(data []byte) string {
	return unsafe.String(unsafe.SliceData(data), len(data))
}

// Bytes returns text as bytes without copying it. They must not be written to.
func Bytes(text string) []byte {
	return unsafe.Slice(unsafe.StringData(text), len(text))
}

// Field is one key of an object, with its value.
type Field struct {
	Key, Value gjson.Result
}

// Object is an object's top-level fields, in order. Looking up several paths in it scans the text only once.
type Object []Field

// Split appends the fields of the object in text to fields.
func Split(fields Object, text string) Object {
	rest, isObject := strings.CutPrefix(Next(text), "{")
	for rest = Next(rest); isObject && More(rest); rest = Next(rest) {
		var key, value string
		key, rest = Cut(rest)
		value, rest = Cut(Next(rest))
		fields = append(fields, Field{gjson.Parse(key), gjson.Parse(value)})
	}
	return fields
}

// Get returns the value at a gjson path.
func (o Object) Get(path string) gjson.Result {
	first, rest, nested := strings.Cut(path, ".")
	for i := range o {
		if o[i].Key.Str != first {
			continue
		}
		if nested {
			return o[i].Value.Get(rest)
		}
		return o[i].Value
	}
	return gjson.Result{}
}

// AppendString appends text as a JSON string.
func AppendString(dst []byte, text string) []byte {
	return gjson.AppendJSONString(dst, text)
}

// Quote returns text as a JSON string.
func Quote(text string) string {
	return string(AppendString(nil, text))
}

// Unquote returns the text of a JSON string.
func Unquote(quoted string) string {
	if len(quoted) < 2 || strings.IndexByte(quoted, '\\') >= 0 {
		return gjson.Parse(quoted).Str
	}
	return quoted[1 : len(quoted)-1]
}

// AppendComma appends a comma, unless dst ends with the start of an object or array.
func AppendComma(dst []byte) []byte {
	if last := dst[len(dst)-1]; last == '{' || last == '[' {
		return dst
	}
	return append(dst, ',')
}

// AppendKey starts the next field of the object that dst ends in. The key is already quoted.
func AppendKey(dst []byte, quotedKey string) []byte {
	return append(append(AppendComma(dst), quotedKey...), ':')
}
