package proxy

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"fleetlens.io/fleetlens/internal/fleet"
	"fleetlens.io/fleetlens/internal/member"
)

// reviewPatience is how long a review of the whole scope waits for one member.
const reviewPatience = 2 * time.Second

// review serves kubectl auth can-i and whoami.
func (p *proxy) review(w http.ResponseWriter, r *request) error {
	if r.info.Verb != "create" || r.info.Name != "" || r.info.APIVersion != "v1" {
		return r.noSuchPath()
	}
	body, err := r.readBody()
	if err != nil {
		return err
	}
	var answer any
	switch r.info.Resource {
	case "selfsubjectreviews":
		answer = r.whoAmI()
	case "selfsubjectaccessreviews":
		answer, err = reviewBody(body.JSON, r.canI)
	default:
		answer, err = reviewBody(body.JSON, r.whatCanI)
	}
	if err != nil {
		return err
	}
	return r.respond(w, http.StatusCreated, runtime.ContentTypeJSON, answer)
}

func reviewBody[T any](body string, fill func(*T) error) (any, error) {
	review := new(T)
	if err := json.Unmarshal([]byte(body), review); err != nil {
		return nil, apierrors.NewBadRequest("the review cannot be read: " + err.Error())
	}
	return review, fill(review)
}

// whoAmI answers with the host's names. A member's own scope tells what the caller is called there.
func (r *request) whoAmI() *authenticationv1.SelfSubjectReview {
	id := r.caller.Identity
	info := authenticationv1.UserInfo{Username: id.GetName(), UID: id.GetUID(), Groups: id.GetGroups(), Extra: map[string]authenticationv1.ExtraValue{}}
	for key, values := range id.GetExtra() {
		info.Extra[key] = values
	}
	return &authenticationv1.SelfSubjectReview{
		TypeMeta: metav1.TypeMeta{Kind: "SelfSubjectReview", APIVersion: "authentication.k8s.io/v1"},
		Status:   authenticationv1.SelfSubjectReviewStatus{UserInfo: info},
	}
}

// canI asks the member that the review names, or else says yes if any member does.
func (r *request) canI(review *authorizationv1.SelfSubjectAccessReview) error {
	review.TypeMeta = metav1.TypeMeta{Kind: "SelfSubjectAccessReview", APIVersion: "authorization.k8s.io/v1"}
	spec, members, named := *review.Spec.DeepCopy(), r.caller.Members, false
	attributes := spec.ResourceAttributes
	if attributes != nil {
		members, named = r.membersNamedBy(&attributes.Name, &attributes.Namespace)
	}
	answers, err := askEach(r, members, func(ctx context.Context, m *member.Member) (authorizationv1.SubjectAccessReviewStatus, error) {
		if attributes != nil && !isReadVerb(attributes.Verb, attributes.Subresource) {
			// Where no name is given, the caller could still name the member.
			if refusal := r.caller.MayChange(m, named || attributes.Name == "", attributes.Name); refusal != nil {
				return authorizationv1.SubjectAccessReviewStatus{Reason: refusal.Error()}, nil
			}
		}
		return r.caller.Identity.Review(ctx, m, spec)
	})
	if err != nil {
		return err
	}
	review.Status = authorizationv1.SubjectAccessReviewStatus{}
	var refusing []string
	for _, m := range members {
		status, answered := answers[m]
		if answered && !review.Status.Allowed {
			review.Status = status
		}
		if answered && !status.Allowed {
			refusing = append(refusing, m.Name)
		}
	}
	if review.Status.Allowed && len(refusing) > 0 {
		fleet.Warn(r.Context(), "these clusters say no: "+strings.Join(refusing, ", "))
	}
	return nil
}

// whatCanI returns the rules that hold in any member.
func (r *request) whatCanI(review *authorizationv1.SelfSubjectRulesReview) error {
	review.TypeMeta = metav1.TypeMeta{Kind: "SelfSubjectRulesReview", APIVersion: "authorization.k8s.io/v1"}
	namespace := review.Spec.Namespace
	members, _ := r.membersNamedBy(&namespace)
	answers, err := askEach(r, members, func(ctx context.Context, m *member.Member) (authorizationv1.SubjectRulesReviewStatus, error) {
		return r.caller.Identity.ReviewRules(ctx, m, namespace)
	})
	if err != nil {
		return err
	}
	union := authorizationv1.SubjectRulesReviewStatus{Incomplete: len(answers) < len(members)}
	differ := false
	for _, m := range members {
		union.ResourceRules = appendNew(union.ResourceRules, answers[m].ResourceRules)
		union.NonResourceRules = appendNew(union.NonResourceRules, answers[m].NonResourceRules)
		union.Incomplete = union.Incomplete || answers[m].Incomplete
	}
	for _, status := range answers {
		differ = differ || len(appendNew(nil, status.ResourceRules)) < len(union.ResourceRules)
	}
	review.Status = union
	if differ {
		fleet.Warn(r.Context(), "not every rule holds in every cluster: ask in a cluster's own context for its rules")
	}
	return nil
}

func appendNew[T any](rules, more []T) []T {
	for _, rule := range more {
		if !slices.ContainsFunc(rules, func(have T) bool { return reflect.DeepEqual(have, rule) }) {
			rules = append(rules, rule)
		}
	}
	return rules
}

// membersNamedBy takes the suffixes off names, and returns the member that they name, or else all.
func (r *request) membersNamedBy(names ...*string) (_ []*member.Member, named bool) {
	var cluster string
	for _, name := range names {
		var suffix string
		*name, suffix = r.caller.Names().Split(*name)
		if cluster == "" {
			cluster = suffix
		}
	}
	if cluster == "" {
		return r.caller.Members, false
	}
	return []*member.Member{r.caller.Member(cluster)}, true
}

// askEach asks members in parallel, and warns of those that do not answer. It fails if none does.
func askEach[T any](r *request, members []*member.Member, ask func(context.Context, *member.Member) (T, error)) (map[*member.Member]T, error) {
	ctx, cancel := context.WithTimeout(r.Context(), reviewPatience)
	defer cancel()
	values, errs := make([]T, len(members)), make([]error, len(members))
	var asking sync.WaitGroup
	for i, m := range members {
		asking.Go(func() {
			m.Wait(ctx, func() bool { return !m.Health().Connecting() })
			values[i], errs[i] = ask(ctx, m)
		})
	}
	asking.Wait()
	answers := map[*member.Member]T{}
	var names, silent []string
	for i, m := range members {
		switch names = append(names, m.Name); {
		case apierrors.IsInvalid(errs[i]), apierrors.IsBadRequest(errs[i]):
			return nil, errs[i]
		case errs[i] != nil:
			silent = append(silent, fmt.Sprintf("cluster %s did not answer: %v", m.Name, errs[i]))
		default:
			answers[m] = values[i]
		}
	}
	r.auditMembers(names...)
	if len(silent) > 0 && len(answers) == 0 {
		return nil, fleet.Errorf(http.StatusServiceUnavailable, "%s", silent[0])
	}
	r.caller.WarnPartial(r.Context(), silent...)
	return answers, nil
}
