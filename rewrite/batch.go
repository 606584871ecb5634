package rewrite

import (
	"cmp"
	"slices"

	"github.com/hotrow/hotrow/internal/server/schema"
)

const (
	maxProbesPerRow = 256
	stepsPerChunk   = 64
)

// Batch works out what a group of updates does when run one after another.
//
// Add every update to its Lookup, run and load the Lockings, only then Decide the updates
// in order, and run WriteSQL, all in one transaction. Latecomers may Join before Decide.
type Batch struct {
	table   *schema.Table
	zone    string
	lookups []*Lookup
	rows    []*lockedRow
	found   map[string]*lockedRow // by identity

	probes  []int // the chunk that Step.probes are cut from
	scratch []byte
}

// NewBatch returns an empty Batch for one version of a table.
func NewBatch(table *schema.Table) *Batch {
	return &Batch{table: table, found: map[string]*lockedRow{}}
}

// Zone is the time zone that the batch's SQL must run in, or "" for any.
func (b *Batch) Zone() string { return b.zone }

// Lookup is the updates that find their row by the same key text.
type Lookup struct {
	where   string
	columns []*schema.Column // the numbers to read
	probes  []string
	planned *Plan // the last plan whose columns were added

	answers []bool     // to the probes
	row     *lockedRow // nil if it does not exist
}

// lockedRow is a locked row as the updates decided so far have left it.
type lockedRow struct {
	first *Update // that changed it, whose key finds it; nil if there is nothing to write

	before, after []Number // by column position
	stores        []store  // likewise
	trial         []Number

	// A foreign key that hotrow cannot see may refer to any indexed column, so the server is shown each value of those.
	movedIndex bool
	earlier    []*lockedRow // the row as it was before each later move
}

func newLockedRow(numbers []Number) *lockedRow {
	return &lockedRow{before: numbers, after: slices.Clone(numbers), stores: make([]store, len(numbers))}
}

// store is the last plain value assigned to a column. With neither field set, there is none.
type store struct {
	from  *Update
	value *ColumnValue
	stamp bool // by ON UPDATE CURRENT_TIMESTAMP
}

func (s *store) isSet() bool { return s.stamp || s.from != nil }

func (s *store) literal() string {
	sql, _ := s.from.AppendLiteral(nil, s.value.Column, s.value.In(s.from.values))
	return string(sql)
}

// Step is an update's place in a Batch.
type Step struct {
	update *Update
	lookup *Lookup
	// Indexes into the Lookup's probes: the update's own, then those that its values must pass.
	probes []int
}

// Lookup starts the updates of one key, given as Update.Where has it.
func (b *Batch) Lookup(where string) *Lookup {
	l := &Lookup{where: where}
	b.lookups = append(b.lookups, l)
	return l
}

// Add makes l fetch what u needs. It returns false if u must wait for another batch.
func (b *Batch) Add(l *Lookup, u *Update) (Step, bool) {
	p, step := u.plan, Step{update: u, lookup: l}
	if p.table != b.table {
		return step, true // Decide turns it away
	}
	if u.zone != "" && b.zone != "" && u.zone != b.zone || len(l.probes) >= maxProbesPerRow {
		return step, false
	}
	b.zone = cmp.Or(b.zone, u.zone)
	if l.planned != p {
		l.planned, l.columns = p, including(l.columns, p.clauses.Reads...)
	}
	if most := len(p.clauses.Probes) + len(p.stored); cap(b.probes)-len(b.probes) < most {
		b.probes = make([]int, 0, most*stepsPerChunk)
	}
	first := len(b.probes)
	for i := range p.clauses.Probes {
		b.scratch, _ = u.AppendProbe(b.scratch[:0], &p.clauses.Probes[i])
		b.probes = append(b.probes, l.probe(b.scratch))
	}
	for i := range p.stored {
		if a := p.stored[i].In(u.values); p.stored[i].Column.Class == schema.Timestamp && len(a.Data) > 0 {
			b.scratch = appendTimeExists(b.scratch[:0], a.Data)
			b.probes = append(b.probes, l.probe(b.scratch))
		}
	}
	step.probes = b.probes[first:]
	return step, true
}

// Join is Add after Load. It returns false unless what was loaded is all that u needs, and is still true.
func (b *Batch) Join(l *Lookup, u *Update) (Step, bool) {
	// A missing row is not locked, and the clock was read before u was sent.
	if l.row == nil || u.zone != "" && u.zone != b.zone || slices.ContainsFunc(u.plan.clauses.Probes, Probe.ReadsClock) {
		return Step{}, false
	}
	loaded := *l
	step, added := b.Add(l, u)
	if !added || len(l.columns) > len(loaded.columns) || len(l.probes) > len(loaded.probes) {
		*l = loaded
		return Step{}, false
	}
	return step, true
}

// appendTimeExists tests that a local time is not in the hour that daylight saving skips.
func appendTimeExists(dst, date []byte) []byte {
	const zeros = "0000-00-00 00:00:00"
	minute := date[:min(len(date), len("2006-01-02 15:04"))]
	for _, before := range [...]string{"FROM_UNIXTIME(UNIX_TIMESTAMP('", "'))='"} {
		dst = append(append(append(dst, before...), minute...), zeros[len(minute):]...)
	}
	return append(dst, '\'')
}

func (l *Lookup) probe(sql []byte) int {
	i := slices.IndexFunc(l.probes, func(known string) bool { return known == string(sql) })
	if i < 0 {
		i, l.probes = len(l.probes), append(l.probes, string(sql))
	}
	return i
}

// Numbers returns the row as it was loaded, by column position, or nil.
func (l *Lookup) Numbers() []Number {
	if l.row == nil {
		return nil
	}
	return l.row.before
}

// Unload forgets the rows, so that they can be loaded again.
func (b *Batch) Unload() {
	b.rows = nil
	clear(b.found)
	for _, l := range b.lookups {
		l.row, l.answers = nil, nil
	}
}

// Width is how many numbers and probes l reads. It grows with what its updates need.
func (l *Lookup) Width() int { return len(l.columns) + len(l.probes) }

// Found reports whether the lookup's row has been loaded.
func (l *Lookup) Found() bool { return l.row != nil }
