package behind_test

import (
	"testing"

	"github.com/hotrow/hotrow/test/harness"
)

func TestAColumnWithTheTablesNameCausesNoFlush(t *testing.T) {
	_, proxy := serveLikes(t, "CREATE TABLE posts (id INT PRIMARY KEY, likes INT, cnt INT)")
	conn := proxy.Conn()
	pend(t, proxy, conn, like)
	for _, statement := range []string{
		"INSERT INTO posts (id, likes) VALUES (1, 1)",
		"UPDATE posts SET likes = 2, cnt = 2 WHERE id = 1",
		"UPDATE posts p SET p.likes = p.likes + 1 WHERE likes > 0",
		"SELECT likes, cnt FROM posts WHERE likes = 3 FOR UPDATE",
		"DELETE FROM posts WHERE likes = 3",
	} {
		conn.MustExec(statement)
		harness.Equal(t, "flushes after "+statement, flushes(proxy), 0)
	}
	conn.MustExec("INSERT INTO posts (id, likes) SELECT id, cnt FROM likes WHERE id = 1")
	harness.Equal(t, "copied from the table itself", conn.Int("SELECT likes FROM posts"), 1)
}

func TestACheckThatAnUpdateCannotBreakAllowsAnEarlyAnswer(t *testing.T) {
	t.Parallel()
	const (
		up   = "UPDATE t SET n = n + 1 WHERE id = 1"
		down = "UPDATE t SET n = n - 1 WHERE id = 1"
	)
	for check, early := range map[string]string{
		"n INT UNSIGNED NOT NULL CHECK (`n` >= 0)":       up, // Django's PositiveIntegerField
		"n INT NOT NULL, CHECK (n > -1)":                 up,
		"n INT NOT NULL, CHECK (n >= 0), CHECK (n <= 3)": "",
		"n INT NOT NULL, CHECK (n >= 0 AND n < 3)":       "",
		"n INT NOT NULL, CHECK (n >= 0 AND n <> 2)":      "",
		"n INT NOT NULL, CHECK (-n >= -2)":               "",
	} {
		t.Run(check, func(t *testing.T) {
			t.Parallel()
			env := harness.New(t, "CREATE TABLE t (id INT PRIMARY KEY, "+check+")", "INSERT INTO t VALUES (1, 0)")
			script := []string{up, up, up, up, up, "SELECT n FROM t WHERE id = 1", down, down, down, down, down, down, up, down, down}
			direct := env.Direct.Conn()
			direct.MustExec("BEGIN")
			want := direct.Play(script...)
			direct.MustExec("ROLLBACK")

			proxy := env.Serve(rule("t", "n", "journal", never))
			conn := proxy.Conn()
			harness.Equal(t, "answers", conn.Play(script...), want)
			if early != "" {
				pend(t, proxy, conn, early)
			}
			run(t, proxy, "drain")
			harness.Equal(t, "set aside", proxy.Metric("hotrow_set_aside_total"), 0)
		})
	}
}
