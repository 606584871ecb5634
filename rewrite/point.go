package rewrite

import (
	"slices"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/ast"
	"github.com/pingcap/tidb/pkg/parser/test_driver"

	"github.com/hotrow/hotrow/internal/config/rules"
	"github.com/hotrow/hotrow/internal/server/schema"
	"github.com/hotrow/hotrow/internal/sql/value"
)

// rowFunctions give the same for the same arguments, in any session with the same settings.
var rowFunctions = []string{"abs", "ceil", "coalesce", "concat", "floor", "greatest", "if", "ifnull", "least", "nullif", "round"}

// PointRead is a SELECT of one row by its key, whose reply depends on nothing but that row, its text and the session's settings.
type PointRead struct {
	// Shown has each column of the result, or nil for an expression.
	Shown []*schema.Column
	// Computed are the columns that it does more with than show.
	Computed ColumnSet

	plan       *Plan
	shownSlots []int
}

// PointRead returns nil unless the shape is one. The caller has seen that it names the table.
func (t *Template) PointRead(rule *rules.Rule, table *schema.Table) *PointRead {
	return pointReads.Of(t.Plan(rule, table))
}

var pointReads = Derivation[*PointRead]{Derive: compilePointRead}

func compilePointRead(p *Plan, t *Tree) *PointRead {
	s, ok := t.Statement().(*ast.SelectStmt)
	if !ok || !isPlainSelect(s) || !t.table.InnoDB {
		return nil
	}
	t.listedKeys = ListedKeys(p.rule, t.table)
	t.findRow()
	if t.key == nil || t.zoned {
		return nil
	}
	r := &PointRead{plan: t.Plan}
	for _, field := range s.Fields.Fields {
		if field.WildCard != nil {
			r.Shown = append(r.Shown, t.table.Columns...)
			continue
		}
		column := t.column(field.Expr)
		r.Shown = append(r.Shown, column)
		if column == nil {
			r.compute(t, field.Expr, true)
		}
	}
	r.compute(t, s.Where, false)
	if s.OrderBy != nil {
		for _, item := range s.OrderBy.Items {
			r.compute(t, item.Expr, false)
		}
	}
	if t.reason != "" {
		return nil
	}
	return r
}

func isPlainSelect(s *ast.SelectStmt) bool {
	return s.Kind == ast.SelectStmtKindSelect && s.With == nil && s.GroupBy == nil && s.Having == nil && s.WindowSpecs == nil && s.SelectIntoOpt == nil &&
		(s.LockInfo == nil || s.LockInfo.LockType == ast.SelectLockNone) && (s.SelectStmtOpts == nil || s.SQLCache && !s.CalcFoundRows)
}

// compute admits an expression by a list of what is known to be harmless.
func (r *PointRead) compute(t *Tree, expression ast.ExprNode, shown bool) {
	Walk(expression, func(node ast.Node) {
		switch n := node.(type) {
		case *ast.ColumnName:
			if column := t.named(n); column != nil {
				r.Computed.Add(column)
			}
		case *test_driver.ParamMarkerExpr:
			if slot, ok := t.Slot(n); ok && shown {
				r.shownSlots = append(r.shownSlots, slot)
			}
		case *ast.FuncCallExpr:
			if n.Schema.O != "" || !slices.Contains(rowFunctions, n.FnName.L) {
				t.refuse(reasonSessionState)
			}
		case *ast.AggregateFuncExpr:
			if !slices.Contains([]string{"count", "max", "min", "sum"}, strings.ToLower(n.F)) || !strings.Contains(t.template.Shape, n.F+"(") {
				t.refuse(reasonSessionState)
			}
		case *ast.ColumnNameExpr, *test_driver.ValueExpr, *ast.ParenthesesExpr, *ast.BinaryOperationExpr, *ast.UnaryOperationExpr,
			*ast.IsNullExpr, *ast.IsTruthExpr, *ast.BetweenExpr, *ast.PatternInExpr, *ast.CaseExpr, *ast.WhenClause:
		default:
			t.refuse(reasonSyntax)
		}
	})
}

// Row returns the row that one execution reads. It returns false if that is not one of the rule's,
// or if a parameter is shown, whose type may depend on earlier executions.
func (r *PointRead) Row(values []value.Value, settings *Settings) (Row, bool) {
	row := r.plan.row(values, settings.Repertoire)
	return row, row.Where != "" && (r.plan.listedKeys == nil || r.plan.listedKeys[row.Where]) &&
		!slices.ContainsFunc(r.shownSlots, func(slot int) bool { return values[slot].Bound })
}
