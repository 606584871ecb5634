package bucket

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/shopspring/decimal"

	"github.com/hotrow/hotrow/internal/client/session"
	"github.com/hotrow/hotrow/internal/server/schema"
	"github.com/hotrow/hotrow/rewrite"
)

// rowChange is an update reduced to what can be done without knowing the counters' totals.
// It matches its row, without error, if its tests hold and each counter's total is at least its
// floor and far from the top of its range. So a lower bound on each total is enough to accept it.
type rowChange struct {
	layout    *tableLayout // that it fits
	where     string
	tests     string // each with " AND " before it
	additions []addition
	times     []store // such as updated_at
	numbers   []store // that are no counters
	zone      string  // that the SQL must run in, or "" for any
}

// addition is what a change does to one counter. The delta of a counter that is only guarded is zero.
type addition struct {
	column *schema.Column
	delta  decimal.Decimal
	floor  decimal.Decimal // never below zero or -delta
	peak   decimal.Decimal // the furthest that the counter rises on the way
}

func (a addition) taken() decimal.Decimal { return decimal.Max(decimal.Zero, a.delta.Neg()) }

type store struct {
	column *schema.Column
	sql    string
}

// changeOf returns nil unless an update can go to these buckets.
func (l *tableLayout) changeOf(u *rewrite.Update) (*rowChange, rewrite.Reason) {
	c, reason := reduce(u)
	if reason != "" {
		return nil, reason
	}
	if u.Table().Fingerprint != l.table.Fingerprint || slices.ContainsFunc(l.counters, c.isTested) ||
		slices.ContainsFunc(c.additions, func(a addition) bool { return indexOf(l.counters, a.column) < 0 }) ||
		slices.ContainsFunc(c.times, func(s store) bool { return indexOf(l.times, s.column) < 0 }) ||
		slices.ContainsFunc(c.numbers, func(s store) bool { return indexOf(l.counters, s.column) >= 0 }) {
		return nil, session.ReasonUnavailable
	}
	c.layout = l
	return c, ""
}

// isTested errs on the side of yes, since a string may spell the name.
func (c *rowChange) isTested(column *schema.Column) bool {
	return strings.Contains(c.tests, column.Quoted)
}

// then extends c with a change that follows it. It returns nil if that is nil, or they must stay apart.
func (c *rowChange) then(next *rowChange) *rowChange {
	if next == nil || c.where != next.where || c.tests != next.tests || c.zone != "" && next.zone != "" && c.zone != next.zone {
		return nil
	}
	c.zone = cmp.Or(c.zone, next.zone)
	for _, n := range next.additions {
		a := c.additionTo(n.column)
		a.floor, a.peak = decimal.Max(a.floor, n.floor.Sub(a.delta)), decimal.Max(a.peak, a.delta.Add(n.peak))
		a.delta = a.delta.Add(n.delta)
	}
	c.times, c.numbers = overwrite(c.times, next.times), overwrite(c.numbers, next.numbers)
	// Tests are made once, so they must not depend on what an earlier change stores.
	if slices.ContainsFunc(slices.Concat(c.times, c.numbers), func(s store) bool { return c.isTested(s.column) }) {
		return nil
	}
	return c
}

func overwrite(stores, later []store) []store {
	for _, next := range later {
		stores = append(slices.DeleteFunc(stores, func(s store) bool { return s.column.Name == next.column.Name }), next)
	}
	return stores
}

func (c *rowChange) additionTo(column *schema.Column) *addition {
	i := slices.IndexFunc(c.additions, func(a addition) bool { return a.column.Name == column.Name })
	if i < 0 {
		i, c.additions = len(c.additions), append(c.additions, addition{column: column})
	}
	return &c.additions[i]
}

// bucketSQL adds the change to one slot. It changes one row or none.
func (c *rowChange) bucketSQL(s *split, slot int) string {
	var set, tests strings.Builder
	for _, a := range c.additions {
		delta, room := deltaPrefix.of(a.column), roomPrefix.of(a.column)
		if !a.delta.IsZero() {
			set.WriteString("," + addSQL(a.delta, delta, room))
		}
		if a.delta.IsNegative() {
			tests.WriteString(" AND " + room + ">=" + a.delta.Neg().String())
		}
		if a.peak.IsPositive() {
			tests.WriteString(" AND " + room + "<=" + s.account(a).capacity.Sub(a.peak).String())
		}
		tests.WriteString(" AND b." + a.column.Quoted + "+" + room + ">=" + a.floor.String())
	}
	for _, t := range c.times {
		set.WriteString("," + timePrefix.of(t.column) + "=" + t.sql)
	}
	for _, n := range c.numbers {
		tests.WriteString(" AND b." + n.column.Quoted + "<=>" + n.sql)
	}
	return "UPDATE " + c.layout.join + " SET s." + writesColumn + "=s." + writesColumn + "+1" + set.String() +
		" WHERE " + c.where + c.tests + " AND s." + claimColumn + "=" + s.id.String() +
		" AND s." + slotColumn + "=" + strconv.Itoa(slot+1) + " AND s." + openColumn + "=1" + tests.String()
}

// baseSQL makes the change in the base row, if that alone shows that it matches.
func (c *rowChange) baseSQL() string {
	var set []string
	var tests strings.Builder
	for _, a := range c.additions {
		if !a.delta.IsZero() {
			set = append(set, addSQL(a.delta, a.column.Quoted))
		}
		tests.WriteString(" AND " + a.column.Quoted + " BETWEEN " + a.floor.String() + " AND " + baseCeiling(a.column).Sub(a.peak).String())
	}
	for _, s := range slices.Concat(c.times, c.numbers) {
		set = append(set, s.column.Quoted+"="+s.sql)
	}
	first := c.additions[0].column.Quoted
	return "UPDATE " + c.layout.table.Quoted + " SET " + cmp.Or(strings.Join(set, ","), first+"="+first) + " WHERE " + c.where + c.tests + tests.String()
}

// addSQL assigns each column its sum with an amount.
func addSQL(amount decimal.Decimal, columns ...string) string {
	signed := amount.String()
	if !amount.IsNegative() {
		signed = "+" + signed
	}
	return list(columns, ",", func(column string) string { return column + "=" + column + signed })
}
