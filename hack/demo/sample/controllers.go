package sample

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"fleetlens.io/fleetlens/test/harness"
)

// This file writes what a member's controllers would after a change, under their own names.

const (
	controllerManager  = "kube-controller-manager"
	revisionAnnotation = "deployment.kubernetes.io/revision"
)

// rollOut has a deployer give an app that runs at its first revision another version, and replaces its pods.
func (p *populator) rollOut(ctx context.Context, app app, deployer string) error {
	deployments, pods := p.Client.AppsV1().Deployments(app.namespace), p.Client.CoreV1().Pods(app.namespace)
	old, err := pods.List(ctx, metav1.ListOptions{LabelSelector: "app=" + app.name})
	if err != nil {
		return err
	}
	for _, pod := range old.Items {
		p.nodes = append(p.nodes, pod.Spec.NodeName)
	}
	image := fmt.Appendf(nil, `{"spec":{"template":{"spec":{"containers":[{"name":%q,"image":%q}]}}}}`, harness.Container, app.image())
	deployment, err := deployments.Patch(ctx, app.name, types.StrategicMergePatchType, image, metav1.PatchOptions{FieldManager: deployer})
	if err != nil {
		return err
	}
	deployment.Annotations[revisionAnnotation] = "2"
	deployment.Status.ObservedGeneration = deployment.Generation
	if deployment, err = deployments.UpdateStatus(ctx, deployment, metav1.UpdateOptions{FieldManager: controllerManager}); err != nil {
		return err
	}
	if err := p.runPods(ctx, app, deployment); err != nil {
		return err
	}
	if err := p.scaleToZero(ctx, app.namespace, metav1.GetControllerOf(&old.Items[0]).Name); err != nil {
		return err
	}
	for _, pod := range old.Items {
		if err := pods.Delete(ctx, pod.Name, metav1.DeleteOptions{}); err != nil {
			return err
		}
	}
	return nil
}

func (p *populator) scaleToZero(ctx context.Context, namespace, name string) error {
	replicaSets := p.Client.AppsV1().ReplicaSets(namespace)
	replicaSet, err := replicaSets.Patch(ctx, name, types.MergePatchType, []byte(`{"spec":{"replicas":0}}`), metav1.PatchOptions{FieldManager: controllerManager})
	if err != nil {
		return err
	}
	replicaSet.Status = appsv1.ReplicaSetStatus{ObservedGeneration: replicaSet.Generation}
	_, err = replicaSets.UpdateStatus(ctx, replicaSet, metav1.UpdateOptions{FieldManager: controllerManager})
	return err
}

// crash has all of an app's pods crash again and again, with these last words. It returns their logs.
func (p *populator) crash(ctx context.Context, namespace, name string, lastWords ...string) ([]*harness.Log, error) {
	pods := p.Client.CoreV1().Pods(namespace)
	running, err := pods.List(ctx, metav1.ListOptions{LabelSelector: "app=" + name})
	if err != nil {
		return nil, err
	}
	var logs []*harness.Log
	for _, pod := range running.Items {
		log := p.Kubelet.Log(namespace, pod.Name, harness.Container)
		for range 2 { // for the current run, and the previous
			log.Restart()
			log.Append(p.firstLine(&pod))
			log.Append(lastWords...)
		}
		logs = append(logs, log)
		crashLoop.setStatus(&pod.Status)
		if _, err := pods.UpdateStatus(ctx, &pod, metav1.UpdateOptions{FieldManager: "kubelet"}); err != nil {
			return nil, err
		}
		if err := p.record(ctx, &pod, "v1", "Pod", crashLoop.event(&pod)); err != nil {
			return nil, err
		}
	}
	return logs, p.markUnavailable(ctx, namespace, name, metav1.GetControllerOf(&running.Items[0]).Name)
}

// markUnavailable has an app's ReplicaSet, Deployment and endpoints say that none of its pods is ready.
func (p *populator) markUnavailable(ctx context.Context, namespace, name, replicaSet string) error {
	apps, options := p.Client.AppsV1(), metav1.PatchOptions{FieldManager: controllerManager}
	noneReady := []byte(`{"status":{"readyReplicas":0,"availableReplicas":0}}`)
	if _, err := apps.ReplicaSets(namespace).Patch(ctx, replicaSet, types.MergePatchType, noneReady, options, "status"); err != nil {
		return err
	}
	deployment, err := apps.Deployments(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	deployment.Status = statusOf(deployment, *deployment.Spec.Replicas)
	if _, err := apps.Deployments(namespace).UpdateStatus(ctx, deployment, metav1.UpdateOptions{FieldManager: controllerManager}); err != nil {
		return err
	}
	notReady := []byte(`[{"op":"move","from":"/subsets/0/addresses","path":"/subsets/0/notReadyAddresses"}]`)
	if _, err := p.Client.CoreV1().Endpoints(namespace).Patch(ctx, name, types.JSONPatchType, notReady, options); err != nil {
		return err
	}
	endpointSlices := p.Client.DiscoveryV1().EndpointSlices(namespace)
	slice, err := endpointSlices.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	for i := range slice.Endpoints {
		slice.Endpoints[i].Conditions.Ready = new(false)
	}
	_, err = endpointSlices.Update(ctx, slice, metav1.UpdateOptions{FieldManager: controllerManager})
	return err
}
