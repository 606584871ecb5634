package rewrite

import (
	"slices"

	"github.com/pingcap/tidb/pkg/parser/ast"
	"github.com/pingcap/tidb/pkg/parser/opcode"

	"github.com/hotrow/hotrow/internal/schema"
	"github.com/hotrow/hotrow/internal/value"
)

type expressionKind uint8

const (
	columnExpression expressionKind = iota
	operandExpression
	insertedExpression // an operand that has taken its column's type
	sumExpression
	differenceExpression
	coalesceExpression
)

// expression is exact arithmetic over a row's numbers.
type expression struct {
	kind        expressionKind
	column      *schema.Column
	operand     operand
	left, right *expression
}

// expression returns nil for anything that hotrow does not compute.
func (c *compiler) expression(node ast.ExprNode) *expression {
	node = unwrap(node)
	if amount, ok := c.operand(node); ok {
		if amount.clock != "" {
			return nil
		}
		c.amounts = append(c.amounts, amount)
		return &expression{kind: operandExpression, operand: amount}
	}
	if inserted, ok := c.inserted(node); ok && inserted.column.IsExactNumber() {
		c.amounts = append(c.amounts, inserted.operand)
		return &expression{kind: insertedExpression, column: inserted.column, operand: inserted.operand}
	}
	switch n := node.(type) {
	case *ast.ColumnNameExpr:
		if column := c.named(n.Name); column != nil && column.IsExactNumber() {
			c.read(column)
			return &expression{kind: columnExpression, column: column}
		}
	case *ast.BinaryOperationExpr:
		switch n.Op {
		case opcode.Plus:
			return c.binary(sumExpression, n.L, n.R)
		case opcode.Minus:
			return c.binary(differenceExpression, n.L, n.R)
		}
	case *ast.FuncCallExpr:
		if (n.FnName.L == "coalesce" || n.FnName.L == "ifnull") && n.Schema.O == "" && len(n.Args) == 2 {
			return c.binary(coalesceExpression, n.Args[0], n.Args[1])
		}
	}
	return nil
}

func (c *compiler) binary(kind expressionKind, left, right ast.ExprNode) *expression {
	e := &expression{kind: kind, left: c.expression(left), right: c.expression(right)}
	if e.left == nil || e.right == nil {
		return nil
	}
	return e
}

func (c *compiler) read(column *schema.Column) {
	if !slices.Contains(c.reads, column) {
		c.reads = append(c.reads, column)
	}
}

func (e *expression) isConstant() bool {
	return e.kind != columnExpression && (e.left == nil || e.left.isConstant() && e.right.isConstant())
}

// addsTo reports whether e is the column plus or minus constants.
func (e *expression) addsTo(column *schema.Column) bool {
	return e.kind != columnExpression && e.grows(column)
}

func (e *expression) grows(column *schema.Column) bool {
	switch e.kind {
	case columnExpression:
		return e.column == column
	case sumExpression:
		return e.left.grows(column) && e.right.isConstant() || e.left.isConstant() && e.right.grows(column)
	case differenceExpression, coalesceExpression:
		return e.left.grows(column) && e.right.isConstant()
	default:
		return false
	}
}

// evaluation computes over one row and one execution's values. Like a decoder, it goes on
// after it meets something that the server might compute otherwise, and only notes it.
type evaluation struct {
	row    []number // by column position
	values []value.Value
	unsure bool
}

func (v *evaluation) note(sure bool) { v.unsure = v.unsure || !sure }

// isParameter reports whether e is a bare ? of a prepared statement.
func (v *evaluation) isParameter(e *expression) bool {
	return e.kind == operandExpression && e.operand.in(v.values).Bound
}

func (v *evaluation) number(e *expression) number {
	// MySQL types ? + ? by what surrounds it, which may make it unsigned.
	v.note(e.left == nil || !v.isParameter(e.left) || !v.isParameter(e.right))
	switch e.kind {
	case columnExpression:
		return v.row[e.column.Position]
	case operandExpression, insertedExpression:
		a := e.operand.in(v.values)
		n, sure := a.number()
		v.note(sure)
		if e.kind == insertedExpression {
			return columnNumber(e.column, n.Decimal)
		}
		return n
	case coalesceExpression:
		first, second := v.number(e.left), v.number(e.right)
		v.note(!mayBeRounded(first, second))
		chosen := first
		if first.null {
			chosen = second
		}
		chosen.math, chosen.loose = max(first.math, second.math), first.loose || second.loose
		chosen.maybeSigned = first.math != second.math || first.maybeSigned || second.maybeSigned
		chosen.maybeUnsigned = first.maybeUnsigned || second.maybeUnsigned
		v.note(chosen.null || chosen.inRange())
		return chosen
	default:
		sum, sure := add(v.number(e.left), v.number(e.right), e.kind == differenceExpression)
		v.note(sure)
		return sum
	}
}
