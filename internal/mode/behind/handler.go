package behind

import (
	"errors"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/internal/client/session"
	"github.com/hotrow/hotrow/internal/server/catalog"
)

// handler answers one connection's updates early, and orders its other statements behind what is pending.
//
// A statement that may change or lock rows first fences them and waits for their flush. The fence stands
// until its transaction ends. A plain read gets an overlay of what is pending, or else waits for a flush.
type handler struct {
	session.Client
	store *store

	fenced       map[*fence]bool
	lockedTables bool // keeps the fences beyond the transaction
	shadowed     bool // a temporary table may hide one that is written behind
	flushedFirst bool // at the start of the transaction
	snapshot     view // of the transaction
	// mayRenew means that it has rolled back to a savepoint. InnoDB then drops its snapshot, if it had no part in it at that point.
	mayRenew bool

	// Of the statement in hand.
	rewritten    []byte
	reach        *catalog.Reach
	early        earlyUpdate
	commutes     bool // it could have been early
	endCommuting func()
	opened       view
	lasts        bool // opened is to become the snapshot
}

func (h *handler) Before() (*session.Decision, error) {
	st := h.Statement
	if len(h.store.allTables()) == 0 {
		return nil, nil
	}
	if h.Merges() && h.Transaction.Autocommits() && wants(st.Rule.Rule) {
		if decision, err := h.acknowledge(); decision != nil || err != nil {
			return decision, err
		}
	}
	if reply, err := h.amendRead(); reply != nil || err != nil {
		return &session.Decision{Reply: session.ByRelay, Transcript: reply}, err
	}
	h.rewritten = nil
	switch err := h.order(); {
	case errors.Is(err, errSnapshotTooOld):
		return nil, h.Restart(err)
	case err != nil && st.Rule != nil:
		return &session.Decision{Outcome: session.Queued, Reason: session.ReasonGaveUp}, err
	case h.rewritten != nil:
		return &session.Decision{Rewritten: h.rewritten}, err
	default:
		return nil, err
	}
}

func (*handler) BeforeForward() (*session.Decision, error) { return nil, nil }

func (h *handler) Ended(errorCode uint16) {
	if h.endCommuting != nil {
		h.endCommuting()
	}
	h.commutes, h.endCommuting = false, nil
	// A read that fails while it runs has begun the snapshot. One with a wrong name or syntax has not.
	if h.lasts && !strings.HasPrefix(mysql.MySQLState[errorCode], "42") && errorCode != mysql.ER_LOCK_WAIT_TIMEOUT {
		h.snapshot, h.opened = h.opened, h.snapshot
	}
	h.lasts = false
	h.store.closeView(&h.opened)
}

func (h *handler) TransactionEnded() {
	h.flushedFirst, h.mayRenew = false, false
	h.store.closeView(&h.snapshot)
	if !h.lockedTables {
		h.releaseFences()
	}
}

func (h *handler) Close() {
	h.lockedTables, h.shadowed = false, false
	h.Ended(0)
	h.TransactionEnded()
}
