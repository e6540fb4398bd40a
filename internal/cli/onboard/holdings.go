package onboard

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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
	// Ineffective is bound in the member, and gives nothing there. The holding's Reason says why.
	Ineffective GrantState = "Ineffective"
	// Left is the host's half for a cluster that is no member, which a later one of that name would inherit.
	Left GrantState = "Left"
	// Unchecked has the host's half, or has been reached by a selector, and its member could not be read.
	Unchecked GrantState = "Unchecked"
	// OtherName is bound in the member for another of its names, in this fleet or another. It gives the role all the same.
	OtherName GrantState = "OtherName"
	// NoMember is a grant by a selector that picks none.
	NoMember GrantState = "NoMember"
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
	// Reason explains Ineffective and OtherName.
	Reason string `json:"reason,omitempty"`
	// WasRevoked is set if the grant by Selector has reached the member, and the host's half has gone since.
	WasRevoked bool `json:"-"`

	// hasHostRole is false if the ClusterRole that the host's binding names has gone.
	hasHostRole bool
}

// MemberGrants are the bindings that grant and join --grant have made in a member, and what decides whether they count.
type MemberGrants struct {
	bindings     []rbacv1.RoleBinding
	impersonator *rbacv1.ClusterRole
	// isMissing has each role that is bound, and is true for those that the member does not have.
	isMissing map[string]bool
}

// Grants reads a member's half of all grants.
func (t *Target) Grants(ctx context.Context, cluster *fleetv1alpha1.Cluster) (grants MemberGrants, err error) {
	if grants.bindings, err = t.grantBindings(ctx); err != nil || len(grants.bindings) == 0 {
		return grants, err
	}
	grants.isMissing = map[string]bool{}
	for _, binding := range grants.bindings {
		role := binding.RoleRef.Name
		if _, isKnown := grants.isMissing[role]; isKnown {
			continue
		}
		_, err := t.kube.RbacV1().ClusterRoles().Get(ctx, role, metav1.GetOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			return grants, fmt.Errorf("%s: %w", t.Name, err)
		}
		grants.isMissing[role] = err != nil
	}
	grants.impersonator, err = t.impersonatorRole(ctx, cluster)
	return grants, err
}

// grantBindings returns those of every name that the cluster has or has had, since a binding holds under any.
func (t *Target) grantBindings(ctx context.Context) (found []rbacv1.RoleBinding, _ error) {
	for _, label := range []string{grantedLabel, joinedLabel} {
		list, err := t.resource(clusterRoleBindingKind, "").List(ctx, metav1.ListOptions{LabelSelector: label})
		if err != nil {
			return nil, fmt.Errorf("%s: %w", t.Name, err)
		}
		for i := range list.Items {
			found = append(found, *typed[rbacv1.RoleBinding](&list.Items[i])) // the two kinds have the same fields
		}
	}
	list, err := t.kube.RbacV1().RoleBindings("").List(ctx, metav1.ListOptions{LabelSelector: grantedLabel})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", t.Name, err)
	}
	return slices.DeleteFunc(append(found, list.Items...), func(b rbacv1.RoleBinding) bool {
		isGrant := b.Labels[grantedLabel] != "" || strings.HasPrefix(b.Name, "fleetlens-"+madeFor(b)+"-grant-")
		return !isGrant || b.Annotations[applyToAnnotation] != "member/"+madeFor(b) || len(b.Subjects) == 0
	}), nil
}

// madeFor returns the member's name in the command that made a binding.
func madeFor(binding rbacv1.RoleBinding) string {
	return cmp.Or(binding.Labels[grantedLabel], binding.Labels[joinedLabel])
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
		for _, binding := range halves.bindings {
			halves.add(byName, cluster, binding)
		}
		for _, record := range records {
			if err := addSelection(byName, cluster, record, isRead); err != nil {
				return nil, err
			}
		}
	}
	var holdings []Holding
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		holdings = append(holdings, *byName[name])
	}
	for _, r := range records {
		if !slices.ContainsFunc(clusters, func(c fleetv1alpha1.Cluster) bool {
			picks, _ := r.Picks(&c)
			return picks || slices.Contains(r.Clusters, c.Name)
		}) {
			holdings = append(holdings, Holding{Subject: r.Subject, Group: r.Group, Role: r.Role, Namespace: r.Namespace, Selector: r.Selector, State: NoMember})
		}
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
			h.Scopes, h.hasHostRole = role.Rules[0].ResourceNames, true
		}
	}
	return byName, nil
}

// add joins one of the member's bindings to the host's half of its grant.
func (m MemberGrants) add(byName map[string]*Holding, cluster *fleetv1alpha1.Cluster, binding rbacv1.RoleBinding) {
	name, bound := strings.TrimSuffix(binding.Name, memberSuffix), binding.Subjects[0]
	hasOtherName := madeFor(binding) != cluster.Name
	if hasOtherName {
		name += "@" + cluster.Name
	}
	h := byName[name]
	if h == nil {
		h = &Holding{Subject: strings.TrimPrefix(bound.Name, fleetv1alpha1.IdentityPrefix), Group: bound.Kind == rbacv1.GroupKind, Cluster: cluster.Name}
		byName[name] = h
	}
	h.Role, h.Namespace = binding.RoleRef.Name, binding.Namespace
	switch called, unsent := access.NameIn(cluster.Spec.Identity, h.Subject), checkSent(cluster, m.impersonator, h.Subject, h.Group); {
	case bound.Name != called:
		h.State, h.Reason = Ineffective, fmt.Sprintf("%s binds %q, but calls them %q: grant it again", cluster.Name, bound.Name, called)
	case unsent != nil:
		h.State, h.Reason = Ineffective, unsent.Error()
	case m.isMissing[h.Role]:
		h.State, h.Reason = Ineffective, fmt.Sprintf("%s has no ClusterRole %s", cluster.Name, h.Role)
	case hasOtherName:
		h.State, h.Reason = OtherName, fmt.Sprintf("%s has the binding %s, which was made for it as %s and holds here too: to end that, delete it there", cluster.Name, binding.Name, madeFor(binding))
	case h.hasHostRole:
		h.State = Granted
	default:
		h.State = MemberOnly
	}
}

func addSelection(byName map[string]*Holding, cluster *fleetv1alpha1.Cluster, record SelectorGrant, isRead bool) error {
	isSelected, err := record.Picks(cluster)
	if err != nil {
		return err
	}
	name, wasReached := record.In(cluster.Name).name(), slices.Contains(record.Clusters, cluster.Name)
	switch h := byName[name]; {
	case h == nil && (isSelected || wasReached && !isRead):
		h = &Holding{
			Subject: record.Subject, Group: record.Group, Role: record.Role, Namespace: record.Namespace, Cluster: cluster.Name, Selector: record.Selector, State: NotReached,
			WantedScopes: record.Scopes, WasRevoked: wasReached,
		}
		if byName[name] = h; wasReached && !isRead { // a revocation that could not reach it has left the binding
			h.State = Unchecked
		}
	case isSelected:
		if h.Selector, h.WantedScopes = record.Selector, record.Scopes; h.State == NoLongerSelected { // by another record
			h.State = Granted
		}
		h.WasRevoked = h.WasRevoked || wasReached && h.State == MemberOnly
	case h != nil && h.Selector == "" && slices.Contains(record.Clusters, cluster.Name):
		if h.Selector = record.Selector; h.State == Granted {
			h.State = NoLongerSelected
		}
	}
	return nil
}
