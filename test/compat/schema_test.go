package compat

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
)

// addSchema adds a subject for each field of a JSON schema, with a statement for each keyword that is not prose.
func (f facts) addSchema(path string, schema object) facts {
	f.add(path)
	for keyword, value := range schema {
		switch keyword {
		case "description", "title", "$schema":
		case "properties":
			for name, child := range at[object](value) {
				f.addSchema(path+"."+name, at[object](child))
			}
		case "definitions":
			for name, child := range at[object](value) {
				f.addSchema(path+"#"+name, at[object](child))
			}
		case "items":
			f.addSchema(path+"[]", at[object](value))
		case "required", "enum":
			for _, item := range at[[]any](value) {
				f.add(path, fmt.Sprint(keyword, "=", item))
			}
		case "x-kubernetes-validations":
			for _, rule := range at[[]any](value) {
				f.add(path, "rule="+strings.Join(strings.Fields(at[string](rule, "rule")), " "))
			}
		default:
			if values := at[object](value); keyword == "additionalProperties" && values != nil {
				f.addSchema(path+".*", values)
			} else {
				f.add(path, keyword+"="+compact(value))
			}
		}
	}
	return f
}

// notNarrowed is the comparison for schemas. It cannot tell whether another pattern or rule accepts more than the
// promised one, so it refuses those too.
func notNarrowed(promised, today sets.Set[string]) (problems []string) {
	valueIn := func(statements sets.Set[string], keyword string) (string, bool) {
		for statement := range statements {
			if value, ok := strings.CutPrefix(statement, keyword+"="); ok {
				return value, true
			}
		}
		return "", false
	}
	number := func(text string) float64 {
		n, _ := strconv.ParseFloat(text, 64) // a schema's bounds are numbers
		return n
	}
	isBound := func(keyword string) bool {
		return strings.HasPrefix(keyword, "max") || strings.HasPrefix(keyword, "min")
	}

	for _, lost := range sets.List(promised.Difference(today)) {
		keyword, _, _ := strings.Cut(lost, "=")
		_, remains := valueIn(today, keyword)
		onlyRefused := isBound(keyword) || slices.Contains([]string{"required", "pattern", "rule", "additionalProperties"}, keyword)
		if !onlyRefused && (keyword != "enum" || remains) {
			problems = append(problems, "no longer has "+lost)
		}
	}
	for _, gained := range sets.List(today.Difference(promised)) {
		keyword, value, _ := strings.Cut(gained, "=")
		before, existed := valueIn(promised, keyword)
		wider := keyword == "enum" ||
			strings.HasPrefix(keyword, "max") && number(value) > number(before) ||
			strings.HasPrefix(keyword, "min") && number(value) < number(before)
		if !existed || !wider {
			problems = append(problems, "now has "+gained)
		}
	}
	return problems
}

// useEveryField fails for each field of a schema that the samples leave out, which could then break unseen.
func useEveryField(t *testing.T, file string, schema, samples facts) {
	t.Helper()
	for _, field := range schema.subjects() {
		prefix := strings.TrimSuffix(field, "*")
		used := slices.ContainsFunc(samples.subjects(), func(path string) bool {
			rest, ok := strings.CutPrefix(path, prefix)
			return ok && (rest == "" || prefix != field || strings.ContainsAny(rest[:1], ".["))
		})
		if !used {
			t.Errorf("nothing in %s sets %s", file, field)
		}
	}
}

func TestASchemaMayOnlyWiden(t *testing.T) {
	for _, c := range []struct{ promised, today, want string }{
		{`{type: object}`, `{type: object, description: new, properties: {a: {required: [b]}}}`, ""},
		{`{maxLength: 9, minLength: 2, enum: [a]}`, `{maxLength: 10, minLength: 1, enum: [a, b]}`, ""},
		{`{maxLength: 9, enum: [a], required: [a], pattern: a, x-kubernetes-validations: [{rule: a}]}`, `{}`, ""},
		{`{properties: {a: {}}}`, `{}`, "x.a: is gone"},
		{`{items: {type: string}}`, `{items: {type: integer}}`, `x[]: no longer has type="string"`},
		{`{additionalProperties: {}}`, `{additionalProperties: {maxLength: 9}}`, "x.*: now has maxLength=9"},
		{`{required: [a]}`, `{required: [a, b]}`, "x: now has required=b"},
		{`{maxItems: 10}`, `{maxItems: 9}`, "x: now has maxItems=9"},
		{`{minimum: 0}`, `{minimum: 1}`, "x: now has minimum=1"},
		{`{enum: [a, b]}`, `{enum: [a]}`, "x: no longer has enum=b"},
		{`{}`, `{enum: [a]}`, "x: now has enum=a"},
		{`{pattern: a}`, `{pattern: b}`, `x: now has pattern="b"`},
		{`{}`, `{x-kubernetes-validations: [{rule: a}]}`, "x: now has rule=a"},
		{`{default: a}`, `{}`, `x: no longer has default="a"`},
	} {
		parse := func(schema string) facts {
			return facts{}.addSchema("x", at[object](decode(t, []byte("schema: "+schema))[0], "schema"))
		}
		got := broken(parse(c.promised), parse(c.today), notNarrowed)
		if c.want == "" && len(got) > 0 || c.want != "" && !slices.Contains(got, c.want) {
			t.Errorf("from %s to %s: got %q, want %q", c.promised, c.today, got, c.want)
		}
	}
}
