package history

import (
	"iter"
	"math/rand/v2"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/object/table"
	"fleetlens.io/fleetlens/test/workload"
)

// BenchmarkStatusChange is the writer's share of a kubelet's change to a pod, commits included.
func BenchmarkStatusChange(b *testing.B) {
	const podCount = 2000
	must := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	pods := schema.GroupVersionResource{Version: "v1", Resource: "pods"}
	collection := cache.New(time.Now()).Collection(pods)
	source := &cache.Source{Cluster: "m1", Member: 1, Kind: pods.GroupVersion().WithKind("Pod"), Layout: table.NewLayout(pods.GroupResource(), workload.Columns(), nil)}
	steps, entries := make([]int, podCount), make([]*cache.Entry, podCount)
	next := func(index, version int) *cache.Entry {
		pod := workload.Pod{Index: index, Change: version, Step: steps[index]}
		e, err := collection.NewEntry(source, pod.AppendJSON(nil), pod.AppendCells(nil))
		must(err)
		steps[index]++
		return e
	}
	for i := range entries {
		steps[i] = 6 + i%6
		entries[i] = next(i, 0)
	}
	collection.Replace("m1", func(string) bool { return true }, entries)
	w := &writer{Recorder: New(Options{Dir: b.TempDir(), Retention: time.Hour, Size: 10 << 30})}
	defer w.close()
	must(w.open())
	w.Identify(1, Identity{Name: "m1"})
	track := w.Track(Origin{Member: 1, Resource: pods, Entries: func() iter.Seq[*cache.Entry] { return collection.Snapshot().Scan(cache.Range{}) }})
	track.Listed(Shape{Kind: "Pod", Columns: workload.Columns()})
	must(w.writeQueue(false))
	pagesBefore, err := w.usedPages()
	must(err)

	w.queue.limit = 1 << 40
	random := rand.New(rand.NewPCG(21, 5))
	for version := range b.N {
		index := random.IntN(podCount)
		before := entries[index]
		entries[index] = next(index, version+1)
		track.Change(before, entries[index], false)
	}
	b.ReportAllocs()
	b.ResetTimer()
	must(w.writeQueue(false))
	b.StopTimer()
	pages, err := w.usedPages()
	if must(err); w.Stats().Recorded != int64(b.N) {
		b.Fatalf("%d of %d changes were recorded", w.Stats().Recorded, b.N)
	}
	b.ReportMetric(float64((pages-pagesBefore)*pageSize)/float64(b.N), "disk-B/op")
}
