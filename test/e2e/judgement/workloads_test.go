//go:build !race

package judgement

import (
	"context"
	"testing"

	"k8s.io/apimachinery/pkg/util/rand"

	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

// The member does not join, so that its controllers cannot disturb the other tests.
func TestPodsFollowTheirWorkloadsThroughARestart(t *testing.T) {
	t.Parallel()
	m, err := fleet.StartMember(t.Context(), "busy-"+rand.String(5), harness.DefaultKubernetes)
	harness.Must(t, err)
	t.Cleanup(m.Kill)
	harness.Must(t, m.RunWorkloads(t.Context(), func(run harness.Run) *harness.Fate {
		if run.ConfigMaps["settings"]["mode"] != "bad" {
			return nil
		}
		return &harness.Fate{Exit: &harness.Exit{Code: 2, Log: []string{"bad mode"}}}
	}))
	kubectl := m.Kubectl()
	await := func(want string, args ...string) {
		t.Helper()
		harness.Eventually(t, func(ctx context.Context) error { return fixture.Lacks(kubectl.Run(ctx, args...).Stdout, want) })
	}
	awaitPod := func(app, want string) {
		t.Helper()
		await(want, "get", "pods", "-l", "app="+app)
	}

	for _, tag := range []string{"flaky", "good", "missing", "crash"} {
		kubectl.Must(t, "create", "deployment", tag, "--image=app:"+tag)
	}
	kubectl.Must(t, "create", "job", "once", "--image=app:1")
	awaitPod("good", "1/1")
	awaitPod("missing", "ImagePullBackOff")
	awaitPod("crash", "CrashLoopBackOff")
	await("panic", "logs", "deploy/crash", "--previous")
	awaitPod("flaky", "CrashLoopBackOff")
	await("Complete", "get", "job/once")

	harness.Must(t, m.Restart(t.Context()))
	kubectl.Must(t, "patch", "deploy/good", "-p", `{"spec":{"template":{"spec":{"containers":[{"name":"app","envFrom":[{"configMapRef":{"name":"settings"}}]}]}}}}`)
	awaitPod("good", "CreateContainerConfigError")
	kubectl.Must(t, "create", "configmap", "settings", "--from-literal=mode=good")
	kubectl.Must(t, "rollout", "status", "deploy/good", "--timeout=1m")
	kubectl.Must(t, "patch", "configmap/settings", "-p", `{"data":{"mode":"bad"}}`)
	awaitPod("good", "CrashLoopBackOff")
	await("bad mode", "logs", "deploy/good")
	kubectl.Must(t, "patch", "configmap/settings", "-p", `{"data":{"mode":"good"}}`)
	awaitPod("good", "1/1")

	kubectl.Must(t, "delete", "deploy/good", "--cascade=foreground", "--timeout=1m")
	fixture.Equal(t, "the pods that remain", kubectl.Must(t, "get", "pods", "-l", "app=good", "-o", "name"), "")
}
