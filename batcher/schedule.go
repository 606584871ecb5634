package batcher

import (
	"context"
	"slices"
	"time"

	"github.com/hotrow/hotrow/internal/base/timing"
)

// sharedFlushes may run at once for one rule, and more only if they are full. Fewer make each carry more rows.
const sharedFlushes = 2

// manyRows keep the server so long that two flushes of half as many end sooner.
const manyRows = 48

// startFlush needs q.mu, as does all here but the flushers.
func (q *Queue) startFlush(r *rowQueue) {
	r.stageSince, r.overdue = time.Now(), false
	if q.interval == 0 || q.hurried || r.timedOut || len(r.turns) > 0 || r.magnitude >= q.entry.Rule.Flush.MaxDelta {
		q.schedule(r)
		return
	}
	r.stage = early
	q.early = append(q.early, r)
	if len(q.early) == 1 {
		time.AfterFunc(q.interval, func() { q.Hurry(false) })
	}
}

// Hurry flushes what waits for the interval. If final, nothing waits for it again.
func (q *Queue) Hurry(final bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.hurried = q.hurried || final
	for _, r := range q.early {
		q.schedule(r)
	}
	q.early = nil
}

// Detours reports whether some of a row's counts are kept elsewhere than in the row.
func (q *Queue) Detours(where string) bool { return q.detour != nil && q.detour.Takes(where) }

func (q *Queue) schedule(r *rowQueue) {
	if len(r.waiting) == 0 { // they have left while it waited for the interval
		r.stage = idle
		q.rest(r)
		return
	}
	if r.waitsAlone || q.Detours(r.key) {
		wanted, cancel := context.WithCancel(context.Background())
		r.stage, r.cancelWait = flushing, cancel
		q.batcher.flushers.Go(func() { q.flushAlone(wanted, r) })
		return
	}
	r.stage = due
	q.due = append(q.due, r)
	full := len(q.due)%q.entry.Rule.Flush.MaxRows == 0
	if full {
		q.stopLingering()
	}
	if q.flushers < sharedFlushes && q.dueAreEnough() || full && q.flushers < cap(q.batcher.waitSlots) {
		q.addFlusher()
	}
}

func (q *Queue) addFlusher() {
	q.flushers++
	q.batcher.flushers.Go(q.flushShared)
}

// flushAlone waits for the row's lock, for as long as that is wanted. If too many wait already, it only tries.
func (q *Queue) flushAlone(wanted context.Context, r *rowQueue) {
	f := newFlush(q, r)
	f.alone = true
	select {
	case q.batcher.waitSlots <- struct{}{}:
		defer func() { <-q.batcher.waitSlots }()
		f.wanted = wanted
	case <-time.After(timing.Moment):
	}
	f.settle(q.run(f))
}

func (q *Queue) flushShared() {
	for rows := q.takeDue(0); len(rows) > 0; rows = q.takeDue(len(rows)) {
		f := newFlush(q, rows...)
		f.settle(q.run(f))
	}
}

// dueAreEnough keeps the few stragglers of a large flush from paying for one of their own. They follow it instead.
func (q *Queue) dueAreEnough() bool { return 2*len(q.due) >= q.flushingRows }

// takeDue takes the size of the caller's last shared flush, and returns the rows for its next. With none, the caller must end.
func (q *Queue) takeDue(flushed int) []*rowQueue {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.flushingRows -= flushed
	maxRows := q.entry.Rule.Flush.MaxRows
	if q.spread && len(q.due) > 0 && len(q.due) < maxRows { // one row lingers under its lock instead
		q.linger()
	}
	count := min(len(q.due), maxRows)
	switch {
	case count < maxRows && !q.dueAreEnough():
		count = 0
	case count >= manyRows && q.flushingRows == 0:
		count = min(len(q.due)/2, maxRows)
		if q.flushers < sharedFlushes {
			q.addFlusher()
		}
	}
	q.flushingRows += count
	rows := slices.Clone(q.due[:count])
	q.due = slices.Delete(q.due, 0, count)
	for _, r := range rows {
		r.stage = flushing
	}
	if count == 0 {
		q.flushers--
	}
	return rows
}
