package rollout

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"fleetlens.io/fleetlens/internal/cli/report"
	"fleetlens.io/fleetlens/internal/query/change"
)

// transition is an object before and after one change.
type transition struct{ before, after *unstructured.Unstructured }

// undoing takes back some changes to one object, which are newest first. It leaves alone whatever has changed since.
type undoing []transition

func (u undoing) wanted(live *unstructured.Unstructured) (object *unstructured.Unstructured, left []string) {
	if live == nil && u.oldest().before == nil { // it was not there before these changes either
		return nil, nil
	}
	if object, left = u.walk(live); left == nil || len(u) == 1 {
		return object, left
	}
	// A field that is already back at the start of a chain looks to the later changes as if someone had changed it since.
	if whole, isChain := u.asOne(); isChain {
		if again, why := whole.undo(object); intentOf(again) == intentOf(object) {
			return object, slices.DeleteFunc([]string{why}, func(text string) bool { return text == "" })
		}
	}
	return object, left
}

// asOne returns the one change that the changes come to, if each starts where the one before has ended.
func (u undoing) asOne() (_ transition, isChain bool) {
	start, left := u.walk(u[0].after)
	if start == nil || left != nil {
		return transition{}, false
	} else if u[0].after == nil { // these tell what was chosen from what was allocated
		start.SetManagedFields(u[0].before.GetManagedFields())
	}
	return transition{start, u[0].after}, true
}

// walk undoes the changes in turn.
func (u undoing) walk(live *unstructured.Unstructured) (object *unstructured.Unstructured, left []string) {
	object = live
	for _, t := range u {
		var why string
		if object, why = t.undo(object); why != "" {
			left = append(left, why)
		}
	}
	return object, left
}

// undo returns an object without one change, and says what of the change it has had to leave.
func (t transition) undo(live *unstructured.Unstructured) (_ *unstructured.Unstructured, left string) {
	switch {
	case t.before == nil && live == nil:
		return nil, ""
	case t.before == nil && live.GetDeletionTimestamp() != nil:
		return live, ""
	case t.before == nil:
		if who, isChanged := rivalOf(refOf(live).kind(), t.after, live); isChanged {
			return live, "it is not deleted, since " + who
		}
		return nil, ""
	case t.after == nil && live == nil:
		return recreated(t.before), ""
	case t.after == nil && live.GetDeletionTimestamp() != nil:
		return live, "it is not made again, since it is still being deleted"
	case t.after == nil && !reflect.DeepEqual(recreated(live).Object, recreated(t.before).Object):
		return live, "it is not made again, since another of its name is there now"
	case t.after == nil:
		return live, ""
	case live == nil:
		return nil, "it is not changed back, since it has been deleted"
	}
	undone, paths := change.Undo(t.before.Object, t.after.Object, live.Object)
	if len(paths) > 0 {
		var names []string
		for _, path := range paths {
			names = append(names, path.String())
		}
		left = "what has changed since is left as it is: " + report.Some(names, 5)
	}
	return &unstructured.Unstructured{Object: undone}, left
}

// recreated returns what makes a deleted object again. Its controllers add their finalizers anew.
func recreated(deleted *unstructured.Unstructured) *unstructured.Unstructured {
	object := &unstructured.Unstructured{Object: change.WithoutAllocated(deleted.Object)}
	object.SetFinalizers(nil)
	return object
}

func (u undoing) send(ctx context.Context, s *step, live *unstructured.Unstructured, dryRun []string) (*unstructured.Unstructured, error) {
	wanted, _ := u.wanted(live)
	manager := s.cluster.options.FieldManager
	switch action, _ := compare(s.kind(), live, wanted); action {
	case Create:
		wanted = &unstructured.Unstructured{Object: change.Intent(wanted.Object)}
		return s.resource.Create(ctx, wanted, metav1.CreateOptions{FieldManager: manager, DryRun: dryRun})
	case Update:
		return s.resource.Patch(ctx, s.Name, types.JSONPatchType, replacing(live, wanted), metav1.PatchOptions{FieldManager: manager, DryRun: dryRun})
	case Delete:
		if err := s.checkEmpty(ctx, live); err != nil {
			return nil, err
		}
		return nil, s.resource.Delete(ctx, s.Name, metav1.DeleteOptions{
			Preconditions:     &metav1.Preconditions{UID: new(live.GetUID()), ResourceVersion: new(live.GetResourceVersion())},
			PropagationPolicy: new(metav1.DeletePropagationBackground), DryRun: dryRun,
		})
	}
	return live, nil
}

// replacing returns a JSON patch that turns an object into another, unless it has changed meanwhile. It is a patch, and not
// an update, since that is the right which an apply takes.
func replacing(live, wanted *unstructured.Unstructured) []byte {
	wanted = wanted.DeepCopy()
	wanted.SetUID(live.GetUID())
	wanted.SetResourceVersion(live.GetResourceVersion())
	path := func(key string) string { return "/" + strings.NewReplacer("~", "~0", "/", "~1").Replace(key) }
	var patch []any
	for _, key := range slices.Sorted(maps.Keys(wanted.Object)) {
		if key == "metadata" || !reflect.DeepEqual(live.Object[key], wanted.Object[key]) {
			patch = append(patch, map[string]any{"op": "add", "path": path(key), "value": wanted.Object[key]})
		}
	}
	for key := range live.Object {
		if _, stays := wanted.Object[key]; !stays && key != "status" {
			patch = append(patch, map[string]any{"op": "remove", "path": path(key)})
		}
	}
	return []byte(change.JSON(patch))
}
