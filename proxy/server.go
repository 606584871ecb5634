// Package proxy relays MySQL client connections and hands their hot updates to the batcher.
//
// To follow one UPDATE, start at statement.go.
package proxy

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/batcher"
	"github.com/hotrow/hotrow/internal/base/metrics"
	"github.com/hotrow/hotrow/internal/base/safely"
	"github.com/hotrow/hotrow/internal/base/timing"
	"github.com/hotrow/hotrow/internal/client/session"
	"github.com/hotrow/hotrow/internal/config/rules"
	"github.com/hotrow/hotrow/internal/net/socket"
	"github.com/hotrow/hotrow/internal/server/backend"
	"github.com/hotrow/hotrow/internal/server/catalog"
	"github.com/hotrow/hotrow/internal/tool/hotspot"
	"github.com/hotrow/hotrow/rewrite"
)

const acceptRetry = 2 * timing.Moment

// Server is one proxy.
type Server struct {
	config  *rules.Config // as at start-up; what a reload changes is in rules
	log     *slog.Logger
	metrics *metrics.Metrics
	pool    *backend.Pool
	batcher *batcher.Batcher
	shapes  rewrite.Cache
	graph   *catalog.Graph

	proofs     sharedProofs
	contention contention

	accountChanges atomic.Uint64 // statements such as REVOKE that have passed

	starters []session.Starter
	modes    []session.Mode
	keepers  keepers
	address  atomic.Pointer[string]
	tracker  *hotspot.Tracker

	rules     atomic.Pointer[ruleSet]
	reloading sync.Mutex
	ready     atomic.Bool
	stop      atomic.Pointer[stop] // nil until the port closes
	running   sync.WaitGroup

	mu          sync.Mutex
	connections map[*connection]uint32 // to the connection id, once the server has given one
	dismissedAt instant                // the latest connection
}

// New returns a Server that has neither connected nor started to listen.
func New(config *rules.Config, m *metrics.Metrics, log *slog.Logger) (*Server, error) {
	if err := checkNetworks(config, log); err != nil {
		return nil, err
	}
	pool, err := backend.Open(config.Backend, config.Limits.BackendConnections)
	if err != nil {
		return nil, err
	}
	s := &Server{
		config: config, log: log, metrics: m, pool: pool, graph: catalog.NewGraph(pool),
		batcher: batcher.New(pool, config.Limits, log), connections: map[*connection]uint32{},
	}
	s.contention.found = make(chan contendedTable, maxContended)
	s.contention.tables, s.contention.labelled = map[string]*contendedTable{}, map[string]bool{}
	s.rules.Store(&ruleSet{loaded: loaded{config: config}})
	s.address.Store(&config.Listen)
	s.registerHealth()
	m.WatchBacklog(func() (int, time.Time) { return s.rules.Load().backlog() })
	return s, nil
}

// Use gives the Server its modes, in the order in which they are asked. Call it before Serve.
func (s *Server) Use(modes ...session.Starter) { s.starters = append(s.starters, modes...) }

// Address is where the Server takes clients, once it is Ready.
func (s *Server) Address() string { return *s.address.Load() }

// Ready reports whether the Server takes clients.
func (s *Server) Ready() bool { return s.ready.Load() }

// Blind reports whether hotrow's own fault keeps it from choosing a server for clients.
func (s *Server) Blind() bool { return s.pool.Blind() }

// Serve takes clients until ctx ends, and for the shutdown delay. Then it lets what is in flight finish, and flushes everything.
func (s *Server) Serve(ctx context.Context) (err error) {
	keepWaiting := func() {}
	defer func() { keepWaiting() }() // only after the modes have closed
	defer s.pool.CloseIdle()
	defer s.graph.Close()
	defer s.pool.Watch(s.log, s.leaveReplacedServer)()
	defer s.watchForAbandoned()()
	defer s.batcher.Close()
	env := session.Env{
		Config: s.config, Pool: s.pool, Graph: s.graph, Batcher: s.batcher, Metrics: s.metrics, Log: s.log, Keepers: &s.keepers, Drain: s.Drain,
		Waiting: func(kind batcher.Kind) int { return s.rules.Load().waiting(kind) },
	}
	for _, start := range s.starters {
		mode, startErr := start(ctx, env)
		if startErr != nil {
			return startErr
		}
		s.modes = append(s.modes, mode)
		if keeper, ok := mode.(session.Keeper); ok {
			s.keepers = append(s.keepers, keeper)
		}
		defer func() { err = errors.Join(err, mode.Close()) }()
	}
	if err := s.reload(s.config, true); err != nil {
		return err
	}
	if s.rules.Load().waits { // no table has been read, and sessions are compared with hotrow's own
		_ = s.pool.Do(func(*backend.Conn) error { return nil }) // the watch reports a failure
	}
	listener, err := listen(s.config.Listen)
	if err != nil {
		return err
	}
	address := listener.Addr().String()
	s.address.Store(&address)
	s.log.Info("listening", "address", address, "backend", strings.Join(s.config.Backend.Addresses(), ","), "rules", len(s.config.Rules)+len(s.config.Patterns))
	s.ready.Store(ctx.Err() == nil)
	context.AfterFunc(ctx, func() {
		if s.Ready() {
			s.serveOn(s.rules.Load().config.Shutdown)
		}
		s.ready.Store(false)
		_ = listener.Close()
	})
	var following sync.WaitGroup
	following.Go(func() { safely.Keep(s.log, func() { s.followContention(ctx) }) })
	s.accept(listener)
	keepWaiting = s.pool.GiveUpOnSilence(shutdownGrace)
	s.endConnections()
	following.Wait()
	return nil
}

// Drain flushes everything that is pending, and waits for it.
func (s *Server) Drain(ctx context.Context) error {
	if !s.Ready() {
		return errors.New("hotrow is starting or stopping")
	}
	s.rules.Load().hurry(false)
	return s.keepers.Drain(ctx)
}

func (s *Server) accept(listener net.Listener) {
	for {
		client, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil { // most likely out of file descriptors
			s.log.Error("cannot accept a client", "error", err)
			time.Sleep(acceptRetry)
			continue
		}
		c := newConnection(s, socket.Quick(client))
		if !s.admit(c) {
			c.refuse(mysql.ER_CON_COUNT_ERROR, "Too many connections (hotrow's limits.connections)")
			_ = client.Close()
			continue
		}
		s.running.Go(func() {
			defer s.dismiss(c)
			c.run()
		})
	}
}

func (s *Server) admit(c *connection) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.connections) >= s.config.Limits.Connections {
		return false
	}
	s.connections[c] = 0
	s.metrics.Connections.Inc()
	return true
}

func (s *Server) identify(c *connection, connectionID uint32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.connections[c] = connectionID
}

func (s *Server) dismiss(c *connection) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.connections, c)
	s.dismissedAt = now()
	s.metrics.Connections.Dec()
}

func (s *Server) interrupt(connectionID uint32) {
	s.eachConnection(func(c *connection, id uint32) {
		if id == connectionID {
			c.interrupt()
		}
	})
}

func (s *Server) eachConnection(visit func(*connection, uint32)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c, id := range s.connections {
		visit(c, id)
	}
}
