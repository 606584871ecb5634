package merge

import (
	"testing"

	"github.com/hotrow/hotrow/test/harness"
)

func TestUpdateThatAddsRowCountAddsItsClients(t *testing.T) {
	for _, setting := range []string{"flush: {interval: 5ms}", "transactions: merge", "ack: memory", "buckets: 4"} {
		t.Run(setting, func(t *testing.T) {
			t.Parallel()
			env := harness.New(t, createLikes, "CREATE TABLE votes (voter INT)")
			proxy := env.Serve("- {table: $db.likes, columns: [cnt], " + setting + "}")
			// The second has hotrow read the settings, and prove nothing yet.
			for i, first := range []string{"DO 0", "UPDATE likes SET cnt = cnt + 1 WHERE id > 1", "BEGIN"} {
				conn := proxy.Conn()
				conn.MustExec(first)
				conn.MustExec("INSERT INTO votes VALUES (1), (2), (3)")
				conn.MustExec("UPDATE likes SET cnt = cnt + ROW_COUNT() WHERE id = 1")
				conn.MustExec("COMMIT")
				harness.Equal(t, "total after "+first, env.Admin.Int(countLikes), int64(3*(i+1)))
			}
		})
	}
}

func TestRowCountOfAPreparedStatementCanBeSaved(t *testing.T) {
	_, proxy := serveLikes(t, "CREATE TABLE votes (voter INT)")
	conn := proxy.Conn()
	conn.MustExec("INSERT INTO votes VALUES (?), (?), (?)", 1, 2, 3)
	conn.MustExec("SET @new_users = ROW_COUNT()") // mentions USE
	harness.Equal(t, "the saved count", conn.Int("SELECT @new_users"), 3)
}
