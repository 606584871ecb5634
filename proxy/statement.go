package proxy

import (
	"errors"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/batcher"
	"github.com/hotrow/hotrow/internal/sqltext"
	"github.com/hotrow/hotrow/internal/wire"
	"github.com/hotrow/hotrow/rewrite"
)

// statement is a COM_QUERY or COM_STMT_EXECUTE on its way through hotrow.
// What aliases the packet, sql and Summary's names included, is gone once it is answered or forwarded.
type statement struct {
	packet wire.Packet
	sql    []byte // for an execution, as prepared; nil if unknown
	whole  bool   // hotrow has all of its text and values
	sqltext.Summary
	prepared *prepared // nil for text, and for a statement that is not tracked
	execute  wire.Execute
	rules    *ruleSet

	// Set by recognise, for an UPDATE or INSERT of a ruled table.
	rule     *rule
	started  time.Time
	template *rewrite.Template
	update   *rewrite.Update // nil unless it names one ruled row
	reason   rewrite.Reason  // why it does not merge

	reached bool // session.reach is its own
	outcome outcome
	passing *batcher.Ticket // its turn on the row, to be given up when it ends
	effects effects

	// A replayed statement was answered earlier. It runs for real now, and the reply goes to replay.
	replayed bool
	replay   []byte
}

// outcome is the label under which a statement is counted.
type outcome string

const (
	outcomeForwarded outcome = "forwarded"
	outcomeQueued    outcome = "queued"
	outcomeMerged    outcome = "merged"
	outcomeBucketed  outcome = "bucketed"
	// A held update is counted when it runs, and the words around it not at all.
	outcomeHeld outcome = "held"
)

func (s *session) newStatement(p wire.Packet) *statement {
	s.statement = statement{packet: p, rules: s.server.rules.Load(), outcome: outcomeForwarded}
	return &s.statement
}

// runStatement answers or forwards st. Any step may fail it by returning a *mysql.MyError.
func (s *session) runStatement(st *statement) error {
	s.answering.Store(true)
	defer s.answering.Store(false)
	s.giveUpAt = time.Time{}
	done, err := false, s.settleStatus(st)
	if err == nil {
		done, err = s.continueTransaction(st)
	}
	if !done && err == nil {
		s.observeStart(st)
		if err = s.recognise(st); err == nil {
			done, err = s.hold(st)
		}
	}
	if !done && err == nil {
		err = s.route(st)
	}
	return s.failIfRefused(st, err)
}

func (s *session) route(st *statement) error {
	if err := s.awaitPromises(st); err != nil {
		return err
	}
	if done, err := s.writeBehind(st); done || err != nil {
		return err
	}
	if err := s.holdBuckets(st); err != nil {
		return err
	}
	if st.rule == nil {
		return s.forward(st)
	}
	return s.mergeOrForward(st)
}

func (s *session) failIfRefused(st *statement, err error) error {
	if err == nil {
		return nil
	}
	if refusal := (*mysql.MyError)(nil); errors.As(err, &refusal) {
		return s.fail(st, refusal)
	}
	return err
}

// count runs once for each statement, before its client has the reply.
func (s *session) count(st *statement) {
	if st.outcome == outcomeHeld {
		return
	}
	if st.rule == nil {
		s.server.metrics.Unruled.Inc()
		return
	}
	switch m := st.rule.Metrics; st.outcome {
	case outcomeMerged:
		m.Merged.Inc()
	case outcomeBucketed:
		m.Bucketed.Inc()
	case outcomeQueued:
		m.Queued.Inc()
		m.NotMerged(string(st.reason))
	case outcomeForwarded:
		m.Forwarded.Inc()
		m.NotMerged(string(st.reason))
	}
}

// ended runs when a statement has its reply, whoever gave it, on whichever goroutine has the session.
func (s *session) ended(st *statement, errorCode uint16) {
	st.leaveRow(errorCode == mysql.ER_LOCK_WAIT_TIMEOUT)
	s.count(st)
	s.behindEnded(st, errorCode)
	s.bucketsEnded(st, errorCode)
	s.holdsEnded(st, errorCode)
	if st.Verb == sqltext.Opaque && !st.reached {
		clear(s.dynamic)
	}
	s.observeEnd(st)
}

func (st *statement) leaveRow(lockTimedOut bool) {
	if st.passing != nil {
		st.passing.Finish(lockTimedOut)
		st.passing = nil
	}
}
