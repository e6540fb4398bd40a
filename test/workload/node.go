package workload

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// What each node can allocate.
const (
	NodeMilliCPU int64 = 64_000
	NodeMemory   int64 = 256 << 30
)

// Nodes returns the names of the nodes that a member's pods run on.
func Nodes(member, pods int) []string {
	var names []string
	for index := range pods {
		if index%MinPods < PodsPerApp {
			names = append(names, Pod{Member: member, Index: index}.Node())
		}
	}
	return names
}

// NodeTable returns those nodes, all ready, as a Table with whole objects.
func NodeTable(member, pods int) []byte {
	table := metav1.Table{
		TypeMeta: metav1.TypeMeta{APIVersion: "meta.k8s.io/v1", Kind: "Table"}, ListMeta: metav1.ListMeta{ResourceVersion: "1"},
		ColumnDefinitions: []metav1.TableColumnDefinition{{Name: "Name", Type: "string", Format: "name"}, {Name: "Status", Type: "string"}},
	}
	created := metav1.Date(2025, time.January, 1, 0, 0, 0, 0, time.UTC)
	room := corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewMilliQuantity(NodeMilliCPU, resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(NodeMemory, resource.BinarySI),
	}
	for _, name := range Nodes(member, pods) {
		node := &corev1.Node{
			TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Node"},
			ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), ResourceVersion: "1", CreationTimestamp: created},
			Status: corev1.NodeStatus{
				Capacity: room, Allocatable: room,
				Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastTransitionTime: created}},
			},
		}
		table.Rows = append(table.Rows, metav1.TableRow{Cells: []any{name, "Ready"}, Object: runtime.RawExtension{Object: node}})
	}
	return marshal(table)
}
