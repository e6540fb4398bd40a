package disruptive

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

func TestIdentityInAMemberFollowsItsCluster(t *testing.T) {
	ctx, m1, namespace := t.Context(), fleet.Member("m1"), fleet.NewNamespace(t)
	fixture.RecoverAfter(t)
	fixture.CreatePods(t, namespace, "web@m1")
	name := harness.UniqueName(t)
	grant := func(cluster *harness.Cluster, subject rbacv1.Subject, namespace string, rule rbacv1.PolicyRule) {
		grant, err := cluster.Grant(ctx, subject, namespace, rule)
		harness.Must(t, err)
		t.Cleanup(func() { harness.Must(t, grant.Revoke(context.Background())) })
	}

	_, err := fleet.Host.Client.CoreV1().ServiceAccounts("default").Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	harness.Must(t, err)
	token, err := fleet.Host.Client.CoreV1().ServiceAccounts("default").CreateToken(ctx, name, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	harness.Must(t, err)
	account := rest.AnonymousClientConfig(admin.Config("all"))
	account.BearerToken = token.Status.Token
	for _, subject := range []rbacv1.Subject{
		harness.UserSubject("system:serviceaccount:default:" + name), harness.GroupSubject("kubeadm:cluster-admins"), harness.GroupSubject(name),
	} {
		grant(fleet.Host.Cluster, subject, "", harness.Rule("*", searchv1alpha1.GroupName, "proxying/proxy"))
		grant(m1.Cluster, subject, namespace, harness.Rule("*", "", "pods"))
	}
	hostsOwnNamesGetNothing := func() {
		t.Helper()
		for _, config := range []*rest.Config{account, fleet.User(name, "system:masters").Config("all"), fleet.User(name, "kubeadm:cluster-admins").Config("all")} {
			client := fixture.Client{Config: config, Namespace: namespace}
			client.Get(t, "").Want(t, http.StatusForbidden)
			client.Ask(t, http.MethodDelete, "web@m1", "").Want(t, http.StatusForbidden, "cannot delete")
		}
	}

	// The host adds a real caller's extras as it likes, so this one is made by impersonation there.
	as := func(scope string) fixture.Client {
		config := admin.Config(scope)
		config.Impersonate = rest.ImpersonationConfig{
			UserName: "alice", Groups: []string{name, "ops"}, Extra: map[string][]string{"scopes": {"read"}, "unasked": {"x"}},
		}
		return fixture.Client{Config: config, Namespace: namespace}
	}
	wantInMember := func(user, extra string, groups ...string) {
		t.Helper()
		reply := as("m1").Ask(t, http.MethodPost, "/apis/authentication.k8s.io/v1/selfsubjectreviews", "{}").Want(t, http.StatusCreated)
		gotGroups := strings.FieldsFunc(reply.Field("status.userInfo.groups"), func(r rune) bool { return strings.ContainsRune(`[]",`, r) })
		if reply.Field("status.userInfo.username") != user || reply.Field("status.userInfo.extra") != extra ||
			!slices.Equal(gotGroups, append(groups, "system:authenticated")) {
			t.Errorf("want %s of %v with extras %s, got %s", user, groups, extra, reply.Field("status.userInfo"))
		}
	}
	configure := func(edit func(*fleetv1alpha1.ClusterSpec)) {
		harness.Must(t, m1.Join(ctx, harness.WithSpec(edit)))
		fixture.AwaitReason(t, "m1", "Ready", "")
	}

	hostsOwnNamesGetNothing()
	wantInMember("fleetlens:alice", "", "fleetlens:"+name, "fleetlens:ops", "fleetlens:system:authenticated")
	as("all").Get(t, "").Want(t, http.StatusForbidden, `"fleetlens:alice"`)
	fixture.Client{Config: fleet.User("fleetlens:admin", name).Config("all"), Namespace: namespace}.Get(t, "").Want(t, http.StatusForbidden, "reserved")

	configure(func(spec *fleetv1alpha1.ClusterSpec) { spec.Identity = fleetv1alpha1.IdentityShared })
	hostsOwnNamesGetNothing()
	wantInMember("alice", "", name, "ops", "fleetlens:system:authenticated")
	as("all").Get(t, "").Want(t, http.StatusOK)

	grant(m1.Cluster, harness.UserSubject(harness.ImpersonatorUser), "", harness.Rule("impersonate", authenticationv1.GroupName, "userextras/scopes"))
	configure(func(spec *fleetv1alpha1.ClusterSpec) {
		spec.Identity = fleetv1alpha1.IdentityShared
		spec.Impersonation = &fleetv1alpha1.Impersonation{Groups: []string{"ops"}, ExtraKeys: []string{"scopes"}}
	})
	wantInMember("alice", `{"scopes":["read"]}`, "ops")
	as("all").Get(t, "").Want(t, http.StatusForbidden)
}
