package merge

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hotrow/hotrow/test/harness"
)

const racers = 6

// race sends one statement from several clients at once, and compares with sending it that often to the server.
type race struct {
	env             *harness.Env
	proxy           *harness.Proxy
	proxied, direct []*harness.Conn
	reset, dump     string
}

func newRace(env *harness.Env, proxy *harness.Proxy, reset, dump string, options ...string) *race {
	return &race{env, proxy, proxy.Conns(racers, options...), env.Direct.Conns(racers, options...), reset, dump}
}

// run returns how many of the statements were merged.
func (r *race) run(t *testing.T, sql string, args ...any) int64 {
	t.Helper()
	sql = r.env.Expand(sql)
	var got, want [racers]string
	r.env.Admin.MustExec(r.reset)
	before := r.proxy.Statements("merged")
	harness.Workers(t, racers, func(i int) error {
		got[i] = answer(t, r.proxied[i], sql, args...)
		return nil
	})
	merged, rows := r.proxy.Statements("merged")-before, r.env.Admin.Text(r.dump)

	r.env.Admin.MustExec(r.reset)
	for i, conn := range r.direct {
		want[i] = answer(t, conn, sql, args...)
	}
	slices.Sort(got[:])
	slices.Sort(want[:])
	harness.Equal(t, "answers to "+sql, strings.Join(got[:], "\n"), strings.Join(want[:], "\n"))
	harness.Equal(t, "rows after "+sql, rows, r.env.Admin.Text(r.dump))
	return merged
}

func (r *race) mustMerge(t *testing.T, sql string, args ...any) {
	t.Helper()
	harness.Equal(t, "merged of "+sql, r.run(t, sql, args...), racers)
}

func (r *race) mustForward(t *testing.T, reason, sql string) {
	t.Helper()
	unsummed := func() int64 { return r.proxy.NotMerged(reason) + r.proxy.Statements("grouped") }
	before := unsummed()
	harness.Equal(t, "merged of "+sql, r.run(t, sql), 0)
	harness.Equal(t, "grouped, or reason "+reason+" for "+sql, unsummed()-before, racers)
	// A lone statement is never grouped, so it shows the reason.
	r.env.Admin.MustExec(r.reset)
	harness.Eventually(t, "reason "+reason+" for "+sql, func() bool {
		time.Sleep(25 * time.Millisecond)
		before = r.proxy.NotMerged(reason)
		answer(t, r.proxied[0], r.env.Expand(sql))
		return r.proxy.NotMerged(reason) > before
	})
}
