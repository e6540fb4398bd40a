package podplugin

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"fleetlens.io/fleetlens/internal/addon"
	"fleetlens.io/fleetlens/internal/member"
)

const (
	workers              = 4
	firstRetry, maxRetry = 250 * time.Millisecond, time.Minute
	// maxReports bounds the Events about one pod, whose failures may all read differently.
	maxReports = 10
)

// controller follows a member's pods that name a plugin, and calls the plugins' hooks.
type controller struct {
	cluster *cluster
	mirror  *mirror[*corev1.Pod]
	queue   workqueue.TypedRateLimitingInterface[use]

	mu      sync.Mutex
	records map[use]*record
}

// use is one pod's use of one plugin. A pod whose label changes ends one and begins another.
type use struct {
	plugin string
	uid    types.UID
}

type record struct {
	// pod is the latest that is known. It is only a name if the watch has not shown it.
	pod   *corev1.Pod
	state state
	// news is set by whatever has come since a worker last took the use. The record must then stay for the next.
	news bool

	// These belong to the worker that has the use.
	added bool
	// reported has the failures that were logged, and whether each has its Event.
	reported map[string]bool
}

type state int

const (
	// unseen is for a pod that a plugin knows of by what it left behind.
	unseen state = iota
	live
	over
)

func newController(c *cluster) *controller {
	k := &controller{
		cluster: c, records: map[use]*record{},
		queue: workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[use](firstRetry, maxRetry)),
	}
	k.mirror = newMirror(c, "pods", pluginLabel, func(pod *corev1.Pod) (*corev1.Pod, bool) {
		pod.ManagedFields = nil
		return pod, true
	}, k.changed)
	return k
}

func (k *controller) changed(uid types.UID, before, after *corev1.Pod) {
	k.mu.Lock()
	defer k.mu.Unlock()
	note := func(pod *corev1.Pod, s state) {
		u := use{pod.Labels[pluginLabel], uid}
		if k.records[u] == nil {
			k.records[u] = &record{}
		}
		k.records[u].pod, k.records[u].state, k.records[u].news = pod, s, true
		k.queue.Add(u)
	}
	if before != nil {
		note(before, over)
	}
	if after != nil && addon.Finished(after) {
		note(after, over)
	} else if after != nil {
		note(after, live)
	}
}

// revisit has a plugin's hook called for a pod: Deleted, if there is no such pod, or it is not the plugin's.
func (k *controller) revisit(plugin string, pod metav1.ObjectMeta) {
	k.mu.Lock()
	defer k.mu.Unlock()
	u := use{plugin, pod.UID}
	if k.records[u] == nil {
		k.records[u] = &record{pod: &corev1.Pod{ObjectMeta: pod}}
	}
	k.records[u].news = true
	k.queue.Add(u)
}

func (k *controller) revisitNode(name string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for u, r := range k.records {
		if r.pod.Spec.NodeName == name {
			k.queue.Add(u)
		}
	}
}

func (k *controller) run(ctx context.Context) {
	// Before the first list every Service would seem to have lost its pod.
	for k.mirror.await(ctx) != nil && ctx.Err() == nil {
		member.Pause(ctx, time.Second, nil)
	}
	for range workers {
		k.cluster.spawn(k.work)
	}
}

func (k *controller) work(ctx context.Context) {
	for {
		u, closed := k.queue.Get()
		if closed || !k.cluster.member.WaitReady(ctx) || ctx.Err() != nil {
			return
		}
		if err := k.sync(ctx, u); err != nil {
			k.queue.AddRateLimited(u)
		} else {
			k.queue.Forget(u)
		}
		k.queue.Done(u)
	}
}

func (k *controller) sync(ctx context.Context, u use) error {
	k.mu.Lock()
	r := k.records[u]
	if r == nil {
		k.mu.Unlock()
		return nil
	}
	pod, s := r.pod, r.state
	r.news = false
	k.mu.Unlock()

	if s == live {
		hook := Plugin.Added
		if r.added {
			hook = Plugin.Updated
		}
		err := k.cluster.call(ctx, u.plugin, func(ctx context.Context, p Plugin) error { return hook(p, ctx, pod.DeepCopy()) })
		r.added = r.added || err == nil
		return k.failed(ctx, u, r, pod, err)
	}

	r.added = false
	if err := k.end(ctx, u, pod, s); err != nil {
		return k.failed(ctx, u, r, pod, err)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if !r.news {
		delete(k.records, u)
	}
	return nil
}

func (k *controller) end(ctx context.Context, u use, pod *corev1.Pod, s state) error {
	if k.cluster.plugins[u.plugin] == nil {
		return nil
	}
	return k.cluster.call(ctx, u.plugin, func(ctx context.Context, p Plugin) error {
		if s == over {
			return p.Deleted(ctx, pod.DeepCopy())
		}
		// The watch may only be late. The reader has no right to get.
		named, err := k.cluster.reader.Pods(pod.Namespace).List(ctx, metav1.ListOptions{
			FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, pod.Name).String(),
		})
		switch {
		case err != nil:
			return err
		case len(named.Items) == 0 || named.Items[0].UID != u.uid:
			return p.Deleted(ctx, pod.DeepCopy())
		case named.Items[0].Labels[pluginLabel] != u.plugin || addon.Finished(&named.Items[0]):
			return p.Deleted(ctx, &named.Items[0])
		}
		return nil
	})
}

// failed tells of each failure once, and returns it. A conflict only means that a watch has news.
func (k *controller) failed(ctx context.Context, u use, r *record, pod *corev1.Pod, err error) error {
	if err == nil || ctx.Err() != nil || apierrors.IsConflict(err) {
		return err
	}
	written, logged := r.reported[err.Error()]
	if written || !logged && len(r.reported) >= maxReports {
		return err
	}
	reportErr := k.cluster.report(ctx, u.plugin, pod, err)
	if !logged {
		klog.FromContext(ctx).Error(k.cluster.explain(pod, err), "A pod plugin failed", "plugin", u.plugin, "pod", klog.KObj(pod), "eventError", reportErr)
	}
	if r.reported == nil {
		r.reported = map[string]bool{}
	}
	r.reported[err.Error()] = reportErr == nil
	return err
}
