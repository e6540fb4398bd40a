package reconstruct

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	corev1 "k8s.io/api/core/v1"

	"fleetlens.io/fleetlens/internal/query/change"
	"fleetlens.io/fleetlens/internal/query/drift"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// write is an entry of managed fields. It says when a manager last changed the object, to the second, and which fields
// it owns. It does not say which of them changed.
type write struct {
	manager, operation, subresource string
	at                              time.Time
	owned                           gjson.Result
	// isTold is set once another change, such as a rollout, stands for this write.
	isTold bool
}

// writesOf returns the entries that have a time. One made through the scale subresource has none.
func writesOf(metadata gjson.Result) (writes []*write) {
	for _, entry := range metadata.Get("managedFields").ForEach {
		if at := entry.Get("time").Time(); !at.IsZero() {
			writes = append(writes, &write{
				manager: entry.Get("manager").Str, operation: entry.Get("operation").Str, subresource: entry.Get("subresource").Str, at: at, owned: entry.Get("fieldsV1"),
			})
		}
	}
	return writes
}

// isWrittenAfter reports whether an object's metadata may have a write after a time. It spares most objects the parsing.
func isWrittenAfter(metadata string, since time.Time) bool {
	for {
		_, rest, found := strings.Cut(metadata, `"time":"`)
		if !found {
			return false
		}
		text, _, _ := strings.Cut(rest, `"`)
		if at, err := time.Parse(time.RFC3339, text); err == nil && at.After(since) {
			return true
		}
		metadata = rest
	}
}

// creation names the manager that owns most of the object, if that has not written since. The oldest entry will not do,
// since the creator's is renewed by its next write.
func (o *object) creation() finding {
	f := o.found("created", o.Created(), "created (from its creation time)")
	f.Type = searchv1alpha1.ChangeCreated
	f.Group = change.Group(&f.Change, "")
	chief := &write{}
	for _, w := range o.writes {
		if w.subresource == "" && len(w.owned.Raw) > len(chief.owned.Raw) {
			chief = w
		}
	}
	if !chief.at.After(o.Created()) {
		f.Manager, chief.isTold = chief.manager, true
	} else {
		for _, w := range o.writes { // any of these may be the creator's
			w.isTold = w.isTold || w.subresource == "" && !w.at.After(o.Created())
		}
	}
	f.isNotable = o.kind == "Node" || o.isDeliberate(cmp.Or(f.Manager, chief.manager))
	return f
}

// otherWrites returns a change, without fields, for each write that no other change stands for.
func (o *object) otherWrites() (findings []finding) {
	for _, w := range o.writes {
		if w.isTold {
			continue
		}
		paths := ownedPaths(w.owned)
		intents := slices.DeleteFunc(slices.Clone(paths), isUpkeep)
		if len(intents) > 0 {
			paths = intents
		}
		key := strings.Join([]string{"written", w.manager, w.operation, w.subresource, w.at.UTC().Format(time.RFC3339)}, "\x00")
		f := o.found(key, w.at, fmt.Sprintf("last written by %s, which owns %s; what changed is not known (from managed fields)", w.manager, some(paths)))
		f.Manager, f.isNotable = w.manager, w.subresource != "status" && len(intents) > 0 && o.isDeliberate(w.manager)
		f.Group = groupBy(f.Change, "written\x00"+w.manager+"\x00"+w.subresource)
		findings = append(findings, f)
	}
	return findings
}

// ownedPaths returns the fields of a set to the second level, or for metadata to the third. Metadata comes last.
func ownedPaths(set gjson.Result) []drift.Path {
	var paths, metadata []drift.Path
	var walk func(drift.Path, gjson.Result)
	walk = func(path drift.Path, set gjson.Result) {
		isMetadata, isLeaf := len(path) > 0 && path[0] == "metadata", len(path) > 0
		for key, below := range set.ForEach {
			if name, isField := strings.CutPrefix(key.Str, "f:"); isField && (len(path) < 2 || isMetadata && len(path) < 3) {
				walk(append(slices.Clip(path), name), below)
				isLeaf = false
			}
		}
		if isLeaf && isMetadata {
			metadata = append(metadata, path)
		} else if isLeaf {
			paths = append(paths, path)
		}
	}
	walk(nil, set)
	return append(paths, metadata...)
}

// isUpkeep reports whether a field is one that programs keep for themselves.
func isUpkeep(path drift.Path) bool {
	return path[0] == "status" || path[0] == "metadata" && slices.Contains([]string{
		"finalizers", "ownerReferences", "annotations", corev1.LastAppliedConfigAnnotation, "control-plane.alpha.kubernetes.io/leader",
	}, path[len(path)-1])
}

// some names the first few of some paths.
func some(paths []drift.Path) string {
	const few = 3
	var names []string
	for _, path := range paths[:min(len(paths), few)] {
		names = append(names, path.String())
	}
	text := cmp.Or(strings.Join(names, ", "), "no fields")
	if len(paths) > few {
		text += fmt.Sprintf(" and %d more", len(paths)-few)
	}
	return text
}

// deletion returns the request to delete an object that is still there. One that is gone is not remembered.
func (o *object) deletion() []finding {
	deadline := o.metadata.Get("deletionTimestamp")
	if deadline.Time().IsZero() {
		return nil
	}
	grace := time.Duration(o.metadata.Get("deletionGracePeriodSeconds").Int()) * time.Second
	f := o.found("deleting", deadline.Time().Add(-grace), "its deletion was asked for (from its deletionTimestamp)")
	f.Fields = change.Export([]change.Field{{Path: drift.Path{"metadata", "deletionTimestamp"}, After: deadline.Raw}})
	f.Group, f.isNotable = change.Group(&f.Change, ""), o.isDeliberate("")
	return []finding{f}
}
