package faults

import (
	"fmt"
	"testing"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/test/harness"
)

// inBackground runs a statement once on each connection. Its function waits for their errors.
func inBackground(conns []*harness.Conn, statement string) (wait func() []error) {
	answers := make(chan error, len(conns))
	for _, conn := range conns {
		go func() {
			_, err := conn.Try(statement)
			answers <- err
		}()
	}
	return func() (errs []error) {
		for range conns {
			errs = append(errs, <-answers)
		}
		return errs
	}
}

func awaitLockWait(t *testing.T, env *harness.Env) {
	t.Helper()
	harness.Eventually(t, "a wait for a row lock", func() bool {
		time.Sleep(110 * time.Millisecond) // the server refreshes this table only after 100 ms without a reader
		return env.Admin.Int("SELECT COUNT(*) FROM information_schema.innodb_trx WHERE trx_state = 'LOCK WAIT'") > 0
	})
}

// The flush locks the index entry and waits for the row; the rival holds the row and then wants the entry.
func TestDeadlockInAFlush(t *testing.T) {
	env := harness.New(t, "CREATE TABLE pages (id INT PRIMARY KEY, name INT NOT NULL UNIQUE, hits INT NOT NULL)",
		"INSERT INTO pages VALUES (1, 7, 0)", "CREATE TABLE ballast (n INT)")
	proxy := env.Serve("- {table: $db.pages, columns: [hits], flush: {interval: 20ms}}")
	clients, rival := proxy.Conns(8), env.Direct.Conn()
	var acknowledged int64
	harness.Eventually(t, "a flush to lose a deadlock", func() bool {
		rival.MustExec("BEGIN")
		rival.MustExec("INSERT INTO ballast VALUES (1), (2), (3), (4), (5), (6), (7), (8)") // InnoDB rolls back the lighter one
		rival.MustExec("SELECT * FROM pages WHERE id = 1 FOR UPDATE")
		wait := inBackground(clients, "UPDATE pages SET hits = hits + 1 WHERE name = 7")
		awaitLockWait(t, env)
		rival.MustExec("SELECT * FROM pages WHERE name = 7 FOR UPDATE")
		rival.MustExec("COMMIT")
		for _, err := range wait() {
			if err == nil {
				acknowledged++
			} else if harness.ErrorCode(err) != mysql.ER_LOCK_DEADLOCK {
				t.Errorf("a client got %v", err)
			}
		}
		return proxy.Metric("hotrow_flushes_total", "result=failed") > 0
	})
	harness.Equal(t, "hits", env.Admin.Int("SELECT hits FROM pages"), acknowledged)
}

func TestLockTimeoutInAFlush(t *testing.T) {
	const update = "UPDATE committed SET c0 = c0 + 1 WHERE id = 1"
	env := newEnv(t, commit)
	proxy := env.Serve(rulesFor(commit))
	impatient, patient := proxy.Conns(8, "innodb_lock_wait_timeout=1"), proxy.Conns(8, "innodb_lock_wait_timeout=100")
	holder := env.Direct.Conn()
	holder.MustExec("BEGIN")
	holder.MustExec("UPDATE committed SET c0 = 1000 WHERE id = 1")

	waitForPatient := inBackground(patient, update)
	for _, err := range inBackground(impatient, update)() {
		harness.Equal(t, fmt.Sprintf("the number of %v", err), harness.ErrorCode(err), mysql.ER_LOCK_WAIT_TIMEOUT)
	}
	holder.MustExec("COMMIT")
	for _, err := range waitForPatient() {
		harness.Must(t, err)
	}
	harness.Equal(t, "c0", env.Admin.Int("SELECT c0 FROM committed WHERE id = 1"), 1008)
	if proxy.Statements("merged") == 0 {
		t.Error("nothing was merged")
	}
}

func TestOneRowLockedWhileAnotherGoesOn(t *testing.T) {
	env := newEnv(t, allModes...)
	proxy := env.Serve(rulesFor(allModes...))
	traffic := startTraffic(t, proxy, allModes...)
	holder := env.Direct.Conn()
	holder.MustExec("BEGIN")
	var waits []func() []error
	for _, m := range allModes {
		update := "UPDATE " + m.table + " SET c0 = c0 + 1 WHERE id = 2"
		conns := proxy.Conns(4, "innodb_lock_wait_timeout=1000")
		conns[0].MustExec(update) // so that the row is known, and a rule that writes behind answers early
		holder.MustExec("SELECT * FROM " + m.table + " WHERE id = 2 FOR UPDATE")
		waits = append(waits, inBackground(conns, update))
	}

	for until := time.Now().Add(min(soakTime(t)/3, time.Minute)); time.Now().Before(until); {
		for _, m := range allModes {
			stored := func() int64 { return env.Admin.Int("SELECT c0 FROM " + m.table + " WHERE id = 1") }
			before := stored()
			harness.Eventually(t, "a flush of the free row of "+m.table, func() bool { return stored() > before })
		}
	}

	holder.MustExec("COMMIT")
	for _, wait := range waits {
		for _, err := range wait() {
			harness.Must(t, err)
		}
	}
	traffic.finish(env.Admin)
	for _, m := range allModes {
		harness.Equal(t, "the locked row of "+m.table, env.Admin.Int("SELECT c0 FROM "+m.table+" WHERE id = 2"), 1+4)
	}
}
