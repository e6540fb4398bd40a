package member

import (
	"context"
	"reflect"
	"sync/atomic"
	"time"

	"k8s.io/client-go/util/connrotation"

	"fleetlens.io/fleetlens/internal/notify"
)

// Member is one cluster, from when it joins until it leaves.
type Member struct {
	Name string
	// ID is never given to another member, not even to a later one of the same name.
	ID     uint64
	Joined time.Time
	// Signal tells of changes to the member's spec and health, and to what other packages keep about it.
	notify.Signal

	settings atomic.Pointer[settings]
	health   atomic.Pointer[Health]
	recheck  chan struct{}
	activity activity
	awake    chan struct{}
	// renewalFailure holds a string.
	renewalFailure atomic.Value
	// Connections of requests are closed when the member stops answering. Upgraded ones, such as shells, are left
	// to outlast the outage if they can.
	requests, upgrades *connrotation.ConnectionTracker

	// lifetime ends when the member leaves.
	lifetime context.Context
	leave    context.CancelFunc
}

type settings struct {
	spec       Spec
	transports *transports
	problem    *Problem
	// identityEpoch counts the changes to how callers are impersonated.
	identityEpoch uint64
}

func newMember(ctx context.Context, id uint64, spec Spec) *Member {
	m := &Member{
		Name: spec.Name, ID: id, Joined: time.Now(), recheck: make(chan struct{}, 1), awake: make(chan struct{}),
		requests: connrotation.NewConnectionTracker(), upgrades: connrotation.NewConnectionTracker(),
	}
	m.lifetime, m.leave = context.WithCancel(ctx)
	m.health.Store(&Health{Problem: &Problem{ReasonConnecting, "it has not answered yet"}})
	m.settings.Store(&settings{})
	m.configure(spec)
	if !spec.Asleep {
		m.Wake()
	}
	return m
}

// Spec returns the member's current spec, which must not be changed.
func (m *Member) Spec() *Spec { return &m.settings.Load().spec }

// IdentityEpoch changes whenever a caller might become someone else in the member.
func (m *Member) IdentityEpoch() uint64 { return m.settings.Load().identityEpoch }

func (m *Member) configure(spec Spec) {
	old := m.settings.Load()
	next := &settings{spec: spec, transports: old.transports, problem: spec.Problem, identityEpoch: old.identityEpoch}
	rotated := spec.Credentials != old.spec.Credentials
	if spec.Identity != old.spec.Identity || !reflect.DeepEqual(spec.Impersonation, old.spec.Impersonation) ||
		rotated && spec.Identity == "" {
		next.identityEpoch++
	}
	switch {
	case spec.Problem != nil:
		next.transports = nil
	case old.transports == nil || rotated:
		var err error
		next.transports, err = m.newTransports(&spec)
		if err != nil {
			next.problem = Problemf(ReasonBadCredentials, "its credentials cannot be used: %v", err)
		}
	}
	m.settings.Store(next)
	if next.transports != old.transports || !reflect.DeepEqual(next.problem, old.problem) {
		// Watches that are open carry on with the old credentials, so that a rotation costs no list.
		old.transports.closeIdle()
		m.Recheck()
	}
	m.Notify()
}

// Wait returns true once done does, asking it after each change to the member. It returns false if ctx ends or
// the member leaves first.
func (m *Member) Wait(ctx context.Context, done func() bool) bool {
	for {
		changed := m.Changed()
		if done() {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		case <-m.lifetime.Done():
			return false
		}
	}
}

// WaitReady waits until the member is ready.
func (m *Member) WaitReady(ctx context.Context) bool {
	return m.Wait(ctx, func() bool { return m.Health().Ready() })
}
