package proxy

import (
	"bytes"

	"github.com/hotrow/hotrow/internal/catalog"
	"github.com/hotrow/hotrow/internal/schema"
	"github.com/hotrow/hotrow/internal/sqltext"
	"github.com/hotrow/hotrow/internal/wire"
	"github.com/hotrow/hotrow/rewrite"
)

// mayUseTables is false for the likes of COMMIT.
func mayUseTables(st *statement) bool {
	switch st.Verb {
	case sqltext.Begin, sqltext.Commit, sqltext.Rollback, sqltext.Savepoint, sqltext.SetAutocommit, sqltext.KillQuery, sqltext.Inspect:
		return mayHoldSeveral(st)
	default:
		return true
	}
}

// reachOf returns all that a statement can get at. It may ask the server.
func (s *session) reachOf(st *statement) (*catalog.Reach, error) {
	if s.reach == nil {
		s.reach, s.dynamic = new(catalog.Reach), catalog.Dynamics{}
	}
	r := s.reach
	if st.reached {
		return r, nil
	}
	// What was last known will do for the many statements that name no table however they are read.
	r.Read(st.sql, s.parsedUnder(st).Syntax)
	guessed := !s.settings.current && (len(r.Uses) > 0 || r.Loose || bytes.ContainsAny(st.sql, `"\`))
	if guessed && !readsLastStatement(st) {
		if err := s.readSettings(); err != nil {
			return nil, err
		}
		guessed = false
		r.Read(st.sql, s.parsedUnder(st).Syntax)
	}
	under, known := s.parsedUnder(st), st.prepared
	guessed = guessed || known != nil && known.dialect != s.dialect && known.dialect.settings == nil && len(r.Uses) > 0
	r.Broken = r.Broken || guessed || under.Repertoire == schema.NoCharacters && !isASCII(st.sql) || !hasWholeText(st)
	// A long list of rows is the common case.
	r.Anything = r.Anything || !hasWholeText(st) && (st.Verb != sqltext.Insert || r.Queries() > 0)
	var executed *catalog.Dynamic
	if st.Verb == sqltext.Opaque && !r.Broken && !r.Several {
		executed = s.dynamic.Note(st.sql, under.Syntax, string(under.schema))
	}
	if r.Follow(s.server.graph, string(under.schema), executed); r.Anything || r.Broken || r.Several || r.UnseenCall {
		clear(s.dynamic) // it may prepare others under the same names
	}
	st.reached = true
	return r, nil
}

func hasWholeText(st *statement) bool { return st.whole || st.prepared != nil && st.prepared.whole }

func isASCII(text []byte) bool {
	return !bytes.ContainsFunc(text, func(r rune) bool { return r > '\x7f' })
}

// rowOf returns the key of the only row of a table that a statement can use, or "".
func (s *session) rowOf(st *statement, table *schema.Table) string {
	settings, scanned := &s.parsedUnder(st).Settings, new(rewrite.Statement)
	if !st.whole || scanned.Scan(st.sql, settings) != "" {
		return ""
	}
	bound := scanned
	if st.prepared != nil {
		var params wire.Params
		if settings.Repertoire != s.settings.Repertoire || params.Decode(&st.execute, st.prepared.types) != nil {
			return ""
		}
		bound = &rewrite.Statement{}
		bound.Fill(scanned, params.Values)
	}
	return s.server.shapes.Template(scanned.Shape).Row(table, bound.Values, settings)
}
