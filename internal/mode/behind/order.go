package behind

import (
	"github.com/hotrow/hotrow/internal/client/session"
	"github.com/hotrow/hotrow/internal/server/schema"
	"github.com/hotrow/hotrow/internal/sql/sqltext"
	"github.com/hotrow/hotrow/rewrite"
)

// order puts the statement behind what is pending, or rewrites it to see that.
func (h *handler) order() (err error) {
	st, autocommits := h.Statement, h.Transaction.Autocommits()
	if !autocommits && st.MayUseTables() && st.Verb != sqltext.Configure && (st.Verb != sqltext.Select || !st.ReadsVariablesOnly()) {
		if err := h.beforeChecked(session.Serializable); err != nil {
			return err
		}
	}
	if h.Merges() && !st.Update.IsUpsert() { // it touches nothing but its row
		if t := h.store.table(st.Rule.Rule.Schema, st.Rule.Rule.Table); t != nil {
			return h.fenceKeys(t, keysUpdated(st.Update))
		}
		return nil
	}
	h.mayRenew = h.mayRenew || h.hasSnapshot() && st.Verb == sqltext.Savepoint && st.StartsWith("ROLLBACK")
	h.reach, err = h.Reach()
	if err != nil {
		return err
	}
	opaque, err := h.beforeOpaque()
	switch {
	case err != nil:
		return err
	case st.Verb == sqltext.Begin && st.Has(sqltext.ConsistentSnapshot):
		return h.beforeSnapshot()
	case opaque:
		return nil
	case st.Verb != sqltext.Inspect:
		return h.beforeKnown()
	case !autocommits && inspectsTables(st.SQL):
		return h.beforePossibleSnapshot()
	default:
		return nil
	}
}

// inspectsTables tells EXPLAIN and SHOW COLUMNS from the likes of SHOW WARNINGS, which a hidden query would spoil.
func inspectsTables(sql []byte) bool {
	l := sqltext.NewLexer(sql, sqltext.Syntax{})
	if first := l.Next(); !first.Is("SHOW") {
		return !first.IsAny("GET", "KILL")
	}
	return !l.Next().IsAny("WARNINGS", "ERRORS", "COUNT", "VARIABLES", "STATUS", "SESSION", "LOCAL", "GLOBAL")
}

// beforeOpaque deals with a statement of which only a few words can be trusted, and reports whether it is one.
func (h *handler) beforeOpaque() (bool, error) {
	st, reach := h.Statement, h.reach
	turnsReadOnly := st.Verb == sqltext.Configure && st.Has(sqltext.SetsReadOnly)
	commitsFirst := st.Verb == sqltext.Define || st.Verb == sqltext.Lock
	if !commitsFirst && st.Verb != sqltext.Opaque && !turnsReadOnly && !reach.Anything && !reach.Loose && !reach.Broken && !reach.Several {
		return false, nil
	}
	if !commitsFirst && st.Verb != sqltext.Begin && st.Verb != sqltext.Commit {
		if err := h.checkSnapshot(); err != nil {
			return true, err
		}
	}
	h.lockedTables = st.StartsWith("LOCK") || st.Has(sqltext.FlushesAndLocks) ||
		h.lockedTables && !st.Has(sqltext.UnlocksTables)
	// Alone in its transaction, it can leave no snapshot behind that lacks what it does not reach.
	onlyReached := !reach.Anything && !reach.Broken && !reach.Unseen && !turnsReadOnly && st.Verb != sqltext.Lock &&
		!st.Has(sqltext.Flushes) && h.Transaction.Autocommits() && !reach.Begins
	for _, t := range h.store.allTables() {
		h.shadowed = h.shadowed || st.Has(sqltext.DefinesTemporary) && reach.MayName(t.name)
		if onlyReached && !reach.Touches(t.schema, t.name) {
			continue
		}
		if err := h.fenceTable(t); err != nil {
			return true, err
		}
		h.noteBlindRead(t)
	}
	return true, nil
}

// beforeKnown is for a single statement whose text hotrow can read.
func (h *handler) beforeKnown() (err error) {
	reach, autocommits := h.reach, h.Transaction.Autocommits()
	if !reach.UsesTables() {
		if len(reach.Uses) > 0 && !autocommits { // MySQL keeps its dictionary in InnoDB
			return h.beforePossibleSnapshot()
		}
		return nil
	}
	var isolation session.Isolation // stays unknown where it does not matter
	locks := reach.Events != 0 || reach.Locks
	if !locks && !autocommits {
		isolation, err = h.Isolation()
		if err != nil {
			return err
		}
		locks = isolation == session.Serializable
	}
	if !autocommits && (reach.LocksPartly() || locks && reach.QueriesInside) {
		if err := h.checkSnapshot(); err != nil {
			return err
		}
		if err := h.beforePossibleSnapshot(); err != nil {
			return err
		}
	}
	err = h.store.eachTable(func(t *table) error { return h.beforeLocking(t, locks) })
	if err != nil || locks {
		return err
	}
	return h.beforeRead(isolation == session.RepeatableRead)
}

// beforeLocking fences what the statement may lock. A plain read can too, by way of a function.
func (h *handler) beforeLocking(t *table, locks bool) error {
	reach, u := h.reach, h.Statement.Update
	route := reach.To(t.schema, t.name)
	switch {
	case reach.UnseenCall, route.Writes, route.Locks && (!h.Transaction.Autocommits() || route.UsesColumns()), locks && (reach.Unseen || route.Reads):
		return h.fenceTable(t)
	case !locks, route.Named == 0, reach.OnlyAdds() && h.Transaction.Autocommits(): // a new row has nothing pending
		return nil
	case route.Named > 1:
		return h.fenceTable(t)
	case u != nil && h.Settings.Current && u.Table().Quoted == t.quoted && (h.Merges() || !u.IsUpsert()):
		return h.fenceKeys(t, keysUpdated(u))
	}
	if definition := t.currentDefinition(); reach.Events == 0 && definition != nil {
		if refs := h.references(definition); refs.Found && refs.Unsure == "" {
			return h.fenceKeys(t, h.keysRead(refs))
		}
	}
	return h.fenceTable(t)
}

func (h *handler) references(table *schema.Table) *rewrite.References {
	under, sql := h.Statement.ParsedUnder, h.Statement.Text()
	if h.rewritten != nil { // for another table
		sql = h.rewritten
	}
	refs := rewrite.FindReferences(h.Settings.FoldCase, sql, under.Syntax, under.Schema, table)
	return &refs
}
