package podplugin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/klog/v2"

	"fleetlens.io/fleetlens/internal/member/discovery"
	"fleetlens.io/fleetlens/internal/member/listwatch"
	"fleetlens.io/fleetlens/internal/notify"
)

var errNotListed = errors.New("their list has not ended")

// mirror follows one resource of a member, and keeps a value for each object that matters. It is not the fleet's
// cache, because plugins must work whatever the registries select.
type mirror[V any] struct {
	cluster  *cluster
	resource string
	// trim reads an object, and reports whether it matters.
	trim func(object []byte) (_ types.UID, _ V, keep bool, _ error)
	// changed gets the zero value for an object that was not there, or is gone. It may not use the mirror.
	changed func(uid types.UID, before, after V)
	// group, if set before the start, sorts the values for in.
	group func(V) string
	// start begins to follow. It may be called often.
	start func()

	// listed has the objects of the list that is being read.
	listed sets.Set[types.UID]

	mu     sync.Mutex
	values map[types.UID]V
	groups map[string]sets.Set[types.UID]
	// problem is why the values are not current, and since is when they ceased to be.
	problem error
	since   time.Time
	signal  notify.Signal
}

// newMirror returns a mirror of a core resource. It costs nothing until it is started or awaited.
func newMirror[O, V any](c *cluster, resource, selector string, trim func(*O) (V, bool), changed func(uid types.UID, before, after V)) *mirror[V] {
	m := &mirror[V]{
		cluster: c, resource: resource, changed: changed,
		values: map[types.UID]V{}, groups: map[string]sets.Set[types.UID]{}, problem: errNotListed,
	}
	m.trim = func(text []byte) (uid types.UID, value V, keep bool, err error) {
		var object O
		if err := json.Unmarshal(text, &object); err != nil {
			return uid, value, false, err
		}
		value, keep = trim(&object)
		return any(&object).(metav1.Object).GetUID(), value, keep, nil
	}
	follower := &listwatch.Follower{Handler: m, Remote: listwatch.Remote{
		Member: c.member, Resource: &discovery.Resource{GVR: corev1.SchemeGroupVersion.WithResource(resource)}, LabelSelector: selector, Plain: true,
	}}
	m.start = sync.OnceFunc(func() {
		if !c.member.Health().Ready() { // no list is under way, so the time without one counts from now
			m.setProblem(errNotListed)
		}
		c.spawn(func(ctx context.Context) {
			follower.Run(klog.NewContext(ctx, klog.FromContext(ctx).WithValues("resource", resource)))
		})
	})
	return m
}

// await waits until the values are current. Once they have not been for as long as a hook may take, it fails at once.
func (m *mirror[V]) await(ctx context.Context) error {
	m.start()
	for {
		changed := m.signal.Changed()
		m.mu.Lock()
		problem, since := m.problem, m.since
		m.mu.Unlock()
		if problem == nil {
			return nil
		}
		if health := m.cluster.member.Health(); !health.Ready() {
			problem = health.Problem
		}
		problem = fmt.Errorf("the %s of %s are not known: %w", m.resource, m.cluster.member.Name, problem)
		if apierrors.IsForbidden(problem) || !since.IsZero() && time.Since(since) > hookLimit {
			return problem
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return problem
		}
	}
}

// in returns the values of a group.
func (m *mirror[V]) in(group string) []V {
	m.mu.Lock()
	defer m.mu.Unlock()
	var values []V
	for uid := range m.groups[group] {
		values = append(values, m.values[uid])
	}
	return values
}

func (m *mirror[V]) BeginList() error {
	m.listed = sets.New[types.UID]()
	return nil
}

func (m *mirror[V]) Add(object, _ []byte) error {
	uid, err := m.apply(watch.Added, object)
	m.listed.Insert(uid)
	return err
}

func (m *mirror[V]) EndPage(int, bool) error { return nil }

func (m *mirror[V]) Commit(string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for uid := range m.values {
		if !m.listed.Has(uid) {
			m.set(uid, *new(V), false)
		}
	}
	m.listed = nil
	return nil
}

func (m *mirror[V]) Opened() { m.setProblem(nil) }

func (m *mirror[V]) Change(e listwatch.Event) (err error) {
	if e.Type != watch.Bookmark {
		_, err = m.apply(e.Type, []byte(e.Object))
	}
	return err
}

// Interrupted counts even a short gap, since a port that was taken during it would be handed out twice.
func (m *mirror[V]) Interrupted(err error, _ bool) {
	m.setProblem(cmp.Or(err, errors.New("the watch has ended")))
}

func (m *mirror[V]) apply(change watch.EventType, object []byte) (types.UID, error) {
	uid, value, keep, err := m.trim(object)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.set(uid, value, keep && change != watch.Deleted)
	return uid, err
}

// set needs the lock, so that whoever hears of a change finds it in the mirror.
func (m *mirror[V]) set(uid types.UID, value V, keep bool) {
	before, known := m.values[uid]
	if known && m.group != nil {
		if group := m.group(before); m.groups[group].Delete(uid).Len() == 0 {
			delete(m.groups, group)
		}
	}
	if !keep {
		if known {
			delete(m.values, uid)
			m.changed(uid, before, *new(V))
		}
		return
	}
	m.values[uid] = value
	if m.group != nil {
		group := m.group(value)
		m.groups[group] = m.groups[group].Union(sets.New(uid))
	}
	m.changed(uid, before, value)
}

func (m *mirror[V]) setProblem(problem error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.problem = problem
	if problem == nil {
		m.since = time.Time{}
	} else if m.since.IsZero() {
		m.since = time.Now()
	}
	m.signal.Notify()
}
