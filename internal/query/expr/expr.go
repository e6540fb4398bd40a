// Package expr evaluates a query's CEL over JSON text, of which it decodes only what an expression touches. It does
// no I/O.
package expr

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/interpreter"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apiserver/pkg/cel/environment"

	"fleetlens.io/fleetlens/internal/object/podfacts"
	"fleetlens.io/fleetlens/internal/object/rawjson"
)

// Costs are in CEL's units: about one for each field read or comparison.
const (
	// MaxLength is the most characters in an expression.
	MaxLength = 4096
	// MaxCost is the most that one expression may cost on one object.
	MaxCost = 100_000
)

// ErrTooCostly ends a query. Any other failure of an expression concerns one object.
var ErrTooCostly = errors.New("it costs too much")

var environmentOnce = sync.OnceValues(func() (*cel.Env, error) {
	// Nothing is stored, so there is no older server to stay compatible with.
	return environment.MustBaseEnvSet(version.MajorMinor(1, 37)).NewExpressionsEnv().Extend(append(functions(),
		cel.Variable("object", cel.DynType),
		cel.Variable("cells", cel.MapType(cel.StringType, cel.DynType)),
		cel.Variable("cluster", cel.StringType),
		cel.Variable("now", cel.TimestampType),
		cel.Macros(refusedMacro("optMap"), refusedMacro("optFlatMap")),
		cel.ASTValidators(cel.ValidateComprehensionNestingLimit(4)),
	)...)
})

// Program is a compiled expression.
type Program struct {
	program cel.Program
	result  *cel.Type
	// Reads must not be changed.
	Reads *Reads
}

// Compile compiles an expression. An error that has a place starts with "LINE:COLUMN: ", and goes on to show it.
func Compile(source string) (*Program, error) {
	if length := utf8.RuneCountInString(source); length > MaxLength {
		return nil, fmt.Errorf("it has %d characters, and the limit is %d", length, MaxLength)
	}
	env, err := environmentOnce()
	if err != nil {
		return nil, err
	}
	ast, issues := env.Compile(source)
	if issues.Err() != nil {
		return nil, pointAt(source, issues.Errors()[0])
	}
	program, err := env.Program(ast, cel.CostLimit(MaxCost), cel.CostTracking(&costs{}), cel.InterruptCheckFrequency(100),
		cel.CustomDecoratorV2(guard(env)))
	if err != nil {
		return nil, err
	}
	return &Program{program, ast.OutputType(), readsOf(ast.NativeRep().Expr())}, nil
}

func pointAt(source string, problem *cel.Error) error {
	lines := strings.Split(source, "\n")
	line, column := min(max(problem.Location.Line(), 1), len(lines)), max(problem.Location.Column(), 0)
	return fmt.Errorf("%d:%d: %s\n | %s\n | %s^", line, column+1, strings.TrimSuffix(problem.Message, " (in container '')"),
		lines[line-1], strings.Repeat(" ", column))
}

// MayBeBool reports whether the result can be true or false.
func (p *Program) MayBeBool() bool { return p.result.IsAssignableType(cel.BoolType) }

// Subject is an object to evaluate on. Each part is asked for only if an expression uses it.
type Subject interface {
	Cluster() string
	// JSON returns the object, or at least what the program's Reads want of it and the facts do not have.
	JSON() string
	Facts() *podfacts.Facts
	// Cells yields each cell's name and JSON.
	Cells() iter.Seq2[string, string]
}

// Evaluator evaluates one query's expressions. It is not safe for concurrent use.
type Evaluator struct {
	vars variables
}

// NewEvaluator returns an evaluator for a query that was asked at now.
func NewEvaluator(now time.Time) *Evaluator {
	return &Evaluator{variables{now: types.Timestamp{Time: now.UTC()}}}
}

func (e *Evaluator) eval(ctx context.Context, p *Program, subject Subject) (_ ref.Val, cost int, _ error) {
	e.vars = variables{subject: subject, now: e.vars.now}
	result, details, err := p.program.ContextEval(ctx, &e.vars)
	if cancelled, ok := errors.AsType[interpreter.EvalCancelledError](err); ok && cancelled.Cause == interpreter.CostLimitExceeded {
		return nil, 0, errObjectCost
	}
	if actual := details.ActualCost(); actual != nil {
		cost = int(*actual)
	}
	return result, cost, err
}

var errObjectCost = fmt.Errorf("%w: an expression may cost %d on one object", ErrTooCostly, MaxCost)

// Bool evaluates a condition. One that fails has a cost too.
func (e *Evaluator) Bool(ctx context.Context, p *Program, subject Subject) (holds bool, cost int, _ error) {
	result, cost, err := e.eval(ctx, p, subject)
	if err != nil {
		return false, cost, err
	}
	if _, ok := result.(types.Bool); !ok {
		return false, cost, fmt.Errorf("the result is a %s, not true or false", result.Type().TypeName())
	}
	return result == types.True, cost, nil
}

// JSON evaluates an expression to JSON text, which shares no memory with the subject.
func (e *Evaluator) JSON(ctx context.Context, p *Program, subject Subject) (_ string, cost int, _ error) {
	result, cost, err := e.eval(ctx, p, subject)
	if err != nil {
		return "", cost, err
	}
	text, err := appendJSON(nil, result)
	if cost += ResultCost(rawjson.View(text)); err != nil {
		return "", cost, err
	}
	return string(text), cost, nil
}

// ResultCost is the part of JSON's cost that is for the length of its result.
func ResultCost(json string) int { return len(json) / bytesPerCost }

type variables struct {
	subject            Subject
	object, cells, now ref.Val
}

func (*variables) Parent() interpreter.Activation { return nil }

func (v *variables) ResolveName(name string) (any, bool) {
	switch name {
	case "object":
		if v.object == nil {
			v.object = &object{text: v.subject.JSON(), sized: true, facts: v.subject.Facts()}
		}
		return v.object, true
	case "cells":
		if v.cells == nil {
			cells := &object{fields: make([]field, 0, 10)}
			for name, text := range v.subject.Cells() {
				cells.fields = append(cells.fields, field{key: name, text: text})
			}
			v.cells = cells
		}
		return v.cells, true
	case "cluster":
		return types.String(v.subject.Cluster()), true
	case "now":
		return v.now, true
	}
	return nil, false
}
