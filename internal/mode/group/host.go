package group

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/batcher"
	"github.com/hotrow/hotrow/internal/base/timing"
	"github.com/hotrow/hotrow/internal/client/borrow"
	"github.com/hotrow/hotrow/internal/client/session"
	"github.com/hotrow/hotrow/internal/config/rules"
	"github.com/hotrow/hotrow/internal/server/backend"
	"github.com/hotrow/hotrow/rewrite"
)

// The bounds of one group. What lies beyond waits for the next.
const (
	maxMembers   = 256
	maxBytes     = 1 << 20
	maxPrepared  = 16
	maxAdmitting = 5 * timing.Moment / 2 // from when it has its row
	maxWindow    = 64                    // members in one write
	maxLinger    = 5 * timing.Moment
	// maxTries is how many groups may roll back with a statement in them.
	maxTries = 3
)

// linger is how long a host waits for company. Where a rule has counters, flush.interval is theirs.
func linger(rule *rules.Rule) time.Duration {
	if rule.HasCounters() {
		return 0
	}
	return min(rule.Flush.Interval, maxLinger)
}

// group is one transaction on its host's connection.
type group struct {
	*handler
	conn    *borrow.Conn
	host    *member
	members []*member // all that it has taken, the host first
	bytes   int

	hostsInsertID string
	unset         string        // stands for "not set" in LAST_INSERT_ID(); empty until a member may set it
	locked        bool          // no member can wait for the rows any more
	blocked       bool          // a later member has waited, so the next would too
	saving        time.Duration // what its commit took, less its preparations
}

// hostGroup returns an error for the host's own statement. Otherwise that has an outcome like the others.
func (h *handler) hostGroup(host *member) error {
	g := &group{handler: h, conn: borrow.From(h.Client), host: host, members: []*member{host}, bytes: len(host.Payload)}
	err := g.transact()
	if errors.Is(err, session.ErrOutcomeUnknown) {
		return err
	}
	returnErr := g.conn.Return()
	if returnErr == nil && g.unset != "" && (g.host.insertID == "" || g.conn.Result != borrow.Committed) {
		returnErr = borrow.SetInsertID(g.Client, g.hostsInsertID)
	}
	if returnErr != nil && err == nil {
		g.host.Withdraw()
		g.host.Finish(batcher.Unshared)
	}
	return cmp.Or(returnErr, err)
}

// transact ends with the transaction over, or with ErrOutcomeUnknown, which ends the connection.
func (g *group) transact() (err error) {
	err = session.ErrOutcomeUnknown
	defer func() { g.settle(err) }() // after a panic too
	failure := g.runMembers()
	if err := g.conn.End(failure); err != nil || errors.Is(failure, borrow.ErrSpoiled) {
		return err
	}
	return failure
}

// open begins the transaction, and makes sure of the table's definition under its metadata lock.
func (g *group) open() error {
	st := g.Statement
	time.Sleep(linger(st.Rule.Rule))
	defer func(began time.Time) { g.saving -= time.Since(began) }(time.Now())
	insertID := g.conn.Query(borrow.Select("LAST_INSERT_ID()"))
	// What the host has waited in the queue counts toward its timeout.
	g.conn.Begin(max(g.Settings.LockWait-time.Since(st.Started), 0).Truncate(time.Second)+time.Second, g.Settings.TableLockWait, 0)
	g.conn.Query("SAVEPOINT hotrow")
	g.conn.Query("SELECT 1 FROM " + g.host.table.Quoted + " LIMIT 0 FOR UPDATE")
	g.conn.Prepare(g.host.Command)
	if err := g.conn.Flush(); err != nil {
		return g.hostFailed(err)
	}
	g.hostsInsertID = insertID.Cell(0)
	if !g.mode.isCurrent(g.host.table, g.Settings.Server) { // a new trigger would run in the wrong session
		st.Rule.Invalidate()
		g.members = append(g.members, batcher.Take(g.host.Ticket, func(*member) bool { return true })...)
		return g.spoil(reasonChanged)
	}
	return g.Interrupted()
}

// hostFailed gives the host the errors that end a wait. It meets any other again by itself.
func (g *group) hostFailed(err error) error {
	var refusal *mysql.MyError
	switch {
	case !errors.As(err, &refusal):
		return err
	case refusal.Code == mysql.ER_QUERY_INTERRUPTED, refusal.Code == mysql.ER_LOCK_WAIT_TIMEOUT:
		return refusal
	default:
		g.host.reason = reasonError
		return borrow.ErrSpoiled
	}
}

// spoil has every member run by itself.
func (g *group) spoil(reason rewrite.Reason) error {
	for _, m := range g.members {
		m.reason = reason
	}
	return borrow.ErrSpoiled
}

// ran returns the members whose statements are part of the transaction.
func (g *group) ran() []*member {
	return slices.DeleteFunc(slices.Clone(g.members), func(m *member) bool { return !m.ran })
}

// commit lets the next host begin as it sends COMMIT. That one waits for the row in InnoDB.
func (g *group) commit() error {
	if g.conn.IsDoubtful() {
		if g.host.table.Cluster != "" { // there, a savepoint can outlast an abort
			return borrow.ErrSpoiled
		}
		g.conn.Query("RELEASE SAVEPOINT hotrow")
		if err := g.conn.Flush(); err != nil {
			return err
		}
	}
	ran := g.ran()
	if !batcher.Claim(g.host.Ticket, ran...) {
		return borrow.ErrSpoiled
	}
	g.logCommit(ran)
	if len(ran) > g.mode.maxLone() {
		g.host.Finish(batcher.Shared)
	} else {
		g.host.Finish(batcher.Unshared)
	}
	began := time.Now()
	err := g.conn.Commit()
	g.mode.saving.Add(g.saving + time.Since(began))
	if errors.Is(err, borrow.ErrSpoiled) {
		return g.spoil(reasonFailed)
	}
	return err
}

// logCommit runs while the group has the row, so the log has groups in their order.
func (g *group) logCommit(ran []*member) {
	if g.mode.log.Enabled(context.Background(), slog.LevelDebug) {
		var connections []uint32
		for _, m := range ran {
			connections = append(connections, m.Connection)
		}
		g.mode.log.Debug("group committing", "connections", connections)
	}
}

// settle answers the members, or puts them back in the queue. A host with an error of its own leaves.
func (g *group) settle(hostErr error) {
	rule, size := g.Statement.Rule.Rule, len(g.ran())
	g.mode.metrics.Ended(rule.Name(), g.conn.Result, size, hostErr)
	var again []*member
	for _, m := range g.members {
		switch {
		case m == g.host && hostErr != nil:
		case m.ran && g.conn.Result == borrow.Committed:
			m.shared = size > 1 || linger(rule) > 0
			m.Resolve(batcher.Outcome{Turn: batcher.Decided, GTID: g.conn.GTID})
		case m.ran && g.conn.Result == borrow.Unknown && m.reply.AffectedRows > 0:
			m.Resolve(batcher.Outcome{Turn: batcher.Unknown})
		default:
			again = append(again, m)
		}
	}
	if backend.ErrorCode(hostErr) == mysql.ER_LOCK_WAIT_TIMEOUT {
		g.host.Finish(batcher.TimedOut)
	}
	batcher.Requeue(g.host.Ticket, again, (*member).retry)
}

// retry readies a member for another group, or says why it must run by itself.
func (m *member) retry() rewrite.Reason {
	m.ran = false
	m.tries++
	if m.tries >= maxTries {
		return cmp.Or(m.reason, reasonFailed)
	}
	return m.reason
}
