// Package servingcert issues and renews the server's certificate. It keeps it in one Secret of the host, and
// publishes it in the APIService, so that the aggregator can verify it.
package servingcert

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/client-go/dynamic"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"
	"k8s.io/klog/v2"

	"fleetlens.io/fleetlens/internal/api/apiservice"
)

const (
	checkInterval = 10 * time.Second
	retryInterval = 2 * time.Second
	checkTimeout  = 30 * time.Second
)

// Keeper provides a server with its certificate.
type Keeper struct {
	// AlsoPublish, if set before Run, is given the bundle at each check, for whatever else must trust the server.
	AlsoPublish func(ctx context.Context, bundle []byte) error

	secrets            coreclient.SecretInterface
	apiServices        dynamic.ResourceInterface
	secret, serverName string

	// reading is held from reading the Secret to serving what it had, so that an older reading never wins.
	reading sync.Mutex
	running atomic.Bool

	mu        sync.Mutex
	serving   pair
	listeners []dynamiccertificates.Listener
}

// New returns a keeper that has a certificate for a Service. The Secret must exist, and may be empty.
func New(ctx context.Context, host *rest.Config, namespace, secret, service string) (*Keeper, error) {
	core, err := coreclient.NewForConfig(host)
	if err != nil {
		return nil, err
	}
	client, err := dynamic.NewForConfig(host)
	if err != nil {
		return nil, err
	}
	k := &Keeper{
		secrets: core.Secrets(namespace), apiServices: client.Resource(apiservice.Resource),
		secret: secret, serverName: service + "." + namespace + ".svc",
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	_, err = k.renew(ctx)
	return k, err
}

// Run keeps the certificate and the APIService current until ctx ends. The APIService may come later. Of the
// processes that share the Secret, only the one that answers the aggregator should run it: another could publish a
// replacement before that one serves it.
func (k *Keeper) Run(ctx context.Context) {
	k.running.Store(true)
	defer k.running.Store(false)
	for ctx.Err() == nil {
		delay := checkInterval
		if err := k.check(ctx); err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Cannot keep the serving certificate current")
			delay = retryInterval
		}
		select {
		case <-time.After(delay):
		case <-ctx.Done():
		}
	}
}

// Follow serves what the Secret holds until ctx ends, and writes nothing. It stands back while Run runs.
func (k *Keeper) Follow(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if k.running.Load() {
			return
		}
		reading, cancel := context.WithTimeout(ctx, checkTimeout)
		defer cancel()
		k.reading.Lock()
		defer k.reading.Unlock()
		secret, err := k.secrets.Get(reading, k.secret, metav1.GetOptions{})
		if err != nil {
			klog.FromContext(ctx).V(1).Info("Cannot read the serving certificate", "cause", err)
		} else if p := readSeries(secret.Data, k.serverName).serving(time.Now()); p.leaf != nil {
			k.serve(p)
		}
	}, checkInterval)
}

func (k *Keeper) check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	bundle, err := k.renew(ctx)
	if err != nil {
		return err
	}
	err = k.publish(ctx, bundle)
	if k.AlsoPublish != nil {
		err = errors.Join(err, k.AlsoPublish(ctx, bundle))
	}
	return err
}

// renew brings the Secret and what is served up to date, and returns what the aggregator must trust.
func (k *Keeper) renew(ctx context.Context) (bundle []byte, err error) {
	k.reading.Lock()
	defer k.reading.Unlock()
	var s series
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		secret, err := k.secrets.Get(ctx, k.secret, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if s, err = readSeries(secret.Data, k.serverName).renewed(lifetime, k.serverName, time.Now()); err != nil {
			return err
		}
		if data := s.data(); !maps.EqualFunc(data, secret.Data, slices.Equal) {
			secret.Data = data
			_, err = k.secrets.Update(ctx, secret, metav1.UpdateOptions{})
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("keeping the serving certificate in Secret %s: %w", k.secret, err)
	}
	k.serve(s.serving(time.Now()))
	return s.bundle(), nil
}

func (k *Keeper) publish(ctx context.Context, bundle []byte) error {
	current, err := k.apiServices.Get(ctx, apiservice.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	encoded := base64.StdEncoding.EncodeToString(bundle)
	if published, _, _ := unstructured.NestedString(current.Object, "spec", "caBundle"); published == encoded {
		return nil
	}
	patch := fmt.Appendf(nil, `{"spec":{"caBundle":%q,"insecureSkipTLSVerify":null}}`, encoded)
	_, err = k.apiServices.Patch(ctx, apiservice.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}

func (k *Keeper) serve(p pair) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !slices.Equal(p.cert, k.serving.cert) {
		k.serving = p
		for _, listener := range k.listeners {
			listener.Enqueue()
		}
	}
}

// Name names the certificate in logs.
func (k *Keeper) Name() string { return "secret::" + k.secret }

// CurrentCertKeyContent returns the certificate to serve, and its key.
func (k *Keeper) CurrentCertKeyContent() (cert, key []byte) {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.serving.cert, k.serving.key
}

// AddListener tells a listener of each change of certificate.
func (k *Keeper) AddListener(listener dynamiccertificates.Listener) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.listeners = append(k.listeners, listener)
}
