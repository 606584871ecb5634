package transactions

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/hotrow/hotrow/test/harness"
)

// openings are the ways in which frameworks start a transaction.
var openings = map[string]struct{ once, each string }{
	"begin":      {"DO 0", "BEGIN"},
	"start":      {"DO 0", "START TRANSACTION"},
	"autocommit": {"SET autocommit = 0", "SELECT @@session.autocommit"},
}

func eachOpening(t *testing.T, run func(t *testing.T, env *harness.Env, proxy *harness.Proxy, conn *harness.Conn, begin func())) {
	for name, opening := range openings {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := newShop(t, 1000)
			proxy := env.Serve(alwaysMerge)
			conn := proxy.Conn()
			conn.MustExec(opening.once)
			run(t, env, proxy, conn, func() { conn.MustExec(opening.each) })
		})
	}
}

func TestUpdateOnlyTransactionMergesAtCommit(t *testing.T) {
	eachOpening(t, func(t *testing.T, env *harness.Env, proxy *harness.Proxy, conn *harness.Conn, begin func()) {
		for round := range int64(3) {
			begin()
			harness.Equal(t, "affected", conn.MustExec(sell), 1)
			harness.Equal(t, "stock before COMMIT", env.Admin.Int("SELECT stock FROM products FOR UPDATE NOWAIT"), 1000-3*round)
			conn.MustExec("COMMIT")
			begin()
			// The driver prepares this, runs it and closes it before the COMMIT.
			harness.Equal(t, "affected", conn.MustExec("UPDATE products SET stock = stock - ? WHERE id = ? AND stock >= ?", 2, 1, 2), 1)
			conn.MustExec("COMMIT")
		}
		harness.Equal(t, "stock", stock(env), 991)
		harness.Equal(t, "merged", proxy.Statements("merged"), 6)
	})
}

func TestSignalledDeadlockLeavesTheTransactionOpen(t *testing.T) {
	eachOpening(t, func(t *testing.T, env *harness.Env, _ *harness.Proxy, conn *harness.Conn, begin func()) {
		env.Admin.MustExec("CREATE TRIGGER busy BEFORE DELETE ON orders FOR EACH ROW SIGNAL SQLSTATE '40001' SET MYSQL_ERRNO = 1213")
		for _, ending := range []string{"ROLLBACK", "COMMIT"} {
			begin()
			conn.MustExec("INSERT INTO orders (note) VALUES ('first')")
			conn.MustExec(sell)
			_, err := conn.Try("DELETE FROM orders")
			harness.Equal(t, "error", harness.ErrorCode(err), deadlock)
			conn.MustExec(sell)
			conn.MustExec(ending)
		}
		harness.Equal(t, "stock", stock(env), 998)
		harness.Equal(t, "orders", env.Admin.Int("SELECT COUNT(*) FROM orders"), 1)
	})
}

func TestRollbackAndDisconnectDropTheUpdate(t *testing.T) {
	eachOpening(t, func(t *testing.T, env *harness.Env, proxy *harness.Proxy, conn *harness.Conn, begin func()) {
		for _, ending := range []string{"ROLLBACK", "COMMIT", "ROLLBACK", "COMMIT"} {
			begin()
			conn.MustExec(sell)
			conn.MustExec(ending)
		}
		begin()
		conn.MustExec(sell)
		harness.Must(t, conn.Close())
		harness.Eventually(t, "the session ends", func() bool { return proxy.Metric("hotrow_connections") == 0 })
		harness.Equal(t, "stock", stock(env), 998)
		harness.Equal(t, "merged", proxy.Statements("merged"), 2)
	})
}

func TestFollowingStatementsSeeTheUpdate(t *testing.T) {
	eachOpening(t, func(t *testing.T, env *harness.Env, proxy *harness.Proxy, conn *harness.Conn, begin func()) {
		merged := func() {
			for range 2 { // the first shows hotrow that holding pays again
				begin()
				conn.MustExec(sell)
				conn.MustExec("COMMIT")
			}
		}
		merged()
		begin()
		conn.MustExec("UPDATE products SET stock = stock - ? WHERE id = ?", 10, 1)
		harness.Equal(t, "own read", conn.Int("SELECT stock FROM products"), 988)
		conn.MustExec("ROLLBACK")
		harness.Equal(t, "stock after ROLLBACK", stock(env), 998)

		merged()
		begin()
		conn.MustExec(sell)
		harness.Equal(t, "ROW_COUNT()", conn.Int("SELECT ROW_COUNT()"), 1)
		conn.MustExec("SAVEPOINT a")
		conn.MustExec(sell)
		conn.MustExec("ROLLBACK TO a")
		conn.MustExec("COMMIT")
		harness.Equal(t, "stock after a savepoint", stock(env), 995)

		merged()
		begin()
		conn.MustExec("SAVEPOINT b")
		conn.MustExec(sell)
		conn.MustExec("ROLLBACK TO b")
		conn.MustExec("INSERT INTO orders (note) VALUES ('undone')")
		conn.MustExec("ROLLBACK")
		harness.Equal(t, "orders", env.Admin.Int("SELECT COUNT(*) FROM orders"), 0)

		merged()
		begin()
		conn.MustExec(sell)
		conn.MustExec("BEGIN") // commits the one before
		harness.Equal(t, "stock after an implicit commit", stock(env), 990)
		harness.Equal(t, "merged", proxy.Statements("merged"), 6)
	})
}

func TestChangedAnswerIsARetryableRollback(t *testing.T) {
	for _, next := range []string{"COMMIT", "INSERT INTO orders (note) VALUES ('oversold')"} {
		eachOpening(t, func(t *testing.T, env *harness.Env, _ *harness.Proxy, conn *harness.Conn, begin func()) {
			begin()
			harness.Equal(t, "affected", conn.MustExec(sell), 1)
			env.Admin.MustExec("UPDATE products SET stock = 0")
			_, err := conn.Try(next)
			harness.Equal(t, "error", harness.ErrorCode(err), deadlock)
			conn.MustExec("COMMIT")
			harness.Equal(t, "stock", stock(env), 0)
			harness.Equal(t, "orders", env.Admin.Int("SELECT COUNT(*) FROM orders"), 0)
		})
	}
}

// Where rows count as found, or a number is cut to fit, the count alone is as promised.
func TestAnswerThatDiffersOnlyInItsChangesOrWarningsIsARollback(t *testing.T) {
	for _, setting := range []string{"merge", "auto"} {
		for _, behindItsBack := range []string{"UPDATE products SET stock = 2147483647", "UPDATE products SET stock = 2147483646"} {
			t.Run(setting+", "+behindItsBack, func(t *testing.T) {
				t.Parallel()
				env := newShop(t, 1000)
				proxy := env.Serve("- {table: $db.products, columns: [stock], transactions: " + setting + ", flush: {interval: 2ms}}")
				conn := proxy.Conn("clientFoundRows=true", "sql_mode=''")
				conn.MustExec("BEGIN")
				conn.MustExec("UPDATE products SET stock = stock + 2 WHERE id = 1")
				env.Admin.MustExec(behindItsBack)
				before := stock(env)
				_, err := conn.Try("COMMIT")
				harness.Equal(t, "error", harness.ErrorCode(err), deadlock)
				harness.Equal(t, "stock", stock(env), before)
			})
		}
	}
}

func TestNothingIsHeldOfANumberThatADoubleWouldRound(t *testing.T) {
	t.Parallel()
	env := newShop(t, 0)
	env.Admin.MustExec("ALTER TABLE products MODIFY stock BIGINT NOT NULL")
	for stock, merged := range map[int64]int64{1e14: 1, 1e15: 0} {
		env.Admin.MustExec("UPDATE products SET stock = ?", stock)
		proxy := env.Serve(alwaysMerge)
		proxy.Conn().Play("BEGIN", sell, "COMMIT")
		harness.Equal(t, "merged", proxy.Statements("merged"), merged)
	}
}

func TestNothingIsHeldBeyondTheRoom(t *testing.T) {
	t.Parallel()
	env := newShop(t, 30)
	proxy := env.Serve(alwaysMerge)
	const buyers = 40
	conns, mayCommit := proxy.Conns(buyers), make(chan struct{})
	var answered, sold atomic.Int64
	harness.Workers(t, buyers+1, func(worker int) error {
		if worker == buyers {
			defer close(mayCommit)
			harness.Eventually(t, "updates to be held", func() bool { return answered.Load() >= 2 })
			time.Sleep(10 * headStart)
			if promised := answered.Load(); promised > 30 {
				t.Errorf("%d of 30 units were promised", promised)
			}
			return nil
		}
		conns[worker].MustExec("BEGIN")
		sold.Add(conns[worker].MustExec(sell))
		answered.Add(1)
		<-mayCommit
		_, err := conns[worker].Try("COMMIT")
		return err
	})
	harness.Equal(t, "sold", sold.Load(), 30)
	harness.Equal(t, "stock", stock(env), 0)
	harness.Equal(t, "some were forwarded near the limit", proxy.NotMerged("near_limit") > 0, true)
}

func TestSpecialTransactionsAreForwarded(t *testing.T) {
	t.Parallel()
	env := newShop(t, 1000)
	proxy := env.Serve(alwaysMerge)
	conn := proxy.Conn()
	for _, opening := range [][]string{
		{"START TRANSACTION READ ONLY"},
		{"SET TRANSACTION READ ONLY", "BEGIN"},
		{"SET SESSION TRANSACTION READ ONLY", "BEGIN"},
	} {
		conn.MustExec("BEGIN")
		conn.MustExec(sell)
		conn.MustExec("COMMIT")
		for _, statement := range opening {
			conn.MustExec(statement)
		}
		_, err := conn.Try(sell)
		harness.Equal(t, opening[0], harness.ErrorCode(err), 1792)
		conn.MustExec("COMMIT")
	}
	harness.Equal(t, "stock", stock(env), 997)
	harness.Equal(t, "merged", proxy.Statements("merged"), 3)
}

func TestWithoutTheSettingTransactionsAreForwarded(t *testing.T) {
	t.Parallel()
	env := newShop(t, 1000)
	proxy := env.Serve("- {table: $db.products, columns: [stock], flush: {interval: 2ms}}")
	conn := proxy.Conn()
	conn.MustExec("BEGIN")
	conn.MustExec(sell)
	if _, err := env.Admin.TryRows("SELECT stock FROM products FOR UPDATE NOWAIT"); err == nil {
		t.Error("the row is not locked")
	}
	conn.MustExec("COMMIT")
	harness.Equal(t, "forwarded as a transaction", proxy.NotMerged("transaction"), 1)
}
