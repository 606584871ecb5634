package behind_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hotrow/hotrow/test/harness"
)

const otherTable = "CREATE TABLE other (id INT PRIMARY KEY)"

func TestASnapshotSeesWhatWasAcknowledgedBeforeItAndNoMore(t *testing.T) {
	env, proxy := serveLikes(t, otherTable)
	conn := proxy.Conn()
	for _, opening := range [][]string{
		{"BEGIN", count},
		{"BEGIN", "SELECT * FROM other"},
		{"START TRANSACTION WITH CONSISTENT SNAPSHOT"},
		{"SET autocommit = 0", "SELECT title FROM likes"},
		{"SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED", "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ", "BEGIN", count},
	} {
		reader, what := proxy.Conn(), fmt.Sprint(opening)
		want := env.Admin.Int(count) + 1
		for i, statement := range opening {
			if i == len(opening)-1 {
				reader.Int("SELECT 1") // begins no snapshot
				pend(t, proxy, conn, like)
			}
			reader.MustExec(statement)
		}
		pend(t, proxy, conn, like)
		harness.Equal(t, what+" stored", env.Admin.Int(count), want-1)
		harness.Equal(t, what+" before the flush", reader.Int(count), want)
		run(t, proxy, "drain")
		pend(t, proxy, conn, like)
		harness.Equal(t, what+" after it", reader.Int(count), want)
		harness.Equal(t, what+" in a scan", reader.Int("SELECT SUM(cnt) FROM likes"), want)
		reader.MustExec("COMMIT")
		harness.Equal(t, what+" afterwards", reader.Int(count), want+2)
		run(t, proxy, "drain")
	}
}

func TestASnapshotLacksNothingHoweverItBegan(t *testing.T) {
	_, proxy := serveLikes(t, otherTable, "INSERT INTO other VALUES (1), (2)")
	conn, tx := proxy.Conn(), proxy.Conn()
	for i, first := range []string{
		"SELECT (SELECT id FROM other) FROM other", // fails while it runs
		"SELECT * FROM other WHERE id IN (SELECT id FROM other) FOR UPDATE",
		"SELECT * FROM other a JOIN other b USING (id) FOR UPDATE OF a",
		"SELECT COUNT(*) FROM information_schema.COLUMNS WHERE TABLE_NAME = 'other'",
		"SHOW COLUMNS FROM other",
		"EXPLAIN SELECT * FROM other WHERE id = 1",
	} {
		pend(t, proxy, conn, like)
		tx.MustExec("BEGIN")
		_, _ = tx.TryRows(first)
		run(t, proxy, "drain")
		harness.Equal(t, "after "+first, tx.Int(count), int64(i+1))
		tx.MustExec("COMMIT")
	}

	tx.MustExec("BEGIN")
	wantCode(t, tx, "SELECT nothing FROM other", 1054)
	harness.Equal(t, "errors shown", len(tx.Rows("SHOW ERRORS")), 1)
	pend(t, proxy, conn, like)
	harness.Equal(t, "after a read that began no snapshot", tx.Int(count), 7)
}

func TestReadCommittedSeesEachNewChange(t *testing.T) {
	_, proxy := serveLikes(t)
	conn, reader := proxy.Conn(), proxy.Conn()
	var want int64
	for _, set := range []string{"SET TRANSACTION", "SET SESSION TRANSACTION"} {
		reader.MustExec(set + " ISOLATION LEVEL READ COMMITTED")
		reader.MustExec("BEGIN")
		for range 2 {
			pend(t, proxy, conn, like)
			want++
			harness.Equal(t, set, reader.Int(count), want)
		}
		reader.MustExec("COMMIT")
	}
	harness.Equal(t, "flushes", flushes(proxy), 0)
}

func TestATransactionSeesItsOwnWritesOnce(t *testing.T) {
	env, proxy := serveLikes(t)
	conn, tx := proxy.Conn(), proxy.Conn()
	for write, want := range map[string]string{
		like: "6\n5\n0",
		"UPDATE likes SET cnt = cnt - 5 WHERE id = 1":       "0\n5\n0",
		"UPDATE likes SET cnt = 0 WHERE id < 2":             "0\n5\n0",
		"UPDATE likes SET title = 'x' WHERE id = 1":         "5\n5\n0",
		"UPDATE likes SET cnt = 9 WHERE id = 1 AND cnt > 9": "5\n5\n0",
		"DELETE FROM likes WHERE id = 1":                    "5\n0",
	} {
		conn.MustExec("UPDATE likes SET cnt = 0")
		pend(t, proxy, conn, "UPDATE likes SET cnt = cnt + 5 WHERE id = 1")
		pend(t, proxy, conn, "UPDATE likes SET cnt = cnt + 5 WHERE id = 2")
		tx.MustExec("BEGIN")
		harness.Equal(t, "before "+write, tx.Int(count), 5)
		tx.MustExec("SAVEPOINT before_write")
		tx.MustExec(write)
		harness.Equal(t, "after "+write, tx.Text(counts), want)
		tx.MustExec("ROLLBACK TO before_write")
		harness.Equal(t, "after undoing "+write, tx.Text("SELECT cnt FROM likes WHERE id IN (1, 2)"), "5\n5")
		tx.MustExec("ROLLBACK")
		harness.Equal(t, "stored", env.Admin.Int(count), 5)
	}
}

func TestASnapshotThatCannotBeServedStartsAgain(t *testing.T) {
	for name, unrewritable := range map[string]string{
		"rowid":              "SELECT cnt FROM likes WHERE _rowid = 1",
		"executable comment": "SELECT /*!40001 SQL_NO_CACHE */ cnt FROM likes WHERE id = 1",
		"several statements": count + "; DO 1",
		"unlocked subquery":  "SELECT (" + count + ") FROM other FOR UPDATE",
		"unlocked table":     "SELECT cnt FROM other JOIN likes USING (id) FOR UPDATE OF other",
	} {
		t.Run(name, func(t *testing.T) {
			env, proxy := serveLikes(t, otherTable, "INSERT INTO other VALUES (1)")
			if _, err := env.Admin.TryRows("EXPLAIN " + unrewritable); harness.ErrorCode(err) == 1064 {
				return // MariaDB has no OF
			}
			conn, tx := proxy.Conn(), proxy.Conn("multiStatements=true")
			for attempt := range 2 {
				pend(t, proxy, conn, like)
				tx.MustExec("BEGIN")
				tx.Int(count)
				if attempt == 0 {
					wantCode(t, tx, unrewritable, 1213)
				} else {
					harness.Equal(t, "the second time", tx.Int(unrewritable), 2)
				}
			}
		})
	}
}

func TestAReadThatCallsAFunctionIsExactInASnapshot(t *testing.T) {
	_, proxy := serveLikes(t, "CREATE FUNCTION twice(n INT) RETURNS INT DETERMINISTIC RETURN 2 * n")
	tx := proxy.Conn()
	pend(t, proxy, proxy.Conn(), like)
	tx.MustExec("BEGIN")
	tx.Int(count)
	harness.Equal(t, "a rare built-in", tx.Text("SELECT cnt, UCASE(title) FROM likes WHERE id = 1"), "1 T")
	harness.Equal(t, "a stored function", tx.Int("SELECT twice(cnt) FROM likes WHERE id = ?", 1), 2)
}

func TestLockTablesEndsTheSnapshot(t *testing.T) {
	_, proxy := serveLikes(t)
	tx := proxy.Conn("autocommit=0")
	pend(t, proxy, proxy.Conn(), like)
	tx.Int(count)
	tx.MustExec("LOCK TABLES likes READ")
	harness.Equal(t, "under the lock", tx.Int(count), 1)
}

func TestAViewIsExactInASnapshot(t *testing.T) {
	_, proxy := serveLikes(t, "CREATE VIEW popular AS SELECT cnt FROM likes", otherTable)
	tx := proxy.Conn()
	pend(t, proxy, proxy.Conn(), like)
	tx.MustExec("BEGIN")
	tx.MustExec("SELECT * FROM other")
	harness.Equal(t, "through the view", tx.Int("SELECT MAX(cnt) FROM popular"), 1)
}

// Without the flush before the lock, the holder's read would wait for a flush that waits for the holder.
func TestNothingIsPendingBehindATransactionsLock(t *testing.T) {
	env, proxy := serveLikes(t, "CREATE TABLE votes (item INT, FOREIGN KEY (item) REFERENCES likes (id))")
	conn := proxy.Conn("innodb_lock_wait_timeout=60")
	for _, script := range [][]string{
		{"BEGIN", "UPDATE likes SET hidden = 1 - hidden WHERE id = 1", "COMMIT"},
		{"BEGIN", count + " FOR UPDATE", "ROLLBACK"},
		{"SET autocommit = 0", "INSERT INTO votes VALUES (1)", "COMMIT"},
		{"SET SESSION TRANSACTION ISOLATION LEVEL SERIALIZABLE", "BEGIN", count, "COMMIT"},
		{"LOCK TABLES likes WRITE", "COMMIT", "UNLOCK TABLES"},
	} {
		holder, what := proxy.Conn(), fmt.Sprint(script)
		want := env.Admin.Int(count) + 1
		pend(t, proxy, conn, like)
		for _, statement := range script[:len(script)-1] {
			holder.MustExec(statement)
		}
		harness.Workers(t, 2, func(worker int) error {
			if worker == 0 {
				_, err := conn.Try("/* blocked */ " + like)
				return err
			}
			harness.Eventually(t, "the blocked update", func() bool {
				return len(env.Sessions(func(s harness.Session) bool {
					return s.Schema == env.Schema && strings.HasPrefix(s.Statement, "/* blocked")
				})) == 1
			})
			harness.Equal(t, what, holder.Int("SELECT SUM(cnt) FROM likes"), want)
			_, err := holder.Try(script[len(script)-1])
			return err
		})
		harness.Equal(t, what+" stored", env.Admin.Int(count), want+1)
	}
}

func TestAHoldOnOneRowLeavesOthersEarlyAndEndsWithItsConnection(t *testing.T) {
	_, proxy := serveLikes(t)
	conn, holder := proxy.Conn(), proxy.Conn()
	holder.MustExec("BEGIN")
	holder.MustExec("UPDATE likes SET title = 'x' WHERE id = 1")
	holder.MustExec("SELECT * FROM likes WHERE id = 3 FOR UPDATE")
	pend(t, proxy, conn, "UPDATE likes SET cnt = cnt + 1 WHERE id = 2")
	harness.Must(t, holder.Close())
	harness.Eventually(t, "the holder has gone", func() bool { return proxy.Metric("hotrow_connections") == 1 })
	pend(t, proxy, conn, like)
}

func TestALockedRowWaitsAloneAndWaitsForItAreBounded(t *testing.T) {
	env, proxy := serveLikes(t)
	conn, locker := proxy.Conn("innodb_lock_wait_timeout=1"), env.Direct.Conn()
	for id := 1; id <= 3; id++ {
		pend(t, proxy, conn, "UPDATE likes SET cnt = cnt + 1 WHERE id = ?", id)
	}
	locker.MustExec("BEGIN")
	locker.MustExec(count + " FOR UPDATE")
	wantCode(t, conn, "SELECT SUM(cnt) FROM likes", 1205)
	awaitText(t, env, counts, "0\n1\n1")
	if output, status := proxy.Run("drain", "--timeout", "200ms"); status != 1 || !strings.Contains(output, "locked") {
		t.Errorf("drain: status %d: %s", status, output)
	}

	patient := proxy.Conn()
	kill, killed := fmt.Sprint("KILL QUERY ", patient.Int("SELECT CONNECTION_ID()")), make(chan error, 1)
	go func() {
		_, err := patient.Try("DELETE FROM likes")
		killed <- err
	}()
	harness.Eventually(t, "KILL QUERY ends the wait", func() bool { conn.MustExec(kill); return len(killed) > 0 })
	harness.Equal(t, "error", harness.ErrorCode(<-killed), 1317)

	locker.MustExec("COMMIT")
	awaitText(t, env, counts, "1\n1\n1")
}

func TestMergedTransactionsComeBehindWhatIsPending(t *testing.T) {
	t.Parallel()
	const workers, each = 6, 40
	env := harness.New(t, likesTable, likesRows)
	proxy := env.Serve(rule("likes", "cnt", "journal", "transactions: merge, "+never))
	conns := proxy.Conns(workers)
	harness.Workers(t, workers, func(worker int) error {
		for range each {
			for _, statement := range [][]string{{like}, {"BEGIN", like, "COMMIT"}}[worker%2] {
				if _, err := conns[worker].Try(statement); err != nil {
					return err
				}
			}
		}
		return nil
	})
	harness.Equal(t, "read", conns[0].Int(count), workers*each)
	pend(t, proxy, conns[0], like)
	proxy.Stop()
	harness.Equal(t, "stored", env.Admin.Int(count), workers*each+1)
}
