package transaction

import (
	"cmp"
	"errors"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/internal/client/session"
	"github.com/hotrow/hotrow/internal/net/wire"
	"github.com/hotrow/hotrow/internal/server/backend"
	"github.com/hotrow/hotrow/rewrite"
)

// promiseFor returns the answer that the statement in hand will get, if it is a sum on a contended row and that is all but certain.
func (h *handler) promiseFor(t *table, anyRow bool) (*ledgerEntry, error) {
	st := h.Statement
	if t == nil || t.ledger == nil || !h.Merges() || st.Update.Table().MissingMetadataGrant != "" || h.nearLimit {
		return nil, nil
	}
	if !t.ledger.IsHot(st.Update, t.takesTurns()) && !t.isEager() && !anyRow {
		return nil, nil
	}
	if obstacle, err := h.prove(session.ToSum, t); obstacle != "" || err != nil {
		return nil, err
	}
	var waitErr error
	promise, err := t.ledger.Promise(st.Update, func(zone, sql string) ([][][]byte, bool, error) {
		_, waitErr = h.mode.keepers.Flush(h.Client, st.Update)
		if waitErr != nil {
			return nil, false, waitErr
		}
		where := string(st.Update.Where)
		partial := t.Queue.Detours(where)
		result, err := t.Pool.ReadIfWritable(zone, sql)
		return result.Rows, partial || t.Queue.Detours(where), err
	}, h.Wait, h.wantHome)
	h.nearLimit = promise == nil
	return promise, cmp.Or(waitErr, err)
}

func (h *handler) prove(right session.Right, t *table) (rewrite.Reason, error) {
	defer h.hide()() // with autocommit off, a question may begin a transaction and end it
	proof, err := h.Prove(right, t.Rule)
	return proof.Obstacle, err
}

func (h *handler) hide() (end func()) {
	was := h.hiding
	h.hiding = true
	return func() { h.hiding = was }
}

// hold answers a sum without running it. Once one is held, all are, so that their rows are locked in order.
func (h *handler) hold(s *step) (*session.Decision, error) {
	st, sc := h.Statement, h.script
	if h.member != nil || s.row.table == nil || s.readsID || sc.hasUnpinnedIDs || !sc.isOnlyAhead() {
		return nil, nil
	}
	promise, err := h.promiseFor(s.row.table, sc.isBehind())
	if promise == nil {
		return nil, err
	}
	s.missing, s.promise = true, promise
	s.ok = wire.OK{AffectedRows: 1, InsertID: promise.sum.verdict.InsertID}
	if st.Update.IsUpsert() {
		s.ok.AffectedRows, s.ok.Warnings = 2, uint16(st.Update.Deprecations())
	}
	h.entries = append(h.entries, promise)
	sc.add(s, nil)
	sc.changed[s.row] |= moving(st.Update)
	h.Transaction.Touched = true
	return h.answerAhead(promise), nil
}

func (h *handler) answerAhead(promise *ledgerEntry) *session.Decision {
	h.Transaction.Unsent = true
	return &session.Decision{Reply: session.ByVerdict, Verdict: promise.sum.verdict, Outcome: session.Held}
}

// moving are the columns that an update changes, and that others are likely to.
func moving(u *rewrite.Update) rewrite.ColumnSet {
	columns := movementOf(u).stores
	for _, k := range u.Plan().Clauses().Counters {
		columns.Add(k.Column)
	}
	for _, column := range u.Table().Columns {
		if column.Generated || column.AutoUpdate || u.Plan().IsRuled(column) {
			columns.Add(column)
		}
	}
	return columns
}

// needsTurn reports whether a step must have the row, or the script where it is to commit.
func (h *handler) needsTurn(s *step) bool {
	sc := h.script
	if sc.isBehind() {
		return s.row.table != nil || s.meetsHeld || s.locksOthers || s.maySetID && !s.onlyInserts || !sc.isOnlyAhead()
	}
	// A sum on a quiet row leaves the transaction free to hold the next.
	return s.row.table != nil && (s.row.table.ledger == nil || !h.Merges() || h.nearLimit)
}

// runAhead runs a step on its own connection, unseen at first. An error may come of the lock that the transaction
// lacks, so the client never gets it: the transaction goes home, and the server decides anew.
func (h *handler) runAhead(s *step) (*session.Decision, error) {
	sc := h.script
	if err := h.beforeOwnStep(s); err != nil {
		return nil, err
	}
	replies, err := h.Pipeline(wire.AppendPacket(nil, 0, s.Payload))
	if errors.Is(err, session.ErrReplyTooLarge) {
		sc.outOfOrder = true
		return nil, h.goHome(reasonUnshareable)
	}
	if err != nil {
		return nil, err
	}
	reply := replies[0]
	if reply.ErrorCode != 0 {
		return h.retryAhead(s, reply.Err())
	}
	h.noteOwn(reply)
	h.afterOwnStep(s, reply)
	reply.SetStatus(mysql.SERVER_STATUS_IN_TRANS, true) // a SAVEPOINT alone may not have begun one on the server
	level, err := h.isolation()
	// A plain read must not take its snapshot before the sum has its lock, nor a write without gap locks miss a row for lack of it.
	sc.outOfOrder = sc.outOfOrder || s.isRead || s.savepoint != "" || level == session.ReadCommitted && !s.onlyInserts
	return &session.Decision{Reply: session.ByRelay, Transcript: reply}, err
}

// retryAhead stays ahead after a deadlock or two, which a group that locks its rows can cause. More show that the row had kept this kind apart.
func (h *handler) retryAhead(s *step, refusal error) (*session.Decision, error) {
	const maxDeadlocks = 3
	sc, wasOutOfOrder := h.script, h.script.outOfOrder
	sc.hasLocks = true
	for backend.ErrorCode(refusal) != 0 && !errors.Is(refusal, errDiffers) {
		switch err := h.recover(refusal); {
		case err != nil:
			return nil, err
		case !h.lostOwn:
			return nil, h.goHome(reasonUnshareable)
		case sc.deadlocks > maxDeadlocks:
			h.mode.pace.backOff(subject{kind: sc.kind}, reasonDeadlock)
			return nil, h.goHome(reasonDeadlock)
		}
		refusal = h.sendMissing(false)
		sc.outOfOrder = wasOutOfOrder
	}
	switch {
	case errors.Is(refusal, errDiffers):
		return nil, h.fail(reasonDiffers, errDiffers)
	case refusal != nil:
		return nil, refusal
	default:
		return h.runAhead(s)
	}
}

// noteOwn takes a reply to one of the client's statements that its own connection has given unseen.
func (h *handler) noteOwn(reply *wire.Transcript) {
	h.Transaction.NoteStatus(&reply.Response)
	h.Transaction.Locks = true
}
