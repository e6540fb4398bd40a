package chart

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"fleetlens.io/fleetlens/internal/addon/podplugin"
	"fleetlens.io/fleetlens/internal/server/servingcert"
	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

func TestReplicasAgreeOnTheCertificateThatTheyIssue(t *testing.T) {
	t.Parallel()
	ctx, namespace := t.Context(), harness.UniqueName(t)
	harness.Must(t, fleet.Host.CreateNamespace(ctx, namespace))
	secrets := fleet.Host.Client.CoreV1().Secrets(namespace)
	_, err := secrets.Create(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "serving"}}, metav1.CreateOptions{})
	harness.Must(t, err)
	keepers := make([]*servingcert.Keeper, 3)
	start := func(i int) (err error) {
		keepers[i], err = servingcert.New(ctx, fleet.Host.Config, namespace, "serving", "fleetlens")
		return err
	}
	agree := func(ctx context.Context) error {
		secret, err := secrets.Get(ctx, "serving", metav1.GetOptions{})
		for i, keeper := range keepers {
			if cert, _ := keeper.CurrentCertKeyContent(); err == nil && !slices.Equal(cert, secret.Data["tls.crt"]) {
				err = fmt.Errorf("replica %d does not serve what the Secret holds", i)
			}
		}
		return err
	}
	var starting errgroup.Group
	for i := range keepers {
		starting.Go(func() error { return start(i) })
	}
	harness.Must(t, errors.Join(starting.Wait(), agree(ctx)))

	_, err = secrets.Update(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "serving"}}, metav1.UpdateOptions{})
	harness.Must(t, errors.Join(err, start(0)))
	if agree(ctx) == nil {
		t.Fatal("emptying the Secret has not replaced the certificate")
	}
	var following sync.WaitGroup
	t.Cleanup(following.Wait)
	for _, keeper := range keepers[1:] {
		following.Go(func() { keeper.Follow(ctx) })
	}
	harness.Eventually(t, agree)
}

// allowWebhook gives the replicas the Secret of the pod plugins' webhook.
func (f *failover) allowWebhook() {
	t, secrets := f.t, fleet.Host.Client.CoreV1().Secrets(harness.Namespace)
	_, err := secrets.Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: podplugin.SecretName}}, metav1.CreateOptions{})
	harness.Must(t, err)
	grant, err := fleet.Host.Grant(t.Context(), rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: harness.Namespace, Name: "fleetlens"},
		harness.Namespace, harness.Rule("update", "", "secrets", podplugin.SecretName))
	harness.Must(t, err)
	t.Cleanup(func() {
		ctx := context.Background()
		harness.Must(t, errors.Join(grant.Revoke(ctx), secrets.Delete(ctx, podplugin.SecretName, metav1.DeleteOptions{})))
	})
}

// startWithWebhook returns a replica, and the URL of a webhook port of its own.
func (f *failover) startWithWebhook(flags []string) (*harness.Replica, string) {
	port, err := fleet.FreePort()
	harness.Must(f.t, err)
	return f.Start(slices.Concat(flags, []string{fmt.Sprintf("--webhook-port=%d", port), "--webhook-url=https://127.0.0.1"})...),
		fmt.Sprintf("https://127.0.0.1:%d", port)
}

// checkWebhook goes by the refusal of a token, since a replica that does not lead knows of none and would say 503.
func (f *failover) checkWebhook(follower string) {
	secret, err := fleet.Host.Client.CoreV1().Secrets(harness.Namespace).Get(f.t.Context(), podplugin.SecretName, metav1.GetOptions{})
	harness.Must(f.t, err)
	member := fixture.Client{Config: &rest.Config{Host: follower, TLSClientConfig: rest.TLSClientConfig{CAData: secret.Data["ca.crt"]}}}
	if reply := member.Send(f.t.Context(), http.MethodPost, "/m1/wrong", "{}"); !strings.Contains(reply.Body, "the token is wrong") {
		f.t.Errorf("the follower's webhook port does not reach the leader: %s", reply)
	}
}
