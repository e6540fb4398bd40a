package change

import (
	"slices"
	"strconv"

	"github.com/tidwall/gjson"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"fleetlens.io/fleetlens/internal/query/drift"
)

// Intent returns a copy of an object without its status, and without the metadata that no write can set. It is nil for nil.
func Intent(object map[string]any) map[string]any {
	if object == nil {
		return nil
	}
	intent := runtime.DeepCopyJSON(object)
	delete(intent, "status")
	metadata, _ := intent["metadata"].(map[string]any)
	for _, name := range []string{
		"uid", "resourceVersion", "generation", "managedFields", "selfLink", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds",
	} {
		delete(metadata, name)
	}
	if annotations, isMap := metadata["annotations"].(map[string]any); isMap {
		delete(annotations, "deployment.kubernetes.io/revision")
		if delete(annotations, appsv1.DeprecatedTemplateGeneration); len(annotations) == 0 {
			delete(metadata, "annotations")
		}
	}
	return intent
}

// JSON encodes an object or a part of one, and is empty for nil.
func JSON(value any) string {
	if object, isObject := value.(map[string]any); value == nil || isObject && object == nil {
		return ""
	}
	text, _ := utiljson.Marshal(value) // it was decoded from JSON
	return string(text)
}

// WithoutAllocated returns an object's Intent without what its cluster has filled in, such as a Service's address. A
// field that could have been filled in stays if the managed fields show that somebody has chosen it.
func WithoutAllocated(object map[string]any) map[string]any {
	json, u := JSON(object), unstructured.Unstructured{Object: object}
	a := allocations{Allocation: drift.AllocationOf(schema.FromAPIVersionAndKind(u.GetAPIVersion(), u.GetKind()).GroupKind(), json)}
	for _, entry := range gjson.Get(json, "metadata.managedFields").ForEach {
		// The API server makes up an entry of this name for an object that is applied to and had no managed fields.
		if manager := entry.Get("manager").Str; !IsController(manager) && manager != "before-first-apply" {
			a.chosen = append(a.chosen, entry.Get("fieldsV1"))
		}
	}
	kept, _ := a.remove(nil, Intent(object)).(map[string]any)
	return kept
}

type allocations struct {
	drift.Allocation
	chosen []gjson.Result
}

// remove changes a value in place, and returns what is left of it, or nil.
func (a allocations) remove(path drift.Path, value any) any {
	switch whole, part := a.Has(path, JSON(value)); {
	case whole && !slices.ContainsFunc(a.chosen, func(set gjson.Result) bool { return Owns(set, path) }):
		return nil
	case whole || !part:
		return value
	}
	switch value := value.(type) {
	case map[string]any:
		wasEmpty := len(value) == 0
		for key, item := range value {
			if value[key] = a.remove(append(path, key), item); value[key] == nil {
				delete(value, key)
			}
		}
		if len(value) == 0 && !wasEmpty {
			return nil
		}
	case []any:
		var kept []any
		names := itemNames(path, value)
		for i, item := range value {
			step := strconv.Itoa(i)
			if names != nil {
				step = names[0][i]
			}
			if item = a.remove(append(path, step), item); item != nil {
				kept = append(kept, item)
			}
		}
		if len(value) > 0 && kept == nil {
			return nil
		} else if kept != nil {
			return kept
		}
	}
	return value
}
