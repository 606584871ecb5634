package proxy

import (
	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/internal/sqltext"
	"github.com/hotrow/hotrow/internal/wire"
)

const rollbackSQL = "ROLLBACK AND NO CHAIN NO RELEASE"

// transaction is what hotrow knows of the client's transaction beyond the server's status flags.
type transaction struct {
	touched    bool // it has done something, or began in a way that hotrow could not repeat
	explicit   bool // BEGIN opened it
	heldBegin  bool // its BEGIN was answered here and not sent
	held       *heldUpdate
	doomed     bool // it was rolled back, and the client has yet to be told
	maybeOpen  bool // it failed with 1213, which SIGNAL can raise without a rollback
	maybeEnded bool // it failed with an error that rolls back under some settings
	lastMerged bool // the one before held only a hot update, so this one likely does too
	// firstUpdate means that all it has done is one update that could have been held.
	firstUpdate bool
	// didMore means that the last one to start with such an update went on or failed, so holding is wasted.
	didMore bool
}

// fresh reports whether an update would be the first thing in the transaction.
func (t *transaction) fresh() bool { return !t.touched && t.held == nil }

// unseen reports whether the client is in a transaction that the server may know nothing of.
func (t *transaction) unseen() bool { return t.heldBegin || t.held != nil }

func (s *session) inTransaction() bool {
	return s.status&mysql.SERVER_STATUS_IN_TRANS != 0 || s.transaction.unseen()
}

// autocommits reports whether the next statement is a transaction of its own.
func (s *session) autocommits() bool {
	return s.status&mysql.SERVER_STATUS_AUTOCOMMIT != 0 && !s.inTransaction()
}

// followTransaction takes in the server's answer to one of the client's statements.
func (s *session) followTransaction(st *statement, response *wire.Response) {
	t, open := &s.transaction, s.status&mysql.SERVER_STATUS_IN_TRANS != 0
	succeeded := response.ErrorCode == 0 && !response.MultiResult
	ends := succeeded && (st.Verb == sqltext.Commit || st.Verb == sqltext.Rollback)
	t.explicit = open && (t.explicit || succeeded && st.Verb == sqltext.Begin)
	switch {
	case succeeded && st.Verb == sqltext.Begin:
		t.touched, s.settings.oneShot = !st.effects.plainBegin || s.settings.oneShot, false
	case ends:
		t.touched, s.settings.oneShot = open, false
	case s.autocommits():
		t.touched = false
		s.settings.oneShot = s.settings.oneShot && (!succeeded || st.rule == nil)
	case st.effects.touches:
		t.touched = t.touched || open || st.Verb != sqltext.Configure
	}
	// One transaction can end and the next begin with no change in the flag.
	if open && (ends || succeeded && st.Verb == sqltext.Begin) {
		s.transactionEnded()
	}
}

// transactionEnded may be called more than once for a transaction, on whichever goroutine has the session.
func (s *session) transactionEnded() {
	s.transaction.touched = s.transaction.touched && s.status&mysql.SERVER_STATUS_IN_TRANS != 0
	s.behindTransactionEnded()
	s.bucketsTransactionEnded()
	s.holds.endTransaction()
}

// settleStatus asks whether an error has ended the transaction, since an error carries no flags.
func (s *session) settleStatus(st *statement) error {
	t := &s.transaction
	if !t.maybeEnded || st.Verb == sqltext.Inspect || readsLastStatement(st) || len(st.rules.rules) == 0 {
		return nil
	}
	_, err := s.ask(mysql.COM_PING, wire.AppendCommand(nil, mysql.COM_PING, "", s.caps))
	return err
}
