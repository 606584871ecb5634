package rewrite

import (
	"slices"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/opcode"
	"github.com/shopspring/decimal"

	"github.com/hotrow/hotrow/internal/schema"
)

const maxMovingColumns = 4 // each doubles the cases that Promise tries

var (
	// For writers that it is not told of, a row needs room for twice what is under way.
	underWayFactor = decimal.New(2, 0)
	// A promise is tested for so many more updates like it: the first of these that holds.
	spareUpdates = []decimal.Decimal{decimal.New(1<<16, 0), decimal.New(1<<8, 0), decimal.New(8, 0)}
)

// Forecast tells, from a recent read that took no lock, which updates of one row will change it.
// A Promise holds as long as every other write of the row goes by Promise or Admit.
// The zero Forecast has read nothing.
type Forecast struct {
	batch  *Batch
	lookup *Lookup
	loaded int // how many columns and probes the last read had

	open   []*underWay
	moving movement // of all that are open. Its stores and the bounds may include some that have ended.
	bounds underWay // the tightest limits of their promises
	// What has ended since the last read began, and what the read in flight will show.
	ended, ending movement
	trend         []swing // by column position: how the row moved between the last two reads
}

// swing is how far a number may move each way, or the two ends of where it may be.
type swing struct{ down, up decimal.Decimal }

func (s *swing) add(delta decimal.Decimal) {
	if delta.IsNegative() {
		s.down = s.down.Add(delta)
	} else if delta.IsPositive() {
		s.up = s.up.Add(delta)
	}
}

// movement is what some updates may do to a row.
type movement struct {
	swings []swing // by column position
	stores ColumnSet
}

func (m *movement) add(other movement) {
	if m.stores |= other.stores; m.swings == nil {
		m.swings = slices.Clone(other.swings)
		return
	}
	for i, s := range other.swings {
		m.swings[i].add(s.down)
		m.swings[i].add(s.up)
	}
}

// underWay is an update that may or may not have run.
type underWay struct {
	movement
	// Of one that was answered and has yet to run: what it tests, and where each of those numbers may be.
	tests  ColumnSet
	limits map[int]swing
}

// Promise is a Verdict given ahead of time.
type Promise struct {
	Verdict Verdict

	update *underWay
}

// Covers reports whether the last read has all that u needs. If not, the next one will.
// It must not be called between ReadSQL and Load.
func (f *Forecast) Covers(u *Update) bool {
	if !f.adopt(u) {
		return false
	}
	if _, added := f.batch.Add(f.lookup, u); !added {
		f.restart(u)
		f.batch.Add(f.lookup, u)
	}
	return f.isLoaded()
}

func (f *Forecast) isLoaded() bool { return f.loaded == len(f.lookup.columns)+len(f.lookup.probes) }

// adopt reports whether the Forecast is of u's version of the table, or can be from now on.
func (f *Forecast) adopt(u *Update) bool {
	if (f.batch == nil || f.batch.table != u.plan.table) && len(f.open) == 0 {
		*f = Forecast{}
		f.restart(u)
	}
	return f.batch.table == u.plan.table
}

func (f *Forecast) restart(u *Update) {
	f.batch, f.loaded = NewBatch(u.plan.table), -1
	f.lookup = f.batch.Lookup(string(u.Where))
}

// Zone is the time zone that ReadSQL must run in, or "" for any.
func (f *Forecast) Zone() string { return f.batch.Zone() }

// ReadSQL begins a read of the row, which must show every update that has ended.
func (f *Forecast) ReadSQL() string {
	f.ending.add(f.ended)
	f.ended = movement{}
	return strings.TrimSuffix(f.batch.LockSQL(f.lookup), " FOR UPDATE")
}

// IsReading reports whether a result of ReadSQL is still what Load takes.
func (f *Forecast) IsReading(sql string) bool { return f.batch.LockSQL(f.lookup) == sql+" FOR UPDATE" }

// Load takes the result of ReadSQL. The row is expected to move again as it did since the last.
func (f *Forecast) Load(rows [][][]byte) error {
	l, last, moving := f.lookup, f.lookup.row, f.movement().swings
	f.batch.rows, f.batch.found, l.row, l.answers, f.loaded = nil, nil, nil, nil, len(l.columns)+len(l.probes)
	f.ending, f.trend = movement{}, make([]swing, len(moving))
	if len(rows) == 0 {
		return nil
	}
	if err := f.batch.Load(l, rows[0]); err != nil {
		return err
	}
	for _, column := range l.columns {
		if i := column.Position; last != nil && (!moving[i].up.IsZero() || !moving[i].down.IsZero()) { // a jump in any other is no trend
			f.trend[i].add(l.row.before[i].Sub(last.before[i].Decimal))
		}
	}
	return nil
}

// movement is all that the last read may lack.
func (f *Forecast) movement() movement {
	all := movement{swings: make([]swing, len(f.batch.table.Columns))}
	all.add(f.ended)
	all.add(f.ending)
	all.add(f.moving)
	return all
}

func movementOf(u *Update) movement {
	p := u.plan
	m := movement{swings: make([]swing, len(p.table.Columns))}
	v := evaluation{row: make([]number, len(m.swings)), values: u.values} // of zeros, so that a sum is its amount
	for _, k := range p.counters {
		m.swings[k.column.Position].add(v.number(k.value).Decimal)
	}
	for _, o := range p.overwrites {
		m.stores.add(o.column)
	}
	for _, column := range p.stamps {
		m.stores.add(column)
	}
	return m
}

// keepsPromises reports whether every open promise holds however much of a movement comes first.
func (f *Forecast) keepsPromises(all movement) bool {
	seen := f.lookup.row
	if all.stores&f.bounds.tests != 0 || seen == nil && f.bounds.limits != nil {
		return false
	}
	for i, limit := range f.bounds.limits {
		if seen.before[i].Add(all.swings[i].down).LessThan(limit.down) || seen.before[i].Add(all.swings[i].up).GreaterThan(limit.up) {
			return false
		}
	}
	return true
}

// fits returns all that the last read may lack with one more update, and whether that keeps every promise.
func (f *Forecast) fits(next *underWay) (all movement, ok bool) {
	for _, exact := range [...]bool{false, true} {
		if exact {
			f.moving.stores, f.bounds = 0, underWay{}
			for _, other := range f.open {
				f.moving.stores |= other.stores
				f.bounds.tighten(other)
			}
		}
		all = f.movement()
		if all.add(next.movement); all.stores&next.tests == 0 && f.keepsPromises(all) {
			return all, true
		}
	}
	return all, false
}

func (b *underWay) tighten(by *underWay) {
	if b.tests |= by.tests; b.limits == nil && by.limits != nil {
		b.limits = map[int]swing{}
	}
	for i, limit := range by.limits {
		if known, has := b.limits[i]; has {
			limit = swing{decimal.Max(known.down, limit.down), decimal.Min(known.up, limit.up)}
		}
		b.limits[i] = limit
	}
}

func (f *Forecast) begin(u *underWay) {
	f.open = append(f.open, u)
	f.moving.add(u.movement)
	f.bounds.tighten(u)
}

// Admit notes an update that Bind accepted and that gets no answer ahead of time, unless it could break a promise.
func (f *Forecast) Admit(u *Update) (Promise, bool) {
	if !f.adopt(u) {
		return Promise{}, false
	}
	passing := &underWay{movement: movementOf(u)}
	if _, ok := f.fits(passing); !ok {
		return Promise{}, false
	}
	f.begin(passing)
	return Promise{update: passing}, true
}

// Promise returns the verdict that a covered update gets wherever within reach the row may be by then.
func (f *Forecast) Promise(u *Update) (Promise, bool) {
	if f.batch == nil || f.batch.table != u.plan.table || !f.isLoaded() {
		return Promise{}, false
	}
	seen := f.lookup.row
	step, joined := f.batch.Join(f.lookup, u)
	if !joined {
		return Promise{}, false
	}
	promised := &underWay{movement: movementOf(u), tests: u.plan.tested()}
	all, ok := f.fits(promised)
	if !ok {
		return Promise{}, false
	}
	defer func() { f.lookup.row = seen }()
	verdict := f.decideAt(step, seen.before)
	for i := 0; i < len(spareUpdates) && verdict.Changed; i++ {
		if promised.limits = f.limits(u, seen.before, all, promised, spareUpdates[i]); f.holdsWithin(step, seen.before, promised.limits) {
			f.begin(promised)
			return Promise{verdict, promised}, true
		}
	}
	return Promise{}, false
}

func (p *Plan) tested() (columns ColumnSet) {
	for _, column := range p.reads {
		columns.add(column)
	}
	for _, probe := range p.probes {
		columns.add(probe.column)
	}
	return columns
}

func (f *Forecast) decideAt(step Step, numbers []number) Verdict {
	f.lookup.row = &row{before: numbers, after: slices.Clone(numbers), stores: make([]store, len(numbers))}
	return f.batch.Decide(step)
}

// limits are the ends of the reach of each number that u reads.
func (f *Forecast) limits(u *Update, seen []number, all movement, own *underWay, spare decimal.Decimal) map[int]swing {
	limits := make(map[int]swing, len(u.plan.reads))
	for _, column := range u.plan.reads {
		i := column.Position
		end := func(moving, trend, own decimal.Decimal) decimal.Decimal {
			if moving = moving.Add(trend); own.IsZero() {
				own = moving
			}
			return seen[i].Add(moving.Sub(own).Mul(underWayFactor)).Add(own.Mul(spare))
		}
		limits[i] = swing{end(all.swings[i].down, f.trend[i].down, own.swings[i].down), end(all.swings[i].up, f.trend[i].up, own.swings[i].up)}
	}
	return limits
}

// holdsWithin decides an update with each number at either of its limits. Between them, bounds hold too.
func (f *Forecast) holdsWithin(step Step, seen []number, limits map[int]swing) bool {
	corners, p := [][]number{seen}, step.update.plan
	for i, limit := range limits {
		if limit.down.Equal(limit.up) {
			continue
		}
		hasGaps := func(t *condition) bool { return t.hasGapsIn(p.table.Columns[i], false) }
		if seen[i].null || len(corners) == 1<<maxMovingColumns || slices.ContainsFunc(p.guards, hasGaps) || slices.ContainsFunc(p.checks, hasGaps) {
			return false
		}
		for at, corner := range corners {
			low, high := slices.Clone(corner), slices.Clone(corner)
			low[i].Decimal, high[i].Decimal = limit.down, limit.up
			corners[at] = low
			corners = append(corners, high)
		}
	}
	return !slices.ContainsFunc(corners, func(corner []number) bool { return !f.decideAt(step, corner).Changed })
}

// hasGapsIn reports whether a condition can hold at two values of a column and fail between them, as n <> 5 can.
func (t *condition) hasGapsIn(column *schema.Column, within bool) bool {
	within = within || t.op == opcode.NE || t.op == opcode.LogicOr || t.negated && t.op != opcode.IsNull
	return within && (t.left.reads(column) || t.right.reads(column)) ||
		slices.ContainsFunc(t.terms, func(term *condition) bool { return term.hasGapsIn(column, within) })
}

func (e *expression) reads(column *schema.Column) bool {
	return e != nil && (e.kind == columnExpression && e.column == column || e.left.reads(column) || e.right.reads(column))
}

// Kept says that a promised update has run. Its transaction may still be open.
func (f *Forecast) Kept(p Promise) { p.update.tests, p.update.limits = 0, nil }

// End says that an update's transaction has ended. The last read does not show it either way.
func (f *Forecast) End(p Promise) {
	if i := slices.Index(f.open, p.update); i >= 0 {
		f.open = slices.Delete(f.open, i, i+1)
		f.ended.add(p.update.movement)
		for i, s := range p.update.swings {
			if total := &f.moving.swings[i]; !s.down.IsZero() || !s.up.IsZero() {
				total.down, total.up = total.down.Sub(s.down), total.up.Sub(s.up)
			}
		}
	}
}
