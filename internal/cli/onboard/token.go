package onboard

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/wait"
)

// token is the Secret into which a member's controller manager writes a token for one of the accounts.
func (j *Join) token(role, name string) Step {
	token := &corev1.Secret{TypeMeta: typeMeta(secretKind), ObjectMeta: j.meta(j.MemberNamespace, name), Type: corev1.SecretTypeServiceAccountToken}
	token.Annotations = map[string]string{corev1.ServiceAccountNameKey: j.accountName(role)}
	return j.Member.step(token)
}

// freshTokenName returns a name that no token of the account has had. Such a token says no more than its account and
// its Secret's name, so a Secret that is made again under an old name brings the old token back to life.
func (j *Join) freshTokenName(role string) string { return j.accountName(role) + "-" + rand.String(8) }

// tokens returns an account's token Secrets, the oldest first.
func (j *Join) tokens(ctx context.Context, role string) (Plan, error) {
	all, err := j.Member.joined(ctx, j.Name, secretKind, j.MemberNamespace)
	all = slices.DeleteFunc(all, func(s Step) bool {
		return s.Object.GetAnnotations()[corev1.ServiceAccountNameKey] != j.accountName(role)
	})
	slices.SortStableFunc(all, func(a, b Step) int {
		return a.Object.GetCreationTimestamp().Compare(b.Object.GetCreationTimestamp().Time)
	})
	return all, err
}

// tokenName returns the name for the token that a join uses: the one that the account has, if it has one. Only a new
// account gets the plain name, since a token also holds its account's UID.
func (j *Join) tokenName(ctx context.Context, role string) (string, error) {
	if j.hasAgent() || j.TokenLifetime != 0 { // no such Secret is made
		return j.accountName(role), nil
	}
	tokens, listErr := j.tokens(ctx, role)
	if listErr != nil && !apierrors.IsForbidden(listErr) { // someone who only prints the objects may not be an administrator
		return "", fmt.Errorf("%s: %w", j.Member.Name, listErr)
	} else if len(tokens) > 0 {
		return tokens[len(tokens)-1].Object.GetName(), nil
	}
	_, err := j.Member.kube.CoreV1().ServiceAccounts(j.MemberNamespace).Get(ctx, j.accountName(role), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return j.accountName(role), nil
	} else if err != nil && !apierrors.IsForbidden(err) {
		return "", fmt.Errorf("%s: %w", j.Member.Name, err)
	}
	name := j.freshTokenName(role)
	if listErr != nil {
		j.Warn(fmt.Sprintf("you may not list the member's Secrets in %s, so the %s's token gets the new name %s: any token that it has now stays valid until fleetlens rotate",
			j.MemberNamespace, role, name))
	}
	return name, nil
}

// tokenFor returns the token that a join gives to the host.
func (j *Join) tokenFor(ctx context.Context, role string) ([]byte, error) {
	if !j.IsRenewed() {
		return j.awaitToken(ctx, j.tokenNames[role])
	}
	token, err := j.expiringToken(ctx, role)
	return []byte(token), err
}

func (j *Join) awaitToken(ctx context.Context, name string) (token []byte, err error) {
	err = wait.PollUntilContextTimeout(ctx, pollInterval, j.Timeout, true, func(ctx context.Context) (bool, error) {
		secret, err := j.Member.kube.CoreV1().Secrets(j.MemberNamespace).Get(ctx, name, metav1.GetOptions{})
		if err == nil {
			token = secret.Data[corev1.ServiceAccountTokenKey]
		}
		return len(token) > 0, err
	})
	if err != nil {
		return nil, fmt.Errorf("%s: Secret %s/%s got no token, which the member's controller manager should write: %w", j.Member.Name, j.MemberNamespace, name, err)
	}
	return token, nil
}
