package behind

import (
	"slices"

	"github.com/pingcap/tidb/pkg/parser/opcode"
	"github.com/shopspring/decimal"

	"github.com/hotrow/hotrow/internal/server/schema"
	"github.com/hotrow/hotrow/internal/sql/value"
	"github.com/hotrow/hotrow/rewrite"
)

const maxEarlyValue = 1e18 // so that sums of a few such values fit an int64

// earlyPlan is what the early updates of one rewrite.Plan have in common.
type earlyPlan struct {
	whyNot            string
	counters          []counter
	guardValues       []*rewrite.Operand
	tests, adds, sets rewrite.ColumnSet
}

// counter is an assignment column = column ± amount.
type counter struct {
	column  *schema.Column
	amount  *rewrite.Expression
	sign    int64
	allowed valueRange // by the column's type and constraints
}

// valueRange is of a counter's values, at its scale.
type valueRange struct{ low, high int64 }

func (r *valueRange) move(low, high int64) { r.low, r.high = r.low+low, r.high+high }

var earlyPlans = rewrite.Derivation[*earlyPlan]{Derive: func(plan *rewrite.Plan, _ *rewrite.Tree) *earlyPlan {
	p := &earlyPlan{}
	p.whyNot = p.derive(plan)
	return p
}}

func (p *earlyPlan) derive(plan *rewrite.Plan) (whyNot string) {
	if !hasIdentity(plan.Table()) {
		return "the table's first unique key may be NULL, or holds a TIMESTAMP or an ENUM"
	}
	clauses := plan.Clauses()
	for _, sum := range clauses.Counters {
		k := newCounter(sum.Column, sum.Sum)
		for _, check := range clauses.Checks {
			isBound := k.narrow(check, check.Constants)
			if !isBound {
				return "a CHECK constraint on a column that it writes is more than a constant bound"
			}
		}
		if k.amount == nil || k.amount.Left != nil {
			return unsureAmount
		}
		p.counters = append(p.counters, k)
		p.adds.Add(k.column)
	}
	for _, column := range clauses.Stamps {
		p.sets.Add(column)
	}
	for _, stored := range clauses.Overwrites {
		if column := stored.Column; !column.IsExactNumber() && !column.IsTemporal() && column.Class != schema.Text {
			return unsureStore
		}
		p.sets.Add(stored.Column)
	}
	for _, probe := range clauses.Probes {
		p.tests.Add(probe.Column)
	}
	p.addGuards(clauses.Guards)
	tested := p.tests.Columns(plan.Table())
	isTestedCounter := func(c *schema.Column) bool { return plan.IsRuled(c) && slices.Contains(tested, c) }
	switch {
	case p.tests&(p.adds|p.sets) != 0 || slices.ContainsFunc(clauses.Reads, isTestedCounter):
		return "its WHERE tests a counter"
	case slices.ContainsFunc(clauses.Probes, rewrite.Probe.ReadsClock): // so a row that matched a moment ago says nothing of now
		return "its WHERE reads the clock"
	default:
		return ""
	}
}

func newCounter(column *schema.Column, sum *rewrite.Expression) counter {
	isColumn := func(e *rewrite.Expression) bool {
		if e.Kind == rewrite.CoalesceExpression && e.Right.Kind == rewrite.OperandExpression {
			e = e.Left // COALESCE does nothing to a row that is seen to hold a number
		}
		return e.Kind == rewrite.ColumnExpression
	}
	k := counter{column: column}
	k.allowed = valueRange{k.scaled(column.Min), k.scaled(column.Max)}
	switch {
	case sum.Kind == rewrite.SumExpression && isColumn(sum.Left):
		k.amount, k.sign = sum.Right, 1
	case sum.Kind == rewrite.SumExpression && isColumn(sum.Right):
		k.amount, k.sign = sum.Left, 1
	case sum.Kind == rewrite.DifferenceExpression && isColumn(sum.Left):
		k.amount, k.sign = sum.Right, -1
	}
	return k
}

// scaled is cut off at maxEarlyValue.
func (k *counter) scaled(n decimal.Decimal) int64 {
	limit := decimal.NewFromInt(maxEarlyValue)
	return decimal.Max(limit.Neg(), decimal.Min(limit, n.Shift(int32(k.column.Scale)))).IntPart()
}

// narrow takes in a CHECK of the form column >= constant AND ..., and returns false if it has any other.
func (k *counter) narrow(check *rewrite.Condition, values []value.Value) bool {
	if check.Op == opcode.LogicAnd && !check.Negated {
		return !slices.ContainsFunc(check.Terms, func(term *rewrite.Condition) bool { return !k.narrow(term, values) })
	}
	bounded, op, bound := check.Comparison()
	if check.Negated || !slices.Contains([]opcode.Op{opcode.GE, opcode.GT, opcode.LE, opcode.LT}, op) ||
		bounded.Kind != rewrite.ColumnExpression || !bound.IsConstant() {
		return false
	}
	limit, sure := bound.Constant(values)
	floor, ceiling := k.scaled(limit.RoundFloor(int32(k.column.Scale))), k.scaled(limit.RoundCeil(int32(k.column.Scale)))
	switch {
	case bounded.Column != k.column:
	case op == opcode.GE:
		k.allowed.low = max(k.allowed.low, ceiling)
	case op == opcode.GT:
		k.allowed.low = max(k.allowed.low, floor+1)
	case op == opcode.LE:
		k.allowed.high = min(k.allowed.high, floor)
	default:
		k.allowed.high = min(k.allowed.high, ceiling-1)
	}
	return sure && !limit.Null && !limit.Loose
}

func (p *earlyPlan) addGuards(guards []*rewrite.Condition) {
	for _, guard := range guards {
		p.addGuards(guard.Terms)
		p.addTested(guard.Left)
		p.addTested(guard.Right)
	}
}

func (p *earlyPlan) addTested(x *rewrite.Expression) {
	switch {
	case x == nil:
	case x.Kind == rewrite.ColumnExpression:
		p.tests.Add(x.Column)
	case x.Left == nil:
		p.guardValues = append(p.guardValues, &x.Operand)
	default:
		p.addTested(x.Left)
		p.addTested(x.Right)
	}
}
