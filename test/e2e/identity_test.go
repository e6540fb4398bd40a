package e2e

import (
	"context"
	"fmt"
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
	"fleetlens.io/fleetlens/test/harness"
)

func TestIdentityShowsNothingOfAMemberThatRefuses(t *testing.T) {
	ctx, namespace := t.Context(), fleet.NewNamespace(t)
	CreatePods(t, namespace, "web@m1", "web@m2", "hidden@m2")
	everything := Client{Config: admin.Config("all"), Namespace: namespace}
	everything.AwaitPods(t, "hidden@m2", "web@m1", "web@m2")
	user := PodUser(t, namespace)
	grant, err := user.Allow(ctx, fleet.Member("m1"), "", harness.Rule("get,list,watch", "", "pods"))
	harness.Must(t, err)
	defer func() { harness.Must(t, grant.Revoke(ctx)) }()
	alice := Client{Config: user.Config("all"), Namespace: namespace}

	list := alice.AwaitPods(t, "web@m1").Want(t, http.StatusOK, "are left out")
	if strings.Contains(list.Warnings(), "m2") {
		t.Errorf("a warning names m2: %s", list)
	}
	if page := alice.Get(t, "?limit=1"); page.Field("metadata.continue")+page.Field("metadata.remainingItemCount") != "" {
		t.Errorf("a page tells of more: %s", page)
	}
	alice.Get(t, "web").Want(t, http.StatusOK)
	alice.Get(t, "?labelSelector=fleetlens.io/cluster=m2").Want(t, http.StatusForbidden, "fleetlens:"+user.Name)

	// What exists must be answered exactly as what does not.
	for _, request := range []struct {
		method, path, body string
		code               int
	}{
		{http.MethodGet, "NAME", "", http.StatusNotFound},
		{http.MethodGet, "NAME/log", "", http.StatusNotFound},
		{http.MethodDelete, "NAME", "", http.StatusNotFound},
		{http.MethodGet, "NAME@m2", "", http.StatusForbidden},
		{http.MethodGet, "NAME@m2?resourceVersion=0", "", http.StatusForbidden},
		{http.MethodGet, "?fieldSelector=metadata.name=NAME@m2", "", http.StatusForbidden},
		{http.MethodPatch, "NAME@m2", `{"metadata":{"resourceVersion":"1"}}`, http.StatusForbidden},
	} {
		answer := func(name string) string {
			reply := alice.Ask(t, request.method, strings.Replace(request.path, "NAME", name, 1), request.body).Want(t, request.code)
			return strings.ReplaceAll(reply.Body+reply.Warnings(), name, "NAME")
		}
		if hidden, absent := answer("hidden"), answer("absent"); hidden != absent {
			t.Errorf("%s %s tells a hidden pod from none:\n%s\n%s", request.method, request.path, hidden, absent)
		}
	}

	watch := alice.Watch(ctx, t, "")
	watch.Want(t, "ADDED web@m1")
	CreatePods(t, namespace, "late@m2")
	everything.AwaitPods(t, "hidden@m2", "late@m2", "web@m1", "web@m2")
	CreatePods(t, namespace, "last@m1")
	watch.Want(t, "ADDED last@m1")

	_, err = fleet.Host.Grant(ctx, harness.UserSubject(user.Name), "", harness.Rule("get", searchv1alpha1.GroupName, "members"))
	harness.Must(t, err)
	count := func(ctx context.Context, member string) string {
		path := "/apis/" + searchv1alpha1.SchemeGroupVersion.String() + "/members/" + member
		return strings.TrimLeft(Client{Config: user.HostConfig()}.Send(ctx, http.MethodGet, path, "").Want(t, http.StatusOK).Field("status.objects"), "0")
	}
	harness.Eventually(t, func(ctx context.Context) error {
		if count(ctx, "m1") == "" {
			return fmt.Errorf("%s counts no objects in m1", user.Name)
		}
		return nil
	})
	if got := count(ctx, "m2"); got != "" {
		t.Errorf("she is told of %s objects in m2", got)
	}
}

func TestIdentityCanIAgreesWithARoleThatNamesOneObject(t *testing.T) {
	ctx, namespace := t.Context(), fleet.NewNamespace(t)
	CreatePods(t, namespace, "mine@m1", "other@m1", "mine@m2")
	Client{Config: admin.Config("all"), Namespace: namespace}.AwaitPods(t, "mine@m1", "mine@m2", "other@m1")
	user := PodUser(t, namespace)
	_, err := user.Allow(ctx, fleet.Member("m1"), namespace, harness.Rule("get,watch", "", "pods", "mine"))
	harness.Must(t, err)
	client, kubectl := Client{Config: user.Config("all"), Namespace: namespace}, user.Kubectl("all").In(namespace)

	client.Get(t, "mine").Want(t, http.StatusOK)
	client.Get(t, "mine@m1?resourceVersion=0").Want(t, http.StatusOK)
	client.Watch(ctx, t, "fieldSelector=metadata.name=mine").Want(t, "ADDED mine@m1")
	for _, path := range []string{"", "?watch=true", "other", "other@m1?resourceVersion=0", "mine@m2", "?watch=true&fieldSelector=metadata.name=other"} {
		client.Get(t, path).Want(t, http.StatusForbidden)
	}

	for question, want := range map[string][]string{
		"auth can-i get pods/mine":    {"yes\n", "these clusters say no: m2, m3"},
		"auth can-i watch pods/mine":  {"yes\n"},
		"auth can-i get pods/mine@m1": {"yes\n"},
		"auth can-i get pods/mine@m2": {"no\n"},
		"auth can-i get pods/other":   {"no\n"},
		"auth can-i list pods":        {"no\n"},
		"auth can-i --list":           {"[mine]", "not every rule holds in every cluster"},
		"auth whoami":                 {" " + user.Name + "\n"},
	} {
		harness.Eventually(t, func(ctx context.Context) error {
			result := kubectl.Run(ctx, strings.Fields(question)...)
			if !strings.Contains(result.Stdout, want[0]) || len(want) > 1 && !strings.Contains(result.Stderr, want[1]) {
				return fmt.Errorf("want %q from %s", want, result)
			}
			return nil
		})
	}
}

func TestIdentityInAMemberFollowsItsCluster(t *testing.T) {
	ctx, m1, namespace := t.Context(), fleet.Member("m1"), fleet.NewNamespace(t)
	RecoverAfter(t)
	CreatePods(t, namespace, "web@m1")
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
			client := Client{Config: config, Namespace: namespace}
			client.Get(t, "").Want(t, http.StatusForbidden)
			client.Ask(t, http.MethodDelete, "web@m1", "").Want(t, http.StatusForbidden, "cannot delete")
		}
	}

	// The host adds a real caller's extras as it likes, so this one is made by impersonation there.
	as := func(scope string) Client {
		config := admin.Config(scope)
		config.Impersonate = rest.ImpersonationConfig{
			UserName: "alice", Groups: []string{name, "ops"}, Extra: map[string][]string{"scopes": {"read"}, "unasked": {"x"}},
		}
		return Client{Config: config, Namespace: namespace}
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
		AwaitReason(t, "m1", "Ready", "")
	}

	hostsOwnNamesGetNothing()
	wantInMember("fleetlens:alice", "", "fleetlens:"+name, "fleetlens:ops", "fleetlens:system:authenticated")
	as("all").Get(t, "").Want(t, http.StatusForbidden, `"fleetlens:alice"`)
	Client{Config: fleet.User("fleetlens:admin", name).Config("all"), Namespace: namespace}.Get(t, "").Want(t, http.StatusForbidden, "reserved")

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
