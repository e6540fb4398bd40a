package doctor

import (
	"cmp"
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/restmapper"

	"fleetlens.io/fleetlens/internal/object/rewrite"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// concurrentReviews stays well below the server's limit on one user's requests.
const concurrentReviews = 16

// Answer is one member's answer to a question about the caller's rights.
type Answer struct {
	Member string
	authorizationv1.SubjectAccessReviewStatus
	// Err is set if the member did not answer.
	Err error
}

// Reached returns those of the members that a scope reaches.
func Reached(members []searchv1alpha1.Member, scope string) []searchv1alpha1.Member {
	return slices.DeleteFunc(slices.Clone(members), func(m searchv1alpha1.Member) bool {
		return m.Name != scope && !slices.Contains(m.Status.Scopes, scope)
	})
}

// AskEach puts a question to each member through a client of the scope, so that the scope's own limits count.
func AskEach(ctx context.Context, client kubernetes.Interface, scope string, members []searchv1alpha1.Member, question authorizationv1.ResourceAttributes) []Answer {
	answers := make([]Answer, len(members))
	var asking errgroup.Group
	asking.SetLimit(concurrentReviews)
	for i, m := range members {
		asking.Go(func() error {
			question := question
			if m.Name != scope {
				// The suffix that picks the member needs a name before it. A rule that allows "*" allows any.
				question.Name = rewrite.Join(cmp.Or(question.Name, "*"), m.Name)
			}
			answers[i].Member = m.Name
			answers[i].SubjectAccessReviewStatus, answers[i].Err = ask(ctx, client, question)
			return nil
		})
	}
	_ = asking.Wait()
	return answers
}

// MayUseScope asks the host whether the caller may use a scope.
func MayUseScope(ctx context.Context, host kubernetes.Interface, scope string) (bool, error) {
	status, err := ask(ctx, host, authorizationv1.ResourceAttributes{
		Verb: "get", Group: searchv1alpha1.GroupName, Resource: "proxying", Subresource: "proxy", Name: scope,
	})
	return status.Allowed, err
}

func ask(ctx context.Context, client kubernetes.Interface, question authorizationv1.ResourceAttributes) (authorizationv1.SubjectAccessReviewStatus, error) {
	review, err := client.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
		Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &question},
	}, metav1.CreateOptions{})
	if err != nil {
		return authorizationv1.SubjectAccessReviewStatus{}, err
	}
	return review.Status, nil
}

// ResourceFinder returns a function that reads resources as kubectl does: pods, deploy, deployments.apps.
func ResourceFinder(client kubernetes.Interface) func(schema.GroupResource) (*meta.RESTMapping, error) {
	discovery := memory.NewMemCacheClient(client.Discovery())
	mapper := restmapper.NewShortcutExpander(restmapper.NewDeferredDiscoveryRESTMapper(discovery), discovery, nil)
	return func(resource schema.GroupResource) (*meta.RESTMapping, error) {
		kind, err := mapper.KindFor(resource.WithVersion(""))
		if err != nil {
			return nil, err
		}
		return mapper.RESTMapping(kind.GroupKind(), kind.Version)
	}
}
