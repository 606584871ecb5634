package rewrite

import (
	"slices"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/ast"

	"github.com/hotrow/hotrow/internal/rules"
	"github.com/hotrow/hotrow/internal/schema"
	"github.com/hotrow/hotrow/internal/value"
)

// appendKey is the one encoder of Update.Where. It leaves dst empty if a value has no exact form.
func appendKey(dst []byte, key []columnValue, values []value.Value, client schema.Repertoire) []byte {
	for i := range key {
		if i > 0 {
			dst = append(dst, " AND "...)
		}
		column, a := key[i].column, key[i].in(values)
		var ok bool
		dst, ok = appendLiteral(append(append(dst, column.Quoted...), '='), column, a, client)
		if !ok || column.IsTemporal() && secondDigits(a.Data) > column.Scale {
			return dst[:0]
		}
	}
	return dst
}

// storedKey encodes values as the server prints them or the rules file has them. They may come from anywhere.
func storedKey[T string | []byte](columns []*schema.Column, cells []T) string {
	if len(cells) != len(columns) {
		return ""
	}
	key := make([]columnValue, len(columns))
	for i, column := range columns {
		key[i] = columnValue{column, operand{keyword: value.Value{Kind: value.BoundText, Data: []byte(cells[i])}, listed: true}}
	}
	return string(appendKey(nil, key, nil, schema.Unicode))
}

// IdentityOf returns the one condition that stands for a row however a client finds it: its first
// key as stored, in the form of Update.Where. It is empty if that has no exact form.
func IdentityOf(table *schema.Table, cells [][]byte) string {
	return storedKey(table.Keys[0], cells[:len(table.Keys[0])])
}

// Row returns the key, as Update.Where has it, of the only row of a table that a SELECT,
// UPDATE, DELETE or upsert can use. It returns "" if the statement may use others.
// The caller has seen that the statement names the table.
func (t *Template) Row(table *schema.Table, values []value.Value, settings *Settings) string {
	return t.OnlyRow(table, values, settings).Where
}

// findRow counts on the number of SELECTs in the text to rule out subqueries.
func (c *compiler) findRow(selects int) {
	var from *ast.TableRefsClause
	var where ast.ExprNode
	switch s := c.tree.statement.(type) {
	case *ast.SelectStmt:
		from, where, selects = s.From, s.Where, selects-1
	case *ast.UpdateStmt:
		from, where = s.TableRefs, s.Where
	case *ast.DeleteStmt:
		from, where = s.TableRefs, s.Where
	case *ast.InsertStmt:
		if selects == 0 && c.table.UniqueIndexes == 1 {
			c.findInsertedRow(s)
		}
	}
	if from == nil || where == nil || selects != 0 || !c.target(from) {
		return
	}
	var equalities []columnValue
	for _, term := range conjuncts(where, nil) {
		equalities = append(equalities, c.equality(term))
	}
	c.findKey(equalities)
}

func (c *compiler) findInsertedRow(s *ast.InsertStmt) {
	if len(s.Lists) != 1 || len(s.Columns) != len(s.Lists[0]) || c.table.InsertTrigger || !c.target(s.Table) {
		return
	}
	var pairs []columnValue
	for i, name := range s.Columns {
		if stored, ok := c.operand(s.Lists[0][i]); ok {
			pairs = append(pairs, columnValue{c.named(name), stored})
		}
	}
	c.findKey(pairs)
	// A string may be cut to fit, and so land on another row.
	if slices.ContainsFunc(c.key, func(part columnValue) bool { return !part.column.IsExactNumber() }) {
		c.key = nil
	}
}

// ParentRow returns the key of the row that an INSERT's first row refers to by a foreign key, or "".
// own are that key's columns in the child, and all are the child's columns in their order.
func (t *Template) ParentRow(parent *schema.Table, referenced, own, all []string, values []value.Value, settings *Settings) string {
	c, done := t.reader(parent)
	defer done()
	s, ok := c.tree.statement.(*ast.InsertStmt)
	if !ok || len(s.Lists) == 0 {
		return ""
	}
	var pairs []columnValue
	for i, name := range own {
		at := slices.Index(all, name)
		if len(s.Columns) > 0 {
			at = slices.IndexFunc(s.Columns, func(given *ast.ColumnName) bool { return strings.EqualFold(given.Name.O, name) })
		}
		if at < 0 || at >= len(s.Lists[0]) {
			return ""
		}
		if stored, ok := c.operand(s.Lists[0][at]); ok {
			pairs = append(pairs, columnValue{parent.Column(referenced[i]), stored})
		}
	}
	c.findKey(pairs)
	return string(appendKey(nil, c.key, values, settings.Repertoire))
}

// ListedKeys returns a rule's keys as Update.Where has them, or nil if it takes any.
func ListedKeys(rule *rules.Rule, table *schema.Table) (listed map[string]bool) {
	if columns := listedKeyColumns(rule.Keys, table); rule.Keys != nil {
		listed = map[string]bool{}
		for _, key := range rule.Keys {
			listed[storedKey(columns, key)] = true
		}
	}
	return listed
}

// KeyWhere picks a row by the values of the table's first key, as the server prints them.
func KeyWhere(table *schema.Table, cells [][]byte) (where string, ok bool) {
	if len(table.Keys) > 0 {
		where = storedKey(table.Keys[0], cells)
	}
	return where, where != ""
}

// IsCanonicalWhere reports whether a key text is the only one that picks its row by the table's
// first key, so that it names another row than any different text from KeyWhere.
func IsCanonicalWhere(table *schema.Table, where string) bool {
	for _, column := range table.Keys[0] {
		rest, ok := strings.CutPrefix(where, column.Quoted)
		if !ok || !column.IsExactNumber() {
			return false
		}
		_, where, _ = strings.Cut(rest, " AND ")
	}
	return where == ""
}
