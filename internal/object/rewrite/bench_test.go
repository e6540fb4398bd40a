package rewrite_test

import (
	"bytes"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"fleetlens.io/fleetlens/internal/object/rewrite"
	"fleetlens.io/fleetlens/test/workload"
)

func BenchmarkQualify(b *testing.B) {
	var objects [500][]byte
	for i := range objects {
		objects[i] = workload.Pod{Index: i * workload.PodsPerApp}.AppendJSON(nil)
	}
	shape := rewrite.ShapeOf(corev1.Resource("pods"), "")
	var out []byte
	b.ReportAllocs()
	for i := 0; b.Loop(); i = (i + 1) % len(objects) {
		out = shape.Qualify(out[:0], objects[i], "m1")
	}
	if !bytes.Contains(out, []byte(`@m1"`)) {
		b.Fatalf("nothing is qualified in %s", out)
	}
}

func BenchmarkQualifyOnNode(b *testing.B) {
	var objects [500][]byte
	var nodes [len(objects)]string
	for i := range objects {
		pod := workload.Pod{Index: i * workload.PodsPerApp}
		objects[i], nodes[i] = pod.AppendJSON(nil), pod.Node()
	}
	shape := rewrite.ShapeOf(corev1.Resource("pods"), "")
	var out []byte
	b.ReportAllocs()
	for i := 0; b.Loop(); i = (i + 1) % len(objects) {
		out = shape.QualifyOnNode(out[:0], objects[i], "m1", nodes[i])
	}
	if !bytes.Contains(out, []byte(`@m1"`)) {
		b.Fatalf("nothing is qualified in %s", out)
	}
}
