package backend

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"
)

// ErrCommitUnknown means that the transaction may or may not have committed.
var ErrCommitUnknown = errors.New("the outcome of COMMIT is unknown")

// Begin opens a transaction and runs its first statements, in one round trip. Commit or Rollback must follow.
func (c *Conn) Begin(statements ...string) ([]Result, error) {
	if err := c.useAutocommit(false); err != nil {
		return nil, err
	}
	c.inTransaction = true
	results, err := c.Run(append([]string{"BEGIN"}, statements...)...)
	return results[min(1, len(results)):], err
}

// InTransaction reports whether Begin has had no Commit or Rollback.
func (c *Conn) InTransaction() bool { return c.inTransaction }

// Rollback ends any open transaction. If that fails, closing the connection does it.
func (c *Conn) Rollback() {
	if c.inTransaction {
		c.inTransaction = false
		c.broken = c.set("ROLLBACK") != nil
	}
}

// Commit runs the last statements of a transaction, and commits it once each has succeeded.
// After any error but ErrCommitUnknown, the transaction is rolled back.
func (c *Conn) Commit(statements ...string) error {
	c.GTID = ""
	if len(statements) > 0 {
		if _, err := c.Run(statements...); err != nil {
			c.Rollback()
			return err
		}
	}
	commands := []string{"COMMIT"}
	if c.MariaDB {
		commands = append(commands, "SELECT @@last_gtid")
	}
	c.inTransaction = false
	results, err := c.exchange(commands...)
	switch {
	case len(results) == 0:
	case results[0].Refusal == nil:
		c.GTID = results[0].GTID
		if len(results) > 1 && results[1].Refusal == nil {
			c.GTID = results[1].Cell(0)
		}
		return nil
	case RefusesCommit(results[0].Refusal):
		c.broken = c.set("ROLLBACK") != nil
		return results[0].Refusal
	default:
		err = results[0].Refusal
	}
	c.Discard()
	return fmt.Errorf("%w: %w", ErrCommitUnknown, err)
}

// IsAbort reports whether an error says that the whole transaction was rolled back, for a deadlock or by a cluster.
func IsAbort(err error) bool {
	const certificationFailed, engineDeadlock = 3101, "149"
	var sent *mysql.MyError
	if !errors.As(err, &sent) {
		return false
	}
	// Galera gives 1180 with other numbers when it loses the cluster, which may have the transaction.
	return sent.Code == mysql.ER_LOCK_DEADLOCK || sent.Code == certificationFailed ||
		sent.Code == mysql.ER_ERROR_DURING_COMMIT && slices.Contains(strings.Fields(sent.Message), engineDeadlock)
}

// RefusesCommit reports whether an error from COMMIT means that nothing was committed.
func RefusesCommit(err error) bool {
	// The timeout is for a backup's lock, which COMMIT needs before it starts. A Galera node that is not ready knows no command.
	early := []uint16{mysql.ER_OPTION_PREVENTS_STATEMENT, mysql.ER_LOCK_WAIT_TIMEOUT, mysql.ER_UNKNOWN_COM_ERROR}
	return IsAbort(err) || slices.Contains(early, ErrorCode(err))
}

// LaterGTID returns the later of two of MariaDB's GTIDs from one domain. Either may be empty.
func LaterGTID(a, b string) string {
	if GTIDSequence(a) > GTIDSequence(b) {
		return a
	}
	return b
}

// GTIDSequence returns the number at the end of one of MariaDB's GTIDs.
func GTIDSequence(gtid string) uint64 {
	n, _ := strconv.ParseUint(gtid[strings.LastIndexByte(gtid, '-')+1:], 10, 64)
	return n
}
