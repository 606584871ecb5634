package merge

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/test/harness"
)

// mode is a way in which hotrow answers an update of likes itself, or rewrites it.
type mode struct {
	settings string
	script   []string // adds 1
	outcome  string
}

var modes = map[string]mode{
	"commit":       {"flush: {interval: 2ms}", []string{like}, "merged"},
	"journal":      {"ack: journal, flush: {interval: 1h}", []string{like}, "merged"},
	"memory":       {"ack: memory, flush: {interval: 1h}", []string{like}, "merged"},
	"transactions": {"transactions: merge, flush: {interval: 2ms}", []string{"BEGIN", like, "COMMIT"}, "merged"},
	"buckets":      {"buckets: 4", []string{"BEGIN", like, "COMMIT"}, "bucketed"},
}

func eachMode(t *testing.T, test func(t *testing.T, env *harness.Env, proxy *harness.Proxy, m mode)) {
	t.Parallel()
	for name, m := range modes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := harness.New(t, createLikes, "CREATE TABLE votes (voter INT)")
			test(t, env, env.Serve("- {table: $db.likes, columns: [cnt], "+m.settings+"}"), m)
		})
	}
}

// add adds 1 on a connection, and expects the mode to have been at work.
func (m mode) add(t *testing.T, proxy *harness.Proxy, conn *harness.Conn) {
	t.Helper()
	if m.outcome == "bucketed" {
		proxy.Split(like)()
	}
	before := proxy.Statements(m.outcome)
	for _, statement := range m.script {
		conn.MustExec(statement)
	}
	harness.Equal(t, m.outcome, proxy.Statements(m.outcome), before+1)
}

// tablesChangedBy lists the tables of the transaction with a GTID, which comes after a place in MariaDB's binary log.
func tablesChangedBy(env *harness.Env, gtid string, after []string) (tables string) {
	inside := false
	for _, event := range env.Admin.Rows(fmt.Sprintf("SHOW BINLOG EVENTS IN '%s' FROM %s", after[0], after[1])) {
		switch kind, info := event[2], event[5]; {
		case kind == "Gtid":
			inside = strings.Contains(info+" ", "GTID "+gtid+" ")
		case kind == "Table_map" && inside:
			tables += info
		}
	}
	return tables
}

func TestLastGTIDNamesTheCommitThatHeldTheChange(t *testing.T) {
	eachMode(t, func(t *testing.T, env *harness.Env, proxy *harness.Proxy, m mode) {
		if !env.Server.MariaDB {
			t.Skip("only MariaDB has last_gtid")
		}
		expect := func(conn *harness.Conn, query, table string, after []string) {
			t.Helper()
			row := conn.Rows(query)[0]
			gtid := row[len(row)-1]
			if tables := tablesChangedBy(env, gtid, after); !strings.Contains(tables, env.Schema+".") || !strings.Contains(tables, table+")") {
				t.Errorf("%s gave %q, which is no new change of %s: %q", query, gtid, table, tables)
			}
		}
		position := func() []string { return env.Admin.Rows("SHOW MASTER STATUS")[0] }
		for _, query := range []string{
			"SELECT @@last_gtid", "select @@SESSION . `LAST_GTID`", "SHOW VARIABLES LIKE 'last_gtid'", "SELECT cnt, @@last_gtid FROM likes WHERE id = 1",
		} {
			conn := proxy.Conn()
			conn.MustExec("INSERT INTO votes VALUES (1)")
			before := position()
			m.add(t, proxy, conn)
			conn.Int("SELECT 1")
			expect(conn, query, "likes", before)

			before = position()
			conn.Play(m.script...)
			expect(conn, query, "likes", before)
		}
		conn, latest := proxy.Conn(), "votes"
		m.add(t, proxy, conn)
		before := position()
		conn.MustExec("INSERT INTO votes VALUES (1)")
		if strings.HasPrefix(m.settings, "ack:") { // the flush commits after the INSERT
			latest = "likes"
		}
		expect(conn, "SELECT @@last_gtid", latest, before)
	})
}

func TestRowCountIsRightHoweverItIsSpelt(t *testing.T) {
	eachMode(t, func(t *testing.T, _ *harness.Env, proxy *harness.Proxy, m mode) {
		direct := harness.New(t, createLikes, "CREATE TABLE votes (voter INT)").Direct.Conn()
		for _, spelling := range []string{"ROW_COUNT()", "ROW_COUNT ()", "row_count/**/(\n)", "`ROW_COUNT`()", "/*!50000 ROW_COUNT() */"} {
			for _, rest := range []string{"", ", cnt FROM likes WHERE id = 1", ", SUM(cnt) FROM likes"} {
				for _, between := range [][]string{nil, {"INSERT INTO votes VALUES (1), (2), (3)"}} {
					conn, script := proxy.Conn(), slices.Concat(between, []string{"SELECT " + spelling + " n" + rest, "SELECT ROW_COUNT()"})
					direct.Play(m.script...)
					if m.outcome == "bucketed" && strings.HasPrefix(spelling, "/*!") { // it gathers, and the row then stays whole for a while
						conn.Play(m.script...)
					} else {
						m.add(t, proxy, conn)
					}
					harness.Equal(t, fmt.Sprintf("%q", script), withoutSchema(conn.Play(script...)), withoutSchema(direct.Play(script...)))
					harness.Must(t, conn.Close())
				}
			}
		}
	})
}

func TestPointReadsCarryTheServersStatusFlags(t *testing.T) {
	eachMode(t, func(t *testing.T, env *harness.Env, proxy *harness.Proxy, m mode) {
		flags := func(conn rawConn, query string) string {
			result, err := conn.Execute(query, []any{1}[:strings.Count(query, "?")]...)
			harness.Must(t, err)
			return fmt.Sprintf("%016b", result.Status&^mysql.SERVER_SESSION_STATE_CHANGED)
		}
		direct, conn := connectRaw(t, env.Direct), connectRaw(t, proxy.Endpoint)
		m.add(t, proxy, proxy.Conn())
		for _, query := range []string{
			countLikes, "SELECT * FROM likes WHERE id = ?", "SELECT cnt FROM likes WHERE id IN (1, 2) AND cnt >= 0",
			"SELECT l.cnt + 1 FROM likes l WHERE l.id = 1 LIMIT 1", "BEGIN", countLikes, "COMMIT",
		} {
			harness.Equal(t, query, flags(conn, query), flags(direct, query))
		}
	})
}

func TestBinaryConnectionsUseEachMode(t *testing.T) {
	eachMode(t, func(t *testing.T, _ *harness.Env, proxy *harness.Proxy, m mode) {
		for _, option := range []string{"collation=binary", "charset=binary"} { // at the login, and by SET NAMES
			m.add(t, proxy, proxy.Conn(option))
		}
		harness.Equal(t, "total", proxy.Conn("charset=binary").Int(countLikes), 2)
	})
}
