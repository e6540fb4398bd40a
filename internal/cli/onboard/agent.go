package onboard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"fleetlens.io/fleetlens/internal/agent"
	"fleetlens.io/fleetlens/internal/agent/tunnel"
	"fleetlens.io/fleetlens/internal/cli/doctor"
	"fleetlens.io/fleetlens/internal/cli/shell"
	"fleetlens.io/fleetlens/internal/member/satoken"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// Agent says how a join installs the agent, if its Spec.Connection is Agent.
type Agent struct {
	Image       string
	PullSecrets []string
	Replicas    int32
	// AllowSecrets lets the host cache the member's Secrets.
	AllowSecrets bool
	// These say how the agent reaches the host. All but the proxy default to the host's context.
	HostEndpoint, HostCAFile, HostTLSServerName, HostProxyURL string
}

func (j *Join) hasAgent() bool { return j.Spec.Connection == fleetv1alpha1.ConnectionAgent }

// agentName is that of the agent's Deployment, and of its account, Secret and ConfigMap, in the member.
func (j *Join) agentName() string { return j.accountName("agent") }

// completeHostEndpoint fills in how the agent reaches the host, and returns the CA to trust, or nil for the system's.
func (j *Join) completeHostEndpoint() ([]byte, error) {
	a, config := &j.Agent, j.Host.config
	isNamed := a.HostEndpoint != ""
	a.HostEndpoint, a.HostTLSServerName = strings.TrimRight(cmp.Or(a.HostEndpoint, config.Host), "/"), cmp.Or(a.HostTLSServerName, config.ServerName)
	address, err := url.Parse(a.HostEndpoint)
	switch {
	case err != nil || address.Scheme != "https" || address.Host == "" || address.User != nil:
		return nil, errors.New("the agent reaches the host by an https URL without credentials: pass one as --host-endpoint")
	case !isNamed && doctor.IsOwnAddress(address.Hostname()):
		return nil, fmt.Errorf("your context reaches the host at %s, which a pod of the member cannot: pass --host-endpoint", a.HostEndpoint)
	}
	if proxy, err := url.Parse(a.HostProxyURL); a.HostProxyURL != "" && (err != nil || proxy.Host == "") {
		return nil, errors.New("--host-proxy-url is not a URL")
	} else if a.HostProxyURL != "" && proxy.User != nil {
		return nil, errors.New("--host-proxy-url has credentials, which the Deployment would show: leave the flag out, and set the Deployment's HTTPS_PROXY from a Secret")
	}
	ca, err := authority(config, a.HostCAFile, "host")
	if err == nil && ca == nil && config.Insecure {
		return nil, errors.New("the host's context names no certificate authority, and the agent must verify the host: pass --host-ca-file")
	}
	return ca, err
}

// agentAccount is the agent's service account in the member, which has the rights of both a reader and an impersonator.
func (j *Join) agentAccount(readerRules []rbacv1.PolicyRule) Plan {
	name := j.agentName()
	subject := rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: j.MemberNamespace, Name: name}
	return slices.Concat(
		Plan{j.Member.step(&corev1.ServiceAccount{
			TypeMeta: typeMeta(serviceAccountKind), ObjectMeta: j.meta(j.MemberNamespace, name), AutomountServiceAccountToken: new(false),
		})},
		j.Member.allow(j.meta("", j.accountName(reader)), subject, readerRules),
		j.Member.allow(j.meta("", j.accountName(impersonator)), subject, j.impersonatorRules()),
		j.Member.allow(j.meta(j.MemberNamespace, name), subject, []rbacv1.PolicyRule{
			{Verbs: []string{"get", "update"}, APIGroups: []string{""}, Resources: []string{"secrets"}, ResourceNames: []string{name}},
		}),
	)
}

func (j *Join) tunnelRole() string { return "fleetlens:agent:" + j.Name }

// hostAccount is who the agent is on the host. It may open one tunnel, and renew its own token.
func (j *Join) hostAccount() Plan {
	name := tunnel.HostAccount(j.Name)
	subject := rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: j.Namespace, Name: name}
	return slices.Concat(
		Plan{j.Host.step(&corev1.ServiceAccount{
			TypeMeta: typeMeta(serviceAccountKind), ObjectMeta: j.meta(j.Namespace, name), AutomountServiceAccountToken: new(false),
		})},
		j.Host.allow(j.meta("", j.tunnelRole()), subject, []rbacv1.PolicyRule{{
			Verbs: []string{"get"}, APIGroups: []string{searchv1alpha1.GroupName}, Resources: []string{string(tunnel.FromAgent) + "/proxy"}, ResourceNames: []string{j.Name},
		}}),
		j.Host.allow(j.meta(j.Namespace, j.tunnelRole()+":renewal"), subject, []rbacv1.PolicyRule{
			{Verbs: []string{"create"}, APIGroups: []string{""}, Resources: []string{"serviceaccounts/token"}, ResourceNames: []string{name}},
		}),
	)
}

// hostTokenSecret is in no plan, since a plan may be printed and kept in Git.
func (j *Join) hostTokenSecret(token string) Step {
	return j.Member.step(&corev1.Secret{
		TypeMeta: typeMeta(secretKind), ObjectMeta: j.meta(j.MemberNamespace, j.agentName()),
		Data: map[string][]byte{fleetv1alpha1.SecretKeyToken: []byte(token)},
	})
}

// TokenAdvice says what a printed plan leaves to do for tokens that expire, or is empty.
func (j *Join) TokenAdvice() string {
	if j.IsRenewed() {
		return j.renewedTokenAdvice()
	} else if !j.hasAgent() {
		return ""
	}
	return fmt.Sprintf("The agent's token for the host is not printed. Once the host has its objects, make one there:\n  %s\n"+
		"and put it under the key token of the Secret %s in the member's namespace %s.",
		shell.Command("kubectl", "create", "token", tunnel.HostAccount(j.Name), "--namespace", j.Namespace, "--duration", "24h"), j.agentName(), j.MemberNamespace)
}

// runAgent applies a plan whose last step is the agent's Deployment, which needs its token first.
func (j *Join) runAgent(ctx context.Context, plan Plan, done func(Step)) error {
	last := len(plan) - 1
	if err := plan[:last].Apply(ctx, done); err != nil {
		return err
	}
	if works, err := j.hasWorkingToken(ctx); err != nil {
		return err
	} else if works {
		return plan[last:].Apply(ctx, done)
	}
	token, err := satoken.Request(ctx, j.Host.kube.CoreV1(), j.Namespace, tunnel.HostAccount(j.Name), cmp.Or(j.TokenLifetime, agent.DefaultTokenLifetime))
	if err != nil {
		return fmt.Errorf("%s: %w", j.Host.Name, err)
	}
	return Plan{j.hostTokenSecret(token), plan[last]}.Apply(ctx, done)
}

// hasWorkingToken reports whether the host takes the token that the agent has for its present account.
func (j *Join) hasWorkingToken(ctx context.Context) (bool, error) {
	secret, err := j.Member.kube.CoreV1().Secrets(j.MemberNamespace).Get(ctx, j.agentName(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	} else if err != nil {
		return false, fmt.Errorf("%s: %w", j.Member.Name, err)
	}
	account, err := j.Host.kube.CoreV1().ServiceAccounts(j.Namespace).Get(ctx, tunnel.HostAccount(j.Name), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	} else if err != nil {
		return false, fmt.Errorf("%s: %w", j.Host.Name, err)
	}
	config := rest.AnonymousClientConfig(j.Host.config)
	config.BearerToken, _ = satoken.Current(secret)
	if _, err := satoken.Parse(config.BearerToken); err != nil {
		return false, nil
	}
	asAgent, err := kubernetes.NewForConfig(config)
	if err != nil {
		return false, err
	}
	// The UID tells a token of an earlier account of that name, which the host goes on accepting for a few seconds.
	review, err := asAgent.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	return err == nil && review.Status.UserInfo.UID == string(account.UID), nil
}
