package txgroup

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/hotrow/hotrow/internal/session"
	"github.com/hotrow/hotrow/rewrite"
)

const (
	// After a group, the row's next transaction is likely one of many.
	hotFor = 20 * time.Millisecond
	// After a deadlock a row's groups are half as large, or pause if that leaves one member.
	shrunkFor = 10 * time.Second
	pausedFor = time.Second
	// One in so many is left waiting by a large group, to keep the row busy while its clients come back.
	reserveOneIn = 12
	// A small group gains nothing if a commit takes only a few round trips. After some of those, the row pauses.
	smallGroup, fewRoundTrips, maxFruitless = 6, 3, 16
)

type state uint8

const (
	waiting state = iota
	hosting
	taken
	dismissed // to run alone
)

// queue is a row's transactions. One has the turn: lone, or a host with its guests. The others wait here and
// hold nothing. Even two lone ones would be too many, since each could get a shared lock and then want the other's.
type queue struct {
	row     row
	busy    bool
	since   time.Time // when the turn last passed
	waiting []*member

	maxSize                          int
	hotUntil, pausedUntil, keptUntil time.Time
	fruitless                        int       // turns in a row
	idleUntil                        time.Time // after too many of those
	timer                            *time.Timer
}

// patience is how long a turn may last before those who wait go to the server. They may need none of its locks.
func (q *queue) patience() time.Duration {
	return max(q.row.table.Rule.Rule.Group.MaxWait, time.Second)
}

// queues has a queue only while it is in use.
type queues struct {
	maxWaiting        int
	commit, roundTrip average

	mu       sync.Mutex
	byRow    map[row]*queue
	serving  map[uint32]*group // by the id of the host's connection
	shielded map[uint32]int    // connections that a KILL is on its way to
}

func newQueues(maxWaiting int) queues {
	return queues{maxWaiting: maxWaiting, byRow: map[row]*queue{}, serving: map[uint32]*group{}, shielded: map[uint32]int{}}
}

// find needs all.mu. It also says why nobody should wait for the row.
func (all *queues) find(r row) (*queue, rewrite.Reason) {
	q := all.byRow[r]
	switch {
	case q == nil:
		q = &queue{row: r, maxSize: r.table.Rule.Rule.Group.MaxSize}
		all.byRow[r] = q
	case time.Until(q.pausedUntil) > 0:
		return q, reasonDeadlock
	case q.busy && time.Since(q.since) >= q.patience():
		return q, reasonStalled
	}
	return q, ""
}

// goAlone takes the turn of a row that is quiet. With neither a queue nor a reason, the transaction should join.
// One that takes a shared lock first gains even from a small group, since that keeps it from deadlocks.
func (all *queues) goAlone(r row, shares bool) (*queue, rewrite.Reason) {
	all.mu.Lock()
	defer all.mu.Unlock()
	q, reason := all.find(r)
	if !shares && time.Until(q.idleUntil) > 0 {
		reason = reasonNoGain
	}
	if reason != "" || q.busy || time.Until(q.hotUntil) > 0 {
		return nil, reason
	}
	q.busy, q.since = true, time.Now()
	return q, session.ReasonUncontended
}

// join returns a reason if the member is to run alone.
func (all *queues) join(r row, m *member) rewrite.Reason {
	all.mu.Lock()
	defer all.mu.Unlock()
	q, reason := all.find(r)
	if reason == "" && len(q.waiting) >= all.maxWaiting {
		reason = session.ReasonQueueFull
	}
	if reason == "" {
		m.queue, q.waiting = q, append(q.waiting, m)
		all.advance(q)
	}
	return reason
}

func (all *queues) stateOf(m *member) state {
	all.mu.Lock()
	defer all.mu.Unlock()
	return m.state
}

// withdraw reports whether the member was still waiting.
func (all *queues) withdraw(m *member) bool {
	all.mu.Lock()
	defer all.mu.Unlock()
	m.queue.waiting = slices.DeleteFunc(m.queue.waiting, func(other *member) bool { return other == m })
	return m.state == waiting
}

func (all *queues) release(q *queue) {
	all.mu.Lock()
	defer all.mu.Unlock()
	q.busy = false
	all.advance(q)
}

// advance follows every change. It gives the turn to the first who waits, ends a wait that is too long, or forgets the queue.
func (all *queues) advance(q *queue) {
	if len(q.waiting) > 0 && (time.Until(q.pausedUntil) > 0 || q.busy && time.Since(q.since) >= q.patience()) {
		_, reason := all.find(q.row)
		for _, m := range q.waiting {
			m.dismiss(cmp.Or(reason, reasonDeadlock))
		}
		q.waiting = nil
	}
	if !q.busy && len(q.waiting) > 0 {
		q.waiting[0].state, q.busy, q.since = hosting, true, time.Now()
		q.waiting[0].wake()
		q.waiting = q.waiting[1:]
	}
	switch {
	case len(q.waiting) > 0:
		all.lookAgain(q, time.Until(q.since.Add(q.patience())))
	case q.busy || all.byRow[q.row] != q:
	case time.Until(q.keptUntil) > 0:
		all.lookAgain(q, time.Until(q.keptUntil))
	default:
		delete(all.byRow, q.row)
	}
}

func (all *queues) lookAgain(q *queue, after time.Duration) {
	if q.timer != nil {
		q.timer.Reset(after)
		return
	}
	q.timer = time.AfterFunc(after, func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		all.advance(q)
	})
}

// admit gives a group the first who waits and may share its connection, or nil.
func (all *queues) admit(g *group) *member {
	all.mu.Lock()
	defer all.mu.Unlock()
	q := g.turn
	if len(q.waiting) <= len(g.members)/reserveOneIn {
		return nil
	}
	for i := 0; i < len(q.waiting) && len(g.members) < q.maxSize && all.shielded[g.ID] == 0; {
		m := q.waiting[i]
		if m.peers != g.peers {
			i++
			continue
		}
		q.waiting = slices.Delete(q.waiting, i, i+1)
		if reason := m.trace.plan.kinds.obstacle(m.trace.kind, 0); reason != "" { // learnt while it waited
			m.dismiss(reason)
			continue
		}
		m.state, m.group, q.since, all.serving[g.ID] = taken, g, time.Now(), g
		return m
	}
	return nil
}

// finish follows a group, and sizes the row's next ones.
func (all *queues) finish(g *group, deadlocked bool) {
	all.mu.Lock()
	defer all.mu.Unlock()
	delete(all.serving, g.ID)
	q, now := g.turn, time.Now()
	if deadlocked {
		if q.maxSize, q.keptUntil = len(g.members)/2, now.Add(shrunkFor); q.maxSize < 2 {
			q.maxSize, q.pausedUntil = 2, now.Add(pausedFor)
		}
	} else if len(g.members) == q.maxSize && q.maxSize < q.row.table.Rule.Rule.Group.MaxSize {
		q.maxSize++
	}
	all.advance(q)
}

// weigh comes as a host is about to commit with so many members.
func (all *queues) weigh(q *queue, size int) {
	all.mu.Lock()
	defer all.mu.Unlock()
	now, commit := time.Now(), all.commit.get()
	if q.fruitless++; size > smallGroup || commit > fewRoundTrips*all.roundTrip.get() {
		q.fruitless = 0
	}
	if q.fruitless >= maxFruitless {
		q.fruitless, q.idleUntil = 0, now.Add(pausedFor)
	}
	if size > 1 {
		q.hotUntil = now.Add(hotFor + commit)
	}
	q.keptUntil = slices.MaxFunc([]time.Time{q.keptUntil, q.idleUntil, now.Add(hotFor + commit)}, time.Time.Compare)
}

// shield keeps a connection from taking guests until unshield. It returns the group that it has, or nil.
func (all *queues) shield(id uint32) *group {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.shielded[id]++
	return all.serving[id]
}

func (all *queues) unshield(id uint32) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.shielded[id]--; all.shielded[id] == 0 {
		delete(all.shielded, id)
	}
}

func (all *queues) countWaiting() (count float64) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, q := range all.byRow {
		count += float64(len(q.waiting))
	}
	return count
}
