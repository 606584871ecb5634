package behind_test

import (
	"context"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hotrow/hotrow/test/harness"
)

const (
	crashRows = 3
	inGroups  = "groups" // in place of an ack: a rule without columns
	inCrowds  = "crowds" // no interval, so batches linger and rely on pins; with cached reads
	inTurns   = "turns"  // transactions: group
)

// tally is what the clients were told about one row.
type tally struct{ acknowledged, unanswered atomic.Int64 }

// campaign loads each row with increments while something is killed again and again.
type campaign struct {
	t          *testing.T
	env        *harness.Env
	proxy      *harness.Proxy
	outcome    string
	statements []string
	random     *rand.Rand
	stored     [crashRows]int64

	acknowledged, unanswered int64
}

// rounds is few, unless HOTROW_CRASHES=full.
func rounds(few, full int) int {
	if os.Getenv("HOTROW_CRASHES") == "full" {
		return full
	}
	return few
}

func newCampaign(t *testing.T, env *harness.Env, ack string) *campaign {
	c := &campaign{t: t, env: env, random: rand.New(rand.NewPCG(5, 5))}
	c.statements = []string{"UPDATE likes SET cnt = cnt + 1 WHERE id = #"}
	switch ack {
	case inGroups:
		c.proxy, c.outcome = env.Serve("- {table: $db.likes, flush: {interval: 1ms}}"), "grouped"
	case inCrowds:
		c.proxy, c.outcome = env.Serve("- {table: $db.likes, columns: [cnt], reads: cached}"), "merged"
		c.statements = append([]string{"SELECT cnt FROM likes WHERE id = #"}, c.statements...)
	case inTurns: // half a transaction would show as a large count
		c.proxy, c.outcome = env.Serve("- {table: $db.likes, transactions: group, flush: {interval: 1ms}}"), "grouped"
		c.statements = []string{"BEGIN", "UPDATE likes SET cnt = cnt + 1001 WHERE id = #", "UPDATE likes SET cnt = cnt - 1000 WHERE id = #", "COMMIT"}
	default:
		c.proxy, c.outcome = env.Serve(rule("likes", "cnt", ack, "flush: {interval: 7ms, max_rows: 2}")), "merged"
	}
	t.Cleanup(func() { t.Logf("%d acknowledged, %d unanswered", c.acknowledged, c.unanswered) })
	return c
}

// round checks the bounds for its own statements, so that one round's slack hides nothing in another.
func (c *campaign) round(kill, restart func()) {
	const clients = 12
	var tallies [crashRows]tally
	var load sync.WaitGroup
	conns := c.proxy.Conns(clients, "interpolateParams=true")
	ctx, stop := context.WithCancel(c.t.Context())
	for i, conn := range conns {
		load.Go(func() {
			for ctx.Err() == nil {
				for _, sql := range c.statements {
					if _, err := conn.Try(strings.Replace(sql, "#", strconv.Itoa(1+i%crashRows), 1)); err != nil {
						tallies[i%crashRows].unanswered.Add(1)
						return
					}
				}
				tallies[i%crashRows].acknowledged.Add(1)
			}
		})
	}
	merged := c.proxy.Statements(c.outcome)
	harness.Eventually(c.t, "updates are merged", func() bool { return c.proxy.Statements(c.outcome) > merged+clients })
	// Some rounds outlast a reclaiming of journal space and positions.
	time.Sleep(time.Duration(c.random.IntN([]int{30, 150, 150, 1500}[c.random.IntN(4)])) * time.Millisecond)
	kill()
	stop()
	load.Wait()
	for _, conn := range conns {
		_ = conn.Close()
	}
	restart()
	for i := range tallies {
		// The lock waits for a COMMIT that outlived its client.
		stored := c.env.Admin.Int("SELECT cnt FROM likes WHERE id = ? FOR UPDATE", i+1)
		added, acknowledged, unanswered := stored-c.stored[i], tallies[i].acknowledged.Load(), tallies[i].unanswered.Load()
		if added < acknowledged || added > acknowledged+unanswered {
			c.t.Fatalf("row %d: %d stored, with %d acknowledged and %d unanswered", i+1, added, acknowledged, unanswered)
		}
		c.stored[i], c.acknowledged, c.unanswered = stored, c.acknowledged+acknowledged, c.unanswered+unanswered
	}
}

func TestKillingHotrowLosesAndRepeatsNothing(t *testing.T) {
	for _, ack := range []string{"journal", "commit", inGroups, inTurns, inCrowds} {
		t.Run(ack, func(t *testing.T) {
			t.Parallel()
			c := newCampaign(t, harness.New(t, likesTable, likesRows), ack)
			for i := range rounds(4, 200) {
				c.round(c.proxy.Kill, func() {
					if i%3 == 0 { // also during the replay
						c.proxy.Launch()
						time.Sleep(time.Duration(c.random.IntN(60)) * time.Millisecond)
						c.proxy.Kill()
					}
					c.proxy.Start()
				})
			}
		})
	}
}

func TestKillingTheServerLosesAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	server := harness.StartServer(t)
	for _, ack := range []string{"journal", inGroups, inTurns, inCrowds, "memory", "commit"}[:rounds(4, 6)] {
		t.Run(ack, func(t *testing.T) {
			c := newCampaign(t, harness.NewOn(t, server, likesTable, likesRows), ack)
			for range rounds(1, 20) {
				c.round(server.Kill, func() {
					harness.Must(t, server.Restart(t.Context()))
					run(t, c.proxy, "drain")
				})
			}
			harness.Equal(t, "lost flushes", c.proxy.Metric("hotrow_lost_flushes_total"), 0)
		})
	}
}
