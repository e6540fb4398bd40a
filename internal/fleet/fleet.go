// Package fleet is a scope as one caller meets it: which objects they see, which member owns a name, how to send
// a request there as them, and when the cache has caught up. Features reach members and the cache through it, so
// that no object is served unchecked.
package fleet

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/clock"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/config"
	"fleetlens.io/fleetlens/internal/index/opensearch"
	"fleetlens.io/fleetlens/internal/ingest"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/access"
	"fleetlens.io/fleetlens/internal/member/discovery"
	"fleetlens.io/fleetlens/internal/notify"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// Options are fixed for a fleet's lifetime.
type Options struct {
	Ingester ingest.Options
	// ReadOnly makes every scope read-only, the members' own included.
	ReadOnly bool
	// Personal is set for a fleet that serves one person, with their own credentials.
	Personal *Personal
	// HostCatalog, if set, describes resources to a scope that has no member to ask.
	HostCatalog func(context.Context) (*discovery.Catalog, error)
}

// Fleet is the members, the cache, and what keeps the one in step with the other.
type Fleet struct {
	cache     *cache.Cache
	inventory *member.Inventory
	directory *discovery.Directory
	ingester  *ingest.Ingester
	// index has the objects of the registries with a backendStore.
	index opensearch.Store

	options       Options
	reviewer      *access.Reviewer
	visibilityLog *visibilityLog
	firstLists    firstLists
	moments       moments
	waits         waits
	// ownNames has what each member of a personal fleet calls its person, by its ID and identity epoch.
	ownNames sync.Map
	// scopes is nil until the first Configure.
	scopes       atomic.Pointer[map[string]config.Scope]
	aliases      atomic.Pointer[map[string]string]
	reconfigured notify.Signal
}

// New returns a fleet that answers nothing until it is configured.
func New(options Options) *Fleet {
	f := &Fleet{
		cache: cache.New(time.Now()), directory: &discovery.Directory{},
		options: options, reviewer: access.NewReviewer(clock.RealClock{}),
	}
	f.firstLists.limits, f.firstLists.asked = options.Ingester, map[listed]time.Time{}
	if options.Personal != nil {
		f.directory.Folder, f.reviewer.Patience = options.Personal.DiscoveryFolder, reviewWait
		if options.Personal.Wait > 0 {
			f.reviewer.Patience = min(reviewWait, options.Personal.Wait)
		}
	}
	f.ingester = ingest.New(f.cache, f.directory, options.Ingester)
	if recorder := options.Ingester.History; recorder != nil {
		f.inventory = member.NewInventory(f.directory.Follow, f.ingester.Follow, recorder.Follow)
		f.moments = moments{recorder: recorder, limit: options.Ingester.OnDemandBytes, byKey: map[momentKey]*moment{}}
	} else {
		f.inventory = member.NewInventory(f.directory.Follow, f.ingester.Follow)
	}
	f.visibilityLog = newVisibilityLog(f.cache)
	return f
}

// Run does the fleet's housekeeping until ctx ends.
func (f *Fleet) Run(ctx context.Context) {
	var running sync.WaitGroup
	running.Go(func() { f.cache.Run(ctx) })
	running.Go(func() { f.ingester.Run(ctx) })
	if f.options.Personal != nil {
		running.Go(func() { wait.Until(f.firstLists.expire, 10*time.Second, ctx.Done()) })
	}
	if recorder := f.options.Ingester.History; recorder != nil {
		running.Go(func() { recorder.Run(ctx) })
		running.Go(func() { wait.Until(f.moments.expire, 10*time.Second, ctx.Done()) })
	}
	running.Wait()
}

// Configure replaces the configuration. Members that join now are followed until they leave, or ctx ends.
func (f *Fleet) Configure(ctx context.Context, next config.Fleet) {
	scopes := map[string]config.Scope{}
	for _, scope := range slices.Concat(next.Scopes, []config.Scope{
		{Name: fleetv1alpha1.ScopeAll},
		{Name: fleetv1alpha1.ScopeQualified, QualifiedNames: true},
		{Name: fleetv1alpha1.ScopeView, ReadOnly: true},
	}) {
		scope.ReadOnly = scope.ReadOnly || f.options.ReadOnly
		scopes[scope.Name] = scope
	}
	for _, spec := range next.Members {
		delete(scopes, spec.Name)
	}
	f.index.Configure(next.Store)
	f.ingester.SetRules(next.Rules)
	f.aliases.Store(&next.Aliases)
	f.inventory.Apply(ctx, next.Members)
	f.scopes.Store(&scopes)
	f.reconfigured.Notify()
}

// Configured reports whether Configure has been called. It does not depend on any member.
func (f *Fleet) Configured() bool { return f.scopes.Load() != nil }

// Scopes returns the scopes other than the members' own, by name.
func (f *Fleet) Scopes() []config.Scope {
	if !f.Configured() {
		return nil
	}
	scopes := *f.scopes.Load()
	var sorted []config.Scope
	for _, name := range slices.Sorted(maps.Keys(scopes)) {
		sorted = append(sorted, scopes[name])
	}
	return sorted
}

// Reconfigured returns a channel that the next Configure closes. Call it before reading the members.
func (f *Fleet) Reconfigured() <-chan struct{} { return f.reconfigured.Changed() }

// Members returns the members by name. The slice must not be changed.
func (f *Fleet) Members() []*member.Member { return f.inventory.Members() }
