package proxy

import (
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/internal/wire"
)

// ask runs a command of hotrow's own on the client's connection, unseen by the client.
// The error is about the connection; what the server refuses is in the transcript.
func (s *session) ask(command byte, packet []byte) (*wire.Transcript, error) {
	s.diagnostics.disturbed = s.diagnostics.disturbed || command != mysql.COM_STMT_PREPARE
	s.expect(command).keep = true
	s.dispatch()
	if err := s.send(packet); err != nil {
		return nil, err
	}
	if err := s.await(); err != nil {
		return nil, err
	}
	kept := s.out.kept
	s.out.kept = nil
	return wire.ParseTranscript(command, s.caps, kept)
}

// query runs one hidden statement. If the server refuses it, the error is a *mysql.MyError.
func (s *session) query(sql string) (*wire.Transcript, error) {
	return s.askText(mysql.COM_QUERY, sql)
}

// queryRows is query for a text result.
func (s *session) queryRows(sql string) ([][][]byte, error) {
	transcript, err := s.query(sql)
	if err != nil {
		return nil, err
	}
	return transcript.Rows()
}

// describe has the server prepare a statement, which checks it and the client's privileges, and close it.
func (s *session) describe(sql string) (*wire.Transcript, error) {
	transcript, err := s.askText(mysql.COM_STMT_PREPARE, sql)
	if err != nil {
		return nil, err
	}
	return transcript, s.send(wire.AppendClose(nil, transcript.StatementID))
}

func (s *session) askText(command byte, text string) (*wire.Transcript, error) {
	transcript, err := s.ask(command, wire.AppendCommand(nil, command, text, s.caps))
	if err == nil && transcript.ErrorCode != 0 {
		err = transcript.Err()
	}
	return transcript, err
}

// send writes packets to the server, behind any of the client's that are passed but unwritten.
func (s *session) send(packets []byte) error {
	if err := s.up.Flush(); err != nil {
		return err
	}
	_, err := s.backend.Write(packets)
	return err
}

// keepAlive stops wait_timeout from ending a connection whose client is busy with hotrow alone.
func (s *session) keepAlive(now time.Time) error {
	if now.Sub(s.spokeAt) < s.settings.pingInterval() {
		return nil
	}
	s.spokeAt = now
	_, err := s.ask(mysql.COM_PING, wire.AppendCommand(nil, mysql.COM_PING, "", s.caps))
	return err
}
