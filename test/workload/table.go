package workload

import (
	"bytes"
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Columns returns the columns that kube-apiserver has for pods.
func Columns() []metav1.TableColumnDefinition {
	columns := []metav1.TableColumnDefinition{{Name: "Name", Type: "string", Format: "name"}}
	for i, name := range []string{"Ready", "Status", "Restarts", "Age", "IP", "Node", "Nominated Node", "Readiness Gates"} {
		columns = append(columns, metav1.TableColumnDefinition{Name: name, Type: "string", Priority: int32(i / 4)})
	}
	return columns
}

// AppendTable appends pods as a Table with whole objects. Only the first event of a watch has columns.
func AppendTable(dst []byte, meta metav1.ListMeta, columns []metav1.TableColumnDefinition, pods ...Pod) []byte {
	dst = fmt.Appendf(dst, `{"kind":"Table","apiVersion":"meta.k8s.io/v1","metadata":%s,"columnDefinitions":%s,"rows":[`,
		marshal(meta), marshal(columns))
	for i, pod := range pods {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = append(pod.AppendCells(append(dst, `{"cells":`...)), `,"object":{"kind":"Pod","apiVersion":"v1"`...)
		brace := len(dst)
		dst = append(pod.AppendJSON(dst), '}')
		dst[brace] = ','
	}
	return append(dst, "]}"...)
}

// AppendMetadataTable appends pods as a Table with only their metadata, which is what kubectl asks for.
func AppendMetadataTable(dst []byte, meta metav1.ListMeta, pods ...Pod) []byte {
	dst = bytes.TrimSuffix(AppendTable(dst, meta, Columns()), []byte("]}"))
	for i, pod := range pods {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = append(pod.AppendCells(append(dst, `{"cells":`...)), `,"object":{"kind":"PartialObjectMetadata","apiVersion":"meta.k8s.io/v1"`...)
		brace := len(dst)
		dst = pod.AppendJSON(dst)
		dst = append(dst[:brace+bytes.Index(dst[brace:], []byte(`,"spec":`))], "}}"...)
		dst[brace] = ','
	}
	return append(dst, "]}"...)
}

// marshal is for values of this package's own making, which always encode.
func marshal(value any) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return data
}
