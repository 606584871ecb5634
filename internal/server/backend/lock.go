package backend

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hotrow/hotrow/internal/base/timing"
)

const (
	// Waits are short, except where Lock is told to wait.
	shortWaits = "innodb_lock_wait_timeout=1, lock_wait_timeout=1"
	longWaits  = "innodb_lock_wait_timeout=31536000, lock_wait_timeout=31536000"
	longWait   = 31536000 * time.Second
)

// Lock runs locking reads and then other statements in one round trip, in a transaction that it begins if need be.
//
// With no context it skips locked rows. With one, it keeps its place in InnoDB's queue until
// that ends, which costs the connection. Attempts that time out would each start at the back.
func (c *Conn) Lock(wanted context.Context, locks []string, then ...string) ([]Result, error) {
	run := c.Begin
	if c.inTransaction {
		run = c.Run
	}
	if wanted == nil {
		skipping := make([]string, len(locks), len(locks)+len(then))
		for i, sql := range locks {
			skipping[i] = sql + " SKIP LOCKED"
		}
		return run(append(skipping, then...)...)
	}
	stop := context.AfterFunc(wanted, c.kill)
	c.timeout = longWait
	results, err := run(slices.Concat([]string{"SET " + longWaits}, locks, []string{"SET " + shortWaits}, then)...)
	c.timeout = queryTimeout
	if !stop() {
		c.Discard()
		return nil, wanted.Err()
	}
	if err != nil {
		return nil, err
	}
	return slices.Delete(results[1:], len(locks), len(locks)+1), nil
}

// kill ends the connection from another goroutine. InnoDB does not notice a closed socket while it waits for a lock.
func (c *Conn) kill() {
	_ = c.socket.Close()
	other, err := c.site.connect(c.site.target.Load())
	if err != nil {
		return
	}
	defer other.close()
	other.killThreadOf(c)
}

// killThreadOf frees the locks of a thread that will never hear of its connection's end. After a restart, its id is another's.
func (c *Conn) killThreadOf(closed *Conn) {
	c.timeout = timing.Stall
	shown, _ := c.Query("SHOW GLOBAL STATUS LIKE 'Uptime'")
	uptime, err := time.ParseDuration(shown.Cell(1) + "s")
	if err == nil && c.Server == closed.Server && uptime+time.Second > time.Since(closed.openedAt) {
		_, _ = c.Run(fmt.Sprint("KILL ", closed.client.GetConnectionID())) // otherwise its wait_timeout ends it
	}
}
