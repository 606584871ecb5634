package proxy

import (
	"errors"
	"fmt"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/internal/sqltext"
	"github.com/hotrow/hotrow/internal/wire"
	"github.com/hotrow/hotrow/rewrite"
)

const (
	ansiQuotesStatus = 0x8000 // MariaDB's
	// lastingStatus are the flags that describe the session rather than one statement.
	lastingStatus = mysql.SERVER_STATUS_AUTOCOMMIT | mysql.SERVER_STATUS_IN_TRANS |
		mysql.SERVER_STATUS_NO_BACKSLASH_ESCAPED | ansiQuotesStatus

	infoUnmatched = "Rows matched: 0  Changed: 0  Warnings: 0"
	infoUnchanged = "Rows matched: 1  Changed: 0  Warnings: 0"
	infoChanged   = "Rows matched: 1  Changed: 1  Warnings: 0"

	upsertChanged    = 2 // rows, as the server counts an upsert that updates
	maxSignalMessage = 128
)

// answerVerdict gives a recognised update the OK that the server would have.
func (s *session) answerVerdict(st *statement, verdict rewrite.Verdict) error {
	ok := wire.OK{InsertID: verdict.InsertID, AffectedRows: s.affectedRows(st, verdict)}
	switch {
	case st.update.IsUpsert():
		if st.prepared == nil && !s.mariaDB {
			ok.Warnings = uint16(st.update.Deprecations())
		}
	case verdict.Changed:
		ok.Info = infoChanged
	case verdict.Matched:
		ok.Info = infoUnchanged
	default:
		ok.Info = infoUnmatched
	}
	return s.answerOK(st, ok, st.prepared == nil && s.multiStatements && s.hot.scanned.TrailingComment)
}

func (s *session) affectedRows(st *statement, verdict rewrite.Verdict) uint64 {
	switch {
	case st.update.IsUpsert():
		return upsertChanged
	case verdict.Changed || verdict.Matched && s.caps.Has(mysql.CLIENT_FOUND_ROWS):
		return 1
	default:
		return 0
	}
}

// answerOK answers a whole statement. The server takes a trailing comment for a second, empty one.
func (s *session) answerOK(st *statement, ok wire.OK, trailingComment bool) error {
	if err := s.keepAlive(time.Now()); err != nil {
		return err
	}
	if ok.Status = s.status & lastingStatus; s.transaction.unseen() {
		ok.Status |= mysql.SERVER_STATUS_IN_TRANS
	}
	s.answer = s.answer[:0]
	seq := byte(1)
	if trailingComment {
		first := ok
		first.Status |= mysql.SERVER_MORE_RESULTS_EXISTS
		s.answer, ok, seq = first.Append(s.answer, seq), wire.OK{Status: ok.Status}, seq+1
	}
	s.answer = ok.Append(s.answer, seq)
	s.diagnostics.owe(st, ok)
	return s.respond(st, 0, s.answer)
}

// fail answers with an error, and has the server raise it too, so that SHOW WARNINGS has it.
func (s *session) fail(st *statement, failure *mysql.MyError) error {
	if err := s.dropLongData(st); err != nil {
		return err
	}
	if failure == errLockTimeout && s.settings.rollbackOnTimeout && !s.autocommits() {
		if _, err := s.query(rollbackSQL); err != nil {
			return err
		}
	}
	message := failure.Message[:min(len(failure.Message), maxSignalMessage)]
	signal := fmt.Sprintf("SIGNAL SQLSTATE %s SET MYSQL_ERRNO=%d, MESSAGE_TEXT=%s", sqltext.Text(failure.State), failure.Code, sqltext.Text(message))
	if _, err := s.query(signal); err != nil && !errors.As(err, new(*mysql.MyError)) {
		return err
	}
	s.diagnostics.owed, s.diagnostics.lastRowCount = false, -1
	s.transaction.explicit = s.transaction.explicit && s.inTransaction()
	seq := byte(1)
	if !st.replayed {
		var err error
		if seq, err = s.up.Drop(); err != nil {
			return err
		}
	}
	return s.reply(st, failure.Code, wire.AppendError(nil, seq, failure))
}

// respond consumes a statement that fits one packet, and sends packets as its reply.
func (s *session) respond(st *statement, errorCode uint16, packets []byte) error {
	if !st.replayed {
		if _, err := s.up.Drop(); err != nil {
			return err
		}
	}
	return s.reply(st, errorCode, packets)
}

func (s *session) reply(st *statement, errorCode uint16, packets []byte) error {
	s.ended(st, errorCode)
	if st.replayed {
		st.replay = append(st.replay[:0], packets...)
		return nil
	}
	_, err := s.out.client.Write(packets)
	return err
}
