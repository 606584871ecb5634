package transaction

import (
	"maps"
	"slices"
	"sort"

	"github.com/pingcap/tidb/pkg/parser/opcode"
	"github.com/shopspring/decimal"

	"github.com/hotrow/hotrow/internal/server/schema"
	"github.com/hotrow/hotrow/rewrite"
)

const (
	maxMovingColumns = 4 // each doubles the cases that Promise tries
	maxExactRoom     = 1 << 12
)

var (
	// For writers that it is not told of, a row needs room for twice what is under way.
	inFlightFactor = decimal.New(2, 0)
	// From here on, a sum that the server computes in floating point can move a row by more than its amount.
	hugeNumber = decimal.New(1, rewrite.MaxDoubleDigits)
	// A promise is tested for so many more updates like it: the first of these that holds.
	spareUpdates = []decimal.Decimal{decimal.New(1<<16, 0), decimal.New(1<<8, 0), decimal.New(8, 0)}
)

// forecast tells, from a recent read that took no lock, which updates of one row will change it.
// A promise holds as long as every other write of the row goes by Promise or Admit.
// The zero forecast has read nothing.
type forecast struct {
	table  *schema.Table
	batch  *rewrite.Batch
	lookup *rewrite.Lookup
	loaded int // how many columns and probes the last read had

	open   []*inFlight
	needs  needs      // the tightest of theirs, and maybe of some that have run
	unread movement   // all that the last read may lack
	ended  movement   // since the last read began
	trend  []interval // by column position: how the row moved between the last two reads
}

// interval is how far a number may move each way, or the two ends of where it may be.
type interval struct{ down, up decimal.Decimal }

func (s interval) isZero() bool { return s.down.IsZero() && s.up.IsZero() }

func (s *interval) add(delta decimal.Decimal) {
	if delta.IsNegative() {
		s.down = s.down.Add(delta)
	} else if delta.IsPositive() {
		s.up = s.up.Add(delta)
	}
}

// movement is what some updates may do to a row.
type movement struct {
	deltas []interval // by column position
	stores rewrite.ColumnSet
}

func movementOf(u *rewrite.Update) movement {
	p := u.Plan().Clauses()
	m := movement{deltas: make([]interval, len(u.Table().Columns))}
	for _, k := range p.Counters {
		m.deltas[k.Column.Position].add(u.Amount(k))
	}
	for _, o := range p.Overwrites {
		m.stores.Add(o.Column)
	}
	for _, column := range p.Stamps {
		m.stores.Add(column)
	}
	return m
}

func (m *movement) add(other movement) {
	m.stores |= other.stores
	if m.deltas == nil {
		m.deltas = slices.Clone(other.deltas)
		return
	}
	for i, s := range other.deltas {
		m.deltas[i].add(s.down)
		m.deltas[i].add(s.up)
	}
}

// needs are those of a promise: the columns that it tests, and by position where each of those numbers may be.
type needs struct {
	tests  rewrite.ColumnSet
	limits map[int]interval
}

func (n *needs) tighten(by needs) {
	n.tests |= by.tests
	if n.limits == nil {
		n.limits = map[int]interval{}
	}
	for i, limit := range by.limits {
		if known, has := n.limits[i]; has {
			limit = interval{decimal.Max(known.down, limit.down), decimal.Min(known.up, limit.up)}
		}
		n.limits[i] = limit
	}
}

// allow reports whether they are met however much of a movement comes first.
func (n *needs) allow(seen []rewrite.Number, all movement) bool {
	for i, limit := range n.limits {
		if seen == nil || seen[i].Add(all.deltas[i].down).LessThan(limit.down) || seen[i].Add(all.deltas[i].up).GreaterThan(limit.up) {
			return false
		}
	}
	return all.stores&n.tests == 0
}

// inFlight is an update that may or may not have run. It has needs if it was answered and has yet to run.
type inFlight struct {
	movement
	needs
	verdict rewrite.Verdict
}

// Covers reports whether the last read has all that u needs. If not, the next one will.
// It must not be called between BeginRead and Load.
func (f *forecast) Covers(u *rewrite.Update) bool {
	if !f.adopt(u) {
		return false
	}
	if _, added := f.batch.Add(f.lookup, u); !added {
		f.restart(u)
		f.batch.Add(f.lookup, u)
	}
	return f.loaded == f.lookup.Width()
}

// adopt reports whether the forecast is of u's version of the table, or can be from now on.
func (f *forecast) adopt(u *rewrite.Update) bool {
	if f.table != u.Table() && len(f.open) == 0 {
		*f = forecast{}
		f.restart(u)
	}
	return f.table == u.Table()
}

func (f *forecast) restart(u *rewrite.Update) {
	f.table, f.loaded = u.Table(), -1
	f.batch = rewrite.NewBatch(f.table)
	f.lookup = f.batch.Lookup(string(u.Where))
}

// BeginRead returns a read of the row, which must show every update that has ended, and the time zone that it needs.
func (f *forecast) BeginRead() (zone, sql string) {
	f.ended = movement{}
	return f.batch.Zone(), f.ReadSQL()
}

func (f *forecast) ReadSQL() string { return f.batch.ReadSQL(f.lookup) }

// HasEnded reports whether a new read would leave less in doubt.
func (f *forecast) HasEnded() bool { return f.ended.deltas != nil }

// Load takes the result of the read, and reports whether the row has moved by more than was known.
// It is expected to move again as it did since the last read.
func (f *forecast) Load(rows [][][]byte) (surprised bool, err error) {
	last, moving := f.lookup.Numbers(), f.unread.deltas
	f.batch.Unload()
	f.loaded, f.trend = f.lookup.Width(), make([]interval, len(f.table.Columns))
	f.unread = movement{}
	f.unread.add(f.ended)
	for _, u := range f.open {
		f.unread.add(u.movement)
	}
	if len(rows) == 0 {
		return false, nil
	}
	if err := f.batch.Load(f.lookup, rows[0]); err != nil {
		return false, err
	}
	for i, known := range moving {
		if last != nil && !known.isZero() { // a jump in any other is no trend
			moved := f.lookup.Numbers()[i].Sub(last[i].Decimal)
			f.trend[i].add(moved)
			surprised = surprised || moved.LessThan(known.down) || moved.GreaterThan(known.up)
		}
	}
	return surprised, nil
}

// fits returns all that the last read may lack with one more update, and whether that keeps every promise.
func (f *forecast) fits(next *inFlight) (all movement, ok bool) {
	all.add(f.unread)
	all.add(next.movement)
	if f.needs.allow(f.lookup.Numbers(), all) {
		return all, true
	}
	f.needs = needs{}
	for _, other := range f.open {
		f.needs.tighten(other.needs)
	}
	return all, f.needs.allow(f.lookup.Numbers(), all)
}

func (f *forecast) begin(u *inFlight) *inFlight {
	f.open = append(f.open, u)
	f.unread.add(u.movement)
	f.needs.tighten(u.needs)
	return u
}

// End says that an update's transaction has ended. The last read does not show it either way.
func (f *forecast) End(u *inFlight) {
	f.open = slices.DeleteFunc(f.open, func(other *inFlight) bool { return other == u })
	f.ended.add(u.movement)
}

// Admit notes an update that Bind accepted and that gets no answer ahead of time. It returns nil if that could break a promise.
func (f *forecast) Admit(u *rewrite.Update) *inFlight {
	if !f.adopt(u) {
		return nil
	}
	passing := &inFlight{movement: movementOf(u)}
	if _, ok := f.fits(passing); !ok {
		return nil
	}
	return f.begin(passing)
}

// Promise returns a covered update with the verdict that it gets wherever within reach the row may be by then, or nil.
// If no others write the row, that goes to the last unit.
func (f *forecast) Promise(u *rewrite.Update, hasNoOthers bool) *inFlight {
	if f.table != u.Table() || f.loaded != f.lookup.Width() {
		return nil
	}
	step, joined := f.batch.Join(f.lookup, u)
	if !joined {
		return nil
	}
	t := trial{forecast: f, update: u, step: step, seen: f.lookup.Numbers()}
	t.own = &inFlight{movement: movementOf(u), needs: needs{tests: testedBy(u)}, verdict: f.batch.DecideAt(step, t.seen)}
	all, ok := f.fits(t.own)
	isHuge := func(c *schema.Column) bool { return t.seen[c.Position].Abs().GreaterThanOrEqual(hugeNumber) }
	if !ok || all.stores&t.own.tests != 0 || !t.own.verdict.Changed || slices.ContainsFunc(u.Plan().Clauses().Reads, isHuge) {
		return nil
	}
	t.own.limits = t.findLimits(all, hasNoOthers)
	if t.own.limits == nil {
		return nil
	}
	t.widen()
	return f.begin(t.own)
}

func testedBy(u *rewrite.Update) (columns rewrite.ColumnSet) {
	p := u.Plan().Clauses()
	for _, column := range p.Reads {
		columns.Add(column)
	}
	for _, probe := range p.Probes {
		columns.Add(probe.Column)
	}
	return columns
}

// trial decides one update with the row in several places.
type trial struct {
	*forecast
	update *rewrite.Update
	step   rewrite.Step
	seen   []rewrite.Number
	own    *inFlight
}

// findLimits returns the widest that it tries within which the update holds, or nil.
func (t *trial) findLimits(all movement, hasNoOthers bool) map[int]interval {
	for _, spare := range spareUpdates {
		withMargin := t.limits(all, func(moving, trend, own decimal.Decimal) decimal.Decimal {
			moving = moving.Add(trend)
			if own.IsZero() {
				own = moving
			}
			return moving.Sub(own).Mul(inFlightFactor).Add(own.Mul(spare))
		})
		if t.holdsWithin(withMargin) {
			return withMargin
		}
		if hasNoOthers { // a smaller spare would stop later promises short of the last unit
			return t.exactLimits(all)
		}
	}
	return nil
}

// exactLimits are where each number may be when all else that is under way has run, and as many more such updates as there is room for.
func (t *trial) exactLimits(all movement) map[int]interval {
	after := func(more int) map[int]interval {
		times := decimal.New(int64(more-1), 0)
		return t.limits(all, func(moving, _, own decimal.Decimal) decimal.Decimal { return moving.Add(own.Mul(times)) })
	}
	room := sort.Search(maxExactRoom, func(more int) bool { return !t.holdsWithin(after(more)) })
	if room == 0 {
		return nil
	}
	return after(room) // one further, since what is held against them includes the update itself
}

// limits puts both ends of each number that the update reads at an offset from what was seen.
func (t *trial) limits(all movement, offset func(moving, trend, own decimal.Decimal) decimal.Decimal) map[int]interval {
	limits := map[int]interval{}
	for _, column := range t.update.Plan().Clauses().Reads {
		i := column.Position
		moving, own := all.deltas[i], t.own.deltas[i]
		limits[i] = interval{t.seen[i].Add(offset(moving.down, t.trend[i].down, own.down)), t.seen[i].Add(offset(moving.up, t.trend[i].up, own.up))}
	}
	return limits
}

// widen leaves room for updates that go the other way too, if the answer allows.
func (t *trial) widen() {
	otherWay := maps.Clone(t.own.limits)
	for i := range otherWay {
		if own := t.own.deltas[i]; !own.isZero() {
			otherWay[i] = interval{t.seen[i].Sub(own.up.Mul(spareUpdates[0])), t.seen[i].Sub(own.down.Mul(spareUpdates[0]))}
		}
	}
	if t.holdsWithin(otherWay) {
		for i, limit := range t.own.limits {
			t.own.limits[i] = interval{decimal.Min(limit.down, otherWay[i].down), decimal.Max(limit.up, otherWay[i].up)}
		}
	}
}

// holdsWithin decides the update with each number at either of its limits. Between them, bounds hold too.
func (t *trial) holdsWithin(limits map[int]interval) bool {
	corners, p := [][]rewrite.Number{t.seen}, t.update.Plan().Clauses()
	for i, limit := range limits {
		if limit.down.Equal(limit.up) {
			continue
		}
		hasGaps := func(c *rewrite.Condition) bool { return hasGapsIn(c, t.table.Columns[i], false) }
		if t.seen[i].Null || len(corners) == 1<<maxMovingColumns || slices.ContainsFunc(p.Guards, hasGaps) || slices.ContainsFunc(p.Checks, hasGaps) {
			return false
		}
		for at, corner := range corners {
			low, high := slices.Clone(corner), slices.Clone(corner)
			low[i].Decimal, high[i].Decimal = limit.down, limit.up
			corners[at] = low
			corners = append(corners, high)
		}
	}
	return !slices.ContainsFunc(corners, func(corner []rewrite.Number) bool { return !t.batch.DecideAt(t.step, corner).Changed })
}

// hasGapsIn reports whether a condition can hold at two values of a column and fail between them, as n <> 5 can.
func hasGapsIn(t *rewrite.Condition, column *schema.Column, within bool) bool {
	isColumn := func(c *schema.Column) bool { return c == column }
	others := func(term *rewrite.Condition) bool { return !hasGapsIn(term, column, true) }
	offersChoice := !within && t.Op == opcode.LogicOr && len(slices.DeleteFunc(slices.Clone(t.Terms), others)) > 1
	within = within || t.Op == opcode.NE || offersChoice || t.Negated && t.Op != opcode.IsNull
	return within && (t.Left.Reads(isColumn) || t.Right.Reads(isColumn)) ||
		slices.ContainsFunc(t.Terms, func(term *rewrite.Condition) bool { return hasGapsIn(term, column, within) })
}
