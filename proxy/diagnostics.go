package proxy

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/internal/backend"
	"github.com/hotrow/hotrow/internal/session"
	"github.com/hotrow/hotrow/internal/sqltext"
	"github.com/hotrow/hotrow/internal/wire"
	"github.com/hotrow/hotrow/rewrite"
)

// These read a table, which clears the warnings, and leave ROW_COUNT() at 0 and at 1.
const (
	noRowsSQL = "DO (SELECT 1 FROM (SELECT 1) AS hotrow)"
	oneRowSQL = "SELECT @hotrow_row_count INTO @hotrow_row_count FROM (SELECT 1) AS hotrow LIMIT 1"
	// With a number, this leaves it at -1 and FOUND_ROWS() at that number.
	someRowsSQL = "SELECT 1 FROM (SELECT 1) AS hotrow LIMIT "
)

// diagnostics are what ROW_COUNT() and SHOW WARNINGS must say of a statement that the client's
// connection never ran. They are put there only when the next statement could tell.
type diagnostics struct {
	stale bool // the server holds warnings or an error

	// disturbed means that hotrow has run something of its own since the client's last statement.
	disturbed bool

	owed     bool
	warnings uint16
	warnedOf *rewrite.Template // the statement, if it had warnings

	foundRows int // of the statement, if it was a SELECT. The server keeps that only for the next one.

	// countsUpserts means that the client reads ROW_COUNT() after a statement that counts several rows, which only the server can always answer.
	countsUpserts bool

	lastRowCount int64 // of the client's last statement, whoever answered it

	// On MariaDB: the commit that held the client's last merged change, unless a later one is pending.
	gtid        string
	gtidPending bool
	// showsGTID means that the client reads last_gtid in a way that only the server can answer.
	showsGTID bool
}

func (d *diagnostics) noteReply(response *wire.Response) {
	if d.lastRowCount, d.disturbed = int64(response.AffectedRows), false; response.HasRows || response.ErrorCode != 0 {
		d.lastRowCount = -1
	}
}

func (d *diagnostics) owe(st *statement, ok wire.OK) {
	d.owed, d.lastRowCount, d.warnings, d.warnedOf = true, int64(ok.AffectedRows), ok.Warnings, nil
	if ok.Warnings > 0 {
		d.warnedOf = st.template
	}
}

func (d *diagnostics) oweRows(count int) {
	d.owed, d.lastRowCount, d.warnings, d.warnedOf, d.foundRows = true, -1, 0, nil, count
}

// restoreDiagnostics runs before a statement is forwarded. It reports whether it has forwarded it itself.
func (c *connection) restoreDiagnostics(st *statement) (bool, error) {
	d := &c.diagnostics
	if sql, err := c.withGTID(st, st.SQL); sql != nil || err != nil {
		if err != nil {
			return false, err
		}
		return true, c.forwardRewritten(st)
	}
	if !d.owed {
		if !d.disturbed || !sqltext.MayCall(st.SQL, "ROW_COUNT") {
			return false, nil
		}
		d.warnedOf = nil
	}
	selected := d.owed && d.lastRowCount < 0
	d.owed = false
	counts := st.Verb == sqltext.Opaque || st.Mentions("ROW_COUNT")
	var err error
	switch {
	case counts && d.lastRowCount > 1 && st.Whole:
		d.countsUpserts = true
		if sql, ok := diagnosticsAsSet(st.SQL, d); ok {
			return true, c.forwardUnseen(st, wire.AppendCommand(nil, mysql.COM_QUERY, sql, c.Capabilities))
		}
		if _, replaced := withRowCount(st.SQL, st.ParsedUnder.Syntax, d.lastRowCount); replaced {
			return true, c.forwardRewritten(st)
		}
	case !counts && d.warnedOf != nil && (st.Verb == sqltext.Inspect || st.Mentions("WARNING_COUNT")):
		_, err = c.describe(d.warnedOf.Shape)
	case selected && (counts || d.stale || st.Mentions("FOUND_ROWS")):
		_, err = c.Query(fmt.Sprint(someRowsSQL, d.foundRows))
		d.stale = false
	case counts && d.lastRowCount < 0:
		_, err = c.Query("SELECT 1 LIMIT 0")
	case (counts || d.stale) && d.lastRowCount == 0:
		_, err = c.Query(noRowsSQL)
		d.stale = false
	case counts || d.stale:
		_, err = c.Query(oneRowSQL)
		d.stale = false
	}
	return false, session.UnlessRefused(err)
}

// dropOwedDiagnostics runs before a command whose reply sets ROW_COUNT() anew, but repeats the count of warnings.
func (c *connection) dropOwedDiagnostics() error {
	d := &c.diagnostics
	var err error
	if d.owed && d.stale {
		_, err = c.Query(noRowsSQL)
		d.stale = false
	}
	d.owed, d.disturbed, d.lastRowCount = false, false, 0
	return session.UnlessRefused(err)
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
		value := d.lastRowCount
		if item.Is("NUMBER") {
			value = int64(d.warnings)
		}
		assignments = append(assignments, fmt.Sprintf("@%s=%d", name.Text, value))
		if l.Peek().Kind == sqltext.End {
			return "SET " + strings.Join(assignments, ","), true
		}
	}
	return "", false
}

// withRowCount puts a number in place of each ROW_COUNT(), for when no harmless statement could leave it so.
func withRowCount(sql []byte, syntax sqltext.Syntax, count int64) (rewritten []byte, replaced bool) {
	return replacing(sql, syntax, fmt.Sprintf("CAST(%d AS SIGNED)", count), func(first sqltext.Token, l *sqltext.Lexer) bool {
		return first.IsName() && strings.EqualFold(string(first.Name()), "ROW_COUNT") && l.Next().Is("(") && l.Next().Is(")")
	})
}

var showsLastGTID = regexp.MustCompile(`(?i)^\s*SHOW\s+((SESSION|LOCAL)\s+)?VARIABLES\s+LIKE\s*['"]last_gtid['"][\s;]*$`)

// withGTID returns nil unless the text reads a last_gtid that the client's connection does not have.
func (c *connection) withGTID(st *statement, sql []byte) ([]byte, error) {
	d := &c.diagnostics
	if d.gtid == "" && !d.gtidPending || !sqltext.Mentions(sql, "LAST_GTID") {
		return nil, nil
	}
	if d.gtidPending {
		flushed, err := c.FlushModes(nil)
		if err != nil {
			return nil, err
		}
		d.gtid, d.gtidPending = backend.LaterGTID(d.gtid, flushed), false
	}
	// The connection may have committed something itself since.
	later := fmt.Sprintf("IF(CONCAT(0,SUBSTRING_INDEX(@@last_gtid,'-',-1))>%d,@@last_gtid,%s)", backend.GTIDSequence(d.gtid), sqltext.Text(d.gtid))
	if showsLastGTID.Match(sql) && c.CanRewrite() {
		return []byte("SELECT 'last_gtid' Variable_name, " + later + " Value"), nil
	}
	sql, replaced := replacing(sql, st.ParsedUnder.Syntax, later, func(first sqltext.Token, l *sqltext.Lexer) bool {
		if !first.Is("@") || !l.Next().Is("@") {
			return false
		}
		name := l.Next()
		if name.IsAny("SESSION", "LOCAL") && l.Next().Is(".") {
			name = l.Next()
		}
		return name.IsName() && strings.EqualFold(string(name.Name()), "last_gtid")
	})
	if !replaced || !c.CanRewrite() || st.Several {
		d.showsGTID = true
		return nil, nil
	}
	return sql, nil
}

// replacing puts other text in place of each run of tokens that matches, in the first statement.
func replacing(sql []byte, syntax sqltext.Syntax, text string, matches func(sqltext.Token, *sqltext.Lexer) bool) (rewritten []byte, replaced bool) {
	l, copied := sqltext.NewLexer(sql, syntax), 0
	for token := l.Next(); token.Kind != sqltext.End && !token.Is(";"); token = l.Next() {
		if ahead := l; matches(token, &ahead) {
			rewritten = append(append(rewritten, sql[copied:l.Offset()-len(token.Text)]...), text...)
			l, copied = ahead, ahead.Offset()
		}
	}
	return append(rewritten, sql[copied:]...), copied > 0
}
