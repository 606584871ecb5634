package operate

import (
	"strings"
	"testing"

	"github.com/hotrow/hotrow/test/harness"
)

// mode is a rule's settings, with what shows them at work.
type mode struct {
	settings string
	outcome  string
	early    bool // MySQL has less than was acknowledged
}

var (
	merging   = mode{"ack: commit", "merged", false}
	journaled = mode{"ack: journal, flush: {interval: 200ms}", "merged", true}
	inMemory  = mode{"ack: memory, flush: {interval: 200ms}", "merged", true}
	split     = mode{"buckets: 4", "bucketed", false}
	resplit   = mode{"buckets: 8", "bucketed", false}
	observing = mode{"mode: observe, buckets: 8", "forwarded", false}
)

func (m mode) rule() string { return "- {table: $db.likes, columns: [cnt], " + m.settings + "}" }

func (m mode) await(t *testing.T, env *harness.Env, p *harness.Proxy, acked func() int64) {
	t.Helper()
	awaitMore(t, p, m.outcome)
	if m.early {
		harness.Eventually(t, "an early OK under "+m.settings, func() bool { return acked() > likes(env) || t.Failed() })
	}
}

// clients returns the load that the mode is for.
func (m mode) clients(t *testing.T, p *harness.Proxy) []func() error {
	if m.outcome == "bucketed" {
		return transactions(p.Endpoint, 6, like, "INSERT INTO history VALUES ()")
	}
	return likers(t, p.Endpoint, 6)
}

func TestChangesOfModeUnderLoadLoseAndRepeatNothing(t *testing.T) {
	env := newLikes(t)
	p := env.Serve("")
	clients, reader := startLoad(t, likers(t, p.Endpoint, 6)...), p.Conn()
	var longer []*load
	acked := func() int64 {
		sum := clients.acked.Load()
		for _, l := range longer {
			sum += l.acked.Load()
		}
		return sum
	}
	for _, m := range []mode{merging, journaled, inMemory, merging, inMemory, split, resplit, journaled, split, observing, journaled} {
		p.Reload(m.rule())
		if m.outcome == "bucketed" {
			longer = append(longer, startLoad(t, m.clients(t, p)[:3]...))
		} else { // the transactions cross the reload, then make way
			for _, l := range longer {
				l.stop()
			}
		}
		if least, seen := acked(), reader.Int("SELECT cnt FROM likes WHERE id = 1"); seen < least {
			t.Errorf("just after the change to %s, a read saw %d of %d acknowledged updates", m.settings, seen, least)
		}
		m.await(t, env, p, acked)
	}
	p.Reload("")
	harness.Equal(t, "failed reloads", p.Metric("hotrow_reloads_total", "result=failed"), 0)
	clients.await(50)
	clients.stop()
	harness.Equal(t, "cnt through hotrow", reader.Int("SELECT cnt FROM likes WHERE id = 1"), acked())
	p.Stop()
	harness.Equal(t, "cnt", likes(env), acked())
}

func TestWorksWithJustTheGrantsThatCheckPrints(t *testing.T) {
	for _, m := range []mode{merging, journaled, split} {
		t.Run(m.settings, func(t *testing.T) {
			env := newLikes(t)
			env.Hotrow = env.NewAccount()
			p := env.NewProxy(harness.Config{Rules: m.rule()})
			grants := grantWhatCheckAsks(t, env, p)
			harness.Equal(t, "the grant on the table", grants[0],
				env.Expand("GRANT SELECT, UPDATE, TRIGGER ON `$db`.`likes` TO `"+env.Hotrow.User+"`@`%`;"))
			p.Start()
			clients := startLoad(t, m.clients(t, p)...)
			m.await(t, env, p, clients.acked.Load)
			acked := clients.stop()
			p.Kill()
			run(t, p, []string{"settle"}, 0)
			harness.Equal(t, "cnt", likes(env), acked)
			harness.Equal(t, "an error in the log", strings.Contains(p.Log(), `"ERROR"`), false)
		})
	}
}
