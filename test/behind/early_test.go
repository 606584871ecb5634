package behind_test

import (
	"fmt"
	"testing"

	"github.com/hotrow/hotrow/test/harness"
)

func TestTwoInstancesAndADirectWriterAreExact(t *testing.T) {
	t.Parallel()
	const workers, each = 12, 150
	env := harness.New(t, likesTable, likesRows)
	const often = "flush: {interval: 20ms, max_rows: 2}"
	journal, memory := env.Serve(rule("likes", "cnt", "journal", often)), env.Serve(rule("likes", "cnt", "memory", often))
	conns := append(append(journal.Conns(workers/2-1), memory.Conns(workers/2, "interpolateParams=true")...), env.Direct.Conn())
	harness.Workers(t, workers, func(worker int) error {
		for i := range each {
			if affected, err := conns[worker].Try("UPDATE likes SET cnt = cnt + ? WHERE id = ?", 1+i%3, 1+i%3); err != nil || affected != 1 {
				return fmt.Errorf("affected %d rows: %w", affected, err)
			}
		}
		return nil
	})
	awaitText(t, env, counts, "600\n1200\n1800")
	for proxy, sent := range map[*harness.Proxy]int64{journal: (workers/2 - 1) * each, memory: workers / 2 * each} {
		late := int64(proxy.Metric("hotrow_not_early_total")) // while flushes are behind
		harness.Equal(t, "most are early", late < sent/2 && proxy.Statements("merged") >= sent-late, true)
	}
	awaitText(t, env, "SELECT COUNT(*) FROM _hotrow_positions_v1", "0")
}

func TestMaxDeltaFlushesOneRowAndMaxRowsBoundsATransaction(t *testing.T) {
	t.Parallel()
	env := harness.New(t, likesTable, likesRows, "INSERT INTO likes (id, cnt) VALUES (4, 0), (5, 0), (6, 0)")
	proxy := env.Serve(rule("likes", "cnt", "journal", "flush: {interval: 1h, max_delta: 10, max_rows: 2}"))
	conn := proxy.Conn()
	for id := 1; id <= 6; id++ {
		pend(t, proxy, conn, "UPDATE likes SET cnt = cnt + 5 WHERE id = ?", id)
	}
	harness.Equal(t, "pending rows", proxy.Metric("hotrow_pending_rows"), 6)
	conn.MustExec("UPDATE likes SET cnt = cnt + 5 WHERE id = 2")
	harness.Eventually(t, "one flush", func() bool { return flushes(proxy) == 1 })
	harness.Equal(t, "stored", env.Admin.Text(counts), "0\n10\n0\n0\n0\n0")
	run(t, proxy, "drain")
	harness.Equal(t, "stored", env.Admin.Text(counts), "5\n10\n5\n5\n5\n5")
	harness.Equal(t, "flushes", flushes(proxy), 4)
	harness.Equal(t, "pending rows", proxy.Metric("hotrow_pending_rows"), 0)
}

// Each script runs through hotrow and on a twin table directly. Every answer and read must agree.
func TestAnswersAreTheServers(t *testing.T) {
	t.Parallel()
	const table = `CREATE TABLE t (id BIGINT UNSIGNED AUTO_INCREMENT PRIMARY KEY, n INT UNSIGNED NOT NULL DEFAULT 0, small TINYINT NOT NULL DEFAULT 0,
		maybe INT, money DECIMAL(8,2) NOT NULL DEFAULT 0, version INT NOT NULL DEFAULT 0, deleted TINYINT NOT NULL DEFAULT 0, note CHAR(8),
		price DECIMAL(6,2), stamp TIMESTAMP(3) NULL, moment DATETIME, born DATE, slug VARCHAR(8) NOT NULL, UNIQUE KEY (slug))`
	const rows = "INSERT INTO t (id, slug, n, small, deleted) VALUES (1, 'abc', 1, 125, 0), (2, 'def', 0, 0, 1)"
	env, twin := harness.New(t, table, rows), harness.New(t, table, rows)
	proxy := env.Serve(rule("t", "n, small, maybe, money", "memory", never))
	through, direct := proxy.Conn(), twin.Direct.Conn()
	const early, late = true, false
	for _, step := range []struct {
		early bool
		sql   string
	}{
		{late, "SET time_zone = '+05:30'"},
		{early, "UPDATE t SET n = n + 2 WHERE id = 1"},
		{early, "UPDATE t SET n = n - 1, money = money - 12.5, version = version + 1 WHERE slug = 'ABC'"},
		{early, "UPDATE t SET n = COALESCE(n, 0) + '-1' WHERE id = '1' AND deleted = 0 AND slug = 'Abc'"},
		{early, "UPDATE t SET n = n - 1 WHERE id = 1"},
		{late, "UPDATE t SET n = n - 1 WHERE id = 1"},
		{early, "UPDATE t SET small = 1 + small WHERE id = 1"},
		{early, "UPDATE t SET small = small + 1 WHERE slug = 'abc'"},
		{late, "UPDATE t SET small = small + 1 WHERE id = 1"},
		{late, "UPDATE t SET n = n + 1 WHERE id = 2 AND deleted = 0"},
		{late, "UPDATE t SET n = n + 1 WHERE id = 9"},
		{late, "UPDATE t SET n = n + 0 WHERE id = 1"},
		{late, "UPDATE t SET maybe = maybe + 1 WHERE id = 1"},
		{late, "UPDATE t SET maybe = COALESCE(maybe, 0) + 1 WHERE id = 1"},
		{early, "UPDATE t SET maybe = COALESCE(maybe, 0) + 1 WHERE id = 1"},
		{early, "UPDATE t SET n = n + 1, note = 'it''s é', price = 5, stamp = '2026-01-02 03:04:05.678', moment = '2026-01-02 03:04:05.9', born = '2001-02-03' WHERE id = 1"},
		{late, "SET time_zone = '-03:00'"},
		{early, "UPDATE t SET n = n + 1, note = NULL, stamp = '2026-03-04' WHERE id = 1"},
		{early, "UPDATE t SET n = n + 1, stamp = NULL, price = NULL WHERE id = 1"},
		{late, "UPDATE t SET n = n + 1, note = 'far too long' WHERE id = 1"},
		{late, "UPDATE t SET n = n + 1, price = 99999 WHERE id = 1"},
		{early, "UPDATE t SET n = n + 1 WHERE id = 1"},
		{late, "UPDATE t SET n = n - 4 WHERE slug = 'aBC' AND n >= 4"},
		{late, "UPDATE t SET n = n - 1 WHERE id = 1 AND n >= 1"},
		{early, "INSERT INTO t (slug, n) VALUES ('def', 7) ON DUPLICATE KEY UPDATE n = n + 7"},
		{early, "UPDATE t SET n = n + 1, version = version + 1 WHERE id = 1"},
		{late, "UPDATE t SET n = n + 1 WHERE id = 1 AND version = 2"},
		{late, "UPDATE t SET deleted = 1 WHERE id = 1"},
		{late, "UPDATE t SET n = n + 1 WHERE id = 1 AND deleted = 0"},
		{early, "UPDATE t SET n = n + 1 WHERE id = 2"},
		{late, "DELETE FROM t WHERE n = 8"},
		{late, "UPDATE t SET n = n + 1 WHERE id = 2"},
	} {
		merged := proxy.Statements("merged")
		harness.Equal(t, step.sql, answer(t, through, step.sql), answer(t, direct, step.sql))
		harness.Equal(t, step.sql+" early", proxy.Statements("merged") > merged, step.early)
		flushed := flushes(proxy)
		harness.Equal(t, "text after "+step.sql, through.Text("SELECT * FROM t WHERE id IN (1, 2)"), direct.Text("SELECT * FROM t WHERE id IN (1, 2)"))
		harness.Equal(t, "binary after "+step.sql, through.Text("SELECT * FROM t WHERE slug = ?", "ABC"), direct.Text("SELECT * FROM t WHERE slug = ?", "ABC"))
		harness.Equal(t, "flushes by reads", flushes(proxy), flushed)
	}
	run(t, proxy, "drain")
	harness.Equal(t, "stored", env.Admin.Text("SELECT * FROM t"), twin.Admin.Text("SELECT * FROM t"))
}

func answer(t *testing.T, conn *harness.Conn, statement string) string {
	result, err := conn.ExecContext(t.Context(), statement)
	if err != nil {
		return fmt.Sprint("error ", harness.ErrorCode(err))
	}
	affected, _ := result.RowsAffected()
	id, _ := result.LastInsertId()
	return fmt.Sprint(affected, " rows, id ", id, ", ROW_COUNT ", conn.Int("SELECT ROW_COUNT()"))
}

func TestTheClockIsReadWhenTheUpdateIsAcknowledged(t *testing.T) {
	t.Parallel()
	env := harness.New(t, `CREATE TABLE t (id INT PRIMARY KEY, n INT, local DATETIME(6), utc DATETIME, unix BIGINT,
		touched TIMESTAMP(6) NOT NULL DEFAULT '2001-01-01' ON UPDATE CURRENT_TIMESTAMP(6))`, "INSERT INTO t (id, n) VALUES (1, 0)")
	proxy := env.Serve(rule("t", "n", "journal", never))
	conn := proxy.Conn("time_zone=%27-07%3A00%27")
	pend(t, proxy, conn, "UPDATE t SET n = n + 1, local = NOW(3), utc = UTC_TIMESTAMP(), unix = UNIX_TIMESTAMP() WHERE id = 1")
	harness.Equal(t, "all within a minute of now", conn.Text(`SELECT ABS(TIMESTAMPDIFF(MINUTE, local, NOW())), MICROSECOND(local) % 1000,
		ABS(TIMESTAMPDIFF(MINUTE, utc, UTC_TIMESTAMP())), ABS(unix - UNIX_TIMESTAMP()) DIV 60, TIMESTAMPDIFF(SECOND, local, touched) FROM t WHERE id = 1`), "0 0 0 0 0")
	before := conn.Text("SELECT * FROM t WHERE id = 1")
	harness.Equal(t, "flushes", flushes(proxy), 0)
	run(t, proxy, "drain")
	harness.Equal(t, "after the flush", conn.Text("SELECT * FROM t WHERE id = 1"), before)
}

func TestADeadlineInTheWhereClauseIsKept(t *testing.T) {
	env, proxy := serveLikes(t, "ALTER TABLE likes ADD ends DATETIME(6)")
	conn := proxy.Conn()
	const untilTheEnd = like + " AND ends > NOW(6)"
	pend(t, proxy, conn, like)
	env.Admin.MustExec("UPDATE likes SET ends = NOW(6) + INTERVAL 500000 MICROSECOND")
	inTime := conn.MustExec(untilTheEnd)
	awaitText(t, env, "SELECT ends > NOW(6) FROM likes WHERE id = 1", "0")
	harness.Equal(t, "after the end", conn.MustExec(untilTheEnd), 0)
	harness.Equal(t, "count", conn.Int(count), 1+inTime)
}

func TestClientsNeedTheirOwnPrivileges(t *testing.T) {
	env, proxy := serveLikes(t)
	pend(t, proxy, proxy.Conn(), like)
	reader := proxy.As(env.NewAccount("SELECT ON $db.likes")).Conn()
	wantCode(t, reader, like, 1142)
	pend(t, proxy, proxy.Conn(), like)
	harness.Equal(t, "without the position table", reader.Int(count), 2)
	pend(t, proxy, proxy.Conn(), like)
	reader.MustExec("BEGIN")
	reader.Int("SELECT id FROM likes WHERE id = 2")
	harness.Equal(t, "in a snapshot", reader.Int(count), 3)
}

func TestWithoutAPositionTableUpdatesWaitForTheirCommit(t *testing.T) {
	t.Parallel()
	env := harness.New(t, likesTable, likesRows)
	env.Hotrow = env.NewAccount("SELECT, UPDATE, TRIGGER ON $db.*")
	proxy := env.Serve(likesRule("journal"))
	proxy.AwaitLog("cannot write behind")
	proxy.Conn().MustExec(like)
	harness.Equal(t, "stored", env.Admin.Int(count), 1)
	harness.Equal(t, "counted", proxy.Metric("hotrow_not_early_total", "reason=no_position_table"), 1)
}

func TestBeyondPendingRowsUpdatesWaitForTheirCommit(t *testing.T) {
	t.Parallel()
	env := harness.New(t, likesTable, likesRows)
	proxy := env.ServeConfig(harness.Config{Rules: likesRule("memory"), Extra: "limits: {pending_rows: 2}"})
	conn := proxy.Conn()
	for id := range 6 {
		conn.MustExec("UPDATE likes SET cnt = cnt + 1 WHERE id = ?", 1+id%3)
	}
	harness.Equal(t, "stored", env.Admin.Text(counts), "0\n0\n2")
	harness.Equal(t, "counted", proxy.Metric("hotrow_not_early_total", "reason=pending_rows"), 2)
	harness.Equal(t, "read", conn.Text(counts), "2\n2\n2")
}

func TestContendedUpdatesThatCannotBeEarlyDoNotWaitForTheInterval(t *testing.T) {
	const workers, each = 8, 20
	env, proxy := serveLikes(t)
	pend(t, proxy, proxy.Conn(), "UPDATE likes SET cnt = cnt + 100 WHERE id = 1")
	conns, sold := proxy.Conns(workers), make([]int64, workers)
	harness.Workers(t, workers, func(worker int) error {
		for range each {
			affected, err := conns[worker].Try("UPDATE likes SET cnt = cnt - 1 WHERE id = 1 AND cnt > 0")
			if sold[worker] += affected; err != nil {
				return err
			}
		}
		return nil
	})
	var total int64
	for _, n := range sold {
		total += n
	}
	harness.Equal(t, "sold", total, 100)
	harness.Equal(t, "stored", env.Admin.Int(count), 0)
}
