package main

import (
	"context"
	"fmt"
	"log"
	"os/exec"
	"path/filepath"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"fleetlens.io/fleetlens/test/harness"
)

const (
	karmadaSearch   = "karmada-search"
	karmadaClusters = "karmada-aggregated-apiserver"
)

func (b *bench) findKarmada() (err error) {
	if b.karmadaDir == "" {
		return nil
	}
	if b.karmadaDir, err = filepath.Abs(b.karmadaDir); err != nil {
		return err
	}
	for _, name := range []string{karmadaSearch, karmadaClusters} {
		if _, err := exec.LookPath(filepath.Join(b.karmadaDir, name)); err != nil {
			return fmt.Errorf("-karmada: %w", err)
		}
	}
	return nil
}

// karmada is karmada-search in its smallest form, caching the pods of a site's members.
type karmada struct {
	site   *site
	search *harness.Extension
	server *client
	// synced is what its latest sync cost, or nil before the first.
	synced *usage
}

func newKarmada(ctx context.Context, s *site, dir string) (*karmada, error) {
	log.Print("starting ", karmadaClusters)
	host := s.fleet.Host
	clusters, err := host.NewExtension(filepath.Join(dir, karmadaClusters), "cluster.karmada.io")
	if err != nil {
		return nil, err
	}
	if err := clusters.Start(ctx); err != nil {
		return nil, err
	}
	for _, m := range s.fleet.Members {
		if err := joinKarmada(ctx, host, m); err != nil {
			return nil, err
		}
	}
	if _, err := host.Grant(ctx, harness.GroupSubject(readers), "", harness.Rule("*", "search.karmada.io", "proxying/proxy")); err != nil {
		return nil, err
	}
	k := &karmada{site: s}
	if k.search, err = host.NewExtension(filepath.Join(dir, karmadaSearch), "search.karmada.io", "--disable-search"); err != nil {
		return nil, err
	}
	config := host.ConfigAs("bench", readers)
	config.Host = k.search.URL + "/apis/search.karmada.io/v1alpha1/proxying/karmada/proxy"
	k.server, err = newClient(config)
	return k, err
}

// joinKarmada writes a Cluster with the status that Karmada's controllers would give it.
func joinKarmada(ctx context.Context, host *harness.Host, m *harness.Member) error {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(24 * 3600))}}
	token, err := m.Client.CoreV1().ServiceAccounts(harness.Namespace).CreateToken(ctx, "reader", request, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: m.Name + "-karmada"},
		Data:       map[string][]byte{"caBundle": m.CA.Bundle, "token": []byte(token.Status.Token)},
	}
	if _, err := host.Client.CoreV1().Secrets(harness.Namespace).Create(ctx, secret, metav1.CreateOptions{}); err != nil {
		return err
	}
	const clusters = "/apis/cluster.karmada.io/v1alpha1/clusters"
	err = create(ctx, host, clusters, fmt.Sprintf(`{"apiVersion":"cluster.karmada.io/v1alpha1","kind":"Cluster","metadata":{"name":%q},
		"spec":{"syncMode":"Push","apiEndpoint":%q,"secretRef":{"namespace":%q,"name":%q}}}`, m.Name, m.Config.Host, harness.Namespace, secret.Name))
	if err != nil {
		return err
	}
	status := fmt.Appendf(nil, `{"status":{"apiEnablements":[{"groupVersion":"v1","resources":[{"name":"pods","kind":"Pod"}]}],
		"conditions":[{"type":"Ready","status":"True","reason":"ClusterReady","message":"","lastTransitionTime":%q}]}}`, time.Now().Format(time.RFC3339))
	return host.Client.Discovery().RESTClient().Patch(types.MergePatchType).AbsPath(clusters, m.Name, "status").Body(status).Do(ctx).Error()
}

func create(ctx context.Context, host *harness.Host, path, object string) error {
	return host.Client.Discovery().RESTClient().Post().AbsPath(path).SetHeader("Content-Type", acceptJSON).Body([]byte(object)).Do(ctx).Error()
}

// sync starts karmada-search, unless it is running.
func (k *karmada) sync(ctx context.Context) (err error) {
	if k.synced == nil {
		_, err = k.syncAnew(ctx)
	}
	return err
}

func (k *karmada) syncAnew(ctx context.Context) (usage, error) {
	log.Print("syncing ", karmadaSearch)
	k.search.Kill()
	k.server.close()
	if err := k.search.Start(ctx); err != nil {
		return usage{}, err
	}
	if k.synced == nil {
		err := create(ctx, k.site.fleet.Host, "/apis/search.karmada.io/v1alpha1/resourceregistries",
			`{"apiVersion":"search.karmada.io/v1alpha1","kind":"ResourceRegistry","metadata":{"name":"pods"},
			"spec":{"targetCluster":{},"resourceSelectors":[{"apiVersion":"v1","kind":"Pod"}]}}`)
		if err != nil {
			return usage{}, err
		}
	}
	// A member's cache answers only once it is whole. The pause keeps the asking out of the CPU time.
	byLabel := selections()[0]
	ask := byLabel.cached().of(ctx, byLabel.answer(k.site.shape), k.server)
	err := harness.Wait(ctx, 5*time.Minute, func(ctx context.Context) error {
		_, err := ask()
		if err != nil {
			_ = pause(ctx, 500*time.Millisecond)
		}
		return err
	})
	if err != nil {
		return usage{}, err
	}
	cost, err := syncCost(ctx, process(k.search.PID()), k.site.settle)
	k.synced = &cost
	return cost, err
}
