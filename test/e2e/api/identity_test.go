package api

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

func TestIdentityShowsNothingOfAMemberThatRefuses(t *testing.T) {
	t.Parallel()
	ctx, namespace := t.Context(), fleet.NewNamespace(t)
	fixture.CreatePods(t, namespace, "web@m1", "web@m2", "hidden@m2")
	everything := fixture.Client{Config: admin.Config("all"), Namespace: namespace}
	everything.AwaitPods(t, "hidden@m2", "web@m1", "web@m2")
	user := fixture.PodUser(t, namespace)
	grant, err := user.Allow(ctx, fleet.Member("m1"), "", harness.Rule("get,list,watch", "", "pods"))
	harness.Must(t, err)
	defer func() { harness.Must(t, grant.Revoke(ctx)) }()
	alice := fixture.Client{Config: user.Config("all"), Namespace: namespace}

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
	fixture.CreatePods(t, namespace, "late@m2")
	everything.AwaitPods(t, "hidden@m2", "late@m2", "web@m1", "web@m2")
	fixture.CreatePods(t, namespace, "last@m1")
	watch.Want(t, "ADDED last@m1")

	_, err = fleet.Host.Grant(ctx, harness.UserSubject(user.Name), "", harness.Rule("get", searchv1alpha1.GroupName, "members"))
	harness.Must(t, err)
	count := func(ctx context.Context, member string) string {
		path := "/apis/" + searchv1alpha1.SchemeGroupVersion.String() + "/members/" + member
		return strings.TrimLeft(fixture.Client{Config: user.HostConfig()}.Send(ctx, http.MethodGet, path, "").Want(t, http.StatusOK).Field("status.objects"), "0")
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
	t.Parallel()
	ctx, namespace := t.Context(), fleet.NewNamespace(t)
	fixture.CreatePods(t, namespace, "mine@m1", "other@m1", "mine@m2")
	fixture.Client{Config: admin.Config("all"), Namespace: namespace}.AwaitPods(t, "mine@m1", "mine@m2", "other@m1")
	user := fixture.PodUser(t, namespace)
	_, err := user.Allow(ctx, fleet.Member("m1"), namespace, harness.Rule("get,watch", "", "pods", "mine"))
	harness.Must(t, err)
	client, kubectl := fixture.Client{Config: user.Config("all"), Namespace: namespace}, user.Kubectl("all").In(namespace)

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
