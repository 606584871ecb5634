package group

import (
	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/batcher"
	"github.com/hotrow/hotrow/internal/base/backoff"
	"github.com/hotrow/hotrow/internal/client/borrow"
	"github.com/hotrow/hotrow/internal/client/session"
	"github.com/hotrow/hotrow/internal/net/wire"
	"github.com/hotrow/hotrow/internal/server/schema"
	"github.com/hotrow/hotrow/rewrite"
)

const (
	reasonOneAtATime rewrite.Reason = "row_concurrency"
	// Why a statement that joined a group ran alone after all.
	reasonError   rewrite.Reason = "error"
	reasonFailed  rewrite.Reason = "group_failed"
	reasonChanged rewrite.Reason = "schema_changed"

	// sharedCapabilities change a command's form, its reply, or who can read it on the way.
	sharedCapabilities = wire.Capabilities(mysql.CLIENT_FOUND_ROWS | mysql.CLIENT_QUERY_ATTRIBUTES | mysql.CLIENT_SSL)
)

// member is one statement in a row's queue. From when a host takes it until its ticket's outcome, it is the host's.
// One that has left, or that a silent host has lost, stays so.
type member struct {
	*batcher.Ticket
	session.Command
	*Grouping
	table    *schema.Table
	warnings uint16 // that come of its text alone
	tries    int

	ran      bool           // in the transaction in hand
	reason   rewrite.Reason // for handing it back
	reply    wire.OK
	insertID string // if it has set LAST_INSERT_ID()
	shared   bool
}

// handler takes one connection's statements to their groups.
type handler struct {
	session.Client
	mode *mode

	locks []byte          // of the statement in hand
	lone  *batcher.Ticket // with which it goes by itself
	// A statement that warns costs its group a rollback, so its shape stays out for a while.
	warned backoff.Backoff[*rewrite.Plan]
}

func (*handler) Before() (*session.Decision, error) { return nil, nil }
func (*handler) Ended(uint16)                       {}
func (*handler) TransactionEnded()                  {}
func (*handler) Close()                             {}

// BeforeForward lets a write that cannot be summed go by itself while its row is quiet, and otherwise sees it through a group.
func (h *handler) BeforeForward() (*session.Decision, error) {
	st := h.Statement
	if st.Plan == nil || st.Summable {
		return nil, nil
	}
	if !h.Transaction.Autocommits() {
		return h.because(session.ReasonTransaction), nil
	}
	if obstacle := h.obstacle(); obstacle != "" {
		return h.runsAlone(obstacle, nil), nil
	}
	if h.lone == nil {
		h.lone = batcher.NewTicket(h.ID, &h.Ending)
	}
	if linger(st.Rule.Rule) == 0 && st.Rule.Queue.TryPass(h.forRow(h.lone), h.mode.maxLone(), st.Started) {
		return h.runsAlone(session.ReasonUncontended, h.lone), nil
	}
	proof, err := h.Prove(session.ToWrite, st.Rule)
	if err != nil {
		return nil, err
	}
	if proof.Obstacle != "" {
		return h.runsAlone(proof.Obstacle, nil), nil
	}
	m := h.newMember(proof)
	if !st.Rule.Queue.Submit(m.Ticket, st.Started) {
		return &session.Decision{Outcome: session.Queued, Reason: session.ReasonQueueFull}, session.ErrQueueFull
	}
	for {
		outcome, err := h.Await(m.Ticket)
		if err == nil && outcome.Turn != batcher.Host {
			return h.conclude(m, outcome)
		}
		if err == nil {
			err = h.hostGroup(m)
		}
		if err != nil {
			return &session.Decision{Outcome: session.Queued, Reason: session.ReasonGaveUp}, err
		}
	}
}

// obstacle is what can be told without asking the server.
func (h *handler) obstacle() (obstacle rewrite.Reason) {
	st := h.Statement
	h.locks, obstacle = AppendLocks(h.locks[:0], st.Bound)
	warned, _ := h.warned.Paused()
	switch {
	case obstacle != "":
		return obstacle
	case st.Rule.Rule.Observe:
		return session.ReasonObserve
	case h.mode.limits.RowConcurrency == 1:
		return reasonOneAtATime
	case !h.Settings.Current: // they are not asked for while the row is idle
		return session.ReasonUncontended
	case st.Guessed || st.ParsedUnder.ParseDigest != h.Settings.ParseDigest:
		return session.ReasonPreparedEarlier
	case st.Plan == warned:
		return session.ReasonWarning
	default:
		return h.Settings.Obstacle
	}
}

func (h *handler) forRow(t *batcher.Ticket) *batcher.Ticket {
	t.Kind, t.Row, t.Update = batcher.Statement, h.locks, h.Statement.Update
	if t.Update != nil {
		t.Row = t.Update.Where
	}
	return t
}

func (h *handler) newMember(proof session.Proof) *member {
	plan := h.Statement.Plan
	m := &member{Ticket: h.forRow(batcher.NewTicket(h.ID, &h.Ending)), Command: h.Command(), Grouping: groupings.Of(plan), table: plan.Table()}
	m.Member, m.ShareKey = m, string(h.Settings.AppendShareKey(h.locks, h.Capabilities&sharedCapabilities))
	if m.SQL == "" { // a prepared statement has had its own already
		m.warnings = uint16(proof.Warnings)
	}
	return m
}

func (h *handler) conclude(m *member, outcome batcher.Outcome) (*session.Decision, error) {
	switch {
	case outcome.Turn == batcher.Unknown:
		return nil, session.ErrOutcomeUnknown
	case outcome.Turn == batcher.Pass:
		if outcome.Verdict.Reason == session.ReasonWarning {
			h.warned.Pause(h.Statement.Plan, session.ProofLifetime)
		}
		decision := h.runsAlone(outcome.Verdict.Reason, m.Ticket)
		decision.Outcome = session.Queued
		return decision, nil
	case m.insertID != "":
		if err := borrow.SetInsertID(h.Client, m.insertID); err != nil {
			return nil, err
		}
	}
	decision := &session.Decision{Outcome: session.Grouped}
	if !m.shared {
		decision = h.runsAlone(session.ReasonUncontended, nil)
		decision.Outcome = session.Queued
	}
	decision.Reply, decision.OK, decision.GTID = session.ByOK, m.reply, outcome.GTID
	return decision, nil
}

func (h *handler) runsAlone(reason rewrite.Reason, turn *batcher.Ticket) *session.Decision {
	h.mode.metrics.NotGrouped(h.Statement.Rule.Rule.Name(), reason)
	decision := h.because(reason)
	decision.Turn = turn
	return decision
}

// because gives a reason only where the rule has no counters. Otherwise people want to know why the statement was not summed.
func (h *handler) because(reason rewrite.Reason) *session.Decision {
	if h.Statement.Rule.Rule.HasCounters() {
		reason = ""
	}
	return &session.Decision{Reason: reason}
}
