package onboard

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// Rotation replaces one member's two tokens. The host's Secrets have a token that works at every moment, wherever it stops,
// unless the tokens are renewed.
type Rotation struct {
	Cluster *fleetv1alpha1.Cluster
	Host    *Target
	// Timeout bounds the wait for each token. Overlap is how long both tokens work, so that every replica has the new one.
	Timeout, Overlap time.Duration
	Warn             func(string)

	join     *Join
	accounts []*rotated
}

// rotated is one account's part of a rotation.
type rotated struct {
	// onHost is the host's Secret as it was last read or written.
	onHost *corev1.Secret
	// fresh is the new token's Secret, and stale has those of the earlier ones.
	fresh Step
	stale Plan
	token []byte
}

// CheckHost reads the host's Secrets, and refuses a member whose tokens are not a join's to replace.
func (r *Rotation) CheckHost(ctx context.Context) error {
	if r.Cluster.Labels[joinedLabel] != r.Cluster.Name {
		return errors.New("fleetlens join did not make it: update its Secrets on the host yourself, and then revoke the old credentials")
	}
	if r.Cluster.Spec.CredentialProvider+r.Cluster.Spec.ImpersonatorCredentialProvider != "" {
		return errors.New("a credential provider gives its tokens: end them where that gets them")
	}
	for _, ref := range []fleetv1alpha1.SecretReference{r.Cluster.Spec.SecretRef, r.Cluster.Spec.ImpersonatorSecretRef} {
		secret, err := r.Host.kube.CoreV1().Secrets(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
		if err != nil {
			return fmt.Errorf("%s: %w", r.Host.Name, err)
		} else if owner := metav1.GetControllerOf(secret); owner != nil {
			return fmt.Errorf("the host's Secret %s belongs to the %s %s, which would put the old token back", secret.Name, owner.Kind, owner.Name)
		} else if secret.Labels[joinedLabel] != r.Cluster.Name {
			return fmt.Errorf("fleetlens join did not make the host's Secret %s", secret.Name)
		}
		if _, err := r.Host.kube.CoreV1().Secrets(ref.Namespace).Update(ctx, secret, metav1.UpdateOptions{DryRun: []string{metav1.DryRunAll}}); err != nil {
			return fmt.Errorf("%s: %w", r.Host.Name, err)
		}
		r.accounts = append(r.accounts, &rotated{onHost: secret})
	}
	return nil
}

// CheckMember has the member try its part without making it. It follows CheckHost, and the last target that passes is the one that Run uses.
func (r *Rotation) CheckMember(ctx context.Context, member *Target) (err error) {
	r.join = &Join{Name: r.Cluster.Name, Host: r.Host, Member: member, Timeout: r.Timeout}
	if r.join.MemberNamespace, err = r.join.joinedNamespace(ctx); err != nil {
		return err
	} else if r.join.MemberNamespace == "" {
		if _, err := member.kube.RbacV1().ClusterRoleBindings().Get(ctx, r.join.accountName(reader), metav1.GetOptions{}); err != nil {
			return fmt.Errorf("%s: %w", member.Name, err)
		}
		return fmt.Errorf("%s: the reader's binding has no subject: join it again", member.Name)
	}
	if r.isRenewed() {
		return r.checkRenewed(ctx)
	}
	for i, role := range roles {
		account := r.accounts[i]
		if account.stale, err = r.join.tokens(ctx, role); err != nil {
			return fmt.Errorf("%s: %w", member.Name, err)
		}
		account.fresh = r.join.token(role, r.join.freshTokenName(role))
		if err := errors.Join(Plan{account.fresh}.Check(ctx), account.stale.Delete(ctx, true, func(Step) {})); err != nil {
			return err
		}
	}
	return nil
}

// Run makes new tokens, gives them to the host, and then ends the old ones.
func (r *Rotation) Run(ctx context.Context) error {
	if r.isRenewed() {
		return r.runRenewed(ctx)
	}
	for _, account := range r.accounts {
		if err := r.issue(ctx, account); err != nil {
			return errors.Join(fmt.Errorf("the old tokens are still in use: %w", err), r.dropFresh(ctx))
		}
	}
	for _, account := range r.accounts {
		// This carries the version that was read at the start, so of two rotations at once, one stops here.
		if _, err := r.hostSecrets(account).Update(ctx, withToken(account.onHost, account.token), metav1.UpdateOptions{FieldManager: fieldManager}); err != nil {
			return fmt.Errorf("the old tokens still work, so run this again: %s: %w", r.Host.Name, err)
		}
	}
	select {
	case <-ctx.Done():
		return fmt.Errorf("the new tokens are in use, but the old ones still work, so run this again: %w", ctx.Err())
	case <-time.After(r.Overlap):
	}
	for _, account := range r.accounts {
		if err := r.endStale(ctx, account); err != nil {
			return fmt.Errorf("the old tokens may still work: %w", err)
		}
	}
	return nil
}

func (r *Rotation) hostSecrets(account *rotated) corev1client.SecretInterface {
	return r.Host.kube.CoreV1().Secrets(account.onHost.Namespace)
}

// issue makes a token, and waits until the member accepts it.
func (r *Rotation) issue(ctx context.Context, account *rotated) (err error) {
	if _, err := account.fresh.apply(ctx); err != nil {
		return err
	} else if account.token, err = r.join.awaitToken(ctx, account.fresh.Object.GetName()); err != nil {
		return err
	}
	err = wait.PollUntilContextTimeout(ctx, pollInterval, r.Timeout, true, func(ctx context.Context) (bool, error) {
		review, err := r.join.Member.kube.AuthenticationV1().TokenReviews().Create(ctx,
			&authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: string(account.token)}}, metav1.CreateOptions{})
		if apierrors.IsForbidden(err) { // a join does without this check too
			return true, nil
		}
		return err == nil && review.Status.Authenticated, err
	})
	if err != nil {
		return fmt.Errorf("%s does not accept the new token: %w", r.join.Member.Name, err)
	}
	return nil
}

// dropFresh deletes the new tokens, which the host has not been given.
func (r *Rotation) dropFresh(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	return Plan{r.accounts[0].fresh, r.accounts[1].fresh}.Delete(ctx, false, func(Step) {})
}

func (r *Rotation) endStale(ctx context.Context, account *rotated) error {
	now, err := r.hostSecrets(account).Get(ctx, account.onHost.Name, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("%s: %w", r.Host.Name, err)
	} else if !bytes.Equal(now.Data[fleetv1alpha1.SecretKeyToken], account.token) {
		return fmt.Errorf("something else has written to the host's Secret %s, and may be using one", now.Name)
	}
	for _, s := range account.stale {
		if slices.ContainsFunc(s.Object.GetManagedFields(), isDeployers) {
			r.Warn(fmt.Sprintf("%s was applied by another tool, which brings the old token back if it makes that Secret again: there, rename it to %s", s, account.fresh.Object.GetName()))
		}
	}
	return account.stale.Delete(ctx, false, func(Step) {})
}

// isDeployers reports whether a token Secret's type was set by something other than this program.
func isDeployers(entry metav1.ManagedFieldsEntry) bool {
	return entry.Manager != fieldManager && entry.FieldsV1 != nil && strings.Contains(entry.FieldsV1.String(), `"f:type"`)
}
