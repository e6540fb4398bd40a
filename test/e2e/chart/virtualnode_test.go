package chart

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

func TestVirtualNodes(t *testing.T) {
	enableVirtualNodes(t)
	// The relays of m2 and m3 are each left to one case.
	t.Run("with", func(t *testing.T) {
		for name, run := range map[string]func(*testing.T){
			"the example's Job completing in a member":   virtualExampleCompletes,
			"bad specs refused and good ones completed":  virtualAdmission,
			"capacity and template following changes":    virtualCapacityAndTemplate,
			"a copy that has nothing of the host":        virtualCopyAndDeletion,
			"a copy without what admission added":        virtualAdmittedPod,
			"an earlier Node sheltered from the cloud":   virtualEarlierNode,
			"a copy that loses its label":                virtualUnlabelledCopy,
			"pods that cannot run being told why":        virtualRefusals,
			"a Job trying elsewhere after a timeout":     virtualPendingTimeout,
			"a create cut off and a start at a deadline": virtualSlowMember,
			"a lost member leaving fates unknown":        virtualLostMember,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				run(t)
			})
		}
	})
	t.Run("no pod runs twice across a crash and a change of leader", virtualFailover)
}

// virtualExampleCompletes follows docs/virtual-nodes.md, with a member that no registry selects.
func virtualExampleCompletes(t *testing.T) {
	s := &virtualSite{t: t, member: fleet.Member("m1"), name: "eu-1-spare", namespace: "batch"}
	exclude := func(names string) {
		_, err := fleet.Host.Fleetlens.FleetV1alpha1().ResourceRegistries().Patch(context.Background(), "default", types.MergePatchType,
			[]byte(`{"spec":{"targetCluster":{"exclude":`+names+`}}}`), metav1.PatchOptions{})
		harness.Must(t, err)
	}
	exclude(`["eu-1"]`)
	defer exclude("null")
	s.prepare("batch")
	s.member.FillTokenSecrets(t)
	shell := fleet.NewShell(t, map[string]*rest.Config{"host": admin.HostConfig(), "eu-1": s.member.Config, "fleet-all": admin.Config("all")})
	const join = "join eu-1 --member-context eu-1 --virtual-node-namespaces %s"
	shell.Fleetlens(join, "absent").Fails(`"absent" not found`)
	shell.Fleetlens(join, "batch --resources pods").Fails("add pods and nodes to --resources")
	shell.Fleetlens(join, "batch --impersonate-groups sre").Fails("add system:serviceaccounts:batch to --impersonate-groups")
	shell.Fleetlens(join, "batch,default").Succeeds("eu-1 is ready")
	shell.Fleetlens(join, "batch").Succeeds("eu-1 is ready")
	bound := shell.Kubectl("--context eu-1 get rolebindings -A -l fleetlens.io/joined-as=eu-1 -o jsonpath={.items[*].metadata.namespace}").Succeeds()
	if bound != "batch" {
		t.Errorf("the second join leaves rights in %q", bound)
	}

	shell.Kubectl("apply --validate=false -f artifacts/examples/virtualnode.yaml").Succeeds()
	s.awaitNode("Ready", "cpu=4", "memory=16Gi")
	name := s.awaitBound()
	s.run(name)
	s.member.Kubelet.Log("batch", name, "hello").Append("hello")
	s.mustSetPhase(name, corev1.PodSucceeded)
	shell.Kubectl("-n batch wait --for=condition=Complete job/hello --timeout=60s").Succeeds()
	shell.Kubectl("--context fleet-all -n batch logs %s@eu-1", name).Succeeds("hello")
	shell.Kubectl("get virtualnodes").Succeeds("eu-1-spare eu-1 True Ready")

	shell.Kubectl("delete --wait=false -f artifacts/examples/virtualnode.yaml").Succeeds()
	s.remove()
	shell.Kubectl("-n batch delete pods --all --wait=false").Succeeds()
	shell.Fleetlens("unjoin eu-1 --member-context eu-1").Succeeds("rolebinding/fleetlens-eu-1-virtual-nodes deleted", "clusterrole/fleetlens-eu-1-virtual-nodes deleted")
}

func virtualAdmission(t *testing.T) {
	ctx, taken := t.Context(), harness.UniqueName(t)
	_, err := fleet.Host.Client.CoreV1().Nodes().Create(ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: taken}, Spec: corev1.NodeSpec{Unschedulable: true},
	}, metav1.CreateOptions{})
	harness.Must(t, err)
	defer func() { harness.Must(t, fleet.Host.Client.CoreV1().Nodes().Delete(ctx, taken, metav1.DeleteOptions{})) }()

	virtualRightsAreNarrowed(t, taken)

	const good = "cluster: m1, namespaces: [a], "
	for _, test := range []struct{ name, spec, want string }{
		{taken, good, "already has a Node named"},
		{"x", "cluster: nowhere, namespaces: [a]", `no Cluster named "nowhere"`},
		{"x", "cluster: m1", "spec.namespaces: Required"},
		{"x", good + "pendingTimeout: 0s", "at least 1s"},
		{"x", good + "limits: {cpus: 1}", `"cpus" is no resource of a node`},
		{"a.b", good, "must be a DNS label"},
	} {
		if result := tryVirtualNode(ctx, test.name, test.spec); result.Code == 0 || !strings.Contains(result.Stderr, test.want) {
			t.Errorf("want a refusal with %q, got %s", test.want, result)
		}
	}
	result := tryVirtualNode(ctx, "x", good+"limits: {cpu: 2}")
	for _, want := range []string{"pendingTimeout: 5m0s", `cpu: "2"`, `pods: "50"`, "fleetlens.io/cluster: m1", "key: fleetlens.io/virtual-node"} {
		if !strings.Contains(result.Stdout, want) {
			t.Errorf("want %q, got %s", want, result)
		}
	}
}

// virtualRightsAreNarrowed tries, as the server, writes that its RBAC allows and the chart's policy does not.
func virtualRightsAreNarrowed(t *testing.T, realNode string) {
	server := kubernetes.NewForConfigOrDie(fleet.Host.ConfigAs("system:serviceaccount:"+harness.Namespace+":fleetlens", "system:serviceaccounts"))
	refused := func(want string, write func(context.Context) error) {
		t.Helper()
		harness.Eventually(t, func(ctx context.Context) error {
			if err := write(ctx); err == nil || !strings.Contains(err.Error(), want) {
				return fmt.Errorf("want a refusal with %q, got %w", want, err)
			}
			return nil
		})
	}
	nodes, dryRun := server.CoreV1().Nodes(), []string{metav1.DryRunAll}
	refused("only the Nodes of VirtualNodes", func(ctx context.Context) error {
		return nodes.Delete(ctx, realNode, metav1.DeleteOptions{DryRun: dryRun})
	})
	refused("only the Nodes of VirtualNodes", func(ctx context.Context) error {
		marked := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: realNode, Annotations: map[string]string{"fleetlens.io/virtual-node-uid": "x"}}}
		_, err := nodes.UpdateStatus(ctx, marked, metav1.UpdateOptions{DryRun: dryRun})
		return err
	})
	refused("what its webhook is called for", func(ctx context.Context) error {
		webhooks := server.AdmissionregistrationV1().MutatingWebhookConfigurations()
		webhook, err := webhooks.Get(ctx, "fleetlens-virtual-nodes", metav1.GetOptions{})
		if err == nil {
			webhook.Webhooks[0].Rules[0].Resources = []string{"clusters"}
			_, err = webhooks.Update(ctx, webhook, metav1.UpdateOptions{DryRun: dryRun})
		}
		return err
	})
}

func virtualCapacityAndTemplate(t *testing.T) {
	ctx := t.Context()
	s := newVirtualSite(t, "m1", "", "limits: {memory: 1Gi}, template: {labels: {old: x}, taints: [{key: old, effect: PreferNoSchedule}]}")
	s.addNode(s.name+"-down", s.name, func(node *corev1.Node) { node.Status.Conditions[0].Status = corev1.ConditionFalse })
	s.submit("ours", virtualRequest("2"))
	s.run("ours")
	foreign := harness.NewPod(s.namespace, "theirs", s.name, nil)
	virtualRequest("1")(foreign)
	_, err := s.member.RunPod(ctx, foreign)
	harness.Must(t, err)
	// Of 4 CPUs, the host's scheduler has yet to take off the 2 of its own pod.
	s.awaitNode("Ready", "cpu=3", "memory=1Gi", "pods=50")
	s.submit("fits", virtualRequest("1"))
	s.awaitCopy("fits")
	_, err = fleet.Host.Client.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(ctx, s.name, metav1.GetOptions{})
	harness.Must(t, err)

	fleet.Host.Kubectl().Must(t, "label", "node", s.name, "by=hand")
	harness.Must(t, s.patch(`{"template":{"labels":{"old":null,"new":"y","fleetlens.io/cluster":"m2"},"taints":null}}`))
	node := s.awaitNode("Ready")
	taints := slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return strings.HasPrefix(t.Key, "node.kubernetes.io/") })
	if l := node.Labels; l["old"] != "" || l["new"] != "y" || l["by"] != "hand" || l[fleetv1alpha1.ClusterKey] != "m1" ||
		len(taints) != 1 || taints[0].ToString() != "fleetlens.io/virtual-node:NoSchedule" {
		t.Errorf("the Node has labels %v and taints %v", l, taints)
	}
	if err := s.patch(`{"cluster":"m2"}`); err == nil || !strings.Contains(err.Error(), "cannot change") {
		t.Errorf("changing the cluster: %v", err)
	}

	s.remove()
	if pod, err := fleet.Host.Client.CoreV1().Pods(s.namespace).Get(ctx, "ours", metav1.GetOptions{}); !apierrors.IsNotFound(err) && pod.Status.Phase != corev1.PodFailed {
		t.Errorf("the pod outlives its VirtualNode: %+v, %v", pod.Status, err)
	}
	s.delete(s.member.Cluster, "theirs", 0) // fails if it was taken too
}

func virtualCopyAndDeletion(t *testing.T) {
	ctx, s := t.Context(), newVirtualSite(t, "m1", "", "")
	audit := s.member.Audit()
	harness.Must(t, fleet.Host.Apply(ctx, "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: "+s.name+"}, value: 7}"))
	defer fleet.Host.Kubectl().Must(t, "delete", "priorityclass", s.name)
	s.submit("fails", func(pod *corev1.Pod) {
		pod.Spec.PriorityClassName, pod.Spec.Tolerations = s.name, []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
		// What the ServiceAccount admission plugin adds, which is off here.
		pod.Spec.ServiceAccountName = "default"
		pod.Spec.ImagePullSecrets = []corev1.LocalObjectReference{{Name: "of-the-host"}}
		pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "kube-api-access-x7k2p", MountPath: "/var/run/secrets/kubernetes.io/serviceaccount"}}
		pod.Spec.Volumes = []corev1.Volume{{Name: "kube-api-access-x7k2p", VolumeSource: corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{
			Sources: []corev1.VolumeProjection{{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{Path: "token"}}},
		}}}}
	})
	s.submit("deleted")
	s.submit("evicted")
	s.submit("drained")
	spec := s.run("fails", "deleted", "evicted", "drained")["fails"].Spec
	if len(spec.Volumes)+len(spec.ImagePullSecrets)+len(spec.NodeSelector) > 0 || *spec.Priority != 0 || *spec.AutomountServiceAccountToken ||
		slices.ContainsFunc(spec.Tolerations, func(t corev1.Toleration) bool { return t.TolerationSeconds == nil }) ||
		!strings.Contains(spec.Affinity.String(), s.name) {
		t.Errorf("the copy is %+v", spec)
	}

	s.mustSetPhase("fails", corev1.PodFailed)
	s.delete(fleet.Host.Cluster, "deleted", 30)
	s.delete(s.member.Cluster, "evicted", 0)
	if status := s.awaitPod("fails", corev1.PodFailed, "Delegated").Status; status.ContainerStatuses[0].State.Terminated.ExitCode != 42 {
		t.Errorf("the exit code is lost: %+v", status)
	}
	s.awaitGone(fleet.Host.Cluster, "deleted")
	s.awaitGone(s.member.Cluster, "deleted")
	s.awaitPod("evicted", corev1.PodFailed, "DeletedInMember", "gone from member m1")
	// A kubelet removes a deleted pod as soon as it has reported its end.
	s.mustSetPhase("drained", corev1.PodSucceeded)
	s.delete(s.member.Cluster, "drained", 0)
	s.awaitPod("drained", corev1.PodSucceeded, "Delegated")
	s.stillHas(s.awaitCopy("fails")) // for its logs
	s.delete(fleet.Host.Cluster, "fails", 30)
	s.awaitGone(s.member.Cluster, "fails")

	events, err := audit.Events()
	harness.Must(t, err)
	created := 0
	for _, e := range events {
		if e.ObjectRef == nil || e.ObjectRef.Namespace != s.namespace || e.Verb == "list" || e.Verb == "watch" {
			continue
		}
		if e.ImpersonatedUser == nil || e.ImpersonatedUser.Username != "fleetlens:system:serviceaccount:"+s.namespace+":default" {
			t.Errorf("%s %s was sent as %+v", e.Verb, e.RequestURI, e.ImpersonatedUser)
		}
		if e.Verb == "create" && e.ResponseStatus.Code == 201 {
			created++
		}
	}
	if created != 4 {
		t.Errorf("4 pods were created %d times", created)
	}
}

func virtualUnlabelledCopy(t *testing.T) {
	s := newVirtualSite(t, "m1", "", "")
	s.submit("work")
	s.bind("work")
	s.member.Kubectl().Must(t, "-n", s.namespace, "label", "pod", "work", fleetv1alpha1.VirtualNodeKey+"-")
	s.mustSetPhase("work", corev1.PodRunning)
	s.awaitPod("work", corev1.PodRunning, "Delegated")
	// The server has now seen the label go, and the cache tells it no more.
	s.mustSetPhase("work", corev1.PodSucceeded)
	s.awaitPod("work", corev1.PodSucceeded, "Delegated")
	s.delete(s.member.Cluster, "work", 0)
}

func virtualRefusals(t *testing.T) {
	ctx, s := t.Context(), newVirtualSite(t, "m1", "", "limits: {pods: 4, cpu: 1}")
	agent := s.pod("", func(pod *corev1.Pod) {
		pod.Spec.RestartPolicy, pod.Spec.Tolerations = corev1.RestartPolicyAlways, []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	})
	selector := map[string]string{"app": "agent"}
	_, err := fleet.Host.Client.AppsV1().DaemonSets(s.namespace).Create(ctx, &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Name: "agent"},
		Spec: appsv1.DaemonSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: selector},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: selector}, Spec: agent.Spec},
		},
	}, metav1.CreateOptions{})
	harness.Must(t, err)
	daemon := s.awaitBound()
	s.awaitPod(daemon, corev1.PodPending, "RestartPolicyAlways", "Never or OnFailure")

	foreign, err := s.member.Client.CoreV1().Pods(s.namespace).Create(ctx, harness.NewPod(s.namespace, "twin", "", nil), metav1.CreateOptions{})
	harness.Must(t, err)
	needsConfig := func(pod *corev1.Pod) {
		pod.Spec.Containers[0].EnvFrom = []corev1.EnvFromSource{{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "settings"}}}}
	}
	other := *s
	other.namespace = harness.UniqueName(t)
	harness.Must(t, fleet.Host.CreateNamespace(ctx, other.namespace))
	other.submit("outsider")
	s.submit("twin")
	s.submit("configured", needsConfig)
	s.submit("stranger", needsConfig, func(pod *corev1.Pod) { pod.Spec.ServiceAccountName = "stranger" })
	other.awaitPod("outsider", corev1.PodFailed, "NamespaceNotListed", other.namespace)
	s.awaitPod("twin", corev1.PodPending, "NameTaken", "another pod named")
	s.awaitPod("configured", corev1.PodPending, "MissingInMember", "no ConfigMap "+s.namespace+"/settings")
	s.awaitPod("stranger", corev1.PodPending, "RefusedByMember", "fleetlens:system:serviceaccount:"+s.namespace+":stranger")
	s.submit("unscheduled", virtualRequest("2"), func(pod *corev1.Pod) { pod.Spec.NodeName = s.name })
	s.awaitPod("unscheduled", corev1.PodPending, "OverLimit", "2 of cpu", "limit of 1")

	harness.Must(t, s.member.Apply(ctx, "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: "+s.namespace+"}}"))
	s.run("configured")
	s.awaitNode("Ready", "pods=5") // the DaemonSet's pod takes none of the 4
	harness.Must(t, s.patch(`{"pendingTimeout":"1s"}`))
	s.awaitPod("twin", corev1.PodFailed, "PendingTimeout", "another pod named")
	s.awaitPod("configured", corev1.PodRunning, "Delegated")
	s.awaitPod(daemon, corev1.PodPending, "RestartPolicyAlways")

	harness.Must(t, fleet.Host.Client.AppsV1().DaemonSets(s.namespace).Delete(ctx, "agent", metav1.DeleteOptions{}))
	s.remove()
	s.stillHas(foreign)
	s.delete(s.member.Cluster, "twin", 0)
}

func virtualPendingTimeout(t *testing.T) {
	ctx, first := t.Context(), newVirtualSite(t, "m1", "", "")
	pod := first.pod("", func(pod *corev1.Pod) { pod.Spec.NodeSelector = map[string]string{"job": first.name} })
	offer := fmt.Sprintf(`{"template":{"labels":{"job":%q}}}`, first.name)
	harness.Must(t, first.patch(offer))
	jobs := fleet.Host.Client.BatchV1().Jobs(first.namespace)
	_, err := jobs.Create(ctx, &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Name: "work"}, Spec: batchv1.JobSpec{Template: corev1.PodTemplateSpec{Spec: pod.Spec}},
	}, metav1.CreateOptions{})
	harness.Must(t, err)
	stuck := first.awaitBound()
	first.bind(stuck)
	first.mustSetPhase(stuck, corev1.PodPending)
	harness.Must(t, first.patch(`{"pendingTimeout":"1s","template":{"labels":{"job":null}}}`))
	first.awaitPod(stuck, corev1.PodFailed, "PendingTimeout", "within 1s", "ImagePullBackOff")
	first.awaitGone(first.member.Cluster, stuck)

	second := newVirtualSite(t, "m1", first.namespace, "")
	harness.Must(t, second.patch(offer))
	next := second.awaitBound()
	second.run(next)
	second.mustSetPhase(next, corev1.PodSucceeded)
	harness.Eventually(t, func(ctx context.Context) error {
		job, err := jobs.Get(ctx, "work", metav1.GetOptions{})
		if err == nil && (job.Status.CompletionTime == nil || job.Status.Failed != 1 || job.Status.Succeeded != 1) {
			err = fmt.Errorf("the Job says %+v", job.Status)
		}
		return err
	})
}

func virtualSlowMember(t *testing.T) {
	// This gateway holds back the server's deletion of the copy, until started is closed.
	var deleting atomic.Bool
	started := make(chan struct{})
	front := fixture.Front(t, fleet.Member("m2"), func(_ http.ResponseWriter, req *http.Request) bool {
		if req.Method == http.MethodDelete && strings.HasSuffix(req.URL.Path, "/pods/work") {
			deleting.Store(true)
			select {
			case <-started:
			case <-t.Context().Done():
			}
		}
		return false
	})
	ctx, s := t.Context(), newVirtualSite(t, "m2", "", "")
	s.member.RecoverAfter(t)
	watch, err := s.member.Client.CoreV1().Pods(s.namespace).Watch(ctx, metav1.ListOptions{ResourceVersion: "0", TimeoutSeconds: new(int64(60))})
	harness.Must(t, err)
	defer watch.Stop()

	// Requests arrive at once and replies late, so the create has happened and its reply is lost.
	s.member.Relay.Delay(time.Second)
	s.submit("work")
	created, _ := (<-watch.ResultChan()).Object.(*corev1.Pod)
	s.member.Relay.Cut()
	harness.Must(t, s.member.Relay.Heal())
	if created == nil || len(created.Spec.SchedulingGates) != 1 {
		t.Fatalf("the copy could run before the host knew of it: %+v", created)
	}
	s.bind("work")
	s.stillHas(created)

	// The server reads a copy that has not started, and the copy starts before the server's deletion arrives.
	harness.Must(t, s.member.Join(ctx, harness.Via(front)))
	fixture.AwaitReason(t, "m2", "Ready", "")
	harness.Must(t, s.patch(`{"pendingTimeout":"1s"}`))
	s.awaitPod("work", corev1.PodPending, "PendingTimeout")
	harness.Eventually(t, func(context.Context) error {
		if !deleting.Load() {
			return errors.New("the server has not tried to delete the copy")
		}
		return nil
	})
	s.mustSetPhase("work", corev1.PodRunning)
	close(started)
	s.awaitPod("work", corev1.PodRunning, "Delegated")
	s.stillHas(created)
}

func virtualLostMember(t *testing.T) {
	// The node lifecycle controller evicts nothing while every Node is NotReady.
	newVirtualSite(t, "m1", "", "")
	s := newVirtualSite(t, "m3", "", "")
	s.member.RecoverAfter(t)
	s.submit("patient")
	s.submit("impatient", func(pod *corev1.Pod) {
		pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{
			Key: corev1.TaintNodeNotReady, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(1)),
		})
	})
	copies := s.run("patient", "impatient")

	s.member.Relay.Stop()
	s.awaitNode("MemberLost")
	if pod := s.awaitPod("patient", corev1.PodRunning, "MemberLost", "fate is unknown"); virtualCondition(pod).Status != corev1.ConditionUnknown {
		t.Errorf("the pod says %+v", pod.Status)
	}
	harness.Eventually(t, func(context.Context) error {
		if s.awaitPod("impatient", corev1.PodRunning, "MemberLost").DeletionTimestamp == nil {
			return errors.New("the host has not evicted the pod")
		}
		return nil
	})
	s.mustSetPhase("patient", corev1.PodSucceeded)

	harness.Must(t, s.member.Relay.Heal())
	s.awaitNode("Ready")
	if pod := s.awaitPod("patient", corev1.PodSucceeded, "Delegated"); pod.Status.Reason != "" {
		t.Errorf("the pod still says %s", pod.Status.Reason)
	}
	s.stillHas(copies["patient"])
	s.awaitGone(s.member.Cluster, "impatient")
	s.awaitGone(fleet.Host.Cluster, "impatient")

	s.submit("abandoned")
	abandoned := s.run("abandoned")["abandoned"]
	harness.Must(t, s.member.Join(t.Context(), harness.WithSpec(func(spec *fleetv1alpha1.ClusterSpec) { spec.Writes = fleetv1alpha1.WritesNone })))
	s.awaitNode("WritesRefused")
	// A deletion waits for as long as pods may be left, until the member is removed from the fleet.
	fleet.Host.Kubectl().Must(t, "delete", "virtualnode", s.name, "--wait=false")
	s.awaitNode("Deleting")
	harness.Must(t, s.member.Leave(t.Context()))
	s.awaitPod("abandoned", corev1.PodFailed, "MemberLost")
	s.stillHas(abandoned)
	s.delete(s.member.Cluster, "abandoned", 0)
	s.delete(s.member.Cluster, "patient", 0)
	s.remove()
}

func virtualFailover(t *testing.T) {
	ctx, s := t.Context(), newVirtualSite(t, "m1", "", "")
	for _, name := range []string{"runs", "ends", "orphan", "unseen", "late"} {
		s.submit(name)
	}
	copies := s.run("runs", "ends", "orphan")
	s.awaitCopy("unseen")
	late := s.awaitCopy("late")
	ready := s.awaitNode("Ready").Status.Conditions[0]

	fleet.Server.Kill()
	replicas, flags := fleet.UseReplicas(t), append([]string{"--leader-elect-retry-period=200ms"}, virtualNodeFlags...)
	first := replicas.Start(flags...)
	harness.Eventually(t, first.Leads)
	second := replicas.Start(flags...)
	replicas.Route(second)
	defer s.remove()                                                                                  // while there is a replica to do it
	harness.Eventually(t, func(context.Context) error { return s.patch(`{"pendingTimeout":"10m"}`) }) // the webhook, through a follower
	s.awaitNode("Ready")

	// Nobody leads while these things happen.
	second.Freeze()
	harness.Must(t, first.Stop())
	s.submit("new")
	s.mustSetPhase("ends", corev1.PodSucceeded)
	s.delete(fleet.Host.Cluster, "orphan", 0)
	// For all the server can know, these two ran and were cleared away. Then an earlier leader's create arrives.
	s.delete(s.member.Cluster, "unseen", 0)
	s.delete(s.member.Cluster, "late", 0)
	late.UID, late.ResourceVersion, late.Spec.SchedulingGates = "", "", []corev1.PodSchedulingGate{{Name: fleetv1alpha1.VirtualNodeKey}}
	_, err := s.member.Client.CoreV1().Pods(s.namespace).Create(ctx, late, metav1.CreateOptions{})
	harness.Must(t, err)
	audit := s.member.Audit()
	thawed := time.Now()
	second.Thaw()

	s.awaitCopy("new")
	s.awaitPod("ends", corev1.PodSucceeded, "Delegated")
	s.awaitPod("unseen", corev1.PodFailed, "DeletedInMember")
	s.awaitPod("late", corev1.PodFailed, "DeletedInMember")
	for _, name := range []string{"orphan", "unseen", "late"} {
		s.awaitGone(s.member.Cluster, name)
	}
	s.awaitPod("runs", corev1.PodRunning, "Delegated")
	s.stillHas(copies["runs"])
	events, err := audit.Events()
	harness.Must(t, err)
	for _, e := range events {
		if (e.Verb == "create" || e.Verb == "patch") && e.ObjectRef != nil && e.ObjectRef.Namespace == s.namespace && e.ObjectRef.Name != "new" {
			t.Errorf("a pod got a second chance: %s %s", e.Verb, e.ObjectRef.Name)
		}
	}
	if now := s.awaitNode("Ready").Status.Conditions[0]; !now.LastTransitionTime.Equal(&ready.LastTransitionTime) {
		t.Errorf("a start or a takeover turned the Node from %+v to %+v", ready, now)
	}
	harness.Eventually(t, func(ctx context.Context) error {
		lease, err := fleet.Host.Client.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(ctx, s.name, metav1.GetOptions{})
		if err == nil && !lease.Spec.RenewTime.After(thawed) {
			err = fmt.Errorf("the new leader has not renewed the Node's Lease of %s", lease.Spec.RenewTime)
		}
		return err
	})
}

func TestVirtualNodesAreOffByDefaultAndTrustCertManager(t *testing.T) {
	t.Parallel()
	shell := fleet.NewShell(t, nil)
	if rendered := shell.Helm("template fleetlens artifacts/chart").Succeeds(); strings.Contains(rendered, "virtual-nodes") {
		t.Error("the chart has virtual nodes by default")
	}
	rendered := shell.Helm("template fleetlens artifacts/chart -n other --set virtualNodes.enabled=true,certManager.enabled=true").Succeeds(
		"- --virtual-nodes", "cert-manager.io/inject-ca-from: other/fleetlens webhooks:")
	if strings.Contains(rendered, "resourceNames: [fleetlens-virtual-nodes]") {
		t.Error("the server may edit a webhook whose certificate it does not issue")
	}
	if older := shell.Helm("template fleetlens artifacts/chart --set virtualNodes.enabled=true --kube-version 1.29.0").Succeeds(); strings.Contains(older, "AdmissionPolicy") {
		t.Error("the chart has a kind that Kubernetes 1.29 lacks")
	}
}

// trustVirtualNodeWebhook shows that the host verifies the webhook by the certificate that the server issued itself.
func (in *installation) trustVirtualNodeWebhook() {
	in.Eventually(func() harness.Outcome {
		return in.Kubectl("create --dry-run=server --validate=false -f artifacts/examples/virtualnode.yaml")
	}, false, `there is no Cluster named "eu-1"`)
}
