package proxy

import (
	"github.com/hotrow/hotrow/internal/bucket"
	"github.com/hotrow/hotrow/rewrite"
)

const reasonBucketBase rewrite.Reason = "bucket_base_row"

var (
	changedOneRow = rewrite.Verdict{Matched: true, Changed: true}
	matchedNoRow  = rewrite.Verdict{}
)

// updateSplitRow answers an update from a bucket or from the base row alone, if either can tell.
// Both run on the client's connection, so commit, rollback and savepoints are the server's own.
func (s *session) updateSplitRow(st *statement, t reachedTable) (bool, error) {
	b, layout := &s.buckets, t.view().Layout
	st.reason = "" // for obstacle to prove the client's privileges
	obstacle, err := s.obstacle(st)
	if st.reason = obstacle; obstacle != "" || err != nil {
		return false, err
	}
	s.visitRow(st) // with autocommit off, the proof ends a transaction of its own, and the visit with it
	change, visit := b.change, b.visit
	st.reason = reasonBucketBase
	restartable := !s.autocommits() && s.transaction.fresh()
	s.transaction.touched = !s.autocommits()
	outcome, err := visit.Write(layout, change, s.execHidden)
	switch {
	case isDenied(err):
		s.reportDenied(t)
	case err != nil:
		return false, err
	case outcome == bucket.Written:
		st.outcome = outcomeBucketed
		return true, s.answerVerdict(st, changedOneRow)
	case outcome == bucket.Missed:
		if done, err := s.answerIfUnmatched(st, layout); done || err != nil {
			return done, err
		}
		visit.Doubt()
		if restartable { // rather than go from a shared lock to an exclusive one
			if _, err := s.query("ROLLBACK AND CHAIN NO RELEASE"); err != nil {
				return false, err
			}
		}
	}
	return s.updateBaseRow(st, t)
}

func (s *session) updateBaseRow(st *statement, t reachedTable) (bool, error) {
	layout, change := t.view().Layout, s.buckets.change
	affected, err := s.buckets.visit.WriteBase(layout, change, s.execHidden)
	switch {
	case isDenied(err):
		return false, nil
	case err != nil:
		return false, err
	case affected > 0:
		s.noteWritten(t, change.Where)
		return true, s.answerVerdict(st, changedOneRow)
	default:
		s.buckets.transaction.locks = !s.autocommits()
		return s.answerIfUnmatched(st, layout)
	}
}

// answerIfUnmatched deals with an update that fails on a column without buckets, such as deleted_at.
func (s *session) answerIfUnmatched(st *statement, layout *bucket.Layout) (bool, error) {
	if s.buckets.change.Tests == "" {
		return false, nil
	}
	rows, err := s.queryRows(layout.MatchSQL(s.buckets.change))
	if err != nil || len(rows) > 0 {
		return false, unlessRefused(err)
	}
	return true, s.answerVerdict(st, matchedNoRow)
}

func (s *session) execHidden(sql string) (uint64, error) {
	transcript, err := s.query(sql)
	if err != nil {
		return 0, err
	}
	return transcript.FirstAffectedRows(), nil
}

func (s *session) reportDenied(t reachedTable) {
	t.Pause(bucket.ReasonGrants, "a client lacks SELECT and UPDATE on "+t.view().Layout.Side+"; grant them to every account that uses the table")
}
