package proxy

import (
	"errors"
	"slices"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/internal/backend"
	"github.com/hotrow/hotrow/internal/bucket"
	"github.com/hotrow/hotrow/internal/schema"
	"github.com/hotrow/hotrow/rewrite"
)

const errReadOnlyTransaction = 1792

var errSplitSnapshot = &mysql.MyError{
	Code: mysql.ER_LOCK_DEADLOCK, State: "40001",
	Message: "hotrow cannot run this statement on a snapshot with rows split into buckets; try restarting transaction",
}

var errReadBack = &mysql.MyError{
	Code: mysql.ER_LOCK_DEADLOCK, State: "40001",
	Message: "The row was split into buckets, and may have changed since this transaction read it; try restarting transaction",
}

var errStaleLayout = errors.New("the table's columns have changed")

// need is what a statement asks of the base table.
type need struct {
	where   string // empty for any row
	reads   bool   // it may read from the transaction's snapshot
	plain   bool   // it reads nothing else
	commits bool   // it may give up the transaction's locks before it is done
}

// bucketError tells a client why hotrow's own work on its behalf failed.
func bucketError(err error) error {
	switch {
	case err == nil:
		return nil
	case backend.ErrorCode(err) == mysql.ER_LOCK_WAIT_TIMEOUT:
		return errLockTimeout
	case errors.Is(err, bucket.ErrUnknown):
		return mysql.NewError(mysql.ER_UNKNOWN_ERROR, "hotrow "+err.Error())
	default: // the cause may name hotrow's account
		return mysql.NewError(mysql.ER_UNKNOWN_ERROR, "hotrow cannot fold the table's buckets; its log has the cause")
	}
}

// gather makes the base rows that a statement needs exact, until the statement has ended.
func (s *session) gather(t reachedTable, n need) error {
	transaction, view := &s.buckets.transaction, t.view()
	if t.unknown != nil {
		return bucketError(t.unknown)
	}
	hasSnapshot := !transaction.snapshotAt.IsZero()
	mustShow := n.reads && hasSnapshot
	// A transaction sees the latest version of a row that it has written, and so may after a gather.
	n.plain = n.plain && len(transaction.written) == 0 && len(s.inBuckets(t, n.where)) == 0
	s.noteWritten(t, n.where)
	if !view.Split(n.where) && !mustShow {
		return nil
	}
	// hotrow's own connection would wait for the client's locks, unseen by InnoDB.
	if transaction.locks || hasSnapshot {
		has, err := s.accessTo(t)
		if has == granted {
			err = s.gatherInTransaction(t, n, mustShow)
		}
		mayNotLock := isDenied(err) || backend.ErrorCode(err) == errReadOnlyTransaction
		if err != nil && !mayNotLock || has == granted && err == nil || has == shadowed && !n.commits {
			return err
		}
	}
	err := t.Unsplit(view, n.where)
	if errors.Is(err, backend.ErrReadOnly) {
		if err := s.readOnlyError(&s.statement, view.Layout.Table); err != nil {
			return err
		}
	}
	if err != nil {
		s.server.log.Warn("cannot fold buckets for a statement", "rule", t.Schema+"."+t.Name, "error", err)
	} else if mustShow {
		return s.restartForSnapshot(t)
	}
	return bucketError(err)
}

func (s *session) gatherInTransaction(t reachedTable, n need, mustShow bool) error {
	view := t.view()
	s.transaction.touched, s.buckets.transaction.locks = true, true
	if mustShow && n.plain { // a gather brings the row up to date, unlike the rest of the snapshot
		if err := s.checkSnapshot(t, n.where, view.Layout.Unchanged); err != nil {
			return err
		}
	}
	if err := t.Gather(view, n.where, s.runHidden, t.Run); errors.Is(err, bucket.ErrUnknown) {
		return bucketError(err)
	} else if err != nil {
		return err
	}
	if n.commits {
		if err := t.Revoke(view); err != nil {
			return bucketError(err)
		}
	}
	if !mustShow {
		return nil
	}
	return s.checkSnapshot(t, n.where, view.Layout.Shows)
}

// checkSnapshot restarts the transaction unless a test holds for each row that its snapshot may show as split.
func (s *session) checkSnapshot(t reachedTable, where string, test func(bucket.Runner, string) (bool, error)) error {
	rows, known := s.rowsInSnapshot(t, where)
	for _, row := range rows {
		shows, err := test(s.runHidden, row)
		if err != nil {
			return err
		}
		known = known && shows
	}
	if !known {
		return s.restartForSnapshot(t)
	}
	return nil
}

// rowsInSnapshot lists the rows under a key text that the snapshot may show as split, if it can.
func (s *session) rowsInSnapshot(t reachedTable, where string) ([]string, bool) {
	if where != "" {
		return []string{where}, true
	}
	return t.view().RowsSince(s.buckets.since())
}

// restartForSnapshot fails the transaction, and sees to it that the next try meets no split row.
func (s *session) restartForSnapshot(t reachedTable) error {
	t.Pause(bucket.ReasonSnapshot, "a statement that hotrow cannot rewrite read the table late in a transaction")
	return s.restart(errSplitSnapshot)
}

// restart rolls the transaction back, as its client expects of a deadlock error.
func (s *session) restart(deadlock error) error {
	if _, err := s.query(rollbackSQL); err != nil {
		return err
	}
	return deadlock
}

// totalsSQL returns a derived table with the totals, or "" if the client cannot read one.
func (s *session) totalsSQL(t reachedTable, columns []*schema.Column, where string) (string, error) {
	if has, err := s.accessTo(t); has != granted {
		return "", err
	}
	layout := t.view().Layout
	if stale, err := s.isStale(layout); stale && !s.buckets.reloaded {
		return "", errStaleLayout
	} else if stale || err != nil {
		return "", err
	}
	var pins []bucket.Pin
	for _, written := range slices.Clone(s.buckets.transaction.written) {
		if written.table != t.Table {
			continue
		}
		rows, known := s.rowsInSnapshot(t, written.where)
		if !known {
			return "", s.restartForSnapshot(t)
		}
		for _, row := range rows {
			pin, err := layout.Pin(s.runHidden, row)
			if err != nil && backend.ErrorCode(err) != errReadOnlyTransaction { // whose write was refused
				return "", err
			}
			pins = append(pins, pin)
		}
	}
	return layout.TotalsSQL(columns, where, pins), nil
}

// isStale notices DDL that did not come through this instance, which the derived table would hide or trip over.
func (s *session) isStale(layout *bucket.Layout) (bool, error) {
	if rewrite.HasInvisibleColumns(layout.Table) {
		return false, nil
	}
	_, err := s.describe(layout.ColumnsProbeSQL())
	code := backend.ErrorCode(err)
	return code == mysql.ER_BAD_FIELD_ERROR || code == mysql.ER_WRONG_NUMBER_OF_COLUMNS_IN_SELECT, unlessRefused(err)
}

// permission is whether a client can read a table together with its side table.
type permission uint8

const (
	denied   permission = iota
	shadowed            // its name means a temporary table
	granted
)

func (s *session) accessTo(t reachedTable) (permission, error) {
	b, layout := &s.buckets, t.view().Layout
	if slices.Contains(b.granted, layout) {
		return granted, nil
	}
	if _, err := s.describe(layout.ProbeSQL()); err != nil {
		if isDenied(err) {
			s.reportDenied(t)
		}
		return denied, unlessRefused(err)
	}
	if temporary, err := s.isTemporary(layout.Table.Quoted); temporary {
		return shadowed, nil
	} else if err != nil {
		return denied, unlessRefused(err)
	}
	b.granted = append(slices.DeleteFunc(b.granted, func(l *bucket.Layout) bool { return l.Side == layout.Side }), layout)
	return granted, nil
}

// runHidden is a bucket.Runner on the client's connection.
func (s *session) runHidden(statements ...string) ([]backend.Result, error) {
	var results []backend.Result
	for _, sql := range statements {
		rows, err := s.queryRows(sql)
		if err != nil {
			return results, err
		}
		results = append(results, backend.Result{Rows: rows})
	}
	return results, nil
}
