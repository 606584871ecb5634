package merge

import (
	"testing"

	"github.com/hotrow/hotrow/test/harness"
)

func TestConnectionStateThatABatchWouldNotShare(t *testing.T) {
	env, proxy := serveLikes(t, "CREATE TABLE other (id INT)",
		"CREATE PROCEDURE shadow() CREATE TEMPORARY TABLE likes AS SELECT 1 AS id, 100 AS cnt")
	type state struct{ reason, enter, leave string }
	states := []state{
		{"transaction", "BEGIN", "ROLLBACK"},
		{"transaction", "SET autocommit = 0", "ROLLBACK; SET autocommit = 1"},
		{"transaction", "XA START 'x'", "XA END 'x'; XA ROLLBACK 'x'"},
		{"locked_or_read_only", "LOCK TABLES likes WRITE", "UNLOCK TABLES"},
		{"locked_or_read_only", "LOCK TABLES likes READ", "UNLOCK TABLES"},
		{"locked_or_read_only", "LOCK TABLES other READ", "UNLOCK TABLES"},
		{"session", "FLUSH TABLES other WITH READ LOCK", "UNLOCK TABLES"},
		{"locked_or_read_only", "SET SESSION TRANSACTION READ ONLY", "SET SESSION TRANSACTION READ WRITE"},
		{"session", "SET TRANSACTION READ ONLY", "COMMIT"},
		{"temporary_table", "CREATE TEMPORARY TABLE likes AS SELECT 1 AS id, 100 AS cnt", "DROP TEMPORARY TABLE likes"},
		{"session", "CALL shadow()", "DROP TEMPORARY TABLE likes"},
		{"session", "SET sql_log_bin = 0", "SET sql_log_bin = 1"},
		{"session", "/*!40101 SET sql_log_bin = 0 */", "SET sql_log_bin = 1"},
		{"session", "SET timestamp = 1000000000", "SET timestamp = DEFAULT"},
		{"sql_mode", "SET sql_mode = PAD_CHAR_TO_FULL_LENGTH", "SET sql_mode = DEFAULT"},
		{"charset", "SET NAMES gbk", "SET NAMES utf8mb4"},
	}
	for _, s := range states {
		t.Run(s.enter, func(t *testing.T) {
			visit := func(conn *harness.Conn) string {
				env.Admin.MustExec("UPDATE likes SET cnt = 0")
				conn.MustExec(s.enter)
				got := answer(t, conn, like) + answer(t, conn, like)
				conn.MustExec(s.leave)
				return got + ", total " + env.Admin.Text(countLikes)
			}
			conn := proxy.As(env.Root).Conn("multiStatements=true")
			mustMerge(t, proxy, conn, like)
			merged, counted := proxy.Statements("merged"), proxy.NotMerged(s.reason)
			harness.Equal(t, "outcome", visit(conn), visit(env.Direct.As(env.Root).Conn("multiStatements=true")))
			harness.Equal(t, "merged", proxy.Statements("merged"), merged)
			harness.Equal(t, "counted as "+s.reason, proxy.NotMerged(s.reason) > counted, true)
			conn.MustExec(like) // the first after CALL or XA is forwarded
			mustMerge(t, proxy, conn, like)
		})
	}
}

func TestSettingsKeepTheirMeaning(t *testing.T) {
	env, proxy := serveLikes(t, "ALTER TABLE likes ADD note VARCHAR(9), ADD at TIMESTAMP NULL, ADD local DATETIME")
	const (
		reset = "UPDATE likes SET cnt = 0, note = NULL, at = NULL, local = NULL"
		dump  = "SELECT cnt, HEX(note), at, ROUND(TIMESTAMPDIFF(MINUTE, UTC_TIMESTAMP(), local) / 60) FROM likes"
	)
	for _, c := range [][2]string{
		{"time_zone='%2B05:00'", "at = '2026-01-01 12:00:00', local = NOW()"},
		{"time_zone='-08:00'", "at = '2026-01-01 12:00:00', local = NOW()"},
		{"sql_mode=NO_BACKSLASH_ESCAPES", `note = 'a\nb\'`},
		{"sql_mode=ANSI_QUOTES", `"note" = 'a"b'`},
		{"charset=utf8mb4", "note = 'é😀'"},
		{"charset=latin1", "note = 'plain'"},
	} {
		newRace(env, proxy, reset, dump, c[0]).mustMerge(t, "UPDATE likes SET cnt = cnt + 1, "+c[1]+" WHERE id = 1")
	}
	newRace(env, proxy, reset, dump, "charset=latin1").mustForward(t, "value", "UPDATE likes SET cnt = cnt + 1, note = 'é' WHERE id = 1")
}

func TestCurrentSchemaPicksTheTable(t *testing.T) {
	env, proxy := serveLikes(t)
	other := harness.New(t, createLikes)
	conn := proxy.As(env.Root).Conn()
	mustMerge(t, proxy, conn, like)
	prepared, err := conn.PrepareContext(t.Context(), like)
	harness.Must(t, err)
	defer prepared.Close()

	conn.MustExec("USE " + other.Schema)
	harness.Equal(t, "merged in another schema", merges(t, proxy, conn, like), false)
	mustMerge(t, proxy, conn, env.Expand("UPDATE $db.likes SET cnt = cnt + 1 WHERE id = 1"))
	_, err = prepared.ExecContext(t.Context()) // still means the schema that it was prepared in
	harness.Must(t, err)
	conn.MustExec("use `" + env.Schema + "`")
	mustMerge(t, proxy, conn, like)
	harness.Equal(t, "ruled total", env.Admin.Int(countLikes), 4)
	harness.Equal(t, "other total", other.Admin.Int(countLikes), 1)
}
