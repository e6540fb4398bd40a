package cache_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/object/resourceversion"
	"fleetlens.io/fleetlens/internal/object/table"
	"fleetlens.io/fleetlens/test/workload"
)

const benchPods = 5000

// benchCollection holds a member's pods.
type benchCollection struct {
	*cache.Collection
	source  *cache.Source
	entries []*cache.Entry
}

func newBenchCollection(b *testing.B) *benchCollection {
	pods := corev1.SchemeGroupVersion.WithResource("pods")
	c := &benchCollection{Collection: cache.New(time.Now()).Collection(pods), source: &cache.Source{
		Cluster: "m1", Member: 1, Kind: corev1.SchemeGroupVersion.WithKind("Pod"),
		Layout: table.NewLayout(pods.GroupResource(), workload.Columns(), nil), Fields: cache.SelectableFields(pods.GroupResource(), nil),
	}}
	for i := range benchPods {
		c.entries = append(c.entries, c.entry(b, workload.Pod{Index: i}))
		c.Put(c.entries[i])
	}
	b.ReportAllocs()
	return c
}

func (c *benchCollection) entry(b *testing.B, pod workload.Pod) *cache.Entry {
	e, err := c.NewEntry(c.source, pod.AppendJSON(nil), pod.AppendCells(nil))
	if err != nil {
		b.Fatal(err)
	}
	return e
}

func BenchmarkNewEntry(b *testing.B) {
	c := newBenchCollection(b)
	var objects, cells [benchPods][]byte
	for i := range objects {
		pod := workload.Pod{Index: i, Change: 1}
		objects[i], cells[i] = pod.AppendJSON(nil), pod.AppendCells(nil)
	}
	var size int64
	for i := 0; b.Loop(); i = (i + 1) % benchPods {
		e, err := c.NewEntry(c.source, objects[i], cells[i])
		if err != nil {
			b.Fatal(err)
		}
		size += e.Size()
	}
	b.ReportMetric(float64(size)/float64(b.N), "B/entry")
}

func BenchmarkPut(b *testing.B) {
	// After a snapshot, a change has to copy the parts of the tree that it touches.
	for _, name := range []string{"alone", "after a snapshot"} {
		b.Run(name, func(b *testing.B) {
			c := newBenchCollection(b)
			changed := make([]*cache.Entry, benchPods)
			for i := 0; b.Loop(); i++ {
				if i%benchPods == 0 {
					b.StopTimer()
					for index := range changed {
						changed[index] = c.entry(b, workload.Pod{Index: index, Change: i + 1})
					}
					b.StartTimer()
				}
				if name != "alone" {
					c.Snapshot()
				}
				c.Put(changed[i%benchPods])
			}
		})
	}
}

func BenchmarkScan(b *testing.B) {
	c, like := newBenchCollection(b), workload.Pod{Index: benchPods / 2}
	byLabel, _ := labels.SelectorFromSet(labels.Set{workload.AppLabel: like.App()}).Requirements()
	for _, scan := range []struct {
		name string
		cache.Range
		want int
	}{
		{"all", cache.Range{}, benchPods},
		{"label", cache.Range{Filter: cache.Filter{Labels: byLabel}}, workload.PodsPerApp},
		{"node", cache.Range{Filter: cache.Filter{Fields: fields.OneTermEqualSelector("spec.nodeName", like.Node()).Requirements()}}, workload.PodsPerNode},
		{"namespace", cache.Range{Namespace: like.Namespace()}, workload.PodsPerNamespace},
	} {
		b.Run(scan.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				got := 0
				for range c.Snapshot().Scan(scan.Range) {
					got++
				}
				if got != scan.want {
					b.Fatalf("got %d entries, want %d", got, scan.want)
				}
			}
		})
	}
}

func BenchmarkAppendJSON(b *testing.B) {
	c := newBenchCollection(b)
	var out []byte
	total := 0
	for i := 0; b.Loop(); i = (i + 1) % benchPods {
		out = c.entries[i].AppendJSON(out[:0], resourceversion.Min)
		total += len(out)
	}
	b.SetBytes(int64(total / b.N))
}
