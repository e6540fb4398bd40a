package virtualnode

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"fleetlens.io/fleetlens/internal/object/quantity"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// maxProblems is how many of a spec's faults are told. The time to join them grows with the square of their number.
const maxProblems = 10

// Defaults are what a new VirtualNode gets where it says nothing.
type Defaults struct {
	PendingTimeout time.Duration
	Limits         corev1.ResourceList
}

// ParseLimits reads limits as a flag or a VirtualNode gives them.
func ParseLimits(texts map[string]string) (corev1.ResourceList, error) {
	limits := corev1.ResourceList{}
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		amount, ok := quantity.Parse(texts[name])
		switch {
		case !isNodeResource(name):
			errs = append(errs, fmt.Errorf("%q is no resource of a node: name cpu, memory, pods, ephemeral-storage, hugepages-SIZE or DOMAIN/NAME", name))
		case !ok || amount.Sign() < 0:
			errs = append(errs, fmt.Errorf("%s is %q, and must be a quantity of at least 0, such as 8 or 32Gi", name, texts[name]))
		case (name == string(corev1.ResourcePods) || strings.Contains(name, "/")) && amount.MilliValue()%1000 != 0:
			errs = append(errs, fmt.Errorf("%s is %q, and must be a whole number", name, texts[name]))
		}
		limits[corev1.ResourceName(name)] = amount
	}
	return limits, errors.Join(errs[:min(len(errs), maxProblems)]...)
}

// isNodeResource catches a mistyped name, which would cap nothing.
func isNodeResource(name string) bool {
	return len(validation.IsQualifiedName(name)) == 0 && (strings.Contains(name, "/") ||
		strings.HasPrefix(name, corev1.ResourceHugePagesPrefix) || slices.Contains([]string{"cpu", "memory", "pods", "ephemeral-storage"}, name))
}

func (d Defaults) applyTo(spec *fleetv1alpha1.VirtualNodeSpec) {
	if spec.PendingTimeout == nil {
		spec.PendingTimeout = &metav1.Duration{Duration: d.PendingTimeout}
	}
	if len(d.Limits) > 0 {
		limits := maps.Clone(d.Limits)
		maps.Copy(limits, spec.Limits)
		spec.Limits = limits
	}
}

// completeTemplate returns a spec's template with the label and the taint that every virtual Node has.
func completeTemplate(spec *fleetv1alpha1.VirtualNodeSpec) fleetv1alpha1.VirtualNodeTemplate {
	template := fleetv1alpha1.VirtualNodeTemplate{Labels: without(spec.Template.Labels), Taints: slices.Clone(spec.Template.Taints)}
	template.Labels[fleetv1alpha1.ClusterKey] = spec.Cluster
	if taint := (corev1.Taint{Key: fleetv1alpha1.VirtualNodeKey, Effect: corev1.TaintEffectNoSchedule}); indexTaint(template.Taints, taint) < 0 {
		template.Taints = append(template.Taints, taint)
	}
	return template
}

// validate finds what the CRD lets through, but a Node or a pod could not be given.
func validate(spec *fleetv1alpha1.VirtualNodeSpec) error {
	path := field.NewPath("spec")
	errs := slices.Concat(
		metavalidation.ValidateLabelSelector(spec.NodeSelector, metavalidation.LabelSelectorValidationOptions{}, path.Child("nodeSelector")),
		metavalidation.ValidateLabels(spec.Template.Labels, path.Child("template", "labels")),
	)
	for i, namespace := range spec.Namespaces {
		for _, problem := range apivalidation.ValidateNamespaceName(namespace, false) {
			errs = append(errs, field.Invalid(path.Child("namespaces").Index(i), namespace, problem))
		}
	}
	effects := []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute}
	for i, taint := range spec.Template.Taints {
		at := path.Child("template", "taints").Index(i)
		errs = append(errs, metavalidation.ValidateLabels(map[string]string{taint.Key: taint.Value}, at)...)
		switch {
		case !slices.Contains(effects, taint.Effect):
			errs = append(errs, field.NotSupported(at.Child("effect"), taint.Effect, effects))
		case indexTaint(spec.Template.Taints, taint) < i:
			errs = append(errs, field.Duplicate(at, taint.ToString()))
		case strings.HasPrefix(taint.Key, "node.kubernetes.io/"):
			errs = append(errs, field.Invalid(at.Child("key"), taint.Key, "the host's node lifecycle controller sets and removes these taints"))
		}
	}
	return errs[:min(len(errs), maxProblems)].ToAggregate()
}
