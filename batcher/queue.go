package batcher

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/hotrow/hotrow/internal/base/backoff"
	"github.com/hotrow/hotrow/internal/base/timing"
	"github.com/hotrow/hotrow/internal/server/catalog"
	"github.com/hotrow/hotrow/rewrite"
)

// ReasonStalled is for a member whose host is silent.
const ReasonStalled rewrite.Reason = "stalled"

// Queue has those who wait for the rows of one rule. Each row serves its tickets in the order of their arrival:
//
//   - A ticket on a quiet row passes at once: it runs on its client's connection.
//   - A Sum at the front starts a flush, which takes all the row's sums along.
//   - A Statement or a Transaction at the front becomes a host, which takes its peers along.
//   - Alone tickets pass, a few at a time.
//
// The queue only saves waiting in InnoDB. What makes any of this right is InnoDB's row lock, so other proxies and
// direct writers need no coordination, and no client's connection is trusted to finish. A turn that stalls stops
// keeping back tickets of other kinds, which then have a place of their own in InnoDB's queue. Its own kind goes on
// waiting here while a flush waits for the lock. Once that has had it, the stalled turn is forgotten.
type Queue struct {
	batcher  *Batcher
	entry    *catalog.Entry
	detour   Detour
	log      *slog.Logger
	interval time.Duration
	run      func(*flush) error

	mu           sync.Mutex
	rows         map[string]*rowQueue // only those in use
	early        []*rowQueue          // waiting for the interval to end
	due          []*rowQueue          // waiting for a shared flush
	flushers     int
	flushingRows int // in shared flushes
	joinedAt     time.Time
	hurried      bool // the interval no longer applies
	logPause     backoff.Backoff[bool]
	crowd
}

// rowQueue is guarded by Queue.mu.
type rowQueue struct {
	key      string
	isWhere  bool // the key finds the row, so a flush can wait for its lock
	waiting  []*Ticket
	turns    []*Ticket // that pass or host
	timedOut bool      // a turn did so on the lock, and nobody has had it since
	hotUntil time.Time

	// Of its flush.
	stage      stage
	stageSince time.Time
	overdue    bool
	waitsAlone bool               // its lock was taken last time
	cancelWait context.CancelFunc // nil unless it waits for the lock
	magnitude  int64              // of the sums that came since the last batch left

	timer   *time.Timer
	wakesAt time.Time // zero unless the timer runs
}

type stage uint8

const (
	idle stage = iota
	early
	due
	flushing
)

// TryPass lets t pass at once, without an Outcome, if its row is quiet and fewer than atOnce are passing.
func (q *Queue) TryPass(t *Ticket, atOnce int, now time.Time) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	r := q.row(t)
	isHot := now.Before(r.hotUntil)
	if t.Kind == Sum && q.tooSmall.IsPaused() {
		atOnce, isHot = min(fewStatements+1, q.batcher.limits.RowConcurrency), false
	}
	if len(r.waiting) > 0 || r.stage != idle || isHot || len(r.turns) >= atOnce || r.passes() < len(r.turns) {
		return false
	}
	t.queue, t.row = q, r
	q.beginTurn(t, passing, now)
	if t.Kind != Transaction {
		t.foundIdle = true
		q.passes++
		q.noteArrival()
	}
	return true
}

// Submit queues t. It returns false if the row's queue is full.
func (q *Queue) Submit(t *Ticket, now time.Time) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	r := q.row(t)
	if len(r.waiting) >= q.batcher.limits.RowQueue {
		return false
	}
	t.queue, t.row = q, r
	t.state, t.since = waiting, now
	q.joinedAt = now
	t.reason, t.late = "", true
	r.waiting = append(r.waiting, t)
	if t.Kind == Sum {
		r.magnitude += t.Update.Magnitude
	}
	if t.Kind != Transaction {
		q.noteArrival()
	}
	q.advance(r)
	return true
}

func (q *Queue) row(t *Ticket) *rowQueue {
	r := q.rows[string(t.Row)]
	if r == nil {
		r = &rowQueue{key: string(t.Row)}
		q.rows[r.key] = r
	}
	r.isWhere = r.isWhere || t.Update != nil
	return r
}

// advance starts whatever may happen next on a row. It follows every change.
func (q *Queue) advance(r *rowQueue) {
	if r.stage == early && r.magnitude >= q.entry.Rule.Flush.MaxDelta {
		q.early = slices.DeleteFunc(q.early, func(other *rowQueue) bool { return other == r })
		q.schedule(r)
	}
	for t := q.next(r); t != nil; t = q.next(r) {
		q.start(t)
	}
	switch {
	case len(r.waiting) == 0:
		q.rest(r)
		return
	case r.stage != idle || !r.doubtsLock():
	case r.isWhere:
		r.waitsAlone = true
		q.startFlush(r) // to learn when the lock is free
	default:
		q.forgetStalled(r)
		q.advance(r)
	}
	q.wakeAt(r, r.nextStall())
}

// next returns a ticket that may start now, or nil. One overtakes another only where every turn has stalled.
func (q *Queue) next(r *rowQueue) *Ticket {
	busy := r.isBusy()
	for _, t := range r.waiting {
		if q.mayStart(t, busy) {
			return t
		}
		if busy {
			break
		}
	}
	return nil
}

func (q *Queue) mayStart(t *Ticket, busy bool) bool {
	r := t.row
	if t.Kind == Sum {
		return r.stage == idle && !busy
	}
	if r.stage != idle && !r.overdue {
		return false
	}
	keepsBack := func(turn *Ticket) bool {
		if turn.Kind == Transaction {
			return t.Kind == Transaction || !turn.overdue
		}
		return turn.state != passing && (t.mayJoin(turn) || !turn.overdue)
	}
	return !slices.ContainsFunc(r.turns, keepsBack) && (t.Kind != Alone || !r.timedOut && r.passes() < q.batcher.limits.RowConcurrency)
}

func (q *Queue) start(t *Ticket) {
	if t.Kind == Sum {
		q.startFlush(t.row)
		return
	}
	t.row.waiting = without(t.row.waiting, t)
	if t.Kind == Alone {
		q.beginTurn(t, passing, time.Now())
		t.outcome <- Outcome{Turn: Pass, Verdict: rewrite.Verdict{Reason: t.reason}}
	} else {
		q.beginTurn(t, hosting, time.Now())
		t.outcome <- Outcome{Turn: Host}
	}
}

func (q *Queue) beginTurn(t *Ticket, state ticketState, now time.Time) {
	t.state = state
	t.since, t.overdue = now, false
	t.row.turns = append(t.row.turns, t)
	if state == passing && q.log.Enabled(context.Background(), slog.LevelDebug) {
		q.log.Debug("statement passed", "connection", t.Connection)
	}
}

// endTurn reports whether the ticket's turn still counted.
func (q *Queue) endTurn(t *Ticket) bool {
	if t.foundIdle {
		t.foundIdle = false
		q.passes--
	}
	before := len(t.row.turns)
	t.row.turns = without(t.row.turns, t)
	return len(t.row.turns) < before
}

// isBusy reports whether the row has a turn or a flush that has not stalled.
func (r *rowQueue) isBusy() bool {
	return r.stage != idle && !r.overdue || slices.ContainsFunc(r.turns, func(t *Ticket) bool { return !t.overdue })
}

func (r *rowQueue) passes() (count int) {
	for _, t := range r.turns {
		if t.state == passing && t.Kind != Transaction {
			count++
		}
	}
	return count
}

func (r *rowQueue) count(kind Kind) (count int) {
	for _, t := range r.waiting {
		if t.Kind == kind {
			count++
		}
	}
	return count
}

func (r *rowQueue) heat(commitTime time.Duration) {
	r.hotUntil = time.Now().Add(timing.Moment + commitTime)
}

// Interval is how long a Sum may wait for its batch to leave, locks aside.
func (q *Queue) Interval() time.Duration { return q.interval }

// JoinedAt is when a ticket last had to queue.
func (q *Queue) JoinedAt() time.Time {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.joinedAt
}

// Backlog reports the rows whose first ticket waits for a batch or to run alone, and since when the oldest has.
func (q *Queue) Backlog() (rows int, since time.Time) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, r := range q.rows {
		if len(r.waiting) == 0 || r.waiting[0].Member != nil {
			continue
		}
		if rows == 0 || r.waiting[0].since.Before(since) {
			since = r.waiting[0].since
		}
		rows++
	}
	return rows, since
}

// Waiting counts the tickets of one kind.
func (q *Queue) Waiting(kind Kind) (count int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, r := range q.rows {
		count += r.count(kind)
	}
	return count
}
