// Package merge tests merging under ack: commit from outside, with the server as the oracle.
package merge

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/hotrow/hotrow/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

const (
	createLikes = "CREATE TABLE likes (id INT PRIMARY KEY, cnt INT NOT NULL DEFAULT 0); INSERT INTO likes (id) VALUES (1), (2), (3)"
	like        = "UPDATE likes SET cnt = cnt + 1 WHERE id = 1"
	countLikes  = "SELECT cnt FROM likes WHERE id = 1"
)

// rule has an interval, so that even a lone statement is merged.
func rule(table, columns string) string {
	return fmt.Sprintf("- {table: $db.%s, columns: [%s], flush: {interval: 5ms}}\n", table, columns)
}

func serveLikes(t *testing.T, setup ...string) (*harness.Env, *harness.Proxy) {
	t.Parallel()
	env := harness.New(t, append([]string{createLikes}, setup...)...)
	return env, env.Serve(rule("likes", "cnt"))
}

// answer is what a statement tells its client.
func answer(t *testing.T, conn *harness.Conn, sql string, args ...any) string {
	result, err := conn.ExecContext(t.Context(), sql, args...)
	if err != nil {
		return err.Error()
	}
	affected, _ := result.RowsAffected()
	id, _ := result.LastInsertId()
	return fmt.Sprintf("%d rows, id %d, warnings [%s]", affected, id, conn.Text("SHOW WARNINGS"))
}

// merges runs a statement that must change one row, and reports whether it was merged.
func merges(t *testing.T, proxy *harness.Proxy, conn *harness.Conn, sql string) bool {
	t.Helper()
	before := proxy.Statements("merged")
	harness.Equal(t, "rows of "+sql, conn.MustExec(sql), 1)
	return proxy.Statements("merged") > before
}

func mustMerge(t *testing.T, proxy *harness.Proxy, conn *harness.Conn, sql string) {
	t.Helper()
	if !merges(t, proxy, conn, sql) {
		page, _ := proxy.Get("/metrics")
		reasons := slices.DeleteFunc(strings.Split(page, "\n"), func(line string) bool { return !strings.HasPrefix(line, "hotrow_not_merged") })
		t.Fatalf("not merged: %s\n%s", sql, strings.Join(reasons, "\n"))
	}
}

type outcome struct {
	rows int64
	err  error
}

// start runs a statement in the background.
func start(conn *harness.Conn, sql string) <-chan outcome {
	done := make(chan outcome, 1)
	go func() {
		rows, err := conn.Try(sql)
		done <- outcome{rows, err}
	}()
	return done
}

// lockRow holds a row of likes until the returned function is called.
func lockRow(env *harness.Env, id int) (release func()) {
	holder := env.Direct.Conn()
	holder.MustExec("BEGIN")
	holder.Int("SELECT cnt FROM likes WHERE id = ? FOR UPDATE", id)
	return func() { holder.MustExec("COMMIT") }
}

var locksLikes = regexp.MustCompile(`^UPDATE.*likes|FOR UPDATE`)

// running counts the statements on likes that an account has in the server.
func running(env *harness.Env, account harness.Account) int {
	return len(env.Sessions(func(s harness.Session) bool { return s.User == account.User && locksLikes.MatchString(s.Statement) }))
}

func awaitBlockedBatch(t *testing.T, env *harness.Env) {
	t.Helper()
	harness.Eventually(t, "a batch that waits for the row", func() bool { return running(env, env.Hotrow) > 0 })
}
