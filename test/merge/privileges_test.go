package merge

import (
	"testing"

	"github.com/hotrow/hotrow/test/harness"
)

func TestClientNeedsItsOwnPrivileges(t *testing.T) {
	env, proxy := serveLikes(t, "ALTER TABLE likes ADD secret INT DEFAULT 7")
	mustMerge(t, proxy, proxy.Conn(), like) // another account's proof must not count
	const columns = "SELECT (id, cnt), UPDATE (cnt) ON $db.likes"
	for _, c := range [][2]string{
		{"SELECT ON $db.likes", like},
		{"UPDATE ON $db.likes", like},
		{"SELECT, UPDATE (secret) ON $db.likes", like},
		{columns, "UPDATE likes SET cnt = cnt + 1, secret = 0 WHERE id = 1"},
		{columns, like + " AND secret = 7"},
		{columns, "INSERT INTO likes (id) VALUES (1) ON DUPLICATE KEY UPDATE cnt = cnt + 1"},
		{"SELECT, INSERT ON $db.likes", "INSERT INTO likes (id) VALUES (1) ON DUPLICATE KEY UPDATE cnt = cnt + 1"},
	} {
		account := env.NewAccount(c[0])
		conn := proxy.As(account).Conn()
		if c[0] == columns {
			mustMerge(t, proxy, conn, like)
		}
		total := env.Admin.Int(countLikes)
		harness.Equal(t, c[1]+" with "+c[0], answer(t, conn, c[1]), answer(t, env.Direct.As(account).Conn(), c[1]))
		harness.Equal(t, "total", env.Admin.Int(countLikes), total)
	}
}

func TestRevokeBites(t *testing.T) {
	env, proxy := serveLikes(t)
	account := env.NewAccount("SELECT, UPDATE ON $db.likes")
	conn := proxy.As(account).Conn()
	const update = "UPDATE likes SET cnt = cnt + ? WHERE id = 1"
	prepared, err := proxy.As(account).Conn().PrepareContext(t.Context(), update)
	harness.Must(t, err)
	defer prepared.Close()
	_, err = prepared.ExecContext(t.Context(), 1)
	harness.Must(t, err)
	mustMerge(t, proxy, conn, like)
	harness.Equal(t, "merged", proxy.Statements("merged"), 2)

	env.Admin.MustExec("REVOKE UPDATE ON likes FROM " + account.User)
	harness.Eventually(t, "both to be refused", func() bool {
		_, text := conn.Try(like)
		_, binary := prepared.ExecContext(t.Context(), 1)
		return harness.ErrorCode(text) == 1142 && harness.ErrorCode(binary) == 1142
	})
}

func TestSetRoleBitesAtOnce(t *testing.T) {
	env, proxy := serveLikes(t, "CREATE ROLE $db_writer; GRANT UPDATE ON $db.likes TO $db_writer")
	conn := proxy.As(env.NewAccount("SELECT ON $db.likes", "$db_writer")).Conn()
	for range 2 {
		_, err := conn.Try(like)
		harness.Equal(t, "error without the role", harness.ErrorCode(err), 1142)
		conn.MustExec(env.Expand("SET ROLE $db_writer"))
		mustMerge(t, proxy, conn, like)
		conn.MustExec("SET ROLE NONE")
	}
}

func TestOneProofCoversOnlyShapesThatNeedAndMeanTheSame(t *testing.T) {
	env, proxy := serveLikes(t, "ALTER TABLE likes ADD secret INT DEFAULT 7")
	account := env.NewAccount("SELECT (id, cnt), UPDATE (cnt) ON $db.likes")
	shapes := []string{
		"UPDATE likes l SET cnt = cnt + 1 WHERE id = 1", like + " AND secret = 7", like + " ORDER BY secret",
		"UPDATE likes SET cnt = cnt + 1, secret = 1 WHERE id = 1", "UPDATE likes l SET cnt = cnt + 1 WHERE L.id = 1",
	}
	other, conn, direct := proxy.As(account).Conn(), proxy.As(account).Conn(), env.Direct.As(account).Conn()
	for _, c := range []*harness.Conn{other, conn} {
		mustMerge(t, proxy, c, like)
		for _, sql := range shapes {
			harness.Equal(t, sql, answer(t, c, sql), answer(t, direct, sql))
		}
	}
}

func TestPlainInsertIsNoUpdateOfTheRule(t *testing.T) {
	eachMode(t, func(t *testing.T, _ *harness.Env, proxy *harness.Proxy, _ mode) {
		proxy.Conn().MustExec("INSERT INTO likes (id) VALUES (?)", 77)
		harness.Equal(t, "counted as not_one_row", proxy.NotMerged("not_one_row"), 0)
	})
}
