package transaction

import (
	"cmp"
	"errors"
	"slices"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/batcher"
	"github.com/hotrow/hotrow/internal/client/borrow"
	"github.com/hotrow/hotrow/internal/client/session"
	"github.com/hotrow/hotrow/internal/net/wire"
	"github.com/hotrow/hotrow/internal/server/backend"
	"github.com/hotrow/hotrow/rewrite"
)

// maxReplays bounds how often a transaction starts over after a deadlock that its client does not see.
const maxReplays = 8

var errDiffers = session.Retryable("The rows changed before hotrow could apply this transaction")

// goHome has the transaction go on as if hotrow had never known of it. After a timeout or a KILL QUERY, its next statement tries again.
func (h *handler) goHome(reason rewrite.Reason) error {
	h.home = cmp.Or(h.home, reason)
	if h.script == nil {
		return nil
	}
	if h.isGuest {
		h.mode.pace.backOff(subject{kind: h.script.kind}, h.home)
		h.member.requests <- request{goesHome: true}
		if !h.member.group.await() {
			h.leaveQueue()
		}
		h.isGuest = false
	}
	if h.member != nil && !h.member.hosts { // a guest that has lost its turn has the row next, so that a replay finds it as it was
		if _, err := h.awaitTurn(); err != nil {
			return err
		}
	}
	err := h.catchUp(false)
	if err == nil {
		h.arriveHome(reason)
	}
	return err
}

// arriveHome is for a transaction whose own connection has all of it. The row's next one can wait for it in InnoDB.
func (h *handler) arriveHome(reason rewrite.Reason) {
	h.leaveQueue()
	h.home, h.script = cmp.Or(h.home, reason), nil
}

// catchUp runs on the transaction's own connection what that lacks, and compares the replies.
func (h *handler) catchUp(committing bool) error {
	sc := h.script
	h.wantedHome.Store(false)
	if !sc.isBehind() {
		h.Transaction.Unsent = false
		return nil
	}
	if sc.kept != h.mode.plan.Load().kept { // its steps would go behind another mode's back
		return h.fail(reasonUnshareable, errDiffers)
	}
	// MariaDB makes one who upgrades a lock wait behind those who wait for it, and rolls back the outsider, who has done least.
	sharesParent := sc.has(func(s *step) bool { return s.locksParent && !s.missing })
	upgrades := h.MariaDB && sharesParent && !sc.stays() && !sc.hasSeenRow && (committing || !h.hasSnapshot())
	if sc.outOfOrder || upgrades {
		if err := h.rollBackOwn(true); err != nil {
			return err
		}
	}
	h.hasRead = h.hasRead && !committing // nothing can tell any more if its snapshot is lost
	for range maxReplays {
		err := h.sendMissing(true)
		if backend.ErrorCode(err) == 0 {
			h.Transaction.Unsent = false
			return err
		}
		if errors.Is(err, errDiffers) {
			break
		}
		if err := h.recover(err); err != nil {
			return err
		}
		if !h.lostOwn {
			break
		}
	}
	return h.fail(reasonDiffers, errDiffers)
}

// sendMissing sends one step at a time, since what followed the victim of a deadlock would commit by itself.
func (h *handler) sendMissing(withSums bool) (err error) {
	sc, conn := h.script, borrow.From(h.Client)
	defer func() { err = cmp.Or(conn.Return(), err) }()
	if withSums && sc.deadlocks > 0 { // sums first, as they would have kept the others out
		lockRows(conn, sc.rows)
	}
	h.lostOwn = false
	for _, s := range sc.steps {
		if !s.missing || !withSums && s.promise != nil {
			continue
		}
		if s.usesID() {
			if err := h.readInsertID(); err != nil {
				return err
			}
			h.insertID.owed = true
		}
		conn.Prepare(s.command(false))
		if err := conn.Flush(); err != nil {
			return err
		}
		reply := s.send(conn, false)
		sc.hasLocks = true
		err := conn.Flush()
		switch {
		case isLost(err):
			return err
		case err == nil && reply.ErrorCode != 0 && !reply.MultiResult && !s.gotAgain(reply): // so none of it is left
			return reply.Err()
		case err != nil || !s.gotAgain(reply):
			return errDiffers
		}
		h.noteOwn(reply.Transcript)
		h.noteRun(s, session.Forwarded)
		s.missing = false
	}
	return nil
}

// noteRun counts a held sum, once.
func (h *handler) noteRun(s *step, outcome session.Outcome) {
	if s.promise == nil {
		return
	}
	isNews := s.promise.Ran()
	if isNews {
		s.row.table.Metrics.Count(string(outcome), string(session.ReasonTransaction))
	}
}

// isLost takes an error of Flush.
func isLost(err error) bool {
	return err != nil && !errors.Is(err, borrow.ErrSpoiled) && !errors.Is(err, session.ErrReplyTooLarge)
}

// recover takes an error of one of the script's steps on its own connection. It returns the error if the
// client must have it, and otherwise leaves a transaction that stands or, with lostOwn, has begun again.
func (h *handler) recover(refusal error) error {
	defer h.hide()()
	if err := h.MustRun("DO 0"); err != nil { // an error carries no flags
		return err
	}
	code, stands := backend.ErrorCode(refusal), h.Transaction.OnServer() && !backend.IsAbort(refusal)
	isClients := code == mysql.ER_LOCK_WAIT_TIMEOUT || code == mysql.ER_QUERY_INTERRUPTED || session.IsReadOnly(refusal)
	switch {
	case code == mysql.ER_LOCK_WAIT_TIMEOUT && h.Settings.RollbackOnTimeout && !stands:
		return h.fail("", refusal)
	case !stands && h.hasSnapshot():
		return h.fail(reasonDeadlock, errDiffers)
	case !stands:
		h.script.deadlocks++
		if err := h.rollBackOwn(false); err != nil {
			return err
		}
	}
	if isClients {
		return refusal
	}
	return nil
}

// rollBackOwn lets go of all that the script has on its own connection, which is left as after its BEGIN.
func (h *handler) rollBackOwn(stands bool) error {
	t := &h.Transaction
	defer h.hide()()
	h.script.lose()
	h.lostOwn = !stands
	statements := []string{session.RollbackSQL}
	switch explicit := t.Explicit || h.hasAutocommit(); {
	case explicit && stands:
		statements = []string{"ROLLBACK AND CHAIN NO RELEASE"}
	case explicit && h.level != 0:
		statements = append(statements, "SET TRANSACTION ISOLATION LEVEL "+levelWords[h.level], "BEGIN")
	case explicit:
		statements = append(statements, "BEGIN")
	}
	err := h.MustRun(statements...)
	t.Unsent, t.Touched = true, true
	return err
}

// endOwn ends the transaction as far as its own connection goes.
func (h *handler) endOwn() (err error) {
	t := &h.Transaction
	if t.OnServer() || h.script != nil && len(h.script.savepoints) > 0 || h.lostOwn {
		defer h.hide()()
		err = h.MustRun(session.RollbackSQL)
	}
	t.Unsent, t.Touched = false, false
	t.Deadlocked, h.lostOwn = false, false
	return err
}

// fail rolls the transaction back, and returns the error that says so. The reason is empty if that is the server's own.
func (h *handler) fail(reason rewrite.Reason, failure error) error {
	if h.isGuest {
		h.leaveGroup()
	}
	if reason != "" && h.table != nil {
		h.mode.rolledBack.WithLabelValues(h.table.rule.Name(), string(reason)).Inc()
		h.mode.pace.backOff(subject{kind: h.script.kind}, reason)
		for _, r := range h.script.rows {
			r.table.ledger.Distrust()
		}
	}
	h.lostOwn = true // whatever the flags say
	err := h.endOwn()
	h.grouped = true // it is counted already
	h.Transaction.Fate.WhyNot = cmp.Or(reason, reasonDeadlock)
	h.forget()
	return cmp.Or(err, failure)
}

// rollBack comes before the client's ROLLBACK, which goes to its own connection.
func (h *handler) rollBack() error {
	if h.isGuest && !h.leaveGroup() { // it has seen what never committed
		return h.fail(reasonFailed, errDiffers)
	}
	h.arriveHome("")
	h.Transaction.Unsent = false
	return nil
}

// harmlessCommands neither end a transaction nor change what its script means.
var harmlessCommands = []byte{
	mysql.COM_SLEEP, mysql.COM_PING, mysql.COM_STATISTICS, mysql.COM_SET_OPTION, mysql.COM_PROCESS_KILL,
	mysql.COM_STMT_EXECUTE, wire.ComBulkExecute, mysql.COM_STMT_FETCH, mysql.COM_STMT_RESET, mysql.COM_STMT_SEND_LONG_DATA,
}

// BeforeCommand sends the transaction home unless the command is harmless, or if another wants it there.
// No statement is in hand to take an error, so the next one hears of a rollback.
func (h *handler) BeforeCommand(command byte) error {
	if err := cmp.Or(h.endDeadlocked(), h.release()); err != nil {
		return unlessRefusal(err)
	}
	isHarmless := slices.Contains(harmlessCommands, command)
	if h.script == nil || isHarmless && !h.wantedHome.Load() {
		return nil
	}
	reason := reasonUnshareable
	if isHarmless {
		reason = reasonSlow
	}
	err := h.goHome(reason)
	if backend.ErrorCode(err) == 0 {
		return err
	}
	if h.script != nil && !isHarmless {
		err = h.fail(batcher.ReasonStalled, err)
	}
	if h.script == nil {
		h.Transaction.Abort = errDiffers
	}
	return unlessRefusal(err)
}

func unlessRefusal(err error) error {
	if backend.ErrorCode(err) != 0 {
		return nil
	}
	return err
}

// endDeadlocked follows an error that the client has had from another than this mode.
func (h *handler) endDeadlocked() error {
	if !h.Transaction.Deadlocked {
		return nil
	}
	return cmp.Or(h.drop(), h.fail("", nil))
}
