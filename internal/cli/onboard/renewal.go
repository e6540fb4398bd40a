package onboard

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"fleetlens.io/fleetlens/internal/cli/doctor"
	"fleetlens.io/fleetlens/internal/cli/shell"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/satoken"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

const (
	// serverAccount is the service account that the chart runs the server as.
	serverAccount = "fleetlens"
	renewalSuffix = ":renewal"
)

// IsRenewed reports whether the member is direct, with tokens that expire and that the server renews.
func (j *Join) IsRenewed() bool { return !j.hasAgent() && j.TokenLifetime != 0 }

// tokenLifetime returns what a Secret of the host has the server ask for, or zero.
func tokenLifetime(secret *corev1.Secret) time.Duration {
	lifetime, _ := time.ParseDuration(strings.TrimSpace(string(secret.Data[fleetv1alpha1.SecretKeyTokenLifetime])))
	return lifetime
}

// renewalRights lets an account in a namespace of the member renew its own token, and no other.
func (j *Join) renewalRights(role, namespace string) Plan {
	name := j.accountName(role)
	subject := rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: namespace, Name: name}
	if role == impersonator {
		subject = rbacv1.Subject{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: member.Renewer(namespace, name)}
	}
	return j.Member.allow(j.meta(namespace, name+renewalSuffix), subject, []rbacv1.PolicyRule{
		{Verbs: []string{"create"}, APIGroups: []string{""}, Resources: []string{"serviceaccounts/token"}, ResourceNames: []string{name}},
	})
}

// savingRights lets the server write this member's two Secrets, and no other.
func (j *Join) savingRights() Plan {
	server := rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: j.Namespace, Name: serverAccount}
	return j.Host.allow(j.meta(j.Namespace, "fleetlens:tokens:"+j.Name), server, []rbacv1.PolicyRule{{
		Verbs: []string{"update"}, APIGroups: []string{""}, Resources: []string{"secrets"},
		ResourceNames: []string{j.secretName(reader), j.secretName(impersonator)},
	}})
}

// unusedRenewalRights names those that an earlier join may have made, and this one has no use for.
func (j *Join) unusedRenewalRights() (left Plan) {
	if !j.IsRenewed() {
		left = j.savingRights()
	}
	if j.earlierNamespace == "" {
		return left
	}
	for _, role := range roles {
		if rights := j.renewalRights(role, j.earlierNamespace); !j.IsRenewed() {
			left = append(left, rights...)
		} else if j.earlierNamespace != j.MemberNamespace {
			left = append(left, rights[1]) // the binding; the role is still in use
		}
	}
	return left
}

// expiringToken returns the value for the key token of the host's Secret. That is the one which is there, if the token that
// the server has made of it is still good, so that a second join changes nothing.
func (j *Join) expiringToken(ctx context.Context, role string) (string, error) {
	secret, err := j.Host.kube.CoreV1().Secrets(j.Namespace).Get(ctx, j.secretName(role), metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return "", fmt.Errorf("%s: %w", j.Host.Name, err)
	}
	if err == nil && tokenLifetime(secret) == j.TokenLifetime {
		current, isRenewed := satoken.Current(secret)
		// A token that the server has not renewed in time is replaced too, so that it tries again at once.
		if claims, err := satoken.Parse(current); err == nil && isRenewed && !claims.IsDue(time.Now()) {
			if isAccepted, _ := j.accepts(ctx, role, current); isAccepted {
				return satoken.Given(secret), nil
			}
		}
	}
	return j.requestToken(ctx, role, j.TokenLifetime)
}

func (j *Join) requestToken(ctx context.Context, role string, lifetime time.Duration) (string, error) {
	token, err := satoken.Request(ctx, j.Member.kube.CoreV1(), j.MemberNamespace, j.accountName(role), lifetime)
	if err != nil {
		return "", fmt.Errorf("%s: %w", j.Member.Name, err)
	}
	return token, nil
}

// accepts reports whether the member takes a token for a role's present account.
func (j *Join) accepts(ctx context.Context, role, token string) (bool, error) {
	account, err := j.Member.kube.CoreV1().ServiceAccounts(j.MemberNamespace).Get(ctx, j.accountName(role), metav1.GetOptions{})
	if err != nil {
		return false, err
	}
	review, err := j.Member.kube.AuthenticationV1().TokenReviews().Create(ctx,
		&authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token}}, metav1.CreateOptions{})
	// The UID tells a token of an earlier account of that name, which the member goes on accepting for a few seconds.
	return err == nil && review.Status.Authenticated && review.Status.User.UID == string(account.UID), err
}

// finishRenewed waits until the member is ready and the server has renewed both tokens once. Only then does it end the
// tokens of an earlier join, which the server may have been using. It ends them after a failure too, since the host
// no longer has them.
func (j *Join) finishRenewed(ctx context.Context, deleted func(Step)) error {
	failure := j.awaitReady(ctx)
	if failure == nil {
		failure = j.awaitRenewal(ctx)
	}
	if j.earlierNamespace != j.MemberNamespace {
		return failure
	}
	var lasting Plan
	for _, role := range roles {
		tokens, err := j.tokens(ctx, role)
		if err != nil {
			return errors.Join(failure, fmt.Errorf("the tokens of an earlier join may still work: %s: %w", j.Member.Name, err))
		}
		lasting = append(lasting, tokens...)
	}
	for _, s := range lasting {
		if slices.ContainsFunc(s.Object.GetManagedFields(), isDeployers) {
			j.Warn(fmt.Sprintf("%s was applied by another tool, which brings its token back if it makes that Secret again: remove it there", s))
		}
	}
	return errors.Join(failure, lasting.Delete(ctx, false, deleted))
}

func (j *Join) awaitRenewal(ctx context.Context) error {
	granted := j.TokenLifetime
	err := wait.PollUntilContextTimeout(ctx, pollInterval, j.Timeout, true, func(ctx context.Context) (bool, error) {
		for _, role := range roles {
			secret, err := j.Host.kube.CoreV1().Secrets(j.Namespace).Get(ctx, j.secretName(role), metav1.GetOptions{})
			if err != nil {
				return false, err
			}
			token, isRenewed := satoken.Current(secret)
			claims, err := satoken.Parse(token)
			if err != nil || !isRenewed {
				return false, nil
			}
			granted = min(granted, claims.Lifetime())
		}
		return true, nil
	})
	if err == nil && granted < j.TokenLifetime.Truncate(time.Second) {
		j.Warn(fmt.Sprintf("%s grants tokens for only %s, so an outage of two thirds of that may let them expire", j.Name, granted))
	}
	if err == nil || ctx.Err() != nil {
		return err
	}
	if cluster, err := j.Host.fleet.FleetV1alpha1().Clusters().Get(ctx, j.Name, metav1.GetOptions{}); err == nil {
		if c := meta.FindStatusCondition(cluster.Status.Conditions, fleetv1alpha1.ConditionRenewing); c != nil && c.Status == metav1.ConditionFalse {
			return fmt.Errorf("%s has joined, but %s\n%s", j.Name, c.Message, doctor.Remedy(j.Name, cluster.Spec, *c))
		}
	}
	return fmt.Errorf("%s has joined, but the server has not renewed its tokens, which will expire (%w)\nUpgrade the server if it is older than this command, and read its log", j.Name, err)
}

// renewedTokenAdvice says what a printed plan leaves to do.
func (j *Join) renewedTokenAdvice() string {
	advice := "The tokens are not printed. Once the member has its objects, make them there:"
	for _, role := range roles {
		advice += "\n  " + shell.Command("kubectl", "create", "token", j.accountName(role), "--namespace", j.MemberNamespace, "--duration", j.TokenLifetime.String())
	}
	return fmt.Sprintf("%s\nand put them under the key token of the Secrets %s and %s in the host's namespace %s.",
		advice, j.secretName(reader), j.secretName(impersonator), j.Namespace)
}
