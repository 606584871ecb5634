package rewrite

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/ast"
	"github.com/pingcap/tidb/pkg/parser/opcode"
	"github.com/pingcap/tidb/pkg/parser/test_driver"

	"github.com/hotrow/hotrow/internal/server/schema"
	"github.com/hotrow/hotrow/internal/sql/sqltext"
	"github.com/hotrow/hotrow/internal/sql/value"
)

// Tree is a shape's syntax tree, with its names resolved against one table.
// What is read off it goes into a Plan of its own, which is unfinished unless compile returns it.
type Tree struct {
	*Plan
	alias  string
	tested []*schema.Column // by the WHERE clause
}

// refuse notes the first obstacle. Reading goes on, to find the key regardless.
func (t *Tree) refuse(reason Reason) { t.reason = cmp.Or(t.reason, reason) }

// Statement is nil if the parser refused the shape.
func (t *Tree) Statement() ast.StmtNode { return t.template.statement }

// Facts are those of the shape's text.
func (t *Tree) Facts() *sqltext.Facts { return &t.template.facts }

// WritesOneTable reports whether the statement is an UPDATE or upsert of the table, without a join.
func (t *Tree) WritesOneTable() bool {
	switch s := t.Statement().(type) {
	case *ast.UpdateStmt:
		return s.With == nil && !s.MultipleTable && t.target(s.TableRefs)
	case *ast.InsertStmt:
		return !s.IsReplace && s.Select == nil && len(s.OnDuplicate) > 0 && t.target(s.Table)
	default:
		return false
	}
}

// target checks that a statement names one whole table. The caller has matched it to the rule.
func (t *Tree) target(refs *ast.TableRefsClause) bool {
	source, ok := refs.TableRefs.Left.(*ast.TableSource)
	if !ok || refs.TableRefs.Right != nil {
		return false
	}
	name, ok := source.Source.(*ast.TableName)
	if !ok || len(name.PartitionNames) > 0 || !strings.EqualFold(name.Name.O, t.table.Name) {
		return false
	}
	if len(name.IndexHints) > 0 {
		t.refuse(ReasonHint)
	}
	t.alias = cmp.Or(source.AsName.O, name.Name.O)
	return true
}

// named resolves a column name. The server has the last word on the spelling of qualifiers,
// when the client's right to run the shape is proved.
func (t *Tree) named(name *ast.ColumnName) *schema.Column {
	column := t.table.Column(name.Name.O)
	if column == nil || name.Table.O != "" && !strings.EqualFold(name.Table.O, t.alias) {
		t.refuse(reasonUnknownColumn)
		return nil
	}
	return column
}

// column returns the column that node is, or nil.
func (t *Tree) column(node ast.ExprNode) *schema.Column {
	if name, ok := Unwrap(node).(*ast.ColumnNameExpr); ok {
		return t.named(name.Name)
	}
	return nil
}

// Slot returns the index of a ? among a statement's values.
func (t *Tree) Slot(node ast.ExprNode) (int, bool) {
	if marker, ok := node.(*test_driver.ParamMarkerExpr); ok {
		return slices.BinarySearch(t.template.slots, marker.Offset)
	}
	return 0, false
}

// Operand returns false unless node is a plain value or the clock.
func (t *Tree) Operand(node ast.ExprNode) (o Operand, ok bool) {
	switch n := Unwrap(node).(type) {
	case *ast.UnaryOperationExpr:
		o, ok = t.Operand(n.V)
		if n.Op == opcode.Minus {
			o.minuses++
		}
		return o, ok && o.Clock == "" && (n.Op == opcode.Minus || n.Op == opcode.Plus)
	case *test_driver.ValueExpr:
		if n.Kind() == test_driver.KindInt64 { // TRUE or FALSE
			return Operand{keyword: value.Value{Kind: value.Integer, Data: strconv.AppendInt(nil, n.GetInt64(), 10)}}, true
		}
		return Operand{keyword: value.Value{Kind: value.Null}}, n.Kind() == test_driver.KindNull
	case *ast.FuncCallExpr:
		o.Clock = clockSQL(n)
		return o, o.Clock != ""
	default:
		o.slot, ok = t.Slot(n)
		return o, ok
	}
}

// clockSQL rebuilds a call of one of clockFunctions, and returns "" for any other.
func clockSQL(call *ast.FuncCallExpr) string {
	name := strings.ToUpper(call.FnName.L)
	if !slices.Contains(clockFunctions, name) || call.Schema.O != "" {
		return ""
	}
	if len(call.Args) == 0 {
		return name + "()"
	}
	digits, ok := call.Args[0].(*test_driver.ValueExpr)
	if !ok || len(call.Args) > 1 || name+"()" == UnixClock || digits.Kind() == test_driver.KindNull || digits.GetUint64() > 6 {
		return ""
	}
	return name + "(" + strconv.FormatUint(digits.GetUint64(), 10) + ")"
}

// comparison reads a column compared with a value, either way round. For anything else the column is nil.
func (t *Tree) comparison(node ast.ExprNode) (ColumnValue, opcode.Op) {
	if n, ok := node.(*ast.BinaryOperationExpr); ok && comparisonSQL[n.Op] != "" {
		if right, ok := t.Operand(n.R); ok {
			return ColumnValue{t.column(n.L), right}, n.Op
		}
		if left, ok := t.Operand(n.L); ok {
			return ColumnValue{t.column(n.R), left}, mirrored[n.Op]
		}
	}
	return ColumnValue{}, 0
}

// Equality reads a = b, where the table goes by alias. The column is nil unless that compares one with a value.
func (t *Tree) Equality(alias string, a, b ast.ExprNode) ColumnValue {
	t.alias = alias
	pair, _ := t.comparison(&ast.BinaryOperationExpr{Op: opcode.EQ, L: a, R: b})
	return pair
}

// equalities reads each term as column = value or column IN (value).
func (t *Tree) equalities(terms []ast.ExprNode) []ColumnValue {
	pairs := make([]ColumnValue, len(terms))
	for i, term := range terms {
		if in, ok := term.(*ast.PatternInExpr); ok && !in.Not && len(in.List) == 1 {
			pairs[i] = t.Equality(t.alias, in.Expr, in.List[0])
		} else if pair, op := t.comparison(term); op == opcode.EQ {
			pairs[i] = pair
		}
	}
	return pairs
}

// Unwrap strips parentheses.
func Unwrap(node ast.ExprNode) ast.ExprNode {
	if inner, ok := node.(*ast.ParenthesesExpr); ok {
		return Unwrap(inner.Expr)
	}
	return node
}

// Conjuncts appends the terms that AND joins.
func Conjuncts(node ast.ExprNode, found []ast.ExprNode) []ast.ExprNode {
	node = Unwrap(node)
	if and, ok := node.(*ast.BinaryOperationExpr); ok && and.Op == opcode.LogicAnd {
		return Conjuncts(and.R, Conjuncts(and.L, found))
	}
	return append(found, node)
}

// Walk visits a node and all below it.
func Walk(node ast.Node, visit func(ast.Node)) { node.Accept(walker(visit)) }

type walker func(ast.Node)

func (w walker) Enter(node ast.Node) (ast.Node, bool) {
	w(node)
	return node, false
}

func (walker) Leave(node ast.Node) (ast.Node, bool) { return node, true }
