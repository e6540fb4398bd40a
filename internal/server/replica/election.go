package replica

import (
	"cmp"
	"context"
	"math"
	"net"
	"strconv"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"
)

// election reads and writes the Lease. It is not client-go's, which finds a vacancy only by polling, cannot write
// a reservation in the same step as the holder, and ends a leadership when the host is merely away.
type election struct {
	*Replica
	pokes, resigning, resigned chan struct{}

	// The rest belongs to run.

	tasks shift
	// known is the view as it will next be published. Its reservation is the highest ever seen, and so outlasts a
	// Lease that is deleted.
	known view
	// vacant is when the Lease was first found to be free, or zero.
	vacant time.Time
	// failed is when the host last failed to answer, or refused.
	failed time.Time
}

func newElection(r *Replica, tasks []func(context.Context)) *election {
	return &election{
		Replica: r, tasks: shift{tasks: tasks}, known: *r.view.Load(),
		pokes: make(chan struct{}, 1), resigning: make(chan struct{}), resigned: make(chan struct{}, 1),
	}
}

func (e *election) run(ctx context.Context) {
	defer func() { <-e.tasks.stop() }()
	_ = wait.PollUntilContextCancel(ctx, 10*time.Millisecond, true, func(context.Context) (bool, error) {
		return e.fleet.Configured() || e.leaving.Err() != nil, nil
	})
	for resigning := e.resigning; ctx.Err() == nil; {
		began := time.Now()
		next, err := e.step(ctx, began, resigning == nil)
		switch {
		case apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err):
			next = time.Now().Add(10 * time.Millisecond)
		case err != nil && ctx.Err() == nil:
			klog.FromContext(ctx).Error(err, "Cannot read or write the Lease", "lease", klog.KRef(e.options.ResourceNamespace, e.options.ResourceName))
			e.failed = time.Now()
			if e.known.term != nil {
				e.known.term.failedToRenew(err)
			}
			fallthrough
		default:
			if resigning == nil {
				signal(e.resigned)
			}
		}
		select {
		case <-time.After(time.Until(next)):
		case <-e.pokes:
		case <-resigning:
			resigning = nil
		case <-ctx.Done():
		}
	}
}

// resign returns once the Lease has been given up, or found to be another's, or an attempt has failed.
func (e *election) resign() {
	close(e.resigning)
	<-e.resigned
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// watch makes run look as soon as someone else has written the Lease. It is only for speed, so its errors are
// not reported: run meets them too.
func (e *election) watch(ctx context.Context) {
	options := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", e.options.ResourceName).String()}
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		watcher, err := e.leases.Watch(ctx, options)
		if err != nil {
			return
		}
		defer watcher.Stop()
		for event := range watcher.ResultChan() {
			lease, ok := event.Object.(*coordinationv1.Lease)
			if ok && (event.Type == watch.Deleted || ptr.Deref(lease.Spec.HolderIdentity, "") != e.identity) {
				signal(e.pokes)
			}
		}
	}, e.options.RetryPeriod.Duration)
}

// step is one round of the election, and returns when the next is due. It reads the Lease, and ends this replica's
// term if another holds it. Then a leader renews the Lease, or releases it if it is resigning, and a follower takes it
// once it has been free for long enough. began is from before the read, so a term never outlasts what others count.
func (e *election) step(ctx context.Context, began time.Time, resigning bool) (time.Time, error) {
	next := began.Add(e.options.RetryPeriod.Duration)
	attempt, cancel := context.WithTimeout(ctx, e.options.RenewDeadline.Duration/2)
	defer cancel()
	lease, err := e.leases.Get(attempt, e.options.ResourceName, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		// A deletion changes nothing: the holder makes the Lease again, or else its time runs out.
		lease = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: e.options.ResourceName}}
	case err != nil:
		return next, err
	default:
		e.observe(readRecord(ctx, lease))
	}
	// After a long silence, a missing Lease may have had another holder in between.
	if e.known.term != nil && (e.known.holder != e.identity || lease.UID == "" && time.Since(e.known.seen) > e.known.duration) {
		klog.FromContext(ctx).Info("No longer the leader", "holder", e.known.holder)
		if !resigning || e.known.releasedBy != e.identity {
			e.known.term.end()
		}
		e.known.term = nil
		e.tasks.stop()
	}
	e.publish()

	switch {
	case resigning && e.known.holder == e.identity:
		return next, e.release(attempt, lease)
	case e.known.term != nil:
		if err := e.hold(attempt, lease, e.fleet.Base()); err != nil {
			return next, err
		}
	case e.stopping.Load():
		return next, nil
	default:
		e.fleet.Mirror(e.known.demands)
		if turn := e.turn(); time.Now().Before(turn) {
			return began.Add(min(next.Sub(began), turn.Sub(began))), nil
		}
		if err := e.takeOver(ctx, attempt, lease); err != nil {
			return next, err
		}
	}
	// The others count from when they saw the write, which is after began.
	e.known.term.renewed(e.known.reserved, began.Add(e.options.LeaseDuration.Duration))
	e.tasks.extend(e.known.term, began.Add(e.options.RenewDeadline.Duration))
	e.publish()
	return next, nil
}

// observe compares the Lease's times only with each other, so the replicas' clocks need not agree.
func (e *election) observe(found record) {
	if found.holder != e.known.holder || !found.renewed.Equal(e.known.renewed) {
		e.known.seen, e.vacant = time.Now(), time.Time{}
	}
	found.reserved = max(found.reserved, e.known.reserved)
	if found.holder == e.identity && e.known.term == nil {
		found.progress = e.known.progress // its own write has replaced that, and it may not have heard that it won
	}
	e.known.record = found
}

func (e *election) publish() {
	e.view.Store(new(e.known))
	e.changed.Notify()
}

// turn returns when this replica may take the Lease.
func (e *election) turn() time.Time {
	if e.known.holder == e.identity { // it has won without hearing so
		return time.Time{}
	}
	free := e.known.seen.Add(cmp.Or(e.known.duration, e.options.LeaseDuration.Duration))
	if e.known.holder == "" {
		e.vacant = cmp.Or(e.vacant, time.Now())
		free = e.vacant
	} else if grace := e.failed.Add(e.options.RenewDeadline.Duration); grace.After(free) {
		free = grace // the host has been away, so the holder has had no chance to renew
	}
	// A warm replica goes first, and so does one that remembers what a deleted Lease had reserved.
	if !e.isWarm() || e.known.reserved == 0 {
		return free.Add(e.options.RetryPeriod.Duration)
	}
	return free
}

func (e *election) takeOver(ctx, attempt context.Context, lease *coordinationv1.Lease) error {
	base, last := nextBase(e.fleet, e.known.reserved), e.known.record
	lease.Spec.AcquireTime = new(metav1.NowMicro())
	lease.Spec.LeaseTransitions = new(ptr.Deref(lease.Spec.LeaseTransitions, -1) + 1)
	if err := e.hold(attempt, lease, base); err != nil {
		return err
	}
	klog.FromContext(ctx).Info("Now the leader", "identity", e.identity, "after", cmp.Or(last.holder, last.releasedBy), "version", base)
	e.fleet.Rebase(base)
	e.known.term = e.beginTerm(ctx, last.progress)
	return nil
}

// hold writes this replica into the Lease, with a reservation for versions that count from base.
func (e *election) hold(ctx context.Context, lease *coordinationv1.Lease, base int64) error {
	c := e.fleet
	next := record{
		holder: e.identity, reserved: max(e.known.reserved, base+c.Version()-c.Base()+headroom),
		addresses: map[string]string{}, demands: e.fleet.Demands(),
	}
	if e.known.holder == "" || e.known.holder == e.identity {
		next.releasedBy = e.known.releasedBy
	}
	for _, l := range e.listeners {
		next.addresses[l.name] = net.JoinHostPort(e.options.Address.String(), strconv.Itoa(l.Addr().(*net.TCPAddr).Port))
	}
	return e.write(ctx, lease, next)
}

// release gives the Lease up. The term goes on for the connections that it has, within what it has reserved.
func (e *election) release(ctx context.Context, lease *coordinationv1.Lease) error {
	select {
	case <-e.tasks.stop():
	case <-ctx.Done():
		return ctx.Err()
	}
	t := e.known.term
	if t != nil { // first, since the Lease may be another's before the host's answer is here
		t.handOver()
	}
	err := e.write(ctx, lease, record{
		reserved: e.known.reserved, releasedBy: e.identity, demands: e.fleet.Demands(), progress: e.fleet.Progress(),
	})
	if err == nil {
		klog.FromContext(ctx).Info("Handed the Lease over")
		e.known.term = nil
		e.publish()
	}
	return err
}

func (e *election) write(ctx context.Context, lease *coordinationv1.Lease, next record) (err error) {
	next.annotate(lease)
	lease.Spec.HolderIdentity, lease.Spec.RenewTime = &next.holder, new(metav1.NowMicro())
	lease.Spec.LeaseDurationSeconds = new(int32(math.Ceil(e.options.LeaseDuration.Seconds())))
	if lease.UID == "" {
		lease, err = e.leases.Create(ctx, lease, metav1.CreateOptions{})
	} else {
		lease, err = e.leases.Update(ctx, lease, metav1.UpdateOptions{})
	}
	if err == nil {
		e.observe(readRecord(ctx, lease))
	}
	return err
}
