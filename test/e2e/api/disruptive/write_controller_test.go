package disruptive

import (
	"context"
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"
	applymetav1 "k8s.io/client-go/applyconfigurations/meta/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

// exposingController is written as for one cluster. It holds each Deployment by a finalizer, applies a Service for
// it, and counts its pods into its status.
type exposingController struct {
	client.Client
	recorder events.EventRecorder
}

func (c *exposingController) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	var d appsv1.Deployment
	if err := c.Get(ctx, request.NamespacedName, &d); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	return reconcile.Result{}, c.sync(ctx, &d)
}

func (c *exposingController) sync(ctx context.Context, d *appsv1.Deployment) error {
	const finalizer = "example.com/exposed"
	if d.DeletionTimestamp != nil {
		patch := client.MergeFromWithOptions(d.DeepCopy(), client.MergeFromWithOptimisticLock{})
		controllerutil.RemoveFinalizer(d, finalizer)
		return c.Patch(ctx, d, patch)
	}
	if controllerutil.AddFinalizer(d, finalizer) {
		if err := c.Update(ctx, d); err != nil {
			return err
		}
		c.recorder.Eventf(d, nil, corev1.EventTypeNormal, "Adopted", "Expose", "adopted")
	}
	service := applycorev1.Service(d.Name, d.Namespace).
		WithOwnerReferences(applymetav1.OwnerReference().WithAPIVersion("apps/v1").WithKind("Deployment").WithName(d.Name).WithUID(d.UID).WithController(true)).
		WithSpec(applycorev1.ServiceSpec().WithSelector(d.Spec.Selector.MatchLabels).WithPorts(applycorev1.ServicePort().WithPort(80)))
	if err := c.Apply(ctx, service, client.FieldOwner("exposer")); err != nil {
		return err
	}
	var pods corev1.PodList
	if err := c.List(ctx, &pods, client.InNamespace(d.Namespace), client.MatchingLabels(d.Spec.Selector.MatchLabels)); err != nil {
		return err
	}
	d.Status.Replicas = int32(len(pods.Items))
	return c.Status().Update(ctx, d)
}

func startExposingController(t *testing.T, namespace string) {
	log.SetLogger(klog.Logger{})
	mgr, err := manager.New(admin.Config("qualified"), manager.Options{
		Cache:      cache.Options{DefaultNamespaces: map[string]cache.Config{namespace: {}}},
		Metrics:    metricsserver.Options{BindAddress: "0"},
		Controller: config.Controller{SkipNameValidation: new(true)},
	})
	harness.Must(t, err)
	harness.Must(t, builder.ControllerManagedBy(mgr).For(&appsv1.Deployment{}).Owns(&corev1.Service{}).
		Complete(&exposingController{mgr.GetClient(), mgr.GetEventRecorder("exposer")}))
	ended := make(chan error, 1)
	go func() { ended <- mgr.Start(t.Context()) }()
	t.Cleanup(func() { harness.Must(t, <-ended) })
}

func TestWritesOfAControllerReachEveryCopy(t *testing.T) {
	ctx, s := t.Context(), fixture.NewSite(t)
	harness.Must(t, fleet.Host.CreateRegistry(ctx, s.Namespace, harness.Kinds("events.k8s.io/v1", "Event")...))
	t.Cleanup(func() { fleet.Host.Kubectl().Must(t, "delete", "resourceregistry", s.Namespace) })
	harness.Must(t, fleet.WaitRegistry(ctx, s.Namespace))
	for i, m := range fleet.Members {
		s.CreateDeployment(t, "web", m.Name)
		for n := range i + 1 {
			_, err := m.RunPod(ctx, harness.NewPod(s.Namespace, fmt.Sprint("web-", n), "", map[string]string{"app": "web"}))
			harness.Must(t, err)
		}
	}
	s.AwaitCache(t)
	startExposingController(t, s.Namespace)

	awaitService := func(m *harness.Member, otherThan types.UID) (service *corev1.Service) {
		harness.Eventually(t, func(ctx context.Context) (err error) {
			if service, err = m.Client.CoreV1().Services(s.Namespace).Get(ctx, "web", metav1.GetOptions{}); err == nil && service.UID == otherThan {
				err = fmt.Errorf("%s has its old Service", m.Name)
			}
			return err
		})
		return service
	}
	for i, m := range fleet.Members {
		if service := awaitService(m, ""); !metav1.IsControlledBy(service, s.Deployment(t, m.Name, "web")) || len(service.Spec.Selector) != 1 {
			t.Errorf("%s has the Service %+v", m.Name, service)
		}
		harness.Eventually(t, func(ctx context.Context) error {
			web := s.Deployment(t, m.Name, "web")
			recorded, err := m.Client.CoreV1().Events(s.Namespace).List(ctx, metav1.ListOptions{FieldSelector: "involvedObject.name=web,involvedObject.uid=" + string(web.UID)})
			if err == nil && (int(web.Status.Replicas) != i+1 || len(web.Finalizers) != 1 || len(recorded.Items) == 0) {
				err = fmt.Errorf("%s has %d pods in its status, the finalizers %v and %d events", m.Name, web.Status.Replicas, web.Finalizers, len(recorded.Items))
			}
			return err
		})
		s.Stored(t, m.Name)
	}

	m2, m3 := fleet.Member("m2"), fleet.Member("m3")
	first := awaitService(m2, "")
	harness.Must(t, m2.Client.CoreV1().Services(s.Namespace).Delete(ctx, "web", metav1.DeleteOptions{}))
	awaitService(m2, first.UID)

	m3.Kubectl().In(s.Namespace).Must(t, "delete", "deploy", "web") // which waits for the finalizer to go
	if web := s.Deployment(t, "m1", "web"); len(web.Finalizers) != 1 {
		t.Errorf("m1's copy has lost its finalizer to the deletion of m3's")
	}
}
