package proxy

import (
	"bytes"
	"time"

	"github.com/hotrow/hotrow/batcher"
	"github.com/hotrow/hotrow/internal/sqltext"
	"github.com/hotrow/hotrow/internal/wire"
	"github.com/hotrow/hotrow/rewrite"
)

// hotUpdate is a session's reusable storage for the statement in hand.
type hotUpdate struct {
	scanned rewrite.Statement
	params  wire.Params
	update  rewrite.Update
	ticket  *batcher.Ticket
	timer   *time.Timer
}

// recognise finds the rule, the row and the plan of a statement that writes a ruled table.
func (s *session) recognise(st *statement) error {
	if st.Verb != sqltext.Update && st.Verb != sqltext.Insert {
		return nil
	}
	named, plain := st.rules.names(st.Table)
	if !named || st.Verb == sqltext.Insert && plain && st.whole && !sqltext.Mentions(st.sql, "DUPLICATE") {
		return nil
	}
	st.started = time.Now()
	s.expireProofs(st.started)
	if !s.settings.current {
		// Asking costs a round trip, so try what was last known: to forward on a wrong guess is harmless.
		if s.match(st); plain && st.rule != nil && (!s.autocommits() || s.tryPass(st)) {
			return nil
		}
		if readsLastStatement(st) { // which asking would change
			st.update = nil
			return nil
		}
		if err := s.readSettings(); err != nil {
			return err
		}
	}
	if s.match(st); st.reason != "" && readsLastStatement(st) {
		st.update = nil // to queue, it would need proofs and pings
	}
	return nil
}

func (s *session) match(st *statement) {
	parsedUnder, schema := s.parsedUnder(st), st.Schema
	if schema == nil {
		schema = parsedUnder.schema
	}
	st.update, st.rule = nil, st.rules.find(schema, st.Table, s.settings.foldCase)
	if st.rule != nil {
		st.reason = s.bind(st, parsedUnder)
	}
}

// parsedUnder returns the settings that give a statement's text its meaning.
func (s *session) parsedUnder(st *statement) *settings {
	if st.prepared != nil && st.prepared.dialect.settings != nil {
		return st.prepared.dialect.settings
	}
	return &s.settings
}

func (s *session) bind(st *statement, parsedUnder *settings) rewrite.Reason {
	if !st.whole || st.execute.Cursor {
		return reasonUnread
	}
	if known := st.prepared; known != nil && known.dialect != s.dialect {
		if known.dialect.settings == nil || parsedUnder.obstacle != "" || parsedUnder.Repertoire != s.settings.Repertoire ||
			st.Schema == nil && !bytes.Equal(parsedUnder.schema, s.settings.schema) {
			return reasonPreparedEarlier
		}
	}
	table := st.rule.Table()
	if table == nil {
		return reasonUnavailable
	}
	if reason := s.scan(st, parsedUnder); reason != "" {
		return reason
	}
	reason := st.template.Plan(st.rule.Rule, table).Bind(&s.hot.update, s.hot.scanned.Values, &s.settings.Settings)
	if len(s.hot.update.Where) > 0 {
		st.update = &s.hot.update
	}
	if reason == "" && s.hot.scanned.TrailingComment && s.multiStatements && !s.mariaDB && st.update.Deprecations() > 0 {
		return reasonWarning // the second reply would clear them
	}
	return reason
}

// scan sets the statement's template, and leaves its values in s.hot.scanned.
func (s *session) scan(st *statement, parsedUnder *settings) rewrite.Reason {
	if s.hot == nil {
		s.hot = &hotUpdate{}
		s.hot.ticket = batcher.NewTicket(&s.hot.update, s.id, &s.ending)
	}
	hot, known := s.hot, st.prepared
	if known == nil {
		if reason := hot.scanned.Scan(st.sql, &parsedUnder.Settings); reason != "" {
			return reason
		}
		st.template = s.server.shapes.Template(hot.scanned.Shape)
		return ""
	}
	if st.template = known.template; st.template == nil {
		if reason := known.scanned.Scan(known.sql, &parsedUnder.Settings); reason != "" {
			return reason
		}
		if st.template = s.server.shapes.Template(known.scanned.Shape); known.dialect.settings != nil {
			known.template = st.template // otherwise the scan rests on a guess
		}
	}
	if hot.params.Decode(&st.execute, known.types) != nil {
		return reasonUnread
	}
	hot.scanned.Fill(&known.scanned, hot.params.Values)
	return ""
}
