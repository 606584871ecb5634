// Package relay checks that clients cannot tell hotrow from the server: most tests run one script
// against each and compare the packets that come back.
package relay

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/hotrow/hotrow/test/harness"
)

const (
	// Scripts count in mine, and the traffic beside them in theirs.
	hotUpdate     = "UPDATE counters SET mine = mine + 1 WHERE id = 1"
	trafficUpdate = "UPDATE counters SET theirs = theirs + 1 WHERE id = 1"

	ownUpdates = "SHOW SESSION STATUS LIKE 'Handler_update'"
)

func ruleWith(settings string) string {
	return "- {table: $db.counters, columns: [mine, theirs], " + settings + "}"
}

var tables = []string{
	`CREATE TABLE counters (id INT PRIMARY KEY, mine BIGINT NOT NULL DEFAULT 0,
		theirs BIGINT NOT NULL DEFAULT 0, label VARCHAR(40) NOT NULL DEFAULT '')`,
	"INSERT INTO counters (id) VALUES (1), (2), (3)",
	"CREATE TABLE notes (body LONGBLOB)",
}

// MySQL 8.4 has the native password plugin turned off, and MySQL 9 has none.
func TestMain(m *testing.M) { harness.Main(m, "--loose-mysql-native-password=ON") }

// site is a schema with a hot row, and hotrow in front of it.
type site struct {
	*harness.Env
	proxy   *harness.Proxy
	app     login
	mariaDB bool
	direct  string // the address that hotrow forwards to
}

func newSite(t *testing.T, setup ...string) *site {
	t.Helper()
	s := serve(harness.New(t, slices.Concat(tables, setup)...), harness.Config{})
	s.addTraffic(t)
	return s
}

func serve(env *harness.Env, config harness.Config) *site {
	config.Rules = cmp.Or(config.Rules, ruleWith("flush: {interval: 2ms}")) // an interval merges even a lone statement
	s := &site{Env: env, proxy: env.ServeConfig(config), mariaDB: env.Server.MariaDB, direct: cmp.Or(config.Backend, env.Server.Address)}
	s.app = s.loginAs(env.App)
	env.Direct.Conn().MustExec("DO 0") // so that the first script does not meet a colder password cache than the second
	return s
}

func (s *site) loginAs(account harness.Account) login {
	return login{user: account.User, password: account.Password, schema: s.Schema}
}

// addTraffic updates the hot row through hotrow until the test ends. Whatever the test does
// to other connections, each of these updates must succeed and count once.
func (s *site) addTraffic(t *testing.T) {
	var (
		clients      sync.WaitGroup
		stop         atomic.Bool
		acknowledged atomic.Int64
	)
	for _, conn := range s.proxy.Conns(2) {
		clients.Go(func() {
			for !stop.Load() {
				// Not conn.Try, which is cancelled as the test ends and would leave the count in doubt.
				if _, err := conn.ExecContext(context.WithoutCancel(t.Context()), trafficUpdate); err != nil {
					t.Errorf("the traffic beside the test failed: %v", err)
					return
				}
				acknowledged.Add(1)
			}
		})
	}
	auditor := s.open(t, false, s.app)
	t.Cleanup(func() {
		stop.Store(true)
		clients.Wait()
		harness.Equal(t, "the traffic's count", auditor.value("SELECT theirs FROM counters WHERE id = 1"), strconv.FormatInt(acknowledged.Load(), 10))
	})
	harness.Eventually(t, "merged traffic", func() bool { return s.proxy.Statements("merged") > 0 })
}

func (s *site) connect(t testing.TB, proxied bool) *client {
	t.Helper()
	address := s.direct
	if proxied {
		address = s.proxy.Address
	}
	c := connect(t, address)
	c.proxied = proxied
	return c
}

func (s *site) open(t testing.TB, proxied bool, l login) *client {
	t.Helper()
	c := s.connect(t, proxied)
	c.expect(c.login(l), 0)
	return c
}

// compare logs in and runs script, directly and then through hotrow.
func (s *site) compare(t *testing.T, name string, l login, script func(*client)) {
	t.Helper()
	s.compareFromConnect(t, name, func(c *client) {
		c.expect(c.login(l), 0)
		script(c)
	})
}

func (s *site) compareFromConnect(t *testing.T, name string, script func(*client)) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		var transcripts [2][]string
		for i, proxied := range []bool{false, true} {
			s.Admin.MustExec("DELETE FROM notes; UPDATE counters SET mine = 0, label = '' WHERE id = 1")
			c := s.connect(t, proxied)
			script(c)
			transcripts[i] = append(c.transcript, "the end")
			_ = c.conn.Close()
		}
		direct, proxied := transcripts[0], transcripts[1]
		for i := range min(len(direct), len(proxied)) {
			if direct[i] != proxied[i] {
				t.Fatalf("after\n%s\nthe server sent %s\nbut hotrow sent %s", strings.Join(direct[max(0, i-10):i], "\n"), direct[i], proxied[i])
			}
		}
	})
}

// merged runs a step that holds a hot update. Through hotrow it insists that the update was merged,
// which shows in that the client's own server connection changes no row. hotrow may forward a
// statement that is new to it, so the step gets a few tries, of which the transcript keeps the last.
func (c *client) merged(step func()) {
	c.t.Helper()
	if !c.proxied {
		step()
		return
	}
	start := len(c.transcript)
	for range 5 {
		c.transcript = c.transcript[:start]
		before := c.value(ownUpdates)
		if step(); c.value(ownUpdates) == before {
			return
		}
	}
	c.t.Fatalf("never merged:\n%s", strings.Join(c.transcript[start:], "\n"))
}
