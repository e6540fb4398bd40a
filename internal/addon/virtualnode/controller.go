// Package virtualnode makes members into Nodes of the host, and does a kubelet's part for the pods that are bound to
// them. It writes Nodes, Leases, Events and pods on the host. In a member it reads as the reader, and writes only as
// a pod's own service account.
package virtualnode

import (
	"context"
	"net/http"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/config"
	"fleetlens.io/fleetlens/internal/ingest"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/access"
	"fleetlens.io/fleetlens/internal/member/discovery"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	"fleetlens.io/fleetlens/pkg/generated/clientset/versioned"
	fleetclient "fleetlens.io/fleetlens/pkg/generated/clientset/versioned/typed/fleet/v1alpha1"
	fleetinformers "fleetlens.io/fleetlens/pkg/generated/informers/externalversions/fleet/v1alpha1"
)

const (
	component = "fleetlens-virtual-nodes"
	// roundInterval is how often the cache and the members' health are looked at. A round in which nothing has
	// changed sends no request.
	roundInterval = 500 * time.Millisecond
	// stepTimeout bounds one round of a node, and one look at a pod.
	stepTimeout = 30 * time.Second
)

// hostClients reach the host with a rate limit of their own.
type hostClients struct {
	kube   kubernetes.Interface
	custom versioned.Interface
}

func newHostClients(config *rest.Config) (hostClients, error) {
	config = rest.CopyConfig(config)
	config.QPS, config.Burst = 50, 200
	kube, err := kubernetes.NewForConfig(config)
	if err != nil {
		return hostClients{}, err
	}
	custom, err := versioned.NewForConfig(config)
	return hostClients{kube, custom}, err
}

func (h hostClients) virtualNodes() fleetclient.VirtualNodeInterface {
	return h.custom.FleetV1alpha1().VirtualNodes()
}

// Fleet is what virtual nodes need of the fleet. They read its cache as the server, and not as any caller.
type Fleet interface {
	Configured() bool
	Members() []*member.Member
	Require(feature string, rules []config.Rule)
	Catalog(*member.Member) (*discovery.Catalog, error)
	State(m *member.Member, resource *discovery.Resource, namespace string) ingest.State
	Snapshot(schema.GroupVersionResource) cache.Snapshot
	Transport(access.Identity, *member.Member) http.RoundTripper
}

// Controller runs the host's VirtualNodes.
type Controller struct {
	host     hostClients
	fleet    Fleet
	defaults Defaults
}

// NewController returns a controller that does nothing until it is run.
func NewController(host *rest.Config, f Fleet, defaults Defaults) (*Controller, error) {
	clients, err := newHostClients(host)
	return &Controller{host: clients, fleet: f, defaults: defaults}, err
}

// Run runs a node for each VirtualNode until ctx ends. All that it must remember is on the host, so it can be run
// again, here or in another process.
func (c *Controller) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	defer c.cacheMembers(nil)
	events := record.NewBroadcaster(record.WithContext(ctx))
	defer events.Shutdown()
	events.StartRecordingToSink(&coreclient.EventSinkImpl{Interface: c.host.kube.CoreV1().Events("")})
	recorder := events.NewRecorder(scheme.Scheme, corev1.EventSource{Component: component})

	informer := fleetinformers.NewVirtualNodeInformer(c.host.custom, 0, toolscache.Indexers{})
	running.Go(func() { informer.RunWithContext(ctx) })
	// Until the fleet is configured, every member would seem to have left.
	if !toolscache.WaitForCacheSync(ctx.Done(), informer.HasSynced, c.fleet.Configured) {
		return
	}

	nodes := map[types.UID]*node{}
	wait.UntilWithContext(ctx, func(context.Context) {
		current, changed := map[types.UID]*node{}, false
		for _, object := range informer.GetStore().List() {
			virtual := object.(*fleetv1alpha1.VirtualNode)
			n, known := nodes[virtual.UID]
			if !known {
				n, changed = newNode(c, recorder, virtual), true
				lifetime, stop := context.WithCancel(ctx)
				n.stop = stop
				running.Go(func() { n.run(lifetime) })
			}
			n.configure(virtual)
			current[virtual.UID] = n
		}
		for uid, n := range nodes {
			if current[uid] == nil {
				n.stop()
				changed = true
			}
		}
		if nodes = current; changed {
			c.cacheMembers(nodes)
		}
	}, roundInterval)
}

// cacheMembers has the nodes and pods of the members in use cached, whether or not a registry selects them.
func (c *Controller) cacheMembers(nodes map[types.UID]*node) {
	var rules []config.Rule
	for _, n := range nodes {
		targets, _ := member.NewSelector(fleetv1alpha1.ClusterSelector{ClusterNames: []string{n.cluster}}) // only labels can be invalid
		rules = append(rules, config.Rule{Targets: targets, Selectors: []fleetv1alpha1.ResourceSelector{
			{APIVersion: "v1", Kind: "Node"}, {APIVersion: "v1", Kind: "Pod"},
		}})
	}
	c.fleet.Require(component, rules)
}
