package ingest

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/wait"

	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/discovery"
)

const (
	// maxDemands bounds one member's on-demand streams. Past it, the one that has been idle longest goes.
	maxDemands = 512
	// inUse is how long a demand is safe from being pushed out by another. Open watches renew theirs sooner.
	inUse = 35 * time.Second
)

// Demand notes that a caller who may read it has asked for a member's resource. Unless a rule selects that on
// demand, it does nothing.
func (r *Ingester) Demand(m *member.Member, resource *discovery.Resource, namespace string) {
	catalog, _ := r.directory.Catalog(m)
	own, f := catalog.Lookup(resource.GVR), r.feed(m)
	if own == nil || f == nil {
		return
	}
	c := cover(*r.rules.Load(), m.Spec(), own)
	for _, namespace := range c.answering(namespace) {
		if !includes(c.always, namespace) {
			f.demand(target{own.GVR, namespace})
		}
	}
}

func (f *feed) demand(t target) {
	f.mu.Lock()
	defer f.mu.Unlock()
	_, known := f.demands[t]
	f.demands[t] = time.Now()
	if known {
		return
	}
	if len(f.demands) > maxDemands {
		delete(f.demands, slices.MinFunc(slices.Collect(maps.Keys(f.demands)),
			func(a, b target) int { return f.demands[a].Compare(f.demands[b]) }))
	}
	f.member.Notify()
}

// withdraw drops the demands that match.
func (f *feed) withdraw(matches func(target, time.Time) bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	before := len(f.demands)
	if maps.DeleteFunc(f.demands, matches); len(f.demands) < before {
		f.member.Notify()
	}
}

// Run ends on-demand streams that are idle, or have outgrown their memory, until ctx ends.
func (r *Ingester) Run(ctx context.Context) {
	wait.Until(func() {
		for _, f := range r.allFeeds() {
			f.withdraw(func(_ target, asked time.Time) bool { return time.Since(asked) > r.options.OnDemandIdle })
		}
		r.makeRoom(0)
	}, time.Second, ctx.Done())
}

// makeRoom withdraws demands that have been idle for at least idle, the longest first, until what is cached on
// demand fits its memory. It reports whether it does.
func (r *Ingester) makeRoom(idle time.Duration) bool {
	type tenant struct {
		*stream
		asked time.Time
		bytes int64
	}
	var tenants []tenant
	var total int64
	for _, f := range r.allFeeds() {
		f.mu.RLock()
		for t, asked := range f.demands {
			if s := f.streams[t.gvr][t.namespace]; s != nil && s.onDemand.Load() {
				bytes := max(s.usage().Bytes, s.staged.Load())
				if total += bytes; s.synced() {
					tenants = append(tenants, tenant{s, asked, bytes})
				}
			}
		}
		f.mu.RUnlock()
	}
	// A first list that does not fit must fail by itself, and not push out what is in use.
	if idle == 0 {
		total = 0
		for _, t := range tenants {
			total += t.bytes
		}
	}
	slices.SortFunc(tenants, func(a, b tenant) int { return a.asked.Compare(b.asked) })
	for _, t := range tenants {
		if total <= r.options.OnDemandBytes || time.Since(t.asked) < idle {
			break
		}
		total -= t.bytes
		t.feed.withdraw(func(other target, _ time.Time) bool { return other == target{t.resource.GVR, t.namespace} })
	}
	return total <= r.options.OnDemandBytes
}

// fits returns an error if an on-demand stream's list, as far as it has come, has no room.
func (s *stream) fits() error {
	r := s.feed.ingester
	if !s.onDemand.Load() || s.staged.Load() <= r.options.OnDemandBytes && r.makeRoom(inUse) {
		return nil
	}
	return fmt.Errorf("it does not fit in --on-demand-memory (%s): raise that, ask for one namespace, or select it without onDemand",
		resource.NewQuantity(r.options.OnDemandBytes, resource.BinarySI))
}
