// Package faults breaks things under load, and then checks every client's total.
package faults

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/internal/testserver"
	"github.com/hotrow/hotrow/test/harness"
)

func TestMain(m *testing.M) {
	harness.RunMoreAtOnce()
	harness.Main(m)
}

// Each writer has a column of its own in the one hot row. So one writer's doubled
// update cannot hide behind another's lost or unanswered one.
const (
	writersPerMode = 4
	columns        = "c0, c1, c2, c3"
)

// mode is a rule, on a table of the same name, and the traffic that it is meant for.
type mode struct {
	table, settings string
	transaction     bool
	logs            bool   // the transaction also inserts a row
	sumsNothing     bool   // the rule has no columns
	outcome         string // what hotrow should do with the updates
}

var (
	commit       = mode{table: "committed", settings: "flush: {interval: 1ms}", outcome: "merged"}
	journal      = mode{table: "journalled", settings: "ack: journal, flush: {interval: 50ms}", outcome: "merged"}
	memory       = mode{table: "remembered", settings: "ack: memory, flush: {interval: 50ms}", outcome: "merged"}
	transactions = mode{table: "held", settings: "transactions: merge, flush: {interval: 1ms}", transaction: true, outcome: "merged"}
	buckets      = mode{table: "split", settings: "buckets: 4, flush: {interval: 100ms}", transaction: true, logs: true, outcome: "bucketed"}

	allModes = []mode{commit, journal, memory, transactions, buckets}
)

func newEnv(t *testing.T, modes ...mode) *harness.Env {
	t.Helper()
	return harness.New(t, tablesFor(modes)...)
}

func newEnvOn(t *testing.T, server *testserver.Server, modes ...mode) *harness.Env {
	t.Helper()
	return harness.NewOn(t, server, tablesFor(modes)...)
}

func tablesFor(modes []mode) []string {
	setup := []string{"CREATE TABLE log (id BIGINT AUTO_INCREMENT PRIMARY KEY, writer INT)"}
	for _, m := range modes {
		setup = append(setup, fmt.Sprintf(`CREATE TABLE %[1]s (id INT PRIMARY KEY, c0 BIGINT NOT NULL DEFAULT 0,
			c1 BIGINT NOT NULL DEFAULT 0, c2 BIGINT NOT NULL DEFAULT 0, c3 BIGINT NOT NULL DEFAULT 0);
			INSERT INTO %[1]s (id) VALUES (1), (2)`, m.table))
	}
	return setup
}

func rulesFor(modes ...mode) (rules string) {
	for _, m := range modes {
		counters := "columns: [" + columns + "], "
		if m.sumsNothing {
			counters = ""
		}
		rules += fmt.Sprintf("- {table: $db.%s, %s%s}\n", m.table, counters, m.settings)
	}
	return rules
}

// writer adds 1 to its column again and again, and keeps count of what it was told.
type writer struct {
	mode
	column int

	acknowledged, refused, unanswered atomic.Int64
	lastRefusal                       error
	wrong                             bool // reported already
}

func (w *writer) String() string { return fmt.Sprintf("%s.c%d", w.table, w.column) }

func (w *writer) checkTotal(t *testing.T, source string, total int64) {
	acknowledged, unanswered := w.acknowledged.Load(), w.unanswered.Load()
	if !w.wrong && (total < acknowledged || total > acknowledged+unanswered) {
		w.wrong = true
		t.Errorf("%s is %d %s, but %d updates were acknowledged and %d unanswered; the last refusal was: %v",
			w, total, source, acknowledged, unanswered, w.lastRefusal)
	}
}

// MySQL itself may send these errors for a statement that has committed.
var inconclusive = []int{0, mysql.ER_SERVER_SHUTDOWN, mysql.ER_ERROR_DURING_COMMIT, 1927 /* MariaDB: connection killed */}

// write makes one update. Odd columns use a prepared statement.
func (w *writer) write(ctx context.Context, conn *sql.Conn) error {
	var err error
	exec := func(statement string, args ...any) {
		if err == nil {
			_, err = conn.ExecContext(ctx, statement, args...)
		}
	}
	if w.transaction {
		exec("BEGIN")
	}
	if update := fmt.Sprintf("UPDATE %s SET c%d = c%[2]d + 1 WHERE id = ", w.table, w.column); w.column%2 == 0 {
		exec(update + "1")
	} else {
		exec(update+"?", 1)
	}
	if w.logs {
		exec(fmt.Sprintf("INSERT INTO log (writer) VALUES (%d)", w.column))
	}
	mayCommit := !w.transaction || err == nil
	if w.transaction {
		exec("COMMIT")
	}
	switch {
	case err == nil:
		w.acknowledged.Add(1)
	case mayCommit && slices.Contains(inconclusive, harness.ErrorCode(err)):
		w.unanswered.Add(1)
	default:
		w.refused.Add(1)
		w.lastRefusal = err
	}
	return err
}

// traffic is writers that log in again after any error, as an application would.
type traffic struct {
	t       *testing.T
	proxy   *harness.Proxy
	writers []*writer
	// staleReads excuses reads, for a test in which a connection may reach a former primary.
	staleReads atomic.Bool

	stopping atomic.Bool
	running  sync.WaitGroup
}

const (
	writesPerLogin = 200
	writesPerRead  = 10
	pause          = 2 * time.Millisecond // leaves the cores to the server and to hotrow
)

// startTraffic returns once hotrow is merging or bucketing in every mode.
func startTraffic(t *testing.T, proxy *harness.Proxy, modes ...mode) *traffic {
	t.Helper()
	tr := &traffic{t: t, proxy: proxy}
	for _, m := range modes {
		for column := range writersPerMode {
			tr.writers = append(tr.writers, &writer{mode: m, column: column})
		}
	}
	tr.start()
	t.Cleanup(tr.stop)
	tr.awaitMerging()
	return tr
}

func (tr *traffic) start() {
	tr.stopping.Store(false)
	db := tr.proxy.DB()
	db.SetMaxIdleConns(0)
	for _, w := range tr.writers {
		tr.running.Go(func() {
			for !tr.stopping.Load() {
				if tr.session(w, db.DB) != nil {
					time.Sleep(10 * pause)
				}
			}
		})
	}
}

func (tr *traffic) session(w *writer, db *sql.DB) error {
	ctx, cancel := context.WithTimeout(tr.t.Context(), 2*harness.Patience)
	defer cancel()
	defer func() {
		if tr.t.Context().Err() == nil && ctx.Err() != nil {
			tr.t.Errorf("%s hung", w)
		}
	}()
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	for n := 1; n <= writesPerLogin && !tr.stopping.Load(); n++ {
		if err := w.write(ctx, conn); err != nil {
			return err
		}
		if n%writesPerRead == 0 {
			var total int64
			if err := conn.QueryRowContext(ctx, fmt.Sprintf("SELECT c%d FROM %s WHERE id = 1", w.column, w.table)).Scan(&total); err != nil {
				return err
			}
			if !tr.staleReads.Load() {
				w.checkTotal(tr.t, "in a read through hotrow", total)
			}
		}
		if !w.logs { // a row is split only while its writers collide
			time.Sleep(pause)
		}
	}
	return nil
}

func (tr *traffic) stop() {
	tr.stopping.Store(true)
	tr.running.Wait()
}

// awaitMerging waits until every writer gets further OKs, and hotrow is again at its work in every mode.
func (tr *traffic) awaitMerging() {
	tr.t.Helper()
	var checks []func()
	for _, w := range tr.writers {
		handled := func() float64 {
			return tr.proxy.Metric("hotrow_statements_total", "rule=$db."+w.table, "outcome="+w.outcome)
		}
		acknowledged, before := w.acknowledged.Load(), handled()
		checks = append(checks, func() {
			tr.t.Helper()
			harness.Eventually(tr.t, fmt.Sprintf("updates of %s to be %s", w, w.outcome), func() bool {
				return w.acknowledged.Load() >= acknowledged+5 && handled() >= before+5
			})
		})
	}
	for _, check := range checks {
		check()
	}
}

// failures counts the updates that got an error or no answer.
func (tr *traffic) failures() (refused, unanswered int64) {
	for _, w := range tr.writers {
		refused, unanswered = refused+w.refused.Load(), unanswered+w.unanswered.Load()
	}
	return refused, unanswered
}

// finish stops the writers and hotrow, and checks each writer's total on the server.
func (tr *traffic) finish(server *harness.DB) {
	tr.t.Helper()
	tr.stop()
	tr.proxy.Stop()
	for _, w := range tr.writers {
		total := server.Int(fmt.Sprintf("SELECT c%d FROM %s.%s WHERE id = 1", w.column, tr.proxy.Schema, w.table))
		w.checkTotal(tr.t, "on the server", total)
		if w.logs {
			logged := server.Int(fmt.Sprintf("SELECT COUNT(*) FROM %s.log WHERE writer = %d", tr.proxy.Schema, w.column))
			harness.Equal(tr.t, w.String()+" against the rows that its transactions inserted", total, logged)
		}
	}
}
