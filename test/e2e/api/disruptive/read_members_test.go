package disruptive

import (
	"net/http"
	"testing"

	"fleetlens.io/fleetlens/pkg/generated/clientset/versioned"
	"fleetlens.io/fleetlens/pkg/generated/informers/externalversions"
	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

func TestMembersCanBeWatchedAndInformedOn(t *testing.T) {
	ctx, m1, alias := t.Context(), fleet.Member("m1"), readAlias(t)
	factory := externalversions.NewSharedInformerFactory(versioned.NewForConfigOrDie(admin.HostConfig()), 0)
	store := factory.Search().V1alpha1().Members().Informer().GetStore()
	factory.Start(ctx.Done())
	t.Cleanup(factory.Shutdown)
	fixture.AwaitKeys(t, store, "", "m1", "m2", "m3")
	prod := fixture.MembersURL("?labelSelector=env=" + alias)
	watch := prod.WatchAfter(t, prod.Await(t))

	harness.Must(t, m1.Join(ctx, harness.As(alias), harness.WithLabels(map[string]string{"env": alias})))
	for event := watch.Expect(t, "ADDED "+alias+"@"); event.Object.Get(`status.conditions.#(type=="Synced").status`).Str != "True"; {
		event = watch.Expect(t, "MODIFIED "+alias+"@")
	}
	fixture.AwaitKeys(t, store, "", "m1", "m2", "m3", alias)

	harness.Must(t, m1.Join(ctx, harness.As(alias)))
	event := watch.Next(t)
	for event.Kind == "MODIFIED" {
		event = watch.Next(t)
	}
	fixture.Equal(t, "the event for a label that is gone", event.String(), "DELETED "+alias+"@")
	harness.Must(t, fleet.Host.RemoveCluster(ctx, alias))
	fixture.AwaitKeys(t, store, "", "m1", "m2", "m3")
}

func TestScopeFollowsItsSelectorAndSaysWhatItReaches(t *testing.T) {
	pods, scope, invalid := fixture.PodKind(fleet.NewNamespace(t)), harness.UniqueName(t), harness.UniqueName(t)
	pods.Add(t, "web@m1", "web@m2", "web@m3")
	fixture.Configure(t, "Scope", scope, "qualifiedNames: true, targetCluster: {exclude: [m1], labelSelector: {matchExpressions: [{key: retired, operator: DoesNotExist}]}}")
	fixture.Configure(t, "Scope", "m1", "")
	fixture.Configure(t, "Scope", invalid, "targetCluster: {labelSelector: {matchExpressions: [{key: a, operator: Near}]}}")

	fixture.AwaitHost(t, "scopes", scope, "status.[conditions.0.status,members]", `["True",["m2","m3"]]`)
	scoped := fixture.PodsURL(scope, pods.Namespace)
	list := scoped.Await(t, "web@m2", "web@m3")
	fixture.Equal(t, "names", list.Get("items.#.metadata.name").Raw, `["web@m2","web@m3"]`)
	fixture.Contains(t, fixture.MembersURL("/m2").Get(t).Get("status.scopes").Raw, scope)
	watch := scoped.WatchAfter(t, list)

	m3 := fleet.Member("m3")
	m3.RecoverAfter(t)
	harness.Must(t, m3.Join(t.Context(), harness.WithLabels(map[string]string{"retired": "yes"})))
	watch.Expect(t, "ERROR 410")
	scoped.Await(t, "web@m2")
	fixture.AwaitHost(t, "scopes", scope, "status.members", `["m2"]`)

	fixture.AwaitHost(t, "scopes", "m1", "status.conditions.0.[status,reason]", `["False","NameTaken"]`)
	fixture.Equal(t, "what the name that both have serves", fixture.PodsURL("m1", pods.Namespace).Get(t).Names(), []string{"web@"})
	fixture.AwaitHost(t, "scopes", invalid, "status.conditions.0.[status,reason]", `["False","InvalidSpec"]`)
	fixture.PodsURL(invalid, pods.Namespace).AwaitStatus(t, http.StatusNotFound, "neither a scope nor a member")
}
