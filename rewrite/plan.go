package rewrite

import (
	"crypto/sha256"
	"slices"
	"strings"
	"sync"

	"github.com/hotrow/hotrow/internal/config/rules"
	"github.com/hotrow/hotrow/internal/server/schema"
	"github.com/hotrow/hotrow/internal/sql/value"
)

// Plan is what one shape does to one version of a table. It never changes once made.
type Plan struct {
	template *Template
	rule     *rules.Rule
	table    *schema.Table
	derived  sync.Map // by Derivation

	// reason keeps the shape from merging. It may still have a key, and so a row to queue on.
	reason     Reason
	key        []ColumnValue
	keyIndex   int             // in the table's Keys
	listedKeys map[string]bool // the rule's keys as Update.Where has them; nil means any key

	clauses    Clauses
	stored     []ColumnValue // the Overwrites and Inserts
	amounts    []Operand     // every operand in arithmetic or a guard
	limit      *Operand
	insertID   *schema.Column
	dependency Reason
	needs      Needs

	deprecations int  // uses of VALUES(), each of which MySQL warns of
	zoned        bool // the session's time zone matters
	indexed      bool // it writes an indexed column
}

// Table is the version of the table that the plan is for.
func (p *Plan) Table() *schema.Table { return p.table }

// Rule is the version of the rule that the plan is for.
func (p *Plan) Rule() *rules.Rule { return p.rule }

// IsRuled reports whether the rule lists a column, or under columns: auto whether it may be a counter.
func (p *Plan) IsRuled(column *schema.Column) bool {
	if p.rule.AutoColumns {
		return column.IsExactNumber() && !column.Keyed
	}
	return slices.ContainsFunc(p.rule.Columns, func(name string) bool { return strings.EqualFold(name, column.Name) })
}

// Obstacle returns what keeps the plan's shape from merging whatever its values are.
func (p *Plan) Obstacle() Reason { return p.reason }

// IsSelfContained reports whether the shape only writes rows of its table: it runs no stored code,
// and neither reads nor changes its session, but for LAST_INSERT_ID(value).
func (p *Plan) IsSelfContained() bool { return p.dependency == "" }

// Dependency says why the shape is not self-contained.
func (p *Plan) Dependency() Reason { return p.dependency }

// Key is the unique key by which the shape finds its one row, or nil.
func (p *Plan) Key() []*schema.Column {
	if p.key == nil {
		return nil
	}
	return p.table.Keys[p.keyIndex]
}

// Needs is equal for UPDATEs of one table that read and write the same columns, and so need the same privileges.
// It is zero where hotrow is not sure of all that a shape needs.
type Needs [sha256.Size]byte

// Needs returns those of the plan's shape.
func (p *Plan) Needs() Needs { return p.needs }

// Clauses are what a shape that merges tests and writes. They are shared, and must not be changed.
type Clauses struct {
	Guards     []*Condition // decided here, against the row's numbers
	Probes     []Probe      // decided by the server while it locks the row
	Checks     []*Condition // the CHECK constraints on what the shape writes
	Counters   []Counter
	Overwrites []ColumnValue
	Stamps     []*schema.Column // ON UPDATE CURRENT_TIMESTAMP columns that the shape leaves alone
	Inserts    []ColumnValue    // of an upsert; nil for UPDATE
	Reads      []*schema.Column // the numbers that a decision needs
}

// Clauses returns those of the plan's shape.
func (p *Plan) Clauses() *Clauses { return &p.clauses }

// Counter is an assignment column = column ± amounts.
type Counter struct {
	Column  *schema.Column
	Sum     *Expression
	amounts []Operand
	Ruled   bool
}

// ColumnValue pairs a column with the value that a statement looks for or stores in it.
type ColumnValue struct {
	Column *schema.Column
	Operand
}

// clockFunctions are the only functions of a client's that run under hotrow's account.
var clockFunctions = []string{"NOW", "CURRENT_TIMESTAMP", "LOCALTIME", "LOCALTIMESTAMP", "UTC_TIMESTAMP", "UNIX_TIMESTAMP"}

// UnixClock is the one clock that gives a number.
const UnixClock = "UNIX_TIMESTAMP()"

// Operand is a value in a shape: a slot, a keyword such as NULL or TRUE, or the clock.
type Operand struct {
	slot    int
	keyword value.Value // used instead of the slot if it has a Kind
	Clock   string      // likewise: SQL, rebuilt from clockFunctions
	minuses int         // the minus signs before it
}

// Argument is an operand in one execution.
type Argument struct {
	value.Value
	Clock   string
	minuses int
}

// In returns the operand as it is among the values of one execution.
func (o *Operand) In(values []value.Value) Argument {
	a := Argument{o.keyword, o.Clock, o.minuses}
	if o.keyword.Kind == value.Unsupported && o.Clock == "" {
		a.Value = values[o.slot]
	}
	return a
}

// ColumnSet is a set of one table's columns. Beyond 64 columns it errs on the large side.
type ColumnSet uint64

// Add puts a column in the set.
func (s *ColumnSet) Add(column *schema.Column) { *s |= 1 << (column.Position % 64) }

// Columns lists the set.
func (s ColumnSet) Columns(table *schema.Table) []*schema.Column {
	return slices.DeleteFunc(slices.Clone(table.Columns), func(c *schema.Column) bool { return s&(1<<(c.Position%64)) == 0 })
}
