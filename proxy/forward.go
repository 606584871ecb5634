package proxy

import (
	"bytes"
	"slices"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/internal/sqltext"
	"github.com/hotrow/hotrow/internal/wire"
)

// effects are what a forwarded statement does to the session, read off its text while that is at hand.
type effects struct {
	altersTables bool
	mayDefine    bool // a view, a trigger or a routine
	plainBegin   bool
	touches      bool // it becomes part of a transaction
}

// forward sends the client's statement as it is. The response is relayed while the caller goes on.
// Until then the caller must leave the session alone, or call await.
func (s *session) forward(st *statement) error {
	if done, err := s.bucketsBeforeForward(st); done || err != nil {
		return err
	}
	if st.replayed {
		transcript, err := s.try(st)
		if err != nil {
			return err
		}
		return s.deliver(st, transcript)
	}
	if done, err := s.restoreDiagnostics(st); done || err != nil {
		return err
	}
	if err := s.foresee(st); err != nil {
		return err
	}
	head, replaces := st.headWithTypes()
	x := s.expect(st.packet.Head[0])
	x.statement = st
	x.response.NoteRequest(st.packet.Head)
	s.dispatch()
	if head != nil {
		return s.up.PassWithHead(replaces, head)
	}
	return s.up.Pass()
}

// headWithTypes returns a new start for an execution that relies on types which the server never got.
func (st *statement) headWithTypes() (head []byte, replaces int) {
	known := st.prepared
	if known == nil || !known.typesUnsent || st.packet.Head[0] != mysql.COM_STMT_EXECUTE {
		return nil, 0
	}
	known.typesUnsent = false
	if st.execute.Types != nil || st.packet.Size+len(known.types) >= mysql.MaxPayloadLen {
		return nil, 0
	}
	return st.execute.HeadWithTypes(st.packet.Head, known.types)
}

// try runs a whole statement and keeps the reply from the client. The caller may deliver
// that, or try or forward the statement again.
func (s *session) try(st *statement) (*wire.Transcript, error) {
	payload := st.packet.Head
	if head, replaces := st.headWithTypes(); head != nil {
		payload = slices.Concat(head, payload[replaces:])
	}
	return s.ask(payload[0], wire.AppendPacket(nil, 0, payload))
}

// deliver gives the client the reply to the last command, which was tried in its statement's name.
func (s *session) deliver(st *statement, transcript *wire.Transcript) error {
	s.diagnostics.noteReply(&transcript.Response)
	s.diagnostics.owed, s.diagnostics.disturbed, s.transaction.touched = false, st.replayed, true
	return s.respond(st, transcript.ErrorCode, transcript.Raw)
}

// foresee notes what a statement that is about to be forwarded may change.
func (s *session) foresee(st *statement) error {
	st.effects = effects{touches: true}
	s.proofs.doubtful = s.proofs.doubtful || st.update == nil
	switch st.Verb {
	case sqltext.Select:
		st.effects.touches = s.autocommits() || !s.transaction.fresh() || !readsVariablesOnly(st.sql)
	case sqltext.SetAutocommit:
		st.effects.touches = false
	case sqltext.Begin:
		if err := s.readSettingsAhead(st); err != nil {
			return err
		}
		st.effects.plainBegin = isPlain(st, "BEGIN", "START", "TRANSACTION", "WORK")
	case sqltext.Define:
		st.effects.altersTables = !sqltext.Mentions(st.sql, "TEMPORARY")
	case sqltext.Configure, sqltext.Opaque:
		st.effects.mayDefine = st.Verb == sqltext.Opaque && mentionsDDL(st)
		if err := s.foreseeSettings(st); err != nil {
			return err
		}
	}
	// Whatever follows a semicolon could be any of the above.
	if s.multiStatements && st.prepared == nil && st.Verb != sqltext.Opaque && mayHoldSeveral(st) {
		st.effects = effects{touches: true, mayDefine: mentionsDDL(st)}
		return s.foreseeSettings(st)
	}
	if !st.Verb.KeepsSettings() {
		s.forgetSettings()
	}
	return nil
}

func mentionsDDL(st *statement) bool {
	return sqltext.HasWord(st.sql, "CREATE") || sqltext.HasWord(st.sql, "ALTER") || sqltext.HasWord(st.sql, "RENAME")
}

// readSettingsAhead asks before a transaction opens, since inside one the question would show in its tracked state.
func (s *session) readSettingsAhead(st *statement) error {
	if !s.caps.Has(mysql.CLIENT_SESSION_TRACK) || !st.rules.optsIn || s.inTransaction() || readsLastStatement(st) {
		return nil
	}
	return s.readSettings()
}

// mayHoldSeveral needs no knowledge of quoting: it looks for a semicolon with a letter after it.
func mayHoldSeveral(st *statement) bool {
	_, rest, _ := bytes.Cut(st.sql, []byte(";"))
	l := sqltext.NewLexer(rest, sqltext.Syntax{})
	return !st.whole || l.Next().Kind != sqltext.End || bytes.IndexByte(rest, ';') >= 0
}

// forwarded runs on the response goroutine when the server has answered the client's statement.
func (s *session) forwarded(st *statement, response *wire.Response) {
	if st.effects.altersTables {
		s.server.rules.Load().invalidate()
	}
	if st.effects.altersTables || st.effects.mayDefine {
		s.server.graph.Forget()
	}
	s.diagnostics.noteReply(response)
	if st.Verb == sqltext.KillQuery && response.ErrorCode == 0 {
		s.server.interrupt(st.ConnectionID)
	}
	s.followTransaction(st, response)
	s.ended(st, response.ErrorCode)
}

// isPlain reports whether a statement consists of the given words and nothing else.
func isPlain(st *statement, words ...string) bool {
	l := sqltext.NewLexer(st.sql, sqltext.Syntax{})
	token := l.Next()
	for token.IsAny(words...) {
		token = l.Next()
	}
	return st.whole && (token.Kind == sqltext.End || token.Is(";") && len(bytes.TrimSpace(st.sql[l.Offset():])) == 0)
}

// readsVariablesOnly recognises the SELECT @@x, @@y that drivers send on their own.
func readsVariablesOnly(sql []byte) bool {
	l := sqltext.NewLexer(sql, sqltext.Syntax{})
	for token := l.Next(); token.Kind != sqltext.End; token = l.Next() {
		if token.IsAny("FROM", "TABLE", "(") || token.Kind == sqltext.Executable || token.Kind == sqltext.Broken {
			return false
		}
	}
	return true
}
