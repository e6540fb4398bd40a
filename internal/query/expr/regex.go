package expr

import (
	"fmt"
	"regexp/syntax"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/interpreter"
)

const (
	// maxPatternSize is the most steps in a regular expression, with each repetition written out.
	maxPatternSize = 5000
	// maxRegexWork is the most that a pattern's size times a text's length may be.
	maxRegexWork = 10_000_000
)

func patternSize(pattern ref.Val) int {
	text, _ := pattern.(types.String)
	if len(text) > MaxLength {
		return maxPatternSize + 1
	}
	parsed, err := syntax.Parse(string(text), syntax.Perl)
	if err != nil {
		return 0 // the call says what is wrong
	}
	return steps(parsed)
}

func steps(r *syntax.Regexp) int {
	size := 1
	if r.Op == syntax.OpLiteral {
		size = len(r.Rune)
	}
	for _, sub := range r.Sub {
		size += steps(sub)
	}
	return size * max(r.Min, r.Max, 1)
}

func regexFits(function string, text ref.Val, size int) bool {
	s, _ := text.(types.String)
	work := len(s) * size
	if function == "findAll" && work <= maxRegexWork { // after each match, it may read all the rest
		work *= 1 + len(s)/10
	}
	return size <= maxPatternSize && work <= maxRegexWork
}

// guardRegex keeps a call of matches, find or findAll from starting on more than it can finish.
func guardRegex(env *cel.Env, call interpreter.InterpretableCall) (interpreter.InterpretableV2, error) {
	name, args := call.Function(), call.Args()
	pattern, constant := args[1].(interpreter.InterpretableConst)
	if !constant {
		return checkedFirst(env, call, call.OverloadID(), func(args []ref.Val) bool { return regexFits(name, args[0], patternSize(args[1])) })
	}
	size := patternSize(pattern.Value())
	if size > maxPatternSize {
		return nil, fmt.Errorf("a regular expression has %d steps with its repetitions written out, and the limit is %d", size, maxPatternSize)
	}
	// CEL goes on to replace this call by one that has the pattern compiled, and keeps only the arguments.
	text := checkedText{args[0], func(text ref.Val) bool { return regexFits(name, text, size) }}
	return interpreter.NewCall(call.ID(), name, call.OverloadID(), append([]interpreter.InterpretableV2{text}, args[1:]...),
		func(...ref.Val) ref.Val { return types.NoSuchOverloadErr() }), nil
}

type checkedText struct {
	interpreter.InterpretableV2
	fits func(ref.Val) bool
}

func (c checkedText) Exec(frame *interpreter.ExecutionFrame) ref.Val {
	text := c.InterpretableV2.Exec(frame)
	if !c.fits(text) {
		return types.WrapErr(errObjectCost)
	}
	return text
}

func (c checkedText) Eval(vars interpreter.Activation) ref.Val {
	return c.Exec(interpreter.AsFrame(vars))
}
