package backend

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/hotrow/hotrow/internal/base/safely"
)

const (
	lookInterval = 250 * time.Millisecond
	// A test login follows this long after the last login of any kind.
	accountInterval, brokenAccountInterval = 30 * time.Second, 2 * time.Second
)

// Health is what is known of hotrow's account and of the servers.
type Health struct {
	Account   error  // why the latest login was refused
	Primary   string // with a list of addresses
	NoPrimary error  // why new clients get no server
	Failovers int
	Silent    int // servers that cannot be asked
}

// Health asks no server.
func (p *Pool) Health() Health {
	v := p.site.view.Load()
	_, refusal := p.site.target.Load().verdict()
	h := Health{Account: refusal, NoPrimary: v.doubt, Failovers: v.failovers, Silent: v.silent()}
	if v.primary != nil && v.standings != nil {
		h.Primary = v.primary.Address
	}
	return h
}

// Watch follows the primary and tests the account until stop is called.
// It calls replaced when a server has stopped answering and its address leads to another.
func (p *Pool) Watch(log *slog.Logger, replaced func(lastSeen time.Time)) (stop func()) {
	p.site.watchdog.replaced.Store(&replaced)
	ctx, cancel := context.WithCancel(context.Background())
	go safely.Keep(log, func() { p.watchAccount(ctx, log) }) // not waited for, since a login may take long
	var watching sync.WaitGroup
	if s := p.site; s.probes != nil {
		s.watched.Store(true)
		watching.Go(func() { safely.Keep(log, func() { s.watch(ctx, log) }) })
	}
	return func() {
		cancel()
		watching.Wait()
	}
}

func pause(ctx context.Context, d time.Duration) (goOn bool) {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

func (p *Pool) watchAccount(ctx context.Context, log *slog.Logger) {
	for broken := false; pause(ctx, time.Second); {
		interval := accountInterval
		if broken {
			interval = brokenAccountInterval
		}
		_ = p.TestAccount(interval) // it leaves a verdict, unless the server is away
		failure := p.Health().Account
		if failure != nil && !broken {
			log.Error("hotrow's account cannot log in; merging stops once its open connections are gone", "error", failure)
		} else if failure == nil && broken {
			log.Info("hotrow's account can log in again")
		}
		broken = failure != nil
	}
}

func (s *site) watch(ctx context.Context, log *slog.Logger) {
	for reported, goOn := "", true; goOn; goOn = pause(ctx, lookInterval) {
		v := s.lookAfter(s.view.Load())
		state := v.summary()
		switch {
		case state == reported:
		case v.doubt != nil:
			log.Error("new clients get no server", "error", v.doubt)
		case v.silent() > 0:
			log.Warn("a server cannot be asked whether it is writable", "primary", v.primary.Address, "servers", fmt.Sprint(v.standings))
		default:
			log.Info("new clients go to the primary", "primary", v.primary.Address, "servers", fmt.Sprint(v.standings))
		}
		reported = state
	}
	s.looking.Lock()
	defer s.looking.Unlock()
	s.watched.Store(false)
	for _, p := range s.probes {
		p.close()
	}
}

func (v *view) silent() (count int) {
	for _, s := range v.standings {
		if s.Err != nil {
			count++
		}
	}
	return count
}

// summary leaves out the wording of errors, which may differ each time.
func (v *view) summary() string {
	text := fmt.Append(nil, v.failovers, v.doubt != nil)
	for _, s := range v.standings {
		text = fmt.Append(text, s.Writable, s.Err != nil)
	}
	return string(text)
}
