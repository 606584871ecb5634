package transaction

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/hotrow/hotrow/batcher"
	"github.com/hotrow/hotrow/internal/base/timing"
	"github.com/hotrow/hotrow/internal/client/borrow"
	"github.com/hotrow/hotrow/internal/client/session"
	"github.com/hotrow/hotrow/internal/config/rules"
	"github.com/hotrow/hotrow/rewrite"
)

const (
	maxLinger   = 5 * timing.Moment
	maxPrepared = 256 // on one host
	// A group admits guests for this part of group.max_wait, so that the last has most of it.
	admittingPart = 4
	// One in so many is left waiting by a large group, to keep the row busy while its clients come back.
	reserveOneIn = 12
)

// No client can name this.
var savepoint = fmt.Sprintf("hotrow_%x", rand.Uint64())

// errEnough ends a group's admissions. It can still commit.
var errEnough = errors.New("the group takes no more members")

// group is a host's transaction, from when its client has asked to commit it. Members that have finished run
// in one write behind one savepoint. Any other has a turn of its own, in which its client sends step after step.
type group struct {
	*handler
	conn    *borrow.Conn
	limits  *rules.Group
	members []*member // that are to commit, the host first
	others  []*member // that must wait again, or go home

	deadline context.Context
	silentAt time.Time
	done     chan struct{}
	busy     time.Duration // what the members have cost the row, beyond what they would have alone
}

// await reports false if the group is not done within its time, as when its host is silent.
func (g *group) await() bool {
	select {
	case <-g.done:
		return true
	case <-time.After(max(time.Until(g.silentAt), timing.Moment)):
		return false
	}
}

// serve runs those who wait and commits them with the host, whose ticket then has an outcome. If nobody can join, the host goes home.
func (h *handler) serve() error {
	host := h.member
	t := host.lane.table
	host.script = *h.script
	time.Sleep(min(t.Queue.Interval(), maxLinger))
	if host.Company() == 0 {
		h.mode.pace.noteGroup(host.lane, 1, 0)
		return h.goHome("")
	}
	if reason, err := h.obstacleToMoving(host); reason != "" || err != nil {
		return cmp.Or(err, h.goHome(reason))
	}
	if err := h.readInsertID(); err != nil {
		return err
	}
	deadline, cancel := context.WithTimeout(context.Background(), t.rule.Group.MaxWait)
	defer cancel()
	g := &group{
		handler: h, conn: borrow.From(h.Client), limits: t.rule.Group, members: []*member{host},
		deadline: deadline, silentAt: time.Now().Add(t.rule.Group.MaxWait + timing.Silence), done: make(chan struct{}),
	}
	first := g.admit()
	if first == nil {
		return h.goHome("")
	}
	h.insertID.owed, h.lostOwn = true, true
	if err := g.transact(first); err != nil {
		return err
	}
	if err := g.conn.Return(); err != nil {
		return session.Unknown(err)
	}
	if g.conn.Result == borrow.Committed {
		return nil
	}
	h.hasRead = false
	return h.rollBackOwn(false)
}

// admit takes those at the front who have finished, or else one who has not.
func (g *group) admit() []*member {
	host := g.member
	room := min(g.limits.MaxSize-len(g.members), host.Company()-len(g.members)/reserveOneIn)
	var last *member
	return batcher.Take(host.Ticket, func(m *member) bool {
		isLocked := host.lane.key != "" || !slices.ContainsFunc(m.rows, func(r row) bool { return !slices.Contains(host.locked, r) })
		isAlone := m.alone != "" || !m.finished && !g.mode.pace.mayBeGuest(m.script.kind)
		if room <= 0 || isAlone || !isLocked || last != nil && (!last.finished || !m.finished) {
			return false
		}
		room, last = room-1, m
		return true
	})
}

// transact returns an error only if the host's connection is lost or cannot be trusted.
func (g *group) transact(window []*member) error {
	failure := borrow.ErrSpoiled
	defer func() { g.settle(failure) }() // after a panic too, which ends the connection and so the transaction
	failure = g.runMembers(window)
	return g.conn.End(failure)
}

// runMembers admits one window after another, and commits.
func (g *group) runMembers(window []*member) error {
	g.conn.Begin(timing.Stall, timing.Stall, g.limits.MaxWait)
	g.release(g.member)
	err := g.conn.Flush() // by itself, since what follows is safe only with autocommit off
	if err != nil {
		g.others = window
	}
	for until := time.Now().Add(g.limits.MaxWait / admittingPart); err == nil && window != nil; {
		err = g.runWindow(window)
		window = nil
		if err == nil && time.Now().Before(until) && g.conn.Prepared() < maxPrepared {
			window = g.admit()
		}
	}
	if err == nil || errors.Is(err, errEnough) {
		return g.commit()
	}
	return err
}

// commit lets the next host begin as it sends COMMIT, unless a member must have the row next.
func (g *group) commit() error {
	host, set := g.member, &g.Settings
	g.conn.Limit(set.LockWait, set.TableLockWait, g.limits.MaxWait) // COMMIT may have to wait for a backup
	if err := g.conn.Flush(); err != nil {
		return err
	}
	if !batcher.Claim(host.Ticket, g.members...) {
		return borrow.ErrSpoiled
	}
	g.mode.pace.noteGroup(host.lane, len(g.members), g.busy)
	if g.others == nil {
		host.Finish(batcher.Shared)
	}
	began := time.Now()
	err := g.conn.Commit()
	g.mode.pace.commit.AddCapped(time.Since(began))
	return err
}

// settle answers the members, or puts them back at the front of the queue in their order.
func (g *group) settle(failure error) {
	host, again := g.member, g.others
	g.mode.metrics.Ended(host.lane.table.rule.Name(), g.conn.Result, len(g.members), failure)
	if g.conn.Result == borrow.RolledBack {
		again, g.members = append(g.members, again...), nil
		for _, m := range again {
			m.tries++
			if m.tries >= maxTries {
				m.alone = cmp.Or(m.alone, reasonFailed)
			}
		}
	}
	outcome := batcher.Outcome{Turn: batcher.Decided, GTID: g.conn.GTID}
	if g.conn.Result == borrow.Unknown {
		outcome.Turn = batcher.Unknown
	}
	for _, m := range g.members {
		m.Resolve(outcome)
	}
	host.hosts = false
	batcher.Requeue(host.Ticket, again, func(*member) rewrite.Reason { return "" })
	close(g.done)
}
