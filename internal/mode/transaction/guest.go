package transaction

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/batcher"
	"github.com/hotrow/hotrow/internal/base/timing"
	"github.com/hotrow/hotrow/internal/client/borrow"
	"github.com/hotrow/hotrow/internal/client/session"
	"github.com/hotrow/hotrow/rewrite"
)

// request is what a guest asks of its host: to run a step, or to end its turn. The zero request rolls back.
type request struct {
	step *step
	// running has a token while the step runs. Whoever kills the step holds it meanwhile, and so hits no later query.
	running  chan struct{}
	answered func()

	commits  *script
	goesHome bool
}

// share runs a guest's step on the host's connection. If that does not go smoothly, the guest goes home and runs it there.
func (h *handler) share(s *step) (*session.Decision, error) {
	m, sc := h.member, h.script
	obstacle, err := h.obstacleToSharing(s)
	if err != nil {
		return nil, err
	}
	if obstacle != "" {
		return nil, h.goHome(obstacle)
	}
	s.idBefore = h.insertID.value
	reply, stop := h.askHost(s)
	switch {
	case stop != nil && !errors.Is(stop, session.ErrInterrupted):
		return nil, stop
	case reply == nil && m.group.await():
		return nil, cmp.Or(h.goHome(m.alone), stop)
	case reply == nil:
		return nil, cmp.Or(h.goHome(batcher.ReasonStalled), stop)
	}
	s.missing = true
	sc.add(s, reply.Transcript)
	if reply.ErrorCode != 0 {
		return nil, reply.Err()
	}
	sc.warnedElsewhere = reply.Warnings
	if s.inserts && s.ok.InsertID != 0 && s.idAfter == "" {
		s.idAfter = strconv.FormatUint(s.ok.InsertID, 10)
	}
	if s.idAfter != "" && s.idAfter != h.insertID.value {
		h.insertID = insertID{s.idAfter, true}
	}
	reply.SetStatus(mysql.SERVER_STATUS_AUTOCOMMIT, h.hasAutocommit())
	decision := &session.Decision{Reply: session.ByHost, Transcript: reply.Transcript, Outcome: session.Grouped}
	if s.row.table != nil { // a locking read of the row is counted, as a write of it is
		decision.Rule = s.row.table.Rule
	}
	return decision, nil
}

func (h *handler) obstacleToSharing(s *step) (rewrite.Reason, error) {
	switch {
	case h.Ending.Load(): // its client may take the server's last words for the answer
		return "", session.ErrOutcomeUnknown
	case s.wantsOtherThan(h.member.rows): // groups would lock such rows in no order
		return reasonUnshareable, nil
	case s.savepoint != "":
		return "", nil
	case s.usesID():
		if err := h.readInsertID(); err != nil {
			return "", err
		}
	}
	return h.proveStep(s)
}

// askHost returns nil if the guest's turn is over. It ends the host's query on behalf of a KILL QUERY or the group's deadline.
func (h *handler) askHost(s *step) (_ *borrow.Reply, stop error) {
	m, running := h.member, make(chan struct{}, 1)
	kill := func(killer session.Conn) { // who needs only the right to kill the guest, since guest and host have one account
		select {
		case <-running:
			defer func() { running <- struct{}{} }()
			_, _ = killer.Query(fmt.Sprint("KILL QUERY ", m.group.ID)) // if that connection is lost, the host's timeouts end the wait
		default:
		}
	}
	h.Shield.StopElsewhere.Store(&kill)
	defer h.Shield.StopElsewhere.Store(nil)
	waiting, answered := context.WithCancel(m.turn)
	defer answered()
	wait := func(ready <-chan struct{}) {
		stop = h.Wait(ready)
		if errors.Is(stop, session.ErrLockTimeout) { // the group's deadline comes soon enough
			stop, h.Statement.Started = nil, time.Now()
		}
	}
	wait(nil) // a KILL QUERY from before the first wait would be taken for an earlier statement's
	m.requests <- request{step: s, running: running, answered: answered}
	for stop == nil && waiting.Err() == nil {
		wait(waiting.Done())
	}
	for {
		select {
		case reply := <-m.replies:
			return reply, stop
		case <-time.After(timing.Moment / 2): // a KILL QUERY that comes before its statement is lost
			if time.Now().After(m.group.silentAt) {
				return nil, stop
			}
			kill(h.Client)
		}
	}
}

// leaveGroup rolls a guest back, and reports whether all that it has seen of others has committed.
// Its client must not go on to read older data than that.
func (h *handler) leaveGroup() bool {
	g := h.member.group
	h.member.requests <- request{}
	stands := g.await() && g.conn.Result == borrow.Committed
	h.leaveQueue()
	return stands || h.script.isOnlyAhead()
}
