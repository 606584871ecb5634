package transaction

import (
	"cmp"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/batcher"
	"github.com/hotrow/hotrow/internal/client/session"
	"github.com/hotrow/hotrow/internal/server/backend"
	"github.com/hotrow/hotrow/internal/sql/sqltext"
)

// commit sees a transaction through its COMMIT, or through a statement that commits and then does more.
// If that fails it rolls back, as the server does. It never times out for a row.
func (h *handler) commit() (decision *session.Decision, err error) {
	if h.script != nil && !h.onlyCommits() && h.Settings.TracksGTID { // its reply must name the commit
		err = h.goHome(reasonSession)
	}
	for h.script != nil && err == nil {
		decision, err = h.finish()
	}
	switch code := backend.ErrorCode(err); {
	case h.script == nil || code == 0:
		return decision, err
	case code == mysql.ER_LOCK_WAIT_TIMEOUT:
		return nil, h.fail(batcher.ReasonStalled, errDiffers)
	default:
		return nil, h.fail("", err)
	}
}

func (h *handler) onlyCommits() bool {
	return h.Statement.IsPlain(sqltext.Commit) && h.Settings.PlainCommit
}

// finish takes one step toward the commit.
func (h *handler) finish() (*session.Decision, error) {
	switch m := h.member; {
	case h.isGuest:
		whole := *h.script
		m.requests <- request{commits: &whole}
		h.isGuest = false
		recalled := !m.group.await() && m.Recall()
		if recalled { // the host has not sent COMMIT, and now cannot
			h.member, h.home = nil, cmp.Or(h.home, batcher.ReasonStalled)
			return nil, nil
		}
	case m != nil && m.hosts:
		m.finished = true
		if err := h.serve(); err != nil || h.script == nil {
			return nil, err
		}
	case m == nil && !h.script.isBehind():
		h.arriveHome("")
		return nil, nil
	}
	return h.takeTurn(nil)
}

func (h *handler) committedElsewhere(gtid string) (*session.Decision, error) {
	for _, s := range h.script.steps {
		h.noteRun(s, session.Grouped)
	}
	h.grouped, h.Transaction.Fate.Shared = true, true
	decision := &session.Decision{GTID: gtid}
	var err error
	if h.onlyCommits() {
		decision.Reply, err = session.ByBoundary, h.endOwn()
	} else if h.lostOwn { // so that the statement finds a transaction to end or to chain
		err = h.rollBackOwn(false)
	}
	h.arriveHome("")
	h.Transaction.Unsent, h.lostOwn = false, false
	return decision, err
}
