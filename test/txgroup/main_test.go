// Package txgroup tests transactions: group.
package txgroup

import (
	"fmt"
	"testing"

	"github.com/hotrow/hotrow/test/harness"
)

func TestMain(m *testing.M) {
	harness.RunMoreAtOnce()
	harness.Main(m)
}

const (
	tables = `CREATE TABLE hot (id INT PRIMARY KEY, n BIGINT NOT NULL); INSERT INTO hot VALUES (1, 0), (2, 0);
		CREATE TABLE other (id INT PRIMARY KEY, n INT NOT NULL); INSERT INTO other VALUES (1, 0);
		CREATE TABLE log (id INT AUTO_INCREMENT PRIMARY KEY, n BIGINT)`
	total = "SELECT n FROM hot WHERE id = 1"
	// With an interval every transaction hosts or joins a group.
	rule = "- {table: $db.hot, transactions: group, group: {max_wait: 1m}, flush: {interval: 1ms}}\n"

	restart     = 1213
	timedOut    = 1205
	interrupted = 1317
)

// scene lines transactions up, so that they form one group in a known order. Each adds 1 to the hot row.
type scene struct {
	*harness.Env
	t     *testing.T
	proxy *harness.Proxy
	kind  int
}

func newScene(t *testing.T, rules string, setup ...string) *scene {
	t.Parallel()
	env := harness.New(t, append([]string{tables}, setup...)...)
	return &scene{Env: env, t: t, proxy: env.Serve(rules)}
}

// run is a subtest with a row at 0 and a kind of transaction that hotrow knows nothing of.
func (s *scene) run(name string, test func(*scene)) {
	s.kind++
	s.t.Run(name, func(t *testing.T) {
		s.Admin.MustExec("UPDATE hot SET n = 0")
		test(&scene{s.Env, t, s.proxy, s.kind})
	})
}

func (s *scene) bump() string {
	return fmt.Sprintf("UPDATE hot AS k%d SET n = n + 1 WHERE id = 1", s.kind)
}

type client struct {
	*harness.Conn
	id      string
	pending <-chan error
}

func (s *scene) client(setup ...string) *client {
	c := &client{Conn: s.proxy.Conn("multiStatements=true")}
	for _, sql := range setup {
		c.MustExec(sql)
	}
	c.id = c.Text("SELECT CONNECTION_ID()")
	return c
}

// host has the row.
func (s *scene) host(setup ...string) *client {
	c := s.client(append(setup, "BEGIN")...)
	c.MustExec(s.bump())
	return c
}

// join waits for its turn.
func (s *scene) join(setup ...string) *client {
	c, before := s.client(append(setup, "BEGIN")...), s.waiting()
	c.pending = c.Start(s.bump())
	harness.Eventually(s.t, "a wait for the turn", func() bool { return s.waiting() > before })
	return c
}

// pass has one transaction end, and sees the next get its turn.
func (s *scene) pass(from *client, end string, to *client) {
	s.t.Helper()
	from.pending = from.Start(end)
	s.expect("the turn", to, 0)
}

// pair is a host whose COMMIT waits, and its guest.
func (s *scene) pair(setup ...string) (host, guest *client) {
	s.t.Helper()
	host, guest = s.host(setup...), s.join(setup...)
	s.pass(host, "COMMIT", guest)
	return host, guest
}

func (s *scene) waiting() float64 { return s.proxy.Metric("hotrow_group_waiting_transactions") }

func (s *scene) alone(reason string) float64 {
	return s.proxy.Metric("hotrow_transactions_not_grouped_total", "reason="+reason)
}

func (s *scene) rolledBack(reason string) float64 {
	return s.proxy.Metric("hotrow_transactions_rolled_back_total", "reason="+reason)
}

func (s *scene) expect(what string, c *client, code int) {
	s.t.Helper()
	if err := <-c.pending; harness.ErrorCode(err) != code || code == 0 && err != nil {
		s.t.Errorf("%s: got %v, want error %d", what, err, code)
	}
}

func (s *scene) send(c *client, sql string, code int) {
	s.t.Helper()
	c.pending = c.Start(sql)
	s.expect(sql, c, code)
}

func (s *scene) expectStored(n int64) {
	s.t.Helper()
	harness.Equal(s.t, "stored", s.Admin.Int(total), n)
}

// await waits until the server runs a statement, on whichever connection.
func (s *scene) await(sql string) {
	s.t.Helper()
	harness.Eventually(s.t, sql, func() bool {
		return len(s.Sessions(func(one harness.Session) bool { return one.Schema == s.Schema && one.Statement == sql })) > 0
	})
}

const bumpOther = "UPDATE other SET n = n + 1 WHERE id = 1"

// block has a guest wait in the server for an outsider's lock.
func (s *scene) block(guest *client) (outsider *harness.Conn) {
	outsider = s.Direct.Conn()
	outsider.MustExec("BEGIN")
	outsider.MustExec("INSERT INTO log (n) VALUES (1), (1), (1), (1), (1), (1), (1), (1), (1), (1)") // so that it is never a deadlock's victim
	outsider.Text("SELECT n FROM other WHERE id = 1 FOR UPDATE")
	guest.pending = guest.Start(bumpOther)
	s.await(bumpOther)
	return outsider
}
