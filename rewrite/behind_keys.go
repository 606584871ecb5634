package rewrite

import (
	"cmp"
	"slices"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/ast"
	"github.com/pingcap/tidb/pkg/parser/opcode"

	"github.com/hotrow/hotrow/internal/schema"
	"github.com/hotrow/hotrow/internal/value"
)

// MaxReadKeys is the most rows that a read by key may name.
const MaxReadKeys = 1000

// Keys are the only rows of a table that a statement can see.
type Keys struct {
	Wheres []string
	// Identities is set if each of Wheres is its row's identity.
	Identities bool
}

// KeysRead returns the rows to which a SELECT's WHERE limits the table of refs, or none if it does not.
func (t *Template) KeysRead(refs *References, values []value.Value, client schema.Repertoire) Keys {
	c, done := t.reader(refs.table)
	defer done()
	statement, isSelect := c.tree.statement.(*ast.SelectStmt)
	named := 0
	for _, s := range refs.splice {
		if s.derived {
			named++
		}
	}
	if !isSelect || named != 1 || statement.From == nil || statement.Where == nil || !c.findAlias(statement.From.TableRefs) {
		return Keys{}
	}
	keys := Keys{Identities: true}
	for _, pairs := range c.alternatives(statement.Where) {
		if c.key = nil; c.findKey(pairs) == nil || isZoned(c.key) {
			return Keys{}
		}
		where := string(appendKey(nil, c.key, values, client))
		if where == "" {
			return Keys{}
		}
		keys.Wheres, keys.Identities = append(keys.Wheres, where), keys.Identities && isIdentity(c.key, c.table)
	}
	slices.Sort(keys.Wheres)
	keys.Wheres = slices.Compact(keys.Wheres)
	return keys
}

func (c *compiler) findAlias(node ast.ResultSetNode) bool {
	switch n := node.(type) {
	case *ast.Join:
		return c.findAlias(n.Left) || c.findAlias(n.Right)
	case *ast.TableSource:
		if name, ok := n.Source.(*ast.TableName); ok && strings.EqualFold(name.Name.O, c.table.Name) {
			c.alias = cmp.Or(n.AsName.O, name.Name.O)
			return true
		}
	}
	return false
}

// alternatives returns sets of equalities on key columns, one of which holds for each row that
// passes node. What it cannot read gives one empty set.
func (c *compiler) alternatives(node ast.ExprNode) [][]columnValue {
	var found [][]columnValue
	switch n := unwrap(node).(type) {
	case *ast.BinaryOperationExpr:
		switch n.Op {
		case opcode.LogicAnd:
			found = crossed(c.alternatives(n.L), c.alternatives(n.R))
		case opcode.LogicOr:
			found = append(c.alternatives(n.L), c.alternatives(n.R)...)
		case opcode.EQ:
			found = append(found, c.equalities(n.L, n.R))
		}
	case *ast.PatternInExpr:
		for i := 0; i < len(n.List) && !n.Not; i++ {
			found = append(found, c.equalities(n.Expr, n.List[i]))
		}
	}
	if len(found) == 0 || len(found) > MaxReadKeys || slices.ContainsFunc(found, func(pairs []columnValue) bool { return len(pairs) == 0 }) {
		return [][]columnValue{nil}
	}
	return found
}

func crossed(left, right [][]columnValue) [][]columnValue {
	if len(left)*len(right) > MaxReadKeys {
		return nil
	}
	var both [][]columnValue
	for _, a := range left {
		for _, b := range right {
			both = append(both, slices.Concat(a, b))
		}
	}
	return both
}

// equalities reads a = b, where both may be rows.
func (c *compiler) equalities(a, b ast.ExprNode) []columnValue {
	left, leftIsRow := unwrap(a).(*ast.RowExpr)
	right, rightIsRow := unwrap(b).(*ast.RowExpr)
	var pairs []columnValue
	if leftIsRow && rightIsRow && len(left.Values) == len(right.Values) {
		for i := range left.Values {
			pairs = append(pairs, c.equalities(left.Values[i], right.Values[i])...)
		}
		return pairs
	}
	pair := c.equality(&ast.BinaryOperationExpr{Op: opcode.EQ, L: a, R: b})
	if slices.ContainsFunc(c.table.Keys, func(key []*schema.Column) bool { return slices.Contains(key, pair.column) }) {
		pairs = append(pairs, pair)
	}
	return pairs
}
