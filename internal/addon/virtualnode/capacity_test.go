package virtualnode

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

func from[T any](t *testing.T, text string) *T {
	t.Helper()
	object := new(T)
	if err := yaml.UnmarshalStrict([]byte(text), object); err != nil {
		t.Fatal(err)
	}
	return object
}

func TestCapacityIsWhatIsFreeWithNothingCountedTwice(t *testing.T) {
	const (
		status = `status: {allocatable: {cpu: 4, pods: 2}, conditions: [{type: Ready, status: "True"}]}}`
		node   = `{metadata: {name: a}, ` + status
		gpu    = `{metadata: {name: b}, spec: {taints: [{key: gpu, value: big, effect: NoSchedule}]}, ` + status
		asks   = `containers: [{name: c, resources: {requests: {cpu: 3}}}]`
		theirs = `{spec: {nodeName: a, ` + asks + `}}`
		copied = `{metadata: {annotations: {fleetlens.io/host-pod-uid: u}}, spec: {nodeName: a, ` + asks + `}}`
		ours   = `{metadata: {uid: u}, spec: {restartPolicy: Never, ` + asks + `}}`
	)
	for _, test := range []struct {
		name, spec, nodes, pods, bound, cpu string
	}{
		{name: "no nodes", cpu: "0"},
		{name: "a pod of the member", nodes: node, pods: theirs, cpu: "1"},
		{name: "a pod that has ended", nodes: node, pods: `{spec: {nodeName: a, ` + asks + `}, status: {phase: Succeeded}}`, cpu: "4"},
		{name: "a pod without a node", nodes: node, pods: `{spec: {` + asks + `}}`, cpu: "4"},
		{name: "our pod, which the host takes off", nodes: node, pods: copied, bound: ours, cpu: "4"},
		{name: "our pod before it is placed", nodes: node, bound: ours, cpu: "4"},
		{name: "our pod on a node that no longer counts", pods: copied, bound: ours, cpu: "3"},
		{name: "a copy that the host has forgotten", nodes: node, pods: copied, cpu: "1"},
		{name: "a limit", spec: `limits: {cpu: 2}`, nodes: node, cpu: "2"},
		{name: "a limit above what is free", spec: `limits: {cpu: 9}`, nodes: node, cpu: "4"},
		{name: "a DaemonSet's pod", spec: `limits: {cpu: 2}`, nodes: node, bound: `{metadata: {uid: d}, spec: {restartPolicy: Always, ` + asks + `}}`, cpu: "5"},
		{name: "a node without room for a pod", nodes: node, pods: `{spec: {nodeName: a}}, {spec: {nodeName: a}}`, cpu: "0"},
		{name: "a cordoned node", nodes: `{spec: {unschedulable: true}, ` + status, cpu: "0"},
		{name: "a node that is not ready", nodes: `{status: {allocatable: {cpu: 4, pods: 2}}}`, cpu: "0"},
		{name: "a tainted node", nodes: gpu, cpu: "0"},
		{name: "a taint that the template has", spec: `template: {taints: [{key: gpu, value: big, effect: NoSchedule}]}`, nodes: gpu, cpu: "4"},
		{name: "a taint with another value", spec: `template: {taints: [{key: gpu, effect: NoSchedule}]}`, nodes: gpu, cpu: "0"},
		{name: "a virtual node of the member", nodes: `{spec: {taints: [{key: fleetlens.io/virtual-node, effect: NoSchedule}]}, ` + status, cpu: "0"},
		{
			name: "an overcommitted node beside a free one", nodes: node + `, {metadata: {name: b}, ` + status,
			pods: `{spec: {nodeName: a, overhead: {cpu: 9}}}`, cpu: "4",
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			spec := from[fleetv1alpha1.VirtualNodeSpec](t, "{"+test.spec+"}")
			spec.Template = completeTemplate(spec)
			var nodes []memberNode
			for _, node := range *from[[]*corev1.Node](t, "["+test.nodes+"]") {
				nodes = append(nodes, digestNode(node))
			}
			var pods []memberPod
			for _, pod := range *from[[]*corev1.Pod](t, "["+test.pods+"]") {
				pods = append(pods, digestPod(pod))
			}
			got := capacityOf(spec, labels.Everything(), nodes, pods, *from[[]*corev1.Pod](t, "["+test.bound+"]"))
			if !got.Cpu().Equal(resource.MustParse(test.cpu)) {
				t.Errorf("want %s CPUs, got %s", test.cpu, got.Cpu())
			}
		})
	}
}
