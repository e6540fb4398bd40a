package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
)

// prerequisiteWait is how long an API server gets to take in a new CRD, namespace or ServiceAccount.
const prerequisiteWait = 10 * time.Second

// retryIfStale repeats an attempt whose object has moved on between its read and its write, as a busy one's status does.
func retryIfStale(attempt func() error) error {
	backoff := wait.Backoff{Steps: 8, Duration: 10 * time.Millisecond, Factor: 2, Jitter: 0.5}
	return retry.OnError(backoff, func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }, attempt)
}

// write makes a step, unless its object has been changed since the preview.
func (s *step) write(ctx context.Context) error {
	if s.needs != nil {
		if err := s.awaitPrerequisite(ctx); err != nil {
			return err
		}
	}
	return retryIfStale(func() error {
		live, err := get(ctx, s.resource, s.Name)
		if err != nil {
			return err
		}
		if isDone, err := s.recheck(ctx, live); err != nil || isDone {
			return err
		} else if ctx.Err() != nil {
			return ctx.Err()
		}
		// A write that is on its way is not cut short by Ctrl-C, so that its outcome is known.
		after, err := s.edit.send(context.WithoutCancel(ctx), s, live, nil)
		switch {
		case err == nil:
			s.outcome, s.before, s.after = Changed, live, after
		case mayHaveLanded(err):
			s.outcome, s.before, s.after = Unknown, live, s.expected(live)
		}
		return err
	})
}

// confirm reads again an object that the preview has found as wanted, and fails if it no longer is.
func (s *step) confirm(ctx context.Context) error {
	if s.outcome != Unchanged {
		return nil
	}
	err := retryIfStale(func() error {
		live, err := get(ctx, s.resource, s.Name)
		if err != nil || live == nil && s.kind() == jobKind && s.hasCompleted() {
			return err
		}
		_, err = s.recheck(ctx, live)
		return err
	})
	if err != nil && ctx.Err() == nil {
		s.outcome = NotChanged
	}
	return err
}

// expected returns what an unanswered write has made of an object, if it has been made.
func (s *step) expected(live *unstructured.Unstructured) *unstructured.Unstructured {
	if s.planned == nil {
		return nil
	} else if live != nil { // the preview's change alone, without what controllers have done since
		moved, _ := transition{before: s.planned, after: s.seen}.undo(live)
		return moved
	}
	created := s.planned.DeepCopy()
	created.SetUID("") // a dry run's is made up
	return created
}

// awaitPrerequisite waits until the step's dry run passes, which it could not at the preview.
func (s *step) awaitPrerequisite(ctx context.Context) (last error) {
	_ = wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, prerequisiteWait, true, func(context.Context) (bool, error) {
		var live *unstructured.Unstructured
		if live, last = get(ctx, s.resource, s.Name); last == nil {
			_, last = s.edit.send(ctx, s, live, dryRun)
		}
		return last == nil || isAway(last), nil
	})
	return last
}

// recheck compares an object with the one of the preview. It reports whether there is nothing left to do, and fails
// if a person has changed the object, or if the write would no longer be the one that was shown.
func (s *step) recheck(ctx context.Context, live *unstructured.Unstructured) (isDone bool, err error) {
	current := live
	if s.served != nil && s.served != s.resource { // the preview had it in another version
		if current, err = get(ctx, s.served, s.Name); err != nil {
			return false, err
		} else if current == nil && live != nil { // the run's CRD no longer serves that one
			current = live.DeepCopy()
			current.SetAPIVersion(cmp.Or(s.seen, live).GetAPIVersion())
		}
	}
	who, hasRival := rivalOf(s.kind(), s.seen, current)
	if !hasRival && intentOf(s.seen) == intentOf(current) {
		return false, nil
	}
	result, err := s.edit.send(ctx, s, live, dryRun)
	if isAway(err) || apierrors.IsConflict(err) {
		return false, err
	}
	action, fields := compare(s.kind(), live, result)
	if _, left := s.edit.wanted(live); err == nil && action == None && len(left) == 0 {
		s.outcome = Unchanged
		return true, nil
	}
	switch {
	case hasRival:
		return false, fmt.Errorf("%s since the preview, so it is not overwritten", who)
	case err == nil && s.seen != nil && s.needs == nil && (action != s.action || !reflect.DeepEqual(fields, s.fields)):
		return false, errors.New("a controller has changed it since the preview, so the change is no longer the one that was shown")
	}
	return false, err
}

// rollBack takes back the step's write, but for what others have changed since.
func (s *step) rollBack(ctx context.Context) error {
	back := undoing{{s.before, s.after}}
	var left []string
	var live, restored *unstructured.Unstructured
	err := retryIfStale(func() (err error) {
		if live, err = get(ctx, s.resource, s.Name); err != nil {
			return err
		}
		_, left = back.wanted(live)
		if restored, err = back.send(context.WithoutCancel(ctx), s, live, nil); err != nil && mayHaveLanded(err) {
			s.outcome = Unknown
		}
		return err
	})
	if err != nil {
		return err
	} else if len(left) > 0 {
		return errors.New(strings.Join(left, "; "))
	}
	if action, _ := compare(s.kind(), live, restored); s.outcome == Unknown && action == None {
		// The write may still be in admission. It is pinned to a version, so it is ruled out once the object has another.
		if s.before == nil || live.GetResourceVersion() == s.before.GetResourceVersion() {
			return errors.New("its write was not answered and has not been made so far, but may yet be")
		}
		s.outcome = NotChanged
		return nil
	}
	if s.outcome == Changed && s.before != nil && s.after != nil && reflect.DeepEqual(ownersOf(live), ownersOf(s.after)) {
		s.restoreOwners(ctx, restored)
	}
	s.outcome = RolledBack
	return nil
}

// ownersOf returns an object's managed fields, but for those of its status.
func ownersOf(object *unstructured.Unstructured) []metav1.ManagedFieldsEntry {
	return slices.DeleteFunc(object.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool { return entry.Subresource == "status" })
}

// restoreOwners gives an object's fields back to their managers, whose next apply would otherwise be a conflict. That
// takes a write of its own, since a write that changes a field always becomes its owner.
func (s *step) restoreOwners(ctx context.Context, restored *unstructured.Unstructured) {
	if len(ownersOf(s.before)) == 0 {
		return
	}
	err := retryIfStale(func() error {
		live, err := get(ctx, s.resource, s.Name)
		if err != nil || live == nil || !reflect.DeepEqual(ownersOf(live), ownersOf(restored)) {
			return err
		}
		wanted := live.DeepCopy()
		ofStatus := slices.DeleteFunc(live.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool { return entry.Subresource != "status" })
		wanted.SetManagedFields(append(ownersOf(s.before), ofStatus...))
		_, err = s.resource.Patch(ctx, s.Name, types.JSONPatchType, replacing(live, wanted), metav1.PatchOptions{FieldManager: s.cluster.options.FieldManager})
		return err
	})
	if err != nil {
		s.warn(fmt.Sprintf("its values are back, but %q still manages them: %v", s.cluster.options.FieldManager, err))
	}
}
