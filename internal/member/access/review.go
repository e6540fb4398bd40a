package access

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"net/http"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"fleetlens.io/fleetlens/internal/member"
)

// Question asks whether a caller may do something in a member.
type Question struct {
	Verb, Group, Resource, Subresource, Namespace, Name string
	LabelSelector, FieldSelector                        string
	// Ongoing is set if the caller will go on reading until the verdict expires, as a watch does.
	Ongoing bool
}

// broadestFirst returns the questions that would answer q. A yes to one covers all after it, so most callers
// cost one review per member and resource.
func (q Question) broadestFirst(room []Question) []Question {
	everywhere := Question{Verb: q.Verb, Group: q.Group, Resource: q.Resource, Subresource: q.Subresource}
	inNamespace := everywhere
	inNamespace.Namespace = q.Namespace
	questions := append(room, everywhere)
	if inNamespace != everywhere {
		questions = append(questions, inNamespace)
	}
	if q != inNamespace {
		questions = append(questions, q)
	}
	return questions
}

// Digest stands for some strings in a key. Keys outlive requests, and callers choose how long their strings are.
type Digest [sha256.Size]byte

// DigestOf is equal for two lists of strings only if they are.
func DigestOf(parts ...string) Digest {
	text := make([]byte, 0, 256)
	for _, part := range parts {
		text = append(binary.AppendUvarint(text, uint64(len(part))), part...)
	}
	return sha256.Sum256(text)
}

// narrowing stands for the parts of a question that are the caller's own words.
func (q Question) narrowing() Digest {
	if q == (Question{Verb: q.Verb, Group: q.Group, Resource: q.Resource}) {
		return Digest{}
	}
	return DigestOf(q.Subresource, q.Namespace, q.Name, q.LabelSelector, q.FieldSelector)
}

func (q Question) attributes() *authorizationv1.ResourceAttributes {
	attributes := &authorizationv1.ResourceAttributes{
		Verb: q.Verb, Group: q.Group, Resource: q.Resource, Subresource: q.Subresource, Namespace: q.Namespace, Name: q.Name,
	}
	// kube-apiserver authorizes a request for a Namespace as one inside it.
	if q.Group == "" && q.Resource == "namespaces" && q.Verb != "list" && q.Verb != "watch" {
		attributes.Namespace = q.Name
	}
	if q.LabelSelector != "" {
		attributes.LabelSelector = &authorizationv1.LabelSelectorAttributes{RawSelector: q.LabelSelector}
	}
	if q.FieldSelector != "" {
		attributes.FieldSelector = &authorizationv1.FieldSelectorAttributes{RawSelector: q.FieldSelector}
	}
	return attributes
}

// Review asks a member one question, as the caller, and does not remember the answer.
func (id Identity) Review(ctx context.Context, m *member.Member, spec authorizationv1.SelfSubjectAccessReviewSpec) (authorizationv1.SubjectAccessReviewStatus, error) {
	review := &authorizationv1.SelfSubjectAccessReview{
		TypeMeta: metav1.TypeMeta{APIVersion: "authorization.k8s.io/v1", Kind: "SelfSubjectAccessReview"}, Spec: spec,
	}
	var reply authorizationv1.SelfSubjectAccessReview
	err := id.post(ctx, m, "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", review, &reply)
	if apierrors.IsForbidden(err) { // the impersonator may not act as this caller
		return authorizationv1.SubjectAccessReviewStatus{Reason: err.Error()}, nil
	}
	return reply.Status, err
}

// ReviewRules asks a member what the caller may do in a namespace.
func (id Identity) ReviewRules(ctx context.Context, m *member.Member, namespace string) (authorizationv1.SubjectRulesReviewStatus, error) {
	review := &authorizationv1.SelfSubjectRulesReview{TypeMeta: metav1.TypeMeta{APIVersion: "authorization.k8s.io/v1", Kind: "SelfSubjectRulesReview"}}
	review.Spec.Namespace = namespace
	err := id.post(ctx, m, "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews", review, review)
	return review.Status, err
}

func (id Identity) post(ctx context.Context, m *member.Member, path string, object, reply any) error {
	body, err := json.Marshal(object)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	send := func(req *http.Request) (*http.Response, error) { return id.Send(m, req) }
	return member.Decode(send, member.NewRequest(ctx, http.MethodPost, path, nil, bytes.NewReader(body)), reply)
}
