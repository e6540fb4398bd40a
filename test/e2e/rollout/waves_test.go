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
	const apply = "apply -f app.yaml --all-clusters --waves 1 --soak 8s --yes --timeout "
	// The first run's timeout must leave a busy machine the time to roll the pod out.
	e.run(apply+"8s", 1, "m1: rolled out and healthy", "m1 1 changed not healthy")
	e.run(apply+"2s", 1, "m1 1 unchanged not healthy")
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
		"m1 1 partly changed", "m2 1 rolled back", "not all could be rolled back in m1", "m2: deleted configmap/app")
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

func TestARolledBackStatefulSetNamesTheCommandThatFreesIt(t *testing.T) {
	t.Parallel()
	set := func(tag string) string { return strings.Replace(deployment(tag, ""), "Deployment", "StatefulSet", 1) }
	for _, e := range []*engineer{newEngineer(t, admin.Config("all")), newEngineer(t, nil)} {
		e.save(set("1"))
		e.run("apply -f app.yaml -c m1 --soak 0s --yes", 0)
		e.save(set("missing"))
		p := e.start("apply -f app.yaml -c m1 --timeout 4s --rollback --yes")
		p.WaitFor("m1: put back statefulset", "delete pod web-0 -n "+e.Namespace+" --wait=false\n")
		_, command, _ := strings.Cut(p.Out.String(), "To free it: ")
		command, _, _ = strings.Cut(command, "\n")
		e.ends(e.Start(nil, "sh", "-c", command), 0)
		e.ends(p, 1, "m1 1 rolled back")
		e.kubectl("m1", "rollout status statefulset/web --timeout 1m")
	}

	e := newEngineer(t, admin.HostConfig())
	e.plant("fleetlens", "m1", set("missing"))
	e.kubectl("m1", "wait --for=create pod/web-0")
	e.save(set("1"))
	e.run("diff -f app.yaml -c m1", 1, "To free it after the write: kubectl --server", "delete pod web-0 -n NS")
}

func TestAJobThatIsDeletedAtItsEndIsJudgedByItsLastState(t *testing.T) {
	t.Parallel()
	e := newEngineer(t, admin.HostConfig())
	job := func(tag string) string {
		return `{apiVersion: batch/v1, kind: Job, metadata: {name: once}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: "a:` + tag + `"}]}}}}`
	}
	for _, c := range []struct {
		tag, text string
		code      int
	}{{"1", "m1 1 changed healthy", 0}, {"missing", "deleted before it was seen to complete", 1}} {
		e.save(job(c.tag))
		p := e.start("apply -f app.yaml -c m1 --soak 2s --yes")
		p.WaitFor("m1: created")
		// The run is held, so that it cannot look between the Job's end and its deletion.
		_ = p.Process.Signal(syscall.SIGSTOP)
		if c.code == 0 {
			e.kubectl("m1", "wait --for=condition=Complete job/once")
		} else {
			e.save(job("2"))
			e.run("diff -f app.yaml -c m1", 2, `Job.batch "once" is invalid: spec.template: field is immutable`)
		}
		e.kubectl("m1", "delete job/once")
		_ = p.Process.Signal(syscall.SIGCONT)
		e.ends(p, c.code, c.text)
	}
}

func TestAVersionThatARollbackTakesAwayIsNoDeletion(t *testing.T) {
	t.Parallel()
	e := newEngineer(t, admin.HostConfig())
	const version = "served: true, schema: {openAPIV3Schema: {type: object, properties: {a: {type: integer}}}}"
	e.save(definition("a: {type: integer}"), gizmo("a: 1"))
	e.run("apply -f app.yaml -c m1 --yes", 0)
	wider, newer := strings.Replace(definition("a: {type: integer}"), "}]}}", "}, {name: v2, storage: false, "+version+"}]}}", 1), strings.Replace(gizmo("a: 2"), "/v1", "/v2", 1)
	e.save(wider, newer, deployment("missing", ""))
	if printed := e.run("apply -f app.yaml -c m1 --timeout 3s --rollback --yes", 1, "m1 1 rolled back healthy"); strings.Contains(printed, "has been deleted") {
		t.Error(printed)
	}
	e.save(strings.Replace(wider, "served: true", "served: false", 1), newer)
	e.run("apply -f app.yaml -c m1 --yes --force-conflicts", 0, "m1 1 changed")
}
