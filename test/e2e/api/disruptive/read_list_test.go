package disruptive

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

func TestListIsAnsweredWhileEveryMemberIsFrozen(t *testing.T) {
	pods, kubectl := fixture.PodKind(fleet.NewNamespace(t)), admin.Kubectl("all")
	pods.Add(t, "a@m1", "b@m2", "c@m3")
	pods.URL().Await(t, "a@m1", "b@m2", "c@m3")
	kubectl.Must(t, "get", "pods", "-A")

	for _, m := range fleet.Members {
		m.RecoverAfter(t)
		m.Relay.Freeze()
	}
	var got []string
	for line := range strings.Lines(kubectl.Must(t, "get", "pods", "-A", "--request-timeout=8s")) {
		if cells := strings.Fields(line); cells[0] == pods.Namespace {
			got = append(got, cells[1]+"@"+cells[len(cells)-1])
		}
	}
	fixture.Equal(t, "rows", got, []string{"a@m1", "b@m2", "c@m3"})
	for _, m := range fleet.Members {
		harness.Must(t, m.Relay.Heal())
	}
}

func TestListOfAFleetWithoutMembersIsEmptyAndWarns(t *testing.T) {
	for _, m := range fleet.Members {
		readLeave(t, m.Name)
	}
	// The host has Namespaces of its own.
	fixture.ScopeURL("all", "/api/v1/namespaces").Await(t)
	for _, kind := range []string{"namespaces", "pods", "deployments"} {
		harness.Eventually(t, func(ctx context.Context) error {
			result := admin.Kubectl("all").Run(ctx, "get", kind, "-A")
			if result.Code != 0 || result.Stdout != "" || !strings.Contains(result.Stderr, `Warning: scope "all" has no members`) {
				return fmt.Errorf("want no rows and a warning, got %s", result)
			}
			return nil
		})
	}
	fixture.ScopeURL("all", "/api/v1/namespaces/default").AwaitStatus(t, http.StatusNotFound, "default")
}

func TestListPagesComeFromOneSnapshot(t *testing.T) {
	pods := fixture.PodKind(fleet.NewNamespace(t))
	pods.Add(t, "a@m1", "b@m1", "b@m2", "b@m3", "c@m1", "d@m2", "d@m3", "e@m1", "f@m3")
	readLeave(t, "m2")
	want := []string{"a@m1", "b@m1", "b@m3", "c@m1", "d@m3", "e@m1", "f@m3"}
	pods.URL().Await(t, want...)
	first := pods.URL().With("limit=2").Get(t)

	harness.Must(t, fleet.Member("m2").Join(t.Context()))
	pods.Label(t, "e@m1", "changed", "yes")
	pods.Remove(t, "a@m1")
	pods.Remove(t, "d@m3")
	pods.Add(t, "aa@m3", "z@m1")
	pods.URL().Await(t, "aa@m3", "b@m1", "b@m2", "b@m3", "c@m1", "d@m2", "e@m1", "f@m3", "z@m1")

	got := first.Names()
	for page := first; page.Get("metadata.continue").Str != ""; {
		fixture.Equal(t, "the size of a page before the last", len(page.Names()), 2)
		page = pods.URL().With("limit=2&continue=" + page.Get("metadata.continue").Str).Get(t)
		fixture.Equal(t, "a page's version", page.Version(), first.Version())
		fixture.Equal(t, "labels set since", page.Get("items.#.metadata.labels.changed").Raw, "[]")
		got = append(got, page.Names()...)
	}
	fixture.Equal(t, "pages", got, want)
}
