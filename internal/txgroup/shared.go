package txgroup

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/internal/session"
	"github.com/hotrow/hotrow/internal/wire"
	"github.com/hotrow/hotrow/rewrite"
)

const (
	maxPrepared      = 256  // on one host
	connectionKilled = 1927 // MariaDB's last words
)

// execute runs a guest's command on the host's connection. With a reason the guest must go, and with an error everyone.
func (g *group) execute(m *member, r request) (*wire.Transcript, rewrite.Reason, error) {
	if !r.inspects {
		if err := g.verify(); err != nil {
			return nil, "", err
		}
	}
	m.setRunning(true)
	defer m.setRunning(false)
	packet := wire.AppendPacket(nil, 0, r.Payload)
	if r.SQL != "" {
		id, err := g.prepare(r.Command)
		if id == 0 {
			return nil, reasonUnshareable, err
		}
		wire.SetStatementID(packet[len(packet)-len(r.Payload):], id)
	}
	swaps := r.usesInsertID && g.latest != m
	handover := append(g.handover(m, swaps), g.allowSeveral(r.multiStatements)...)
	replies, err := g.Pipeline(append(handover, packet)...)
	m.setRunning(false)
	tooLarge := errors.Is(err, session.ErrReplyTooLarge)
	if err != nil && !tooLarge {
		return nil, "", err
	}
	if slices.ContainsFunc(replies[:len(handover)], failed) {
		return nil, "", errSpoiled
	}
	if m.begun = true; swaps {
		g.latest.insertID, g.latest = replies[0].Cell(0), m
	}
	if tooLarge {
		return nil, reasonUnshareable, nil
	}
	return g.judge(m, replies[len(handover)])
}

func failed(reply *wire.Transcript) bool { return reply.ErrorCode != 0 }

// handover returns what must come before a guest's statement. With swaps, the first takes one LAST_INSERT_ID() out and puts its own in.
func (g *group) handover(m *member, swaps bool) (commands [][]byte) {
	if swaps {
		commands = append(commands, g.query(selectInsertID+",LAST_INSERT_ID("+m.insertID+") LIMIT 1"))
	}
	if m.begun {
		return commands
	}
	if !g.shared {
		// This ends the wait of a guest that was killed, and so has no connection to kill the host's query from.
		longest := g.trace.row.table.Rule.Rule.Group.MaxWait + 2*time.Second
		g.shared, commands = true, append(commands, g.limitWaits(longest))
		commands = append(commands, g.query("SAVEPOINT "+firstSavepoint))
	}
	return append(commands, g.query("SAVEPOINT "+guestSavepoint))
}

func (g *group) limitWaits(longest time.Duration) []byte {
	return g.query(fmt.Sprintf("SET innodb_lock_wait_timeout=%d, lock_wait_timeout=%d",
		min(longest, g.peers.lockWait)/time.Second, min(longest, g.peers.tableLockWait)/time.Second))
}

// allowSeveral follows drivers that turn multi-statements on for one batch.
func (g *group) allowSeveral(allow bool) [][]byte {
	if allow == g.multiStatements {
		return nil
	}
	option := byte(mysql.MYSQL_OPTION_MULTI_STATEMENTS_OFF)
	if g.multiStatements = allow; allow {
		option = mysql.MYSQL_OPTION_MULTI_STATEMENTS_ON
	}
	return [][]byte{wire.AppendPacket(nil, 0, []byte{mysql.COM_SET_OPTION, option, 0})}
}

// prepare returns 0 if the host's connection cannot have the statement.
func (g *group) prepare(command session.Command) (uint32, error) {
	key := [2]string{command.SQL, command.Types} // the server keeps the types that a statement last ran with
	if id := g.prepared[key]; id != 0 || len(g.prepared) >= maxPrepared {
		return id, nil
	}
	replies, err := g.Pipeline(wire.AppendCommand(nil, mysql.COM_STMT_PREPARE, command.SQL, g.Capabilities))
	if err != nil || replies[0].ErrorCode != 0 {
		g.doubtful = true
		return 0, err
	}
	if g.prepared == nil {
		g.prepared = map[[2]string]uint32{}
	}
	g.prepared[key] = replies[0].StatementID
	return replies[0].StatementID, nil
}

// judge sees whether a reply has left the transaction standing.
func (g *group) judge(m *member, reply *wire.Transcript) (*wire.Transcript, rewrite.Reason, error) {
	code := reply.ErrorCode
	switch g.doubtful = g.doubtful || code != 0; {
	case code == 0 && reply.Status&mysql.SERVER_STATUS_IN_TRANS == 0:
		return nil, "", errSpoiled
	case code == mysql.ER_LOCK_DEADLOCK, code == mysql.ER_CHECKREAD, code == mysql.ER_LOCK_WAIT_TIMEOUT && g.Settings.RollbackOnTimeout:
		if err := g.verify(); err != nil {
			m.failure, g.deadlocked = reply.Err(), true
			return nil, "", err
		}
	case code == connectionKilled, code == mysql.ER_SERVER_SHUTDOWN:
		return nil, "", errSpoiled
	case code != 0 && session.IsDenied(reply.Err()): // the guest has proved its own right
		return nil, reasonUnshareable, nil
	}
	return reply, "", nil
}

// verify asks whether an error has ended the transaction, since an error carries no flags.
func (g *group) verify() error {
	if !g.doubtful {
		return nil
	}
	replies, err := g.Pipeline(wire.AppendCommand(nil, mysql.COM_PING, "", g.Capabilities))
	if g.doubtful = false; err != nil || replies[0].Status&mysql.SERVER_STATUS_IN_TRANS == 0 {
		return cmp.Or(err, errSpoiled)
	}
	return nil
}

// restore leaves the host's connection as it was but for LAST_INSERT_ID(), and reads what the members must know.
func (g *group) restore() error {
	var commands [][]byte
	for _, id := range g.prepared {
		commands = append(commands, wire.AppendClose(nil, id))
	}
	read := selectInsertID
	if g.MariaDB {
		read += ",CAST(@@last_gtid AS BINARY)"
	}
	queries := append([][]byte{g.query(read + " LIMIT 1"), g.limitWaits(math.MaxInt64)}, g.allowSeveral(g.MultiStatements)...)
	for range tries {
		replies, err := g.Pipeline(append(commands, queries...)...)
		if commands = nil; err != nil {
			return err
		}
		if !slices.ContainsFunc(replies, failed) {
			g.latest.insertID, g.gtid = replies[0].Cell(0), cmp.Or(g.gtid, replies[0].Cell(1))
			return nil
		}
	}
	return errSpoiled
}
