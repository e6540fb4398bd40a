package onboard

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"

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

func (j *Join) secretName(role string) string  { return j.Name + "-" + role }
func (j *Join) accountName(role string) string { return "fleetlens-" + j.secretName(role) }

// account makes a service account with rules, and a token that lasts until its Secret is deleted.
func (j *Join) account(role string, rules []rbacv1.PolicyRule) Plan {
	name := j.accountName(role)
	token := &corev1.Secret{TypeMeta: typeMeta(secretKind), ObjectMeta: j.meta(j.MemberNamespace, name), Type: corev1.SecretTypeServiceAccountToken}
	token.Annotations = map[string]string{corev1.ServiceAccountNameKey: name}
	return append(Plan{
		j.Member.step(&corev1.ServiceAccount{
			TypeMeta: typeMeta(serviceAccountKind), ObjectMeta: j.meta(j.MemberNamespace, name), AutomountServiceAccountToken: new(false),
		}),
		j.Member.step(token),
	}, j.Member.allow(j.meta("", name), rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: j.MemberNamespace, Name: name}, rules)...)
}

func (j *Join) awaitToken(ctx context.Context, role string) (token []byte, err error) {
	err = wait.PollUntilContextTimeout(ctx, pollInterval, j.Timeout, true, func(ctx context.Context) (bool, error) {
		secret, err := j.Member.kube.CoreV1().Secrets(j.MemberNamespace).Get(ctx, j.accountName(role), metav1.GetOptions{})
		if err == nil {
			token = secret.Data[corev1.ServiceAccountTokenKey]
		}
		return len(token) > 0, err
	})
	if err != nil {
		return nil, fmt.Errorf("%s: Secret %s/%s got no token, which the member's controller manager should write: %w",
			j.Member.Name, j.MemberNamespace, j.accountName(role), err)
	}
	return token, nil
}

// credentials is the host's Secret for an account, without its token.
func (j *Join) credentials(role string, ca []byte) Step {
	return j.Host.step(&corev1.Secret{
		TypeMeta: typeMeta(secretKind), ObjectMeta: j.meta(j.Namespace, j.secretName(role)),
		Data: map[string][]byte{
			fleetv1alpha1.SecretKeyServer: []byte(j.Spec.APIEndpoint), fleetv1alpha1.SecretKeyCABundle: ca,
			fleetv1alpha1.SecretKeyProxyURL: []byte(j.Spec.ProxyURL), fleetv1alpha1.SecretKeyTLSServerName: []byte(j.Spec.TLSServerName),
		},
	})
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
