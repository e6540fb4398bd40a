// Package member knows which clusters are in the fleet, how to reach each, and whether it answers. It is the only
// package that holds their credentials.
package member

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// Spec is what the configuration says of a member.
type Spec struct {
	Name   string
	Labels map[string]string
	// UID is the Cluster's. A member from a kubeconfig has none.
	UID types.UID
	// Target identifies the cluster behind the name. When it changes, the old member leaves and a new one joins.
	Target string

	// Reader fills the cache, and Actor sends callers' requests.
	Reader, Actor *rest.Config
	// Credentials changes whenever Reader or Actor does, and then the transports are rebuilt. It is no secret.
	Credentials string
	// Tokens are those of Reader and Actor that are known to expire.
	Tokens []Token
	// Alternates are further credentials of the same person, which are tried when the cluster refuses those before.
	Alternates []*rest.Config
	// Problem is set, instead of Reader and Actor, for a member that must not be contacted.
	Problem *Problem
	// Asleep keeps a new member from being contacted until Wake. Members of one Address may turn out to be one
	// cluster, so they are woken together.
	Asleep  bool
	Address string
	// Namespaces are where to look in place of all namespaces, if the cluster refuses that.
	Namespaces []string

	// Identity says how callers are impersonated. If it is empty they are not: Actor is the caller's own.
	Identity      fleetv1alpha1.IdentityMode
	Impersonation fleetv1alpha1.Impersonation
	Writes        fleetv1alpha1.WritePolicy
	NodeWrites    *fleetv1alpha1.NodeWrites
}

// Problem is why a member cannot be used, in the terms of a condition.
type Problem struct {
	Reason, Message string
}

func (p *Problem) Error() string { return p.Message }

// isOutage tells a member that does not answer from one that answers and refuses.
func (p *Problem) isOutage() bool { return p.Reason == ReasonUnreachable || p.Reason == ReasonNoTunnel }

// Problemf returns a Problem with a formatted message.
func Problemf(reason, format string, args ...any) *Problem {
	return &Problem{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// Selector picks members. The zero value picks all.
type Selector struct {
	names, exclude []string
	labels         labels.Selector
}

// NewSelector checks and compiles a selector.
func NewSelector(spec fleetv1alpha1.ClusterSelector) (Selector, error) {
	s := Selector{names: spec.ClusterNames, exclude: spec.Exclude}
	if spec.LabelSelector != nil {
		var err error
		s.labels, err = metav1.LabelSelectorAsSelector(spec.LabelSelector)
		if err != nil {
			return Selector{}, fmt.Errorf("labelSelector: %w", err)
		}
	}
	return s, nil
}

// Matches reports whether the selector picks a member.
func (s Selector) Matches(spec *Spec) bool {
	return (len(s.names) == 0 || slices.Contains(s.names, spec.Name)) && !slices.Contains(s.exclude, spec.Name) &&
		(s.labels == nil || s.labels.Matches(labels.Set(spec.Labels)))
}
