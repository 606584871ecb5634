package rewrite

import (
	"slices"

	"github.com/pingcap/tidb/pkg/parser/ast"

	"github.com/hotrow/hotrow/internal/server/schema"
)

// Probe is a test of one column whose comparison rules only the server knows, such as a collation's.
type Probe struct {
	Column   *schema.Column
	operator string // with what opens a list
	operands []Operand
	closing  string
	ruledOut bool // see Tree.ruledOut
}

// ReadsClock reports whether the answer depends on when it is asked.
func (p Probe) ReadsClock() bool {
	return slices.ContainsFunc(p.operands, func(o Operand) bool { return o.Clock != "" })
}

// where splits a WHERE clause into the key, guards and probes.
func (t *Tree) where(node ast.ExprNode) {
	terms := Conjuncts(node, nil)
	equalities := t.equalities(terms)
	used, ruledOut := t.findKey(equalities), t.ruledOut(terms)
	for i, term := range terms {
		column := equalities[i].Column
		isRepeated := slices.ContainsFunc(equalities[:i], func(earlier ColumnValue) bool { return earlier.Column == column })
		if isRepeated && column != nil && column.Class == schema.Text { // MySQL 8.0 compares the two values, and may refuse their collations
			t.refuse(reasonCondition)
		}
		if slices.Contains(used, i) {
			continue
		}
		if p := t.probe(term); p.Column != nil && !p.Column.IsExactNumber() {
			p.ruledOut = ruledOut[i]
			t.clauses.Probes = append(t.clauses.Probes, p)
			t.tested = append(t.tested, p.Column)
			t.zoned = t.zoned || p.Column.IsTemporal() && len(p.operands) > 0
		} else if guard := t.condition(term); guard != nil {
			guard.ruledOut = ruledOut[i]
			t.clauses.Guards = append(t.clauses.Guards, guard)
		} else {
			t.refuse(reasonCondition)
		}
	}
	t.tested = append(t.tested, t.clauses.Reads...)
}

// probe has no column unless node tests one against plain values.
func (t *Tree) probe(node ast.ExprNode) Probe {
	switch n := node.(type) {
	case *ast.IsNullExpr:
		column := t.column(n.Expr)
		if n.Not {
			return Probe{Column: column, operator: " IS NOT NULL"}
		}
		if column != nil && !column.Nullable { // in a WHERE clause, and only there, this matches a zero date
			t.refuse(reasonImpossibleWhere)
		}
		return Probe{Column: column, operator: " IS NULL"}
	case *ast.PatternInExpr:
		p := Probe{Column: t.column(n.Expr), operator: " IN (", closing: ")"}
		if n.Not {
			p.operator = " NOT IN ("
		}
		for _, item := range n.List {
			listed, ok := t.Operand(item)
			if !ok {
				return Probe{}
			}
			p.operands = append(p.operands, listed)
		}
		if n.Sel != nil {
			return Probe{}
		}
		return p
	default:
		pair, op := t.comparison(node)
		return Probe{Column: pair.Column, operator: comparisonSQL[op], operands: []Operand{pair.Operand}}
	}
}
