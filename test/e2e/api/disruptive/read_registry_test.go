package disruptive

import (
	"context"
	"net/http"
	"testing"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

func TestRegistriesAddUpAndADeletedOneTakesItsObjects(t *testing.T) {
	a, b, everywhere := fixture.SpareKind(fleet.NewNamespace(t)), fixture.SpareKind(fleet.NewNamespace(t)), fixture.SpareKind("")
	a.Add(t, "a@m1", "a@m2")
	b.Add(t, "b@m1")
	first := fixture.Register(t, a.Selector())
	second := fixture.Register(t, b.Selector())
	a.URL().Await(t, "a@m1", "a@m2")
	b.URL().Await(t, "b@m1")
	both := everywhere.URL().Get(t)
	fixture.Equal(t, "objects in all namespaces", len(both.Names()), 3)
	fixture.Contains(t, both.Warnings, "cached only in some namespaces", a.Namespace, b.Namespace)
	watch := everywhere.URL().WatchAfter(t, both)

	fixture.Unregister(t, first)
	got := map[string]bool{watch.Next(t).String(): true, watch.Next(t).String(): true}
	fixture.Equal(t, "events", got, map[string]bool{"DELETED a@m1": true, "DELETED a@m2": true})
	everywhere.URL().Await(t, "b@m1")
	a.URL().AwaitStatus(t, http.StatusNotFound, "no ResourceRegistry selects limitranges in namespace")
	b.Add(t, "c@m2")
	watch.Expect(t, "ADDED c@m2")

	fixture.Unregister(t, second)
	everywhere.AwaitDiscovery(t, false)
}

func TestRegistryOfAllNamespacesTakesOverWithoutEvents(t *testing.T) {
	spare := fixture.SpareKind(fleet.NewNamespace(t))
	spare.Add(t, "listed@m1")
	fixture.Register(t, spare.Selector())
	spare.Add(t, "watched@m1")
	before := spare.URL().Await(t, "listed@m1", "watched@m1")
	watch := spare.URL().WatchAfter(t, before)

	wide := fixture.Register(t, fixture.SpareKind("").Selector())
	spare.AwaitStreams(t, "m1", "")
	fixture.Equal(t, "the objects and their versions", spare.URL().Get(t).Get("items").Raw, before.Get("items").Raw)
	spare.Add(t, "wide@m1")
	watch.Expect(t, "ADDED wide@m1")

	fixture.Unregister(t, wide)
	spare.AwaitStreams(t, "m1", spare.Namespace)
	spare.Add(t, "narrow@m1")
	watch.Expect(t, "ADDED narrow@m1")
}

func TestRegistryWildcardsNeverSelectSecrets(t *testing.T) {
	spare := fixture.SpareKind(fleet.NewNamespace(t))
	secrets := fixture.Kind{APIVersion: "v1", Kind: "Secret", Resource: "secrets", Namespace: spare.Namespace}
	spare.Add(t, "a@m1")
	secrets.Add(t, "password@m1")
	for _, selector := range []fleetv1alpha1.ResourceSelector{
		{APIVersion: "*", Kind: "*", OnDemand: true},
		{APIVersion: "v1", Kind: "*", Namespace: spare.Namespace},
	} {
		registry := fixture.Register(t, selector, fleetv1alpha1.ResourceSelector{APIVersion: "*", Kind: "Secret"})
		fixture.AwaitHost(t, "resourceregistries", registry, "status.conditions.0.message", "resourceSelectors[1] selects nothing: a wildcard never selects Secrets")
		spare.AwaitDiscovery(t, true)
		if selector.OnDemand {
			spare.AwaitStreams(t, "m1")
		}
		spare.URL().Await(t, "a@m1")
		spare.AwaitStreams(t, "m1", spare.Namespace)

		secrets.AwaitDiscovery(t, false)
		secrets.URL().AwaitStatus(t, http.StatusNotFound, "no ResourceRegistry selects secrets")
		fixture.ScopeURL("all", secrets.URL().Path+"/password@m1").AwaitStatus(t, http.StatusNotFound, "no ResourceRegistry selects secrets")
		secrets.AwaitStreams(t, "m1")
		fixture.Unregister(t, registry)
		spare.AwaitStreams(t, "m1")
	}
}

func TestRegistryThatIsWrongSaysSoAndDisturbsNoOther(t *testing.T) {
	const pods = "resourceSelectors: [{apiVersion: v1, kind: Pod}]"
	tests := []struct{ spec, want string }{
		{"resourceSelectors: [{apiVersion: v1, kind: Pod}, {apiVersion: v1, kind: Pods}]", `"SelectsNothing","resourceSelectors[1] selects nothing: no member has the kind Pods in v1`},
		{"resourceSelectors: [{apiVersion: v1, kind: Node, namespace: a}]", "nodes are not in namespaces"},
		{"resourceSelectors: [{apiVersion: v1, kind: Binding}]", "bindings cannot be listed"},
		{pods + ", targetCluster: {labelSelector: {matchExpressions: [{key: a, operator: Near}]}}", `"InvalidSpec","targetCluster.labelSelector`},
	}
	for _, test := range tests {
		name := harness.UniqueName(t)
		fixture.Configure(t, "ResourceRegistry", name, test.spec)
		fixture.AwaitHost(t, "resourceregistries", name, `status.conditions.#(status=="False").[reason,message]`, test.want)
	}
	fixture.AwaitHost(t, "resourceregistries", "default", "status.conditions.0.status", "True")
	others := fixture.PodKind(fleet.NewNamespace(t))
	others.Add(t, "web@m1")
	fixture.Equal(t, "warnings", others.URL().Await(t, "web@m1").Warnings, "")
}

func TestOnDemandDataExpiresWithA410AndNoDeletions(t *testing.T) {
	restart := func(t *testing.T, flags ...string) {
		harness.Must(t, fleet.Server.Restart(context.Background(), flags...))
		for _, m := range fleet.Members { // a Cluster's status may still be the last run's
			fixture.ScopeURL("all", "/api/v1/namespaces?fieldSelector=metadata.name=default&labelSelector=fleetlens.io/cluster="+m.Name).Await(t, "default@"+m.Name)
		}
		harness.Must(t, fleet.WaitSynced(context.Background()))
	}
	t.Cleanup(func() { restart(t) })
	fixture.Register(t, fleetv1alpha1.ResourceSelector{APIVersion: "v1", Kind: "LimitRange", OnDemand: true})

	t.Run("when idle", func(t *testing.T) {
		restart(t, "--on-demand-idle=3s")
		spare := fixture.SpareKind(fleet.NewNamespace(t))
		spare.Add(t, "a@m1", "b@m2")
		list := spare.URL().Await(t, "a@m1", "b@m2")
		spare.URL().WatchAfter(t, list).Expect(t, "ERROR 410")
		spare.AwaitStreams(t, "m1")
		spare.AwaitStreams(t, "m2")

		spare.Remove(t, "a@m1")
		fixture.Equal(t, "the first list afterwards", spare.URL().Get(t).Names(), []string{"b@m2"})
		spare.URL().WatchAfter(t, list).Expect(t, "ERROR 410")
	})

	t.Run("when it outgrows its memory", func(t *testing.T) {
		restart(t, "--on-demand-memory=256Ki")
		quiet, busy := fixture.SpareKind(fleet.NewNamespace(t)), fixture.SpareKind(fleet.NewNamespace(t))
		large := func(seed byte) string {
			return "metadata: {annotations: {noise: " + fixture.Noise(seed, 150<<10) + "}}"
		}
		quiet.Put(t, "a@m1", large(1))
		quietWatch := quiet.URL().WatchAfter(t, quiet.URL().Await(t, "a@m1"))
		busyWatch := busy.URL().WatchAfter(t, busy.URL().Await(t))

		busy.Put(t, "b@m1", large(2))
		busyWatch.Expect(t, "ADDED b@m1")
		busy.Put(t, "c@m1", large(3))
		busyWatch.Expect(t, "ADDED c@m1", "ERROR 410")
		quiet.Add(t, "d@m1")
		quietWatch.Expect(t, "ADDED d@m1")
		busy.URL().With("labelSelector=fleetlens.io/cluster=m1").AwaitStatus(t, http.StatusTooManyRequests, "--on-demand-memory")
		fixture.Contains(t, busy.URL().Get(t).Warnings, "cluster m1 is left out", "--on-demand-memory")
	})
}
