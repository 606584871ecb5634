package proxy

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/internal/backend"
	"github.com/hotrow/hotrow/internal/schema"
	"github.com/hotrow/hotrow/internal/sqltext"
)

// defaultLockWait is the server's default innodb_lock_wait_timeout.
const defaultLockWait = 50 * time.Second

// waitForLock waits for something of hotrow's as the server would for a lock.
func (s *session) waitForLock(ready <-chan struct{}) error {
	st := &s.statement
	if s.giveUpAt.IsZero() {
		select {
		case <-s.interrupted: // meant for an earlier statement
		default:
		}
		if !readsLastStatement(st) {
			if err := s.readSettings(); err != nil {
				return err
			}
		}
		s.giveUpAt = time.Now().Add(cmp.Or(s.settings.lockWait, defaultLockWait))
	}
	for time.Now().Before(s.giveUpAt) {
		select {
		case <-ready:
			return nil
		case <-s.gone:
			return errGone
		case <-s.interrupted:
			return errInterrupted
		case now := <-time.After(min(time.Until(s.giveUpAt), s.settings.pingInterval())):
			if err := s.keepAlive(now); err != nil {
				return err
			}
		}
	}
	return errLockTimeout
}

// readOnlyErrors are the refusals under read_only, and under innodb_read_only on each kind of server.
var readOnlyErrors = []uint16{mysql.ER_OPTION_PREVENTS_STATEMENT, mysql.ER_CANT_LOCK, mysql.ER_OPEN_AS_READONLY, 1836, 1874}

// readOnlyError asks a read-only server how it refuses this client's write or lock of a table. Some accounts it does not refuse.
func (s *session) readOnlyError(st *statement, table *schema.Table) error {
	reach, err := s.reachOf(st)
	if err != nil {
		return err
	}
	column := table.Columns[0].Quoted
	if r := st.rules.find([]byte(table.Schema), []byte(table.Name), false); r != nil {
		column = sqltext.Name(r.Rule.Columns[0])
	}
	switch {
	case reach.Events != 0 || st.Verb == sqltext.Define || reach.To(table.Schema, table.Name).Writes:
		_, err = s.query("UPDATE " + table.Quoted + " SET " + column + "=" + column + " LIMIT 0")
	case reach.Locks && reach.Mentions("UPDATE"):
		_, err = s.query("SELECT 1 FROM " + table.Quoted + " LIMIT 0 FOR UPDATE")
	}
	if errors.As(err, new(*mysql.MyError)) && !slices.Contains(readOnlyErrors, backend.ErrorCode(err)) {
		return unlessRefused(err)
	}
	return err
}
