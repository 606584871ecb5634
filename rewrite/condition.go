package rewrite

import (
	"slices"

	"github.com/pingcap/tidb/pkg/parser/ast"
	"github.com/pingcap/tidb/pkg/parser/opcode"

	"github.com/hotrow/hotrow/internal/value"
)

// truth is SQL's three-valued logic, ordered so that AND is min and OR is max.
type truth uint8

const (
	isFalse truth = iota
	isUnknown
	isTrue
)

func truthOf(b bool) truth {
	if b {
		return isTrue
	}
	return isFalse
}

// condition is a test over a row's numbers.
type condition struct {
	op          opcode.Op // a comparison, IsNull, LogicAnd or LogicOr
	negated     bool
	inList      bool // a comparison that IN or BETWEEN makes
	ruledOut    bool // see compiler.ruledOut
	left, right *expression
	terms       []*condition
	constants   []value.Value // at the root of a CHECK: the values of its slots
}

// condition returns nil for anything that hotrow does not decide. Only a CHECK may use OR.
func (c *compiler) condition(node ast.ExprNode, allowOr bool) *condition {
	switch n := unwrap(node).(type) {
	case *ast.BinaryOperationExpr:
		if n.Op == opcode.LogicAnd || n.Op == opcode.LogicOr && allowOr {
			return joined(n.Op, false, c.condition(n.L, allowOr), c.condition(n.R, allowOr))
		}
		return c.compared(n.Op, n.L, n.R)
	case *ast.IsNullExpr:
		if tested := c.expression(n.Expr); tested != nil {
			return &condition{op: opcode.IsNull, negated: n.Not, left: tested}
		}
	case *ast.BetweenExpr:
		return comparisonList(opcode.LogicAnd, n.Not, c.compared(opcode.GE, n.Expr, n.Left), c.compared(opcode.LE, n.Expr, n.Right))
	case *ast.PatternInExpr:
		var terms []*condition
		for _, item := range n.List {
			terms = append(terms, c.compared(opcode.EQ, n.Expr, item))
		}
		return comparisonList(opcode.LogicOr, n.Not, terms...)
	case *ast.UnaryOperationExpr:
		// Unless parentheses follow, what NOT covers depends on sql_mode.
		if _, enclosed := n.V.(*ast.ParenthesesExpr); enclosed || c.column(n.V) != nil {
			if n.Op == opcode.Not || n.Op == opcode.Not2 {
				return joined(opcode.LogicAnd, true, c.condition(n.V, allowOr))
			}
		}
	default: // a number on its own, as in AND active
		return c.compared(opcode.NE, n, ast.NewValueExpr(0, "", ""))
	}
	return nil
}

func (c *compiler) compared(op opcode.Op, left, right ast.ExprNode) *condition {
	if comparisonSQL[op] == "" {
		return nil
	}
	test := &condition{op: op, left: c.expression(left), right: c.expression(right)}
	if test.left == nil || test.right == nil {
		return nil
	}
	return test
}

func joined(op opcode.Op, negated bool, terms ...*condition) *condition {
	if len(terms) == 0 || slices.Contains(terms, nil) {
		return nil
	}
	return &condition{op: op, negated: negated, terms: terms}
}

func comparisonList(op opcode.Op, negated bool, comparisons ...*condition) *condition {
	list := joined(op, negated, comparisons...)
	if list != nil {
		for _, comparison := range comparisons {
			comparison.inList = len(comparisons) > 1
		}
	}
	return list
}

func (t *condition) isConstant() bool {
	if t.terms != nil {
		return !slices.ContainsFunc(t.terms, func(term *condition) bool { return !term.isConstant() })
	}
	return t.left.isConstant() && (t.right == nil || t.right.isConstant())
}

// truth never stops early, since the server may evaluate terms in any order and fail on any.
func (v *evaluation) truth(t *condition) truth {
	var result truth
	switch t.op {
	case opcode.LogicAnd:
		result = isTrue
		for _, term := range t.terms {
			result = min(result, v.truth(term))
		}
	case opcode.LogicOr:
		for _, term := range t.terms {
			result = max(result, v.truth(term))
		}
	case opcode.IsNull:
		result = truthOf(v.number(t.left).null)
	default:
		result = v.comparison(t)
	}
	if t.negated {
		return isTrue - result
	}
	return result
}

func (v *evaluation) comparison(t *condition) truth {
	left, right := v.number(t.left), v.number(t.right)
	if left.null || right.null {
		return isUnknown
	}
	order, sure := compare(left, right, t.inList)
	v.note(sure && (!left.loose || !right.loose)) // two strings would compare as text
	switch t.op {
	case opcode.EQ:
		return truthOf(order == 0)
	case opcode.NE:
		return truthOf(order != 0)
	case opcode.LT:
		return truthOf(order < 0)
	case opcode.LE:
		return truthOf(order <= 0)
	case opcode.GT:
		return truthOf(order > 0)
	default:
		return truthOf(order >= 0)
	}
}
