package behind_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/hotrow/hotrow/test/harness"
)

func TestReadsByKeyNeitherForceNorWaitForAFlush(t *testing.T) {
	env, proxy := serveLikes(t, "CREATE TABLE users (id INT PRIMARY KEY, liked INT)", "INSERT INTO users VALUES (7, 1)")
	conn := proxy.Conn()
	pend(t, proxy, conn, "UPDATE likes SET cnt = cnt + 5 WHERE id = 1")
	pend(t, proxy, conn, "UPDATE likes SET cnt = cnt - 2 WHERE id = 2")
	locker := env.Direct.Conn()
	locker.MustExec("BEGIN")
	locker.MustExec("SELECT * FROM likes FOR UPDATE")
	for query, want := range map[string]string{
		count: "5",
		"select * from `likes` where (`likes`.`id` = '1') limit 1":                        "1 5 t 0",
		"SELECT l.cnt * 2 FROM $db.likes l WHERE l.id IN (3, 2, 1, 1) ORDER BY cnt":       "-4\n0\n10",
		"SELECT SUM(cnt) FROM likes WHERE id = 1 OR 2 = id":                               "3",
		"SELECT id FROM likes WHERE id IN (1, 2) AND cnt > 0":                             "1",
		"SELECT id, cnt FROM likes WHERE (id, hidden) IN ((1, 0)) GROUP BY id":            "1 5",
		"SELECT u.id, cnt FROM users u JOIN likes ON likes.id = liked WHERE likes.id = 1": "7 5",
		"SELECT COUNT(*), MAX(title) FROM likes":                                          "3 t",
		"SELECT * FROM users":                                                             "7 1",
	} {
		harness.Equal(t, query, conn.Text(env.Expand(query)), want)
	}
	harness.Equal(t, "prepared", conn.Text("SELECT * FROM likes WHERE id IN (?, ?)", 1, "2"), "1 5 t 0\n2 -2 t 0")
	conn.MustExec("UPDATE users SET liked = 2")
	conn.MustExec("INSERT INTO users VALUES (8, 1)")
	harness.Equal(t, "flushes tried", proxy.Metric("hotrow_flushes_total"), 0)
}

func TestReadsKeepTheirColumnTypes(t *testing.T) {
	t.Parallel()
	env := harness.New(t, `CREATE TABLE t (id INT PRIMARY KEY, n SMALLINT UNSIGNED NOT NULL, money DECIMAL(8,2), flag TINYINT NOT NULL,
		code CHAR(4), body TEXT, touched TIMESTAMP(3) NULL ON UPDATE CURRENT_TIMESTAMP(3), moment DATETIME)`, "INSERT INTO t (id, n, money, flag) VALUES (1, 0, 0, 0)")
	proxy := env.Serve(rule("t", "n, money", "memory", never))
	conn := proxy.Conn()
	pend(t, proxy, conn, "UPDATE t SET n = n + 1, money = money + 0.5, flag = 1, code = 'a', body = 'b', moment = NOW() WHERE id = 1")
	describe := func(conn *harness.Conn, query string, args ...any) string {
		rows, err := conn.QueryContext(t.Context(), query, args...)
		harness.Must(t, err)
		defer rows.Close()
		columns, err := rows.ColumnTypes()
		harness.Must(t, err)
		harness.Must(t, rows.Err())
		var described []string
		for _, c := range columns {
			precision, scale, _ := c.DecimalSize()
			nullable, _ := c.Nullable()
			described = append(described, fmt.Sprint(c.Name(), " ", c.DatabaseTypeName(), precision, scale, nullable))
		}
		return strings.Join(described, "\n")
	}
	direct := env.Direct.Conn()
	harness.Equal(t, "text", describe(conn, "SELECT * FROM t WHERE id = 1"), describe(direct, "SELECT * FROM t WHERE id = 1"))
	harness.Equal(t, "prepared", describe(conn, "SELECT * FROM t WHERE id = ?", 1), describe(direct, "SELECT * FROM t WHERE id = ?", 1))
	harness.Equal(t, "flushes", flushes(proxy), 0)
}

func TestAReadByKeyStillUsesTheKey(t *testing.T) {
	_, proxy := serveLikes(t, `INSERT INTO likes (id, cnt) WITH RECURSIVE s (n) AS (SELECT 4 UNION ALL SELECT n + 1 FROM s WHERE n < 900) SELECT n, 0 FROM s`)
	conn := proxy.Conn()
	pend(t, proxy, conn, like)
	conn.Int(count)
	scanned := func() (rows int) {
		for _, status := range conn.Rows("SHOW SESSION STATUS WHERE Variable_name IN ('Handler_read_next', 'Handler_read_rnd_next')") {
			var n int
			_, _ = fmt.Sscan(status[1], &n)
			rows += n
		}
		return rows
	}
	first, second := scanned(), scanned() // asking scans too
	harness.Equal(t, "read", conn.Text("SELECT * FROM likes WHERE id IN (1, 2)"), "1 1 t 0\n2 0 t 0")
	if extra := scanned() - second - (second - first); extra > 20 {
		t.Errorf("scanned %d rows", extra)
	}
}

func TestOtherStatementsComeBehindWhatIsPending(t *testing.T) {
	env, proxy := serveLikes(t,
		"CREATE VIEW popular AS SELECT id, cnt AS score FROM likes",
		"CREATE FUNCTION score() RETURNS INT READS SQL DATA RETURN (SELECT cnt FROM likes WHERE id = 1)",
		"CREATE PROCEDURE report() SELECT cnt FROM likes WHERE id = 1",
		"CREATE TABLE log (id INT PRIMARY KEY, seen INT)",
		"CREATE TRIGGER note BEFORE INSERT ON log FOR EACH ROW SET NEW.seen = (SELECT cnt FROM likes WHERE id = 1)")
	conn, reader := proxy.Conn(), proxy.Conn("multiStatements=true")
	for i, statements := range [][]string{
		{"SELECT SUM(cnt) FROM likes"},
		{"SELECT cnt FROM likes ORDER BY cnt DESC LIMIT 1"},
		{"SELECT cnt FROM likes WHERE id = 1 OR title = 'none'"},
		{"SELECT (SELECT MAX(cnt) FROM likes) FROM likes WHERE id = 2"},
		{"SELECT cnt FROM likes WHERE id = 1 FOR UPDATE"},
		{"SELECT score FROM popular WHERE id = 1"},
		{"SELECT score()"},
		{"CALL report()"},
		{"SELECT 0 /*! + (SELECT cnt FROM likes WHERE id = 1) */"},
		{"WITH c AS (SELECT * FROM likes) SELECT cnt FROM c WHERE id = 1"},
		{"SET @n = (SELECT MAX(cnt) FROM likes)", "SELECT @n"},
		{"DO 1; SET @n = (SELECT MAX(cnt) FROM likes)", "SELECT @n"},
		{"INSERT INTO log (id) VALUES (1)", "SELECT seen FROM log"},
		{"CREATE TABLE copy AS SELECT * FROM likes", "SELECT MAX(cnt) FROM copy"},
		{"SET sql_mode = 'ANSI_QUOTES'", `SELECT MAX(cnt) FROM "likes"`},
		{"USE information_schema", "SELECT MAX(cnt) FROM $db.likes"},
		{"SET SESSION TRANSACTION ISOLATION LEVEL READ UNCOMMITTED", "SELECT cnt FROM $db.likes WHERE id = 1"},
	} {
		pend(t, proxy, conn, like)
		for _, statement := range statements[:len(statements)-1] {
			reader.MustExec(env.Expand(statement))
		}
		harness.Equal(t, fmt.Sprint(statements), reader.Int(env.Expand(statements[len(statements)-1])), int64(i+1))
		harness.Equal(t, "stored", env.Admin.Int(count), int64(i+1))
	}
}

func TestAbsoluteWritesComeBehindWhatIsPending(t *testing.T) {
	env, proxy := serveLikes(t, "CREATE TABLE votes (item INT)", "INSERT INTO votes VALUES (1), (1)",
		"CREATE TABLE owners (id INT PRIMARY KEY)", "INSERT INTO owners VALUES (1)",
		"ALTER TABLE likes ADD owner INT, ADD FOREIGN KEY (owner) REFERENCES owners (id) ON DELETE CASCADE")
	conn := proxy.Conn()
	for _, step := range [][2]string{
		{"UPDATE likes SET cnt = (SELECT COUNT(*) FROM votes WHERE item = 1) WHERE id = 1", "2"},
		{"UPDATE likes SET cnt = cnt * 10", "30"},
		{"REPLACE INTO likes (id, cnt) VALUES (1, 7)", "7"},
		{"UPDATE votes JOIN likes ON id = item SET cnt = 0", "0"},
		{"INSERT INTO likes (id, cnt) VALUES (1, 0) ON DUPLICATE KEY UPDATE cnt = 4, owner = 1", "4"},
		{"DELETE FROM owners", ""},
	} {
		pend(t, proxy, conn, like)
		conn.MustExec(step[0])
		run(t, proxy, "drain")
		harness.Equal(t, step[0], env.Admin.Text(count), step[1])
	}
	harness.Equal(t, "an update of the deleted row", conn.MustExec(like), 0)
	harness.Equal(t, "set aside", proxy.Metric("hotrow_set_aside_total"), 0)
}

func TestStaleReadsAreForwarded(t *testing.T) {
	t.Parallel()
	env := harness.New(t, likesTable, likesRows)
	proxy := env.Serve(rule("likes", "cnt", "memory", "reads: stale, "+never))
	conn := proxy.Conn()
	pend(t, proxy, conn, like)
	harness.Equal(t, "by key", conn.Int(count), 0)
	harness.Equal(t, "a scan", conn.Int("SELECT SUM(cnt) FROM likes"), 0)
	harness.Equal(t, "a locking read", conn.Int(count+" FOR UPDATE"), 1)
}

func TestReadsFollowTheTableThatTheServerWouldUse(t *testing.T) {
	env, proxy := serveLikes(t)
	conn := proxy.Conn()
	pend(t, proxy, conn, like)
	env.Admin.MustExec("ALTER TABLE likes ADD extra INT NOT NULL DEFAULT 9")
	harness.Equal(t, "with a column added directly", conn.Text("SELECT * FROM likes WHERE id = 1"), "1 1 t 0 9")
	shadowed := proxy.Conn()
	shadowed.MustExec("CREATE TEMPORARY TABLE likes (id INT PRIMARY KEY, cnt INT) SELECT 1 AS id, 50 AS cnt")
	pend(t, proxy, conn, like)
	harness.Equal(t, "a temporary table", shadowed.Int(count), 50)
}

// Flushes run all the while, so reads race them.
func TestEveryReadSeesEachAcknowledgedChangeOnce(t *testing.T) {
	t.Parallel()
	const writers, readers, reads = 3, 4, 120
	env := harness.New(t, likesTable, likesRows)
	proxy := env.Serve(rule("likes", "cnt", "journal", "flush: {interval: 3ms}"))
	conns := proxy.Conns(writers + readers)
	var sent, acknowledged, reading atomic.Int64
	reading.Store(readers)
	harness.Workers(t, writers+readers, func(worker int) error {
		conn := conns[worker]
		for worker < writers && reading.Load() > 0 {
			sent.Add(1)
			if _, err := conn.Try(like); err != nil {
				return err
			}
			acknowledged.Add(1)
		}
		if worker < writers {
			return nil
		}
		defer reading.Add(-1)
		for i := range reads {
			inSnapshot := worker%2 == 0
			if inSnapshot {
				conn.MustExec("BEGIN")
			}
			least, got := acknowledged.Load(), conn.Int("SELECT cnt FROM likes WHERE id = ?", 1)
			if most := sent.Load(); got < least || got > most {
				return fmt.Errorf("read %d, between %d acknowledged and %d sent", got, least, most)
			}
			if inSnapshot {
				if again := conn.Int([]string{count, "SELECT SUM(cnt) FROM likes"}[i%2]); again != got {
					return fmt.Errorf("read %d and then %d in one snapshot", got, again)
				}
				conn.MustExec("COMMIT")
			}
		}
		return nil
	})
	harness.Equal(t, "early", proxy.Statements("merged"), acknowledged.Load())
	awaitText(t, env, count, fmt.Sprint(acknowledged.Load()))
}

func TestAReadOfTwoModesTablesSeesBothTotals(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "CREATE TABLE posts (id INT PRIMARY KEY, likes INT)", "INSERT INTO posts VALUES (1, 0)",
		"CREATE TABLE sku (id INT PRIMARY KEY, stock INT)", "INSERT INTO sku VALUES (1, 100000)")
	proxy := env.Serve("- {table: $db.posts, columns: [likes], ack: memory, flush: {interval: 1h}}\n- {table: $db.sku, columns: [stock], buckets: 4}")
	proxy.Split("UPDATE sku SET stock = stock - 1 WHERE id = 1")
	conn := proxy.Conn()
	conn.MustExec("UPDATE posts SET likes = likes + 1 WHERE id = 1")
	harness.Equal(t, "totals", conn.Text("SELECT likes, stock FROM posts, sku WHERE posts.id = 1 AND sku.id = 1"), "1 100000")
	harness.Equal(t, "stored likes", env.Admin.Int("SELECT likes FROM posts"), 0)
}
