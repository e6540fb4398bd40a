package commands

import (
	"context"
	"encoding/json"
	"fmt"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

// logSite is a namespace in which m1 and m2 each have the Deployment web, with a selector of their own, and its pod web-0.
type logSite struct {
	t               *testing.T
	namespace, node string
}

func newLogSite(t *testing.T) *logSite {
	s := &logSite{t: t, namespace: fleet.NewNamespace(t), node: harness.UniqueName(t)}
	for _, name := range []string{"m1", "m2"} {
		m := fleet.Member(name)
		_, err := m.AddNode(t.Context(), s.node)
		harness.Must(t, err)
		t.Cleanup(func() { _ = m.Client.CoreV1().Nodes().Delete(context.Background(), s.node, metav1.DeleteOptions{}) })
		web := fixture.NewDeployment("web-"+name, "registry.example/web:1")
		web.Name = "web"
		_, err = m.Client.AppsV1().Deployments(s.namespace).Create(t.Context(), web, metav1.CreateOptions{})
		harness.Must(t, err)
		s.run(name, "web-0", "web-"+name)
	}
	return s
}

func (s *logSite) run(member, pod, app string) *harness.Log {
	_, err := fleet.Member(member).RunPod(s.t.Context(), harness.NewPod(s.namespace, pod, s.node, map[string]string{"app": app}))
	harness.Must(s.t, err)
	return s.log(member, pod)
}

func (s *logSite) log(member, pod string) *harness.Log {
	return fleet.Member(member).Kubelet.Log(s.namespace, pod, harness.Container)
}

func (s *logSite) restart(member, pod string) {
	s.log(member, pod).Restart()
	_, err := fleet.Member(member).Client.CoreV1().Pods(s.namespace).Patch(s.t.Context(), pod, types.JSONPatchType, []byte(`[
		{"op": "replace", "path": "/status/containerStatuses/0/restartCount", "value": 1},
		{"op": "replace", "path": "/status/containerStatuses/0/lastState", "value": {"terminated": {"exitCode": 1}}}]`), metav1.PatchOptions{}, "status")
	harness.Must(s.t, err)
}

func TestLogsMergesEachClustersPodsByTime(t *testing.T) {
	t.Parallel()
	s, shell := newLogSite(t), fixture.Shell(t, admin)
	s.run("m1", "other", "web-m2").Append("only m2's selector picks this pod")
	s.log("m2", "web-0").Append("before the crash")
	s.restart("m2", "web-0")
	s.log("m1", "web-0").Append("one")
	s.log("m2", "web-0").Append("two \x1b[2J")
	s.log("m1", "web-0").Append("three")
	logs := func(flags string) harness.Outcome { return shell.Fleetlens("logs -n %s %s", s.namespace, flags) }
	shell.Eventually(func() harness.Outcome { return logs("-l app --previous --container app") }, true, "before the crash")
	shell.Eventually(func() harness.Outcome { return logs("-l app=web-m2") }, true, "only m2's selector")
	shell.Eventually(func() harness.Outcome { return logs("deploy/web") }, true, "one", "two")

	const one, two, three = "m1 web-0 app one\n", `m2 web-0 app two \x1b[2J` + "\n", "m1 web-0 app three\n"
	for flags, want := range map[string]string{
		"deploy/web --since 10m --require-complete": one + two + three,
		"pod/web-0 --scope qualified --tail 1":      two + three,
		"deploy/web@m1 --context scope --grep ^t":   three,
		"-l app=web-m2 --scope m2":                  two,
	} {
		fixture.Equal(t, flags, logs(flags).Succeeds(), want)
	}
	var line map[string]string
	harness.Must(t, json.Unmarshal([]byte(logs("web-0 -c m2 -o json").Succeeds()), &line))
	fixture.Equal(t, "the JSON", fmt.Sprint(line["cluster"], line["namespace"], line["pod"], line["message"]), "m2"+s.namespace+"web-0two \x1b[2J")
	shell.Eventually(func() harness.Outcome { return logs("deploy/web -n mistyped --require-complete") }, true, "one", `Warning: no cluster has the namespace "mistyped"`)
	logs("deploy/typo").Fails(`deployments.apps "typo" not found`, "m1, m2, m3")
	logs("deploy/web -c app").Fails(`has no cluster "app"`, "--container")
}

func TestLogsTakesNoMoreThanTheScopeViewAndOneNamespace(t *testing.T) {
	t.Parallel()
	s, user := newLogSite(t), fleet.User(harness.UniqueName(t))
	s.log("m1", "web-0").Append("from m1")
	s.log("m2", "web-0").Append("from m2")
	_, err := user.AllowScopes(t.Context(), "view")
	harness.Must(t, err)
	_, err = user.Allow(t.Context(), fleet.Member("m1"), s.namespace, harness.Rule("get,list", "", "pods,pods/log"), harness.Rule("list", "apps", "deployments"))
	harness.Must(t, err)
	shell := fixture.Shell(t, user)
	logs := func() harness.Outcome { return shell.Fleetlens("logs deploy/web -n %s --context scope", s.namespace) }
	shell.Eventually(logs, true, "m1 web-0 app from m1", "clusters where you may not list deployments.apps")

	_, err = fleet.Host.Grant(t.Context(), harness.UserSubject(user.Name), "", harness.Rule("create", "search.fleetlens.io", "queries"))
	harness.Must(t, err)
	shell.Eventually(logs, true, "the answer is partial for m2, m3: you may not list deployments.apps")
	fixture.Equal(t, "the lines", logs().Stdout, "m1 web-0 app from m1\n")
	shell.Fleetlens("logs deploy/web").Fails("name it with -n")
}

func TestLogsFollowsRestartsAndNewPodsOnAnOrdinaryKubeconfig(t *testing.T) {
	t.Parallel()
	s, contexts := newLogSite(t), fixture.Contexts("m1", "m2")
	contexts["dead"] = deadContext(t)
	l := fixture.NewLaptop(t, contexts)
	s.log("m1", "web-0").Append("before the tail", "first")
	p := l.Start(nil, l.Binary, "logs", "deploy/web", "-n", s.namespace, "-f", "--tail=1", "--require-complete")
	p.WaitFor("first", "the answer is partial for dead")

	s.log("m1", "web-0").Append("last words")
	s.restart("m1", "web-0")
	s.log("m1", "web-0").Append("restarted")
	p.WaitFor("restarted")
	harness.Must(t, fleet.Member("m2").Client.CoreV1().Pods(s.namespace).Delete(t.Context(), "web-0", *metav1.NewDeleteOptions(0)))
	s.run("m2", "web-0", "web-m2").Append("replaced", "and not tailed")
	p.WaitFor("and not tailed")

	harness.Must(t, p.Process.Signal(syscall.SIGINT))
	fixture.Equal(t, "the exit code", p.ExitCode(), 3)
	fixture.Equal(t, "the lines", p.Out.String(),
		"m1 web-0 app first\nm1 web-0 app last words\nm1 web-0 app restarted\nm2 web-0 app replaced\nm2 web-0 app and not tailed\n")
}

func TestLogsFindsThePodsOfACronJobsJobs(t *testing.T) {
	t.Parallel()
	s, m := newLogSite(t), fleet.Member("m1")
	const template = "{spec: {template: {spec: {restartPolicy: Never, containers: [{name: app, image: job}]}}}}"
	harness.Must(t, m.Apply(t.Context(), fmt.Sprintf(
		"{apiVersion: batch/v1, kind: CronJob, metadata: {name: nightly, namespace: %s}, spec: {schedule: '@daily', jobTemplate: %s}}", s.namespace, template)))
	harness.Must(t, m.Kubectl().In(s.namespace).Run(t.Context(), "create", "job", "by-hand", "--from=cronjob/nightly").Err())
	job, err := m.Client.BatchV1().Jobs(s.namespace).Get(t.Context(), "by-hand", metav1.GetOptions{})
	harness.Must(t, err)
	pod := harness.NewPod(s.namespace, "by-hand-0", s.node, job.Spec.Template.Labels)
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "batch/v1", Kind: "Job", Name: job.Name, UID: job.UID, Controller: new(true)}}
	pod.Spec.InitContainers = []corev1.Container{{Name: "setup", Image: "job"}}
	_, err = m.RunPod(t.Context(), pod, func(status *corev1.PodStatus) {
		status.InitContainerStatuses = []corev1.ContainerStatus{{Name: "setup", State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}}}
	})
	harness.Must(t, err)
	m.Kubelet.Log(s.namespace, pod.Name, "setup").Append("ready")
	s.log("m1", pod.Name).Append("done")
	s.log("m1", "web-0").Append("no job's")

	shell := fleet.NewShell(t, map[string]*rest.Config{"host": m.Config})
	want := fixture.InNamespace("host NS/by-hand-0 setup ready\nhost NS/by-hand-0 app done\n", s.namespace)
	for _, subject := range []string{"cj/nightly", "job/by-hand"} {
		fixture.Equal(t, subject, shell.Fleetlens("logs %s", subject).Succeeds(), want)
	}
}
