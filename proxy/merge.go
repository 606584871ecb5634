package proxy

import (
	"cmp"
	"errors"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/batcher"
)

// A ticket that is being decided cannot be withdrawn, but it may come back undecided.
const withdrawRetry = 10 * time.Millisecond

var (
	errQueueFull = &mysql.MyError{
		Code: mysql.ER_LOCK_DEADLOCK, State: "40001",
		Message: "Too many statements wait for this row (hotrow's limits.row_queue); try restarting transaction",
	}
	errLockTimeout    = mysql.NewDefaultError(mysql.ER_LOCK_WAIT_TIMEOUT)
	errInterrupted    = mysql.NewDefaultError(mysql.ER_QUERY_INTERRUPTED)
	errOutcomeUnknown = errors.New("the statement may or may not have been applied")
)

// mergeOrForward runs an UPDATE or INSERT of a ruled table under ack: commit.
func (s *session) mergeOrForward(st *statement) error {
	switch {
	case !s.autocommits():
		st.reason = cmp.Or(st.reason, reasonTransaction)
		return s.forward(st)
	case st.rule.Rule.Observe:
		st.reason = cmp.Or(st.reason, reasonObserve)
		return s.forward(st)
	case st.update == nil || !s.settings.current && st.passing == nil:
		st.reason = cmp.Or(st.reason, reasonSession)
		return s.forward(st)
	case st.passing != nil || s.tryPass(st):
		st.reason = cmp.Or(st.reason, reasonUncontended)
		return s.forward(st)
	}
	// A session that holds locks or other state of its own must not even queue behind others.
	obstacle, err := s.obstacle(st)
	if err != nil {
		return err
	}
	if obstacle != "" {
		st.reason = obstacle
		return s.forward(st)
	}
	outcome, err := s.takeTurn(st)
	switch {
	case err != nil:
		return err
	case outcome.Turn == batcher.Pass:
		return s.forward(st)
	default:
		st.outcome, s.diagnostics.gtid = outcomeMerged, cmp.Or(outcome.GTID, s.diagnostics.gtid)
		return s.answerVerdict(st, outcome.Verdict)
	}
}

// tryPass takes the statement's turn at once if its row is idle.
func (s *session) tryPass(st *statement) bool {
	if st.update == nil || st.rule.Rule.Observe || !st.rule.lane.TryPass(s.hot.ticket) {
		return false
	}
	st.passing = s.hot.ticket
	return true
}

// takeTurn queues a statement on its row, to merge unless it has a reason not to, and waits.
// It ends either decided by a committed batch, or passing.
func (s *session) takeTurn(st *statement) (batcher.Outcome, error) {
	ticket := s.hot.ticket
	ticket.Server = s.settings.server
	select {
	case <-s.interrupted: // meant for an earlier statement
	default:
	}
	if !st.rule.lane.Submit(ticket, st.reason == "", st.started) {
		st.outcome, st.reason = outcomeQueued, reasonQueueFull
		return batcher.Outcome{}, errQueueFull
	}
	outcome, err := s.awaitTurn(st, ticket)
	switch {
	case err != nil:
		s.hot, st.update = nil, nil // a flush may still be reading them
		st.outcome, st.reason = outcomeQueued, batcher.ReasonGaveUp
	case outcome.Turn == batcher.Unknown:
		err = errOutcomeUnknown // as when a direct connection is lost during COMMIT
	case outcome.Turn == batcher.Pass:
		st.passing, st.outcome, st.reason = ticket, outcomeQueued, cmp.Or(st.reason, outcome.Verdict.Reason)
	}
	return outcome, err
}

// awaitTurn returns an error only if it has withdrawn the ticket.
func (s *session) awaitTurn(st *statement, ticket *batcher.Ticket) (batcher.Outcome, error) {
	patience := s.settings.lockWait
	if s.hot.timer == nil {
		s.hot.timer = time.NewTimer(patience)
	}
	timer := s.hot.timer
	defer timer.Stop()
	var cause error
	for cause == nil {
		timer.Reset(min(patience, s.settings.pingInterval()))
		select {
		case outcome := <-ticket.Outcome():
			return outcome, nil
		case <-s.gone:
			cause = errGone
		case <-s.interrupted:
			cause = errInterrupted
		case now := <-timer.C:
			cause = s.keepAlive(now)
			// Time spent waiting for flush.interval is no wait for a lock.
			if patience = st.started.Add(s.settings.lockWait + st.rule.lane.Interval()).Sub(now); patience <= 0 {
				cause = cmp.Or[error](cause, errLockTimeout)
			}
		}
	}
	for !ticket.Withdraw() {
		timer.Reset(withdrawRetry)
		select {
		case outcome := <-ticket.Outcome():
			return outcome, nil
		case <-timer.C:
		}
	}
	return batcher.Outcome{}, cause
}
