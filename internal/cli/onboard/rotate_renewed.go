package onboard

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"fleetlens.io/fleetlens/internal/member"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// A token that may renew itself lives on in its successors, which only the end of its account ends. So a rotation of
// such tokens deletes each account and makes it again, and the member refuses the host in between.

func (r *Rotation) isRenewed() bool {
	return tokenLifetime(r.accounts[0].onHost) != 0 || tokenLifetime(r.accounts[1].onHost) != 0
}

// checkRenewed has the member try each step, since one that is refused halfway would leave the host without a token.
func (r *Rotation) checkRenewed(ctx context.Context) error {
	j := r.join
	if strings.Contains(j.Member.config.Host, searchv1alpha1.SchemeGroupVersion.String()+"/proxying/") {
		return apierrors.NewServiceUnavailable("tokens that are renewed cannot be replaced through the fleet, which would lose its way to the member halfway")
	}
	for i, role := range roles {
		if tokenLifetime(r.accounts[i].onHost) == 0 {
			return errors.New("only one of its Secrets has a tokenLifetime: join it again")
		}
		account := Plan{j.serviceAccount(role)}
		if err := errors.Join(account.Check(ctx), account.Delete(ctx, true, func(Step) {})); err != nil {
			return err
		}
		// Nothing keeps this token. The account is missing if an earlier rotation has stopped halfway.
		if _, err := j.requestToken(ctx, role, tokenLifetime(r.accounts[i].onHost)); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}

// acceptedAfterDeletion is longer than the 10 s for which kube-apiserver remembers that a token was good.
const acceptedAfterDeletion = 12 * time.Second

func (r *Rotation) runRenewed(ctx context.Context) error {
	err := r.deleteAccounts(ctx)
	for i := 0; err == nil && i < len(roles); i++ {
		err = r.remakeAccount(ctx, roles[i], r.accounts[i])
	}
	if err != nil {
		return fmt.Errorf("the host may have no token that works, so run this again: %w", err)
	}
	return nil
}

// deleteAccounts returns once no token of either is accepted. Before that, a stolen one could request a token of the
// account's successor, since the right to do so goes by name.
func (r *Rotation) deleteAccounts(ctx context.Context) error {
	for _, role := range roles {
		step := r.join.serviceAccount(role)
		if err := (Plan{step}).Delete(ctx, false, func(Step) {}); err != nil {
			return err
		}
		if left, err := step.client().Get(ctx, step.Object.GetName(), metav1.GetOptions{}); err == nil {
			return fmt.Errorf("%s is still there, with the finalizers %q, and its tokens end only when it goes", step, left.GetFinalizers())
		} else if !apierrors.IsNotFound(err) {
			return fmt.Errorf("%s: %w", step, err)
		}
	}
	member.Pause(ctx, acceptedAfterDeletion, nil)
	return ctx.Err()
}

func (r *Rotation) remakeAccount(ctx context.Context, role string, account *rotated) error {
	j := r.join
	if _, err := j.serviceAccount(role).apply(ctx); err != nil {
		return err
	}
	token, err := j.requestToken(ctx, role, tokenLifetime(account.onHost))
	if err != nil {
		return err
	}
	if err := wait.PollUntilContextTimeout(ctx, pollInterval, r.Timeout, true, func(ctx context.Context) (bool, error) {
		isAccepted, err := j.accepts(ctx, role, token)
		if apierrors.IsForbidden(err) { // a join does without this check too
			return true, nil
		}
		return isAccepted, err
	}); err != nil {
		return fmt.Errorf("%s does not accept the new token: %w", j.Member.Name, err)
	}
	// The server writes this Secret too.
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		secret, err := r.hostSecrets(account).Get(ctx, account.onHost.Name, metav1.GetOptions{})
		if err == nil {
			_, err = r.hostSecrets(account).Update(ctx, withToken(secret, []byte(token)), metav1.UpdateOptions{FieldManager: fieldManager})
		}
		return err
	})
}

func withToken(secret *corev1.Secret, token []byte) *corev1.Secret {
	if secret.Data == nil {
		secret.Data = map[string][]byte{}
	}
	secret.Data[fleetv1alpha1.SecretKeyToken] = token
	return secret
}
