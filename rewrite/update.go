package rewrite

import (
	"github.com/shopspring/decimal"

	"github.com/hotrow/hotrow/internal/server/schema"
	"github.com/hotrow/hotrow/internal/sql/value"
)

// Update is one execution of a Plan. It reuses its storage from one Bind to the next.
type Update struct {
	// Where picks the row, in hotrow's own SQL. It is empty if the statement has no known row.
	// Equal texts mean the same row; different ones may too, by collation or another key.
	Where []byte
	// Magnitude is roughly how much the statement adds or takes away.
	Magnitude int64

	plan       *Plan
	values     []value.Value
	repertoire schema.Repertoire
	zone       string // empty if any will do
	scratch    []byte
}

// Bind sets u to the plan's statement with these values, to which it keeps a reference.
// Even with a Reason not to merge, u.Where may name the row.
func (p *Plan) Bind(u *Update, values []value.Value, settings *Settings) Reason {
	*u = Update{Where: u.Where[:0], scratch: u.scratch, plan: p, values: values, repertoire: settings.Repertoire}
	if p.zoned {
		u.zone = settings.Zone
	}
	if p.key == nil {
		return p.reason
	}
	u.Where = appendKey(u.Where, p.key, values, u.repertoire)
	switch {
	case len(u.Where) == 0:
		return reasonValue
	case p.listedKeys != nil && !p.listedKeys[string(u.Where)]:
		u.Where = u.Where[:0]
		return ReasonKeyNotListed
	case p.reason != "":
		return p.reason
	case !u.valuesArePlain():
		return reasonValue
	default:
		return u.bindAmounts()
	}
}

func (u *Update) valuesArePlain() bool {
	p, ok := u.plan, true
	for i := 0; ok && i < len(p.clauses.Probes); i++ {
		u.scratch, ok = u.AppendProbe(u.scratch[:0], &p.clauses.Probes[i])
	}
	for i := 0; ok && i < len(p.stored); i++ {
		u.scratch, ok = u.AppendLiteral(u.scratch[:0], p.stored[i].Column, p.stored[i].In(u.values))
	}
	for i := 0; ok && i < len(p.amounts); i++ {
		a := p.amounts[i].In(u.values)
		_, ok = a.digits()
	}
	if ok && p.limit != nil {
		a := p.limit.In(u.values)
		d, _ := a.digits()
		ok = (a.Kind == value.Integer || a.Kind == value.Unsigned) && !d.negative && d.count() > 0 && d.count() <= maxInt64Digits
	}
	return ok
}

func (u *Update) bindAmounts() Reason {
	for _, k := range u.plan.clauses.Counters {
		for i := range k.amounts {
			a := k.amounts[i].In(u.values)
			d, _ := a.digits()
			if len(d.fraction) > k.Column.Scale {
				return reasonRounding
			}
			if k.Ruled {
				u.Magnitude = max(u.Magnitude, d.magnitude())
			}
		}
	}
	return ""
}

// AppendProbe encodes one of its probes as SQL, if that has an exact form.
func (u *Update) AppendProbe(dst []byte, p *Probe) ([]byte, bool) {
	dst, ok := append(append(dst, p.Column.Quoted...), p.operator...), true
	for i := 0; ok && i < len(p.operands); i++ {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst, ok = appendLiteral(dst, p.Column, p.operands[i].In(u.values), u.repertoire)
	}
	return append(dst, p.closing...), ok
}

// Table is the version of the table that u was planned against.
func (u *Update) Table() *schema.Table { return u.plan.table }

// IsUpsert reports whether u came as INSERT ... ON DUPLICATE KEY UPDATE.
func (u *Update) IsUpsert() bool { return u.plan.clauses.Inserts != nil }

// Deprecations is how many warnings MySQL gives for the statement's syntax.
func (u *Update) Deprecations() int { return u.plan.deprecations }

// MayWait reports whether writing can wait for another lock once the row is locked:
// moving an index entry waits for whoever holds the gap that it moves to.
func (u *Update) MayWait() bool { return u.plan.indexed }

// Plan is the plan that u executes.
func (u *Update) Plan() *Plan { return u.plan }

// Values are those of the shape's slots.
func (u *Update) Values() []value.Value { return u.values }

// Zone is the time zone that u must run in, or "" for any.
func (u *Update) Zone() string { return u.zone }

// Amount returns what u adds to one of its counters.
func (u *Update) Amount(k Counter) decimal.Decimal {
	v := evaluation{row: make([]Number, len(u.plan.table.Columns)), values: u.values} // of zeros, so that a sum is its amount
	return v.number(k.Sum).Decimal
}

// StoredNumbersFit checks the numbers that u looks for or stores against their columns' ranges.
func (u *Update) StoredNumbersFit(pairs []ColumnValue) bool {
	for i := range pairs {
		column, a := pairs[i].Column, pairs[i].In(u.values)
		if !column.IsExactNumber() || a.Clock != "" || a.Kind == value.Null {
			continue
		}
		// Zero asks AUTO_INCREMENT for a new id.
		if d, _ := a.digits(); !column.Holds(d.decimal()) || column.AutoIncrement && u.IsUpsert() && d.count() == 0 {
			return false
		}
	}
	return true
}
