package rewrite

import (
	"cmp"
	"slices"

	"github.com/hotrow/hotrow/internal/server/schema"
)

// Verdict is what becomes of one update. The zero Verdict means that it matched no row.
type Verdict struct {
	// Reason is set if the server must run the statement itself, to give its own error,
	// warning or answer. The batch then takes no account of it.
	Reason Reason
	// Later is set if the update reads what an earlier one overwrote, and so needs the next batch.
	Later bool

	Matched, Changed bool
	InsertID         uint64
}

// Decide runs one update against its row as the updates before it left it.
func (b *Batch) Decide(step Step) Verdict {
	u, p := step.update, step.update.plan
	r := step.lookup.row
	switch {
	case p.table != b.table:
		return Verdict{Reason: reasonSchemaChanged}
	case !u.StoredNumbersFit(p.stored):
		return Verdict{Reason: reasonValue}
	case r == nil:
		return Verdict{Reason: u.whyNotMissing()}
	case r.overwrote(p):
		return Verdict{Later: true}
	}
	matched, reason := u.testGuards(r.after)
	for i, probe := range step.probes {
		switch {
		case step.lookup.answers[probe]:
		case i >= len(p.clauses.Probes):
			reason = reasonValue
		case p.clauses.Probes[i].ruledOut:
			reason = reasonImpossibleWhere
		default:
			matched = false
		}
	}
	if reason != "" || !matched {
		return Verdict{Reason: reason}
	}
	return r.apply(u)
}

// DecideAt returns the verdict that an update would get if its row had these numbers. It changes nothing.
func (b *Batch) DecideAt(step Step, numbers []Number) Verdict {
	step.lookup = &Lookup{answers: step.lookup.answers, row: newLockedRow(numbers)}
	return b.Decide(step)
}

// whyNotMissing says why an update whose row does not exist cannot be told that it matched none.
func (u *Update) whyNotMissing() Reason {
	switch {
	case u.IsUpsert():
		return reasonMissingRow
	case !u.StoredNumbersFit(u.plan.key):
		return reasonValue
	case slices.ContainsFunc(u.plan.clauses.Probes, func(p Probe) bool { return p.ruledOut }):
		return reasonImpossibleWhere
	}
	_, reason := u.testGuards(slices.Repeat([]Number{{Null: true}}, len(u.plan.table.Columns)))
	return reason
}

func (u *Update) testGuards(numbers []Number) (matched bool, reason Reason) {
	v := evaluation{row: numbers, values: u.values}
	matched = true
	for _, guard := range u.plan.clauses.Guards {
		if v.truth(guard) != isTrue {
			matched = false
			if v.mayBeImpossible(guard) {
				reason = reasonImpossibleWhere
			}
		}
	}
	if v.unsure {
		reason = reasonRange
	}
	return matched, reason
}

func (r *lockedRow) overwrote(p *Plan) bool {
	return slices.ContainsFunc(p.clauses.Reads, func(c *schema.Column) bool { return r.stores[c.Position].isSet() }) ||
		slices.ContainsFunc(p.clauses.Probes, func(t Probe) bool { return r.stores[t.Column.Position].isSet() })
}

func (r *lockedRow) apply(u *Update) Verdict {
	p := u.plan
	r.trial = append(r.trial[:0], r.after...)
	v := evaluation{row: r.after, values: u.values}
	changed, movesIndex := false, false
	for i := range p.clauses.Counters {
		column := p.clauses.Counters[i].Column
		old, sum := r.after[column.Position], v.number(p.clauses.Counters[i].Sum)
		if v.unsure || !sum.Null && !column.Holds(sum.Decimal) {
			return Verdict{Reason: reasonRange}
		}
		if !sum.Null && (old.Null || !sum.Equal(old.Decimal)) {
			r.trial[column.Position], changed = columnNumber(column, sum.Decimal), true
			movesIndex = movesIndex || column.Indexed
		}
	}
	for _, check := range p.clauses.Checks {
		v = evaluation{row: r.trial, values: check.Constants}
		if v.truth(check) == isFalse || v.unsure {
			return Verdict{Reason: reasonCheck}
		}
	}
	if !changed {
		if len(p.clauses.Overwrites) > 0 || u.IsUpsert() {
			return Verdict{Reason: reasonMayBeUnchanged}
		}
		return Verdict{Matched: true}
	}
	if movesIndex || p.indexed && r.overwritesIndex(u) {
		if r.movedIndex {
			r.earlier = append(r.earlier, &lockedRow{after: slices.Clone(r.after), stores: slices.Clone(r.stores)})
		}
		r.movedIndex = true
	}
	r.after, r.trial = r.trial, r.after
	r.first = cmp.Or(r.first, u)
	for i := range p.clauses.Overwrites {
		r.stores[p.clauses.Overwrites[i].Column.Position] = store{from: u, value: &p.clauses.Overwrites[i]}
	}
	for _, column := range p.clauses.Stamps {
		r.stores[column.Position] = store{stamp: true}
	}
	verdict := Verdict{Matched: true, Changed: true}
	if p.insertID != nil {
		verdict.InsertID = insertID(r.after[p.insertID.Position])
	}
	return verdict
}

// overwritesIndex reports whether a plain value of u may change an indexed column. The clock has one value for a batch.
func (r *lockedRow) overwritesIndex(u *Update) bool {
	for i := range u.plan.clauses.Overwrites {
		next := store{from: u, value: &u.plan.clauses.Overwrites[i]}
		last := r.stores[next.value.Column.Position]
		if next.value.Column.Indexed && (last.from == nil || last.literal() != next.literal()) {
			return true
		}
	}
	return false
}

// insertID gives an id the 64 bits that the protocol has for it.
func insertID(id Number) uint64 {
	if id.IsNegative() {
		return uint64(id.IntPart())
	}
	return id.BigInt().Uint64()
}
