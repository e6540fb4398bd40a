package virtualnode

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"fleetlens.io/fleetlens/internal/addon"
	"fleetlens.io/fleetlens/internal/member"
)

// syncPod takes one step for the host's pod of a name and the member's. Either may be absent.
//
// A pod never runs twice because it is handed over in three steps, each of which can be repeated:
//
//  1. A copy is created behind a scheduling gate. Any number of these may come and go, since none can run.
//  2. The host's pod records that copy's UID, by a write that is conditional on its version. So it records only one.
//  3. The gate is removed from the copy with that UID.
//
// After the second step no copy is made again: if that one is gone, the pod fails. None of this needs the server to
// remember anything, or to be the only one at work.
func (n *node) syncPod(ctx context.Context, key types.NamespacedName) error {
	if !n.registered() {
		if n.leaving() {
			return n.sweep(ctx, key, nil)
		}
		return nil
	}
	pod := n.hostPod(key)
	if pod == nil || addon.Finished(pod) {
		n.lastSeen.Delete(key)
	}
	err := n.sweep(ctx, key, pod)
	switch {
	case pod == nil:
		return err
	case addon.Finished(pod):
		return errors.Join(err, n.finishDeletion(ctx, pod))
	case sent(pod):
		return errors.Join(err, n.follow(ctx, pod))
	}
	return errors.Join(err, n.send(ctx, pod))
}

func keyOf(pod *corev1.Pod) types.NamespacedName {
	return types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}
}

// readyMember returns the member if it is ready. If not, the pod is looked at again later: an outage can be too
// short for a round to see.
func (n *node) readyMember(key types.NamespacedName) (_ *member.Member, lost *cause) {
	m, lost := n.member()
	if lost == nil && m.Health().Ready() {
		return m, nil
	}
	n.queue.AddAfter(key, maxRetryDelay)
	return nil, lost
}

func (n *node) isOurs(remote *corev1.Pod) bool {
	return remote != nil && remote.Annotations[virtualNodeUIDKey] == string(n.uid)
}

func (n *node) isCopyOf(remote, pod *corev1.Pod) bool {
	return n.isOurs(remote) && pod != nil && remote.Annotations[hostPodUIDKey] == string(pod.UID)
}

// overdue reports whether a pod has been bound for longer than pendingTimeout. If not, it is looked at again then.
func (n *node) overdue(pod *corev1.Pod) bool {
	left := time.Until(boundAt(pod).Add(n.spec().PendingTimeout.Duration))
	if left > 0 {
		n.queue.AddAfter(keyOf(pod), left)
	}
	return left <= 0
}

func (n *node) timedOut(why string) *cause {
	return causef(reasonPendingTimeout, "member %s did not start the pod within %s: %s", n.cluster, n.spec().PendingTimeout.Duration, why)
}

// ending says why a pod is to be stopped, or returns nil.
func (n *node) ending(pod *corev1.Pod) *cause {
	switch {
	case pod.DeletionTimestamp != nil:
		return causef(reasonDeleted, "the pod was deleted on the host")
	case n.leaving():
		return causef(reasonVirtualNodeDeleted, "VirtualNode %s was deleted", n.name)
	}
	return nil
}

// send takes the first two steps.
func (n *node) send(ctx context.Context, pod *corev1.Pod) error {
	if end := n.ending(pod); end != nil {
		return n.report(ctx, pod, failed(pod, end))
	}
	if parked(pod) {
		return n.report(ctx, pod, held(pod, causef(reasonRestartAlways, "a virtual node runs only pods whose restartPolicy is Never or OnFailure")))
	}
	if never := unfit(pod, n.virtual.Load()); never != nil {
		return n.report(ctx, pod, failed(pod, never))
	}
	if n.overdue(pod) {
		return n.report(ctx, pod, failed(pod, n.timedOut(cmp.Or(delegation(pod).Message, "it was not sent in time"))))
	}
	if over := n.allowance.admit(pod, n.spec().Limits, n.boundPods); over != nil {
		return n.holdFor(ctx, pod, over)
	}
	m, lost := n.readyMember(keyOf(pod))
	if lost != nil {
		return n.report(ctx, pod, held(pod, lost))
	} else if m == nil {
		return nil
	}
	remote, err := n.provideCopy(ctx, m, pod)
	if err != nil {
		return n.holdFor(ctx, pod, err)
	}
	next := mirrored(pod, remote, n.delegated())
	metav1.SetMetaDataAnnotation(&next.ObjectMeta, memberPodUIDKey, string(remote.UID))
	return n.report(ctx, pod, next)
}

func (n *node) delegated() *cause {
	return causef(reasonDelegated, "the pod was created in member %s", n.cluster)
}

// holdFor tells a pod what the member said. A failure of the network is only logged: its text has addresses.
func (n *node) holdFor(ctx context.Context, pod *corev1.Pod, err error) error {
	why := n.explain(err)
	if why == nil {
		return err
	}
	return cmp.Or(n.report(ctx, pod, held(pod, why)), error(why))
}

func (n *node) explain(err error) *cause {
	if why, ok := errors.AsType[*cause](err); ok {
		return why
	}
	if _, ok := errors.AsType[*apierrors.StatusError](err); ok && !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) {
		return causef(reasonRefused, "member %s answers: %v", n.cluster, err)
	}
	return nil
}

// provideCopy returns the copy that an earlier attempt left, or makes one.
func (n *node) provideCopy(ctx context.Context, m *member.Member, pod *corev1.Pod) (*corev1.Pod, error) {
	remote, err := readPod(ctx, m, keyOf(pod))
	if err != nil || n.isCopyOf(remote, pod) && remote.DeletionTimestamp == nil {
		return remote, err
	}
	var obstacle error
	if remote != nil {
		obstacle = causef(reasonNameTaken, "member %s has another pod named %s", n.cluster, keyOf(pod))
	}
	remote = copyOf(pod, n.virtual.Load())
	if obstacle == nil {
		obstacle = n.checkReferences(ctx, m, remote)
	}
	if obstacle == nil {
		return n.createCopy(ctx, m, remote)
	}
	// The reader found the obstacle. It is told only to those who may create the pod, and so could find it out.
	if _, err := n.createCopy(ctx, m, remote, metav1.DryRunAll); err != nil && !apierrors.IsAlreadyExists(err) {
		return nil, err
	}
	return nil, obstacle
}

// checkReferences also drops the pull secrets that the member lacks, which are mostly those that the host's
// admission added. While a pod names any, the member does not add those of its own service account.
func (n *node) checkReferences(ctx context.Context, m *member.Member, remote *corev1.Pod) error {
	for _, ref := range required(&remote.Spec) {
		if missing, err := lacks(ctx, m, remote.Namespace, ref); err != nil {
			return err
		} else if missing {
			return causef(reasonMissingObject, "member %s has no %s %s/%s, and the host's is not copied", n.cluster, ref.kind, remote.Namespace, ref.name)
		}
	}
	var kept []corev1.LocalObjectReference
	for _, pull := range remote.Spec.ImagePullSecrets {
		if missing, err := lacks(ctx, m, remote.Namespace, secret(pull.Name)); err != nil {
			return err
		} else if !missing {
			kept = append(kept, pull)
		}
	}
	remote.Spec.ImagePullSecrets = kept
	return nil
}

// follow takes the third step, and then keeps a pod and its copy in step until one of them ends.
func (n *node) follow(ctx context.Context, pod *corev1.Pod) error {
	m, lost := n.readyMember(keyOf(pod))
	if lost != nil {
		why := causef(reasonMemberLost, "%s, so the pod's fate is unknown: it may still run there", lost)
		if joined, _ := n.member(); joined == nil && n.leaving() {
			return n.report(ctx, pod, failed(pod, why))
		}
		return n.report(ctx, pod, unknown(pod, why))
	} else if m == nil {
		return nil
	}
	remote, err := n.readCopy(ctx, m, pod)
	if err != nil {
		return err
	}
	if remote != nil && !n.view.follows(remote) {
		n.queue.AddAfter(keyOf(pod), maxRetryDelay) // or the pod would run for ever on the host
	}
	var withdrawn *cause
	if condition := delegation(pod); condition.Reason == reasonPendingTimeout {
		withdrawn = &cause{condition.Reason, condition.Message}
	}
	end := n.ending(pod)
	switch {
	case !n.isCopyOf(remote, pod) || !isRecorded(remote, pod):
		return n.report(ctx, pod, failed(pod, cmp.Or(withdrawn, end,
			causef(reasonDeletedInMember, "the pod is gone from member %s, and how it ended is unknown", n.cluster))))
	case withdrawn != nil && remote.DeletionTimestamp != nil && remote.Status.Phase != corev1.PodSucceeded:
		// Its kubelet may have started it just then, and gets the grace period to stop it.
		if left := time.Until(remote.DeletionTimestamp.Time); left > 0 && !addon.Finished(remote) {
			n.queue.AddAfter(keyOf(pod), left)
			return nil
		}
		return n.report(ctx, pod, failed(pod, withdrawn))
	case addon.Finished(remote):
	case end != nil:
		err = n.stopCopy(ctx, m, remote, pod.DeletionGracePeriodSeconds)
	case !started(remote) && !started(pod) && n.overdue(pod):
		// The pod says so first, or a copy that is gone could not be told from one that someone else deleted.
		if withdrawn == nil {
			return n.report(ctx, pod, mirrored(pod, remote, n.timedOut(waitingFor(remote))))
		}
		return n.tell(pod, n.deleteCopy(ctx, m, remote, nil))
	case gated(remote):
		err = n.releaseCopy(ctx, m, remote)
	}
	return errors.Join(n.tell(pod, err), n.report(ctx, pod, mirrored(pod, remote, n.delegated())))
}

// isRecorded reports whether a copy is the one that may run. One that is gated again, although the pod has started,
// comes from a backup. If someone has removed the record, only a copy that was let through can be that one.
func isRecorded(remote, pod *corev1.Pod) bool {
	recorded := pod.Annotations[memberPodUIDKey]
	if gated(remote) {
		return recorded == string(remote.UID) && !started(pod)
	}
	return recorded == string(remote.UID) || recorded == ""
}

// stopCopy never deletes at once, so that the copy is not gone before its containers are.
func (n *node) stopCopy(ctx context.Context, m *member.Member, remote *corev1.Pod, graceSeconds *int64) error {
	if graceSeconds != nil {
		graceSeconds = new(max(*graceSeconds, 1))
	}
	if given := remote.DeletionGracePeriodSeconds; given != nil && (graceSeconds == nil || *given <= *graceSeconds) {
		return nil
	}
	return n.deleteCopy(ctx, m, remote, graceSeconds)
}

// tell passes on to a pod's owner that the member refused a write.
func (n *node) tell(pod *corev1.Pod, err error) error {
	if why := n.explain(err); why != nil {
		n.events.Event(pod, corev1.EventTypeWarning, why.reason, why.message)
		return why
	}
	return err
}

// unwanted reports whether a member's pod is a copy that follow does not look after, and that is not just kept for
// its logs.
func (n *node) unwanted(remote, pod *corev1.Pod) bool {
	if !n.isOurs(remote) || remote.DeletionTimestamp != nil {
		return false
	}
	return !n.isCopyOf(remote, pod) || addon.Finished(pod) && (!addon.Finished(remote) || n.ending(pod) != nil)
}

// sweep deletes an unwanted copy. It suspects from memory, and then asks both clusters.
func (n *node) sweep(ctx context.Context, key types.NamespacedName, pod *corev1.Pod) error {
	if !n.unwanted(n.view.cachedCopy(key), pod) {
		return nil
	}
	m, _ := n.readyMember(key)
	if m == nil {
		return nil
	}
	remote, err := readPod(ctx, m, key)
	if err != nil {
		return err
	}
	pod, err = n.host.kube.CoreV1().Pods(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || n.leaving() && !n.registered() {
		pod = nil
	} else if err != nil {
		return err
	}
	if !n.unwanted(remote, pod) {
		return nil
	}
	if err := n.deleteCopy(ctx, m, remote, nil); err != nil {
		return fmt.Errorf("deleting what is left in member %s: %w", n.cluster, err)
	}
	return nil
}

// finishDeletion does what a kubelet does once a deleted pod's containers have stopped.
func (n *node) finishDeletion(ctx context.Context, pod *corev1.Pod) error {
	if grace := pod.DeletionGracePeriodSeconds; grace == nil || *grace == 0 {
		return nil
	}
	return n.host.kube.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{
		GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(pod.UID)),
	})
}

// report writes a pod's next state, if the pod is still as it was read, with an Event for each new cause.
func (n *node) report(ctx context.Context, pod, next *corev1.Pod) error {
	if equality.Semantic.DeepEqual(pod, next) {
		return nil
	}
	if _, err := n.host.kube.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, next, metav1.UpdateOptions{}); err != nil {
		return err
	}
	before, after := delegation(pod), delegation(next)
	switch {
	case before.Reason == after.Reason && before.Message == after.Message, after.Reason == reasonDeleted:
	case after.Reason == reasonDelegated:
		n.events.Event(pod, corev1.EventTypeNormal, after.Reason, after.Message)
	default:
		n.events.Event(pod, corev1.EventTypeWarning, after.Reason, after.Message)
	}
	return nil
}
