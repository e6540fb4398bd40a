package worker

import (
	"context"
	"errors"
	"sync"
	"time"

	"fleetlens.io/fleetlens/internal/index/opensearch"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/listwatch"
)

// session is a stream's time as the writer of its record. It ends when the record is found changed or lost.
type session struct {
	*stream
	ctx context.Context
	end context.CancelCauseFunc
	// news asks for the record to be written before its time.
	news chan struct{}
	// writesFacts is set for pods, if the index has the fields for their facts.
	writesFacts bool

	publishing sync.Mutex
	record     *opensearch.Record
	attempted  time.Time

	// mu guards these, and what changes in a generation.
	mu sync.Mutex
	// active is the generation that is being written, or nil.
	active *generation
	// outgoing is a generation without facts, which counts and is kept current until active can take its place.
	outgoing *generation
	// problem is why there is no complete generation to keep current.
	problem error
}

// update changes the session or its generation, and has the record follow.
func (x *session) update(change func()) {
	x.mu.Lock()
	change()
	x.mu.Unlock()
	select {
	case x.news <- struct{}{}:
	default:
	}
}

// keepRecord writes the record at each heartbeat and on news, until the session ends.
func (x *session) keepRecord() {
	options, metrics := &x.worker.options, x.worker.metrics
	retry := member.NewRetry(x.ctx, options.heartbeat()/2, "Cannot write the stream's record")
	current := 0.0
	defer func() { metrics.current.Add(-current) }()
	for err := error(nil); ; {
		if err != nil {
			retry.Pause(err)
		} else {
			retry.Reset()
			select {
			case <-time.After(options.heartbeat()):
			case <-x.news:
			case <-x.ctx.Done():
			}
		}
		var problem error
		if problem, err = x.publish(); x.ctx.Err() != nil {
			return
		}
		metrics.current.Add(-current)
		if current = 0; problem == nil && err == nil {
			current = 1
		}
		metrics.current.Add(current)
	}
}

// generations returns the complete generation that is to count, if there is one, and the ID of one that does not count
// yet. It needs mu.
func (x *session) generations() (counts *generation, building string) {
	g := x.active
	switch {
	case g == nil:
		return x.outgoing, ""
	case !g.complete || x.outgoing != nil && g.problem != nil:
		return x.outgoing, g.ID
	case x.outgoing != nil:
		x.outgoing.cancel(nil)
		x.outgoing = nil
	}
	return g, ""
}

// publish writes the record, and returns the problem that it states. Its position moves only past changes that are
// in the index.
func (x *session) publish() (problem, err error) {
	x.publishing.Lock()
	defer x.publishing.Unlock()
	heartbeat, r := x.worker.options.heartbeat(), x.record
	x.mu.Lock()
	g, building := x.generations()
	problem = x.problem
	x.mu.Unlock()

	r.Building = building
	if g != nil {
		ctx, cancel := context.WithTimeout(x.ctx, heartbeat)
		defer cancel()
		reached, err := g.settle(ctx)
		if problem = reached.problem; err != nil {
			problem = errBehind
		} else {
			r.Position, r.Objects = reached.position, reached.objects
		}
		if r.Generation != g.ID && err != nil {
			r.Position = ""
		}
		r.Generation, r.Shape = g.ID, g.shape
	} else {
		r.Position = ""
	}
	if time.Since(x.attempted) > x.worker.options.maxGap() { // the process was frozen, and so saw no outage
		x.end(errAway)
		return problem, errAway
	}
	x.attempted = time.Now()
	if err = x.put(x.ctx, r, problem, 3*heartbeat); errors.Is(err, opensearch.ErrSuperseded) {
		x.end(err)
	}
	return problem, err
}

// farewell marks the record of a stream that has been stopped as stale, and leaves it for the next worker to resume.
func (x *session) farewell() {
	if x.stream.ctx.Err() == nil || time.Since(x.record.Heartbeat) > 3*x.worker.options.heartbeat() {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(x.ctx), farewellTimeout)
	defer cancel()
	var problem error
	if x.record.Problem != "" {
		problem = errors.New(x.record.Problem)
	}
	_ = x.put(ctx, x.record, problem, 0) // the next worker may have it already, and otherwise it expires
}

// follow writes one generation after another.
func (x *session) follow() {
	retry := member.NewRetry(x.ctx, listwatch.MaxRetryDelay, "Listing again")
	m := x.remote.Member
	x.mu.Lock()
	g := x.active
	x.mu.Unlock()
	for earlier := new(listwatch.Follower); ; g, earlier = nil, &g.follower {
		if g == nil {
			if !m.WaitReady(x.ctx) {
				return
			}
			g = x.newGeneration()
			g.follower.Succeed(earlier)
		}
		g.cancel(g.follower.Follow(g.ctx))
		if x.ctx.Err() != nil {
			return
		}
		err := context.Cause(g.ctx)
		x.update(func() { x.active, x.problem = nil, err })
		if g.complete && time.Since(g.began) > listwatch.MaxRetryDelay || !m.Health().Ready() { // then the member's probe does the waiting
			retry.Reset()
		}
		if !retry.Pause(err) {
			return
		}
	}
}
