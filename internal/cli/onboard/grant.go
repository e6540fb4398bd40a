package onboard

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/user"

	"fleetlens.io/fleetlens/internal/member/access"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	"fleetlens.io/fleetlens/pkg/generated/clientset/versioned"
)

// grantedLabel marks all that a grant made, with the member's name.
const grantedLabel = "fleetlens.io/granted-in"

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

// Plan returns what the grant writes, and changes nothing.
func (g Grant) Plan(ctx context.Context) (Plan, error) {
	if err := checkName(g.Subject); err != nil {
		return nil, err
	}
	client, err := versioned.NewForConfig(g.Host.config)
	if err != nil {
		return nil, err
	}
	cluster, err := client.FleetV1alpha1().Clusters().Get(ctx, g.Cluster, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", g.Host.Name, err)
	}
	if sent := cluster.Spec.Impersonation; g.Group && sent != nil && len(sent.Groups) > 0 && !slices.Contains(sent.Groups, g.Subject) {
		return nil, fmt.Errorf("group %q is not sent to %s: join it again with the group in --impersonate-groups", g.Subject, g.Cluster)
	}
	return g.objects(cluster.Spec.Identity), g.Member.checkRole(ctx, g.Role)
}

// CheckMember refuses a Member that is known to be another cluster than Cluster. What cannot be read is let pass: a
// grant needs no right to kube-system, and a member that is down must not stop the host's half of a revocation.
func (g Grant) CheckMember(ctx context.Context) error {
	if err := checkSameMember(ctx, g.Cluster, g.Host, g.Member); errors.Is(err, errOtherCluster) {
		return err
	}
	return nil
}

// Revocation returns what to delete to undo the grant. It does not need the Cluster, which may be gone.
func (g Grant) Revocation() Plan {
	plan := g.objects(fleetv1alpha1.IdentityPrefixed) // no object's name depends on the mode
	slices.Reverse(plan)
	return plan
}

func (g Grant) objects(mode fleetv1alpha1.IdentityMode) Plan {
	subject := rbacv1.Subject{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: g.Subject}
	if g.Group {
		subject.Kind = rbacv1.GroupKind
	}
	onHost := metav1.ObjectMeta{
		Name:   "fleetlens-grant-" + g.Cluster + "-" + digest(subject.Kind, g.Subject, g.Role, g.Namespace),
		Labels: map[string]string{grantedLabel: g.Cluster},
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
	inMember := onHost
	inMember.Name, inMember.Namespace = onHost.Name+"-member", g.Namespace // the host may be a member too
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
