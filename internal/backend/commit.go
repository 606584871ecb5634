package backend

import (
	"errors"
	"fmt"

	"github.com/go-mysql-org/go-mysql/mysql"
)

// ErrCommitUnknown means that the transaction may or may not have committed.
var ErrCommitUnknown = errors.New("the outcome of COMMIT is unknown")

const certificationFailed = 3101 // Group Replication rolled the transaction back

// Commit runs the last statements of a transaction and commits it, in one round trip.
// After any error but ErrCommitUnknown, the transaction is rolled back.
func (c *Conn) Commit(statements ...string) error {
	results, err := c.Run(append(statements[:len(statements):len(statements)], "COMMIT")...)
	if err == nil {
		return nil
	}
	code := ErrorCode(err)
	refused := code == mysql.ER_LOCK_DEADLOCK || code == mysql.ER_OPTION_PREVENTS_STATEMENT || code == certificationFailed ||
		code == mysql.ER_LOCK_WAIT_TIMEOUT // for a backup's lock, which COMMIT needs before it starts
	if refused || code != 0 && len(results) < len(statements) {
		c.Rollback()
		return err
	}
	c.Discard()
	return fmt.Errorf("%w: %w", ErrCommitUnknown, err)
}
