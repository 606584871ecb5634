package transactions

import (
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/hotrow/hotrow/test/harness"
)

// With one instance as the only writer, no client may get 1213, whatever the rule's other settings.
var companions = []string{"ack: commit", "ack: journal", "ack: memory", "buckets: 4"}

// newShelvedShop has a view, a procedure and a trigger that write the stock.
func newShelvedShop(t *testing.T) *harness.Env {
	return harness.New(t, "CREATE TABLE products (id INT PRIMARY KEY, code VARCHAR(9) NOT NULL UNIQUE, stock INT NOT NULL, closed INT NOT NULL DEFAULT 0)",
		"INSERT INTO products VALUES (1, 'hot', 1000, 0)",
		"CREATE VIEW shelf AS SELECT id, stock FROM products",
		"CREATE PROCEDURE clear() UPDATE products SET stock = 0",
		"CREATE TABLE counts (n INT)",
		"CREATE TRIGGER recount AFTER INSERT ON counts FOR EACH ROW UPDATE products SET stock = NEW.n")
}

func serveWithCompanion(t *testing.T, companion, interval string) (*harness.Env, *harness.Proxy) {
	t.Parallel()
	env := newShelvedShop(t)
	return env, env.Serve("- {table: $db.products, columns: [stock], transactions: merge, " + companion + ", flush: {interval: " + interval + "}}")
}

const sellIfOpen = sell + " AND closed = 0"

// Each of these would spoil a held sale if it went first.
var rivals = [][]string{
	{"UPDATE products SET stock = 0 WHERE id = 1"},
	{"UPDATE products SET stock = stock - 1000 WHERE id = 1"},
	{"UPDATE products SET stock = stock - 1000 WHERE id = 1 AND stock >= 1000"},
	{"UPDATE products SET stock = stock - 1000 WHERE id = '1.0'"},
	{"UPDATE products SET stock = stock - 1000 WHERE code = 'HOT'"},
	{"UPDATE products SET stock = stock - 1, closed = 1 WHERE id = 1"},
	{"UPDATE products SET closed = 1 WHERE id < 5"},
	{"UPDATE products SET id = 2 WHERE code = 'hot'"},
	{"DELETE FROM products WHERE id = 1"},
	{"REPLACE INTO products VALUES (7, 'hot', 0, 0)"},
	{"INSERT INTO products VALUES (1, 'hot', 0, 0) ON DUPLICATE KEY UPDATE stock = stock - 1000"},
	{"TRUNCATE products"},
	{"UPDATE shelf SET stock = 0"},
	{"CALL clear()"},
	{"INSERT INTO counts VALUES (0)"},
	{"BEGIN", "UPDATE products SET stock = stock - 1000 WHERE id = 1 AND stock >= 1000", "COMMIT"},
	{"BEGIN", "UPDATE products SET stock = stock - 1000 WHERE code = 'Hot'", "COMMIT"},
	{"BEGIN", "SELECT stock FROM products WHERE id = 1 FOR UPDATE", "UPDATE products SET stock = 0 WHERE id = 1", "COMMIT"},
}

func restock(conn *harness.Conn) {
	conn.MustExec("DELETE FROM products")
	conn.MustExec("INSERT INTO products VALUES (1, 'hot', 1000, 0)")
}

// holdASale returns a connection whose open transaction has a held update.
func holdASale(t *testing.T, env *harness.Env, proxy *harness.Proxy) *harness.Conn {
	t.Helper()
	conn := proxy.Conn()
	hold(t, env, conn, func() { conn.MustExec("BEGIN") }, sellIfOpen)
	return conn
}

// Time for a statement that wrongly does not wait to get ahead. A right one passes however long it is.
const headStart = 30 * time.Millisecond

func TestOtherWritersWaitForAHeldUpdateAsForALock(t *testing.T) {
	t.Parallel()
	const wholeTable = "SELECT * FROM products"
	for _, companion := range companions {
		t.Run(companion, func(t *testing.T) {
			env, proxy := serveWithCompanion(t, companion, "2ms")
			oracle, rival := newShelvedShop(t).Direct.Conn(), proxy.Conn()
			for _, script := range rivals {
				restock(oracle)
				oracle.MustExec(sellIfOpen)
				want := oracle.Play(script...) + oracle.Play(wholeTable)

				restock(rival)
				seller, answers := holdASale(t, env, proxy), make(chan string, 1)
				go func() { answers <- rival.Play(script...) }()
				time.Sleep(headStart)
				harness.Equal(t, fmt.Sprint("COMMIT before ", script), seller.Play("COMMIT"), "0 <nil>")
				harness.Equal(t, fmt.Sprint(script), <-answers+rival.Play(wholeTable), want)
			}
		})
	}
}

func TestNoUpdateIsHeldPastAnUncommittedWrite(t *testing.T) {
	t.Parallel()
	for _, companion := range companions {
		t.Run(companion, func(t *testing.T) {
			env, proxy := serveWithCompanion(t, companion, "2ms")
			rival := proxy.Conn()
			for _, write := range []string{
				"UPDATE products SET stock = 0 WHERE id = 1", "UPDATE products SET stock = stock - 1000 WHERE code = 'HOT'",
				"DELETE FROM products", "UPDATE shelf SET stock = 0", "INSERT INTO counts VALUES (0)",
			} {
				restock(rival)
				seller, answers := holdASale(t, env, proxy), make(chan string, 1)
				seller.MustExec("ROLLBACK")
				rival.MustExec("BEGIN")
				rival.MustExec(write)
				go func() { answers <- seller.Play("BEGIN", sellIfOpen, "COMMIT") }()
				time.Sleep(headStart)
				rival.MustExec("COMMIT")
				harness.Equal(t, "a sale after "+write, <-answers, "0 <nil>\n0 <nil>\n0 <nil>")
			}
		})
	}
}

type quota struct {
	K         string `gorm:"primaryKey"`
	Used, Cap int
}

func (quota) TableName() string { return "quotas" }

func TestGORMClientsUseUpAQuotaWithNoError(t *testing.T) {
	const clients, limit, rounds = 32, 400, 3
	env := harness.New(t, "CREATE TABLE quotas (k VARCHAR(20) PRIMARY KEY, used INT NOT NULL, cap INT NOT NULL)")
	proxy := env.Serve("- {table: $db.quotas, columns: [used], transactions: merge}")
	db, err := gorm.Open(mysql.New(mysql.Config{Conn: proxy.DB().DB}), &gorm.Config{Logger: logger.Discard})
	harness.Must(t, err)
	for round := range rounds {
		key := fmt.Sprint("key", round)
		harness.Must(t, db.Create(&quota{K: key, Cap: limit}).Error)
		var granted atomic.Int64
		harness.Workers(t, clients, func(int) error {
			for {
				result := db.Model(&quota{}).Where("k = ? AND used < cap", key).Update("used", gorm.Expr("used + 1"))
				if result.Error != nil || result.RowsAffected == 0 {
					return result.Error
				}
				granted.Add(1)
			}
		})
		harness.Equal(t, "granted", granted.Load(), limit)
		harness.Equal(t, "used", env.Admin.Int("SELECT used FROM quotas WHERE k = ?", key), limit)
	}
	harness.Equal(t, "some were merged", proxy.Statements("merged") > 0, true)
}

func TestMixedWritersSellOutWithNoError(t *testing.T) {
	const clients, units = 16, 1000
	for _, companion := range companions {
		t.Run(companion, func(t *testing.T) {
			env, proxy := serveWithCompanion(t, companion, "1ms")
			conns := proxy.Conns(clients)
			var sold atomic.Int64
			harness.Workers(t, clients, func(worker int) error {
				conn, random := conns[worker], rand.New(rand.NewPCG(2, uint64(worker)))
				key := []string{"id = 1", "id = 1", "id = '1'", "code = 'HOT'", "id BETWEEN 1 AND 1"}[worker%5]
				for {
					quantity := []int64{1, 1, 1, 2, 40}[random.IntN(5)]
					if worker%4 != 0 {
						conn.MustExec("BEGIN")
					}
					affected := conn.MustExec("UPDATE products SET stock = stock - ? WHERE "+key+" AND stock >= ?", quantity, quantity)
					conn.MustExec("COMMIT")
					if sold.Add(affected * quantity); affected == 0 && quantity == 1 {
						return nil
					}
				}
			})
			harness.Equal(t, "sold", sold.Load(), units)
			harness.Equal(t, "some were merged", proxy.Statements("merged") > 0, true)
			proxy.Stop()
			harness.Equal(t, "stock", stock(env), 0)
		})
	}
}
