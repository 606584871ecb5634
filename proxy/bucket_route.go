package proxy

import (
	"cmp"
	"errors"
	"slices"

	"github.com/hotrow/hotrow/internal/sqltext"
	"github.com/hotrow/hotrow/rewrite"
)

// bucketsBeforeForward is the last look at a statement, also after it has waited for its turn on a row.
// On a split row an update goes to a bucket, a read is rewritten to the totals, and all else gathers first.
func (s *session) bucketsBeforeForward(st *statement) (bool, error) {
	b := &s.buckets
	if b.tables == nil {
		if err := s.holdBuckets(st); err != nil {
			return false, err
		}
	}
	if len(b.reached) == 0 {
		return false, nil
	}
	if b.visit != nil && !s.autocommits() && st.rule.Rule.Buckets > 0 {
		st.reason = b.visit.Obstacle()
	}
	var rewritten []byte
	for _, t := range b.reached {
		if t.unknown == nil && !t.view().SplitSince("", b.since()) || !t.indirect && s.leavesBucketsAlone(st) {
			continue
		}
		if b.change != nil && t.is(st.rule) {
			if done, err := s.updateRow(st, t); done || err != nil {
				return done, err
			}
			continue
		}
		sql, err := s.meetSplitRows(st, t, rewritten)
		if errors.Is(err, errStaleLayout) {
			return s.reloadBuckets(st, t)
		}
		if err != nil {
			return false, err
		}
		rewritten = sql
	}
	if rewritten != nil {
		return true, s.forwardRewritten(st, rewritten)
	}
	return false, nil
}

// reloadBuckets starts a statement over with the table's definition as it is now.
func (s *session) reloadBuckets(st *statement, t reachedTable) (bool, error) {
	t.Redefined()
	if err := s.holdBuckets(st); err != nil {
		return false, err
	}
	s.buckets.reloaded = true
	return s.bucketsBeforeForward(st)
}

// leavesBucketsAlone recognises statements that neither read nor change any row that exists.
func (s *session) leavesBucketsAlone(st *statement) bool {
	plainInsert := st.Verb == sqltext.Insert && !sqltext.Mentions(st.sql, "SELECT") && !sqltext.Mentions(st.sql, "DUPLICATE") &&
		countWords(st.sql, "TABLE") == 0
	if !hasWholeText(st) { // ON DUPLICATE KEY UPDATE would be in the part that hotrow has not seen
		return false
	}
	l := sqltext.NewLexer(st.sql, sqltext.Syntax{})
	dropsTemporary := l.Next().Is("DROP") && l.Next().Is("TEMPORARY")
	return (plainInsert || dropsTemporary || st.Verb == sqltext.Inspect) && !s.holdsSeveral(st)
}

func (s *session) updateRow(st *statement, t reachedTable) (bool, error) {
	where := s.buckets.change.Where
	if t.view().Split(where) {
		if done, err := s.updateSplitRow(st, t); done || err != nil {
			return done, err
		}
	}
	return false, s.gather(t, need{where: where})
}

// meetSplitRows prepares for a statement that cannot go to a bucket. It takes and returns
// the statement's text as rewritten so far, which is nil if it has not been.
func (s *session) meetSplitRows(st *statement, t reachedTable, rewritten []byte) ([]byte, error) {
	layout := t.view().Layout
	if layout == nil {
		return nil, bucketError(t.unknown)
	}
	reach, err := s.reachOf(st)
	if err != nil {
		return nil, err
	}
	if reach.Anything || s.buckets.does.dumps || !hasWholeText(st) {
		return rewritten, s.gatherAgain(st, t, need{reads: true, commits: true})
	}
	if t.indirect {
		n := s.needOf(st, "", false)
		n.reads = n.reads && !t.presumed // or traffic that has nothing to do with the table would be restarted
		return rewritten, s.gatherAgain(st, t, n)
	}
	if st.Verb == sqltext.Update && len(reach.Uses) == 1 && !reach.Loose && !reach.Broken && !reach.Several && layout.Ignores(&reach.Scan) {
		where := s.rowOf(st, layout.Table)
		s.touchAgain(t, where)
		s.noteWritten(t, where)
		return rewritten, nil
	}
	if err := s.readSettings(); err != nil {
		return nil, err
	}
	parsedUnder := s.parsedUnder(st)
	if !s.knowsDialect(st) {
		return rewritten, s.gatherAgain(st, t, need{reads: true, commits: true})
	}
	sql := st.sql
	if rewritten != nil {
		sql = rewritten
	}
	references := rewrite.FindReferences(sql, parsedUnder.Syntax, string(parsedUnder.schema), layout.Table)
	if !references.Found {
		return rewritten, nil
	}
	where := s.rowOf(st, layout.Table)
	switch {
	case t.unknown == nil && !t.view().SplitSince(where, s.buckets.since()):
		return rewritten, nil
	case !references.Uses(layout.Counters...):
		if references.Locks && countWords(sql, "UPDATE") > 0 {
			s.touchAgain(t, where)
		}
		return rewritten, nil
	case references.Unsure == "" && !references.Locks && s.canRewrite(st):
		if totals, err := s.totalsSQL(t, references.Columns(), where); totals != "" || err != nil {
			for _, v := range s.inBuckets(t, where) {
				v.readBack = true
			}
			return references.Replace(totals), err
		}
	}
	return rewritten, s.gatherAgain(st, t, s.needOf(st, where, references.Locks))
}

// knowsDialect reports whether hotrow reads the statement's text as the server does.
func (s *session) knowsDialect(st *statement) bool {
	obstacle := s.parsedUnder(st).obstacle
	return obstacle != reasonCharset && obstacle != reasonSQLMode && s.parsedUnder(st).server != "" &&
		(st.prepared == nil || st.prepared.dialect.settings != nil)
}

func (s *session) needOf(st *statement, where string, locks bool) need {
	writes := st.Verb == sqltext.Update || st.Verb == sqltext.Insert || st.Verb == sqltext.Modify && countWords(st.sql, "WITH") == 0
	switch {
	case s.holdsSeveral(st) || st.Verb == sqltext.Opaque || st.Verb == sqltext.Configure:
		return need{reads: true, commits: true}
	case st.Verb == sqltext.Define || st.Verb == sqltext.Lock:
		return need{commits: true}
	default: // FOR UPDATE does not reach subqueries
		return need{where: where, reads: !writes && (!locks || countWords(st.sql, "SELECT") > 1), plain: !writes && !locks}
	}
}

// inBuckets returns the transaction's bucket writes that a key text may pick.
func (s *session) inBuckets(t reachedTable, where string) (found []*tableVisit) {
	visits := s.buckets.transaction.visits
	for i, v := range visits {
		if v.table == t.Table && v.InBucket() && (cmp.Or(where, v.Where) == v.Where || !rewrite.IsCanonicalWhere(t.view().Layout.Table, where)) {
			found = append(found, &visits[i])
		}
	}
	return found
}

// touchAgain stops splitting the rows that the transaction has in buckets and now wants for itself.
// It reports whether the transaction has read one of them back.
func (s *session) touchAgain(t reachedTable, where string) (readBack bool) {
	for _, v := range s.inBuckets(t, where) {
		v.TouchedAgain()
		readBack = readBack || v.readBack
	}
	return readBack
}

func (s *session) gatherAgain(st *statement, t reachedTable, n need) error {
	// The client takes the row for locked since its update. Storing what it read would undo others' changes.
	if s.touchAgain(t, n.where) && st.Verb != sqltext.Select {
		return s.restart(errReadBack)
	}
	return s.gather(t, n)
}

// noteWritten remembers a row that a read must pin.
func (s *session) noteWritten(t reachedTable, where string) {
	transaction := &s.buckets.transaction
	if transaction.snapshotAt.IsZero() || !t.view().SplitSince(where, transaction.snapshotAt) {
		return
	}
	if len(transaction.written) >= maxVisits {
		where = ""
	}
	if row := (writtenRow{t.Table, where}); !slices.Contains(transaction.written, row) {
		transaction.written = append(transaction.written, row)
	}
}
