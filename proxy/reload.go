package proxy

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/hotrow/hotrow/internal/client/session"
	"github.com/hotrow/hotrow/internal/config/rules"
	"github.com/hotrow/hotrow/internal/net/certs"
	"github.com/hotrow/hotrow/internal/server/backend"
	"github.com/hotrow/hotrow/internal/server/catalog"
)

// Reload puts the rules and certificates of config in use. After an error the old ones stay.
// A rule whose table cannot be read for now is no error: it starts to work when the table can.
func (s *Server) Reload(config *rules.Config) error { return s.reload(config, false) }

// reload prepares, which may fail and changes nothing, and then switches, which cannot fail.
func (s *Server) reload(config *rules.Config, starting bool) error {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	next, err := s.prepare(config, starting)
	if err != nil {
		return err
	}
	return s.use(next)
}

// use puts a set in use with the rules that its configuration and today's contention call for. It needs s.reloading.
func (s *Server) use(files loaded) (err error) {
	next := newRuleSet(files, s.rulesFor(files))
	var finishers []func(switched bool)
	for i := 0; i < len(s.modes) && err == nil; i++ {
		var finish func(bool)
		finish, err = s.modes[i].Prepare(next.rules)
		if err == nil {
			finishers = append(finishers, finish)
		}
	}
	if err == nil {
		s.switchTo(next)
	}
	for _, finish := range finishers {
		finish(err == nil)
	}
	return err
}

// prepare lets a rule that does not fit pass at start-up: there are no old ones to keep, and the application needs its database.
func (s *Server) prepare(config *rules.Config, starting bool) (next loaded, err error) {
	next.config = config
	next.clientTLS, err = certs.ForClients(config.TLS, s.config.StateDir, s.config.Listen, s.log)
	if err != nil {
		return next, err
	}
	next.backendTLS, err = certs.ForBackend(config.Backend.TLS)
	if err != nil || starting {
		return next, err
	}
	trial := backend.NewPool(config.Backend, next.backendTLS, 1)
	defer trial.CloseIdle()
	if err := s.tryAccount(config.Backend, trial); err != nil {
		return next, err
	}
	if config.Backend.ProxyProtocol && !s.rules.Load().config.Backend.ProxyProtocol {
		if err := trial.TestProxyProtocol(); err != nil {
			return next, fmt.Errorf("with backend.proxy_protocol no client could log in; see the server's proxy_protocol_networks: %w", err)
		}
	}
	for i := range config.Rules {
		if s.rules.Load().inUse(&config.Rules[i]) != nil {
			continue
		}
		if err := catalog.Fits(&config.Rules[i], trial); err != nil {
			return next, err
		}
	}
	return next, nil
}

// tryAccount keeps a mistyped password from replacing one that works, and a reload from succeeding over a broken account.
func (s *Server) tryAccount(settings rules.Backend, trial *backend.Pool) error {
	switch {
	case settings.User == "":
	case s.pool.Uses(settings):
		if err := s.pool.TestAccount(0); err != nil {
			return fmt.Errorf("%w: %w", backend.ErrAccount, err)
		}
	default:
		if err := trial.Do(func(*backend.Conn) error { return nil }); err != nil {
			return fmt.Errorf("the new backend settings do not work: %w", err)
		}
	}
	return nil
}

// inUse returns the rule that is equal to wanted wherever that stands in its file, or nil.
func (set *ruleSet) inUse(wanted *rules.Rule) *session.Rule {
	r := set.find([]byte(wanted.Schema), []byte(wanted.Table), false)
	if r == nil {
		return nil
	}
	moved := *r.Rule
	moved.At, moved.ColumnsAt, moved.KeysAt = wanted.At, wanted.ColumnsAt, wanted.KeysAt
	if !reflect.DeepEqual(&moved, wanted) {
		return nil
	}
	return r
}

func (s *Server) rulesFor(next loaded) (all []*session.Rule) {
	add := func(wanted *rules.Rule) {
		r := s.rules.Load().inUse(wanted)
		if r == nil {
			r = &session.Rule{Entry: catalog.NewEntry(wanted, s.pool, s.metrics, s.log)}
		}
		r.Asleep.Store(next.sleeps(wanted) && s.contention.tables[keyOf(wanted)] == nil)
		all = append(all, r)
	}
	for i := range next.config.Rules {
		add(&next.config.Rules[i])
	}
	for _, key := range slices.Sorted(maps.Keys(s.contention.tables)) {
		table := s.contention.tables[key]
		if wanted := next.config.Covering(table.schema, table.name); wanted != nil && wanted.Pattern != "" {
			wanted.SharesLabel = !s.contention.labelled[key]
			add(wanted)
		}
	}
	return all
}

func (s *Server) switchTo(next *ruleSet) {
	s.pool.Use(next.config.Backend, next.backendTLS)
	defer s.proofs.forget()
	for _, r := range next.rules {
		if r.Queue != nil {
			continue
		}
		if !next.isLazy() {
			_ = r.Load() // it logs what is wrong
		}
		r.Queue = s.batcher.Queue(r.Entry)
	}
	for _, r := range s.rules.Swap(next).rules {
		if next.inUse(r.Rule) != r {
			r.Queue.Hurry(true)
		}
	}
}
