package rollout

import (
	"errors"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

var (
	// untypedField is how an apply complains of a field that the schema lacks, or has with another type.
	untypedField = regexp.MustCompile(`\s\.(\S*): (?:field not declared in schema|expected |element |duplicate entries)`)
	subscript    = regexp.MustCompile(`\[.*?\]`)
)

// mayCure reports whether a change to a CRD could make it accept an object of a version that it has refused with an error.
// It could if it changes the schema of every field that the error names.
func mayCure(old, updated *unstructured.Unstructured, version string, err error) bool {
	was, is := schemaOf(old, version), schemaOf(updated, version)
	var fields []string
	if status, isStatus := errors.AsType[*apierrors.StatusError](err); isStatus && apierrors.IsInvalid(err) && status.ErrStatus.Details != nil {
		for _, cause := range status.ErrStatus.Details.Causes {
			if cause.Field != "" { // an admission policy names none
				fields = append(fields, strings.TrimPrefix(cause.Field, "<nil>")) // that is the whole object
			}
		}
	} else if strings.Contains(err.Error(), "failed to create typed") {
		for _, match := range untypedField.FindAllStringSubmatch(err.Error(), -1) {
			fields = append(fields, match[1])
		}
		if fields == nil {
			fields = []string{""}
		}
	}
	return fields != nil && !slices.ContainsFunc(fields, func(field string) bool {
		return isSameAlong(was, is, strings.FieldsFunc(subscript.ReplaceAllString(field, ""), func(c rune) bool { return c == '.' }))
	})
}

func schemaOf(definition *unstructured.Unstructured, version string) map[string]any {
	versions, _, _ := unstructured.NestedSlice(contentOf(definition), "spec", "versions")
	for _, one := range versions {
		if one, _ := one.(map[string]any); one["name"] == version {
			schema, _, _ := unstructured.NestedMap(one, "schema", "openAPIV3Schema")
			return schema
		}
	}
	return nil
}

// isSameAlong reports whether two schemas have the same rules for a field and for all that holds it. Those of a list's
// or a map's items are compared as a whole.
func isSameAlong(a, b map[string]any, path []string) bool {
	if len(path) == 0 {
		return reflect.DeepEqual(a, b)
	}
	split := func(schema map[string]any) (rules, field map[string]any) {
		field, _, _ = unstructured.NestedMap(schema, "properties", path[0])
		rules = maps.Clone(schema)
		delete(rules, "properties")
		return rules, field
	}
	rulesOfA, fieldOfA := split(a)
	rulesOfB, fieldOfB := split(b)
	return reflect.DeepEqual(rulesOfA, rulesOfB) && isSameAlong(fieldOfA, fieldOfB, path[1:])
}
