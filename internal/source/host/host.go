// Package host configures a fleet from the Clusters, ResourceRegistries, Scopes and Secrets on its host, and
// writes back their status and the tokens that it renews.
package host

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	clientdiscovery "k8s.io/client-go/discovery"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"

	"fleetlens.io/fleetlens/internal/config"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/discovery"
	"fleetlens.io/fleetlens/internal/member/provider"
	"fleetlens.io/fleetlens/internal/notify"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	"fleetlens.io/fleetlens/pkg/generated/clientset/versioned"
	"fleetlens.io/fleetlens/pkg/generated/informers/externalversions"
	fleetlisters "fleetlens.io/fleetlens/pkg/generated/listers/fleet/v1alpha1"
)

// Host is the kube-apiserver that the fleet is registered with.
type Host struct {
	namespace string
	agents    Agents
	plugins   provider.Plugins
	client    versioned.Interface
	discovery *clientdiscovery.DiscoveryClient
	informers []toolscache.SharedIndexInformer
	changed   notify.Signal
	index     indexReading

	scopeInformer toolscache.SharedIndexInformer

	clusters   fleetlisters.ClusterLister
	registries fleetlisters.ResourceRegistryLister
	scopes     fleetlisters.ScopeLister
	secrets    corelisters.SecretNamespaceLister

	secretClient corev1client.SecretInterface

	mu sync.Mutex
	// applied has the generation of each object that the fleet was last configured from.
	applied     map[types.UID]int64
	catalog     *discovery.Catalog
	catalogRead time.Time
}

// New returns a host whose members' Secrets are in namespace.
func New(conf *rest.Config, namespace string, agents Agents, plugins provider.Plugins) (*Host, error) {
	conf = rest.CopyConfig(conf)
	conf.QPS, conf.Burst = 50, 200 // a large fleet has many statuses to write at the start
	kube, err := kubernetes.NewForConfig(conf)
	if err != nil {
		return nil, err
	}
	client, err := versioned.NewForConfig(conf)
	if err != nil {
		return nil, err
	}
	custom := externalversions.NewSharedInformerFactory(client, 0).Fleet().V1alpha1()
	secrets := coreinformers.NewSecretInformer(kube, namespace, 0, toolscache.Indexers{})
	scopes := custom.Scopes().Informer()
	h := &Host{
		namespace: namespace, agents: agents, plugins: plugins, client: client, discovery: kube.DiscoveryClient, scopeInformer: scopes,
		clusters: custom.Clusters().Lister(), registries: custom.ResourceRegistries().Lister(), scopes: custom.Scopes().Lister(),
		secrets: corelisters.NewSecretLister(secrets.GetIndexer()).Secrets(namespace), secretClient: kube.CoreV1().Secrets(namespace),
		informers: []toolscache.SharedIndexInformer{
			custom.Clusters().Informer(), custom.ResourceRegistries().Informer(), scopes, secrets,
		},
	}
	for _, informer := range h.informers {
		if _, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
			AddFunc: func(any) { h.changed.Notify() }, DeleteFunc: func(any) { h.changed.Notify() }, UpdateFunc: h.updated,
		}); err != nil {
			return nil, err
		}
	}
	return h, nil
}

// updated ignores changes of status, most of which are this server's own. Secrets have no generation.
func (h *Host) updated(before, after any) {
	a, b := before.(metav1.Object), after.(metav1.Object)
	if b.GetGeneration() == 0 || a.GetGeneration() != b.GetGeneration() || a.GetUID() != b.GetUID() || !maps.Equal(a.GetLabels(), b.GetLabels()) {
		h.changed.Notify()
	}
}

// Configurable is a fleet, or a worker that indexes one.
type Configurable interface {
	Configure(context.Context, config.Fleet)
}

// IgnoreScopes spares the right to read Scopes. It must come before Configure.
func (h *Host) IgnoreScopes() {
	h.informers = slices.DeleteFunc(h.informers, func(i toolscache.SharedIndexInformer) bool { return i == h.scopeInformer })
}

// Configure keeps a fleet configured until ctx ends. While the host is away, the fleet stays as it was.
func (h *Host) Configure(ctx context.Context, f Configurable) {
	var running sync.WaitGroup
	defer running.Wait()
	for _, informer := range h.informers {
		running.Go(func() { informer.RunWithContext(ctx) })
	}
	for _, informer := range h.informers {
		if !toolscache.WaitForCacheSync(ctx.Done(), informer.HasSynced) {
			return
		}
	}
	for ctx.Err() == nil {
		changed := h.changed.Changed()
		conf, generations := h.config()
		f.Configure(ctx, conf)
		h.mu.Lock()
		h.applied = generations
		h.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// config leaves out a registry or a Scope that is not valid. Its status says why.
func (h *Host) config() (config.Fleet, map[types.UID]int64) {
	conf := config.Fleet{Store: h.store()}
	generations, withAgents := map[types.UID]int64{}, map[string]types.UID{}
	for _, cluster := range all(h.clusters.List) {
		generations[cluster.UID] = cluster.Generation
		if cluster.Spec.Connection == fleetv1alpha1.ConnectionAgent {
			conf.Members, withAgents[cluster.Name] = append(conf.Members, agentSpec(cluster, h.agents)), cluster.UID
		} else {
			conf.Members = append(conf.Members, memberSpec(cluster, h.namespace, h.secrets.Get, h.plugins))
		}
	}
	h.agents.Expect(withAgents)
	for _, r := range all(h.registries.List) {
		generations[r.UID] = r.Generation
		if targets, err := member.NewSelector(r.Spec.TargetCluster); err == nil && h.storeProblem(r) == nil {
			conf.Rules = append(conf.Rules, config.Rule{Targets: targets, Selectors: r.Spec.ResourceSelectors, Indexed: r.Spec.BackendStore != nil})
		}
	}
	for _, scope := range all(h.scopes.List) {
		generations[scope.UID] = scope.Generation
		if targets, err := member.NewSelector(scope.Spec.TargetCluster); err == nil {
			conf.Scopes = append(conf.Scopes, config.Scope{
				Name: scope.Name, Targets: targets, QualifiedNames: scope.Spec.QualifiedNames, ReadOnly: scope.Spec.ReadOnly,
			})
		}
	}
	return conf, generations
}

func all[T any](list func(labels.Selector) ([]T, error)) []T {
	objects, _ := list(labels.Everything()) // a lister fails only for objects without metadata
	return objects
}

// Catalog returns the host's APIs, at most a minute old.
func (h *Host) Catalog(ctx context.Context) (*discovery.Catalog, error) {
	h.mu.Lock()
	known, read := h.catalog, h.catalogRead
	h.mu.Unlock()
	if time.Since(read) < time.Minute {
		return known, nil
	}
	catalog, _, err := discovery.Fetch(ctx, h.discovery, known)
	if err != nil {
		return nil, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.catalog, h.catalogRead = catalog, time.Now()
	return catalog, nil
}
