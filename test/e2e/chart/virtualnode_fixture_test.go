package chart

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"
	nodeutil "k8s.io/component-helpers/node/util"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	"fleetlens.io/fleetlens/test/harness"
)

var virtualNodeFlags = []string{"--virtual-nodes", "--virtual-node-limits=pods=50"}

// enableVirtualNodes gives the shared host the chart's part, so that the server runs with the chart's rights.
func enableVirtualNodes(t *testing.T) {
	ctx, url := t.Context(), fleet.Server.URL()
	manifests := fleet.NewShell(t, map[string]*rest.Config{"host": fleet.Host.Config}).Helm(
		"template fleetlens artifacts/chart -n %s -s templates/virtual-nodes.yaml --set virtualNodes.enabled=true,servicePort=%s",
		harness.Namespace, url[strings.LastIndex(url, ":")+1:]).Succeeds()
	harness.Must(t, fleet.Host.Apply(ctx, manifests))
	t.Cleanup(func() {
		ctx := context.Background()
		fleet.Server.Kill()
		harness.Must(t, fleet.Host.Kubectl().WithStdin(manifests).Run(ctx, "delete", "--wait=false", "-f", "-").Err())
		harness.Must(t, fleet.Server.Start(ctx))
		harness.Must(t, fleet.WaitSynced(ctx))
	})
	webhooks := fleet.Host.Client.AdmissionregistrationV1().MutatingWebhookConfigurations()
	webhook, err := webhooks.Get(ctx, "fleetlens-virtual-nodes", metav1.GetOptions{})
	harness.Must(t, err)
	webhook.Webhooks[0].ClientConfig.CABundle = fleet.Host.CA.Bundle
	_, err = webhooks.Update(ctx, webhook, metav1.UpdateOptions{})
	harness.Must(t, err)

	fleet.Host.RunControllers(t, "job-controller", "daemonset-controller", "node-lifecycle-controller", "taint-eviction-controller", "pod-garbage-collector-controller")
	fleet.Server.Kill()
	harness.Eventually(t, func(ctx context.Context) error {
		if err := tryVirtualNode(ctx, "early", `cluster: m1, namespaces: [a]`).Err(); err == nil || !strings.Contains(err.Error(), "failed calling webhook") {
			return fmt.Errorf("the webhook does not fail closed: %w", err)
		}
		return nil
	})
	harness.Must(t, fleet.Server.Start(ctx, virtualNodeFlags...))
}

func virtualNodeManifest(name, spec string) string {
	return fmt.Sprintf("{apiVersion: fleetlens.io/v1alpha1, kind: VirtualNode, metadata: {name: %s}, spec: {%s}}", name, spec)
}

func tryVirtualNode(ctx context.Context, name, spec string) harness.Result {
	return fleet.Host.Kubectl().WithStdin(virtualNodeManifest(name, spec)).Run(ctx, "create", "--dry-run=server", "--validate=false", "-o", "yaml", "-f", "-")
}

// virtualSite is a VirtualNode over one node of a member, and a namespace. Members have no scheduler or container
// runtime here, so a test binds copies, and says how they fare.
type virtualSite struct {
	t               *testing.T
	member          *harness.Member
	name, namespace string
}

// newVirtualSite takes further fields of the spec, in YAML.
func newVirtualSite(t *testing.T, member, namespace, spec string) *virtualSite {
	t.Helper()
	ctx := t.Context()
	s := &virtualSite{t: t, member: fleet.Member(member), name: harness.UniqueName(t)}
	s.namespace = cmp.Or(namespace, s.name)
	s.prepare(s.name)
	_, err := s.member.Grant(ctx, harness.UserSubject("fleetlens:system:serviceaccount:"+s.namespace+":default"), s.namespace, harness.Rule("create,patch,delete", "", "pods"))
	harness.Must(t, err)
	harness.Must(t, fleet.Host.Apply(ctx, virtualNodeManifest(s.name,
		fmt.Sprintf("cluster: %s, namespaces: [%s], nodeSelector: {matchLabels: {pool: %s}}, %s", member, s.namespace, s.name, spec))))
	t.Cleanup(s.remove)
	s.awaitNode("Ready")
	return s
}

func (s *virtualSite) prepare(pool string) {
	harness.Must(s.t, fleet.Host.CreateNamespace(s.t.Context(), s.namespace))
	harness.Must(s.t, s.member.CreateNamespace(s.t.Context(), s.namespace))
	s.addNode(s.name, pool)
}

func (s *virtualSite) addNode(name, pool string, edits ...func(*corev1.Node)) {
	_, err := s.member.AddNode(s.t.Context(), name, append(edits, func(node *corev1.Node) { node.Labels["pool"] = pool })...)
	harness.Must(s.t, err)
	s.t.Cleanup(func() {
		harness.Must(s.t, s.member.Client.CoreV1().Nodes().Delete(context.Background(), name, metav1.DeleteOptions{}))
	})
}

// remove deletes the VirtualNode, and checks that nothing of it is left.
func (s *virtualSite) remove() {
	virtualNodes := fleet.Host.Fleetlens.FleetV1alpha1().VirtualNodes()
	if err := virtualNodes.Delete(context.Background(), s.name, metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
		harness.Must(s.t, err)
	}
	harness.Eventually(s.t, func(ctx context.Context) error {
		virtual, err := virtualNodes.Get(ctx, s.name, metav1.GetOptions{})
		if !apierrors.IsNotFound(err) {
			return fmt.Errorf("the VirtualNode is still there: %+v, %w", virtual.Status, err)
		}
		_, nodeErr := fleet.Host.Client.CoreV1().Nodes().Get(ctx, s.name, metav1.GetOptions{})
		_, leaseErr := fleet.Host.Client.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(ctx, s.name, metav1.GetOptions{})
		copies, err := s.member.Client.CoreV1().Pods("").List(ctx, metav1.ListOptions{LabelSelector: fleetv1alpha1.VirtualNodeKey + "=" + s.name})
		if err != nil || !apierrors.IsNotFound(nodeErr) || !apierrors.IsNotFound(leaseErr) || len(copies.Items) > 0 {
			return fmt.Errorf("something is left. Node: %w, Lease: %w, %d pods: %w", nodeErr, leaseErr, len(copies.Items), err)
		}
		return nil
	})
}

func (s *virtualSite) patch(spec string) error {
	_, err := fleet.Host.Fleetlens.FleetV1alpha1().VirtualNodes().Patch(s.t.Context(), s.name, types.MergePatchType, []byte(`{"spec":`+spec+`}`), metav1.PatchOptions{})
	return err
}

// awaitNode waits for the Node and the VirtualNode to give a reason, and for amounts such as "cpu=4".
func (s *virtualSite) awaitNode(reason string, capacity ...string) (node *corev1.Node) {
	s.t.Helper()
	harness.Eventually(s.t, func(ctx context.Context) error {
		virtual, err := fleet.Host.Fleetlens.FleetV1alpha1().VirtualNodes().Get(ctx, s.name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if c := meta.FindStatusCondition(virtual.Status.Conditions, "Ready"); c == nil || c.Reason != reason || c.ObservedGeneration != virtual.Generation {
			return fmt.Errorf("the VirtualNode does not say %s: %+v", reason, c)
		}
		if node, err = fleet.Host.Client.CoreV1().Nodes().Get(ctx, s.name, metav1.GetOptions{}); err != nil {
			return err
		}
		if _, c := nodeutil.GetNodeCondition(&node.Status, corev1.NodeReady); c.Reason != reason || (c.Status == corev1.ConditionTrue) != (reason == "Ready") {
			return fmt.Errorf("the Node does not say %s: %+v", reason, c)
		}
		if reason == "Ready" && slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeNotReady }) {
			return fmt.Errorf("the host has not noticed that the Node is Ready: %v", node.Spec.Taints)
		}
		for _, want := range capacity {
			name, amount, _ := strings.Cut(want, "=")
			if got := node.Status.Allocatable[corev1.ResourceName(name)]; !got.Equal(resource.MustParse(amount)) {
				return fmt.Errorf("want %s, got %s", want, &got)
			}
		}
		return nil
	})
	return node
}

// pod returns a pod that the host's scheduler can put only on the Node.
func (s *virtualSite) pod(name string, edits ...func(*corev1.Pod)) *corev1.Pod {
	pod := harness.NewPod(s.namespace, name, "", nil)
	pod.Spec.RestartPolicy, pod.Spec.NodeSelector = corev1.RestartPolicyNever, map[string]string{fleetv1alpha1.VirtualNodeKey: s.name}
	pod.Spec.Tolerations = []corev1.Toleration{{Key: fleetv1alpha1.VirtualNodeKey, Operator: corev1.TolerationOpExists}}
	for _, edit := range edits {
		edit(pod)
	}
	return pod
}

func virtualRequest(cpu string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu)}
	}
}

func (s *virtualSite) submit(name string, edits ...func(*corev1.Pod)) {
	s.t.Helper()
	pod := s.pod(name, edits...)
	_, err := fleet.Host.Client.CoreV1().Pods(pod.Namespace).Create(s.t.Context(), pod, metav1.CreateOptions{})
	harness.Must(s.t, err)
}

// awaitBound returns the name of the one pod that a controller makes for the Node.
func (s *virtualSite) awaitBound() (name string) {
	s.t.Helper()
	harness.Eventually(s.t, func(ctx context.Context) error {
		pods, err := fleet.Host.Client.CoreV1().Pods(s.namespace).List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + s.name})
		if err != nil || len(pods.Items) != 1 {
			return fmt.Errorf("%d pods are bound: %w", len(pods.Items), err)
		}
		name = pods.Items[0].Name
		return nil
	})
	return name
}

// awaitCopy waits until the member may schedule a pod.
func (s *virtualSite) awaitCopy(name string) (remote *corev1.Pod) {
	s.t.Helper()
	harness.Eventually(s.t, func(ctx context.Context) (err error) {
		if remote, err = s.member.Client.CoreV1().Pods(s.namespace).Get(ctx, name, metav1.GetOptions{}); err == nil && len(remote.Spec.SchedulingGates) > 0 {
			err = fmt.Errorf("the copy of %s is still gated", name)
		}
		return err
	})
	return remote
}

func (s *virtualSite) bind(name string) *corev1.Pod {
	s.t.Helper()
	remote := s.awaitCopy(name)
	harness.Must(s.t, s.member.Client.CoreV1().Pods(s.namespace).Bind(s.t.Context(),
		&corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: name}, Target: corev1.ObjectReference{Kind: "Node", Name: s.name}}, metav1.CreateOptions{}))
	return remote
}

// setPhase is the kubelet's report on a copy.
func (s *virtualSite) setPhase(name string, phase corev1.PodPhase) (remote *corev1.Pod, err error) {
	state := map[corev1.PodPhase]corev1.ContainerState{
		corev1.PodPending:   {Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff"}},
		corev1.PodRunning:   {Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now()}},
		corev1.PodSucceeded: {Terminated: &corev1.ContainerStateTerminated{Reason: "Completed"}},
		corev1.PodFailed:    {Terminated: &corev1.ContainerStateTerminated{Reason: "Error", ExitCode: 42}},
	}[phase]
	pods := s.member.Client.CoreV1().Pods(s.namespace)
	err = retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		if remote, err = pods.Get(s.t.Context(), name, metav1.GetOptions{}); err != nil {
			return err
		}
		container := remote.Spec.Containers[0]
		remote.Status.Phase, remote.Status.ContainerStatuses = phase, []corev1.ContainerStatus{{Name: container.Name, Image: container.Image, State: state}}
		remote, err = pods.UpdateStatus(s.t.Context(), remote, metav1.UpdateOptions{})
		return err
	})
	return remote, err
}

func (s *virtualSite) mustSetPhase(name string, phase corev1.PodPhase) {
	s.t.Helper()
	_, err := s.setPhase(name, phase)
	harness.Must(s.t, err)
}

// run starts the copies of pods, waits until the host says so, and returns the copies by name.
func (s *virtualSite) run(names ...string) map[string]*corev1.Pod {
	s.t.Helper()
	copies := map[string]*corev1.Pod{}
	for _, name := range names {
		copies[name] = s.bind(name)
		s.mustSetPhase(name, corev1.PodRunning)
	}
	for _, name := range names {
		s.awaitPod(name, corev1.PodRunning, "Delegated")
	}
	return copies
}

// awaitPod waits for the host's pod to have a phase, and a reason in its condition and in an Event with each text.
func (s *virtualSite) awaitPod(name string, phase corev1.PodPhase, reason string, texts ...string) (pod *corev1.Pod) {
	s.t.Helper()
	harness.Eventually(s.t, func(ctx context.Context) (err error) {
		if pod, err = fleet.Host.Client.CoreV1().Pods(s.namespace).Get(ctx, name, metav1.GetOptions{}); err != nil {
			return err
		}
		if pod.Status.Phase != phase || virtualCondition(pod).Reason != reason {
			return fmt.Errorf("%s is not %s with reason %s: %+v", name, phase, reason, pod.Status)
		}
		if len(texts) == 0 {
			return nil
		}
		events, err := fleet.Host.Client.CoreV1().Events(s.namespace).List(ctx, metav1.ListOptions{FieldSelector: "involvedObject.name=" + name + ",reason=" + reason})
		if err == nil && !slices.ContainsFunc(events.Items, func(e corev1.Event) bool {
			return !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(e.Message, text) })
		}) {
			err = fmt.Errorf("no Event of %s says %q: %+v", name, texts, events.Items)
		}
		return err
	})
	return pod
}

func virtualCondition(pod *corev1.Pod) corev1.PodCondition {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == fleetv1alpha1.PodDelegated {
			return condition
		}
	}
	return corev1.PodCondition{}
}

func (s *virtualSite) awaitGone(cluster *harness.Cluster, name string) {
	s.t.Helper()
	harness.Eventually(s.t, func(ctx context.Context) error {
		if pod, err := cluster.Client.CoreV1().Pods(s.namespace).Get(ctx, name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			return fmt.Errorf("%s still has %s: %+v, %w", cluster.Name, name, pod.Status, err)
		}
		return nil
	})
}

func (s *virtualSite) delete(cluster *harness.Cluster, name string, graceSeconds int64) {
	s.t.Helper()
	harness.Must(s.t, cluster.Client.CoreV1().Pods(s.namespace).Delete(s.t.Context(), name, *metav1.NewDeleteOptions(graceSeconds)))
}

// stillHas checks that the member has this very pod, and is not deleting it.
func (s *virtualSite) stillHas(pod *corev1.Pod) {
	s.t.Helper()
	now, err := s.member.Client.CoreV1().Pods(s.namespace).Get(s.t.Context(), pod.Name, metav1.GetOptions{})
	if err != nil || now.UID != pod.UID || now.DeletionTimestamp != nil {
		s.t.Errorf("%s was deleted or replaced in the member: %+v, %v", pod.Name, now.ObjectMeta, err)
	}
}
