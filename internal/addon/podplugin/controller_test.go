package podplugin

import (
	"context"
	"encoding/json"
	"runtime"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/watch"

	"fleetlens.io/fleetlens/test/workload"
)

// idleController has no watch and no workers.
func idleController(t testing.TB) *controller {
	c := emptyCluster(t, PortRange{1, 1})
	c.reader = coreClient(c.member, c.member.ReaderTransport())
	k := newController(c)
	t.Cleanup(k.queue.ShutDown)
	return k
}

type onDeleted struct {
	identity
	do func()
}

func (p onDeleted) Deleted(context.Context, *corev1.Pod) error {
	p.do()
	return nil
}

// So it is when the watch of Services shows a pod's only after the hook has looked for it.
func TestARevisitDuringThePodsLastHookIsNotLost(t *testing.T) {
	k, pod, calls := idleController(t), podFor(nodePortName, ""), 0
	k.cluster.plugins[nodePortName] = onDeleted{do: func() {
		if calls++; calls == 1 {
			k.revisit(nodePortName, pod.ObjectMeta)
		}
	}}
	k.changed(pod.UID, pod, nil)
	for k.queue.Len() > 0 {
		u, _ := k.queue.Get()
		if err := k.sync(t.Context(), u); err != nil {
			t.Fatal(err)
		}
		k.queue.Done(u)
	}
	if calls != 2 || len(k.records) != 0 {
		t.Errorf("got %d calls and %d records left, want 2 and none", calls, len(k.records))
	}
}

// BenchmarkLabelledPods reports the heap that a pod with the label keeps.
func BenchmarkLabelledPods(b *testing.B) {
	const count = 5000
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	for i := range count { // the generator makes its templates on first use
		workload.Pod{Index: i}.AppendJSON(nil)
	}
	for b.Loop() {
		k, before := idleController(b), heap()
		for i := range count {
			var generated corev1.Pod
			if err := json.Unmarshal(workload.Pod{Index: i}.AppendJSON(nil), &generated); err != nil {
				b.Fatal(err)
			}
			generated.Labels[pluginLabel] = identityName
			pod := &corev1.Pod{}
			if err := pod.Unmarshal(must(generated.Marshal())); err != nil { // as it comes from a member
				b.Fatal(err)
			}
			must(k.mirror.apply(watch.Added, must(json.Marshal(pod))))
		}
		b.ReportMetric((heap()-before)/count, "B/pod")
		runtime.KeepAlive(k)
	}
}
