// Package worker is `fleetlens index`: a worker that streams its share of the members into the index.
//
// Leases only divide the work. What keeps the index right when two workers overlap is in the index itself: a write
// carries the member's version, each list is a generation of its own, and a stream's record has one writer.
package worker

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/klog/v2"

	"fleetlens.io/fleetlens/internal/config"
	"fleetlens.io/fleetlens/internal/index/opensearch"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/discovery"
	"fleetlens.io/fleetlens/internal/member/listwatch"
	"fleetlens.io/fleetlens/internal/notify"
	"fleetlens.io/fleetlens/internal/object/podfacts"
)

// Options are fixed for a worker's lifetime.
type Options struct {
	// LeaseDuration is how long a worker may be silent before the others take over. The other periods follow from it.
	LeaseDuration time.Duration
	// AuditInterval is how often each stream's documents are counted.
	AuditInterval time.Duration
	// Shards is the number that an index is created with.
	Shards          int
	ConcurrentLists int
}

// heartbeat is how often a stream's record is written. It is stale once three are missed.
func (o *Options) heartbeat() time.Duration { return o.LeaseDuration * 2 / 3 }

// maxGap is how long a member may go unobserved and still be watched on from where it was. A longer gap could hide
// a restore from a backup, after which a watch resumes without complaint and misses the difference.
func (o *Options) maxGap() time.Duration { return max(4*o.LeaseDuration, time.Minute) }

// Worker is one of the processes that fill the index.
type Worker struct {
	options   Options
	peers     *peers
	store     opensearch.Store
	writer    *writer
	lists     *semaphore.Weighted
	directory discovery.Directory
	inventory *member.Inventory
	metrics   *workerMetrics
	facts     podfacts.Finder

	configuring sync.Mutex
	// config is nil until the first Configure.
	config atomic.Pointer[config.Fleet]
	// changed tells of a new config or new peers.
	changed notify.Signal
	// following is held for reading while a member is followed, so that Run can wait for its last records.
	following sync.RWMutex
}

// New returns a worker that finds its peers among leases.
func New(options Options, leases coordinationv1.LeaseInterface) *Worker {
	w := &Worker{options: options, lists: semaphore.NewWeighted(int64(options.ConcurrentLists)), metrics: newMetrics()}
	w.peers = newPeers(leases, options.LeaseDuration, &w.changed)
	w.writer = newWriter(&w.store, w.metrics, options.heartbeat()/2)
	w.inventory = member.NewInventory(w.directory.Follow, w.follow)
	return w
}

// Configure replaces the fleet's configuration.
func (w *Worker) Configure(_ context.Context, conf config.Fleet) {
	w.configuring.Lock()
	defer w.configuring.Unlock()
	if conf.Store != nil { // a store that no registry names any more is kept until it has been emptied
		w.store.Configure(conf.Store)
	}
	w.config.Store(&conf)
	w.changed.Notify()
}

// Ready reports whether the worker has its configuration and its Lease. It depends on no member, nor on the index.
func (w *Worker) Ready() bool { return w.config.Load() != nil && w.peers.certain() }

// Run works until ctx ends, and then leaves its members to the others.
func (w *Worker) Run(ctx context.Context) {
	klog.FromContext(ctx).Info("Starting", "worker", w.peers.self)
	var running sync.WaitGroup
	running.Go(func() { w.writer.run(ctx) })
	running.Go(func() { newSweeper(w).run(ctx) })
	joined := false
	for ctx.Err() == nil {
		changed := w.changed.Changed()
		if conf := w.config.Load(); conf != nil {
			if !joined { // only now, so that a worker that cannot read the fleet is given none of it
				joined = true
				running.Go(func() { w.peers.run(ctx) })
			}
			w.takeShare(ctx, conf)
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	running.Wait()
	w.following.Lock()
	defer w.following.Unlock()
	w.peers.leave(ctx)
	w.store.Configure(nil)
}

func (w *Worker) takeShare(ctx context.Context, conf *config.Fleet) {
	indexed := map[string]member.Spec{}
	for _, spec := range conf.Members {
		if slices.ContainsFunc(conf.Rules, func(rule config.Rule) bool { return rule.Indexed && rule.Targets.Matches(&spec) }) {
			// A worker acts for no caller, so it never sends the impersonator's credentials.
			spec.Identity, spec.Actor = "", spec.Reader
			indexed[spec.Name] = spec
		}
	}
	var specs []member.Spec
	for _, name := range share(slices.Collect(maps.Keys(indexed)), w.peers.names())[w.peers.self] {
		specs = append(specs, indexed[name])
	}
	w.inventory.Apply(ctx, specs) // which also wakes those that stay, to look at the rules again
	w.metrics.members.Set(float64(len(specs)))
}

// follow runs a member's streams until ctx ends.
func (w *Worker) follow(ctx context.Context, m *member.Member) {
	w.following.RLock()
	defer w.following.RUnlock()
	var running sync.WaitGroup
	defer running.Wait()
	streams := map[streamKey]*stream{}
	for ctx.Err() == nil {
		changed := m.Changed()
		wanted := w.streamsOf(m)
		for key, s := range streams {
			if _, ok := wanted[key]; !ok {
				s.stop()
				delete(streams, key)
			}
		}
		for key, remote := range wanted {
			if streams[key] == nil {
				s := newStream(ctx, w, key.Stream, remote)
				streams[key] = s
				running.Go(s.run)
			}
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// streamKey tells a resource from one that had its name before.
type streamKey struct {
	opensearch.Stream
	kind       string
	namespaced bool
}

func (w *Worker) streamsOf(m *member.Member) map[streamKey]listwatch.Remote {
	catalog, _ := w.directory.Catalog(m)
	if catalog == nil {
		return nil
	}
	wanted := map[streamKey]listwatch.Remote{}
	for _, resource := range catalog.Resources {
		for _, namespace := range config.IndexedNamespaces(w.config.Load().Rules, m.Spec(), resource) {
			name := opensearch.Stream{Cluster: m.Name, Resource: opensearch.ResourceName(resource.GVR), Namespace: namespace}
			wanted[streamKey{name, resource.Kind, resource.Namespaced}] = listwatch.Remote{Member: m, Resource: resource, Namespace: namespace}
		}
	}
	return wanted
}
