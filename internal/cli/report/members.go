package report

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/rest"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// IsCurrent reports whether none of a member's objects are missing or stale.
func IsCurrent(m searchv1alpha1.Member) bool {
	return meta.IsStatusConditionTrue(m.Status.Conditions, fleetv1alpha1.ConditionReady) &&
		!meta.IsStatusConditionFalse(m.Status.Conditions, fleetv1alpha1.ConditionSynced) && m.Status.StaleSince == nil
}

// ScopeConfig returns the config of a scope's URL, or a member's own, given that of the fleet's root.
func ScopeConfig(root *rest.Config, scope string) *rest.Config {
	config := rest.CopyConfig(root)
	config.Host = strings.TrimSuffix(root.Host, "/") + searchv1alpha1.ScopePath(scope)
	return config
}

// IsInScope reports whether a scope, which may be a member's own, reaches a member.
func IsInScope(m searchv1alpha1.Member, scope string) bool {
	return scope == m.Name || slices.Contains(m.Status.Scopes, scope)
}
