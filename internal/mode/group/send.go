package group

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/batcher"
	"github.com/hotrow/hotrow/internal/client/borrow"
	"github.com/hotrow/hotrow/internal/client/session"
)

// runMembers runs the host's statement, which waits for the row, and then those that have come by the time that each write is answered. Then it commits.
func (g *group) runMembers() error {
	if err := g.open(); err != nil {
		return err
	}
	if err := g.send(g.members); err != nil {
		return err
	}
	for until := time.Now().Add(maxAdmitting); time.Now().Before(until) && !g.blocked; {
		window := g.nextWindow()
		if len(window) == 0 {
			break
		}
		if err := g.conn.Flush(); err != nil {
			return err
		}
		if len(g.members) == 1+len(window) {
			g.shortenWaits()
		}
		if err := g.send(window); err != nil {
			return err
		}
	}
	return g.commit()
}

// shortenWaits is for a group that has its row, and so must not wait long for anything else.
func (g *group) shortenWaits() {
	if g.MariaDB {
		g.conn.Limit(0, time.Second, 0)
	} else {
		g.conn.Limit(time.Second, time.Second, 0)
	}
}

// nextWindow ends with the first member that may wait for a lock, so that waits cannot add up. It adds what they need prepared.
func (g *group) nextWindow() []*member {
	size, mayWait := 0, false
	return batcher.Take(g.host.Ticket, func(m *member) bool {
		isFull := size == maxWindow || len(g.members) == maxMembers || g.bytes+len(m.Payload) > maxBytes
		if isFull || g.conn.Needs(m.Command) && g.conn.Prepared() == maxPrepared || mayWait || m.table != g.host.table {
			return false
		}
		g.conn.Prepare(m.Command)
		size++
		mayWait = m.MayWait || !g.locked
		g.bytes, g.members = g.bytes+len(m.Payload), append(g.members, m)
		return true
	})
}

// send runs members in one write, and reads every reply.
func (g *group) send(members []*member) error {
	replies, insertIDs := make([]*borrow.Reply, len(members)), make([]*borrow.Reply, len(members))
	for i, m := range members {
		if m.SetsInsertID && g.unset == "" {
			g.unset = strconv.FormatInt(1<<62|rand.Int64(), 10)
			g.conn.SwapInsertID(g.unset)
		}
		replies[i] = g.conn.Run(m.Command)
		if m.SetsInsertID { // the reply's insert id does not tell: an upsert that updates reports one and sets none
			insertIDs[i] = g.conn.SwapInsertID(g.unset)
		}
	}
	err := g.conn.Flush()
	if err != nil && !errors.Is(err, borrow.ErrSpoiled) {
		return err
	}
	for i, m := range members {
		m.insertID = ""
		if id := insertIDs[i]; id != nil && id.Cell(0) != g.unset {
			m.insertID = id.Cell(0)
		}
		if m == g.host && replies[i].ErrorCode != 0 {
			return g.hostFailed(replies[i].Err())
		}
		err = cmp.Or(err, g.judge(m, replies[i]))
	}
	return err
}

// judge takes a member's reply, and returns ErrSpoiled if the group may not commit.
func (g *group) judge(m *member, reply *borrow.Reply) error {
	switch reply.ErrorCode {
	case 0:
	case mysql.ER_LOCK_WAIT_TIMEOUT, mysql.ER_LOCK_DEADLOCK, mysql.ER_QUERY_INTERRUPTED: // none is the member's own doing
		g.blocked = true
		return nil
	default: // the server has undone it, and will say why on its own connection
		m.reason = reasonError
		return nil
	}
	m.reply, m.ran = reply.FirstOK(), true
	matched := m.Upsert || m.reply.AffectedRows > 0 || m.reply.Matched() > 0
	g.locked = g.locked || g.Settings.Isolation >= session.RepeatableRead || m.KeepsLocks && matched
	if m.reply.Warnings != m.warnings { // only its own connection could show them
		m.reason = session.ReasonWarning
		return borrow.ErrSpoiled
	}
	if !reply.InTransaction() {
		return borrow.ErrSpoiled
	}
	return nil
}
