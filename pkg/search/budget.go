package search

import (
	"k8s.io/apimachinery/pkg/util/validation/field"

	"fleetlens.io/fleetlens/internal/query/expr"
)

// These are in the units of expr.MaxCost.
const (
	// baseBudget is what any query may cost.
	baseBudget = 2_000_000
	// objectBudget is how much more it may cost for each object that it has looked at.
	objectBudget = 500
)

// budget is what a run may still spend.
type budget struct {
	// lowest is the least that balance has been.
	opening, balance, lowest int64
}

func newBudget(opening int64) budget { return budget{opening, opening, opening} }

// spend ends the run if it cannot pay for what a field of the spec has done.
func (r *run) spend(specField string, cost int) {
	b := &r.budget
	b.balance -= int64(cost)
	if b.lowest = min(b.lowest, b.balance); b.balance < 0 && r.err == nil {
		r.err = invalid(field.NewPath(specField), "%v: a query may cost %d, and %d more for each object", expr.ErrTooCostly, baseBudget, objectBudget)
	}
}

// holdsFrom reports whether a budget has paid for everything, and would have if it had opened with another amount.
func (b budget) holdsFrom(opening int64) bool {
	return b.lowest >= 0 && b.lowest-b.opening+opening >= 0
}
