package nodepatch

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/audit"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/registry/rest"

	"fleetlens.io/fleetlens/internal/fleet"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// The host cuts a create off at 34 s, and the caller must learn each node's outcome before that.
const (
	listLimit   = 10 * time.Second
	startLimit  = 25 * time.Second
	finishLimit = 30 * time.Second
	replyLimit  = 32 * time.Second
)

type storage struct {
	fleet *fleet.Fleet
	host  authorizer.Authorizer
}

var _ rest.Creater = &storage{} //nolint:misspell // its name upstream

// NewStorage returns the nodepatches resource. host decides who may write through a scope.
func NewStorage(f *fleet.Fleet, host authorizer.Authorizer) rest.Storage {
	return &storage{fleet: f, host: host}
}

func (*storage) New() runtime.Object     { return &searchv1alpha1.NodePatch{} }
func (*storage) Destroy()                {}
func (*storage) NamespaceScoped() bool   { return false }
func (*storage) GetSingularName() string { return "nodepatch" }

func (s *storage) Create(ctx context.Context, obj runtime.Object, _ rest.ValidateObjectFunc, options *metav1.CreateOptions) (runtime.Object, error) {
	patch := obj.(*searchv1alpha1.NodePatch)
	refuse := func(errs field.ErrorList) error {
		return apierrors.NewInvalid(searchv1alpha1.SchemeGroupVersion.WithKind("NodePatch").GroupKind(), patch.Name, errs)
	}
	if errs := validate(&patch.Spec); len(errs) > 0 {
		return nil, refuse(errs)
	}
	caller, err := s.fleet.OpenAuthorized(ctx, s.host, cmp.Or(patch.Spec.Scope, fleetv1alpha1.ScopeAll), "patch")
	if err != nil {
		return nil, err
	}
	if err := caller.Writable(); err != nil {
		return nil, err
	}
	if err := caller.Reach(ctx, nil); err != nil {
		return nil, err
	}
	j := &job{caller: caller, spec: &patch.Spec, dryRun: len(options.DryRun) > 0, began: time.Now()}
	parts, errs := j.plan()
	if len(errs) > 0 {
		return nil, refuse(errs)
	}
	inParallel(ctx, parts, j.began.Add(listLimit), (*part).list)

	picked, limit := 0, int(cmp.Or(patch.Spec.MaxNodes, defaultMaxNodes))
	var names []string
	for _, p := range parts {
		picked, names = picked+len(p.tasks), append(names, p.member.Name)
	}
	if picked > limit {
		return nil, refuse(field.ErrorList{field.Invalid(field.NewPath("spec", "maxNodes"), limit,
			fmt.Sprintf("%d or more nodes are picked: narrow the selector, or raise this", picked))})
	}
	audit.AddAuditAnnotation(ctx, "fleetlens.io/members", strings.Join(names, ","))
	inParallel(ctx, parts, j.began.Add(replyLimit), (*part).run)

	patch.Status.Results = nil
	for _, p := range parts {
		patch.Status.Results = append(patch.Status.Results, p.results()...)
	}
	if len(patch.Status.Results) == 0 {
		fleet.Warn(ctx, "no node matches the selector")
	}
	patch.ManagedFields = nil // nothing is stored, so nobody manages it
	return patch, nil
}

func inParallel(ctx context.Context, parts []*part, deadline time.Time, do func(*part, context.Context)) {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	var running sync.WaitGroup
	for _, p := range parts {
		running.Go(func() { do(p, ctx) })
	}
	running.Wait()
}
