package batcher

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/hotrow/hotrow/internal/catalog"
)

const (
	// sharedFlushes may run at once for one rule, and more only if they are full. Fewer make each carry more rows.
	sharedFlushes = 2
	// After a real batch, a row's next statement is likely one of many, so it does not pass.
	hotFor = 20 * time.Millisecond
)

// Lane is the queues of one rule's rows. A row has a queue only while it is in use.
type Lane struct {
	batcher  *Batcher
	entry    *catalog.Entry
	detour   Detour
	log      *slog.Logger
	interval time.Duration

	mu       sync.Mutex
	rows     map[string]*row
	early    []*row // waiting for the interval to end
	due      []*row // waiting for a shared flush
	flushers int
	hurried  bool // the interval no longer applies
	loggedAt time.Time
	crowd
}

// row is one row's queue. All of it is guarded by Lane.mu.
type row struct {
	where     string
	queue     []*Ticket
	passing   int
	magnitude int64 // of the mergeable tickets that came since the last batch left
	stage     stage

	alone bool // its lock was taken last time, so its batches wait for it by themselves
	stuck bool // a wait for its lock timed out, and nobody has had the lock since

	hotUntil time.Time
	cooling  *time.Timer
}

type stage uint8

const (
	idle stage = iota
	early
	due
	flushing
)

// Interval is how long a ticket may wait for its batch to leave, locks aside.
func (l *Lane) Interval() time.Duration { return l.interval }

// TryPass lets t pass at once, without an Outcome, if nothing else is using its row.
func (l *Lane) TryPass(t *Ticket) bool {
	if l.interval > 0 {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.rows[string(t.Update.Where)] != nil {
		return false
	}
	t.lane, t.row, t.state = l, l.row(t.Update.Where), passing
	t.row.passing++
	t.foundIdle, l.passes = true, l.passes+1
	l.noteArrival()
	l.logPass(t)
	return true
}

// Submit queues t, to merge or only to take its turn. It returns false if the queue is full.
func (l *Lane) Submit(t *Ticket, merge bool, now time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	r := l.row(t.Update.Where)
	if len(r.queue) >= l.batcher.limits.RowQueue {
		return false
	}
	t.lane, t.row, t.state, t.merge, t.reason, t.queuedAt = l, r, waiting, merge, "", now
	t.late = true
	r.queue = append(r.queue, t)
	if merge {
		r.magnitude += t.Update.Magnitude
	}
	l.noteArrival()
	l.advance(r)
	return true
}

// Hurry flushes what waits for the interval. If final, nothing waits for it again.
func (l *Lane) Hurry(final bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.hurried = l.hurried || final
	rows := l.early
	l.early = nil
	for _, r := range rows {
		l.schedule(r)
	}
}

// Backlog reports the rows with waiting tickets, and since when the oldest has waited.
func (l *Lane) Backlog() (rows int, since time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, r := range l.rows {
		if len(r.queue) == 0 {
			continue
		}
		if rows++; rows == 1 || r.queue[0].queuedAt.Before(since) {
			since = r.queue[0].queuedAt
		}
	}
	return rows, since
}

func (l *Lane) row(where []byte) *row {
	r := l.rows[string(where)]
	if r == nil {
		r = &row{where: string(where)}
		l.rows[r.where] = r
	}
	return r
}

// advance starts whatever may happen next on a row. It is called after every change.
func (l *Lane) advance(r *row) {
	if r.stage == early && r.magnitude >= l.entry.Rule.Flush.MaxDelta {
		l.early = slices.DeleteFunc(l.early, func(other *row) bool { return other == r })
		l.schedule(r)
	}
	if r.stage != idle {
		return
	}
	for len(r.queue) > 0 && !r.queue[0].merge && !r.stuck && (r.queue[0].Shares || r.passing < l.batcher.limits.RowConcurrency) {
		l.pass(r)
	}
	switch {
	case r.passing > 0:
	case len(r.queue) == 0:
		l.retire(r)
	case l.interval == 0 || l.hurried || r.stuck || r.magnitude >= l.entry.Rule.Flush.MaxDelta:
		l.schedule(r)
	default:
		if r.stage, l.early = early, append(l.early, r); len(l.early) == 1 {
			time.AfterFunc(l.interval, func() { l.Hurry(false) })
		}
	}
}

func (l *Lane) pass(r *row) {
	t := r.queue[0]
	r.queue = r.queue[1:]
	r.passing++
	t.state = passing
	l.logPass(t)
	outcome := Outcome{Turn: Pass}
	outcome.Verdict.Reason = t.reason
	t.outcome <- outcome
}

func (l *Lane) logPass(t *Ticket) {
	if l.log.Enabled(context.Background(), slog.LevelDebug) {
		l.log.Debug("statement passed", "connection", t.Connection)
	}
}

// retire forgets a row that has nothing in flight, once it has cooled.
func (l *Lane) retire(r *row) {
	if l.rows[r.where] != r {
		return
	}
	switch {
	case r.hotUntil.IsZero() || time.Until(r.hotUntil) <= 0:
		delete(l.rows, r.where)
	case r.cooling != nil:
		r.cooling.Reset(time.Until(r.hotUntil))
	default:
		r.cooling = time.AfterFunc(time.Until(r.hotUntil), func() {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.advance(r)
		})
	}
}

func (l *Lane) detours(r *row) bool { return l.detour != nil && l.detour.Takes(r.where) }

func (l *Lane) schedule(r *row) {
	if r.alone || l.detours(r) {
		r.stage = flushing
		go l.flushAlone(r)
		return
	}
	r.stage, l.due = due, append(l.due, r)
	full := len(l.due)%l.entry.Rule.Flush.MaxRows == 0
	if full {
		l.stopLingering()
	}
	if l.flushers < sharedFlushes || full && l.flushers < cap(l.batcher.waitSlots) {
		l.flushers++
		go l.flushShared()
	}
}

// takeDue returns the rows for the next shared flush. With none left, the caller must end.
func (l *Lane) takeDue() []*row {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.spread && len(l.due) > 0 && len(l.due) < l.entry.Rule.Flush.MaxRows { // one row lingers under its lock instead
		l.linger()
	}
	count := min(len(l.due), l.entry.Rule.Flush.MaxRows)
	rows := slices.Clone(l.due[:count])
	l.due = slices.Delete(l.due, 0, count)
	for _, r := range rows {
		r.stage = flushing
	}
	if count == 0 {
		l.flushers--
	}
	return rows
}
