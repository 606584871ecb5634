package backend

import (
	"crypto/tls"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hotrow/hotrow/internal/rules"
)

const (
	// After a failed login, callers get the same error for this long rather than each waiting for their own.
	retryAfter = 500 * time.Millisecond
	busyAfter  = 5 * time.Second
)

var errBusy = errors.New("all of limits.backend_connections are busy")

// Pool lends a bounded number of connections.
type Pool struct {
	target atomic.Pointer[target]
	slots  chan struct{}

	mu       sync.Mutex
	idle     []*Conn
	failure  error
	failedAt time.Time
}

// target is where and how new connections log in.
type target struct {
	config rules.Backend
	tls    *tls.Config
}

// NewPool returns a Pool that connects on demand.
func NewPool(config rules.Backend, tlsConfig *tls.Config, size int) *Pool {
	p := &Pool{slots: make(chan struct{}, size)}
	p.target.Store(&target{config, tlsConfig})
	return p
}

// Use sets how connections log in from now on. Those of another account are not lent again.
func (p *Pool) Use(config rules.Backend, tlsConfig *tls.Config) {
	if p.target.Swap(&target{config, tlsConfig}).config != config {
		p.CloseIdle()
		p.mu.Lock()
		defer p.mu.Unlock()
		p.failedAt = time.Time{}
	}
}

// Follow makes the Pool log in as another one now does.
func (p *Pool) Follow(other *Pool) {
	t := other.target.Load()
	p.Use(t.config, t.tls)
}

// Size is the most connections that the Pool opens.
func (p *Pool) Size() int { return cap(p.slots) }

// Get returns a connection, to be given back with Put. An idle one may have been lost meanwhile.
func (p *Pool) Get() (*Conn, error) {
	select {
	case p.slots <- struct{}{}:
	case <-time.After(busyAfter):
		return nil, errBusy
	}
	conn, err := p.takeIdle()
	if conn == nil && err == nil {
		to := p.target.Load()
		if conn, err = connect(to.config, to.tls); err != nil {
			err = fmt.Errorf("logging in to %s as %q: %w", to.config.Address, to.config.User, err)
			p.mu.Lock()
			p.failure, p.failedAt = err, time.Now()
			p.mu.Unlock()
		}
	}
	if err != nil {
		<-p.slots
	}
	return conn, err
}

func (p *Pool) takeIdle() (*Conn, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := len(p.idle) - 1; last >= 0 {
		conn := p.idle[last]
		p.idle = p.idle[:last]
		return conn, nil
	}
	if time.Since(p.failedAt) < retryAfter {
		return nil, p.failure
	}
	return nil, nil
}

// Put gives back a connection that has no open transaction.
// A broken one takes the idle ones with it, since they reach the same server.
func (p *Pool) Put(conn *Conn) {
	if conn.broken || conn.retired {
		conn.close()
		p.CloseIdle()
	} else {
		p.mu.Lock()
		p.idle = append(p.idle, conn)
		p.mu.Unlock()
	}
	<-p.slots
}

// Do lends a connection to work, and a new one if the first turns out to be lost.
// So work must be safe to repeat.
func (p *Pool) Do(work func(*Conn) error) error {
	for retried := false; ; retried = true {
		conn, err := p.Get()
		if err != nil {
			return err
		}
		if err = work(conn); err != nil {
			conn.Rollback()
		}
		lost := conn.broken
		p.Put(conn)
		if err == nil || !lost || retried {
			return err
		}
	}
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
