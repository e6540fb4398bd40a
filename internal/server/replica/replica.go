// Package replica lets several processes serve one fleet with one sequence of versions. A Lease on the host elects
// the one that answers, and reserves its versions. The others keep their caches warm, and pass their TCP
// connections through to it.
package replica

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/component-base/config"

	"fleetlens.io/fleetlens/internal/ingest"
	"fleetlens.io/fleetlens/internal/notify"
	"fleetlens.io/fleetlens/internal/server/h2conn"
)

const (
	// maxWarmUp is how long a replica waits for its first lists before it counts as warm without them.
	maxWarmUp = 2 * time.Minute
	// handoverWait is how long a leader that is stopping keeps the Lease for its requests in flight. It covers a
	// write's wait for the cache. Slower requests finish after the handover.
	handoverWait = 5 * time.Second
	// stragglerWait gives requests that were sent before the client knew of the stop the time to arrive.
	stragglerWait = h2conn.GoAwayPause + 50*time.Millisecond
	// drainLimit is how long a replica that is stopping waits for its connections to end.
	drainLimit = time.Minute
)

// Options say how a replica is elected, and how it stops.
type Options struct {
	config.LeaderElectionConfiguration
	// Address is where the other replicas reach this one's listeners.
	Address net.IP
	// ShutdownDelay is how long it carries on, without being ready, after it has been told to stop.
	ShutdownDelay time.Duration
}

// Fleet is what a replica needs of the fleet: to number its versions, and to hand over how far its streams have come.
type Fleet interface {
	Version() int64
	Base() int64
	Rebase(base int64)

	Configured() bool
	Warm() bool
	Demands() ingest.Marks
	Mirror(demands ingest.Marks)
	Progress() ingest.Marks
	CatchUp(ctx context.Context, progress ingest.Marks)
}

// Replica is one of the processes that serve a fleet.
type Replica struct {
	options   Options
	leases    coordinationclient.LeaseInterface
	fleet     Fleet
	identity  string
	started   time.Time
	listeners []*listener

	view atomic.Pointer[view]
	// changed is notified when the view changes, and when a term may answer again.
	changed notify.Signal
	// reached is the last holder that a connection could be passed to.
	reached        atomic.Value
	warm, stopping atomic.Bool
	// leaving ends when the connections are to be wound up.
	leaving context.Context
	leave   context.CancelFunc
	// closing ends when the clients have had the time to hear of that, and no further request is to begin here.
	closing context.Context
	close   context.CancelFunc

	// passedHere has the connections that followers have passed to this replica, by their tokens.
	passedHere sync.Map
	// connections counts those that are held, served or passed on, and requests those in flight, streams aside.
	connections, requests atomic.Int64
	// These are for the metrics.
	passing, terms, shifts atomic.Int64
}

// view is what a replica knows of the election. It is replaced, never changed.
type view struct {
	record
	// seen is when the Lease was last found to have been renewed, by this process's clock.
	seen time.Time
	// term is set while this replica leads.
	term *term
}

// New returns a replica that has yet to be given its listeners, and run.
func New(leases coordinationclient.LeaseInterface, f Fleet, options Options) *Replica {
	name, _ := os.Hostname() // it only helps people to find the holder
	r := &Replica{options: options, leases: leases, fleet: f, identity: name + "_" + rand.Text()[:10], started: time.Now()}
	r.leaving, r.leave = context.WithCancel(context.Background())
	r.closing, r.close = context.WithCancel(context.Background())
	r.view.Store(&view{seen: r.started})
	return r
}

// Run takes part in the election, and runs the tasks whenever this replica leads and can renew the Lease. Once ctx
// has ended it hands over, and returns when its connections have ended.
func (r *Replica) Run(ctx context.Context, tasks []func(context.Context)) {
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	var parts sync.WaitGroup
	defer parts.Wait()
	defer stop()
	e := newElection(r, tasks)
	parts.Go(func() { e.run(running) })
	parts.Go(func() { e.watch(running) })
	routing, stopRouting := context.WithCancel(running)
	defer stopRouting()
	for _, l := range r.listeners {
		parts.Go(func() { l.run(routing) })
	}

	<-ctx.Done()
	r.stopping.Store(true)
	time.Sleep(r.options.ShutdownDelay)
	r.leave()
	time.Sleep(stragglerWait)
	r.close()
	awaitZero(running, &r.requests, handoverWait)
	e.resign()
	// A connection that is still held has this long to find a leader.
	defer time.AfterFunc(handoverWait, stopRouting).Stop()
	awaitZero(running, &r.connections, drainLimit)
}

func awaitZero(ctx context.Context, count *atomic.Int64, patience time.Duration) {
	_ = wait.PollUntilContextTimeout(ctx, 5*time.Millisecond, patience, true, func(context.Context) (bool, error) { return count.Load() == 0, nil })
}

// isWarm reports whether the cache has once had all that the members would give.
func (r *Replica) isWarm() bool {
	if !r.warm.Load() && r.fleet.Configured() && (time.Since(r.started) > maxWarmUp || r.fleet.Warm()) {
		r.warm.Store(true)
	}
	return r.warm.Load()
}

// Ready says why connections should not be sent to this replica. Only a follower waits for members, so that a
// rolling update keeps a warm cache at hand while the APIService never depends on one.
func (r *Replica) Ready(ctx context.Context) error {
	v := r.view.Load()
	switch {
	case r.stopping.Load():
		return errors.New("it is stopping")
	case v.term != nil:
		return v.term.ready()
	case !r.isWarm():
		return errors.New("its cache is still being filled")
	case v.holder == "" && r.reached.Load() == nil:
		return errors.New("it knows of no leader")
	case v.holder == "" || r.reached.Load() == v.holder:
		return nil // while the leader is being replaced, it holds connections
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	leader, err := r.listeners[0].dial(ctx, v, greetingDrain, newToken()) // for no connection, so it does nothing
	if err != nil {
		return fmt.Errorf("it cannot reach the leader %s: %w", v.holder, err)
	}
	return leader.Close()
}

// await returns true once done does, which is asked after each change, and false if ctx ends first.
func (r *Replica) await(ctx context.Context, done func() bool) bool {
	for ctx.Err() == nil {
		changed := r.changed.Changed()
		if done() {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return false
}
