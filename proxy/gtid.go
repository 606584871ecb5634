package proxy

import (
	"fmt"
	"strings"
	"time"

	"github.com/hotrow/hotrow/internal/client/session"
	"github.com/hotrow/hotrow/internal/server/backend"
	"github.com/hotrow/hotrow/internal/server/schema"
	"github.com/hotrow/hotrow/internal/sql/sqltext"
	"github.com/hotrow/hotrow/rewrite"
)

// lastGTID is what MariaDB's variable of that name must say of changes that other connections have committed.
type lastGTID struct {
	value   string
	pending bool // a later change has yet to be flushed
	// hidden means that the client reads it in a way that only the server can answer.
	hidden bool
}

var sessionVariables = &schema.Table{Schema: "information_schema", Name: "SESSION_VARIABLES"}

// The server shows an account the routines that it may call, and the bodies of some.
const suspectRoutinesSQL = "SELECT 1 FROM information_schema.ROUTINES WHERE @@log_bin AND ROUTINE_SCHEMA NOT IN ('mysql','sys') AND " +
	"(ROUTINE_DEFINITION IS NULL OR LOCATE('last_gtid',ROUTINE_DEFINITION)) LIMIT 1"

// proveRoutines checks that the client can call none that may read last_gtid, where hotrow's own account cannot tell.
func (c *connection) proveRoutines() (rewrite.Reason, error) {
	account := &c.proofs.account
	proof, err := c.proofs.recall(claim{question: suspectRoutinesSQL}, func() (session.Proof, error) {
		if proof, known := c.server.proofs.find(sharedClaim{grants: account.digest}, time.Now()); known || !account.grants.AllowAnywhere("EXECUTE") {
			return proof, nil
		}
		found, err := c.Query(suspectRoutinesSQL)
		if err != nil {
			return refusedAs(reasonRoutine, err)
		}
		var proof session.Proof
		if len(found.Rows) > 0 {
			proof.Obstacle = reasonRoutine
		}
		c.server.proofs.add(sharedClaim{grants: account.digest}, proof, time.Now())
		return proof, nil
	})
	return proof.Obstacle, err
}

// withGTID returns nil unless the text reads a last_gtid that the client's connection does not have.
func (c *connection) withGTID(st *statement, sql []byte) ([]byte, error) {
	g := &c.diagnostics.gtid
	if c.MariaDB && st.Verb == sqltext.Opaque && st.Has(sqltext.Prepares) && st.Has(sqltext.ReadsLastGTID) {
		g.hidden = true
	}
	if g.value == "" && !g.pending || st.Verb == sqltext.Define || !st.Has(sqltext.ReadsLastGTID|sqltext.ListsVariables) {
		return nil, nil
	}
	if g.pending {
		flushed, err := c.server.keepers.Flush(c.asClient(), nil)
		if err != nil {
			return nil, err
		}
		g.value, g.pending = backend.LaterGTID(g.value, flushed), false
	}
	var rewritten []byte
	if c.CanRewrite() && !st.Several {
		rewritten = c.replaceGTID(st, sql)
	}
	g.hidden = g.hidden || rewritten == nil
	return rewritten, nil
}

func (c *connection) replaceGTID(st *statement, sql []byte) []byte {
	owed := c.diagnostics.gtid.value
	// The connection may have committed something itself since.
	later := fmt.Sprintf("IF(CONCAT(0,SUBSTRING_INDEX(@@last_gtid,'-',-1))>%d,@@last_gtid,%s)", backend.GTIDSequence(owed), sqltext.Text(owed))
	listed := "IF(VARIABLE_NAME='LAST_GTID'," + later + ",VARIABLE_VALUE)"
	const from = " FROM information_schema.SESSION_VARIABLES"
	if st.Verb == sqltext.Inspect && st.Has(sqltext.ListsVariables) {
		return fmt.Appendf(nil, "SELECT * FROM (SELECT LOWER(VARIABLE_NAME) Variable_name,%s Value%s) v %s ORDER BY 1", listed, from, filterOfShow(sql, st.Syntax))
	}
	if st.Has(sqltext.ListsVariables) {
		refs := rewrite.FindReferences(true, sql, st.Syntax, st.ParsedUnder.Schema, sessionVariables)
		if !refs.Found || refs.Unsure != "" || st.Has(sqltext.ReadsLastGTID) {
			return nil
		}
		return refs.Replace("SELECT VARIABLE_NAME," + listed + " VARIABLE_VALUE" + from)
	}
	if !runsAtOnce(st) && !st.StartsWith("CALL") {
		return nil
	}
	return replacing(sql, st.Syntax, later, func(first sqltext.Token, l *sqltext.Lexer) bool {
		if !first.Is("@") || !l.Next().Is("@") {
			return false
		}
		name := l.Next()
		if name.IsAny("SESSION", "LOCAL") && l.Next().Is(".") {
			name = l.Next()
		}
		return name.IsName() && strings.EqualFold(string(name.Name()), "last_gtid")
	})
}

// filterOfShow turns what follows SHOW VARIABLES into a WHERE clause.
func filterOfShow(sql []byte, syntax sqltext.Syntax) string {
	l := sqltext.NewLexer(sql, syntax)
	for l.Peek().IsAny("SHOW", "SESSION", "LOCAL", "VARIABLES") {
		l.Next()
	}
	start, isPattern := l.Offset(), l.Peek().Is("LIKE")
	for next := l.Peek(); next.Kind != sqltext.End && !next.Is(";"); next = l.Peek() {
		l.Next()
	}
	if isPattern {
		return "WHERE Variable_name " + string(sql[start:l.Offset()])
	}
	return string(sql[start:l.Offset()])
}
