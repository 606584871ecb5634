package rewrite

import (
	"bytes"
	"slices"
	"strings"

	"github.com/hotrow/hotrow/internal/server/schema"
	"github.com/hotrow/hotrow/internal/sql/access"
	"github.com/hotrow/hotrow/internal/sql/sqltext"
)

const maxReferenceBytes = 1 << 20

// References is what the text of a statement does with one table. It knows nothing of
// views, routines and triggers, and aliases the text.
type References struct {
	// Found is false if the statement surely does not name the table.
	Found bool
	// Unsure says why Replace would not keep the meaning, as for anything but one SELECT.
	Unsure Reason
	// Locks is set by FOR UPDATE, FOR SHARE or LOCK IN SHARE MODE.
	Locks bool
	Table *schema.Table

	sql     []byte
	names   [][]byte // that may be columns
	aliases [][]byte // one for each reference
	star    bool     // or anything else that takes columns without naming them
	splices []splice // in the order of the text
}

// splice is a stretch of the text to drop, or to replace with the derived table.
type splice struct {
	from, to int
	derived  bool
	alias    string // to add, where the text has none
}

// FindReferences reads a statement of any kind, sent by a session whose default schema is current.
// foldsCase means that the server is known to ignore the case of table names.
func FindReferences(foldsCase bool, sql []byte, syntax sqltext.Syntax, current string, table *schema.Table) References {
	s := referenceScan{References: References{sql: sql, Table: table}, current: current, foldsCase: foldsCase}
	switch {
	case !sqltext.MayName(sql, syntax, table.Name):
	case len(sql) > maxReferenceBytes:
		s.Found, s.Unsure = true, reasonTooLong
	default:
		s.run(syntax)
	}
	return s.References
}

// Count is how often the statement names the table.
func (r *References) Count() int { return len(r.aliases) }

// Uses reports whether the statement may read or write any of these columns of the table.
func (r *References) Uses(columns ...*schema.Column) bool {
	return r.Found && (r.Unsure != "" || r.star || slices.ContainsFunc(columns, r.spells))
}

func (r *References) spells(column *schema.Column) bool {
	return slices.ContainsFunc(r.names, func(name []byte) bool { return strings.EqualFold(string(name), column.Name) })
}

// Columns returns what a derived table must offer, in order; never nothing. Leaving out the
// rest keeps column grants and covering indexes working.
func (r *References) Columns() []*schema.Column {
	columns := slices.DeleteFunc(slices.Clone(r.Table.Columns), func(c *schema.Column) bool { return !r.Uses(c) || c.Invisible && !r.spells(c) })
	if len(columns) == 0 {
		return r.Table.Columns[:1]
	}
	return columns
}

// Replace returns the statement with a SELECT, given without parentheses or placeholders,
// in the place of each reference. It must not be called if Unsure is set.
func (r *References) Replace(derived string) (sql []byte) {
	at := 0
	for _, s := range r.splices {
		sql, at = append(sql, r.sql[at:s.from]...), s.to
		if s.derived {
			sql = append(sql, "("+derived+") "+s.alias...)
		}
		sql = append(sql, ' ')
	}
	return append(sql, r.sql[at:]...)
}

type placedToken struct {
	sqltext.Token
	end int
}

func (t placedToken) start() int { return t.end - len(t.Text) }

func (t placedToken) spells(name string) bool {
	return t.IsName() && strings.EqualFold(string(t.Name()), name)
}

// referenceScan finds the columns and aliases that go with the table names that an access.Scan has found.
type referenceScan struct {
	References
	current   string
	foldsCase bool
	tokens    []placedToken
	text      access.Scan

	starred   [][]byte // the qualifiers of x.*
	qualified []int    // where schema.table.column starts
	doubtful  bool     // replacing might change the meaning
	namesake  bool     // a table of the same name in another schema is used too
	accents   bool     // in a name. Which other names equal it is up to the server.
}

func (s *referenceScan) run(syntax sqltext.Syntax) {
	s.text.Read(s.sql, syntax)
	s.Locks, s.tokens = s.text.Locks, make([]placedToken, 0, 64)
	l := sqltext.NewLexer(s.sql, syntax)
	for token := l.Next(); token.Kind != sqltext.End; token = l.Next() {
		switch {
		case token.IsHint(): // which reads nothing
		case token.Kind == sqltext.Executable:
			s.Found, s.Unsure = true, ReasonHint
			return
		case token.Kind == sqltext.Broken:
			s.Found, s.Unsure = true, reasonSyntax
			return
		default:
			s.tokens = append(s.tokens, placedToken{token, l.Offset()})
		}
	}
	s.doubtful = !s.at(0).IsAny("SELECT", "(", "WITH") || s.text.Anything || s.text.Loose || s.text.Several || s.text.Events != 0
	for i := 0; i < len(s.tokens); {
		i = s.step(i)
	}
	for _, i := range s.qualified { // a derived table has no schema
		if s.isAlias(s.at(i + 2).Name()) {
			s.splices = append(s.splices, splice{from: s.at(i).start(), to: s.at(i + 1).end})
		}
	}
	slices.SortFunc(s.splices, func(a, b splice) int { return a.from - b.from })
	s.star = s.star || s.accents || slices.ContainsFunc(s.starred, s.isAlias)
	s.Found = s.Count() > 0 || s.doubtful && s.has(s.Table.Name) && (strings.EqualFold(s.current, s.Table.Schema) || s.has(s.Table.Schema))
	if s.Found && (s.doubtful || s.namesake || s.star && slices.ContainsFunc(s.Table.Columns, s.wouldShow)) {
		s.Unsure = reasonSyntax
	}
}

func (s *referenceScan) at(i int) placedToken {
	if i < 0 || i >= len(s.tokens) {
		return placedToken{}
	}
	return s.tokens[i]
}

// wouldShow reports whether a derived table may have to offer an invisible column, which * would then show.
func (s *referenceScan) wouldShow(column *schema.Column) bool {
	return column.Invisible && (s.spells(column) || s.has("NATURAL") || s.accents)
}

func (s *referenceScan) has(name string) bool {
	return slices.ContainsFunc(s.tokens, func(t placedToken) bool { return t.spells(name) })
}

func (s *referenceScan) isAlias(name []byte) bool {
	return slices.ContainsFunc(s.aliases, func(alias []byte) bool { return bytes.EqualFold(alias, name) })
}

// step reads the construct at token i and returns where the next one starts.
func (s *referenceScan) step(i int) int {
	t, next := s.at(i), s.at(i+1)
	isKeyword := !next.Is(".") || next.Spaced
	switch {
	case slices.ContainsFunc(s.text.Uses, func(use access.Use) bool { return use.End == t.end && !use.Routine }):
		return s.tableName(i)
	case t.Is("*") && next.IsAny(",", "FROM", "INTO"), t.Is("NATURAL") && isKeyword:
		s.star = true
	case t.Is("@") && next.IsName():
		return i + 2
	case t.IsAny("TABLE", "MATCH", "DEFAULT", "PROCEDURE") && isKeyword, t.Is(".") && s.at(i-1).IsAny("FROM", "JOIN", "STRAIGHT_JOIN", ",", "("),
		t.spells(s.Table.Name) && next.IsAny("AS", "(") && s.has("WITH"): // a common table expression may hide the table
		s.doubtful = true
	case t.IsName() && (!isKeyword || !t.IsAny("FROM", "JOIN", "SELECT")):
		return s.columnName(i)
	}
	return i + 1
}

// columnName reads column, table.column or schema.table.column, or a word of no interest.
func (s *referenceScan) columnName(i int) int {
	last := i
	for s.at(last + 1).Is(".") {
		last += 2
	}
	if last-i == 4 && s.at(i).spells(s.Table.Schema) {
		s.qualified = append(s.qualified, i)
	}
	switch t := s.at(last); {
	case t.Is("*"):
		s.starred = append(s.starred, s.at(last-2).Name())
	case !t.IsName(), t.spells("_rowid"):
		s.doubtful = true
	default:
		s.names, s.accents = append(s.names, t.Name()), s.accents || !sqltext.IsPlainName(string(t.Name()))
	}
	return last + 1
}

func (s *referenceScan) tableName(first int) int {
	inSchema, last := s.current, first
	if s.at(first + 1).Is(".") {
		inSchema, last = string(s.at(first).Name()), first+2
	}
	switch name := s.at(last); {
	case !name.spells(s.Table.Name):
	case !strings.EqualFold(inSchema, s.Table.Schema):
		s.namesake = true
	default:
		// Whether another spelling is the same table depends on lower_case_table_names.
		s.doubtful = s.doubtful || !s.foldsCase && (inSchema != s.Table.Schema || string(name.Name()) != s.Table.Name)
		return s.reference(first, last)
	}
	return last + 1
}

var (
	wordsAfterTable = strings.Fields(`WHERE GROUP HAVING ORDER LIMIT UNION EXCEPT INTERSECT FOR INTO LOCK JOIN INNER
		CROSS LEFT RIGHT NATURAL STRAIGHT_JOIN ON USING USE FORCE IGNORE FETCH`)
	// These are aliases on some servers, or do not apply to a derived table.
	doubtfulAfterTable = strings.Fields("PARTITION WINDOW OFFSET MINUS QUALIFY TABLESAMPLE PROCEDURE = .")
)

// reference notes the name from token first to last, with its alias. It drops index hints.
func (s *referenceScan) reference(first, last int) int {
	replaced := splice{from: s.at(first).start(), to: s.at(last).end, derived: true}
	alias, next := s.at(last), last+1
	switch t := s.at(next); {
	case t.IsAny(doubtfulAfterTable...), t.Is("FOR") && s.at(next+1).Is("SYSTEM_TIME"):
		s.doubtful = true
	case t.Is("AS"):
		alias, next = s.at(next+1), next+2
	case t.IsName() && !t.IsAny(wordsAfterTable...):
		alias, next = t, next+1
	default:
		replaced.alias = sqltext.Name(s.Table.Name)
	}
	s.aliases, s.splices = append(s.aliases, alias.Name()), append(s.splices, replaced)
	for s.at(next).IsAny("USE", "FORCE", "IGNORE") {
		length := slices.IndexFunc(s.tokens[next:], func(t placedToken) bool { return t.Is(")") })
		if length < 0 {
			s.doubtful = true
			break
		}
		s.splices = append(s.splices, splice{from: s.at(next).start(), to: s.at(next + length).end})
		next += length + 1
	}
	return next
}
