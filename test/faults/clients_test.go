package faults

import (
	"testing"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/test/harness"
)

// 256 MB, far more than the sockets hold.
const hugeResult = `WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 256) SELECT REPEAT('x', 1000000) FROM n`

func TestClientsThatStopReading(t *testing.T) {
	const stalled = 4
	modes := []mode{commit, journal}
	env := newEnv(t, modes...)
	proxy := env.Serve(rulesFor(modes...))
	traffic := startTraffic(t, proxy, modes...)
	memoryBefore := proxy.Metric("go_memstats_heap_sys_bytes")

	var conns []*client.Conn
	for range stalled {
		conn, err := client.Connect(proxy.Address, env.App.User, env.App.Password, env.Schema, func(c *client.Conn) error {
			c.UnsetCapability(mysql.CLIENT_QUERY_ATTRIBUTES)
			return c.SetCollation("utf8mb4_general_ci")
		})
		harness.Must(t, err)
		conns = append(conns, conn)
		for _, statement := range []string{
			"UPDATE committed SET c0 = c0 + 1 WHERE id = 2", "UPDATE journalled SET c0 = c0 + 1 WHERE id = 2", hugeResult,
		} {
			conn.ResetSequence()
			harness.Must(t, conn.WritePacket(append([]byte{0, 0, 0, 0, mysql.COM_QUERY}, statement...)))
		}
	}
	sending := func() int {
		return len(env.Sessions(func(s harness.Session) bool { return s.User == env.App.User && s.Statement == hugeResult }))
	}
	harness.Eventually(t, "the server to be sending the results", func() bool { return sending() == stalled })
	for range 10 {
		traffic.awaitMerging()
	}
	harness.Equal(t, "results still being sent", sending(), stalled)
	if grown := proxy.Metric("go_memstats_heap_sys_bytes") - memoryBefore; grown > 64<<20 {
		t.Errorf("hotrow's heap grew by %.0f bytes: it is keeping the results", grown)
	}

	for _, conn := range conns {
		harness.Must(t, conn.Close())
	}
	harness.Eventually(t, "the server to be rid of the clients", func() bool { return sending() == 0 })
	traffic.finish(env.Admin)
	for _, m := range modes {
		harness.Equal(t, "their updates of "+m.table, env.Admin.Int("SELECT c0 FROM "+m.table+" WHERE id = 2"), stalled)
	}
}
