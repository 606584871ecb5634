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

// Drivers and pools go by error 1290 to leave a demoted primary. Like database/sql, this sends no ROLLBACK after a failed COMMIT.
func TestRetryOnAReadOnlyServerGetsItsError(t *testing.T) {
	env := newShop(t, 1000)
	conn := env.Serve(alwaysMerge).Conn()
	_, _, err := buy(conn, 1, false)
	harness.Must(t, err)
	env.Admin.MustExec("SET GLOBAL read_only = 1")
	defer env.Admin.MustExec("SET GLOBAL read_only = 0")
	sold, _, err := buy(conn, 1, false)
	if sold == 0 && err == nil { // 1213
		_, _, err = buy(conn, 1, false)
	}
	harness.Equal(t, "error", harness.ErrorCode(err), 1290)
	harness.Equal(t, "stock", stock(env), 999)
}

func TestRetryAfterASellOutHearsOfIt(t *testing.T) {
	t.Parallel()
	env := newShop(t, 1000)
	conn := env.Serve(alwaysMerge).Conn()
	conn.MustExec("BEGIN")
	conn.MustExec(sell)
	env.Admin.MustExec("UPDATE products SET stock = 0")
	_, err := conn.Try("COMMIT")
	harness.Equal(t, "error", harness.ErrorCode(err), deadlock)
	conn.MustExec("BEGIN")
	harness.Equal(t, "rows of the retry", conn.MustExec(sell), 0)
}
