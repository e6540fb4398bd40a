package ingest

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/config"
	"fleetlens.io/fleetlens/internal/history"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/discovery"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// Options bound what the streams take.
type Options struct {
	// OnDemandBytes caps the memory of all that is cached on demand.
	OnDemandBytes int64
	// OnDemandIdle is how long such a resource stays without being asked for.
	OnDemandIdle time.Duration
	// ConcurrentLists bounds the pages of lists that are being decoded at once, over all members.
	ConcurrentLists int
	// History, if set, records what is cached for good.
	History *history.Recorder
}

// DefaultOptions returns the defaults of the server's flags.
func DefaultOptions() Options {
	return Options{OnDemandBytes: 512 << 20, OnDemandIdle: 10 * time.Minute, ConcurrentLists: 16}
}

// Ingester runs the streams of all members.
type Ingester struct {
	options   Options
	cache     *cache.Cache
	directory *discovery.Directory
	rules     atomic.Pointer[[]config.Rule]
	pages     *semaphore.Weighted
	memory    memory

	mu    sync.RWMutex
	feeds map[*member.Member]*feed

	rulesMu sync.Mutex
	// rulesBy has the parts of rules: the configuration's under "", and each feature's under its name.
	rulesBy map[string][]config.Rule
}

// New returns an ingester without rules.
func New(c *cache.Cache, directory *discovery.Directory, options Options) *Ingester {
	r := &Ingester{
		options: options, cache: c, directory: directory,
		pages: semaphore.NewWeighted(int64(options.ConcurrentLists)), feeds: map[*member.Member]*feed{}, rulesBy: map[string][]config.Rule{},
	}
	r.rules.Store(new([]config.Rule))
	return r
}

// SetRules replaces the rules of the fleet's configuration.
func (r *Ingester) SetRules(rules []config.Rule) { r.Require("", rules) }

// Require replaces the rules that a feature of the server needs, whatever the configuration says. They add up with
// the others, so what they select is served too.
func (r *Ingester) Require(feature string, rules []config.Rule) {
	r.rulesMu.Lock()
	r.rulesBy[feature] = rules
	r.rules.Store(new(slices.Concat(slices.Collect(maps.Values(r.rulesBy))...)))
	r.rulesMu.Unlock()
	for _, f := range r.allFeeds() {
		f.member.Notify()
	}
}

// Selected reports whether a rule selects any of a member's resource.
func (r *Ingester) Selected(spec *member.Spec, resource *discovery.Resource) bool {
	c := cover(*r.rules.Load(), spec, resource)
	return len(c.always)+len(c.onDemand)+len(c.indexed) > 0
}

// Mentions reports whether a rule selects a resource, whichever members it is for.
func (r *Ingester) Mentions(resource *discovery.Resource) bool {
	return slices.ContainsFunc(*r.rules.Load(), func(rule config.Rule) bool {
		return slices.ContainsFunc(rule.Selectors, func(s fleetv1alpha1.ResourceSelector) bool { return config.Selects(s, resource) })
	})
}

// Follow runs a member's streams until ctx ends, and then deletes its objects.
func (r *Ingester) Follow(ctx context.Context, m *member.Member) {
	f := newFeed(r, m)
	r.mu.Lock()
	r.feeds[m] = f
	r.mu.Unlock()
	m.Notify()
	for ctx.Err() == nil {
		changed := m.Changed()
		catalog, _ := r.directory.Catalog(m)
		f.reconcile(ctx, catalog)
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	f.reconcile(ctx, nil)
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.feeds, m)
}

func (r *Ingester) feed(m *member.Member) *feed {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.feeds[m]
}

func (r *Ingester) allFeeds() []*feed {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.Collect(maps.Values(r.feeds))
}
