package wire

import "github.com/go-mysql-org/go-mysql/mysql"

// ComBulkExecute is MariaDB's COM_STMT_BULK_EXECUTE.
const ComBulkExecute = 0xfa

// ResponseHead is how much of each packet a Response needs to see.
const ResponseHead = 32

const progressReport = 0xffff // MariaDB sends these as errors, before the real response

// Part is what one packet means to the relay.
type Part uint8

// The parts of a response.
const (
	Framing     Part = iota // anything else
	Row                     // a row of a result
	ColumnCount             // the start of a result
	Definition              // of a column or a parameter
	Ending                  // an OK or EOF, which has the status flags
	FileRequest             // the client now sends a file, ending with an empty packet
)

type phase uint8

const (
	phaseDone phase = iota
	phaseStatus
	phaseText
	phaseAuth
	phasePrepared
	phaseResult
	phaseDefinitions
	phaseColumnsEOF
	phaseRows
	phaseEndless
)

// Response follows the server's packets for one command, to find where they end
// and what they say of the connection.
type Response struct {
	ErrorCode    uint16 // 0 on success
	HasStatus    bool
	Status       uint16
	Warnings     bool
	MultiResult  bool
	AffectedRows uint64
	HasRows      bool   // the last result
	StatementID  uint32 // of a COM_STMT_PREPARE
	Params       int
	Columns      int // of that statement, or of the last result

	cursorAsked bool
	caps        Capabilities
	command     byte
	phase       phase
	afterwards  phase  // what follows phaseDefinitions
	remaining   uint64 // packets of that
	outParams   bool   // the current result holds a procedure's OUT parameters
	atOK        bool
}

// Expect returns the Response to a command. A login is answered like COM_CHANGE_USER.
func Expect(command byte, caps Capabilities) Response {
	r := Response{caps: caps, command: command, phase: phaseStatus}
	switch command {
	case mysql.COM_QUIT, mysql.COM_STMT_CLOSE, mysql.COM_STMT_SEND_LONG_DATA:
		r.phase = phaseDone
	case mysql.COM_QUERY, mysql.COM_STMT_EXECUTE, ComBulkExecute, mysql.COM_PROCESS_INFO:
		r.phase = phaseResult
	case mysql.COM_STMT_FETCH, mysql.COM_FIELD_LIST:
		r.phase = phaseRows
	case mysql.COM_STMT_PREPARE:
		r.phase = phasePrepared
	case mysql.COM_STATISTICS:
		r.phase = phaseText
	case mysql.COM_CHANGE_USER:
		r.phase = phaseAuth
	case mysql.COM_BINLOG_DUMP, mysql.COM_BINLOG_DUMP_GTID, mysql.COM_CLONE,
		mysql.COM_SUBSCRIBE_GROUP_REPLICATION_STREAM:
		r.phase = phaseEndless
	}
	return r
}

// NoteRequest takes the start of a client's own command, which may ask for a cursor.
func (r *Response) NoteRequest(payload []byte) {
	if r.command == mysql.COM_STMT_EXECUTE {
		execute, _ := ParseExecute(payload, 0, r.caps) // if it is malformed, an error follows
		r.cursorAsked = execute.Cursor
	}
}

// Done reports whether no more packets belong to the response.
func (r *Response) Done() bool { return r.phase == phaseDone }

// Endless reports whether the command leaves the request and response protocol for good.
func (r *Response) Endless() bool { return r.phase == phaseEndless }

// AtOK reports whether the last packet was an OK, even one in place of an EOF. Only those tell of changes of state.
func (r *Response) AtOK() bool { return r.atOK }

// Feed takes the next packet.
func (r *Response) Feed(p Packet) (Part, error) {
	r.atOK = false
	switch {
	case len(p.Head) > 0:
		c := cursor{rest: p.Head}
		part := r.read(&c, p.Size)
		return part, c.err()
	case r.phase == phaseText:
		r.phase = phaseDone
	case r.phase != phaseAuth:
		return Framing, ErrMalformed
	}
	return Framing, nil
}

func (r *Response) read(c *cursor, size int) Part {
	switch first := c.rest[0]; {
	case first == mysql.ERR_HEADER:
		if code := uint16(c.uint(3) >> 8); code != progressReport {
			r.ErrorCode, r.phase = code, phaseDone
		}
	// A row can start like an EOF, but only if its first cell fills the packet.
	case r.phase == phaseRows && (first != mysql.EOF_HEADER || size >= mysql.MaxPayloadLen):
		return Row
	case r.phase == phaseRows, r.phase == phaseResult && first == mysql.OK_HEADER:
		r.HasRows = r.HasRows && r.phase == phaseRows
		r.readStatus(c)
		r.endResult()
		return Ending
	case r.phase == phaseResult && first == mysql.LocalInFile_HEADER:
		return FileRequest
	case r.phase == phaseResult:
		r.readColumnCount(c)
		return ColumnCount
	case r.phase == phaseDefinitions:
		r.expectDefinitions(r.remaining-1, r.afterwards)
		if first != mysql.EOF_HEADER {
			return Definition
		}
	case r.phase == phaseColumnsEOF:
		r.readStatus(c)
		r.phase, r.outParams = phaseRows, r.Status&mysql.SERVER_PS_OUT_PARAMS != 0
		if r.openedCursor() {
			r.phase = phaseDone
		}
		return Ending
	case r.phase == phaseStatus, r.phase == phaseAuth && first == mysql.OK_HEADER:
		r.readStatus(c)
		r.phase = phaseDone
		return Ending
	case r.phase == phasePrepared:
		r.readPrepared(c)
	case r.phase == phaseText:
		r.phase = phaseDone
	}
	return Framing
}

// openedCursor reports whether the rows wait for COM_STMT_FETCH. The flag alone does not say so:
// servers leave it set on the results of a statement whose routine has used a cursor of its own.
func (r *Response) openedCursor() bool {
	const flags = mysql.SERVER_STATUS_CURSOR_EXISTS | mysql.SERVER_MORE_RESULTS_EXISTS
	return r.cursorAsked && r.Status&flags == mysql.SERVER_STATUS_CURSOR_EXISTS
}

// readStatus reads an OK or EOF packet.
func (r *Response) readStatus(c *cursor) {
	var warnings uint64
	if c.uint(1) == uint64(mysql.EOF_HEADER) && !r.caps.Has(mysql.CLIENT_DEPRECATE_EOF) {
		warnings, r.Status = c.uint(2), uint16(c.uint(2))
	} else {
		r.atOK, r.AffectedRows = true, c.lengthEncodedInt()
		c.lengthEncodedInt()
		r.Status, warnings = uint16(c.uint(2)), c.uint(2)
	}
	r.HasStatus = true
	r.Warnings = r.Warnings || warnings > 0
}

func (r *Response) endResult() {
	r.phase = phaseDone
	// An OK always follows a procedure's OUT parameters, although MySQL's EOF does not say so.
	if r.Status&mysql.SERVER_MORE_RESULTS_EXISTS != 0 || r.outParams {
		r.phase, r.MultiResult, r.outParams = phaseResult, true, false
	}
}

func (r *Response) expectDefinitions(packets uint64, afterwards phase) {
	r.remaining, r.afterwards = packets, afterwards
	r.phase = phaseDefinitions
	if packets == 0 {
		r.phase = afterwards
	}
}

// definitionsFollow is false only with optional or cached metadata, where a flag says so.
func (c *cursor) definitionsFollow() bool { return len(c.rest) == 0 || c.rest[0] != 0 }

func (r *Response) readColumnCount(c *cursor) {
	count, afterwards := c.lengthEncodedInt(), phaseColumnsEOF
	r.HasRows, r.Columns = true, int(count)
	if r.caps.Has(mysql.CLIENT_DEPRECATE_EOF) {
		afterwards = phaseRows
	}
	if !c.definitionsFollow() {
		count = 0
	}
	r.expectDefinitions(count, afterwards)
}

func (r *Response) readPrepared(c *cursor) {
	c.bytes(1)
	r.StatementID = uint32(c.uint(4))
	r.Columns, r.Params = int(c.uint(2)), int(c.uint(2))
	c.bytes(1)
	r.Warnings = c.uint(2) > 0
	packets := 0
	if c.definitionsFollow() {
		packets = r.Params + r.Columns
	}
	if !r.caps.Has(mysql.CLIENT_DEPRECATE_EOF) { // an EOF ends each list that is not empty
		packets += min(r.Params, 1) + min(r.Columns, 1)
	}
	r.expectDefinitions(uint64(packets), phaseDone)
}

// statusAt is where the flags are in an EOF, and in an OK that counts few rows.
const statusAt = 3

// MarkInTransaction sets the in-transaction flag if the next packet has flags. The command must change few rows, and start no transaction.
func (r *Response) MarkInTransaction(p Packet) {
	if len(p.Head) <= statusAt || p.Size == mysql.MaxPayloadLen {
		return
	}
	if p.Head[0] == mysql.EOF_HEADER || p.Head[0] == mysql.OK_HEADER && (r.phase == phaseStatus || r.phase == phaseResult) {
		p.Head[statusAt] |= byte(mysql.SERVER_STATUS_IN_TRANS)
	}
}
