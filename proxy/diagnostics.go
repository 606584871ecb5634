package proxy

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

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
	warnings uint16
	warnedOf *rewrite.Template // the statement, if it had warnings

	// countsUpserts means that the client reads ROW_COUNT() after an upsert, which only the server can always answer.
	countsUpserts bool
}

func (d *diagnostics) owe(st *statement, ok wire.OK) {
	d.owed, d.rowCount, d.warnings, d.warnedOf = true, ok.AffectedRows, ok.Warnings, nil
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
		if sql, ok := diagnosticsAsSet(st.sql, d); ok {
			transcript, err := s.ask(mysql.COM_QUERY, wire.AppendCommand(nil, mysql.COM_QUERY, sql, s.caps))
			if err != nil {
				return false, err
			}
			return true, s.deliver(st, transcript)
		}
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

// diagnosticsAsSet turns GET DIAGNOSTICS @a = ROW_COUNT, @b = NUMBER into a SET of the owed values.
func diagnosticsAsSet(sql []byte, d *diagnostics) (string, bool) {
	l := sqltext.NewLexer(sql, sqltext.Syntax{})
	if !l.Next().Is("GET") {
		return "", false
	}
	if l.Peek().Is("CURRENT") {
		l.Next()
	}
	var assignments []string
	for last := l.Next(); last.IsAny("DIAGNOSTICS", ","); last = l.Next() {
		at, name, equals, item := l.Next(), l.Next(), l.Next(), l.Next()
		if !at.Is("@") || name.Kind != sqltext.Word || !equals.Is("=") || !item.IsAny("ROW_COUNT", "NUMBER") {
			return "", false
		}
		value := d.rowCount
		if item.Is("NUMBER") {
			value = uint64(d.warnings)
		}
		assignments = append(assignments, fmt.Sprintf("@%s=%d", name.Text, value))
		if l.Peek().Kind == sqltext.End {
			return "SET " + strings.Join(assignments, ","), true
		}
	}
	return "", false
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
