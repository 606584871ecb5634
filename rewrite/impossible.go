package rewrite

import (
	"slices"

	"github.com/pingcap/tidb/pkg/parser/ast"
	"github.com/pingcap/tidb/pkg/parser/opcode"

	"github.com/hotrow/hotrow/internal/server/schema"
)

// MariaDB leaves out "Rows matched" when its optimizer sees that no row can match. So a statement
// that fails a term from which the optimizer might see that is left to the server.

// termUse is what one term of a WHERE clause gives the optimizer.
type termUse struct {
	columns         []*schema.Column // once for each mention
	pins            bool             // it may fix a column to a value, which then replaces it in other terms
	nullTest, hasOr bool
}

func (t *Tree) useOf(term ast.ExprNode) (u termUse) {
	Walk(term, func(node ast.Node) {
		switch n := node.(type) {
		case *ast.ColumnNameExpr:
			if column := t.table.Column(n.Name.Name.O); column != nil {
				u.columns = append(u.columns, column)
			}
		case *ast.BinaryOperationExpr:
			u.pins, u.hasOr = u.pins || n.Op == opcode.EQ, u.hasOr || n.Op == opcode.LogicOr
		case *ast.IsNullExpr:
			u.pins, u.nullTest = true, true
		case *ast.PatternInExpr, *ast.BetweenExpr:
			u.pins = true
		case *ast.UnaryOperationExpr:
			u.pins = u.pins || n.Op == opcode.Not || n.Op == opcode.Not2
		}
	})
	return u
}

// ruledOut reports for each term whether the optimizer might find it impossible, alone or with others.
func (t *Tree) ruledOut(terms []ast.ExprNode) []bool {
	ruledOut := make([]bool, len(terms))
	if !t.table.MariaDB {
		return ruledOut
	}
	mentions, pinned := map[*schema.Column]int{}, map[*schema.Column]bool{}
	for _, term := range terms {
		use := t.useOf(term)
		for i, column := range use.columns {
			mentions[column]++
			pinned[column] = pinned[column] || use.pins || slices.Contains(use.columns[:i], column)
		}
	}
	for i, term := range terms {
		test, isNullTest := term.(*ast.IsNullExpr)
		plainNullTest := isNullTest && t.column(test.Expr) != nil
		pair, op := t.comparison(term)
		// The likes of stock > 0 are let through, so that a sold-out row is answered in batches.
		isBound := pair.Column != nil && pair.Column.IsExactNumber() && (op == opcode.GT || op == opcode.GE)
		use := t.useOf(term)
		ruledOut[i] = use.hasOr || use.nullTest && !plainNullTest || slices.ContainsFunc(use.columns, func(column *schema.Column) bool {
			if mentions[column] > 1 {
				return pinned[column] || column.Indexed
			}
			return column.Indexed && !plainNullTest && !isBound
		})
	}
	return ruledOut
}

// mayBeImpossible reports whether the optimizer might see that a guard cannot hold.
func (v *evaluation) mayBeImpossible(guard *Condition) bool {
	beyondIndex := func(column, bound *Expression) bool {
		return column.Kind == ColumnExpression && column.Column.Indexed && bound.IsConstant() && !column.Column.Holds(v.number(bound).Decimal)
	}
	return guard.ruledOut || guard.IsConstant() || guard.Right != nil && (beyondIndex(guard.Left, guard.Right) || beyondIndex(guard.Right, guard.Left))
}
