package transaction

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/batcher"
	"github.com/hotrow/hotrow/internal/base/timing"
	"github.com/hotrow/hotrow/internal/client/borrow"
	"github.com/hotrow/hotrow/internal/sql/sqltext"
)

// errLeft is for a guest that has rolled back or is gone.
var errLeft = errors.New("the guest has left")

// release ends a member's own savepoints. If another replaced one, InnoDB could lose entries of a FULLTEXT index.
func (g *group) release(m *member) {
	if names := m.script.savepoints; len(names) > 0 {
		g.conn.Query("RELEASE SAVEPOINT " + sqltext.Name(names[0]))
	}
}

// runWindow puts each of its members among the group's or among the others, unless it has left.
func (g *group) runWindow(window []*member) error {
	m, began := window[0], time.Now()
	g.conn.Query("SAVEPOINT " + savepoint)
	err := g.replay(window)
	busy := time.Since(began)
	if err == nil && !m.finished {
		err = g.giveTurn(m)
		busy = time.Since(began) / slowCommits
	}
	g.busy += busy
	switch {
	case err == nil:
		g.members = append(g.members, window...)
		g.conn.Query("RELEASE SAVEPOINT " + savepoint)
		return nil
	case errors.Is(err, errLeft) && m.script.hasInserted: // only an insert that was undone leaves a lock that blocks outsiders
		return cmp.Or(g.undo(), errEnough)
	case errors.Is(err, errLeft):
		return g.undo()
	}
	g.others = append(g.others, window...)
	if errors.Is(err, errEnough) {
		return cmp.Or(g.undo(), err)
	}
	return err
}

// undo takes back the window in hand. If the savepoint has gone, so has the transaction.
func (g *group) undo() error {
	g.conn.Query("ROLLBACK TO " + savepoint)
	return g.conn.Flush()
}

// replay runs the members' scripts in one write. The first whose replies differ must go home.
func (g *group) replay(window []*member) error {
	for _, m := range window {
		for _, s := range m.script.steps {
			g.conn.Prepare(s.command(true))
		}
	}
	if err := g.conn.FlushPrepared(); err != nil {
		return err
	}
	var replies []*borrow.Reply
	for _, m := range window {
		for _, s := range m.script.steps {
			replies = append(replies, s.send(g.conn, true))
		}
		if m.finished {
			g.release(m)
		}
	}
	if replies == nil {
		return nil
	}
	err := g.conn.Flush()
	if isLost(err) {
		return err
	}
	for _, m := range window {
		for _, s := range m.script.steps {
			if !s.gotAgain(replies[0]) {
				return g.sendHome(m, replies[0], err)
			}
			replies = replies[1:]
		}
	}
	return err
}

// sendHome is for a member whose step has not had the reply that it should.
func (g *group) sendHome(m *member, reply *borrow.Reply, flushErr error) error {
	switch {
	case g.deadline.Err() != nil:
		m.alone = reasonSlow
	case reply != nil && reply.Transcript != nil && reply.ErrorCode == mysql.ER_LOCK_DEADLOCK:
		m.alone = reasonDeadlock
		g.mode.pace.backOff(subject{row: g.member.lane}, reasonDeadlock)
	default:
		m.alone = reasonDiffers
	}
	if errors.Is(flushErr, borrow.ErrSpoiled) {
		return flushErr
	}
	return errEnough
}

// giveTurn runs what a guest asks for. After any error but errLeft, the guest must go home.
func (g *group) giveTurn(m *member) error {
	turn, end := context.WithCancel(g.deadline)
	defer end()
	m.group, m.turn = g, turn
	m.requests, m.replies = make(chan request, 2), make(chan *borrow.Reply, 1)
	defer close(m.replies)
	m.alone = reasonFailed // unless it gets to commit
	if !m.Resolve(batcher.Outcome{Turn: batcher.Guest}) {
		return errLeft
	}
	for {
		select {
		case r := <-m.requests:
			switch {
			case r.commits != nil:
				m.finished, m.alone = true, ""
				m.script = *r.commits
				g.release(m)
				return nil
			case r.goesHome:
				return g.sendHome(m, nil, nil)
			case r.step == nil:
				return errLeft
			}
			if err := g.execute(m, r); err != nil {
				return err
			}
		case <-turn.Done():
			m.wantHome()
			return g.sendHome(m, nil, nil)
		}
	}
}

// execute gives the guest no error but that of a constraint, which leaves the transaction standing. It meets any other again at home.
func (g *group) execute(m *member, r request) error {
	s := r.step
	m.script.hasInserted = m.script.hasInserted || s.inserts
	r.running <- struct{}{}
	reply, idAfter, err := g.runFirst(s)
	select {
	case <-r.running:
	case <-time.After(timing.Silence): // the killer's link is silent
	}
	switch {
	case reply == nil, isLost(err):
		return err
	case err == nil && reply.ErrorCode != 0 && reply.Err().State == "23000" && !reply.MultiResult && idAfter == nil:
	case err != nil || reply.ErrorCode != 0 || !reply.InTransaction() || g.deadline.Err() != nil:
		return g.sendHome(m, reply, err)
	case idAfter != nil:
		s.idAfter = idAfter.Cell(0)
	}
	m.replies <- reply
	r.answered()
	return nil
}

// runFirst runs a step for the first time, and asks what LAST_INSERT_ID() is after it if its reply may not say.
func (g *group) runFirst(s *step) (reply, idAfter *borrow.Reply, err error) {
	g.conn.Prepare(s.command(true))
	if err := g.conn.FlushPrepared(); err != nil {
		return nil, nil, err
	}
	if s.maySetID && !s.readsID {
		g.conn.SwapInsertID(s.idBefore)
	}
	reply = s.send(g.conn, true)
	if s.usesID() {
		idAfter = g.conn.Query(borrow.Select("LAST_INSERT_ID()"))
	}
	return reply, idAfter, g.conn.Flush()
}
