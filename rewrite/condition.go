package rewrite

import (
	"slices"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/ast"
	"github.com/pingcap/tidb/pkg/parser/opcode"

	"github.com/hotrow/hotrow/internal/sql/value"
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

// Condition is a test over a row's numbers.
type Condition struct {
	Op          opcode.Op // a comparison, IsNull, LogicAnd or LogicOr
	Negated     bool
	inList      bool // a comparison that IN or BETWEEN makes
	ruledOut    bool // see Tree.ruledOut
	Left, Right *Expression
	Terms       []*Condition
	Constants   []value.Value // at the root of a CHECK: the values of its slots
}

var (
	comparisonSQL = map[opcode.Op]string{
		opcode.EQ: "=", opcode.NE: "<>", opcode.LT: "<", opcode.LE: "<=", opcode.GT: ">", opcode.GE: ">=",
	}
	mirrored = map[opcode.Op]opcode.Op{
		opcode.EQ: opcode.EQ, opcode.NE: opcode.NE,
		opcode.LT: opcode.GT, opcode.LE: opcode.GE, opcode.GT: opcode.LT, opcode.GE: opcode.LE,
	}
)

// condition returns nil for anything that hotrow does not decide.
func (t *Tree) condition(node ast.ExprNode) *Condition {
	switch n := Unwrap(node).(type) {
	case *ast.BinaryOperationExpr:
		if n.Op == opcode.LogicAnd || n.Op == opcode.LogicOr && !strings.Contains(t.template.Shape, "||") { // which may concatenate
			return joined(n.Op, false, t.condition(n.L), t.condition(n.R))
		}
		return t.compared(n.Op, n.L, n.R, false)
	case *ast.IsNullExpr:
		if tested := t.expression(n.Expr); tested != nil {
			return &Condition{Op: opcode.IsNull, Negated: n.Not, Left: tested}
		}
	case *ast.BetweenExpr:
		return joined(opcode.LogicAnd, n.Not, t.compared(opcode.GE, n.Expr, n.Left, true), t.compared(opcode.LE, n.Expr, n.Right, true))
	case *ast.PatternInExpr:
		var terms []*Condition
		for _, item := range n.List {
			terms = append(terms, t.compared(opcode.EQ, n.Expr, item, len(n.List) > 1))
		}
		return joined(opcode.LogicOr, n.Not, terms...)
	case *ast.UnaryOperationExpr:
		// Unless parentheses follow, what NOT covers depends on sql_mode.
		_, enclosed := n.V.(*ast.ParenthesesExpr)
		if (enclosed || t.column(n.V) != nil) && (n.Op == opcode.Not || n.Op == opcode.Not2) {
			return joined(opcode.LogicAnd, true, t.condition(n.V))
		}
	default: // a number on its own, as in AND active
		return t.compared(opcode.NE, n, ast.NewValueExpr(0, "", ""), false)
	}
	return nil
}

func (t *Tree) compared(op opcode.Op, left, right ast.ExprNode, inList bool) *Condition {
	if comparisonSQL[op] == "" {
		return nil
	}
	test := &Condition{Op: op, inList: inList, Left: t.expression(left), Right: t.expression(right)}
	if test.Left == nil || test.Right == nil {
		return nil
	}
	return test
}

func joined(op opcode.Op, negated bool, terms ...*Condition) *Condition {
	if len(terms) == 0 || slices.Contains(terms, nil) {
		return nil
	}
	return &Condition{Op: op, Negated: negated, Terms: terms}
}

// Operator is the SQL of a comparison's Op.
func (t *Condition) Operator() string { return comparisonSQL[t.Op] }

// Comparison returns the condition's two sides, turned so that a constant is on the right.
func (t *Condition) Comparison() (left *Expression, op opcode.Op, right *Expression) {
	if t.Operator() != "" && t.Left.IsConstant() {
		return t.Right, mirrored[t.Op], t.Left
	}
	return t.Left, t.Op, t.Right
}

// Holds reports whether a condition that IsConstant is surely true.
func (t *Condition) Holds(values []value.Value) bool {
	v := evaluation{values: values}
	return v.truth(t) == isTrue && !v.unsure
}

// IsConstant reports whether t uses no column.
func (t *Condition) IsConstant() bool {
	if t.Terms != nil {
		return !slices.ContainsFunc(t.Terms, func(term *Condition) bool { return !term.IsConstant() })
	}
	return t.Left.IsConstant() && (t.Right == nil || t.Right.IsConstant())
}

// truth never stops early, since the server may evaluate terms in any order and fail on any.
func (v *evaluation) truth(t *Condition) truth {
	var result truth
	switch t.Op {
	case opcode.LogicAnd:
		result = isTrue
		for _, term := range t.Terms {
			result = min(result, v.truth(term))
		}
	case opcode.LogicOr:
		for _, term := range t.Terms {
			result = max(result, v.truth(term))
		}
	case opcode.IsNull:
		result = truthOf(v.number(t.Left).Null)
	default:
		result = v.comparison(t)
	}
	if t.Negated {
		return isTrue - result
	}
	return result
}

func (v *evaluation) comparison(t *Condition) truth {
	left, right := v.number(t.Left), v.number(t.Right)
	if left.Null || right.Null {
		return isUnknown
	}
	order := v.compare(left, right, t.inList)
	switch t.Op {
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
