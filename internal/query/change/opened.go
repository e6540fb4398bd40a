package change

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"fleetlens.io/fleetlens/internal/object/rawjson"
)

// opened is an object's top-level fields, with its managed fields taken out. Those are nearly half of a pod, and every
// look at its metadata would otherwise pass over them again.
type opened struct {
	rawjson.Object
	managed []managedEntry
}

// managedEntry is the fields of one entry of managed fields.
type managedEntry []step

func (m managedEntry) get(name string) gjson.Result {
	if at := slices.IndexFunc(m, func(s step) bool { return s.name == name }); at >= 0 {
		return gjson.Parse(m[at].json)
	}
	return gjson.Result{}
}

// open is quicker where an object's managed fields are like some others.
func open(json string, like []managedEntry) opened {
	o := opened{Object: rawjson.Split(make(rawjson.Object, 0, 5), json)}
	at := slices.IndexFunc(o.Object, func(f rawjson.Field) bool { return f.Key.Str == "metadata" })
	if at < 0 || !o.Object[at].Value.IsObject() {
		return o
	}
	metadata := &o.Object[at].Value.Raw
	list := managedFieldsOn(*metadata)
	if !strings.HasPrefix(list, "[") {
		return o
	}
	rest := rawjson.Next(list[1:])
	for ; rawjson.More(rest); rest = rawjson.Next(rest) {
		var entry, similar managedEntry
		if len(o.managed) < len(like) {
			similar = like[len(o.managed)]
		}
		entry, rest = cutSteps(rest, similar)
		o.managed = append(o.managed, entry)
	}
	*metadata = (*metadata)[:len(*metadata)-len(list)+1] + rest
	return o
}

// managedFieldsOn returns metadata from the value of its managed fields on, or "".
func managedFieldsOn(metadata string) string {
	for rest := rawjson.Next(metadata[1:]); rawjson.More(rest); rest = rawjson.Next(rest) {
		var key string
		if key, rest = rawjson.Cut(rest); rawjson.Unquote(key) == "managedFields" {
			return rawjson.Next(rest)
		}
		_, rest = rawjson.Cut(rawjson.Next(rest))
	}
	return ""
}

// cutSteps returns the fields or the items of the value that a text starts with, and the text after it. It passes
// quickly over the objects and lists that like has in the same place.
func cutSteps(text string, like []step) (steps []step, rest string) {
	if !isNested(text) {
		_, rest = rawjson.Cut(text)
		return nil, rest
	}
	steps = make([]step, 0, max(len(like), 10))
	for rest = rawjson.Next(text[1:]); rawjson.More(rest); rest = rawjson.Next(rest) {
		var s step
		if text[0] == '{' {
			s.name, rest = rawjson.Cut(rest)
			s.name, rest = rawjson.Unquote(s.name), rawjson.Next(rest)
		}
		if i := len(steps); i < len(like) && isNested(like[i].json) && strings.HasPrefix(rest, like[i].json) {
			s.json, rest = like[i].json, rest[len(like[i].json):]
		} else {
			s.json, rest = rawjson.Cut(rest)
		}
		steps = append(steps, s)
	}
	return steps, rest[min(1, len(rest)):]
}

func isNested(json string) bool { return json != "" && (json[0] == '{' || json[0] == '[') }

// stepsOfBoth returns the fields or the items of two values that are much alike.
func stepsOfBoth(before, after string) (were, are []step) {
	were, _ = cutSteps(before, nil)
	are, _ = cutSteps(after, were)
	return were, are
}
