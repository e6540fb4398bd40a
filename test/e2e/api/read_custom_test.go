package api

import (
	"context"
	"fmt"
	"net/http"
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

func TestCustomKindThatDiffersBetweenMembers(t *testing.T) {
	t.Parallel()
	v1 := fixture.WidgetKind(t, fleet.NewNamespace(t))
	beta := v1.InVersion("v1beta1")
	const color, size = "{name: Color, type: string, jsonPath: .spec.color}", "{name: Size, type: integer, jsonPath: .spec.size}"
	v1.Define(t, "m1", fixture.CRDVersion("v1beta1", false, "")+","+fixture.CRDVersion("v1", true,
		"additionalPrinterColumns: ["+color+","+size+"], selectableFields: [{jsonPath: .spec.color}, {jsonPath: .spec.size}]"), "")
	v1.Define(t, "m2", fixture.CRDVersion("v1", true, "additionalPrinterColumns: ["+size+"], selectableFields: [{jsonPath: .spec.size}]"), "")
	v1.Put(t, "a@m1", "spec: {color: red, size: 1}")
	v1.Put(t, "b@m1", "spec: {size: 2}")
	v1.Put(t, "c@m2", "spec: {color: red, size: 2}")
	fixture.Register(t, v1.Selector(), beta.Selector())

	fixture.Equal(t, "warnings of v1", v1.URL().Await(t, "a@m1", "b@m1", "c@m2").Warnings, "")
	old := beta.URL().Await(t, "a@m1", "b@m1")
	fixture.Equal(t, "the objects' version", old.Get("items.0.apiVersion").Str, beta.APIVersion)
	fixture.Contains(t, old.Warnings, "cluster m2 is left out", "as v1, not v1beta1")
	fixture.Equal(t, "versions", fixture.ScopeURL("all", "/apis/"+v1.GVR().Group).Get(t).Get("versions.#.version").Raw, `["v1","v1beta1"]`)

	fixture.Equal(t, "rows", v1.URL().As(fixture.AsTable).Get(t).Get("[columnDefinitions.#.name,rows.#.cells]").Raw,
		`[["Name","Color","Size","Cluster"],[["a","red",1,"m1"],["b",null,2,"m1"],["c",null,2,"m2"]]]`)

	v1.URL().With("fieldSelector=spec.size=2").Await(t, "b@m1", "c@m2")
	v1.URL().With("fieldSelector=spec.color=").Await(t, "b@m1")
	fixture.Contains(t, v1.URL().With("fieldSelector=spec.color=red").Await(t, "a@m1").Warnings, "by spec.color are left out: m2")
	beta.URL().With("fieldSelector=spec.size=2").AwaitStatus(t, http.StatusBadRequest, "field label not supported: spec.size")
}
