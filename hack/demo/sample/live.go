package sample

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"fleetlens.io/fleetlens/test/harness"
)

// installer is the field manager of what a member starts with. The default would be the name of the running program,
// which differs between the demo and a test.
const installer = "demo"

// An unschedulable app asks for so much memory that only a site's first node can hold a pod of it, and only one.
const (
	greedyRequest   = "20Gi"
	firstNodeMemory = "36Gi"
)

// runSite gives a member its nodes, its controllers and its apps, and waits until the pods have settled.
func runSite(ctx context.Context, member *harness.Member, site site) error {
	_, err := site.addNodes(ctx, member, func(i int, node *corev1.Node) {
		// There is room for rollouts, and for whatever a visitor scales up.
		node.Status.Capacity[corev1.ResourceCPU] = resource.MustParse("8")
		if i == 0 {
			node.Status.Capacity[corev1.ResourceMemory] = resource.MustParse(firstNodeMemory)
		}
		node.Status.Allocatable = node.Status.Capacity
	})
	if err != nil {
		return err
	}
	if err := member.RunWorkloads(ctx, site.script(member.Name)); err != nil {
		return err
	}
	for _, app := range site.apps {
		if err := install(ctx, member, app); err != nil {
			return fmt.Errorf("%s: %w", app.name, err)
		}
	}
	if err := site.addDatabases(ctx, member); err != nil {
		return err
	}
	for _, app := range site.apps {
		if err := awaitSettled(ctx, member, app); err != nil {
			return err
		}
	}
	return nil
}

func install(ctx context.Context, member *harness.Member, app app) error {
	core, options := member.Client.CoreV1(), metav1.CreateOptions{FieldManager: installer}
	if err := member.CreateNamespace(ctx, app.namespace); err != nil {
		return err
	}
	if app.settings != nil {
		settings := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: app.name}, Data: app.settings}
		if _, err := core.ConfigMaps(app.namespace).Create(ctx, settings, options); err != nil {
			return err
		}
	}
	deployment := app.deployment()
	if app.fault == unschedulable {
		deployment.Spec.Template.Spec.Containers[0].Resources.Requests[corev1.ResourceMemory] = resource.MustParse(greedyRequest)
	}
	if _, err := member.Client.AppsV1().Deployments(app.namespace).Create(ctx, deployment, options); err != nil || app.isWorker {
		return err
	}
	_, err := core.Services(app.namespace).Create(ctx, app.service(), options)
	return err
}

// awaitSettled waits until all of an app's pods are of its latest template, and all but the broken ones are ready.
func awaitSettled(ctx context.Context, member *harness.Member, app app) error {
	return harness.Wait(ctx, harness.Timeout, func(ctx context.Context) error {
		deployment, err := member.Client.AppsV1().Deployments(app.namespace).Get(ctx, app.name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		status := deployment.Status
		if status.ObservedGeneration != deployment.Generation || status.Replicas != app.replicas ||
			status.UpdatedReplicas != app.replicas || status.ReadyReplicas != app.replicas-app.broken {
			return fmt.Errorf("%s has not settled in %s: %+v", app.name, member.Name, status)
		}
		return nil
	})
}
