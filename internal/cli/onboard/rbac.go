package onboard

import (
	"context"
	"fmt"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var (
	clusterRoleKind        = rbacv1.SchemeGroupVersion.WithKind("ClusterRole")
	clusterRoleBindingKind = rbacv1.SchemeGroupVersion.WithKind("ClusterRoleBinding")
)

func typeMeta(kind schema.GroupVersionKind) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: kind.GroupVersion().String(), Kind: kind.Kind}
}

// binding binds a ClusterRole in the metadata's namespace, or in all if it has none.
func binding(meta metav1.ObjectMeta, role string, subject rbacv1.Subject) runtime.Object {
	ref, subjects := rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: clusterRoleKind.Kind, Name: role}, []rbacv1.Subject{subject}
	if meta.Namespace != "" {
		return &rbacv1.RoleBinding{TypeMeta: typeMeta(rbacv1.SchemeGroupVersion.WithKind("RoleBinding")), ObjectMeta: meta, RoleRef: ref, Subjects: subjects}
	}
	return &rbacv1.ClusterRoleBinding{TypeMeta: typeMeta(clusterRoleBindingKind), ObjectMeta: meta, RoleRef: ref, Subjects: subjects}
}

// allow gives a subject rules, through a ClusterRole and a binding of one name, in the metadata's namespace or in all.
func (t *Target) allow(meta metav1.ObjectMeta, subject rbacv1.Subject, rules []rbacv1.PolicyRule) Plan {
	role := meta
	role.Namespace = ""
	return Plan{
		t.step(&rbacv1.ClusterRole{TypeMeta: typeMeta(clusterRoleKind), ObjectMeta: role, Rules: rules}),
		t.step(binding(meta, meta.Name, subject)),
	}
}

// checkRole catches a mistyped role, which a cluster would bind without complaint. The right to bind a role does
// not include the right to read it.
func (t *Target) checkRole(ctx context.Context, role string) error {
	if t.isUnreached() {
		return nil
	}
	_, err := t.kube.RbacV1().ClusterRoles().Get(ctx, role, metav1.GetOptions{})
	if err != nil && !apierrors.IsForbidden(err) {
		return fmt.Errorf("%s: %w", t.Name, err)
	}
	return nil
}
