package e2e

import (
	"context"
	"encoding/base64"
	"math/rand/v2"
	"net/http"
	"testing"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	"fleetlens.io/fleetlens/test/harness"
)

func TestRegistriesAddUpAndADeletedOneTakesItsObjects(t *testing.T) {
	a, b, everywhere := readSpareKind(fleet.NewNamespace(t)), readSpareKind(fleet.NewNamespace(t)), readSpareKind("")
	a.add(t, "a@m1", "a@m2")
	b.add(t, "b@m1")
	first := readRegister(t, a.selector())
	second := readRegister(t, b.selector())
	a.url().await(t, "a@m1", "a@m2")
	b.url().await(t, "b@m1")
	both := everywhere.url().get(t)
	readEqual(t, "objects in all namespaces", len(both.names()), 3)
	readContains(t, both.warnings, "cached only in some namespaces", a.namespace, b.namespace)
	watch := everywhere.url().watchAfter(t, both)

	readUnregister(t, first)
	got := map[string]bool{watch.next(t).String(): true, watch.next(t).String(): true}
	readEqual(t, "events", got, map[string]bool{"DELETED a@m1": true, "DELETED a@m2": true})
	everywhere.url().await(t, "b@m1")
	a.url().awaitStatus(t, http.StatusNotFound, "no ResourceRegistry selects limitranges in namespace")
	b.add(t, "c@m2")
	watch.expect(t, "ADDED c@m2")

	readUnregister(t, second)
	everywhere.awaitDiscovery(t, false)
}

func TestRegistryOfAllNamespacesTakesOverWithoutEvents(t *testing.T) {
	spare := readSpareKind(fleet.NewNamespace(t))
	spare.add(t, "listed@m1")
	readRegister(t, spare.selector())
	spare.add(t, "watched@m1")
	before := spare.url().await(t, "listed@m1", "watched@m1")
	watch := spare.url().watchAfter(t, before)

	wide := readRegister(t, readSpareKind("").selector())
	spare.awaitStreams(t, "m1", "")
	readEqual(t, "the objects and their versions", spare.url().get(t).Get("items").Raw, before.Get("items").Raw)
	spare.add(t, "wide@m1")
	watch.expect(t, "ADDED wide@m1")

	readUnregister(t, wide)
	spare.awaitStreams(t, "m1", spare.namespace)
	spare.add(t, "narrow@m1")
	watch.expect(t, "ADDED narrow@m1")
}

func TestRegistryWildcardsNeverSelectSecrets(t *testing.T) {
	spare := readSpareKind(fleet.NewNamespace(t))
	secrets := readKind{"v1", "Secret", "secrets", spare.namespace}
	spare.add(t, "a@m1")
	secrets.add(t, "password@m1")
	for _, selector := range []fleetv1alpha1.ResourceSelector{
		{APIVersion: "*", Kind: "*", OnDemand: true},
		{APIVersion: "v1", Kind: "*", Namespace: spare.namespace},
	} {
		registry := readRegister(t, selector, fleetv1alpha1.ResourceSelector{APIVersion: "*", Kind: "Secret"})
		readAwaitHost(t, "resourceregistries", registry, "status.conditions.0.message", "resourceSelectors[1] selects nothing: a wildcard never selects Secrets")
		spare.awaitDiscovery(t, true)
		if selector.OnDemand {
			spare.awaitStreams(t, "m1")
		}
		spare.url().await(t, "a@m1")
		spare.awaitStreams(t, "m1", spare.namespace)

		secrets.awaitDiscovery(t, false)
		secrets.url().awaitStatus(t, http.StatusNotFound, "no ResourceRegistry selects secrets")
		readPath("all", secrets.url().path+"/password@m1").awaitStatus(t, http.StatusNotFound, "no ResourceRegistry selects secrets")
		secrets.awaitStreams(t, "m1")
		readUnregister(t, registry)
		spare.awaitStreams(t, "m1")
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
		readConfigure(t, "ResourceRegistry", name, test.spec)
		readAwaitHost(t, "resourceregistries", name, `status.conditions.#(status=="False").[reason,message]`, test.want)
	}
	readAwaitHost(t, "resourceregistries", "default", "status.conditions.0.status", "True")
	others := readPodKind(fleet.NewNamespace(t))
	others.add(t, "web@m1")
	readEqual(t, "warnings", others.url().await(t, "web@m1").warnings, "")
}

// readNoise returns text that does not compress.
func readNoise(seed byte, size int) string {
	data := make([]byte, size*3/4)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data) // it cannot fail
	return base64.StdEncoding.EncodeToString(data)
}

func TestOnDemandDataExpiresWithA410AndNoDeletions(t *testing.T) {
	restart := func(t *testing.T, flags ...string) {
		harness.Must(t, fleet.Server.Restart(context.Background(), flags...))
		for _, m := range fleet.Members { // a Cluster's status may still be the last run's
			readPath("all", "/api/v1/namespaces?fieldSelector=metadata.name=default&labelSelector=fleetlens.io/cluster="+m.Name).await(t, "default@"+m.Name)
		}
		harness.Must(t, fleet.WaitSynced(context.Background()))
	}
	t.Cleanup(func() { restart(t) })
	readRegister(t, fleetv1alpha1.ResourceSelector{APIVersion: "v1", Kind: "LimitRange", OnDemand: true})

	t.Run("when idle", func(t *testing.T) {
		restart(t, "--on-demand-idle=3s")
		spare := readSpareKind(fleet.NewNamespace(t))
		spare.add(t, "a@m1", "b@m2")
		list := spare.url().await(t, "a@m1", "b@m2")
		spare.url().watchAfter(t, list).expect(t, "ERROR 410")
		spare.awaitStreams(t, "m1")
		spare.awaitStreams(t, "m2")

		spare.remove(t, "a@m1")
		readEqual(t, "the first list afterwards", spare.url().get(t).names(), []string{"b@m2"})
		spare.url().watchAfter(t, list).expect(t, "ERROR 410")
	})

	t.Run("when it outgrows its memory", func(t *testing.T) {
		restart(t, "--on-demand-memory=256Ki")
		idle, busy := readSpareKind(fleet.NewNamespace(t)), readSpareKind(fleet.NewNamespace(t))
		large := func(seed byte) string { return "metadata: {annotations: {noise: " + readNoise(seed, 150<<10) + "}}" }
		idle.put(t, "a@m1", large(1))
		idleWatch := idle.url().watchAfter(t, idle.url().await(t, "a@m1"))
		busyWatch := busy.url().watchAfter(t, busy.url().await(t))

		busy.put(t, "b@m1", large(2))
		busyWatch.expect(t, "ADDED b@m1")
		idleWatch.expect(t, "ERROR 410")
		busy.awaitStreams(t, "m1", busy.namespace)

		busy.put(t, "c@m1", large(3))
		busyWatch.expect(t, "ADDED c@m1", "ERROR 410")
		busy.url().with("labelSelector=fleetlens.io/cluster=m1").awaitStatus(t, http.StatusServiceUnavailable, "--on-demand-memory")
		readContains(t, busy.url().get(t).warnings, "cluster m1 is left out", "--on-demand-memory")
	})
}
