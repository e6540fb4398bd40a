package onboard

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/user"
	rbacvalidation "k8s.io/component-helpers/auth/rbac/validation"

	"fleetlens.io/fleetlens/internal/member/access"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

const (
	// grantedLabel marks all that a grant made, with the member's name.
	grantedLabel = "fleetlens.io/granted-in"
	// The host's half of a grant has these, so that it can be listed while its member is away.
	roleAnnotation, namespaceAnnotation = "fleetlens.io/role", "fleetlens.io/namespace"
)

// Grant gives a user or a group of the host a role in one member. It shares no object with any other grant, so
// that revoking one leaves the others whole.
type Grant struct {
	// Subject is a name on the host.
	Subject string
	Group   bool
	// Role is a ClusterRole of the member. It holds in Namespace, or in all if that is empty.
	Role, Namespace string
	// Scopes are those that the subject may use. Empty means the built-in ones and the member's own.
	Scopes []string

	Cluster      string
	Host, Member *Target
}

// Check refuses a subject that the server would refuse, and warns of one that will not last.
func (g Grant) Check(warn func(string)) error {
	if !g.Group {
		warnOfSession(warn, authenticationv1.UserInfo{Username: g.Subject})
	}
	return checkName(g.Subject)
}

// Plan returns what the grant writes, the member's half last, and changes nothing.
func (g Grant) Plan(ctx context.Context, cluster *fleetv1alpha1.Cluster) (Plan, error) {
	impersonator, err := g.Member.impersonatorRole(ctx, cluster)
	if err != nil && !apierrors.IsForbidden(err) { // the right to bind a role does not include the right to read this one
		return nil, err
	} else if err := checkSent(cluster, impersonator, g.Subject, g.Group); err != nil {
		return nil, err
	}
	return g.objects(cluster.Spec.Identity), g.Member.checkRole(ctx, g.Role)
}

// impersonatorRole returns the role that says as whom the fleet may act in a member, or nil if no join has made one.
func (t *Target) impersonatorRole(ctx context.Context, cluster *fleetv1alpha1.Cluster) (*rbacv1.ClusterRole, error) {
	if cluster.Labels[joinedLabel] != cluster.Name {
		return nil, nil
	}
	role, err := t.kube.RbacV1().ClusterRoles().Get(ctx, (&Join{Name: cluster.Name}).accountName(impersonator), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", t.Name, err)
	}
	return role, nil
}

// checkSent refuses a user or a group of the host as which no request reaches a member. The role may be nil.
func checkSent(cluster *fleetv1alpha1.Cluster, impersonator *rbacv1.ClusterRole, subject string, isGroup bool) error {
	kind, isSent := "user", true
	if isGroup {
		sent := groupsSentTo(cluster)
		kind, isSent = "group", sent == nil || slices.Contains(sent, subject)
	}
	if isSent && impersonator != nil {
		isSent, _ = rbacvalidation.Covers(impersonator.Rules, []rbacv1.PolicyRule{{
			Verbs: []string{"impersonate"}, APIGroups: []string{""}, Resources: []string{kind + "s"}, ResourceNames: []string{access.NameIn(cluster.Spec.Identity, subject)},
		}})
	}
	if !isSent {
		return fmt.Errorf("%s %q is not sent to %s: join it again with the %[1]s in --impersonate-%[1]ss", kind, subject, cluster.Name)
	}
	return nil
}

func (g Grant) subject() rbacv1.Subject {
	if g.Group {
		return rbacv1.Subject{APIGroup: rbacv1.GroupName, Kind: rbacv1.GroupKind, Name: g.Subject}
	}
	return rbacv1.Subject{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: g.Subject}
}

// name is that of the objects of the host's half. The member's has memberSuffix too, since the host may be a member.
func (g Grant) name() string {
	return "fleetlens-grant-" + g.Cluster + "-" + digest(g.subject().Kind, g.Subject, g.Role, g.Namespace)
}

const memberSuffix = "-member"

// Revocation returns what to delete to undo the grant. It does not need the Cluster, which may be gone.
func (g Grant) Revocation() Plan {
	plan := g.objects(fleetv1alpha1.IdentityPrefixed) // no object's name depends on the mode
	slices.Reverse(plan)
	return plan
}

func (g Grant) objects(mode fleetv1alpha1.IdentityMode) Plan {
	subject := g.subject()
	onHost := metav1.ObjectMeta{
		Name: g.name(), Labels: map[string]string{grantedLabel: g.Cluster},
		Annotations: map[string]string{roleAnnotation: g.Role, namespaceAnnotation: g.Namespace},
	}
	scopes := g.Scopes
	if len(scopes) == 0 {
		scopes = []string{fleetv1alpha1.ScopeAll, fleetv1alpha1.ScopeQualified, fleetv1alpha1.ScopeView, g.Cluster}
	}
	group := []string{searchv1alpha1.GroupName}
	plan := g.Host.allow(onHost, subject, []rbacv1.PolicyRule{
		{APIGroups: group, Resources: []string{"proxying/proxy"}, ResourceNames: scopes, Verbs: []string{"get", "create", "update", "patch", "delete"}},
		{APIGroups: group, Resources: []string{"members"}, Verbs: []string{"get", "list", "watch"}},
		{APIGroups: group, Resources: []string{"queries"}, Verbs: []string{"create"}},
	})
	inMember := metav1.ObjectMeta{Name: g.name() + memberSuffix, Namespace: g.Namespace, Labels: onHost.Labels}
	subject.Name = access.NameIn(mode, g.Subject)
	return append(plan, g.Member.step(binding(inMember, g.Role, subject)))
}

// checkName refuses the name of a user or a group that the server would refuse.
func checkName(name string) error {
	if name == "" {
		return errors.New("the name of a user or a group is empty")
	}
	if _, err := access.NewIdentity(&user.DefaultInfo{Name: name}); err != nil {
		return fmt.Errorf("%w: give the name as the host knows it", err)
	}
	return nil
}

func digest(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(sum[:8])
}
