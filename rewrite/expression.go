package rewrite

import (
	"github.com/pingcap/tidb/pkg/parser/ast"
	"github.com/pingcap/tidb/pkg/parser/opcode"

	"github.com/hotrow/hotrow/internal/server/schema"
	"github.com/hotrow/hotrow/internal/sql/value"
)

// ExpressionKind says which fields of an Expression are set.
type ExpressionKind uint8

// The kinds.
const (
	ColumnExpression ExpressionKind = iota
	OperandExpression
	InsertedExpression // an operand that has taken its column's type
	SumExpression
	DifferenceExpression
	CoalesceExpression
)

// Expression is exact arithmetic over a row's numbers.
type Expression struct {
	Kind        ExpressionKind
	Column      *schema.Column
	Operand     Operand
	Left, Right *Expression
}

// expression returns nil for anything that hotrow does not compute.
func (t *Tree) expression(node ast.ExprNode) *Expression {
	if amount, ok := t.Operand(node); ok && amount.Clock == "" {
		t.amounts = append(t.amounts, amount)
		return &Expression{Kind: OperandExpression, Operand: amount}
	}
	if inserted := t.inserted(node); inserted.Column != nil && inserted.Column.IsExactNumber() {
		t.amounts = append(t.amounts, inserted.Operand)
		return &Expression{Kind: InsertedExpression, Column: inserted.Column, Operand: inserted.Operand}
	}
	switch n := Unwrap(node).(type) {
	case *ast.ColumnNameExpr:
		if column := t.named(n.Name); column != nil && column.IsExactNumber() {
			t.clauses.Reads = including(t.clauses.Reads, column)
			return &Expression{Kind: ColumnExpression, Column: column}
		}
	case *ast.BinaryOperationExpr:
		switch n.Op {
		case opcode.Plus:
			return t.binary(SumExpression, n.L, n.R)
		case opcode.Minus:
			return t.binary(DifferenceExpression, n.L, n.R)
		}
	case *ast.FuncCallExpr:
		if (n.FnName.L == "coalesce" || n.FnName.L == "ifnull") && n.Schema.O == "" && len(n.Args) == 2 {
			return t.binary(CoalesceExpression, n.Args[0], n.Args[1])
		}
	}
	return nil
}

func (t *Tree) binary(kind ExpressionKind, left, right ast.ExprNode) *Expression {
	e := &Expression{Kind: kind, Left: t.expression(left), Right: t.expression(right)}
	if e.Left == nil || e.Right == nil {
		return nil
	}
	return e
}

// Constant computes an expression that IsConstant, and returns false if the server might get something else.
func (e *Expression) Constant(values []value.Value) (Number, bool) {
	v := evaluation{values: values}
	n := v.number(e)
	return n, !v.unsure
}

// Reads reports whether e, which may be nil, uses a column of some kind.
func (e *Expression) Reads(isOfKind func(*schema.Column) bool) bool {
	return e != nil && (e.Kind == ColumnExpression && isOfKind(e.Column) || e.Left.Reads(isOfKind) || e.Right.Reads(isOfKind))
}

// IsConstant reports whether e uses no column.
func (e *Expression) IsConstant() bool {
	return e.Kind != ColumnExpression && (e.Left == nil || e.Left.IsConstant() && e.Right.IsConstant())
}

// addsTo reports whether e is the column plus or minus any constants.
func (e *Expression) addsTo(column *schema.Column) bool {
	switch e.Kind {
	case ColumnExpression:
		return e.Column == column
	case SumExpression:
		return e.Left.addsTo(column) && e.Right.IsConstant() || e.Left.IsConstant() && e.Right.addsTo(column)
	case DifferenceExpression, CoalesceExpression:
		return e.Left.addsTo(column) && e.Right.IsConstant()
	default:
		return false
	}
}

// evaluation computes over one row and one execution's values. Like a decoder, it goes on
// after it meets something that the server might compute otherwise, and only notes it.
type evaluation struct {
	row    []Number // by column position
	values []value.Value
	unsure bool
}

func (v *evaluation) note(sure bool) { v.unsure = v.unsure || !sure }

// isParameter reports whether e is a bare ? of a prepared statement.
func (v *evaluation) isParameter(e *Expression) bool {
	return e.Kind == OperandExpression && e.Operand.In(v.values).Bound
}

func (v *evaluation) number(e *Expression) Number {
	switch e.Kind {
	case ColumnExpression:
		return v.row[e.Column.Position]
	case OperandExpression:
		return v.operand(&e.Operand)
	case InsertedExpression:
		return columnNumber(e.Column, v.operand(&e.Operand).Decimal)
	}
	// MySQL types ? + ? by what surrounds it, which may make it unsigned.
	v.note(!v.isParameter(e.Left) || !v.isParameter(e.Right))
	a, b := v.number(e.Left), v.number(e.Right)
	if e.Kind == CoalesceExpression {
		return v.coalesce(a, b)
	}
	return v.add(a, b, e.Kind == DifferenceExpression)
}
