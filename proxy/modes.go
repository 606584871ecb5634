package proxy

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hotrow/hotrow/internal/client/session"
	"github.com/hotrow/hotrow/internal/server/backend"
	"github.com/hotrow/hotrow/internal/server/catalog"
	"github.com/hotrow/hotrow/rewrite"
)

// ask puts the statement in hand to each mode in turn, and carries out what they decide, until one has answered it.
func ask[H any](c *connection, handlers []H, step func(H) (*session.Decision, error)) (answered bool, err error) {
	for _, h := range handlers {
		decision, err := step(h)
		if decision != nil {
			c.note(decision)
		}
		if err != nil {
			return false, err
		}
		if decision != nil && decision.Reply != 0 {
			return true, c.answerAs(decision)
		}
	}
	return false, nil
}

func (c *connection) note(d *session.Decision) {
	st := c.inHand
	st.Rule, st.gtid = cmp.Or(d.Rule, st.Rule), cmp.Or(d.GTID, st.gtid)
	st.outcome, st.reason = cmp.Or(d.Outcome, st.outcome), cmp.Or(d.Reason, st.reason)
	if d.Rewritten != nil {
		st.Rewritten = d.Rewritten
	}
	if d.OnReply != nil {
		st.onReply = d.OnReply
	}
	if d.Turn != nil {
		st.leaveRow(0)
		st.turn = d.Turn
	}
	if d.Keep != nil {
		d.Keep(c.deferUpdate(d.Verdict))
	}
}

func (c *connection) answerAs(d *session.Decision) error {
	switch d.Reply {
	case session.ByVerdict:
		return c.answerVerdict(d.Verdict)
	case session.ByOK:
		return c.answerWrite(d.OK)
	case session.ByRelay:
		return c.relayReply(d.Transcript)
	case session.ByHost:
		return c.relayFromHost(d.Transcript)
	case session.ByReplay:
		return c.replay(d.Transcript)
	default:
		return c.answerBoundary()
	}
}

// keepers is a session.Keeper that asks all the modes which are one.
type keepers []session.Keeper

func (all *keepers) Manages(reach *catalog.Reach, snapshotAt time.Time) bool {
	return slices.ContainsFunc(*all, func(k session.Keeper) bool { return k.Manages(reach, snapshotAt) })
}

func (all *keepers) Flush(client session.Client, u *rewrite.Update) (latest string, err error) {
	for _, k := range *all {
		gtid, err := k.Flush(client, u)
		if err != nil {
			return "", err
		}
		latest = backend.LaterGTID(latest, gtid)
	}
	return latest, nil
}

func (all *keepers) Drain(ctx context.Context) (err error) {
	for _, k := range *all {
		err = errors.Join(err, k.Drain(ctx))
	}
	return err
}
