package change

import (
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"

	"fleetlens.io/fleetlens/internal/query/drift"
)

// Undo returns a copy of live in which the fields that differ between before and after are as they were before. A field
// that has since got a third value keeps it, and is among those that are left.
func Undo(before, after, live map[string]any) (undone map[string]any, left []drift.Path) {
	var u undoer
	undone = u.fields(nil, Intent(before), Intent(after), runtime.DeepCopyJSON(live))
	return undone, slices.DeleteFunc(u.left, func(path drift.Path) bool { return Field{Path: path}.isLastApplied() })
}

// undoer walks the three states together. It parts them into the same fields as differ does, and nil is one that is not set.
type undoer struct{ left []drift.Path }

func (u *undoer) value(path drift.Path, before, after, live any) any {
	switch {
	case reflect.DeepEqual(before, after), reflect.DeepEqual(live, before):
		return live
	case reflect.DeepEqual(live, after):
		return before
	}
	isObject := func(value any) bool {
		_, is := value.(map[string]any)
		return is || value == nil && isOpenMap(path)
	}
	if isObject(before) && isObject(after) && isObject(live) {
		was, _ := before.(map[string]any)
		became, _ := after.(map[string]any)
		is, _ := live.(map[string]any)
		if undone := u.fields(path, was, became, is); len(undone) > 0 || before != nil {
			return undone
		}
		return nil
	}
	was, wasList := before.([]any)
	became, becameList := after.([]any)
	if is, isList := live.([]any); wasList && becameList && isList {
		if undone, isKeyed := u.items(path, was, became, is); isKeyed {
			return undone
		}
	}
	u.left = append(u.left, slices.Clone(path))
	return live
}

func (u *undoer) fields(path drift.Path, before, after, live map[string]any) map[string]any {
	undone := map[string]any{}
	maps.Copy(undone, live)
	keys := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		if value := u.value(append(path, key), before[key], after[key], live[key]); value != nil {
			undone[key] = value
		} else if live[key] != nil {
			delete(undone, key)
		}
	}
	return undone
}

// items undoes a change to a list item by item, if a key tells them apart and the change has not reordered them.
func (u *undoer) items(path drift.Path, before, after, live []any) (undone []any, isKeyed bool) {
	names := itemNames(path, before, after, live)
	if names == nil {
		return nil, false
	}
	were, became, order := names[0], names[1], names[2]
	inBoth := func(names, others []string) []string {
		return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !slices.Contains(others, name) })
	}
	if !slices.Equal(inBoth(were, became), inBoth(became, were)) {
		return nil, false
	}
	byName := func(names []string, items []any) map[string]any {
		named := map[string]any{}
		for i, name := range names {
			named[name] = items[i]
		}
		return named
	}
	items := u.fields(path, byName(were, before), byName(became, after), byName(order, live))
	// An item that comes back goes behind the one that it used to follow: variables and init containers depend on their order.
	next := 0
	for _, name := range were {
		if at := slices.Index(order, name); at >= 0 {
			next = at + 1
		} else if items[name] != nil {
			order, next = slices.Insert(order, next, name), next+1
		}
	}
	undone = []any{}
	for _, name := range order {
		if items[name] != nil {
			undone = append(undone, items[name])
		}
	}
	return undone, true
}

// itemNames names the items of some states of a list by one key, or returns nil if none tells them all apart.
func itemNames(path drift.Path, lists ...[]any) [][]string {
	for _, key := range keysOf(path) {
		var all [][]string
		for _, list := range lists {
			items := make([]step, len(list))
			for i, item := range list {
				items[i].json = JSON(item)
			}
			steps := keyed(items, key)
			if steps == nil {
				break
			}
			var names []string
			for _, s := range steps {
				names = append(names, s.name)
			}
			all = append(all, names)
		}
		if len(all) == len(lists) {
			return all
		}
	}
	return nil
}
