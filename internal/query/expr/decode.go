package expr

import (
	"strconv"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/tidwall/gjson"

	"fleetlens.io/fleetlens/internal/object/rawjson"
)

// decode returns the JSON value that text starts with, and the part of text that it takes.
func decode(text string) (ref.Val, string) {
	if text[0] == '[' {
		return decodeList(text)
	}
	text, _ = rawjson.Cut(text)
	switch text[0] {
	case '{':
		return &object{text: text, sized: true}, text
	case '"':
		return types.String(gjson.Parse(text).Str), text
	case 't', 'f':
		return types.Bool(text[0] == 't'), text
	case 'n':
		return types.NullValue, text
	}
	if whole, err := strconv.ParseInt(text, 10, 64); err == nil {
		return types.Int(whole), text
	}
	return types.Double(gjson.Parse(text).Num), text
}

func decodeList(text string) (ref.Val, string) {
	var items []ref.Val
	at := 1
	for text[at] != ']' {
		if text[at] <= ' ' || text[at] == ',' {
			at++
			continue
		}
		item, taken := decode(text[at:])
		items, at = append(items, item), at+len(taken)
	}
	return types.NewRefValList(types.DefaultTypeAdapter, items), text[:at+1]
}
