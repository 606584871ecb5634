package proxy

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/batcher"
	"github.com/hotrow/hotrow/internal/backend"
	"github.com/hotrow/hotrow/internal/hold"
	"github.com/hotrow/hotrow/internal/sqltext"
	"github.com/hotrow/hotrow/internal/wire"
)

var errBrokenPromise = &mysql.MyError{
	Code: mysql.ER_LOCK_DEADLOCK, State: "40001",
	Message: "The row changed before hotrow could apply this transaction's update; try restarting transaction",
}

// heldUpdate is an update that was answered under transactions: merge, and has not run yet.
// Its values are in session.hot, which nothing else uses until it is committed or released.
type heldUpdate struct {
	statement statement
	promise   *hold.Entry
	affected  uint64
	closed    bool // the client has closed the prepared statement, which must outlive the hold
}

// hold answers an update that opens a transaction, if the answer is all but certain.
func (s *session) hold(st *statement) (bool, error) {
	held, err := s.tryHold(st)
	if held || err != nil {
		return held, err
	}
	if err := s.release(); err != nil {
		return false, err
	}
	return false, s.transaction.takeDoom()
}

func (s *session) tryHold(st *statement) (bool, error) {
	t := &s.transaction
	if st.update == nil || st.reason != "" || !st.rule.Rule.MergeTransactions || st.rule.Rule.Observe ||
		s.autocommits() || !t.fresh() || !s.settings.plainCommit || st.update.Table().MissingSight != "" {
		return false, nil
	}
	if t.firstUpdate = true; t.didMore || !st.rule.ledger.IsHot(st.update) && st.rule.lane.Interval() == 0 {
		return false, nil
	}
	if obstacle, err := s.obstacle(st); obstacle != "" || err != nil {
		return false, err
	}
	promised, err := s.promise(st)
	if promised == nil {
		st.reason = reasonNearLimit
		return false, err
	}
	t.held = &heldUpdate{statement: *st, promise: promised, affected: s.affectedRows(st, promised.Verdict)}
	t.held.statement.detach(s.caps)
	st.outcome = outcomeHeld
	return true, s.answerVerdict(st, promised.Verdict)
}

// detach gives a statement its own copy of its packet, to be replayed.
func (st *statement) detach(caps wire.Capabilities) {
	st.packet.Head, st.replayed = bytes.Clone(st.packet.Head), true
	if st.prepared != nil { // neither can fail, having succeeded on the original
		st.execute, _ = wire.ParseExecute(st.packet.Head, st.prepared.params, caps)
		return
	}
	st.sql, _ = wire.QueryText(st.packet.Head, caps)
	st.Summary = sqltext.Classify(st.sql)
}

// continueTransaction deals with what hotrow holds of a transaction when its next statement comes.
func (s *session) continueTransaction(st *statement) (bool, error) {
	t := &s.transaction
	commits := st.Verb == sqltext.Commit && isPlain(st, "COMMIT", "WORK")
	rollsBack := st.Verb == sqltext.Rollback && isPlain(st, "ROLLBACK", "WORK")
	if t.firstUpdate {
		t.firstUpdate, t.didMore = false, !commits && !rollsBack
	}
	switch {
	case t.held != nil && commits:
		return true, s.commitHeld(st)
	case t.unseen() && (commits || rollsBack):
		return true, s.endUnseen(st)
	case t.held != nil:
		if err := s.release(); err != nil {
			return false, err
		}
	case st.Verb == sqltext.Begin && s.mayHoldBegin(st):
		t.heldBegin, t.explicit, t.touched, st.outcome = true, true, false, outcomeHeld
		return true, s.answerBoundary(st, "T_______")
	}
	if err := t.takeDoom(); !rollsBack {
		return false, err
	}
	return false, nil
}

// takeDoom returns, once, the error that tells the client of a rollback.
func (t *transaction) takeDoom() error {
	if !t.doomed {
		return nil
	}
	t.doomed = false
	return errBrokenPromise
}

// forwardRetry lets the next attempt have the server's own answer. Held, it could fail the same way again.
func (t *transaction) forwardRetry() { t.firstUpdate, t.didMore = false, true }

// mayHoldBegin reports whether a BEGIN would do nothing but open a transaction.
// Whatever could make it do more, such as LOCK TABLES, has cleared lastMerged.
func (s *session) mayHoldBegin(st *statement) bool {
	t := &s.transaction
	return t.lastMerged && !t.doomed && !s.inTransaction() && isPlain(st, "BEGIN", "START", "TRANSACTION", "WORK")
}

// commitHeld lets the held update join a batch, and answers COMMIT when that has committed.
func (s *session) commitHeld(commit *statement) error {
	t := &s.transaction
	held := t.held
	update := &held.statement
	update.started = time.Now()
	defer update.leaveRow(false)
	t.lastMerged = true
	held.promise.Run()
	// A rule's own mode, or a reload since the hold, may need the statement to take another way.
	if update.rules != commit.rules || !s.mayMergeHeld(update) || s.tryPass(update) {
		update.reason = cmp.Or(update.reason, reasonUncontended)
		return s.commitForReal(commit)
	}
	if s.status&mysql.SERVER_STATUS_IN_TRANS != 0 { // empty, but it may hold a metadata lock
		if _, err := s.query(rollbackSQL); err != nil {
			return err
		}
		t.heldBegin = true
	}
	var outcome batcher.Outcome
	err := s.holdBuckets(update) // or the row could be split while the batch takes it for whole
	if err == nil {
		outcome, err = s.takeTurn(update)
	}
	if err == nil && outcome.Turn == batcher.Pass {
		return s.commitForReal(commit)
	}
	if err == nil {
		update.outcome, s.diagnostics.gtid = outcomeMerged, cmp.Or(outcome.GTID, s.diagnostics.gtid)
		// An update that matched nothing changed nothing, so the transaction is as good as rolled back.
		if !outcome.Verdict.Changed {
			err = errBrokenPromise
		}
	}
	s.ended(update, 0)
	if err != nil {
		t.forwardRetry()
		return cmp.Or(s.dropHeld(), asRetryable(err))
	}
	return s.endUnseen(commit)
}

// asRetryable reports a lock timeout as what it amounts to at COMMIT: a rolled-back transaction.
func asRetryable(err error) error {
	if backend.ErrorCode(err) == mysql.ER_LOCK_WAIT_TIMEOUT {
		return errBrokenPromise
	}
	return err
}

func (s *session) commitForReal(commit *statement) error {
	update := &s.transaction.held.statement
	// The row's turn lasts until the lock is given up.
	commit.passing, update.passing = update.passing, nil
	if err := s.release(); err != nil {
		if s.transaction.held != nil { // the server rolls back a COMMIT that fails
			s.transaction.forwardRetry()
			err = cmp.Or(s.dropHeld(), s.restart(err))
		}
		return err
	}
	s.transaction.lastMerged = true
	if err := s.transaction.takeDoom(); err != nil {
		return err
	}
	return s.route(commit)
}

// endUnseen answers the COMMIT or ROLLBACK of a transaction that has nothing left to run.
func (s *session) endUnseen(st *statement) error {
	if err := s.dropHeld(); err != nil {
		return err
	}
	if s.status&mysql.SERVER_STATUS_IN_TRANS != 0 {
		return s.route(st)
	}
	s.transaction.touched, st.outcome = false, outcomeHeld
	return s.answerBoundary(st, "________")
}

// answerBoundary answers the start or end of a transaction. MySQL reports the state of one that
// BEGIN opens to every client that can take it, whatever session_track_transaction_info says.
func (s *session) answerBoundary(st *statement, state string) error {
	t, ok := &s.transaction, wire.OK{}
	if t.explicit && !s.mariaDB && s.caps.Has(mysql.CLIENT_SESSION_TRACK) {
		ok.Transaction = state
	}
	t.explicit = t.heldBegin
	return s.answerOK(st, ok, false)
}

// release sends for real whatever is held. If the update's answer is not the one that the
// client was given, the transaction is rolled back and doomed.
func (s *session) release() error {
	t := &s.transaction
	if !t.unseen() {
		return nil
	}
	held, begin := t.held, t.heldBegin
	t.held, t.heldBegin, t.lastMerged = nil, false, false
	kept := true
	if begin {
		transcript, err := s.ask(mysql.COM_QUERY, wire.AppendCommand(nil, mysql.COM_QUERY, "BEGIN", s.caps))
		if err != nil {
			return err
		}
		kept = transcript.ErrorCode == 0
	}
	if held != nil {
		var err error
		if kept {
			kept, err = s.replay(held)
		}
		if code := backend.ErrorCode(err); code == mysql.ER_QUERY_INTERRUPTED || slices.Contains(readOnlyErrors, code) {
			t.held = held // the error is the next statement's, and the transaction goes on
			return err
		}
		held.promise.Ran()
		s.holds.ofTransaction = append(s.holds.ofTransaction, held.promise)
		if err = cmp.Or(err, s.closeHeld(held)); err != nil {
			return err
		}
	}
	if t.doomed = !kept; kept {
		return nil
	}
	t.forwardRetry()
	_, err := s.ask(mysql.COM_QUERY, wire.AppendCommand(nil, mysql.COM_QUERY, rollbackSQL, s.caps))
	s.holds.endTransaction()
	return err
}

func (s *session) replay(held *heldUpdate) (kept bool, err error) {
	st := &held.statement
	held.promise.Run()
	st.rules, st.reached, s.statement.reached = s.server.rules.Load(), false, false
	reason := st.reason
	s.match(st)
	st.reason = cmp.Or(st.reason, reason)
	if err := s.failIfRefused(st, s.route(st)); err != nil {
		return false, err
	}
	actual, err := wire.ParseTranscript(st.packet.Head[0], s.caps, st.replay)
	if err != nil {
		return false, err
	}
	if actual.ErrorCode == mysql.ER_QUERY_INTERRUPTED || slices.Contains(readOnlyErrors, actual.ErrorCode) {
		return false, actual.Err()
	}
	return actual.ErrorCode == 0 && actual.FirstAffectedRows() == held.affected, nil
}

func (s *session) dropHeld() error {
	held := s.transaction.held
	s.transaction.forget()
	if held == nil {
		return nil
	}
	return s.closeHeld(held)
}

func (s *session) closeHeld(held *heldUpdate) error {
	if !held.closed {
		return nil
	}
	return s.send(wire.AppendClose(nil, held.statement.prepared.id))
}

// forget drops what is held, as a rollback does.
func (t *transaction) forget() {
	if t.held != nil {
		t.held.promise.End()
	}
	t.held, t.heldBegin = nil, false
}

// keepsOpen reports whether closing a prepared statement must wait for the end of the hold.
func (t *transaction) keepsOpen(known *prepared) bool {
	if t.held == nil || t.held.statement.prepared != known {
		return false
	}
	t.held.closed = true
	return true
}
