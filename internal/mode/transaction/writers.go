package transaction

import (
	"context"
	"time"

	"github.com/hotrow/hotrow/internal/sql/access"
	"github.com/hotrow/hotrow/internal/sql/sqltext"
)

// blindWait bounds the wait of a statement that may well have nothing to do with the table.
const blindWait = time.Second

// awaitPromises puts a statement behind the held updates whose answers it could change.
func (h *handler) awaitPromises() error {
	for _, t := range h.plan.tables {
		if t.ledger == nil || !h.Statement.MayUseTables() {
			continue
		}
		w, writes, blind, err := h.asWriter(t)
		if err != nil {
			return err
		}
		if !writes {
			continue
		}
		wait := h.Wait
		if blind {
			ctx, cancel := context.WithTimeout(context.Background(), blindWait)
			defer cancel()
			wait = func(ready <-chan struct{}) error {
				select {
				case <-ready:
				case <-ctx.Done():
				}
				return ctx.Err()
			}
		}
		entry, err := t.ledger.Enter(w, wait)
		h.ofStatement = append(h.ofStatement, entry)
		if err != nil && !blind {
			return err
		}
	}
	return nil
}

func (h *handler) asWriter(t *table) (w writer, writes, blind bool, err error) {
	st, autocommits := h.Statement, h.Transaction.Autocommits()
	w = writer{Table: t.LastKnown(), HasLocks: !autocommits && h.Transaction.Touched, Own: h.entries}
	own := st.Rule.Covers(t.rule.Schema, t.rule.Table)
	if own && h.Merges() {
		w.Table, w.Where = st.Update.Table(), string(st.Update.Where)
		if autocommits || t.takesTurns() || !h.Transaction.Touched && !h.didMore {
			w.Adds = st.Update
		}
		return w, true, false, nil
	}
	if !own && st.Summable && !st.Update.IsUpsert() {
		return w, false, false, nil
	}
	reach, err := h.Reach()
	if err != nil {
		return w, false, false, err
	}
	route := t.routeIn(reach)
	direct := route.Named > 0 && (reach.Events&^access.Insert != 0 || reach.Locks || reach.Loose && st.Verb != sqltext.Select)
	if direct && route.Named == 1 && !route.Writes && !reach.Anything && w.Table != nil {
		w.Where = h.Row(w.Table)
	}
	return w, direct || route.Writes || route.Locks && route.UsesColumns() || reach.Anything, !own && reach.Anything, nil
}
