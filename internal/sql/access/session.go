package access

import (
	"slices"
	"strings"

	"github.com/hotrow/hotrow/internal/sql/sqltext"
)

var (
	// sessionFunctions are the built-in ones whose result or effect belongs to a connection. MATCH misses uncommitted changes.
	sessionFunctions = strings.Fields("CONNECTION_ID GET_LOCK MATCH RAND RELEASE_LOCK")
	sessionWords     = strings.Fields("@ CURRVAL DUMPFILE LASTVAL NEXTVAL OUTFILE SETVAL")
	// signalItems follow SET in SIGNAL.
	signalItems = strings.Fields("MESSAGE_TEXT MYSQL_ERRNO")
)

// UsesSession reports whether the text itself may read or change the state of its session,
// other than LAST_INSERT_ID() and what describes the statement before it.
func (s *Scan) UsesSession() bool {
	if s.Anything || s.Broken || s.Loose || s.Begins {
		return true
	}
	l, declared := sqltext.NewLexer(s.sql, s.syntax), []string(nil)
	var previous sqltext.Token
	for token := l.Next(); token.Kind != sqltext.End; previous, token = token, l.Next() {
		switch {
		case token.IsAny(sessionWords...), token.Is("FOR") && previous.IsAny("VALUE", "HANDLER") && !l.Peek().IsAny("UPDATE", "SHARE"),
			token.Is("(") && (previous.IsAny(sessionFunctions...) || previous.Is("USER") && l.Peek().Is(")")):
			return true
		case previous.Is("DECLARE"):
			declared = append(declared, strings.ToUpper(string(token.Name())))
		}
	}
	// What a body stores in is a system variable, unless it has declared it.
	return slices.ContainsFunc(s.variables, func(name []byte) bool {
		upper := strings.ToUpper(string(name))
		return !slices.Contains(declared, upper) && !slices.Contains(signalItems, upper)
	})
}

// IsSelfContained is false if a statement, or a column's attributes, may call a stored function, or read or change
// the state of the session but for LAST_INSERT_ID(value) in a statement.
func IsSelfContained(sql string, isStatement bool) bool {
	l := sqltext.NewLexer([]byte(sql), sqltext.Syntax{})
	inHead := isStatement && l.Peek().Is("INSERT") // where a parenthesis after the table's name opens a list of columns
	var previous sqltext.Token
	for token := l.Next(); token.Kind != sqltext.End; previous, token = token, l.Next() {
		switch ahead := l; {
		case token.Kind == sqltext.Broken, token.Kind == sqltext.Executable && isStatement,
			token.IsAny("@", "CURRENT_USER", "CURRENT_ROLE", "NEXTVAL", "CURRVAL", "FOR", "RETURNING", "SOUNDS"):
			return false
		case token.IsAny("(", "SET", "VALUE", "VALUES"):
			inHead = false
		case inHead || !token.IsName() || !ahead.Next().Is("("):
		case token.Is("LAST_INSERT_ID") && isStatement && !previous.Is(".") && !l.Peek().Spaced && !ahead.Peek().Is(")"):
		case previous.Is(".") || !token.IsAny(sessionFree...) || l.Peek().Spaced && token.IsAny(storedIfSpaced...):
			return false
		}
	}
	return true
}

// ObjectsLeft are the facts of a text that may leave its session with a temporary table or a named lock.
const ObjectsLeft = sqltext.DefinesTemporary | sqltext.TakesNamedLock
