package behind

import (
	"fmt"
	"slices"
	"strings"

	"github.com/shopspring/decimal"

	"github.com/hotrow/hotrow/internal/client/session"
	"github.com/hotrow/hotrow/internal/server/backend"
	"github.com/hotrow/hotrow/internal/server/schema"
	"github.com/hotrow/hotrow/internal/sql/sqltext"
	"github.com/hotrow/hotrow/rewrite"
)

// rowOverlay is what a reader of one row must see, whether or not the server has it yet.
type rowOverlay struct {
	row   *pendingRow
	parts []layer // oldest first
	// andNot adds a condition under which the row already shows everything. It may be empty.
	andNot string
}

// overlay serves a read by key, or any read under an older snapshot, which no flush could help.
// A read that is served but misses nothing needs no other SQL.
func (h *handler) overlay(t *table, state readState) (served bool, err error) {
	refs := h.references(state.definition)
	if !refs.Found || refs.Unsure != "" {
		return false, nil
	}
	if !refs.Uses(state.pendingColumns()...) {
		return true, nil
	}
	keys := h.keysRead(refs)
	if h.hasSnapshot() && !keys.areIdentities { // they may have meant other rows when the snapshot began
		keys = rowKeys{}
	}
	overlays, known := t.overlaysOf(keys, *h.readView(), h.hasSnapshot() || state.readOnly)
	if len(overlays) == 0 {
		return known, nil
	}
	if isolation, err := h.Isolation(); err != nil || isolation == session.ReadUncommitted {
		return false, err // it could see half of a flush
	}
	if may, err := h.mayOverlay(t); err != nil || !may {
		return false, err
	}
	for _, o := range overlays {
		allFlushed, mayHaveWritten := o.parts[len(o.parts)-1].flushedAt != 0, h.fenced[&t.wide] || h.fenced[t.stripe(o.row.id)]
		if h.hasSnapshot() && allFlushed && mayHaveWritten && t.exemptOwnWrite(o) != nil {
			return false, nil
		}
	}
	defer h.store.awaitJournal()
	return h.replace(refs, t.overlaySQL(refs.Columns(), overlays))
}

// replace has the statement read a derived table, unless the client would not get just what it would have.
func (h *handler) replace(refs *rewrite.References, derived string) (bool, error) {
	if !h.CanRewrite() || h.Settings.Repertoire < schema.BasicPlane && !sqltext.IsASCII([]byte(derived)) {
		return false, nil
	}
	if table := refs.Table; slices.Equal(refs.Columns(), table.Columns) { // as with *, which must show a column added a moment ago
		if columns, err := h.Describe("SELECT * FROM " + table.Quoted); err != nil || columns != len(table.Columns) {
			return false, session.UnlessRefused(err)
		}
	}
	h.rewritten = refs.Replace(derived)
	return true, nil
}

// mayOverlay reports whether the session's reads of a table can be rewritten at all.
func (h *handler) mayOverlay(t *table) (bool, error) {
	if err := h.ReadSettings(); err != nil || h.shadowed || !h.Settings.AreUnderstood() {
		return false, err
	}
	obstacle, err := h.Remember("reads "+t.positions.quoted, func() (rewrite.Reason, error) {
		if _, err := h.Describe("SELECT * FROM " + t.positions.quoted); err != nil {
			return session.ReasonPrivilege, session.UnlessRefused(err)
		}
		return "", nil
	})
	return obstacle == "" && err == nil, err
}

// overlaysOf returns what a view must add to the rows with these keys, or without keys and with orAll, to every row.
func (t *table) overlaysOf(keys rowKeys, v view, orAll bool) (overlays []*rowOverlay, known bool) {
	identities, known := t.resolve(keys)
	t.store.mu.Lock()
	defer t.store.mu.Unlock()
	rows := t.rowsNamed(identities)
	if !known && orAll {
		rows = t.rowsAheadOf(v, maxReadKeys+1)
		known = len(rows) <= maxReadKeys
	}
	if !known {
		return nil, false
	}
	for _, r := range rows {
		if parts := v.missed(r); parts != nil {
			overlays = append(overlays, &rowOverlay{row: r, parts: parts})
		}
	}
	return overlays, true
}

// awaitJournal keeps a reader from seeing a change that a crash could still take back.
func (s *store) awaitJournal() {
	s.mu.Lock()
	group := s.lastGroup
	s.mu.Unlock()
	_ = group.Wait() // after an error the change goes to the server instead
}

// exemptOwnWrite covers a transaction that may have changed the row. InnoDB then shows it the
// latest version, with all that was flushed, beside the old position in its snapshot. The server
// does not say which rows those are, but only they show it the same counters as a dirty read does.
func (t *table) exemptOwnWrite(o *rowOverlay) error {
	var all layer
	for i := range o.parts {
		all.absorb(&o.parts[i])
	}
	counters := each(slices.DeleteFunc(all.effects, func(e effect) bool { return e.value != nil }), func(e effect) string { return e.column })
	return t.pool.Do(func(conn *backend.Conn) error {
		results, err := conn.Run("SET TRANSACTION ISOLATION LEVEL READ UNCOMMITTED", "BEGIN",
			"SELECT "+strings.Join(counters, ",")+" FROM "+t.quoted+" WHERE "+o.row.identity, "ROLLBACK")
		if err != nil {
			conn.Discard() // the ROLLBACK may have failed too
		}
		if err != nil || len(results[2].Rows) == 0 {
			return err
		}
		tests := make([]string, len(counters))
		for i, cell := range results[2].Rows[0] {
			tests[i] = counters[i] + " IS NULL"
			if n, err := decimal.NewFromString(string(cell)); err == nil {
				tests[i] = counters[i] + "<=>" + n.String()
			}
		}
		o.andNot = " AND NOT(" + strings.Join(tests, " AND ") + ")"
		return nil
	})
}

// overlaySQL selects columns from the table as they are with their overlays, for References.Replace.
// Its subqueries are constants, so the server merges it into the client's query and uses the same keys.
func (t *table) overlaySQL(columns []*schema.Column, overlays []*rowOverlay) string {
	list := each(columns, func(column *schema.Column) string {
		var added, stored strings.Builder
		for _, o := range overlays {
			t.appendCases(&added, &stored, column, o)
		}
		switch {
		case added.Len() > 0:
			return column.Quoted + "+CASE" + added.String() + " ELSE 0 END " + column.Quoted
		case stored.Len() > 0:
			return asStored(column, "CASE"+stored.String()+" ELSE "+column.Quoted+" END") + " " + column.Quoted
		default:
			return column.Quoted
		}
	})
	return "SELECT " + strings.Join(list, ",") + " FROM " + t.quoted
}

func (t *table) appendCases(added, stored *strings.Builder, column *schema.Column, o *rowOverlay) {
	var terms []string
	for _, part := range slices.Backward(o.parts) {
		switch e := part.effectOn(column.Quoted); {
		case e.value != nil:
			fmt.Fprintf(stored, " WHEN %s AND %s THEN %s", o.row.identity, t.positions.lacksSQL(o.row, part.last)+o.andNot, asTime(column, string(e.value)))
			return
		case e.delta != 0:
			terms = append(terms, "IF("+t.positions.lacksSQL(o.row, part.last)+o.andNot+","+e.amountSQL()+",0)")
		}
	}
	if len(terms) > 0 {
		added.WriteString(" WHEN " + o.row.identity + " THEN " + strings.Join(terms, "+"))
	}
}

// asTime rounds a time as storing it would.
func asTime(column *schema.Column, sql string) string {
	switch column.Class {
	case schema.Date:
		return "CAST(" + sql + " AS DATE)"
	case schema.DateTime, schema.Timestamp:
		return fmt.Sprintf("CAST(%s AS DATETIME(%d))", sql, column.Scale)
	default:
		return sql
	}
}

// asStored gives a number its column's kind of type.
func asStored(column *schema.Column, sql string) string {
	switch {
	case column.Class == schema.Decimal:
		return fmt.Sprintf("CAST(%s AS DECIMAL(%d,%d))", sql, column.Max.NumDigits(), column.Scale)
	case column.Class == schema.Integer && column.Unsigned:
		return "CAST(" + sql + " AS UNSIGNED)"
	default:
		return sql
	}
}
