package behind

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/internal/base/metrics"
	"github.com/hotrow/hotrow/internal/server/backend"
)

var (
	errRowGone   = errors.New("the row no longer exists")
	errRowLocked = errors.New("another transaction has a row locked")
)

// isTrouble reports whether the server as a whole is in the way.
func isTrouble(err error) bool { return err != nil && !errors.Is(err, errRowLocked) }

// refusals are errors that no retry would end. With one that isRefusal does not know, the changes stay pending.
var refusals = []uint16{
	mysql.ER_BAD_DB_ERROR, mysql.ER_NO_SUCH_TABLE, mysql.ER_BAD_FIELD_ERROR, mysql.ER_BAD_NULL_ERROR, mysql.ER_DUP_ENTRY,
	mysql.ER_WARN_DATA_OUT_OF_RANGE, mysql.ER_DATA_OUT_OF_RANGE, mysql.WARN_DATA_TRUNCATED, mysql.ER_DATA_TOO_LONG,
	mysql.ER_TRUNCATED_WRONG_VALUE, mysql.ER_TRUNCATED_WRONG_VALUE_FOR_FIELD, mysql.ER_SIGNAL_EXCEPTION,
	mysql.ER_ROW_IS_REFERENCED_2, mysql.ER_NO_REFERENCED_ROW_2, mysql.ER_NON_UPDATABLE_TABLE, mysql.ER_NO_PARTITION_FOR_GIVEN_VALUE,
	1906, 3105, // a generated column, on MariaDB and on MySQL
	3819, 4025, // a CHECK constraint, on MySQL and on MariaDB
}

// isRefusal also knows a refusal by its SQLSTATE, since a trigger can signal any error number.
func isRefusal(sent *mysql.MyError) bool {
	const cardinality, data, constraint, signal = "21", "22", "23", "45"
	class := sent.State[:min(len(sent.State), 2)]
	return slices.Contains(refusals, sent.Code) || slices.Contains([]string{cardinality, data, constraint, signal}, class)
}

// flush is one transaction: lock the rows, read their positions, add what lies beyond, store the new
// positions, commit. It assumes nothing about earlier attempts, so it is always safe to run again:
// one whose COMMIT is still under way holds the row's lock, and has moved the position by the time
// that the lock is had.
type flush struct {
	table   *table
	conn    *backend.Conn
	waits   bool // for the lock of its only row; otherwise it skips locked rows
	parts   []*part
	takenAt time.Time
	gtid    string
}

// part is one row's share of a flush.
type part struct {
	row     *pendingRow
	blocked bool
	refusal error
	taken   layer // all that it is to write; empty if that is nothing
}

// flush tries to flush busy rows.
func (t *table) flush(rows []*pendingRow, waits bool) error {
	slices.SortFunc(rows, func(a, b *pendingRow) int { return strings.Compare(a.identity, b.identity) })
	attempt := func(conn *backend.Conn) *flush {
		return &flush{table: t, conn: conn, waits: waits, parts: each(rows, func(r *pendingRow) *part { return &part{row: r} })}
	}
	f, started := attempt(nil), time.Now() // in case no connection is to be had
	err := t.pool.Do(func(conn *backend.Conn) error {
		f = attempt(conn)
		err := f.run()
		f.gtid = conn.GTID
		return err
	})
	if backend.ErrorCode(err) == mysql.ER_LOCK_WAIT_TIMEOUT && slices.ContainsFunc(f.parts, func(p *part) bool { return p.blocked }) {
		err = errRowLocked
	}
	f.count(err, time.Since(started))
	f.settle(err, time.Since(started))
	return err
}

func (f *flush) run() error {
	if err := f.conn.UseZone(effectZone); err != nil {
		return err
	}
	if err := f.lock(); err != nil {
		return err
	}
	stored, err := f.readPositions()
	if err != nil {
		return err
	}
	f.take(stored)
	if err := f.write(); err != nil {
		return err
	}
	if err := f.setAside(); err != nil {
		return err
	}
	if stored == nil { // the schema is gone
		return f.conn.Commit()
	}
	return f.conn.Commit(f.positionsSQL()...)
}

func (f *flush) lock() error {
	var wanted context.Context
	if f.waits {
		wanted = f.table.store.alive
	}
	find := "SELECT 1 FROM " + f.table.quoted
	// The table's own lock comes first, or each row's statement would wait for it in turn.
	results, err := f.conn.Begin(backend.ReadOnlySQL, find+" LIMIT 0 FOR UPDATE")
	if len(results) > 0 && f.conn.CheckWritable(results[0]) != nil {
		return backend.ErrReadOnly
	}
	if err == nil {
		results, err = f.conn.Lock(wanted, each(f.parts, func(p *part) string { return find + " WHERE " + p.row.identity + " FOR UPDATE" }))
	}
	for i, p := range f.parts {
		switch {
		case slices.Contains(refusals, backend.ErrorCode(err)): // the table or its key is gone
			p.refusal = err
		case err != nil:
			p.blocked = f.waits
			return err
		case len(results[i].Rows) == 0:
			found, err := f.conn.Run(find + " WHERE " + p.row.identity)
			if err != nil {
				return err
			}
			p.blocked = len(found[0].Rows) > 0
			if !p.blocked {
				p.refusal = errRowGone
			}
		}
	}
	return nil
}

// take gives each locked row's part the changes beyond its stored position.
func (f *flush) take(stored map[rowID]uint64) {
	t := f.table
	f.takenAt = time.Now()
	t.store.mu.Lock()
	defer t.store.mu.Unlock()
	for _, p := range f.parts {
		r := p.row
		if p.blocked {
			continue
		}
		if stored[r.id] < r.position && r.position > t.positions.sweeping && p.refusal == nil {
			t.store.lostFlushes.WithLabelValues(t.label).Inc()
			t.log.Error("the server has lost flushes that it had committed, as in a failover or a restore; counts are too low",
				"row", r.identity, "stored_position", stored[r.id], "committed_position", r.position)
		}
		r.position = stored[r.id]
		t.confirm(r, r.position)
		for _, l := range r.unflushed() {
			p.taken.absorb(&l)
		}
		r.sealed, r.magnitude = p.taken.last, 0
	}
}

func (f *flush) write() error {
	writing := slices.DeleteFunc(slices.Clone(f.parts), func(p *part) bool { return p.taken.last == 0 || p.refusal != nil })
	results, err := f.conn.RunEach(each(writing, f.updateSQL)...)
	for i, result := range results {
		switch refusal := result.Refusal; {
		case refusal == nil:
		case isRefusal(refusal): // only that statement is undone
			writing[i].refusal = refusal
		default:
			writing[i].blocked = refusal.Code == mysql.ER_LOCK_WAIT_TIMEOUT
			return refusal
		}
	}
	return err
}

// updateSQL adds, so that other writers lose nothing, and never inserts.
func (f *flush) updateSQL(p *part) string {
	return "UPDATE " + f.table.quoted + " SET " + strings.Join(each(p.taken.effects, effect.assignment), ",") + " WHERE " + p.row.identity
}

func (f *flush) count(err error, took time.Duration) {
	statements := 0
	for _, p := range f.parts {
		statements += p.taken.statements
	}
	switch {
	case errors.Is(err, backend.ErrCommitUnknown):
		f.table.metrics.Flushed(metrics.FlushUnknown, statements, took)
	case err != nil:
		f.table.metrics.Flushed(metrics.FlushFailed, statements, took)
	case statements > 0:
		f.table.metrics.Flushed(metrics.FlushCommitted, statements, took)
	}
}

func (f *flush) settle(err error, took time.Duration) {
	t, obstacle := f.table, err
	t.store.mu.Lock()
	defer t.store.mu.Unlock()
	t.store.gtid = backend.LaterGTID(t.store.gtid, f.gtid)
	if !f.waits {
		t.flushTime += (took - t.flushTime) / flushTimeWeight
	}
	for _, p := range f.parts {
		r := p.row
		if p.taken.last != 0 && err == nil {
			r.position, r.since = p.taken.last, f.takenAt
			r.solo = false
			t.confirm(r, r.position)
			t.positions.last = max(t.positions.last, r.position)
		}
		if p.blocked {
			obstacle = cmp.Or(obstacle, errRowLocked)
			r.solo = r.solo || p.taken.last != 0
		}
		switch {
		case f.waits && err != nil:
			t.after(retryAfter, func() { t.putBack(r) })
		case p.blocked:
			t.waitAlone(r)
		default:
			t.putBack(r)
		}
	}
	switch {
	case isTrouble(obstacle) && !isTrouble(t.obstacle):
		t.log.Error("cannot flush; acknowledged changes are kept and tried again", "error", obstacle)
	case isTrouble(t.obstacle) && !isTrouble(obstacle):
		t.log.Info("flushing again")
	}
	close(t.progress)
	t.obstacle, t.progress = obstacle, make(chan struct{})
}

// each converts every item.
func each[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}
