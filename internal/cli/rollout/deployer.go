package rollout

import (
	"cmp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// undoneBy says who will undo a change to an object, going by the marks that deployers leave. It is empty if none will.
func undoneBy(object *unstructured.Unstructured) string {
	if object == nil {
		return ""
	}
	labels, annotations := object.GetLabels(), object.GetAnnotations()
	isManagedBy := func(prefix string) bool {
		return slices.ContainsFunc(object.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool { return strings.HasPrefix(entry.Manager, prefix) })
	}
	named := func(what, name string) string {
		if name == "" {
			return ""
		}
		return " (" + what + " " + name + ")"
	}
	const fluxPause = "kustomize.toolkit.fluxcd.io/reconcile"
	application, _, _ := strings.Cut(cmp.Or(annotations["argocd.argoproj.io/tracking-id"], labels["argocd.argoproj.io/instance"]), ":")
	kustomization, helmRelease := labels["kustomize.toolkit.fluxcd.io/name"], labels["helm.toolkit.fluxcd.io/name"]
	release := annotations["meta.helm.sh/release-name"]
	switch owner := metav1.GetControllerOf(object); {
	case owner != nil: // what it owns has its marks too
		return strings.ToLower(owner.Kind) + "/" + owner.Name + " controls it, and may undo this change"
	case application != "" || isManagedBy("argocd-"):
		return "Argo CD manages it" + named("application", application) + ", and will undo this change at its next sync, unless Git has it too"
	case (kustomization != "" || isManagedBy("kustomize-controller")) && cmp.Or(annotations[fluxPause], labels[fluxPause]) != "disabled":
		return "Flux manages it" + named("Kustomization", kustomization) + ", and will undo this change at its next interval, unless Git has it too"
	case helmRelease != "" || isManagedBy("helm-controller"):
		return "Flux manages it" + named("HelmRelease", helmRelease) + ", and will undo this change when it corrects drift or upgrades the release"
	case slices.ContainsFunc(object.GetManagedFields(), isHelmsApply):
		return "Helm manages it" + named("release", release) + " by server-side apply: unless the chart has this change too, " +
			"the next upgrade or rollback fails with a conflict, or with --force-conflicts undoes it"
	case release != "" || labels["app.kubernetes.io/managed-by"] == "Helm" || isManagedBy("helm"):
		return "Helm manages it" + named("release", release) + ", and will undo this change at the next upgrade or rollback, unless the chart has it too"
	}
	return ""
}

// isHelmsApply is how Helm 4 writes. Helm 3 patches, and so does Helm 4 for a release that Helm 3 has installed.
func isHelmsApply(entry metav1.ManagedFieldsEntry) bool {
	return entry.Manager == "helm" && entry.Operation == metav1.ManagedFieldsOperationApply
}
