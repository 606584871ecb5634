package rewrite

import (
	"slices"
	"strings"

	"github.com/shopspring/decimal"

	"github.com/hotrow/hotrow/internal/schema"
)

const maxMovingColumns = 4 // each doubles the cases that Promise tries

var (
	// A row needs room for twice what is under way, and for this many more updates like the one in hand.
	underWayFactor = decimal.New(2, 0)
	spareUpdates   = decimal.New(8, 0)
)

// Forecast tells, from a recent read that took no lock, which updates of one row are all but
// certain to change it. The zero Forecast has read nothing.
type Forecast struct {
	batch  *Batch
	lookup *Lookup
	loaded int // how many columns and probes the last read had

	// By column position: the promises that are open, and what else has moved the row lately.
	open, recent []swing
}

// swing is how far a number may move each way.
type swing struct{ down, up decimal.Decimal }

func (s *swing) add(delta decimal.Decimal, factor decimal.Decimal) {
	if delta.IsNegative() {
		s.down = s.down.Add(delta.Mul(factor))
	} else if delta.IsPositive() {
		s.up = s.up.Add(delta.Mul(factor))
	}
}

// Promise is a Verdict given ahead of time.
type Promise struct {
	Verdict Verdict

	table  *schema.Table
	deltas []decimal.Decimal // by column position
}

// Covers reports whether the last read has all that u needs. If not, the next one will.
func (f *Forecast) Covers(u *Update) bool {
	if f.batch == nil || f.batch.table != u.plan.table {
		width := len(u.plan.table.Columns)
		*f = Forecast{open: make([]swing, width), recent: make([]swing, width)}
		f.restart(u)
	}
	if _, added := f.batch.Add(f.lookup, u); !added {
		f.restart(u)
		f.batch.Add(f.lookup, u)
	}
	return f.loaded == len(f.lookup.columns)+len(f.lookup.probes)
}

func (f *Forecast) restart(u *Update) {
	f.batch, f.loaded = NewBatch(u.plan.table), -1
	f.lookup = f.batch.Lookup(string(u.Where))
}

// Zone is the time zone that ReadSQL must run in, or "" for any.
func (f *Forecast) Zone() string { return f.batch.Zone() }

// ReadSQL reads the row.
func (f *Forecast) ReadSQL() string {
	return strings.TrimSuffix(f.batch.LockSQL(f.lookup), " FOR UPDATE")
}

// Load takes the result of ReadSQL. The row is expected to move again as it did since the last.
func (f *Forecast) Load(rows [][][]byte) error {
	l, last := f.lookup, f.lookup.row
	f.batch.rows, l.row, l.answers, f.loaded = nil, nil, nil, len(l.columns)+len(l.probes)
	clear(f.recent)
	if len(rows) == 0 {
		return nil
	}
	if err := f.batch.Load(l, rows[0]); err != nil {
		return err
	}
	for _, column := range l.columns {
		if i := column.Position; last != nil && f.isMoving(i) {
			f.recent[i].add(l.row.before[i].Sub(last.before[i].Decimal), decimal.New(1, 0))
		}
	}
	return nil
}

// isMoving reports whether updates are promised on a column. A jump in any other is no trend.
func (f *Forecast) isMoving(position int) bool {
	return !f.open[position].up.IsZero() || !f.open[position].down.IsZero()
}

// Promise returns the verdict that a covered update gets wherever within reach the row may be by then.
func (f *Forecast) Promise(u *Update) (Promise, bool) {
	seen := f.lookup.row
	step, added := f.batch.Add(f.lookup, u)
	if seen == nil || !added {
		return Promise{}, false
	}
	defer func() { f.lookup.row = seen }()
	promise := Promise{table: f.batch.table, deltas: make([]decimal.Decimal, len(seen.before))}
	if promise.Verdict = f.decideAt(step, seen.before); !promise.Verdict.Changed {
		return Promise{}, false
	}
	for _, k := range u.plan.counters {
		promise.deltas[k.column.Position], _ = f.lookup.row.delta(k.column)
	}
	for _, corner := range f.corners(u, seen.before, promise.deltas) {
		if corner == nil || !f.decideAt(step, corner).Changed {
			return Promise{}, false
		}
	}
	for i, delta := range promise.deltas {
		f.open[i].add(delta, decimal.New(1, 0))
	}
	return promise, true
}

func (f *Forecast) decideAt(step Step, numbers []number) Verdict {
	f.lookup.row = &row{before: numbers, after: slices.Clone(numbers), stores: make([]store, len(numbers))}
	return f.batch.Decide(step)
}

// corners returns the row with each number that u reads at either end of its reach,
// or one nil if there are too many.
func (f *Forecast) corners(u *Update, seen []number, deltas []decimal.Decimal) [][]number {
	corners := [][]number{seen}
	for _, column := range u.plan.reads {
		i := column.Position
		var reach swing
		for _, underWay := range [...]decimal.Decimal{f.open[i].down, f.open[i].up, f.recent[i].down, f.recent[i].up} {
			reach.add(underWay, underWayFactor)
		}
		reach.add(deltas[i], spareUpdates)
		for _, corner := range corners[:len(corners):len(corners)] {
			for _, distance := range [...]decimal.Decimal{reach.down, reach.up} {
				if !distance.IsZero() {
					moved := slices.Clone(corner)
					moved[i].Decimal = moved[i].Add(distance)
					corners = append(corners, moved)
				}
			}
		}
		if len(corners) > 1<<maxMovingColumns {
			return [][]number{nil}
		}
	}
	return corners[1:]
}

// End says that a promised update has run or never will. The last read does not show it either way.
func (f *Forecast) End(p Promise) {
	if f.batch.table != p.table {
		return
	}
	for i, delta := range p.deltas {
		f.open[i].add(delta, decimal.New(-1, 0))
		f.recent[i].add(delta, decimal.New(1, 0))
	}
}
