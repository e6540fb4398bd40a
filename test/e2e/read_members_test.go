package e2e

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"fleetlens.io/fleetlens/pkg/generated/clientset/versioned"
	"fleetlens.io/fleetlens/pkg/generated/informers/externalversions"
	"fleetlens.io/fleetlens/test/harness"
)

// MembersURL returns the URL of the resource members, followed by a name or a query.
func MembersURL(more string) URL {
	return URL{Config: admin.HostConfig(), Path: "/apis/search.fleetlens.io/v1alpha1/members" + more}
}

func TestReadMembersShowHealthAndVersion(t *testing.T) {
	harness.Eventually(t, func(ctx context.Context) error {
		out := fleet.Kubectl(admin.HostConfig()).Run(ctx, "get", "members", "--no-headers")
		rows := strings.Split(strings.TrimSpace(out.Stdout), "\n")
		for i, m := range fleet.Members {
			if want := m.Name + " True True v" + m.Version + "."; len(rows) != len(fleet.Members) || !strings.HasPrefix(strings.Join(strings.Fields(rows[i]), " "), want) {
				return fmt.Errorf("want a row %q, got %s", want, out)
			}
		}
		return nil
	})
	status := MembersURL("/m2").Get(t).Get("status")
	Contains(t, status.Get("scopes").Raw, `"all"`, `"qualified"`, `"view"`)
	Equal(t, "pods are cached", status.Get(`resources.#(resource=="pods").synced`).Bool(), true)
	Equal(t, "objects are counted", status.Get("objects").Int() > 0, true)
	Equal(t, "a selected list", MembersURL("?fieldSelector=metadata.name!=m2").Get(t).Get("items.#.metadata.name").Raw, `["m1","m3"]`)
	MembersURL("/m9").AwaitStatus(t, http.StatusNotFound, `"m9" not found`)
	MembersURL("?fieldSelector=status.objects=1").AwaitStatus(t, http.StatusBadRequest, "status.objects")
	MembersURL("?resourceVersion=5").Watch(t).Expect(t, "ERROR 410")
	MembersURL("?resourceVersion=soon").AwaitStatus(t, http.StatusBadRequest, "invalid resource version")
	MembersURL("?resourceVersion=9000000000000000").AwaitStatus(t, http.StatusGatewayTimeout, "Too large resource version")
}

func TestMembersCanBeWatchedAndInformedOn(t *testing.T) {
	ctx, m1, alias := t.Context(), fleet.Member("m1"), readAlias(t)
	factory := externalversions.NewSharedInformerFactory(versioned.NewForConfigOrDie(admin.HostConfig()), 0)
	store := factory.Search().V1alpha1().Members().Informer().GetStore()
	factory.Start(ctx.Done())
	t.Cleanup(factory.Shutdown)
	AwaitKeys(t, store, "", "m1", "m2", "m3")
	prod := MembersURL("?labelSelector=env=" + alias)
	watch := prod.WatchAfter(t, prod.Await(t))

	harness.Must(t, m1.Join(ctx, harness.As(alias), harness.WithLabels(map[string]string{"env": alias})))
	for event := watch.Expect(t, "ADDED "+alias+"@"); event.Object.Get(`status.conditions.#(type=="Synced").status`).Str != "True"; {
		event = watch.Expect(t, "MODIFIED "+alias+"@")
	}
	AwaitKeys(t, store, "", "m1", "m2", "m3", alias)

	harness.Must(t, m1.Join(ctx, harness.As(alias)))
	event := watch.Next(t)
	for event.Kind == "MODIFIED" {
		event = watch.Next(t)
	}
	Equal(t, "the event for a label that is gone", event.String(), "DELETED "+alias+"@")
	harness.Must(t, fleet.Host.RemoveCluster(ctx, alias))
	AwaitKeys(t, store, "", "m1", "m2", "m3")
}

func TestScopeFollowsItsSelectorAndSaysWhatItReaches(t *testing.T) {
	pods, scope, invalid := PodKind(fleet.NewNamespace(t)), harness.UniqueName(t), harness.UniqueName(t)
	pods.Add(t, "web@m1", "web@m2", "web@m3")
	Configure(t, "Scope", scope, "qualifiedNames: true, targetCluster: {exclude: [m1], labelSelector: {matchExpressions: [{key: retired, operator: DoesNotExist}]}}")
	Configure(t, "Scope", "m1", "")
	Configure(t, "Scope", invalid, "targetCluster: {labelSelector: {matchExpressions: [{key: a, operator: Near}]}}")

	AwaitHost(t, "scopes", scope, "status.[conditions.0.status,members]", `["True",["m2","m3"]]`)
	scoped := PodsURL(scope, pods.Namespace)
	list := scoped.Await(t, "web@m2", "web@m3")
	Equal(t, "names", list.Get("items.#.metadata.name").Raw, `["web@m2","web@m3"]`)
	Contains(t, MembersURL("/m2").Get(t).Get("status.scopes").Raw, scope)
	watch := scoped.WatchAfter(t, list)

	m3 := fleet.Member("m3")
	m3.RecoverAfter(t)
	harness.Must(t, m3.Join(t.Context(), harness.WithLabels(map[string]string{"retired": "yes"})))
	watch.Expect(t, "ERROR 410")
	scoped.Await(t, "web@m2")
	AwaitHost(t, "scopes", scope, "status.members", `["m2"]`)

	AwaitHost(t, "scopes", "m1", "status.conditions.0.[status,reason]", `["False","NameTaken"]`)
	Equal(t, "what the name that both have serves", PodsURL("m1", pods.Namespace).Get(t).Names(), []string{"web@"})
	AwaitHost(t, "scopes", invalid, "status.conditions.0.[status,reason]", `["False","InvalidSpec"]`)
	PodsURL(invalid, pods.Namespace).AwaitStatus(t, http.StatusNotFound, "neither a scope nor a member")
}

func TestDocumentedExamplesAreValid(t *testing.T) {
	for file, want := range map[string]string{"cluster": "cluster.fleetlens.io/", "registry": "resourceregistry.fleetlens.io/", "scope": "scope.fleetlens.io/"} {
		Contains(t, fleet.Host.Kubectl().Must(t, "create", "--dry-run=server", "--validate=strict", "-f", "../../artifacts/examples/"+file+".yaml"), want)
	}
}
