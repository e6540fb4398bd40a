package rewrite

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/apitesting/fuzzer"
	"k8s.io/apimachinery/pkg/api/meta"
	metafuzzer "k8s.io/apimachinery/pkg/apis/meta/fuzzer"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/randfill"
)

var podKind = schema.GroupVersionKind{Version: "v1", Kind: "Pod"}

func envelope(t testing.TB, kind schema.GroupVersionKind, message []byte) []byte {
	t.Helper()
	unknown := runtime.Unknown{TypeMeta: runtime.TypeMeta{APIVersion: kind.GroupVersion().String(), Kind: kind.Kind}, Raw: message}
	data, err := unknown.Marshal()
	if err != nil {
		t.Fatal(err)
	}
	return append([]byte("k8s\x00"), data...)
}

// nested wraps a message in fields of these numbers, the outermost first.
func nested(message []byte, numbers ...protowire.Number) []byte {
	for _, number := range slices.Backward(numbers) {
		message = protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), message)
	}
	return message
}

func TestEveryBuiltInKindSurvivesProtobuf(t *testing.T) {
	scheme := builtInKinds()
	codec, tested := protobuf.NewSerializer(scheme, scheme), 0
	filler := fuzzer.FuzzerFor(metafuzzer.Funcs, rand.NewSource(1), serializer.NewCodecFactory(scheme)).NilChance(0).NumElements(1, 1).MaxDepth(24).Funcs(
		func(v *intstr.IntOrString, c randfill.Continue) { *v = intstr.FromInt32(c.Int31()) },
		func(v *runtime.RawExtension, _ randfill.Continue) { v.Raw = []byte(`{"a":1}`) },
		func(v *metav1.FieldsV1, _ randfill.Continue) { _ = v.UnmarshalJSON([]byte(`{"f:a":{}}`)) },
		func(v *apiextensionsv1.JSONSchemaProps, c randfill.Continue) {
			leaf := apiextensionsv1.JSONSchemaProps{Type: c.String(0), Default: &apiextensionsv1.JSON{Raw: []byte("1")}}
			v.Properties, v.Items = map[string]apiextensionsv1.JSONSchemaProps{"a": leaf}, &apiextensionsv1.JSONSchemaPropsOrArray{Schema: &leaf}
			c.Fill(&v.XValidations)
		},
	)
	for _, kind := range slices.SortedFunc(maps.Keys(scheme.AllKnownTypes()), func(a, b schema.GroupVersionKind) int { return strings.Compare(a.String(), b.String()) }) {
		object, _ := scheme.New(kind)
		if _, err := meta.Accessor(object); err != nil && kind.Kind != deleteOptions {
			continue // lists, and options that travel in the query
		}
		tested++
		filler.Fill(object)
		object.GetObjectKind().SetGroupVersionKind(kind)
		var wire bytes.Buffer
		want, err := json.Marshal(object)
		if err != nil || codec.Encode(object, &wire) != nil {
			t.Fatalf("%s cannot be encoded: %v", kind, err)
		}
		if body, err := ParseBody(asProtobuf, wire.Bytes()); err != nil {
			t.Errorf("%s: %v", kind, err)
		} else if body.JSON != string(want) || body.ContentType != asJSON {
			t.Errorf("%s: want %s\n got %s", kind, want, body.JSON)
		}
	}
	if tested < 100 {
		t.Errorf("only %d kinds were tested", tested)
	}
}

func TestProtobufThatWouldLoseAFieldIsRefused(t *testing.T) {
	crd := apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition")
	// spec.versions.schema.openAPIV3Schema, and the value of an entry in a schema's properties.
	toSchema, toProperty := []protowire.Number{2, 7, 4, 1}, []protowire.Number{29, 2}
	for _, test := range []struct {
		name    string
		kind    schema.GroupVersionKind
		message []byte
		want    string
	}{
		{"an empty field of a newer Kubernetes", podKind, nested(nil, 2, 999), "<nil>"},
		{"a field of a newer Kubernetes", podKind, nested([]byte("x"), 2, 999), "field 999 of PodSpec"},
		{"the same in a map", crd, nested(nested(nested([]byte("x"), 999), toProperty...), toSchema...), "field 999 of JSONSchemaProps"},
		{"endless nesting", crd, nested(nested(nil, slices.Repeat(toProperty, 1000)...), toSchema...), "nested more than"},
		{"a message cut short", podKind, nested([]byte("web"), 1, 1)[:4], "not valid protobuf"},
		{"an unknown kind", schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Widget"}, nil, "send it as JSON"},
	} {
		if _, err := ParseBody(asProtobuf, envelope(t, test.kind, test.message)); !strings.Contains(fmt.Sprint(err), test.want) {
			t.Errorf("%s: want %q, got %v", test.name, test.want, err)
		}
	}
}
