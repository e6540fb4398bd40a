package worker

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"k8s.io/klog/v2"

	"fleetlens.io/fleetlens/internal/index/opensearch"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/listwatch"
)

// farewellTimeout bounds each write by which a stopping worker hands its work over.
const farewellTimeout = 3 * time.Second

var (
	errUncertain = errors.New("the worker's Lease has run out")
	errListing   = errors.New("it is being listed")
	errResuming  = errors.New("its watch is being opened")
	errBehind    = listwatch.Resumable{Err: errors.New("OpenSearch is not keeping up with its changes")}
	errRejected  = errors.New("an object cannot be indexed")
	errMiscount  = errors.New("its objects in the index do not add up")
	errAway      = errors.New("its worker was held up")
)

// stream keeps one resource of one member in the index, in one session after another.
type stream struct {
	worker *Worker
	name   opensearch.Stream
	remote listwatch.Remote

	ctx    context.Context
	cancel context.CancelFunc
	done   chan struct{}
}

func newStream(ctx context.Context, w *Worker, name opensearch.Stream, remote listwatch.Remote) *stream {
	s := &stream{worker: w, name: name, remote: remote, done: make(chan struct{})}
	logger := klog.FromContext(ctx).WithValues("member", name.Cluster, "resource", name.Resource, "namespace", name.Namespace)
	s.ctx, s.cancel = context.WithCancel(klog.NewContext(ctx, logger))
	return s
}

func (s *stream) stop() {
	s.cancel()
	<-s.done
}

func (s *stream) run() {
	defer close(s.done)
	s.worker.metrics.streams.Inc()
	defer s.worker.metrics.streams.Dec()
	problem := errListing
	retry := member.NewRetry(s.ctx, s.worker.options.LeaseDuration, "Cannot index")
	for {
		record, err := s.claim(problem)
		if err == nil {
			err = s.hold(record, problem)
			if problem = errListing; errors.Is(err, errRejected) {
				problem = err
			}
		}
		if errors.Is(err, opensearch.ErrSuperseded) {
			retry.Reset()
			s.worker.peers.awaitNews(s.ctx) // the member may be another worker's by now
		}
		if !retry.Pause(err) {
			return
		}
	}
}

// claim makes this worker the writer of the stream's record, and says in the record whether it can be resumed.
func (s *stream) claim(problem error) (*opensearch.Record, error) {
	w := s.worker
	client, err := w.store.Client()
	if err != nil {
		return nil, err
	}
	if !w.peers.certain() {
		return nil, errUncertain
	}
	r, err := client.Record(s.ctx, s.name)
	if opensearch.IsMissing(err) {
		if err = client.CreateIndex(s.ctx, w.options.Shards); err == nil {
			r, err = client.Record(s.ctx, s.name)
		}
	}
	if err != nil {
		return nil, err
	}
	if !r.Of(s.remote.Member) || r.Kind != s.remote.Resource.Kind {
		r.Target, r.Shape = opensearch.TargetOf(s.remote.Member.Spec()), opensearch.Shape{Kind: s.remote.Resource.Kind}
		r.Generation, r.Position, r.Objects, r.StaleSince = "", "", 0, time.Time{}
	}
	// A watch that resumed before a rejected change would seem current each time, and never get past it.
	if r.Position != "" && !errors.Is(problem, errRejected) && time.Since(cmp.Or(r.StaleSince, r.Heartbeat)) < w.options.maxGap() {
		problem = errResuming
	} else {
		r.Position = ""
	}
	r.Building = ""
	return r, s.put(s.ctx, r, problem, 3*w.options.heartbeat())
}

// put writes a record that holds for some time.
func (s *stream) put(ctx context.Context, r *opensearch.Record, problem error, holds time.Duration) error {
	client, err := s.worker.store.Client()
	if err != nil {
		return err
	}
	next := *r
	next.Detail = ""
	if errors.Is(problem, errRejected) {
		problem, next.Detail = errRejected, strings.TrimPrefix(problem.Error(), errRejected.Error()+": ")
	}
	next.Problem, next.StaleSince = "", time.Time{}
	if problem != nil {
		next.Problem, next.StaleSince = problem.Error(), r.StaleSince
		if r.Synced() && r.StaleSince.IsZero() {
			next.StaleSince = r.Heartbeat
		}
	}
	next.Worker, next.Heartbeat, next.Expires = s.worker.peers.self, time.Now(), time.Now().Add(holds)
	ctx, cancel := context.WithTimeout(ctx, s.worker.options.maxGap()/3)
	defer cancel()
	if err := client.PutRecord(ctx, &next); err != nil {
		return err
	}
	*r = next
	return nil
}

// hold runs a session on a record that has been claimed, and returns why it ended.
func (s *stream) hold(record *opensearch.Record, problem error) error {
	x := &session{stream: s, record: record, attempted: time.Now(), problem: problem, news: make(chan struct{}, 1)}
	x.ctx, x.end = context.WithCancelCause(s.ctx)
	var running sync.WaitGroup
	if s.name.Resource == opensearch.Pods {
		if x.writesFacts = record.HasFacts || x.addFactFields(); !x.writesFacts {
			running.Go(x.awaitFactFields)
		}
	}
	if record.Position != "" && x.writesFacts && !record.HasFacts {
		outgoing := x.resumed()
		x.outgoing = outgoing
		running.Go(func() { x.followOutgoing(outgoing) })
	} else if record.Position != "" {
		x.active = x.resumed()
	}
	running.Go(x.follow)
	running.Go(x.audit)
	x.keepRecord()
	running.Wait()
	x.farewell()
	return context.Cause(x.ctx)
}
