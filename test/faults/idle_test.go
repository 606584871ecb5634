package faults

import (
	"fmt"
	"testing"
	"time"

	"github.com/hotrow/hotrow/test/harness"
)

// idleSite is a proxy whose rules have each had one statement, with a count of hotrow's own queries.
type idleSite struct {
	env     *harness.Env
	proxy   *harness.Proxy
	queries *harness.Tally
}

func newIdleSite(t *testing.T, m mode, rules int) idleSite {
	modes := []mode{m}
	for i := 1; i < rules; i++ {
		modes = append(modes, mode{table: fmt.Sprint(m.table, i), settings: m.settings})
	}
	env := newEnv(t, modes...)
	link := env.Link()
	proxy := env.ServeConfig(harness.Config{Rules: rulesFor(modes...), Backend: link.Address})
	conn := proxy.Conn()
	for _, m := range modes {
		conn.MustExec(m.on(addOne))
	}
	return idleSite{env, proxy, link.Tally(env.Hotrow, "")}
}

func TestIdleCostBarelyGrowsWithRules(t *testing.T) {
	t.Parallel()
	const (
		manyRules = 30
		cooling   = 11 * time.Second
		window    = 5 * time.Second // as long as hotrow's slowest poll
	)
	modes := []mode{buckets, journal}
	var one, many []idleSite
	for _, m := range modes {
		one, many = append(one, newIdleSite(t, m, 1)), append(many, newIdleSite(t, m, manyRules))
	}
	time.Sleep(cooling)
	harness.Eventually(t, "idle rules to cost little", func() bool {
		for i := range modes {
			one[i].queries.Store(0)
			many[i].queries.Store(0)
		}
		time.Sleep(window)
		cheap := true
		for i, m := range modes {
			t.Logf("%s: %d queries for one rule, %d for %d", m.settings, one[i].queries.Load(), many[i].queries.Load(), manyRules)
			cheap = cheap && many[i].queries.Load() <= 3*max(one[i].queries.Load(), 5)
		}
		return cheap
	})

	// An instance that has stopped polling must still let another split a row, and learn of it.
	idle := one[0]
	buckets.addInMode(t, idle.env.Serve(rulesFor(buckets.lazy())))
	harness.Equal(t, "total through the idle instance", idle.proxy.Conn().Int(buckets.on(readTotal)), 2)
}
