package rewrite

import (
	"slices"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/ast"

	"github.com/hotrow/hotrow/internal/schema"
	"github.com/hotrow/hotrow/internal/value"
)

// Row returns the key, as Update.Where has it, of the only row of a table that a SELECT,
// UPDATE, DELETE or upsert can use. It returns "" if the statement may use others.
// The caller has seen that the statement names the table.
func (t *Template) Row(table *schema.Table, values []value.Value, settings *Settings) string {
	t.mu.Lock()
	if t.tree == nil {
		t.tree = parse(t.Shape)
	}
	c := compiler{Plan: &Plan{table: table}, tree: t.tree}
	t.mu.Unlock()
	if c.findRow(strings.Count(strings.ToUpper(t.Shape), "SELECT")); c.key == nil {
		return ""
	}
	var terms []string
	for _, part := range c.key {
		a := part.in(values)
		literal, ok := appendLiteral(nil, part.column, a, settings.Repertoire)
		if !ok || part.column.Class == schema.Timestamp {
			return ""
		}
		terms = append(terms, part.column.Quoted+"="+string(literal))
	}
	return strings.Join(terms, " AND ")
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

// KeyWhere picks a row by the values of the table's first key, as the server prints them.
// They are encoded afresh, so they may come from anywhere.
func KeyWhere(table *schema.Table, cells [][]byte) (string, bool) {
	if len(table.Keys) == 0 || len(cells) != len(table.Keys[0]) {
		return "", false
	}
	var terms []string
	for i, column := range table.Keys[0] {
		a := listedValue(string(cells[i]))
		if column.Class == schema.Binary {
			a.Kind = value.Bytes
		}
		literal, ok := appendLiteral(nil, column, a, schema.Unicode)
		if !ok {
			return "", false
		}
		terms = append(terms, column.Quoted+"="+string(literal))
	}
	return strings.Join(terms, " AND "), true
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
