package proxy

import (
	"bytes"
	"errors"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/internal/sqltext"
	"github.com/hotrow/hotrow/internal/wire"
)

// command handles the client's next command, which is still in s.up.
func (s *session) command(p wire.Packet) error {
	if p.Size == 0 {
		return s.relay(mysql.COM_SLEEP, nil) // which is how the server reads it
	}
	switch command := p.Head[0]; command {
	case mysql.COM_QUERY:
		st := s.newStatement(p)
		if sql, err := wire.QueryText(p.Head, s.caps); err == nil {
			st.sql, st.whole, st.Summary = sql, p.Whole(), sqltext.Classify(sql)
		}
		return s.runStatement(st)
	case mysql.COM_STMT_EXECUTE, wire.ComBulkExecute:
		return s.execute(p)
	case mysql.COM_STMT_PREPARE:
		return s.prepare(p)
	case mysql.COM_STMT_CLOSE:
		return s.closePrepared(p)
	case mysql.COM_QUIT:
		return errors.Join(errGone, s.up.Pass())
	case mysql.COM_CHANGE_USER, mysql.COM_RESET_CONNECTION:
		return s.reset(command)
	default:
		if err := s.release(); err != nil {
			return err
		}
		return s.otherCommand(p)
	}
}

func (s *session) otherCommand(p wire.Packet) error {
	command := p.Head[0]
	if command != mysql.COM_STMT_SEND_LONG_DATA {
		if err := s.dropOwedDiagnostics(); err != nil {
			return err
		}
	}
	switch command {
	case mysql.COM_STMT_SEND_LONG_DATA, mysql.COM_STMT_RESET, mysql.COM_STMT_FETCH:
		if known := s.prepared.find(p); known != nil && command != mysql.COM_STMT_FETCH {
			known.longData = command == mysql.COM_STMT_SEND_LONG_DATA
		}
	case mysql.COM_INIT_DB:
		if err := s.endDialect(); err != nil {
			return err
		}
		s.forgetSettings()
		s.settings.schema = bytes.Clone(p.Head[1:])
	case mysql.COM_SET_OPTION:
		on := p.Size > 1 && p.Head[1] == mysql.MYSQL_OPTION_MULTI_STATEMENTS_ON
		return s.relay(command, func(response *wire.Response) {
			if response.ErrorCode == 0 {
				s.multiStatements = on
			}
		})
	}
	return s.relay(command, nil)
}

// reset follows the commands after which the server's session is as new.
func (s *session) reset(command byte) error {
	s.transaction.forget()
	s.transaction, s.diagnostics, s.dialect, s.prepared = transaction{}, diagnostics{}, &dialect{}, preparedStatements{}
	s.forgetSettings()
	s.settings.oneShot = false
	return s.relay(command, func(*wire.Response) {
		s.resetBehind()
		s.resetBuckets()
		s.holds.close()
	})
}

// relay forwards a command that runs no statement. onEnd may be nil.
func (s *session) relay(command byte, onEnd func(*wire.Response)) error {
	x := s.expect(command)
	x.onEnd, x.pretend = onEnd, s.transaction.unseen() || s.transaction.doomed
	endless := x.response.Endless()
	s.dispatch()
	if endless {
		return s.up.PassAll()
	}
	return s.up.Pass()
}
