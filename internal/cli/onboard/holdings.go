package onboard

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"fleetlens.io/fleetlens/internal/member/access"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// GrantState says how much of a grant is in place.
type GrantState string

// The states of a grant in one member.
const (
	Granted GrantState = "Granted"
	// NotReached is a member that a grant's selector picks, and that does not have the grant.
	NotReached GrantState = "NotReached"
	// NoLongerSelected is one that has the grant, and no longer the labels that it got it for.
	NoLongerSelected GrantState = "NoLongerSelected"
	// HostOnly and MemberOnly lack the other half. The second is all that join --grant makes.
	HostOnly   GrantState = "HostOnly"
	MemberOnly GrantState = "MemberOnly"
	// Ineffective binds a name that callers do not have in the member, as after a change of its identity mode.
	Ineffective GrantState = "Ineffective"
	// Left is the host's half for a cluster that is no member, which a later one of that name would inherit.
	Left GrantState = "Left"
	// Unchecked has the host's half, and its member could not be read.
	Unchecked GrantState = "Unchecked"
)

// Holding is one subject's role in one member.
type Holding struct {
	Subject string `json:"subject"`
	Group   bool   `json:"group"`
	// Role is empty if only the member knows it, and that could not be read.
	Role string `json:"role"`
	// Namespace is empty for all.
	Namespace string `json:"namespace"`
	Cluster   string `json:"cluster"`
	// Scopes are those that the host's half allows.
	Scopes []string `json:"scopes,omitempty"`
	// Selector is that of the grant that has, or should have, made it.
	Selector string `json:"selector,omitempty"`
	// WantedScopes are the --scope of that grant.
	WantedScopes []string   `json:"-"`
	State        GrantState `json:"state"`
}

// MemberGrants are the bindings that grant and join --grant have made in a member.
type MemberGrants []rbacv1.RoleBinding

// Grants reads a member's half of all grants, given its name in the fleet.
func (t *Target) Grants(ctx context.Context, name string) (found MemberGrants, _ error) {
	for _, label := range []string{grantedLabel, joinedLabel} {
		list, err := t.resource(clusterRoleBindingKind, "").List(ctx, metav1.ListOptions{LabelSelector: label + "=" + name})
		if err != nil {
			return nil, fmt.Errorf("%s: %w", t.Name, err)
		}
		for i := range list.Items {
			found = append(found, *typed[rbacv1.RoleBinding](&list.Items[i])) // the two kinds have the same fields
		}
	}
	list, err := t.kube.RbacV1().RoleBindings("").List(ctx, metav1.ListOptions{LabelSelector: grantedLabel + "=" + name})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", t.Name, err)
	}
	return slices.DeleteFunc(append(found, list.Items...), func(b rbacv1.RoleBinding) bool {
		isGrant := b.Labels[grantedLabel] != "" || strings.HasPrefix(b.Name, "fleetlens-"+name+"-grant-")
		return !isGrant || b.Annotations[applyToAnnotation] != t.Name || len(b.Subjects) == 0
	}), nil
}

// Holdings puts the host's halves of all grants together with the members'. inMembers lacks those that could not be read.
func (t *Target) Holdings(ctx context.Context, clusters []fleetv1alpha1.Cluster, inMembers map[string]MemberGrants) ([]Holding, error) {
	byName, err := t.hostHalves(ctx)
	if err != nil {
		return nil, err
	}
	records, err := t.SelectorGrants(ctx)
	if err != nil {
		return nil, err
	}
	for i := range clusters {
		cluster := &clusters[i]
		halves, isRead := inMembers[cluster.Name]
		for _, h := range byName {
			if h.Cluster == cluster.Name && isRead {
				h.State = HostOnly
			} else if h.Cluster == cluster.Name {
				h.State = Unchecked
			}
		}
		for _, binding := range halves {
			addMemberHalf(byName, cluster, binding)
		}
		for _, record := range records {
			if err := addSelection(byName, cluster, record); err != nil {
				return nil, err
			}
		}
	}
	var holdings []Holding
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		holdings = append(holdings, *byName[name])
	}
	slices.SortStableFunc(holdings, func(a, b Holding) int {
		return cmp.Or(cmp.Compare(a.Subject, b.Subject), cmp.Compare(a.Role, b.Role), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Cluster, b.Cluster))
	})
	return holdings, nil
}

// hostHalves returns them by the name of their objects, each as if its member had left.
func (t *Target) hostHalves(ctx context.Context) (map[string]*Holding, error) {
	options := metav1.ListOptions{LabelSelector: grantedLabel}
	bindings, err := t.kube.RbacV1().ClusterRoleBindings().List(ctx, options)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", t.Name, err)
	}
	roles, err := t.kube.RbacV1().ClusterRoles().List(ctx, options)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", t.Name, err)
	}
	byName := map[string]*Holding{}
	for _, b := range bindings.Items {
		if b.Annotations[applyToAnnotation] == t.Name && len(b.Subjects) > 0 {
			byName[b.Name] = &Holding{
				Subject: b.Subjects[0].Name, Group: b.Subjects[0].Kind == rbacv1.GroupKind, Role: b.Annotations[roleAnnotation],
				Namespace: b.Annotations[namespaceAnnotation], Cluster: b.Labels[grantedLabel], State: Left,
			}
		}
	}
	for _, role := range roles.Items {
		if h := byName[role.Name]; h != nil && len(role.Rules) > 0 {
			h.Scopes = role.Rules[0].ResourceNames
		}
	}
	return byName, nil
}

func addMemberHalf(byName map[string]*Holding, cluster *fleetv1alpha1.Cluster, binding rbacv1.RoleBinding) {
	name, bound := strings.TrimSuffix(binding.Name, memberSuffix), binding.Subjects[0]
	h := byName[name]
	if h != nil {
		h.State = Granted
	} else {
		h = &Holding{Subject: strings.TrimPrefix(bound.Name, fleetv1alpha1.IdentityPrefix), Group: bound.Kind == rbacv1.GroupKind, Cluster: cluster.Name, State: MemberOnly}
		byName[name] = h
	}
	if h.Role, h.Namespace = binding.RoleRef.Name, binding.Namespace; bound.Name != access.NameIn(cluster.Spec.Identity, h.Subject) {
		h.State = Ineffective
	}
}

func addSelection(byName map[string]*Holding, cluster *fleetv1alpha1.Cluster, record SelectorGrant) error {
	selector, err := labels.Parse(record.Selector)
	if err != nil {
		return err
	}
	name := record.In(cluster.Name).name()
	switch h, isSelected := byName[name], selector.Matches(labels.Set(cluster.Labels)); {
	case isSelected && h == nil:
		byName[name] = &Holding{
			Subject: record.Subject, Group: record.Group, Role: record.Role, Namespace: record.Namespace, Cluster: cluster.Name, Selector: record.Selector, State: NotReached,
			WantedScopes: record.Scopes,
		}
	case isSelected:
		if h.Selector, h.WantedScopes = record.Selector, record.Scopes; h.State == NoLongerSelected { // by another record
			h.State = Granted
		}
	case h != nil && h.Selector == "" && slices.Contains(record.Clusters, cluster.Name):
		if h.Selector = record.Selector; h.State == Granted {
			h.State = NoLongerSelected
		}
	}
	return nil
}
