package merge

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/test/harness"
)

// tracker is a client as causal-read routers make them.
type tracker struct {
	*client.Conn
	t *testing.T
}

func newTracker(t *testing.T, env *harness.Env, to harness.Endpoint) tracker {
	conn, err := client.Connect(to.Address, to.Account.User, to.Account.Password, to.Schema, func(c *client.Conn) error {
		return c.SetCapability(mysql.CLIENT_SESSION_TRACK)
	})
	harness.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	c := tracker{conn, t}
	c.run(map[bool]string{false: "SET session_track_gtids = OWN_GTID", true: "SET session_track_system_variables = 'last_gtid'"}[env.Server.MariaDB])
	return c
}

// run returns the GTID in the last reply. No earlier one may have any.
func (c tracker) run(script ...string) (gtid string) {
	for _, sql := range script {
		harness.Equal(c.t, "GTID before "+sql, gtid, "")
		result, err := c.Execute(sql)
		harness.Must(c.t, err)
		if state := result.SessionTracking; state != nil {
			gtid = strings.Clone(state.GTID + state.Variables["last_gtid"])
		}
	}
	return gtid
}

// commitsOfLikes returns the GTIDs of the commits that changed the table or its buckets.
func commitsOfLikes(env *harness.Env) map[string]bool {
	commits, gtid := map[string]bool{}, ""
	for _, event := range env.Admin.Rows("SHOW BINLOG EVENTS") {
		switch kind, info := event[2], event[5]; {
		case kind == "Gtid":
			_, gtid, _ = strings.Cut(strings.NewReplacer("_NEXT= '", " ", "'", "").Replace(info), "GTID ")
			gtid, _, _ = strings.Cut(gtid, " ")
		case kind == "Table_map" && strings.Contains(info, env.Schema+".") && strings.Contains(info, "likes)"):
			commits[gtid] = true
		}
	}
	return commits
}

func TestEachClientGetsTheGTIDOfItsCommit(t *testing.T) {
	t.Parallel()
	server := harness.StartServer(t, "--loose-gtid-mode=ON", "--loose-enforce-gtid-consistency=ON", "--performance-schema=OFF")
	inTransaction := []string{"BEGIN", like, "COMMIT"}
	for _, c := range []struct {
		settings, outcome string
		script            []string
	}{
		{"columns: [cnt]", "merged", []string{like}},
		{"mode: merge", "grouped", []string{like}},
		{"columns: [cnt], ack: journal", "merged", []string{like}},
		{"columns: [cnt], transactions: merge", "merged", inTransaction},
		{"transactions: group", "grouped", inTransaction},
		{"columns: [cnt], buckets: 4", "merged", []string{like}},
	} {
		t.Run(c.settings, func(t *testing.T) {
			env := harness.NewOn(t, server, createLikes)
			proxy := env.Serve(fmt.Sprintf("- {table: $db.likes, %s, flush: {interval: 5ms}}", c.settings))
			if strings.Contains(c.settings, "buckets") {
				proxy.Split(like)
			}
			var trackers []tracker
			for range 6 {
				trackers = append(trackers, newTracker(t, env, proxy.Endpoint))
			}
			var mu sync.Mutex
			told := map[string]int{}
			harness.Eventually(t, "commits that clients share", func() bool {
				harness.Workers(t, len(trackers), func(i int) error {
					gtid := trackers[i].run(c.script...)
					mu.Lock()
					defer mu.Unlock()
					told[gtid]++
					return nil
				})
				return proxy.Statements(c.outcome) > 20 && len(told) < int(proxy.Conn().Int(countLikes))
			})
			commits := commitsOfLikes(env)
			for gtid := range told {
				harness.Equal(t, "the binary log has a change of likes under "+gtid, commits[gtid], true)
				delete(commits, gtid)
			}
			if !strings.Contains(c.settings, "buckets") { // whose folds are no client's
				harness.Equal(t, "commits that no client was told of, with the first INSERT", len(commits), 1)
			}
			for _, unchanged := range []string{"UPDATE likes SET cnt = cnt + 1 WHERE id = 9", "UPDATE likes SET cnt = cnt + 0 WHERE id = 2"} {
				harness.Equal(t, "GTID of "+unchanged, trackers[0].run(unchanged), newTracker(t, env, env.Direct).run(unchanged))
			}
		})
	}
}
