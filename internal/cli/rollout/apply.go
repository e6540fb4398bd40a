package rollout

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"fleetlens.io/fleetlens/internal/cli/report"
	"fleetlens.io/fleetlens/internal/query/change"
)

// Apply returns the plan that applies some manifests in each member. With force, it takes fields from other managers.
func Apply(members []*Member, manifests []*unstructured.Unstructured, force bool, options Options) *Plan {
	p := newPlan(members, options)
	for _, c := range p.clusters {
		for _, manifest := range manifests {
			c.add(refOf(manifest), applying{manifest, force})
		}
		slices.SortStableFunc(c.steps, func(a, b *step) int { return holdersFirst(a) - holdersFirst(b) })
	}
	return p
}

func holdersFirst(s *step) int {
	if s.holdsOthers() {
		return 0
	}
	return 1
}

// applying is a server-side apply.
type applying struct {
	manifest *unstructured.Unstructured
	force    bool
}

func (a applying) wanted(*unstructured.Unstructured) (*unstructured.Unstructured, []string) {
	return a.manifest.DeepCopy(), nil
}

// neverIssued is a version that no object has. An apply that creates ignores it, and one that finds an object is refused.
const neverIssued = "1"

func (a applying) send(ctx context.Context, s *step, live *unstructured.Unstructured, dryRun []string) (*unstructured.Unstructured, error) {
	pinned := a.manifest.DeepCopy()
	pinned.SetNamespace(s.Namespace)
	pinned.SetResourceVersion(neverIssued)
	if live != nil { // without the UID, an object that has just been deleted would be made again
		pinned.SetResourceVersion(live.GetResourceVersion())
		pinned.SetUID(live.GetUID())
	}
	options := metav1.ApplyOptions{FieldManager: s.cluster.options.FieldManager, DryRun: dryRun}
	result, err := s.resource.Apply(ctx, s.Name, pinned, options)
	owned := conflictsIn(err)
	if len(owned) == 0 {
		return result, err
	}
	// To the API server, what a revert has written is another manager's, though it has the same name.
	delete(owned, options.FieldManager)
	if len(owned) > 0 && !a.force {
		return nil, conflictError{owned}
	} else if len(owned) > 0 {
		s.warn("it takes fields over: " + owned.String())
	}
	options.Force = true
	return s.resource.Apply(ctx, s.Name, pinned, options)
}

// removal warns of the fields that an apply removes, or resets to their defaults, because the input no longer has them.
// A cluster does not remember whose a field was before, so any of them may have been taken over.
func (s *step) removal() string {
	if _, isApply := s.edit.(applying); !isApply || s.action != Update || s.needs != nil {
		return ""
	}
	var paths, others []string
	for _, f := range s.fields {
		if f.Before != "" && s.owns(s.seen, f) && (f.After == "" || !s.owns(s.planned, f)) {
			paths = append(paths, f.Path.String())
		}
	}
	if paths == nil {
		return ""
	}
	for _, entry := range ownersOf(s.seen) {
		if entry.Manager != s.cluster.options.FieldManager && !change.IsController(entry.Manager) {
			others = append(others, strconv.Quote(entry.Manager))
		}
	}
	text := "the input lacks what an earlier apply has set, so that is removed or reset: " + report.Some(paths, 5)
	if slices.Sort(others); others != nil {
		text += "; what was taken over from " + strings.Join(slices.Compact(others), " or ") + " does not get its old value back"
	}
	return text
}

// conflicts has the fields of each other manager that an apply would change.
type conflicts map[string][]string

type conflictError struct{ conflicts }

func (e conflictError) Error() string {
	return "conflict: " + e.String() + "; --force-conflicts takes them over"
}

var conflictingManager = regexp.MustCompile(`^conflict with "(.*?)"`)

func conflictsIn(err error) conflicts {
	status, isStatus := errors.AsType[*apierrors.StatusError](err)
	if !isStatus || status.ErrStatus.Details == nil {
		return nil
	}
	owned := conflicts{}
	for _, cause := range status.ErrStatus.Details.Causes {
		if cause.Type != metav1.CauseTypeFieldManagerConflict {
			continue
		}
		manager := cause.Message
		if match := conflictingManager.FindStringSubmatch(manager); match != nil {
			manager = match[1]
		}
		owned[manager] = append(owned[manager], strings.TrimPrefix(cause.Field, "."))
	}
	return owned
}

func (c conflicts) String() string {
	var parts []string
	for _, manager := range slices.Sorted(maps.Keys(c)) {
		parts = append(parts, fmt.Sprintf("%q manages %s", manager, report.Some(slices.Sorted(slices.Values(c[manager])), 5)))
	}
	return strings.Join(parts, ", and ")
}
