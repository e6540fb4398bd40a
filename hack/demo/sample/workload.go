package sample

import (
	"context"
	"fmt"
	"hash/crc32"
	"maps"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"fleetlens.io/fleetlens/test/harness"
)

// populate writes what a member's controllers would have. It returns the logs of the healthy pods.
func populate(ctx context.Context, member *harness.Member, site site) ([]*harness.Log, error) {
	p := &populator{Member: member}
	for i := range site.nodes {
		node, err := member.AddNode(ctx, fmt.Sprintf("%s-%d", site.region, i+1), func(node *corev1.Node) {
			node.Labels[corev1.LabelTopologyRegion] = site.region
			node.Labels[corev1.LabelTopologyZone] = fmt.Sprintf("%s-%c", site.region, 'a'+i)
			node.Labels["node-role.kubernetes.io/worker"] = ""
		})
		if err != nil {
			return nil, err
		}
		p.nodes = append(p.nodes, node.Name)
	}
	for _, app := range site.apps {
		if err := p.deploy(ctx, app); err != nil {
			return nil, fmt.Errorf("%s: %w", app.name, err)
		}
	}
	for _, node := range p.nodes {
		member.Kubelet.AutoStart(node)
	}
	if site.databases == "" {
		return p.logs, nil
	}
	if err := member.Apply(ctx, databaseCRD); err != nil {
		return nil, err
	}
	if err := member.WaitForCRDs(ctx); err != nil {
		return nil, err
	}
	return p.logs, member.Apply(ctx, site.databases)
}

type populator struct {
	*harness.Member
	nodes  []string
	placed int
	logs   []*harness.Log
}

func (p *populator) deploy(ctx context.Context, app app) error {
	if err := p.CreateNamespace(ctx, app.namespace); err != nil {
		return err
	}
	if app.settings != nil {
		settings := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: app.name}, Data: app.settings}
		if _, err := p.Client.CoreV1().ConfigMaps(app.namespace).Create(ctx, settings, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	deployment, err := p.createDeployment(ctx, app)
	if err != nil {
		return err
	}
	if err := p.runPods(ctx, app, deployment); err != nil || app.isWorker {
		return err
	}
	return p.Expose(ctx, app.namespace, app.name, deployment.Spec.Selector.MatchLabels)
}

// runPods makes the ReplicaSet and the pods of a Deployment's template.
func (p *populator) runPods(ctx context.Context, app app, deployment *appsv1.Deployment) error {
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
	return nil
}

func (a app) image() string { return "registry.example/" + a.name + ":" + a.version }

func (a app) podSpec() corev1.PodSpec {
	spec := corev1.PodSpec{Containers: []corev1.Container{{
		Name:  harness.Container,
		Image: a.image(),
		Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: 8080}},
		Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{
			corev1.ResourceCPU:    resource.MustParse("750m"),
			corev1.ResourceMemory: resource.MustParse("2Gi"),
		}},
	}}}
	if a.settings != nil {
		source := &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: a.name}}
		spec.Volumes = []corev1.Volume{{Name: "settings", VolumeSource: corev1.VolumeSource{ConfigMap: source}}}
		spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "settings", MountPath: "/etc/" + a.name}}
	}
	return spec
}

func (p *populator) createDeployment(ctx context.Context, app app) (*appsv1.Deployment, error) {
	labels := map[string]string{"app": app.name}
	deployments := p.Client.AppsV1().Deployments(app.namespace)
	deployment, err := deployments.Create(ctx, &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: app.name, Labels: labels},
		Spec: appsv1.DeploymentSpec{
			Replicas: &app.replicas,
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: app.podSpec()},
		},
	}, metav1.CreateOptions{})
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

	log, starting := p.Kubelet.Log(pod.Namespace, pod.Name, harness.Container), p.firstLine(pod)
	switch fault {
	case healthy:
		log.Append(starting, "listening on :8080")
		p.logs = append(p.logs, log)
	case crashLoop:
		crash := []string{starting, "connecting to database orders", "fatal: database orders is read-only: no primary has been elected"}
		log.Append(crash...)
		log.Restart()
		log.Append(crash...)
	}
	return p.record(ctx, pod, "v1", "Pod", fault.event(pod))
}

func (p *populator) firstLine(pod *corev1.Pod) string {
	return "starting " + pod.Spec.Containers[0].Image + " in " + p.Name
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
