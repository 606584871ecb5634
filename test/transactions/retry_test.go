package transactions

import (
	"strings"
	"testing"

	"github.com/hotrow/hotrow/test/harness"
)

func TestRetryAfterARollbackSendsItsLongDataOnce(t *testing.T) {
	t.Parallel()
	env := newShop(t, 1000)
	env.Admin.MustExec("ALTER TABLE orders MODIFY note BLOB")
	conn := env.Serve(alwaysMerge).Conn("maxAllowedPacket=1024") // the driver sends what is longer ahead of the execution
	order, err := conn.PrepareContext(t.Context(), "INSERT INTO orders (note) VALUES (?)")
	harness.Must(t, err)
	defer order.Close()
	note := strings.Repeat("x", 2000)

	conn.MustExec("BEGIN")
	conn.MustExec(sell)
	env.Admin.MustExec("UPDATE products SET stock = 0")
	_, err = order.ExecContext(t.Context(), note)
	harness.Equal(t, "error", harness.ErrorCode(err), deadlock)
	_, err = order.ExecContext(t.Context(), note)
	harness.Must(t, err)
	harness.Equal(t, "stored bytes", env.Admin.Int("SELECT LENGTH(note) FROM orders"), int64(len(note)))
}
