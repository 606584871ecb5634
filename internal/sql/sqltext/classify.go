package sqltext

import "strconv"

// Verb is what the first words of a statement say about it.
type Verb uint8

// The verbs.
const (
	// Opaque statements can do anything: CALL, EXECUTE, an executable comment, unknown syntax.
	Opaque  Verb = iota
	Select       // and what else only reads rows
	Update       // of Summary.Table, and maybe others
	Insert       // into Summary.Table
	Modify       // DELETE, REPLACE, LOAD, WITH
	Inspect      // SHOW, DESCRIBE, GET DIAGNOSTICS
	Begin
	Commit
	Rollback // of the whole transaction
	Savepoint
	SetAutocommit
	Configure // SET, USE
	Lock      // LOCK, UNLOCK
	Define    // DDL
	KillQuery // of Summary.ConnectionID
)

// KeepsSettings reports whether a statement leaves alone all session state that the status
// flags do not show.
func (v Verb) KeepsSettings() bool { return v != Opaque && v != Configure && v != Lock && v != Define }

// Summary is the start of a statement. Its slices alias the statement.
type Summary struct {
	Verb          Verb
	Schema, Table []byte // Schema is nil if the table is not qualified
	ConnectionID  uint32
}

// Classify reads the first few tokens of a statement. It needs no connection settings.
func Classify(sql []byte) Summary {
	l := NewLexer(sql, Syntax{ANSIQuotes: true})
	first := l.Next()
	switch {
	case first.IsAny("SELECT", "(", "DO", "TABLE", "VALUES"):
		return Summary{Verb: Select}
	case first.Is("UPDATE"):
		return target(&l, Update)
	case first.Is("INSERT"):
		return target(&l, Insert)
	case first.IsAny("DELETE", "REPLACE", "LOAD", "WITH"):
		return Summary{Verb: Modify}
	case first.IsAny("SHOW", "DESC", "DESCRIBE", "EXPLAIN", "GET") && !l.Peek().Is("ANALYZE") && l.Peek().Kind != Executable:
		return Summary{Verb: Inspect}
	case first.IsAny("LOCK", "UNLOCK"):
		return Summary{Verb: Lock}
	case first.IsAny("CREATE", "ALTER", "DROP", "RENAME", "TRUNCATE"):
		return Summary{Verb: Define}
	case first.Is("KILL"):
		return killQuery(&l)
	default:
		return Summary{Verb: sessionVerb(first, &l)}
	}
}

func sessionVerb(first Token, l *Lexer) Verb {
	switch second := l.Next(); {
	case first.IsAny("COMMIT", "ROLLBACK") && (second.Kind == Executable || l.Peek().Kind == Executable):
		return Opaque
	case first.Is("BEGIN") && (second.Is("WORK") || isLast(second)), first.Is("START") && second.Is("TRANSACTION"):
		return Begin
	case first.Is("COMMIT"):
		return Commit
	case first.IsAny("SAVEPOINT", "RELEASE"), first.Is("ROLLBACK") && (second.Is("TO") || l.Peek().Is("TO")):
		return Savepoint
	case first.Is("ROLLBACK"):
		return Rollback
	case first.Is("SET") && second.Is("AUTOCOMMIT") && l.Next().Is("=") &&
		l.Next().Kind != Executable && isLast(l.Next()):
		return SetAutocommit
	case first.Is("USE"), first.Is("SET") && !second.Is("STATEMENT") && second.Kind != Executable:
		return Configure
	default:
		return Opaque
	}
}

func isLast(t Token) bool { return t.Kind == End || t.Is(";") }

func target(l *Lexer, verb Verb) Summary {
	name := l.Next()
	for name.IsHint() || name.IsAny("LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED", "IGNORE", "INTO") {
		name = l.Next()
	}
	summary := Summary{Verb: verb}
	if !name.IsName() {
		return summary
	}
	summary.Table = name.Name()
	if l.Next().Is(".") {
		summary.Schema, summary.Table = summary.Table, l.Next().Name()
	}
	return summary
}

func killQuery(l *Lexer) Summary {
	word := l.Next()
	if word.IsAny("HARD", "SOFT") {
		word = l.Next()
	}
	id, err := strconv.ParseUint(string(l.Next().Text), 10, 32)
	if err != nil || !word.Is("QUERY") || !isLast(l.Next()) {
		return Summary{Verb: Inspect} // like SHOW, it touches no rows and no settings
	}
	return Summary{Verb: KillQuery, ConnectionID: uint32(id)}
}
