package transaction

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"

	"github.com/hotrow/hotrow/internal/client/borrow"
	"github.com/hotrow/hotrow/internal/client/session"
	"github.com/hotrow/hotrow/internal/net/wire"
	"github.com/hotrow/hotrow/internal/server/catalog"
	"github.com/hotrow/hotrow/internal/sql/sqltext"
	"github.com/hotrow/hotrow/rewrite"
)

// A transaction whose script outgrows these goes home.
const (
	maxSteps       = 64
	maxScriptBytes = 256 << 10
)

// script is what a transaction has sent since its first write or lock. Its slices are never overwritten,
// so a host can go on reading a copy after the transaction has given up.
type script struct {
	kept  string // as in the plan under which it began
	kind  uint64 // the shape of its first step
	steps []*step
	bytes int

	rows       []row                     // the ruled ones that it has locked or holds sums on
	changed    map[row]rewrite.ColumnSet // those that it has changed, with the columns that a read must wait for
	savepoints []string                  // the oldest first

	deadlocks       int  // that its client has not seen
	hasLocks        bool // on its own connection
	hasSeenRow      bool // a ruled one, so a replay fails if another has changed it
	hasInserted     bool
	hasUnpinnedIDs  bool // so a replay would fail
	outOfOrder      bool // to send what is missing last would not be the same
	warnedElsewhere bool // its last step has warnings on another connection
}

// step is one statement, and what its client was told.
type step struct {
	session.Command
	sql             string
	shared          session.Command // as it runs on another's connection, if that differs
	shape           uint64
	multiStatements bool
	ids

	row               row  // the ruled one that it begins by locking
	locksOthers       bool // by reading them
	locksParent       bool // by a shared lock on a ruled row, so that it would deadlock with its like
	onlyInserts       bool
	isRead            bool
	meetsHeld         bool // it may depend on a held sum
	savepoint         string
	releases, returns bool // it, or to it

	missing bool         // from its own connection
	promise *ledgerEntry // of a sum that was held
	reply   [32]byte     // a digest
	ok      wire.OK      // of a held sum or a pinned insert, whose digest would differ
}

var shapeSeed = maphash.MakeSeed()

func (h *handler) newStep() *step {
	st := h.Statement
	var shape maphash.Hash
	shape.SetSeed(shapeSeed)
	l := sqltext.NewLexer(st.SQL, st.ParsedUnder.Syntax)
	for token := l.Next(); token.Kind != sqltext.End; token = l.Next() {
		if token.Kind != sqltext.String && token.Kind != sqltext.Number {
			_, _ = shape.Write(token.Text)
		}
		_ = shape.WriteByte(0)
	}
	return &step{Command: h.Command(), sql: string(st.SQL), shape: shape.Sum64(), multiStatements: h.MultiStatements}
}

// withSQL returns the step's command with another text that has the same placeholders.
func (s *step) withSQL(sql string) session.Command {
	if s.SQL != "" {
		return session.Command{Payload: s.Payload, SQL: sql, Types: s.Types}
	}
	return session.Command{Payload: slices.Concat(s.Payload[:len(s.Payload)-len(s.sql)], []byte(sql))}
}

func (s *step) makeLocking(st *session.Statement) {
	l, end := sqltext.NewLexer(st.SQL, st.ParsedUnder.Syntax), 0
	for token := l.Next(); token.Kind != sqltext.End && !token.Is(";"); token = l.Next() {
		end = l.Offset()
	}
	s.shared = s.withSQL(s.sql[:end] + " LOCK IN SHARE MODE" + s.sql[end:])
}

// command is how the step runs again, or for the first time on another's connection.
func (s *step) command(isShared bool) session.Command {
	switch {
	case s.id != 0:
		return s.withSQL(s.pinnedSQL())
	case isShared && s.shared.Payload != nil:
		return s.shared
	default:
		return s.Command
	}
}

// send adds the step to a connection's next write.
func (s *step) send(conn *borrow.Conn, isShared bool) *borrow.Reply {
	if s.readsID {
		conn.SwapInsertID(s.idBefore)
	}
	if s.id != 0 && s.SQL != "" {
		conn.Query(fmt.Sprint("SET ", idVariable, "=", s.id))
	}
	if s.SQL == "" && strings.Contains(s.sql, ";") {
		conn.AllowSeveral(s.multiStatements)
	}
	return conn.Run(s.command(isShared))
}

// gotAgain reports whether a reply is the one that the client had.
func (s *step) gotAgain(reply *borrow.Reply) bool {
	switch {
	case reply.Transcript == nil:
		return false
	case reply.ErrorCode == 0 && s.id != 0:
		return reply.AffectedRows == s.ok.AffectedRows && reply.FirstOK().Warnings == s.ok.Warnings
	case reply.ErrorCode == 0 && s.promise != nil:
		return reply.FirstOK().Keeps(s.ok)
	default:
		return reply.Digest() == s.reply
	}
}

// offer begins the script if there is none, and says why it cannot take another step.
func (h *handler) offer(next *step) rewrite.Reason {
	if h.script == nil {
		h.script = &script{kept: h.plan.kept, kind: next.shape, changed: map[row]rewrite.ColumnSet{}}
	}
	sc := h.script
	h.table = cmp.Or(h.table, next.row.table)
	if sc.hasSeenRow && next.wantsOtherThan(sc.rows) { // a guest would go home now, and others reach its row past the queue
		h.mode.pace.keepFromGuests(sc.kind)
	}
	switch {
	case len(sc.steps) == maxSteps || sc.bytes+len(next.Payload)+len(next.SQL) > maxScriptBytes:
		return reasonUnshareable
	case next.origin == likelyGenerated && next.row.table == nil: // no replay could give it its ids again. An upsert of a hot row seldom inserts.
		return reasonWrote
	case len(sc.steps) == 0:
		return h.mode.pace.obstacle(subject{kind: sc.kind})
	default:
		return ""
	}
}

// add takes a step that has run, with its reply, or with nil a sum that is held.
func (sc *script) add(s *step, reply *wire.Transcript) {
	sc.steps, sc.bytes = append(sc.steps, s), sc.bytes+len(s.Payload)+len(s.SQL)
	if s.row.table != nil && !slices.Contains(sc.rows, s.row) {
		sc.rows = append(sc.rows, s.row)
	}
	sc.hasInserted, sc.warnedElsewhere = sc.hasInserted || s.inserts, false
	if i := slices.Index(sc.savepoints, s.savepoint); s.releases {
		sc.savepoints = sc.savepoints[:i]
	} else if s.returns {
		sc.savepoints = sc.savepoints[:i+1]
		clear(sc.changed)
	} else if s.savepoint != "" {
		sc.savepoints = append(slices.DeleteFunc(slices.Clone(sc.savepoints), func(name string) bool { return name == s.savepoint }), s.savepoint)
	}
	if reply == nil {
		return
	}
	s.reply = reply.Digest()
	sc.hasSeenRow = sc.hasSeenRow || reply.HasRows && (s.row.table != nil || s.isRead)
	if reply.HasRows || reply.MultiResult || reply.ErrorCode != 0 {
		return
	}
	s.ok = reply.FirstOK()
	sc.hasUnpinnedIDs = !s.pin() || sc.hasUnpinnedIDs
	if s.row.table != nil && s.ok.Changed() && (s.ok.Info != "" || s.ok.AffectedRows > 1 || !s.inserts) {
		sc.changed[s.row] = ^rewrite.ColumnSet(0)
	}
}

// has reports whether the script, which may be nil, has such a step.
func (sc *script) has(is func(*step) bool) bool {
	return sc != nil && slices.ContainsFunc(sc.steps, is)
}

// isBehind reports whether the transaction's own connection lacks something that its client has been told of.
func (sc *script) isBehind() bool { return sc.has(func(s *step) bool { return s.missing }) }

// isOnlyAhead reports whether all that its own connection lacks is held sums.
func (sc *script) isOnlyAhead() bool {
	return !sc.has(func(s *step) bool { return s.missing && s.promise == nil })
}

// stays reports whether it is not moved for gain, since that would likely fail.
func (sc *script) stays() bool {
	return sc.hasUnpinnedIDs || sc.has(func(s *step) bool { return s.locksOthers })
}

// meetsHeld reports whether a statement may use a table on which the script holds a sum. A foreign key only locks.
func (sc *script) meetsHeld(reach *catalog.Reach) bool {
	return sc.has(func(s *step) bool {
		if !s.missing || s.promise == nil {
			return false
		}
		route := s.row.table.routeIn(reach)
		return route.Named > 0 || route.UsesColumns() || route.Writes
	})
}

// lose notes that its own connection has rolled back.
func (sc *script) lose() {
	for _, s := range sc.steps {
		s.missing = true
	}
	sc.hasLocks, sc.outOfOrder = false, false
}
