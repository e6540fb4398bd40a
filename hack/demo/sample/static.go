package sample

import (
	"context"
	"fmt"
	"hash/crc32"
	"maps"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"fleetlens.io/fleetlens/test/harness"
)

const (
	controllerManager  = "kube-controller-manager"
	revisionAnnotation = "deployment.kubernetes.io/revision"
)

// Fill gives members that have not joined their workload, joins them, and waits until it is cached. No controllers run:
// it writes what they would have, so it is quick, and nothing changes afterwards.
func Fill(ctx context.Context, fleet *harness.Fleet) error {
	for i, member := range fleet.Members {
		if err := populate(ctx, member, sites[i]); err != nil {
			return fmt.Errorf("populating %s: %w", member.Name, err)
		}
	}
	return join(ctx, fleet)
}

func populate(ctx context.Context, member *harness.Member, site site) error {
	nodes, err := site.addNodes(ctx, member, func(int, *corev1.Node) {})
	if err != nil {
		return err
	}
	p := &populator{Member: member, nodes: nodes}
	for _, app := range site.apps {
		if err := p.deploy(ctx, app); err != nil {
			return fmt.Errorf("%s: %w", app.name, err)
		}
	}
	for _, node := range nodes {
		member.Kubelet.AutoStart(node)
	}
	return site.addDatabases(ctx, member)
}

type populator struct {
	*harness.Member
	nodes  []string
	placed int
}

func (p *populator) deploy(ctx context.Context, app app) error {
	if err := p.CreateNamespace(ctx, app.namespace); err != nil {
		return err
	}
	deployment, err := p.createDeployment(ctx, app)
	if err != nil {
		return err
	}
	replicaSet, err := p.createReplicaSet(ctx, app, deployment)
	if err != nil {
		return err
	}
	for i := range app.replicas {
		fault := healthy
		if i < app.broken {
			fault = app.fault
		}
		if err := p.createPod(ctx, replicaSet, fault); err != nil {
			return err
		}
	}
	return p.Expose(ctx, app.namespace, app.name, app.labels())
}

func (p *populator) createDeployment(ctx context.Context, app app) (*appsv1.Deployment, error) {
	deployments := p.Client.AppsV1().Deployments(app.namespace)
	deployment, err := deployments.Create(ctx, app.deployment(), metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	deployment.Annotations = map[string]string{revisionAnnotation: "1"}
	deployment.Status = statusOf(deployment, app.broken)
	return deployments.UpdateStatus(ctx, deployment, metav1.UpdateOptions{FieldManager: controllerManager})
}

func statusOf(deployment *appsv1.Deployment, broken int32) appsv1.DeploymentStatus {
	available := appsv1.DeploymentCondition{
		Type: appsv1.DeploymentAvailable, Status: corev1.ConditionTrue, Reason: "MinimumReplicasAvailable",
		LastUpdateTime: metav1.Now(), LastTransitionTime: metav1.Now(),
	}
	if broken > 0 {
		available.Status, available.Reason = corev1.ConditionFalse, "MinimumReplicasUnavailable"
		available.Message = "Deployment does not have minimum availability."
	}
	replicas := *deployment.Spec.Replicas
	ready := replicas - broken
	return appsv1.DeploymentStatus{
		ObservedGeneration: deployment.Generation,
		Replicas:           replicas, UpdatedReplicas: replicas,
		ReadyReplicas: ready, AvailableReplicas: ready, UnavailableReplicas: broken,
		Conditions: []appsv1.DeploymentCondition{available},
	}
}

func (p *populator) createReplicaSet(ctx context.Context, app app, owner *appsv1.Deployment) (*appsv1.ReplicaSet, error) {
	// As in real clusters, the same template gives the same name in every member.
	hash := rand.SafeEncodeString(strconv.Itoa(int(crc32.ChecksumIEEE([]byte(app.name + app.version)))))
	template := owner.Spec.Template.DeepCopy()
	template.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = hash

	replicaSets := p.Client.AppsV1().ReplicaSets(app.namespace)
	replicaSet, err := replicaSets.Create(ctx, &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{
			Name: app.name + "-" + hash, Labels: template.Labels, Annotations: owner.Annotations,
			OwnerReferences: ownedBy(owner, "Deployment"),
		},
		Spec: appsv1.ReplicaSetSpec{Replicas: &app.replicas, Selector: &metav1.LabelSelector{MatchLabels: template.Labels}, Template: *template},
	}, metav1.CreateOptions{FieldManager: controllerManager})
	if err != nil {
		return nil, err
	}
	message := fmt.Sprintf("Scaled up replica set %s from 0 to %d", replicaSet.Name, app.replicas)
	if err := p.record(ctx, owner, "apps/v1", "Deployment", event{corev1.EventTypeNormal, "deployment-controller", "ScalingReplicaSet", message}); err != nil {
		return nil, err
	}
	replicaSet.Status = appsv1.ReplicaSetStatus{
		ObservedGeneration: replicaSet.Generation,
		Replicas:           app.replicas, FullyLabeledReplicas: app.replicas,
		ReadyReplicas: owner.Status.ReadyReplicas, AvailableReplicas: owner.Status.AvailableReplicas,
	}
	return replicaSets.UpdateStatus(ctx, replicaSet, metav1.UpdateOptions{FieldManager: controllerManager})
}

func (p *populator) createPod(ctx context.Context, owner *appsv1.ReplicaSet, fault fault) error {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: owner.Namespace, GenerateName: owner.Name + "-", Labels: maps.Clone(owner.Labels),
			OwnerReferences: ownedBy(owner, "ReplicaSet"),
		},
		Spec: owner.Spec.Template.Spec,
	}
	if fault != unschedulable {
		pod.Spec.NodeName = p.nodes[p.placed%len(p.nodes)]
		p.placed++
	}
	pod, err := p.RunPod(ctx, pod, fault.setStatus)
	if err != nil {
		return err
	}

	log, starting := p.Kubelet.Log(pod.Namespace, pod.Name, harness.Container), "starting "+pod.Spec.Containers[0].Image+" in "+p.Name
	switch fault {
	case healthy:
		log.Append(starting, "listening on :8080")
	case crashLoop:
		crash := []string{starting, "connecting to database orders", "fatal: database orders is read-only: no primary has been elected"}
		log.Append(crash...)
		log.Restart()
		log.Append(crash...)
	}
	return p.record(ctx, pod, "v1", "Pod", fault.event(pod))
}

func ownedBy(owner metav1.Object, kind string) []metav1.OwnerReference {
	return []metav1.OwnerReference{*metav1.NewControllerRef(owner, appsv1.SchemeGroupVersion.WithKind(kind))}
}

type event struct {
	kind, source, reason, message string
}

func (p *populator) record(ctx context.Context, about metav1.Object, apiVersion, kind string, e event) error {
	_, err := p.Client.CoreV1().Events(about.GetNamespace()).Create(ctx, &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{GenerateName: about.GetName() + "-"},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: apiVersion, Kind: kind, Namespace: about.GetNamespace(), Name: about.GetName(), UID: about.GetUID(),
		},
		Type: e.kind, Source: corev1.EventSource{Component: e.source}, Reason: e.reason, Message: e.message,
		Count: 1, FirstTimestamp: metav1.Now(), LastTimestamp: metav1.Now(),
	}, metav1.CreateOptions{})
	return err
}
