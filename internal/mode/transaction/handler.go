package transaction

import (
	"cmp"
	"errors"
	"sync/atomic"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/batcher"
	"github.com/hotrow/hotrow/internal/client/session"
	"github.com/hotrow/hotrow/internal/net/wire"
	"github.com/hotrow/hotrow/internal/server/backend"
	"github.com/hotrow/hotrow/internal/sql/sqltext"
	"github.com/hotrow/hotrow/rewrite"
)

// handler follows one connection's transactions.
type handler struct {
	session.Client
	mode *mode
	batching

	// Of the session.
	insertID   insertID
	hasObjects bool              // temporary tables or named locks, maybe
	nextLevel  session.Isolation // if that is all that SET TRANSACTION has asked for
	// ordinary means that hotrow could begin the transaction again, and level is the one that SET TRANSACTION gave it.
	ordinary bool
	level    session.Isolation

	transaction
	wantedHome atomic.Bool // by another connection

	// Of the statement in hand.
	plan        *plan
	beginsAt    session.Isolation
	ownStep     bool // it is in the script, and runs on its own connection
	hiding      bool // hotrow may end the transaction on the server, and not for its client
	ofStatement []*ledgerEntry
}

// transaction is the client's.
type transaction struct {
	home       rewrite.Reason // why it is there, or empty
	hasRead    bool           // before its script, so it may have a snapshot
	script     *script        // nil at home, and before its first write or lock
	member     *member        // while it has a turn, or has lost it and waits to go home
	isGuest    bool           // in that turn
	entries    []*ledgerEntry
	table      *table // the first that it has met, under which it is counted
	grouped    bool
	wouldGroup rewrite.Reason // under mode: observe
	lostOwn    bool           // its own connection has ended the transaction, or may have
}

func (h *handler) Before() (*session.Decision, error) {
	if h.Statement.Deferred {
		return nil, nil
	}
	h.plan = h.mode.plan.Load()
	decision, err := h.route()
	if h.script != nil && (backend.IsAbort(err) || errors.Is(err, session.ErrLockTimeout) && h.Settings.RollbackOnTimeout) {
		return nil, h.fail("", err)
	}
	return decision, err
}

// route takes each statement of a transaction to where it must run.
func (h *handler) route() (*session.Decision, error) {
	st := h.Statement
	h.noteLevel()
	if err := h.noteObjects(h.plan.takesTurns || st.TurnsMayStart); err != nil {
		return nil, err
	}
	if h.Transaction.Autocommits() {
		h.ordinary = h.ordinary && !st.Several && st.Verb != sqltext.Opaque
		return nil, h.awaitPromises()
	}
	if decision, err := h.holdFirst(); decision != nil || err != nil {
		return decision, err
	}
	if err := h.release(); err != nil || h.Transaction.Abort != nil {
		return nil, cmp.Or(err, h.Transaction.Abort)
	}
	if h.script == nil {
		h.home = cmp.Or(h.home, h.obstacle())
	} else if h.wantedHome.Load() {
		h.home = cmp.Or(h.home, reasonSlow)
	}
	if h.home != "" && h.script == nil {
		return h.runAtHome("")
	}
	return h.place()
}

// obstacle keeps a transaction from having a script at all.
func (h *handler) obstacle() rewrite.Reason {
	switch {
	case !h.plan.takesTurns, !h.ordinary:
		return reasonOptions
	case h.hasObjects:
		return reasonObjects
	default:
		return ""
	}
}

func (h *handler) runAtHome(reason rewrite.Reason) (*session.Decision, error) {
	if err := h.goHome(reason); err != nil {
		return nil, err
	}
	if h.table == nil {
		h.table = h.plan.find(h.Statement.Rule)
	}
	if h.nearLimit {
		return &session.Decision{Reason: session.ReasonNearLimit}, h.awaitPromises()
	}
	return nil, h.awaitPromises()
}

// runStep is for a statement that belongs in the script.
func (h *handler) runStep(s *step) (*session.Decision, error) {
	if reason := h.offer(s); reason != "" {
		return h.runAtHome(reason)
	}
	if decision, err := h.hold(s); decision != nil || err != nil {
		return decision, err
	}
	if err := h.awaitPromises(); err != nil {
		return nil, err
	}
	if s.row.table != nil && s.row.table.rule.Observe {
		return h.rehearse(s)
	}
	if h.member == nil && h.needsTurn(s) {
		if _, err := h.takeTurn(s); err != nil {
			return nil, err
		}
	}
	switch {
	case h.script == nil:
		return nil, nil
	case h.isGuest:
		return h.share(s)
	case h.script.isBehind():
		return h.runAhead(s)
	default:
		return h.runAlone(s)
	}
}

// rehearse is takeTurn under mode: observe. The script goes on alone, so that a later obstacle is counted too.
func (h *handler) rehearse(s *step) (*session.Decision, error) {
	obstacle, err := h.obstacleToMoving(&member{Ticket: new(batcher.Ticket), lane: s.row, finished: s.row.table.rule.MergeTransactions && h.Merges()})
	if obstacle != "" || err != nil {
		return nil, cmp.Or(err, h.goHome(obstacle))
	}
	h.wouldGroup = session.ReasonObserve
	decision, err := h.runAlone(s)
	if decision != nil {
		decision.Reason = session.ReasonObserve
	}
	return decision, err
}

// runAlone forwards a step, and takes its reply on the way back.
func (h *handler) runAlone(s *step) (*session.Decision, error) {
	if err := h.beforeOwnStep(s); err != nil {
		return nil, err
	}
	sc := h.script
	h.ownStep = true
	return &session.Decision{OnReply: func(packets []byte) {
		reply, err := wire.ParseTranscript(s.Payload[0], h.Capabilities, packets)
		switch {
		case h.script != sc: // the transaction is over
		case err != nil || reply.ErrorCode != 0:
			h.arriveHome(reasonUnshareable)
		default:
			h.afterOwnStep(s, reply)
		}
	}}, nil
}

// BeforeForward gives the connection what a statement of the client's left on another.
func (h *handler) BeforeForward() (decision *session.Decision, err error) {
	if h.Merges() && !h.Transaction.Autocommits() && !h.Transaction.Touched {
		if t := h.mode.plan.Load().find(h.Statement.Rule); t != nil && t.rule.Observe && !t.takesTurns() { // merge would hold it
			decision = &session.Decision{Reason: session.ReasonObserve}
		}
	}
	return decision, h.settleInsertID()
}

// wantHome may be called from any goroutine.
func (h *handler) wantHome() {
	h.wantedHome.Store(true)
	h.Wake()
}

func (h *handler) Ended(errorCode uint16) {
	st, t := h.Statement, &h.Transaction
	h.entries, h.ofStatement = append(h.entries, h.ofStatement...), h.ofStatement[:0]
	if errorCode != 0 && h.script != nil && !h.script.isBehind() && !h.isGuest { // which may have left locks, or ended it
		h.arriveHome(reasonUnshareable)
	}
	ends := errorCode == 0 && !st.Several && (st.Verb == sqltext.Commit || st.Verb == sqltext.Rollback)
	switch {
	case errorCode == mysql.ER_LOCK_DEADLOCK: // SIGNAL can raise it and roll nothing back
		h.ordinary = false
	case st.Verb == sqltext.Begin:
		h.ordinary, h.level = errorCode == 0 && (!t.Touched || h.beginsAt != 0), h.beginsAt
	case errorCode == 0 && t.Autocommits(), ends && !t.IsOpen(): // an error has no flags, and a CALL may have begun one
		h.ordinary, h.level = true, 0
	case st.Several || st.Verb == sqltext.Opaque || st.Verb == sqltext.Lock: // it may have begun another, or locked tables
		h.ordinary = false
	}
	if errorCode != 0 {
		h.nextLevel = 0
	}
	h.beginsAt, h.nearLimit = 0, false
	h.ownStep = false
}

func (h *handler) TransactionEnded() {
	if !h.hiding && !h.isGuest && !h.Transaction.Unsent {
		h.forget()
	}
}

func (h *handler) forget() {
	h.leaveQueue()
	for _, entry := range h.entries {
		entry.End()
	}
	if h.table != nil && h.table.takesTurns() && !h.grouped {
		h.Transaction.Fate.WhyNot = cmp.Or(h.home, h.wouldGroup, session.ReasonUncontended)
		h.mode.metrics.NotGrouped(h.table.rule.Name(), h.Transaction.Fate.WhyNot)
	}
	h.transaction = transaction{entries: h.entries[:0]}
	h.wantedHome.Store(false)
}

func (h *handler) Close() {
	_ = h.drop() // its prepared statement goes with the session
	if h.isGuest {
		h.leaveGroup()
	}
	h.Ended(0)
	h.forget()
	h.batching, h.insertID = batching{}, insertID{}
	h.hasObjects, h.ordinary = false, true
	h.nextLevel, h.level = 0, 0
}
