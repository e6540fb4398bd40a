package virtualnode

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"fleetlens.io/fleetlens/internal/member"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

const (
	workersPerNode = 4
	maxRetryDelay  = 10 * time.Second
)

// node runs one VirtualNode. Each has its own queue and workers, so that a slow member holds up no other.
type node struct {
	*Controller
	name, cluster string
	uid           types.UID
	hostVersion   string
	events        record.EventRecorder
	stop          context.CancelFunc

	virtual atomic.Pointer[fleetv1alpha1.VirtualNode]
	// hostNodes has the host's Node of this name, and hostPods the pods that are bound to it.
	hostNodes, hostPods toolscache.Store
	queue               workqueue.TypedRateLimitingInterface[types.NamespacedName]
	view                *view
	allowance           allowance
	// lastSeen has, by the name of each pod that is followed, the member's version when its copy was last read.
	lastSeen sync.Map

	// The rest belongs to the goroutine of the rounds.
	circumstances      circumstances
	capacity           corev1.ResourceList
	measured, renewed  time.Time
	measuredGeneration int64
}

// circumstances are what the handling of every pod depends on.
type circumstances struct {
	generation              int64
	member                  *member.Member
	ready, lost, registered bool
}

func newNode(c *Controller, events record.EventRecorder, virtual *fleetv1alpha1.VirtualNode) *node {
	n := &node{
		Controller: c, name: virtual.Name, cluster: virtual.Spec.Cluster, uid: virtual.UID, events: events,
		queue: workqueue.NewTypedRateLimitingQueue(
			workqueue.NewTypedItemExponentialFailureRateLimiter[types.NamespacedName](100*time.Millisecond, maxRetryDelay)),
		view: newView(c.fleet, virtual), capacity: virtual.Status.Capacity,
	}
	n.configure(virtual)
	return n
}

// configure does the webhook's part again, since a host may have lost its registration.
func (n *node) configure(virtual *fleetv1alpha1.VirtualNode) {
	virtual = virtual.DeepCopy()
	virtual.Spec.Template = completeTemplate(&virtual.Spec)
	if virtual.Spec.PendingTimeout == nil {
		virtual.Spec.PendingTimeout = &metav1.Duration{Duration: n.defaults.PendingTimeout}
	}
	n.virtual.Store(virtual)
}

func (n *node) spec() *fleetv1alpha1.VirtualNodeSpec { return &n.virtual.Load().Spec }
func (n *node) leaving() bool                        { return n.virtual.Load().DeletionTimestamp != nil }

func (n *node) run(ctx context.Context) {
	ctx = klog.NewContext(ctx, klog.FromContext(ctx).WithValues("virtualNode", n.name))
	var running sync.WaitGroup
	defer running.Wait()
	defer n.queue.ShutDown()

	var synced []toolscache.InformerSynced
	watch := func(resource, field string, object runtime.Object, handler toolscache.ResourceEventHandlerFuncs) toolscache.Store {
		store, informer := toolscache.NewInformerWithOptions(toolscache.InformerOptions{
			ListerWatcher: toolscache.NewListWatchFromClient(n.host.kube.CoreV1().RESTClient(), resource, "", fields.OneTermEqualSelector(field, n.name)),
			ObjectType:    object, Handler: handler,
		})
		running.Go(func() { informer.RunWithContext(ctx) })
		synced = append(synced, informer.HasSynced)
		return store
	}
	n.hostNodes = watch("nodes", "metadata.name", &corev1.Node{}, toolscache.ResourceEventHandlerFuncs{})
	n.hostPods = watch("pods", "spec.nodeName", &corev1.Pod{}, toolscache.ResourceEventHandlerFuncs{
		AddFunc: n.enqueue, DeleteFunc: n.enqueue, UpdateFunc: n.podChanged,
	})
	if !toolscache.WaitForCacheSync(ctx.Done(), synced...) || !n.readHostVersion(ctx) {
		return
	}
	for range workersPerNode {
		running.Go(func() {
			for n.work(ctx) {
			}
		})
	}

	backoff := member.NewBackoff(maxRetryDelay)
	for delay := time.Duration(0); member.Pause(ctx, delay, nil); {
		if err := n.round(ctx); noteworthy(ctx, err) {
			klog.FromContext(ctx).Error(err, "Cannot keep a virtual node current")
			delay = backoff.Step()
		} else {
			backoff, delay = member.NewBackoff(maxRetryDelay), roundInterval
		}
	}
}

// readHostVersion tries until it succeeds or ctx ends.
func (n *node) readHostVersion(ctx context.Context) bool {
	for backoff, delay := member.NewBackoff(maxRetryDelay), time.Duration(0); member.Pause(ctx, delay, nil); delay = backoff.Step() {
		body, err := n.host.kube.Discovery().RESTClient().Get().AbsPath("/version").Timeout(stepTimeout).DoRaw(ctx)
		if err == nil {
			n.hostVersion = gjson.GetBytes(body, "gitVersion").Str
			return true
		} else if ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Cannot read the host's version")
		}
	}
	return false
}

// noteworthy leaves out the errors that come of acting on an informer that is a moment behind.
func noteworthy(ctx context.Context, err error) bool {
	return err != nil && ctx.Err() == nil && !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) && !apierrors.IsNotFound(err)
}

func (n *node) round(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	virtual := n.virtual.Load()
	n.noticeChanges(virtual)
	if virtual.DeletionTimestamp != nil {
		return n.leave(ctx, virtual)
	}
	if err := n.setFinalizer(ctx, virtual, true); err != nil {
		return err
	}
	return n.publish(ctx, virtual, n.assess(virtual))
}

// noticeChanges queues the pods whose copies have changed in the cache, or all if their circumstances have.
func (n *node) noticeChanges(virtual *fleetv1alpha1.VirtualNode) {
	m, lost := n.member()
	now := circumstances{virtual.Generation, m, m != nil && m.Health().Ready(), lost != nil, n.registered()}
	all := now != n.circumstances
	n.circumstances = now
	for _, key := range n.view.changedCopies(all) {
		n.queue.Add(key)
	}
	if all {
		for _, pod := range n.hostPods.List() {
			n.enqueue(pod)
		}
	}
}

// member returns the member, if it is in the fleet, and why it is lost, if it is. One that has yet to answer a
// server that has just started is neither lost nor ready.
func (n *node) member() (m *member.Member, lost *cause) {
	if m = member.Find(n.fleet.Members(), n.cluster); m == nil {
		return nil, causef(reasonMemberLost, "member %s is not in the fleet", n.cluster)
	}
	if health := m.Health(); !health.Ready() && !health.Connecting() {
		return m, causef(reasonMemberLost, "member %s is not ready (%s)", n.cluster, health.Problem.Reason)
	}
	return m, nil
}

// hostNode returns the host's Node of this name or nil, and whether it was made for this VirtualNode.
func (n *node) hostNode() (current *corev1.Node, ours bool) {
	object, _, _ := n.hostNodes.GetByKey(n.name)
	current, _ = object.(*corev1.Node)
	return current, current != nil && current.Annotations[virtualNodeUIDKey] == string(n.uid)
}

// registered reports whether the pods that are bound to this name are this node's to handle.
func (n *node) registered() bool {
	current, ours := n.hostNode()
	return ours || current == nil && n.leaving()
}

func (n *node) hostPod(key types.NamespacedName) *corev1.Pod {
	object, _, _ := n.hostPods.GetByKey(key.String())
	pod, _ := object.(*corev1.Pod)
	return pod
}

func (n *node) boundPods() []*corev1.Pod {
	var pods []*corev1.Pod
	for _, object := range n.hostPods.List() {
		pods = append(pods, object.(*corev1.Pod))
	}
	return pods
}

func (n *node) enqueue(object any) {
	if name, err := toolscache.DeletionHandlingObjectToName(object); err == nil {
		n.queue.Add(name.AsNamespacedName())
	}
}

// podChanged leaves a pod that is held back to its backoff: a cause whose text differs each time would spin.
func (n *node) podChanged(before, after any) {
	if pod := after.(*corev1.Pod); pod.UID != before.(*corev1.Pod).UID || sent(pod) || pod.DeletionTimestamp != nil {
		n.enqueue(pod)
	}
}

func (n *node) work(ctx context.Context) bool {
	key, closed := n.queue.Get()
	if closed || ctx.Err() != nil {
		return false
	}
	defer n.queue.Done(key)
	step, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	err := n.syncPod(step, key)
	if err == nil {
		n.queue.Forget(key)
		return true
	}
	if _, told := errors.AsType[*cause](err); !told && noteworthy(ctx, err) {
		klog.FromContext(ctx).Error(err, "Cannot keep a virtual node's pod current", "pod", key)
	}
	n.queue.AddRateLimited(key)
	return true
}

// The reasons of conditions and Events.
const (
	reasonReady         = "Ready"
	reasonMemberLost    = "MemberLost"
	reasonNotSynced     = "NotSynced"
	reasonWritesRefused = "WritesRefused"
	reasonNameTaken     = "NameTaken"
	reasonRefusedByHost = "RefusedByHost"
	reasonInvalidSpec   = "InvalidSpec"
	reasonDeleting      = "Deleting"

	reasonDelegated          = "Delegated"
	reasonNamespaceNotListed = "NamespaceNotListed"
	reasonRestartAlways      = "RestartPolicyAlways"
	reasonUnsupported        = "Unsupported"
	reasonOverLimit          = "OverLimit"
	reasonMissingObject      = "MissingInMember"
	reasonRefused            = "RefusedByMember"
	reasonPendingTimeout     = "PendingTimeout"
	reasonDeleted            = "Deleted"
	reasonDeletedInMember    = "DeletedInMember"
	reasonVirtualNodeDeleted = "VirtualNodeDeleted"
)

// maxMessage keeps what a member says inside an Event's limit.
const maxMessage = 1024

// cause is why a Node or a pod is as it is, in the terms of a condition.
type cause struct {
	reason, message string
}

func (c *cause) Error() string { return c.message }

func causef(reason, format string, args ...any) *cause {
	return &cause{reason, fmt.Sprintf("%.*s", maxMessage, fmt.Sprintf(format, args...))}
}
