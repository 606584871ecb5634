package merge

import (
	"regexp"
	"testing"

	"github.com/hotrow/hotrow/test/harness"
)

// MediaWiki's connections are in the binary character set, where a literal is bytes and a column keeps its collation.
func TestStringsOfABinaryConnectionMeanWhatTheyDoToTheServer(t *testing.T) {
	t.Parallel()
	const pages = `CREATE TABLE pages (title VARBINARY(20) PRIMARY KEY, name VARCHAR(20) CHARSET utf8mb4 NOT NULL UNIQUE, hits INT NOT NULL,
		touched BINARY(4), note VARCHAR(4) CHARSET utf8mb4, old VARCHAR(4) CHARSET latin1);
		INSERT INTO pages (title, name, hits) VALUES ('Main', 'main', 0), (X'C3A9FF', 'été', 0)`
	const hit, everything = "UPDATE pages SET hits = hits + 1", "SELECT HEX(title), hits, HEX(touched), HEX(note), HEX(old) FROM pages ORDER BY 1"
	direct := harness.New(t, pages).Direct.Conn("charset=binary")
	proxy := harness.New(t, pages).Serve(rule("pages", "hits"))
	conn := proxy.Conn("charset=binary")
	for _, c := range []struct {
		sql       string
		args      []any
		mustMerge bool
	}{
		{sql: hit + " WHERE title = 'Main'", mustMerge: true},
		{sql: hit + ", touched = '2026' WHERE title = 'Main'", mustMerge: true},
		{sql: hit + " WHERE title = ?", args: []any{"Main"}, mustMerge: true},
		{sql: "UPDATE pages SET hits = hits + '2' WHERE title = 'Main'"},
		{sql: hit + " WHERE title = 'MAIN'"},
		{sql: hit + " WHERE title = '\xc3\xa9\xff'"},
		{sql: hit + " WHERE title = ?", args: []any{"\xc3\xa9\xff"}},
		{sql: hit + " WHERE name = 'main'"},
		{sql: hit + " WHERE name = 'MAIN'"},
		{sql: hit + " WHERE name = ?", args: []any{"MAIN"}},
		{sql: hit + " WHERE name = 'ÉTÉ'"},
		{sql: hit + " WHERE name = '\xff'"},
		{sql: hit + " WHERE title = 'Main' AND name = 'MAIN '"},
		{sql: hit + ", note = 'é', old = 'é', touched = 'é' WHERE title = 'Main'"},
		{sql: hit + ", old = ? WHERE title = 'Main'", args: []any{"ü"}},
		{sql: hit + ", note = '\xff' WHERE title = 'Main'"},
		{sql: hit + ", old = 'ééé' WHERE title = 'Main'"},
	} {
		before := proxy.Statements("merged")
		got, want := answer(t, conn, c.sql, c.args...), answer(t, direct, c.sql, c.args...)
		harness.Equal(t, c.sql, withoutSchema(got), withoutSchema(want))
		harness.Equal(t, "rows after "+c.sql, conn.Text(everything), direct.Text(everything))
		if c.mustMerge {
			harness.Equal(t, "merged "+c.sql, proxy.Statements("merged"), before+1)
		}
	}
}

var schemaName = regexp.MustCompile(`db\d+`)

// withoutSchema is for errors that name the schema, which differs between hotrow's side and the direct one.
func withoutSchema(answer string) string { return schemaName.ReplaceAllString(answer, "") }
