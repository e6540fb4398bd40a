package ingest

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/klog/v2"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/discovery"
)

// AcceptTable asks a member for a Table, or for plain JSON if it has none.
const AcceptTable = "application/json;as=Table;v=v1;g=meta.k8s.io,application/json"

const (
	maxRetryDelay = 15 * time.Second
	// After this many watches in a row that were cut at once and brought nothing, only a list can be believed.
	maxFruitless = 4
)

var errRelisting = errors.New("it is being listed again")

// stream follows one resource of one member, in one namespace or in all: a list, then a watch.
type stream struct {
	feed       *feed
	resource   *discovery.Resource
	namespace  string
	collection *cache.Collection
	began      time.Time

	ctx    context.Context
	cancel context.CancelFunc
	done   chan struct{}

	status   atomic.Pointer[streamStatus]
	onDemand atomic.Bool
	// staged is the size of the list that is being read.
	staged atomic.Int64
	// retired is set when a cluster-wide stream has taken over.
	retired  atomic.Bool
	position position

	// The rest belongs to run, and may be read once it has ended.
	progress
	fruitless int
	// pageLimit suits the objects that have been read, in a list that failed too. It is 0 before the first.
	pageLimit int
}

type progress struct {
	// version is the member's version to watch from, or "" if a list must come first.
	version string
	// ahead holds the positions of narrower streams that had come further than the list that replaced them.
	ahead map[string]string
	// outages is the member's count when the list was made. Any outage might hide a restore from a backup, after
	// which a watch would resume without complaint and miss the difference.
	outages int
	// interrupted is set after a watch that ended early.
	interrupted bool
}

type streamStatus struct {
	// source is nil until the first list is in the cache.
	source     *cache.Source
	staleSince time.Time
	err        error
}

func newStream(ctx context.Context, f *feed, resource *discovery.Resource, namespace string) *stream {
	s := &stream{
		feed: f, resource: resource, namespace: namespace, began: time.Now(), done: make(chan struct{}),
		collection: f.ingester.cache.Collection(resource.GVR),
	}
	s.ctx, s.cancel = context.WithCancel(ctx)
	s.status.Store(&streamStatus{})
	return s
}

// inherit lets a narrower stream carry on from where a cluster-wide one stopped.
func (s *stream) inherit(wide *stream) {
	if wide.synced() && wide.resource.Kind == s.resource.Kind {
		s.progress = wide.progress
		s.status.Store(wide.status.Load())
	}
}

func (s *stream) stop() {
	s.cancel()
	<-s.done
}

func (s *stream) synced() bool { return s.status.Load().source != nil }

func (s *stream) cannotList() bool {
	status := s.status.Load()
	return status.source == nil && status.err != nil
}

func (s *stream) usage() cache.Usage {
	if !s.synced() {
		return cache.Usage{}
	}
	return s.collection.Usage(s.feed.member.Name, s.namespace)
}

func (s *stream) run() {
	defer close(s.done)
	m := s.feed.member
	backoff := member.NewBackoff(maxRetryDelay)
	for m.WaitReady(s.ctx) {
		began, from := time.Now(), s.version
		err := s.follow()
		if s.ctx.Err() != nil {
			return
		}
		if err == nil {
			continue
		}
		s.feed.restarts.Add(1)
		if s.fruitless++; time.Since(began) > maxRetryDelay || from != "" && s.version != from {
			s.fruitless = 0
		}
		s.noteFailure(err)
		if time.Since(began) > maxRetryDelay {
			backoff = member.NewBackoff(maxRetryDelay)
		}
		if !member.Pause(s.ctx, backoff.Step(), err) {
			return
		}
		if !m.Health().Ready() { // the member's probe does the waiting now
			backoff = member.NewBackoff(maxRetryDelay)
		}
	}
}

// follow brings the cache up to date and keeps it so. It returns nil when the watch has run its time.
func (s *stream) follow() error {
	if s.outages != s.feed.member.Health().Outages {
		s.version = ""
	}
	if s.version != "" && s.interrupted {
		if err := s.checkContinuity(); err != nil {
			return err
		}
	}
	if s.version == "" {
		if s.synced() {
			s.setStale(errRelisting)
		}
		if err := s.list(); err != nil {
			return err
		}
	}
	s.interrupted = false
	return s.watch()
}

// noteFailure decides how to carry on after a failure, and tells the cache's users.
func (s *stream) noteFailure(err error) {
	s.interrupted = true
	switch {
	case errors.Is(err, ErrCut) && s.feed.member.Health().Ready() && s.fruitless < maxFruitless:
		return // gateways cut watches all the time, and it is stale only if the next attempt fails
	case errors.Is(err, ErrCut) && s.fruitless < maxFruitless, apierrors.IsUnauthorized(err), apierrors.IsForbidden(err), apierrors.IsTooManyRequests(err):
	default:
		s.version = ""
	}
	if was := s.status.Load().err; was == nil || was.Error() != err.Error() {
		klog.FromContext(s.ctx).V(1).Info("Stream failed", "member", s.feed.member.Name,
			"resource", s.resource.String(), "namespace", s.namespace, "cause", err)
	}
	s.setStale(err)
}

func (s *stream) setStale(err error) {
	status := *s.status.Load()
	if status.source != nil && status.staleSince.IsZero() {
		status.staleSince = time.Now()
		if health := s.feed.member.Health(); !health.Ready() {
			status.staleSince = health.LastReady
		}
	}
	status.err = err
	s.status.Store(&status)
	s.feed.member.Notify()
}

func (s *stream) setCurrent(source *cache.Source) {
	if was := s.status.Swap(&streamStatus{source: source}); was.source != source || was.err != nil {
		s.feed.member.Notify()
	}
}

func (s *stream) remote() Remote { return Remote{s.feed.member, s.resource, s.namespace} }
