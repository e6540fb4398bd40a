//go:build !race

package volume

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"testing"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

func TestListsOfLargeSecretsTakeLittleMemory(t *testing.T) {
	const secrets, size, clients = 200, 1_000_000, 5
	ctx, namespace := t.Context(), fleet.NewNamespace(t)
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // so that it does not compress
	for i := range secrets {
		in, name := fleet.Members[i%len(fleet.Members)].Client.CoreV1().Secrets(namespace), strconv.Itoa(i)
		_, err := in.Create(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string][]byte{"data": data}}, metav1.CreateOptions{})
		harness.Must(t, err)
		t.Cleanup(func() { harness.Must(t, in.Delete(context.Background(), name, metav1.DeleteOptions{})) })
	}
	client, path := fixture.Client{Config: admin.DirectConfig("all")}, "/api/v1/namespaces/"+namespace+"/secrets"
	empty := fixture.LiveMiB(t)
	fixture.SelectKind(t, fleetv1alpha1.ResourceSelector{APIVersion: "v1", Kind: "Secret", Namespace: namespace})
	client.Get(t, path+"?limit=1").Want(t, http.StatusOK)
	cached := fixture.LiveMiB(t)

	// Each client stops part of the way in. A server that built its replies first would now hold all five.
	lists := make([]io.Reader, clients)
	for i := range lists {
		resp, err := client.Open(ctx, http.MethodGet, path, nil, "Accept-Encoding", "identity")
		harness.Must(t, err)
		defer resp.Body.Close()
		_, err = io.CopyN(io.Discard, resp.Body, size)
		harness.Must(t, err)
		lists[i] = resp.Body
	}
	listing := fixture.LiveMiB(t)
	var group errgroup.Group
	for _, list := range lists {
		group.Go(func() error {
			rest, err := io.Copy(io.Discard, list)
			if err == nil && size+rest < secrets*size*4/3 {
				err = fmt.Errorf("a list has only %d bytes", size+rest)
			}
			return err
		})
	}
	harness.Must(t, group.Wait())

	const stored = float64(secrets*size) / (1 << 20)
	t.Logf("%.0f MiB of Secrets take %.0f MiB in the cache, and %d lists %.0f MiB more", stored, cached-empty, clients, listing-cached)
	if cached-empty > 1.5*stored || listing-cached > stored/4 {
		t.Error("that is too much")
	}
}
