package ingest

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/wait"

	"fleetlens.io/fleetlens/internal/member"
)

// This file keeps what is cached on demand within its memory. A list gets room only from streams that are idle. One
// that finds none stops, and is not tried again until there is room for at least what it had read.

// retryUnfit is when such a list is tried again anyway, since the member may have less by then.
const retryUnfit = 10 * time.Minute

// memory is the account of all on-demand streams, as of its latest survey and the admissions since.
type memory struct {
	mu sync.Mutex
	// used is what the streams take, and idle is how much of that is not in use.
	used, idle int64
}

// tenant is an on-demand stream, as a survey found it.
type tenant struct {
	*stream
	asked time.Time
	bytes int64
}

// Run ends on-demand streams that are idle, or have outgrown their memory, until ctx ends.
func (r *Ingester) Run(ctx context.Context) {
	wait.Until(func() {
		for _, f := range r.allFeeds() {
			f.withdraw(func(_ target, d demand) bool { return time.Since(d.asked) > r.options.OnDemandIdle })
		}
		r.memory.mu.Lock()
		defer r.memory.mu.Unlock()
		tenants := r.evictIdle(r.survey(), 0, time.Now())
		// What is in use may grow by a quarter. Past that, memory can be kept only by giving up what has grown most.
		if r.memory.used-r.options.OnDemandBytes > r.options.OnDemandBytes/4 && len(tenants) > 0 {
			r.evict(slices.MaxFunc(tenants, func(a, b tenant) int { return cmp.Compare(a.bytes-a.listed.Load(), b.bytes-b.listed.Load()) }))
		}
	}, time.Second, ctx.Done())
}

// survey brings the account up to date, and returns the streams that have synced, the longest idle first.
func (r *Ingester) survey() []tenant {
	var tenants []tenant
	r.memory.used, r.memory.idle = 0, 0
	for _, f := range r.allFeeds() {
		f.mu.RLock()
		for t, d := range f.demands {
			s := f.streams[t.gvr][t.namespace]
			if s == nil || !s.onDemand.Load() {
				continue
			}
			bytes := s.accounted()
			r.memory.used += bytes
			if s.synced() {
				tenants = append(tenants, tenant{s, d.asked, bytes})
			}
			if s.synced() && time.Since(d.asked) > inUse {
				r.memory.idle += bytes
			}
		}
		f.mu.RUnlock()
	}
	slices.SortFunc(tenants, func(a, b tenant) int { return a.asked.Compare(b.asked) })
	return tenants
}

// evictIdle makes room for some more bytes, as far as it can with tenants that were idle at a time. It returns the rest.
func (r *Ingester) evictIdle(tenants []tenant, more int64, at time.Time) []tenant {
	for len(tenants) > 0 && r.memory.used+more > r.options.OnDemandBytes && at.Sub(tenants[0].asked) > inUse {
		r.evict(tenants[0])
		tenants = tenants[1:]
	}
	return tenants
}

func (r *Ingester) evict(t tenant) {
	r.memory.used -= t.bytes
	t.feed.withdraw(func(other target, d demand) bool { return other == t.target() && d.asked.Equal(t.asked) })
}

func (s *stream) target() target { return target{s.resource.GVR, s.namespace} }

func (s *stream) accounted() int64 { return max(s.usage().Bytes, s.admitted.Load()) }

// admit reports whether there is room for a stream to take some bytes in all, and if so books them.
func (s *stream) admit(bytes int64) bool {
	r := s.feed.ingester
	if !s.onDemand.Load() {
		return true
	} else if bytes > r.options.OnDemandBytes {
		return false
	}
	s.feed.mu.RLock()
	asked := s.feed.demands[s.target()].asked
	s.feed.mu.RUnlock()

	r.memory.mu.Lock()
	defer r.memory.mu.Unlock()
	more := bytes - s.accounted()
	if over := r.memory.used + more - r.options.OnDemandBytes; more > 0 && over > 0 {
		if over > r.memory.idle {
			return false
		}
		// Going by when it was asked for, one that did not fit never pushes out those that were asked for with it.
		r.evictIdle(r.survey(), more, asked)
		if r.memory.used+more > r.options.OnDemandBytes {
			return false
		}
	}
	r.memory.used += max(more, 0)
	s.admitted.Store(max(s.admitted.Load(), bytes))
	return true
}

// fits returns an error if a stream's list, as far as it has come, has no room.
func (s *stream) fits() error {
	if s.admit(s.staged) {
		return nil
	}
	s.lacks = s.staged
	return s.feed.ingester.options.NoRoom()
}

// NoRoom returns the error of a list that does not fit in OnDemandBytes.
func (o Options) NoRoom() error {
	return LimitError(fmt.Sprintf("it does not fit in --on-demand-memory (%s): raise that, ask for one namespace, or select it without onDemand",
		resource.NewQuantity(o.OnDemandBytes, resource.BinarySI)))
}

// awaitRoom returns when a list that did not fit is worth trying again.
func (s *stream) awaitRoom() {
	for end := time.Now().Add(retryUnfit); member.Pause(s.ctx, time.Second, nil) && time.Now().Before(end); {
		if s.admit(s.lacks) {
			break
		}
	}
	s.lacks = 0
}
