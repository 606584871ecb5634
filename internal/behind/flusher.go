package behind

import (
	"context"
	"errors"
	"time"
)

const (
	// Of a table's locked rows, this many wait in InnoDB, each on a connection. The others poll.
	maxWaitingFlushes = 2
	retryAfter        = 100 * time.Millisecond
)

var errRowLocked = errors.New("another transaction has a row locked")

// request asks for a flush of what the row has now. Urgent rows have a client waiting.
func (t *table) request(r *row, urgent bool) {
	r.wanted = t.store.clock
	switch {
	case urgent && !r.isUrgent:
		r.isUrgent, t.urgent = true, append(t.urgent, r)
	case !urgent && !r.isDue:
		r.isDue, t.due = true, append(t.due, r)
	default:
		return
	}
	t.wakeFlusher()
}

func (t *table) keepFlushing(alive context.Context) {
	var interval time.Duration
	ticker := time.NewTicker(time.Hour)
	defer ticker.Stop()
	for alive.Err() == nil {
		t.store.mu.Lock()
		rows, limits := t.takeDue(), t.limits()
		t.store.mu.Unlock()
		if limits.Interval != interval && limits.Interval > 0 {
			interval = limits.Interval
			ticker.Reset(interval)
		}
		if len(rows) > 0 {
			t.wakeFlusher() // to look for more
			if !t.flush(rows, false) {
				time.Sleep(retryAfter)
			}
		}
		select {
		case <-alive.Done():
		case <-t.wake:
		case <-ticker.C:
			t.requestAll()
		}
	}
}

func (t *table) requestAll() {
	t.store.mu.Lock()
	defer t.store.mu.Unlock()
	for r := range t.pending {
		t.request(r, false)
	}
}

func (t *table) takeDue() []*row {
	var rows []*row
	for len(rows) < t.limits().MaxRows && len(t.urgent)+len(t.due) > 0 {
		var r *row
		if len(t.urgent) > 0 {
			r, t.urgent = t.urgent[0], t.urgent[1:]
			r.isUrgent = false
		} else {
			r, t.due = t.due[0], t.due[1:]
			r.isDue = false
		}
		if r.busy || !r.lacks(r.wanted) {
			continue
		}
		if r.busy = true; r.solo {
			t.waitAlone(r)
		} else {
			rows = append(rows, r)
		}
	}
	return rows
}

// waitAlone gives a locked row a flush of its own, in which it holds up no other.
func (t *table) waitAlone(r *row) {
	if t.waiting >= maxWaitingFlushes || t.store.alive.Err() != nil {
		t.rest(r)
		return
	}
	t.waiting++
	t.store.workers.Go(func() {
		t.flush([]*row{r}, true)
		t.store.mu.Lock()
		defer t.store.mu.Unlock()
		t.waiting--
	})
}

func (t *table) rest(r *row) {
	time.AfterFunc(retryAfter, func() {
		t.store.mu.Lock()
		defer t.store.mu.Unlock()
		t.putBack(r)
	})
}

// putBack ends a flush's use of a row.
func (t *table) putBack(r *row) {
	if r.busy = false; r.lacks(r.wanted) {
		t.request(r, false)
	}
}
