package behind

import (
	"cmp"
	"slices"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/ast"
	"github.com/pingcap/tidb/pkg/parser/opcode"

	"github.com/hotrow/hotrow/internal/client/session"
	"github.com/hotrow/hotrow/internal/server/schema"
	"github.com/hotrow/hotrow/rewrite"
)

// maxReadKeys is the most rows that a read by key may name.
const maxReadKeys = 1000

// keyFinder reads a WHERE clause for the keys of one table.
type keyFinder struct {
	tree  *rewrite.Tree
	table *schema.Table
	alias string
}

// keysRead returns the rows to which a SELECT's WHERE limits the table of refs.
func (h *handler) keysRead(refs *rewrite.References) rowKeys {
	template, values := h.Values()
	if template == nil || h.Settings.Obstacle == session.ReasonSQLMode {
		return rowKeys{}
	}
	tree, done := template.Tree(refs.Table)
	defer done()
	f := keyFinder{tree: tree, table: refs.Table}
	statement, isSelect := tree.Statement().(*ast.SelectStmt)
	if !isSelect || refs.Count() != 1 || statement.From == nil || statement.Where == nil || !f.findAlias(statement.From.TableRefs) {
		return rowKeys{}
	}
	keys := rowKeys{table: f.table, areIdentities: true}
	for _, pairs := range f.alternatives(statement.Where) {
		row := tree.Row(pairs, values, h.Settings.Repertoire)
		if row.Where == "" {
			return rowKeys{}
		}
		keys.wheres = append(keys.wheres, row.Where)
		keys.areIdentities = keys.areIdentities && isIdentity(row.Key(), f.table)
	}
	slices.Sort(keys.wheres)
	keys.wheres = slices.Compact(keys.wheres)
	return keys
}

func (f *keyFinder) findAlias(node ast.ResultSetNode) bool {
	switch n := node.(type) {
	case *ast.Join:
		return f.findAlias(n.Left) || f.findAlias(n.Right)
	case *ast.TableSource:
		if name, ok := n.Source.(*ast.TableName); ok && strings.EqualFold(name.Name.O, f.table.Name) {
			f.alias = cmp.Or(n.AsName.O, name.Name.O)
			return true
		}
	}
	return false
}

// alternatives returns sets of equalities on key columns, one of which holds for each row that
// passes node. What it cannot read gives one empty set.
func (f *keyFinder) alternatives(node ast.ExprNode) [][]rewrite.ColumnValue {
	var found [][]rewrite.ColumnValue
	switch n := rewrite.Unwrap(node).(type) {
	case *ast.BinaryOperationExpr:
		switch n.Op {
		case opcode.LogicAnd:
			found = crossed(f.alternatives(n.L), f.alternatives(n.R))
		case opcode.LogicOr:
			found = append(f.alternatives(n.L), f.alternatives(n.R)...)
		case opcode.EQ:
			found = append(found, f.equalities(n.L, n.R))
		}
	case *ast.PatternInExpr:
		for i := 0; i < len(n.List) && !n.Not; i++ {
			found = append(found, f.equalities(n.Expr, n.List[i]))
		}
	}
	if len(found) == 0 || len(found) > maxReadKeys || slices.ContainsFunc(found, func(pairs []rewrite.ColumnValue) bool { return len(pairs) == 0 }) {
		return [][]rewrite.ColumnValue{nil}
	}
	return found
}

func crossed(left, right [][]rewrite.ColumnValue) [][]rewrite.ColumnValue {
	if len(left)*len(right) > maxReadKeys {
		return nil
	}
	var both [][]rewrite.ColumnValue
	for _, a := range left {
		for _, b := range right {
			both = append(both, slices.Concat(a, b))
		}
	}
	return both
}

// equalities reads a = b, where both may be rows.
func (f *keyFinder) equalities(a, b ast.ExprNode) []rewrite.ColumnValue {
	left, leftIsRow := rewrite.Unwrap(a).(*ast.RowExpr)
	right, rightIsRow := rewrite.Unwrap(b).(*ast.RowExpr)
	var pairs []rewrite.ColumnValue
	if leftIsRow && rightIsRow && len(left.Values) == len(right.Values) {
		for i := range left.Values {
			pairs = append(pairs, f.equalities(left.Values[i], right.Values[i])...)
		}
		return pairs
	}
	pair := f.tree.Equality(f.alias, a, b)
	if slices.ContainsFunc(f.table.Keys, func(key []*schema.Column) bool { return slices.Contains(key, pair.Column) }) {
		pairs = append(pairs, pair)
	}
	return pairs
}
