package nodepatch

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"fleetlens.io/fleetlens/internal/object/quantity"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

const (
	defaultMaxNodes = 100
	// maxMaxNodes is far more than one request has time for.
	maxMaxNodes = 10_000
)

func validate(spec *searchv1alpha1.NodePatchSpec) field.ErrorList {
	path := field.NewPath("spec")
	errs := validateTargets(spec, path)
	if len(spec.Labels)+len(spec.Annotations)+len(spec.Taints)+len(spec.Capacity) == 0 && spec.Unschedulable == nil {
		errs = append(errs, field.Required(path, "there is no change: set labels, annotations, taints, unschedulable or capacity"))
	}
	errs = append(errs, validateKeys(spec.Labels, path.Child("labels"), validation.IsQualifiedName, validation.IsValidLabelValue)...)
	errs = append(errs, validateKeys(spec.Annotations, path.Child("annotations"),
		func(key string) []string { return validation.IsQualifiedName(strings.ToLower(key)) }, func(string) []string { return nil })...)
	if err := apivalidation.ValidateAnnotationsSize(spec.Annotations); err != nil {
		errs = append(errs, field.TooLong(path.Child("annotations"), "", apivalidation.TotalAnnotationSizeLimitB))
	}
	errs = append(errs, validateKeys(spec.Capacity, path.Child("capacity"), isExtendedResource, func(amount intstr.IntOrString) []string {
		if q, ok := quantity.Parse(amount.String()); !ok || q.Sign() < 0 || !q.RoundUp(0) {
			return []string{"must be a whole number, and not negative"}
		}
		return nil
	})...)
	return append(errs, validateTaints(spec.Taints, path.Child("taints"))...)
}

func validateTargets(spec *searchv1alpha1.NodePatchSpec, path *field.Path) field.ErrorList {
	var options metavalidation.LabelSelectorValidationOptions
	errs := slices.Concat(
		metavalidation.ValidateLabelSelector(spec.NodeSelector, options, path.Child("nodeSelector")),
		metavalidation.ValidateLabelSelector(spec.TargetCluster.LabelSelector, options, path.Child("targetCluster", "labelSelector")))
	if spec.NodeSelector == nil && len(spec.Nodes) == 0 {
		errs = append(errs, field.Required(path, "there is no target: set nodeSelector, which picks every node if it is {}, or nodes"))
	}
	if spec.MaxNodes < 0 || spec.MaxNodes > maxMaxNodes {
		errs = append(errs, field.Invalid(path.Child("maxNodes"), spec.MaxNodes, validation.InclusiveRangeError(1, maxMaxNodes)))
	}
	seen := map[[2]string]bool{}
	for i, node := range spec.Nodes {
		at, key := path.Child("nodes").Index(i), [2]string{node.Cluster, node.Name}
		if node.Cluster == "" {
			errs = append(errs, field.Required(at.Child("cluster"), ""))
		}
		if seen[key] {
			errs = append(errs, field.Duplicate(at, node.Name+"@"+node.Cluster))
		}
		seen[key] = true
		errs = append(errs, invalid(at.Child("name"), node.Name, validation.IsDNS1123Subdomain(node.Name))...)
	}
	return errs
}

func invalid(path *field.Path, value any, problems []string) field.ErrorList {
	if len(problems) == 0 {
		return nil
	}
	return field.ErrorList{field.Invalid(path, value, problems[0])}
}

func validateKeys[V any](changes map[string]V, path *field.Path, checkKey func(string) []string, checkValue func(V) []string) field.ErrorList {
	var errs field.ErrorList
	for _, written := range slices.Sorted(maps.Keys(changes)) {
		key, removal := removes(written)
		errs = append(errs, invalid(path, written, checkKey(key))...)
		if key == fleetv1alpha1.ClusterKey {
			errs = append(errs, field.Forbidden(path.Key(written), "the fleet sets this key, and no member stores it"))
		}
		if _, alsoSet := changes[key]; removal && alsoSet {
			errs = append(errs, field.Invalid(path, written, key+" is both set and removed"))
		} else if !removal {
			errs = append(errs, invalid(path.Key(key), changes[key], checkValue(changes[key]))...)
		}
	}
	return errs
}

func isExtendedResource(name string) []string {
	if !strings.Contains(name, "/") || strings.Contains(name, corev1.ResourceDefaultNamespacePrefix) || strings.HasPrefix(name, corev1.DefaultResourceRequestsPrefix) {
		return []string{"must be an extended resource, such as example.com/dongle: the kubelet owns the others"}
	}
	return validation.IsQualifiedName(name)
}

func validateTaints(taints []searchv1alpha1.NodeTaint, path *field.Path) field.ErrorList {
	const maxTaints = 256
	if len(taints) > maxTaints {
		return field.ErrorList{field.TooMany(path, len(taints), maxTaints)}
	}
	effects := []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute}
	var errs field.ErrorList
	for i, taint := range taints {
		at := path.Index(i)
		key, removal := removes(taint.Key)
		errs = append(errs, invalid(at.Child("key"), taint.Key, validation.IsQualifiedName(key))...)
		errs = append(errs, invalid(at.Child("value"), taint.Value, validation.IsValidLabelValue(taint.Value))...)
		if removal && taint.Value != "" {
			errs = append(errs, field.Forbidden(at.Child("value"), "a removal goes by key and effect, whatever the value"))
		}
		if !slices.Contains(effects, taint.Effect) && (!removal || taint.Effect != "") {
			errs = append(errs, field.NotSupported(at.Child("effect"), taint.Effect, effects))
		}
		if slices.ContainsFunc(taints[:i], func(earlier searchv1alpha1.NodeTaint) bool {
			earlierKey, _ := removes(earlier.Key)
			return earlierKey == key && (earlier.Effect == taint.Effect || earlier.Effect == "" || taint.Effect == "")
		}) {
			errs = append(errs, field.Invalid(at.Child("key"), taint.Key, "an earlier entry changes the same taint"))
		}
	}
	return errs
}
