package rewrite

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"sync"

	"google.golang.org/protobuf/encoding/protowire"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientscheme "k8s.io/client-go/kubernetes/scheme"

	"fleetlens.io/fleetlens/internal/object/quantity"
)

var builtInKinds = sync.OnceValue(func() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(clientscheme.AddToScheme(scheme))
	utilruntime.Must(apiextensionsv1.AddToScheme(scheme))
	return scheme
})

func protobufToJSON(data []byte) ([]byte, error) {
	scheme := builtInKinds()
	var envelope runtime.Unknown
	if _, _, err := protobuf.NewSerializer(scheme, scheme).Decode(data, nil, &envelope); err != nil {
		return nil, apierrors.NewBadRequest("the body is not valid protobuf: " + err.Error())
	}
	kind := envelope.GroupVersionKind()
	object, err := scheme.New(kind)
	if kind.Kind == deleteOptions { // clients send these in the version of whatever they delete
		object, err = &metav1.DeleteOptions{}, nil
	}
	message, ok := object.(interface{ Unmarshal([]byte) error })
	if err != nil || !ok {
		return nil, unsupported("%s of %s cannot be read as protobuf: send it as JSON", kind.Kind, kind.GroupVersion())
	}
	if err := new(inspection).check(envelope.Raw, reflect.TypeOf(object), 0); err != nil {
		return nil, err
	}
	if err := message.Unmarshal(envelope.Raw); err != nil {
		return nil, apierrors.NewBadRequest("the body is not valid protobuf: " + err.Error())
	}
	object.GetObjectKind().SetGroupVersionKind(kind)
	if data, err = json.Marshal(object); err != nil {
		return nil, apierrors.NewBadRequest("the body is not a valid " + kind.Kind + ": " + err.Error())
	}
	return data, nil
}

const (
	// maxMessageDepth is reached only by a CRD's schema, the one recursive message.
	maxMessageDepth = 200
	// maxDecodedBytes bounds the structs that a body becomes. Two bytes can stand for an empty one of any size.
	maxDecodedBytes = 32 << 20
)

// inspection walks a message before it is decoded, which happens before any member has authorized the caller.
type inspection struct {
	decodedBytes uintptr
}

// check refuses a message that would be costly to decode, or one with a field from a newer Kubernetes than this
// server knows, which decoding would lose without a word. Clients send most fields even when unset, so empty ones pass.
func (in *inspection) check(data []byte, t reflect.Type, depth int) error {
	if depth > maxMessageDepth {
		return apierrors.NewBadRequest(fmt.Sprintf("the body is nested more than %d deep", maxMessageDepth))
	}
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	in.decodedBytes += t.Size()
	if in.decodedBytes > maxDecodedBytes {
		return apierrors.NewRequestEntityTooLargeError(fmt.Sprintf("the body would take more than %d MiB once decoded", maxDecodedBytes>>20))
	}
	if t == reflect.TypeFor[resource.Quantity]() {
		return checkQuantity(data)
	}
	known := messageFields(t)
	for len(known) > 0 && len(data) > 0 {
		number, wireType, size := protowire.ConsumeField(data)
		if size < 0 {
			return apierrors.NewBadRequest("the body is not valid protobuf: " + protowire.ParseError(size).Error())
		}
		_, _, tagSize := protowire.ConsumeTag(data)
		value := data[tagSize:size]
		data = data[size:]
		switch field := known[number]; {
		case field == nil && string(value) != "\x00":
			return unsupported("field %d of %s is newer than this server, and would be lost: send the object as JSON", number, t.Name())
		case field != nil && wireType == protowire.BytesType:
			nested, _ := protowire.ConsumeBytes(value)
			if err := in.check(nested, field, depth+1); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkQuantity refuses a quantity that takes minutes to read, such as 1e-999999999.
func checkQuantity(data []byte) error {
	_, _, tagSize := protowire.ConsumeTag(data)
	text, size := protowire.ConsumeString(data[max(tagSize, 0):])
	if _, ok := quantity.Parse(text); len(data) > 0 && (!ok || tagSize+size != len(data)) {
		return apierrors.NewBadRequest(fmt.Sprintf("%.48q is not a quantity of at most 40 characters, with an exponent below 100", text))
	}
	return nil
}

var messageTypes sync.Map // reflect.Type to the result of messageFields

// messageFields returns a struct's fields by number. It has none if the type has an encoding of its own.
func messageFields(t reflect.Type) map[protowire.Number]reflect.Type {
	if t.Kind() == reflect.Map { // each entry is a message
		return map[protowire.Number]reflect.Type{1: t.Key(), 2: t.Elem()}
	}
	if t.Kind() != reflect.Struct {
		return nil
	}
	if known, ok := messageTypes.Load(t); ok {
		return known.(map[protowire.Number]reflect.Type)
	}
	fields := map[protowire.Number]reflect.Type{}
	for field := range t.Fields() {
		if tag := strings.Split(field.Tag.Get("protobuf"), ","); len(tag) > 1 {
			if number, err := strconv.ParseInt(tag[1], 10, 32); err == nil {
				fields[protowire.Number(number)] = field.Type
			}
		}
	}
	messageTypes.Store(t, fields)
	return fields
}
