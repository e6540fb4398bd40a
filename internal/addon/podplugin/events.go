package podplugin

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

const (
	failedReason = "PluginFailed"

	// A failed admission is remembered until the watch shows its pod, within these limits.
	maxFailures = 4096
	failureLife = 2 * time.Minute
)

// digest is a hash of texts. Only digests of a pod under review are kept: the member has yet to validate it, so its
// name may have megabytes.
func digest(texts ...string) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", texts)))
}

// attemptOf returns what a pod under review has in common with the pod that it becomes.
func attemptOf(pod *corev1.Pod) string {
	name := pod.Name
	if pod.GenerateName != "" {
		name = ""
	}
	return digest(pod.Namespace, name, pod.GenerateName, pod.Labels[pluginLabel])
}

// describe is the text of a warning and of an Event. A member drops a warning that has a line break.
func describe(plugin string, err error) string {
	return fmt.Sprintf("fleetlens plugin %.63q failed: %.900s", plugin, strings.Join(strings.Fields(err.Error()), " "))
}

// explain replaces errNotAdmitted with its cause, if this process met it.
func (c *cluster) explain(pod *corev1.Pod, failure error) error {
	if cause, ok := c.failures.Get(attemptOf(pod)); ok && errors.Is(failure, errNotAdmitted) {
		return cause.(error)
	}
	return failure
}

// report writes a Warning Event about a pod. Its name comes from the failure, so that no restart repeats it.
func (c *cluster) report(ctx context.Context, plugin string, pod *corev1.Pod, failure error) error {
	name := derivedName(pod.Name, string(pod.UID), failure.Error())
	ctx, cancel := context.WithTimeout(ctx, hookLimit)
	defer cancel()
	now := metav1.Now()
	_, err := c.writer.Events(pod.Namespace).Create(ctx, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Name: name},
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		Type:           corev1.EventTypeWarning, Reason: failedReason, Message: describe(plugin, c.explain(pod, failure)),
		Source: corev1.EventSource{Component: "fleetlens"}, FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

// derivedName returns as much of a name as fits in 63 characters beside a digest of the rest.
func derivedName(name string, rest ...string) string {
	suffix := "-" + digest(rest...)[:8]
	return strings.TrimRight(name[:min(len(name), validation.DNS1035LabelMaxLength-len(suffix))], ".-") + suffix
}
