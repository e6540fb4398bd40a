package onboard

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	rbacvalidation "k8s.io/component-helpers/auth/rbac/validation"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// Widenings lists what a plan that has passed Check would add to the rights of an earlier join, or drop of its
// settings. It is empty for a first join. An error comes with all that could be compared in spite of it.
func (j *Join) Widenings(ctx context.Context, plan Plan) (widenings []string, _ error) {
	dropped, unread := j.dropped(ctx, plan)
	hasJoined := j.earlierNamespace != ""
	for _, s := range plan {
		kind := s.Object.GetKind()
		grantsRights := s.Target == j.Member && (kind == deploymentKind.Kind || s.Object.GroupVersionKind().Group == rbacv1.GroupName)
		if kind != clusterKind.Kind && !grantsRights {
			continue
		}
		current, err := s.client().Get(ctx, s.Object.GetName(), metav1.GetOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			unread = cmp.Or(unread, fmt.Errorf("%s: %w", s, err))
			continue
		}
		switch exists := err == nil; {
		case exists && kind == clusterKind.Kind:
			// The host says what the apply leaves of the fields that others have set, such as a label from kubectl.
			next, err := s.apply(ctx, metav1.DryRunAll)
			if err != nil {
				unread = cmp.Or(unread, err)
				continue
			}
			widenings = append(widenings, widerCluster(typed[fleetv1alpha1.Cluster](current), typed[fleetv1alpha1.Cluster](next))...)
		case exists && kind == clusterRoleKind.Kind:
			hasJoined = true // even if the reader's binding has been deleted
			widenings = append(widenings, widerRole(typed[rbacv1.ClusterRole](current), typed[rbacv1.ClusterRole](s.Object))...)
		case exists && kind == deploymentKind.Kind:
			widenings = append(widenings, widerAgent(typed[appsv1.Deployment](current), typed[appsv1.Deployment](s.Object))...)
		case strings.HasSuffix(s.Object.GetName(), renewalSuffix): // a token that renews itself is worth no more than one that lasts
		case !exists && hasJoined && strings.HasSuffix(kind, "Binding") && s.Object.GetName() != j.agentName(): // that one is for the agent's own Secret
			binding := typed[rbacv1.RoleBinding](s.Object)
			widenings = append(widenings, strings.TrimSuffix(
				fmt.Sprintf("%s gets the role %s in namespace %s", binding.Subjects[0].Name, binding.RoleRef.Name, binding.Namespace), " in namespace "))
		}
	}
	return append(widenings, dropped...), unread
}

// typed takes an object that is known to be of the type.
func typed[T any](object *unstructured.Unstructured) *T {
	var result T
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &result) // a server, or this program, has encoded it
	return &result
}

func widerRole(was, will *rbacv1.ClusterRole) (widenings []string) {
	for _, rule := range will.Rules {
		isCovered, added := rbacvalidation.Covers(was.Rules, []rbacv1.PolicyRule{rule})
		if isCovered {
			continue
		}
		var objects []string
		for _, one := range added {
			what := strings.Join(one.Resources, ",")
			switch {
			case what == rbacv1.ResourceAll:
				what = "every resource, Secrets included"
			case len(one.ResourceNames) > 0:
				what = strings.TrimSuffix(what, "s") + " " + strings.Join(one.ResourceNames, ",")
			case slices.Contains(one.Verbs, "impersonate"):
				what = "all " + what
			}
			objects = append(objects, what)
		}
		slices.Sort(objects)
		widenings = append(widenings, fmt.Sprintf("%s may also %s %s", will.Name, strings.Join(rule.Verbs, " and "), strings.Join(slices.Compact(objects), ", ")))
	}
	return widenings
}

func widerCluster(was, will *fleetv1alpha1.Cluster) (widenings []string) {
	add := func(format string, args ...any) { widenings = append(widenings, fmt.Sprintf(format, args...)) }
	for _, key := range slices.Sorted(maps.Keys(was.Labels)) {
		if _, stays := will.Labels[key]; !stays && key != ownRegistryLabel { // the reader's role tells of that one
			add("the label %s=%s is dropped", key, was.Labels[key])
		}
	}
	narrowFirst := []fleetv1alpha1.WritePolicy{fleetv1alpha1.WritesNone, fleetv1alpha1.WritesNamed, fleetv1alpha1.WritesAny}
	if slices.Index(narrowFirst, will.Spec.Writes) > slices.Index(narrowFirst, was.Spec.Writes) {
		add("--writes goes from %s to %s", was.Spec.Writes, will.Spec.Writes)
	}
	if was.Spec.Identity != will.Spec.Identity { // either way, callers get other names' rights
		add("--identity goes from %s to %s", was.Spec.Identity, will.Spec.Identity)
	}
	if sent := groupsSentTo(was); sent != nil && groupsSentTo(will) == nil {
		add("all of a caller's groups are sent, and not only %s", strings.Join(sent, ", "))
	}
	if will.Spec.Connection == fleetv1alpha1.ConnectionAgent {
		return widenings
	} else if was.Spec.Connection == fleetv1alpha1.ConnectionAgent {
		add("--agent is dropped: the agent and its limits go, and the host gets tokens of the member")
	} else if was.Spec.APIEndpoint != will.Spec.APIEndpoint {
		add("--endpoint goes from %s to %s", was.Spec.APIEndpoint, will.Spec.APIEndpoint)
	}
	if was.Spec.ProxyURL != "" && will.Spec.ProxyURL == "" { // its URL may hold a password
		add("--member-proxy-url is dropped")
	}
	if was.Spec.TLSServerName != "" && will.Spec.TLSServerName == "" {
		add("--member-tls-server-name %s is dropped", was.Spec.TLSServerName)
	}
	return widenings
}

// groupsSentTo is nil if all are.
func groupsSentTo(cluster *fleetv1alpha1.Cluster) []string {
	if sent := cluster.Spec.Impersonation; sent != nil && len(sent.Groups) > 0 {
		return sent.Groups
	}
	return nil
}
