package backend

import (
	"context"
	"errors"
	"time"
)

const (
	probeTimeout = 2 * time.Second
	// A name may come to lead elsewhere while its old server stays up, so a probe's connection is replaced now and then.
	probeLifetime = 10 * time.Second
	probeRetry    = time.Second
)

// GroupMajoritySQL needs a grant.
const GroupMajoritySQL = "SELECT IF(2*SUM(MEMBER_STATE='UNREACHABLE')>=COUNT(*),'OFF','ON') FROM performance_schema.replication_group_members"

// majoritySQL gives a row with "ON" at its end unless the node has lost its cluster's majority, which leaves read_only off.
var majoritySQL = map[string]string{"group_replication_group_name": GroupMajoritySQL, "wsrep_provider": "SHOW GLOBAL STATUS LIKE 'wsrep_ready'"}

// Only MySQL has offline_mode, and only an administrator can log in to read it.
const standingSQL = ReadOnlySQL + ", 0 /*!50708 OR @@global.offline_mode */"

// Standing is what one server of a list last said of itself.
type Standing struct {
	Address  string
	Writable bool
	Err      error // why it has not said

	identity string
}

// withholds reports whether the server may be serving clients, but does not let hotrow ask.
func (s Standing) withholds() bool {
	const offlineMode = 3032
	code := ErrorCode(s.Err)
	return code != 0 && code != offlineMode || errors.Is(s.Err, ErrAccount)
}

func (s Standing) String() string {
	switch {
	case s.Err != nil:
		return s.Err.Error()
	case s.Writable:
		return s.Address + " is writable"
	default:
		return s.Address + " is read-only"
	}
}

// probe asks one server, on a connection of its own.
type probe struct {
	Standing
	conn      *Conn
	questions []string
	triedAt   time.Time // to log in
}

// refresh keeps its connection for as long as no new one can be had, so that a failover is followed even with a broken account.
func (p *probe) refresh(to *target, searching bool) {
	wait := probeRetry
	if p.conn != nil {
		p.ask()
		if p.conn == nil {
			wait = 0
		} else if !searching {
			wait = probeLifetime
		}
	}
	if time.Since(p.triedAt) < wait {
		return
	}
	p.triedAt = time.Now()
	conn, err := attempt{target: to, address: p.Address, timeout: probeTimeout}.connect(context.Background())
	if err == nil {
		p.close()
		p.conn, p.questions = conn, questionsFor(conn)
		p.ask()
	} else if p.conn == nil {
		p.Standing = Standing{Address: p.Address, Err: err}
	}
}

// questionsFor leaves out what hotrow's account may not ask.
func questionsFor(conn *Conn) []string {
	cluster, _ := conn.Query("SHOW GLOBAL VARIABLES WHERE Variable_name IN ('wsrep_provider','group_replication_group_name') AND Value NOT IN ('','none')")
	if sql := majoritySQL[cluster.Cell(0)]; sql != "" {
		if answer, _ := conn.Query(sql); len(answer.Rows) > 0 {
			return []string{standingSQL, sql}
		}
	}
	return []string{standingSQL}
}

// ask counts a server that can take no client's write as one that is down: it stays the primary until another is writable.
func (p *probe) ask() {
	results, err := p.conn.Run(p.questions...)
	p.Standing = Standing{Address: p.Address}
	switch {
	case err != nil:
		p.Err = errors.New(p.Address + " has stopped answering")
		p.close()
	case results[0].Cell(0) != "0":
		p.identity = p.conn.Server
	case results[0].Cell(1) != "0":
		p.Err = errors.New(p.Address + " is in offline_mode")
	case len(results) > 1 && results[1].Cell(len(results[1].Columns)-1) != "ON":
		p.Err = errors.New(p.Address + " has lost its cluster's majority")
	default:
		p.Writable, p.identity = true, p.conn.Server
	}
}

func (p *probe) close() {
	if p.conn != nil {
		p.conn.close()
		p.conn = nil
	}
}
