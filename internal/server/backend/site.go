package backend

import (
	"crypto/tls"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hotrow/hotrow/internal/config/rules"
)

const queryTimeout = time.Minute

// site is what a Pool and its annexes have in common.
type site struct {
	addresses []string
	target    atomic.Pointer[target]
	watchdog  watchdog
	doubtedAt atomic.Pointer[time.Time] // connections that were open then may be on a dead path, or have outdated privileges

	// These find the primary among the addresses.
	view    atomic.Pointer[view]
	watched atomic.Bool
	looking sync.Mutex
	probes  []*probe // none for a single address

	// As of the latest login.
	variables   atomic.Pointer[Variables]
	environment atomic.Pointer[Environment]
}

// target is how new connections log in.
type target struct {
	*account
	tls *tls.Config
}

func newSite(config rules.Backend, tlsConfig *tls.Config) *site {
	s, first := &site{addresses: config.Addresses()}, &view{outdated: make(chan struct{})}
	if len(s.addresses) == 1 {
		first.primary = newPrimary(config.Address)
	} else {
		for _, address := range s.addresses {
			s.probes = append(s.probes, &probe{Standing: Standing{Address: address}})
		}
	}
	s.view.Store(first)
	s.target.Store(&target{newAccount(config, s.addresses), tlsConfig})
	s.doubtedAt.Store(new(time.Time))
	s.environment.Store(new(Environment))
	s.watchdog.site, s.watchdog.overdue = s, map[*wait]bool{}
	return s
}

// Use sets how connections log in from now on. Those of another account are not lent again. The addresses stay.
func (p *Pool) Use(config rules.Backend, tlsConfig *tls.Config) {
	next := &target{p.site.target.Load().account, tlsConfig}
	if !config.Equal(next.config) {
		next.account = newAccount(config, p.site.addresses)
	}
	p.site.target.Store(next)
}

// Uses reports whether connections log in with these settings.
func (p *Pool) Uses(config rules.Backend) bool { return config.Equal(p.site.target.Load().config) }

// connect logs in to the primary.
func (s *site) connect(to *target) (*Conn, error) {
	began, v := time.Now(), s.current()
	if v.primary == nil {
		to.note(began, v.doubt)
		return nil, v.doubt
	}
	conn, err := attempt{target: to, address: v.primary.Address, timeout: loginTimeout, site: s}.connect(v.primary.term)
	to.note(began, err)
	if err != nil {
		return nil, err
	}
	conn.site, conn.timeout = s, queryTimeout
	conn.primary, conn.stopFollowing = v.primary, v.primary.OnDemotion(func() {
		time.AfterFunc(DemotionGrace, func() { _ = conn.socket.Close() }) // a server that is gone would never answer
	})
	return conn, nil
}

// doubtConnections keeps all that are open from being lent again.
func (s *site) doubtConnections() {
	now := time.Now()
	s.doubtedAt.Store(&now)
}

func (s *site) mayLend(conn *Conn, to *target) bool {
	return conn.account == to.account && !conn.primary.Demoted() &&
		conn.Environment == *s.environment.Load() && conn.openedAt.After(*s.doubtedAt.Load())
}
