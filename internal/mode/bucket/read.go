package bucket

import (
	"fmt"
	"maps"
	"slices"

	"github.com/shopspring/decimal"

	"github.com/hotrow/hotrow/internal/server/schema"
)

// pins are rows' totals as they are now, by key text, to be shown in place of those of a snapshot.
//
// A transaction sees its own version of a base row that it wrote, beside its snapshot's version
// of the buckets. Those do not add up if a fold came in between.
type pins map[string][]decimal.NullDecimal

// lockTotals returns nil if the row does not exist.
func (l *tableLayout) lockTotals(run runner, where string) ([]decimal.NullDecimal, error) {
	row, err := l.lock(run, where)
	for _, held := range row.balances {
		held.addTo(row.base)
	}
	return row.base, err
}

// totalsSQL is a SELECT that stands in for the table, with these columns and with totals for its
// counters. It has no subquery in its list, so the server merges it and keeps using indexes.
// If the reader needs only one row, where may say which.
func (l *tableLayout) totalsSQL(columns []*schema.Column, where string, current pins) string {
	keys := list(l.key, ",", keyPrefix.of)
	sums := list(l.counters, ",", func(c *schema.Column) string { return "SUM(" + deltaPrefix.of(c) + ") " + deltaPrefix.name(c) })
	source := l.side + " s"
	if where != "" {
		source = l.join + " WHERE " + where
	}
	selected := list(columns, ",", func(c *schema.Column) string {
		if i := slices.Index(l.counters, c); i >= 0 {
			return l.totalSQL(i, current) + " " + c.Quoted
		}
		return baseOf(c)
	})
	return "SELECT " + selected + " FROM " + l.table.Quoted + " b LEFT JOIN (SELECT " + keys + "," + sums +
		" FROM " + source + " GROUP BY " + keys + ") s" + l.on
}

func (l *tableLayout) totalSQL(counter int, current pins) string {
	c := l.counters[counter]
	total := baseOf(c) + "+COALESCE(s." + deltaPrefix.name(c) + ",0)"
	if len(current) > 0 {
		when := func(where string) string { return " WHEN " + where + " THEN " + numberSQL(current[where][counter]) }
		total = "CASE" + list(slices.Sorted(maps.Keys(current)), "", when) + " ELSE " + total + " END"
	}
	switch {
	case c.Class == schema.Decimal:
		return fmt.Sprintf("CAST(%s AS DECIMAL(%d,%d))", total, c.Max.NumDigits(), c.Scale)
	case c.Unsigned:
		return "CAST(GREATEST(" + total + ",0) AS UNSIGNED)"
	default:
		return "CAST(" + total + " AS SIGNED)"
	}
}

// shows reports whether plain reads of the base table, in the transaction behind run, give the
// row's current totals. After a gather they do, unless a fold came between the snapshot and the gather.
func (l *tableLayout) shows(run runner, where string) (bool, error) {
	return l.isCurrent(run, where, l.table.Quoted+" b WHERE "+where)
}

// isUnchanged reports whether the row's totals in the snapshot behind run are still its current ones.
func (l *tableLayout) isUnchanged(run runner, where string) (bool, error) {
	return l.isCurrent(run, where, "("+l.totalsSQL(l.counters, where, nil)+" WHERE "+where+") b")
}

func (l *tableLayout) isCurrent(run runner, where, source string) (bool, error) {
	totals, err := l.lockTotals(run, where)
	if err != nil {
		return false, err
	}
	cells, err := run.row("SELECT " + list(l.counters, ",", baseOf) + " FROM " + source + " LIMIT 1")
	if cells == nil {
		return true, err
	}
	shown, err := l.readNumbers(cells)
	return list(shown, ",", numberSQL) == list(totals, ",", numberSQL), err
}
