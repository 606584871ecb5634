package bucket

import (
	"cmp"
	"maps"
	"time"

	"github.com/hotrow/hotrow/internal/base/backoff"
	"github.com/hotrow/hotrow/internal/base/safely"
	"github.com/hotrow/hotrow/internal/base/timing"
	"github.com/hotrow/hotrow/rewrite"
)

const (
	maxTrackedRows = 4096
	maxSplitRows   = 16 // of one table, by one instance: a read of many rows sums all their buckets

	// A row's heat is how many others each visit finds there, added up over a window.
	heatWindow = timing.Stall
	hotHeat    = 32
	warmHeat   = 4
	coolAfter  = 3 * heatWindow
)

// trackedRow is what this instance has seen of one key text. bucketTable.mu guards it.
type trackedRow struct {
	visitors, heat   int
	windowAt, warmAt time.Time
	paused           backoff.Backoff[rewrite.Reason]
	split            *split
}

func (r *trackedRow) isIdle() bool {
	return r.visitors == 0 && r.split == nil && !r.paused.Remembers()
}

// sweep forgets idle rows and dismisses splits that have cooled.
// It reports whether a split waits for acknowledgements.
func (t *bucketTable) sweep() (waiting bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.rows, func(_ string, r *trackedRow) bool { return r.isIdle() && time.Since(r.windowAt) > heatWindow })
	for _, s := range t.splits {
		if time.Since(s.row.warmAt) > coolAfter {
			s.dismiss("it cooled")
		}
		waiting = waiting || !s.approved.Load() && s.ctx.Err() == nil
	}
	return waiting
}

// rowVisit is one transaction's use of one row, from its first update until end.
// It is not safe for concurrent use.
type rowVisit struct {
	*bucketTable
	where    string
	row      *trackedRow
	split    *split // if it has a slot, and so holds the base row shared
	slot     int
	readBack bool // after its bucket write, while others could still change the total

	storing    *split // if it counts there
	missedBase bool
}

// visit notes that a transaction changes a row, and starts to split the row if it is contended.
func (t *bucketTable) visit(c *rowChange) *rowVisit {
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.rows[c.where]
	if r == nil {
		r = new(trackedRow)
		if len(t.rows) < maxTrackedRows {
			t.rows[c.where] = r
		}
	}
	now := time.Now()
	if now.Sub(r.windowAt) > heatWindow {
		r.heat, r.windowAt = 0, now
	}
	r.heat += r.visitors
	if r.heat >= warmHeat {
		r.warmAt = now
	}
	r.visitors++
	if r.heat >= hotHeat && r.split == nil && t.maySplit && wantsBuckets(t.rule.Load()) && len(t.splits) < maxSplitRows &&
		!r.paused.IsPaused() && !t.paused.IsPaused() && c.layout == t.views.peek().layout {
		s := t.newSplit(r, c)
		t.manager.running.Go(func() { safely.Run(t.log, func() { s.run(c.where) }) })
	}
	return &rowVisit{bucketTable: t, where: c.where, row: r}
}

// end says that the transaction has ended.
func (v *rowVisit) end(committed bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if s := v.storing; s != nil {
		s.storing--
		if !committed || v.missedBase {
			clear(s.stored)
			nudge(s.wake)
		}
	}
	if v.split != nil {
		v.split.users[v.slot]--
	}
	v.row.visitors--
	if v.row.isIdle() && v.row.heat == 0 {
		delete(v.rows, v.where)
	}
}

// obstacle says why the row is not split by this instance.
func (v *rowVisit) obstacle() rewrite.Reason {
	v.mu.Lock()
	defer v.mu.Unlock()
	switch {
	case v.vetoed:
		return reasonPeer
	case !v.willing.Load():
		return reasonGrants
	}
	ofTable, _ := v.paused.Paused()
	ofRow, _ := v.row.paused.Paused()
	return cmp.Or(ofTable, ofRow, reasonUncontended)
}

// touchedAgain stops splitting the row. Its transactions go on to lock it exclusively,
// and any two that hold it shared would deadlock.
func (v *rowVisit) touchedAgain() {
	v.mu.Lock()
	defer v.mu.Unlock()
	isNew := v.row.paused.Pause(reasonTouchedAgain, timing.Unsuited)
	if isNew {
		v.log.Warn("a transaction locked a row again after its update, which deadlocks on buckets; the row is not split for a while",
			"reason", reasonTouchedAgain, "pause", timing.Unsuited)
	}
	if v.row.split != nil {
		v.row.split.dismiss("a transaction touched it again")
	}
}

// sender runs an UPDATE, and reports whether it changed a row.
type sender func(sql string) (bool, error)

// reserve returns false if the change cannot go to a bucket now. Otherwise writeBucket must follow.
func (v *rowVisit) reserve(c *rowChange) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	if len(c.numbers) > 0 && v.storing == nil { // wait, as for the row's lock, for the transactions that are storing them
		v.awaitQuiet(func() bool { return v.row.split == nil || v.row.split.storing == 0 || !v.row.split.hasNumbers(c) })
	}
	s := v.row.split
	if s == nil || s.layout != c.layout || v.split != nil && v.split != s {
		return false
	}
	s.noteDemand(c)
	if !s.isOpen() || s.setsFlag(c) || !s.hasNumbers(c) || len(c.numbers) > 0 && s.storing > 0 {
		return false
	}
	if v.split == nil {
		v.slot = s.chooseSlot(c)
		if v.slot >= 0 {
			v.split = s
			s.users[v.slot]++
		}
	}
	if v.split == nil || !s.hasRoom(v.slot, c) { // a second slot could deadlock
		s.askForMore(c)
		return false
	}
	s.beginWrite(v.slot, c)
	return true
}

// writeBucket may hold the base row shared even if it changes nothing.
func (v *rowVisit) writeBucket(c *rowChange, send sender) (changed bool, err error) {
	changed, err = send(c.bucketSQL(v.split, v.slot))
	v.mu.Lock()
	defer v.mu.Unlock()
	v.split.endWrite(v.slot, c)
	return changed, err
}

// distrustSlots says that a write missed although the row matched, so the slots are not as they were left.
func (v *rowVisit) distrustSlots() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.split.leased = false
	clear(v.split.stored)
	nudge(v.split.wake)
}

// writeBase applies a change to the base row of a split row, if that alone shows that it matches.
// If it changes no row, the caller must gather and run the original statement.
func (v *rowVisit) writeBase(c *rowChange, send sender) (changed bool, err error) {
	v.mu.Lock()
	if s := v.row.split; s != nil && !s.hasNumbers(c) { // bucket writes of the old numbers would miss, which could deadlock
		for _, n := range c.numbers {
			s.stored[n.column.Name] = n.sql
		}
		if v.storing == nil {
			v.storing = s
			s.storing++
		}
		v.awaitQuiet(func() bool { return s.inFlight == 0 })
	}
	v.mu.Unlock()
	changed, err = send(c.baseSQL())
	v.missedBase = v.missedBase || !changed
	return changed, err
}
