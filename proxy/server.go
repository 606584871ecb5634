// Package proxy relays MySQL client connections and hands their hot updates to the batcher.
//
// To follow one UPDATE, read session.go, statement.go, recognise.go and merge.go, in that order.
package proxy

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/batcher"
	"github.com/hotrow/hotrow/internal/backend"
	"github.com/hotrow/hotrow/internal/bucket"
	"github.com/hotrow/hotrow/internal/catalog"
	"github.com/hotrow/hotrow/internal/certs"
	"github.com/hotrow/hotrow/internal/hotspot"
	"github.com/hotrow/hotrow/internal/metrics"
	"github.com/hotrow/hotrow/internal/rules"
	"github.com/hotrow/hotrow/internal/socket"
	"github.com/hotrow/hotrow/rewrite"
)

const (
	// shutdownGrace is how long open transactions and running statements get to finish.
	shutdownGrace = 10 * time.Second
	acceptRetry   = 50 * time.Millisecond
)

// Server is one proxy.
type Server struct {
	config  *rules.Config // as at start-up; what a reload changes is in rules
	log     *slog.Logger
	metrics *metrics.Metrics
	pool    *backend.Pool
	batcher *batcher.Batcher
	shapes  rewrite.Cache
	graph   *catalog.Graph

	lacksSnapshotIsolation atomic.Bool // the server has no such variable

	behind  behindServer
	buckets *bucket.Manager
	tracker *hotspot.Tracker

	rules     atomic.Pointer[ruleSet]
	reloading sync.Mutex
	ready     atomic.Bool
	stopping  atomic.Bool
	running   sync.WaitGroup

	mu       sync.Mutex
	sessions map[*session]uint32 // to the connection id, once the server has given one
}

// New returns a Server that has neither connected nor started to listen.
func New(config *rules.Config, m *metrics.Metrics, log *slog.Logger) (*Server, error) {
	if err := checkNetworks(config, log); err != nil {
		return nil, err
	}
	backendTLS, err := certs.ForBackend(config.Backend.TLS)
	if err != nil {
		return nil, err
	}
	pool := backend.NewPool(config.Backend, backendTLS, config.Limits.BackendConnections)
	s := &Server{
		config: config, log: log, metrics: m, pool: pool, graph: catalog.NewGraph(pool),
		batcher: batcher.New(pool, config.Limits, log), sessions: map[*session]uint32{},
	}
	s.rules.Store(&ruleSet{})
	m.WatchBacklog(func() (int, time.Time) { return s.rules.Load().backlog() })
	return s, nil
}

// Ready reports whether the Server takes clients.
func (s *Server) Ready() bool { return s.ready.Load() }

// Serve takes clients until ctx ends. Then it lets what is in flight finish, and flushes everything.
func (s *Server) Serve(ctx context.Context) (err error) {
	defer s.pool.CloseIdle()
	defer s.graph.Close()
	if err := s.startBehind(ctx); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.closeBehind()) }()
	s.buckets = bucket.NewManager(s.pool, s.log)
	defer func() { err = errors.Join(err, s.closeBuckets()) }()
	if err := s.reload(s.config, true); err != nil {
		return err
	}
	listener, err := listen(s.config.Listen)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() {
		s.ready.Store(false)
		_ = listener.Close()
	})
	s.log.Info("listening", "address", s.config.Listen, "backend", s.config.Backend.Address, "rules", len(s.config.Rules))
	s.ready.Store(ctx.Err() == nil)
	s.accept(listener)
	s.endSessions()
	return nil
}

// Drain flushes everything that is pending, and waits for it.
func (s *Server) Drain(ctx context.Context) error {
	s.rules.Load().hurry(false)
	return errors.Join(s.drainBehind(ctx), s.drainBuckets(ctx))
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
		session := newSession(s, socket.Quick(client))
		if !s.admit(session) {
			session.refuse(mysql.ER_CON_COUNT_ERROR, "Too many connections (hotrow's limits.connections)")
			_ = client.Close()
			continue
		}
		s.running.Go(func() {
			defer s.dismiss(session)
			session.run()
		})
	}
}

func (s *Server) admit(session *session) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.sessions) >= s.config.Limits.Connections {
		return false
	}
	s.sessions[session] = 0
	s.metrics.Connections.Inc()
	return true
}

func (s *Server) identify(session *session, connectionID uint32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sessions[session] = connectionID
}

func (s *Server) dismiss(session *session) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.sessions, session)
	s.metrics.Connections.Dec()
}

// interrupt ends the wait of a statement that the server, which sees its connection idle, cannot.
func (s *Server) interrupt(connectionID uint32) {
	s.eachSession(func(session *session, id uint32) {
		if id == connectionID {
			select {
			case session.interrupted <- struct{}{}:
			default:
			}
		}
	})
}

func (s *Server) eachSession(visit func(*session, uint32)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for session, id := range s.sessions {
		visit(session, id)
	}
}

func (s *Server) endSessions() {
	s.log.Info("draining")
	s.stopping.Store(true)
	s.rules.Load().hurry(true)
	s.eachSession(func(session *session, _ uint32) { session.wake() })
	cutOff := time.AfterFunc(shutdownGrace, func() {
		s.log.Warn("closing connections that are still busy")
		s.eachSession(func(session *session, _ uint32) { session.hangUp() })
	})
	defer cutOff.Stop()
	s.running.Wait()
}
