package ingest

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/klog/v2"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/history"
	"fleetlens.io/fleetlens/internal/member/discovery"
	"fleetlens.io/fleetlens/internal/member/listwatch"
)

var errRelisting = errors.New("it is being listed again")

// stream keeps one resource of one member in the cache, for one namespace or for all.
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
	// admitted is the memory that is booked for the list that is being read, and listed is what the last list took.
	admitted, listed atomic.Int64
	// retired is set when a cluster-wide stream has taken over.
	retired  atomic.Bool
	position position

	// recording orders the changes to tracks, and what they are told of lists and pauses. It also guards shape, which is
	// set once a list is in the cache.
	tracks    atomic.Pointer[tracks]
	recording sync.Mutex
	shape     history.Shape

	// The rest belongs to run, and may be read once that has ended.
	follower listwatch.Follower
	// source and entries are those of the list that is being read.
	source  *cache.Source
	entries []*cache.Entry
	// staged is the size of the entries. lacks is what it was when they did not fit, and otherwise 0.
	staged, lacks int64
	// ahead has, by namespace, the versions of narrower streams that had come further than the list that replaced them.
	ahead map[string]string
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
	s.follower = listwatch.Follower{
		Remote: listwatch.Remote{Member: f.member, Resource: resource, Namespace: namespace}, Handler: s, Lists: f.lists, Pages: f.ingester.pages,
	}
	logger := klog.FromContext(ctx).V(1).WithValues("member", f.member.Name, "resource", resource.String(), "namespace", namespace)
	s.ctx, s.cancel = context.WithCancel(klog.NewContext(ctx, logger))
	s.status.Store(&streamStatus{})
	return s
}

// inherit lets a narrower stream carry on from where a cluster-wide one stopped.
func (s *stream) inherit(wide *stream) {
	if wide.synced() && wide.resource.Kind == s.resource.Kind {
		s.follower.Cursor, s.ahead = wide.follower.Cursor, wide.ahead
		s.position.reach(s.follower.Version)
		s.status.Store(wide.status.Load())
		s.shape = wide.shape
		s.listed.Store(s.usage().Bytes)
	}
}

func (s *stream) run() {
	defer close(s.done)
	s.follower.Run(s.ctx)
}

func (s *stream) stop() {
	why := notCached
	if s.ctx.Err() != nil {
		why = history.NotRunning
	}
	s.cancel()
	<-s.done
	s.endRecording(why)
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

func (s *stream) setStale(err error) {
	status := *s.status.Load()
	if status.source != nil && status.staleSince.IsZero() {
		status.staleSince = time.Now()
		if health := s.feed.member.Health(); !health.Ready() {
			status.staleSince = health.LastReady
		}
	}
	if stall, ok := errors.AsType[*listwatch.Stall](err); ok && status.source != nil {
		status.staleSince = earliest(status.staleSince, stall.Since)
	}
	status.err = err
	s.status.Store(&status)
	s.recordStatus()
	s.feed.member.Notify()
}

func (s *stream) setCurrent(source *cache.Source) {
	if was := s.status.Swap(&streamStatus{source: source}); was.source != source || was.err != nil {
		s.recordStatus()
		s.feed.member.Notify()
	}
}
