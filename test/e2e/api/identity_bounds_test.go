package api

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
	"k8s.io/client-go/rest"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

func TestACallersOwnHeadersNeverChangeWhoTheyAre(t *testing.T) {
	t.Parallel()
	namespace := fleet.NewNamespace(t)
	fixture.CreatePods(t, namespace, "web@m1")
	user, log := fixture.PodUser(t, namespace, "m1"), fleet.Member("m1").Audit()
	sent := 0
	for config, name := range map[*rest.Config]string{
		user.Config("all"): "web@m1", user.DirectConfig("all"): "web@m1", user.Config("m1"): "web", user.DirectConfig("m1"): "web",
	} {
		config.NextProtos = []string{"http/1.1"} // HTTP/2 has no Connection header
		client := fixture.Client{Config: config, Namespace: namespace}
		for _, headers := range [][]string{
			{"X-Remote-User", "admin", "X-Remote-Group", "system:masters", "X-Remote-Extra-Scopes", "all"},
			{"Connection", "Impersonate-User, Impersonate-Group, Authorization"},
			{"Cookie", "user=admin", "Impersonate-Anything", "admin"},
		} {
			client.Ask(t, http.MethodPatch, name, fixture.TouchPatch, headers...).Want(t, http.StatusOK)
			sent++
		}
		client.Ask(t, http.MethodPatch, name, fixture.TouchPatch, "Impersonate-User", "admin", "Impersonate-Group", "system:masters").
			Want(t, http.StatusForbidden, "cannot impersonate")
	}

	groups := []string{"fleetlens:system:authenticated", "system:authenticated"}
	for _, e := range fixture.AuditEvents(t, "m1", log) {
		if e.Verb != "patch" || e.ObjectRef.Namespace != namespace {
			continue
		}
		if sent--; e.ImpersonatedUser == nil || e.ImpersonatedUser.Username != user.Prefixed().Name ||
			!slices.Equal(e.ImpersonatedUser.Groups, groups) || len(e.ImpersonatedUser.Extra) > 0 {
			t.Errorf("a patch arrived as %+v", e.ImpersonatedUser)
		}
	}
	if sent != 0 {
		t.Errorf("m1 has %d patches fewer than succeeded", sent)
	}
}

func TestNoRequestLeavesItsScope(t *testing.T) {
	t.Parallel()
	ctx, namespace, scope := t.Context(), fleet.NewNamespace(t), harness.UniqueName(t)
	fixture.CreatePods(t, namespace, "web@m1", "web@m2")
	scopes := fleet.Host.Fleetlens.FleetV1alpha1().Scopes()
	_, err := scopes.Create(ctx, &fleetv1alpha1.Scope{
		ObjectMeta: metav1.ObjectMeta{Name: scope},
		Spec:       fleetv1alpha1.ScopeSpec{TargetCluster: fleetv1alpha1.ClusterSelector{ClusterNames: []string{"m1"}}},
	}, metav1.CreateOptions{})
	harness.Must(t, err)
	defer func() { harness.Must(t, scopes.Delete(ctx, scope, metav1.DeleteOptions{})) }()
	user := fleet.User(harness.UniqueName(t))
	_, err = user.AllowScopes(ctx, scope)
	harness.Must(t, err)
	for _, m := range fleet.Members {
		_, err := user.Allow(ctx, m, namespace, harness.Rule("*", "*", "*"))
		harness.Must(t, err)
	}
	bob, logOfM1, logOfM2 := fixture.Client{Config: user.Config(scope), Namespace: namespace}, fleet.Member("m1").Audit(), fleet.Member("m2").Audit()

	bob.AwaitPods(t, "web@m1")
	bob.Ask(t, http.MethodPatch, "web", fixture.TouchPatch).Want(t, http.StatusOK)
	bob.Get(t, "web@m2").Want(t, http.StatusNotFound)
	bob.Get(t, "web@m2/log").Want(t, http.StatusNotFound)
	bob.Ask(t, http.MethodDelete, "web@m2", "").Want(t, http.StatusNotFound)
	bob.Ask(t, http.MethodPost, "", `{"metadata":{"name":"new@m2"}}`).Want(t, http.StatusMethodNotAllowed)
	bob.Ask(t, http.MethodPost, "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
		`{"spec":{"resourceAttributes":{"verb":"get","resource":"pods","name":"web@m2"}}}`).Want(t, http.StatusCreated)
	if list := bob.Get(t, "?labelSelector=fleetlens.io/cluster=m2").Want(t, http.StatusOK); len(list.Items()) > 0 {
		t.Errorf("a selector reached m2: %s", list)
	}
	for _, other := range []string{"all", "m2"} {
		fixture.Client{Config: user.Config(other), Namespace: namespace}.Get(t, "").Want(t, http.StatusForbidden, "proxying")
	}

	refusals := []int{http.StatusBadRequest, http.StatusNotFound, http.StatusMethodNotAllowed}
	inM2 := "/m2/proxy/api/v1/namespaces/" + namespace + "/pods/web"
	for _, client := range []fixture.Client{bob, {Config: user.DirectConfig(scope), Namespace: namespace}} {
		for _, path := range []string{
			"/../.." + inM2, "/%2e%2e/%2E%2E" + inM2, "/..%2F.." + inM2, "/%252e%252e/%252e%252e" + inM2, "/" + inM2,
			"web/proxy/../../../../../../../../.." + inM2, "web%2F..%2F..", "..@m1", ".@m1", "..@m1/log", ":..:@m1/proxy",
			"/api/v1/namespaces/..@m1/pods/web",
		} {
			for _, method := range []string{http.MethodGet, http.MethodDelete} {
				if reply := client.Ask(t, method, path, ""); !slices.Contains(refusals, reply.Code) {
					t.Errorf("want a refusal of %s", reply)
				}
			}
		}
	}

	isBobs := func(e auditv1.Event) bool {
		return e.ImpersonatedUser != nil && e.ImpersonatedUser.Username == user.Prefixed().Name
	}
	for _, e := range fixture.AuditEvents(t, "m2", logOfM2) {
		if isBobs(e) {
			t.Errorf("%s %s reached m2", e.Verb, e.RequestURI)
		}
	}
	for _, e := range fixture.AuditEvents(t, "m1", logOfM1) {
		if isBobs(e) && (e.Verb == "delete" || strings.Contains(e.RequestURI, "/.")) {
			t.Errorf("%s %s reached m1", e.Verb, e.RequestURI)
		}
	}
}

func TestAChangeOfRightsEndsWatchesAndPages(t *testing.T) {
	t.Parallel()
	ctx, namespace, m2 := t.Context(), fleet.NewNamespace(t), fleet.Member("m2")
	fixture.CreatePods(t, namespace, "a@m1", "b@m1", "c@m2", "d@m2")
	read := harness.Rule("list,watch", "", "pods")
	type caller struct {
		fixture.Client
		page fixture.Reply
		open fixture.Events
		// after is what they list after the change.
		after []string
	}
	begin := func(user *harness.User, before, after []string) caller {
		c := caller{Client: fixture.Client{Config: user.Config("all"), Namespace: namespace}, after: after}
		c.AwaitPods(t, before...)
		c.page = c.Get(t, "?limit=1")
		c.open = c.Watch(ctx, t, "resourceVersion="+c.page.Field("metadata.resourceVersion"))
		return c
	}
	losesAll, losesM2, gainsM2 := fixture.PodUser(t, namespace), fixture.PodUser(t, namespace, "m1"), fixture.PodUser(t, namespace, "m1")
	all, allErr := losesAll.Allow(ctx, m2, namespace, read)
	some, someErr := losesM2.Allow(ctx, m2, namespace, read)
	harness.Must(t, errors.Join(allErr, someErr))
	inM1, inBoth := []string{"a@m1", "b@m1"}, []string{"a@m1", "b@m1", "c@m2", "d@m2"}
	callers := []caller{begin(losesAll, inBoth[2:], nil), begin(losesM2, inBoth, inM1), begin(gainsM2, inM1, inBoth)}
	for _, c := range callers {
		c.Get(t, "?limit=1&continue="+c.page.Field("metadata.continue")).Want(t, http.StatusOK)
	}

	_, err := gainsM2.Allow(ctx, m2, namespace, read)
	harness.Must(t, errors.Join(err, all.Revoke(ctx), some.Revoke(ctx)))
	changed := time.Now()
	for _, c := range callers {
		c.open.Want(t, "ERROR 410", "END")
	}
	if took := time.Since(changed); took > 35*time.Second {
		t.Errorf("the watches lasted for %s after the change", took)
	}
	for _, c := range callers {
		next := "?limit=1&continue=" + c.page.Field("metadata.continue")
		if c.after == nil {
			harness.Eventually(t, func(ctx context.Context) error {
				return c.Send(ctx, http.MethodGet, next, "").Check(http.StatusForbidden)
			})
			c.Get(t, "?watch=true").Want(t, http.StatusForbidden)
			continue
		}
		list := c.AwaitPods(t, c.after...)
		c.Get(t, next).Want(t, http.StatusGone, "list again")
		c.Watch(ctx, t, "resourceVersion="+c.page.Field("metadata.resourceVersion")).Want(t, "ERROR 410", "END")
		again := c.Get(t, "?watch=true&timeoutSeconds=1&resourceVersion="+list.Field("metadata.resourceVersion")).Want(t, http.StatusOK)
		if again.Body != "" {
			t.Errorf("a watch from after the change: %s", again)
		}
	}
}
