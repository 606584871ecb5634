package bucket

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/shopspring/decimal"

	"github.com/hotrow/hotrow/internal/server/backend"
	"github.com/hotrow/hotrow/internal/server/schema"
)

// runner runs statements in order on one connection.
type runner func(statements ...string) ([]backend.Result, error)

// row returns the first row of a query, or nil.
func (run runner) row(sql string) ([][]byte, error) {
	results, err := run(sql)
	if err != nil || len(results[0].Rows) == 0 {
		return nil, err
	}
	return results[0].Rows[0], nil
}

func (l *tableLayout) readNumbers(cells [][]byte) ([]decimal.NullDecimal, error) {
	numbers := make([]decimal.NullDecimal, len(cells))
	for i, cell := range cells {
		if err := numbers[i].UnmarshalText(cell); err != nil {
			return nil, fmt.Errorf("reading the buckets of %s: %w", l.table.Quoted, err)
		}
	}
	return numbers, nil
}

func numberSQL(n decimal.NullDecimal) string {
	if !n.Valid {
		return "NULL"
	}
	return n.Decimal.String()
}

// lockedRow is a base row and its buckets, all locked exclusively. Its slices follow the layout's.
type lockedRow struct {
	base     []decimal.NullDecimal // nil if the row does not exist
	timesSet []decimal.NullDecimal // zero where a time column is NULL
	others   []decimal.NullDecimal // as asked of lockSQL
	balances map[claimID]balance
}

// balance is what the slots of one claim hold.
type balance struct {
	open  bool
	sums  []decimal.NullDecimal
	times [][]byte // the latest stored, or nil
}

func (b balance) isEmpty() bool {
	return !b.open && !slices.ContainsFunc(b.sums, func(sum decimal.NullDecimal) bool { return !sum.Decimal.IsZero() }) &&
		len(slices.Concat(b.times...)) == 0
}

func (b balance) addTo(totals []decimal.NullDecimal) {
	for i, sum := range b.sums {
		totals[i].Decimal = totals[i].Decimal.Add(sum.Decimal)
	}
}

// lockSQL can read other columns of numbers too.
func (l *tableLayout) lockSQL(where string, others ...*schema.Column) string {
	each := func(columns []*schema.Column, function string, name func(*schema.Column) string) string {
		return list(columns, "", func(c *schema.Column) string { return "," + function + "(" + name(c) + ")" })
	}
	// The LIMIT overrides a client's sql_select_limit.
	return "SELECT s." + claimColumn + ",MAX(s." + openColumn + ")" + each(l.counters, "MAX", baseOf) + each(l.counters, "SUM", deltaPrefix.of) +
		each(l.times, "COUNT", baseOf) + each(others, "MAX", baseOf) + each(l.times, "MAX", timePrefix.of) + " FROM " + l.table.Quoted +
		" b LEFT JOIN " + l.side + " s FORCE INDEX (PRIMARY)" + l.on + " WHERE " + where + " GROUP BY s." + claimColumn + " LIMIT 65536 FOR UPDATE"
}

func (l *tableLayout) lock(run runner, where string) (lockedRow, error) {
	results, err := run(l.lockSQL(where))
	if err != nil {
		return lockedRow{}, err
	}
	return l.readLocked(results[0])
}

func (l *tableLayout) readLocked(result backend.Result) (lockedRow, error) {
	row := lockedRow{balances: map[claimID]balance{}}
	for _, cells := range result.Rows {
		held := balance{open: string(cells[1]) == "1", times: cells[len(cells)-len(l.times):]}
		numbers, err := l.readNumbers(cells[2 : len(cells)-len(l.times)])
		if err != nil {
			return row, err
		}
		row.base, numbers = numbers[:len(l.counters)], numbers[len(l.counters):]
		held.sums, numbers = numbers[:len(l.counters)], numbers[len(l.counters):]
		row.timesSet, row.others = numbers[:len(l.times)], numbers[len(l.times):]
		if cells[0] != nil {
			row.balances[claimID(integer(cells[0]))] = held
		}
	}
	return row, nil
}

// moveSQL moves all that some claims hold to the base row, in one statement. It then moves leases
// back to each of so many slots, and opens them. With no slots, it closes all.
func (l *tableLayout) moveSQL(where string, balances map[claimID]balance, leases []decimal.Decimal, slots int) string {
	var base, side []string
	ids := slices.Sorted(maps.Keys(balances))
	for i, c := range l.counters {
		var moved decimal.Decimal
		cases := ""
		for _, id := range ids {
			amount := balances[id].sums[i].Decimal.Sub(leases[i].Mul(decimal.New(int64(slots), 0)))
			moved, cases = moved.Add(amount), cases+" WHEN "+id.String()+" THEN "+amount.String()
		}
		if !moved.IsZero() {
			base = append(base, addSQL(moved, baseOf(c)))
		}
		side = append(side, fmt.Sprintf("%s=%[1]s-IF(s.%s=0,CASE s.%s%s END,0)", deltaPrefix.of(c), slotColumn, claimColumn, cases),
			fmt.Sprintf("%s=IF(s.%s=0,0,%s)", roomPrefix.of(c), slotColumn, leases[i]))
	}
	// Each time moves forward to the latest that a bucket holds, and ON UPDATE CURRENT_TIMESTAMP must not take a fold for a change.
	for _, c := range l.table.Columns {
		latest := ""
		if i := slices.Index(l.times, c); i >= 0 {
			for _, held := range balances {
				latest = max(latest, string(held.times[i]))
			}
			side = append(side, timePrefix.of(c)+"=NULL")
		}
		if latest != "" {
			base = append(base, fmt.Sprintf("%s=IF(%[1]s>=%s,%[1]s,%[2]s)", baseOf(c), "CAST('"+notOfTime.ReplaceAllString(latest, "")+"' AS DATETIME(6))"))
		} else if c.AutoUpdate {
			base = append(base, baseOf(c)+"="+baseOf(c))
		}
	}
	side = append(side, "s."+openColumn+"="+strconv.FormatBool(slots > 0))
	return "UPDATE " + l.join + " SET " + strings.Join(append(base, side...), ",") + " WHERE " + where +
		" AND s." + claimColumn + " IN (" + list(ids, ",", claimID.String) + ")"
}

var notOfTime = regexp.MustCompile(`[^-0-9:. ]`)

// closeBuckets empties some of a row's buckets into it, within the open transaction of the connection behind run.
// The row stays locked until that ends. A failure leaves nothing half done.
func (l *tableLayout) closeBuckets(run runner, where string, wanted func(claimID) bool) error {
	row, err := l.lock(run, where)
	maps.DeleteFunc(row.balances, func(id claimID, held balance) bool { return !wanted(id) || held.isEmpty() })
	if err == nil && len(row.balances) > 0 {
		_, err = run(l.moveSQL(where, row.balances, make([]decimal.Decimal, len(l.counters)), 0))
	}
	return err
}

// retire folds a claim's buckets into the base row and deletes them with the claim.
// It may be run by anyone, at any time, any number of times.
func (l *tableLayout) retire(conn *backend.Conn, c claim) error {
	ofClaim, deleteClaim := " WHERE "+claimColumn+"="+c.id.String(), "DELETE FROM "+l.claims+" WHERE claim="+c.id.String()
	results, err := conn.Run(l.revokeSQL(c.id), "SELECT 1 FROM "+l.side+ofClaim+" LIMIT 1")
	switch {
	case err != nil:
		return err
	case len(results[1].Rows) == 0: // once revoked, it never gets any side rows, and so needs no lock on its base row
		_, err = conn.Run(deleteClaim)
		return err
	case c.where == "":
		return fmt.Errorf("the key of claim %s does not fit %s", c.id, l.table.Quoted)
	}
	if _, err := conn.Begin(); err != nil {
		return err
	}
	if err := l.closeBuckets(conn.Run, c.where, func(id claimID) bool { return id == c.id }); err != nil {
		return err
	}
	// Left to itself, the server scans a small table, and waits for other rows' buckets.
	return conn.Commit("DELETE "+l.side+" FROM "+l.side+" FORCE INDEX (claim)"+ofClaim, deleteClaim)
}
