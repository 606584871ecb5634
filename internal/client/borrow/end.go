package borrow

import (
	"errors"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/internal/base/timing"
	"github.com/hotrow/hotrow/internal/client/session"
	"github.com/hotrow/hotrow/internal/net/wire"
	"github.com/hotrow/hotrow/internal/server/backend"
)

// commitSQL means the same under any completion_type.
const commitSQL = "COMMIT AND NO CHAIN NO RELEASE"

// Result is what has become of a shared transaction.
type Result string

// The results.
const (
	Committed  Result = "committed"
	RolledBack Result = "rolled_back"
	Unknown    Result = "unknown"
)

// Commit has committed nothing if it returns ErrSpoiled, with any error of the server's. Any other
// error is session.ErrOutcomeUnknown. A KILL through hotrow comes before it or after it.
func (c *Conn) Commit() error {
	held := c.lender.Shield.Hold(timing.Stall)
	if !held {
		return ErrSpoiled
	}
	defer c.lender.Shield.Release()
	hit := c.lender.Shield.Hit.Swap(false)
	if hit { // COMMIT must not be what finds the connection dead, since its outcome would then be unknown
		ping := c.command(mysql.COM_PING, "")
		if err := c.Flush(); err != nil || !ping.InTransaction() {
			return errors.Join(ErrSpoiled, err)
		}
	}
	c.Result = Unknown
	reply, err := c.query(commitSQL)
	switch {
	case backend.RefusesCommit(err), backend.ErrorCode(err) == mysql.ER_QUERY_INTERRUPTED:
		c.Result = RolledBack
		return errors.Join(ErrSpoiled, err)
	case err != nil:
		return session.Unknown(err)
	}
	c.Result = Committed
	if !c.lender.MariaDB {
		c.GTID = reply.GTID()
	} else if last, err := c.mustRun(Select("@@last_gtid")); err == nil { // it has committed, whatever becomes of this
		c.GTID = last.Cell(0)
	}
	return nil
}

// End rolls back after a failure. It returns session.ErrOutcomeUnknown if the connection must end instead.
func (c *Conn) End(failure error) error {
	if errors.Is(failure, ErrSpoiled) || backend.ErrorCode(failure) != 0 {
		_, failure = c.mustRun(session.RollbackSQL)
	}
	if failure != nil {
		return session.Unknown(failure)
	}
	return nil
}

// Return gives the connection back, once the transaction has surely ended: turning autocommit on would commit it.
func (c *Conn) Return() error {
	c.commands, c.replies = nil, nil
	for _, id := range c.prepared {
		if id != 0 {
			c.commands = append(c.commands, wire.AppendClose(nil, id))
		}
	}
	own, closes := &c.lender.Settings, c.commands != nil
	settings := timeouts(own.LockWait, own.TableLockWait, own.IdleTimeout)
	if c.autocommitOff {
		settings = "autocommit=1, " + settings
	}
	return session.Retry(func() error {
		if c.limited {
			c.Query("SET " + settings)
		} else if closes { // which have no reply. Unlike a statement, this leaves the warnings.
			c.command(mysql.COM_PING, "")
		}
		if c.multiStatements != c.lender.MultiStatements {
			c.setMultiStatements(c.lender.MultiStatements)
		}
		return c.Flush()
	})
}

// query runs a statement at once. Unlike the lender's Query, it keeps the shared transaction from the lender.
func (c *Conn) query(sql string) (*wire.Transcript, error) {
	replies, err := c.lender.Pipeline(wire.AppendCommand(nil, mysql.COM_QUERY, sql, c.lender.Capabilities))
	if err != nil {
		return nil, err
	}
	if refusal := replies[0].Err(); refusal != nil {
		return nil, refusal
	}
	return replies[0], nil
}

func (c *Conn) mustRun(sql string) (reply *wire.Transcript, err error) {
	err = session.Retry(func() error {
		reply, err = c.query(sql)
		return err
	})
	return reply, err
}
