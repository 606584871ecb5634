package txgroup

import (
	"strings"
	"testing"

	"github.com/hotrow/hotrow/test/harness"
)

func TestEnding(t *testing.T) {
	s := newScene(t, rule)
	s.run("nobody is answered before the commit, and a rollback undoes one member", func(s *scene) {
		host, second, third := s.host(), s.join(), s.join()
		s.pass(host, "COMMIT", second)
		harness.Equal(s.t, "the second sees", second.Int(total), 2)
		s.pass(second, "ROLLBACK", third)
		harness.Equal(s.t, "the third sees", third.Int(total), 2)
		harness.Equal(s.t, "early answers", len(host.pending)+len(second.pending), 0)
		s.expectStored(0)
		third.MustExec("COMMIT")
		s.expect("COMMIT", host, 0)
		s.expect("ROLLBACK", second, 0)
		s.expectStored(2)
		harness.Equal(s.t, "grouped", s.proxy.Metric("hotrow_group_transactions_sum"), 2)
	})
	for sql, c := range map[string]struct {
		code   int
		stored int64
		ends   bool
	}{
		"BEGIN": {0, 2, true}, "COMMIT AND CHAIN": {0, 2, true}, "ROLLBACK AND CHAIN": {0, 1, true}, "CREATE TABLE made (n INT)": {0, 2, true},
		"DROP TABLE IF EXISTS absent": {0, 2, true}, "CREATE TABLE (": {1064, 1, false}, "COMMIT nonsense": {1064, 1, false},
		"SET autocommit = 1": {0, 1, false}, "ROLLBACK TO absent": {1305, 1, false}, "COMMIT TRANSACTION": {1064, 1, false},
		"INSERT INTO log VALUES (1)": {1136, 1, false}, "SELECT @@identity": {0, 1, false}, "SELECT @@warning_count": {0, 1, false},
	} {
		s.run(sql, func(s *scene) {
			host, guest := s.pair()
			if s.send(guest, sql, c.code); !c.ends {
				harness.Equal(s.t, "the guest still sees", guest.Int(total), 2)
			}
			guest.MustExec("ROLLBACK")
			s.expect("the host", host, 0)
			s.expectStored(c.stored)
		})
	}
	s.run("turning autocommit on commits", func(s *scene) {
		host, guest := s.pair("SET autocommit = 0")
		guest.MustExec("SET autocommit = 1")
		s.expectStored(2)
		s.expect("the host", host, 0)
	})
	s.run("a guest hangs up", func(s *scene) {
		host, guest := s.pair()
		_ = guest.Close()
		s.expect("the host", host, 0)
		s.expectStored(1)
	})
	s.run("savepoints are each member's own", func(s *scene) {
		host, guest := s.host(), s.join()
		host.MustExec("SAVEPOINT a")
		host.MustExec(s.bump())
		s.pass(host, "COMMIT", guest)
		s.send(guest, "ROLLBACK TO a", 1305)
		for _, sql := range []string{"SAVEPOINT A", s.bump(), "SAVEPOINT b", s.bump(), "ROLLBACK TO a", "COMMIT"} {
			guest.MustExec(sql)
		}
		s.expect("the host", host, 0)
		s.expectStored(3)
	})
	for _, next := range []string{"COMMIT AND CHAIN", "BEGIN", "START TRANSACTION WITH CONSISTENT SNAPSHOT"} {
		s.run("the next transaction has its own level after "+next, func(s *scene) {
			host := s.host()
			host.MustExec(next)
			before := host.Int("SELECT n FROM other")
			s.Admin.MustExec(bumpOther)
			harness.Equal(s.t, "a repeated read", host.Int("SELECT n FROM other"), before)
			host.MustExec("COMMIT")
		})
	}
	s.run("a guest has its own right to send several statements", func(s *scene) {
		host, guest := &client{Conn: s.proxy.Conn()}, s.client("BEGIN")
		host.MustExec("BEGIN")
		host.MustExec(s.bump())
		guest.pending = guest.Start(s.bump() + ";" + s.bump())
		harness.Eventually(s.t, "a wait", func() bool { return s.waiting() > 0 })
		s.pass(host, "COMMIT", guest)
		guest.MustExec("COMMIT")
		s.expect("the host", host, 0)
		s.expectStored(3)
		s.send(host, "DO 1; DO 2", 1064)
	})
}

func TestWhatCannotRunSharedRollsBackOnlyItsMemberAndOnlyOnce(t *testing.T) {
	s := newScene(t, rule+"- {table: $db.likes, columns: [n], ack: memory}",
		"CREATE TABLE likes (id INT PRIMARY KEY, n INT)", "CREATE TABLE heap (n INT) ENGINE=MyISAM",
		"CREATE TABLE watched (n INT)", "CREATE TRIGGER watch BEFORE INSERT ON watched FOR EACH ROW SET NEW.n = @user",
		"CREATE TABLE lax (n INT)", "CREATE TRIGGER relax BEFORE INSERT ON lax FOR EACH ROW SET foreign_key_checks = 0",
		"CREATE TABLE owned (n INT, dice DOUBLE DEFAULT (RAND()))", "CREATE PROCEDURE undo_all() ROLLBACK",
		"CREATE FUNCTION me() RETURNS INT NO SQL RETURN CONNECTION_ID()")
	for _, sql := range []string{
		"CALL undo_all()", "DROP PREPARE absent", "SET @a = 1", "SET time_zone = '+01:00'", "UPDATE other SET n = @a", "SELECT me() FROM other", "INSERT INTO heap VALUES (1)",
		"INSERT INTO watched VALUES (1)", "INSERT INTO lax VALUES (1)", "INSERT INTO owned (n) VALUES (1)", "CREATE TEMPORARY TABLE scratch (n INT)",
		"UPDATE likes SET n = 0", "SELECT n FROM likes", bumpOther + "; COMMIT", "SET autocommit = 0",
		"SELECT REPEAT('x', 3000000) FROM hot", "SELECT n FROM other /*" + strings.Repeat("x", 70_000) + "*/",
	} {
		s.run(sql[:min(len(sql), 40)], func(s *scene) {
			host, guest := s.pair()
			s.send(guest, sql, restart)
			s.expect("the host", host, 0)
			s.expectStored(1)
			before, retry := s.alone("unshareable"), s.client()
			for _, again := range []string{"BEGIN", s.bump(), sql, "ROLLBACK"} {
				_, err := retry.Try(again)
				harness.Equal(s.t, "a second restart", harness.ErrorCode(err) == restart, false)
			}
			harness.Equal(s.t, "not grouped again", s.alone("unshareable"), before+1)
		})
	}
	harness.Equal(t, "rolled back", s.rolledBack("unshareable"), float64(s.kind))
}

func TestTriggersAndFunctionsThatLeaveTheSessionAloneRunShared(t *testing.T) {
	s := newScene(t, rule, "CREATE TRIGGER audit AFTER UPDATE ON hot FOR EACH ROW INSERT INTO log (n) VALUES (NEW.n)",
		"CREATE FUNCTION twice(x INT) RETURNS INT DETERMINISTIC BEGIN DECLARE y INT; SET y = 2 * x; RETURN (y); END")
	host, guest := s.pair()
	harness.Equal(t, "a function", guest.Int("SELECT twice(n) FROM hot WHERE id = ?", 1), 4)
	guest.MustExec("COMMIT")
	s.expect("the host", host, 0)
	harness.Equal(t, "the log", s.Admin.Text("SELECT n FROM log ORDER BY id"), "1\n2")
}

func TestWhoJoins(t *testing.T) {
	s := newScene(t, rule, "CREATE PROCEDURE scratch() CREATE TEMPORARY TABLE other (n INT)",
		"CREATE PROCEDURE half() BEGIN START TRANSACTION; INSERT INTO log (n) VALUES (77); INSERT INTO hot VALUES (2, 0), (2, 0); END")
	s.run("one that a failed procedure has begun", func(s *scene) {
		host, conn := s.host(), s.client()
		s.send(conn, "CALL half()", 1062)
		conn.Text("SELECT n FROM other")
		conn.pending = conn.Start(s.bump())
		s.await(s.bump())
		host.MustExec("ROLLBACK")
		s.expect("its update", conn, 0)
		conn.MustExec("COMMIT")
		harness.Equal(s.t, "its earlier rows", s.Admin.Int("SELECT COUNT(*) FROM log WHERE n = 77"), 1)
	})
	for _, c := range [][]string{
		{"options", "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ", "BEGIN"},
		{"options", "SET SESSION TRANSACTION ISOLATION LEVEL SERIALIZABLE", "BEGIN"},
		{"options", "START TRANSACTION WITH CONSISTENT SNAPSHOT"},
		{"options", "SET autocommit = 0", "SAVEPOINT a"},
		{"options", "BEGIN", "COMMIT AND CHAIN"},
		{"wrote_earlier", "BEGIN", bumpOther},
		{"wrote_earlier", "BEGIN", "SELECT n FROM other FOR UPDATE"},
		{"temporary_table_or_lock", "CREATE TEMPORARY TABLE log (n INT)", "BEGIN"},
		{"temporary_table_or_lock", "CALL scratch()", "BEGIN", "ROLLBACK", "BEGIN"},
		{"temporary_table_or_lock", "DO GET_LOCK('$db', 0)", "BEGIN"},
		{"session", "SET completion_type = CHAIN", "BEGIN"},
	} {
		s.run(strings.Join(c, "; "), func(s *scene) {
			before, host, conn := s.alone(c[0]), s.host(), s.client(c[1:]...)
			conn.pending = conn.Start(s.bump())
			s.await(s.bump())
			host.MustExec("ROLLBACK") // a commit could fail it under snapshot isolation
			s.expect("its update", conn, 0)
			conn.MustExec("COMMIT AND NO CHAIN")
			harness.Equal(s.t, "counted", s.alone(c[0]), before+1)
		})
	}
	s.run("after plain reads, or at a level that it has named", func(s *scene) {
		host, guest := s.host(), s.join("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
		s.pass(host, "COMMIT", guest)
		s.expectStored(0)
		guest.MustExec("COMMIT")
		s.expect("the host", host, 0)
	})
	s.run("other settings or another account wait for the commit", func(s *scene) {
		host, zoned := s.host(), s.join("SET time_zone = '+03:00'")
		s.pass(host, "COMMIT", zoned)
		s.expect("the host", host, 0)
		root := &client{Conn: s.proxy.As(s.Root).Conn()}
		root.MustExec("SET time_zone = '+03:00'")
		root.MustExec("BEGIN")
		root.pending = root.Start(s.bump())
		harness.Eventually(s.t, "a wait", func() bool { return s.waiting() > 0 })
		s.pass(zoned, "COMMIT", root)
		s.expect("the second host", zoned, 0)
		root.MustExec("COMMIT")
	})
	s.run("NOWAIT and SKIP LOCKED do not wait", func(s *scene) {
		host, conn := s.host(), s.client("BEGIN")
		harness.Equal(s.t, "rows", len(conn.Rows(total+" FOR UPDATE SKIP LOCKED")), 0)
		conn.MustExec("BEGIN")
		_, err := conn.Try(total + " FOR UPDATE NOWAIT")
		harness.Equal(s.t, "refused", err != nil, true)
		conn.MustExec("ROLLBACK")
		host.MustExec("COMMIT")
	})
	s.run("one that waits holds no metadata lock", func(s *scene) {
		host, guest := s.host(), s.client("BEGIN", "SELECT * FROM log")
		guest.pending = guest.Start(s.bump())
		harness.Eventually(s.t, "a wait", func() bool { return s.waiting() > 0 })
		s.Admin.MustExec("ALTER TABLE log ADD note INT")
		s.pass(host, "COMMIT", guest)
		guest.MustExec("INSERT INTO log (note) VALUES (1)")
		guest.MustExec("COMMIT")
		s.expect("the host", host, 0)
	})
}

func TestAGuestDoesNotGainItsHostsPrivileges(t *testing.T) {
	s := newScene(t, rule)
	account := s.NewAccount("SELECT, UPDATE ON *.*", "SELECT, UPDATE ON $db.hot")
	older := &client{Conn: s.proxy.As(account).Conn()}
	older.MustExec("BEGIN")
	s.Admin.MustExec("REVOKE UPDATE ON *.* FROM " + account.User)
	newer := &client{Conn: s.proxy.As(account).Conn()}
	newer.MustExec("BEGIN")
	older.MustExec(s.bump())
	newer.pending = newer.Start(s.bump())
	harness.Eventually(t, "a wait", func() bool { return s.waiting() > 0 })
	s.pass(older, "COMMIT", newer)
	s.send(newer, bumpOther, 1142)
	newer.MustExec("COMMIT")
	s.expect("the host", older, 0)
	harness.Equal(t, "grouped", s.proxy.Metric("hotrow_group_transactions_sum"), 2)
}
