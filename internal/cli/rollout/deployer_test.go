package rollout

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

func TestADeployerThatWillUndoAChangeIsNamed(t *testing.T) {
	for metadata, want := range map[string]string{
		`annotations: {argocd.argoproj.io/tracking-id: "shop:apps/Deployment:shop/web"}, labels: {app.kubernetes.io/managed-by: Helm}`: "Argo CD manages it (application shop)",
		`managedFields: [{manager: argocd-controller}]`:                                                                    "Argo CD manages it,",
		`labels: {kustomize.toolkit.fluxcd.io/name: apps}`:                                                                 "Flux manages it (Kustomization apps)",
		`labels: {helm.toolkit.fluxcd.io/name: web}, annotations: {meta.helm.sh/release-name: web}`:                        "Flux manages it (HelmRelease web)",
		`annotations: {meta.helm.sh/release-name: web}`:                                                                    "Helm manages it (release web)",
		`managedFields: [{manager: helm, operation: Update}]`:                                                              "Helm manages it, and will undo",
		`managedFields: [{manager: helm, operation: Apply}]`:                                                               "Helm manages it by server-side apply: unless the chart has this change too, the next upgrade or rollback fails",
		`ownerReferences: [{kind: Database, name: orders, controller: true}]`:                                              "database/orders controls it",
		`labels: {kustomize.toolkit.fluxcd.io/name: apps}, annotations: {kustomize.toolkit.fluxcd.io/reconcile: disabled}`: "",
		`labels: {app.kubernetes.io/instance: web}, managedFields: [{manager: kubectl}]`:                                   "",
	} {
		var object unstructured.Unstructured
		err := yaml.Unmarshal([]byte("metadata: {"+metadata+"}"), &object.Object)
		if got := undoneBy(&object); err != nil || !strings.HasPrefix(got, want) || want == "" && got != "" {
			t.Errorf("%s: got %q, %v; want %q", metadata, got, err, want)
		}
	}
}
