package onboard

import (
	"context"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Changes returns the objects that Run would make, change, delete or wait for, for a plan that has passed Check.
func (j *Join) Changes(ctx context.Context, plan Plan) (changes Plan, _ error) {
	for _, s := range plan {
		if isCurrent, err := s.isCurrent(ctx); err != nil {
			return nil, err
		} else if !isCurrent {
			changes = append(changes, s)
		}
	}
	if j.PodPlugins {
		registration := j.plugins().registration()
		if exists, err := registration.exists(ctx); err != nil {
			return nil, err
		} else if !exists {
			changes = append(changes, registration)
		}
	}
	if j.IsRenewed() { // a join that was interrupted has left the tokens that never expire
		for _, role := range roles {
			lasting, err := j.tokens(ctx, role)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", j.Member.Name, err)
			}
			changes = append(changes, lasting...)
		}
	}
	// Whatever a flag that is now left out has made, one of these is among it.
	for _, kind := range []schema.GroupVersionKind{clusterRoleKind, roleBindingKind} {
		made, err := j.Member.joined(ctx, j.Name, kind, "")
		if err != nil {
			return nil, fmt.Errorf("%s: %w", j.Member.Name, err)
		}
		changes = append(changes, slices.DeleteFunc(made, func(old Step) bool {
			return slices.ContainsFunc(plan, func(s Step) bool {
				return s.String() == old.String() && s.Object.GetNamespace() == old.Object.GetNamespace()
			})
		})...)
	}
	return changes, nil
}

func (s Step) isCurrent(ctx context.Context) (bool, error) {
	current, err := s.client().Get(ctx, s.Object.GetName(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	} else if err != nil {
		return false, fmt.Errorf("%s: %w", s, err)
	}
	switch s.Object.GroupVersionKind() {
	case namespaceKind: // other joins share it
		return true, nil
	case deploymentKind: // its old pods keep the member ready while the new ones fail
		if !hasRolledOut(typed[appsv1.Deployment](current)) {
			return false, nil
		}
	case secretKind: // the plan lacks the token, so a trial would take it out
		has, _, _ := unstructured.NestedStringMap(current.Object, "data")
		wants, _, _ := unstructured.NestedStringMap(s.Object.Object, "data")
		return !slices.ContainsFunc(slices.Collect(maps.Keys(wants)), func(key string) bool { return has[key] != wants[key] }), nil
	}
	next, err := s.apply(ctx, metav1.DryRunAll)
	if err != nil {
		return false, err
	}
	for _, object := range []*unstructured.Unstructured{current, next} { // a controller may write between the two reads
		object.SetManagedFields(nil)
		object.SetResourceVersion("")
		delete(object.Object, "status")
	}
	return equality.Semantic.DeepEqual(current.Object, next.Object), nil
}

// Cluster returns the plan's Cluster, or nil.
func (p Plan) Cluster() *unstructured.Unstructured {
	for _, s := range p {
		if s.Object.GroupVersionKind() == clusterKind {
			return s.Object
		}
	}
	return nil
}
