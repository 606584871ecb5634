package operate

import (
	"path/filepath"
	"testing"

	"github.com/hotrow/hotrow/test/harness"
)

func TestARefusedReloadKeepsTheAccount(t *testing.T) {
	t.Parallel()
	env := newLikes(t)
	link, first := env.Link(), env.Hotrow
	p := env.ServeConfig(harness.Config{Rules: patientRule, Backend: link.Address})
	env.Hotrow = env.NewAccount(wholeSchema)
	reloadBy(t, p, "failed", func() { p.SetRules(patientRule + "\n- {table: $db.absent, columns: [n]}") })
	byFirst, bySecond := link.Tally(first, "FOR UPDATE"), link.Tally(env.Hotrow, "FOR UPDATE")
	conn := p.Conn()
	conn.MustExec(like)
	harness.Equal(t, "merged", p.Statements("merged"), 1)
	harness.Equal(t, "batches of the old account", byFirst.Load() > 0, true)
	harness.Equal(t, "batches of the refused account", bySecond.Load(), 0)

	reloadBy(t, p, "ok", func() { p.SetRules(patientRule) })
	harness.Eventually(t, "an update to merge", func() bool { conn.MustExec(like); return p.Statements("merged") > 1 })
	harness.Equal(t, "batches of the accepted account", bySecond.Load() > 0, true)
}

func TestARefusedReloadKeepsTheBuckets(t *testing.T) {
	t.Parallel()
	// Each obstacle gets a rules file refused, and returns that file and what ends the obstacle.
	for name, obstruct := range map[string]func(*testing.T, *harness.Proxy) (rules string, end func()){
		"another rule does not fit": func(*testing.T, *harness.Proxy) (string, func()) {
			return journal.rule() + "- {table: $db.likes, columns: [absent]}", func() {}
		},
		"the journal cannot be opened": func(t *testing.T, p *harness.Proxy) (string, func()) {
			writeFile(t, filepath.Join(p.StateDir, "journal", "000000000001.journal"), "not a journal, but longer than a segment's header")
			writeFile(t, filepath.Join(p.StateDir, "journal", "000000000002.journal"), "not a journal, but longer than a segment's header")
			return journal.rule(), func() {}
		},
		"a transaction keeps its bucket": func(_ *testing.T, p *harness.Proxy) (string, func()) {
			holder := p.Conn()
			holder.MustExec("BEGIN")
			holder.MustExec(buckets.update)
			return journal.rule(), func() { holder.MustExec("ROLLBACK") }
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := newLikes(t, createSKU)
			p := env.Serve(buckets.rule())
			buckets.sellUnstored(t, env, p)
			rules, end := obstruct(t, p)
			reloadBy(t, p, "failed", func() { p.SetRules(rules) })
			end()
			p.Split(buckets.update)()
			harness.Equal(t, "stock", p.Conn().Int(readStock), 99999)
			harness.Equal(t, "accepted reloads", p.Metric("hotrow_reloads_total", "result=ok"), 0)
		})
	}
}
