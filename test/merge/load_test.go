package merge

import (
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/hotrow/hotrow/test/harness"
)

const eagerLikes = "- {table: $db.likes, columns: [cnt]}"

func TestManyClientsOnOneRow(t *testing.T) {
	const clients, each = 256, 20
	env := harness.New(t, createLikes)
	proxy := env.Serve(eagerLikes)
	conns := proxy.Conns(clients)
	harness.Workers(t, clients, func(c int) error {
		for range each {
			if c%2 == 0 {
				harness.Equal(t, "rows", conns[c].MustExec(like), 1)
			} else {
				harness.Equal(t, "rows", conns[c].MustExec("UPDATE likes SET cnt = cnt + ? WHERE id = ?", 1, 1), 1)
			}
		}
		return nil
	})
	harness.Equal(t, "total", env.Admin.Int(countLikes), clients*each)
	merged, batches := proxy.Statements("merged"), int64(proxy.Metric("hotrow_batch_statements_count"))
	if merged < clients*each/2 || batches > merged/2 {
		t.Errorf("%d merged in %d batches", merged, batches)
	}
}

func TestLoneClientIsForwarded(t *testing.T) {
	t.Parallel()
	proxy := harness.New(t, createLikes).Serve(eagerLikes)
	conn := proxy.Conn()
	for range 5 {
		harness.Equal(t, "merged", merges(t, proxy, conn, like), false)
	}
	harness.Equal(t, "uncontended", proxy.NotMerged("uncontended"), 5)
}

func TestSaleSellsExactlyTheStock(t *testing.T) {
	const stock = 3000
	env := harness.New(t, "CREATE TABLE sku (id INT PRIMARY KEY, stock INT UNSIGNED NOT NULL, sold INT NOT NULL)",
		fmt.Sprintf("INSERT INTO sku VALUES (1, %d, 0)", stock))
	first, second := env.Serve("- {table: $db.sku, columns: [stock, sold]}"), env.Serve("- {table: $db.sku, columns: [stock, sold]}")
	conns := slices.Concat(first.Conns(24), second.Conns(24), env.Direct.Conns(2))
	var sold atomic.Int64
	harness.Workers(t, len(conns), func(c int) error {
		quantity := int64(1 + c%5)
		buy := fmt.Sprintf("UPDATE sku SET stock = stock - %[1]d, sold = sold + %[1]d WHERE id = 1 AND stock >= %[1]d", quantity)
		for conns[c].MustExec(buy) == 1 {
			sold.Add(quantity)
		}
		if left := conns[c].Int("SELECT stock FROM sku"); left >= quantity { // stock only falls
			return fmt.Errorf("refused %d with %d left", quantity, left)
		}
		return nil
	})
	harness.Equal(t, "acknowledged", sold.Load(), stock)
	harness.Equal(t, "row", env.Admin.Text("SELECT stock, sold FROM sku"), fmt.Sprint(0, stock))
	if first.Statements("merged") == 0 || second.Statements("merged") == 0 {
		t.Error("an instance merged nothing")
	}
}

func TestSIGTERMAnswersWhatItApplies(t *testing.T) {
	env := harness.New(t, createLikes)
	proxy := env.Serve(eagerLikes)
	conns := proxy.Conns(64)
	var acknowledged atomic.Int64
	harness.Workers(t, len(conns)+1, func(c int) error {
		if c == len(conns) {
			harness.Eventually(t, "merging", func() bool { return proxy.Statements("merged") > 500 })
			proxy.Stop()
			return nil
		}
		for {
			rows, err := conns[c].Try(like)
			if acknowledged.Add(rows); err != nil {
				return nil
			}
		}
	})
	harness.Equal(t, "total", env.Admin.Int(countLikes), acknowledged.Load())
}
