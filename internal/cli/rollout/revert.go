package rollout

import (
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"fleetlens.io/fleetlens/internal/cli/report"
	"fleetlens.io/fleetlens/internal/query/change"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// Revert returns the plan that undoes some changes, which have their states. A member that is away stays in the plan,
// since it may have had them too.
func Revert(members []*Member, all []searchv1alpha1.Change, options Options) (*Plan, error) {
	all = slices.Clone(all)
	slices.SortStableFunc(all, func(a, b searchv1alpha1.Change) int { return b.Time.Compare(a.Time.Time) })
	p := newPlan(members, options)
	for _, c := range p.clusters {
		for _, one := range all {
			if one.Cluster != c.Name {
				continue
			}
			ref := refIn(one.ObjectRef)
			t, err := transitionOf(&one)
			if err != nil {
				return nil, fmt.Errorf("cannot revert %s, to %s in %s: %w", one.ID, ref, c.Name, err)
			}
			if at := slices.IndexFunc(c.steps, func(s *step) bool { return s.is(ref) }); at >= 0 {
				c.steps[at].edit = append(c.steps[at].edit.(undoing), t)
			} else {
				c.add(ref, undoing{t})
			}
		}
		slices.SortStableFunc(c.steps, func(a, b *step) int { return revertOrder(a) - revertOrder(b) })
		for _, s := range c.steps {
			if oldest := s.edit.(undoing).oldest(); oldest.after == nil && lostWith[s.kind()] != "" {
				s.caveat = "only the object is made again, and not " + lostWith[s.kind()]
			} else if oldest.after == nil && s.kind() == jobKind {
				s.caveat = "it will run again"
			} else if oldest.before == nil && lostWith[s.kind()] != "" && !s.holdsOthers() {
				s.caveat = lostWith[s.kind()] + " may be lost with it"
			}
		}
	}
	p.clusters = slices.DeleteFunc(p.clusters, func(c *cluster) bool { return len(c.steps) == 0 && c.Away == nil })
	return p, nil
}

// lostWith has what is gone for good once an object of a kind has been deleted.
var lostWith = map[string]string{
	namespaceKind: "what was in it", definitionKind: "the objects of its kind",
	"PersistentVolumeClaim": "its volume's data", "PersistentVolume": "its data",
}

func (u undoing) oldest() transition { return u[len(u)-1] }

// revertOrder has a Namespace or a CRD come back before what it holds, and go after it.
func revertOrder(s *step) int {
	if s.holdsOthers() && s.edit.(undoing).oldest().before == nil {
		return 2
	}
	return holdersFirst(s)
}

// transitionOf returns a change's states, or why it cannot be undone.
func transitionOf(c *searchv1alpha1.Change) (t transition, _ error) {
	kind := refIn(c.ObjectRef).kind()
	if kind == "Secret" {
		return t, errors.New("a Secret's values are never recorded")
	} else if c.States == nil {
		return t, errors.New("it was not recorded, and the cluster does not remember what came before it")
	}
	for state, value := range map[**unstructured.Unstructured]searchv1alpha1.Value{&t.before: c.States.Before, &t.after: c.States.After} {
		var object map[string]any
		if len(value.Raw) == 0 {
			continue
		} else if err := utiljson.Unmarshal(value.Raw, &object); err != nil {
			return t, err
		} else if change.HasHidden(kind, string(value.Raw)) {
			return t, errors.New("it holds a Secret or a Helm release, whose values are never recorded")
		} else if object != nil {
			unstructured.RemoveNestedField(object, "metadata", "annotations", fleetv1alpha1.ClusterKey) // the record has what a read shows
			*state = &unstructured.Unstructured{Object: object}
		}
	}
	switch {
	case t.after == nil && metav1.GetControllerOf(t.before) != nil:
		owner := metav1.GetControllerOf(t.before)
		return t, fmt.Errorf("it belonged to the %s %s, which makes what it needs: revert the change to that", owner.Kind, owner.Name)
	case kind == "Node" && (t.before == nil || t.after == nil):
		return t, errors.New("a Node comes and goes with its machine")
	case t.before == nil || t.after == nil:
	case t.after.GetDeletionTimestamp() != nil:
		return t, errors.New("a deletion cannot be stopped once it has begun: when the object has gone, revert the change that says Deleted")
	case intentOf(t.before) == intentOf(t.after):
		return t, errors.New("it changed only the status, which follows from something else: revert the change that caused it")
	}
	return t, nil
}

// Leaving returns the clusters in which a revert has to leave some of a change, because that has been changed since.
func (p *Plan) Leaving() []string {
	return p.names(func(c *cluster) bool { return c.wave > 0 && c.has(func(s *step) bool { return s.left != nil }) })
}

// Reach warns that an ID stands for the changes of its line in several clusters, or is empty. Nothing in an ID says to which
// clusters the list that it came from was narrowed.
func Reach(id string, line []searchv1alpha1.Change) string {
	var clusters []string
	for _, c := range line {
		clusters = append(clusters, c.Cluster)
	}
	slices.Sort(clusters)
	if clusters = slices.Compact(clusters); len(clusters) < 2 {
		return ""
	}
	return fmt.Sprintf("%s stands for the same change in %d clusters (%s), and reverts them all, even if fleetlens changes was asked for fewer: -c picks some",
		id, len(clusters), report.Some(clusters, namesInALine))
}

// Warn adds warnings about the whole plan to the preview, but for those that are empty.
func (p *Plan) Warn(texts ...string) {
	p.warnings = slices.DeleteFunc(append(p.warnings, texts...), func(text string) bool { return text == "" })
}
