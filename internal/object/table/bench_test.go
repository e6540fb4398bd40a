package table_test

import (
	"bytes"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"fleetlens.io/fleetlens/internal/object/rawjson"
	"fleetlens.io/fleetlens/internal/object/table"
	"fleetlens.io/fleetlens/test/workload"
)

type benchRow struct {
	cells  string
	object rawjson.Object
}

func benchRows() (*table.Layout, []benchRow) {
	rows := make([]benchRow, 500)
	for i := range rows {
		pod := workload.Pod{Index: i * workload.PodsPerApp}
		rows[i] = benchRow{string(pod.AppendCells(nil)), rawjson.Split(nil, string(pod.AppendJSON(nil)))}
	}
	return table.NewLayout(corev1.Resource("pods"), workload.Columns(), nil), rows
}

func BenchmarkPack(b *testing.B) {
	layout, rows := benchRows()
	var out []byte
	b.ReportAllocs()
	for i := 0; b.Loop(); i = (i + 1) % len(rows) {
		out = layout.Pack(out[:0], rows[i].cells, rows[i].object)
	}
	if !bytes.Contains(out, []byte(`"Running"`)) {
		b.Fatalf("the status is missing from %q", out)
	}
}

func BenchmarkAppendCells(b *testing.B) {
	layout, rows := benchRows()
	var packed []table.Row
	for _, row := range rows {
		packed = append(packed, table.Row{Layout: layout, Packed: string(layout.Pack(nil, row.cells, row.object)), Cluster: "m1"})
	}
	merged, now := table.Merge([]*table.Layout{layout}), time.Now()
	var out []byte
	b.ReportAllocs()
	for i := 0; b.Loop(); i = (i + 1) % len(packed) {
		out = merged.AppendCells(out[:0], packed[i], now)
	}
	if !bytes.HasSuffix(out, []byte(`,"m1"]`)) {
		b.Fatalf("the cluster is missing from %s", out)
	}
}
