package onboard

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

const (
	// selectorLabel marks the host's record of a grant by selector, and selectorAnnotation holds it.
	selectorLabel, selectorAnnotation = "fleetlens.io/granted-by-selector", "fleetlens.io/grant"
)

// SelectorGrant is the record of a grant to the members with some labels. It gives no right itself. It is what tells,
// later, which members the grant has not reached, and which it has reached that no longer have the labels.
type SelectorGrant struct {
	Subject   string   `json:"subject"`
	Group     bool     `json:"group,omitempty"`
	Role      string   `json:"role"`
	Namespace string   `json:"namespace,omitempty"`
	Scopes    []string `json:"scopes,omitempty"`
	Selector  string   `json:"selector"`
	// Clusters are those that it has been made for.
	Clusters []string `json:"clusters,omitempty"`
}

// In returns the grant for one member, without its targets.
func (s SelectorGrant) In(cluster string) Grant {
	return Grant{Subject: s.Subject, Group: s.Group, Role: s.Role, Namespace: s.Namespace, Scopes: s.Scopes, Cluster: cluster}
}

// IsFor reports whether the record is of a grant's subject, role and namespace.
func (s SelectorGrant) IsFor(g Grant) bool { return s.In(g.Cluster).name() == g.name() }

// Picks reports whether the selector matches the labels that a member has now.
func (s SelectorGrant) Picks(cluster *fleetv1alpha1.Cluster) (bool, error) {
	selector, err := labels.Parse(s.Selector)
	return err == nil && selector.Matches(labels.Set(cluster.Labels)), err
}

// Step returns the record as a ClusterRole without rules, a kind that whoever may grant can write anyway.
func (s SelectorGrant) Step(host *Target) Step {
	s.Clusters = slices.Compact(slices.Sorted(slices.Values(s.Clusters)))
	record, _ := json.Marshal(s) // it has only strings
	step := host.step(&rbacv1.ClusterRole{TypeMeta: typeMeta(clusterRoleKind), ObjectMeta: metav1.ObjectMeta{
		Name:   "fleetlens-selector-grant-" + digest(s.In("").name(), s.Selector),
		Labels: map[string]string{selectorLabel: "true"}, Annotations: map[string]string{selectorAnnotation: string(record)},
	}})
	delete(step.Object.Object, "rules")
	return step
}

// SelectorGrants returns the host's records.
func (t *Target) SelectorGrants(ctx context.Context) (records []SelectorGrant, _ error) {
	list, err := t.kube.RbacV1().ClusterRoles().List(ctx, metav1.ListOptions{LabelSelector: selectorLabel})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", t.Name, err)
	}
	for _, role := range list.Items {
		var record SelectorGrant
		if err := json.Unmarshal([]byte(role.Annotations[selectorAnnotation]), &record); err != nil {
			return nil, fmt.Errorf("%s: the annotation %s of clusterrole/%s: %w", t.Name, selectorAnnotation, role.Name, err)
		}
		records = append(records, record)
	}
	return records, nil
}
