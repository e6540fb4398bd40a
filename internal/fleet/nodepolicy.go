package fleet

import (
	"fmt"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

type jsonObject = map[string]any

// violations names the fields in which two states of a node differ, although the policy does not let them. It goes
// by the JSON, so that a field that this server has never heard of is protected too.
func violations(policy *fleetv1alpha1.NodeWrites, before, after jsonObject) []string {
	var found []string
	var compare func(place string, a, b any)
	compare = func(place string, a, b any) {
		var globs []fleetv1alpha1.KeyGlob
		switch place {
		case "metadata.resourceVersion", "metadata.managedFields": // every write changes these
			return
		case "spec.unschedulable":
			if policy.Unschedulable {
				return
			}
		case "metadata.labels":
			globs = policy.Labels
		case "metadata.annotations":
			globs = policy.Annotations
		case "status.capacity", "status.allocatable":
			globs = policy.Capacity
		case "spec.taints":
			globs, a, b = policy.Taints, taintsByKey(a), taintsByKey(b)
		}
		if reflect.DeepEqual(a, b) {
			return
		}
		aFields, _ := a.(jsonObject)
		bFields, _ := b.(jsonObject)
		if len(aFields)+len(bFields) == 0 {
			found = append(found, place)
			return
		}
		keys := slices.Concat(slices.Collect(maps.Keys(aFields)), slices.Collect(maps.Keys(bFields)))
		slices.Sort(keys)
		for _, key := range slices.Compact(keys) {
			switch {
			case !isKeyed(place):
				compare(strings.TrimPrefix(place+"."+key, "."), aFields[key], bFields[key])
			case !reflect.DeepEqual(aFields[key], bFields[key]) && !matchesAny(globs, key):
				found = append(found, fmt.Sprintf("%s[%s]", place, key))
			}
		}
	}
	compare("", before, after)
	return found
}

func isKeyed(place string) bool {
	return slices.Contains([]string{"metadata.labels", "metadata.annotations", "status.capacity", "status.allocatable", "spec.taints"}, place)
}

// taintsByKey groups a list of taints by key and then effect, since their order means nothing.
func taintsByKey(list any) jsonObject {
	byKey := jsonObject{}
	taints, _ := list.([]any)
	for _, element := range taints {
		taint, _ := element.(jsonObject)
		key := fmt.Sprint(taint["key"])
		if byKey[key] == nil {
			byKey[key] = jsonObject{}
		}
		byKey[key].(jsonObject)[fmt.Sprint(taint["effect"])] = taint
	}
	return byKey
}

func matchesAny(globs []fleetv1alpha1.KeyGlob, key string) bool {
	// path.Match would stop "*" at a slash. No key has a space, and no glob any other special character.
	flat := strings.NewReplacer("/", " ")
	return slices.ContainsFunc(globs, func(glob fleetv1alpha1.KeyGlob) bool {
		matches, _ := path.Match(flat.Replace(string(glob)), flat.Replace(key))
		return matches
	})
}
