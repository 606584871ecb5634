package backend

import (
	"errors"
	"time"
)

const (
	probeTimeout = 2 * time.Second
	// A name may come to lead elsewhere while its old server stays up, so a probe's connection is replaced now and then.
	probeLifetime = 10 * time.Second
	probeRetry    = time.Second
)

// Standing is what one server of a list last said of itself.
type Standing struct {
	Address  string
	Writable bool
	Err      error // why it has not said

	identity string
}

// withholds reports whether the server is up, but does not let hotrow ask.
func (s Standing) withholds() bool { return ErrorCode(s.Err) != 0 || errors.Is(s.Err, ErrAccount) }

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
	conn    *Conn
	triedAt time.Time // to log in
}

// refresh keeps its connection for as long as no new one can be had, so that a failover is followed even with a broken account.
func (p *probe) refresh(to *target, searching bool) {
	wait := probeRetry
	if p.conn != nil {
		if p.ask(); p.conn == nil {
			wait = 0
		} else if !searching {
			wait = probeLifetime
		}
	}
	if time.Since(p.triedAt) < wait {
		return
	}
	p.triedAt = time.Now()
	conn, err := attempt{target: to, address: p.Address, timeout: probeTimeout}.connect()
	if err == nil {
		p.close()
		p.conn = conn
		p.ask()
	} else if p.conn == nil {
		p.Standing = Standing{Address: p.Address, Err: err}
	}
}

func (p *probe) ask() {
	socket := p.conn.socket
	defer time.AfterFunc(probeTimeout, func() { _ = socket.Close() }).Stop()
	results, err := p.conn.Run(ReadOnlySQL)
	if err != nil {
		p.Standing = Standing{Address: p.Address, Err: errors.New(p.Address + " has stopped answering")}
		p.close()
		return
	}
	p.Standing = Standing{Address: p.Address, Writable: string(results[0].Rows[0][0]) == "0", identity: p.conn.Server}
}

func (p *probe) close() {
	if p.conn != nil {
		p.conn.close()
		p.conn = nil
	}
}
