package search

import (
	"context"
	"errors"
	"fmt"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"fleetlens.io/fleetlens/internal/object/rawjson"
	"fleetlens.io/fleetlens/internal/query/expr"
)

// maxMemoBytes is about what one goroutine of one query remembers before it starts afresh.
const maxMemoBytes = 16 << 20

// maxRememberedRequests is how many distinct requests are worth remembering. Later ones are read from the facts.
const maxRememberedRequests = 256

// value is what an expression has come to.
type value struct {
	// holds is the result of where, and json that of a column.
	holds bool
	json  string
	cost  int
	// failure says why there is no result for this object, and fatal why the query must end.
	failure string
	fatal   error

	// The rest is made of json when it is first needed.
	asSum                       sum
	asRank                      rank
	asItems                     []string
	hasSum, isSummable, hasRank bool
}

// sum returns what the value adds to a sum, which is nothing if it cannot be summed.
func (v *value) sum() (_ *sum, isSummable bool) {
	if !v.hasSum {
		if v.hasSum, v.isSummable = true, v.asSum.read(gjson.Parse(v.json)); !v.isSummable {
			v.asSum = sum{}
		}
	}
	return &v.asSum, v.isSummable
}

func (v *value) rank() rank {
	if !v.hasRank {
		v.hasRank, v.asRank = true, rankOf(gjson.Parse(v.json), false)
	}
	return v.asRank
}

func (v *value) items() []string {
	if v.asItems == nil {
		v.asItems = distinctItems(v.json)
	}
	return v.asItems
}

// memo evaluates a plan's expressions, each only once for all objects that agree in what it reads. It belongs to one
// goroutine of one query, so it never holds anything of an object that the caller may not see.
type memo struct {
	plan      *plan
	evaluator *expr.Evaluator
	// known has the values of each column, and then of where, by the signature of their inputs.
	known []map[string]*value
	// firstRequests has a value of each column that is nothing but a pod's request.
	firstRequests []*value
	bytes         int
	reader        reader
}

func newMemo(p *plan) *memo {
	return &memo{plan: p, evaluator: expr.NewEvaluator(p.page.Now), known: make([]map[string]*value, len(p.columns)+1), firstRequests: make([]*value, len(p.columns)+1)}
}

func (m *memo) condition(ctx context.Context, s *subject) *value {
	return m.get(ctx, m.plan.where, len(m.plan.columns), s)
}

func (m *memo) column(ctx context.Context, column int, s *subject) *value {
	return m.get(ctx, m.plan.columns[column], column, s)
}

func (m *memo) get(ctx context.Context, e *expression, place int, s *subject) *value {
	signature, isSigned := m.reader.sign(e.inputs, s)
	if !isSigned {
		return m.evaluate(ctx, e)
	}
	if v := m.known[place][string(signature)]; v != nil {
		return v
	}
	if like := m.firstRequests[place]; like != nil && len(m.known[place]) >= maxRememberedRequests {
		return m.reader.requestLike(like)
	}
	v := m.evaluate(ctx, e)
	if e.Reads.IsRequest && v.failure == "" && v.fatal == nil {
		m.firstRequests[place] = v
	}
	const overhead = 256
	if m.bytes += overhead + len(signature) + len(v.json); m.bytes > maxMemoBytes {
		clear(m.known)
		m.bytes = 0
	}
	if m.known[place] == nil {
		m.known[place] = map[string]*value{}
	}
	m.known[place][string(signature)] = v
	return v
}

// evaluate evaluates an expression on the object that the reader has just signed.
func (m *memo) evaluate(ctx context.Context, e *expression) *value {
	v, err := &value{}, error(nil)
	if e == m.plan.where {
		v.holds, v.cost, err = m.evaluator.Bool(ctx, e.Program, &m.reader)
	} else {
		v.json, v.cost, err = m.evaluator.JSON(ctx, e.Program, &m.reader)
	}
	switch {
	case err == nil:
		return v
	case ctx.Err() != nil:
		v.fatal = ctx.Err()
	case errors.Is(err, expr.ErrTooCostly):
		v.fatal = invalid(field.NewPath(e.field), "%v", err)
	default:
		v.failure = fmt.Sprintf("%.200s", err)
	}
	v.json = "null"
	return v
}

// requestLike returns the value of an expression that is nothing but a request, given its value for another pod. It is
// what evaluating gives, at a tenth of the time, for a fleet whose requests all differ.
func (r *reader) requestLike(other *value) *value {
	json := rawjson.Quote(r.Facts().Requests.Of(r.inputs.Requests[0]).String())
	return &value{json: json, cost: other.cost - expr.ResultCost(other.json) + expr.ResultCost(json)}
}
