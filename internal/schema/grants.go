package schema

import (
	"regexp"
	"slices"
	"strings"

	"github.com/hotrow/hotrow/internal/backend"
	"github.com/hotrow/hotrow/internal/sqltext"
)

// Grants are the privileges of hotrow's account, with those of its active roles.
type Grants struct {
	account string
	lines   []grant
}

// grant is one line of SHOW GRANTS. An empty schema or table stands for all.
type grant struct {
	revoke        bool
	privileges    []string
	schema, table string
}

// LoadGrants reads SHOW GRANTS, since information_schema leaves out roles.
func LoadGrants(conn *backend.Conn) (Grants, error) {
	results, err := conn.Run("SHOW GRANTS", "SELECT CURRENT_USER()")
	if err != nil {
		return Grants{}, err
	}
	account := string(results[1].Rows[0][0])
	at := strings.LastIndexByte(account, '@')
	grants := Grants{account: sqltext.Name(account[:at]) + "@" + sqltext.Name(account[at+1:])}
	for _, row := range results[0].Rows {
		if line, ok := parseGrant(row[0]); ok {
			grants.lines = append(grants.lines, line)
		}
	}
	return grants, nil
}

func parseGrant(line []byte) (grant, bool) {
	l := sqltext.NewLexer(line, sqltext.Syntax{})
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
	schema, dot, table := l.Next(), l.Next(), l.Next()
	if !schema.Is("*") {
		g.schema = string(schema.Name())
	}
	if !table.Is("*") {
		g.table = string(table.Name())
	}
	return g, dot.Is(".")
}

// Allow reports whether a privilege covers the whole table.
func (g Grants) Allow(privilege, schema, table string) bool {
	var global, revoked, exact, hasExact, pattern bool
	for _, line := range g.lines {
		has := slices.Contains(line.privileges, privilege) || slices.Contains(line.privileges, "ALL PRIVILEGES")
		switch {
		case line.revoke:
			revoked = revoked || has && line.schema == schema
		case line.schema == "":
			global = global || has
		case line.table != "":
			if has && line.schema == schema && line.table == table {
				return true
			}
		case line.schema == schema:
			exact, hasExact = exact || has, true
		default:
			pattern = pattern || has && matchesLike(line.schema, schema)
		}
	}
	// The server applies only the closest match among schema grants.
	return global && !revoked || exact || pattern && !hasExact
}

// Missing returns the GRANT statement for those privileges that the account lacks, or "".
func (g Grants) Missing(schema, table string, privileges ...string) string {
	lacking := slices.DeleteFunc(slices.Clone(privileges), func(p string) bool { return g.Allow(p, schema, table) })
	if len(lacking) == 0 {
		return ""
	}
	return "GRANT " + strings.Join(lacking, ", ") + " ON " + sqltext.TableName(schema, table) + " TO " + g.account + ";"
}

var likeToRegexp = strings.NewReplacer(`\\_`, "_", `\\%`, "%", "_", ".", "%", ".*")

func matchesLike(pattern, name string) bool {
	matched, _ := regexp.MatchString("^"+likeToRegexp.Replace(regexp.QuoteMeta(pattern))+"$", name)
	return matched
}
