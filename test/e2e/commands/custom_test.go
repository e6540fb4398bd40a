package commands

import (
	"net/http"
	"testing"

	"fleetlens.io/fleetlens/test/e2e/fixture"
)

// Its selectableFields need members of 1.31 or later, so it is not among the tests that also run on older ones.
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
