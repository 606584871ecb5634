package backend

import (
	"errors"
	"fmt"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/internal/net/wire"
)

// tracking is all that bears on the form of hotrow's own commands and their replies. MariaDB is not asked to track.
const tracking = wire.Capabilities(mysql.CLIENT_SESSION_TRACK)

var (
	errBroken           = errors.New("the connection is lost")
	errTransactionEnded = errors.New("the server has ended the transaction")
)

// Result is the server's answer to one statement. A NULL cell is nil.
type Result struct {
	Columns      []string
	Rows         [][][]byte
	AffectedRows uint64
	Warnings     bool
	GTID         string         // of its commit, if the connection tracks that
	Refusal      *mysql.MyError // set only by RunEach
	Environment  Environment    // set by ReadIfWritable
}

// Cell returns a value of the first row, or "".
func (r Result) Cell(column int) string {
	if len(r.Rows) == 0 {
		return ""
	}
	return string(r.Rows[0][column])
}

// List returns the first value of each row.
func (r Result) List() []string {
	values := make([]string, len(r.Rows))
	for i, row := range r.Rows {
		values[i] = string(row[0])
	}
	return values
}

// Query is Run for one statement.
func (c *Conn) Query(sql string) (Result, error) {
	results, err := c.Run(sql)
	if err != nil {
		return Result{}, err
	}
	return results[0], nil
}

// Run sends statements in one round trip, and each runs whatever became of those before it.
// The results end before the first that failed.
func (c *Conn) Run(statements ...string) ([]Result, error) {
	results, err := c.RunEach(statements...)
	for i, result := range results {
		if result.Refusal != nil && err == nil {
			return results[:i], result.Refusal
		}
	}
	return results, err
}

// RunEach is Run with a result for every statement, refused or not. Its error is about the connection.
//
// Each statement is a command of its own. Galera aborts a transaction from outside, and
// between the parts of a multi-statement it can do so without any error.
func (c *Conn) RunEach(statements ...string) ([]Result, error) {
	if err := c.useAutocommit(!c.inTransaction); err != nil {
		return nil, err
	}
	return c.exchange(statements...)
}

func (c *Conn) exchange(statements ...string) (results []Result, err error) {
	if c.broken {
		return nil, errBroken
	}
	defer func() { c.broken = err != nil }()
	if c.site != nil {
		defer c.site.watchdog.cover(c)()
	}
	var commands []byte
	for _, sql := range statements {
		if len(sql) >= mysql.MaxPayloadLen-1 {
			return nil, mysql.ErrMalformPacket
		}
		commands = wire.AppendCommand(commands, mysql.COM_QUERY, sql, tracking)
	}
	deadline := time.Now().Add(c.timeout)
	if err := c.client.SetDeadline(deadline); err != nil {
		return nil, err
	}
	if _, err := c.client.Write(commands); err != nil {
		return nil, err
	}
	mustStand := c.inTransaction
	for range statements {
		c.client.Sequence = 1
		reply, err := wire.ReadTranscript(mysql.COM_QUERY, tracking, c.client.ReadPacket)
		if err != nil && time.Until(deadline) <= 0 {
			err = errNoAnswer // the library keeps only the words of its cause
		}
		if err != nil {
			return results, fmt.Errorf("%w: %w", errBroken, err)
		}
		mustStand = mustStand && reply.ErrorCode == 0 // after an error, the caller knows
		if mustStand && reply.Status&mysql.SERVER_STATUS_IN_TRANS == 0 {
			return results, errTransactionEnded
		}
		result, err := ResultOf(reply)
		if err != nil {
			return results, err
		}
		results = append(results, result)
	}
	c.heardAt = time.Now()
	return results, nil
}

// ResultOf decodes the reply to a statement.
func ResultOf(reply *wire.Transcript) (Result, error) {
	rows, err := reply.Rows()
	return Result{
		Columns: reply.ColumnNames(), Rows: rows, AffectedRows: reply.AffectedRows, Warnings: reply.Warnings,
		GTID: reply.GTID(), Refusal: reply.Err(),
	}, err
}
