package rewrite

import (
	"slices"

	"github.com/pingcap/tidb/pkg/parser/opcode"
	"github.com/shopspring/decimal"

	"github.com/hotrow/hotrow/internal/schema"
	"github.com/hotrow/hotrow/internal/value"
)

// checksAreBounds reports whether the plan's CHECK constraints only narrow its counters' ranges, as n >= 0 does.
func (p *Plan) checksAreBounds() bool {
	return !slices.ContainsFunc(p.checks, func(check *condition) bool {
		return !check.eachBound(check.constants, func(*schema.Column, opcode.Op, decimal.Decimal) {})
	})
}

// checkedRange returns the values of a column that its type and such constraints allow.
func (p *Plan) checkedRange(column *schema.Column) (least, most decimal.Decimal) {
	least, most = column.Min, column.Max
	scale := int32(column.Scale)
	unit := decimal.New(1, -scale)
	for _, check := range p.checks {
		check.eachBound(check.constants, func(bounded *schema.Column, op opcode.Op, limit decimal.Decimal) {
			switch {
			case bounded != column:
			case op == opcode.GE:
				least = decimal.Max(least, limit.RoundCeil(scale))
			case op == opcode.GT:
				least = decimal.Max(least, limit.RoundFloor(scale).Add(unit))
			case op == opcode.LE:
				most = decimal.Min(most, limit.RoundFloor(scale))
			default:
				most = decimal.Min(most, limit.RoundCeil(scale).Sub(unit))
			}
		})
	}
	return least, most
}

// eachBound visits the terms of column >= constant AND ..., and returns false if the condition has any other kind.
func (t *condition) eachBound(values []value.Value, visit func(*schema.Column, opcode.Op, decimal.Decimal)) bool {
	switch {
	case t.negated:
		return false
	case t.op == opcode.LogicAnd:
		return !slices.ContainsFunc(t.terms, func(term *condition) bool { return !term.eachBound(values, visit) })
	case t.op != opcode.GE && t.op != opcode.GT && t.op != opcode.LE && t.op != opcode.LT:
		return false
	}
	op, column, bound := t.op, t.left, t.right
	if column.isConstant() {
		op, column, bound = mirrored[op], bound, column
	}
	if column.kind != columnExpression || !bound.isConstant() {
		return false
	}
	v := evaluation{values: values}
	limit := v.number(bound)
	visit(column.column, op, limit.Decimal)
	return !v.unsure && !limit.null && !limit.loose
}
