package behind

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hotrow/hotrow/internal/base/timing"
	"github.com/hotrow/hotrow/internal/server/backend"
	"github.com/hotrow/hotrow/internal/server/schema"
	"github.com/hotrow/hotrow/rewrite"
)

const (
	// recentReadLife is how long a change made behind hotrow's back can go unnoticed.
	recentReadLife = timing.Stall
	// readsPerRow times limits.pending_rows bounds a table's reads.
	readsPerRow = 2
	minReads    = 1024
)

type signature struct {
	plan *earlyPlan
	text string
}

// recentRead says that updates with one signature matched a row a moment ago.
type recentRead struct {
	identity string
	row      *pendingRow
	values   []int64 // of the counters, at their scales
	insertID uint64
	server   backend.Environment
	began    uint64
	expires  time.Time

	skew    time.Duration // of the server's clock against this one
	zone    time.Duration // of the update's time zone against UTC
	minutes []int64       // those of the earlyUpdate, as Unix times
}

// look reads the update's row, or waits for whoever is doing so.
func (t *table) look(e *earlyUpdate) (whyNot string) {
	s, key := t.store, signature{e.earlyPlan, string(e.signature)}
	s.mu.Lock()
	if done := t.looking[key]; done != nil {
		s.mu.Unlock()
		<-done
		return ""
	}
	if t.recentReads[key] == nil && len(t.recentReads) >= max(minReads, readsPerRow*s.Config.Limits.PendingRows) {
		s.mu.Unlock()
		return whyFull
	}
	done, commutingEnded := make(chan struct{}), t.commutingEnded
	t.looking[key] = done
	s.mu.Unlock()
	defer close(done)

	v, expires := s.openView(), time.Now().Add(recentReadLife) // the view keeps what is flushed meanwhile
	defer s.closeView(&v)
	seen := e.readRow(t.pool)

	s.mu.Lock()
	defer s.mu.Unlock()
	delete(t.looking, key)
	delete(t.recentReads, key)
	if seen == nil {
		return whyUnseen
	}
	r := t.row(seen.identity)
	seen.began, seen.expires = v.at, expires
	seen.row, r.seenUntil = r, time.Now().Add(recentReadLife)
	t.recentReads[key] = seen
	if !t.releasedSince(r, v.at) && t.wide.count == 0 && t.stripe(r.id).count == 0 {
		for i, value := range seen.values {
			r.measure(e.effects[i].column, value, v, commutingEnded)
		}
	}
	return ""
}

// readRow takes no lock. It returns nil unless the update would have changed the row without complaint.
func (e *earlyUpdate) readRow(pool *backend.Pool) *recentRead {
	u, table := e.update, e.update.Table()
	batch := rewrite.NewBatch(table)
	lookup := batch.Lookup(string(u.Where))
	step, _ := batch.Add(lookup, u)
	clocks := []string{"TIMESTAMPDIFF(MICROSECOND,'1970-01-01',UTC_TIMESTAMP(6))", "TIMESTAMPDIFF(SECOND,UTC_TIMESTAMP(),NOW())"}
	for _, minute := range e.minutes {
		clocks = append(clocks, "FLOOR(UNIX_TIMESTAMP('"+string(minute)+"'))")
	}
	decisive := strings.TrimPrefix(batch.ReadSQL(lookup), "SELECT ")
	result, err := pool.ReadIfWritable(batch.Zone(), "SELECT "+strings.Join(clocks, ",")+","+schema.QuotedList(table.Keys[0])+","+decisive)
	if err != nil || len(result.Rows) != 1 || result.Warnings {
		return nil
	}
	cells, times := result.Rows[0], make([]int64, len(clocks))
	for i := range times {
		times[i], err = strconv.ParseInt(string(cells[i]), 10, 64)
		if err != nil {
			return nil
		}
	}
	if err := batch.Load(lookup, cells[len(clocks)+len(table.Keys[0]):]); err != nil {
		return nil
	}
	verdict := batch.Decide(step)
	seen := &recentRead{
		identity: identityOf(table, cells[len(clocks):]), insertID: verdict.InsertID, server: result.Environment,
		skew: time.Until(time.UnixMicro(times[0])), zone: time.Duration(times[1]) * time.Second, minutes: times[2:],
	}
	// It would be taken for a local time, which may not exist.
	storesUTC := func(o rewrite.ColumnValue) bool { return o.Column.Class == schema.Timestamp && isUTC(o.Clock) }
	if !verdict.Changed || seen.identity == "" || seen.zone != 0 && slices.ContainsFunc(u.Plan().Clauses().Overwrites, storesUTC) {
		return nil
	}
	for _, k := range e.counters {
		n := lookup.Numbers()[k.column.Position]
		if n.Null || k.scaled(n.Abs()) == maxEarlyValue {
			return nil
		}
		seen.values = append(seen.values, k.scaled(n.Decimal))
	}
	return seen
}

// span holds a counter's value with all that is acknowledged. It has a width where a flush raced the read.
type span struct {
	valueRange
	column         string
	commutingEnded uint64 // as the read began
	measured       bool
}

func (r *pendingRow) span(column string) *span {
	i := slices.IndexFunc(r.spans, func(s span) bool { return s.column == column })
	if i < 0 {
		i, r.spans = len(r.spans), append(r.spans, span{column: column})
	}
	return &r.spans[i]
}

// measure sets a counter's span from the value that the server gave during a view.
func (r *pendingRow) measure(column string, value int64, during view, commutingEnded uint64) {
	s := r.span(column)
	if r.dropped > during.at && s.measured { // the layers no longer tell what the value may lack
		return
	}
	*s = span{valueRange: valueRange{value, value}, column: column, commutingEnded: commutingEnded, measured: true}
	for _, l := range r.layers {
		switch delta := l.effectOn(column).delta; {
		case l.flushedAt == 0 && l.last > r.sealed:
			s.move(delta, delta)
		case l.flushedAt == 0 || l.flushedAt > during.at:
			s.move(min(delta, 0), max(delta, 0))
		}
	}
}
