package podplugin

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/pager"
	"k8s.io/klog/v2"

	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/notify"
)

const (
	listTimeout  = 10 * time.Minute
	watchSeconds = 30 * 60
	// maxPause is the longest between attempts, but for a refusal, which is unlikely to be lifted soon.
	maxPause, maxRefusedPause = 5 * time.Second, time.Minute
)

var errNotListed = errors.New("their list has not ended")

// mirror follows one resource of a member, and keeps a value for each object that matters.
//
// It is not the fleet's cache, because plugins must work whatever the registries select. It is not an informer,
// which may start from an old list, holds all of a list at once, and does not tell when it has fallen behind.
type mirror[V any] struct {
	cluster  *cluster
	resource string
	list     pager.ListPageFunc
	watch    func(context.Context, metav1.ListOptions) (watch.Interface, error)
	selector string
	trim     func(runtime.Object) (V, bool)
	// changed gets the zero value for an object that was not there, or is gone. It may not use the mirror.
	changed func(uid types.UID, before, after V)
	// group, if set before the start, sorts the values for in.
	group func(V) string
	// start begins to follow. It may be called often.
	start func()

	mu     sync.Mutex
	values map[types.UID]V
	groups map[string]sets.Set[types.UID]
	// problem is why the values are not current, and since is when they ceased to be.
	problem error
	since   time.Time
	signal  notify.Signal
}

type listWatcher[L runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// newMirror returns a mirror that costs nothing until it is started or awaited.
func newMirror[L, O runtime.Object, V any](c *cluster, resource string, client listWatcher[L], selector string,
	trim func(O) (V, bool), changed func(uid types.UID, before, after V),
) *mirror[V] {
	m := &mirror[V]{
		cluster: c, resource: resource, watch: client.Watch, selector: selector, changed: changed,
		list: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return client.List(ctx, options)
		},
		trim: func(object runtime.Object) (value V, keep bool) {
			if typed, ok := object.(O); ok {
				value, keep = trim(typed)
			}
			return value, keep
		},
		values: map[types.UID]V{}, groups: map[string]sets.Set[types.UID]{}, problem: errNotListed,
	}
	m.start = sync.OnceFunc(func() { c.spawn(m.run) })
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

func (m *mirror[V]) run(ctx context.Context) {
	owner, logged := m.cluster.member, ""
	backoff := member.NewBackoff(maxRefusedPause)
	for ctx.Err() == nil {
		if health := owner.Health(); !health.Ready() {
			m.setProblem(health.Problem)
			if !owner.Wait(ctx, func() bool { return owner.Health() != health }) {
				return
			}
			m.setProblem(errNotListed)
			continue
		}
		began := time.Now()
		err := m.follow(ctx)
		m.setProblem(err)
		if time.Since(began) > maxRefusedPause {
			backoff = member.NewBackoff(maxRefusedPause)
		}
		pause := backoff.Step()
		if !apierrors.IsForbidden(err) {
			pause = min(pause, wait.Jitter(maxPause, 0.5))
		}
		if ctx.Err() == nil && err.Error() != logged {
			logged = err.Error()
			klog.FromContext(ctx).Error(err, "Pod plugins cannot follow a resource", "resource", m.resource)
		}
		member.Pause(ctx, pause, err)
	}
}

func sleep(ctx context.Context, pause time.Duration) { member.Pause(ctx, pause, nil) }

// follow lists and then watches, until something fails.
func (m *mirror[V]) follow(ctx context.Context) error {
	version, err := m.relist(ctx)
	for err == nil {
		began := time.Now()
		version, err = m.watchFrom(ctx, version)
		// client-go passes off a connection that was cut, or could not be made, as a watch that has ended.
		if err == nil && time.Since(began) < time.Second {
			err = errors.New("the watch was closed at once")
		}
	}
	return err
}

func (m *mirror[V]) relist(ctx context.Context) (version string, err error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		page, err := m.list(ctx, options)
		if err == nil {
			version = page.(metav1.ListInterface).GetResourceVersion()
		}
		return page, err
	})
	pages.PageBufferSize = 0
	listed := sets.New[types.UID]()
	err = pages.EachListItemWithAlloc(ctx, metav1.ListOptions{LabelSelector: m.selector}, func(object runtime.Object) error {
		listed.Insert(m.apply(watch.Modified, object))
		return nil
	})
	if err != nil {
		return "", err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for uid := range m.values {
		if !listed.Has(uid) {
			m.set(uid, *new(V), false)
		}
	}
	return version, nil
}

func (m *mirror[V]) watchFrom(ctx context.Context, version string) (string, error) {
	stream, err := m.watch(ctx, metav1.ListOptions{
		LabelSelector: m.selector, ResourceVersion: version, AllowWatchBookmarks: true, TimeoutSeconds: new(int64(watchSeconds)),
	})
	if err != nil {
		return "", err
	}
	defer stream.Stop()
	m.setProblem(nil)
	for event := range stream.ResultChan() {
		object, ok := event.Object.(metav1.Object)
		if !ok || event.Type == watch.Error {
			return "", apierrors.FromObject(event.Object)
		}
		if version = object.GetResourceVersion(); event.Type != watch.Bookmark {
			m.apply(event.Type, event.Object)
		}
	}
	m.setProblem(errors.New("the watch has ended"))
	return version, ctx.Err()
}

func (m *mirror[V]) apply(change watch.EventType, object runtime.Object) types.UID {
	uid := object.(metav1.Object).GetUID()
	value, keep := m.trim(object)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.set(uid, value, keep && change != watch.Deleted)
	return uid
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
	if m.values[uid] = value; m.group != nil {
		group := m.group(value)
		m.groups[group] = m.groups[group].Union(sets.New(uid))
	}
	m.changed(uid, before, value)
}

func (m *mirror[V]) setProblem(problem error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.problem = problem; problem == nil {
		m.since = time.Time{}
	} else if m.since.IsZero() {
		m.since = time.Now()
	}
	m.signal.Notify()
}
