package rewrite

import (
	"slices"
	"strconv"
	"strings"

	"github.com/shopspring/decimal"

	"github.com/hotrow/hotrow/internal/server/schema"
)

// WriteSQL returns the statements that store the batch's net result. Every row that they name
// is locked and known to exist, so none is ever created.
func (b *Batch) WriteSQL() (statements []string) {
	var together []*lockedRow
	var updates []rowUpdate
	for _, r := range b.rows {
		switch {
		case r.first == nil:
		case r.earlier != nil: // it goes through each of its earlier states
			before := r.before
			for _, state := range append(r.earlier, r) {
				if assignments := b.assignments(&lockedRow{before: before, after: state.after, stores: state.stores}); assignments != "" {
					statements = append(statements, b.updateSQL(rowUpdate{r.first.Row(), assignments}))
				}
				before = state.after
			}
		case b.upsertEqualsUpdate(r):
			together = append(together, r)
		default:
			if assignments := b.assignments(r); assignments != "" {
				updates = append(updates, rowUpdate{r.first.Row(), assignments})
			}
		}
	}
	for _, alike := range byStatement(updates, func(a, b rowUpdate) bool { return a.assignments == b.assignments && a.index == b.index }) {
		statements = append(statements, b.updateSQL(alike...))
	}
	if len(together) > 0 {
		statements = append(statements, b.upsertSQL(together))
	}
	return statements
}

// DropUnlessMoved leaves the row of l out of WriteSQL unless that surely changes it, and reports whether it has.
func (b *Batch) DropUnlessMoved(l *Lookup) bool {
	dropped := l.row == nil || !slices.ContainsFunc(b.table.Columns, l.row.moved)
	if dropped && l.row != nil {
		l.row.first = nil
	}
	return dropped
}

// moved reports whether sums have left a column with another value.
func (r *lockedRow) moved(column *schema.Column) bool {
	before, after := r.before[column.Position], r.after[column.Position]
	return column.IsExactNumber() && !after.Null && !r.stores[column.Position].isSet() && (before.Null || !after.Equal(before.Decimal))
}

// delta returns what sums have added to a column, counting NULL as zero.
func (r *lockedRow) delta(column *schema.Column) decimal.Decimal {
	if !r.moved(column) {
		return decimal.Zero
	}
	return r.after[column.Position].Sub(r.before[column.Position].Decimal)
}

type rowUpdate struct {
	Row
	assignments string
}

// updateSQL is for rows that change alike, and are found by the same key.
func (b *Batch) updateSQL(alike ...rowUpdate) string {
	wheres := make([]string, len(alike))
	for i, u := range alike {
		wheres[i] = u.Where
	}
	table, where := b.anyOf(alike[0].index, wheres)
	return "UPDATE " + table + " SET " + alike[0].assignments + " WHERE " + where
}

func (b *Batch) assignments(r *lockedRow) string {
	var assignments []string
	for _, column := range b.table.Columns {
		var sql string
		switch s, delta := r.stores[column.Position], r.delta(column); {
		case s.stamp: // spelled out, since the net result may change nothing else
			sql = "NOW(" + strconv.Itoa(column.Scale) + ")"
		case s.from != nil:
			sql = s.literal()
		case !r.moved(column):
			continue
		case r.before[column.Position].Null || delta.Abs().Cmp(maxSigned) > 0:
			sql = r.after[column.Position].String()
		case delta.IsNegative():
			sql = column.Quoted + delta.String()
		default:
			sql = column.Quoted + "+" + delta.String()
		}
		assignments = append(assignments, column.Quoted+"="+sql)
	}
	return strings.Join(assignments, ",")
}

// upsertEqualsUpdate reports whether inserting the row's deltas is valid, collides with
// that row alone and has no other effect.
func (b *Batch) upsertEqualsUpdate(r *lockedRow) bool {
	t := b.table
	if !t.InsertsGranted || t.UniqueIndexes != 1 || t.InsertTrigger || t.ForeignKeys || len(t.Checks) > 0 {
		return false
	}
	for _, part := range r.first.plan.key { // a value may equal the row's key and yet not fit the column
		if _, fits := r.first.AppendLiteral(nil, part.Column, part.In(r.first.values)); !fits {
			return false
		}
	}
	obstructs := func(column *schema.Column) bool {
		switch {
		case column.AutoIncrement || column.Generated || r.stores[column.Position].from != nil:
			return true
		case r.moved(column):
			return r.before[column.Position].Null || !column.Holds(r.delta(column))
		default:
			return !column.Optional && !slices.Contains(t.Keys[0], column)
		}
	}
	return slices.ContainsFunc(t.Columns, r.moved) && !slices.ContainsFunc(t.Columns, obstructs)
}

func (b *Batch) upsertSQL(rows []*lockedRow) string {
	var additions, tuples []string
	var counters []*schema.Column
	for _, column := range b.table.Columns {
		if slices.ContainsFunc(rows, func(r *lockedRow) bool { return r.moved(column) }) {
			counters = append(counters, column)
			additions = append(additions, column.Quoted+"="+column.Quoted+"+VALUES("+column.Quoted+")")
		}
	}
	for _, r := range rows {
		var cells []string
		for _, part := range r.first.plan.key {
			literal, _ := r.first.AppendLiteral(nil, part.Column, part.In(r.first.values))
			cells = append(cells, string(literal))
		}
		for _, column := range counters {
			cells = append(cells, r.delta(column).String())
		}
		tuples = append(tuples, "("+strings.Join(cells, ",")+")")
	}
	return "INSERT INTO " + b.table.Quoted + " (" + schema.QuotedList(slices.Concat(b.table.Keys[0], counters)) + ") VALUES " +
		strings.Join(tuples, ",") + " ON DUPLICATE KEY UPDATE " + strings.Join(additions, ",")
}
