package proxy

import (
	"errors"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/batcher"
	"github.com/hotrow/hotrow/internal/behind"
	"github.com/hotrow/hotrow/internal/sqltext"
	"github.com/hotrow/hotrow/rewrite"
)

var errSnapshotTooOld = &mysql.MyError{
	Code: mysql.ER_LOCK_DEADLOCK, State: "40001",
	Message: "This transaction's snapshot lacks changes that hotrow has acknowledged; try restarting transaction",
}

// writeBehind sees every statement before it is merged or forwarded, and reports whether it has dealt with it.
func (s *session) writeBehind(st *statement) (bool, error) {
	b := s.behindFor(st)
	if err := s.followIsolation(st); b == nil || err != nil {
		return false, err
	}
	if taken, err := b.acknowledge(); taken || err != nil {
		return taken, err
	}
	rewritten, err := b.order()
	switch {
	case errors.Is(err, behind.ErrSnapshotTooOld):
		if _, err := s.query(rollbackSQL); err != nil {
			return false, err
		}
		return false, errSnapshotTooOld
	case err != nil:
		if st.rule != nil {
			st.outcome, st.reason = outcomeQueued, batcher.ReasonGaveUp
		}
		return false, err
	case rewritten != nil:
		return true, s.forwardRewritten(st, rewritten)
	default:
		return false, nil
	}
}

// behindFor returns nil while no table is written behind.
func (s *session) behindFor(st *statement) *behindSession {
	b, store := &s.behind, s.server.behind.store.Load()
	if store == nil || store.Idle() {
		return nil
	}
	if b.client == nil {
		b.session, b.store, b.client = s, store, store.NewClient(b)
	}
	b.statement = st
	return b
}

// acknowledge answers an update before the server has it, if it may.
func (b *behindSession) acknowledge() (bool, error) {
	s, st := b.session, b.statement
	if !b.merges() || !s.autocommits() || !behind.Wants(st.rule.Rule) {
		return false, nil
	}
	if obstacle, err := s.obstacle(st); obstacle != "" || err != nil {
		return false, err
	}
	insertID, taken, err := b.client.Acknowledge(st.update, s.settings.server)
	if errors.Is(err, behind.ErrUnknown) {
		err = errors.Join(errOutcomeUnknown, err)
	}
	if !taken {
		return false, err
	}
	st.outcome, s.diagnostics.gtidPending = outcomeMerged, s.mariaDB
	return true, s.answerVerdict(st, rewrite.Verdict{Matched: true, Changed: true, InsertID: insertID})
}

func (b *behindSession) merges() bool {
	return b.statement.update != nil && b.statement.reason == "" && b.session.settings.current
}

// order puts the statement behind what is pending, or returns other SQL that sees it.
func (b *behindSession) order() ([]byte, error) {
	s, st := b.session, b.statement
	if !s.autocommits() && mayUseTables(st) && !readsLastStatement(st) {
		if err := b.beforeTransaction(); err != nil {
			return nil, err
		}
	}
	if b.merges() && !st.update.IsUpsert() {
		return nil, b.client.BeforeUpdate(b.describeStatement())
	}
	reach, err := s.reachOf(st)
	if err != nil {
		return nil, err
	}
	turnsReadOnly := st.Verb == sqltext.Configure && sqltext.Mentions(st.sql, "READ_ONLY") && sqltext.Mentions(st.sql, "GLOBAL")
	unread := st.Verb == sqltext.Opaque || st.Verb == sqltext.Define || st.Verb == sqltext.Lock || turnsReadOnly ||
		reach.Anything || reach.Loose || reach.Broken || reach.Several
	if unread {
		// Alone in its transaction, it can leave no snapshot behind that lacks what it does not reach.
		known := !reach.Anything && !reach.Broken && !reach.Unseen && !turnsReadOnly && st.Verb != sqltext.Lock && !reach.Mentions("FLUSH")
		if err := b.beforeAnything(known && s.autocommits() && !reach.Begins); err != nil {
			return nil, err
		}
	}
	switch {
	case st.Verb == sqltext.Begin && sqltext.Mentions(st.sql, "CONSISTENT"):
		if err := b.beforeTransaction(); err != nil {
			return nil, err
		}
		return nil, b.client.BeforeSnapshot()
	case !unread && st.Verb == sqltext.Inspect && !s.autocommits() && inspectsTables(st):
		return nil, b.client.BeforePossibleSnapshot()
	case unread || st.Verb == sqltext.Inspect:
		return nil, nil
	default:
		return b.client.Before(b.describeStatement())
	}
}

func (b *behindSession) beforeTransaction() error {
	s, st := b.session, b.statement
	if !s.mariaDB || st.Verb == sqltext.Configure || st.Verb == sqltext.Select && readsVariablesOnly(st.sql) {
		return nil
	}
	if err := s.readSettings(); err != nil {
		return err
	}
	return b.client.BeforeTransaction()
}

// inspectsTables tells EXPLAIN and SHOW COLUMNS from the likes of SHOW WARNINGS, which a hidden query would spoil.
func inspectsTables(st *statement) bool {
	l := sqltext.NewLexer(st.sql, sqltext.Syntax{})
	if first := l.Next(); !first.Is("SHOW") {
		return !first.IsAny("GET", "KILL")
	}
	return !l.Next().IsAny("WARNINGS", "ERRORS", "COUNT", "VARIABLES", "STATUS", "SESSION", "LOCAL", "GLOBAL")
}

func (b *behindSession) describeStatement() *behind.Statement {
	s, st := b.session, b.statement
	under := s.parsedUnder(st)
	if b.described.Schema != string(under.schema) {
		b.described.Schema = string(under.schema)
	}
	b.described = behind.Statement{
		SQL: st.sql, Syntax: under.Syntax, Schema: b.described.Schema, Reach: s.reach, Merges: b.merges(), Transactional: !s.autocommits(),
	}
	if s.settings.current && st.rule != nil && behind.Wants(st.rule.Rule) || b.merges() {
		b.described.Update = st.update
	}
	return &b.described
}

// beforeAnything is for a statement of which only a few words can be trusted.
func (b *behindSession) beforeAnything(onlyReached bool) error {
	st := b.statement
	mentions := func(word string) bool { return sqltext.Mentions(st.sql, word) }
	if commitsFirst := st.Verb == sqltext.Define || st.Verb == sqltext.Lock || st.Verb == sqltext.Begin || st.Verb == sqltext.Commit; !commitsFirst {
		if err := b.client.CheckSnapshot(b.describeStatement()); err != nil {
			return err
		}
	}
	l := sqltext.NewLexer(st.sql, sqltext.Syntax{})
	first := l.Next()
	b.locks = first.Is("LOCK") && l.Next().IsAny("TABLE", "TABLES")
	switch {
	case first.Is("LOCK"), first.Is("FLUSH") && (mentions("LOCK") || mentions("EXPORT")):
		b.client.KeepHolds(true)
	case first.Is("UNLOCK"):
		b.client.KeepHolds(false)
	}
	b.shadowed = b.shadowed || mentions("TEMPORARY") && b.store.IsMentioned(func(name string) bool { return mentions(strings.ToUpper(name)) })
	if onlyReached {
		return b.client.BeforeOpaque(b.session.reach)
	}
	return b.client.BeforeAnything()
}

// mayMergeHeld runs at the COMMIT of a held update. If false, the update is replayed through writeBehind.
func (s *session) mayMergeHeld(st *statement) bool {
	b := s.behindFor(st)
	return b == nil || b.merges() && b.client.BeforeUpdate(b.describeStatement()) == nil
}

// The rest may run on the response goroutine, so they must neither wait nor use the connection.

func (s *session) behindEnded(st *statement, errorCode uint16) {
	b := &s.behind
	// An error has no status flags, and a statement that fails may leave a transaction with locks.
	open := s.inTransaction() || errorCode != 0 && errorCode != mysql.ER_LOCK_DEADLOCK && !s.autocommits()
	b.isolation.endStatement(open, st.Verb != sqltext.Configure && st.Verb != sqltext.SetAutocommit && st.Verb != sqltext.Inspect &&
		(st.Verb != sqltext.Select || st.reached && len(s.reach.Uses) > 0))
	if b.client == nil {
		return
	}
	if b.locks && errorCode == 0 { // without autocommit it ends one transaction and begins the next, and no flag shows that
		s.behindTransactionEnded()
	}
	b.locks = false
	// A read that fails while it runs has begun the snapshot. One with a wrong name or syntax has not.
	b.client.After(open, strings.HasPrefix(mysql.MySQLState[errorCode], "42") || errorCode == mysql.ER_LOCK_WAIT_TIMEOUT)
}

func (s *session) behindTransactionEnded() {
	b := &s.behind
	if b.isolation.ofTransaction = nil; b.client != nil {
		b.client.EndTransaction()
	}
}

func (s *session) resetBehind() {
	s.closeBehind()
	s.behind = behindSession{}
}

func (s *session) closeBehind() {
	if s.behind.client != nil {
		s.behind.client.Close()
	}
}
