//go:build !race

package rollout

import (
	"strings"
	"syscall"
	"testing"
)

func TestAGoodImageReachesAllAndABadOneIsRolledBackAtTheFirstWave(t *testing.T) {
	t.Parallel()
	for name, e := range map[string]*engineer{"host": newEngineer(t, admin.HostConfig()), "kubeconfig": newEngineer(t, nil)} {
		e.plant("helm", "m1 m2 m3", deployment("1", ""))
		e.plant("helm", "m3", strings.ReplaceAll(deployment("missing", ""), "web}", "broken-before}"))
		e.save(configMap("a: b"), deployment("2-missing", "args: [x]"))
		e.run("apply -f app.yaml -c m2,m1,m3 --force-conflicts --waves 1,100% --timeout 4s --rollback --yes", 1,
			"wave 1 of 2 has failed", "cannot pull image web:2-missing", "m2 1 rolled back healthy", "m1 2 not changed", "m3 2 not changed")
		e.wants("deploy/web", image, "web:1 web:1 web:1")
		e.wants("deploy/web", "metadata.generation", "1 3 1")
		e.wants("deploy/web", `metadata.managedFields.#(operation=="Apply").manager`, "helm helm helm")
		e.wants("cm/app", "kind", "- - -")

		e.save(deployment("2", ""))
		printed := e.run("apply -f app.yaml --all-clusters --force-conflicts --waves 1,50% --soak 0s --yes", 0, "m1 1 changed healthy", "m2 2 changed healthy", "m3 3 changed healthy")
		if strings.Index(printed, "m1: rolled out and healthy") > strings.Index(printed, "m2: updated") {
			t.Errorf("%s: the second wave did not wait: %s", name, printed)
		}
		e.wants("deploy/web", image, "web:2 web:2 web:2")
	}
}

func TestASecondRunDoesNotPassABrokenFirstWave(t *testing.T) {
	t.Parallel()
	e := newEngineer(t, admin.HostConfig())
	e.save(deployment("flaky", ""))
	const apply = "apply -f app.yaml --all-clusters --waves 1 --timeout 2s --soak 8s --yes"
	e.run(apply, 1, "m1: rolled out and healthy", "m1 1 changed not healthy")
	e.run(apply, 1, "m1 1 unchanged not healthy")
	e.wants("deploy/web", image, "web:flaky - -")
}

func TestAConfigMapIsJudgedByTheWorkloadsThatUseIt(t *testing.T) {
	t.Parallel()
	e := newEngineer(t, admin.HostConfig())
	e.plant("helm", "m1", deployment("crash", "envFrom: [{configMapRef: {name: app}}]"))
	e.save(configMap("a: b"))
	e.run("apply -f app.yaml -c m1,m2 --waves 1 --timeout 2s --yes", 1, "m1 1 changed not healthy deployment.apps/web")
	e.wants("cm/app", "data.a", "b - -")
}

func TestARollbackLeavesWhatARivalHasDone(t *testing.T) {
	t.Parallel()
	e := newEngineer(t, admin.HostConfig())
	e.Namespace += "-new"
	e.save(`{apiVersion: v1, kind: Namespace, metadata: {name: NS}}`, configMap("a: b"), deployment("missing", ""))
	p := e.start("apply -f app.yaml -c m1,m2 --timeout 6s --rollback --yes")
	p.WaitFor("m1: created deployment", "m2: created deployment")
	e.kubectl("m1", `patch cm/app -p {"data":{"rival":"kept"}}`)
	e.ends(p, 1, `it is not deleted, since "kubectl-patch" has changed data.rival`, "it is not deleted, since configmap/app in namespace NS would go with it",
		"m1 1 partly changed", "m2 1 rolled back", "not all could be put back in m1")
	e.wants("cm/app", "data.rival", "kept - -")
	e.wants("deploy/web", "kind", "- - -")
	e.kubectl("m2", "wait --for=delete namespace/NS")
}

func TestAnInterruptedOrKilledRunIsFinishedByTheNext(t *testing.T) {
	t.Parallel()
	e := newEngineer(t, nil)
	e.save(configMap("a: b"))
	const apply = "apply -f app.yaml --all-clusters --waves 1,1 --rollback --yes --soak "
	p := e.start(apply + "1m")
	p.WaitFor("m1: created")
	_ = p.Process.Signal(syscall.SIGINT)
	e.ends(p, 130, "m1 1 changed", "m2 2 not changed", "The same command finishes the job")
	e.wants("cm/app", "data.a", "b - -")

	p = e.start("apply -f app.yaml -c m2,m3 --waves 1 --yes --soak 1m")
	p.WaitFor("m2: created")
	_ = p.Process.Kill()
	e.ends(p, -1)
	e.run(apply+"0s", 0, "m1 1 unchanged healthy", "m2 2 unchanged healthy", "m3 3 changed healthy")
	e.wants("cm/app", "data.a", "b b b")
}
