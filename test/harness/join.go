package harness

import (
	"context"
	"errors"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

const (
	readerAccount       = "reader"
	impersonatorAccount = "impersonator"
)

// The names under which the server's credentials appear in a member's audit log.
const (
	ReaderUser       = "system:serviceaccount:" + Namespace + ":" + readerAccount
	ImpersonatorUser = "system:serviceaccount:" + Namespace + ":" + impersonatorAccount
)

// credentials are tokens that hold for as long as the member has the Secret named anchor.
type credentials struct {
	anchor, reader, impersonator string
}

func (m *Member) createAccounts(ctx context.Context) error {
	if _, err := m.createAccount(ctx, readerAccount, Rule("list,watch", "*", "*")); err != nil {
		return err
	}
	if _, err := m.createAccount(ctx, impersonatorAccount, Rule("impersonate", "", "users,groups")); err != nil {
		return err
	}
	return m.issueCredentials(ctx)
}

func (m *Member) issueCredentials(ctx context.Context) error {
	anchor := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{GenerateName: "tokens-"}}
	anchor, err := m.Client.CoreV1().Secrets(Namespace).Create(ctx, anchor, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	bound := &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Secret", Name: anchor.Name}
	reader, readerErr := m.token(ctx, readerAccount, bound)
	impersonator, impersonatorErr := m.token(ctx, impersonatorAccount, bound)
	m.credentials = credentials{anchor: anchor.Name, reader: reader, impersonator: impersonator}
	return errors.Join(readerErr, impersonatorErr)
}

// ImpersonatorConfig reaches the member through its relay with the credentials that the server impersonates with.
func (m *Member) ImpersonatorConfig() *rest.Config {
	m.joinMu.Lock()
	defer m.joinMu.Unlock()
	return &rest.Config{Host: m.Relay.URL(), BearerToken: m.credentials.impersonator, TLSClientConfig: rest.TLSClientConfig{CAData: m.CA.Bundle}}
}

// Registration is what Join writes to the host.
type Registration struct {
	Cluster              *fleetv1alpha1.Cluster
	Reader, Impersonator *corev1.Secret
}

// JoinOption changes a registration before it is written.
type JoinOption func(*Registration)

// Via points the Cluster and its Secrets at another URL, such as a Gateway's.
func Via(url string) JoinOption {
	return func(r *Registration) {
		r.Cluster.Spec.APIEndpoint = url
		r.Reader.Data[fleetv1alpha1.SecretKeyServer] = []byte(url)
		r.Impersonator.Data[fleetv1alpha1.SecretKeyServer] = []byte(url)
	}
}

// As gives the Cluster and its Secrets another name than the member's.
func As(name string) JoinOption {
	return func(r *Registration) {
		r.Cluster.Name = name
		r.Reader.Name, r.Impersonator.Name = secretNames(name)
		r.Cluster.Spec.SecretRef = fleetv1alpha1.SecretReference{Namespace: Namespace, Name: r.Reader.Name}
		r.Cluster.Spec.ImpersonatorSecretRef = fleetv1alpha1.SecretReference{Namespace: Namespace, Name: r.Impersonator.Name}
	}
}

// WithLabels sets the Cluster's labels.
func WithLabels(labels map[string]string) JoinOption {
	return func(r *Registration) { r.Cluster.Labels = labels }
}

// WithSpec changes the Cluster's spec.
func WithSpec(edit func(*fleetv1alpha1.ClusterSpec)) JoinOption {
	return func(r *Registration) { edit(&r.Cluster.Spec) }
}

// WithSecretKey sets a key in both Secrets.
func WithSecretKey(key string, value []byte) JoinOption {
	return func(r *Registration) { r.Reader.Data[key], r.Impersonator.Data[key] = value, value }
}

func secretNames(cluster string) (reader, impersonator string) {
	return cluster, cluster + "-imp"
}

// Join writes the member's Secrets and Cluster to the host, over any that are there. So a plain Join undoes the
// options of an earlier one. It does not wait for the server: see Fleet.WaitSynced.
func (m *Member) Join(ctx context.Context, options ...JoinOption) error {
	m.joinMu.Lock()
	defer m.joinMu.Unlock()
	secret := func(token string) *corev1.Secret {
		return &corev1.Secret{Data: map[string][]byte{
			fleetv1alpha1.SecretKeyCABundle: m.CA.Bundle,
			fleetv1alpha1.SecretKeyToken:    []byte(token),
		}}
	}
	r := &Registration{Cluster: &fleetv1alpha1.Cluster{}, Reader: secret(m.credentials.reader), Impersonator: secret(m.credentials.impersonator)}
	for _, option := range append([]JoinOption{As(m.Name), Via(m.Relay.URL())}, options...) {
		option(r)
	}

	host := m.fleet.Host
	for _, secret := range []*corev1.Secret{r.Reader, r.Impersonator} {
		if err := put(ctx, host.Client.CoreV1().Secrets(Namespace), secret); err != nil {
			return err
		}
	}
	return put(ctx, host.Fleetlens.FleetV1alpha1().Clusters(), r.Cluster)
}

// Leave deletes the member's Cluster and Secrets from the host.
func (m *Member) Leave(ctx context.Context) error {
	return m.fleet.Host.RemoveCluster(ctx, m.Name)
}

// RemoveCluster deletes what Join wrote under a name, if it is there.
func (h *Host) RemoveCluster(ctx context.Context, name string) error {
	reader, impersonator := secretNames(name)
	for _, err := range []error{
		h.Fleetlens.FleetV1alpha1().Clusters().Delete(ctx, name, metav1.DeleteOptions{}),
		h.Client.CoreV1().Secrets(Namespace).Delete(ctx, reader, metav1.DeleteOptions{}),
		h.Client.CoreV1().Secrets(Namespace).Delete(ctx, impersonator, metav1.DeleteOptions{}),
	} {
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}

// RotateTokens joins with new tokens, then revokes the old ones. The member remembers a good token for ten seconds.
func (m *Member) RotateTokens(ctx context.Context, options ...JoinOption) error {
	m.joinMu.Lock()
	old := m.credentials.anchor
	err := m.issueCredentials(ctx)
	m.joinMu.Unlock()
	if err != nil {
		return err
	}
	if err := m.Join(ctx, options...); err != nil {
		return err
	}
	return m.Client.CoreV1().Secrets(Namespace).Delete(ctx, old, metav1.DeleteOptions{})
}

type objectClient[T metav1.Object] interface {
	Get(context.Context, string, metav1.GetOptions) (T, error)
	Create(context.Context, T, metav1.CreateOptions) (T, error)
	Update(context.Context, T, metav1.UpdateOptions) (T, error)
}

// put creates an object or replaces it.
func put[T metav1.Object](ctx context.Context, client objectClient[T], object T) error {
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		current, err := client.Get(ctx, object.GetName(), metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err):
			object.SetResourceVersion("")
			_, err = client.Create(ctx, object, metav1.CreateOptions{})
		case err == nil:
			object.SetResourceVersion(current.GetResourceVersion())
			_, err = client.Update(ctx, object, metav1.UpdateOptions{})
		}
		return err
	})
}
