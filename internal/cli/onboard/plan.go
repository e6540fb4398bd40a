// Package onboard adds members and people to a fleet, and removes them. It is a client of the host and of the
// members, with the rights of whoever runs it.
package onboard

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"fleetlens.io/fleetlens/pkg/generated/clientset/versioned"
)

const (
	fieldManager = "fleetlens"
	// applyToAnnotation says which side an object is for: "host", or "member/NAME".
	applyToAnnotation = "fleetlens.io/apply-to"
)

// Target is a cluster that objects are written to.
type Target struct {
	// Name is "host", or "member/NAME".
	Name string

	config  *rest.Config
	kube    kubernetes.Interface
	dynamic dynamic.Interface
	// fleet is of use only for the host.
	fleet versioned.Interface
}

// NewHost returns the host as a target.
func NewHost(config *rest.Config) (*Target, error) { return newTarget("host", config) }

// NewMember returns a member as a target.
func NewMember(name string, config *rest.Config) (*Target, error) {
	return newTarget("member/"+name, config)
}

// UnreachedMember returns a member whose objects can only be printed.
func UnreachedMember(name string) *Target { return &Target{Name: "member/" + name} }

func (t *Target) isUnreached() bool { return t.kube == nil }

func newTarget(name string, config *rest.Config) (*Target, error) {
	kube, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	fleet, err := versioned.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	client, err := dynamic.NewForConfig(config)
	return &Target{Name: name, config: config, kube: kube, dynamic: client, fleet: fleet}, err
}

// resource goes by the kind alone, since discovery fails on a host whose APIService is down.
func (t *Target) resource(kind schema.GroupVersionKind, namespace string) dynamic.ResourceInterface {
	resource, _ := meta.UnsafeGuessKindToResource(kind)
	return t.dynamic.Resource(resource).Namespace(namespace)
}

// Step is one object in one cluster.
type Step struct {
	Target *Target
	Object *unstructured.Unstructured
}

// step takes an object of a known type, with its kind set.
func (t *Target) step(object runtime.Object) Step {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		panic(err) // every API type converts
	}
	delete(content, "status")
	if spec, isMap := content["spec"].(map[string]any); isMap && len(spec) == 0 { // a Namespace's
		delete(content, "spec")
	}
	_ = unstructured.SetNestedField(content, t.Name, "metadata", "annotations", applyToAnnotation)
	return Step{Target: t, Object: &unstructured.Unstructured{Object: content}}
}

func (s Step) String() string {
	return fmt.Sprintf("%s: %s/%s", s.Target.Name, strings.ToLower(s.Object.GetKind()), s.Object.GetName())
}

func (s Step) client() dynamic.ResourceInterface {
	return s.Target.resource(s.Object.GroupVersionKind(), s.Object.GetNamespace())
}

// exists fails for an object of the step's name that lacks the step's mark. So nobody else's is replaced or deleted.
func (s Step) exists(ctx context.Context) (bool, error) {
	current, err := s.client().Get(ctx, s.Object.GetName(), metav1.GetOptions{})
	// A 404 that names no object is the fleet's, for a member that has left and may still hold it.
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsNotFound(err) && status.ErrStatus.Details != nil {
		return false, nil
	} else if err != nil {
		return false, fmt.Errorf("%s: %w", s, err)
	}
	for _, mark := range []string{joinedLabel, grantedLabel} {
		if want := s.Object.GetLabels()[mark]; want != "" && current.GetLabels()[mark] != want {
			return true, fmt.Errorf("%s exists, and this command did not make it: it has no label %s=%s", s, mark, want)
		}
	}
	return true, nil
}

func (s Step) apply(ctx context.Context, dryRun ...string) (*unstructured.Unstructured, error) {
	result, err := s.client().Apply(ctx, s.Object.GetName(), s.Object, metav1.ApplyOptions{FieldManager: fieldManager, Force: true, DryRun: dryRun})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", s, err)
	}
	return result, nil
}

// Plan is objects, in the order in which to write or delete them.
type Plan []Step

// Check has each cluster try its objects without keeping them, so that a refusal comes before the first change.
func (p Plan) Check(ctx context.Context) error {
	for _, s := range p {
		if _, err := s.exists(ctx); err != nil {
			return err
		}
		_, err := s.apply(ctx, metav1.DryRunAll)
		// A cluster looks up the role of a binding, and the plan may have yet to make it.
		if apierrors.IsNotFound(err) && (s.Object.GetKind() == "ClusterRoleBinding" || s.Object.GetKind() == "RoleBinding" && s.Object.GetLabels()[joinedLabel] != "") {
			continue
		}
		if err != nil && (!apierrors.IsNotFound(err) || !p.makesNamespaceOf(s)) {
			return err
		}
	}
	return nil
}

func (p Plan) makesNamespaceOf(s Step) bool {
	return slices.ContainsFunc(p, func(other Step) bool {
		return other.Target == s.Target && other.Object.GetKind() == namespaceKind.Kind && other.Object.GetName() == s.Object.GetNamespace()
	})
}

// Apply writes the objects of a plan that has passed Check, and reports each.
func (p Plan) Apply(ctx context.Context, done func(Step)) error {
	for _, s := range p {
		if _, err := s.apply(ctx); err != nil {
			return err
		}
		done(s)
	}
	return nil
}

// Delete deletes those of the objects that exist, and reports each. It goes on after a failure, so that a cluster
// that is down does not keep rights alive in another.
func (p Plan) Delete(ctx context.Context, dryRun bool, done func(Step)) error {
	var options metav1.DeleteOptions
	if dryRun {
		options.DryRun = []string{metav1.DryRunAll}
	}
	var errs []error
	for _, s := range p {
		if exists, err := s.exists(ctx); err != nil || !exists {
			errs = append(errs, err)
		} else if err := s.client().Delete(ctx, s.Object.GetName(), options); err != nil && !apierrors.IsNotFound(err) {
			errs = append(errs, fmt.Errorf("%s: %w", s, err))
		} else {
			done(s)
		}
	}
	return errors.Join(errs...)
}
