package bucket

import (
	"slices"

	"github.com/hotrow/hotrow/internal/client/session"
	"github.com/hotrow/hotrow/internal/server/backend"
	"github.com/hotrow/hotrow/rewrite"
)

const outcomeBucketed session.Outcome = "bucketed"

var changedOneRow = rewrite.Verdict{Matched: true, Changed: true}

// updateRow answers an update from a bucket or from the base row alone, if either can tell, and otherwise gathers.
func (h *handler) updateRow(t reachedTable) error {
	where := h.change.where
	if t.isSplit(where) {
		if err := h.updateSplitRow(t); err != nil || h.decision.Reply != 0 {
			return err
		}
	}
	return h.gather(t, need{where: where})
}

// updateSplitRow runs on the client's connection, so commit, rollback and savepoints are the server's own.
func (h *handler) updateSplitRow(t reachedTable) error {
	proof, err := h.Prove(session.ToSum, h.Statement.Rule)
	h.decision.Reason = proof.Obstacle
	if proof.Obstacle != "" || err != nil {
		return err
	}
	h.visitRow() // with autocommit off, the proof ends a transaction of its own, and the visit with it
	h.decision.Reason = reasonBaseRow
	inTransaction := !h.Transaction.Autocommits()
	restartable := inTransaction && !h.Transaction.Touched
	h.Transaction.Touched = inTransaction
	change, visit := h.change, h.visit
	reserved := visit.reserve(change)
	if !reserved {
		return h.updateBaseRow(t)
	}
	changed, err := visit.writeBucket(change, h.execHidden)
	switch {
	case session.IsDenied(err):
		t.reportDenied()
		return h.updateBaseRow(t)
	case err != nil:
		return err
	case changed:
		h.decision.Outcome = outcomeBucketed
		h.answer(changedOneRow)
		return nil
	}
	if err := h.answerIfUnmatched(); err != nil || h.decision.Reply != 0 {
		return err
	}
	visit.distrustSlots()
	if restartable { // rather than go from a shared lock to an exclusive one
		if err := h.MustRun("ROLLBACK AND CHAIN NO RELEASE"); err != nil {
			return err
		}
	}
	return h.updateBaseRow(t)
}

func (h *handler) updateBaseRow(t reachedTable) error {
	changed, err := h.visit.writeBase(h.change, h.execHidden)
	switch {
	case session.IsDenied(err):
		return nil
	case err != nil:
		return err
	case changed:
		h.noteWritten(t, h.change.where)
		h.answer(changedOneRow)
		return nil
	}
	h.Transaction.Locks = !h.Transaction.Autocommits()
	return h.answerIfUnmatched()
}

// answerIfUnmatched deals with an update that fails on a column without buckets, such as deleted_at.
func (h *handler) answerIfUnmatched() error {
	c := h.change
	if c.tests == "" {
		return nil
	}
	found, err := h.Query("SELECT 1 FROM " + c.layout.table.Quoted + " WHERE " + c.where + c.tests + " LIMIT 1 LOCK IN SHARE MODE")
	if err == nil && len(found.Rows) == 0 {
		h.answer(rewrite.Verdict{})
	}
	return session.UnlessRefused(err)
}

func (h *handler) execHidden(sql string) (bool, error) {
	result, err := h.Query(sql)
	h.decision.GTID = result.GTID
	return result.AffectedRows > 0, err
}

func (h *handler) answer(verdict rewrite.Verdict) {
	h.decision.Reply, h.decision.Verdict = session.ByVerdict, verdict
}

// detour takes the merged batches of a table's split rows. The statements in a batch have borrowed their views.
type detour struct {
	manager *manager
	table   tableName
}

// Takes reports whether a row may be split.
func (d detour) Takes(where string) bool {
	t := d.manager.table(d.table)
	return t != nil && t.views.peek().isSplit(where)
}

// Flush commits a batch to a bucket or to the base row, if either shows that every update matches.
// Otherwise it gathers the row and leaves the batch, with the transaction, to its caller.
func (d detour) Flush(conn *backend.Conn, where string, updates []*rewrite.Update) ([]rewrite.Verdict, error) {
	table := d.manager.table(d.table)
	t := tableView{bucketTable: table, splitView: table.views.peek()}
	if !t.isSplit(where) {
		return nil, nil
	}
	sum, _ := t.layout.changeOf(updates[0])
	for i := 1; i < len(updates) && sum != nil; i++ {
		next, _ := t.layout.changeOf(updates[i])
		sum = sum.then(next)
	}
	if sum != nil {
		written, err := t.flush(conn, sum)
		if written || err != nil {
			return slices.Repeat([]rewrite.Verdict{changedOneRow}, len(updates)), err
		}
	}
	if _, err := conn.Begin(); err != nil {
		return nil, err
	}
	return nil, t.gather(where, conn.Run, conn.Run)
}

func (t *bucketTable) flush(conn *backend.Conn, c *rowChange) (written bool, err error) {
	if err := conn.UseZone(c.zone); err != nil {
		return false, err
	}
	c.tests += " AND " + backend.WritableSQL // an account with SUPER could write in spite of read_only
	send := func(sql string) (bool, error) {
		results, err := conn.Begin(sql)
		if err != nil || results[0].AffectedRows == 0 || results[0].Warnings {
			conn.Rollback()
			return false, err
		}
		return true, conn.Commit()
	}
	visit := t.visit(c)
	defer func() { visit.end(written && err == nil) }()
	reserved := visit.reserve(c)
	if reserved {
		written, err = visit.writeBucket(c, send)
	}
	if written || err != nil {
		return written, err
	}
	return visit.writeBase(c, send)
}
