package merge

import (
	"fmt"
	"testing"

	"github.com/hotrow/hotrow/test/harness"
)

// together is a rule whose batch leaves only when its amounts add up to maxDelta.
func together(table, columns string, maxDelta int) string {
	return fmt.Sprintf("- {table: $db.%s, columns: [%s], flush: {interval: 5m, max_delta: %d}}\n", table, columns, maxDelta)
}

func runTogether(t *testing.T, proxy *harness.Proxy, statements ...string) []int64 {
	t.Helper()
	conns, rows := proxy.Conns(len(statements)), make([]int64, len(statements))
	harness.Workers(t, len(conns), func(i int) (err error) {
		rows[i], err = conns[i].Try(statements[i])
		return err
	})
	harness.Equal(t, "merged", proxy.Statements("merged"), int64(len(statements)))
	return rows
}

func TestUpdatesThatCancelOutStillChangeTheRow(t *testing.T) {
	t.Parallel()
	env := harness.New(t, createLikes, "ALTER TABLE likes ADD stamp TIMESTAMP NULL ON UPDATE CURRENT_TIMESTAMP")
	proxy := env.Serve(together("likes", "cnt", 2))
	rows := runTogether(t, proxy, like, "UPDATE likes l SET l.cnt = (l.cnt - 1) WHERE l.id = '1'")
	harness.Equal(t, "rows", fmt.Sprint(rows), "[1 1]")
	harness.Equal(t, "batches", proxy.Metric("hotrow_batch_statements_count"), 1)
	harness.Equal(t, "count and stamp", env.Admin.Text("SELECT cnt, stamp IS NOT NULL FROM likes WHERE id = 1"), "0 1")
}

func TestUnchangedRowsCountByFoundRows(t *testing.T) {
	env, proxy := serveLikes(t, "ALTER TABLE likes MODIFY cnt INT, ADD stamp TIMESTAMP NULL ON UPDATE CURRENT_TIMESTAMP")
	for _, found := range []string{"clientFoundRows=false", "clientFoundRows=true"} {
		r := newRace(env, proxy, "REPLACE INTO likes (id, cnt) VALUES (1, 0), (2, NULL)", "SELECT id, cnt, stamp IS NULL FROM likes", found)
		r.mustMerge(t, "UPDATE likes SET cnt = cnt + 0 WHERE id = 1")
		r.mustMerge(t, "UPDATE likes SET cnt = cnt + 1 WHERE id = 2")
		r.mustMerge(t, like)
		r.mustForward(t, "may_be_unchanged", "INSERT INTO likes (id) VALUES (1) ON DUPLICATE KEY UPDATE cnt = cnt + 0")
	}
}

func TestAnErrorIsOneClientsAlone(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "CREATE TABLE t (id INT PRIMARY KEY, tiny TINYINT, plus INT UNSIGNED, big BIGINT, capped INT, CHECK (capped <= 3))")
	proxy := env.Serve(rule("t", "tiny, plus, big, capped"))
	for _, mode := range []string{"sql_mode=TRADITIONAL", "sql_mode=''"} {
		r := newRace(env, proxy, "REPLACE INTO t VALUES (1, 124, 3, 9223372036854775804, 0)", "SELECT * FROM t", mode)
		for _, assignment := range []string{"tiny = tiny + 1", "plus = plus - 1", "big = big + 1", "capped = capped + 1"} {
			harness.Equal(t, "merged of "+assignment, r.run(t, "UPDATE t SET "+assignment+" WHERE id = 1"), 3)
		}
	}
}

func TestEveryIntegerTypeMergesToItsLimits(t *testing.T) {
	t.Parallel()
	env := harness.New(t, `CREATE TABLE t (id INT PRIMARY KEY, a TINYINT UNSIGNED, b SMALLINT, c MEDIUMINT UNSIGNED,
		d INT, e BIGINT UNSIGNED, f BIGINT, g DECIMAL(30,10))`)
	r := newRace(env, env.Serve(rule("t", "a, b, c, d, e, f, g")),
		"REPLACE INTO t VALUES (1, 249, -32762, 16777209, -2147483642, 18446744073709551609, -9223372036854775802, 99999999999999999999.9999999993)",
		"SELECT * FROM t")
	r.mustMerge(t, "UPDATE t SET a = a + 1, b = b - 1, c = c + 1, d = d - 1, e = e + 1, f = f - 1, g = g + 0.0000000001 WHERE id = 1")
}

func TestUnsignedDecimalThatGoesBelowZeroInAGuard(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "CREATE TABLE t (id INT PRIMARY KEY, n INT, a DECIMAL(5,2) UNSIGNED, b DECIMAL(5,2) UNSIGNED)")
	r := newRace(env, env.Serve(rule("t", "n")), "REPLACE INTO t VALUES (1, 0, 0.5, 2)", "SELECT * FROM t")
	r.mustMerge(t, "UPDATE t SET n = n + 1 WHERE id = 1 AND b - a >= 0")
	r.mustForward(t, "range", "UPDATE t SET n = n + 1 WHERE id = 1 AND a - b >= 0")
	harness.Equal(t, "merged", r.run(t, "UPDATE t SET n = n + 1 WHERE id = 1 AND a - ? = 0", uint64(1)), 0)
}

func TestKeysAreEqualByCollation(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "CREATE TABLE loose (k VARCHAR(9) COLLATE utf8mb4_general_ci PRIMARY KEY, n INT); INSERT INTO loose VALUES ('abc', 2)",
		"CREATE TABLE exact (k VARCHAR(9) COLLATE utf8mb4_bin PRIMARY KEY, n INT); INSERT INTO exact VALUES ('abc', 2), ('ABC', 2)")
	for table, want := range map[string]string{"loose": "2 abc 0", "exact": "2 ABC 1\nabc 1"} {
		var statements []string
		for _, key := range []string{"abc", "ABC", "ábc", "aBc "} {
			statements = append(statements, "UPDATE "+table+" SET n = n - 1 WHERE n > 0 AND k = '"+key+"'")
		}
		rows := runTogether(t, env.Serve(rule(table, "n")), statements...)
		harness.Equal(t, table, fmt.Sprint(rows[0]+rows[1]+rows[2]+rows[3], " ", env.Admin.Text("SELECT * FROM "+table)), want)
	}
}

func TestDiagnosticsDescribeTheMergedStatement(t *testing.T) {
	env, proxy := serveLikes(t)
	statements := []string{
		like, "UPDATE likes SET cnt = cnt + 1 WHERE id = 1 AND cnt < 0", "UPDATE likes SET cnt = cnt + 0 WHERE id = 1",
		"INSERT INTO likes VALUES (1, 1) ON DUPLICATE KEY UPDATE cnt = cnt + VALUES(cnt)",
	}
	questions := []string{
		"SELECT ROW_COUNT()", "select 5, row_count() + 1", "SHOW WARNINGS", "SHOW ERRORS", "SHOW COUNT(*) WARNINGS",
		"SELECT @@warning_count, @@error_count", "SELECT LAST_INSERT_ID()", "GET DIAGNOSTICS @n = NUMBER, @r = ROW_COUNT", "SET @r = ROW_COUNT()",
	}
	for _, statement := range statements {
		for _, question := range questions {
			ask := func(c *harness.Conn) string {
				defer c.Close()
				_, _ = c.Try("SELECT nope FROM likes") // leaves an error and a row count of -1 behind
				c.MustExec(statement)
				return c.Text(question) + " / " + c.Text("SELECT @n, @r")
			}
			harness.Equal(t, question+" after "+statement, ask(proxy.Conn()), ask(env.Direct.Conn()))
		}
	}
	harness.Equal(t, "merged", proxy.Statements("merged"), int64(len(statements)*len(questions)))
}

func TestMissingRowIsNeverCreated(t *testing.T) {
	env, proxy := serveLikes(t)
	r := newRace(env, proxy, "DELETE FROM likes WHERE id = 9", "SELECT * FROM likes")
	r.mustMerge(t, "UPDATE likes SET cnt = cnt + 1 WHERE id = 9")
	r.run(t, "INSERT INTO likes VALUES (9, 1) ON DUPLICATE KEY UPDATE cnt = cnt + 1")
	if proxy.NotMerged("missing_row") == 0 {
		t.Error("the upsert of a new row was not left to the server")
	}

	deleter := env.Direct.Conn()
	deleter.MustExec("BEGIN")
	deleter.MustExec("DELETE FROM likes WHERE id = 1")
	done := start(proxy.Conn(), like)
	awaitBlockedBatch(t, env)
	deleter.MustExec("COMMIT")
	harness.Equal(t, "update of a row deleted meanwhile", <-done, outcome{})
	harness.Equal(t, "the row", env.Admin.Text(countLikes), "")
}

func TestFlushIsNoInsertWhereThatWouldShow(t *testing.T) {
	for name, change := range map[string]string{
		"insert trigger":   "CREATE TRIGGER i BEFORE INSERT ON likes FOR EACH ROW SET NEW.cnt = 1000",
		"required column":  "ALTER TABLE likes ADD title VARCHAR(9) NOT NULL",
		"other unique key": "ALTER TABLE likes ADD slot INT DEFAULT 2; UPDATE likes SET slot = id; ALTER TABLE likes ADD UNIQUE (slot)",
		"unsigned":         "ALTER TABLE likes MODIFY cnt INT UNSIGNED NOT NULL",
		"check":            "ALTER TABLE likes ADD CHECK (cnt >= 0)",
	} {
		t.Run(name, func(t *testing.T) {
			env, proxy := serveLikes(t, change)
			newRace(env, proxy, "UPDATE likes SET cnt = 50", "SELECT * FROM likes").mustMerge(t, "UPDATE likes SET cnt = cnt - 1 WHERE id = 1")
		})
	}
}
