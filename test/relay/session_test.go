package relay

import (
	"fmt"
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"
)

func TestSessionCommands(t *testing.T) {
	s := newSite(t)
	s.compare(t, "reset connection", s.app, func(c *client) {
		c.run("SET @kept = 1, autocommit = 0", "CREATE TEMPORARY TABLE counters (id INT PRIMARY KEY, mine INT)", hotUpdate)
		id := c.prepare(hotUpdate)
		c.simple(mysql.COM_RESET_CONNECTION)
		c.run("SELECT @kept, @@autocommit")
		c.merged(func() { c.run(hotUpdate) })
		c.send(c.executeCommand(execution{id: id}))
		c.expectGone()
	})
	s.compare(t, "set option", s.app, func(c *client) {
		const twice = hotUpdate + "; " + hotUpdate
		c.expect(c.try(twice).failure, mysql.ER_PARSE_ERROR)
		c.simple(mysql.COM_SET_OPTION, uint16Field(mysql.MYSQL_OPTION_MULTI_STATEMENTS_ON))
		c.merged(func() { c.run(hotUpdate + ";") })
		c.run(twice, hotUpdate+"; -- traced")
		c.simple(mysql.COM_SET_OPTION, uint16Field(mysql.MYSQL_OPTION_MULTI_STATEMENTS_OFF))
		c.run(hotUpdate + "; -- traced")
		c.expect(c.try(twice).failure, mysql.ER_PARSE_ERROR)
	})
	s.compare(t, "init db", s.app, func(c *client) {
		c.merged(func() { c.run(hotUpdate) })
		id := c.prepare(hotUpdate)
		c.simple(mysql.COM_INIT_DB, []byte("information_schema"))
		for range 20 {
			if c.try(hotUpdate).failure == nil {
				c.t.Fatal("updated a table of the schema before")
			}
			c.execute(execution{id: id}) // keeps the schema that it was prepared in
		}
		c.simple(mysql.COM_INIT_DB, []byte(s.app.schema))
		c.send(command(mysql.COM_INIT_DB, []byte("absent")))
		c.read()
		c.merged(func() { c.run(hotUpdate) })
	})
	s.compare(t, "small commands", s.app, func(c *client) {
		c.simple(mysql.COM_PING)
		c.send(command(mysql.COM_STATISTICS))
		uptime, err := c.receive()
		c.note("%.7s %v", uptime, err)
		c.send(command(mysql.COM_FIELD_LIST, []byte("notes\x00")))
		c.rows(&reply{})
		c.send(command(0x70))
		c.expect(c.read(), mysql.ER_UNKNOWN_COM_ERROR)
		c.merged(func() { c.run(hotUpdate) })
		c.send(command(mysql.COM_QUIT))
		c.note("%q", c.readToEnd())
	})
}

// expectGone reads the error for a statement that no longer exists. Its text holds the id.
func (c *client) expectGone() {
	c.t.Helper()
	p, err := c.receive()
	check(c.t, err)
	c.expect(p, mysql.ER_UNKNOWN_STMT_HANDLER)
}

func TestStatusFlags(t *testing.T) {
	s := newSite(t, "CREATE PROCEDURE begins_and_fails() BEGIN START TRANSACTION; SIGNAL SQLSTATE '45000'; END")
	// An error carries no flags, so nothing tells hotrow of this transaction.
	s.compare(t, "begun by a failed call", s.app, func(c *client) {
		c.merged(func() { c.run(hotUpdate) })
		c.run("UPDATE counters SET mine = 0 WHERE id = 1")
		c.expect(c.try("CALL begins_and_fails()").failure, mysql.ER_SIGNAL_EXCEPTION)
		c.run(hotUpdate, "ROLLBACK", "SELECT mine FROM counters WHERE id = 1")
	})
	for name, statements := range map[string][]string{
		"savepoints":      {"BEGIN", hotUpdate, "SAVEPOINT a", hotUpdate, "ROLLBACK TO a", hotUpdate, "RELEASE SAVEPOINT a", "ROLLBACK"},
		"XA":              {"XA START 'x'", hotUpdate, "XA END 'x'", "XA PREPARE 'x'", "XA COMMIT 'x'"},
		"XA rolled back":  {"XA START 'x'", hotUpdate, "XA END 'x'", "XA ROLLBACK 'x'"},
		"implicit commit": {"BEGIN", hotUpdate, "DROP TABLE IF EXISTS absent", hotUpdate, "ROLLBACK"},
		"autocommit off":  {"SET autocommit = 0", hotUpdate, "ROLLBACK", hotUpdate, "SET autocommit = 1"},
		"chain":           {"BEGIN", "COMMIT AND CHAIN", hotUpdate, "ROLLBACK AND CHAIN", hotUpdate, "COMMIT"},
		"table locks":     {"LOCK TABLES counters WRITE", hotUpdate, "UNLOCK TABLES"},
		"no index used":   {"SELECT COUNT(body) FROM notes"},
	} {
		s.compare(t, name, s.app, func(c *client) {
			c.run("UPDATE counters SET mine = 0 WHERE id = 1")
			c.run(statements...)
			c.run("SELECT mine FROM counters WHERE id = 1")
			c.merged(func() { c.run(hotUpdate) })
		})
	}
	s.compare(t, "read only", s.app, func(c *client) {
		const readOnly = 1792
		c.merged(func() { c.run(hotUpdate) })
		c.run("START TRANSACTION READ ONLY")
		c.expect(c.try(hotUpdate).failure, readOnly)
		c.run("COMMIT", "SET TRANSACTION READ ONLY")
		c.expect(c.try(hotUpdate).failure, readOnly)
		c.run("SET SESSION TRANSACTION READ ONLY")
		c.expect(c.try(hotUpdate).failure, readOnly)
	})
}

func TestRowCountsAndWarnings(t *testing.T) {
	s := newSite(t)
	for _, caps := range []uint32{0, mysql.CLIENT_FOUND_ROWS} {
		l := s.app
		l.caps = caps
		s.compare(t, fmt.Sprint("found rows ", caps != 0), l, func(c *client) {
			for _, update := range []string{
				hotUpdate,
				"UPDATE counters SET mine = mine + 0 WHERE id = 1",
				"UPDATE counters SET mine = mine - 1 WHERE id = 1 AND mine > 1000000000",
				"INSERT INTO counters (id, mine) VALUES (1, 1) ON DUPLICATE KEY UPDATE mine = mine + 1",
			} {
				for _, question := range []string{"SHOW WARNINGS", "SELECT @@warning_count", "SHOW COUNT(*) ERRORS", "SELECT ROW_COUNT()"} {
					c.merged(func() { c.run("SELECT 1/0", update, question) })
				}
			}
			for _, question := range []string{"SELECT ROW_COUNT()", "SELECT @@warning_count"} {
				c.merged(func() {
					c.run("SELECT 1/0", hotUpdate)
					c.simple(mysql.COM_PING) // as pools do
					c.run(question)
				})
			}
			c.merged(func() {
				c.run(hotUpdate)
				c.execute(execution{id: c.prepare("SELECT ROW_COUNT()")})
			})
			c.run("SELECT 1/0", "SHOW WARNINGS", "SHOW WARNINGS")
			c.run("SELECT SQL_CALC_FOUND_ROWS id FROM counters LIMIT 1", "SELECT FOUND_ROWS()")
			c.run("SELECT LAST_INSERT_ID(42)")
			c.merged(func() { c.run(hotUpdate, "SELECT LAST_INSERT_ID()") })
			c.expect(c.try("UPDATE counters SET mine = mine + 9223372036854775807 WHERE id = 1").failure, mysql.ER_DATA_OUT_OF_RANGE)
			c.run("SHOW WARNINGS")
		})
	}
}

func TestCharacterSetsAndModes(t *testing.T) {
	s := newSite(t)
	const readLabel = "SELECT HEX(label) FROM counters WHERE id = 1"
	setLabel := func(literal string) string {
		return "UPDATE counters SET mine = mine + 1, label = " + literal + " WHERE id = 1"
	}
	s.compare(t, "collation above 255", s.app, func(c *client) {
		id := uint16(278) // utf8mb4_0900_as_cs
		if s.mariaDB {
			id = 1070 // utf8mb4_nopad_bin
		}
		c.expect(c.changeUser(s.app, id), 0)
		c.run("SELECT @@collation_connection, 'é'")
		c.merged(func() { c.run(setLabel("'é'"), readLabel) })
	})
	for _, charset := range []string{"gbk", "sjis", "latin1"} {
		s.compare(t, charset, s.app, func(c *client) {
			c.merged(func() { c.run(setLabel("'a'")) })
			c.run("SET NAMES " + charset)
			for range 20 {
				c.run(setLabel("'\xe0\\n'"), readLabel) // in the first two, the backslash ends a character
			}
		})
	}
	s.compare(t, "ANSI_QUOTES", s.app, func(c *client) {
		c.merged(func() { c.run(setLabel(`"id"`), readLabel) })
		c.run("SET sql_mode = CONCAT(@@sql_mode, ',ANSI_QUOTES')", setLabel(`"id"`), readLabel)
		c.merged(func() { c.run(`UPDATE "counters" SET "mine" = "mine" + 1 WHERE "id" = 1`) })
	})
	s.compare(t, "NO_BACKSLASH_ESCAPES", s.app, func(c *client) {
		c.merged(func() { c.run(setLabel(`'a\nb'`), readLabel) })
		c.run("SET sql_mode = CONCAT(@@sql_mode, ',NO_BACKSLASH_ESCAPES')")
		c.merged(func() { c.run(setLabel(`'a\nb\'`), readLabel) })
	})
}
