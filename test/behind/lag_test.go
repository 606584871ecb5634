package behind_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/hotrow/hotrow/test/harness"
)

func TestEarlyAnswersStopWhileFlushesFallBehind(t *testing.T) {
	t.Parallel()
	for name, hindrance := range map[string]struct{ begin, end string }{
		"blocked": {"LOCK TABLES _hotrow_positions_v1 READ", "UNLOCK TABLES"},
		"slowed":  {"CREATE TRIGGER slow BEFORE INSERT ON _hotrow_positions_v1 FOR EACH ROW DO SLEEP(0.05)", "DROP TRIGGER slow"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := harness.New(t, likesTable, `INSERT INTO likes (id, cnt) WITH RECURSIVE n AS (SELECT 0 i UNION ALL SELECT i + 1 FROM n WHERE i < 99)
				SELECT a.i * 100 + b.i, 0 FROM n a, n b`)
			proxy := env.Serve(rule("likes", "cnt", "journal", "flush: {interval: 100ms, max_rows: 4}"))
			lagging := func() float64 { return proxy.Metric("hotrow_not_early_total", "reason=lagging") }
			conn, admin := proxy.Conn(), env.Direct.As(env.Root).Conn()
			admin.MustExec(hindrance.begin)

			var sent atomic.Int64
			var stop atomic.Bool
			stopped := make(chan error, 1)
			defer stop.Store(true)
			go func() { // a new key in each statement, several times as fast as the slowed flushes
				var err error
				for ; err == nil && !stop.Load(); time.Sleep(5 * time.Millisecond) {
					_, err = conn.Try("UPDATE likes SET cnt = cnt + 1 WHERE id = ?", sent.Add(1)%10000)
				}
				stopped <- err
			}()
			harness.Eventually(t, "early answers to stop", func() bool { return lagging() > 0 })
			const more = 150
			backlog, before := proxy.Metric("hotrow_pending_rows"), sent.Load()
			harness.Eventually(t, "more updates", func() bool { return sent.Load() > before+more })
			if now := proxy.Metric("hotrow_pending_rows"); now > backlog+more/5 {
				t.Errorf("the backlog grew from %v to %v rows", backlog, now)
			}

			admin.MustExec(hindrance.end)
			harness.Eventually(t, "early answers again", func() bool {
				refused, before := lagging(), sent.Load()
				time.Sleep(100 * time.Millisecond)
				return sent.Load() > before && lagging() == refused && proxy.Metric("hotrow_oldest_pending_seconds") < 1
			})
			stop.Store(true)
			harness.Must(t, <-stopped)
			harness.Equal(t, "total", conn.Int("SELECT SUM(cnt) FROM likes"), sent.Load())
		})
	}
}
