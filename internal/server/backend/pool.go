package backend

import (
	"crypto/tls"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/hotrow/hotrow/internal/base/safely"
	"github.com/hotrow/hotrow/internal/base/timing"
	"github.com/hotrow/hotrow/internal/config/rules"
	"github.com/hotrow/hotrow/internal/net/certs"
)

const (
	// After a failed login, callers get the same error for this long rather than each waiting for their own.
	retryAfter = 500 * time.Millisecond
	busyAfter  = 5 * time.Second
)

var errBusy = errors.New("all of limits.backend_connections are busy")

// Pool lends a bounded number of connections.
type Pool struct {
	*connections
	spared int // it takes none of the last so many, unless it has none at all
	lent   int // guarded by mu
	schema string
}

// connections are what a Pool and its shares have in common.
type connections struct {
	site *site
	size int

	mu      sync.Mutex
	inUse   int
	waiting []waiter
	idle    []*Conn
	failed  failedLogin
}

type failedLogin struct {
	err     error
	at      time.Time
	to      *target
	primary *Primary // a new one is tried at once
}

type waiter struct {
	pool    *Pool
	allowed chan struct{}
}

// NewPool returns a Pool that connects on demand.
func NewPool(config rules.Backend, tlsConfig *tls.Config, size int) *Pool {
	return &Pool{connections: &connections{site: newSite(config, tlsConfig), size: size}}
}

// Open is NewPool with the TLS settings of config.
func Open(config rules.Backend, size int) (*Pool, error) {
	tlsConfig, err := certs.ForBackend(config.TLS)
	return NewPool(config, tlsConfig, size), err
}

// Share returns a Pool of the same connections that leaves a quarter of them for other shares.
// So work that is stuck behind one table's lock does not stop the work on other tables.
func (p *Pool) Share() *Pool { return &Pool{connections: p.connections, spared: max(1, p.size/4)} }

// In returns a Pool like p for work on one schema.
func (p *Pool) In(schema string) *Pool {
	return &Pool{connections: p.connections, spared: p.spared, schema: schema}
}

// Annex returns a Pool with connections of its own, which always logs in as p does.
func (p *Pool) Annex(size int) *Pool {
	return &Pool{connections: &connections{site: p.site, size: size}}
}

// Size is the most connections that the Pool opens.
func (p *Pool) Size() int { return p.size }

// Get returns a connection, to be given back with Put. An idle one may have been lost meanwhile.
func (p *Pool) Get() (*Conn, error) {
	if !p.reserve() {
		return nil, errBusy
	}
	to, primary := p.site.target.Load(), p.site.view.Load().primary
	conn, err := p.takeIdle(to, primary)
	if conn == nil && err == nil {
		conn, err = p.site.connect(to)
		if err != nil {
			p.mu.Lock()
			p.failed = failedLogin{err, time.Now(), to, primary}
			p.mu.Unlock()
		}
	}
	if err != nil {
		p.release()
		return nil, err
	}
	conn.useSchema(p.schema)
	return conn, nil
}

func (p *Pool) reserve() bool {
	p.mu.Lock()
	if p.take() {
		p.mu.Unlock()
		return true
	}
	w := waiter{p, make(chan struct{})}
	p.waiting = append(p.waiting, w)
	p.mu.Unlock()
	select {
	case <-w.allowed:
		return true
	case <-time.After(busyAfter):
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.Index(p.waiting, w)
	if i >= 0 {
		p.waiting = slices.Delete(p.waiting, i, i+1)
	}
	return i < 0
}

// take needs p.mu.
func (p *Pool) take() bool {
	if p.inUse >= p.size || p.lent > 0 && p.inUse >= p.size-p.spared {
		return false
	}
	p.inUse, p.lent = p.inUse+1, p.lent+1
	return true
}

func (p *Pool) release() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.inUse, p.lent = p.inUse-1, p.lent-1
	p.waiting = slices.DeleteFunc(p.waiting, func(w waiter) bool {
		taken := w.pool.take()
		if taken {
			close(w.allowed)
		}
		return taken
	})
}

func (p *Pool) takeIdle(to *target, primary *Primary) (*Conn, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for last, conn := range slices.Backward(p.idle) {
		p.idle = p.idle[:last]
		if p.site.mayLend(conn, to) {
			return conn, nil
		}
		go conn.close()
	}
	if p.failed.to == to && p.failed.primary == primary && time.Since(p.failed.at) < retryAfter {
		return nil, p.failed.err
	}
	return nil, nil
}

// Put gives back a connection that has no open transaction.
// A broken one takes the idle ones with it, since they reach the same server.
func (p *Pool) Put(conn *Conn) {
	defer p.release()
	if conn.broken || conn.retired {
		conn.close()
		p.CloseIdle()
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, conn)
	if all := p.connections; conn.resting == nil {
		conn.resting = time.AfterFunc(timing.Silence, func() { all.rest(conn) })
	}
	if !conn.autocommit {
		conn.resting.Reset(timing.Silence - time.Since(conn.heardAt))
	}
}

// rest takes an idle connection off the short wait_timeout of transactions, before the server ends it.
func (all *connections) rest(conn *Conn) {
	p := &Pool{connections: all}
	p.mu.Lock()
	i := slices.Index(p.idle, conn)
	taken := i >= 0 && !conn.autocommit && p.take()
	if taken {
		p.idle = slices.Delete(p.idle, i, i+1)
	}
	p.mu.Unlock()
	if taken {
		conn.broken = conn.useAutocommit(true) != nil
		p.Put(conn)
	}
}

// Do lends a connection to work, and a new one if the first turns out to be lost or outdated.
// So work must be safe to repeat. It must not borrow a second connection.
func (p *Pool) Do(work func(*Conn) error) error {
	for retried := false; ; retried = true {
		conn, err := p.Get()
		if err != nil {
			return err
		}
		err = safely.Call(func() error { return work(conn) })
		if err != nil {
			conn.Rollback()
		}
		lost := conn.broken || errors.Is(err, ErrGrantsChanged) || errors.Is(err, ErrDefaultsChanged)
		p.Put(conn)
		if err == nil || !lost || retried {
			return err
		}
	}
}

// Ask is Do for work that has a result.
func Ask[T any](p *Pool, work func(*Conn) (T, error)) (result T, err error) {
	err = p.Do(func(conn *Conn) (err error) {
		result, err = work(conn)
		return err
	})
	return result, err
}

// Run is Do for statements in one round trip.
func (p *Pool) Run(statements ...string) ([]Result, error) {
	return Ask(p, func(conn *Conn) ([]Result, error) { return conn.Run(statements...) })
}

// CloseIdle closes every connection that is not lent.
func (p *Pool) CloseIdle() {
	p.mu.Lock()
	idle := p.idle
	p.idle = nil
	p.mu.Unlock()
	for _, conn := range idle {
		conn.close()
	}
}
