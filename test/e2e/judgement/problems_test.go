//go:build !race

package judgement

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
	"fleetlens.io/fleetlens/test/querytest"
)

// stage is a namespace of m1, where the real controllers run. The node "auto" starts its pods, and on the others the
// test says what a kubelet would.
type stage struct {
	*harness.Member
	t         *testing.T
	namespace string
}

// template returns a pod template for a node, with more of its spec and of its container.
func template(app, node, spec, container string) string {
	return fmt.Sprintf(`template: {metadata: {labels: {app: %s}}, spec: {nodeSelector: {kubernetes.io/hostname: %s}, containers: [{name: app, image: "app:1", %s}], %s}}`, app, node, container, spec)
}

func workload(kind, name string, replicas int, node, spec, container string) string {
	size := fmt.Sprintf("replicas: %d, ", replicas)
	if kind == "DaemonSet" {
		size = ""
	}
	return fmt.Sprintf("{apiVersion: apps/v1, kind: %s, metadata: {name: %s, namespace: NS}, spec: {%sselector: {matchLabels: {app: %[2]s}}, %[4]s}}\n",
		kind, name, size, template(name, node, spec, container))
}

func job(name, spec string) string {
	return fmt.Sprintf("{apiVersion: batch/v1, kind: Job, metadata: {name: %s, namespace: NS}, spec: {%s, %s}}\n", name, template(name, "manual", "restartPolicy: Never", ""), spec)
}

func service(name, app, target string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Service, metadata: {name: %s, namespace: NS}, spec: {selector: {app: %s}, ports: [{port: 80, targetPort: %s}]}}\n", name, app, target)
}

func (s stage) apply(manifests ...string) {
	apply(s.t, s.Name, s.namespace, strings.Join(manifests, ""))
}

// report gives some number of an app's pending pods a status, once they have a node.
func (s stage) report(app string, count int, status string) (pods []corev1.Pod) {
	s.t.Helper()
	client := s.Client.CoreV1().Pods(s.namespace)
	harness.Eventually(s.t, func(ctx context.Context) error {
		list, err := client.List(ctx, metav1.ListOptions{LabelSelector: "app=" + app, FieldSelector: "status.phase=Pending,spec.nodeName!="})
		if err != nil || len(list.Items) != count {
			return fmt.Errorf("%s does not have %d pending pods: %w", app, count, err)
		}
		pods = list.Items
		return nil
	})
	patch, err := yaml.YAMLToJSON([]byte("status: {" + status + "}"))
	harness.Must(s.t, err)
	for _, pod := range pods {
		_, err := client.Patch(s.t.Context(), pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
		harness.Must(s.t, err)
	}
	return pods
}

func ago(d time.Duration) string { return time.Now().Add(-d).UTC().Format(`"2006-01-02T15:04:05Z"`) }

func container(phase, fields string) string {
	return fmt.Sprintf(`phase: %s, containerStatuses: [{name: app, image: "app:1", %s}]`, phase, fields)
}

func crash(code int, reason string) string {
	return fmt.Sprintf("restartCount: 4, state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {exitCode: %d, reason: %s}}", code, reason)
}

var (
	creating = container("Pending", "state: {waiting: {reason: ContainerCreating}}")
	exited   = container("Failed", "state: {terminated: {exitCode: 3, reason: Error}}")
)

// awaitRoots waits until the roots are just these, each "KIND/NAME REASON" with a part of its message.
func awaitRoots(t *testing.T, flags string, want map[string]string) {
	t.Helper()
	kubeconfig := fixture.HostKubeconfig(t, admin)
	harness.Eventually(t, func(ctx context.Context) error {
		result := querytest.Command(ctx, kubeconfig, strings.Fields("problems --require-complete -o json "+flags)...)
		if result.Code != 0 {
			return result.Err()
		}
		var wrong, seen []string
		for _, p := range decoded[searchv1alpha1.Problem](t, result) {
			key := p.Kind + "/" + p.Name + " " + p.Reason
			if cause, wanted := want[key]; p.Root == nil && (!wanted || !strings.Contains(p.Message, cause)) {
				wrong = append(wrong, "unwanted: "+key+": "+p.Message)
			} else if p.Root == nil {
				seen = append(seen, key)
			}
		}
		for key := range want {
			if !slices.Contains(seen, key) {
				wrong = append(wrong, "missing: "+key)
			}
		}
		if len(wrong) > 0 {
			return fmt.Errorf("%s", strings.Join(wrong, "\n"))
		}
		return nil
	})
}

// The tests that break things without a namespace are not parallel, so the others start only when they have ended.
func TestProblemsWithRealControllers(t *testing.T) {
	s := stage{fleet.Member("m1"), t, fleet.NewNamespace(t)}
	s.RunControllers(t, "deployment", "replicaset", "statefulset", "daemonset", "replicationcontroller", "job", "cronjob", "endpointslice",
		"resourcequota", "persistentvolume-binder", "horizontalpodautoscaling")
	for _, name := range []string{"auto", "manual", "doomed", "full"} {
		_, err := s.AddNode(t.Context(), name)
		harness.Must(t, err)
	}
	s.Kubelet.AutoStart("auto")
	s.Kubelet.AutoStart("doomed")
	s.apply(widgets("problems.example.com", ""))
	harness.Must(t, s.WaitForCRDs(t.Context()))

	t.Run("a healthy fleet in the middle of a rollout has none", func(t *testing.T) { stage{s.Member, t, s.namespace}.stayHealthy() })
	t.Run("each way to break it shows its cause and nothing else", func(t *testing.T) { stage{s.Member, t, s.namespace}.breakEverything() })
}

func (s stage) stayHealthy() {
	s.apply(
		workload("Deployment", "web", 3, "auto", "", ""), service("web", "web", "80"), workload("StatefulSet", "db", 2, "auto", "", ""),
		workload("Deployment", "idle", 0, "auto", "", ""), service("idle", "idle", "80"), workload("Deployment", "new", 1, "manual", "", ""), service("new", "new", "80"),
		workload("Deployment", "victim", 2, "doomed", "", ""), job("retried", "backoffLimit: 3"), job("held", "suspend: true"),
		"{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: lazy}, provisioner: example.com/disk, volumeBindingMode: WaitForFirstConsumer}\n",
		"{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: unused, namespace: NS}, spec: {storageClassName: lazy, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}\n",
	)
	kubectl := s.Kubectl().In(s.namespace)
	s.report("retried", 1, exited)
	kubectl.Must(s.t, "rollout", "status", "deploy/web")
	s.apply(workload("Deployment", "web", 3, "manual", "", ""))
	s.report("web", 1, creating)
	s.report("new", 1, creating)
	s.report("retried", 1, container("Succeeded", "state: {terminated: {exitCode: 0}}"))
	kubectl.Must(s.t, "wait", "--for=condition=Complete", "job/retried")
	awaitCommand(s.t, admin, "search -k pods,jobs -n "+s.namespace, 0, "1/1 Complete", "0/1 ContainerCreating", "0/1 Error", "db-1 1/1 Running")
	result := querytest.Command(s.t.Context(), fixture.HostKubeconfig(s.t, admin), "problems", "-c", "m1")
	if result.Stdout != "" {
		s.t.Error(result)
	}
	awaitCommand(s.t, admin, "problems --require-complete", 0, "No problems.")
}

func (s stage) breakEverything() {
	t, kubectl, limited, locked := s.t, s.Kubectl().In(s.namespace), fleet.NewNamespace(s.t), fleet.NewNamespace(s.t)
	s.apply(
		workload("Deployment", "crashing", 40, "manual", "", ""), service("crashing", "crashing", "80"), workload("StatefulSet", "hungry", 1, "manual", "", ""),
		workload("DaemonSet", "typo", 0, "manual", "", ""), workload("Deployment", "no-secret", 1, "manual", "", ""), workload("Deployment", "no-mount", 1, "manual", "", ""),
		workload("Deployment", "huge", 1, "auto", "", "resources: {requests: {cpu: 99}}"), workload("Deployment", "homeless", 1, "nowhere", "", ""),
		workload("Deployment", "deaf", 1, "manual", "", ""), workload("Deployment", "migrating", 1, "manual", `initContainers: [{name: migrate, image: "app:1"}]`, ""),
		workload("StatefulSet", "classless", 1, "auto", "priorityClassName: missing", ""),
		workload("Deployment", "no-claim", 1, "auto", "volumes: [{name: v, persistentVolumeClaim: {claimName: missing}}]", ""),
		workload("Deployment", "stateful", 1, "auto", "volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]", ""),
		"{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, namespace: NS}, spec: {storageClassName: gp9, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}\n",
		strings.Replace(workload("Deployment", "slow", 1, "manual", "", ""), "replicas:", "progressDeadlineSeconds: 1, replicas:", 1),
		"{apiVersion: v1, kind: ReplicationController, metadata: {name: legacy, namespace: NS}, spec: {"+template("legacy", "manual", "", "")+"}}\n",
		job("failing", "backoffLimit: 0"), job("late", "activeDeadlineSeconds: 1"),
		`{apiVersion: batch/v1, kind: CronJob, metadata: {name: nightly, namespace: NS}, spec: {schedule: "0 0 29 2 *", jobTemplate: {spec: {backoffLimit: 0, `+template("nightly", "manual", "restartPolicy: Never", "")+"}}}}\n",
		`{apiVersion: v1, kind: Pod, metadata: {name: bare, namespace: NS, labels: {app: bare}}, spec: {nodeName: manual, restartPolicy: Never, containers: [{name: app, image: "app:1"}]}}`+"\n",
		service("orphan", "nobody", "80"), service("misnamed", "db", "http"),
		"{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: aimless, namespace: NS}, spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: gone}}}\n",
		`{apiVersion: problems.example.com/v1, kind: Widget, metadata: {name: cert, namespace: NS}, status: {conditions: [{type: Ready, status: "False", reason: Expired, message: it has expired}]}}`+"\n",
		"{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.gone.example.com}, spec: {group: gone.example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1, service: {namespace: NS, name: gone}}}\n",
		`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: policy}, webhooks: [{name: policy.example.com, sideEffects: None, admissionReviewVersions: [v1],
  clientConfig: {service: {namespace: NS, name: gone}}, rules: [{apiGroups: [gone.example.com], apiVersions: [v1], resources: [things], operations: [CREATE]}]}]}`+"\n",
	)
	t.Cleanup(func() {
		harness.Must(t, kubectl.Run(context.Background(), "delete", "apiservice/v1.gone.example.com", "validatingwebhookconfiguration/policy").Err())
	})
	apply(t, s.Name, limited, "{apiVersion: v1, kind: ResourceQuota, metadata: {name: small, namespace: NS}, spec: {hard: {pods: 1}}}")
	s.Kubectl().In(limited).Must(t, "wait", "--for=jsonpath={.status.used.pods}=0", "quota/small")
	apply(t, s.Name, limited, workload("Deployment", "greedy", 2, "auto", "", ""))
	kubectl.Must(t, "label", "namespace", locked, "pod-security.kubernetes.io/enforce=baseline")
	apply(t, s.Name, locked, workload("Deployment", "root", 1, "auto", "", "securityContext: {privileged: true}"))
	kubectl.Must(t, "create", "job", "nightly-1", "--from=cronjob/nightly")

	s.report("crashing", 40, container("Running", crash(1, "Error")))
	s.report("hungry", 1, container("Running", crash(137, "OOMKilled")))
	s.report("legacy", 1, container("Running", crash(2, "Error")))
	s.report("typo", 1, container("Pending", "state: {waiting: {reason: ImagePullBackOff}}"))
	s.report("no-secret", 1, container("Pending", `state: {waiting: {reason: CreateContainerConfigError, message: 'secret "db" not found'}}`))
	s.report("migrating", 1, container("Pending", "state: {waiting: {reason: PodInitializing}}")+", initContainerStatuses: [{name: migrate, "+crash(1, "Error")+"}]")
	s.report("deaf", 1, container("Running", "state: {running: {startedAt: "+ago(time.Hour)+"}}")+`, conditions: [{type: Ready, status: "False", lastTransitionTime: `+ago(0)+"}]")
	for _, app := range []string{"failing", "nightly", "bare"} {
		s.report(app, 1, exited)
	}
	pod := s.report("no-mount", 1, creating+", startTime: "+ago(3*time.Hour))[0]
	s.apply(fmt.Sprintf(`{apiVersion: v1, kind: Event, metadata: {name: mount, namespace: NS}, type: Warning, reason: FailedMount, lastTimestamp: %s,
  message: 'secret "tls" not found', involvedObject: {kind: Pod, namespace: NS, name: %s, uid: %s}}`, ago(0), pod.Name, pod.UID))
	kubectl.Must(t, "patch", "node", "doomed", "--subresource=status", "-p", `{"status":{"conditions":[{"type":"Ready","status":"Unknown","message":"Kubelet stopped posting node status."}]}}`)
	kubectl.Must(t, "patch", "node", "full", "--subresource=status", "-p", `{"status":{"conditions":[{"type":"DiskPressure","status":"True","message":"kubelet has disk pressure"}]}}`)

	awaitRoots(t, "", map[string]string{
		"Deployment/crashing CrashLoopBackOff":            "0/40 ready: container app exited with 1 (Error)",
		"StatefulSet/hungry CrashLoopBackOff":             "exited with 137 (OOMKilled)",
		"ReplicationController/legacy CrashLoopBackOff":   "exited with 2",
		"DaemonSet/typo ImagePullBackOff":                 "cannot pull image app:1",
		"Deployment/no-secret CreateContainerConfigError": `secret "db" not found`,
		"Deployment/no-mount FailedMount":                 `secret "tls" not found`,
		"Deployment/migrating CrashLoopBackOff":           "container migrate exited with 1",
		"Deployment/deaf NotReady":                        "fails its readiness probe",
		"Deployment/huge Unschedulable":                   "Insufficient cpu",
		"Deployment/homeless Unschedulable":               "node affinity/selector",
		"Deployment/no-claim Unschedulable":               `persistentvolumeclaim "missing" not found`,
		"PersistentVolumeClaim/data Pending":              `storage class "gp9" does not exist`,
		"StatefulSet/classless FailedCreate":              "no PriorityClass with name missing",
		"Deployment/root FailedCreate":                    "violates PodSecurity",
		"ResourceQuota/small QuotaExhausted":              "refuses new pods",
		"Deployment/slow ProgressDeadlineExceeded":        "stopped making progress",
		"Job/failing BackoffLimitExceeded":                "exited with 3",
		"Job/late DeadlineExceeded":                       "longer than specified deadline",
		"CronJob/nightly BackoffLimitExceeded":            "exited with 3",
		"Pod/bare Error":                                  "exited with 3",
		"Service/orphan NoEndpoints":                      "app=nobody",
		"Service/misnamed NoEndpoints":                    `no port called "http"`,
		"HorizontalPodAutoscaler/aimless FailedGetScale":  `"gone" not found`,
		"Widget/cert Expired":                             "it has expired",
		"APIService/v1.gone.example.com ServiceNotFound":  "service/gone",
		"ValidatingWebhookConfiguration/policy NoBackend": "does not exist",
		"Node/doomed NotReady":                            "stopped posting",
		"Node/full DiskPressure":                          "disk pressure",
	})
	t.Log(awaitCommand(t, admin, "problems", 0, "deployment/crashing CrashLoopBackOff 40 Pods, 1 Service", "node/doomed NotReady 1 Deployment, 2 Pods").Stdout)
	awaitRoots(t, "-n "+s.namespace+" -l app=victim", map[string]string{"Node/doomed NotReady": ""})
	if result := awaitCommand(t, admin, "problems --since 1h", 0, "deployment/huge"); strings.Contains(result.Stdout, "no-mount") {
		t.Errorf("a problem of three hours is in %s", result)
	}
}

func TestOneFaultInSeveralClustersIsOneLineUntilItIsResolved(t *testing.T) {
	t.Parallel()
	l := fixture.NewLaptop(t, fixture.Contexts("m1", "m2", "m3"))
	for _, member := range []string{"m2", "m3"} {
		apply(t, member, l.Namespace, service("orphan", "nobody", "80"))
	}
	awaitCommand(t, admin, "problems -n "+l.Namespace, 0, "m2,m3 "+l.Namespace+" service/orphan")
	awaitCommand(t, admin, "problems --require-complete -n mistyped", 3, `no cluster has the namespace "mistyped"`)

	watch := l.Start(nil, l.Binary, "problems", "--watch", "-n", l.Namespace)
	watch.WaitFor("NEW", "m2", "m3")
	fleet.Member("m3").Kubectl().In(l.Namespace).Must(t, "delete", "service", "orphan")
	watch.WaitFor("RESOLVED")
}

func TestWhatAUserMayNotReadIsNamedAndNeverPasses(t *testing.T) {
	t.Parallel()
	namespace := fleet.NewNamespace(t)
	user := fixture.PodUser(t, namespace, "m2")
	_, err := fleet.Host.Grant(t.Context(), harness.UserSubject(user.Name), "", harness.Rule("create", searchv1alpha1.GroupName, "queries"))
	harness.Must(t, err)
	apply(t, "m2", namespace, service("hidden", "nobody", "80"))
	result := awaitCommand(t, user, "problems --require-complete -c m2 -n "+namespace, 3, "services", "left unchecked: you may not list them", "No problems in what could be searched.")
	fixture.Equal(t, "the problems", result.Stdout, "")
	awaitCommand(t, user, "check --exit-code -c m2 -n "+namespace, 2, "TLS secrets", "deployments.apps", "you may not list them", "m2 1.34 1.35 Unknown")
	awaitCommand(t, user, "releases -n "+namespace, 1, "forbidden")
}
