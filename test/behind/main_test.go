// Package behind_test tests ack: journal and ack: memory from outside.
package behind_test

import (
	"fmt"
	"testing"

	"github.com/hotrow/hotrow/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

const (
	likesTable = `CREATE TABLE likes (id INT PRIMARY KEY, cnt INT NOT NULL, title VARCHAR(20) NOT NULL DEFAULT 't', hidden TINYINT NOT NULL DEFAULT 0)`
	likesRows  = "INSERT INTO likes (id, cnt) VALUES (1, 0), (2, 0), (3, 0)"
	like       = "UPDATE likes SET cnt = cnt + 1 WHERE id = 1"
	count      = "SELECT cnt FROM likes WHERE id = 1"
	counts     = "SELECT cnt FROM likes ORDER BY id"

	// With these settings nothing is flushed unless something needs it.
	never = "flush: {interval: 1h, max_delta: 1000000000}"
)

func rule(table, columns, ack, more string) string {
	return fmt.Sprintf("- {table: $db.%s, columns: [%s], ack: %s, %s}\n", table, columns, ack, more)
}

func likesRule(ack string) string { return rule("likes", "cnt", ack, never) }

// serveLikes starts a parallel test with the likes table under ack: journal.
func serveLikes(t *testing.T, setup ...string) (*harness.Env, *harness.Proxy) {
	t.Parallel()
	env := harness.New(t, append([]string{likesTable, likesRows}, setup...)...)
	return env, env.Serve(likesRule("journal"))
}

func flushes(proxy *harness.Proxy) int64 {
	return int64(proxy.Metric("hotrow_flushes_total", "result=committed"))
}

// pend runs an update that must be acknowledged early.
func pend(t *testing.T, proxy *harness.Proxy, conn *harness.Conn, update string, args ...any) {
	t.Helper()
	merged, flushed := proxy.Statements("merged"), flushes(proxy)
	if affected := conn.MustExec(update, args...); affected == 0 || proxy.Statements("merged") != merged+1 || flushes(proxy) != flushed {
		t.Fatalf("%s: affected %d rows and was not acknowledged early", update, affected)
	}
}

func run(t *testing.T, proxy *harness.Proxy, subcommand string, args ...string) string {
	t.Helper()
	output, status := proxy.Run(subcommand, args...)
	if status != 0 {
		t.Fatalf("hotrow %s: status %d: %s", subcommand, status, output)
	}
	return output
}

func awaitText(t *testing.T, env *harness.Env, query, want string) {
	t.Helper()
	harness.Eventually(t, query+" gives "+want, func() bool { return env.Admin.Text(query) == want })
}

func wantCode(t *testing.T, conn *harness.Conn, statement string, code int) {
	t.Helper()
	if _, err := conn.Try(statement); harness.ErrorCode(err) != code {
		t.Errorf("%s: got %v, want error %d", statement, err, code)
	}
}
