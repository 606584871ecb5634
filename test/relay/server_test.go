package relay

import (
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/test/harness"
)

// These share a server of their own, which they stop and fill.
func TestServerTrouble(t *testing.T) {
	server := harness.StartServer(t)
	s := serve(harness.NewOn(t, server, tables...), harness.Config{})
	expectRecovery := func(t *testing.T) {
		c := s.open(t, true, s.app)
		before := s.proxy.Statements("merged")
		harness.Eventually(t, "merging", func() bool {
			c.run(hotUpdate)
			return s.proxy.Statements("merged") > before
		})
	}

	t.Run("down and up again", func(t *testing.T) {
		expectRecovery(t)
		idle := s.open(t, true, s.app)
		server.Kill()
		harness.Equal(t, "packets to an idle client", len(idle.readToEnd()), 0)
		_, err := s.proxy.DB().Try("DO 0")
		if harness.ErrorCode(err) == 0 {
			t.Errorf("got %v, want a MySQL error", err)
		}
		check(t, server.Restart(t.Context()))
		expectRecovery(t)
	})

	t.Run("full", func(t *testing.T) {
		admin := s.open(t, false, s.loginAs(s.Root))
		admin.run("SET GLOBAL max_connections = 10")
		// The server refuses at the greeting or at the login, by whether its spare connection is free just then.
		harness.Eventually(t, "hotrow's client is refused as a direct one is", func() bool {
			var refusals [2]string
			for i, proxied := range []bool{false, true} {
				if last := s.connect(t, proxied).login(s.app); errorCode(last) != 0 {
					admin.expect(last, mysql.ER_CON_COUNT_ERROR)
					refusals[i] = string(last)
				}
			}
			return refusals[0] != "" && refusals[1] == refusals[0]
		})
		admin.run("SET GLOBAL max_connections = 100")
		expectRecovery(t)
	})
}
