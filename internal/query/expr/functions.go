package expr

import (
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	apiservercel "k8s.io/apiserver/pkg/cel"

	"fleetlens.io/fleetlens/internal/object/podfacts"
	"fleetlens.io/fleetlens/internal/object/quantity"
	"fleetlens.io/fleetlens/internal/query/image"
)

const (
	bytesPerCost   = 10
	maxStringBytes = MaxCost * bytesPerCost
)

// functions adds podRequest and images. It also replaces the functions that can take gigabytes or minutes in one call, because
// CEL charges for a call only once it has returned.
func functions() []cel.EnvOption {
	text, texts := cel.StringType, cel.ListType(cel.StringType)
	return []cel.EnvOption{
		cel.Function("podRequest", cel.Overload("pod_request", []*cel.Type{cel.DynType, text}, apiservercel.QuantityType, cel.BinaryBinding(podRequest))),
		cel.Function("images", cel.Overload("images", []*cel.Type{cel.DynType}, texts, cel.UnaryBinding(images))),
		cel.Function("replace",
			cel.MemberOverload("string_replace_string_string", []*cel.Type{text, text, text}, text, cel.FunctionBinding(replace)),
			cel.MemberOverload("string_replace_string_string_int", []*cel.Type{text, text, text, cel.IntType}, text, cel.FunctionBinding(replace))),
		cel.Function("join",
			cel.MemberOverload("list_join", []*cel.Type{texts}, text, cel.UnaryBinding(func(list ref.Val) ref.Val { return join(list, types.String("")) })),
			cel.MemberOverload("list_join_string", []*cel.Type{texts, text}, text, cel.BinaryBinding(join))),
		cel.Function("quantity", cel.Overload("string_to_quantity", []*cel.Type{text}, apiservercel.QuantityType, cel.UnaryBinding(toQuantity))),
		cel.Function("isQuantity", cel.Overload("is_quantity_string", []*cel.Type{text}, cel.BoolType,
			cel.UnaryBinding(func(value ref.Val) ref.Val { return types.Bool(!types.IsError(toQuantity(value))) }))),
	}
}

func replace(args ...ref.Val) ref.Val {
	text, old, with := string(args[0].(types.String)), string(args[1].(types.String)), string(args[2].(types.String))
	count := strings.Count(text, old)
	if len(args) == 4 && args[3].(types.Int) >= 0 {
		count = min(count, int(args[3].(types.Int)))
	}
	if len(text)+count*(len(with)-len(old)) > maxStringBytes {
		return types.WrapErr(errObjectCost)
	}
	return types.String(strings.Replace(text, old, with, count))
}

func join(list, separator ref.Val) ref.Val {
	var parts []string
	between, size := string(separator.(types.String)), 0
	for items := list.(traits.Lister).Iterator(); items.HasNext() == types.True; {
		part, ok := items.Next().(types.String)
		if !ok {
			return types.NewErr("join takes a list of strings")
		}
		if size += len(part) + len(between); size > maxStringBytes {
			return types.WrapErr(errObjectCost)
		}
		parts = append(parts, string(part))
	}
	return types.String(strings.Join(parts, between))
}

func toQuantity(value ref.Val) ref.Val {
	q, ok := quantity.Parse(string(value.(types.String)))
	if !ok {
		return types.NewErr("%.40q is not a quantity", value)
	}
	return apiservercel.Quantity{Quantity: &q}
}

// images returns the images of a pod or a workload, each in its shortest spelling.
func images(value ref.Val) ref.Val {
	o, is := value.(*object)
	if !is {
		return types.NewErr("images takes an object")
	}
	text := o.text
	if o.facts != nil && o.facts.Known() {
		text = o.facts.Containers.Outline
	}
	return types.NewStringList(types.DefaultTypeAdapter, image.Shortest(text))
}

// podRequest returns what the scheduler sets aside for a pod, or a pod template, of one resource.
func podRequest(value, resourceName ref.Val) ref.Val {
	name := corev1.ResourceName(resourceName.(types.String))
	if o, is := value.(*object); is {
		if o.facts != nil && o.facts.Requests.Of(string(name)) != nil {
			return apiservercel.Quantity{Quantity: new(o.facts.Requests.Of(string(name)).DeepCopy())}
		}
		if requests := podfacts.Request(o.text, name); requests != nil {
			return apiservercel.Quantity{Quantity: requests.Name(name, resource.DecimalSI)}
		}
	}
	return types.NewErr("podRequest takes a pod or a pod template")
}
