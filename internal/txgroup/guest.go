package txgroup

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/internal/backend"
	"github.com/hotrow/hotrow/internal/session"
	"github.com/hotrow/hotrow/internal/wire"
)

const (
	maxSavepoints = 1024 // names, of one guest
	// killAgain is short enough to go unnoticed. A KILL QUERY that comes before its statement is lost.
	killAgain = 10 * time.Millisecond
)

var errUnshareable = session.Retryable("This statement cannot run in a transaction that hotrow has grouped")

// firstTurn waits for the statement that a guest joined with. Until that is answered, it can still run alone.
func (h *handler) firstTurn(m *member, stop error) (bool, error) {
	h.guest, h.trace.since = m, time.Now()
	reply, stop := h.await(stop)
	if reply != nil {
		h.Statement.Rule = cmp.Or(h.Statement.Rule, h.trace.first.table.ruleOrNil())
		return true, h.relay(reply)
	}
	h.part(false)
	if backend.ErrorCode(m.failure) == mysql.ER_LOCK_WAIT_TIMEOUT {
		h.Transaction.Unsent = false
		return false, m.failure
	}
	return h.runAloneAfterAll(cmp.Or(m.failedFor, reasonFailed), stop)
}

func (t *table) ruleOrNil() *session.Rule {
	if t == nil {
		return nil
	}
	return t.Rule
}

// runAsGuest takes any later statement.
func (h *handler) runAsGuest(where place) (bool, error) {
	if h.Ending.Load() { // its client may take the server's last words for the answer
		return false, session.ErrOutcomeUnknown
	}
	if h.guest.isOut() && where != rollsBack && where != rollsBackFirst {
		return false, h.restart(nil)
	}
	switch where {
	case nowhere:
		return false, h.refuse()
	case elsewhere:
		return false, nil
	case commits, rollsBack:
		if err := h.end(where == commits); err != nil {
			return false, err
		}
		return true, h.AnswerBoundary()
	case commitsFirst, rollsBackFirst:
		parses, sure, err := h.parses()
		switch {
		case err != nil:
			return false, err
		case !sure:
			return false, h.refuse()
		case !parses:
			return false, nil
		default:
			return false, h.end(where == commitsFirst)
		}
	default:
		return h.share(where)
	}
}

// share runs the statement on the host's connection.
func (h *handler) share(where place) (bool, error) {
	st, m := h.Statement, h.guest
	if err := h.ReadSettings(); err != nil {
		return false, err
	}
	if h.currentPeers() != h.peers || h.Settings.Obstacle != "" || len(m.savepoints) >= maxSavepoints {
		return false, h.refuse()
	}
	var name string
	switch where {
	case savepoint:
		if name = savepointName(st); !st.StartsWith("SAVEPOINT") && !m.savepoints[name] { // one of that name would be another member's
			h.trace.lastShared = false
			return h.runAsGuest(elsewhere)
		}
	case shared:
		if err := h.prove(); err != nil {
			return false, h.unproved(err)
		}
	}
	m.requests <- h.request(where)
	reply, stop := h.await(nil)
	if isGone(stop) {
		return false, stop
	}
	if reply == nil {
		return false, h.restart(nil)
	}
	if name != "" && reply.ErrorCode == 0 {
		if m.savepoints == nil {
			m.savepoints = map[string]bool{}
		}
		m.savepoints[name] = true
	}
	return true, h.relay(reply)
}

// unproved passes on the errors that running the statement would have had too.
func (h *handler) unproved(err error) error {
	ofPreparing := []uint16{mysql.ER_UNSUPPORTED_PS, mysql.ER_MAX_PREPARED_STMT_COUNT_REACHED, mysql.ER_PS_MANY_PARAM, mysql.ER_LOCK_DEADLOCK}
	if code := backend.ErrorCode(err); slices.Contains(ofPreparing, code) || h.Statement.Several && session.UnlessRefused(err) == nil {
		return h.refuse()
	}
	h.trace.lastShared = false
	return err
}

func (h *handler) relay(reply *wire.Transcript) error {
	h.Statement.Outcome, h.Transaction.Touched = session.Grouped, true
	return h.Relay(reply)
}

// await returns nil if the guest's turn is over, or its connection. It ends the host's query on behalf of a KILL QUERY or the deadline.
func (h *handler) await(stop error) (*wire.Transcript, error) {
	m := h.guest
	for {
		gone := isGone(stop)
		if reply, answered := m.takeAnswer(); answered && gone {
			return nil, stop
		} else if answered {
			return reply, stop
		}
		if stop == nil && !m.group.isOverdue() {
			if stop = h.Wait(m.woken); errors.Is(stop, session.ErrLockTimeout) { // which is the server's to decide
				stop, h.Statement.Started = nil, time.Now()
			}
			continue
		}
		select {
		case <-m.woken:
		case <-time.After(killAgain):
			if !gone {
				stop = cmp.Or(h.killHostsQuery(), stop)
			}
		}
	}
}

func isGone(stop error) bool { return stop != nil && !errors.Is(stop, session.ErrInterrupted) }

// refuse rolls the guest back for a statement that has no place.
func (h *handler) refuse() error {
	h.bar()
	return h.restart(errUnshareable)
}

// restart rolls the guest back, if its host has not, and returns the error that says so.
func (h *handler) restart(refusal error) error {
	m, name := h.guest, h.trace.row.table.name()
	err := h.leave(false)
	h.mode.rolledBack.WithLabelValues(name, string(cmp.Or(m.failedFor, reasonUnshareable))).Inc()
	return cmp.Or(err, refusal, m.failure, error(errGroupFailed))
}

// end is for the client's own COMMIT or ROLLBACK. Only the first can fail.
func (h *handler) end(commits bool) error {
	m, name := h.guest, h.trace.row.table.name()
	if err := h.leave(commits); err != nil || !commits {
		return err
	}
	if m.failedFor != "" {
		h.mode.rolledBack.WithLabelValues(name, string(m.failedFor)).Inc()
	} else {
		h.Statement.GTID = m.group.gtid
	}
	return m.failure
}

// leave ends the transaction as far as the client's session goes.
func (h *handler) leave(commits bool) error {
	m := h.guest
	h.part(commits)
	h.insertID = insertID{m.insertID, h.insertID.owed || m.insertID != h.insertID.value}
	h.Transaction.Unsent, h.Transaction.Touched = false, false
	defer h.TransactionEnded()
	return h.endOwn()
}

// part passes the turn on and waits for the group. Even after a ROLLBACK, its client must not go on to read older data than it has seen.
func (h *handler) part(commits bool) {
	m := h.guest
	select {
	case m.requests <- request{ends: true, commits: commits}:
	case <-m.group.done:
	}
	<-m.group.done
	h.guest = nil
}
