package rewrite

import (
	"github.com/hotrow/hotrow/internal/schema"
	"github.com/hotrow/hotrow/internal/value"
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
	if reason := u.bindKey(); reason != "" {
		u.Where = u.Where[:0]
		return reason
	}
	if p.reason != "" {
		return p.reason
	}
	if !u.valuesArePlain() {
		return reasonValue
	}
	return u.bindAmounts()
}

func (u *Update) bindKey() Reason {
	p := u.plan
	if u.Where = appendKey(u.Where, p.key, u.values, u.repertoire); len(u.Where) == 0 {
		return reasonValue
	}
	if p.listedKeys != nil && !p.listedKeys[string(u.Where)] {
		return reasonKeyNotListed
	}
	return ""
}

func (u *Update) valuesArePlain() bool {
	p, ok := u.plan, true
	for i := 0; ok && i < len(p.probes); i++ {
		u.scratch, ok = u.appendProbe(u.scratch[:0], &p.probes[i])
	}
	for _, stores := range [...][]columnValue{p.overwrites, p.inserts} {
		for i := 0; ok && i < len(stores); i++ {
			u.scratch, ok = appendStored(u.scratch[:0], stores[i].column, stores[i].in(u.values), u.repertoire)
		}
	}
	for i := 0; ok && i < len(p.amounts); i++ {
		a := p.amounts[i].in(u.values)
		_, ok = a.digits()
	}
	if ok && p.limit != nil {
		a := p.limit.in(u.values)
		d, _ := a.digits()
		ok = (a.Kind == value.Integer || a.Kind == value.Unsigned) && !d.negative && d.count() > 0 && d.count() <= maxInt64Digits
	}
	return ok
}

func (u *Update) bindAmounts() Reason {
	for _, k := range u.plan.counters {
		for i := range k.amounts {
			a := k.amounts[i].in(u.values)
			d, _ := a.digits()
			if len(d.fraction) > k.column.Scale {
				return reasonRounding
			}
			if k.ruled {
				u.Magnitude = max(u.Magnitude, d.magnitude())
			}
		}
	}
	return ""
}

func (u *Update) appendProbe(dst []byte, p *probe) ([]byte, bool) {
	dst, ok := append(append(dst, p.column.Quoted...), p.operator...), true
	for i := 0; ok && i < len(p.operands); i++ {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst, ok = appendLiteral(dst, p.column, p.operands[i].in(u.values), u.repertoire)
	}
	return append(dst, p.closing...), ok
}

// Table is the version of the table that u was planned against.
func (u *Update) Table() *schema.Table { return u.plan.table }

// IsUpsert reports whether u came as INSERT ... ON DUPLICATE KEY UPDATE.
func (u *Update) IsUpsert() bool { return u.plan.inserts != nil }

// Deprecations is how many warnings MySQL gives for the statement's syntax.
func (u *Update) Deprecations() int { return u.plan.deprecations }

// MayWait reports whether writing can wait for another lock once the row is locked:
// moving an index entry waits for whoever holds the gap that it moves to.
func (u *Update) MayWait() bool { return u.plan.indexed }
