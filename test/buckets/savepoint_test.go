package buckets

import (
	"testing"

	"github.com/hotrow/hotrow/test/harness"
)

func TestASavepointThatOpensATransactionOutlivesItsFirstBucketWrite(t *testing.T) {
	const sell = "UPDATE products SET stock = stock - 1 WHERE id = 1 AND stock >= 1"
	proxy := newShop(t, 1_000_000).Serve("- {table: $db.products, columns: [stock], buckets: 4}")
	defer proxy.Split(sell)()
	harness.Eventually(t, "a bucket write", func() bool {
		conn := proxy.Conn() // which has proved nothing yet
		defer conn.Close()
		for _, sql := range []string{"SET autocommit = 0", "SAVEPOINT mark", sell, "ROLLBACK TO mark", "COMMIT"} {
			conn.MustExec(sql)
		}
		return proxy.Statements("bucketed") > 0
	})
}
