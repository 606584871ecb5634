// Package transactions tests transactions: merge.
package transactions

import (
	"strconv"
	"testing"

	"github.com/hotrow/hotrow/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

const (
	sell = "UPDATE products SET stock = stock - 1 WHERE id = 1 AND stock >= 1"

	// With an interval even a lone transaction is held and merged.
	alwaysMerge   = "- {table: $db.products, columns: [stock], transactions: merge, flush: {interval: 2ms}}"
	whenContended = "- {table: $db.products, columns: [stock], transactions: merge}"

	deadlock = 1213
)

func newShop(t *testing.T, stock int) *harness.Env {
	t.Helper()
	return harness.New(t,
		"CREATE TABLE products (id INT PRIMARY KEY, stock INT NOT NULL, updated_at DATETIME(3), deleted_at DATETIME(3))",
		"CREATE TABLE orders (id INT AUTO_INCREMENT PRIMARY KEY, note VARCHAR(20))",
		"INSERT INTO products (id, stock) VALUES (1, "+strconv.Itoa(stock)+")")
}

func stock(env *harness.Env) int64 { return env.Admin.Int("SELECT stock FROM products WHERE id = 1") }
