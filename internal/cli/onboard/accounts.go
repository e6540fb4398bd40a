package onboard

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"fleetlens.io/fleetlens/internal/addon/podplugin"
	"fleetlens.io/fleetlens/internal/cli/doctor"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/access"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// The two service accounts of a member.
const (
	reader       = "reader"
	impersonator = "impersonator"
)

var roles = []string{reader, impersonator}

// AccountsNamespace is where a new member's service accounts go.
const AccountsNamespace = doctor.AccountsNamespace

func (j *Join) secretName(role string) string  { return j.Name + "-" + role }
func (j *Join) accountName(role string) string { return "fleetlens-" + j.secretName(role) }

func (j *Join) serviceAccount(role string) Step {
	return j.Member.step(&corev1.ServiceAccount{
		TypeMeta: typeMeta(serviceAccountKind), ObjectMeta: j.meta(j.MemberNamespace, j.accountName(role)), AutomountServiceAccountToken: new(false),
	})
}

// account makes a service account with rules, and either the right to renew its token or a token that lasts until its Secret is deleted.
func (j *Join) account(role string, rules []rbacv1.PolicyRule) Plan {
	name := j.accountName(role)
	rights := j.Member.allow(j.meta("", name), rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: j.MemberNamespace, Name: name}, rules)
	if j.IsRenewed() {
		return slices.Concat(Plan{j.serviceAccount(role)}, rights, j.renewalRights(role, j.MemberNamespace))
	}
	return append(Plan{j.serviceAccount(role), j.token(role, j.tokenNames[role])}, rights...)
}

// joinedNamespace returns where an earlier join has put the accounts, or "".
func (j *Join) joinedNamespace(ctx context.Context) (string, error) {
	binding, err := j.Member.kube.RbacV1().ClusterRoleBindings().Get(ctx, j.accountName(reader), metav1.GetOptions{})
	switch {
	case err == nil && len(binding.Subjects) > 0:
		return binding.Subjects[0].Namespace, nil
	case apierrors.IsForbidden(err), apierrors.IsNotFound(err): // someone who only prints the objects may not be an administrator
		if _, err := j.Member.kube.CoreV1().ServiceAccounts(metav1.NamespaceSystem).Get(ctx, j.accountName(reader), metav1.GetOptions{}); err == nil {
			return metav1.NamespaceSystem, nil
		}
	case err != nil:
		return "", fmt.Errorf("%s: %w", j.Member.Name, err)
	}
	return "", nil
}

// placeAccounts settles the accounts' namespace and their tokens' names, and returns the step that makes the namespace, if any.
func (j *Join) placeAccounts(ctx context.Context) (_ Plan, err error) {
	// It has nothing of a join's name, since the accounts of other joins may be in it.
	namespace := func() Plan {
		step := j.Member.step(&corev1.Namespace{TypeMeta: typeMeta(namespaceKind), ObjectMeta: metav1.ObjectMeta{Name: j.MemberNamespace}})
		step.Object.SetAnnotations(map[string]string{applyToAnnotation: "member"})
		return Plan{step}
	}
	if j.Member.isUnreached() {
		if j.MemberNamespace = cmp.Or(j.MemberNamespace, AccountsNamespace); j.MemberNamespace != AccountsNamespace {
			return nil, nil
		}
		return namespace(), nil
	}
	if j.earlierNamespace, err = j.joinedNamespace(ctx); err != nil {
		return nil, err
	}
	j.MemberNamespace = cmp.Or(j.MemberNamespace, j.earlierNamespace, AccountsNamespace)
	j.tokenNames = map[string]string{}
	for _, role := range roles {
		if j.tokenNames[role], err = j.tokenName(ctx, role); err != nil {
			return nil, err
		}
	}
	_, err = j.Member.kube.CoreV1().Namespaces().Get(ctx, j.MemberNamespace, metav1.GetOptions{})
	if j.MemberNamespace != AccountsNamespace && !apierrors.IsNotFound(err) {
		return nil, nil
	}
	return namespace(), nil
}

// removeEarlierAccounts deletes those that the join has moved out of another namespace, which ends their tokens.
func (j *Join) removeEarlierAccounts(ctx context.Context, deleted func(Step)) error {
	if j.earlierNamespace == "" || j.earlierNamespace == j.MemberNamespace {
		return nil
	}
	var left Plan
	for _, kind := range []schema.GroupVersionKind{secretKind, serviceAccountKind} {
		found, err := j.Member.joined(ctx, j.Name, kind, j.earlierNamespace)
		if err != nil {
			return fmt.Errorf("%s: %w", j.Member.Name, err)
		}
		left = append(left, found...)
	}
	return left.Delete(ctx, false, deleted)
}

// credentials is the host's Secret for an account, without its token.
func (j *Join) credentials(role string, ca []byte) Step {
	secret := &corev1.Secret{
		TypeMeta: typeMeta(secretKind), ObjectMeta: j.meta(j.Namespace, j.secretName(role)),
		Data: map[string][]byte{
			fleetv1alpha1.SecretKeyServer: []byte(j.Spec.APIEndpoint), fleetv1alpha1.SecretKeyCABundle: ca,
			fleetv1alpha1.SecretKeyProxyURL: []byte(j.Spec.ProxyURL), fleetv1alpha1.SecretKeyTLSServerName: []byte(j.Spec.TLSServerName),
		},
	}
	if j.IsRenewed() {
		secret.Data[fleetv1alpha1.SecretKeyTokenLifetime] = []byte(j.TokenLifetime.String())
	}
	return j.Host.step(secret)
}

func (j *Join) impersonatorRules() []rbacv1.PolicyRule {
	rule := func(resource string, names []string, always ...string) rbacv1.PolicyRule {
		rule := rbacv1.PolicyRule{Verbs: []string{"impersonate"}, APIGroups: []string{""}, Resources: []string{resource}}
		for _, name := range names {
			rule.ResourceNames = append(rule.ResourceNames, access.NameIn(j.Spec.Identity, name))
		}
		if len(names) > 0 {
			rule.ResourceNames = append(rule.ResourceNames, always...)
		}
		return rule
	}
	own := []string{member.ProbeUser}
	if j.PodPlugins {
		own = append(own, podplugin.User)
	}
	if j.IsRenewed() {
		own = append(own, member.Renewer(j.MemberNamespace, j.accountName(impersonator)))
	}
	return []rbacv1.PolicyRule{rule("users", j.Users, own...), rule("groups", j.Groups)}
}

func (t *Target) findResources(names []string) ([]*meta.RESTMapping, error) {
	find := doctor.ResourceFinder(t.kube)
	var mappings []*meta.RESTMapping
	for _, name := range names {
		mapping, err := find(schema.ParseGroupResource(name))
		if err != nil {
			return nil, fmt.Errorf("--resources: looking for %q in %s: %w", name, t.Name, err)
		}
		mappings = append(mappings, mapping)
	}
	return mappings, nil
}

func (j *Join) readerRules(resources []*meta.RESTMapping) []rbacv1.PolicyRule {
	verbs := []string{"list", "watch"}
	if len(resources) == 0 {
		return []rbacv1.PolicyRule{{Verbs: verbs, APIGroups: []string{rbacv1.APIGroupAll}, Resources: []string{rbacv1.ResourceAll}}}
	}
	byGroup := map[string][]string{}
	for _, r := range resources {
		byGroup[r.Resource.Group] = append(byGroup[r.Resource.Group], r.Resource.Resource)
	}
	var rules []rbacv1.PolicyRule
	for _, group := range slices.Sorted(maps.Keys(byGroup)) {
		rules = append(rules, rbacv1.PolicyRule{Verbs: verbs, APIGroups: []string{group}, Resources: byGroup[group]})
	}
	if j.PodPlugins {
		rules = append(rules, podplugin.ReaderRule())
	}
	// Only its CRD tells a custom resource's date columns and selectable fields.
	return append(rules, rbacv1.PolicyRule{Verbs: []string{"list"}, APIGroups: []string{"apiextensions.k8s.io"}, Resources: []string{"customresourcedefinitions"}})
}

// registry selects just what a narrowed reader may list.
func (j *Join) registry(resources []*meta.RESTMapping) Step {
	registry := &fleetv1alpha1.ResourceRegistry{TypeMeta: typeMeta(registryKind), ObjectMeta: j.meta("", "member-"+j.Name)}
	registry.Spec.TargetCluster.ClusterNames = []string{j.Name}
	for _, r := range resources {
		apiVersion, kind := r.GroupVersionKind.ToAPIVersionAndKind()
		registry.Spec.ResourceSelectors = append(registry.Spec.ResourceSelectors, fleetv1alpha1.ResourceSelector{APIVersion: apiVersion, Kind: kind})
	}
	return j.Host.step(registry)
}
