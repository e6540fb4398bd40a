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

func readMembers(more string) readURL {
	return readURL{config: admin.HostConfig(), path: "/apis/search.fleetlens.io/v1alpha1/members" + more}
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
	status := readMembers("/m2").get(t).Get("status")
	readContains(t, status.Get("scopes").Raw, `"all"`, `"qualified"`, `"view"`)
	readEqual(t, "pods are cached", status.Get(`resources.#(resource=="pods").synced`).Bool(), true)
	readEqual(t, "objects are counted", status.Get("objects").Int() > 0, true)
	readEqual(t, "a selected list", readMembers("?fieldSelector=metadata.name!=m2").get(t).Get("items.#.metadata.name").Raw, `["m1","m3"]`)
	readMembers("/m9").awaitStatus(t, http.StatusNotFound, `"m9" not found`)
	readMembers("?fieldSelector=status.objects=1").awaitStatus(t, http.StatusBadRequest, "status.objects")
	readMembers("?resourceVersion=5").watch(t).expect(t, "ERROR 410")
	readMembers("?resourceVersion=soon").awaitStatus(t, http.StatusBadRequest, "invalid resource version")
	readMembers("?resourceVersion=9000000000000000").awaitStatus(t, http.StatusGatewayTimeout, "Too large resource version")
}

func TestMembersCanBeWatchedAndInformedOn(t *testing.T) {
	ctx, m1, alias := t.Context(), fleet.Member("m1"), readAlias(t)
	factory := externalversions.NewSharedInformerFactory(versioned.NewForConfigOrDie(admin.HostConfig()), 0)
	store := factory.Search().V1alpha1().Members().Informer().GetStore()
	factory.Start(ctx.Done())
	t.Cleanup(factory.Shutdown)
	readAwaitKeys(t, store, "", "m1", "m2", "m3")
	prod := readMembers("?labelSelector=env=" + alias)
	watch := prod.watchAfter(t, prod.await(t))

	harness.Must(t, m1.Join(ctx, harness.As(alias), harness.WithLabels(map[string]string{"env": alias})))
	for event := watch.expect(t, "ADDED "+alias+"@"); event.object.Get(`status.conditions.#(type=="Synced").status`).Str != "True"; {
		event = watch.expect(t, "MODIFIED "+alias+"@")
	}
	readAwaitKeys(t, store, "", "m1", "m2", "m3", alias)

	harness.Must(t, m1.Join(ctx, harness.As(alias)))
	event := watch.next(t)
	for event.kind == "MODIFIED" {
		event = watch.next(t)
	}
	readEqual(t, "the event for a label that is gone", event.String(), "DELETED "+alias+"@")
	harness.Must(t, fleet.Host.RemoveCluster(ctx, alias))
	readAwaitKeys(t, store, "", "m1", "m2", "m3")
}

func TestScopeFollowsItsSelectorAndSaysWhatItReaches(t *testing.T) {
	pods, scope, invalid := readPodKind(fleet.NewNamespace(t)), harness.UniqueName(t), harness.UniqueName(t)
	pods.add(t, "web@m1", "web@m2", "web@m3")
	readConfigure(t, "Scope", scope, "qualifiedNames: true, targetCluster: {exclude: [m1], labelSelector: {matchExpressions: [{key: retired, operator: DoesNotExist}]}}")
	readConfigure(t, "Scope", "m1", "")
	readConfigure(t, "Scope", invalid, "targetCluster: {labelSelector: {matchExpressions: [{key: a, operator: Near}]}}")

	readAwaitHost(t, "scopes", scope, "status.[conditions.0.status,members]", `["True",["m2","m3"]]`)
	scoped := readPods(scope, pods.namespace)
	list := scoped.await(t, "web@m2", "web@m3")
	readEqual(t, "names", list.Get("items.#.metadata.name").Raw, `["web@m2","web@m3"]`)
	readContains(t, readMembers("/m2").get(t).Get("status.scopes").Raw, scope)
	watch := scoped.watchAfter(t, list)

	m3 := fleet.Member("m3")
	m3.RecoverAfter(t)
	harness.Must(t, m3.Join(t.Context(), harness.WithLabels(map[string]string{"retired": "yes"})))
	watch.expect(t, "ERROR 410")
	scoped.await(t, "web@m2")
	readAwaitHost(t, "scopes", scope, "status.members", `["m2"]`)

	readAwaitHost(t, "scopes", "m1", "status.conditions.0.[status,reason]", `["False","NameTaken"]`)
	readEqual(t, "what the name that both have serves", readPods("m1", pods.namespace).get(t).names(), []string{"web@"})
	readAwaitHost(t, "scopes", invalid, "status.conditions.0.[status,reason]", `["False","InvalidSpec"]`)
	readPods(invalid, pods.namespace).awaitStatus(t, http.StatusNotFound, "neither a scope nor a member")
}

func TestDocumentedExamplesAreValid(t *testing.T) {
	for file, want := range map[string]string{"cluster": "cluster.fleetlens.io/", "registry": "resourceregistry.fleetlens.io/", "scope": "scope.fleetlens.io/"} {
		readContains(t, fleet.Host.Kubectl().Must(t, "create", "--dry-run=server", "--validate=strict", "-f", "../../artifacts/examples/"+file+".yaml"), want)
	}
}
