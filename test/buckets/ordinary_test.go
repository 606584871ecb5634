package buckets

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/hotrow/hotrow/test/harness"
)

func expectBucketed(t *testing.T, proxy *harness.Proxy, conn *harness.Conn, update string) {
	t.Helper()
	before := proxy.Statements("bucketed")
	harness.Equal(t, "affected by "+update, conn.MustExec(update), 1)
	harness.Equal(t, "bucketed "+update, proxy.Statements("bucketed"), before+1)
}

func TestAColumnWithTheTablesNameStopsNoBucketing(t *testing.T) {
	env := newShop(t, plenty)
	env.Admin.MustExec("CREATE TABLE line (id INT PRIMARY KEY, products INT, stock INT)")
	proxy := env.Serve(bucketRule)
	conn := proxy.Conn()
	statements := []string{
		"INSERT INTO line (id, products) VALUES (1, 1)",
		"UPDATE line SET products = 1, stock = 4 WHERE id = 1",
		"UPDATE line l SET l.products = l.products + 1 WHERE products > 0",
		"INSERT INTO line SET id = 1, products = 2 ON DUPLICATE KEY UPDATE products = VALUES(products)",
		"SELECT products, stock FROM line WHERE products = 2 FOR UPDATE",
		"DELETE FROM line WHERE products = 2",
	}
	for _, statement := range statements {
		proxy.Split(takeOne)()
		conn.MustExec("BEGIN")
		expectBucketed(t, proxy, conn, takeOne)
		conn.MustExec(statement)
		conn.MustExec("COMMIT")
		if log := proxy.Log(); strings.Contains(log, "folding") {
			t.Fatalf("the row was rejoined after %s", statement)
		}
	}
	expectBucketed(t, proxy, conn, takeOne)
	conn.MustExec("INSERT INTO line (id, products) SELECT id, stock FROM products WHERE id = 1")
	harness.Equal(t, "copied from the table itself", conn.Int("SELECT products FROM line"), int64(plenty-len(statements)-1))
}

// The child's INSERT takes a shared lock on the parent, so on a whole row these orders deadlock with one another.
func TestOrdersThatInsertTheirChildFirstSplitTheRow(t *testing.T) {
	const clients, enough = 32, 200
	env := newShop(t, plenty)
	proxy := env.Serve(bucketRule)
	conns := proxy.Conns(clients)
	var sold atomic.Int64
	var stop atomic.Bool
	harness.Workers(t, clients+1, func(worker int) error {
		if worker == clients {
			defer stop.Store(true)
			harness.Eventually(t, "orders to use buckets", func() bool { return proxy.Statements("bucketed") > enough })
			return nil
		}
		for conn := conns[worker]; !stop.Load(); {
			conn.MustExec("BEGIN")
			_, err := conn.Try("INSERT INTO orders (product_id, quantity) VALUES (1, 1)")
			if err == nil {
				_, err = conn.Try(takeOne)
			}
			if err == nil {
				conn.MustExec("DO SLEEP(0.002)")
				conn.MustExec("COMMIT")
				sold.Add(1)
			} else if harness.ErrorCode(err) != deadlock {
				return err
			}
		}
		return nil
	})
	harness.Equal(t, "updates that met a failed split", proxy.NotMerged("bucket_failed"), 0)
	proxy.Stop()
	harness.Equal(t, "sold", checkBooks(t, env.Admin.Queries, plenty), sold.Load())
}

func TestAnIntegerSideColumnKeepsTheLastValueWritten(t *testing.T) {
	t.Parallel()
	const first, second = 1767225600, 1767225599 // a later write may be the smaller
	sale := func(seen int) string {
		return fmt.Sprintf("UPDATE products SET stock = stock - 1, seen = %d WHERE id = 1 AND stock > 0", seen)
	}
	for name, c := range map[string]struct {
		play func(t *testing.T, proxy *harness.Proxy, a, b *harness.Conn)
		seen int
	}{
		"the same value": {func(t *testing.T, proxy *harness.Proxy, a, b *harness.Conn) {
			a.MustExec("BEGIN")
			expectBucketed(t, proxy, a, sale(first))
			a.MustExec("COMMIT")
			expectBucketed(t, proxy, b, sale(first))
		}, first},
		"another value": {func(_ *testing.T, _ *harness.Proxy, a, b *harness.Conn) {
			a.Play("BEGIN", sale(first), "COMMIT")
			b.Play("BEGIN", sale(second), "COMMIT")
		}, second},
		"and back": {func(_ *testing.T, _ *harness.Proxy, a, b *harness.Conn) {
			a.MustExec(sale(second))
			b.MustExec(sale(first))
		}, first},
		"and back in one transaction": {func(_ *testing.T, _ *harness.Proxy, a, _ *harness.Conn) {
			a.Play("BEGIN", sale(second), sale(first), "COMMIT")
		}, first},
		"and back from an older snapshot": {func(_ *testing.T, _ *harness.Proxy, a, b *harness.Conn) {
			a.Play("BEGIN", "SELECT seen FROM products WHERE id = 1")
			b.MustExec(sale(second))
			a.Play(sale(first), "COMMIT")
		}, first},
		"and back while the other is open": {func(t *testing.T, _ *harness.Proxy, a, b *harness.Conn) {
			a.Play("BEGIN", sale(second))
			b.MustExec("BEGIN")
			waiting := b.Start(sale(first))
			a.Play("DO SLEEP(0.05)", "COMMIT")
			harness.Must(t, <-waiting)
			b.MustExec("COMMIT")
		}, first},
	} {
		t.Run(name, func(t *testing.T) {
			env := newShop(t, plenty)
			env.Admin.MustExec(fmt.Sprint("ALTER TABLE products ADD seen INT UNSIGNED NOT NULL DEFAULT ", first))
			proxy := env.Serve(bucketRule)
			a, b := proxy.Conn(), proxy.Conn()
			proxy.Split(sale(first))()
			c.play(t, proxy, a, b)
			const query = "SELECT stock, seen FROM products WHERE id = 1"
			want := fmt.Sprint(plenty-2, c.seen)
			harness.Equal(t, "through hotrow", a.Text(query), want)
			proxy.Stop()
			harness.Equal(t, "stored", env.Admin.Text(query), want)
		})
	}
}
