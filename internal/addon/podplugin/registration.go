package podplugin

import (
	"context"
	"fmt"
	"net/url"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"fleetlens.io/fleetlens/internal/member/access"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// User is who the plugins are in every member.
const User = fleetv1alpha1.IdentityPrefix + access.PluginsName

// Rules returns all that User needs.
func Rules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{
		{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"patch"}},
		{APIGroups: []string{""}, Resources: []string{"services"}, Verbs: []string{"get", "create", "update", "delete"}},
		{APIGroups: []string{""}, Resources: []string{"events"}, Verbs: []string{"create"}},
	}
}

// ReaderRule returns what the plugins need a member's reader to be allowed.
func ReaderRule() rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"nodes", "pods", "services"}, Verbs: []string{"list", "watch"}}
}

// Registration returns the webhook of the Cluster with a name and a UID, from the Secret that the server has filled in.
func Registration(ctx context.Context, secrets coreclient.SecretsGetter, namespace, member string, uid types.UID) (*registrationv1.MutatingWebhook, error) {
	secret, err := secrets.Secrets(namespace).Get(ctx, SecretName, metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, err
	}
	if err != nil || len(secret.Data[keyTokens]) < minKeyBytes || len(secret.Data[keyURL]) == 0 {
		return nil, fmt.Errorf("pod plugins are off: no server has filled in the Secret %s/%s\n"+
			"Run the server with --webhook-port and --webhook-url (podPlugins in the chart), or name its namespace with --namespace", namespace, SecretName)
	}
	published := keys(secret.Data)
	address, err := url.JoinPath(string(published[keyURL]), member, published.token(member, uid))
	return &registrationv1.MutatingWebhook{
		Name:         "pod-plugins.fleetlens.io",
		ClientConfig: registrationv1.WebhookClientConfig{URL: &address, CABundle: published[keyCABundle]},
		Rules: []registrationv1.RuleWithOperations{{
			Operations: []registrationv1.OperationType{registrationv1.Create},
			Rule:       registrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
		}},
		ObjectSelector: &metav1.LabelSelector{
			MatchExpressions: []metav1.LabelSelectorRequirement{{Key: pluginLabel, Operator: metav1.LabelSelectorOpExists}},
		},
		// A member must be able to create pods while the fleet is down.
		FailurePolicy: new(registrationv1.Ignore),
		// A later webhook may add a container.
		ReinvocationPolicy:      new(registrationv1.IfNeededReinvocationPolicy),
		SideEffects:             new(registrationv1.SideEffectClassNoneOnDryRun),
		TimeoutSeconds:          new(int32(callTimeout.Seconds())),
		AdmissionReviewVersions: []string{"v1"},
	}, err
}
