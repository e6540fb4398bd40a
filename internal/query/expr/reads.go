package expr

import (
	"maps"
	"slices"
	"strings"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"

	"fleetlens.io/fleetlens/internal/object/rawjson"
)

// Reads is all that an expression can look at. On two objects that agree in it, the expression has the same result, the
// same error and the same cost.
type Reads struct {
	Cluster bool
	// Object and Cells are what is read of each. Object leaves out what the two below read.
	Object, Cells rawjson.Projection
	// Images is set by images(object), and Requests has each NAME of podRequest(object, 'NAME').
	Images   bool
	Requests []string
	// IsRequest is set if the expression is one such call of podRequest, and nothing more.
	IsRequest bool
}

// places are the parts of the subject that a value may be.
type places []*rawjson.Projection

// maxPlaces bounds the places of one value. Without a bound, each nested macro could multiply them.
const maxPlaces = 8

// scope has the variables of the macros around an expression.
type scope map[string]places

func readsOf(e ast.Expr) *Reads {
	r := &Reads{}
	r.use(e, scope{})
	if call := e.AsCall(); call.FunctionName() == "podRequest" {
		r.IsRequest = call.Args()[0].AsIdent() == "object" && call.Args()[1].Kind() == ast.LiteralKind && len(r.Requests) == 1
	}
	return r
}

// use notes an expression whose value is looked at in any way.
func (r *Reads) use(e ast.Expr, s scope) { r.follow(e, s).wantWhole() }

func (all places) wantWhole() {
	for _, p := range all {
		p.WantWhole()
	}
}

// or returns the places of a value that is one of two. If they are too many it wants them whole, and so need not follow them.
func (all places) or(others places) places {
	both := slices.Concat(all, others)
	if len(both) > maxPlaces {
		both.wantWhole()
		return nil
	}
	return both
}

func (all places) each(step func(*rawjson.Projection) *rawjson.Projection) (below places) {
	for _, p := range all {
		below = append(below, step(p))
	}
	return below
}

func (all places) field(key string) places {
	return all.each(func(p *rawjson.Projection) *rawjson.Projection { return p.WantField(key) })
}

func (all places) items() places { return all.each((*rawjson.Projection).WantItems) }

// follow notes what an expression reads on the way to its value, and returns where that value is. It knows only the
// operations that step into a value or pass it on. All others use their arguments whole.
func (r *Reads) follow(e ast.Expr, s scope) places {
	switch e.Kind() {
	case ast.IdentKind:
		return r.variable(e.AsIdent(), s)
	case ast.SelectKind:
		if field := r.follow(e.AsSelect().Operand(), s).field(e.AsSelect().FieldName()); !e.AsSelect().IsTestOnly() {
			return field
		}
	case ast.CallKind:
		return r.call(e.AsCall(), s)
	case ast.ComprehensionKind:
		r.loop(e.AsComprehension(), s)
	case ast.ListKind:
		for _, item := range e.AsList().Elements() {
			r.use(item, s)
		}
	case ast.MapKind:
		for _, entry := range e.AsMap().Entries() {
			r.use(entry.AsMapEntry().Key(), s)
			r.use(entry.AsMapEntry().Value(), s)
		}
	case ast.StructKind:
		for _, field := range e.AsStruct().Fields() {
			r.use(field.AsStructField().Value(), s)
		}
	}
	return nil
}

func (r *Reads) variable(name string, s scope) places {
	if bound, isLocal := s[name]; isLocal {
		return bound
	}
	switch strings.TrimPrefix(name, ".") { // a dot reaches past a macro's variable of the same name
	case "object":
		return places{&r.Object}
	case "cells":
		return places{&r.Cells}
	case "cluster":
		r.Cluster = true
	}
	return nil
}

func (r *Reads) call(call ast.CallExpr, s scope) places {
	args := call.Args()
	if call.IsMemberFunction() {
		args = append([]ast.Expr{call.Target()}, args...)
	}
	_, isShadowed := s["object"]
	onObject := len(args) > 0 && args[0].AsIdent() == "object" && !isShadowed
	switch call.FunctionName() {
	case operators.Index, operators.OptIndex, operators.OptSelect:
		switch key := args[1].AsLiteral().(type) {
		case types.String:
			return r.follow(args[0], s).field(string(key))
		case types.Int:
			return r.follow(args[0], s).items()
		}
	case "or", "orValue":
		return r.follow(args[0], s).or(r.follow(args[1], s))
	case "hasValue":
		r.follow(args[0], s)
		return nil
	case "size":
		r.follow(args[0], s).items()
		return nil
	case "images":
		if onObject {
			r.Images = true
			return nil
		}
	case "podRequest":
		if name, isConstant := args[1].AsLiteral().(types.String); isConstant && onObject {
			r.Requests = append(r.Requests, string(name))
			return nil
		}
	}
	for _, arg := range args {
		r.use(arg, s)
	}
	return nil
}

func (r *Reads) loop(loop ast.ComprehensionExpr, s scope) {
	inside := maps.Clone(s)
	inside[loop.AccuVar()] = nil
	r.use(loop.AccuInit(), s)
	r.use(loop.Result(), inside)
	// Over an object the variables are its keys and values, and then all of the object is wanted anyway.
	if items := r.follow(loop.IterRange(), s).items(); loop.HasIterVar2() {
		inside[loop.IterVar()], inside[loop.IterVar2()] = nil, items
	} else {
		inside[loop.IterVar()] = items
	}
	r.use(loop.LoopCondition(), inside)
	r.use(loop.LoopStep(), inside)
}
