package proxy

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/internal/client/session"
	"github.com/hotrow/hotrow/internal/net/wire"
	"github.com/hotrow/hotrow/internal/sql/sqltext"
	"github.com/hotrow/hotrow/rewrite"
)

const (
	ansiQuotesStatus = 0x8000 // MariaDB's
	// lastingStatus are the flags that describe the session rather than one statement.
	lastingStatus = mysql.SERVER_STATUS_AUTOCOMMIT | mysql.SERVER_STATUS_IN_TRANS |
		mysql.SERVER_STATUS_NO_BACKSLASH_ESCAPED | ansiQuotesStatus
	statementStatus = mysql.SERVER_STATUS_NO_INDEX_USED | mysql.SERVER_STATUS_NO_GOOD_INDEX_USED | mysql.SERVER_QUERY_WAS_SLOW

	infoUnmatched = "Rows matched: 0  Changed: 0  Warnings: 0"
	infoUnchanged = "Rows matched: 1  Changed: 0  Warnings: 0"
	infoChanged   = "Rows matched: 1  Changed: 1  Warnings: 0"

	upsertChanged    = 2 // rows, as the server counts an upsert that updates
	maxSignalMessage = 128
)

func (c *connection) answerVerdict(verdict rewrite.Verdict) error {
	return c.answerWrite(c.okFor(verdict))
}

// okFor is the OK that the server would have given the Update in hand.
func (c *connection) okFor(verdict rewrite.Verdict) wire.OK {
	st, ok := c.inHand, wire.OK{InsertID: verdict.InsertID}
	if verdict.Changed || verdict.Matched && c.Capabilities.Has(mysql.CLIENT_FOUND_ROWS) {
		ok.AffectedRows = 1
	}
	switch {
	case st.Update.IsUpsert():
		ok.AffectedRows = upsertChanged
		if st.prepared == nil && !c.MariaDB {
			ok.Warnings = uint16(st.Update.Deprecations())
		}
	case verdict.Changed:
		ok.Info = infoChanged
	case verdict.Matched:
		ok.Info = infoUnchanged
	default:
		ok.Info = infoUnmatched
	}
	return ok
}

func (c *connection) answerWrite(ok wire.OK) error {
	st := c.inHand
	return c.answerOK(st, ok, st.prepared == nil && c.MultiStatements && c.hot.scanned.TrailingComment)
}

func (c *connection) relayReply(reply *wire.Transcript) error {
	c.diagnostics.owed = false
	c.noteReply(c.inHand, &reply.Response)
	c.noteStoredCode(c.inHand)
	return c.respond(c.inHand, reply.ErrorCode, reply.Raw)
}

func (c *connection) relayFromHost(reply *wire.Transcript) error {
	if err := c.keepAlive(time.Now()); err != nil {
		return err
	}
	d := &c.diagnostics
	if reply.HasRows {
		d.oweRows(reply.RowCount())
	} else {
		c.owe(c.inHand, reply.LastOK())
	}
	if reply.Warnings { // to show them, the mode runs it again here
		d.owed, d.disturbed = false, true
	}
	return c.respond(c.inHand, 0, reply.Raw)
}

func (c *connection) replay(reply *wire.Transcript) error {
	if err := c.keepAlive(time.Now()); err != nil {
		return err
	}
	c.diagnostics.oweRows(reply.RowCount())
	return c.respond(c.inHand, 0, reply.Raw)
}

// answerBoundary answers BEGIN, COMMIT or ROLLBACK. MySQL reports the state of a transaction that BEGIN
// opens to every client that can take it, whatever session_track_transaction_info says.
func (c *connection) answerBoundary() error {
	st, t, ok := c.inHand, &c.Transaction, wire.OK{}
	begins := st.Verb == sqltext.Begin
	if tracks := !c.MariaDB && c.Capabilities.Has(mysql.CLIENT_SESSION_TRACK); tracks && begins {
		ok.Transaction = "T_______"
	} else if tracks && t.Explicit {
		ok.Transaction = "________"
	}
	t.Explicit, t.Touched = begins, false
	st.outcome = session.Held
	return c.answerOK(st, ok, false)
}

// answerOK answers a whole statement. The server takes a trailing comment for a second, empty one.
func (c *connection) answerOK(st *statement, ok wire.OK, trailingComment bool) error {
	if err := c.keepAlive(time.Now()); err != nil {
		return err
	}
	if c.unreported.possible {
		if err := c.ping(); err != nil {
			return err
		}
	}
	ok.Status = ok.Status&statementStatus | c.Transaction.Status&lastingStatus
	if c.Transaction.Unsent {
		ok.Status |= mysql.SERVER_STATUS_IN_TRANS
	}
	switch {
	case !c.Settings.TracksGTID, ok.Status&mysql.SERVER_STATUS_IN_TRANS != 0, st.Verb != sqltext.Commit && st.Verb != sqltext.SetAutocommit && !ok.Changed():
	case c.MariaDB:
		ok.LastGTID = st.gtid
	default:
		ok.GTID = st.gtid
	}
	c.answer = c.answer[:0]
	seq := byte(1)
	if trailingComment {
		first := ok
		first.Status |= mysql.SERVER_MORE_RESULTS_EXISTS
		c.answer, ok, seq = first.Append(c.answer, seq), wire.OK{Status: ok.Status &^ statementStatus}, seq+1
	}
	c.answer = ok.Append(c.answer, seq)
	c.owe(st, ok)
	return c.respond(st, 0, c.answer)
}

// fail answers with an error, and has the server raise it too, so that SHOW WARNINGS has it.
func (c *connection) fail(st *statement, failure *mysql.MyError) error {
	if err := c.dropLongData(st); err != nil {
		return err
	}
	if failure == session.ErrLockTimeout && c.Settings.RollbackOnTimeout && !c.Transaction.Autocommits() {
		if err := session.Retry(c.rollBackForTimeout); err != nil {
			return err
		}
	}
	message := failure.Message[:min(len(failure.Message), maxSignalMessage)]
	signal := fmt.Sprintf("SIGNAL SQLSTATE %s SET MYSQL_ERRNO=%d, MESSAGE_TEXT=%s", sqltext.Text(failure.State), failure.Code, sqltext.Text(message))
	if _, err := c.Query(signal); err != nil && !errors.As(err, new(*mysql.MyError)) {
		return err
	}
	c.diagnostics.owed, c.diagnostics.disturbed, c.diagnostics.changed = false, false, -1
	c.Transaction.Explicit = c.Transaction.Explicit && c.Transaction.IsOpen()
	seq := byte(1)
	if !st.Deferred {
		var err error
		seq, err = c.up.Drop()
		if err != nil {
			return err
		}
		// What was sent behind it belongs to the same transaction, and would now commit statement by statement.
		c.failsQueued = failure.Code == mysql.ER_LOCK_DEADLOCK && (st.inTransaction || c.failsQueued)
	}
	return c.reply(st, failure.Code, wire.AppendError(nil, seq, failure))
}

// rollBackForTimeout leaves the end of the transaction for the next OK to tell of, as the server does.
func (c *connection) rollBackForTimeout() error {
	reply, err := c.askText(mysql.COM_QUERY, session.RollbackSQL)
	if err == nil {
		c.unreported.changes = c.unreported.changes.Then(reply.Changes().OfTransaction())
	}
	return err
}

// respond consumes a statement that fits one packet, and sends packets as its reply.
func (c *connection) respond(st *statement, errorCode uint16, packets []byte) error {
	if !st.Deferred {
		if _, err := c.up.Drop(); err != nil {
			return err
		}
	}
	return c.reply(st, errorCode, packets)
}

func (c *connection) reply(st *statement, errorCode uint16, packets []byte) error {
	c.ended(st, errorCode)
	if st.Deferred {
		var err error
		st.replay, err = wire.ParseTranscript(st.packet.Head[0], c.Capabilities, bytes.Clone(packets))
		return err
	}
	packets = c.withChanges(packets)
	if st.onReply != nil {
		st.replied(bytes.Clone(packets))
	}
	_, err := c.out.client.Write(packets)
	return err
}
