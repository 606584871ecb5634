package transactions

import (
	"errors"
	"fmt"
	"testing"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/test/harness"
)

// replies runs a script, and returns the count and the transaction flags of each reply.
func replies(t *testing.T, at harness.Endpoint, script []string) []string {
	t.Helper()
	conn, err := client.Connect(at.Address, at.Account.User, at.Account.Password, at.Schema)
	harness.Must(t, err)
	defer conn.Close()
	var seen []string
	for _, statement := range script {
		result, err := conn.Execute(statement)
		harness.Must(t, err)
		flags := result.Status & (mysql.SERVER_STATUS_IN_TRANS | mysql.SERVER_STATUS_AUTOCOMMIT)
		seen = append(seen, fmt.Sprintf("%s: %d rows, flags %b", statement, result.AffectedRows, flags))
	}
	return seen
}

func TestStatusFlagsAreTheServers(t *testing.T) {
	t.Parallel()
	env := newShop(t, 1000)
	proxy := env.Serve(alwaysMerge)
	script := []string{
		"BEGIN", sell, "COMMIT", "BEGIN", sell, "ROLLBACK", "BEGIN", "COMMIT", "BEGIN", "DO 0", sell, "COMMIT",
		"SET autocommit = 0", sell, "COMMIT", "DO 0", sell, "ROLLBACK", sell, "COMMIT", sell, "SET autocommit = 1",
		"BEGIN", sell, "COMMIT AND CHAIN", sell, "COMMIT", sell,
	}
	want := replies(t, env.Direct, script)
	soldDirectly := 1000 - stock(env)
	for i, got := range replies(t, proxy.Endpoint, script) {
		harness.Equal(t, fmt.Sprint("reply ", i), got, want[i])
	}
	harness.Equal(t, "sold", 1000-stock(env), 2*soldDirectly)
	if merged := proxy.Statements("merged"); merged < 5 {
		t.Errorf("%d statements merged", merged)
	}
}

func TestSavepointBehindAHeldSumShowsTheTransaction(t *testing.T) {
	t.Parallel()
	env := newShop(t, 1000)
	proxy := env.Serve("- {table: $db.products, columns: [stock], transactions: auto, flush: {interval: 2ms}}")
	script := []string{"SET autocommit = 0", sell, "SAVEPOINT a", "COMMIT"}
	harness.Equal(t, "replies", fmt.Sprint(replies(t, proxy.Endpoint, script)), fmt.Sprint(replies(t, env.Direct, script)))
}

func TestRefusedPrepareKeepsItsErrorBehindAHeldBegin(t *testing.T) {
	t.Parallel()
	env := newShop(t, 1000)
	proxy := env.Serve(alwaysMerge)
	for _, look := range []string{"SHOW WARNINGS", "SELECT ROW_COUNT(), @@warning_count"} {
		play := func(conn *harness.Conn) string {
			conn.Play("BEGIN", sell, "COMMIT", "BEGIN")
			_, err := conn.Try("SELECT missing FROM products WHERE id = ?", 1)
			harness.Equal(t, "error", harness.ErrorCode(err), mysql.ER_BAD_FIELD_ERROR)
			return conn.Play(look, "COMMIT")
		}
		harness.Equal(t, look, play(proxy.Conn()), play(env.Direct.Conn()))
	}
	harness.Equal(t, "merged", proxy.Statements("merged"), 2)
}

// Some drivers send no COMMIT unless the last reply showed a transaction, and so would never learn of a rollback.
func TestTransactionLooksOpenUntilItsRollbackIsReported(t *testing.T) {
	t.Parallel()
	env := newShop(t, 1000)
	at := env.Serve(alwaysMerge).Endpoint
	conn, err := client.Connect(at.Address, at.Account.User, at.Account.Password, at.Schema)
	harness.Must(t, err)
	defer conn.Close()
	harness.Must(t, conn.Begin())
	_, err = conn.Execute(sell)
	harness.Must(t, err)
	env.Admin.MustExec("UPDATE products SET stock = 0")
	for range 2 {
		harness.Must(t, conn.Ping())
		harness.Equal(t, "in a transaction after a ping", conn.IsInTransaction(), true)
	}
	var refusal *mysql.MyError
	if err := conn.Commit(); !errors.As(err, &refusal) || refusal.Code != deadlock {
		t.Errorf("COMMIT gave %v", err)
	}
	harness.Must(t, conn.Ping())
	harness.Equal(t, "in a transaction after the error", conn.IsInTransaction(), false)
}
