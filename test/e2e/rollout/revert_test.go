//go:build !race

package rollout

import (
	"strings"
	"testing"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	"fleetlens.io/fleetlens/test/harness"
)

func TestOneLineRevertsEveryClusterButForWhatHasChangedSince(t *testing.T) {
	t.Parallel()
	e := newEngineer(t, admin.HostConfig())
	e.plant("helm", "m1 m2 m3", configMap("a: old, b: old, gone: old"))
	e.plant("helm", "m1 m2 m3", configMap("a: bad, b: bad, added: bad"))
	id := e.changeID("cm/app", searchv1alpha1.ChangeUpdated, 3)
	e.kubectl("m2", `patch cm/app -p {"data":{"a":"rival","c":"rival"}}`)

	e.run("revert "+id+" +2 --dry-run", 1, "stands for the same change in 3 clusters (m1, m2, m3), and reverts them all", "not complete in m2",
		"update in m1, m3", "update in m2", "Warning: m2: configmap/app in namespace NS: what has changed since is left as it is: data.a")
	e.run("revert "+id, 1, "pass --yes")
	e.run("revert "+id+" -c m1 --yes", 0, "m1 1 changed")
	e.wants("cm/app", "data.b", "old bad bad")
	e.run("revert "+id+" --waves 1,100% --soak 0s --yes", 1,
		"m1 1 unchanged healthy", "m2 2 partly changed healthy what has changed since", "m3 2 changed healthy", "the revert is not complete in m2")
	e.wants("cm/app", "data", `{"a":"old","b":"old","gone":"old"} {"a":"rival","b":"old","c":"rival","gone":"old"} {"a":"old","b":"old","gone":"old"}`)
	e.run("revert "+id+" -c m2 --yes", 1, "has been changed again")

	e.save(configMap("b: fixed"))
	e.run("apply -f app.yaml -c m1 --yes", 0)
}

func TestADeletedObjectComesBackWithoutWhatItsClusterAllocated(t *testing.T) {
	t.Parallel()
	e := newEngineer(t, admin.HostConfig())
	service := func(name, address string) string {
		return `{apiVersion: v1, kind: Service, metadata: {name: ` + name + `, labels: {a: b}}, spec: {type: NodePort, clusterIP: "` + address + `", ports: [{port: 80}]}}`
	}
	e.plant("helm", "m1", strings.Replace(service("web", ""), `clusterIP: "", `, "", 1), deployment("1", ""))
	created := e.changeID("svc/web", searchv1alpha1.ChangeCreated, 1)
	address := e.kubectl("m1", "get svc/web -o jsonpath={.spec.clusterIP}")
	e.kubectl("m1", "delete svc/web deploy/web")
	e.plant("helm", "m1", service("squatter", address))
	ids := e.changeID("svc/web", searchv1alpha1.ChangeDeleted, 1) + " " + e.changeID("deploy/web", searchv1alpha1.ChangeDeleted, 1)
	e.run("revert "+ids+" --yes", 0, "m1: created service/web", "m1: created deployment.apps/web")
	e.wants("svc/web", "metadata.labels.a", "b - -")
	e.wants("svc/web", "metadata.annotations", "- - -")
	e.run("revert "+ids+" --yes", 0, "Nothing to change in m1")

	e.run("revert "+created+" --yes", 1, "it is not deleted, since someone has replaced it")
	e.run("revert "+e.changeID("svc/squatter", searchv1alpha1.ChangeCreated, 1)+" --yes", 0, "m1: deleted service/squatter")
	e.wants("svc/squatter", "kind", "- - -")
}

func TestAReconstructedRolloutGoesToTheEarlierRevision(t *testing.T) {
	t.Parallel()
	e := newEngineer(t, nil)
	for _, manifest := range []string{deployment("1", "env: [{name: A}, {name: B}, {name: C}]"), deployment("2", "env: [{name: A}, {name: C}]")} {
		e.save(manifest)
		e.run("apply -f app.yaml -c m1,m2 --yes --soak 0s", 0)
	}
	e.run("revert "+e.changeID("deploy/web", searchv1alpha1.ChangeCreated, 2)+" --yes", 1, "it was not recorded")
	e.run("revert "+e.changeID("deploy/web", searchv1alpha1.ChangeUpdated, 2)+" --yes --soak 0s", 0, "m1 1 changed healthy", "m2 1 changed healthy")
	e.wants("deploy/web", image, "web:1 web:1 -")
	if revisions := strings.Fields(e.kubectl("m1", "get replicasets -o name")); len(revisions) != 2 {
		t.Errorf("the earlier revision was not used again: %s", revisions)
	}
}

func TestRevertRefusesWhatItCannotRestore(t *testing.T) {
	t.Parallel()
	e := newEngineer(t, admin.HostConfig())
	harness.Must(t, fleet.Host.CreateRegistry(t.Context(), e.Namespace, fleetv1alpha1.ResourceSelector{APIVersion: "v1", Kind: "Secret", Namespace: e.Namespace}))
	harness.Must(t, fleet.WaitRegistry(t.Context(), e.Namespace))
	e.kubectl("m1", "create secret generic db --from-literal a=b")
	e.run("revert "+e.changeID("secret/db", searchv1alpha1.ChangeCreated, 1)+" --yes", 1, "a Secret's values are never recorded")

	e.plant("helm", "m1", configMap(`manifest: "kind: Secret\ndata: {a: Yg==}"`))
	e.changeID("cm/app", searchv1alpha1.ChangeCreated, 1)
	e.kubectl("m1", "delete cm/app")
	e.run("revert "+e.changeID("cm/app", searchv1alpha1.ChangeDeleted, 1)+" --yes", 1, "it holds a Secret")
	e.run("revert 0123456789abcdef --yes", 1, "no change has the ID")
	e.run("revert deploy/web", 1, "is not the ID of a change")
}
