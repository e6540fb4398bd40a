package faults

import (
	"context"
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	"fleetlens.io/fleetlens/test/harness"
	"fleetlens.io/fleetlens/test/querytest"
)

// queryOnDemand has kinds, written APIVERSION:KIND, cached on demand in a namespace, for the length of a test that is not parallel.
func queryOnDemand(t *testing.T, namespace string, kinds ...string) {
	var selectors []fleetv1alpha1.ResourceSelector
	for i, kind := range kinds {
		selector := fleetv1alpha1.ResourceSelector{Namespace: namespace, OnDemand: true}
		selector.APIVersion, selector.Kind, _ = strings.Cut(kind, ":")
		selectors, kinds[i] = append(selectors, selector), selector.Kind
	}
	harness.Must(t, fleet.Host.CreateRegistry(t.Context(), namespace, selectors...))
	t.Cleanup(func() {
		ctx := context.Background()
		harness.Must(t, fleet.Host.Fleetlens.FleetV1alpha1().ResourceRegistries().Delete(ctx, namespace, metav1.DeleteOptions{}))
		harness.Must(t, harness.Wait(ctx, harness.Timeout, func(ctx context.Context) error {
			if _, err := querytest.Ask(ctx, admin, searchv1alpha1.QuerySpec{Kinds: kinds[:1], Namespaces: []string{namespace}}); err == nil {
				return fmt.Errorf("%s are still served", kinds[0])
			}
			return nil
		}))
	})
	harness.Must(t, fleet.WaitRegistry(t.Context(), namespace))
}

// queryShop is the fleet that docs/queries.md describes, in one member.
type queryShop struct {
	*harness.Member
	t         *testing.T
	namespace string
	node      string
}

func newQueryShop(t *testing.T) (namespace string) {
	namespace = fleet.NewNamespace(t)
	for _, m := range fleet.Members {
		s := queryShop{m, t, namespace, namespace + "-1"}
		s.addNode()
		harness.Must(t, m.Apply(t.Context(), fmt.Sprintf(`
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: %[1]s}, data: {currency: EUR, cache: %[2]q}}
---
{apiVersion: v1, kind: Secret, metadata: {name: db, namespace: %[1]s}, stringData: {password: %[3]s}}
---
{apiVersion: v1, kind: Service, metadata: {name: web, namespace: %[1]s}, spec: {type: NodePort, selector: {app: web}, ports: [{port: 80}]}}`,
			namespace, map[bool]string{true: "off", false: "on"}[m.Name == "m3"], "of-"+m.Name)))
		switch m.Name {
		case "m1":
			s.deploy("web", "nginx:1.25", "250m", 0, 0)
			s.deploy("api", "registry.example/api:2.1", "1", 2)
		case "m2":
			s.deploy("web", "nginx:1.25", "0.25", 0, 0)
			s.deploy("api", "registry.example/api:2.2", "1000m", 12)
		case "m3":
			s.deploy("web", "nginx:latest", "250m", 0)
		}
	}
	return namespace
}

func (s queryShop) addNode() {
	_, err := s.AddNode(s.t.Context(), s.node, func(node *corev1.Node) {
		node.Labels["pool"], node.Spec.Unschedulable = s.namespace, s.Name == "m3"
		node.Status.NodeInfo.KubeletVersion = map[bool]string{true: "v1.31.4", false: "v1.33.2"}[s.Name == "m3"]
	})
	harness.Must(s.t, err)
	s.t.Cleanup(func() {
		harness.Must(s.t, s.Client.CoreV1().Nodes().Delete(context.Background(), s.node, metav1.DeleteOptions{}))
	})
}

// deploy writes what the controllers would, with a pod for each count of restarts. One with over 10 is crashing.
func (s queryShop) deploy(name, image, cpu string, restarts ...int32) {
	ctx, labels, apps := s.t.Context(), map[string]string{"app": name}, s.Client.AppsV1()
	template := corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{Containers: []corev1.Container{{
		Name: name, Image: image,
		Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": resource.MustParse(cpu), "memory": resource.MustParse("512Mi")}},
	}}}}
	if container, settings := &template.Spec.Containers[0], (corev1.LocalObjectReference{Name: "settings"}); name == "web" {
		container.Resources.Limits = corev1.ResourceList{"memory": resource.MustParse("1Gi")}
		container.EnvFrom = []corev1.EnvFromSource{{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: settings}}}
	} else {
		template.Spec.Volumes = []corev1.Volume{{Name: "db", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "db"}}}}
	}
	replicas, ready, selector := int32(len(restarts)), int32(len(restarts)), &metav1.LabelSelector{MatchLabels: labels}
	if restarts[0] > 10 {
		ready--
	}
	meta := func(name string, owner metav1.Object, ownerKind string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Name: name, Namespace: s.namespace, Labels: labels,
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(owner, appsv1.SchemeGroupVersion.WithKind(ownerKind))}}
	}
	deployment, err := apps.Deployments(s.namespace).Create(ctx, &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}, Spec: appsv1.DeploymentSpec{Replicas: &replicas, Selector: selector, Template: template},
	}, metav1.CreateOptions{FieldManager: "helm"})
	harness.Must(s.t, err)
	deployment.Status = appsv1.DeploymentStatus{Replicas: replicas, UpdatedReplicas: replicas, ReadyReplicas: ready, AvailableReplicas: ready}
	_, err = apps.Deployments(s.namespace).UpdateStatus(ctx, deployment, metav1.UpdateOptions{})
	harness.Must(s.t, err)
	set, err := apps.ReplicaSets(s.namespace).Create(ctx, &appsv1.ReplicaSet{
		ObjectMeta: meta(name+"-7d4b9", deployment, "Deployment"), Spec: appsv1.ReplicaSetSpec{Replicas: &replicas, Selector: selector, Template: template},
	}, metav1.CreateOptions{})
	harness.Must(s.t, err)
	set.Status = appsv1.ReplicaSetStatus{Replicas: replicas, ReadyReplicas: ready}
	_, err = apps.ReplicaSets(s.namespace).UpdateStatus(ctx, set, metav1.UpdateOptions{})
	harness.Must(s.t, err)
	template.Spec.NodeName = s.node
	for i, count := range restarts {
		s.run(&corev1.Pod{ObjectMeta: meta(fmt.Sprintf("%s-%c", set.Name, 'a'+i), set, "ReplicaSet"), Spec: template.Spec}, count)
	}
}

func (s queryShop) run(pod *corev1.Pod, restarts int32) {
	pod, err := s.RunPod(s.t.Context(), pod, func(status *corev1.PodStatus) {
		container := &status.ContainerStatuses[0]
		if container.RestartCount = restarts; restarts > 10 {
			container.Ready, container.State = false, corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}
			container.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{ExitCode: 137, Reason: "OOMKilled", FinishedAt: metav1.Now()}
			status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionFalse}}
		}
	})
	harness.Must(s.t, err)
	if restarts > 10 {
		_, err = s.Client.CoreV1().Events(s.namespace).Create(s.t.Context(), &corev1.Event{
			ObjectMeta: metav1.ObjectMeta{Name: pod.Name + ".1"}, Type: corev1.EventTypeWarning, Reason: "BackOff", Count: 40,
			Message: "Back-off restarting failed container", LastTimestamp: metav1.Now(),
			InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: s.namespace, Name: pod.Name, UID: pod.UID},
		}, metav1.CreateOptions{})
		harness.Must(s.t, err)
	}
}
