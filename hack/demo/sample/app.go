package sample

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"fleetlens.io/fleetlens/test/harness"
)

// app is a Deployment with its pods and Service.
type app struct {
	namespace, name, version string
	replicas                 int32
	// fault is what is wrong with some of its pods, and broken is their number.
	fault  fault
	broken int32
	// settings go in a ConfigMap of the app's name, which its pods mount.
	settings map[string]string
	// isWorker is set for an app that has no Service.
	isWorker bool
}

// fault is what is wrong with a pod.
type fault int

const (
	healthy fault = iota
	crashLoop
	imagePull
	unschedulable
)

func (a app) image() string { return "registry.example/" + a.name + ":" + a.version }

func (a app) labels() map[string]string { return map[string]string{"app": a.name} }

func (a app) deployment() *appsv1.Deployment {
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: a.name, Labels: a.labels()},
		Spec: appsv1.DeploymentSpec{
			Replicas: &a.replicas,
			Selector: &metav1.LabelSelector{MatchLabels: a.labels()},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: a.labels()}, Spec: a.podSpec()},
		},
	}
}

func (a app) service() *corev1.Service {
	return &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: a.name, Labels: a.labels()},
		Spec:       corev1.ServiceSpec{Selector: a.labels(), Ports: []corev1.ServicePort{{Name: "http", Port: 80, TargetPort: intstr.FromInt32(8080)}}},
	}
}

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
