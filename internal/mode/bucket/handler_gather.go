package bucket

import (
	"errors"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/internal/base/safely"
	"github.com/hotrow/hotrow/internal/client/session"
	"github.com/hotrow/hotrow/internal/server/backend"
	"github.com/hotrow/hotrow/internal/server/schema"
	"github.com/hotrow/hotrow/rewrite"
)

const errReadOnlyTransaction = 1792

var (
	errSplitSnapshot = session.Retryable("hotrow cannot run this statement on a snapshot with rows split into buckets")
	errReadBack      = session.Retryable("The row was split into buckets, and may have changed since this transaction read it")
	errStaleLayout   = errors.New("the table's columns have changed")
)

// need is what a statement asks of the base table.
type need struct {
	where   string // empty for any row
	reads   bool   // it may read from the transaction's snapshot
	plain   bool   // it reads nothing else
	commits bool   // it may give up the transaction's locks before it is done
}

// needsAll is the need of a statement that may do anything.
var needsAll = need{reads: true, commits: true}

// bucketError tells a client why hotrow's own work on its behalf failed.
func bucketError(err error) error {
	switch {
	case err == nil:
		return nil
	case backend.ErrorCode(err) == mysql.ER_LOCK_WAIT_TIMEOUT:
		return session.ErrLockTimeout
	case errors.Is(err, errUnknown):
		return mysql.NewError(mysql.ER_UNKNOWN_ERROR, "hotrow "+err.Error())
	default: // the cause may name hotrow's account
		return mysql.NewError(mysql.ER_UNKNOWN_ERROR, "hotrow cannot fold the table's buckets; its log has the cause")
	}
}

// gather makes the base rows that a statement needs exact, until the statement has ended.
func (h *handler) gather(t reachedTable, n need) error {
	if t.unknown != nil {
		return bucketError(t.unknown)
	}
	hasSnapshot := !h.Transaction.SnapshotAt.IsZero()
	mustShow := n.reads && hasSnapshot
	// A transaction sees the latest version of a row that it has written, and so may after a gather.
	n.plain = n.plain && len(h.written) == 0 && len(h.inBuckets(t, n.where)) == 0
	h.noteWritten(t, n.where)
	if !t.isSplit(n.where) && !mustShow {
		return nil
	}
	// hotrow's own connection would wait for the client's locks, unseen by InnoDB.
	if h.Transaction.Locks || hasSnapshot {
		has, err := h.accessTo(t)
		if has == granted {
			err = h.gatherInTransaction(t, n, mustShow)
		}
		mayNotLock := session.IsDenied(err) || backend.ErrorCode(err) == errReadOnlyTransaction
		if err != nil && !mayNotLock || has == granted && err == nil || has == shadowed && !n.commits {
			return err
		}
	}
	var err error
	folded := make(chan struct{})
	go func() {
		defer close(folded)
		err = safely.Call(func() error { return t.unsplit(n.where) })
	}()
	if err := h.Wait(folded); err != nil {
		return err
	}
	if errors.Is(err, backend.ErrReadOnly) {
		if err := h.ReadOnlyError(t.layout.table, append(t.counterNames(), t.layout.table.Columns[0].Name)[0]); err != nil {
			return err
		}
	}
	if err != nil {
		t.log.Warn("cannot fold buckets for a statement", "error", err)
	} else if mustShow {
		return h.restartForSnapshot(t)
	}
	return bucketError(err)
}

func (h *handler) gatherInTransaction(t reachedTable, n need, mustShow bool) error {
	h.Transaction.Touched, h.Transaction.Locks = true, true
	if mustShow && n.plain { // a gather brings the row up to date, unlike the rest of the snapshot
		if err := h.checkSnapshot(t, n.where, t.layout.isUnchanged); err != nil {
			return err
		}
	}
	err := t.gather(n.where, h.runHidden, t.pool.Run)
	if errors.Is(err, errUnknown) {
		return bucketError(err)
	}
	if err == nil && n.commits {
		err = bucketError(t.revoke(t.claims))
	}
	if err != nil || !mustShow {
		return err
	}
	return h.checkSnapshot(t, n.where, t.layout.shows)
}

// checkSnapshot restarts the transaction unless a test holds for each row that its snapshot may show as split.
func (h *handler) checkSnapshot(t reachedTable, where string, test func(runner, string) (bool, error)) error {
	rows, known := t.rowsSince(where, h.since())
	for _, row := range rows {
		shows, err := test(h.runHidden, row)
		if err != nil {
			return err
		}
		known = known && shows
	}
	if !known {
		return h.restartForSnapshot(t)
	}
	return nil
}

// restartForSnapshot fails the transaction, and sees to it that the next try meets no split row.
func (h *handler) restartForSnapshot(t reachedTable) error {
	t.pause(reasonSnapshot, "a statement that hotrow cannot rewrite read the table late in a transaction")
	return h.Restart(errSplitSnapshot)
}

// totalsSQL returns a derived table with the totals, or "" if the client cannot read one.
func (h *handler) totalsSQL(t reachedTable, columns []*schema.Column, where string) (string, error) {
	if has, err := h.accessTo(t); has != granted {
		return "", err
	}
	// DDL that did not come through this instance fails this, and the derived table would hide it or trip over it.
	table := t.layout.table
	visible := filter(table.Columns, func(c *schema.Column) bool { return !c.Invisible })
	_, err := h.Describe("SELECT " + schema.QuotedList(visible) + " FROM " + table.Quoted + " UNION ALL SELECT * FROM " + table.Quoted)
	stale := backend.ErrorCode(err) == mysql.ER_BAD_FIELD_ERROR || backend.ErrorCode(err) == mysql.ER_WRONG_NUMBER_OF_COLUMNS_IN_SELECT
	if stale && !h.reloaded {
		return "", errStaleLayout
	}
	if err := session.UnlessRefused(err); stale || err != nil {
		return "", err
	}
	current := pins{}
	for _, written := range filter(h.written, func(w writtenRow) bool { return w.table == t.bucketTable }) {
		rows, known := t.rowsSince(written.where, h.since())
		if !known {
			return "", h.restartForSnapshot(t)
		}
		for _, row := range rows {
			totals, err := t.layout.lockTotals(h.runHidden, row)
			if err != nil && backend.ErrorCode(err) != errReadOnlyTransaction { // whose write was refused
				return "", err
			}
			if totals != nil {
				current[row] = totals
			}
		}
	}
	return t.layout.totalsSQL(columns, where, current), nil
}

// What accessTo finds.
const (
	granted  rewrite.Reason = ""
	denied                  = session.ReasonPrivilege
	shadowed rewrite.Reason = "temporary_table"
)

// accessTo says whether the client can read a table together with its side table.
func (h *handler) accessTo(t reachedTable) (rewrite.Reason, error) {
	probe := "SELECT * FROM " + t.layout.side + " LIMIT 0" // it reads no row, and so starts no snapshot
	return h.Remember(probe, func() (rewrite.Reason, error) {
		var temporary bool
		_, err := h.Describe(probe)
		if err == nil {
			temporary, err = h.IsTemporary(t.layout.table.Quoted)
		} else if session.IsDenied(err) {
			t.reportDenied()
		}
		switch {
		case temporary:
			return shadowed, nil
		case err != nil:
			return denied, session.UnlessRefused(err)
		default:
			return granted, nil
		}
	})
}

func (t tableView) reportDenied() {
	t.pause(reasonGrants, "a client lacks SELECT and UPDATE on "+t.layout.side+"; grant them to every account that uses the table")
}

// runHidden is a runner on the client's connection.
func (h *handler) runHidden(statements ...string) (results []backend.Result, err error) {
	for _, sql := range statements {
		result, err := h.Query(sql)
		if err != nil {
			return results, err
		}
		results = append(results, result)
	}
	return results, nil
}
