package listwatch_test

import (
	"bytes"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"fleetlens.io/fleetlens/internal/member/listwatch"
	"fleetlens.io/fleetlens/test/workload"
)

func BenchmarkReadPage(b *testing.B) {
	pods := make([]workload.Pod, 500)
	for i := range pods {
		pods[i].Index = i
	}
	page := workload.AppendTable(nil, metav1.ListMeta{ResourceVersion: "1"}, workload.Columns(), pods...)
	b.SetBytes(int64(len(page)))
	b.ReportAllocs()
	for b.Loop() {
		got := 0
		_, err := listwatch.ReadPage(bytes.NewReader(page), func([]metav1.TableColumnDefinition, []byte, []byte) error {
			got++
			return nil
		})
		if err != nil || got != len(pods) {
			b.Fatalf("read %d of %d pods: %v", got, len(pods), err)
		}
	}
}
