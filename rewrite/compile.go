package rewrite

import (
	"crypto/sha256"
	"slices"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/ast"

	"github.com/hotrow/hotrow/internal/config/rules"
	"github.com/hotrow/hotrow/internal/server/schema"
	"github.com/hotrow/hotrow/internal/sql/access"
	"github.com/hotrow/hotrow/internal/sql/sqltext"
)

func (t *Tree) compile(rule *rules.Rule) *Plan {
	t.rule = rule
	update, isUpdate := t.Statement().(*ast.UpdateStmt)
	insert, isInsert := t.Statement().(*ast.InsertStmt)
	switch {
	case !t.table.InnoDB:
		t.reason, t.dependency = reasonEngine, reasonEngine
	case !isUpdate && !isInsert:
		t.reason, t.dependency = reasonSyntax, reasonSyntax
	case !t.WritesOneTable():
		t.reason, t.dependency = reasonNotOneRow, ReasonOtherRows
	case isUpdate:
		t.dependency = t.findDependency(false)
		t.update(update)
	default:
		t.dependency = t.findDependency(true)
		t.upsert(insert)
	}
	if t.key == nil {
		if t.reason == "" || t.reason == reasonCondition { // such as an OR of keys
			t.reason = reasonNotOneRow
		}
		return t.Plan
	}
	t.listedKeys = ListedKeys(rule, t.table)
	t.addEffects()
	if isUpdate && t.reason == "" {
		t.needs = needsOf(update)
	}
	return t.Plan
}

func (t *Tree) findDependency(isInsert bool) Reason {
	usesDefaults := isInsert || t.Facts().Has(sqltext.UsesDefault)
	for _, c := range t.table.Columns {
		if c.Keyed && c.AutoUpdate {
			return ReasonOtherRows
		}
		if (usesDefaults || c.Generated) && !access.IsSelfContained(c.Attributes, false) {
			return reasonSessionState
		}
	}
	switch {
	case t.table.UpdateTrigger || isInsert && t.table.InsertTrigger:
		return reasonTrigger
	case t.Facts().Queries > 0:
		return ReasonOtherRows
	case !access.IsSelfContained(t.template.Shape, true):
		return reasonSessionState
	default:
		return ""
	}
}

// needsOf is for a shape that merges, which has one table and calls no routine.
func needsOf(update *ast.UpdateStmt) Needs {
	var uses []string
	Walk(update, func(node ast.Node) {
		switch n := node.(type) {
		case *ast.Assignment:
			uses = append(uses, "write "+n.Column.Name.O)
		case *ast.ColumnNameExpr:
			uses = append(uses, "read "+n.Name.Name.O)
		}
	})
	slices.Sort(uses)
	return sha256.Sum256([]byte(strings.Join(slices.Compact(uses), "\x00")))
}

func (t *Tree) update(s *ast.UpdateStmt) {
	if s.Where == nil {
		return
	}
	if s.IgnoreErr { // LOW_PRIORITY means nothing to InnoDB
		t.refuse(ReasonHint)
	}
	t.where(s.Where)
	t.assignments(s.List)
	// The order is of one row, so it only has to be harmless.
	if s.Order != nil && slices.ContainsFunc(s.Order.Items, func(item *ast.ByItem) bool { return t.column(item.Expr) == nil }) {
		t.refuse(reasonSyntax)
	}
	if s.Limit != nil {
		limit, ok := t.Operand(s.Limit.Count)
		t.limit = &limit
		if !ok {
			t.refuse(reasonSyntax)
		}
	}
}

func (t *Tree) assignments(list []*ast.Assignment) {
	for _, assignment := range list {
		column := t.named(assignment.Column)
		if column == nil {
			return
		}
		if slices.Contains(t.written(), column) {
			t.refuse(reasonNotAdditive)
		}
		t.assignment(column, assignment.Expr)
	}
	if !slices.ContainsFunc(t.clauses.Counters, func(k Counter) bool { return k.Ruled }) {
		t.refuse(reasonNoCounter)
	}
}

func (t *Tree) assignment(column *schema.Column, node ast.ExprNode) {
	ruled := t.IsRuled(column)
	stored, isValue := t.Operand(node)
	if inserted := t.inserted(node); inserted.Column == column {
		stored, isValue = inserted.Operand, true
	}
	switch {
	case isValue && slices.Contains(t.tested, column):
		t.refuse(reasonCompareAndSet)
	case isValue && (!ruled || t.rule.AutoColumns):
		t.clauses.Overwrites = append(t.clauses.Overwrites, ColumnValue{column, stored})
	case !isValue && !column.IsExactNumber():
		t.refuse(reasonColumnType)
	default:
		first := len(t.amounts)
		sum := t.expression(node)
		if sum == nil || sum.Kind == ColumnExpression || !sum.addsTo(column) {
			t.refuse(reasonNotAdditive)
			return
		}
		t.clauses.Counters = append(t.clauses.Counters, Counter{column, sum, t.amounts[first:], ruled})
	}
}

func (t *Tree) written() []*schema.Column {
	columns := slices.Clone(t.clauses.Stamps)
	for _, k := range t.clauses.Counters {
		columns = append(columns, k.Column)
	}
	for _, o := range t.clauses.Overwrites {
		columns = append(columns, o.Column)
	}
	return columns
}

// addEffects takes in what the table's definition makes of the assignments.
func (t *Tree) addEffects() {
	t.stored = slices.Concat(t.clauses.Overwrites, t.clauses.Inserts)
	if t.table.UpdateTrigger {
		t.refuse(reasonTrigger)
	}
	for _, column := range t.table.Columns {
		if column.AutoUpdate && !slices.Contains(t.written(), column) {
			t.clauses.Stamps = append(t.clauses.Stamps, column)
		}
	}
	for _, text := range t.table.Checks {
		if slices.ContainsFunc(t.written(), func(column *schema.Column) bool { return column.IsNamedIn(text) }) && !t.addCheck(text) {
			t.refuse(reasonCheck)
			break
		}
	}
	for _, column := range t.written() {
		t.indexed = t.indexed || column.Indexed
		t.zoned = t.zoned || column.IsTemporal()
		if column.Constrained || column.Generated || column.AutoIncrement {
			t.refuse(reasonConstrained)
		}
	}
	if t.table.ComputesBySession {
		t.refuse(reasonComputed)
	}
}

// addCheck compiles a CHECK constraint that the shape could break, if hotrow can decide it. A batch writes only
// its net result, so the server would not see the values in between.
func (t *Tree) addCheck(text string) bool {
	var scanned Statement
	overwritten := slices.ContainsFunc(t.clauses.Overwrites, func(o ColumnValue) bool { return o.Column.IsNamedIn(text) })
	if overwritten || scanned.Scan([]byte("DO "+text), &Settings{Repertoire: schema.Unicode}) != "" {
		return false
	}
	inner := (&Template{Shape: string(scanned.Shape)}).newTree(t.table)
	do, ok := inner.Statement().(*ast.DoStmt)
	if !ok {
		return false
	}
	check := inner.condition(do.Exprs[0])
	if check == nil {
		return false
	}
	check.Constants = scanned.Values
	t.clauses.Checks = append(t.clauses.Checks, check)
	t.clauses.Reads = including(t.clauses.Reads, inner.clauses.Reads...)
	return true
}

// including appends those that the list lacks.
func including(list []*schema.Column, columns ...*schema.Column) []*schema.Column {
	for _, column := range columns {
		if !slices.Contains(list, column) {
			list = append(list, column)
		}
	}
	return list
}
