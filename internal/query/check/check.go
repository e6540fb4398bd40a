// Package check finds what is wrong with a cluster's configuration, and will hurt later. It does no I/O.
package check

import (
	"cmp"
	"slices"
	"strings"

	"fleetlens.io/fleetlens/internal/cache"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

const critical, warning, info = searchv1alpha1.SeverityCritical, searchv1alpha1.SeverityWarning, searchv1alpha1.SeverityInfo

// Finding is a finding, with the entry that it is about if that is a cached object.
type Finding struct {
	searchv1alpha1.Finding
	Entry *cache.Entry
}

func about(e *cache.Entry, check string, severity searchv1alpha1.Severity, message, fix string) Finding {
	f := Finding{searchv1alpha1.Finding{Namespace: e.Namespace(), Name: e.Name(), Check: check, Severity: severity, Message: message, Fix: fix}, e}
	f.APIVersion, f.Kind = e.Source().Kind.ToAPIVersionAndKind()
	return f
}

// Compare orders findings by severity, check, namespace, kind, name and cluster.
func Compare(a, b searchv1alpha1.Finding) int {
	order := []searchv1alpha1.Severity{critical, warning, info}
	return cmp.Or(slices.Index(order, a.Severity)-slices.Index(order, b.Severity), strings.Compare(a.Check, b.Check), strings.Compare(a.Namespace, b.Namespace),
		strings.Compare(a.Kind, b.Kind), strings.Compare(a.Name, b.Name), strings.Compare(a.Cluster, b.Cluster), strings.Compare(a.Message, b.Message))
}
