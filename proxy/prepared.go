package proxy

import (
	"bytes"
	"cmp"
	"math"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/internal/net/wire"
	"github.com/hotrow/hotrow/internal/sql/sqltext"
	"github.com/hotrow/hotrow/rewrite"
)

// Statements beyond these limits, which hold for each connection, run as if their text were unknown.
const (
	maxPrepared      = 16384
	maxPreparedBytes = 4 << 20
)

// lastPrepared is how MariaDB's clients name a statement before they have its id.
const lastPrepared = math.MaxUint32

// preparedStatements are those that the client has open.
type preparedStatements struct {
	byID  map[uint32]*prepared
	bytes int
	last  uint32 // 0 if the last PREPARE failed, or the server is not MariaDB
}

// prepared is one of the client's prepared statements.
type prepared struct {
	id              uint32
	sql             []byte
	whole           bool
	params, columns int
	sqltext.Summary
	syntax sqltext.Syntax
	facts  sqltext.Facts
	epoch  *epoch // under which the server parsed it

	types       []byte // of the parameters, as the client last bound them
	typesUnsent bool   // they came with an execution that the server never saw
	longData    bool
	// A deferred execution needs the statement even after the client has closed it.
	deferred, closed bool

	scanned  rewrite.Statement
	template *rewrite.Template // nil until it has been scanned
	standIn  *standIn
}

func (c *connection) prepare(p wire.Packet) error {
	sql := bytes.Clone(p.Head[1:])
	known := &prepared{sql: sql, whole: p.Whole(), Summary: sqltext.Classify(sql), syntax: c.syntax(), epoch: c.epoch}
	known.facts = sqltext.ReadFacts(sql, known.syntax)
	if known.Verb == sqltext.Update || known.Verb == sqltext.Insert || known.Verb == sqltext.Select {
		c.epoch.used = true
	}
	return c.relay(mysql.COM_STMT_PREPARE, func(response *wire.Response) {
		if c.MariaDB {
			c.prepared.last = response.StatementID
		}
		c.diagnostics.unprepared = nil
		if response.ErrorCode == 0 {
			known.id, known.params, known.columns = response.StatementID, response.Params, response.Columns
			c.prepared.add(known)
		} else {
			c.diagnostics.owed, c.diagnostics.disturbed, c.diagnostics.changed = false, false, -1
			c.diagnostics.unprepared = known
		}
	})
}

func (all *preparedStatements) add(known *prepared) {
	if len(all.byID) >= maxPrepared || all.bytes+len(known.sql) > maxPreparedBytes {
		return
	}
	if all.byID == nil {
		all.byID = map[uint32]*prepared{}
	}
	all.byID[known.id] = known
	all.bytes += len(known.sql)
}

// find returns the statement that a command names, or nil. Since hotrow prepares statements of
// its own in between, it writes the real id in place of lastPrepared.
func (all *preparedStatements) find(p wire.Packet) *prepared {
	id, err := wire.StatementID(p.Head)
	if err != nil {
		return nil
	}
	if id == lastPrepared && all.last != 0 {
		id = all.last
		wire.SetStatementID(p.Head, id)
	}
	return all.byID[id]
}

func (c *connection) execute(p wire.Packet) error {
	known := c.prepared.find(p)
	if known != nil && known.deferred {
		if err := c.beforeCommand(p.Head[0]); err != nil { // first, since that execution needs its own types
			return err
		}
	}
	st := c.newStatement(p)
	st.Prepared = true
	if known == nil {
		return c.runStatement(st)
	}
	st.prepared, st.SQL, st.WholeText, st.Summary, st.Columns = known, known.sql, known.whole, known.Summary, known.columns
	st.Syntax, st.Facts, st.FactsRead = known.syntax, known.facts, true
	st.ParsedUnder, st.Guessed = cmp.Or(known.epoch.settings, &c.Settings), known.epoch.settings == nil && known.epoch != c.epoch
	if p.Head[0] == wire.ComBulkExecute {
		known.bulk(p)
		return c.runStatement(st)
	}
	execute, err := wire.ParseExecute(p.Head, known.params, c.Capabilities)
	switch {
	case err != nil:
		known.types, known.typesUnsent = nil, false
	case execute.Types != nil:
		known.types, known.typesUnsent = append(known.types[:0], execute.Types...), true
	}
	st.execute, st.Cursor = execute, execute.Cursor
	st.Whole = known.whole && err == nil && p.Whole() && !known.longData && (known.params == 0 || known.types != nil)
	known.longData = false
	return c.runStatement(st)
}

// noteRefusedValues follows an execution. MySQL stops at a value that it cannot read, and then lacks the types of those behind it.
func (st *statement) noteRefusedValues(errorCode uint16) {
	const impossibleConversion = 3988
	switch {
	case st.prepared == nil, errorCode != impossibleConversion && errorCode != mysql.ER_WRONG_ARGUMENTS:
	case st.execute.Types != nil: // only the server can answer until the client sends them again
		st.prepared.types = nil
	default: // they may have come with this execution by hotrow's doing
		st.prepared.typesUnsent = st.prepared.types != nil
	}
}

// dropLongData is for an execution that the server will not see. It would add the next one's data to this one's.
func (c *connection) dropLongData(st *statement) error {
	id, err := wire.StatementID(st.packet.Head)
	if err == nil && st.packet.Head[0] == mysql.COM_STMT_EXECUTE && !st.Whole {
		_, err = c.ask(wire.AppendReset(nil, id))
		return err
	}
	return nil
}

// bulk notes an execution of many rows, which may bind types in a form of its own.
func (known *prepared) bulk(p wire.Packet) {
	const flagsAt, sendsTypes = 5, 0x80
	if len(p.Head) > flagsAt && p.Head[flagsAt]&sendsTypes != 0 {
		known.types, known.typesUnsent = nil, false
	}
}

func (c *connection) closePrepared(p wire.Packet) error {
	known := c.prepared.find(p)
	if known == nil {
		return c.up.Pass()
	}
	delete(c.prepared.byID, known.id)
	c.prepared.bytes -= len(known.sql)
	if err := c.closeStandIn(known); err != nil {
		return err
	}
	known.closed = true
	if known.deferred {
		_, err := c.up.Drop()
		return err
	}
	return c.up.Pass()
}
