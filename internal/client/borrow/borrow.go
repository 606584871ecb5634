// Package borrow runs several clients' statements in one transaction, on the connection of one of them.
// It sends for them, commits, and gives the connection back as it was.
package borrow

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/internal/base/timing"
	"github.com/hotrow/hotrow/internal/client/session"
	"github.com/hotrow/hotrow/internal/net/wire"
	"github.com/hotrow/hotrow/internal/server/backend"
)

// ErrSpoiled means that the shared transaction has ended, or must be rolled back.
var ErrSpoiled = errors.New("the group cannot commit")

// Conn is a client's connection while others use it. Commands collect until Flush sends them in one write.
type Conn struct {
	Result Result // of the shared transaction, unless more becomes of it
	GTID   string // of its commit, if the server gives them

	lender   session.Client
	commands [][]byte
	replies  []*Reply

	prepared map[statement]uint32 // 0 if that has failed
	doubtful bool                 // an error may have ended the transaction
	// What Return must undo.
	autocommitOff, limited bool
	multiStatements        bool
}

// statement has the types too, since the server keeps those that a statement last ran with.
type statement struct{ sql, types string }

// Reply has its Transcript after Flush, unless that was too large to keep.
type Reply struct {
	*wire.Transcript
	vital    bool      // if it fails, so does the transaction
	prepares statement // or zero
}

// From borrows a connection whose Settings are current. Return must follow.
func From(lender session.Client) *Conn {
	return &Conn{Result: RolledBack, lender: lender, prepared: map[statement]uint32{}, multiStatements: lender.MultiStatements}
}

func (c *Conn) add(packet []byte, reply *Reply) *Reply {
	c.commands, c.replies = append(c.commands, packet), append(c.replies, reply)
	return reply
}

// command adds one of hotrow's own, which the transaction cannot do without.
func (c *Conn) command(command byte, argument string) *Reply {
	return c.add(wire.AppendCommand(nil, command, argument, c.lender.Capabilities), &Reply{vital: true})
}

// Query adds a statement that the transaction cannot do without.
func (c *Conn) Query(sql string) *Reply { return c.command(mysql.COM_QUERY, sql) }

// Select undoes character_set_results by its cast, and sql_select_limit by its limit.
func Select(expression string) string { return "SELECT CAST(" + expression + " AS BINARY) LIMIT 1" }

// SwapInsertID adds a statement that sets LAST_INSERT_ID(), and whose first cell has what that was.
func (c *Conn) SwapInsertID(id string) *Reply {
	return c.Query("SELECT CAST(LAST_INSERT_ID() AS BINARY),LAST_INSERT_ID(" + id + ") LIMIT 1")
}

// SetInsertID gives a client's connection the LAST_INSERT_ID() that its statements left on another.
func SetInsertID(client session.Client, id string) error {
	return client.MustRun("DO LAST_INSERT_ID(" + id + ")")
}

// Begin turns autocommit off. After BEGIN, what was sent behind the victim of a deadlock would commit by itself.
func (c *Conn) Begin(rowWait, tableWait, pause time.Duration) {
	c.autocommitOff = c.lender.Transaction.Status&mysql.SERVER_STATUS_AUTOCOMMIT != 0
	c.Query("SET autocommit=0, " + c.limits(rowWait, tableWait, pause))
}

// Limit bounds the waits for locks. It also has the server end the transaction soon after hotrow has been silent for a pause.
func (c *Conn) Limit(rowWait, tableWait, pause time.Duration) {
	c.Query("SET " + c.limits(rowWait, tableWait, pause))
}

func (c *Conn) limits(rowWait, tableWait, pause time.Duration) string {
	own := &c.lender.Settings
	c.limited = true
	return timeouts(min(rowWait, own.LockWait), min(tableWait, own.TableLockWait), min(pause+2*timing.Silence, own.IdleTimeout))
}

func timeouts(row, table, idle time.Duration) string {
	return fmt.Sprintf("innodb_lock_wait_timeout=%d, lock_wait_timeout=%d, wait_timeout=%d", row/time.Second, table/time.Second, idle/time.Second)
}

// AllowSeveral follows drivers that turn multi-statements on for one batch.
func (c *Conn) AllowSeveral(allow bool) {
	if allow != c.multiStatements {
		c.multiStatements = allow
		c.setMultiStatements(allow)
	}
}

func (c *Conn) setMultiStatements(on bool) {
	option := byte(mysql.MYSQL_OPTION_MULTI_STATEMENTS_OFF)
	if on {
		option = mysql.MYSQL_OPTION_MULTI_STATEMENTS_ON
	}
	c.add(wire.AppendPacket(nil, 0, []byte{mysql.COM_SET_OPTION, option, 0}), &Reply{vital: true})
}

// Needs reports whether a command is an execution that Prepare has not seen.
func (c *Conn) Needs(command session.Command) bool {
	_, seen := c.prepared[statement{command.SQL, command.Types}]
	return command.SQL != "" && !seen
}

// Prepare adds what a command needs, if anything. It must be flushed before Run.
func (c *Conn) Prepare(command session.Command) {
	if c.Needs(command) {
		wanted := statement{command.SQL, command.Types}
		c.prepared[wanted] = 0
		c.add(wire.AppendCommand(nil, mysql.COM_STMT_PREPARE, command.SQL, c.lender.Capabilities), &Reply{prepares: wanted})
	}
}

// FlushPrepared is Flush if Run has to wait for that.
func (c *Conn) FlushPrepared() error {
	if slices.ContainsFunc(c.replies, func(r *Reply) bool { return r.prepares != statement{} }) {
		return c.Flush()
	}
	return nil
}

// Prepared counts the statements that Prepare has seen.
func (c *Conn) Prepared() int { return len(c.prepared) }

// Run adds a client's command. If it could not be prepared, its reply is an error.
func (c *Conn) Run(command session.Command) *Reply {
	packet := wire.AppendPacket(nil, 0, command.Payload)
	if command.SQL != "" {
		wire.SetStatementID(packet[len(packet)-len(command.Payload):], c.prepared[statement{command.SQL, command.Types}])
	}
	return c.add(packet, new(Reply))
}

// Flush sends what was added. If a Query fails, the error is ErrSpoiled and the server's as well.
func (c *Conn) Flush() error {
	if len(c.commands) == 0 {
		return nil
	}
	transcripts, err := c.lender.Pipeline(c.commands...)
	replies := c.replies
	c.commands, c.replies = nil, nil
	var refusal error
	for i, transcript := range transcripts {
		reply := replies[i]
		reply.Transcript = transcript
		c.doubtful = c.doubtful || transcript.ErrorCode != 0
		if reply.prepares != (statement{}) {
			c.prepared[reply.prepares] = transcript.StatementID
		}
		if reply.vital && transcript.ErrorCode != 0 && (refusal == nil || backend.IsAbort(transcript.Err())) {
			refusal = errors.Join(ErrSpoiled, transcript.Err())
		}
	}
	if err == nil || errors.Is(err, session.ErrReplyTooLarge) {
		return cmp.Or(refusal, err)
	}
	return err
}

// IsDoubtful reports whether a command has failed. An error does not say if the transaction stands.
func (c *Conn) IsDoubtful() bool { return c.doubtful }

// InTransaction is for a reply that is no error.
func (r *Reply) InTransaction() bool { return r.Status&mysql.SERVER_STATUS_IN_TRANS != 0 }
