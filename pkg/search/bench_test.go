package search

import (
	"fmt"
	"runtime/debug"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/object/table"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	"fleetlens.io/fleetlens/test/workload"
)

// BenchmarkQuestionsOf200000Pods has the server's share of each question, without access checks or the reply.
func BenchmarkQuestionsOf200000Pods(b *testing.B) {
	defer debug.SetGCPercent(debug.SetGCPercent(30)) // as the server has it
	resource := corev1.SchemeGroupVersion.WithResource("pods")
	collection := cache.New(time.Now()).Collection(resource)
	for member := range 100 {
		source := &cache.Source{
			Cluster: fmt.Sprint("m", member), Kind: corev1.SchemeGroupVersion.WithKind("Pod"),
			Layout: table.NewLayout(resource.GroupResource(), workload.Columns(), nil), Fields: cache.SelectableFields(resource.GroupResource(), nil),
		}
		for i := range 2000 {
			pod := workload.Pod{Member: member, Index: i}
			e, err := collection.NewEntry(source, pod.AppendJSON(nil), pod.AppendCells(nil))
			if err != nil {
				b.Fatal(err)
			}
			collection.Put(e)
		}
	}
	type columns = []searchv1alpha1.Column
	requests := columns{{Name: "cpu", Expression: "podRequest(object, 'cpu')"}, {Name: "memory", Expression: "podRequest(object, 'memory')"}}
	for name, spec := range map[string]searchv1alpha1.QuerySpec{
		"bare scan":        {Limit: 1},
		"count by cluster": {GroupBy: []string{"cluster"}},
		"count by cell":    {GroupBy: []string{"cluster", "Status"}},
		"top ten":          {Limit: 10, Sort: []string{"-Restarts"}},
		"deep in a sort":   {Offset: 100_000, Sort: []string{"-Restarts", "Age"}},
		"text":             {Text: "no-such-word"},
		"where cells":      {Where: "cells.Status == 'Pending'"},
		"where image":      {Where: "object.spec.containers.exists(c, c.image.endsWith(':latest'))"},
		"where variable":   {Where: "object.spec.containers.exists(c, c.env.exists(v, v.name == 'DEBUG'))"},
		"where status":     {Where: "object.status.?conditions.orValue([]).exists(c, c.type == 'Ready' && c.status != 'True')"},
		"where name":       {Where: "object.metadata.name.endsWith('x')"},
		"images":           {GroupBy: []string{"image", "cluster"}, Columns: columns{{Name: "image", Expression: "images(object)"}}},
		"requests":         {GroupBy: []string{"cluster"}, Columns: requests},
		"requests by node": {GroupBy: []string{"cluster", "node"}, Columns: append(columns{{Name: "node", Expression: "object.spec.nodeName"}}, requests...)},
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				p, err := newPlan(spec)
				if err != nil {
					b.Fatal(err)
				}
				r := newRun(p, &searchv1alpha1.QueryStatus{})
				r.cores = newCores()
				var segments []segment
				for _, entries := range collection.Snapshot().Split(r.narrowing().Range, segmentSize) {
					segments = append(segments, itemsOf(entries, collection))
				}
				if err := r.evaluate(b.Context(), segments); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
