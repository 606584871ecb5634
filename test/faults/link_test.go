package faults

import (
	"testing"
	"time"

	"github.com/hotrow/hotrow/test/harness"
)

var moments = []harness.Moment{harness.Before, harness.During, harness.After, harness.Late}

func awaitCut(t *testing.T, link *harness.Link, cut harness.Cut) {
	t.Helper()
	select {
	case <-link.Cut(cut):
	case <-time.After(harness.Patience):
		t.Fatalf("no packet matched %+v", cut)
	}
}

// throughLink starts traffic in one mode, with a link between hotrow and the server.
func throughLink(t *testing.T, m mode) (*harness.Env, *harness.Link, *traffic) {
	t.Helper()
	env := newEnv(t, m)
	link := env.Link()
	return env, link, startTraffic(t, env.ServeConfig(harness.Config{Rules: rulesFor(m), Backend: link.Address}), m)
}

func TestLinkCutAroundHotrowsCommit(t *testing.T) {
	for _, m := range allModes {
		t.Run(m.table, func(t *testing.T) {
			t.Parallel()
			env, link, traffic := throughLink(t, m)
			for _, moment := range moments {
				awaitCut(t, link, harness.Cut{Contains: "COMMIT", User: env.Hotrow.User, Moment: moment})
				traffic.awaitMerging()
			}
			traffic.finish(env.Admin)
		})
	}
}

// With the link down, hotrow cannot ask the server what became of the commit.
func TestLinkCutAroundHotrowsCommitAndLeftDown(t *testing.T) {
	for _, m := range allModes {
		t.Run(m.table, func(t *testing.T) {
			t.Parallel()
			env, link, traffic := throughLink(t, m)
			for _, moment := range []harness.Moment{harness.Before, harness.After} {
				awaitCut(t, link, harness.Cut{Contains: "COMMIT", User: env.Hotrow.User, Moment: moment, ThenDown: true})
				time.Sleep(200 * time.Millisecond) // the outage
				link.Up()
				traffic.awaitMerging()
			}
			traffic.finish(env.Admin)
		})
	}
}

func TestLinkCutBeforeAnyWriteIsUnseen(t *testing.T) {
	env, link, traffic := throughLink(t, commit)
	for _, moment := range moments {
		awaitCut(t, link, harness.Cut{Contains: "FOR UPDATE", User: env.Hotrow.User, Moment: moment})
		traffic.awaitMerging()
	}
	traffic.finish(env.Admin)
	refused, unanswered := traffic.failures()
	harness.Equal(t, "failed updates", refused+unanswered, 0)
}

func TestLinkCutAroundAClientsCommit(t *testing.T) {
	env, link, traffic := throughLink(t, buckets)
	for _, moment := range moments {
		awaitCut(t, link, harness.Cut{Contains: "COMMIT", User: env.App.User, Moment: moment})
		traffic.awaitMerging()
	}
	traffic.finish(env.Admin)
	_, unanswered := traffic.failures()
	harness.Equal(t, "unanswered transactions", unanswered, int64(len(moments)))
}
