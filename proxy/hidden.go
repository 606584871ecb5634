package proxy

import (
	"cmp"
	"slices"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/internal/backend"
	"github.com/hotrow/hotrow/internal/session"
	"github.com/hotrow/hotrow/internal/wire"
)

// ask runs a command of hotrow's own on the client's connection, unseen by the client.
// The error is about the connection; what the server refuses is in the transcript.
func (c *connection) ask(packet []byte) (*wire.Transcript, error) {
	command := packet[packetHeader]
	c.diagnostics.disturbed = c.diagnostics.disturbed || command != mysql.COM_STMT_PREPARE
	c.expect(command).keep = true
	kept, err := c.exchangeHidden(packet)
	if err != nil {
		return nil, err
	}
	return wire.ParseTranscript(command, c.Capabilities, kept)
}

// Pipeline is part of session.Conn.
func (c *connection) Pipeline(commands ...[]byte) ([]*wire.Transcript, error) {
	var answered []byte
	for _, packet := range commands {
		if response := wire.Expect(packet[packetHeader], c.Capabilities); !response.Done() {
			answered = append(answered, packet[packetHeader])
		}
	}
	x := c.expect(answered[0])
	x.keep, x.unnoted, x.following, c.diagnostics.disturbed = true, true, answered[1:], true
	kept, err := c.exchangeHidden(slices.Concat(commands...))
	var replies []*wire.Transcript
	for _, command := range answered {
		reply, parseErr := wire.ParseTranscript(command, c.Capabilities, kept)
		if parseErr != nil {
			return replies, cmp.Or(err, parseErr)
		}
		replies, kept = append(replies, reply), kept[len(reply.Raw):]
		c.diagnostics.stale = c.diagnostics.stale || reply.Warnings || reply.ErrorCode != 0
	}
	return replies, err
}

func (c *connection) exchangeHidden(packets []byte) (kept []byte, err error) {
	c.dispatch()
	if err = c.send(packets); err == nil {
		err = c.await()
	}
	if err == nil {
		kept, c.out.kept = c.out.kept, nil
	}
	if len(kept) > maxKeptResponse {
		err = session.ErrReplyTooLarge
	}
	return kept, err
}

// Query is part of session.Conn.
func (c *connection) Query(sql string) (result backend.Result, err error) {
	transcript, err := c.askText(mysql.COM_QUERY, sql)
	if err == nil {
		result.AffectedRows, result.GTID = transcript.AffectedRows, transcript.GTID()
		result.Rows, err = transcript.Rows()
	}
	return result, err
}

// Describe is part of session.Conn.
func (c *connection) Describe(sql string) (int, error) {
	transcript, err := c.describe(sql)
	if err != nil {
		return 0, err
	}
	return len(transcript.PreparedColumns()), nil
}

// describe has the server prepare a statement, which checks it and the client's privileges, and close it.
func (c *connection) describe(sql string) (*wire.Transcript, error) {
	transcript, err := c.askText(mysql.COM_STMT_PREPARE, sql)
	if err != nil {
		return nil, err
	}
	return transcript, c.send(wire.AppendClose(nil, transcript.StatementID))
}

func (c *connection) askText(command byte, text string) (*wire.Transcript, error) {
	transcript, err := c.ask(wire.AppendCommand(nil, command, text, c.Capabilities))
	if err == nil && transcript.ErrorCode != 0 {
		err = transcript.Err()
	}
	return transcript, err
}

// send writes packets to the server, behind any of the client's that are passed but unwritten.
func (c *connection) send(packets []byte) error {
	if err := c.up.Flush(); err != nil {
		return err
	}
	_, err := c.backend.Write(packets)
	return err
}

// keepAlive stops wait_timeout from ending a connection whose client is busy with hotrow alone.
func (c *connection) keepAlive(now time.Time) error {
	if now.Sub(c.spokeAt) < c.pingInterval() {
		return nil
	}
	c.spokeAt = now
	return c.ping()
}

func (c *connection) pingInterval() time.Duration {
	return cmp.Or(c.Settings.IdleTimeout/10, time.Minute)
}

func (c *connection) ping() error {
	_, err := c.ask(wire.AppendCommand(nil, mysql.COM_PING, "", c.Capabilities))
	return err
}
