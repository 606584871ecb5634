// Package access reads off SQL text which tables and routines it uses, and how. It does no I/O,
// and knows nothing of what a name stands for.
package access

import (
	"slices"
	"strings"

	"github.com/hotrow/hotrow/internal/sql/sqltext"
)

const maxUses = 256

// Events are the ways in which a statement writes rows.
type Events uint8

// The events.
const (
	Insert Events = 1 << iota
	Update
	Delete
)

// Use is a name that stands for a table, a view or a routine. It aliases the text.
type Use struct {
	Schema, Name []byte // Schema is nil if the name is not qualified
	Routine      bool
	Events       Events // of the statement that it stands in
	End          int    // of its first token in the text, unless that has an executable comment
}

// Scan is what a text does: one statement, several, or the body of a trigger or routine.
// It reuses its storage from one Read to the next.
type Scan struct {
	Uses     []Use
	assigned [][]byte // the columns and variables that a SET list stores in
	Events   Events
	Locks    bool // by FOR UPDATE, FOR SHARE or LOCK IN SHARE MODE
	Begins   bool // it may begin a transaction
	Several  bool // statements

	// Loose means that any word may name a table too, as in DDL.
	Loose bool
	// Anything means that it may use tables that it does not name, as EXECUTE does.
	Anything bool
	// Broken means that the text ends inside a token, or that servers split it differently.
	Broken bool

	variables  [][]byte // those assigned that are no columns
	sql        []byte
	syntax     sqltext.Syntax
	previous   sqltext.Token
	levels     []nesting
	first      int    // in Uses, of the statement in hand
	events     Events // of the statement in hand
	queries    int
	isRowField bool // the name in hand follows NEW.
	lockList   bool // FOR UPDATE OF
	facts      sqltext.Facts
	hasFacts   bool
}

// nesting is the state of one level of parentheses.
type nesting struct {
	query     bool // FROM starts a clause here, unlike in TRIM(x FROM y)
	from      bool
	wantTable bool
	assigning bool // in a SET list
	wantName  bool // of what is assigned next
}

// Read scans a text, to which it keeps a reference.
func (s *Scan) Read(sql []byte, syntax sqltext.Syntax) {
	*s = Scan{Uses: s.Uses[:0], assigned: s.assigned[:0], levels: append(s.levels[:0], nesting{}), sql: sql, syntax: syntax}
	s.read(sql)
	s.endStatement()
}

// OnlyAdds reports whether it writes only by adding rows, and reads none.
func (s *Scan) OnlyAdds() bool { return s.Events == Insert && s.queries == 0 && !s.Loose && !s.Several }

// LocksPartly reports whether a locking read may also read from the snapshot, as a subquery does.
func (s *Scan) LocksPartly() bool {
	return s.Locks && s.Events == 0 && (s.queries > 1 || s.lockList && len(s.Uses) > 1)
}

// Queries counts its SELECTs.
func (s *Scan) Queries() int { return s.queries }

// Names counts the times that it may name a table, from a session whose default schema is current.
// It ignores case, which may or may not matter to the server.
func (s *Scan) Names(current, schema, table string) (count int) {
	for _, use := range s.Uses {
		if !use.Routine && strings.EqualFold(string(use.Name), table) &&
			(use.Schema == nil && strings.EqualFold(current, schema) || strings.EqualFold(string(use.Schema), schema)) {
			count++
		}
	}
	if (s.Broken || s.Loose && (strings.EqualFold(current, schema) || s.MayName(schema))) && s.MayName(table) {
		count += 2
	}
	return count
}

// MayName reports whether a name may stand anywhere in the text.
func (s *Scan) MayName(name string) bool { return sqltext.MayName(s.sql, s.syntax, name) }

// Has reports whether any of the facts holds of the text. A Scan that goroutines share must have been asked once before.
func (s *Scan) Has(wanted sqltext.Fact) bool {
	if !s.hasFacts {
		s.facts, s.hasFacts = sqltext.ReadFacts(s.sql, s.syntax), true
	}
	return s.facts.Has(wanted)
}

// MayUseColumn reports whether it names a column, or takes columns without naming them.
func (s *Scan) MayUseColumn(name string) bool {
	return s.Has(sqltext.HasStar|sqltext.Natural) || s.MayName(name)
}

// OnlyShows reports whether a view, as the server prints it, does nothing with a column but offer it under its own name.
func (s *Scan) OnlyShows(column string) bool {
	isColumn := func(t sqltext.Token) bool { return t.IsName() && strings.EqualFold(string(t.Name()), column) }
	l := sqltext.NewLexer(s.sql, s.syntax)
	for token := l.Next(); token.Kind != sqltext.End; token = l.Next() {
		if isColumn(token) && (!l.Next().Is("AS") || !isColumn(l.Next())) {
			return false
		}
	}
	return s.queries == 1 && !s.Has(sqltext.Distinct)
}

// Assigns reports whether a SET list may store in a column.
func (s *Scan) Assigns(column string) bool {
	mayBeColumn := func(name []byte) bool { return strings.EqualFold(string(name), column) || !sqltext.IsPlainName(column) }
	return s.Loose || s.Broken || slices.ContainsFunc(s.assigned, mayBeColumn)
}

func (s *Scan) level() *nesting { return &s.levels[len(s.levels)-1] }

func (s *Scan) read(sql []byte) {
	l := sqltext.NewLexer(sql, s.syntax)
	for token := l.Next(); token.Kind != sqltext.End && !s.Anything; token = l.Next() {
		s.Several = s.Several || s.previous.Is(";")
		switch {
		case token.IsHint(): // which reads nothing
			continue
		case token.Kind == sqltext.Executable: // the server may skip it, by its version
			s.Loose = true
			s.read(token.ExecutableText())
			continue
		case token.Kind == sqltext.Broken:
			s.Broken = true
		case token.Kind == sqltext.Symbol:
			s.symbol(token)
		case !token.IsName() || s.previous.Is("@") && !token.Spaced:
		case token.Kind == sqltext.Word && !s.previous.Is(".") && (s.verb(token, &l) || s.clause(token, &l)):
		default:
			s.name(token, &l)
		}
		s.previous = token
	}
}

func (s *Scan) symbol(token sqltext.Token) {
	switch level := s.level(); token.Text[0] {
	case '(':
		inner := nesting{from: level.wantTable, wantTable: level.wantTable}
		level.wantTable = false
		s.levels = append(s.levels, inner)
	case ')':
		s.levels = s.levels[:max(len(s.levels)-1, 1)]
	case ',':
		level.wantTable, level.wantName = level.from, level.assigning
	case '{':
		s.Loose = true
	case ';':
		s.endStatement()
	}
}

func (s *Scan) endStatement() {
	for i := s.first; i < len(s.Uses); i++ {
		s.Uses[i].Events = s.events
	}
	s.Events |= s.events
	s.events = 0
	s.first = len(s.Uses)
	s.levels = append(s.levels[:0], nesting{})
}

// verb acts on the words that begin a statement. Inside a routine, those can follow almost anything.
func (s *Scan) verb(token sqltext.Token, l *sqltext.Lexer) bool {
	switch level := s.level(); {
	case token.Is("SELECT"):
		*level = nesting{query: true}
		s.queries++
	case token.IsAny("UPDATE", "SHARE") && s.previous.Is("FOR"), token.Is("SHARE") && s.previous.Is("IN"):
		s.Locks = true
		s.lockList = s.lockList || l.Peek().Is("OF")
		level.from = false
		if s.events == 0 && token.Is("UPDATE") && l.Peek().IsName() && s.Has(sqltext.SetsForStatement) {
			s.Anything = true // MariaDB's SET STATEMENT ... FOR UPDATE t
		}
	case token.Is("UPDATE") && s.previous.Is("KEY"):
		*level, s.events = nesting{assigning: true, wantName: true}, s.events|Update
	case token.IsAny("UPDATE", "DELETE") && s.previous.Is("ON"):
	case token.Is("UPDATE"):
		*level, s.events = nesting{query: true, from: true, wantTable: true}, s.events|Update
	case token.Is("DELETE"):
		*level, s.events = nesting{query: true, from: true, wantTable: true}, s.events|Delete
	case token.Is("INSERT") && !l.Peek().Is("("):
		*level, s.events = nesting{wantTable: true}, s.events|Insert
	case token.Is("REPLACE") && !l.Peek().Is("(") && !s.previous.Is("OR"):
		*level, s.events = nesting{wantTable: true}, s.events|Insert|Delete
	case token.Is("LOAD"):
		s.events |= Insert | Delete
	case token.Is("CALL"):
		s.use(l.Next(), l, true)
	default:
		s.otherVerb(token, l)
		return false
	}
	return true
}

func (s *Scan) otherVerb(token sqltext.Token, l *sqltext.Lexer) {
	switch leads := s.previous.Kind == sqltext.End || s.previous.Is(";"); {
	case token.Is("PREPARE") && !leads && l.Peek().IsName() && !s.previous.IsAny("DEALLOCATE", "DROP"), token.Is("EXECUTE") && l.Peek().IsName() && !l.Peek().IsAny("FROM", "ON"),
		token.Is("DROP") && l.Peek().IsAny("DATABASE", "SCHEMA"), token.IsAny("DATABASE", "SCHEMA") && s.previous.Is("REPLACE"),
		token.Is("LOCK") && s.previous.Is("READ"), token.Is("USE") && leads && s.Has(sqltext.SeveralStatements):
		s.Anything = true
	case token.IsAny("CREATE", "ALTER", "DROP", "RENAME"), token.Is("TRUNCATE") && !l.Peek().Is("("),
		leads && token.IsAny("LOCK", "FLUSH", "HANDLER", "ANALYZE", "OPTIMIZE", "REPAIR", "CHECK", "CHECKSUM", "IMPORT"):
		s.Loose = true
	case token.Is("TRANSACTION") && s.previous.Is("START"), token.IsAny("AUTOCOMMIT", "CHAIN"), leads && token.IsAny("BEGIN", "XA"):
		s.Begins = true
	}
}

// clause acts on the words that give a statement its structure.
func (s *Scan) clause(token sqltext.Token, l *sqltext.Lexer) bool {
	switch level := s.level(); {
	case token.Is("FROM"):
		level.from = level.query
		level.wantTable = level.query
		level.assigning = false
	case token.IsAny("JOIN", "ORDER", "GROUP") && s.previous.Is("FOR"): // in an index hint
	case token.IsAny("JOIN", "STRAIGHT_JOIN"):
		level.wantTable = level.from
	case token.Is("TABLE"), token.Is("TABLES") && s.previous.Is("LOCK"):
		level.wantTable, level.from = true, s.previous.Is("LOCK")
		s.queries++
	case token.Is("USING") && s.events != 0 && level.from && !l.Peek().Is("("):
		level.wantTable = true
	case token.Is("SET") && !s.previous.IsAny("CHARACTER", "CHAR"):
		*level = nesting{query: level.query, assigning: true, wantName: true}
	case token.Is("VALUES") && level.assigning: // the function, after which an upsert's list goes on
	case token.IsAny("WHERE", "GROUP", "HAVING", "ORDER", "LIMIT", "UNION", "VALUES", "DUAL", "WITH", "RETURNING"):
		*level = nesting{query: level.query}
	case token.Is("INTO"):
		level.from = false
	case token.Is("QUICK"):
		return s.previous.IsAny("DELETE", "LOW_PRIORITY")
	default:
		return token.IsAny("LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED", "IGNORE", "LATERAL")
	}
	return true
}

func (s *Scan) name(token sqltext.Token, l *sqltext.Lexer) {
	switch level, next := s.level(), l.Peek(); {
	case level.wantTable:
		level.wantTable = false
		s.use(token, l, false)
	case next.Is("."):
		if ahead := *l; ahead.Next().Is(".") && ahead.Next().IsName() && ahead.Next().Is("(") {
			s.use(token, l, true)
		}
		s.isRowField = token.Is("NEW")
		return
	case next.Is("("):
		if !isBuiltIn(token) {
			s.use(token, l, true)
		}
	case level.wantName:
		s.assigned, level.wantName = append(s.assigned, token.Name()), false
		if s.events == 0 && !s.isRowField {
			s.variables = append(s.variables, token.Name())
		}
	}
	s.isRowField = false
}

func (s *Scan) use(first sqltext.Token, l *sqltext.Lexer, routine bool) {
	use := Use{Name: first.Name(), Routine: routine, End: l.Offset()}
	if l.Peek().Is(".") {
		l.Next()
		use.Schema, use.Name = use.Name, l.Next().Name()
	}
	s.Uses, s.Anything = append(s.Uses, use), len(s.Uses)+1 >= maxUses
}
