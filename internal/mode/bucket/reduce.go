package bucket

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/pingcap/tidb/pkg/parser/opcode"
	"github.com/shopspring/decimal"

	"github.com/hotrow/hotrow/internal/server/schema"
	"github.com/hotrow/hotrow/internal/sql/value"
	"github.com/hotrow/hotrow/rewrite"
)

// reduction builds a change. It notes the first obstacle and goes on.
type reduction struct {
	*rowChange
	update *rewrite.Update
	values []value.Value // of the expression in hand
	reason rewrite.Reason
}

func (r *reduction) refuse(reason rewrite.Reason) { r.reason = cmp.Or(r.reason, reason) }

// reduce takes an Update that Bind accepted. With a reason, the change is of no use.
func reduce(u *rewrite.Update) (*rowChange, rewrite.Reason) {
	if u.IsUpsert() {
		return nil, reasonBucketColumn
	}
	clauses := u.Plan().Clauses()
	r := reduction{rowChange: &rowChange{where: string(u.Where), zone: u.Zone()}, update: u, values: u.Values()}
	for _, counter := range clauses.Counters {
		r.addCounter(counter)
	}
	if !slices.ContainsFunc(r.additions, func(a addition) bool { return !a.delta.IsZero() }) {
		r.refuse(reasonBucketAmount)
	}
	for _, o := range clauses.Overwrites {
		literal, _ := u.AppendLiteral(nil, o.Column, o.In(r.values))
		if o.Column.IsExactNumber() && o.Clock == "" && u.StoredNumbersFit(clauses.Overwrites) {
			r.numbers = append(r.numbers, store{o.Column, string(literal)})
		} else {
			r.addTime(o.Column, string(literal))
		}
	}
	for _, column := range clauses.Stamps {
		r.addTime(column, "NOW("+strconv.Itoa(column.Scale)+")")
	}
	for i := range clauses.Probes {
		sql, _ := u.AppendProbe(nil, &clauses.Probes[i])
		r.tests += " AND " + string(sql)
	}
	for _, guard := range clauses.Guards {
		r.addGuard(guard, false)
	}
	for _, check := range clauses.Checks {
		r.values = check.Constants
		r.addGuard(check, true)
	}
	return r.rowChange, r.reason
}

func (r *reduction) addCounter(counter rewrite.Counter) {
	switch column, delta := r.offset(counter.Sum); {
	case !counter.Ruled:
		r.refuse(reasonBucketColumn)
	case column == nil:
		r.refuse(reasonBucketAmount)
	default:
		*r.additionTo(column) = addition{column, delta, decimal.Max(decimal.Zero, delta.Neg()), decimal.Max(decimal.Zero, delta)}
	}
}

func (r *reduction) addTime(column *schema.Column, sql string) {
	if !keepsLatestTime(column) || sql == "NULL" {
		r.refuse(reasonBucketColumn)
	}
	r.times = append(r.times, store{column, sql})
}

// addGuard takes a condition on the row before the update, or a CHECK on the row after it.
func (r *reduction) addGuard(t *rewrite.Condition, isCheck bool) {
	switch {
	case t.Op == opcode.LogicAnd && !t.Negated:
		for _, term := range t.Terms {
			r.addGuard(term, isCheck)
		}
	case t.IsConstant():
		if !t.Holds(r.values) {
			r.refuse(reasonBucketGuard)
		}
	case isCheck || r.readsCounter(t):
		r.refuse(r.addBound(t, isCheck))
	default:
		r.tests += " AND " + r.testSQL(t)
	}
}

// addBound raises a counter's floor to where counter ± constant > or >= constant holds.
func (r *reduction) addBound(t *rewrite.Condition, isCheck bool) rewrite.Reason {
	counter, op, bound := t.Comparison()
	if t.Negated || op != opcode.GE && op != opcode.GT {
		return reasonBucketGuard
	}
	column, offset := r.offset(counter)
	least, ok := r.constant(bound, column)
	if !ok || !r.update.Plan().IsRuled(column) {
		return reasonBucketGuard
	}
	if op == opcode.GT {
		least = least.Add(decimal.New(1, int32(-column.Scale)))
	}
	a := r.additionTo(column)
	if isCheck {
		offset = offset.Add(a.delta)
	}
	a.floor = decimal.Max(a.floor, least.Sub(offset), offset.Neg()) // unsigned arithmetic fails below zero
	a.peak = decimal.Max(a.peak, offset)
	return ""
}

// constant reads a single value that the server adds to, or compares with, a column exactly. The column may be nil.
func (r *reduction) constant(e *rewrite.Expression, column *schema.Column) (decimal.Decimal, bool) {
	if column == nil || e.Kind != rewrite.OperandExpression {
		return decimal.Zero, false
	}
	n, sure := e.Constant(r.values)
	limit := counterLimit(column)
	return n.Decimal, sure && int(-n.Exponent()) <= column.Scale && n.Abs().Cmp(limit) <= 0 && (!n.Loose || limit.NumDigits() <= rewrite.MaxDoubleDigits)
}

// offset reads a column, or a column plus or minus one constant. For anything else the column is nil.
func (r *reduction) offset(e *rewrite.Expression) (*schema.Column, decimal.Decimal) {
	if e.Kind != rewrite.SumExpression && e.Kind != rewrite.DifferenceExpression {
		return r.bareColumn(e), decimal.Zero
	}
	left, right := e.Left, e.Right
	if e.Kind == rewrite.SumExpression && left.IsConstant() {
		left, right = right, left
	}
	column := r.bareColumn(left)
	n, ok := r.constant(right, column)
	if !ok {
		return nil, decimal.Zero
	}
	if e.Kind == rewrite.DifferenceExpression {
		n = n.Neg()
	}
	return column, n
}

// bareColumn sees through COALESCE, since a split counter is never NULL.
func (r *reduction) bareColumn(e *rewrite.Expression) *schema.Column {
	switch {
	case e.Kind == rewrite.ColumnExpression:
		return e.Column
	case e.Kind == rewrite.CoalesceExpression && e.Left.Kind == rewrite.ColumnExpression:
		if _, ok := r.constant(e.Right, e.Left.Column); ok {
			return e.Left.Column
		}
	}
	return nil
}

func (r *reduction) readsCounter(t *rewrite.Condition) bool {
	isRuled := r.update.Plan().IsRuled
	return t.Left.Reads(isRuled) || t.Right.Reads(isRuled) || slices.ContainsFunc(t.Terms, r.readsCounter)
}

// testSQL writes afresh a condition on numbers that are no counters, such as deleted = 0.
func (r *reduction) testSQL(t *rewrite.Condition) string {
	var sql string
	switch t.Op {
	case opcode.LogicAnd:
		sql = list(t.Terms, " AND ", r.testSQL)
	case opcode.LogicOr:
		sql = list(t.Terms, " OR ", r.testSQL)
	case opcode.IsNull:
		sql = r.sideSQL(t.Left, t.Left) + "<=>NULL"
	default:
		sql = r.sideSQL(t.Left, t.Right) + t.Operator() + r.sideSQL(t.Right, t.Left)
	}
	if t.Negated {
		sql = "NOT (" + sql + ")"
	}
	return "(" + sql + ")"
}

func (r *reduction) sideSQL(e, other *rewrite.Expression) string {
	if e.Kind == rewrite.ColumnExpression {
		return e.Column.Quoted
	}
	if e.Kind == rewrite.OperandExpression && other.Kind == rewrite.ColumnExpression {
		a := e.Operand.In(r.values)
		if literal, exact := r.update.AppendLiteral(nil, other.Column, a); exact && a.FitsDouble() {
			return string(literal)
		}
	}
	r.refuse(reasonBucketGuard)
	return ""
}
