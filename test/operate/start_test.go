package operate

import (
	"strings"
	"testing"

	"github.com/hotrow/hotrow/test/harness"
)

const (
	renameStock  = "ALTER TABLE sku RENAME COLUMN stock TO units"
	restoreStock = "ALTER TABLE sku RENAME COLUMN units TO stock"
)

func logsError(p *harness.Proxy, about string) bool {
	for line := range strings.Lines(p.Log()) {
		if strings.Contains(line, `"level":"ERROR"`) && strings.Contains(line, about) {
			return true
		}
	}
	return false
}

func TestStartsWithARuleThatDoesNotFit(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		mode                optIn
		change, write, undo string
	}{
		"renamed column":          {holding, renameStock, "UPDATE sku SET units = units - 1 WHERE id = 1", restoreStock},
		"renamed column, journal": {journal, renameStock, "UPDATE sku SET units = units - 1 WHERE id = 1", restoreStock},
		"renamed column, buckets": {buckets, renameStock, "UPDATE sku SET units = units - 1 WHERE id = 1", restoreStock},
		"renamed table":           {journal, "RENAME TABLE sku TO old", "UPDATE old SET stock = stock - 1 WHERE id = 1", "RENAME TABLE old TO sku"},
		"no key":                  {buckets, "ALTER TABLE sku DROP PRIMARY KEY", buckets.update, "ALTER TABLE sku ADD PRIMARY KEY (id)"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := newLikes(t, createSKU)
			p := env.Serve(c.mode.rule() + patientRule)
			p.Stop()
			env.Admin.MustExec(c.change)
			p.Start()
			harness.Equal(t, "an error in the log", logsError(p, env.Schema+".sku"), true)
			conn := p.Conn()
			harness.Equal(t, "affected", conn.MustExec(c.write), 1)
			conn.MustExec(like)
			harness.Equal(t, "merged under the other rule", p.Statements("merged"), 1)

			reloadBy(t, p, "failed", func() { p.SetRules(strings.Replace(p.Config.Rules, "[stock]", "[stock, absent]", 1)) })
			env.Admin.MustExec(c.undo)
			harness.Eventually(t, "the mode to start", func() bool { return c.mode.atWork(env, p) })
			harness.Equal(t, "stock", conn.Int(readStock), 99999)
		})
	}
}

func TestARenamedCounterWithOpenBucketsIsNeverShownInPart(t *testing.T) {
	t.Parallel()
	env := newLikes(t, createSKU)
	p := env.Serve(buckets.rule() + patientRule)
	buckets.sellUnstored(t, env, p)
	p.Kill()
	env.Admin.MustExec(renameStock)
	p.Start()
	conn := p.Conn()
	for _, statement := range []string{"SELECT units FROM sku", "UPDATE sku SET units = units - 1 WHERE id = 1", "UPDATE sku SET units = 0"} {
		if _, err := conn.Try(statement); harness.ErrorCode(err) != 1105 || !strings.Contains(err.Error(), "buckets") {
			t.Errorf("%s: got %v, want hotrow's error about its buckets", statement, err)
		}
	}
	harness.Equal(t, "an error in the log names the column", logsError(p, "stock"), true)
	conn.MustExec(like)
	harness.Equal(t, "merged under the other rule", p.Statements("merged"), 1)

	env.Admin.MustExec(restoreStock)
	harness.Eventually(t, "the table to work again", func() bool { _, err := conn.TryRows(readStock); return err == nil })
	harness.Equal(t, "stock", conn.Int(readStock), 99999)
	harness.Eventually(t, "the buckets to be folded", func() bool { return env.Admin.Int(readStock) == 99999 })
}

func TestAJournalForARenamedCounterIsNotLost(t *testing.T) {
	t.Parallel()
	env := harness.New(t, createSKU)
	p := env.Serve(journal.rule())
	journal.sellUnstored(t, env, p)
	p.Kill()
	env.Admin.MustExec(renameStock)
	p.Start()
	env.Admin.MustExec(restoreStock)
	harness.Eventually(t, "the change to be applied or set aside", func() bool {
		return 100000-env.Admin.Int(readStock)+int64(p.Metric("hotrow_set_aside_total")) == 1
	})
}

func TestStartsWithAFullStateDirectory(t *testing.T) {
	t.Parallel()
	for name, crashed := range map[string]bool{"for the first time": false, "after a crash": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := harness.New(t, createSKU)
			p := env.NewProxy(harness.Config{Rules: journal.rule()})
			stock := int64(100000)
			if crashed {
				p.Start()
				journal.sellUnstored(t, env, p)
				p.Kill()
				stock--
			}
			p.Config.FullDisk = true
			p.Start()
			for _, conn := range []*harness.Conn{p.Conn(), p.Conn("tls=skip-verify")} {
				stock -= conn.MustExec(journal.update)
				harness.Equal(t, "stored at the OK", env.Admin.Int(readStock), stock)
			}
			harness.Equal(t, "waited for their commit", p.Metric("hotrow_not_early_total", "reason=journal"), 2)
			p.AwaitLog(`"level":"ERROR"`)

			p.Kill()
			p.Config.FullDisk = false
			p.Start()
			harness.Equal(t, "stored after another start", env.Admin.Int(readStock), stock)
			journal.sellUnstored(t, env, p)
		})
	}
}
