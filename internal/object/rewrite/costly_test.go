package rewrite

import (
	"bytes"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"k8s.io/apimachinery/pkg/runtime"
)

func TestAProtobufBodyThatIsCostlyToDecodeIsRefused(t *testing.T) {
	field := func(number protowire.Number, value []byte) []byte {
		return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), value)
	}
	const spec, containers, overhead = 2, 2, 32
	for cause, podSpec := range map[string][]byte{
		"once decoded":      bytes.Repeat(field(containers, nil), 1_000_000),
		"is not a quantity": field(overhead, append(field(1, []byte("cpu")), field(2, field(1, []byte("1e-999999999")))...)),
	} {
		envelope, err := (&runtime.Unknown{TypeMeta: runtime.TypeMeta{APIVersion: "v1", Kind: "Pod"}, Raw: field(spec, podSpec)}).Marshal()
		if err != nil {
			t.Fatal(err)
		}
		if _, err := ParseBody(runtime.ContentTypeProtobuf, append([]byte("k8s\x00"), envelope...)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("want an error with %q, got %v", cause, err)
		}
	}
}
