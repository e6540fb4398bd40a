// Package addon has what the optional parts of the server share. They are the packages below it, and nothing but
// the server's wiring knows them.
package addon

import corev1 "k8s.io/api/core/v1"

// Finished reports whether a pod will never run again. Its resources and ports are then free, as the scheduler has it too.
func Finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}
