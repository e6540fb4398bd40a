package chart

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"fleetlens.io/fleetlens/test/harness"
)

// platformPatch adds to a pod the kinds of things that OpenShift's admission and EKS's do.
const platformPatch = `[
	{"op": "add", "path": "/metadata/annotations", "value": {"openshift.io/scc": "restricted-v2"}},
	{"op": "add", "path": "/spec/securityContext/fsGroup", "value": 1000680000},
	{"op": "add", "path": "/spec/securityContext/seLinuxOptions", "value": {"level": "s0:c26,c15"}},
	{"op": "add", "path": "/spec/containers/0/securityContext", "value": {"runAsUser": 1000680000}},
	{"op": "add", "path": "/spec/volumes", "value": [{"name": "aws-iam-token", "projected": {"sources": []}}]},
	{"op": "add", "path": "/spec/containers/0/volumeMounts", "value": [{"name": "aws-iam-token", "mountPath": "/token"}]},
	{"op": "add", "path": "/spec/containers/0/env/-", "value": {"name": "AWS_ROLE_ARN", "value": "of-the-host"}}
]`

func virtualAdmittedPod(t *testing.T) {
	s := newVirtualSite(t, "m1", "", "")
	webhook := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		review.Response = &admissionv1.AdmissionResponse{
			UID: review.Request.UID, Allowed: true, Patch: []byte(platformPatch), PatchType: new(admissionv1.PatchTypeJSONPatch),
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(review)
	}))
	defer webhook.Close()
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: webhook.Certificate().Raw})
	harness.Must(t, fleet.Host.Apply(t.Context(), fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: %[1]s}
webhooks:
- name: platform.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {url: %[2]q, caBundle: %[3]s}
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}
  rules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]
`, s.namespace, webhook.URL, base64.StdEncoding.EncodeToString(authority))))
	defer fleet.Host.Kubectl().Must(t, "delete", "mutatingwebhookconfiguration", s.namespace)

	author := func(pod *corev1.Pod) {
		pod.Spec.SecurityContext = &corev1.PodSecurityContext{SupplementalGroups: []int64{5555}}
		pod.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "AWS_REGION", Value: "of-the-author"}}
	}
	harness.Eventually(t, func(ctx context.Context) error {
		pod, err := fleet.Host.Client.CoreV1().Pods(s.namespace).Create(ctx, s.pod("work", author), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if err == nil && pod.Spec.SecurityContext.FSGroup == nil {
			err = errors.New("the host does not call the webhook yet")
		}
		return err
	})
	s.submit("work", author)
	remote := s.run("work")["work"]
	security, container := remote.Spec.SecurityContext, remote.Spec.Containers[0]
	if security.FSGroup != nil || security.SELinuxOptions != nil || container.SecurityContext.RunAsUser != nil ||
		len(remote.Spec.Volumes)+len(container.VolumeMounts) > 0 || remote.Annotations["openshift.io/scc"] != "" {
		t.Errorf("the copy has what the host's admission added: %+v", remote)
	}
	if len(security.SupplementalGroups) != 1 || len(container.Env) != 1 || container.Env[0].Value != "of-the-author" || !*container.SecurityContext.RunAsNonRoot {
		t.Errorf("the copy is not what the author wrote, or may be root: %+v", remote.Spec)
	}
}

// virtualEarlierNode starts from a Node as the first release made it, which a cloud's controller would delete.
func virtualEarlierNode(t *testing.T) {
	s := newVirtualSite(t, "m1", "", "")
	sheltered := func(node *corev1.Node) error {
		if node.Spec.ProviderID != "fleetlens://virtual-node/"+string(node.OwnerReferences[0].UID) || node.Labels["kubernetes.azure.com/managed"] != "false" {
			return fmt.Errorf("the Node has the providerID %q and the labels %v", node.Spec.ProviderID, node.Labels)
		}
		return nil
	}
	node, nodes := s.awaitNode("Ready"), fleet.Host.Client.CoreV1().Nodes()
	harness.Must(t, sheltered(node))

	node.UID, node.ResourceVersion, node.Spec.ProviderID = "", "", ""
	delete(node.Labels, "kubernetes.azure.com/managed")
	harness.Eventually(t, func(ctx context.Context) error { // the server may make its own in between
		if err := nodes.Delete(ctx, s.name, metav1.DeleteOptions{}); err != nil {
			return err
		}
		created, err := nodes.Create(ctx, node, metav1.CreateOptions{})
		if err == nil {
			node = created
		}
		return err
	})
	harness.Eventually(t, func(ctx context.Context) error {
		now, err := nodes.Get(ctx, s.name, metav1.GetOptions{})
		if err != nil || now.UID != node.UID {
			return fmt.Errorf("the Node was replaced: %w", err)
		}
		return sheltered(now)
	})
}
