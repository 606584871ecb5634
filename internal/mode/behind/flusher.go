package behind

import (
	"context"
	"errors"
	"time"

	"github.com/hotrow/hotrow/internal/base/safely"
	"github.com/hotrow/hotrow/internal/base/timing"
	"github.com/hotrow/hotrow/internal/server/backend"
)

const (
	// Of a table's locked rows, this many wait in InnoDB, each on a connection. The others are parked.
	maxWaitingFlushes = 2
	retryAfter        = 100 * time.Millisecond

	firstFlushTime  = 10 * time.Millisecond
	flushTimeWeight = 4
	// leastLag stands in for a shorter flush.interval, which no flush could be sure to meet.
	leastLag = time.Second
)

// The flusher's queues, in the order in which it serves them.
const (
	urgent = iota // a client waits
	due
	priorities
)

// request asks for a flush of what the row has now.
func (t *table) request(r *pendingRow, queue int) {
	r.wanted = t.store.clock
	if !r.queued[queue] {
		r.queued[queue], t.queues[queue] = true, append(t.queues[queue], r)
		t.wakeFlusher()
	}
}

func (t *table) wakeFlusher() {
	select {
	case t.wake <- struct{}{}:
	default:
	}
}

func (t *table) keepFlushing(alive context.Context) {
	for alive.Err() == nil {
		rows, wait := t.nextFlush()
		if len(rows) == 0 {
			select {
			case <-alive.Done():
			case <-t.wake:
			case <-time.After(wait):
			}
			continue
		}
		if err := t.flush(rows, false); isTrouble(err) {
			time.Sleep(retryAfter)
		}
	}
}

// nextFlush begins early enough for the last pending row to be flushed within the interval.
func (t *table) nextFlush() (rows []*pendingRow, wait time.Duration) {
	t.store.mu.Lock()
	defer t.store.mu.Unlock()
	wait = time.Hour
	if !t.unrequested.IsZero() {
		wait = time.Until(t.unrequested.Add(t.entry.Rule.Flush.Interval - 2*(t.backlogTime()+t.flushTime)))
	}
	if wait <= 0 {
		t.unrequested, wait = time.Time{}, time.Hour
		for r := range t.pending {
			t.request(r, due)
		}
	}
	return t.takeFrom(due, t.takeFrom(urgent, nil)), wait
}

// backlogTime is how long the full flushes of what is pending would take. It needs store.mu, as does the rest.
func (t *table) backlogTime() time.Duration {
	return time.Duration(len(t.pending)/t.entry.Rule.Flush.MaxRows) * t.flushTime
}

// lags reports whether a change of a row, which may be nil, could not be flushed within the interval.
func (t *table) lags(r *pendingRow, now time.Time) bool {
	bound := max(t.entry.Rule.Flush.Interval, leastLag)
	switch {
	case len(t.pending) > 0 && errors.Is(t.obstacle, backend.ErrReadOnly):
		return true
	case r != nil && len(r.unflushed()) > 0:
		return now.Sub(r.since) > bound
	default:
		return t.backlogTime() > bound/3
	}
}

// takeFrom fills up the rows of a flush.
func (t *table) takeFrom(queue int, rows []*pendingRow) []*pendingRow {
	for len(rows) < t.entry.Rule.Flush.MaxRows && len(t.queues[queue]) > 0 {
		r := t.queues[queue][0]
		r.queued[queue], t.queues[queue] = false, t.queues[queue][1:]
		if r.busy || !r.lacks(r.wanted) {
			continue
		}
		r.busy = true
		if r.solo {
			t.waitAlone(r)
		} else {
			rows = append(rows, r)
		}
	}
	return rows
}

// waitAlone gives a locked row a flush of its own, in which it holds up no other.
func (t *table) waitAlone(r *pendingRow) {
	if t.waiting >= maxWaitingFlushes || t.store.alive.Err() != nil {
		t.park(r)
		return
	}
	t.waiting++
	t.store.workers.Go(func() {
		safely.Run(t.log, func() { _ = t.flush([]*pendingRow{r}, true) }) // after an error the row rests
		t.store.mu.Lock()
		defer t.store.mu.Unlock()
		t.waiting--
		if len(t.parked) > 0 {
			next := t.parked[0]
			t.parked = t.parked[1:]
			t.waitAlone(next)
		}
	})
}

// park keeps a locked row until a waiting flush has ended. Those may wait for other locks, so it is also tried again now and then.
func (t *table) park(r *pendingRow) {
	t.parked = append(t.parked, r)
	if t.unparking {
		return
	}
	t.unparking = true
	t.after(timing.Stall, func() {
		for _, r := range t.parked {
			t.putBack(r)
		}
		t.parked, t.unparking = nil, false
	})
}

// after runs work later, with store.mu.
func (t *table) after(delay time.Duration, work func()) {
	time.AfterFunc(delay, func() {
		t.store.mu.Lock()
		defer t.store.mu.Unlock()
		work()
	})
}

// putBack ends a flush's use of a row.
func (t *table) putBack(r *pendingRow) {
	r.busy = false
	if r.lacks(r.wanted) {
		t.request(r, due)
	}
}
