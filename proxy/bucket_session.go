package proxy

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/internal/backend"
	"github.com/hotrow/hotrow/internal/bucket"
	"github.com/hotrow/hotrow/internal/catalog"
	"github.com/hotrow/hotrow/internal/sqltext"
	"github.com/hotrow/hotrow/rewrite"
)

// maxVisits bounds the rows of one transaction that count as contended or go to buckets.
const maxVisits = 256

// bucketSession is what a session knows of split rows.
type bucketSession struct {
	// Of the statement in hand.
	tables   *bucket.Held[[]*bucket.Table]
	reached  []reachedTable
	change   *rewrite.Change // if it can go to a bucket
	visit    *bucket.Visit   // with change
	does     conduct
	reloaded bool // a definition was read again for it

	transaction bucketTransaction
	granted     []*bucket.Layout // side tables that the client was seen to have access to
}

// reachedTable is a table with a side table that the statement in hand may use.
type reachedTable struct {
	*bucket.Table
	held     *bucket.Held[*bucket.View]
	unknown  error // any row may be split
	indirect bool  // by a view, a trigger, a routine or a cascade
	presumed bool  // only because hotrow cannot see where the statement leads
}

func (r reachedTable) view() *bucket.View { return r.held.Value }

// conduct is what statements may have done to their transaction.
type conduct struct {
	locks       bool
	snapshotAt  time.Time // no later than its snapshot; zero if it has none
	dumps       bool      // it copies base and side tables as they are, so no row may be split meanwhile
	redefines   bool      // it may change what a table's name means, or the right to use it
	dropsSchema bool      // and so tables that it does not name
}

type bucketTransaction struct {
	conduct
	watched    bool // from its start
	committing bool
	visits     []tableVisit
	// written are rows whose latest version it may see beside buckets from its snapshot.
	written []writtenRow
	frozen  []reachedTable // for a dump
}

type tableVisit struct {
	table *bucket.Table
	*bucket.Visit
	readBack bool // after its bucket write, while others could still change the total
}

type writtenRow struct {
	table *bucket.Table
	where string // empty for any
}

// since is the earliest time whose state the statement in hand may see.
func (b *bucketSession) since() time.Time {
	if at := b.transaction.snapshotAt; !at.IsZero() {
		return at
	}
	return time.Now()
}

// holdBuckets sees every statement before it is merged or forwarded. Until the statement ends,
// no row that it may use is split without its knowing. What it must do about rows that are
// split is decided in bucketsBeforeForward or, if it is merged, in bucket.Detour.
func (s *session) holdBuckets(st *statement) error {
	b := &s.buckets
	s.releaseBuckets()
	if b.tables = s.server.buckets.Hold(); len(b.tables.Value) == 0 {
		return nil
	}
	if t := &b.transaction; !t.watched {
		t.watched = true
		if s.inTransaction() && s.transaction.touched {
			t.conduct = conduct{locks: true, snapshotAt: time.Now()}
		}
	}
	dumps := st.Verb == sqltext.Begin && bytes.Contains(st.sql, []byte("/*!"))
	b.transaction.committing = s.autocommits() || st.Verb == sqltext.Commit || st.Verb == sqltext.SetAutocommit
	if err := s.reachBuckets(st, dumps); err != nil {
		return err
	}
	b.does = s.conductOf(st)
	b.does.dumps = dumps
	s.visitRow(st)
	if i := slices.IndexFunc(b.reached, func(r reachedTable) bool { return r.unknown != nil && st.rule != nil && r.is(st.rule) }); i >= 0 && st.reason == "" {
		return bucketError(b.reached[i].unknown) // a batch would not know either
	}
	return nil
}

func (s *session) reachBuckets(st *statement, dumps bool) error {
	b := &s.buckets
	if !dumps && !mayUseTables(st) {
		return nil
	}
	// A statement that could be merged uses its own table alone.
	plain := st.update != nil && st.reason == "" && s.settings.current
	var reach *catalog.Reach
	if !plain {
		var err error
		if reach, err = s.reachOf(st); err != nil {
			return err
		}
	}
	for _, t := range b.tables.Value {
		r := reachedTable{Table: t}
		named := plain && r.is(st.rule) || dumps
		if !plain {
			route := reach.To(t.Schema, t.Name)
			named, r.indirect = named || route.Named > 0, route.Writes || slices.ContainsFunc(t.CounterNames(), route.ReadsColumn)
			r.presumed = !named && !r.indirect && (reach.Unseen || reach.Anything)
			r.indirect = r.indirect || reach.Unseen || reach.Anything
		}
		if !named && !r.indirect || slices.ContainsFunc(b.transaction.frozen, func(frozen reachedTable) bool { return frozen.Table == t }) {
			continue
		}
		r.held, r.unknown = t.Hold(st.Verb != sqltext.Select)
		b.reached = append(b.reached, r)
		if whole, err := s.isSurelyWhole(st, r); err != nil {
			return err
		} else if whole {
			r.held.Release()
			b.reached = b.reached[:len(b.reached)-1]
		}
	}
	return nil
}

// isSurelyWhole asks the client's connection what hotrow's own cannot tell.
func (s *session) isSurelyWhole(st *statement, t reachedTable) (bool, error) {
	if !errors.Is(t.unknown, bucket.ErrUnreachable) {
		return false, nil
	}
	// A write must not begin the transaction's snapshot, and a read needs to know what that shows.
	locking := !s.autocommits() && (st.Verb != sqltext.Select || s.reach.Locks)
	rows, err := s.queryRows(t.ProbeSQL(locking))
	s.transaction.touched = s.transaction.touched || !s.autocommits()
	if err == nil {
		return len(rows) == 0, nil
	}
	return backend.ErrorCode(err) == mysql.ER_NO_SUCH_TABLE || t.presumed && !t.view().Split(""), unlessRefused(err)
}

func (r reachedTable) is(ruled *rule) bool {
	return r.Schema == ruled.Rule.Schema && r.Name == ruled.Rule.Table
}

func (s *session) holdsSeveral(st *statement) bool {
	return s.multiStatements && st.prepared == nil && mayHoldSeveral(st)
}

// countWords also counts what is in strings and comments, and so needs no knowledge of quoting.
func countWords(sql []byte, upper string) (count int) {
	isBreak := func(r rune) bool { return r != '_' && (r|0x20 < 'a' || r|0x20 > 'z') }
	for word := range bytes.FieldsFuncSeq(sql, isBreak) {
		if len(word) == len(upper) && sqltext.Mentions(word, upper) {
			count++
		}
	}
	return count
}

func (s *session) conductOf(st *statement) conduct {
	verb := st.Verb
	if s.holdsSeveral(st) {
		verb = sqltext.Opaque
	}
	var locks, reads bool
	switch {
	case s.autocommits() && verb != sqltext.Begin && verb != sqltext.Opaque:
	case verb == sqltext.Begin:
		reads = sqltext.Mentions(st.sql, "SNAPSHOT")
	case verb == sqltext.Select, verb == sqltext.Configure:
		reads = !readsVariablesOnly(st.sql) || sqltext.Mentions(st.sql, "TABLE")
	case verb == sqltext.Update, verb == sqltext.Insert: // a trigger may read
		locks, reads = true, st.update == nil
	case verb == sqltext.Modify, verb == sqltext.Opaque, verb == sqltext.Define, verb == sqltext.Lock:
		locks, reads = true, true
	}
	does := conduct{locks: locks, redefines: verb == sqltext.Opaque || verb == sqltext.Define || verb == sqltext.Lock}
	does.dropsSchema = does.redefines && rewrite.HasWord(st.sql, "DROP") && (rewrite.HasWord(st.sql, "DATABASE") || rewrite.HasWord(st.sql, "SCHEMA"))
	if reads {
		does.snapshotAt = time.Now()
	}
	return does
}

// visitRow notes an update that could go to a bucket.
func (s *session) visitRow(st *statement) {
	b := &s.buckets
	bound := st.reason == "" || st.reason == reasonNearLimit || st.reason == reasonUncontended
	if st.update == nil || !bound || !s.settings.current {
		return
	}
	i := slices.IndexFunc(b.reached, func(r reachedTable) bool { return r.is(st.rule) })
	if i < 0 || b.reached[i].view().Layout == nil {
		return
	}
	t := b.reached[i]
	change, reason := st.update.Change()
	if reason != "" || !t.view().Layout.Fits(st.update.Table(), change) {
		if !s.autocommits() && st.rule.Rule.Buckets > 0 {
			st.reason = cmp.Or(reason, reasonUnavailable)
		}
		return
	}
	visits := &b.transaction.visits
	known := slices.IndexFunc(*visits, func(v tableVisit) bool { return v.table == t.Table && v.Where == change.Where })
	if known < 0 && len(*visits) < maxVisits {
		known, *visits = len(*visits), append(*visits, tableVisit{table: t.Table, Visit: t.Visit(change)})
	}
	if known >= 0 {
		b.change, b.visit = change, (*visits)[known].Visit
	}
}

func (s *session) releaseBuckets() {
	b := &s.buckets
	if b.tables != nil {
		b.tables.Release()
	}
	b.tables, b.change, b.visit, b.does, b.reloaded = nil, nil, nil, conduct{}, false
	for _, r := range b.reached {
		r.held.Release()
	}
	b.reached = b.reached[:0]
}

// bucketsEnded, like all below, may run on the response goroutine.
func (s *session) bucketsEnded(st *statement, errorCode uint16) {
	if errorCode == mysql.ER_CHECKREAD {
		for _, t := range s.buckets.reached {
			t.Pause(bucket.ReasonSnapshot, "under innodb_snapshot_isolation, a fold looks like a change of the row")
		}
	}
	if s.buckets.tables != nil { // nil for a COMMIT that hotrow answers itself
		s.noteConduct(st)
	}
	ends := errorCode == 0 && (st.Verb == sqltext.Commit || st.Verb == sqltext.Rollback)
	if s.autocommits() || !s.inTransaction() && (ends || errorCode == mysql.ER_LOCK_DEADLOCK) {
		s.bucketsTransactionEnded()
	}
}

func (s *session) noteConduct(st *statement) {
	b, t := &s.buckets, &s.buckets.transaction
	t.watched, t.locks = len(b.tables.Value) > 0, t.locks || b.does.locks
	if t.snapshotAt.IsZero() {
		t.snapshotAt = b.does.snapshotAt
	}
	if b.does.redefines {
		b.granted = nil
		for _, r := range b.reached {
			if st.Verb == sqltext.Define || st.Verb != sqltext.Lock && r.view().Split("") {
				r.Redefined()
			}
		}
	}
	if b.does.dropsSchema {
		for _, table := range b.tables.Value {
			table.Redefined()
		}
	}
	if b.does.dumps {
		t.frozen, b.reached = append(t.frozen, b.reached...), nil
	}
	s.releaseBuckets()
}

func (s *session) bucketsTransactionEnded() {
	t := &s.buckets.transaction
	for _, v := range t.visits {
		v.End(t.committing)
	}
	for _, r := range t.frozen {
		r.held.Release()
	}
	*t = bucketTransaction{visits: t.visits[:0]}
}

func (s *session) resetBuckets() {
	s.buckets.granted = nil
	s.bucketsTransactionEnded()
}

func (s *session) closeBuckets() {
	s.releaseBuckets()
	s.bucketsTransactionEnded()
}
