package disruptive

import (
	"testing"

	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

func TestWatchSeesAMemberLeaveAndJoinAsEvents(t *testing.T) {
	pods := fixture.PodKind(fleet.NewNamespace(t))
	pods.Add(t, "a@m1", "a@m3", "b@m3")
	list := pods.URL().Await(t, "a@m1", "a@m3", "b@m3")
	watch := pods.URL().WatchAfter(t, list)

	readLeave(t, "m3")
	watch.Expect(t, "DELETED a@m3", "DELETED b@m3")
	harness.Must(t, fleet.Member("m3").Join(t.Context()))
	watch.Expect(t, "ADDED a@m3", "ADDED b@m3")
	pods.Add(t, "c@m1")
	watch.Expect(t, "ADDED c@m1")
	pods.URL().WatchAfter(t, list).Expect(t, "DELETED a@m3", "DELETED b@m3", "ADDED a@m3", "ADDED b@m3", "ADDED c@m1")
}

func TestClusterThatBecomesAnotherKeepsNothingOfTheOld(t *testing.T) {
	for _, how := range []string{"pointed elsewhere", "made again"} {
		t.Run(how, func(t *testing.T) {
			ctx, pods, alias := t.Context(), fixture.PodKind(fleet.NewNamespace(t)), readAlias(t)
			m1, m2, user := fleet.Member("m1"), fleet.Member("m2"), fleet.User(harness.UniqueName(t))
			_, err := user.AllowScopes(ctx, "all")
			harness.Must(t, err)
			_, err = user.Allow(ctx, m1, pods.Namespace, harness.Rule("list", "", "pods"))
			harness.Must(t, err)
			pods.Add(t, "old@m1", "web@m1", "new@m2", "web@m2")
			inAlias := pods.URL().With("labelSelector=fleetlens.io/cluster=" + alias)

			harness.Must(t, m1.Join(ctx, harness.As(alias)))
			inAlias.On(user.Config("all")).Await(t, "old@"+alias, "web@"+alias)
			oldVersion := inAlias.Await(t, "old@"+alias, "web@"+alias).Get("items.1.metadata.resourceVersion").Str
			informer, others := fixture.PodStore(t, pods.Namespace), []string{"old@m1", "web@m1", "new@m2", "web@m2"}
			fixture.AwaitKeys(t, informer, pods.Namespace, append(others, "old@"+alias, "web@"+alias)...)

			if how == "made again" {
				harness.Must(t, fleet.Host.RemoveCluster(ctx, alias))
			}
			harness.Must(t, m2.Join(ctx, harness.As(alias)))
			now := inAlias.Await(t, "new@"+alias, "web@"+alias)
			refused, err := inAlias.On(user.Config("all")).Try(ctx)
			harness.Must(t, err)
			fixture.Equal(t, "what a user of the old cluster alone sees", refused.Names(), nil)
			fixture.Equal(t, "web's UID", now.Get("items.1.metadata.uid").Str, pods.URL().On(m2.Config).Get(t).Get("items.1.metadata.uid").Str)
			fixture.AwaitKeys(t, informer, pods.Namespace, append(others, "new@"+alias, "web@"+alias)...)

			stale := admin.Kubectl("all").In(pods.Namespace).Run(ctx, "label", "pod", "web@"+alias, "a=b", "--resource-version="+oldVersion)
			fixture.Contains(t, stale.Stderr, "(Conflict)")
		})
	}
}
