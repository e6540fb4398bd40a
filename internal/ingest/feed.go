package ingest

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/discovery"
)

// listsPerMember bounds the lists that one member is asked for at once.
const listsPerMember = 4

// feed is one member's streams.
type feed struct {
	ingester *Ingester
	member   *member.Member
	lists    *semaphore.Weighted
	restarts atomic.Int64

	mu      sync.RWMutex
	streams map[schema.GroupVersionResource]map[string]*stream // by namespace
	demands map[target]demand
	// planned is set once the streams follow from a catalog.
	planned bool
}

type target struct {
	gvr       schema.GroupVersionResource
	namespace string
}

func newFeed(r *Ingester, m *member.Member) *feed {
	return &feed{
		ingester: r, member: m, lists: semaphore.NewWeighted(listsPerMember),
		streams: map[schema.GroupVersionResource]map[string]*stream{}, demands: map[target]demand{},
	}
}

// reconcile starts and stops streams to match the rules and the demand. A nil catalog stops all.
func (f *feed) reconcile(ctx context.Context, catalog *discovery.Catalog) {
	f.mu.RLock()
	running := slices.Collect(maps.Keys(f.streams))
	demanded := map[schema.GroupVersionResource][]string{}
	for t := range f.demands {
		demanded[t.gvr] = append(demanded[t.gvr], t.namespace)
	}
	f.mu.RUnlock()

	for _, gvr := range running {
		if resource := catalog.Lookup(gvr); resource == nil || !resource.Can("watch") {
			f.reconcileResource(ctx, &discovery.Resource{GVR: gvr}, coverage{}, nil)
		}
	}
	if catalog == nil {
		return
	}
	rules := *f.ingester.rules.Load()
	for _, resource := range catalog.Resources {
		if resource.Can("watch") {
			f.reconcileResource(ctx, resource, cover(rules, f.member.Spec(), resource), demanded[resource.GVR])
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.planned = true
}

// reconcileResource makes a resource's streams those that are wanted: one for each namespace that a rule always
// selects, or that is selected on demand and has been asked for. A stream for all namespaces replaces the others
// once it has synced. It first stops streams, then starts others, and last drops the objects that none follows.
func (f *feed) reconcileResource(ctx context.Context, resource *discovery.Resource, c coverage, demanded []string) {
	wanted := slices.Concat(c.always, slices.DeleteFunc(demanded, func(namespace string) bool { return !c.includes(namespace) }))
	running := f.streamsOf(resource.GVR)
	if len(wanted)+len(running) == 0 {
		return
	}

	// A namespace's stream runs on until the cluster-wide one has synced, so its watchers see no gap and no events.
	var stopped []*stream
	for namespace, s := range running {
		redefined := s.resource.Kind != resource.Kind || s.resource.Namespaced != resource.Namespaced
		wide := running[""]
		superseded := namespace != "" && wide != nil && wide.synced() && includes(wanted, "")
		if redefined || superseded || !includes(wanted, namespace) {
			s.stop()
			stopped = append(stopped, s)
			delete(running, namespace)
		}
	}
	if len(stopped) > 0 {
		// The stopped cluster-wide stream may have taken over from the others just now.
		maps.DeleteFunc(running, func(_ string, s *stream) bool { return s.retired.Load() })
	}

	slices.Sort(wanted)
	var started []*stream
	for _, namespace := range slices.Compact(wanted) {
		// Namespaces get streams of their own beside a cluster-wide one only while that cannot list, as when the
		// credentials reach no further than one namespace.
		if wide := running[""]; running[namespace] != nil || wide != nil && !wide.cannotList() {
			continue
		}
		s := newStream(ctx, f, resource, namespace)
		if at := slices.IndexFunc(stopped, func(old *stream) bool { return old.namespace == "" }); at >= 0 {
			s.inherit(stopped[at])
		}
		running[namespace], started = s, append(started, s)
	}
	for namespace, s := range running {
		s.onDemand.Store(!includes(c.always, namespace))
		s.setRecorded(c.always)
	}

	f.swap(resource.GVR, stopped, started)
	if len(stopped) > 0 {
		f.dropObjects(resource.GVR, stopped, slices.Collect(maps.Keys(running)), c)
	}
	for _, s := range started {
		go s.run()
	}
}

// dropObjects removes from the cache what stopped streams had put there, unless others carry on with it.
func (f *feed) dropObjects(gvr schema.GroupVersionResource, stopped []*stream, kept []string, c coverage) {
	collection := f.ingester.cache.Collection(gvr)
	collection.Replace(f.member.Name, func(namespace string) bool { return !c.includes(namespace) }, nil)
	for _, s := range stopped {
		if s.synced() && !includes(kept, s.namespace) && len(c.answering(s.namespace)) > 0 && len(c.onDemand) > 0 {
			covered := []string{s.namespace}
			collection.Forget(f.member.Name, func(namespace string) bool { return includes(covered, namespace) && !includes(kept, namespace) })
		}
	}
}

func (f *feed) streamsOf(gvr schema.GroupVersionResource) map[string]*stream {
	f.mu.RLock()
	defer f.mu.RUnlock()
	streams := map[string]*stream{}
	maps.Copy(streams, f.streams[gvr])
	return streams
}

func (f *feed) swap(gvr schema.GroupVersionResource, out, in []*stream) {
	if len(out)+len(in) == 0 {
		return
	}
	defer f.member.Notify()
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.streams[gvr] == nil {
		f.streams[gvr] = map[string]*stream{}
	}
	maps.DeleteFunc(f.streams[gvr], func(_ string, s *stream) bool { return slices.Contains(out, s) })
	for _, s := range in {
		f.streams[gvr][s.namespace] = s
	}
	if len(f.streams[gvr]) == 0 {
		delete(f.streams, gvr)
	}
}
