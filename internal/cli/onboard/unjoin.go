package onboard

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// Joined returns what joins under a name have made, in the order in which to delete it. namespace is the
// server's. Without a member, it returns the host's part.
func Joined(ctx context.Context, name, namespace string, host, member *Target) (Plan, error) {
	if problems := validation.IsDNS1123Label(name); len(problems) > 0 {
		return nil, fmt.Errorf("%q cannot be a member's name: %s", name, problems[0])
	}
	type search struct {
		target    *Target
		kind      schema.GroupVersionKind
		namespace string
	}
	searches := []search{{host, clusterKind, ""}, {host, registryKind, ""}, {host, secretKind, namespace}}
	// An agent's account comes first of what is its, since to delete that ends its token.
	for _, kind := range []schema.GroupVersionKind{serviceAccountKind, roleBindingKind, clusterRoleBindingKind, clusterRoleKind} {
		searches = append(searches, search{host, kind, ""})
	}
	var hasHostRoles, lacksID bool
	// A forgotten --namespace must not leave the tokens behind. If the Cluster cannot be read, its list says why.
	if cluster, err := host.resource(clusterKind, "").Get(ctx, name, metav1.GetOptions{}); err == nil {
		hasHostRoles = typed[fleetv1alpha1.Cluster](cluster).Spec.Connection == fleetv1alpha1.ConnectionAgent
		lacksID = cluster.GetAnnotations()[memberIDAnnotation] == ""
		if used, _, _ := unstructured.NestedString(cluster.Object, "spec", "secretRef", "namespace"); used != "" && used != namespace {
			searches = append(searches, search{host, secretKind, used})
		}
	}
	if member != nil {
		switch err := checkSameMember(ctx, name, host, member); {
		case errors.Is(err, ErrOtherCluster) && member.hasJoinedAs(ctx, name):
			return nil, fmt.Errorf("%s is %w than the one at %s, which has objects of an earlier join under that name. To remove only those, run this there:\n"+
				"kubectl delete deployments,configmaps,rolebindings,clusterrolebindings,clusterroles,secrets,serviceaccounts -A -l %s=%[1]s", name, ErrOtherCluster, member.config.Host, joinedLabel)
		case errors.As(err, new(*url.Error)):
			return nil, fmt.Errorf("%w\nIf the cluster is gone, pass --host-only", err)
		case err != nil:
			return nil, err
		}
		for _, kind := range []schema.GroupVersionKind{
			registrationKind, deploymentKind, configMapKind, roleBindingKind, clusterRoleBindingKind, clusterRoleKind, secretKind, serviceAccountKind,
		} {
			searches = append(searches, search{member, kind, ""})
		}
	}
	// Only some joins make these kinds, each along with a ClusterRole. Without that, nobody needs the right to list them.
	join := &Join{Name: name, Member: &Target{}}
	rolesOf := map[schema.GroupVersionKind][]string{
		registrationKind: {join.plugins().meta().Name}, roleBindingKind: {join.virtualNodeRole().Object.GetName(), join.agentName(), join.accountName(reader) + renewalSuffix},
		deploymentKind: {join.agentName()}, configMapKind: {join.agentName()},
	}
	var plan Plan
	refused := map[string]error{} // by role
	for _, s := range searches {
		found, err := s.target.joined(ctx, name, s.kind, s.namespace)
		// Only an agent, and tokens that are renewed, have roles on the host. The Secrets are found before those.
		hasHostRoles = hasHostRoles || s.target == host && s.kind == secretKind &&
			slices.ContainsFunc(found, func(s Step) bool { return tokenLifetime(typed[corev1.Secret](s.Object)) != 0 })
		isHostRole := s.target == host && s.kind.Group != clusterKind.Group && s.kind != secretKind
		if apierrors.IsForbidden(err) && isHostRole && (s.kind == serviceAccountKind || s.kind == roleBindingKind) { // a join needs them only there
			found, err = host.joined(ctx, name, s.kind, namespace)
		}
		switch {
		case apierrors.IsNotFound(err): // the CRDs went before the members
		case apierrors.IsForbidden(err) && isHostRole && !hasHostRoles:
		case apierrors.IsForbidden(err) && s.target == member && rolesOf[s.kind] != nil:
			for _, role := range rolesOf[s.kind] {
				refused[role] = err
			}
		case err != nil:
			return nil, fmt.Errorf("%s: %w", s.target.Name, err)
		}
		plan = append(plan, found...)
	}
	for _, s := range plan {
		if err := refused[s.Object.GetName()]; err != nil && s.Target == member {
			return nil, fmt.Errorf("%s: %w", member.Name, err)
		}
	}
	if len(plan) == 0 {
		return nil, fmt.Errorf("found nothing that fleetlens join %s made: remove a Cluster that was written by hand with kubectl delete", name)
	}
	if member != nil && lacksID && !slices.ContainsFunc(plan, func(s Step) bool { return s.Target == member }) {
		return nil, fmt.Errorf("the cluster at %s has nothing that fleetlens join %s made: check --member-context, or pass --host-only", member.config.Host, name)
	}
	return plan, nil
}

// joined returns the objects of a kind that joins under a name have made in a cluster.
func (t *Target) joined(ctx context.Context, name string, kind schema.GroupVersionKind, namespace string) (plan Plan, _ error) {
	list, err := t.resource(kind, namespace).List(ctx, metav1.ListOptions{LabelSelector: joinedLabel + "=" + name})
	if err != nil {
		return nil, err
	}
	for i := range list.Items {
		// A member may be a host too, of this fleet or another, whose Secrets have the same label.
		if list.Items[i].GetAnnotations()[applyToAnnotation] == t.Name {
			plan = append(plan, Step{Target: t, Object: &list.Items[i]})
		}
	}
	return plan, nil
}
