package merge

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/internal/net/wire"
	"github.com/hotrow/hotrow/test/harness"
)

// rawConn sends commands that database/sql has no call for.
type rawConn struct {
	*client.Conn
	t *testing.T
}

func connectRaw(t *testing.T, to harness.Endpoint) rawConn {
	conn, err := client.Connect(to.Address, to.Account.User, to.Account.Password, to.Schema, func(c *client.Conn) error {
		c.ReadTimeout = harness.Patience
		c.UnsetCapability(mysql.CLIENT_QUERY_ATTRIBUTES)
		return errors.Join(c.SetCapability(mysql.CLIENT_SESSION_TRACK), c.SetCollation("utf8mb4_general_ci"))
	})
	harness.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return rawConn{conn, t}
}

func (c rawConn) exchange(payload []byte) []byte {
	harness.Must(c.t, c.WritePacket(wire.AppendPacket(nil, 0, payload)))
	reply, err := c.ReadPacket()
	harness.Must(c.t, err)
	return reply
}

// command returns the number of the error in the reply, or 0.
func (c rawConn) command(code byte, body string) int {
	c.ResetSequence()
	reply := c.exchange(append([]byte{code}, body...))
	if reply[0] == mysql.EOF_HEADER { // a switch of plugin, for an account with no password
		reply = c.exchange(nil)
	}
	if reply[0] == mysql.ERR_HEADER {
		return int(binary.LittleEndian.Uint16(reply[1:]))
	}
	return 0
}

func TestChangeOfUserBitesAtOnce(t *testing.T) {
	env, proxy := serveLikes(t, "CREATE USER $db_reader; GRANT SELECT ON $db.likes TO $db_reader")
	conn := connectRaw(t, proxy.Endpoint)
	harness.Equal(t, "as the writer", conn.command(mysql.COM_QUERY, like), 0)
	harness.Equal(t, "change", conn.command(mysql.COM_CHANGE_USER, env.Expand("$db_reader\x00\x00$db\x00\x2d\x00mysql_native_password\x00\x00")), 0)
	harness.Equal(t, "as the reader", conn.command(mysql.COM_QUERY, like), 1142)
	harness.Equal(t, "merged", proxy.Statements("merged"), 1)
}

func TestResetForgetsProofsAndStatements(t *testing.T) {
	env, proxy := serveLikes(t)
	account := env.NewAccount("SELECT, UPDATE ON $db.likes")
	conn := connectRaw(t, proxy.As(account))
	prepared, err := conn.Prepare(like)
	harness.Must(t, err)
	execute := string(binary.LittleEndian.AppendUint32(nil, prepared.ID)) + "\x00\x01\x00\x00\x00"
	harness.Equal(t, "prepared", conn.command(mysql.COM_STMT_EXECUTE, execute), 0)
	harness.Equal(t, "text", conn.command(mysql.COM_QUERY, like), 0)
	env.Admin.MustExec("REVOKE UPDATE ON likes FROM " + account.User)
	harness.Equal(t, "reset", conn.command(mysql.COM_RESET_CONNECTION, ""), 0)
	harness.Equal(t, "prepared after it", conn.command(mysql.COM_STMT_EXECUTE, execute), mysql.ER_UNKNOWN_STMT_HANDLER)
	harness.Equal(t, "text after it", conn.command(mysql.COM_QUERY, like), 1142)
	harness.Equal(t, "merged", proxy.Statements("merged"), 2)
}

func TestExecutionsAfterARefusedValueGetTheServersAnswer(t *testing.T) {
	env, proxy := serveLikes(t)
	env.Admin.MustExec("ALTER TABLE likes ADD city CHAR(6) CHARSET latin1")
	for _, cities := range [][]string{{"\U0001F600", "a"}, {"a", "\U0001F600", "b"}} {
		play := func(at harness.Endpoint) (codes []int) {
			conn := connectRaw(t, at)
			conn.command(mysql.COM_QUERY, "SET NAMES utf8mb4, sql_mode = ''")
			prepared, err := conn.Prepare("UPDATE likes SET cnt = cnt + 1, city = ? WHERE id = ?")
			harness.Must(t, err)
			types := []byte{1, mysql.MYSQL_TYPE_STRING, 0, mysql.MYSQL_TYPE_TINY, 0}
			for _, city := range cities {
				body := slices.Concat(binary.LittleEndian.AppendUint32(nil, prepared.ID), []byte{0, 1, 0, 0, 0, 0}, types, []byte{byte(len(city))}, []byte(city), []byte{1})
				codes, types = append(codes, conn.command(mysql.COM_STMT_EXECUTE, string(body))), []byte{0}
			}
			return codes
		}
		want := play(env.Direct)
		harness.Eventually(t, "the new column", func() bool {
			before := proxy.Statements("merged")
			proxy.Conn().MustExec("UPDATE likes SET cnt = cnt + 1, city = 'a' WHERE id = 1")
			return proxy.Statements("merged") > before
		})
		harness.Equal(t, "errors", fmt.Sprint(play(proxy.Endpoint)), fmt.Sprint(want))
	}
}

func TestForwardedExecuteGetsTheTypesOfAMergedOne(t *testing.T) {
	env, proxy := serveLikes(t)
	conn := connectRaw(t, proxy.Endpoint)
	prepared, err := conn.Prepare("UPDATE likes SET cnt = cnt + ? WHERE id = 1")
	harness.Must(t, err)
	execute := func(typesAndValue ...byte) {
		body := slices.Concat(binary.LittleEndian.AppendUint32(nil, prepared.ID), []byte{0, 1, 0, 0, 0, 0}, typesAndValue)
		harness.Equal(t, "execute", conn.command(mysql.COM_STMT_EXECUTE, string(body)), 0)
	}
	forwarded := func(value ...byte) {
		conn.command(mysql.COM_QUERY, "BEGIN")
		execute(append([]byte{0}, value...)...)
		conn.command(mysql.COM_QUERY, "COMMIT")
	}
	execute(1, mysql.MYSQL_TYPE_TINY, 0, 1)
	forwarded(10)
	execute(1, mysql.MYSQL_TYPE_STRING, 0, 3, '1', '0', '0')
	forwarded(4, '1', '0', '0', '0')
	harness.Equal(t, "total", env.Admin.Int(countLikes), 1111)
	harness.Equal(t, "merged", proxy.Statements("merged"), 2)
}
