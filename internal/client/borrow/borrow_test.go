package borrow

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/internal/base/timing"
	"github.com/hotrow/hotrow/internal/client/session"
	"github.com/hotrow/hotrow/internal/net/wire"
	"github.com/hotrow/hotrow/internal/server/backend"
	"github.com/hotrow/hotrow/test/harness"
)

// lender answers each command with an OK, unless it is told otherwise.
type lender struct {
	session.Conn
	session.State
	t *testing.T

	refusals   map[string]uint16 // by how a command's description starts
	lost       bool
	rolledBack bool
	sent       []string
	statements uint32
}

func lend(t *testing.T) (*lender, *Conn) {
	l := &lender{t: t, refusals: map[string]uint16{}}
	l.Settings = session.Settings{LockWait: 50 * time.Second, TableLockWait: 70 * time.Second, IdleTimeout: time.Hour}
	l.Transaction.Status = mysql.SERVER_STATUS_AUTOCOMMIT
	return l, From(session.Client{Conn: l, State: &l.State})
}

func describe(payload []byte) string {
	switch payload[0] {
	case mysql.COM_STMT_PREPARE:
		return "prepare " + string(payload[1:])
	case mysql.COM_STMT_EXECUTE:
		return fmt.Sprint("execute ", binary.LittleEndian.Uint32(payload[1:]))
	case mysql.COM_STMT_CLOSE:
		return fmt.Sprint("close ", binary.LittleEndian.Uint32(payload[1:]))
	case mysql.COM_SET_OPTION:
		return fmt.Sprint("several ", payload[1] == mysql.MYSQL_OPTION_MULTI_STATEMENTS_ON)
	case mysql.COM_PING:
		return "ping"
	default:
		return string(payload[1:])
	}
}

func (l *lender) answer(command byte, description string) []byte {
	for start, code := range l.refusals {
		if strings.HasPrefix(description, start) {
			return wire.AppendError(nil, 1, mysql.NewError(code, "refused"))
		}
	}
	if command == mysql.COM_STMT_PREPARE {
		l.statements++
		return wire.AppendPacket(nil, 1, append(binary.LittleEndian.AppendUint32([]byte{0}, l.statements), make([]byte, 7)...))
	}
	if l.rolledBack {
		return wire.OK{}.Append(nil, 1)
	}
	return wire.OK{Status: mysql.SERVER_STATUS_IN_TRANS}.Append(nil, 1)
}

func (l *lender) Pipeline(commands ...[]byte) (replies []*wire.Transcript, err error) {
	for _, packet := range commands {
		command, description := packet[4], describe(packet[4:])
		l.sent = append(l.sent, description)
		if l.lost {
			return replies, io.ErrUnexpectedEOF
		}
		if command != mysql.COM_STMT_CLOSE {
			reply, err := wire.ParseTranscript(command, 0, l.answer(command, description))
			harness.Must(l.t, err)
			replies = append(replies, reply)
		}
	}
	return replies, nil
}

// expectSent takes what was sent since it was last called.
func (l *lender) expectSent(want ...string) {
	l.t.Helper()
	harness.Equal(l.t, "sent", strings.Join(l.sent, "; "), strings.Join(want, "; "))
	l.sent = nil
}

func begun(t *testing.T) (*lender, *Conn) {
	l, c := lend(t)
	c.Begin(time.Minute, time.Hour, 0)
	harness.Must(t, c.Flush())
	l.expectSent("SET autocommit=0, innodb_lock_wait_timeout=50, lock_wait_timeout=70, wait_timeout=10")
	return l, c
}

func text(sql string) session.Command {
	return session.Command{Payload: append([]byte{mysql.COM_QUERY}, sql...)}
}

func execution(types string) session.Command {
	return session.Command{Payload: []byte{mysql.COM_STMT_EXECUTE, 99, 0, 0, 0, 0, 1, 0, 0, 0}, SQL: "UPDATE ?", Types: types}
}

func TestAStatementIsPreparedOnceForEachListOfTypes(t *testing.T) {
	l, c := lend(t)
	ints, strs := execution("int"), execution("string")
	for _, command := range []session.Command{ints, text("UPDATE 1"), ints, strs} {
		c.Prepare(command)
	}
	harness.Must(t, c.Flush())
	l.expectSent("prepare UPDATE ?", "prepare UPDATE ?")
	payload := bytes.Clone(ints.Payload)
	c.Run(strs)
	c.Run(ints)
	harness.Must(t, c.Flush())
	l.expectSent("execute 2", "execute 1")
	harness.Equal(t, "the client's own command is left alone", bytes.Equal(ints.Payload, payload), true)
}

func TestAStatementThatCannotBePreparedIsNeitherRunNorTriedAgain(t *testing.T) {
	l, c := lend(t)
	l.refusals["prepare"] = mysql.ER_PARSE_ERROR
	command := execution("int")
	c.Prepare(command)
	harness.Must(t, c.Flush())
	harness.Equal(t, "needs preparing", c.Needs(command), false)
	harness.Must(t, c.Return())
	l.expectSent("prepare UPDATE ?")
}

func TestOnlyAVitalFailureSpoilsTheTransaction(t *testing.T) {
	l, c := begun(t)
	l.refusals = map[string]uint16{"INSERT": mysql.ER_DUP_ENTRY, "SAVEPOINT": mysql.ER_QUERY_INTERRUPTED}
	clients := c.Run(text("INSERT"))
	harness.Must(t, c.Flush())
	harness.Equal(t, "the client's error", clients.ErrorCode, mysql.ER_DUP_ENTRY)
	c.Query("SAVEPOINT s")
	behind := c.Run(text("UPDATE"))
	err := c.Flush()
	harness.Equal(t, "spoiled", errors.Is(err, ErrSpoiled), true)
	harness.Equal(t, "the server's error", backend.ErrorCode(err), mysql.ER_QUERY_INTERRUPTED)
	harness.Equal(t, "the command behind it has its reply", behind.Transcript != nil, true)
	l.lost = true
	c.Query("SAVEPOINT s")
	harness.Equal(t, "a lost link", c.Flush(), io.ErrUnexpectedEOF)
}

func fate(err error) string {
	switch {
	case err == nil:
		return "committed"
	case errors.Is(err, ErrSpoiled):
		return "spoiled"
	case errors.Is(err, session.ErrOutcomeUnknown) && backend.ErrorCode(err) == 0:
		return "unknown"
	default:
		return err.Error()
	}
}

func TestCommitHasThreeOutcomes(t *testing.T) {
	for code, want := range map[uint16]string{
		mysql.ER_LOCK_DEADLOCK: "spoiled", mysql.ER_OPTION_PREVENTS_STATEMENT: "spoiled", mysql.ER_QUERY_INTERRUPTED: "spoiled",
		mysql.ER_ERROR_DURING_COMMIT: "unknown", mysql.ER_SERVER_SHUTDOWN: "unknown",
	} {
		l, c := begun(t)
		l.refusals["COMMIT"] = code
		harness.Equal(t, fmt.Sprint("after error ", code), fate(c.Commit()), want)
		harness.Equal(t, "the result is unknown", c.Result == Unknown, want == "unknown")
		l.expectSent(commitSQL)
	}
	for lost, want := range map[bool]string{false: "committed", true: "unknown"} {
		l, c := begun(t)
		l.lost = lost
		harness.Equal(t, fmt.Sprint("with the link lost: ", lost), fate(c.Commit()), want)
		l.expectSent(commitSQL)
	}
}

func TestCommitWaitsForAKillAndIsNotSentIfThatHasStruck(t *testing.T) {
	for name, c := range map[string]struct {
		takes time.Duration
		fatal bool
		want  string
		sent  []string
	}{
		"harmless":       {timing.Moment, false, "committed", []string{"ping", commitSQL}},
		"fatal":          {timing.Moment, true, "spoiled", []string{"ping"}},
		"never answered": {time.Hour, false, "spoiled", nil},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l, conn := begun(t)
				harness.Equal(t, "the KILL has the shield", l.Shield.Hold(timing.Stall), true)
				l.Shield.Hit.Store(true)
				defer time.AfterFunc(c.takes, func() {
					l.lost = c.fatal
					l.Shield.Release()
				}).Stop()
				harness.Equal(t, "outcome", fate(conn.Commit()), c.want)
				l.expectSent(c.sent...)
			})
		})
	}
}

func TestReturnRestoresWhatWasChangedAndNothingElse(t *testing.T) {
	const timeouts = "innodb_lock_wait_timeout=50, lock_wait_timeout=70, wait_timeout=3600"
	for name, c := range map[string]struct {
		use  func(*Conn)
		want []string
	}{
		"text":             {func(c *Conn) { c.Run(text("UPDATE")) }, nil},
		"limits":           {func(c *Conn) { c.Limit(0, 0, 0) }, []string{"SET " + timeouts}},
		"a transaction":    {func(c *Conn) { c.Begin(0, 0, 0) }, []string{"SET autocommit=1, " + timeouts}},
		"a prepared one":   {func(c *Conn) { c.Prepare(execution("")) }, []string{"close 1", "ping"}},
		"several":          {func(c *Conn) { c.AllowSeveral(true) }, []string{"several false"}},
		"several and back": {func(c *Conn) { c.AllowSeveral(true); c.AllowSeveral(false) }, nil},
	} {
		t.Run(name, func(t *testing.T) {
			l, conn := lend(t)
			c.use(conn)
			harness.Must(t, conn.Flush())
			l.sent = nil
			harness.Must(t, conn.Return())
			l.expectSent(c.want...)
		})
	}
}

func TestAConnectionThatCannotBeRestoredMustEnd(t *testing.T) {
	l, c := begun(t)
	c.Prepare(execution(""))
	harness.Must(t, c.Flush())
	l.refusals["SET"] = mysql.ER_QUERY_INTERRUPTED
	harness.Equal(t, "outcome", fate(c.Return()), "unknown")
	sent := strings.Join(l.sent, "; ")
	harness.Equal(t, "tried again", strings.Count(sent, "SET") > 1, true)
	harness.Equal(t, "closes", strings.Count(sent, "close"), 1)
}
