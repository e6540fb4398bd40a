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
)

// Costs are in CEL's units: about one for each field read or comparison.
const (
	// MaxLength is the most characters in an expression.
	MaxLength = 4096
	// MaxCost is the most that one expression may cost on one object.
	MaxCost = 100_000
	// BaseBudget is what any query may cost.
	BaseBudget = 2_000_000
	// ObjectBudget is how much more it may cost for each object that it looks at.
	ObjectBudget = 500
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
	return &Program{program, ast.OutputType()}, nil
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
	JSON() string
	// Cells yields each cell's name and JSON.
	Cells() iter.Seq2[string, string]
}

// Evaluator evaluates one query's expressions within its budget. It is not safe for concurrent use.
type Evaluator struct {
	budget int64
	vars   variables
}

// NewEvaluator returns an evaluator for a query that was asked at now.
func NewEvaluator(now time.Time) *Evaluator {
	return &Evaluator{budget: BaseBudget, vars: variables{now: types.Timestamp{Time: now.UTC()}}}
}

// Turn makes an object the subject of the evaluations that follow.
func (e *Evaluator) Turn(subject Subject) {
	e.budget += ObjectBudget
	e.vars = variables{subject: subject, now: e.vars.now}
}

// Spend takes work that is done with a result out of the budget.
func (e *Evaluator) Spend(cost int) error {
	e.budget -= int64(cost)
	if e.budget < 0 {
		return fmt.Errorf("%w: a query may cost %d, and %d more for each object", ErrTooCostly, BaseBudget, ObjectBudget)
	}
	return nil
}

func (e *Evaluator) eval(ctx context.Context, p *Program) (ref.Val, error) {
	result, details, err := p.program.ContextEval(ctx, &e.vars)
	if cancelled, ok := errors.AsType[interpreter.EvalCancelledError](err); ok && cancelled.Cause == interpreter.CostLimitExceeded {
		return nil, errObjectCost
	}
	if cost := details.ActualCost(); cost != nil {
		if err := e.Spend(int(*cost)); err != nil {
			return nil, err
		}
	}
	return result, err
}

var errObjectCost = fmt.Errorf("%w: an expression may cost %d on one object", ErrTooCostly, MaxCost)

// Bool evaluates a condition.
func (e *Evaluator) Bool(ctx context.Context, p *Program) (bool, error) {
	result, err := e.eval(ctx, p)
	if err != nil {
		return false, err
	}
	if _, ok := result.(types.Bool); !ok {
		return false, fmt.Errorf("the result is a %s, not true or false", result.Type().TypeName())
	}
	return result == types.True, nil
}

// JSON evaluates an expression to JSON text, which shares no memory with the subject.
func (e *Evaluator) JSON(ctx context.Context, p *Program) (string, error) {
	result, err := e.eval(ctx, p)
	if err != nil {
		return "", err
	}
	text, err := appendJSON(nil, result)
	if overspent := e.Spend(len(text) / bytesPerCost); overspent != nil {
		return "", overspent
	}
	if err != nil {
		return "", err
	}
	return string(text), nil
}

type variables struct {
	subject            Subject
	object, cells, now ref.Val
}

func (*variables) Parent() interpreter.Activation { return nil }

func (v *variables) ResolveName(name string) (any, bool) {
	switch name {
	case "object":
		if v.object == nil {
			v.object = &object{text: v.subject.JSON(), sized: true}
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
