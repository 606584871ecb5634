package proxy

import (
	"strconv"

	"github.com/hotrow/hotrow/internal/sqltext"
	"github.com/hotrow/hotrow/internal/wire"
	"github.com/hotrow/hotrow/rewrite"
)

// These read a table, which clears the warnings, and leave ROW_COUNT() at 0 and at 1.
const (
	noRowsSQL = "DO (SELECT 1 FROM (SELECT 1) AS hotrow)"
	oneRowSQL = "SELECT @hotrow_row_count INTO @hotrow_row_count FROM (SELECT 1) AS hotrow LIMIT 1"
)

// diagnostics are what ROW_COUNT() and SHOW WARNINGS must say of a statement that the client's
// connection never ran. They are put there only when the next statement could tell.
type diagnostics struct {
	stale bool // the server holds warnings or an error

	owed     bool
	rowCount uint64
	warnedOf *rewrite.Template // the statement, if it had warnings

	// countsUpserts means that the client reads ROW_COUNT() after an upsert, which only the server can always answer.
	countsUpserts bool
}

func (d *diagnostics) owe(st *statement, ok wire.OK) {
	d.owed, d.rowCount, d.warnedOf = true, ok.AffectedRows, nil
	if ok.Warnings > 0 {
		d.warnedOf = st.template
	}
}

// restoreDiagnostics runs before a statement is forwarded. It reports whether it has forwarded it itself.
func (s *session) restoreDiagnostics(st *statement) (bool, error) {
	d := &s.diagnostics
	if !d.owed {
		return false, nil
	}
	d.owed = false
	counts := st.Verb == sqltext.Opaque || sqltext.Mentions(st.sql, "ROW_COUNT")
	var err error
	switch {
	case counts && d.rowCount == upsertChanged && st.whole:
		d.countsUpserts = true
		if sql, replaced := withRowCount(st.sql, s.parsedUnder(st).Syntax, d.rowCount); replaced {
			return true, s.forwardRewritten(st, sql)
		}
	case !counts && d.warnedOf != nil && (st.Verb == sqltext.Inspect || sqltext.Mentions(st.sql, "WARNING_COUNT")):
		_, err = s.describe(d.warnedOf.Shape)
	case (counts || d.stale) && d.rowCount == 0:
		_, err = s.query(noRowsSQL)
		d.stale = false
	case counts || d.stale:
		_, err = s.query(oneRowSQL)
		d.stale = false
	}
	return false, unlessRefused(err)
}

// dropOwedDiagnostics runs before a command whose reply sets ROW_COUNT() anew, but repeats the count of warnings.
func (s *session) dropOwedDiagnostics() error {
	d := &s.diagnostics
	var err error
	if d.owed && d.stale {
		_, err = s.query(noRowsSQL)
		d.stale = false
	}
	d.owed = false
	return unlessRefused(err)
}

// withRowCount puts a number in place of each ROW_COUNT(), since no harmless statement leaves it at 2.
func withRowCount(sql []byte, syntax sqltext.Syntax, count uint64) (rewritten []byte, replaced bool) {
	l, copied := sqltext.NewLexer(sql, syntax), 0
	for token := l.Next(); token.Kind != sqltext.End && !token.Is(";"); token = l.Next() {
		if start := l.Offset() - len(token.Text); token.Is("ROW_COUNT") && l.Peek().Is("(") {
			l.Next()
			l.Next()
			rewritten = append(strconv.AppendUint(append(append(rewritten, sql[copied:start]...), "CAST("...), count, 10), " AS SIGNED)"...)
			copied = l.Offset()
		}
	}
	return append(rewritten, sql[copied:]...), copied > 0
}
