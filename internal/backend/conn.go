// Package backend holds hotrow's own connections to the server.
package backend

import (
	"context"
	"errors"
	"net"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/internal/socket"
	"github.com/hotrow/hotrow/internal/sqltext"
	"github.com/hotrow/hotrow/internal/wire"
)

const (
	dialTimeout  = 5 * time.Second
	loginTimeout = 2 * dialTimeout
	queryTimeout = time.Minute
	promptAfter  = 2 * time.Second
)

// ServerIdentitySQL tells apart the servers that one address may lead to over time.
const ServerIdentitySQL = "CONCAT_WS(':',@@hostname,@@port,@@global.server_id,SHA2(@@datadir,224))"

// Global defaults must not change what a flush means. Lock waits are short so that
// the batcher, which knows each client's own timeout, decides how long to go on.
const sessionSQL = "SET NAMES utf8mb4, SESSION sql_mode='STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO'," +
	"autocommit=1, completion_type=0, unique_checks=1, sql_safe_updates=0, sql_quote_show_create=1," +
	"sql_select_limit=18446744073709551615, innodb_lock_wait_timeout=1, lock_wait_timeout=1, wait_timeout=3600" +
	"/*M!100100 , max_statement_time=0 */ /*!50708 , max_execution_time=0 */"

// Result is the server's answer to one statement. A NULL cell is nil.
type Result struct {
	Columns      []string
	Rows         [][][]byte
	AffectedRows uint64
	Warnings     bool
	Server       string // set by ReadIfWritable
}

// Conn is one connection under hotrow's account.
type Conn struct {
	// Server is the value of ServerIdentitySQL.
	Server  string
	MariaDB bool
	// GTID is that of the last Commit, on MariaDB.
	GTID string

	client        *client.Conn
	socket        net.Conn
	primary       *Primary // nil unless a Pool lends it
	stopFollowing func() bool
	generation    int // of the target
	loginGrants   string
	zone          string
	broken        bool
	retired       bool
}

// Dial opens a socket to the server.
func Dial(ctx context.Context, address string) (net.Conn, error) {
	dialer := net.Dialer{Timeout: dialTimeout}
	conn, err := dialer.DialContext(ctx, mysql.GetNetProto(address), address)
	if err != nil {
		return nil, err
	}
	return socket.Quick(conn), nil
}

func (c *Conn) configure() error {
	results, err := c.Run(sessionSQL, "SELECT "+ServerIdentitySQL+", @@binlog_format", GrantsSQL)
	if err != nil {
		return err
	}
	row := results[1].Rows[0]
	c.Server = string(row[0])
	_, c.loginGrants = grantLines(results[2])
	// READ COMMITTED takes no gap lock for a missing row, but statement logging forbids it.
	level := "READ COMMITTED"
	if string(row[1]) == "STATEMENT" {
		level = "REPEATABLE READ"
		_, _ = c.Run("SET innodb_snapshot_isolation=0") // only some servers have it
	}
	_, err = c.Run("SET SESSION TRANSACTION ISOLATION LEVEL " + level)
	return err
}

// Run sends statements in one round trip. The server stops at the first that fails,
// so the number of results says which one that was.
func (c *Conn) Run(statements ...string) ([]Result, error) {
	results := make([]Result, 0, len(statements))
	var failed error
	collect := func(r *mysql.Result, err error) {
		if err == nil {
			var result Result
			if result, err = convert(r); err == nil {
				results = append(results, result)
			}
		}
		failed = errors.Join(failed, err)
	}
	err := c.client.SetDeadline(time.Now().Add(queryTimeout))
	if err == nil {
		prompted := make(chan struct{})
		timer := time.AfterFunc(promptAfter, func() { c.prompt(prompted) })
		if _, err = c.client.ExecuteMultiple(strings.Join(statements, ";"), collect); !timer.Stop() {
			<-prompted
			c.broken = c.broken || err != nil || failed != nil && !isStatementError(failed) || !c.skipPromptsReply()
		}
	}
	if err = errors.Join(err, failed); err != nil && ErrorCode(err) == 0 {
		c.broken = true
	}
	return results, err
}

// prompt sends a command that the server refuses. After a KILL QUERY between two statements,
// the server has promised another result and sends none; the refusal then ends the wait.
func (c *Conn) prompt(sent chan<- struct{}) {
	_, _ = c.client.Write(wire.AppendPacket(nil, 0, []byte{mysql.COM_SLEEP}))
	close(sent)
}

func isStatementError(err error) bool {
	return ErrorCode(err) != 0 && ErrorCode(err) != mysql.ER_UNKNOWN_COM_ERROR
}

func (c *Conn) skipPromptsReply() bool {
	c.client.Sequence = 1
	_, err := c.client.ReadPacket()
	return err == nil
}

func convert(r *mysql.Result) (Result, error) {
	result := Result{AffectedRows: r.AffectedRows, Warnings: r.Warnings > 0}
	if r.Resultset == nil {
		return result, nil
	}
	for _, field := range r.Fields {
		result.Columns = append(result.Columns, string(field.Name))
	}
	for _, data := range r.RowDatas {
		row, err := wire.TextRow(data)
		if err != nil {
			return result, err
		}
		result.Rows = append(result.Rows, row)
	}
	return result, nil
}

// UseZone sets the session's time_zone. The empty zone stands for any.
func (c *Conn) UseZone(zone string) error {
	if zone == "" || zone == c.zone {
		return nil
	}
	_, err := c.Run("SET time_zone=" + sqltext.Text(zone))
	if err == nil {
		c.zone = zone
	}
	return err
}

// Rollback ends any open transaction. If that fails, closing the connection does it.
func (c *Conn) Rollback() {
	if !c.broken {
		_, err := c.Run("ROLLBACK")
		c.broken = err != nil
	}
}

// Discard keeps the connection from being used again.
func (c *Conn) Discard() { c.broken = true }

// Retire lets the connection finish its work, and then has the pool start afresh.
func (c *Conn) Retire() { c.retired = true }

// InTransaction reports whether a transaction is open.
func (c *Conn) InTransaction() bool { return c.client.IsInTransaction() }

// Broken reports whether the connection is lost or discarded.
func (c *Conn) Broken() bool { return c.broken }

func (c *Conn) close() {
	if c.primary != nil {
		c.stopFollowing()
	}
	_ = c.client.SetDeadline(time.Now().Add(time.Second))
	if c.client.Quit() != nil {
		_ = c.client.Close()
	}
}

// ErrorCode returns the number of an error that the server sent, or 0 for any other.
func ErrorCode(err error) uint16 {
	var sent *mysql.MyError
	if errors.As(err, &sent) {
		return sent.Code
	}
	return 0
}
