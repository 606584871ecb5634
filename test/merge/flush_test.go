package merge

import (
	"fmt"
	"testing"
	"time"

	"github.com/hotrow/hotrow/test/harness"
)

func TestIntervalHoldsABatchOpen(t *testing.T) {
	t.Parallel()
	env := harness.New(t, createLikes)
	proxy := env.Serve("- {table: $db.likes, columns: [cnt], flush: {interval: 1s}}")
	began := time.Now()
	runTogether(t, proxy, like, like, like, like, like, like)
	if waited, batches := time.Since(began), proxy.Metric("hotrow_batch_statements_count"); waited < time.Second || batches > 3 {
		t.Errorf("%v batches after %s", batches, waited)
	}
	harness.Equal(t, "total", env.Admin.Int(countLikes), 6)
}

func TestMaxDeltaFlushesEarly(t *testing.T) {
	t.Parallel()
	env := harness.New(t, createLikes)
	proxy := env.Serve(together("likes", "cnt", 10))
	first := start(proxy.Conn(), "UPDATE likes SET cnt = cnt + 9 WHERE id = 1")
	harness.Eventually(t, "a pending row", func() bool { return proxy.Metric("hotrow_pending_rows") == 1 })
	harness.Equal(t, "total below max_delta", env.Admin.Int(countLikes), 0)
	proxy.Conn().MustExec(like)
	harness.Equal(t, "first", <-first, outcome{rows: 1})
	harness.Equal(t, "total", env.Admin.Int(countLikes), 10)
	harness.Equal(t, "batches", proxy.Metric("hotrow_batch_statements_count"), 1)
}

func TestMaxRowsBoundsATransaction(t *testing.T) {
	t.Parallel()
	const rows = 24
	for maxRows, fits := range map[int]func(batches float64) bool{
		2:  func(batches float64) bool { return batches >= rows/2 },
		32: func(batches float64) bool { return batches < rows/2 },
	} {
		env := harness.New(t, createLikes)
		var statements []string
		for id := range rows {
			env.Admin.MustExec("REPLACE INTO likes VALUES (?, 0)", id)
			statements = append(statements, fmt.Sprintf("UPDATE likes SET cnt = cnt + %d WHERE id = %d", id+1, id))
		}
		proxy := env.Serve(fmt.Sprintf("- {table: $db.likes, columns: [cnt], flush: {interval: 500ms, max_rows: %d}}", maxRows))
		runTogether(t, proxy, statements...)
		harness.Equal(t, "rows that hold their own amount", env.Admin.Int("SELECT COUNT(*) FROM likes WHERE cnt = id + 1"), rows)
		if batches := proxy.Metric("hotrow_batch_statements_count"); !fits(batches) {
			t.Errorf("max_rows %d: %v batches", maxRows, batches)
		}
	}
}

func TestOptionalInsertGrantFlushesRowsInOneStatement(t *testing.T) {
	for _, granted := range []bool{false, true} {
		t.Run(fmt.Sprint("granted ", granted), func(t *testing.T) {
			t.Parallel()
			env := harness.New(t, createLikes)
			if granted {
				env.Grant(env.Hotrow, "INSERT ON $db.likes")
			}
			link := env.Link()
			upserts := link.Tally(env.Hotrow, "ON DUPLICATE KEY UPDATE")
			proxy := env.ServeConfig(harness.Config{Rules: "- {table: $db.likes, columns: [cnt], flush: {interval: 300ms}}", Backend: link.Address})
			rows := runTogether(t, proxy, like, like, "UPDATE likes SET cnt = cnt - 5 WHERE id = 2",
				"UPDATE likes SET cnt = cnt + 7 WHERE id = 3", "UPDATE likes SET cnt = cnt + 1 WHERE id = 4")
			harness.Equal(t, "affected rows", fmt.Sprint(rows), "[1 1 1 1 0]")
			harness.Equal(t, "stored", env.Admin.Text("SELECT id, cnt FROM likes ORDER BY id"), "1 2\n2 -5\n3 7")
			harness.Equal(t, "flushed by an upsert", upserts.Load() > 0, granted)
		})
	}
}
