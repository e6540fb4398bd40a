package podplugin

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"fleetlens.io/fleetlens/internal/member"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// writeRate is how many requests a second the plugins send to one member, watches aside.
const writeRate = 100

// cluster is one member as its plugins have it. Members share no lock, queue or worker.
type cluster struct {
	member         *member.Member
	reader, writer coreclient.CoreV1Interface
	plugins        map[string]Plugin
	pods           *controller
	nodes          *mirror[node]
	// failures has why pods were admitted unchanged, for their Events.
	failures *utilcache.LRUExpireCache

	ctx    context.Context
	cancel context.CancelFunc
	// mu keeps a task from being added to running once stop waits for it.
	mu      sync.Mutex
	running sync.WaitGroup
}

// startCluster serves a member until stop.
func startCluster(ctx context.Context, m *member.Member, writer http.RoundTripper, plugins func(*cluster) map[string]Plugin) *cluster {
	c := &cluster{member: m, failures: utilcache.NewLRUExpireCache(maxFailures)}
	c.ctx, c.cancel = context.WithCancel(klog.NewContext(ctx, klog.FromContext(ctx).WithValues("member", m.Name)))
	c.reader = coreClient(m, m.ReaderTransport())
	c.writer = coreClient(m, writer)
	c.pods = newController(c)
	c.nodes = newMirror(c, "nodes", "", trimNode, func(_ types.UID, before, after node) {
		if before != after {
			c.pods.revisitNode(cmp.Or(after, before).name)
		}
	})
	c.nodes.group = func(n node) string { return n.name }
	c.plugins = plugins(c)
	c.spawn(c.pods.run)
	return c
}

func coreClient(m *member.Member, transport http.RoundTripper) coreclient.CoreV1Interface {
	client, err := coreclient.NewForConfigAndClient(&rest.Config{
		Host: "https://" + m.Name, QPS: writeRate, Burst: 2 * writeRate, WarningHandlerWithContext: rest.NoWarnings{},
		UserAgent:     "fleetlens-pod-plugins",
		ContentConfig: rest.ContentConfig{ContentType: runtime.ContentTypeProtobuf},
	}, &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }})
	if err != nil {
		panic(err) // only for a malformed host, and a member's name is a DNS label
	}
	return client
}

// spawn runs a task until the cluster stops.
func (c *cluster) spawn(task func(context.Context)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ctx.Err() == nil {
		c.running.Go(func() { task(c.ctx) })
	}
}

func (c *cluster) stop() {
	c.mu.Lock()
	c.cancel()
	c.mu.Unlock()
	c.pods.queue.ShutDown()
	c.running.Wait()
}

func (c *cluster) writable() error {
	if c.member.Spec().Writes == fleetv1alpha1.WritesNone {
		return fmt.Errorf("the Cluster %s has writes: None", c.member.Name)
	}
	return nil
}

// call runs a hook of the plugin that has a name.
func (c *cluster) call(ctx context.Context, name string, hook func(context.Context, Plugin) error) error {
	plugin, ok := c.plugins[name]
	if !ok {
		return fmt.Errorf("it is unknown: the label %s must be one of %s", pluginLabel, strings.Join(slices.Sorted(maps.Keys(c.plugins)), ", "))
	}
	return guard(ctx, func(ctx context.Context) error { return hook(ctx, plugin) })
}
