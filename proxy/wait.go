package proxy

import (
	"cmp"
	"time"

	"github.com/hotrow/hotrow/internal/session"
)

// defaultLockWait is the server's default innodb_lock_wait_timeout.
const defaultLockWait = 50 * time.Second

// Wait is part of session.Conn.
func (c *connection) Wait(ready <-chan struct{}) error {
	if !c.Settings.Current && !c.Statement.ReadsLastStatement() {
		if err := c.ReadSettings(); err != nil {
			return err
		}
	}
	_, err := waitFor(c, ready, 0)
	return err
}

// waitFor waits for something of hotrow's as the server would for a lock. All waits of a statement share one deadline.
func waitFor[T any](c *connection, ready <-chan T, grace time.Duration) (none T, err error) {
	st := c.inHand
	select {
	case <-c.interrupted:
		if st.waited { // otherwise it was meant for an earlier statement
			return none, session.ErrInterrupted
		}
	default:
	}
	if st.waited = true; st.Started.IsZero() {
		st.Started = time.Now()
	}
	if c.timer == nil {
		c.timer = time.NewTimer(time.Hour)
	}
	defer c.timer.Stop()
	for deadline := st.Started.Add(cmp.Or(c.Settings.LockWait, defaultLockWait) + grace); err == nil; {
		c.timer.Reset(min(time.Until(deadline), c.pingInterval()))
		select {
		case result := <-ready:
			return result, nil
		case <-c.gone:
			err = errGone
		case <-c.interrupted:
			err = session.ErrInterrupted
		case now := <-c.timer.C:
			if err = c.keepAlive(now); err == nil && !now.Before(deadline) {
				err = session.ErrLockTimeout
			}
		}
	}
	return none, err
}
