// Package operate tests what an operator does: the commands, reloads, monitoring and moving in and out.
package operate

import (
	"database/sql"
	"encoding/json"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/hotrow/hotrow/test/harness"
)

func TestMain(m *testing.M) {
	harness.RunMoreAtOnce()
	harness.Main(m)
}

const (
	likesRule = "- {table: $db.likes, columns: [cnt]}"
	// With an interval even a lone statement is merged.
	patientRule = "- {table: $db.likes, columns: [cnt], flush: {interval: 2ms}}"
	like        = "UPDATE likes SET cnt = cnt + 1 WHERE id = 1"

	// With less, the server does not tell hotrow that a table is missing.
	wholeSchema = "SELECT, UPDATE, TRIGGER ON $db.*"
)

func newLikes(t *testing.T, more ...string) *harness.Env {
	t.Helper()
	return harness.New(t, append([]string{
		"CREATE TABLE likes (id INT PRIMARY KEY, cnt BIGINT NOT NULL DEFAULT 0, title VARCHAR(20))",
		"INSERT INTO likes (id) VALUES (1), (2)",
		"CREATE TABLE history (id INT AUTO_INCREMENT PRIMARY KEY)",
	}, more...)...)
}

func likes(env *harness.Env) int64 { return env.Admin.Int("SELECT cnt FROM likes WHERE id = 1") }

// run expects an exit status, and output that holds each of the texts.
func run(t *testing.T, p *harness.Proxy, command []string, status int, texts ...string) string {
	t.Helper()
	output, got := p.Run(command[0], command[1:]...)
	if got != status {
		t.Fatalf("%q exited with %d, want %d:\n%s", command, got, status, output)
	}
	contains(t, output, texts...)
	return output
}

func runJSON[T any](t *testing.T, p *harness.Proxy, command ...string) (answer T) {
	t.Helper()
	harness.Must(t, json.Unmarshal([]byte(run(t, p, append(command, "--json"), 0)), &answer))
	return answer
}

func contains(t *testing.T, output string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(output, text) {
			t.Errorf("%q is missing from:\n%s", text, output)
		}
	}
}

// load is clients that each add 1 to a row, over and over. Any error fails the test.
type load struct {
	t       *testing.T
	acked   atomic.Int64
	done    atomic.Bool
	workers sync.WaitGroup
}

func startLoad(t *testing.T, clients ...func() error) *load {
	l := &load{t: t}
	for _, client := range clients {
		l.workers.Go(func() {
			for !l.done.Load() {
				if err := client(); err != nil {
					t.Errorf("a client failed: %v", err)
					return
				}
				l.acked.Add(1)
			}
		})
	}
	t.Cleanup(func() { l.stop() })
	return l
}

// await waits for n more updates.
func (l *load) await(n int64) {
	l.t.Helper()
	target := l.acked.Load() + n
	harness.Eventually(l.t, "the load to go on", func() bool { return l.acked.Load() >= target || l.t.Failed() })
}

// stop returns how many updates were acknowledged.
func (l *load) stop() int64 {
	l.done.Store(true)
	l.workers.Wait()
	return l.acked.Load()
}

// likers returns n clients, each on one connection. Half of them prepare their statement once, now.
func likers(t *testing.T, at harness.Endpoint, n int) (clients []func() error) {
	for i, conn := range at.Conns(n) {
		client := func() error { return oneRow(conn.ExecContext(t.Context(), like)) }
		if i%2 == 1 {
			prepared, err := conn.PrepareContext(t.Context(), "UPDATE likes SET cnt = cnt + ? WHERE id = ?")
			harness.Must(t, err)
			client = func() error { return oneRow(prepared.Exec(1, 1)) }
		}
		clients = append(clients, client)
	}
	return clients
}

// transactions returns n clients that each run the statements in a transaction.
func transactions(at harness.Endpoint, n int, statements ...string) (clients []func() error) {
	for _, conn := range at.Conns(n) {
		clients = append(clients, func() error {
			for _, statement := range append(append([]string{"BEGIN"}, statements...), "COMMIT") {
				if _, err := conn.Try(statement); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return clients
}

func oneRow(result sql.Result, err error) error {
	if err != nil {
		return err
	}
	if n, _ := result.RowsAffected(); n != 1 {
		return sql.ErrNoRows
	}
	return nil
}

// awaitMore waits until more statements have an outcome than had it before.
func awaitMore(t *testing.T, p *harness.Proxy, outcome string) {
	t.Helper()
	before := p.Statements(outcome)
	harness.Eventually(t, "statements to be "+outcome, func() bool { return p.Statements(outcome) >= before+20 || t.Failed() })
}
