package relay

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"
)

const preparedUpdate = "UPDATE counters SET mine = mine + ? WHERE id = ?"

var routines = []string{
	"CREATE PROCEDURE two_results(OUT x INT) BEGIN SELECT 1; SELECT 2, 3; SET x = 4; END",
	`CREATE PROCEDURE uses_cursor() BEGIN
		DECLARE x INT; DECLARE ids CURSOR FOR SELECT id FROM counters;
		OPEN ids; FETCH ids INTO x; SELECT x; CLOSE ids; SELECT x + 1; END`,
	`CREATE FUNCTION first_id() RETURNS INT DETERMINISTIC READS SQL DATA BEGIN
		DECLARE x INT; DECLARE ids CURSOR FOR SELECT id FROM counters;
		OPEN ids; FETCH ids INTO x; RETURN x; END`,
}

// Each of these flags changes how responses are framed.
var framings = map[string]login{
	"plain":             {},
	"no EOF":            {caps: mysql.CLIENT_DEPRECATE_EOF},
	"attributes":        {caps: mysql.CLIENT_QUERY_ATTRIBUTES},
	"state tracking":    {caps: mysql.CLIENT_SESSION_TRACK},
	"optional metadata": {caps: mysql.CLIENT_OPTIONAL_RESULTSET_METADATA, extended: mariaDBCacheMetadata},
	"all": {
		caps: mysql.CLIENT_DEPRECATE_EOF | mysql.CLIENT_QUERY_ATTRIBUTES | mysql.CLIENT_SESSION_TRACK |
			mysql.CLIENT_OPTIONAL_RESULTSET_METADATA,
		extended: mariaDBCacheMetadata | mariaDBExtendedTypes | mariaDBProgress | mariaDBBulk,
	},
}

// compareFramings is compare under each set of flags.
func (s *site) compareFramings(t *testing.T, name string, script func(*client)) {
	t.Helper()
	for framing, flags := range framings {
		l := s.app
		l.caps, l.extended = flags.caps|mysql.CLIENT_MULTI_STATEMENTS|mysql.CLIENT_LOCAL_FILES, flags.extended
		s.compare(t, framing+"/"+name, l, script)
	}
}

func TestEveryFraming(t *testing.T) {
	s := newSite(t, routines...)
	for name, script := range map[string]func(*client){
		"results": results, "several results": severalResults, "bound once": boundOnce, "long data": longData,
		"cursors": cursors, "pipelining": pipelining, "local file": localFile,
	} {
		s.compareFramings(t, name, func(c *client) {
			c.merged(func() { c.run(hotUpdate) })
			script(c)
			c.merged(func() { c.run(hotUpdate) }) // a proxy that has lost its place in the protocol cannot
		})
	}
}

func results(c *client) {
	c.run("SELECT NULL, '', 1.5, x'fe', POINT(1, 2), JSON_OBJECT()", "SELECT ''", "SELECT NULL", "SELECT 1 FROM notes")
	c.run("SELECT "+strings.Repeat("1, ", 300)+"1", "SET time_zone = '+02:00'", "USE "+c.value("SELECT DATABASE()"))
	c.expect(c.try("SELECT (SELECT 1 FROM counters b WHERE b.id <= a.id) FROM counters a").failure, mysql.ER_SUBQUERY_NO_1_ROW)
	c.expect(c.try("").failure, mysql.ER_EMPTY_QUERY)
	c.expect(c.try("SELECT 1..5, ..5").failure, mysql.ER_PARSE_ERROR)
	if c.has(mysql.CLIENT_OPTIONAL_RESULTSET_METADATA) {
		c.run("SET resultset_metadata = NONE", "SELECT 1, 2")
	}
	id := c.prepare("SELECT id, ? FROM counters")
	for range 3 { // MariaDB leaves out the metadata that the client has seen
		c.execute(execution{id: id, params: []param{integer(1)}})
	}
}

func severalResults(c *client) {
	c.run("SELECT 1; " + hotUpdate + "; SELECT ROW_COUNT()")
	c.expect(c.try(hotUpdate+"; SELECT absent; "+hotUpdate).failure, mysql.ER_BAD_FIELD_ERROR)
	c.run("CALL two_results(@x)", "CALL uses_cursor()")
	c.execute(execution{id: c.prepare("CALL two_results(?)"), params: []param{integer(0)}})
	c.execute(execution{id: c.prepare("CALL uses_cursor()")})
	const usesFunction = "SELECT id FROM counters WHERE id = first_id()"
	c.run(usesFunction)
	c.execute(execution{id: c.prepare(usesFunction)})
}

// The server never sees the execution that binds the types, and later needs them.
func boundOnce(c *client) {
	var id uint32
	c.merged(func() {
		id = c.prepare(preparedUpdate)
		c.execute(execution{id: id, params: []param{integer(1), integer(1)}})
	})
	c.merged(func() { c.execute(execution{id: id, params: []param{integer(2), integer(1)}, omitTypes: true}) })
	c.rolledBack(func() { c.execute(execution{id: id, params: []param{integer(3), integer(1)}, omitTypes: true}) })
	c.merged(func() { c.execute(execution{id: id, params: []param{integer(4), text("1")}}) })
	c.rolledBack(func() { c.execute(execution{id: id, params: []param{integer(5), text("1")}, omitTypes: true}) })
	c.send(command(mysql.COM_STMT_CLOSE, uint32Field(id)), c.executeCommand(execution{id: id, params: []param{integer(6), integer(1)}}))
	c.expectGone()
}

// rolledBack writes down what a step adds to the counter, in a transaction that hotrow forwards.
func (c *client) rolledBack(step func()) {
	c.run("BEGIN", "UPDATE counters SET mine = 0 WHERE id = 1")
	step()
	c.run("SELECT mine FROM counters WHERE id = 1", "ROLLBACK")
}

func longData(c *client) {
	id := c.prepare("UPDATE counters SET mine = mine + ?, label = ? WHERE id = ?")
	piece := func(s string) []byte {
		return command(mysql.COM_STMT_SEND_LONG_DATA, uint32Field(id), uint16Field(1), []byte(s))
	}
	inline := execution{id: id, params: []param{integer(1), text("inline"), integer(1)}}
	c.merged(func() { c.execute(inline) })
	c.send(piece("sent "), piece("apart"))
	c.execute(execution{id: id, params: []param{integer(1), {kind: mysql.MYSQL_TYPE_STRING}, integer(1)}})
	c.run("SELECT label FROM counters WHERE id = 1")
	c.send(piece("dropped"))
	c.simple(mysql.COM_STMT_RESET, uint32Field(id))
	c.merged(func() { c.execute(inline) })
	c.run("SELECT label FROM counters WHERE id = 1")
}

func cursors(c *client) {
	id := c.prepare("SELECT id FROM counters ORDER BY id")
	if r := c.execute(execution{id: id, cursor: true}); len(r.rows) != 0 || len(c.fetch(id, 1).rows) != 1 {
		c.t.Fatal("no cursor was opened")
	}
	c.merged(func() { c.run(hotUpdate) })
	c.fetch(id, 10)
	c.execute(execution{id: c.prepare(preparedUpdate), params: []param{integer(1), integer(1)}, cursor: true})
}

func pipelining(c *client) {
	c.merged(func() {
		c.send(c.queryCommand("SELECT SLEEP(0.001)"), c.queryCommand(hotUpdate), c.queryCommand("SELECT ROW_COUNT()"), command(mysql.COM_PING))
		for range 4 {
			c.results(false)
		}
	})
	// The update must wait for the BEGIN before it, although nothing has been answered yet.
	before := c.value("SELECT mine FROM counters WHERE id = 1")
	c.send(c.queryCommand("BEGIN"), c.queryCommand(hotUpdate), c.queryCommand("ROLLBACK"))
	for range 3 {
		c.results(false)
	}
	c.note("rolled back: %v", c.value("SELECT mine FROM counters WHERE id = 1") == before)
}

func localFile(c *client) {
	const load = "LOAD DATA LOCAL INFILE 'notes.txt' INTO TABLE notes CHARACTER SET binary"
	// The file looks like a command, and has enough packets to wrap the sequence number.
	line := append(c.queryCommand(hotUpdate), '\n')
	for _, packets := range []int{300, 0} {
		c.send(c.queryCommand(load + "; SELECT COUNT(*), SUM(CRC32(body)) FROM notes"))
		c.expect(c.read(), 0)
		for range packets {
			c.write(c.frame(line))
		}
		c.write(c.frame(nil))
		c.expect(c.results(false).failure, 0)
	}
}

// MySQL rejects both commands, and hotrow must leave that to it.
func TestMariaDBStatementCommands(t *testing.T) {
	s := newSite(t)
	l := s.app
	l.extended = mariaDBBulk | mariaDBCacheMetadata
	s.compare(t, "statement id -1", l, func(c *client) {
		prepareAndExecute := func(sql string) {
			c.send(command(mysql.COM_STMT_PREPARE, []byte(sql)), c.executeCommand(execution{id: lastPrepared, params: []param{integer(1), integer(1)}}))
		}
		step := func() {
			prepareAndExecute(preparedUpdate)
			c.prepared()
			if failure := c.results(false).failure; (failure == nil) != s.mariaDB {
				c.t.Fatalf("got %q", failure)
			}
		}
		if step(); s.mariaDB {
			c.merged(step)
		}
		prepareAndExecute("UPDATE absent SET n = n + ? WHERE id = ?")
		c.expect(c.read(), mysql.ER_NO_SUCH_TABLE)
		c.expect(c.read(), mysql.ER_UNKNOWN_STMT_HANDLER) // not the statement before
	})
	s.compare(t, "bulk execute", l, func(c *client) {
		const sendsTypes = 128
		id := c.prepare(preparedUpdate)
		c.merged(func() { c.execute(execution{id: id, params: []param{text("1"), text("1")}}) })
		row := slices.Concat([]byte{0}, uint32Field(2), []byte{0}, uint32Field(1))
		c.run("UPDATE counters SET mine = 0 WHERE id = 1")
		c.send(command(comBulkExecute, uint32Field(id), uint16Field(sendsTypes), []byte{mysql.MYSQL_TYPE_LONG, 0, mysql.MYSQL_TYPE_LONG, 0}, row, row))
		if c.results(false); s.mariaDB { // the bulk command has bound other types
			c.execute(execution{id: id, params: []param{integer(3), integer(1)}, omitTypes: true})
		}
		c.run("SELECT mine FROM counters WHERE id = 1")
	})
}

func TestLargePayloads(t *testing.T) {
	s := newSite(t)
	for _, size := range []int{mysql.MaxPayloadLen - 1, mysql.MaxPayloadLen, 1<<24 + 9} {
		s.compare(t, fmt.Sprint(size), s.app, func(c *client) {
			const before, after = "SELECT CRC32('", "')"
			c.run(before + strings.Repeat("a", size-1-len(before)-len(after)) + after)

			cell := size - 4
			if cell >= 1<<24 { // its length then takes 9 bytes, and starts as an EOF packet does
				cell = size - 9
			}
			if row := c.run(fmt.Sprintf("SELECT REPEAT(x'61', %d)", cell)).rows[0]; len(row) != size {
				c.t.Fatalf("the row has %d bytes", len(row))
			}
			c.merged(func() { c.run(hotUpdate) })
		})
	}
	s.compare(t, "parameter", s.app, func(c *client) {
		c.execute(execution{id: c.prepare("SELECT CRC32(?)"), params: []param{text(strings.Repeat("ab", 1<<23))}})
		c.merged(func() { c.run(hotUpdate) })
	})
}
