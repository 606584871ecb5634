// Package buckets tests buckets: N from outside, on a real server.
package buckets

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hotrow/hotrow/test/harness"
)

func TestMain(m *testing.M) {
	harness.RunMoreAtOnce()
	harness.Main(m, "--max-connections=1000")
}

const (
	plenty    = 1_000_000
	deadlock  = 1213
	sideTable = "_hotrow_buckets_products"

	bucketRule = "- {table: $db.products, columns: [stock, sold], buckets: 8, flush: {interval: 0s}}"
	plainRule  = "- {table: $db.products, columns: [stock, sold]}"

	decrement = "UPDATE products SET stock = stock - ?, sold = sold + ? WHERE id = 1 AND stock >= ? AND deleted_at IS NULL"
	takeOne   = "UPDATE products SET stock = stock - 1, sold = sold + 1 WHERE id = 1 AND stock > 0"
)

var isolationLevels = map[string]string{
	"repeatable read": "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ",
	"read committed":  "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED",
}

// newShop has one product to fight over, with id 1, and two that stay cold.
func newShop(t *testing.T, stock int) *harness.Env {
	t.Parallel()
	return harness.New(t, shopSQL(stock)...)
}

func shopSQL(stock int) []string {
	return []string{
		"CREATE PROCEDURE stock_of(product INT) SELECT stock FROM products WHERE id = product",
		`CREATE TABLE products (id BIGINT PRIMARY KEY, code VARCHAR(20) NOT NULL UNIQUE, stock INT UNSIGNED NOT NULL,
			sold BIGINT NOT NULL DEFAULT 0, updated_at DATETIME(3), deleted_at DATETIME(3))`,
		`CREATE TABLE orders (id BIGINT AUTO_INCREMENT PRIMARY KEY, product_id BIGINT NOT NULL, quantity INT NOT NULL,
			FOREIGN KEY (product_id) REFERENCES products (id))`,
		fmt.Sprintf("INSERT INTO products (id, code, stock) VALUES (1, 'hot', %d), (2, 'cold', 50), (3, 'gone', 0)", stock),
	}
}

// crowd is clients that run "decrement, insert order, commit", and roll back one time in ten.
type crowd struct {
	sold, deadlocks, transactions atomic.Int64

	stopping atomic.Bool
	running  sync.WaitGroup
	failure  atomic.Pointer[error]
}

// order returns the affected rows of the decrement.
func (c *crowd) order(conn *harness.Conn, quantity int, random *rand.Rand) (int64, error) {
	c.transactions.Add(1)
	if _, err := conn.Try("BEGIN"); err != nil {
		return 0, err
	}
	affected, err := conn.Try(decrement, quantity, quantity, quantity)
	if err == nil && affected == 1 {
		_, err = conn.Try("INSERT INTO orders (product_id, quantity) VALUES (1, ?)", quantity)
	}
	if err != nil || affected == 0 || random.IntN(10) == 0 {
		_, _ = conn.Try("ROLLBACK")
		return affected, err
	}
	if _, err = conn.Try("COMMIT"); err == nil {
		c.sold.Add(int64(quantity))
	}
	return affected, err
}

// join adds clients, each of which goes on until it is refused a single unit or the crowd stops.
func (c *crowd) join(conns []*harness.Conn, pause time.Duration, quantity func(*rand.Rand) int) {
	for i, conn := range conns {
		c.running.Go(func() {
			for random := rand.New(rand.NewPCG(uint64(i), 6)); !c.stopping.Load(); time.Sleep(pause) {
				wanted := quantity(random)
				affected, err := c.order(conn, wanted, random)
				switch {
				case harness.ErrorCode(err) == deadlock:
					c.deadlocks.Add(1)
				case err != nil:
					c.failure.Store(&err)
					return
				case affected == 0 && wanted == 1:
					return
				}
			}
		})
	}
}

func one(*rand.Rand) int { return 1 }

func (c *crowd) wait(t *testing.T) {
	t.Helper()
	c.running.Wait()
	if err := c.failure.Load(); err != nil {
		t.Fatal(*err)
	}
}

func (c *crowd) stop(t *testing.T) {
	t.Helper()
	c.stopping.Store(true)
	c.wait(t)
}

// awaitBucketed waits until a proxy has put some more statements in buckets.
func awaitBucketed(t *testing.T, proxy *harness.Proxy) {
	t.Helper()
	before := proxy.Statements("bucketed")
	harness.Eventually(t, "statements go to buckets", func() bool { return proxy.Statements("bucketed") > before+20 })
}

func awaitFolded(t *testing.T, env *harness.Env) {
	t.Helper()
	harness.Eventually(t, "the side table is empty", func() bool { return env.Admin.Int("SELECT COUNT(*) FROM "+sideTable) == 0 })
}

// checkBooks checks the hot product against its orders, and returns how much was sold.
func checkBooks(t *testing.T, reader harness.Queries, stock int64) int64 {
	t.Helper()
	ordered := reader.Int("SELECT COALESCE(SUM(quantity), 0) FROM orders")
	harness.Equal(t, "stock and sold", reader.Text("SELECT stock, sold FROM products WHERE id = 1"), fmt.Sprint(stock-ordered, " ", ordered))
	return ordered
}
