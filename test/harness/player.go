package harness

import (
	"context"
	"errors"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	listersv1 "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
)

// player is the part of a Kubelet that pretends to run containers. As on a real node, what the containers do is kept
// in memory, and a pod's status is only a report of it. So a write that fails is simply made again, and containers
// outlive a kube-apiserver.
type player struct {
	kubelet *Kubelet
	scripts []Script
	// pods belongs to the goroutine of the current session.
	pods map[cache.ObjectName]*playedPod
}

func newPlayer(kubelet *Kubelet, scripts []Script) *player {
	return &player{kubelet: kubelet, scripts: scripts, pods: map[cache.ObjectName]*playedPod{}}
}

// session is a player's connection to one run of the kube-apiserver.
type session struct {
	*player
	client     kubernetes.Interface
	events     record.EventRecorder
	queue      workqueue.TypedRateLimitingInterface[cache.ObjectName]
	reported   listersv1.PodLister
	configMaps listersv1.ConfigMapLister
	secrets    listersv1.SecretLister
}

// start plays the pods until stop is called.
func (p *player) start() (stop func(), err error) {
	config := rest.CopyConfig(p.kubelet.cluster.Config)
	config.UserAgent = "kubelet" // which becomes the field manager, and so the author in the history
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	factory := informers.NewSharedInformerFactory(client, 0)
	core := factory.Core().V1()
	s := &session{
		player: p, client: client,
		queue:    workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[cache.ObjectName](10*time.Millisecond, time.Second)),
		reported: core.Pods().Lister(), configMaps: core.ConfigMaps().Lister(), secrets: core.Secrets().Lister(),
	}
	err = errors.Join(
		onChange(core.Pods().Informer(), s.queue.Add),
		onChange(core.ConfigMaps().Informer(), s.enqueueNeighbours),
		onChange(core.Secrets().Informer(), s.enqueueNeighbours),
	)
	if err != nil {
		s.queue.ShutDown()
		return nil, err
	}

	// The zero logger drops complaints about events for a namespace that is being deleted.
	ctx, cancel := context.WithCancel(klog.NewContext(p.kubelet.ctx, klog.Logger{}))
	broadcaster := record.NewBroadcaster(record.WithContext(ctx))
	broadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: client.CoreV1().Events(metav1.NamespaceAll)})
	s.events = broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: "kubelet"})
	factory.Start(ctx.Done())
	var running sync.WaitGroup
	running.Go(func() {
		factory.WaitForCacheSync(ctx.Done())
		s.work(ctx)
	})
	return func() {
		cancel()
		s.queue.ShutDown()
		running.Wait()
		factory.Shutdown()
	}, nil
}

func onChange(informer cache.SharedIndexInformer, changed func(cache.ObjectName)) error {
	handle := func(object any) {
		if name, err := cache.DeletionHandlingObjectToName(object); err == nil {
			changed(name)
		}
	}
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: handle, UpdateFunc: func(_, object any) { handle(object) }, DeleteFunc: handle,
	})
	return err
}

// enqueueNeighbours has every pod that could use a ConfigMap or a Secret looked at again.
func (s *session) enqueueNeighbours(config cache.ObjectName) {
	pods, _ := s.reported.Pods(config.Namespace).List(labels.Everything()) // a cache cannot fail to list
	for _, pod := range pods {
		s.queue.Add(cache.MetaObjectToName(pod))
	}
}

func (s *session) work(ctx context.Context) {
	for {
		name, isShutDown := s.queue.Get()
		if isShutDown || ctx.Err() != nil {
			return
		}
		if err := s.sync(ctx, name); err != nil {
			s.queue.AddRateLimited(name)
		} else {
			s.queue.Forget(name)
		}
		s.queue.Done(name)
	}
}

// sync brings a pod's containers up to the present, and reports them. The Kubelet's own watch finishes deletions.
func (s *session) sync(ctx context.Context, name cache.ObjectName) error {
	pod, _ := s.reported.Pods(name.Namespace).Get(name.Name) // the only error is that there is none
	if pod == nil || pod.Spec.NodeName == "" || pod.DeletionTimestamp != nil {
		delete(s.pods, name)
		return nil
	}
	played := s.pods[name]
	if played == nil || played.uid != pod.UID {
		if len(pod.Status.ContainerStatuses) > 0 {
			return nil // RunPod started it earlier, and its status is the caller's business
		}
		played = &playedPod{
			uid: pod.UID, ip: s.kubelet.admit(types.NamespacedName(name), pod.UID).String(),
			started: statusTime(time.Now()), containers: map[string]*playedContainer{},
		}
		s.pods[name] = played
	}
	updated := pod.DeepCopy()
	s.play(played, updated)
	if equality.Semantic.DeepEqual(pod.Status, updated.Status) {
		return nil
	}
	_, err := s.client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, updated, metav1.UpdateOptions{})
	return err
}

// statusTime drops what the API would, so that an unchanged status is equal to the one that was read back.
func statusTime(t time.Time) metav1.Time { return metav1.NewTime(t.Truncate(time.Second)) }
