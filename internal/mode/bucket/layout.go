package bucket

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hotrow/hotrow/internal/server/backend"
	"github.com/hotrow/hotrow/internal/server/schema"
	"github.com/hotrow/hotrow/internal/sql/access"
	"github.com/hotrow/hotrow/internal/sql/sqltext"
)

const (
	// format is the comment of every table of this package. It changes with their meaning.
	format       = "hotrow buckets, version 1"
	tableOptions = " ENGINE=InnoDB COMMENT='" + format + "'"

	sidePrefix   = "_hotrow_buckets_"
	maxTableName = 64
)

// The columns of a side table. The colon keeps them apart from the base table's in a join.
const (
	claimColumn  = "`hotrow:claim`"
	slotColumn   = "`hotrow:slot`"
	openColumn   = "`hotrow:open`"
	writesColumn = "`hotrow:writes`" // makes a batch that adds up to nothing change its bucket

	keyPrefix   prefix = "key:"
	deltaPrefix prefix = "delta:"
	roomPrefix  prefix = "room:"
	timePrefix  prefix = "time:"
)

var (
	errOtherKey    = errors.New("it was made for another primary key")
	errOtherFormat = errors.New("run the hotrow that made it")
)

// prefix turns the name of a base table's column into that of a side table's.
type prefix string

func (p prefix) name(c *schema.Column) string { return sqltext.Name(string(p) + c.Name) }

// of and baseOf name a column in a join of the base table b with the side table s.
func (p prefix) of(c *schema.Column) string { return "s." + p.name(c) }

func baseOf(c *schema.Column) string { return "b." + c.Quoted }

// sideTable is the name of the table that holds a table's buckets.
func sideTable(table string) string {
	name := []rune(sidePrefix + table)
	if len(name) <= maxTableName {
		return string(name)
	}
	sum := sha256.Sum256([]byte(table))
	return fmt.Sprintf("%s_%x", string(name[:maxTableName-9]), sum[:4])
}

// keepsLatestTime reports whether buckets can keep a column's latest value until a fold.
func keepsLatestTime(c *schema.Column) bool {
	return (c.Class == schema.DateTime || c.Class == schema.Timestamp) && !c.Constrained && !c.Generated &&
		len(c.Name) <= maxColumnName
}

// columnTypes are a table's, by the column's name in lower case.
type columnTypes map[string]string

func (types columnTypes) of(p prefix, c *schema.Column) string {
	return types[strings.ToLower(string(p)+c.Name)]
}

func (types columnTypes) count(p prefix) int {
	return len(filter(slices.Collect(maps.Keys(types)), func(name string) bool { return strings.HasPrefix(name, string(p)) }))
}

// describe returns nil types if there is no such table.
func describe(conn *backend.Conn, schema, table string) (types columnTypes, comment string, err error) {
	where := " WHERE TABLE_SCHEMA=" + sqltext.Text(schema) + " AND TABLE_NAME=" + sqltext.Text(table)
	results, err := conn.Run("SELECT TABLE_COMMENT FROM information_schema.TABLES"+where,
		"SELECT COLUMN_NAME, CONCAT(COLUMN_TYPE, COALESCE(CONCAT(' COLLATE ', COLLATION_NAME), '')) FROM information_schema.COLUMNS"+where)
	if err != nil || len(results[0].Rows) == 0 {
		return nil, "", err
	}
	types = columnTypes{}
	for _, row := range results[1].Rows {
		types[strings.ToLower(string(row[0]))] = string(row[1])
	}
	return types, string(results[0].Rows[0][0]), nil
}

// tableLayout is one version of a table with its side table. The side table, not the rule, says
// which columns have buckets, so that instances with different rules read the same totals.
type tableLayout struct {
	registry
	table                *schema.Table
	key, counters, times []*schema.Column
	side                 string      // quoted, with its schema
	types                columnTypes // of the side table
	join, on             string      // the base table as b, then the side table as s
}

func newLayout(table *schema.Table, types columnTypes) *tableLayout {
	l := &tableLayout{
		registry: newRegistry(table.Schema, table.Name), table: table, side: sqltext.TableName(table.Schema, sideTable(table.Name)), types: types,
		counters: filter(table.Columns, func(c *schema.Column) bool { return types.of(deltaPrefix, c) != "" && c.IsExactNumber() }),
		times:    filter(table.Columns, func(c *schema.Column) bool { return types.of(timePrefix, c) != "" && keepsLatestTime(c) }),
	}
	if len(table.Keys) > 0 {
		l.key = table.Keys[0]
	}
	l.on = " ON " + list(l.key, " AND ", func(c *schema.Column) string { return keyPrefix.of(c) + "=" + baseOf(c) })
	l.join = table.Quoted + " b STRAIGHT_JOIN " + l.side + " s FORCE INDEX (PRIMARY)" + l.on
	return l
}

// loadLayout returns nil if there is no side table, and known itself if that still holds.
func loadLayout(conn *backend.Conn, table *schema.Table, known *tableLayout) (*tableLayout, error) {
	types, comment, err := describe(conn, table.Schema, sideTable(table.Name))
	if types == nil {
		return nil, err
	}
	l := newLayout(table, types)
	if comment != format {
		return nil, fmt.Errorf("table %s is marked %q and this hotrow reads %q; %w", l.side, comment, format, errOtherFormat)
	}
	if l.key == nil || len(l.key) != types.count(keyPrefix) || slices.ContainsFunc(l.key, func(c *schema.Column) bool { return types.of(keyPrefix, c) == "" }) {
		return nil, cmp.Or(l.checkEmpty(conn, "the primary key"), fmt.Errorf("run DROP TABLE %s, which is empty: %w", l.side, errOtherKey))
	}
	if len(l.counters) != types.count(deltaPrefix) {
		if err := l.checkEmpty(conn, "a counter"); err != nil {
			return nil, err
		}
	}
	if known != nil && known.table == table && maps.Equal(known.types, types) {
		return known, nil
	}
	return l, nil
}

// checkEmpty returns an error if the side table holds what no longer fits the table. Closed buckets add up to nothing.
func (l *tableLayout) checkEmpty(conn *backend.Conn, what string) error {
	open, err := l.hasSlot(conn.Run, openColumn)
	if open {
		return fmt.Errorf("%s of %s changed while %s held buckets; restore it and run hotrow settle", what, l.table.Quoted, l.side)
	}
	return err
}

func (l *tableLayout) hasSlot(run runner, where string) (bool, error) {
	row, err := run.row("SELECT 1 FROM " + l.side + " WHERE " + where + " LIMIT 1")
	return row != nil, err
}

// ignores reports whether an UPDATE of the table alone means the same whether or not its rows are split.
func (l *tableLayout) ignores(update *access.Scan) bool {
	return len(l.table.Checks) == 0 && !l.table.UpdateTrigger && !slices.ContainsFunc(l.table.Columns, func(c *schema.Column) bool {
		return (slices.Contains(l.counters, c) || slices.Contains(l.times, c)) && update.MayName(c.Name) ||
			(c.Constrained || c.IsExactNumber()) && update.Assigns(c.Name)
	})
}

// indexOf finds a column of another load of the same table.
func indexOf(columns []*schema.Column, column *schema.Column) int {
	return slices.IndexFunc(columns, func(c *schema.Column) bool { return c.Name == column.Name })
}

func filter[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}

func list[T any](items []T, separator string, sql func(T) string) string {
	parts := make([]string, len(items))
	for i, item := range items {
		parts[i] = sql(item)
	}
	return strings.Join(parts, separator)
}
