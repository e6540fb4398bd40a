package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"fleetlens.io/fleetlens/internal/query/change"
)

var dryRun = []string{metav1.DryRunAll}

// Preview has each cluster try its steps without making them, and puts the clusters that pass in waves. It fails only if ctx ends.
func (p *Plan) Preview(ctx context.Context) error {
	err := inEach(ctx, p.clusters, func(c *cluster) error {
		c.isPreviewing = true
		defer func() { c.isPreviewing = false }()
		for i := 0; i < len(c.steps) && c.err == nil; i++ {
			if err := c.steps[i].preview(ctx); isAway(err) || isRefusedAsAWhole(err) {
				c.err = err
			} else {
				c.steps[i].fail(err)
			}
		}
		if c.isFit() && p.options.Wait {
			if _, err := p.problems(ctx, c); err != nil {
				c.err = fmt.Errorf("its health cannot be judged: %w", err)
			}
		}
		return ctx.Err()
	})
	fit := slices.DeleteFunc(slices.Clone(p.clusters), func(c *cluster) bool { return !c.isFit() })
	for i, size := range p.options.Waves.sizes(len(fit)) {
		for _, c := range fit[:size] {
			c.wave = i + 1
		}
		fit = fit[size:]
	}
	return err
}

// errReadOnly is for a member's own URL that is read-only, which it is only if the whole server is.
var errReadOnly = errors.New("the fleet is read-only, and refuses even the dry run that a preview takes: run this outside fleetlens local --read-only")

// wholeRefusal is an error that every other step in the cluster would get too.
type wholeRefusal struct{ error }

func (w wholeRefusal) Unwrap() error { return w.error }

func isRefusedAsAWhole(err error) bool { return errors.As(err, new(wholeRefusal)) }

func (s *step) preview(ctx context.Context) error {
	if err := s.locate(ctx); err != nil {
		return err
	}
	var warnings []string
	err := retryIfStale(func() (err error) {
		if s.served != nil {
			if s.seen, err = get(ctx, s.served, s.Name); err != nil {
				return err
			}
		}
		if warnings = nil; s.needs == nil {
			s.planned, err = s.edit.send(context.WithValue(ctx, warningsKey{}, &warnings), s, s.seen, dryRun)
		}
		return err
	})
	if apierrors.IsForbidden(err) && strings.Contains(err.Error(), "is read-only: it refuses writes") {
		return wholeRefusal{errReadOnly}
	}
	wanted, left := s.edit.wanted(s.seen)
	if s.needs == nil && err != nil {
		s.needs = s.missingPrerequisite(err)
	}
	switch {
	case s.needs != nil:
		if err := s.previewUntried(ctx, wanted); err != nil {
			return err
		}
	case err != nil:
		s.warn(undoneBy(s.seen))
		return err
	default:
		s.action, s.fields = compare(s.kind(), s.seen, s.planned)
	}
	s.left = left
	if s.action != None {
		s.warn(s.caveat, undoneBy(s.seen), s.removal())
		s.warnOfBlockingPods(ctx)
	} else if len(left) == 0 { // what a revert has to leave is not as wanted
		s.outcome = Unchanged
	}
	if s.seen != nil && s.seen.GetDeletionTimestamp() != nil {
		s.warn("it is being deleted")
	}
	s.warn(warnings...)
	return nil
}

// locate finds the step's resource, in the cluster or in a CRD that the plan writes first.
func (s *step) locate(ctx context.Context) error {
	resource, err := s.cluster.resourceOf(ctx, s.GroupVersionKind)
	if definition := s.definition(); errors.Is(err, errNoSuchKind) && definition != nil {
		spec := gjson.Parse(change.JSON(definition.planned.Object["spec"]))
		if !slices.ContainsFunc(spec.Get("versions.#(served==true)#.name").Array(), func(name gjson.Result) bool { return name.Str == s.Version }) {
			return err
		}
		resource, s.needs = metav1.APIResource{Name: spec.Get("names.plural").Str, Namespaced: spec.Get("scope").Str == "Namespaced"}, definition
	} else if apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) { // anyone who may use a cluster may discover it
		return wholeRefusal{err}
	} else if err != nil {
		return err
	}
	if !resource.Namespaced {
		s.Namespace = ""
	}
	s.resourceName = schema.GroupResource{Group: s.Group, Resource: resource.Name}.String()
	in := func(gvr schema.GroupVersionResource) dynamic.ResourceInterface {
		return s.cluster.objects.Resource(gvr).Namespace(s.Namespace)
	}
	if s.resource = in(s.GroupVersion().WithResource(resource.Name)); s.needs == nil {
		s.served = s.resource
	} else if s.needs.seen != nil {
		s.served = in(servedBy(s.needs.seen))
	}
	return nil
}

// earlier returns the steps before this one that create or update something.
func (s *step) earlier() []*step {
	before := slices.Clone(s.cluster.steps[:slices.Index(s.cluster.steps, s)])
	return slices.DeleteFunc(before, func(other *step) bool { return other.err != nil || other.action != Create && other.action != Update })
}

// definition returns the step that creates or updates the CRD of this one's kind, or nil.
func (s *step) definition() *step {
	for _, other := range s.earlier() {
		group, _, _ := unstructured.NestedString(other.planned.Object, "spec", "group")
		kind, _, _ := unstructured.NestedString(other.planned.Object, "spec", "names", "kind")
		if other.kind() == definitionKind && group == s.Group && kind == s.Kind {
			return other
		}
	}
	return nil
}

// missingPrerequisite returns the earlier step for want of which a dry run may have failed, or nil. That is the object's
// namespace, a new schema for its kind, or something that admission looks up, such as a pod's ServiceAccount.
func (s *step) missingPrerequisite(err error) *step {
	if isAway(err) || statusCode(err) == 0 {
		return nil
	}
	for _, other := range s.earlier() {
		isMissed := strings.Contains(err.Error(), fmt.Sprintf("%q not found", other.Name)) ||
			strings.Contains(err.Error(), fmt.Sprintf("no %s with name %s was found", other.Kind, other.Name))
		if other.action == Create && isMissed && strings.Contains(strings.ToLower(err.Error()), strings.ToLower(other.Kind)) {
			return other
		}
	}
	if definition := s.definition(); definition != nil && mayCure(definition.seen, definition.planned, s.Version, err) {
		return definition
	}
	return nil
}

// previewUntried works out as much as it can of a step that the cluster cannot try yet.
func (s *step) previewUntried(ctx context.Context, wanted *unstructured.Unstructured) error {
	wanted = wanted.DeepCopy()
	wanted.SetNamespace(s.Namespace)
	s.planned, s.action = wanted, Create
	if s.seen != nil {
		// Only the cluster can merge, so this leaves out the fields that an apply would remove.
		s.action, s.fields = Update, slices.DeleteFunc(change.ScrubbedFields(s.kind(), intentOf(s.seen), intentOf(wanted)), func(f change.Field) bool { return f.After == "" })
	}
	if s.needs.kind() == namespaceKind {
		return s.validateElsewhere(ctx)
	}
	return nil
}

// validateElsewhere has the cluster check an object whose namespace it lacks, by a dry run in the namespace that every
// cluster has. Only a fault in the object's own fields counts: rights, quotas and policies are that namespace's.
func (s *step) validateElsewhere(ctx context.Context) error {
	resource, err := s.cluster.resourceOf(ctx, s.GroupVersionKind)
	if err != nil {
		return err
	}
	moved := s.planned.DeepCopy()
	moved.SetNamespace(metav1.NamespaceDefault)
	_, err = s.cluster.objects.Resource(s.GroupVersion().WithResource(resource.Name)).Namespace(metav1.NamespaceDefault).
		Create(ctx, moved, metav1.CreateOptions{DryRun: dryRun})
	if status, isStatus := errors.AsType[*apierrors.StatusError](err); isStatus && apierrors.IsInvalid(err) && status.ErrStatus.Details != nil &&
		slices.ContainsFunc(status.ErrStatus.Details.Causes, func(cause metav1.StatusCause) bool { return cause.Field != "" }) {
		return err
	}
	return nil
}
