package buckets

import (
	"math/rand/v2"
	"sync/atomic"
	"testing"

	"github.com/hotrow/hotrow/test/harness"
)

func sellOut(t *testing.T, instances int, rule, isolation string, quantity func(*rand.Rand) int) *crowd {
	const stock = 1500
	env := newShop(t, stock)
	var proxies []*harness.Proxy
	for range instances {
		proxies = append(proxies, env.Serve(rule))
	}
	var conns []*harness.Conn
	var stops []func()
	for _, proxy := range proxies {
		stops, conns = append(stops, proxy.Split(takeOne)), append(conns, proxy.Conns(16/instances)...)
	}
	for _, conn := range conns {
		conn.MustExec(isolation)
	}
	for _, stop := range stops {
		stop()
	}
	c, before := &crowd{}, proxies[0].Statements("bucketed")
	c.join(conns, 0, quantity)
	c.wait(t)
	harness.Equal(t, "units acknowledged", c.sold.Load(), stock)
	harness.Equal(t, "units ordered", checkBooks(t, proxies[0].Conn().Queries, stock), stock)
	if bucketed := proxies[0].Statements("bucketed") - before; bucketed < 50 {
		t.Errorf("only %d statements went to buckets", bucketed)
	}
	awaitFolded(t, env)
	checkBooks(t, env.Admin.Queries, stock)
	return c
}

func TestSellOutHasNoDeadlock(t *testing.T) {
	for name, isolation := range isolationLevels {
		t.Run(name, func(t *testing.T) {
			harness.Equal(t, "deadlocks", sellOut(t, 1, bucketRule, isolation, one).deadlocks.Load(), 0)
		})
	}
}

func TestSellOutOnTwoInstances(t *testing.T) {
	for name, isolation := range isolationLevels {
		t.Run(name, func(t *testing.T) {
			c := sellOut(t, 2, bucketRule, isolation, one)
			if deadlocks, all := c.deadlocks.Load(), c.transactions.Load(); deadlocks*200 >= all {
				t.Errorf("%d deadlocks in %d transactions", deadlocks, all)
			}
		})
	}
}

func TestSellOutInAmountsLargerThanABucket(t *testing.T) {
	sellOut(t, 1, bucketRule, isolationLevels["repeatable read"], func(random *rand.Rand) int {
		if random.IntN(200) == 0 {
			return 150
		}
		return 1 + random.IntN(2)
	})
}

func TestSellOutWithMergedTransactions(t *testing.T) {
	const rule = "- {table: $db.products, columns: [stock, sold], buckets: 8, transactions: merge}"
	sellOut(t, 1, rule, isolationLevels["repeatable read"], one)
}

func TestWholeStockSellsInOneOrder(t *testing.T) {
	proxy := newShop(t, 5000).Serve(bucketRule)
	proxy.Split(takeOne)()
	conn := proxy.Conn()
	conn.MustExec("BEGIN")
	harness.Equal(t, "one too many", conn.MustExec(decrement, 5001, 5001, 5001), 0)
	harness.Equal(t, "all there is", conn.MustExec(decrement, 5000, 5000, 5000), 1)
	harness.Equal(t, "stock", conn.Int("SELECT stock FROM products WHERE id = 1"), 0)
	conn.MustExec("ROLLBACK")
	harness.Equal(t, "stock after the rollback", conn.Int("SELECT stock FROM products WHERE id = 1"), 5000)
}

func TestMergedBatchesShareTheSale(t *testing.T) {
	const stock, restocks = 6000, 100
	env := newShop(t, stock)
	proxy := env.Serve(bucketRule)
	proxy.Split(takeOne)()
	restocker := proxy.Conn()
	for range restocks {
		restocker.MustExec("UPDATE products SET stock = stock + 2 WHERE id = 1")
	}
	c := &crowd{}
	c.join(proxy.Conns(4), 0, one)
	var taken, merged atomic.Int64
	conns := proxy.Conns(16)
	harness.Workers(t, len(conns), func(i int) error {
		for {
			affected, err := conns[i].Try(takeOne)
			if affected == 0 {
				return err
			}
			if taken.Add(1) == stock/4 {
				merged.Store(env.Admin.Int("SELECT COUNT(*) FROM " + sideTable + " WHERE `hotrow:open`"))
			}
		}
	})
	c.wait(t)
	harness.Equal(t, "units sold", c.sold.Load()+taken.Load(), stock+2*restocks)
	harness.Equal(t, "deadlocks", c.deadlocks.Load(), 0)
	if merged.Load() == 0 || proxy.Statements("merged") == 0 {
		t.Errorf("%d statements merged, with %d buckets open", proxy.Statements("merged"), merged.Load())
	}
	awaitFolded(t, env)
	harness.Equal(t, "stock", env.Admin.Int("SELECT stock FROM products WHERE id = 1"), 0)
}

func TestCounterNeverOverflowsInAFold(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "CREATE TABLE products (id INT PRIMARY KEY, stock SMALLINT NOT NULL, sold INT NOT NULL)", "INSERT INTO products VALUES (1, 0, 0)")
	proxy := env.Serve(bucketRule)
	const add = "UPDATE products SET stock = stock + 25 WHERE id = 1"
	proxy.Split(add)()
	var added atomic.Int64
	conns := proxy.Conns(8)
	harness.Workers(t, len(conns), func(i int) error {
		for {
			conns[i].MustExec("BEGIN")
			_, err := conns[i].Try(add)
			if conns[i].MustExec("COMMIT"); harness.ErrorCode(err) == 1264 {
				return nil
			} else if err != nil {
				return err
			}
			added.Add(25)
		}
	})
	awaitFolded(t, env)
	harness.Equal(t, "added", added.Load(), 32750)
	harness.Equal(t, "stock", env.Admin.Int("SELECT stock FROM products"), 32750)
}
