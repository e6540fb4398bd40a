package api

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

func TestCustomKindIsFollowedAsMembersGainAndLoseIt(t *testing.T) {
	t.Parallel()
	widgets := fixture.WidgetKind(t, fleet.NewNamespace(t))
	registry, v1 := fixture.Register(t, widgets.Selector()), fixture.CRDVersion("v1", true, "")
	widgets.AwaitDiscovery(t, false)

	widgets.Define(t, "m1", v1, "")
	widgets.Add(t, "a@m1")
	list := widgets.URL().Await(t, "a@m1")
	fixture.Equal(t, "warnings about members without the kind", list.Warnings, "")
	widgets.AwaitDiscovery(t, true)
	fixture.AwaitHost(t, "resourceregistries", registry, "status.selectors.0.[synced,missing]", `[["m1"],["m2","m3"]]`)
	harness.Eventually(t, func(ctx context.Context) error {
		result := admin.Kubectl("all").Run(ctx, "explain", "widgets.spec.color", "--api-version="+widgets.APIVersion)
		if !strings.Contains(result.Stdout, "What it is painted.") {
			return fmt.Errorf("want the CRD's description, got %s", result)
		}
		return nil
	})
	watch := widgets.URL().WatchAfter(t, list)

	widgets.Define(t, "m2", v1, "")
	widgets.Add(t, "b@m2")
	watch.Expect(t, "ADDED b@m2")
	widgets.URL().Await(t, "a@m1", "b@m2")

	fixture.CRDKind.Remove(t, widgets.CRD("m1"))
	watch.Expect(t, "DELETED a@m1")
	fixture.AwaitHost(t, "resourceregistries", registry, "status.selectors.0.[synced,missing]", `[["m2"],["m1","m3"]]`)
	fixture.Equal(t, "warnings once m1 has lost the kind", widgets.URL().Await(t, "b@m2").Warnings, "")

	fixture.CRDKind.Remove(t, widgets.CRD("m2"))
	watch.Expect(t, "DELETED b@m2")
	widgets.AwaitDiscovery(t, false)
}
