package rewrite

import (
	"cmp"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/ast"
	"github.com/pingcap/tidb/pkg/parser/format"
	"github.com/pingcap/tidb/pkg/parser/mysql"

	"github.com/hotrow/hotrow/internal/schema"
	"github.com/hotrow/hotrow/internal/sqltext"
)

// Grouping is what a statement needs in order to run, as it was sent, on another client's connection.
type Grouping struct {
	// Obstacle keeps the shape on its own connection.
	Obstacle Reason
	// SetsInsertID means that it may change LAST_INSERT_ID().
	SetsInsertID bool
	// MayWait means that it can wait for another lock when its rows are locked, as for the gap that an index entry moves to.
	MayWait bool
	// KeepsLocks means that it locks all its rows, or else none, even under READ COMMITTED.
	KeepsLocks bool
	Upsert     bool

	locator string // the SQL that finds its rows
	slots   []int  // of the values in that
}

// Grouping says how the plan's shape can share a commit without being summed.
func (p *Plan) Grouping() *Grouping { return &p.grouping }

// Table is the version of the table that the plan is for.
func (p *Plan) Table() *schema.Table { return p.table }

// AppendLocks appends a text that is equal for statements that lock the same rows. u is what Bind made of the values.
func (p *Plan) AppendLocks(dst []byte, u *Update) ([]byte, Reason) {
	g := &p.grouping
	switch {
	case g.Obstacle != "":
		return dst, g.Obstacle
	case len(u.Where) > 0 && (!g.Upsert || p.table.UniqueIndexes == 1):
		return append(dst, u.Where...), ""
	case len(u.Where) == 0 && p.rule.Keys != nil:
		return dst, reasonKeyNotListed
	}
	dst = append(dst, g.locator...)
	for _, slot := range g.slots {
		v := u.values[slot]
		dst = append(binary.AppendUvarint(append(dst, byte(v.Kind)), uint64(len(v.Data))), v.Data...)
	}
	return dst, ""
}

// grouper works out a Grouping. Its compiler is a scratch one.
type grouper struct {
	compiler
	Grouping
	assigned []*schema.Column
}

func compileGrouping(t *tree, table *schema.Table, hasKey bool) Grouping {
	g := grouper{compiler: compiler{Plan: &Plan{table: table}, tree: t}}
	g.KeepsLocks, g.SetsInsertID = hasKey, sqltext.HasWord([]byte(t.shape), "LAST_INSERT_ID")
	switch s := t.statement.(type) {
	case *ast.UpdateStmt:
		g.Obstacle = g.locateUpdate(s)
	case *ast.InsertStmt:
		g.Obstacle = g.locateUpsert(s)
	default:
		g.Obstacle = reasonSyntax
	}
	usesDefaults := g.Upsert || sqltext.HasWord([]byte(t.shape), "DEFAULT")
	for _, c := range table.Columns {
		g.SetsInsertID = g.SetsInsertID || g.Upsert && c.AutoIncrement
		g.MayWait = g.MayWait || (c.Indexed || c.Constrained) && (c.AutoUpdate || slices.Contains(g.assigned, c))
		if (usesDefaults || c.Generated) && usesSession(c.Attributes, false) {
			g.Obstacle = cmp.Or(g.Obstacle, reasonSessionState)
		}
	}
	switch {
	case !table.InnoDB:
		g.Obstacle = reasonEngine
	case g.Obstacle != "":
	case table.UpdateTrigger || g.Upsert && table.InsertTrigger:
		g.Obstacle = reasonTrigger
	case sqltext.HasWord([]byte(t.shape), "SELECT"):
		g.Obstacle = reasonOtherRows
	case usesSession(t.shape, true):
		g.Obstacle = reasonSessionState
	}
	return g.Grouping
}

func (g *grouper) assign(list []*ast.Assignment) {
	for _, assignment := range list {
		g.assigned = append(g.assigned, g.table.Column(assignment.Column.Name.O))
	}
}

func (g *grouper) locateUpdate(s *ast.UpdateStmt) Reason {
	if s.With != nil || s.MultipleTable || !g.target(s.TableRefs) {
		return reasonOtherRows
	}
	g.assign(s.List)
	var terms []ast.Node
	if s.Where != nil {
		for _, term := range conjuncts(s.Where, nil) {
			terms = append(terms, term)
		}
	}
	if s.Order != nil {
		terms = append(terms, s.Order)
	}
	if s.Limit != nil {
		terms = append(terms, s.Limit)
	}
	isAssigned := func(c *schema.Column) bool { return slices.Contains(g.assigned, c) }
	for _, term := range terms {
		use := termUse{table: g.table}
		term.Accept(&use)
		switch changes := slices.ContainsFunc(use.columns, isAssigned); {
		case changes && s.Limit != nil && !g.KeepsLocks: // each takes the next rows, as from a queue of jobs
			return reasonOtherRows
		case changes && !slices.ContainsFunc(use.columns, func(c *schema.Column) bool { return c.Indexed }): // a guard
		default:
			g.locateBy(term)
		}
	}
	return ""
}

func (g *grouper) locateUpsert(s *ast.InsertStmt) Reason {
	if s.IsReplace || s.Select != nil || len(s.OnDuplicate) == 0 || !g.target(s.Table) {
		return reasonOtherRows
	}
	if s.Priority == mysql.DelayedPriority {
		return reasonHint
	}
	g.assign(s.OnDuplicate)
	g.Upsert, g.KeepsLocks, g.MayWait = true, true, g.table.UniqueIndexes > 1
	given := g.table.Columns
	if len(s.Columns) > 0 {
		given = nil
		for _, name := range s.Columns {
			given = append(given, g.table.Column(name.Name.O))
		}
	}
	// The last key, since a primary key beside a natural one is often new in every statement.
	for _, key := range slices.Backward(g.table.Keys) {
		if slices.ContainsFunc(key, func(c *schema.Column) bool { return !slices.Contains(given, c) }) {
			continue
		}
		for _, row := range s.Lists {
			for i, cell := range row {
				if i < len(given) && slices.Contains(key, given[i]) {
					g.locateBy(cell)
				}
			}
		}
		if !strings.Contains(g.locator, "UUID") {
			return ""
		}
	}
	return reasonOtherRows
}

func (g *grouper) locateBy(node ast.Node) {
	var sql strings.Builder
	_ = node.Restore(format.NewRestoreCtx(format.DefaultRestoreFlags, &sql)) // what it leaves out only makes groups larger
	g.locator += sql.String() + ";"
	node.Accept(g)
}

func (g *grouper) Enter(node ast.Node) (ast.Node, bool) {
	if expression, ok := node.(ast.ExprNode); ok {
		if slot, ok := g.tree.slot(expression); ok {
			g.slots = append(g.slots, slot)
		}
	}
	return node, false
}

func (*grouper) Leave(node ast.Node) (ast.Node, bool) { return node, true }
