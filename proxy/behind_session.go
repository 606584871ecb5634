package proxy

import (
	"cmp"
	"slices"
	"time"

	"github.com/hotrow/hotrow/internal/behind"
	"github.com/hotrow/hotrow/internal/schema"
	"github.com/hotrow/hotrow/internal/sqltext"
	"github.com/hotrow/hotrow/rewrite"
)

// behindSession is a session's part in writing behind. It is the behind.Session of its client.
type behindSession struct {
	session *session
	store   *behind.Store
	client  *behind.Client

	isolation isolations
	positions map[string]positionProof // by schema
	shadowed  bool                     // a temporary table may hide one that is written behind

	// Of the statement in hand.
	statement *statement
	described behind.Statement
	locks     bool // it is LOCK TABLES
}

// isolations are nil where they are not known, or not set.
type isolations struct {
	ofSession, ofTransaction *behind.Isolation
	ofNext                   *behind.Isolation // from SET TRANSACTION, which no query shows
}

// positionProof is whether the session may read a schema's position table.
type positionProof struct {
	allowed bool
	expires time.Time
}

// Await waits for a flush as the server would for a lock.
func (b *behindSession) Await(ready <-chan struct{}) error { return b.session.waitForLock(ready) }

// ChecksSnapshot reports whether innodb_snapshot_isolation is on.
func (b *behindSession) ChecksSnapshot() bool { return b.session.settings.checksSnapshot }

// ReadOnlyError returns the error that a read-only server has for the statement, if any.
func (b *behindSession) ReadOnlyError(table *schema.Table) error {
	return b.session.readOnlyError(b.statement, table)
}

// followIsolation notes a statement that may change the isolation level.
func (s *session) followIsolation(st *statement) (err error) {
	b := &s.behind
	mayHoldSet := st.Verb == sqltext.Configure || s.multiStatements && mayHoldSeveral(st)
	sets := (mayHoldSet || st.Verb == sqltext.Opaque) && sqltext.Mentions(st.sql, "ISOLATION")
	l := sqltext.NewLexer(st.sql, sqltext.Syntax{})
	switch {
	case !sets:
	case s.inTransaction() && b.client != nil: // which keeps the level that it began with
		_, err = b.Isolation()
	case !s.inTransaction() && l.Next().Is("SET") && (l.Next().Is("TRANSACTION") || sqltext.Mentions(st.sql, "@@T")):
		b.isolation.ofNext = isolationIn(st.sql)
	}
	if sets || st.Verb == sqltext.Opaque {
		b.isolation.ofSession = nil
	}
	return err
}

// endStatement hands the level of SET TRANSACTION to the transaction that it was meant for.
func (i *isolations) endStatement(open, usedTables bool) {
	if i.ofTransaction = cmp.Or(i.ofNext, i.ofTransaction); open || usedTables {
		i.ofNext = nil
	}
	if !open {
		i.ofTransaction = nil
	}
}

func isolationIn(text []byte) *behind.Isolation {
	level := behind.RepeatableRead
	switch {
	case sqltext.Mentions(text, "UNCOMMITTED"):
		level = behind.ReadUncommitted
	case sqltext.Mentions(text, "COMMITTED"):
		level = behind.ReadCommitted
	case sqltext.Mentions(text, "SERIALIZABLE"):
		level = behind.Serializable
	}
	return &level
}

// Isolation is the level of the statement's transaction.
func (b *behindSession) Isolation() (behind.Isolation, error) {
	s, known := b.session, &b.isolation
	if known.ofTransaction = cmp.Or(known.ofTransaction, known.ofNext, known.ofSession); known.ofTransaction != nil {
		return *known.ofTransaction, nil
	}
	variable := "@@transaction_isolation"
	if s.mariaDB {
		variable = "@@tx_isolation"
	}
	rows, err := s.queryRows("SELECT CAST(" + variable + " AS BINARY) LIMIT 1")
	if err != nil || len(rows) != 1 {
		return behind.RepeatableRead, unlessRefused(err)
	}
	known.ofSession = isolationIn(rows[0][0])
	known.ofTransaction = known.ofSession
	return *known.ofSession, nil
}

// MayOverlay has the server check the session's right to read positions.
func (b *behindSession) MayOverlay(table *schema.Table) (bool, error) {
	s := b.session
	if err := s.readSettings(); err != nil || b.shadowed || s.settings.obstacle == reasonSQLMode || s.settings.obstacle == reasonCharset {
		return false, err
	}
	proof, now := b.positions[table.Schema], time.Now()
	if now.Before(proof.expires) {
		return proof.allowed, nil
	}
	if b.positions == nil {
		b.positions = map[string]positionProof{}
	}
	_, err := s.describe("SELECT * FROM " + sqltext.TableName(table.Schema, behind.PositionTable))
	b.positions[table.Schema] = positionProof{allowed: err == nil, expires: now.Add(proofLifetime)}
	return err == nil, unlessRefused(err)
}

// Overlay returns nil unless forwardRewritten can give the client just what its statement would have.
func (b *behindSession) Overlay(refs *rewrite.References, table *schema.Table, derived string) ([]byte, error) {
	s := b.session
	if !s.canRewrite(b.statement) || s.settings.Repertoire < schema.BasicPlane && !isASCII([]byte(derived)) {
		return nil, nil
	}
	if slices.Equal(refs.Columns(), table.Columns) { // as with *, which must show a column added a moment ago
		now, err := s.describe("SELECT * FROM " + table.Quoted)
		if err != nil || len(now.PreparedColumns()) != len(table.Columns) {
			return nil, unlessRefused(err)
		}
	}
	return refs.Replace(derived), nil
}

// Keys returns the rows to which the statement limits a table.
func (b *behindSession) Keys(refs *rewrite.References) rewrite.Keys {
	s, st := b.session, b.statement
	if !st.whole || s.settings.obstacle == reasonSQLMode || s.scan(st, s.parsedUnder(st)) != "" {
		return rewrite.Keys{}
	}
	return st.template.KeysRead(refs, s.hot.scanned.Values, s.settings.Repertoire)
}
