package worker

import (
	"context"
	"os"
	"slices"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/wait"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"fleetlens.io/fleetlens/internal/notify"
)

// leaseLabel marks the workers' Leases.
const leaseLabel = "fleetlens.io/index-worker"

// peers keeps the worker's Lease, and knows the others'. A worker counts for as long as its Lease exists, and anyone
// deletes one that has not been renewed. The host's load grows with the workers, not with the members.
type peers struct {
	self     string
	leases   coordinationclient.LeaseInterface
	duration time.Duration
	changed  *notify.Signal
	view     atomic.Pointer[view]
	renewed  notify.Signal

	// seen has the time at which each Lease's present version was first read. Clocks of others are not trusted.
	seen map[string]time.Time
}

type view struct {
	names []string
	until time.Time
}

func newPeers(leases coordinationclient.LeaseInterface, duration time.Duration, changed *notify.Signal) *peers {
	p := &peers{self: "fleetlens-index-" + rand.String(10), leases: leases, duration: duration, changed: changed}
	p.view.Store(&view{})
	return p
}

// names returns the workers as they were last seen, in order. They stay while the host is away.
func (p *peers) names() []string { return p.view.Load().names }

// certain reports whether the others still count on this worker. One that is not certain carries on with the streams
// that it has, but claims and deletes no record.
func (p *peers) certain() bool { return time.Now().Before(p.view.Load().until) }

// awaitNews waits until the Leases have been read anew.
func (p *peers) awaitNews(ctx context.Context) {
	for until := time.Now().Add(p.duration); ; {
		renewed := p.renewed.Changed()
		if p.view.Load().until.After(until) {
			return
		}
		select {
		case <-renewed:
		case <-ctx.Done():
			return
		}
	}
}

func (p *peers) run(ctx context.Context) {
	failing := false
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		err := p.renew(ctx)
		if err != nil && ctx.Err() == nil && !failing {
			klog.FromContext(ctx).Error(err, "Cannot renew the worker's Lease")
		}
		failing = err != nil
	}, p.duration/5)
}

func (p *peers) renew(ctx context.Context) error {
	began := time.Now()
	ctx, cancel := context.WithTimeout(ctx, p.duration)
	defer cancel()
	before := p.seen
	if !p.certain() { // what kept this worker from the host may have kept the others too
		before = nil
	}
	list, err := p.leases.List(ctx, metav1.ListOptions{LabelSelector: leaseLabel})
	if err != nil {
		p.seen = nil
		return err
	}
	p.seen = map[string]time.Time{}
	var own *coordinationv1.Lease
	names := []string{p.self}
	for _, lease := range list.Items {
		if lease.Name == p.self {
			own = &lease
			continue
		}
		since, known := before[lease.ResourceVersion]
		if !known {
			since = time.Now()
		}
		p.seen[lease.ResourceVersion] = since
		if began.Sub(since) < time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0))*time.Second || !p.evict(ctx, &lease) {
			names = append(names, lease.Name)
		}
	}
	if err := p.write(ctx, own); err != nil {
		return err
	}
	slices.Sort(names)
	if was := p.view.Swap(&view{names, began.Add(p.duration)}); !slices.Equal(was.names, names) {
		klog.FromContext(ctx).Info("Sharing the members", "workers", len(names))
		p.changed.Notify()
	}
	p.renewed.Notify()
	return nil
}

// evict deletes a Lease unless it has just been renewed, and reports whether it is gone.
func (p *peers) evict(ctx context.Context, lease *coordinationv1.Lease) bool {
	err := p.leases.Delete(ctx, lease.Name, *metav1.NewRVDeletionPrecondition(lease.ResourceVersion))
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
		klog.FromContext(ctx).Error(err, "Cannot delete the Lease of a worker that is gone", "lease", lease.Name)
	}
	return err == nil || apierrors.IsNotFound(err)
}

func (p *peers) write(ctx context.Context, own *coordinationv1.Lease) error {
	now := metav1.NowMicro()
	if own != nil {
		own.Spec.RenewTime = &now
		_, err := p.leases.Update(ctx, own, metav1.UpdateOptions{})
		return err
	}
	hostname, _ := os.Hostname() // only for people to read
	_, err := p.leases.Create(ctx, &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: p.self, Labels: map[string]string{leaseLabel: "true"}},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity: &hostname, LeaseDurationSeconds: new(int32((p.duration + time.Second - 1) / time.Second)), AcquireTime: &now, RenewTime: &now,
		},
	}, metav1.CreateOptions{})
	return err
}

// leave spares the others the wait for the Lease to run out.
func (p *peers) leave(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), farewellTimeout)
	defer cancel()
	if err := p.leases.Delete(ctx, p.self, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
		klog.FromContext(ctx).Error(err, "Cannot delete the worker's Lease")
	}
}
