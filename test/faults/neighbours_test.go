package faults

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hotrow/hotrow/test/harness"
)

// keepRunning repeats a script on a connection until stop is set. It counts the runs that had no error.
func keepRunning(running *sync.WaitGroup, stop *atomic.Bool, conn *harness.Conn, script ...string) *atomic.Int64 {
	succeeded := new(atomic.Int64)
	running.Go(func() {
		for !stop.Load() {
			if strings.Count(conn.Play(script...), "<nil>") == len(script) {
				succeeded.Add(1)
			}
		}
	})
	return succeeded
}

// expectNeighboursUnharmed sends the traffic of another rule, and of no rule. Forwarding would hide that the pool was taken.
func expectNeighboursUnharmed(t *testing.T, proxy *harness.Proxy, neighbour mode, during time.Duration, meanwhile func()) {
	t.Helper()
	conn, rule := proxy.Conn(), "rule=$db."+neighbour.table
	merged := func() float64 { return proxy.Metric("hotrow_statements_total", rule, "outcome=merged") }
	before, sent := merged(), 0.0
	for start := time.Now(); time.Since(start) < during && !t.Failed(); sent++ {
		conn.MustExec(neighbour.on(addOne))
		conn.Int("SELECT COUNT(*) FROM log")
		meanwhile()
		time.Sleep(20 * time.Millisecond)
	}
	harness.Equal(t, "merged updates of the other rule", merged()-before, sent)
	harness.Equal(t, "the pool ran out", strings.Contains(proxy.Log(), "backend_connections"), false)
}

func TestALockedTableLeavesConnectionsForOtherRules(t *testing.T) {
	t.Parallel()
	const rows, poolSize = 30, 8
	for _, m := range []mode{transactions, journal, buckets, {table: "busy", settings: "flush: {interval: 1ms, max_rows: 1}"}} {
		t.Run(m.table, func(t *testing.T) {
			t.Parallel()
			env := newEnv(t, m, commit)
			for id := 3; id <= rows; id++ {
				env.Admin.MustExec(m.on("INSERT INTO $t (id) VALUES (?)"), id)
			}
			proxy := env.ServeConfig(harness.Config{Rules: rulesFor(m, commit), Extra: fmt.Sprintf("limits: {backend_connections: %d}", poolSize)})
			var running sync.WaitGroup
			var stop atomic.Bool
			defer running.Wait()
			defer stop.Store(true)
			var counts []*atomic.Int64
			for i, conn := range proxy.Conns(2 * rows) {
				script := []string{m.on(fmt.Sprint("UPDATE $t SET c0 = c0 + 1 WHERE id = ", 1+i%rows)), "DO SLEEP(0.05)"}
				if m.transaction {
					script = []string{"BEGIN", script[0], "COMMIT", script[1]}
				}
				counts = append(counts, keepRunning(&running, &stop, conn, script...))
			}
			harness.Eventually(t, "the load to run", func() bool { return counts[len(counts)-1].Load() > 3 })

			locker := env.Direct.Conn()
			defer locker.Close()
			locker.MustExec(m.on("LOCK TABLES $t WRITE"))
			expectNeighboursUnharmed(t, proxy, commit, 2500*time.Millisecond, func() {
				stuck := env.Sessions(func(s harness.Session) bool {
					return s.User == env.Hotrow.User && strings.Contains(s.Statement, "`"+m.table+"`")
				})
				if len(stuck) >= poolSize {
					t.Errorf("%d of hotrow's connections wait for the locked table", len(stuck))
				}
			})
			locker.MustExec("UNLOCK TABLES")
			stop.Store(true)
			running.Wait()
			var acknowledged int64
			for _, count := range counts {
				acknowledged += count.Load()
			}
			harness.Equal(t, "total", proxy.Conn().Int(m.on("SELECT SUM(c0) FROM $t")), acknowledged)
		})
	}
}

// Under a collation only the server can say which split row a key names, so a flush has a question to ask.
func TestBucketsOnTextKeysLeaveConnectionsForOtherRules(t *testing.T) {
	t.Parallel()
	const keys = 12
	env := newEnv(t, commit)
	env.Admin.MustExec("CREATE TABLE tags (name VARCHAR(20) PRIMARY KEY, uses BIGINT NOT NULL)")
	for key := range keys {
		env.Admin.MustExec("INSERT INTO tags VALUES (?, 0)", fmt.Sprint("tag", key))
	}
	proxy := env.ServeConfig(harness.Config{
		Rules: rulesFor(commit) + "- {table: $db.tags, columns: [uses], buckets: 4, flush: {interval: 5ms}}",
		Extra: "limits: {backend_connections: 4}",
	})
	use := func(key int) string { return fmt.Sprintf("UPDATE tags SET uses = uses + 1 WHERE name = 'tag%d'", key) }
	proxy.Split(use(0))
	var running sync.WaitGroup
	var stop atomic.Bool
	defer running.Wait()
	defer stop.Store(true)
	var counts []*atomic.Int64
	for i, conn := range proxy.Conns(2 * keys) { // only the whole row can show that a guard fails
		counts = append(counts, keepRunning(&running, &stop, conn, use(i%keys), use(i%keys)+" AND uses >= 1000000000", "DO SLEEP(0.02)"))
	}
	expectNeighboursUnharmed(t, proxy, commit, 1500*time.Millisecond, func() {})
	stop.Store(true)
	running.Wait()
	var acknowledged int64
	for _, count := range counts {
		acknowledged += count.Load()
	}
	harness.Equal(t, "total", proxy.Conn().Int("SELECT SUM(uses) FROM tags"), acknowledged)
	harness.Equal(t, "failed flushes", proxy.Metric("hotrow_flushes_total", "result=failed"), 0)
	harness.Equal(t, "the pool ran out", strings.Contains(proxy.Log(), "backend_connections"), false)
}
