package signin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/pager"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"
)

const (
	secretType  = "fleetlens.io/session"
	dataKey     = "session"
	personLabel = "fleetlens.io/person"
	// These annotations are for administrators and the sweep, which cannot open a session.
	nameAnnotation   = "fleetlens.io/person-name"
	expiryAnnotation = "fleetlens.io/expires"

	maxSessions          = 5000
	maxSessionsPerPerson = 10
	sweepInterval        = 10 * time.Minute
	// hostTimeout bounds each request for a Secret.
	hostTimeout = 5 * time.Second
)

// store keeps each session in a Secret, so that replicas share it and a restart loses nothing.
type store struct {
	secrets corev1client.SecretInterface
	keys    keys
}

// record is a session as it was read.
type record struct {
	session
	cookie, resourceVersion string
}

func secretName(cookie string) string { return "session-" + digest(cookie) }

func (s *store) secretOf(r *record) (*corev1.Secret, error) {
	sealed, err := s.keys.seal("session", r.cookie, r.session)
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Name: secretName(r.cookie), ResourceVersion: r.resourceVersion, Labels: map[string]string{personLabel: r.ID},
			Annotations: map[string]string{nameAnnotation: r.Name, expiryAnnotation: r.expiry().UTC().Format(time.RFC3339Nano)},
		},
		Type: secretType, Data: map[string][]byte{dataKey: sealed},
	}, err
}

// failure words an error of the host. A Secret that is not there is a session that has ended.
func failure(err error) error {
	switch {
	case err == nil:
		return nil
	case apierrors.IsNotFound(err):
		return ErrSignedOut
	}
	return fmt.Errorf("the host, which keeps the sessions, failed: %w", err)
}

// check tries a session's creation without making one. Only a refusal fails it, since an outage passes.
func (s *store) check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, hostTimeout)
	defer cancel()
	trial := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{GenerateName: "session-"}, Type: secretType}
	_, err := s.secrets.Create(ctx, trial, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) || apierrors.IsNotFound(err) {
		return fmt.Errorf("the host would not keep a session in --session-namespace: %w", err)
	} else if err != nil {
		klog.FromContext(ctx).Error(err, "The host does not answer yet")
	}
	return nil
}

func (s *store) get(ctx context.Context, cookie string) (*record, error) {
	if !s.keys.isSigned(cookie) {
		return nil, ErrSignedOut
	}
	ctx, cancel := context.WithTimeout(ctx, hostTimeout)
	defer cancel()
	r := &record{cookie: cookie}
	secret, err := s.secrets.Get(ctx, secretName(r.cookie), metav1.GetOptions{})
	if err != nil {
		return nil, failure(err)
	}
	if s.keys.open("session", cookie, secret.Data[dataKey], &r.session) != nil {
		return nil, ErrSignedOut
	}
	r.resourceVersion = secret.ResourceVersion
	return r, nil
}

// create stores a new session, and returns its cookie.
func (s *store) create(ctx context.Context, made session) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*hostTimeout)
	defer cancel()
	r := &record{session: made, cookie: s.keys.newCookie()}
	secret, err := s.secretOf(r)
	if err == nil {
		err = s.makeRoom(ctx, made.ID)
	}
	if err == nil {
		_, err = s.secrets.Create(ctx, secret, metav1.CreateOptions{})
	}
	if err != nil {
		return "", fmt.Errorf("your session cannot be stored: %w", err)
	}
	return r.cookie, nil
}

// makeRoom ends those of a person's sessions that are nearest their end, and fails if others have taken all the room.
func (s *store) makeRoom(ctx context.Context, person string) error {
	own, err := s.secrets.List(ctx, metav1.ListOptions{LabelSelector: personLabel + "=" + person})
	if err != nil {
		return err
	}
	slices.SortFunc(own.Items, func(a, b corev1.Secret) int { return expiryOf(&a).Compare(expiryOf(&b)) })
	for _, oldest := range own.Items[:max(0, len(own.Items)+1-maxSessionsPerPerson)] {
		if err := s.remove(ctx, oldest.Name); err != nil {
			return err
		}
	}
	// The host counts what follows a page only for a list with no selector.
	all, err := s.secrets.List(ctx, metav1.ListOptions{Limit: 1})
	if err == nil && len(all.Items)+int(ptr.Deref(all.RemainingItemCount, 0)) >= maxSessions {
		return fmt.Errorf("the dashboard has %d sessions, which is its limit", maxSessions)
	}
	return err
}

// replace writes a record back, and fails with a conflict if it has changed since it was read.
func (s *store) replace(ctx context.Context, r *record) error {
	ctx, cancel := context.WithTimeout(ctx, hostTimeout)
	defer cancel()
	secret, err := s.secretOf(r)
	if err != nil {
		return err
	}
	_, err = s.secrets.Update(ctx, secret, metav1.UpdateOptions{})
	return failure(err)
}

// save writes a record whatever its version, and tries for a while, since it may have the only refresh token that
// works. A patch cannot bring back a session that has been signed out.
func (s *store) save(ctx context.Context, r *record) error {
	secret, err := s.secretOf(r)
	if err != nil {
		return err
	}
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"annotations": secret.Annotations}, "data": secret.Data})
	if err != nil {
		return err
	}
	_ = wait.PollUntilContextTimeout(ctx, time.Second, saveTimeout, true, func(ctx context.Context) (bool, error) {
		_, err = s.secrets.Patch(ctx, secret.Name, types.MergePatchType, patch, metav1.PatchOptions{})
		return err == nil || apierrors.IsNotFound(err), nil
	})
	return failure(err)
}

func (s *store) remove(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, hostTimeout)
	defer cancel()
	if err := failure(s.secrets.Delete(ctx, name, metav1.DeleteOptions{})); !errors.Is(err, ErrSignedOut) {
		return err
	}
	return nil
}

// expiryOf returns the zero time for a Secret that does not say, which is then swept.
func expiryOf(secret *corev1.Secret) time.Time {
	expiry, _ := time.Parse(time.RFC3339, secret.Annotations[expiryAnnotation])
	return expiry
}

func (s *store) sweep(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, sweepInterval)
	defer cancel()
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return s.secrets.List(ctx, options)
	})
	return pages.EachListItem(ctx, metav1.ListOptions{LabelSelector: personLabel}, func(object runtime.Object) error {
		if secret := object.(*corev1.Secret); secret.Type == secretType && time.Now().After(expiryOf(secret)) {
			return s.remove(ctx, secret.Name)
		}
		return nil
	})
}
