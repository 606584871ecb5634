package transaction

import (
	"cmp"
	"errors"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/internal/client/session"
	"github.com/hotrow/hotrow/internal/server/backend"
	"github.com/hotrow/hotrow/internal/sql/sqltext"
)

// batching is for a transaction that may be just one sum, whose COMMIT can join a batch.
type batching struct {
	begin   bool             // BEGIN was answered here and not sent
	update  session.Deferred // likewise the sum, or nil
	promise *ledgerEntry     // with an update that is in no script

	lastMerged  bool // the transaction before was such a one, so this one likely is too
	firstUpdate bool // all that this one has done is one update that could have been held
	didMore     bool // the last one to start with such an update went on or failed, so holding is wasted
	nearLimit   bool // the answer of the statement in hand was not certain
}

// Arrived deals with what is held for a batch when the transaction's next statement comes.
func (h *handler) Arrived() (*session.Decision, error) {
	st, t := h.Statement, &h.Transaction
	commits, rollsBack := st.IsPlain(sqltext.Commit), st.IsPlain(sqltext.Rollback)
	if err := h.endDeadlocked(); err != nil {
		return nil, err
	}
	if h.firstUpdate {
		h.firstUpdate, h.didMore = false, !commits && !rollsBack
	}
	switch {
	case h.update != nil && commits:
		return h.commitInBatch()
	case (h.begin || h.update != nil) && (commits || rollsBack):
		return h.endUnsent()
	case h.update != nil:
		if err := h.release(); err != nil {
			return nil, err
		}
	case h.lastMerged && h.Settings.Current && !t.IsOpen() && !t.OneShot && st.IsPlain(sqltext.Begin):
		h.begin, t.Unsent = true, true
		return &session.Decision{Reply: session.ByBoundary}, nil
	}
	// After the likes of LOCK TABLES, BEGIN does more than open a transaction.
	h.lastMerged = h.lastMerged && st.Verb.KeepsSettings() && !st.Several
	return nil, t.Abort
}

// holdFirst holds a sum that opens a transaction. Under auto, that is also the first step of its script.
func (h *handler) holdFirst() (decision *session.Decision, err error) {
	t := h.plan.find(h.Statement.Rule)
	if t == nil || t.ledger == nil || !h.Merges() || h.Transaction.Touched || !h.Settings.PlainCommit || h.script != nil {
		return nil, nil
	}
	if t.takesTurns() {
		decision, err = h.holdInScript()
	} else {
		decision, err = h.holdAlone(t)
	}
	if decision != nil {
		decision.Keep = func(update session.Deferred) { h.update = update }
	}
	return decision, err
}

func (h *handler) holdInScript() (*session.Decision, error) {
	if h.home != "" || h.obstacle() != "" {
		return nil, nil
	}
	s, _, err := h.stepOfRows()
	if s == nil {
		return nil, err
	}
	if reason := h.offer(s); reason != "" {
		return nil, nil
	}
	return h.hold(s)
}

func (h *handler) holdAlone(t *table) (*session.Decision, error) {
	h.firstUpdate = true
	if h.didMore {
		return nil, nil
	}
	promise, err := h.promiseFor(t, false)
	if promise == nil {
		return nil, err
	}
	h.promise = promise
	return h.answerAhead(promise), nil
}

// commitInBatch answers COMMIT when the held update's batch has committed.
func (h *handler) commitInBatch() (*session.Decision, error) {
	if h.script != nil { // the batch takes its place
		h.promise, h.entries = h.script.steps[0].promise, h.entries[:len(h.entries)-1]
		h.script, h.grouped = nil, true
		h.Transaction.Unsent = true
	}
	h.lastMerged = true
	if h.Transaction.OnServer() { // empty, but it may have a metadata lock
		if err := h.MustRun(session.RollbackSQL); err != nil {
			return nil, err
		}
		h.begin = true
	}
	verdict, merged, err := h.update.Merge()
	switch {
	case err == nil && !merged:
		return nil, h.runBeforeCommit()
	case err == nil && verdict.Changed:
		return h.endUnsent()
	case err == nil || errors.Is(err, session.ErrLockTimeout): // either way the transaction is as good as rolled back
		err = errDiffers
	}
	h.didMore = true // held again, the retry could fail the same way
	h.promise.ledger.Distrust()
	return nil, cmp.Or(h.drop(), err)
}

func (h *handler) runBeforeCommit() error {
	err := h.release()
	h.lastMerged = err == nil
	if h.update != nil { // the server rolls back a COMMIT that fails
		h.didMore = true
		return cmp.Or(h.drop(), h.Restart(err))
	}
	return cmp.Or(err, h.Transaction.Abort)
}

// endUnsent answers the COMMIT or ROLLBACK of a transaction that has nothing left to run.
func (h *handler) endUnsent() (*session.Decision, error) {
	h.script = nil
	if err := h.drop(); err != nil || h.Transaction.OnServer() {
		return nil, err
	}
	return &session.Decision{Reply: session.ByBoundary}, nil
}

// release sends what is held for a batch, but for a sum that stays held in a script. If the update's answer
// is not the one that the client was given, the transaction is rolled back, and the client's next statement says so.
func (h *handler) release() (err error) {
	t := &h.Transaction
	if !h.begin && h.update == nil {
		return nil
	}
	h.lastMerged = false
	if h.begin {
		h.begin = false
		err = h.MustRun("BEGIN")
	}
	if h.promise == nil {
		err = cmp.Or(err, h.drop())
		t.Unsent = h.script.isBehind()
		return err
	}
	t.Unsent = false
	kept := err == nil
	if kept {
		kept, err = h.update.Run()
		if backend.ErrorCode(err) == mysql.ER_QUERY_INTERRUPTED || session.IsReadOnly(err) {
			t.Unsent = true // the error is the next statement's, and the transaction goes on
			return err
		}
	}
	h.promise.Ran()
	if !kept {
		h.promise.ledger.Distrust()
	}
	h.entries, h.promise = append(h.entries, h.promise), nil
	h.home = reasonWrote
	if dropErr := h.drop(); dropErr != nil || err != nil && backend.ErrorCode(err) == 0 {
		return cmp.Or(dropErr, err)
	}
	if kept {
		return nil
	}
	h.firstUpdate, h.didMore = false, true
	defer h.TransactionEnded()
	t.Abort = errDiffers
	return h.Restart(nil)
}

// drop forgets what is held for a batch, as a rollback does.
func (h *handler) drop() (err error) {
	if h.promise != nil {
		h.promise.End()
	}
	if h.update != nil {
		err = h.update.Drop()
	}
	h.update, h.promise = nil, nil
	h.begin, h.Transaction.Unsent = false, false
	return err
}
