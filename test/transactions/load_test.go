package transactions

import (
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"

	"github.com/hotrow/hotrow/test/harness"
)

// buy runs one transaction, and returns how many units it committed.
func buy(conn *harness.Conn, quantity int64, rollBack bool) (sold int64, soldOut bool, err error) {
	if _, err := conn.Try("BEGIN"); err != nil {
		return 0, false, err
	}
	affected, err := conn.Try("UPDATE products SET stock = stock - ? WHERE id = 1 AND stock >= ?", quantity, quantity)
	if err != nil {
		return 0, false, err
	}
	if rollBack {
		_, err = conn.Try("ROLLBACK")
		return 0, false, err
	}
	if _, err = conn.Try("COMMIT"); harness.ErrorCode(err) == deadlock {
		return 0, false, nil
	}
	return affected * quantity, affected == 0, err
}

func TestSellOutIsExactWithTwoInstancesAndADirectWriter(t *testing.T) {
	const units, buyers = 3000, 25
	for _, level := range []string{"REPEATABLE READ", "READ COMMITTED"} {
		t.Run(level, func(t *testing.T) {
			env := newShop(t, units)
			proxies := []*harness.Proxy{env.Serve(whenContended), env.Serve(whenContended)}
			conns := append(append(proxies[0].Conns(buyers/2), proxies[1].Conns(buyers/2)...), env.Direct.Conn())
			var total atomic.Int64
			harness.Workers(t, buyers, func(worker int) error {
				conn, random := conns[worker], rand.New(rand.NewPCG(1, uint64(worker)))
				if _, err := conn.Try("SET SESSION TRANSACTION ISOLATION LEVEL " + level); err != nil {
					return err
				}
				for largest := int64(3); largest > 0; {
					quantity := 1 + random.Int64N(largest)
					sold, soldOut, err := buy(conn, quantity, random.IntN(10) == 0)
					if err != nil {
						return fmt.Errorf("buying %d: %w", quantity, err)
					}
					if total.Add(sold); soldOut {
						largest = quantity - 1
					}
				}
				return nil
			})
			harness.Equal(t, "sold", total.Load(), units)
			harness.Equal(t, "stock", stock(env), 0)
			for _, proxy := range proxies {
				if proxy.Statements("merged") <= int64(proxy.Metric("hotrow_flushes_total", "result=committed")) {
					t.Errorf("%d merged statements shared no batch", proxy.Statements("merged"))
				}
			}
		})
	}
}

func TestKillLosesNoCommittedTransaction(t *testing.T) {
	const units, buyers = 1_000_000, 16
	env := newShop(t, units)
	proxy := env.Serve(whenContended)
	conns := proxy.Conns(buyers)
	var committed atomic.Int64
	harness.Workers(t, buyers+1, func(worker int) error {
		if worker == buyers {
			harness.Eventually(t, "transactions merge", func() bool { return proxy.Statements("merged") > 300 })
			proxy.Kill()
			return nil
		}
		for {
			sold, _, err := buy(conns[worker], 1, false)
			if err != nil {
				return nil
			}
			committed.Add(sold)
		}
	})
	stored := units - env.Admin.Int("SELECT stock FROM products FOR UPDATE")
	if stored < committed.Load() || stored > committed.Load()+buyers {
		t.Errorf("%d were committed and %d unanswered, but %d are stored", committed.Load(), buyers, stored)
	}
}

func TestHeldUpdateOutlivesItsRule(t *testing.T) {
	t.Parallel()
	env := newShop(t, 1000)
	proxy := env.Serve(alwaysMerge)
	conn := proxy.Conn()
	conn.MustExec("BEGIN")
	conn.MustExec(sell)
	harness.Equal(t, "stock while held", env.Admin.Int("SELECT stock FROM products FOR UPDATE NOWAIT"), 1000)
	proxy.Reload("- {table: $db.orders, columns: [id]}")
	conn.MustExec("COMMIT")
	harness.Equal(t, "stock", stock(env), 999)
}

func TestCommitOnALockedRowTimesOutAsARollback(t *testing.T) {
	t.Parallel()
	env := newShop(t, 1000)
	conn, locker := env.Serve(alwaysMerge).Conn(), env.Direct.Conn()
	conn.MustExec("SET innodb_lock_wait_timeout = 1")
	conn.MustExec("BEGIN")
	conn.MustExec(sell)
	locker.MustExec("BEGIN")
	locker.MustExec(sell)
	_, err := conn.Try("COMMIT")
	harness.Equal(t, "error", harness.ErrorCode(err), deadlock)
	locker.MustExec("COMMIT")
	conn.MustExec(sell)
	harness.Equal(t, "stock", stock(env), 998)
}
