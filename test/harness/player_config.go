package harness

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// reference is a container's use of a ConfigMap or a Secret.
type reference struct {
	isSecret bool
	name     string
	// key is empty if the container uses all keys.
	key      string
	optional *bool
}

// configOf returns the data of the ConfigMaps that a container uses. If something that it needs is missing, complaint
// says so in the kubelet's words.
func (s *session) configOf(pod *corev1.Pod, container *corev1.Container) (configMaps map[string]map[string]string, complaint string) {
	configMaps = map[string]map[string]string{}
	for _, ref := range references(pod, container) {
		var exists, hasKey bool
		notFound, kind := fmt.Sprintf("configmap %q not found", ref.name), "ConfigMap"
		if ref.isSecret {
			notFound, kind = fmt.Sprintf("secret %q not found", ref.name), "Secret"
			if secret, err := s.secrets.Secrets(pod.Namespace).Get(ref.name); err == nil {
				exists = true
				_, hasKey = secret.Data[ref.key]
			}
		} else if configMap, err := s.configMaps.ConfigMaps(pod.Namespace).Get(ref.name); err == nil {
			exists, configMaps[ref.name] = true, configMap.Data
			_, hasKey = configMap.Data[ref.key]
		}
		switch {
		case ptr.Deref(ref.optional, false):
		case !exists:
			complaint = cmp.Or(complaint, notFound)
		case ref.key != "" && !hasKey:
			complaint = cmp.Or(complaint, fmt.Sprintf("couldn't find key %s in %s %s/%s", ref.key, kind, pod.Namespace, ref.name))
		}
	}
	return configMaps, complaint
}

func references(pod *corev1.Pod, container *corev1.Container) []reference {
	var refs []reference
	for _, source := range container.EnvFrom {
		if r := source.ConfigMapRef; r != nil {
			refs = append(refs, reference{name: r.Name, optional: r.Optional})
		}
		if r := source.SecretRef; r != nil {
			refs = append(refs, reference{isSecret: true, name: r.Name, optional: r.Optional})
		}
	}
	for _, variable := range container.Env {
		source := ptr.Deref(variable.ValueFrom, corev1.EnvVarSource{})
		if r := source.ConfigMapKeyRef; r != nil {
			refs = append(refs, reference{name: r.Name, key: r.Key, optional: r.Optional})
		}
		if r := source.SecretKeyRef; r != nil {
			refs = append(refs, reference{isSecret: true, name: r.Name, key: r.Key, optional: r.Optional})
		}
	}
	for _, volume := range pod.Spec.Volumes {
		if r := volume.ConfigMap; r != nil {
			refs = append(refs, reference{name: r.Name, optional: r.Optional})
		}
		if r := volume.Secret; r != nil {
			refs = append(refs, reference{isSecret: true, name: r.SecretName, optional: r.Optional})
		}
		for _, source := range ptr.Deref(volume.Projected, corev1.ProjectedVolumeSource{}).Sources {
			if r := source.ConfigMap; r != nil {
				refs = append(refs, reference{name: r.Name, optional: r.Optional})
			}
			if r := source.Secret; r != nil {
				refs = append(refs, reference{isSecret: true, name: r.Name, optional: r.Optional})
			}
		}
	}
	return refs
}
