package relay

import (
	"encoding/binary"
	"slices"

	"github.com/go-mysql-org/go-mysql/mysql"
)

const (
	mariaDBProgress      = 1 << 0
	mariaDBBulk          = 1 << 2
	mariaDBExtendedTypes = 1 << 3
	mariaDBCacheMetadata = 1 << 4

	comBulkExecute = 0xfa
	progressReport = 0xffff
	lastPrepared   = 1<<32 - 1 // MariaDB's statement id -1
)

// reply is what a test needs of a response to go on. The transcript has all of it.
type reply struct {
	failure []byte // the error packet
	status  uint16
	rows    [][]byte
}

func (c *client) queryCommand(sql string) []byte {
	if c.has(mysql.CLIENT_QUERY_ATTRIBUTES) { // one attribute, as tracing drivers send
		return command(mysql.COM_QUERY, []byte{1, 1, 0, 1, mysql.MYSQL_TYPE_STRING, 0}, textField("trace"), textField("a1"), []byte(sql))
	}
	return command(mysql.COM_QUERY, []byte(sql))
}

// try runs a statement that may fail.
func (c *client) try(sql string) reply {
	c.t.Helper()
	c.note("%.100s", sql)
	c.send(c.queryCommand(sql))
	return c.results(false)
}

// run runs statements that must succeed, and returns the reply to the last.
func (c *client) run(statements ...string) (r reply) {
	c.t.Helper()
	for _, sql := range statements {
		r = c.try(sql)
		c.expect(r.failure, 0)
	}
	return r
}

// expect checks an error code, or with 0 that there is no error. It keeps a script from
// passing because it fails in the same way on both paths.
func (c *client) expect(payload []byte, code uint16) {
	c.t.Helper()
	if errorCode(payload) != code {
		c.t.Fatalf("want error code %d, got %q (through hotrow: %v)", code, payload, c.proxied)
	}
}

// value returns the last cell of a query's first row, and leaves no trace in the transcript.
func (c *client) value(sql string) string {
	c.t.Helper()
	var row, cell []byte
	c.unrecorded(func() { row = c.run(sql).rows[0] })
	for len(row) > 0 {
		text, _, size, err := mysql.LengthEncodedString(row)
		check(c.t, err)
		cell, row = text, row[size:]
	}
	return string(cell)
}

// simple runs a command that must succeed with one packet.
func (c *client) simple(kind byte, fields ...[]byte) {
	c.t.Helper()
	c.send(command(kind, fields...))
	c.expect(c.read(), 0)
}

// results reads the response to a query or an execution.
func (c *client) results(cursor bool) (r reply) {
	c.t.Helper()
	for {
		first := c.read()
		switch {
		case errorCode(first) == progressReport:
			c.transcript = c.transcript[:len(c.transcript)-1]
			continue
		case first[0] == mysql.ERR_HEADER:
			r.failure = first
		case first[0] == mysql.OK_HEADER:
			r.status = c.status(first)
		default:
			c.resultSet(&r, first, cursor)
		}
		if r.failure != nil || r.status&mysql.SERVER_MORE_RESULTS_EXISTS == 0 {
			return r
		}
	}
}

func (c *client) resultSet(r *reply, first []byte, cursor bool) {
	c.t.Helper()
	r.status = 0
	columns, _, size := mysql.LengthEncodedInt(first)
	if metadata := first[size:]; len(metadata) == 0 || metadata[0] == 1 {
		for range columns {
			c.read()
		}
	}
	if !c.has(mysql.CLIENT_DEPRECATE_EOF) {
		if r.status = c.status(c.read()); cursor && r.status&mysql.SERVER_STATUS_CURSOR_EXISTS != 0 {
			return
		}
	}
	outParams := r.status&mysql.SERVER_PS_OUT_PARAMS != 0
	if c.rows(r); outParams { // MySQL leaves this flag off their last EOF
		r.status |= mysql.SERVER_MORE_RESULTS_EXISTS
	}
}

func (c *client) rows(r *reply) {
	c.t.Helper()
	for {
		switch row := c.read(); {
		case row[0] == mysql.ERR_HEADER:
			r.failure = row
			return
		case row[0] == mysql.EOF_HEADER && len(row) < mysql.MaxPayloadLen:
			r.status = c.status(row)
			return
		default:
			r.rows = append(r.rows, row)
		}
	}
}

func (c *client) status(packet []byte) uint16 {
	if packet[0] == mysql.EOF_HEADER && !c.has(mysql.CLIENT_DEPRECATE_EOF) {
		return binary.LittleEndian.Uint16(packet[3:])
	}
	_, _, rowsSize := mysql.LengthEncodedInt(packet[1:])
	_, _, idSize := mysql.LengthEncodedInt(packet[1+rowsSize:])
	return binary.LittleEndian.Uint16(packet[1+rowsSize+idSize:])
}

func (c *client) prepare(sql string) uint32 {
	c.t.Helper()
	c.note("prepare %.100s", sql)
	c.send(command(mysql.COM_STMT_PREPARE, []byte(sql)))
	return c.prepared()
}

// prepared reads the response to COM_STMT_PREPARE. The id stays out of the transcript: servers
// number statements as they please.
func (c *client) prepared() uint32 {
	c.t.Helper()
	ok, err := c.receive()
	check(c.t, err)
	c.expect(ok, 0)
	c.note("#%d: prepared %q", c.seq-1, ok[5:])
	for _, count := range []uint16{binary.LittleEndian.Uint16(ok[7:]), binary.LittleEndian.Uint16(ok[5:])} {
		if metadata := ok[12:]; len(metadata) == 0 || metadata[0] == 1 {
			for range count {
				c.read()
			}
		}
		if count > 0 && !c.has(mysql.CLIENT_DEPRECATE_EOF) {
			c.read()
		}
	}
	return binary.LittleEndian.Uint32(ok[1:])
}

// param is a parameter's type and its encoded value.
type param struct {
	kind byte
	data []byte
}

func integer(n uint32) param { return param{mysql.MYSQL_TYPE_LONG, uint32Field(n)} }
func text(s string) param    { return param{mysql.MYSQL_TYPE_STRING, textField(s)} }

// execution is a COM_STMT_EXECUTE of up to eight parameters.
type execution struct {
	id        uint32
	params    []param
	omitTypes bool
	cursor    bool
}

func (c *client) executeCommand(e execution) []byte {
	payload := command(mysql.COM_STMT_EXECUTE, uint32Field(e.id), []byte{0}, uint32Field(1))
	if e.cursor {
		payload[5] = mysql.CURSOR_TYPE_READ_ONLY
	}
	if len(e.params) == 0 {
		return payload
	}
	named := c.has(mysql.CLIENT_QUERY_ATTRIBUTES)
	if named {
		payload = append(payload, byte(len(e.params)))
	}
	types, values := []byte{1}, []byte{}
	for _, p := range e.params {
		if types, values = append(types, p.kind, 0), append(values, p.data...); named {
			types = append(types, 0)
		}
	}
	if e.omitTypes {
		types = []byte{0}
	}
	return slices.Concat(payload, []byte{0}, types, values)
}

// execute runs a prepared statement that must succeed.
func (c *client) execute(e execution) reply {
	c.t.Helper()
	c.note("execute")
	c.send(c.executeCommand(e))
	r := c.results(e.cursor)
	c.expect(r.failure, 0)
	return r
}

func (c *client) fetch(id, count uint32) (r reply) {
	c.t.Helper()
	c.send(command(mysql.COM_STMT_FETCH, uint32Field(id), uint32Field(count)))
	c.rows(&r)
	c.expect(r.failure, 0)
	return r
}
