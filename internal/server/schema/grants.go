package schema

import (
	"regexp"
	"slices"
	"strings"

	"github.com/hotrow/hotrow/internal/config/rules"
	"github.com/hotrow/hotrow/internal/server/backend"
	"github.com/hotrow/hotrow/internal/sql/sqltext"
)

// Grants are the privileges of hotrow's account, with those of its active roles. No server says
// whether an account has TRIGGER, so they are read off SHOW GRANTS, and a doubtful one counts as missing.
type Grants struct {
	text     string
	account  string
	lines    []grant
	literal  bool // partial_revokes is on, and so a schema's name is no pattern
	foldCase bool
}

// grant is one line of SHOW GRANTS. An empty schema or table stands for all.
type grant struct {
	revoke        bool
	privileges    []string
	schema, table string
}

// LoadGrants returns the privileges that a connection has.
func LoadGrants(conn *backend.Conn) (Grants, error) {
	results, err := conn.Run(backend.GrantsSQL, "SELECT CURRENT_USER(), @@lower_case_table_names<>0, 0 /*!80016 OR @@partial_revokes */")
	if err != nil {
		return Grants{}, err
	}
	grants, account := ParseGrants(results[0]), results[1].Cell(0)
	at := strings.LastIndexByte(account, '@')
	grants.account = sqltext.Name(account[:at]) + "@" + sqltext.Name(account[at+1:])
	grants.foldCase, grants.literal = results[1].Cell(1) == "1", results[1].Cell(2) == "1"
	grants.text, err = conn.Grants(results[0])
	return grants, err
}

// ParseGrants takes the result of SHOW GRANTS, for any account.
func ParseGrants(shown backend.Result) (g Grants) {
	for _, row := range shown.Rows {
		if line, ok := parseGrant(row[0]); ok {
			g.lines = append(g.lines, line)
		}
	}
	return g
}

// AllowAnywhere reports whether the account has a privilege on anything at all.
func (g Grants) AllowAnywhere(privilege string) bool {
	return slices.ContainsFunc(g.lines, func(line grant) bool { return !line.revoke && line.has(privilege) })
}

// ReachBeyond reports whether the account may use a table or view of another schema than this one and the server's own.
func (g Grants) ReachBeyond(schema string) bool {
	return slices.ContainsFunc(g.lines, func(line grant) bool {
		if line.schema == "" {
			return slices.ContainsFunc([]string{"SELECT", "INSERT", "UPDATE", "DELETE"}, line.has)
		}
		return !line.revoke && strings.ReplaceAll(line.schema, `\`, "") != schema && !rules.IsSystemSchema(line.schema)
	})
}

func (line grant) has(privilege string) bool {
	return slices.Contains(line.privileges, privilege) || slices.Contains(line.privileges, "ALL PRIVILEGES")
}

func parseGrant(line []byte) (grant, bool) {
	// The session's settings choose the quotes of names, and nothing before the account is a string.
	l := sqltext.NewLexer(line, sqltext.Syntax{ANSIQuotes: true})
	g := grant{revoke: l.Next().Is("REVOKE")}
	// A privilege keeps all its words, so neither CREATE VIEW nor SELECT (col) passes for more.
	var words []string
	for token := l.Next(); !token.Is("ON"); token = l.Next() {
		switch {
		case token.Kind == sqltext.End:
			return g, false
		case token.Is(","):
			g.privileges, words = append(g.privileges, strings.Join(words, " ")), nil
		default:
			words = append(words, string(token.Text))
		}
	}
	g.privileges = append(g.privileges, strings.Join(words, " "))
	if l.Peek().IsAny("FUNCTION", "PROCEDURE", "PACKAGE") { // only EXECUTE and ALTER ROUTINE, so it passes for no grant on a table
		l.Next()
	}
	schema := l.Next()
	dot := l.Next()
	table := l.Next()
	if !schema.Is("*") {
		g.schema = string(schema.Name())
	}
	if !table.Is("*") {
		g.table = string(table.Name())
	}
	return g, dot.Is(".")
}

// Allow reports whether a privilege surely covers a whole table. With an empty table it asks
// of the whole schema, and with an empty schema of every schema that no partial revoke names.
func (g Grants) Allow(privilege, schema, table string) bool {
	if g.foldCase {
		schema, table = strings.ToLower(schema), strings.ToLower(table)
	}
	var global, revoked, onSchema, mayBeOverridden bool
	for _, line := range g.lines {
		has := line.has(privilege)
		switch {
		case line.revoke:
			revoked = revoked || has && schema != "" && (strings.EqualFold(line.schema, schema) || matchesLike(line.schema, schema))
		case line.schema == "":
			global = global || has
		case schema == "":
		case line.table != "":
			if has && line.schema == schema && line.table == table {
				return true
			}
		case line.schema == schema || matchesLike(line.schema, schema):
			// The server applies only one of the schema grants that match, and versions differ on which.
			mayBeOverridden = mayBeOverridden || !has
			onSchema = onSchema || has && (!g.literal || line.schema == schema)
		}
	}
	return global && !revoked || onSchema && !mayBeOverridden
}

// Missing returns the GRANT statement for those privileges that the account lacks, or "".
func (g Grants) Missing(schema, table string, privileges ...string) string {
	lacking := slices.DeleteFunc(slices.Clone(privileges), func(p string) bool { return g.Allow(p, schema, table) })
	if len(lacking) == 0 {
		return ""
	}
	on := sqltext.TableName(schema, table)
	switch {
	case schema == "":
		on = "*.*"
	case table == "":
		on = sqltext.Name(schema) + ".*"
	}
	return "GRANT " + strings.Join(lacking, ", ") + " ON " + on + " TO " + g.account + ";"
}

// ShowMetadataOf reports whether the server shows the account every table, view and trigger of a schema.
func (g Grants) ShowMetadataOf(schema string) bool {
	return g.Allow("SELECT", schema, "") && g.Allow("TRIGGER", schema, "")
}

// MissingMetadataGrant returns the GRANT statement that lets the account read every view, trigger and routine, or "".
func (g Grants) MissingMetadataGrant() string {
	privileges := []string{"SELECT", "SHOW VIEW", "TRIGGER"}
	if everywhere := g.Missing("", "", privileges...); everywhere != "" {
		return everywhere
	}
	for _, line := range g.lines {
		if missing := g.Missing(line.schema, "", privileges...); line.revoke && missing != "" && !rules.IsSystemSchema(line.schema) { // as a managed server has for mysql
			return missing
		}
	}
	return ""
}

var likeToRegexp = strings.NewReplacer(`\\_`, "_", `\\%`, "%", "_", ".", "%", ".*")

// matchesLike goes by bytes, as the server does, so _ matches no character beyond ASCII.
func matchesLike(pattern, name string) bool {
	bytewise := func(text string) string {
		var runes []rune
		for _, b := range []byte(text) {
			runes = append(runes, rune(b))
		}
		return string(runes)
	}
	matched, _ := regexp.MatchString("(?s)^"+likeToRegexp.Replace(regexp.QuoteMeta(bytewise(pattern)))+"$", bytewise(name))
	return matched
}

// MissingOnSchema returns one GRANT statement that serves any rule with a * in a schema, or "" if no rule needs one.
func (g Grants) MissingOnSchema(schema string) string {
	if schema == rules.Any {
		schema = ""
	}
	if g.Missing(schema, "", "SELECT", "UPDATE", "TRIGGER") == "" {
		return ""
	}
	return g.Missing(schema, "", "SELECT", "INSERT", "UPDATE", "SHOW VIEW", "TRIGGER")
}

// GrantError says that hotrow's account may not use a table. Either statement would cure that.
type GrantError struct{ OnTable, OnSchema string }

func (e *GrantError) Error() string { return "hotrow's account lacks a grant; run: " + e.OnTable }
