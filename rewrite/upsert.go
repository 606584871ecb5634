package rewrite

import (
	"slices"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/ast"
	"github.com/pingcap/tidb/pkg/parser/mysql"

	"github.com/hotrow/hotrow/internal/server/schema"
)

// upsert plans INSERT ... ON DUPLICATE KEY UPDATE as an update of a row that exists.
// The server builds the new row before it finds the old one, so that row must be valid too.
func (t *Tree) upsert(s *ast.InsertStmt) {
	if len(s.Lists) != 1 || len(s.PartitionNames) > 0 {
		return
	}
	if s.IgnoreErr || s.Priority == mysql.DelayedPriority {
		t.refuse(ReasonHint)
	}
	given := t.newRow(s)
	t.assignments(s.OnDuplicate)
	if t.table.InsertTrigger {
		t.refuse(reasonTrigger)
	}
	mayCollide := t.table.UniqueIndexes
	for _, column := range t.table.Columns {
		isGiven := slices.Contains(given, column)
		t.zoned = t.zoned || isGiven && column.IsTemporal()
		if column.Generated || !isGiven && !column.Optional {
			t.refuse(reasonUpsert)
		}
		if column.AutoIncrement {
			t.insertID, t.clauses.Reads = column, including(t.clauses.Reads, column)
			if !isGiven && slices.Contains(slices.Concat(t.table.Keys...), column) {
				mayCollide-- // a fresh id equals no other
			}
		}
	}
	// A foreign key may be checked before the row is found to exist.
	if mayCollide != 1 || len(t.table.Checks) > 0 || t.table.ForeignKeys {
		t.refuse(reasonUpsert)
	}
}

// newRow reads the Inserts and the key of a statement with one row, and returns the columns that it gives.
func (t *Tree) newRow(s *ast.InsertStmt) (given []*schema.Column) {
	for _, name := range s.Columns {
		given = append(given, t.named(name))
	}
	if given == nil {
		given = t.table.Columns
	}
	if len(given) != len(s.Lists[0]) || slices.Contains(given, nil) {
		t.refuse(reasonSyntax)
		return nil
	}
	for i, column := range given {
		if stored, ok := t.Operand(s.Lists[0][i]); ok {
			t.clauses.Inserts = append(t.clauses.Inserts, ColumnValue{column, stored})
		} else {
			t.refuse(reasonUpsert)
		}
	}
	t.findKey(t.clauses.Inserts)
	return given
}

// inserted resolves VALUES(column), or alias.column, to what the upsert would have inserted. For anything else the column is nil.
func (t *Tree) inserted(node ast.ExprNode) ColumnValue {
	var name string
	deprecations := 0
	switch n := Unwrap(node).(type) {
	case *ast.ValuesExpr:
		name, deprecations = n.Column.Name.Name.O, 1
	case *ast.ColumnNameExpr:
		if t.template.rowAlias != "" && strings.EqualFold(n.Name.Table.O, t.template.rowAlias) {
			name = n.Name.Name.O
		}
	}
	for _, insert := range t.clauses.Inserts {
		if insert.Column == t.table.Column(name) {
			t.deprecations += deprecations
			return insert
		}
	}
	return ColumnValue{}
}
