package rollout

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"fleetlens.io/fleetlens/internal/query/change"
)

// Ref names an object, in whichever cluster.
type Ref struct {
	schema.GroupVersionKind
	Namespace, Name string
}

func refOf(object *unstructured.Unstructured) Ref {
	return Ref{object.GroupVersionKind(), object.GetNamespace(), object.GetName()}
}

// kind is spelled as in package snapshot, such as Deployment.apps.
func (r Ref) kind() string { return r.GroupKind().String() }

// is reports whether two refs name one object, in whichever versions.
func (r Ref) is(other Ref) bool {
	return r.GroupKind() == other.GroupKind() && r.Namespace == other.Namespace && r.Name == other.Name
}

// String spells it as kubectl -o name does, with the namespace.
func (r Ref) String() string {
	if r.Namespace == "" {
		return strings.ToLower(r.kind()) + "/" + r.Name
	}
	return strings.ToLower(r.kind()) + "/" + r.Name + " in namespace " + r.Namespace
}

const (
	namespaceKind, definitionKind = "Namespace", "CustomResourceDefinition.apiextensions.k8s.io"
	jobKind, statefulSetKind      = "Job.batch", "StatefulSet.apps"
)

// holdsOthers reports whether other objects need this one first, and are deleted with it.
func (r Ref) holdsOthers() bool { return r.kind() == namespaceKind || r.kind() == definitionKind }

// Action is what a step is to do.
type Action string

// The actions.
const (
	None   Action = "None"
	Create Action = "Create"
	Update Action = "Update"
	Delete Action = "Delete"
)

// Outcome is what has become of a step's object.
type Outcome string

// The outcomes.
const (
	// Unchanged is an object that needed no write, and NotChanged one that has not had the write that it needs.
	Unchanged  Outcome = "Unchanged"
	NotChanged Outcome = "NotChanged"
	Changed    Outcome = "Changed"
	// Unknown is an object whose write was sent and not answered.
	Unknown    Outcome = "Unknown"
	RolledBack Outcome = "RolledBack"
)

// edit is a change to one object. nil stands for an object that is not there.
type edit interface {
	// wanted returns what the edit would send for an object, and says what of its job it has to leave undone.
	wanted(live *unstructured.Unstructured) (_ *unstructured.Unstructured, left []string)
	// send makes the change only if the object is still exactly live, and returns the result.
	send(ctx context.Context, s *step, live *unstructured.Unstructured, dryRun []string) (*unstructured.Unstructured, error)
}

// step is the change to one object in one cluster.
type step struct {
	Ref
	edit    edit
	cluster *cluster
	// resource is where the object is written, and served where it is read until the run's own CRDs are in place.
	resource, served dynamic.ResourceInterface
	// resourceName is such as deployments.apps.
	resourceName string

	// seen is the object at the preview, and planned what was to become of it.
	seen, planned *unstructured.Unstructured
	action        Action
	fields        []change.Field
	// left says what a revert has to leave as it is.
	left, warnings []string
	// caveat is a warning that holds only if the step changes something.
	caveat string
	// needs is set if the cluster cannot try the step before another has been written.
	needs *step
	// err is why the step cannot be made, or could not.
	err error

	outcome Outcome
	// before and after are the object around the step's write.
	before, after *unstructured.Unstructured
	// judged is the object when its rollout was last looked at.
	judged *unstructured.Unstructured
}

// warn keeps each text once, and none that is empty.
func (s *step) warn(texts ...string) {
	for _, text := range texts {
		if text = s.withoutValues(text); text != "" && !slices.Contains(s.warnings, text) {
			s.warnings = append(s.warnings, text)
		}
	}
}

func contentOf(object *unstructured.Unstructured) map[string]any {
	if object == nil {
		return nil
	}
	return object.Object
}

func intentOf(object *unstructured.Unstructured) string {
	return change.JSON(change.Intent(contentOf(object)))
}

// compare returns what turns one state of an object into another. The fields have no Secret's values.
func compare(kind string, from, to *unstructured.Unstructured) (Action, []change.Field) {
	switch {
	case from == nil && to == nil:
		return None, nil
	case from == nil:
		return Create, nil
	case to == nil:
		return Delete, nil
	}
	if len(change.Fields(intentOf(from), intentOf(to))) == 0 {
		return None, nil
	}
	return Update, change.ScrubbedFields(kind, intentOf(from), intentOf(to))
}

// rivalOf reports whether a person or a deployer has changed an object between two states, and names them if it can.
// What its controllers do in turn does not count.
func rivalOf(kind string, earlier, later *unstructured.Unstructured) (who string, isChanged bool) {
	switch {
	case earlier == nil && later == nil:
		return "", false
	case later == nil || later.GetDeletionTimestamp() != nil && (earlier == nil || earlier.GetDeletionTimestamp() == nil):
		return "someone has deleted it", true
	case earlier == nil && isMadeByCluster(later):
		return "", false
	case earlier == nil:
		return "someone has created it", true
	case earlier.GetUID() != "" && earlier.GetUID() != later.GetUID():
		return "someone has replaced it", true
	}
	withoutStatus := func(object *unstructured.Unstructured) string {
		intent := &unstructured.Unstructured{Object: change.Intent(object.Object)}
		intent.SetManagedFields(object.GetManagedFields())
		return change.JSON(intent.Object)
	}
	verdict := change.Judge(change.States{Kind: kind, Before: withoutStatus(earlier), After: withoutStatus(later)})
	if !verdict.IsNotable {
		return "", false
	}
	who = "someone"
	if verdict.Manager != "" {
		who = fmt.Sprintf("%q", verdict.Manager)
	}
	return fmt.Sprintf("%s has changed %s", who, verdict.Fields[0].Path), true
}

// isMadeByCluster reports whether an object is one that a cluster makes by itself, or for another object.
func isMadeByCluster(object *unstructured.Unstructured) bool {
	ref := refOf(object)
	return ref.kind() == "ServiceAccount" && ref.Name == "default" ||
		!change.Judge(change.States{Kind: ref.kind(), After: change.JSON(object.Object)}).IsNotable
}
