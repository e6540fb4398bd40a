package harness

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
)

// Rule builds a rule from comma-separated lists, as in Rule("get,list", "apps", "deployments").
func Rule(verbs, group, resources string, names ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{
		Verbs:         strings.Split(verbs, ","),
		APIGroups:     []string{group},
		Resources:     strings.Split(resources, ","),
		ResourceNames: names,
	}
}

// UserSubject is the user of exactly this name.
func UserSubject(name string) rbacv1.Subject {
	return rbacv1.Subject{Kind: rbacv1.UserKind, Name: name}
}

// GroupSubject is the group of exactly this name.
func GroupSubject(name string) rbacv1.Subject {
	return rbacv1.Subject{Kind: rbacv1.GroupKind, Name: name}
}

// Grant is a binding that is in force.
type Grant struct {
	cluster   *Cluster
	name      string
	namespace string
	review    *authorizationv1.SubjectAccessReview
}

// Grant gives rules to a subject, in a namespace or with "" in all, and waits until the cluster honours them.
func (c *Cluster) Grant(ctx context.Context, subject rbacv1.Subject, namespace string, rules ...rbacv1.PolicyRule) (*Grant, error) {
	role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: grantName()}, Rules: rules}
	if _, err := c.Client.RbacV1().ClusterRoles().Create(ctx, role, metav1.CreateOptions{}); err != nil {
		return nil, err
	}
	return c.GrantRole(ctx, subject, namespace, role.Name)
}

// GrantRole is Grant for an existing ClusterRole, such as view, edit or cluster-admin.
func (c *Cluster) GrantRole(ctx context.Context, subject rbacv1.Subject, namespace, clusterRole string) (*Grant, error) {
	role, err := c.Client.RbacV1().ClusterRoles().Get(ctx, clusterRole, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return c.bind(ctx, subject, namespace, rbacv1.RoleRef{Kind: "ClusterRole", Name: clusterRole}, role.Rules)
}

func (c *Cluster) bind(ctx context.Context, subject rbacv1.Subject, namespace string, role rbacv1.RoleRef, rules []rbacv1.PolicyRule) (*Grant, error) {
	if len(rules) == 0 {
		return nil, fmt.Errorf("%s %s has no rules", role.Kind, role.Name)
	}
	g := &Grant{cluster: c, name: grantName(), namespace: namespace, review: reviewOf(subject, namespace, rules[0])}
	meta, subjects := metav1.ObjectMeta{Name: g.name}, []rbacv1.Subject{subject}
	var err error
	if rbac := c.Client.RbacV1(); namespace == "" {
		_, err = rbac.ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: role}, metav1.CreateOptions{})
	} else {
		_, err = rbac.RoleBindings(namespace).Create(ctx, &rbacv1.RoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: role}, metav1.CreateOptions{})
	}
	if err != nil {
		return nil, err
	}
	return g, g.waitFor(ctx, func(status authorizationv1.SubjectAccessReviewStatus) bool { return status.Allowed })
}

// Revoke deletes the binding, and waits until the cluster no longer honours it.
func (g *Grant) Revoke(ctx context.Context) error {
	var err error
	if rbac := g.cluster.Client.RbacV1(); g.namespace == "" {
		err = rbac.ClusterRoleBindings().Delete(ctx, g.name, metav1.DeleteOptions{})
	} else {
		err = rbac.RoleBindings(g.namespace).Delete(ctx, g.name, metav1.DeleteOptions{})
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	return g.waitFor(ctx, func(status authorizationv1.SubjectAccessReviewStatus) bool {
		return !strings.Contains(status.Reason, g.name)
	})
}

func (g *Grant) waitFor(ctx context.Context, done func(authorizationv1.SubjectAccessReviewStatus) bool) error {
	return Wait(ctx, Timeout, func(ctx context.Context) error {
		review, err := g.cluster.Client.AuthorizationV1().SubjectAccessReviews().Create(ctx, g.review, metav1.CreateOptions{})
		if err == nil && !done(review.Status) {
			err = errors.New(g.cluster.Name + " has not noticed the change to binding " + g.name)
		}
		return err
	})
}

func grantName() string {
	return "harness-" + rand.String(10)
}

// reviewOf asks for one thing that a rule allows.
func reviewOf(subject rbacv1.Subject, namespace string, rule rbacv1.PolicyRule) *authorizationv1.SubjectAccessReview {
	var spec authorizationv1.SubjectAccessReviewSpec
	switch subject.Kind {
	case rbacv1.GroupKind:
		spec.Groups = []string{subject.Name}
	case rbacv1.ServiceAccountKind:
		spec.User = "system:serviceaccount:" + subject.Namespace + ":" + subject.Name
	default:
		spec.User = subject.Name
	}
	if len(rule.NonResourceURLs) > 0 {
		spec.NonResourceAttributes = &authorizationv1.NonResourceAttributes{Verb: rule.Verbs[0], Path: rule.NonResourceURLs[0]}
		return &authorizationv1.SubjectAccessReview{Spec: spec}
	}
	resource, subresource, _ := strings.Cut(rule.Resources[0], "/")
	spec.ResourceAttributes = &authorizationv1.ResourceAttributes{
		Verb: rule.Verbs[0], Group: rule.APIGroups[0], Resource: resource, Subresource: subresource, Namespace: namespace,
	}
	if len(rule.ResourceNames) > 0 {
		spec.ResourceAttributes.Name = rule.ResourceNames[0]
	}
	return &authorizationv1.SubjectAccessReview{Spec: spec}
}

// aggregateRoles does once what the controller manager would. Each of the roles is a part of the next.
func (c *Cluster) aggregateRoles(ctx context.Context) error {
	roles := c.Client.RbacV1().ClusterRoles()
	for _, name := range []string{"view", "edit", "admin"} {
		role, err := roles.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		parts, err := roles.List(ctx, metav1.ListOptions{LabelSelector: "rbac.authorization.k8s.io/aggregate-to-" + name + "=true"})
		if err != nil {
			return err
		}
		for _, part := range parts.Items {
			role.Rules = append(role.Rules, part.Rules...)
		}
		if _, err := roles.Update(ctx, role, metav1.UpdateOptions{}); err != nil {
			return err
		}
	}
	return nil
}

// createAccount makes a service account in Namespace, with rules that hold everywhere.
func (c *Cluster) createAccount(ctx context.Context, name string, rules ...rbacv1.PolicyRule) (rbacv1.Subject, error) {
	subject := rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: Namespace, Name: name}
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: name}}
	if _, err := c.Client.CoreV1().ServiceAccounts(Namespace).Create(ctx, account, metav1.CreateOptions{}); err != nil {
		return subject, err
	}
	_, err := c.Grant(ctx, subject, "", rules...)
	return subject, err
}

// token issues a token for a service account in Namespace. If it is bound, it ends with the object.
func (c *Cluster) token(ctx context.Context, account string, bound *authenticationv1.BoundObjectReference) (string, error) {
	request, err := c.Client.CoreV1().ServiceAccounts(Namespace).CreateToken(ctx, account, &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(365 * 24 * time.Hour / time.Second)), BoundObjectRef: bound},
	}, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	return request.Status.Token, nil
}
