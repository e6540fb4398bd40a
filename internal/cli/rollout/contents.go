package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/tools/pager"

	"fleetlens.io/fleetlens/internal/query/change"
)

var errNotDeleted = errors.New("it is not deleted")

// checkEmpty refuses the deletion of a Namespace or a CRD that would take someone's objects with it.
func (s *step) checkEmpty(ctx context.Context, holder *unstructured.Unstructured) error {
	if !s.holdsOthers() {
		return nil
	}
	namespace, resources, err := s.contents(holder)
	for i := 0; i < len(resources) && err == nil; i++ {
		var occupant *unstructured.Unstructured
		if occupant, err = s.occupant(ctx, resources[i], namespace); occupant != nil {
			return fmt.Errorf("%w, since %s would go with it", errNotDeleted, refOf(occupant))
		}
	}
	if err != nil {
		return fmt.Errorf("%w, since what would go with it cannot be listed: %w", errNotDeleted, err)
	}
	return nil
}

// contents returns where the objects are that a Namespace or a CRD holds.
func (s *step) contents(holder *unstructured.Unstructured) (namespace string, _ []schema.GroupVersionResource, _ error) {
	if s.kind() == definitionKind {
		return "", []schema.GroupVersionResource{servedBy(holder)}, nil
	}
	lists, err := s.cluster.discovery.ServerPreferredNamespacedResources()
	if err != nil {
		return "", nil, err
	}
	found, err := discovery.GroupVersionResources(discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "delete"}}, lists))
	var resources []schema.GroupVersionResource
	for resource := range found {
		resources = append(resources, resource)
	}
	return s.Name, resources, err
}

// servedBy returns a resource under which a CRD's objects can be read.
func servedBy(definition *unstructured.Unstructured) schema.GroupVersionResource {
	spec := gjson.Parse(change.JSON(definition.Object["spec"]))
	return schema.GroupVersionResource{Group: spec.Get("group").Str, Version: spec.Get("versions.#(served==true).name").Str, Resource: spec.Get("names.plural").Str}
}

// occupant returns an object that is not on its way out anyway, or nil.
func (s *step) occupant(ctx context.Context, resource schema.GroupVersionResource, namespace string) (found *unstructured.Unstructured, _ error) {
	objects := s.cluster.objects.Resource(resource).Namespace(namespace)
	list := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return objects.List(ctx, options)
	})
	err := list.EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
		object := item.(*unstructured.Unstructured)
		isDoomed := slices.ContainsFunc(s.cluster.steps, func(other *step) bool {
			return other.is(refOf(object)) && other.action == Delete && s.cluster.isPreviewing
		})
		if found == nil && !isDoomed && s.wouldLose(object) {
			found = object.DeepCopy()
		}
		return nil
	})
	return found, err
}

// wouldLose reports whether an object matters that would be deleted with the step's Namespace or CRD. What a controller
// has made in a namespace goes with its cause. An object of a CRD has its cause elsewhere, unless the plan deletes its owners.
func (s *step) wouldLose(object *unstructured.Unstructured) bool {
	if s.kind() == namespaceKind {
		return isWorthKeeping(object)
	}
	outlivesPlan := func(owner metav1.OwnerReference) bool {
		return !s.cluster.has(func(other *step) bool { return other.deletes(owner.UID) })
	}
	owners := object.GetOwnerReferences()
	return object.GetDeletionTimestamp() == nil && (len(owners) == 0 || slices.ContainsFunc(owners, outlivesPlan))
}

// deletes reports whether a step deletes an object, or has done so in its rollback.
func (s *step) deletes(uid types.UID) bool {
	if s.outcome == RolledBack {
		return s.before == nil && s.after.GetUID() == uid
	}
	return s.action == Delete && s.seen.GetUID() == uid
}

// isWorthKeeping reports whether an object is someone's, and not being deleted. A StatefulSet's claims are made by a
// controller, but are meant to outlive it unless they have an owner.
func isWorthKeeping(object *unstructured.Unstructured) bool {
	holdsData := refOf(object).kind() == "PersistentVolumeClaim" && len(object.GetOwnerReferences()) == 0
	return object.GetDeletionTimestamp() == nil && (holdsData || !isMadeByCluster(object))
}
