package backend

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/internal/base/backoff"
	"github.com/hotrow/hotrow/internal/base/timing"
	"github.com/hotrow/hotrow/internal/config/rules"
)

// ErrAccount marks a login that failed because of hotrow's account, as opposed to a server that is away or full.
var ErrAccount = errors.New("hotrow's account cannot log in")

type accountError struct{ error }

func (accountError) Is(target error) bool { return target == ErrAccount }
func (e accountError) Unwrap() error      { return e.error }

func refusesAccount(code uint16) bool {
	const (
		passwordExpired, accountLocked, insecureTransport, tooManyFailures = 1862, 3118, 3159, 3955
		mariaDBBlocked, mariaDBLocked                                      = 4150, 4151
	)
	return slices.Contains([]uint16{
		mysql.ER_ACCESS_DENIED_ERROR, mysql.ER_ACCESS_DENIED_NO_PASSWORD_ERROR, mysql.ER_HOST_NOT_PRIVILEGED,
		mysql.ER_NOT_SUPPORTED_AUTH_MODE, mysql.ER_PLUGIN_IS_NOT_LOADED, mysql.ER_MUST_CHANGE_PASSWORD,
		passwordExpired, accountLocked, insecureTransport, tooManyFailures, mariaDBBlocked, mariaDBLocked,
	}, code)
}

// account is one version of the backend's settings, and what logins with them have shown.
type account struct {
	config rules.Backend
	gates  map[string]*gate // by address

	mu       sync.Mutex
	failure  error     // of the latest login that showed whether the account works
	testedAt time.Time // when that began
}

func newAccount(config rules.Backend, addresses []string) *account {
	a := &account{config: config, gates: map[string]*gate{}}
	for _, address := range addresses {
		a.gates[address] = &gate{turn: make(chan struct{}, 1)}
	}
	return a
}

func (a *account) note(began time.Time, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if (err == nil || errors.Is(err, ErrAccount)) && !began.Before(a.testedAt) {
		a.failure, a.testedAt = err, began
	}
}

func (a *account) verdict() (testedAt time.Time, failure error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.testedAt, a.failure
}

// TestAccount logs in afresh, unless a login has shown within maxAge whether the account works, and returns an ErrAccount or nil.
// Open connections prove nothing, since they outlive their password. With no maxAge, it also tries a password that was just refused.
func (p *Pool) TestAccount(maxAge time.Duration) error {
	to := p.site.target.Load()
	if testedAt, failure := to.verdict(); to.config.User == "" || time.Since(testedAt) < maxAge {
		return failure
	}
	if maxAge == 0 {
		for _, g := range to.gates {
			g.refused.Store(nil)
		}
	}
	conn, err := p.site.connect(to)
	if err == nil {
		conn.close()
	} else if errors.Is(err, ErrAccount) {
		return err
	}
	return nil
}

// TestProxyProtocol logs in to the primary, behind a PROXY header if it is MariaDB.
func (p *Pool) TestProxyProtocol() error {
	v, to := p.site.current(), p.site.target.Load()
	if v.primary == nil {
		return v.doubt
	}
	conn, err := attempt{target: to, address: v.primary.Address, timeout: loginTimeout, announce: true}.connect(v.primary.term)
	if err == nil {
		conn.close()
	} else if to.config.User == "" && errors.Is(err, ErrAccount) && ErrorCode(err) != mysql.ER_HOST_NOT_PRIVILEGED {
		return nil // it has come as far as it can with no account
	}
	return err
}

// gate keeps a wrong password from using up the failed logins that a server allows an account.
type gate struct {
	turn    chan struct{} // logins go one by one, so that one refusal holds back those behind it
	refused atomic.Pointer[refusal]
}

type refusal struct {
	password string
	err      error
	pause    backoff.Backoff[struct{}]
}

// pass runs login, or repeats the server's refusal of the same password.
func (g *gate) pass(password string, login func() error) error {
	select {
	case g.turn <- struct{}{}:
		defer func() { <-g.turn }()
	case <-time.After(timing.Stall / 4): // the login ahead may be on a dead path
	}
	r := refusal{password: password}
	if last := g.refused.Load(); last != nil && last.password == password {
		r = *last
	}
	if r.pause.IsPaused() {
		return r.err
	}
	r.err = login()
	if r.err == nil {
		g.refused.Store(nil)
	} else if ErrorCode(r.err) == mysql.ER_ACCESS_DENIED_ERROR {
		r.pause.Double(struct{}{}, timing.Staleness)
		g.refused.Store(&r)
	}
	return r.err
}
