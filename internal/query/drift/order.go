package drift

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// The order of a list counts wherever it could change behaviour. Kubernetes' own lists are known. In a custom resource
// it counts unless the list has the name of one of those in which it does not.
var (
	unorderedByName = strings.Fields("containers ephemeralContainers volumes volumeMounts volumeDevices ports imagePullSecrets listeners volumeClaimTemplates")
	// unordered has the lists without names for their items: in any kind, and in built-in kinds only.
	unordered        = strings.Fields("tolerations matchExpressions nodeSelectorTerms accessModes finalizers")
	unorderedBuiltIn = strings.Fields(`subjects verbs apiGroups apiVersions resources resourceNames nonResourceURLs operations values add drop
		ingress egress from to ports policyTypes except taints loadBalancerSourceRanges externalIPs hosts paths rules tls metrics scopes
		requiredDuringSchedulingIgnoredDuringExecution preferredDuringSchedulingIgnoredDuringExecution`)
)

// orderCounts is for a list whose items have names.
func (c *Comparer) orderCounts(path Path, s shape, list gjson.Result) bool {
	switch name := path[len(path)-1]; {
	case name == "env": // a variable may use an earlier one
		return strings.Contains(list.Raw, "$(")
	case s.goType != nil:
		return name == "initContainers" || name == "webhooks" && c.kind.Kind == "MutatingWebhookConfiguration"
	default:
		return !slices.Contains(unorderedByName, name)
	}
}

// isUnordered is for any other list. The first rule that matches wins in a Job's policies, and may in an Ingress that
// leaves its paths to the implementation.
func (c *Comparer) isUnordered(path Path, s shape, list gjson.Result) bool {
	name := path[len(path)-1]
	return slices.Contains(unordered, name) || s.goType != nil && slices.Contains(unorderedBuiltIn, name) &&
		!slices.Contains(path, "podFailurePolicy") && !slices.Contains(path, "successPolicy") &&
		(c.kind.Kind != "Ingress" || !strings.Contains(list.Raw, `"ImplementationSpecific"`))
}

// appendSetFields adds the differences of a list whose order does not count. It sets aside the items that every
// variant has, and pairs the rest in turn, under the place that each has in the first variant to have one.
func appendSetFields(fields []searchv1alpha1.DriftField, path Path, nodes []*node) []searchv1alpha1.DriftField {
	counts, rest := make([]map[[sha256.Size]byte]int, len(nodes)), make([][]string, len(nodes))
	for i, n := range nodes {
		counts[i] = map[[sha256.Size]byte]int{}
		for _, step := range n.steps {
			counts[i][n.children[step].meaning]++
		}
	}
	longest := 0
	for i, n := range nodes {
		seen := map[[sha256.Size]byte]int{}
		for _, step := range n.steps {
			meaning := n.children[step].meaning
			if seen[meaning]++; slices.ContainsFunc(counts, func(other map[[sha256.Size]byte]int) bool { return other[meaning] < seen[meaning] }) {
				rest[i] = append(rest[i], step)
			}
		}
		longest = max(longest, len(rest[i]))
	}
	for place := range longest {
		below, step := make([]*node, len(nodes)), ""
		for i, n := range nodes {
			if place < len(rest[i]) {
				below[i], step = n.children[rest[i][place]], cmp.Or(step, rest[i][place])
			}
		}
		fields = appendFields(fields, append(path, step), below, true)
	}
	return fields
}

// appendOrder adds a difference if the items that two variants of a list share come in another order.
func appendOrder(fields []searchv1alpha1.DriftField, path Path, nodes []*node) []searchv1alpha1.DriftField {
	shared := func(a, b *node) []string {
		return slices.DeleteFunc(slices.Clone(a.steps), func(step string) bool { return b.children[step] == nil })
	}
	differs := slices.ContainsFunc(nodes, func(a *node) bool {
		return a != nil && a.isOrdered && slices.ContainsFunc(nodes, func(b *node) bool { return b != nil && !slices.Equal(shared(a, b), shared(b, a)) })
	})
	if !differs {
		return fields
	}
	field := searchv1alpha1.DriftField{Path: path.String()}
	for _, n := range nodes {
		var steps []string
		if n != nil {
			steps = n.steps
		}
		raw, _ := json.Marshal(steps)
		field.Values = append(field.Values, searchv1alpha1.Value{Raw: raw})
	}
	return append(fields, field)
}
