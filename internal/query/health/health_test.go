package health

import (
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/query/snapshot/snapshottest"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

func judged(t *testing.T, cluster string, objects ...string) Result {
	t.Helper()
	var known []string
	for _, kind := range Catalogue() {
		known = append(known, kind.Kind)
	}
	c := snapshottest.New(t, cluster, known, objects...)
	judge := func() Result {
		result, err := Judge(t.Context(), c, func(*cache.Entry, time.Time) bool { return true }, withoutPasswords)
		if err != nil {
			t.Fatal(err)
		}
		slices.SortFunc(result.Problems, Compare)
		return result
	}
	result := judge()
	sift(t, c)
	if sifted := judge(); !reflect.DeepEqual(sifted, result) {
		t.Errorf("without the pods that pass the sieve: %+v\nwith them: %+v", sifted, result)
	}
	return result
}

func owner(apiVersion, kind, name string) string {
	return fmt.Sprintf("ownerReferences: [{apiVersion: %s, kind: %s, name: %s, uid: %[3]s, controller: true}]", apiVersion, kind, name)
}

// These are parts of objects.
var (
	ofWeb  = "labels: {app: web, pod-template-hash: x}, " + owner("apps/v1", "ReplicaSet", "web-x")
	ofJob  = owner("batch/v1", "Job", "run")
	ofCron = owner("batch/v1", "CronJob", "nightly")
)

const (
	onNode   = `spec: {nodeName: n1, restartPolicy: Always, containers: [{name: app, image: "app:1"}]}, `
	well     = onNode + `status: {phase: Running, conditions: [{type: Ready, status: "True"}]}`
	crashing = onNode + `status: {phase: Running, conditions: [{type: Ready, status: "False", lastTransitionTime: ago(1h)}], containerStatuses: [
		{name: app, restartCount: 12, state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {exitCode: 137, reason: OOMKilled}}}]}`
	failed   = onNode + `status: {phase: Failed, containerStatuses: [{name: app, state: {terminated: {exitCode: 2, reason: Error}}}]}`
	creating = onNode + `status: {phase: Pending, containerStatuses: [{name: app, state: {waiting: {reason: ContainerCreating}}}]}`
	service  = `v1 Service ns/web spec: {selector: {app: web}, ports: [{port: 80, targetPort: 80}]}`
	deadNode = `v1 Node n1 status: {conditions: [{type: Ready, status: Unknown, message: "Kubelet stopped posting node status.", lastTransitionTime: ago(10m)}]}`
	webhook  = `admissionregistration.k8s.io/v1 ValidatingWebhookConfiguration policy webhooks: [{name: a.example, rules: [{}], clientConfig: {service: {namespace: ns, name: web}}}]`
)

func web(desired, ready int, more string) string {
	return fmt.Sprintf("apps/v1 Deployment ns/web spec: {replicas: %d, template: {metadata: {labels: {app: web}}}}, status: {readyReplicas: %d, %s}", desired, ready, more)
}

func job(name, meta, outcome, began string) string {
	return fmt.Sprintf(`batch/v1 Job ns/%s @{%s}@ status: {startTime: ago(%s), conditions: [{type: %s, status: "True", reason: BackoffLimitExceeded, message: too many}]}`, name, meta, began, outcome)
}

func event(uid, eventType, reason, message string) string {
	return fmt.Sprintf("v1 Event ns/%s.%s involvedObject: {uid: %[1]s}, type: %[3]s, reason: %[2]s, message: %[4]q, lastTimestamp: ago(1s)", uid, reason, eventType, message)
}

func unschedulable(age, message string) string {
	return fmt.Sprintf(`status: {phase: Pending, conditions: [{type: PodScheduled, status: "False", reason: Unschedulable, message: %q, lastTransitionTime: ago(%s)}]}`, message, age)
}

func custom(conditions string) string {
	return "example.com/v1 Widget ns/w status: {conditions: [" + conditions + "]}"
}

func TestWhatOnlyLooksBrokenIsNoProblem(t *testing.T) {
	for name, objects := range map[string][]string{
		"a complete Job whose first pod failed": {job("run", "", "Complete", "1h"), "v1 Pod ns/a @{" + ofJob + "}@ " + failed},
		"a CronJob that has passed since": {
			"batch/v1 CronJob ns/nightly", job("run", ofCron, "Failed", "168h"), job("later", ofCron, "Complete", "1h"), "v1 Pod ns/a @{" + ofJob + "}@ " + failed,
		},
		"one that keeps no passed run": {"batch/v1 CronJob ns/nightly status: {lastSuccessfulTime: ago(1h)}", job("run", ofCron, "Failed", "168h")},
		"a suspended CronJob":          {"batch/v1 CronJob ns/nightly spec: {suspend: true}", job("run", ofCron, "Failed", "1h")},
		"a Job at its second try": {
			"batch/v1 Job ns/run status: {active: 1, failed: 1}", "v1 Pod ns/a @{" + ofJob + "}@ " + failed,
			"v1 Pod ns/b @{" + ofJob + `}@ spec: {nodeName: n1, restartPolicy: Never}, status: {phase: Running, conditions: [{type: Ready, status: "False"}]}`,
		},
		"a rollout": {web(2, 0, `conditions: [{type: Available, status: "False"}]`), service, webhook, "v1 Pod ns/a @{creationTimestamp: ago(4s), " + ofWeb + "}@ " + creating},
		"a slow start within its probe's time": {`v1 Pod ns/a spec: {nodeName: n1, containers: [{name: app, startupProbe: {failureThreshold: 60, periodSeconds: 20}}]},
			status: {phase: Running, conditions: [{type: Ready, status: "False", lastTransitionTime: ago(11m)}], containerStatuses: [{name: app, state: {running: {startedAt: ago(10m)}}}]}`},
		"a first mount that failed":                {"v1 Pod ns/a @{creationTimestamp: ago(4s)}@ " + creating, event("a", "Warning", "FailedMount", "timed out")},
		"scaled to zero":                           {web(0, 0, ""), service},
		"paused":                                   {`apps/v1 Deployment ns/web spec: {replicas: 1, paused: true}, status: {conditions: [{type: Progressing, status: "False"}]}`},
		"an evicted pod, replaced":                 {web(1, 1, ""), "v1 Pod ns/a @{" + ofWeb + "}@ status: {phase: Failed, reason: Evicted}", "v1 Pod ns/b @{" + ofWeb + "}@ " + well},
		"within its grace period":                  {"v1 Pod ns/a @{deletionTimestamp: ago(10s)}@ " + crashing},
		"a debug pod":                              {"v1 Pod ns/node-debugger-n1-x " + failed},
		"a debug container":                        {`v1 Pod ns/a spec: {nodeName: n1}, status: {phase: Running, conditions: [{type: Ready, status: "True"}], ephemeralContainerStatuses: [{state: {waiting: {reason: ErrImagePull}}}]}`},
		"crashes in the past":                      {`v1 Pod ns/a spec: {nodeName: n1}, status: {phase: Running, conditions: [{type: Ready, status: "True"}], containerStatuses: [{restartCount: 9, state: {running: {startedAt: ago(2m)}}, lastState: {terminated: {exitCode: 1, startedAt: ago(190s), finishedAt: ago(3m)}}}]}`},
		"a node is on its way":                     {"v1 Pod ns/a " + unschedulable("1m", "0/1 nodes are available: 1 Insufficient cpu."), event("a", "Normal", "TriggeredScaleUp", "")},
		"a pod that waits for the old one's place": {"v1 Pod ns/a @{" + ofWeb + "}@ " + unschedulable("5s", "anti-affinity"), "v1 Pod ns/b @{deletionTimestamp: ago(0s), " + ofWeb + "}@ " + well},
		"a reboot":                                 {`v1 Pod ns/a spec: {nodeName: n1}, status: {phase: Running, conditions: [{type: Ready, status: "True"}], containerStatuses: [{restartCount: 3, state: {running: {startedAt: ago(2m)}}, lastState: {terminated: {exitCode: 255, startedAt: ago(700h), finishedAt: ago(3m)}}}]}`},
		"a hibernated database":                    {`example.com/v1 Widget ns/w @{annotations: {cnpg.io/hibernation: "on"}}@ status: {conditions: [{type: Ready, status: "False"}]}`},
		"a canary":                                 {`example.com/v1 Widget ns/w status: {phase: Progressing, conditions: [{type: Healthy, status: "False", reason: RolloutHealthy}, {type: Available, status: "True"}]}`},
		"last week's build":                        {`example.com/v1 Widget ns/w status: {completionTimestamp: ago(168h), conditions: [{type: Failed, status: "True"}]}`},
		"a gated pod":                              {"v1 Pod ns/a spec: {schedulingGates: [{name: queue}]}, status: {phase: Pending}"},
		"a joining node":                           {`v1 Node n1 @{creationTimestamp: ago(20s)}@ status: {conditions: [{type: Ready, status: "False", message: "container runtime network not ready: cni plugin not initialized"}]}`},
		"a claim without a consumer":               {"storage.k8s.io/v1 StorageClass gp3 volumeBindingMode: WaitForFirstConsumer", "v1 PersistentVolumeClaim ns/c spec: {storageClassName: gp3}, status: {phase: Pending}"},
		"an operator's empty Service":              {"v1 Service ns/db-ro @{" + owner("example.com/v1", "Widget", "w") + "}@ spec: {selector: {role: replica}}"},
		"the Service of the API":                   {"v1 Service default/kubernetes spec: {ports: [{port: 443}]}"},
		"a quota of zero":                          {`v1 ResourceQuota ns/q status: {hard: {pods: "0", services: "1"}, used: {pods: "0", services: "1"}}`},
		"an autoscaler of nothing":                 {`autoscaling/v2 HorizontalPodAutoscaler ns/h status: {conditions: [{type: ScalingActive, status: "False", reason: ScalingDisabled}]}`},
		"a resource that is on its way":            {custom(`{type: Ready, status: "False", reason: Creating, lastTransitionTime: ago(1m)}`)},
		"a certificate being issued":               {custom(`{type: Ready, status: "False", reason: DoesNotExist, lastTransitionTime: ago(5s)}, {type: Issuing, status: "True"}`)},
		"a suspended resource":                     {`example.com/v1 Widget ns/w spec: {suspend: true}, status: {conditions: [{type: Ready, status: "False"}]}`},
		"a resource without conditions":            {"example.com/v1 Widget ns/w status: {conditions: 7, phase: [1]}"},
	} {
		if result := judged(t, "m1", objects...); len(result.Problems) > 0 || result.Pods.Failing > 0 {
			t.Errorf("%s: %+v", name, result)
		}
	}
}

func TestEachFaultIsOneRootWithItsCause(t *testing.T) {
	const quotaRefusal = `pods \"web-x-abc\" is forbidden: exceeded quota: q, requested: cpu=2, used: cpu=3, limited: cpu=4`
	for want, objects := range map[string][]string{
		"critical Deployment/web CrashLoopBackOff 0/2 ready: container app exited with 137 (OOMKilled) < Service ValidatingWebhookConfiguration Pod Pod": {
			web(2, 0, ""), service, webhook, "v1 Pod ns/a @{" + ofWeb + "}@ " + crashing, "v1 Pod ns/b @{" + ofWeb + "}@ " + crashing,
		},
		"warning Deployment/web Unschedulable 1/2 ready: Insufficient cpu, node(s) had untolerated taint. < Pod": {
			web(2, 1, ""), service, "v1 Pod ns/a @{" + ofWeb + "}@ " + well,
			"v1 Pod ns/b @{" + ofWeb + "}@ " + unschedulable("1s", "0/3 nodes are available: 2 Insufficient cpu, 1 node(s) had untolerated taint. preemption: 0/3 nodes"),
		},
		"critical Node/n1 NotReady Kubelet stopped posting node status. < Deployment Service Pod Pod": {
			deadNode, web(1, 0, ""), service, "v1 Pod ns/a @{" + ofWeb + "}@ " + well, "v1 Pod ns/old @{deletionTimestamp: ago(6m), " + ofWeb + "}@ " + well,
		},
		`critical Pod/a FailedMount secret "db" not found`:                            {"v1 Pod ns/a @{creationTimestamp: ago(1m)}@ " + creating, event("a", "Warning", "FailedMount", `secret "db" not found`)},
		"warning Pod/a StuckTerminating its deletion waits for the finalizers x.io/y": {"v1 Pod ns/a @{deletionTimestamp: ago(24h), finalizers: [x.io/y]}@ " + well},
		"warning Pod/a Restarting container app exited with 1, 9 restarts": {`v1 Pod ns/a spec: {nodeName: n1}, status: {phase: Running, conditions: [{type: Ready, status: "True"}],
			containerStatuses: [{name: app, restartCount: 9, state: {running: {startedAt: ago(5s)}}, lastState: {terminated: {exitCode: 1, startedAt: ago(6m), finishedAt: ago(5m)}}}]}`},
		"critical PersistentVolumeClaim/c Pending no volume has been bound to it < Pod": {
			"v1 PersistentVolumeClaim ns/c status: {phase: Pending}",
			"v1 Pod ns/a spec: {volumes: [{persistentVolumeClaim: {claimName: c}}]}, " + unschedulable("1s", "pod has unbound immediate PersistentVolumeClaims"),
		},
		"warning StatefulSet/db FailedCreate 1/2 ready: it cannot create pods: no": {
			"apps/v1 StatefulSet ns/db spec: {replicas: 2}, status: {replicas: 1, readyReplicas: 1}", event("db", "Warning", "FailedCreate", "no"),
			"v1 Pod ns/db-0 @{" + owner("apps/v1", "StatefulSet", "db") + `}@ spec: {nodeName: n1}, status: {phase: Running, conditions: [{type: Ready, status: "True"}], containerStatuses: [{lastState: {terminated: {}}}]}`,
		},
		"critical StatefulSet/db StuckTerminating 0/1 ready: node n1 has not confirmed its end < Pod": {
			"apps/v1 StatefulSet ns/db spec: {replicas: 1}", "v1 Pod ns/db-0 @{deletionTimestamp: ago(1h), " + owner("apps/v1", "StatefulSet", "db") + "}@ " + well,
		},
		"critical PersistentVolumeClaim/c Pending its provisioner ebs has made no volume for it < Pod": {
			"storage.k8s.io/v1 StorageClass gp3 provisioner: ebs, volumeBindingMode: WaitForFirstConsumer",
			"v1 PersistentVolumeClaim ns/c @{annotations: {volume.kubernetes.io/selected-node: n1}}@ spec: {storageClassName: gp3}, status: {phase: Pending}",
			"v1 Pod ns/a spec: {volumes: [{persistentVolumeClaim: {claimName: c}}]}, status: {phase: Pending}",
		},
		"critical Widget/w HostAlreadyClaimed taken":                                      {`example.com/v1 Widget ns/w status: {ingress: [{conditions: [{type: Admitted, status: "False", reason: HostAlreadyClaimed, message: taken}]}]}`},
		"critical Widget/w TimeoutException slow":                                         {custom(`{type: NotReady, status: "True", reason: TimeoutException, message: slow}`)},
		"critical Widget/w Red its health is red":                                         {"example.com/v1 Widget ns/w status: {health: red}"},
		"warning Service/web NoEndpoints no pod or workload matches its selector app=web": {service},
		"critical CronJob/nightly BackoffLimitExceeded container app exited with 2 (Error) < Job Pod": {
			"batch/v1 CronJob ns/nightly status: {lastSuccessfulTime: ago(24h)}", job("run", ofCron, "Failed", "1h"), "v1 Pod ns/a @{" + ofJob + "}@ " + failed,
		},
		"warning Job/run Retrying container app exited with 2 (Error) < Pod": {"batch/v1 Job ns/run status: {failed: 1}", "v1 Pod ns/a @{" + ofJob + "}@ " + failed},
		"critical ResourceQuota/q QuotaExhausted it refuses new pods; used: cpu=3, limited: cpu=4 < Deployment": {
			"v1 ResourceQuota ns/q", web(1, 0, `conditions: [{type: ReplicaFailure, status: "True", message: "`+quotaRefusal+`"}]`),
		},
		"critical ValidatingWebhookConfiguration/policy NoBackend webhook a.example: its Service ns/web does not exist < StatefulSet": {
			webhook, "apps/v1 StatefulSet ns/db spec: {replicas: 1}", event("db", "Warning", "FailedCreate", `create Pod db-0 failed error: failed calling webhook "a.example": no`),
		},
		"warning Namespace/ns StuckTerminating widgets has 1 instance < Widget": {
			`v1 Namespace ns @{deletionTimestamp: ago(1h)}@ status: {conditions: [{type: NamespaceContentRemaining, status: "True", message: widgets has 1 instance}]}`,
			"example.com/v1 Widget ns/w @{deletionTimestamp: ago(1h), finalizers: [x]}@",
		},
		"critical Widget/w DoesNotExist no Secret":                      {custom(`{type: Ready, status: "False", reason: DoesNotExist, message: no Secret, lastTransitionTime: ago(1s)}`)},
		"critical Widget/w Creating Creating":                           {custom(`{type: Ready, status: "False", reason: Creating, lastTransitionTime: ago(1h)}`)},
		"critical Widget/w NotReady Ready is False":                     {custom(`{type: Ready, status: "False"}`)},
		"critical Widget/w Degraded some of its resources are degraded": {"example.com/v1 Widget ns/w status: {health: {status: Degraded}}"},
		"critical StatefulSet/db CrashLoopBackOff 0/1 ready: container app exited with 137 (OOMKilled) < Widget Pod": {
			custom(`{type: Ready, status: "False"}`), "apps/v1 StatefulSet ns/db @{" + owner("example.com/v1", "Widget", "w") + "}@ spec: {replicas: 1}",
			"v1 Pod ns/db-0 @{" + owner("apps/v1", "StatefulSet", "db") + "}@ " + crashing,
		},
	} {
		var roots, effects []string
		for _, p := range judged(t, "m1", objects...).Problems {
			if p.Root == nil {
				roots = append(roots, fmt.Sprintf("%s %s/%s %s %s", p.Severity, p.Kind, p.Name, p.Reason, p.Message))
			} else {
				effects = append(effects, p.Kind)
			}
		}
		slices.SortStableFunc(effects, func(a, b string) int {
			return strings.Count(a, "Pod")*2 - strings.Count(b, "Pod")*2 + strings.Compare(a, b)
		})
		if got := strings.TrimSuffix(strings.Join(roots, "; ")+" < "+strings.Join(effects, " "), " < "); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestOneFaultInTwoClustersIsOneGroup(t *testing.T) {
	root := func(cluster string, replicas int, pod string) searchv1alpha1.Problem {
		return judged(t, cluster, web(replicas, 0, ""), "v1 Pod ns/"+cluster+" @{"+ofWeb+"}@ "+pod).Problems[0]
	}
	first := root("m1", 1, crashing)
	if want := snapshottest.Now.Add(-time.Hour); !first.Since.Time.Equal(want) {
		t.Errorf("it is broken since %s, want %s", first.Since, want)
	}
	if same := root("m2", 40, strings.Replace(crashing, "restartCount: 12", "restartCount: 3", 1)); same.Group != first.Group {
		t.Errorf("%+v and %+v are two faults", first, same)
	}
	if other := root("m2", 1, strings.Replace(crashing, "137", "1", 1)); other.Group == first.Group {
		t.Errorf("%+v and %+v are one fault", first, other)
	}
}

func TestOwnersInACircleStillHaveARoot(t *testing.T) {
	broken := `}@ status: {conditions: [{type: Ready, status: "False"}]}`
	problems := judged(t, "m1", "example.com/v1 Widget ns/a @{"+owner("example.com/v1", "Widget", "b")+broken, "example.com/v1 Widget ns/b @{"+owner("example.com/v1", "Widget", "a")+broken).Problems
	if len(problems) != 2 || problems[0].Root != nil || problems[1].Root == nil {
		t.Errorf("got %+v", problems)
	}
}

func TestTheManualHasTheCatalogue(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/problems.md")
	if err != nil || !strings.Contains(string(manual), Manual()) {
		t.Errorf("docs/problems.md is out of date (%v): run make generate", err)
	}
}

// withoutPasswords hides a text by what is at its very end.
func withoutPasswords(text string) string {
	if strings.HasSuffix(text, "is a password") {
		return "(hidden)"
	}
	return text
}

func TestATextIsHiddenBeforeItIsCut(t *testing.T) {
	message := "hunter2 " + strings.Repeat("x", maxCauseLength) + " is a password"
	problems := judged(t, "m1", custom(`{type: Ready, status: "False", message: "`+message+`"}`)).Problems
	if len(problems) != 1 || strings.Contains(problems[0].Message+problems[0].Cause, "hunter2") {
		t.Errorf("got %+v", problems)
	}
}
