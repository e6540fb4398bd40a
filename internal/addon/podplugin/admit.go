package podplugin

import (
	"context"
	"encoding/json"
	"fmt"

	"gomodules.xyz/jsonpatch/v2"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

var podResource = metav1.GroupVersionResource{Version: "v1", Resource: "pods"}

// admit never refuses. A pod that its plugin fails stays as it came.
func (c *cluster) admit(ctx context.Context, req *admissionv1.AdmissionRequest) *admissionv1.AdmissionResponse {
	response := &admissionv1.AdmissionResponse{UID: req.UID, Allowed: true}
	if req.Operation != admissionv1.Create || req.Resource != podResource || req.SubResource != "" {
		return response
	}
	var pod corev1.Pod
	if err := utiljson.Unmarshal(req.Object.Raw, &pod); err != nil {
		response.Warnings = []string{fmt.Sprintf("fleetlens cannot read the pod: %.200v", err)}
		return response
	}
	name, ok := pod.Labels[pluginLabel]
	if !ok {
		return response
	}
	pod.Namespace = req.Namespace
	dryRun := req.DryRun != nil && *req.DryRun
	patch, err := c.mutate(ctx, name, &pod, dryRun)
	c.count(name, err)
	if err != nil {
		err = fmt.Errorf("%.800s; the pod is admitted unchanged", err.Error()) // it is kept, and may quote the pod
		response.Warnings = []string{describe(name, err)}
		if !dryRun {
			c.failures.Add(attemptOf(&pod), err, failureLife)
		}
	} else if patch != nil {
		response.Patch, response.PatchType = patch, new(admissionv1.PatchTypeJSONPatch)
	}
	return response
}

// mutate compares the result with the decoded pod, not with the request, so that a newer member's fields stay.
func (c *cluster) mutate(ctx context.Context, name string, pod *corev1.Pod, dryRun bool) ([]byte, error) {
	changed := pod.DeepCopy()
	if err := c.call(ctx, name, func(ctx context.Context, p Plugin) error { return p.Admit(ctx, changed, dryRun) }); err != nil {
		return nil, err
	}
	before, err := json.Marshal(pod)
	if err != nil {
		return nil, err
	}
	after, err := json.Marshal(changed)
	if err != nil {
		return nil, err
	}
	operations, err := jsonpatch.CreatePatch(before, after)
	if err != nil || len(operations) == 0 {
		return nil, err
	}
	return json.Marshal(operations)
}
