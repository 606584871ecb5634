package bucket

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/internal/base/timing"
	"github.com/hotrow/hotrow/internal/server/backend"
	"github.com/hotrow/hotrow/internal/server/schema"
	"github.com/hotrow/hotrow/rewrite"
)

// ownerWait lets other instances finish their bucket writes and retire their claims themselves.
const ownerWait = 3 * pollEvery

// claimsOn returns the claims that a key text picks.
func (t tableView) claimsOn(where string, run runner) ([]claim, error) {
	if where == "" {
		return t.claims, nil
	}
	if l := t.layout; !isCanonicalWhere(l.table, where) {
		key, err := run.row("SELECT " + list(l.key, ",", baseOf) + " FROM " + l.table.Quoted + " b WHERE " + where)
		if key == nil {
			return nil, err
		}
		// A key that differs only in case has been changed under its claim, which gathered it.
		where, _ = rewrite.KeyWhere(l.table, key)
	}
	return filter(t.claims, func(c claim) bool { return c.where == where || c.where == "" }), nil
}

// stopWrites stops this instance's bucket writes under some claims. Each that came after the gather would miss.
// The claims are not retired until the caller is done, or soon after.
func (t *bucketTable) stopWrites(claims []claim) (done func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	own := filter(t.splits, func(s *split) bool { return s.isIn(claims) })
	for _, s := range own {
		s.gathered()
		s.gatherers.Add(1)
	}
	t.awaitQuiet(func() bool { return !slices.ContainsFunc(own, func(s *split) bool { return s.inFlight > 0 }) })
	return func() {
		for _, s := range own {
			s.gatherers.Add(-1)
		}
	}
}

// revoke keeps claims from ever being opened or refilled. It waits for no base row.
func (t *bucketTable) revoke(claims []claim) error {
	var statements []string
	for _, c := range claims {
		if !c.revoked {
			statements = append(statements, t.registry.revokeSQL(c.id))
		}
	}
	if len(statements) == 0 {
		return nil
	}
	return writeTo(t.pool, statements...)
}

func writeTo(pool *backend.Pool, statements ...string) error {
	return pool.Do(func(conn *backend.Conn) error {
		_, err := conn.RunIfWritable(statements...)
		return err
	})
}

// unsplit makes base rows exact on hotrow's own connections, for as long as the view is borrowed.
// It cannot succeed for a client that has them locked.
func (t tableView) unsplit(where string) error {
	claims, err := t.claimsOn(where, t.pool.Run)
	if len(claims) == 0 {
		return err
	}
	t.stopWrites(claims)()
	if err := t.revoke(claims); err != nil {
		return err
	}
	// A client that has gathered a row and then locked its table keeps the claim from being retired.
	if open, err := t.layout.hasSlot(t.pool.Run, claimColumn+" IN ("+listIDs(claims)+") AND "+openColumn); !open {
		return err
	}
	stands := func(c claim) bool { return c.isIn(t.views.peek().claims) }
	await(ownerWait, func() bool { return !slices.ContainsFunc(claims, stands) })
	for _, c := range claims {
		if err == nil && stands(c) {
			err = retrying(func() error { return t.retire(t.layout, c) })
		}
	}
	return err
}

// gather makes base rows exact within the transaction of the connection behind run, until that ends.
// own is one of hotrow's connections. A caller that has one must not borrow another, or the pool could run dry.
func (t tableView) gather(where string, run, own runner) error {
	rows, known := t.rowsSince(where, time.Now())
	if !known {
		return errUnknown
	}
	if claims, err := t.claimsOn(where, own); err == nil { // this only saves deadlocks
		defer t.stopWrites(claims)()
	}
	for _, row := range rows {
		if err := t.layout.closeBuckets(run, row, func(claimID) bool { return true }); err != nil {
			return err
		}
	}
	return nil
}

// Settle folds all of a table's buckets, whoever made them, and returns how many rows were split.
// Instances that are running may split rows again.
func Settle(pool *backend.Pool, table *schema.Table) (int, error) {
	var layout *tableLayout
	var claims []claim
	err := pool.Do(func(conn *backend.Conn) (err error) {
		layout, err = loadLayout(conn, table, nil)
		if layout != nil {
			claims, err = layout.allClaims(conn)
		}
		return err
	})
	if err != nil && !errors.Is(err, errOtherKey) {
		return 0, err
	}
	rows := map[string]bool{}
	for _, c := range claims {
		retire := func(conn *backend.Conn) error { return layout.retire(conn, c) }
		if err := retrying(func() error { return pool.Do(retire) }, mysql.ER_LOCK_WAIT_TIMEOUT); err != nil {
			return len(rows), fmt.Errorf("folding the buckets of %s: %w", table.Quoted, err)
		}
		rows[c.where] = true
	}
	return len(rows), nil
}

// allClaims includes those that only the side table shows, as after a restore without the registry.
func (l *tableLayout) allClaims(conn *backend.Conn) ([]claim, error) {
	claims, _, err := l.readRegistry(conn)
	if backend.ErrorCode(err) == mysql.ER_NO_SUCH_TABLE {
		_, err = conn.Run(l.createRegistrySQL()...)
	}
	if err != nil {
		return nil, err
	}
	results, err := conn.Run("SELECT " + l.slotKey() + " FROM " + l.side + " WHERE " + slotColumn + "=0")
	if err != nil {
		return nil, err
	}
	for _, row := range results[0].Rows {
		where, _ := rewrite.KeyWhere(l.table, row[:len(l.key)])
		if c := (claim{id: claimID(integer(row[len(l.key)])), where: where}); !c.isIn(claims) {
			claims = append(claims, c)
		}
	}
	return claims, nil
}

// retrying repeats work that ends in a deadlock, or in one of the given errors.
func retrying(work func() error, codes ...uint16) (err error) {
	await(timing.LongestBackoff, func() bool {
		err = work()
		return backend.ErrorCode(err) != mysql.ER_LOCK_DEADLOCK && !slices.Contains(codes, backend.ErrorCode(err))
	})
	return err
}
