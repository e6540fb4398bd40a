package mcp

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/prometheus/common/model"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// choices has the values of the arguments that take only a few, and maxima the greatest value of those that take a number.
var (
	choices = map[string][]any{"by": {"cluster", "namespace", "node"}, "set": {"upgrade", "security", "certificates"}, "level": {"baseline", "restricted"}}
	maxima  = map[string]float64{"limit": 5000, "tail": 5000}
)

// schemaOf describes a tool's arguments, which are the fields of A, and continue.
func schemaOf[A any]() (*jsonschema.Schema, error) {
	schema, err := jsonschema.For[A](nil)
	if err != nil {
		return nil, err
	}
	schema.Properties["continue"], schema.PropertyOrder = &jsonschema.Schema{Type: "string"}, append(schema.PropertyOrder, "continue")
	for name, property := range schema.Properties {
		if len(property.Types) > 0 { // it allows null too, and some models take only one type
			property.Type, property.Types = property.Types[len(property.Types)-1], nil
		}
		if property.Enum = choices[name]; property.Type == "integer" {
			property.Minimum, property.Maximum = new(1.0), new(maxima[name])
		}
	}
	return schema, nil
}

// decode checks the arguments of a call, puts them into args, and returns its continue token. A null or an empty
// value counts as left out, since some models fill in every argument.
func decode(raw json.RawMessage, schema *jsonschema.Schema, args any) (token string, _ error) {
	var given map[string]any
	if len(raw) > 0 && json.Unmarshal(raw, &given) != nil {
		return "", advise("The arguments must be an object, with any of %s.", strings.Join(schema.PropertyOrder, ", "))
	}
	maps.DeleteFunc(given, func(_ string, value any) bool {
		list, isList := value.([]any)
		return value == nil || value == "" || isList && len(list) == 0
	})
	for _, name := range slices.Sorted(maps.Keys(given)) {
		property := schema.Properties[name]
		if property == nil {
			return "", advise("There is no argument %.40q. This tool takes %s.", name, strings.Join(schema.PropertyOrder, ", "))
		}
		resolved, err := property.Resolve(nil)
		if err != nil {
			return "", err
		}
		if resolved.Validate(given[name]) != nil {
			return "", advise("%s must be %s.", name, describe(property))
		}
	}
	splitName(given, schema)
	token, _ = given["continue"].(string)
	for _, name := range schema.Required {
		if token == "" && given[name] == nil {
			return "", advise("%s is required: %s. It must be %s.", name, schema.Properties[name].Description, describe(schema.Properties[name]))
		}
	}
	plain, err := json.Marshal(given) // in which 5.0 has become 5
	if err != nil {
		return "", err
	}
	return token, json.Unmarshal(plain, args)
}

// splitName takes apart a name that is written as the answers write it, such as deploy/web@m1. Taken whole, it would match
// nothing, and the answer would be "none". An @ stays in the name if the call names only other clusters.
func splitName(given map[string]any, schema *jsonschema.Schema) {
	set := func(singular, value string) {
		if schema.Properties[singular] != nil {
			given[singular] = value
		} else {
			given[singular+"s"] = []any{value}
		}
	}
	name, _ := given["name"].(string)
	if kind, rest, _ := strings.Cut(name, "/"); kind != "" && rest != "" {
		set("kind", kind)
		name, given["name"] = rest, rest
	}
	clusters, _ := given["clusters"].([]any)
	if cluster := given["cluster"]; cluster != nil {
		clusters = []any{cluster}
	}
	if at := strings.LastIndex(name, "@"); at > 0 && at < len(name)-1 && (clusters == nil || slices.Contains(clusters, any(name[at+1:]))) {
		set("cluster", name[at+1:])
		given["name"] = name[:at]
	}
}

func describe(property *jsonschema.Schema) string {
	switch {
	case property.Enum != nil:
		return fmt.Sprintf("one of %q", property.Enum)
	case property.Type == "integer":
		return fmt.Sprintf("a whole number from 1 to %.0f, without quotes", *property.Maximum)
	case property.Type == "boolean":
		return "true or false, without quotes"
	case property.Type == "array" && property.Items.Type == "object":
		return `a list such as [{"name": "node", "expression": "object.spec.nodeName"}]`
	case property.Type == "array":
		return `a list of strings, such as ["a"] or ["a", "b"]`
	}
	return "a string"
}

// parseSpan returns nil for an argument that was left out.
func parseSpan(name, text string) (*metav1.Duration, error) {
	if text == "" {
		return nil, nil
	}
	span, err := model.ParseDuration(text)
	if err != nil {
		return nil, advise("%s must be a length of time, such as 30m, 2h or 14d, not %.40q.", name, text)
	}
	return &metav1.Duration{Duration: time.Duration(span)}, nil
}
