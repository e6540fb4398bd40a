package chart

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

const (
	dashboardValues = "dashboard.enabled=true,dashboard.url=https://fleet.example.com," +
		"dashboard.oidc.issuerURL=https://id.example.com,dashboard.oidc.clientID=fleetlens,dashboard.oidc.existingSecret=oidc"
	fleetAPI = "/apis/search.fleetlens.io/v1alpha1"
)

// turnDashboardOnAndOff starts from a release whose values have no dashboard at all, as an earlier chart's have not.
func (in *installation) turnDashboardOnAndOff() {
	const upgrade = "upgrade fleetlens artifacts/chart -n fleetlens-system --reuse-values --set "
	on := in.Helm(upgrade + dashboardValues + ",dashboard.ingress.enabled=true,dashboard.impersonation.enabled=true")
	on.Succeeds("https://fleet.example.com/auth/callback")
	if strings.Contains(on.Stderr, "PodSecurity") {
		in.t.Errorf("the dashboard's pod is not restricted: %s", on.Stderr)
	}
	in.Kubectl("get deployment/fleetlens-dashboard ingress/fleetlens-dashboard -n fleetlens-system -o jsonpath={..args},{..host}").Succeeds(
		"--session-namespace=fleetlens-system-sessions", "--session-lifetime=12h", "--oidc-username-prefix=oidc:", ",fleet.example.com")
	in.Kubectl("get rolebinding/fleetlens-dashboard -n fleetlens-system-sessions").Succeeds()
	in.Helm(upgrade + "dashboard.enabled=false").Succeeds()
	in.Kubectl("get namespace fleetlens-system-sessions").Succeeds("Terminating")
}

func TestDashboardValuesAreChecked(t *testing.T) {
	t.Parallel()
	shell := fleet.NewShell(t, nil)
	const template = "template fleetlens artifacts/chart -n fleetlens-system --set " + dashboardValues
	shell.Helm(template+",dashboard.url=,dashboard.oidc.existingSecret=").Fails("dashboard.url must say", "the key clientSecret")
	shell.Helm(template + ",dashboard.sessions.namespace=fleetlens-system").Fails("for the sessions alone")
	shell.Helm(template+",dashboard.url=http://fleet.example.com,dashboard.impersonation.groupsPrefix=system:").Fails("dashboard/url", "groupsPrefix")
}

// dashboardAccount applies the chart's rights of the dashboard to the shared host, and returns a client with them.
func dashboardAccount(t *testing.T, values string) fixture.Client {
	rbac := fleet.NewShell(t, nil).Helm("template fleetlens artifacts/chart -n fleetlens-system -s templates/dashboard-rbac.yaml --set %s", dashboardValues+values)
	harness.Must(t, fleet.Host.Apply(t.Context(), rbac.Succeeds()))
	config := rest.AnonymousClientConfig(fleet.Host.Config)
	config.BearerToken = strings.TrimSpace(fleet.Host.Kubectl().Must(t, "create", "token", "fleetlens-dashboard", "-n", harness.Namespace))
	account := fixture.Client{Config: config}
	harness.Eventually(t, func(ctx context.Context) error {
		return account.Send(ctx, http.MethodGet, "/api/v1/namespaces/fleetlens-system-sessions/secrets", "").Check(http.StatusOK)
	})
	return account
}

func wantNoSecrets(t *testing.T, account fixture.Client) {
	t.Helper()
	const own = "/namespaces/" + harness.Namespace
	for _, path := range []string{"/api/v1/secrets", "/api/v1" + own + "/secrets", "/api/v1" + own + "/secrets/m1", "/apis/coordination.k8s.io/v1" + own + "/leases"} {
		account.Get(t, path).Want(t, http.StatusForbidden)
		for _, user := range []string{"system:kube-controller-manager", "oidc:alice", "oidc:*"} {
			account.Ask(t, http.MethodGet, path, "", "Impersonate-User", user).Want(t, http.StatusForbidden)
		}
		account.Ask(t, http.MethodGet, path, "", "Impersonate-User", "oidc:*", "Impersonate-Group", "system:masters").Want(t, http.StatusForbidden)
	}
	account.Ask(t, http.MethodPost, "/api/v1"+own+"/pods", "{}").Want(t, http.StatusForbidden)
	account.Get(t, fleetAPI+"/members").Want(t, http.StatusForbidden)
	account.Get(t, searchv1alpha1.ScopePath("all")+"/api/v1/pods").Want(t, http.StatusForbidden)
}

func TestTheDashboardActsAsPeopleInTheFleetAndNowhereElse(t *testing.T) {
	t.Parallel()
	ctx, namespace := t.Context(), fleet.NewNamespace(t)
	const route = fleetAPI + "/impersonating/oidc:/proxy"
	name, group := "oidc:"+harness.UniqueName(t)+"@example.com", "team:"+harness.UniqueName(t)
	person := []string{"X-Fleetlens-User", name, "X-Fleetlens-Group", group}
	pods := "/proxying/all/proxy/api/v1/namespaces/" + namespace + "/pods"
	fixture.CreatePods(t, namespace, "web@m1", "web@m2")
	fleet.NewShell(t, map[string]*rest.Config{"host": admin.HostConfig()}).Fleetlens("grant %s --group --role view --cluster m1 -n %s", group, namespace).Succeeds()

	account := dashboardAccount(t, "")
	wantNoSecrets(t, account)
	account.Ask(t, http.MethodGet, route+pods, "", person...).Want(t, http.StatusForbidden, "impersonating/proxy")

	account = dashboardAccount(t, ",dashboard.impersonation.enabled=true,dashboard.impersonation.groupsPrefix=team:")
	harness.Eventually(t, func(ctx context.Context) error {
		if reply := account.Send(ctx, http.MethodGet, route+pods, "", person...); !slices.Equal(reply.Items(), []string{"web@m1"}) {
			return fmt.Errorf("the person's pods are %s", reply)
		}
		return nil
	})
	wantNoSecrets(t, account)
	account.Ask(t, http.MethodDelete, route+pods+"/web@m1", "", person...).Want(t, http.StatusForbidden, "fleetlens:"+name)
	whoami := account.Ask(t, http.MethodPost, route+"/proxying/m1/proxy/apis/authentication.k8s.io/v1/selfsubjectreviews",
		`{"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}`, person...).Want(t, http.StatusCreated)
	fixture.Contains(t, whoami.Field("status.userInfo"), "fleetlens:"+name, "fleetlens:"+group)

	for _, test := range []struct {
		path, user, group string
		code              int
		text              string
	}{
		{route + pods, name, "team:others", http.StatusForbidden, `"` + name + `" cannot get resource "proxying/proxy"`},
		{route + "/members", name, "team:others", http.StatusForbidden, `"` + name + `" cannot list resource "members"`},
		{route + "/proxying/m2/proxy/version", name, group, http.StatusForbidden, "cannot get resource"},
		{route + pods, "", group, http.StatusBadRequest, "must name a user"},
		{route + pods, admin.Name, group, http.StatusBadRequest, "must name a user"},
		{route + pods, "system:kube-controller-manager", group, http.StatusBadRequest, "must name a user"},
		{route + pods, name, "system:masters", http.StatusBadRequest, "nobody can be impersonated"},
		{route + pods, name, "admins", http.StatusBadRequest, "then a colon"},
		{route + pods, name, "other:admins", http.StatusForbidden, "cannot impersonate"},
		{fleetAPI + "/impersonating/other:/proxy" + pods, "other:alice", group, http.StatusForbidden, "impersonating/proxy"},
		{route + "/relays/m1/proxy", name, group, http.StatusNotFound, "can be used as another person"},
		{route + "/impersonating/oidc:/proxy/members", name, group, http.StatusNotFound, "can be used as another person"},
	} {
		account.Ask(t, http.MethodGet, test.path, "", "X-Fleetlens-User", test.user, "X-Fleetlens-Group", test.group).Want(t, test.code, test.text)
	}

	// A role that was written before the route existed gains nothing from it.
	broad := fleet.User(harness.UniqueName(t) + "-broad")
	_, err := fleet.Host.Grant(ctx, harness.UserSubject(broad.Name), "", harness.Rule("*", searchv1alpha1.GroupName, "*"))
	harness.Must(t, err)
	fixture.Client{Config: broad.HostConfig()}.Ask(t, http.MethodGet, route+pods, "", person...).Want(t, http.StatusForbidden, "cannot impersonate")

	// The server's own port is not behind the host's checks.
	account.Config.Host = fleet.Server.URL()
	account.Ask(t, http.MethodGet, route+pods, "", append(person, "Impersonate-User", admin.Name)...).Want(t, http.StatusForbidden, "cannot impersonate")
	account.Ask(t, http.MethodGet, route+pods+"/a%2Fb", "", person...).Want(t, http.StatusBadRequest, "%2F")
	account.Config.BearerToken = ""
	account.Ask(t, http.MethodGet, route+pods, "", person...).Want(t, http.StatusForbidden, "system:anonymous")
}
