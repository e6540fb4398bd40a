package podplugin

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/retry"
	"k8s.io/klog/v2"

	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/server/servingcert"
)

// SecretName is the Secret, in the server's namespace, that has the webhook's URL, certificates and token key.
const SecretName = "fleetlens-webhook"

const (
	keyURL      = "url"
	keyCABundle = "ca.crt"
	keyTokens   = "token.key"
	// keySalt, and then a member's name, is there for each member whose token has been rotated.
	keySalt = "salt."

	minKeyBytes = 32
	// Members have the authority in their registrations, which the server may not write, so it has to last.
	certificateLife = 10 * 365 * 24 * time.Hour
)

// keys is the data of the Secret.
type keys map[string][]byte

// token is the same in every process that has the Secret. With the UID, it is of no use to a later member of that name.
func (k keys) token(member string, uid types.UID) string {
	mac := hmac.New(sha256.New, k[keyTokens])
	_, _ = fmt.Fprintf(mac, "%q%q%q", member, uid, k[keySalt+member]) // a hash never fails
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

// credentials are what the webhook serves with.
type credentials struct {
	keys        keys
	certificate tls.Certificate
	// version is the Secret's.
	version string
}

// RotateToken gives a member a new token. The server refuses the old one as soon as its watch shows the change.
func RotateToken(ctx context.Context, secrets coreclient.SecretInterface, member string) error {
	patch := fmt.Appendf(nil, `{"stringData":{%q:%q}}`, keySalt+member, rand.Text())
	_, err := secrets.Patch(ctx, SecretName, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}

// renew fills in what the Secret lacks, and serves with the result.
func (w *Webhook) renew(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	raced := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	err := retry.OnError(retry.DefaultRetry, raced, func() error {
		secret, err := w.secrets.Get(ctx, SecretName, metav1.GetOptions{})
		missing := apierrors.IsNotFound(err)
		if missing {
			secret = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: SecretName}}
		} else if err != nil {
			return err
		}
		next, err := renewed(secret.Data, w.url, time.Now())
		if err != nil {
			return err
		}
		if !maps.EqualFunc(next.keys, secret.Data, slices.Equal) {
			secret.Data = next.keys
			if missing {
				secret, err = w.secrets.Create(ctx, secret, metav1.CreateOptions{})
			} else {
				secret, err = w.secrets.Update(ctx, secret, metav1.UpdateOptions{})
			}
			if err != nil {
				return err
			}
		}
		next.version = secret.ResourceVersion
		w.credentials.Store(next)
		return nil
	})
	if err != nil {
		return fmt.Errorf("keeping the webhook's keys in Secret %s, which the server must be able to update or else create: %w", SecretName, err)
	}
	return nil
}

func renewed(old keys, address *url.URL, now time.Time) (*credentials, error) {
	next := &credentials{keys: keys{}}
	maps.Copy(next.keys, old)
	next.keys[keyURL] = []byte(address.String())
	if len(old[keyTokens]) < minKeyBytes {
		next.keys[keyTokens] = []byte(rand.Text() + rand.Text())
	}
	var err error
	next.certificate, err = servingcert.Renew(next.keys, address.Hostname(), certificateLife, now)
	return next, err
}

// keepCredentials renews them after each change to the Secret, and every hour. While the host is away they stay.
func (w *Webhook) keepCredentials(ctx context.Context) {
	for ctx.Err() == nil {
		err := w.renew(ctx)
		if err == nil {
			err = w.awaitChange(ctx)
		}
		if err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Cannot keep the webhook's keys current")
			member.Pause(ctx, 2*time.Second, nil)
		}
	}
}

func (w *Webhook) awaitChange(ctx context.Context) error {
	// Without a version, the watch begins with the Secret as it is. The Secret's own may be too old to watch from.
	stream, err := w.secrets.Watch(ctx, metav1.ListOptions{
		FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, SecretName).String(), TimeoutSeconds: new(int64(3600)),
	})
	if err != nil {
		return err
	}
	defer stream.Stop()
	for event := range stream.ResultChan() {
		secret, ok := event.Object.(*corev1.Secret)
		if !ok {
			return apierrors.FromObject(event.Object)
		}
		if secret.ResourceVersion != w.credentials.Load().version {
			return nil
		}
	}
	member.Pause(ctx, time.Second, nil) // it may have been closed at once
	return nil
}
