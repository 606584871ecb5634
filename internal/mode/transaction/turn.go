package transaction

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hotrow/hotrow/batcher"
	"github.com/hotrow/hotrow/internal/base/timing"
	"github.com/hotrow/hotrow/internal/client/borrow"
	"github.com/hotrow/hotrow/internal/client/session"
	"github.com/hotrow/hotrow/rewrite"
)

// maxTries is how many groups may roll back with a transaction in them.
const maxTries = 2

// member is a transaction that waits for a row, hosts a group or is a guest in one.
type member struct {
	*batcher.Ticket
	lane     row   // that it queues for
	rows     []row // that its turn is for
	script   script
	wantHome func()

	// From when a host takes it until the group is done, these are the host's.
	finished bool // its client has asked to commit it
	tries    int
	alone    rewrite.Reason // why it will be no guest again

	hosts  bool
	locked []row // by a host, for its peers too
	// Of a guest.
	group    *group
	turn     context.Context // ends with it, or when the group is overdue
	requests chan request
	replies  chan *borrow.Reply // closed when its turn is over
}

// laneOf has all transactions with several hot rows take turns in one queue, so that their groups do not overlap.
func laneOf(rows []row) row {
	if len(rows) == 1 {
		return rows[0]
	}
	return row{table: slices.MinFunc(rows, func(a, b row) int { return strings.Compare(a.table.rule.Name(), b.table.rule.Name()) }).table}
}

// wantedRows are those on which the script holds sums, and a step's own.
func (sc *script) wantedRows(next *step) (rows []row) {
	for _, s := range append(slices.Clip(sc.steps), next) {
		if s != nil && s.row.table != nil && (s.missing || s == next) && !slices.Contains(rows, s.row) {
			rows = append(rows, s.row)
		}
	}
	return rows
}

// wantsOtherThan reports whether the step locks one more row in the table of any of these.
func (s *step) wantsOtherThan(rows []row) bool {
	return slices.ContainsFunc(rows, func(r row) bool { return r.table == s.row.table }) && !slices.Contains(rows, s.row)
}

// takeTurn ends with the transaction a host, a guest or at home. A nil step stands for COMMIT, which a host may do for it.
func (h *handler) takeTurn(s *step) (*session.Decision, error) {
	if h.member == nil {
		reason, err := h.enqueue(s)
		if err != nil {
			return nil, err
		}
		if reason != "" {
			h.hasRead = h.hasRead && s != nil
			return nil, h.goHome(reason)
		}
	}
	outcome, err := h.awaitTurn()
	switch {
	case err != nil:
		return nil, err
	case outcome.Turn == batcher.Unknown:
		return nil, session.ErrOutcomeUnknown
	case outcome.Turn == batcher.Decided:
		return h.committedElsewhere(outcome.GTID)
	case outcome.Turn == batcher.Guest:
		h.isGuest = true
		h.Transaction.Unsent, h.Transaction.Touched = true, true
		return nil, nil
	default:
		return nil, h.startOwnTurn(outcome, s == nil)
	}
}

func (h *handler) awaitTurn() (batcher.Outcome, error) {
	outcome, err := h.Await(h.member.Ticket)
	if err != nil {
		h.member = nil
	} else if outcome.Turn == batcher.Host || outcome.Turn == batcher.Pass {
		h.member.hosts = true
	}
	return outcome, err
}

// enqueue gives the transaction a member, or says why it must go home.
func (h *handler) enqueue(s *step) (rewrite.Reason, error) {
	sc := h.script
	m := &member{Ticket: batcher.NewTicket(h.ID, &h.Ending), script: *sc, rows: sc.wantedRows(s), finished: s == nil, wantHome: h.wantHome}
	if h.home != "" || len(m.rows) == 0 {
		return cmp.Or(h.home, reasonUnshareable), nil
	}
	m.lane = laneOf(m.rows)
	t, hasSharedLock := m.lane.table, sc.has(func(s *step) bool { return s.locksParent })
	if slices.ContainsFunc(m.rows, func(r row) bool { return r.table.rule.Observe }) {
		return session.ReasonObserve, nil
	}
	if reason := h.mode.pace.obstacle(subject{row: m.lane}); reason != "" && (reason != reasonNoGain || !hasSharedLock) {
		return reason, nil
	}
	m.Kind, m.Row, m.Member = batcher.Transaction, []byte(m.lane.key), m
	m.Patience = max(t.rule.Group.MaxWait, timing.Stall)
	if !t.isEager() && (m.lane.key != "" || !hasSharedLock) && t.Queue.TryPass(m.Ticket, 1, time.Now()) {
		h.member = m
		m.Resolve(batcher.Outcome{Turn: batcher.Host})
		return "", nil
	}
	if reason, err := h.obstacleToMoving(m); reason != "" || err != nil {
		return reason, err
	}
	// What it has locked could block the group that it waits for, unseen by InnoDB.
	if sc.hasLocks {
		h.hasRead = h.hasRead && !m.finished
		if err := h.rollBackOwn(true); err != nil {
			return "", err
		}
	}
	if !t.Queue.Submit(m.Ticket, time.Now()) {
		return "", h.fail(session.ReasonQueueFull, session.ErrQueueFull)
	}
	h.member = m
	return "", nil
}

// obstacleToMoving also gives the member its ShareKey.
func (h *handler) obstacleToMoving(m *member) (rewrite.Reason, error) {
	sc, set := h.script, &h.Settings
	switch {
	case sc.stays() && !m.hosts:
		return reasonWrote, nil
	case sc.hasLocks && h.hasSnapshot() && !m.finished:
		return reasonSnapshot, nil
	case sc.kept != h.mode.plan.Load().kept:
		return reasonUnshareable, nil
	}
	if obstacle, err := h.prove(session.ToLock, m.lane.table); obstacle != "" || err != nil {
		return obstacle, err
	}
	if set.LogsStatements || h.hasObjects {
		return reasonSession, nil
	}
	for _, s := range sc.steps {
		if s.id != 0 { // which needs a grant on the id's column
			if obstacle, err := h.proveStep(s); obstacle != "" || err != nil {
				return obstacle, err
			}
		}
	}
	level, err := h.isolation()
	m.ShareKey = string(append(set.AppendShareKey(nil, h.Capabilities.OfReplies()), byte(level)))
	return "", err
}

// proveStep checks the client's right to a statement, since a host with the same account may have kept a revoked privilege.
func (h *handler) proveStep(s *step) (rewrite.Reason, error) {
	return h.Remember(strconv.FormatBool(s.id != 0)+strconv.FormatUint(s.shape, 36), func() (rewrite.Reason, error) {
		texts := [][]byte{[]byte(s.sql)}
		if s.id != 0 {
			texts[0] = []byte(s.pinnedSQL())
		} else if h.Statement.Several {
			texts = statementsOf(h.Statement)
		}
		for _, sql := range texts {
			if _, err := h.Describe(string(sql)); err != nil {
				return reasonUnshareable, session.UnlessRefused(err)
			}
		}
		return "", nil
	})
}

// startOwnTurn has the transaction's own connection catch up, to host a group or to go on at home.
func (h *handler) startOwnTurn(outcome batcher.Outcome, committing bool) error {
	if err := h.Interrupted(); err != nil {
		h.leaveQueue()
		return err
	}
	if outcome.Turn == batcher.Pass {
		h.home = cmp.Or(h.home, outcome.Verdict.Reason)
	} else {
		h.home = cmp.Or(h.home, h.member.alone)
	}
	err := h.lockInOrder()
	if err == nil {
		err = h.catchUp(committing)
	}
	if err != nil {
		h.leaveQueue()
	} else if h.home != "" {
		h.arriveHome("")
	}
	return err
}

// lockInOrder has the host of transactions with several rows lock all of theirs first, in the order that applications keep.
func (h *handler) lockInOrder() error {
	m := h.member
	if m.lane.key != "" || m.ShareKey == "" || h.home != "" {
		return nil
	}
	for range maxReplays { // it can deadlock with the shared locks of those who are still ahead
		rows := slices.Clone(m.rows)
		for _, peer := range batcher.Peers[*member](m.Ticket, m.lane.table.rule.Group.MaxSize) {
			rows = append(rows, peer.rows...)
		}
		conn := borrow.From(h.Client)
		lockRows(conn, rows)
		h.script.hasLocks = true
		err := conn.Flush()
		if err == nil {
			m.locked = rows
		}
		if err == nil || isLost(err) {
			return err
		}
		if err := h.recover(err); err != nil {
			return err
		}
	}
	return nil
}

// leaveQueue passes the turn on, or gives up the wait for one.
func (h *handler) leaveQueue() {
	if h.member != nil {
		h.member.Leave()
		h.member, h.isGuest = nil, false
	}
}
