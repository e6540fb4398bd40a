package expr

import (
	"fmt"
	"slices"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/interpreter"
	"k8s.io/apiserver/pkg/cel/library"
)

// CEL charges for a call once it has returned, and by the length of a list, whatever its items hold. Here, whatever
// puts a value into a list or a map pays its weight. So no value outweighs the budget and the object together, however
// much of it is shared, and one pass over it is safe. A call that takes more than one pass is priced before it runs.

const (
	bytesPerWeight = 100
	// literal stands for a list or a map that is written out.
	literal = "@literal"
)

// weight is the size of values with all that they hold. It stops counting soon after MaxCost.
func weight(values ...ref.Val) (total uint64) {
	var add func(ref.Val)
	add = func(value ref.Val) {
		total++
		switch v := value.(type) {
		case types.String:
			total += uint64(len(v) / bytesPerWeight)
		case types.Bytes:
			total += uint64(len(v) / bytesPerWeight)
		case *object:
			total += uint64(len(v.whole()) / bytesPerWeight)
		case *types.Optional:
			if v.HasValue() {
				add(v.GetValue())
			}
		case traits.Iterable:
			for items := v.Iterator(); total <= MaxCost && items.HasNext() == types.True; {
				item := items.Next()
				add(item)
				if m, ok := v.(traits.Mapper); ok {
					add(m.Get(item))
				}
			}
		}
	}
	for _, value := range values {
		add(value)
	}
	return total
}

func length(value ref.Val) uint64 {
	if list, ok := value.(traits.Lister); ok {
		return uint64(list.Size().(types.Int))
	}
	return 0
}

// priceOf returns how a function is priced by its arguments, or nil if that can wait until it has returned.
func priceOf(function string) func(args []ref.Val) uint64 {
	switch function {
	case "distinct":
		return func(args []ref.Val) uint64 { return 1 + length(args[0])*weight(args[0]) }
	case "sets.contains", "sets.equivalent", "sets.intersects":
		return func(args []ref.Val) uint64 {
			return (1+length(args[0]))*weight(args[1]) + (1+length(args[1]))*weight(args[0])
		}
	case "indexOf", "lastIndexOf":
		return func(args []ref.Val) uint64 {
			text, _ := args[0].(types.String)
			part, _ := args[1].(types.String)
			return weight(args...) + uint64(len(text)*len(part)/bytesPerWeight)
		}
	case "flatten", "slice", "reverse":
		return func(args []ref.Val) uint64 { return weight(args[0]) }
	}
	return nil
}

// literalCall has a list or a map charged as a call is.
type literalCall struct {
	interpreter.InterpretableV2
	items []interpreter.InterpretableV2
}

func (literalCall) Function() string                      { return literal }
func (literalCall) OverloadID() string                    { return "" }
func (c literalCall) Args() []interpreter.InterpretableV2 { return c.items }

// guard rewrites the steps of a program that CEL would charge too little for, or too late.
func guard(env *cel.Env) interpreter.InterpretableDecoratorV2 {
	varies := func(step interpreter.InterpretableV2) bool {
		_, constant := step.(interpreter.InterpretableConst)
		return !constant
	}
	return func(step interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
		switch s := step.(type) {
		case interpreter.InterpretableConstructor:
			if slices.ContainsFunc(s.InitVals(), varies) {
				return literalCall{s, s.InitVals()}, nil
			}
		case interpreter.InterpretableCall:
			switch s.Function() {
			case "format": // a precision can ask for any length
				return nil, fmt.Errorf("format %s: use + and string()", unbounded)
			case "matches", "find", "findAll":
				return guardRegex(env, s)
			}
			if price := priceOf(s.Function()); price != nil {
				// Without an overload's name, the library's own price does not take the place of this one.
				return checkedFirst(env, s, "", func(args []ref.Val) bool { return price(args) <= MaxCost })
			}
		}
		return step, nil
	}
}

// checkedFirst returns a call that runs only on arguments that fit.
func checkedFirst(env *cel.Env, call interpreter.InterpretableCall, overload string, fits func([]ref.Val) bool) (interpreter.InterpretableV2, error) {
	name := call.Function()
	bindings, err := env.Functions()[name].Bindings()
	if err != nil {
		return nil, err
	}
	for _, b := range bindings {
		if b.Operator != name { // the one of the function's own name serves all its overloads
			continue
		}
		return interpreter.NewCall(call.ID(), name, overload, call.Args(), func(args ...ref.Val) ref.Val {
			switch {
			case !fits(args):
				return types.WrapErr(errObjectCost)
			case !args[0].Type().HasTrait(b.OperandTrait):
				return types.NoSuchOverloadErr()
			case len(args) == 1 && b.Unary != nil:
				return b.Unary(args[0])
			case len(args) == 2 && b.Binary != nil:
				return b.Binary(args[0], args[1])
			}
			return b.Function(args...)
		}), nil
	}
	return nil, fmt.Errorf("%s has no implementation", name)
}

const unbounded = "is not available, because its cost has no bound"

// refusedMacro replaces a macro that copies its target, so that a chain of them doubles with each link as it is parsed.
func refusedMacro(name string) cel.Macro {
	return cel.ReceiverMacro(name, 2, func(factory cel.MacroExprFactory, target ast.Expr, _ []ast.Expr) (ast.Expr, *cel.Error) {
		return nil, factory.NewError(target.ID(), name+" "+unbounded+": use a.?b, orValue() or hasValue()")
	})
}

// costs are Kubernetes' own, but by weight for what builds or passes over lists and maps.
type costs struct {
	library.CostEstimator
}

func (c *costs) CallCost(function, overload string, args []ref.Val, result ref.Val) *uint64 {
	if price := priceOf(function); price != nil {
		return new(price(args))
	}
	switch function {
	case literal:
		return new(10 + weight(args...))
	case "cel.@mapInsert":
		return new(weight(args[1:]...))
	case operators.Add:
		switch sum := result.(type) {
		case traits.Lister: // the left side may be all that a macro has gathered, which is paid for
			return new(weight(args[1]))
		case types.String:
			return new(1 + uint64(len(sum)/bytesPerCost))
		case types.Bytes:
			return new(1 + uint64(len(sum)/bytesPerCost))
		}
	case operators.In:
		if args[1].Type() == types.ListType {
			return new(weight(args...))
		}
	case operators.Equals, operators.NotEquals:
		switch args[0].(type) {
		case traits.Iterable, *types.Optional:
			return new(weight(args...))
		}
	case "includes", "isSorted", "min", "max", "sum", "sort", "@sortByAssociatedKeys", "optional.unwrap", "unwrapOpt":
		return new(weight(append([]ref.Val{result}, args...)...))
	case "podRequest", "images":
		return new(uint64(50))
	}
	return c.CostEstimator.CallCost(function, overload, args, result)
}
