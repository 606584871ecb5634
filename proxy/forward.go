package proxy

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/internal/client/session"
	"github.com/hotrow/hotrow/internal/net/wire"
	"github.com/hotrow/hotrow/internal/sql/sqltext"
)

// forward sends the client's statement as it is. The response is relayed while the caller goes on.
// Until then the caller must leave the connection alone, or call await.
func (c *connection) forward(st *statement) error {
	if st.Rewritten != nil {
		if err := c.restoreForCode(st); err != nil {
			return err
		}
		return c.forwardRewritten(st)
	}
	if st.Deferred {
		return c.forwardUnseen(st, wire.AppendPacket(nil, 0, st.payload()))
	}
	if done, err := c.restoreDiagnostics(st); done || err != nil {
		return err
	}
	if err := c.foresee(st); err != nil {
		return err
	}
	head, replaces := st.headWithTypes()
	x := c.expect(st.packet.Head[0])
	x.statement, x.pretend = st, c.Transaction.Unsent
	x.response.NoteRequest(st.packet.Head)
	c.dispatch()
	if head != nil {
		return c.up.PassWithHead(replaces, head)
	}
	return c.up.Pass()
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

// payload is the command of a whole statement, with the types that the server needs.
func (st *statement) payload() []byte {
	head, replaces := st.headWithTypes()
	return slices.Concat(head, st.packet.Head[replaces:])
}

// Command is part of session.Conn.
func (c *connection) Command() session.Command {
	st := c.inHand
	if st.prepared == nil {
		return session.Command{Payload: bytes.Clone(st.packet.Head)}
	}
	var head []byte
	replaces := 0
	if st.prepared.params > 0 && st.execute.Types == nil {
		head, replaces = st.execute.HeadWithTypes(st.packet.Head, st.prepared.types)
	}
	return session.Command{Payload: slices.Concat(head, st.packet.Head[replaces:]), SQL: string(st.SQL), Types: string(st.prepared.types)}
}

// forwardUnseen runs a command in a statement's name, and only then answers with the reply.
func (c *connection) forwardUnseen(st *statement, packet []byte) error {
	transcript, err := c.ask(packet)
	if err != nil {
		return err
	}
	c.noteReply(st, &transcript.Response)
	c.diagnostics.owed, c.diagnostics.disturbed, c.Transaction.Touched = false, st.Deferred, true
	return c.respond(st, transcript.ErrorCode, transcript.Raw)
}

// foresee notes what a statement that is about to be forwarded may change. It comes after every hidden query.
func (c *connection) foresee(st *statement) (err error) {
	c.noteStoredCode(st)
	unbounded := st.Several || st.Verb == sqltext.Opaque // whatever follows a semicolon could be anything
	if unbounded || st.Verb == sqltext.Define {
		st.defines, st.changesAccounts = st.Has(sqltext.Defines), st.Has(sqltext.ChangesAccounts)
	}
	switch {
	case unbounded, st.Verb == sqltext.Configure:
		err = c.foreseeSettings(st)
	case !st.Verb.KeepsSettings():
		c.forgetSettings()
	case st.Verb == sqltext.Begin && c.Capabilities.Has(mysql.CLIENT_SESSION_TRACK) && st.rules.optsIn && !c.Transaction.IsOpen():
		err = c.ReadSettings() // inside the transaction, the question would show in its tracked state
	}
	return cmp.Or(err, c.unreportedAbort(st))
}

// unreportedAbort is nil for a ROLLBACK, whose client need not know.
func (c *connection) unreportedAbort(st *statement) error {
	if c.Transaction.Abort != nil && st.IsPlain(sqltext.Rollback) {
		c.Transaction.Abort = nil
	}
	return c.Transaction.Abort
}

// forwarded runs on the response goroutine when the server has answered the client's statement.
func (c *connection) forwarded(st *statement, response *wire.Response) {
	if st.defines {
		c.server.rules.Load().invalidate()
		c.server.graph.Forget()
		c.server.proofs.forget()
	}
	if st.changesAccounts {
		c.server.accountChanges.Add(1)
	}
	st.noteRefusedValues(response.ErrorCode)
	c.noteReply(st, response)
	c.noteUnreported(response)
	if st.Verb == sqltext.KillQuery && response.ErrorCode == 0 {
		c.server.interrupt(st.ConnectionID)
	}
	if c.Transaction.NoteReply(&st.Statement, response) {
		c.transactionEnded()
	}
	c.ended(st, response.ErrorCode)
}
