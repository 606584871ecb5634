// Package cache_test tests reads: cached from outside.
package cache_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hotrow/hotrow/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

const (
	like  = "UPDATE likes SET cnt = cnt + 1 WHERE id = 1"
	count = "SELECT cnt FROM likes WHERE id = 1"
)

var tables = []string{
	"CREATE TABLE posts (id INT PRIMARY KEY); INSERT INTO posts VALUES (1), (2)",
	"CREATE TABLE likes (id INT PRIMARY KEY, slug VARCHAR(9) COLLATE utf8mb4_general_ci UNIQUE, cnt INT NOT NULL, post INT, " +
		"FOREIGN KEY (post) REFERENCES posts (id) ON DELETE CASCADE)",
	"INSERT INTO likes VALUES (1, 'one', 0, 1), (2, 'two', 0, 2)",
	"CREATE TABLE votes (voter INT); CREATE TABLE other (n INT); CREATE VIEW shown AS SELECT id, cnt FROM likes",
	"CREATE TRIGGER voted AFTER INSERT ON votes FOR EACH ROW " + like,
	"CREATE PROCEDURE bump() " + like,
}

// serve caches for an hour, so that only a connection's own statements can make it read anew.
func serve(t *testing.T, settings string) (*harness.Env, *harness.Proxy) {
	t.Parallel()
	env := harness.New(t, tables...)
	env.Grant(env.Hotrow, "SELECT, SHOW VIEW, TRIGGER ON *.*")
	return env, env.Serve("- {table: $db.likes, columns: [cnt], reads: cached, read_cache: 1h, " + settings + "}")
}

// isCached runs a read twice, and reports whether the second was answered from the cache.
func isCached(proxy *harness.Proxy, conn *harness.Conn, sql string, args ...any) bool {
	_, _ = conn.TryRows(sql, args...)
	before := proxy.Statements("cached")
	_, _ = conn.TryRows(sql, args...)
	return proxy.Statements("cached") > before
}

func TestWhichReadsAreCached(t *testing.T) {
	_, proxy := serve(t, "keys: [1, 9]")
	conn := proxy.Conn()
	for sql, want := range map[string]bool{
		count: true, "SELECT * FROM likes l WHERE l.id = 1 ORDER BY id LIMIT 1": true, "SELECT 1 AS one FROM likes WHERE id IN (9)": true,
		"SELECT COALESCE(cnt, 0) + 1 FROM likes WHERE id = 1 AND slug IS NOT NULL": true, "SELECT COUNT(*) FROM likes WHERE id = 1": true,

		"SELECT cnt FROM likes WHERE id = 2": false, "SELECT cnt FROM likes WHERE id >= 1": false, count + " FOR UPDATE": false,
		count + " LOCK IN SHARE MODE": false, "SELECT cnt, NOW(6) FROM likes WHERE id = 1": false, count + " AND RAND() < 2": false,
		"SELECT cnt, @x FROM likes WHERE id = 1": false, "SELECT cnt, CURRENT_USER FROM likes WHERE id = 1": false,
		"SELECT cnt INTO @x FROM likes WHERE id = 1": false, "SELECT SQL_NO_CACHE cnt FROM likes WHERE id = 1": false,
		"SELECT SQL_CALC_FOUND_ROWS cnt FROM likes WHERE id = 1": false, "SELECT (SELECT 1), cnt FROM likes WHERE id = 1": false,
		"SELECT slug + 1 FROM likes WHERE id = 1": false, "SELECT missing FROM likes WHERE id = 1": false, "SELECT cnt FROM shown WHERE id = 1": false,
	} {
		harness.Equal(t, sql, isCached(proxy, conn, sql), want)
	}
	harness.Equal(t, "prepared", isCached(proxy, conn, "SELECT cnt FROM likes WHERE id = ?", 1), true)
	harness.Equal(t, "a parameter that is shown", isCached(proxy, conn, "SELECT ?, cnt FROM likes WHERE id = 1", 1), false)
	for _, state := range []string{
		"BEGIN", "SET autocommit = 0", "LOCK TABLES likes READ", "SET SESSION TRANSACTION ISOLATION LEVEL READ UNCOMMITTED",
		"CREATE TEMPORARY TABLE likes (id INT PRIMARY KEY, cnt INT)",
	} {
		conn := proxy.Conn()
		conn.MustExec(state)
		harness.Equal(t, "after "+state, isCached(proxy, conn, count), false)
		harness.Must(t, conn.Close())
	}
}

func TestConnectionSeesItsOwnWrites(t *testing.T) {
	for _, settings := range []string{"ack: commit", "ack: journal", "transactions: merge, flush: {interval: 1ms}", "transactions: group", "buckets: 4"} {
		t.Run(settings, func(t *testing.T) {
			_, proxy := serve(t, settings)
			twin := harness.New(t, tables...).Direct.Conn("multiStatements=true")
			if strings.HasPrefix(settings, "buckets") {
				proxy.Split(like)()
			}
			writer, other := proxy.Conn("multiStatements=true"), proxy.Conn()
			reads := []string{count, "SELECT cnt FROM likes WHERE slug = 'ONE '", "SELECT cnt FROM likes WHERE id = 3"}
			for _, script := range [][]string{
				{like}, {"BEGIN", like, "COMMIT"}, {"SET autocommit = 0", like, "SET autocommit = 1"}, {"UPDATE likes SET cnt = 7 WHERE slug = 'One'"},
				{"INSERT INTO votes VALUES (1)"}, {"UPDATE shown SET cnt = cnt * 2"}, {"CALL bump()"}, {"DO 0; " + like},
				{"PREPARE s FROM '" + like + "'", "EXECUTE s"}, {"UPDATE likes SET id = 3 WHERE id = 2"}, {"DELETE FROM likes WHERE id = 3"},
				{"INSERT INTO likes (id, cnt) VALUES (3, 1) ON DUPLICATE KEY UPDATE cnt = cnt + 1"}, {"DELETE FROM posts WHERE id = 1"}, {"TRUNCATE likes"},
			} {
				for _, read := range reads {
					for _, sql := range script {
						// Another connection refills the entry in between, with what is not yet committed.
						other.Play("SELECT COUNT(cnt) FROM likes WHERE 0", read)
						harness.Equal(t, sql, writer.Play(sql), twin.Play(sql))
					}
					harness.Equal(t, fmt.Sprint(read, " after ", script), writer.Text(read), twin.Text(read))
				}
			}
			harness.Eventually(t, "a cached read", func() bool { return isCached(proxy, writer, count) })
		})
	}
}

func TestConnectionNeverGoesBackInTime(t *testing.T) {
	env, proxy := serve(t, "")
	for _, script := range [][]string{
		{"SELECT cnt + 0 FROM likes WHERE id = 1"}, {"SELECT MAX(cnt) FROM likes"}, {"SELECT cnt FROM shown WHERE id = 1"},
		{"SELECT cnt FROM likes WHERE slug = 'one'"}, {"BEGIN", count, "COMMIT"},
	} {
		conn := proxy.Conn()
		old := conn.Int(count)
		env.Admin.MustExec(like)
		conn.Play("SELECT * FROM other", "INSERT INTO other VALUES (1)", "UPDATE likes SET cnt = cnt - 1 WHERE id = 2", "SELECT cnt FROM likes WHERE id = 2")
		harness.Equal(t, "after statements on other rows", conn.Int("/* request 7 */ "+count+" -- trace"), old)
		conn.Play(script...)
		harness.Equal(t, fmt.Sprint("after ", script), conn.Int(count), old+1)
	}
}

func TestCountsOnlyGrowUnderLoad(t *testing.T) {
	for _, settings := range []string{"ack: commit", "ack: memory, flush: {interval: 2ms}"} {
		t.Run(settings, func(t *testing.T) {
			_, proxy := serve(t, settings)
			conns := proxy.Conns(12)
			harness.Workers(t, len(conns), func(c int) error {
				least, random := int64(0), rand.New(rand.NewPCG(1, uint64(c)))
				for range 300 {
					if random.IntN(10) == 0 {
						least += conns[c].MustExec(like)
					}
					got := conns[c].Int([]string{count, count, count, "SELECT cnt FROM likes WHERE slug = 'one'"}[random.IntN(4)])
					if got < least {
						return fmt.Errorf("read %d after knowing of %d", got, least)
					}
					least = got
				}
				return nil
			})
			harness.Equal(t, "some were cached", proxy.Statements("cached") > 300, true)
		})
	}
}

func TestReplyIsNoOlderThanReadCache(t *testing.T) {
	t.Parallel()
	const life = 100 * time.Millisecond
	env := harness.New(t, tables...)
	proxy := env.Serve(fmt.Sprintf("- {table: $db.likes, reads: cached, read_cache: %s}", life))
	conn := proxy.Conn()
	harness.Eventually(t, "a cached read", func() bool { return isCached(proxy, conn, count) })
	env.Admin.MustExec(like)
	time.Sleep(life)
	harness.Equal(t, "count", conn.Int(count), 1)
}

func TestOneQueryRefillsHoweverManyWait(t *testing.T) {
	t.Parallel()
	env := harness.New(t, tables...)
	link := env.Link()
	proxy := env.ServeConfig(harness.Config{Rules: "- {table: $db.likes, reads: cached, read_cache: 1h}", Backend: link.Address})
	conns, queries := proxy.Conns(32), link.Tally(env.App, count)
	harness.Workers(t, len(conns), func(i int) error {
		harness.Equal(t, "count", conns[i].Int(count), 0)
		return nil
	})
	harness.Equal(t, "queries", queries.Load(), 1)
	harness.Equal(t, "cached", proxy.Statements("cached"), 31)
}

func TestWaitersGoOnWhenTheRefillIsCutOff(t *testing.T) {
	t.Parallel()
	env := harness.New(t, tables...)
	link := env.Link()
	proxy := env.ServeConfig(harness.Config{Rules: "- {table: $db.likes, reads: cached, read_cache: 1h}", Backend: link.Address})
	conns := proxy.Conns(8)
	link.Cut(harness.Cut{User: env.App.User, Contains: count, Moment: harness.After})
	failed := make([]bool, len(conns))
	harness.Workers(t, len(conns), func(i int) error {
		_, err := conns[i].TryRows(count)
		failed[i] = err != nil
		return nil
	})
	harness.Equal(t, "failed reads", len(slices.DeleteFunc(failed, func(f bool) bool { return !f })), 1)
}

func TestNobodyGetsWhatTheServerWouldNotGiveThem(t *testing.T) {
	env, proxy := serve(t, "")
	reader, stranger := env.NewAccount("SELECT (id, cnt) ON $db.likes"), env.NewAccount("SELECT (id) ON $db.likes")
	conn := proxy.As(reader).Conn()
	harness.Equal(t, "cached for an account that only reads", isCached(proxy, conn, count), true)
	harness.Equal(t, "another account", proxy.As(stranger).Conn().Play(count), env.Direct.As(stranger).Conn().Play(count))

	for _, setting := range []string{"DO 0", "SET character_set_results = utf16", "SET sql_select_limit = 0", "SET NAMES utf8mb4 COLLATE utf8mb4_bin"} {
		script := []string{setting, "SELECT slug FROM likes WHERE id = 1", "SELECT slug FROM likes WHERE id = 1"}
		harness.Equal(t, setting, proxy.Conn().Play(script...), env.Direct.Conn().Play(script...))
	}

	env.Admin.MustExec("REVOKE SELECT (cnt) ON likes FROM " + reader.User)
	harness.Eventually(t, "a refusal", func() bool {
		_, err := conn.TryRows(count)
		return harness.ErrorCode(err) == 1143
	})
}

func TestCachedReadLeavesTheSessionAsTheServerWould(t *testing.T) {
	env, proxy := serve(t, "")
	for _, read := range []string{count, "SELECT cnt FROM likes WHERE id = 9"} {
		for _, probe := range []string{"SELECT ROW_COUNT()", "SELECT FOUND_ROWS()", "SELECT @@warning_count", "SELECT FOUND_ROWS(), ROW_COUNT()"} {
			script := []string{read, "SELECT id FROM posts", "INSERT INTO other VALUES (1), (2)", "DO 1 / 0 + 'x'", read, probe}
			before := proxy.Statements("cached")
			harness.Equal(t, probe, proxy.Conn().Play(script...), env.Direct.Conn().Play(script...))
			harness.Equal(t, "cached", proxy.Statements("cached") > before, true)
		}
	}
}

func TestLaterStatementsHaveTheirOwnDiagnostics(t *testing.T) {
	env, proxy := serve(t, "")
	env.Admin.MustExec("CREATE PROCEDURE counted() SELECT ROW_COUNT()")
	script := []string{count, count, "INSERT INTO other VALUES (1), (2), (3)", "CALL counted()"}
	harness.Equal(t, "replies", proxy.Conn().Play(script...), env.Direct.Conn().Play(script...))
}

func TestSettingThatARoutineChangesReachesNobodyElse(t *testing.T) {
	env, proxy := serve(t, "")
	env.Admin.MustExec("CREATE FUNCTION east() RETURNS INT DETERMINISTIC BEGIN SET time_zone = '+09:00'; RETURN 1; END")
	proxy.Conn().MustExec("ALTER TABLE likes ADD seen TIMESTAMP NOT NULL DEFAULT '2026-01-02 03:04:05'")
	const seen = "SELECT seen FROM likes WHERE id = 1"
	script := []string{count, count, count, count, "SELECT east()", seen, seen}
	harness.Equal(t, "its own connection", proxy.Conn().Play(script...), env.Direct.Conn().Play(script...))
	harness.Equal(t, "another", proxy.Conn().Text(seen), env.Direct.Conn().Text(seen))
}

func TestPreparedReadGetsTheColumnsThatItWasToldOf(t *testing.T) {
	env, proxy := serve(t, "")
	const all = "SELECT * FROM likes WHERE id = ?"
	for i, changer := range []harness.Endpoint{proxy.Endpoint, env.Direct} {
		harness.Eventually(t, "a cached read", func() bool { return isCached(proxy, proxy.Conn(), all, 1) })
		changer.Conn().MustExec(fmt.Sprintf("ALTER TABLE likes ADD extra%d INT", i))
		harness.Equal(t, "row", proxy.Conn().Text(all, 1), env.Admin.Text(all, 1))
	}
}

func TestReadsThatTheCacheCannotHelpAreJustForwarded(t *testing.T) {
	_, proxy := serve(t, "")
	conn := proxy.Conn()
	conn.Play("ALTER TABLE likes ADD doc LONGBLOB", "UPDATE likes SET doc = REPEAT('x', 100000)")
	misses := func(reason string) float64 { return proxy.Metric("hotrow_not_cached_total", "reason="+reason) }
	for range 4 {
		harness.Equal(t, "length", len(conn.Text("SELECT doc FROM likes WHERE id = 1")), 100000)
	}
	harness.Equal(t, "some reads of a large row waited for nobody", misses("reply") > 0, true)
	for range 5 {
		conn.Play("SET @request = 1", count)
	}
	harness.Equal(t, "reads that made no proofs", misses("session"), 2)
}

func TestWriteUnderWayAtAReloadIsSeenByItsClient(t *testing.T) {
	t.Parallel()
	env := harness.New(t, tables...)
	proxy := env.Serve("- {table: $db.likes}")
	writer := proxy.Conn()
	writer.Play("BEGIN", like)
	proxy.Reload("- {table: $db.likes, reads: cached, read_cache: 1h}")
	harness.Equal(t, "cached", isCached(proxy, proxy.Conn(), count), true)
	writer.MustExec("COMMIT")
	harness.Equal(t, "count", writer.Int(count), 1)
}

func TestExplainKnowsWhatIsCached(t *testing.T) {
	_, proxy := serve(t, "keys: [1]")
	for want, args := range map[string][][]string{
		"outcome: cached":    {{count}, {"SELECT * FROM likes WHERE id = ?"}, {"SELECT * FROM likes WHERE id = ?", "1"}},
		"outcome: forwarded": {{count + " FOR UPDATE"}, {"SELECT * FROM likes WHERE id = ?", "2"}, {"SELECT * FROM other"}},
	} {
		for _, one := range args {
			if output, status := proxy.Run("explain", one...); status != 0 || !strings.HasPrefix(output, want) {
				t.Errorf("%s: status %d: %s", one, status, output)
			}
		}
	}
}
