package replica

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"fleetlens.io/fleetlens/internal/ingest"
)

// catchUpWait is how long a new leader waits for changes that the last one had seen. Past it, readers are warned.
const catchUpWait = 2 * time.Second

// term is one leadership, with one base for its versions. Its connections end with it.
type term struct {
	replica *Replica
	ctx     context.Context
	end     context.CancelFunc
	// caughtUp is set once the cache is fit to be served.
	caughtUp atomic.Bool
	standing atomic.Pointer[standing]
}

type standing struct {
	reserved int64
	// expires is when another replica may take the Lease.
	expires time.Time
	// watchful is how long this one would know of that, as far as the host lets it. A process that finds it in the
	// past has been frozen, and must see the Lease before it answers anyone. A freeze that stops the monotonic clock
	// too, as a suspend does, goes unnoticed until the next renewal.
	watchful time.Time
	// cutOff is set if the last attempt to renew had no answer from the host.
	cutOff bool
}

func (r *Replica) beginTerm(ctx context.Context, progress ingest.Marks) *term {
	t := &term{replica: r}
	t.ctx, t.end = context.WithCancel(ctx)
	t.standing.Store(&standing{})
	r.terms.Add(1)
	go func() {
		ctx, cancel := context.WithTimeout(t.ctx, catchUpWait)
		defer cancel()
		r.fleet.CatchUp(ctx, progress)
		t.caughtUp.Store(true)
		r.changed.Notify()
	}()
	return t
}

func (t *term) renewed(reserved int64, expires time.Time) {
	t.standing.Store(&standing{reserved: reserved, expires: expires, watchful: expires})
}

// failedToRenew lets the term go on: while the host is away, nobody can be elected.
func (t *term) failedToRenew(err error) {
	s := *t.standing.Load()
	if left := time.Until(s.watchful); left > 0 {
		s.watchful = time.Now().Add(max(left, t.replica.options.LeaseDuration.Duration))
	}
	s.cutOff = !errors.As(err, new(apierrors.APIStatus))
	t.standing.Store(&s)
}

// handOver lets the term finish its requests without further renewals.
func (t *term) handOver() {
	s := *t.standing.Load()
	s.watchful = time.Now().Add(drainLimit + handoverWait)
	t.standing.Store(&s)
}

// silenced says why nothing may be read from a client or written to one just now. Whatever is about to be written
// was numbered before this check, so no version beyond the reservation ever leaves the process.
func (t *term) silenced() error {
	switch s := t.standing.Load(); {
	case t.ctx.Err() != nil:
		return errDeposed
	case !t.caughtUp.Load():
		return errCatchingUp
	case time.Until(s.watchful) <= 0:
		return errWoken
	case t.replica.fleet.Version() > s.reserved:
		return errExhausted
	}
	return nil
}

var (
	errDeposed    = errors.New("it is no longer the leader")
	errCatchingUp = errors.New("it is taking over")
	errWoken      = errors.New("it has been frozen, and has not renewed the Lease since")
	errExhausted  = errors.New("it has used all the versions that it has reserved, and cannot renew the Lease")
)

// lapsed reports whether another replica leads by now, if any can reach the host. The term goes on serving.
// Without the host it can authorize only system:masters, so such a caller who reaches both leaders sees two sequences
// of versions.
func (t *term) lapsed() bool {
	s := t.standing.Load()
	return s.cutOff && time.Now().After(s.expires)
}

func (t *term) ready() error {
	if t.lapsed() {
		return errors.New("it cannot reach the host, and its Lease has run out")
	}
	return t.silenced()
}

// shift runs the leader's tasks, and never two runs of them at once.
type shift struct {
	tasks []func(context.Context)

	cancel   context.CancelFunc
	deadline *time.Timer
	done     chan struct{}
}

// extend lets the tasks run until a deadline, and starts them if they have stopped.
func (s *shift) extend(t *term, deadline time.Time) {
	if s.deadline != nil && s.deadline.Stop() {
		s.deadline.Reset(time.Until(deadline))
		return
	}
	previous, done := s.stop(), make(chan struct{})
	ctx, cancel := context.WithCancel(t.ctx)
	s.cancel, s.deadline, s.done = cancel, time.AfterFunc(time.Until(deadline), cancel), done
	go func() {
		defer close(done)
		if <-previous; !t.replica.await(ctx, t.caughtUp.Load) {
			return
		}
		t.replica.shifts.Add(1)
		defer t.replica.shifts.Add(-1)
		var running sync.WaitGroup
		for _, task := range s.tasks {
			running.Go(func() { task(ctx) })
		}
		running.Wait()
	}()
}

// stop ends the tasks, and returns a channel that is closed once they have returned.
func (s *shift) stop() <-chan struct{} {
	if s.done == nil {
		s.done = make(chan struct{})
		close(s.done)
	} else if s.deadline != nil {
		s.deadline.Stop()
		s.cancel()
	}
	return s.done
}
