package podplugin

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"fleetlens.io/fleetlens/internal/member"
)

const (
	identityName = "identity"

	clusterVariable = "FLEETLENS_CLUSTER"
	labelsVariable  = "FLEETLENS_CLUSTER_LABELS"
)

// identity tells each container of a pod which member it runs in.
type identity struct {
	member *member.Member
}

func (p identity) Admit(_ context.Context, pod *corev1.Pod, _ bool) error {
	for _, container := range containers(pod) {
		setVariable(container, clusterVariable, p.member.Name)
		setVariable(container, labelsVariable, labels.Set(p.member.Spec().Labels).String())
	}
	return nil
}

// setVariable replaces what the container has under that name, which may have been copied from another cluster.
func setVariable(container *corev1.Container, name, value string) {
	variable, found := corev1.EnvVar{Name: name, Value: value}, false
	for i := range container.Env {
		if container.Env[i].Name == name {
			container.Env[i], found = variable, true
		}
	}
	if !found {
		container.Env = append(container.Env, variable)
	}
}

func (p identity) Added(_ context.Context, pod *corev1.Pod) error {
	if !slices.Contains(pod.Spec.Containers[0].Env, corev1.EnvVar{Name: clusterVariable, Value: p.member.Name}) {
		return errNotAdmitted
	}
	return nil
}

func (identity) Updated(context.Context, *corev1.Pod) error { return nil }
func (identity) Deleted(context.Context, *corev1.Pod) error { return nil }

// containers returns a pod's containers, and then its init containers.
func containers(pod *corev1.Pod) []*corev1.Container {
	var all []*corev1.Container
	for _, list := range [][]corev1.Container{pod.Spec.Containers, pod.Spec.InitContainers} {
		for i := range list {
			all = append(all, &list[i])
		}
	}
	return all
}
