package rewrite

import (
	"cmp"
	"slices"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/opcode"
	"github.com/shopspring/decimal"

	"github.com/hotrow/hotrow/internal/schema"
	"github.com/hotrow/hotrow/internal/value"
)

// reduction builds a Change. It notes the first obstacle and goes on.
type reduction struct {
	*Change
	update *Update
	values []value.Value // of the expression in hand
	reason Reason
}

func (r *reduction) refuse(reason Reason) { r.reason = cmp.Or(r.reason, reason) }

func (r *reduction) isRuled(column *schema.Column) bool {
	return slices.ContainsFunc(r.update.plan.rule.Columns, func(name string) bool { return strings.EqualFold(name, column.Name) })
}

// constant reads a single value that the server adds to, or compares with, the column exactly.
func (r *reduction) constant(e *expression, column *schema.Column) (decimal.Decimal, bool) {
	if e.kind != operandExpression {
		return decimal.Zero, false
	}
	a := e.operand.in(r.values)
	n, ok := a.number()
	if !ok {
		return decimal.Zero, false
	}
	d, _ := a.digits()
	limit := BucketLimit(column)
	return n.Decimal, len(d.fraction) <= column.Scale && n.Abs().Cmp(limit) <= 0 && (!n.loose || limit.NumDigits() <= maxDoubleDigits)
}

// offset reads a column, or a column plus or minus one constant. For anything else the column is nil.
// A split counter is never NULL, so COALESCE around it does nothing.
func (r *reduction) offset(e *expression) (*schema.Column, decimal.Decimal) {
	if e.kind != sumExpression && e.kind != differenceExpression {
		return r.bareColumn(e), decimal.Zero
	}
	left, right := e.left, e.right
	if e.kind == sumExpression && left.isConstant() {
		left, right = right, left
	}
	column := r.bareColumn(left)
	if column == nil {
		return nil, decimal.Zero
	}
	n, ok := r.constant(right, column)
	switch {
	case !ok:
		return nil, decimal.Zero
	case e.kind == differenceExpression:
		return column, n.Neg()
	default:
		return column, n
	}
}

func (r *reduction) bareColumn(e *expression) *schema.Column {
	switch {
	case e.kind == columnExpression:
		return e.column
	case e.kind == coalesceExpression && e.left.kind == columnExpression:
		if _, ok := r.constant(e.right, e.left.column); ok {
			return e.left.column
		}
	}
	return nil
}

func (r *reduction) readsCounter(t *condition) bool {
	var reads func(e *expression) bool
	reads = func(e *expression) bool {
		return e != nil && (e.kind == columnExpression && r.isRuled(e.column) || reads(e.left) || reads(e.right))
	}
	return reads(t.left) || reads(t.right) || slices.ContainsFunc(t.terms, r.readsCounter)
}

// testSQL writes afresh a condition on numbers that are no counters, such as deleted = 0.
func (r *reduction) testSQL(t *condition) string {
	var sql string
	switch {
	case t.terms != nil:
		terms, operator := make([]string, len(t.terms)), " AND "
		for i, term := range t.terms {
			terms[i] = r.testSQL(term)
		}
		if t.op == opcode.LogicOr {
			operator = " OR "
		}
		sql = "(" + strings.Join(terms, operator) + ")"
	case t.op == opcode.IsNull:
		sql = "(" + r.sideSQL(t.left, t.left) + "<=>NULL)"
	default:
		sql = "(" + r.sideSQL(t.left, t.right) + comparisonSQL[t.op] + r.sideSQL(t.right, t.left) + ")"
	}
	if t.negated {
		return "(NOT " + sql + ")"
	}
	return sql
}

func (r *reduction) sideSQL(e, other *expression) string {
	if e.kind == columnExpression {
		r.Tested = append(r.Tested, e.column)
		return e.column.Quoted
	}
	if e.kind == operandExpression && other.kind == columnExpression {
		a := e.operand.in(r.values)
		if d, ok := a.digits(); ok && d.count() <= maxDoubleDigits && comparesExactly(other.column, &a, d) {
			return string(d.append(nil))
		}
	}
	r.refuse(reasonBucketGuard)
	return ""
}
