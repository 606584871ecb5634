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

const certificationFailed = 3101 // Group Replication rolled the transaction back

// Commit runs the last statements of a transaction and commits it, in one round trip.
// After any error but ErrCommitUnknown, the transaction is rolled back.
func (c *Conn) Commit(statements ...string) error {
	all := slices.Concat(statements, []string{"COMMIT"})
	if c.MariaDB {
		all = append(all, "SELECT @@last_gtid")
	}
	results, err := c.Run(all...)
	if c.MariaDB && err == nil {
		c.GTID = string(results[len(all)-1].Rows[0][0])
	} else if c.GTID = ""; err == nil {
		c.GTID = results[len(all)-1].GTID
	}
	if err == nil || len(results) > len(statements) {
		return nil
	}
	code := ErrorCode(err)
	if RefusesCommit(code) || code != 0 && len(results) < len(statements) {
		c.Rollback()
		return err
	}
	c.Discard()
	return fmt.Errorf("%w: %w", ErrCommitUnknown, err)
}

// RefusesCommit reports whether an error from COMMIT means that nothing was committed.
func RefusesCommit(code uint16) bool {
	return code == mysql.ER_LOCK_DEADLOCK || code == mysql.ER_OPTION_PREVENTS_STATEMENT || code == certificationFailed ||
		code == mysql.ER_LOCK_WAIT_TIMEOUT // for a backup's lock, which COMMIT needs before it starts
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
