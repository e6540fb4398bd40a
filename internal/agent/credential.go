package agent

import (
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"fleetlens.io/fleetlens/internal/member/satoken"
)

// credential is the agent's token for the host. It is kept in a Secret of the member, which all its agents share.
type credential struct {
	host     *rest.Config
	secrets  corev1client.SecretInterface
	name     string
	lifetime time.Duration

	mu sync.Mutex
	// known is the Secret as it was last read, with a renewal that it lacks put back. isSaved says that it lacks none.
	known   *corev1.Secret
	isSaved bool
}

// read falls back on what it last read, so that the host can be told of an API server that is down.
func (c *credential) read(ctx context.Context) (*corev1.Secret, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	secret, err := c.secrets.Get(ctx, c.name, metav1.GetOptions{})
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case err != nil && (c.known == nil || apierrors.IsNotFound(err)):
		return nil, fmt.Errorf("reading the token for the host: %w", err)
	case err != nil:
		return c.known, nil
	}
	c.isSaved = true
	// The Secret may have been written anew, or have missed renewals while the member's API server was down.
	if c.known != nil && satoken.Given(c.known) == satoken.Given(secret) && renewedAt(c.known).After(renewedAt(secret)) {
		token, _ := satoken.Current(c.known)
		secret, c.isSaved = satoken.WithRenewal(secret, token), false
	}
	c.known = secret
	return secret, nil
}

// renewedAt is zero for a Secret that has no renewal of its given token.
func renewedAt(secret *corev1.Secret) time.Time {
	if token, isRenewed := satoken.Current(secret); isRenewed {
		claims, _ := satoken.Parse(token) // one that cannot be read counts as none
		return claims.Issued
	}
	return time.Time{}
}

// hostConfig returns how to reach the host with a Secret's token.
func (c *credential) hostConfig(secret *corev1.Secret) (*rest.Config, satoken.Claims, error) {
	config := rest.CopyConfig(c.host)
	config.BearerToken, _ = satoken.Current(secret)
	claims, err := satoken.Parse(config.BearerToken)
	if err != nil {
		return nil, claims, fmt.Errorf("the key token of Secret %s: %w: was it saved as UTF-16, or base64-encoded twice?", c.name, err)
	}
	return config, claims, nil
}

// renew replaces a token that is due. It also replaces one that was just given, which shows at once that renewal works.
func (c *credential) renew(ctx context.Context, now time.Time) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	secret, err := c.read(ctx)
	if err != nil {
		return err
	}
	config, claims, err := c.hostConfig(secret)
	if err != nil {
		return err
	}
	if _, isRenewed := satoken.Current(secret); !isRenewed || claims.IsDue(now) {
		host, err := corev1client.NewForConfig(config)
		if err != nil {
			return err
		}
		token, err := satoken.Request(ctx, host, claims.Namespace, claims.Account, c.lifetime)
		if err != nil {
			return err
		}
		secret = satoken.WithRenewal(secret, token)
		c.mu.Lock()
		c.known, c.isSaved = secret, false
		c.mu.Unlock()
	}
	return c.save(ctx, secret)
}

func (c *credential) save(ctx context.Context, secret *corev1.Secret) error {
	c.mu.Lock()
	isSaved := c.isSaved
	c.mu.Unlock()
	if isSaved {
		return nil
	}
	if _, err := c.secrets.Update(ctx, secret, metav1.UpdateOptions{}); apierrors.IsConflict(err) {
		return nil // most likely another agent was first, and the next round will tell
	} else if err != nil {
		return fmt.Errorf("saving the renewed token: %w", err)
	}
	token, _ := satoken.Current(secret)
	claims, _ := satoken.Parse(token) // it is only for the log
	klog.FromContext(ctx).Info("Renewed the token for the host", "expires", claims.Expires)
	return nil
}
