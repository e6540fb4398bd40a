package harness

import (
	"context"
	"errors"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

// AutoStart has a node start the pending pods that others bind to it from now on, as `kubectl debug node` needs. It
// is off by default, since its writes would show in tests that count events.
func (k *Kubelet) AutoStart(node string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.autoStart[node] = true
}

// watchPods does a kubelet's part for pods that have a node. It starts anew with each kube-apiserver, since a
// restored one's versions go back.
func (k *Kubelet) watchPods(ctx context.Context) error {
	k.watchMu.Lock()
	defer k.watchMu.Unlock()
	if k.stopWatch != nil {
		return nil
	}
	// The zero logger drops the reflector's complaints about a kube-apiserver that was killed on purpose.
	watchCtx, cancel := context.WithCancel(klog.NewContext(k.ctx, klog.Logger{}))
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(k.cluster.Client.CoreV1().RESTClient(), "pods", metav1.NamespaceAll,
			fields.OneTermNotEqualSelector("spec.nodeName", "")),
		ObjectType: &corev1.Pod{},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(pod any) { k.syncPod(watchCtx, pod.(*corev1.Pod)) },
			UpdateFunc: func(_, pod any) { k.syncPod(watchCtx, pod.(*corev1.Pod)) },
			DeleteFunc: func(object any) {
				if tombstone, ok := object.(cache.DeletedFinalStateUnknown); ok {
					object = tombstone.Obj
				}
				if pod, ok := object.(*corev1.Pod); ok {
					k.evict(podName(pod), pod.UID)
				}
			},
		},
	})
	var running sync.WaitGroup
	running.Go(func() { informer.RunWithContext(watchCtx) })
	k.stopWatch = func() {
		cancel()
		running.Wait()
	}
	return Wait(ctx, Timeout, func(context.Context) error {
		if !informer.HasSynced() {
			return errors.New(k.cluster.Name + "'s kubelet has not listed the pods")
		}
		return nil
	})
}

func (k *Kubelet) stopWatching() {
	k.watchMu.Lock()
	defer k.watchMu.Unlock()
	if k.stopWatch != nil {
		k.stopWatch()
		k.stopWatch = nil
	}
}

func (k *Kubelet) syncPod(ctx context.Context, pod *corev1.Pod) {
	k.mu.Lock()
	autoStart := k.autoStart[pod.Spec.NodeName]
	k.mu.Unlock()

	pods := k.cluster.Client.CoreV1().Pods(pod.Namespace)
	var err error
	switch {
	case pod.DeletionTimestamp != nil:
		if grace := pod.DeletionGracePeriodSeconds; grace != nil && *grace > 0 {
			err = pods.Delete(ctx, pod.Name, metav1.DeleteOptions{
				GracePeriodSeconds: new(int64(0)),
				Preconditions:      metav1.NewUIDPreconditions(string(pod.UID)),
			})
		}
	case autoStart && pod.Status.Phase == corev1.PodPending && len(pod.Status.ContainerStatuses) == 0:
		pod = pod.DeepCopy()
		k.setRunning(pod)
		_, err = pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	case len(pod.Spec.EphemeralContainers) > len(pod.Status.EphemeralContainerStatuses):
		pod = pod.DeepCopy()
		for _, container := range pod.Spec.EphemeralContainers[len(pod.Status.EphemeralContainerStatuses):] {
			pod.Status.EphemeralContainerStatuses = append(pod.Status.EphemeralContainerStatuses, runningContainer(container.Name, container.Image))
		}
		_, err = pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	}
	// A conflict means that a newer event is on its way.
	if err != nil && ctx.Err() == nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
		klog.ErrorS(err, "The harness's kubelet could not sync a pod", "member", k.cluster.Name, "pod", klog.KObj(pod))
	}
}

func podName(pod *corev1.Pod) types.NamespacedName {
	return types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}
}
