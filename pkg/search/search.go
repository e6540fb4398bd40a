// Package search answers queries. It settles access first, through internal/fleet, and then reads one snapshot of
// what the caller may list, in the cache or in OpenSearch.
package search

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/audit"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/registry/rest"

	"fleetlens.io/fleetlens/internal/fleet"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

const timeout = 30 * time.Second

type storage struct {
	fleet   *fleet.Fleet
	host    authorizer.Authorizer
	limiter userLimiter
	points  points
	cores   *cores
	kept    *keptResults
}

var _ interface {
	rest.Creater //nolint:misspell // its name upstream
	rest.Scoper
	rest.SingularNameProvider
} = &storage{}

// New returns the storage of the queries resource. The authorizer decides who may use which scope.
func New(f *fleet.Fleet, host authorizer.Authorizer) rest.Storage {
	return &storage{fleet: f, host: host, cores: newCores(), kept: newKeptResults()}
}

func (*storage) New() runtime.Object     { return &searchv1alpha1.Query{} }
func (*storage) Destroy()                {}
func (*storage) NamespaceScoped() bool   { return false }
func (*storage) GetSingularName() string { return "query" }

func (s *storage) Create(ctx context.Context, object runtime.Object, validate rest.ValidateObjectFunc, _ *metav1.CreateOptions) (runtime.Object, error) {
	if validate != nil {
		if err := validate(ctx, object); err != nil {
			return nil, err
		}
	}
	u, err := fleet.User(ctx)
	if err != nil {
		return nil, err
	}
	began := time.Now()
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	query := object.(*searchv1alpha1.Query)
	status, err := s.answer(ctx, u, query.Spec)
	if errors.Is(err, context.DeadlineExceeded) && s.fleet.WaitedAfter(began.Add(timeout/6)) { // and the lists go on meanwhile
		return nil, fleet.RetryLater("the clusters are still being listed")
	} else if errors.Is(err, context.DeadlineExceeded) {
		return nil, apierrors.NewTimeoutError(fmt.Sprintf("a query may take %s: narrow it by kind, cluster, namespace or label", timeout), 0)
	} else if errors.Is(err, context.Canceled) {
		return nil, apierrors.NewTimeoutError("the client has left", 0)
	} else if err != nil {
		return nil, err
	}
	var members []string
	for _, m := range status.Members {
		members = append(members, m.Name)
	}
	audit.AddAuditAnnotation(ctx, "fleetlens.io/members", strings.Join(members, ","))
	fleet.Warn(ctx, status.Warnings...)
	return &searchv1alpha1.Query{ObjectMeta: metav1.ObjectMeta{Name: query.Name}, Spec: query.Spec, Status: *status}, nil
}

func (s *storage) answer(ctx context.Context, u user.Info, spec searchv1alpha1.QuerySpec) (*searchv1alpha1.QueryStatus, error) {
	release, err := s.limiter.await(ctx, u.GetName())
	if err != nil {
		return nil, err
	}
	defer release()
	caller, err := s.fleet.OpenAuthorized(ctx, s.host, scopeOf(spec), "get")
	if err != nil {
		return nil, err
	}
	p, err := newPlan(spec)
	if err != nil {
		return nil, err
	}
	if spec.At != nil {
		if err := caller.LookBack(spec.At.Time); err != nil {
			return nil, err
		}
		p.page.Now = caller.Now()
	}
	if err := caller.Reach(ctx, p.picks); err != nil {
		return nil, err
	}
	stores := newStores(caller, &s.points, &p.page)
	status, err := s.answerPlan(ctx, caller, stores, p)
	if err == nil && spec.HideSecrets {
		hideQuotedSecrets(status)
	}
	if apierrors.IsServiceUnavailable(err) || err == nil && (!status.Complete || len(status.Kinds) == 0 && len(p.Kinds) == 0 && !isSurvey(spec) && spec.Changes == nil) {
		caller.NotePartial()
	}
	// A later page that has failed may be asked for again.
	stores.finish(ctx, u.GetName(), err == nil && status.Continue != "" || err != nil && spec.Continue != "" && !apierrors.IsResourceExpired(err))
	return status, err
}

func (s *storage) answerPlan(ctx context.Context, caller *fleet.Caller, stores *stores, p *plan) (*searchv1alpha1.QueryStatus, error) {
	if p.Related != nil {
		return related(ctx, caller, stores, p)
	}
	if isSurvey(p.QuerySpec) || p.Changes != nil {
		survey, err := newSurvey(ctx, caller, stores, s.cores, p)
		switch {
		case err != nil:
			return nil, err
		case p.Changes != nil:
			return survey.changes(ctx)
		case p.Problems != nil:
			return survey.problems(ctx)
		case p.Check != nil:
			return survey.check(ctx)
		}
		return survey.releases(ctx)
	}
	v, err := openView(ctx, caller, stores, p)
	if err != nil {
		return nil, err
	}
	status, err := s.answerPage(ctx, v, p)
	if err == nil {
		s.checkNamespaces(ctx, caller, p, status)
	}
	return status, err
}

func (s *storage) answerPage(ctx context.Context, v *view, p *plan) (_ *searchv1alpha1.QueryStatus, err error) {
	r := newRun(p, v.describe())
	if err := p.page.resume(v); err != nil {
		return nil, err
	}
	if !v.isRemote() {
		r.cores = s.cores
	}
	if sorted := s.kept.take(v, p.page.token); sorted != nil {
		err = r.reply(ctx, sorted)
	} else {
		err = r.answer(ctx, v.kinds())
	}
	if err != nil {
		return nil, err
	}
	if next := p.page.next(v, r.status); next != nil {
		r.status.Continue = next.String()
		s.kept.put(v, *next, r.sorted)
	}
	return r.status, nil
}
