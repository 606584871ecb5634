package relay

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/test/harness"
)

func TestConnectionLimit(t *testing.T) {
	s := serve(harness.New(t, tables...), harness.Config{Extra: "limits: {connections: 2}"})
	first, second := s.open(t, true, s.app), s.open(t, true, s.app)
	third := s.connect(t, true)
	third.expect(third.greet(), mysql.ER_CON_COUNT_ERROR)
	first.merged(func() { first.run(hotUpdate) })

	check(t, second.conn.Close())
	harness.Eventually(t, "a free place", func() bool { return errorCode(s.connect(t, true).login(s.app)) == 0 })
}

func TestHandshakeTimeout(t *testing.T) {
	s := serve(harness.New(t, tables...), harness.Config{Extra: "limits: {handshake_timeout: 1s}"})
	s.Admin.MustExec("SET GLOBAL connect_timeout = 3600") // so that only hotrow can end the wait
	t.Cleanup(func() { _, _ = s.Admin.Exec("SET GLOBAL connect_timeout = DEFAULT") })
	var settled *client
	harness.Eventually(t, "a login in time", func() bool {
		settled = s.connect(t, true)
		return errorCode(settled.login(s.app)) == 0
	})
	var stalled []*client
	for _, start := range unfinishedLogins(s) {
		c := s.connect(t, true)
		c.greet()
		start(c)
		stalled = append(stalled, c)
	}
	for _, c := range stalled {
		c.readToEnd()
		s.awaitGone(t, c.id)
	}
	settled.merged(func() { settled.run(hotUpdate) }) // the timeout has passed for it too
}

func unfinishedLogins(s *site) map[string]func(*client) {
	return map[string]func(*client){
		"silent":        func(*client) {},
		"half a packet": func(c *client) { c.write(c.frame(c.negotiate(s.app))[:20]) },
		"TLS request":   func(c *client) { c.write(c.frame(c.negotiate(s.withTLS(unverified)))) },
		"TLS and no more": func(c *client) {
			l := s.withTLS(unverified)
			check(c.t, c.startTLS(c.negotiate(l), l))
		},
	}
}

// The server counts unfinished handshakes toward max_connect_errors, and then blocks the host:
// here, every client. It does not count denied logins, nor anything from loopback, so the test
// checks that each handshake ends as a denied login.
func TestAbortedHandshakesEndAsDeniedLogins(t *testing.T) {
	s := serve(harness.New(t, tables...), harness.Config{})
	s.Admin.MustExec("SET GLOBAL log_output = 'TABLE', GLOBAL general_log = ON")
	t.Cleanup(func() { _, _ = s.Admin.Exec("SET GLOBAL general_log = OFF") })
	for name, start := range unfinishedLogins(s) {
		// MySQL answers an unknown user with a plugin picked at random.
		for range 3 {
			c := s.connect(t, true)
			c.greet()
			start(c)
			check(t, c.conn.Close())
			harness.Eventually(t, name+" to be denied", func() bool {
				return s.Admin.Int("SELECT COUNT(*) FROM mysql.general_log WHERE thread_id = ? AND argument LIKE 'Access denied%'", c.id) > 0
			})
		}
	}
}

// forwarded is the opposite of merged.
func (c *client) forwarded(step func()) {
	c.t.Helper()
	for range 3 {
		before := c.value(ownUpdates)
		step()
		harness.Equal(c.t, "forwarded", c.value(ownUpdates) != before, true)
	}
}

func TestStatementLimits(t *testing.T) {
	s := newSite(t)
	s.compare(t, "length", s.app, func(c *client) {
		const longestInspected = 65532 // with the command's first byte
		padded := func(size int, end string) string {
			return hotUpdate + strings.Repeat(" ", size-1-len(hotUpdate)-len(end)) + end
		}
		c.merged(func() { c.run(padded(longestInspected, "")) })
		c.forwarded(func() { c.run(padded(longestInspected+1, "")) })
		c.run(padded(longestInspected+100, "AND 0")) // what lies beyond the limit still counts
	})
	s.compare(t, "shape", s.app, func(c *client) {
		c.merged(func() { c.run(hotUpdate + " AND mine >= 0") })
		c.forwarded(func() { c.run(hotUpdate + strings.Repeat(" AND mine >= 0", 300)) })
	})
	s.compare(t, "prepared text", s.app, func(c *client) {
		const trackedBytes, each = 4 << 20, 1 << 15
		var ids []uint32
		for range trackedBytes/each + 1 {
			ids = append(ids, c.prepare(hotUpdate+strings.Repeat(" ", each-len(hotUpdate))))
		}
		c.merged(func() { c.execute(execution{id: ids[len(ids)-2]}) })
		c.forwarded(func() { c.execute(execution{id: ids[len(ids)-1]}) })
		c.send(command(mysql.COM_STMT_CLOSE, uint32Field(ids[0])))
		id := c.prepare(hotUpdate)
		c.merged(func() { c.execute(execution{id: id}) })
	})
}

func TestTrackedStatementLimit(t *testing.T) {
	const tracked = 16384
	s := serve(harness.New(t, tables...), harness.Config{})
	s.Admin.MustExec("SET GLOBAL max_prepared_stmt_count = 20000")
	c := s.open(t, true, s.app)
	for range tracked/128 - 1 {
		c.send(slices.Repeat([][]byte{command(mysql.COM_STMT_PREPARE, []byte("DO 0"))}, 128)...)
		for range 128 {
			c.prepared()
		}
	}
	var last uint32
	for range 128 {
		last = c.prepare(hotUpdate)
	}
	beyond := c.prepare(hotUpdate)
	c.merged(func() { c.execute(execution{id: last}) })
	c.forwarded(func() { c.execute(execution{id: beyond}) })
}

func TestRowQueueLimit(t *testing.T) {
	const queue, clients = 2, 12
	s := serve(harness.New(t, tables...), harness.Config{Extra: fmt.Sprintf("limits: {row_queue: %d}", queue)})
	holder := s.open(t, false, s.app)
	holder.run("BEGIN", "SELECT 1 FROM counters WHERE id = 1 FOR UPDATE")
	var waiting []*client
	for range clients {
		c := s.open(t, true, s.app)
		c.send(c.queryCommand(hotUpdate))
		waiting = append(waiting, c)
	}
	harness.Eventually(t, "a refusal", func() bool { return s.proxy.NotMerged("queue_full") > 0 })
	holder.run("COMMIT")
	var succeeded int64
	for _, c := range waiting {
		if failure := c.results(false).failure; failure == nil {
			succeeded++
		} else {
			c.expect(failure, mysql.ER_LOCK_DEADLOCK)
		}
	}
	harness.Equal(t, "some were refused", succeeded >= queue && succeeded < clients, true)
	harness.Equal(t, "mine", s.Admin.Int("SELECT mine FROM counters WHERE id = 1"), succeeded)
}
