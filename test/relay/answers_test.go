package relay

import (
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/test/harness"
)

// Here hotrow answers BEGIN and COMMIT itself, and passes on responses that know of no transaction.
func TestHeldTransactions(t *testing.T) {
	s := serve(harness.New(t, tables...), harness.Config{Rules: ruleWith("transactions: merge, flush: {interval: 2ms}")})
	s.addTraffic(t)
	for name, between := range map[string]func(c *client){
		"prepare": func(c *client) { c.prepare("SELECT ?") },
		"ping":    func(c *client) { c.simple(mysql.COM_PING) },
		"count":   func(c *client) { c.run("SELECT ROW_COUNT()") },
		"reset":   func(c *client) { c.simple(mysql.COM_RESET_CONNECTION) },
		"user":    func(c *client) { c.expect(c.changeUser(s.app, utf8mb4GeneralCI), 0) },
	} {
		s.compareFramings(t, name, func(c *client) {
			// MySQL reports the state of transactions to such clients even unasked, which hotrow does not.
			if c.has(mysql.CLIENT_SESSION_TRACK) && !s.mariaDB {
				c.run("SET session_track_transaction_info = STATE", hotUpdate)
				c.forwarded(func() { c.run("BEGIN", hotUpdate, "COMMIT") })
				return
			}
			transaction := func(between func(*client)) {
				c.run("BEGIN")
				id := c.prepare(preparedUpdate)
				c.execute(execution{id: id, params: []param{integer(1), integer(1)}})
				c.send(command(mysql.COM_STMT_CLOSE, uint32Field(id)))
				between(c)
				c.run("COMMIT")
			}
			for range 2 { // the second BEGIN is held too
				c.merged(func() { transaction(func(*client) {}) })
			}
			s.Admin.MustExec("UPDATE counters SET mine = 0 WHERE id = 1")
			transaction(between)
			c.run("SELECT mine FROM counters WHERE id = 1")
		})
	}
}

// hotrow sends another statement in place of this question, and must frame its result as the original's.
func TestRewrittenReads(t *testing.T) {
	const upsert = "INSERT INTO counters (id, mine) VALUES (1, 1) ON DUPLICATE KEY UPDATE mine = mine + 1"
	const question = "SELECT ROW_COUNT(), NULL, 'a'"
	s := newSite(t)
	s.compareFramings(t, "text", func(c *client) {
		c.merged(func() { c.run(upsert) })
		c.merged(func() { c.run(upsert, question) })
	})
	s.compareFramings(t, "prepared", func(c *client) {
		id := c.prepare(question)
		c.merged(func() { c.run(upsert) })
		c.merged(func() {
			c.run(upsert)
			c.execute(execution{id: id})
		})
		c.execute(execution{id: id})
	})
}
