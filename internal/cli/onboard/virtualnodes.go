package onboard

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"fleetlens.io/fleetlens/internal/member/access"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

var roleBindingKind = rbacv1.SchemeGroupVersion.WithKind("RoleBinding")

func (j *Join) virtualNodeRole() Step {
	return j.Member.step(&rbacv1.ClusterRole{
		TypeMeta: typeMeta(clusterRoleKind), ObjectMeta: j.meta("", j.accountName("virtual-nodes")),
		Rules: []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"create", "patch", "delete"}}},
	})
}

// virtualNodeGrants lets the service accounts of each of the host's namespaces run pods in the member's of that name.
func (j *Join) virtualNodeGrants(ctx context.Context, resources []*meta.RESTMapping) (Plan, error) {
	if len(j.VirtualNodeNamespaces) == 0 {
		return nil, nil
	}
	role := j.virtualNodeRole()
	plan, name := Plan{role}, role.Object.GetName()
	for _, namespace := range slices.Compact(slices.Sorted(slices.Values(j.VirtualNodeNamespaces))) {
		if err := j.checkVirtualNodes(ctx, namespace, resources); err != nil {
			return nil, fmt.Errorf("--virtual-node-namespaces: %w", err)
		}
		group := access.NameIn(j.Spec.Identity, serviceaccount.MakeNamespaceGroupName(namespace))
		plan = append(plan, j.Member.step(binding(j.meta(namespace, name), name, rbacv1.Subject{APIGroup: rbacv1.GroupName, Kind: rbacv1.GroupKind, Name: group})))
	}
	return plan, nil
}

// checkVirtualNodes refuses what the other flags would make useless. It never widens them.
func (j *Join) checkVirtualNodes(ctx context.Context, namespace string, resources []*meta.RESTMapping) error {
	cached := func(kind string) bool {
		return len(resources) == 0 || slices.ContainsFunc(resources, func(r *meta.RESTMapping) bool {
			return r.GroupVersionKind.Group == "" && r.GroupVersionKind.Kind == kind
		})
	}
	group, accounts := serviceaccount.MakeNamespaceGroupName(namespace), serviceaccount.MakeUsername(namespace, "")
	switch problems := apivalidation.ValidateNamespaceName(namespace, false); {
	case len(problems) > 0:
		return fmt.Errorf("%q cannot be a namespace's name: %s", namespace, problems[0])
	case j.Spec.Writes == fleetv1alpha1.WritesNone:
		return errors.New("no pod can be created with --writes None")
	case !cached("Pod") || !cached("Node"):
		return errors.New("add pods and nodes to --resources")
	case len(j.Groups) > 0 && !slices.Contains(j.Groups, group):
		return fmt.Errorf("add %s to --impersonate-groups", group)
	case len(j.Users) > 0 && !slices.ContainsFunc(j.Users, func(user string) bool { return strings.HasPrefix(user, accounts) }):
		return fmt.Errorf("add the pods' service accounts to --impersonate-users, such as %sdefault", accounts)
	case j.Member.isUnreached():
		return nil
	}
	if _, err := j.Member.kube.CoreV1().Namespaces().Get(ctx, namespace, metav1.GetOptions{}); err != nil {
		return fmt.Errorf("%s: %w: create it first", j.Member.Name, err)
	}
	return nil
}

// pruneVirtualNodeGrants takes back what an earlier run gave and this one does not.
func (j *Join) pruneVirtualNodeGrants(ctx context.Context, deleted func(Step)) error {
	stale, err := j.staleVirtualNodeGrants(ctx)
	if err != nil {
		return err
	}
	return stale.Delete(ctx, false, deleted)
}

func (j *Join) staleVirtualNodeGrants(ctx context.Context) (Plan, error) {
	role := j.virtualNodeRole()
	if exists, err := role.exists(ctx); err != nil || !exists {
		return nil, err
	}
	bindings, err := j.Member.resource(roleBindingKind, "").List(ctx, metav1.ListOptions{
		LabelSelector: joinedLabel + "=" + j.Name, FieldSelector: "metadata.name=" + role.Object.GetName(),
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", j.Member.Name, err)
	}
	var stale Plan
	for i := range bindings.Items {
		if !slices.Contains(j.VirtualNodeNamespaces, bindings.Items[i].GetNamespace()) {
			stale = append(stale, Step{Target: j.Member, Object: &bindings.Items[i]})
		}
	}
	if len(j.VirtualNodeNamespaces) == 0 {
		stale = append(stale, role)
	}
	return stale, nil
}
