package proxy

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hotrow/hotrow/internal/behind"
	"github.com/hotrow/hotrow/internal/catalog"
	"github.com/hotrow/hotrow/internal/journal"
	"github.com/hotrow/hotrow/internal/rules"
)

// drainPatience is how long a reload waits for what is pending, and a shutdown for the next row of it.
const drainPatience = 5 * time.Second

// behindServer is what ack: journal and ack: memory need of a Server.
type behindServer struct {
	options    behind.Options
	lock       io.Closer // of state_dir; nil if it could not be had
	lockErr    error
	stopDrains func() error
	store      atomic.Pointer[behind.Store] // nil until a rule needs it
}

// startBehind takes state_dir and replays its journal, before any rule is loaded.
// An instance that writes nothing behind can do without the directory.
func (s *Server) startBehind(ctx context.Context) error {
	b := &s.behind
	b.options = behind.Options{Dir: s.config.StateDir, Pool: s.pool, Graph: s.graph, Metrics: behind.NewMetrics(s.metrics), Log: s.log}
	if b.lock, b.lockErr = journal.Lock(b.options.Dir); b.lockErr != nil {
		inUse := errors.Is(b.lockErr, journal.ErrLocked)
		if inUse && slices.ContainsFunc(s.config.Rules, func(r rules.Rule) bool { return behind.Wants(&r) }) || !inUse && behind.HasJournal(b.options.Dir) {
			return b.lockErr
		}
		s.log.Warn("hotrow drain, ack: journal and ack: memory are not available", "error", b.lockErr)
		return nil
	}
	if _, err := behind.Replay(ctx, b.options, s.config.Rules, false); err != nil {
		return errors.Join(err, b.lock.Close())
	}
	var err error
	if b.stopDrains, err = behind.ListenForDrains(b.options.Dir, s.Drain); err != nil {
		s.log.Error("hotrow drain is not available", "error", err)
		b.stopDrains = func() error { return nil }
	}
	return nil
}

// adoptBehind runs before next is in use, at start-up too.
func (s *Server) adoptBehind(next *ruleSet) error {
	b := &s.behind
	if b.store.Load() != nil || !slices.ContainsFunc(next.rules, func(r *rule) bool { return behind.Wants(r.Rule) }) {
		return nil
	}
	if errors.Is(b.lockErr, journal.ErrLocked) {
		return b.lockErr
	}
	if b.lockErr != nil {
		s.log.Error("cannot use state_dir, so updates wait for their commit until a restart", "error", b.lockErr)
		return nil
	}
	store, err := behind.Open(b.options)
	b.store.Store(store)
	return err
}

// retireBehind runs once next is in use. Until a table has drained, its statements go on waiting for what is pending.
func (s *Server) retireBehind(next *ruleSet) {
	store := s.behind.store.Load()
	if store == nil {
		return
	}
	entries := make([]*catalog.Entry, len(next.rules))
	for i, r := range next.rules {
		entries[i] = r.Entry
	}
	ctx, cancel := context.WithTimeout(context.Background(), drainPatience)
	defer cancel()
	if err := store.SetRules(ctx, entries, s.config.Limits.PendingRows); err != nil {
		s.log.Warn("a changed rule is still draining", "error", err)
	}
}

func (s *Server) drainBehind(ctx context.Context) error {
	if store := s.behind.store.Load(); store != nil {
		return store.Drain(ctx)
	}
	return nil
}

// closeBehind runs when the last session has ended.
func (s *Server) closeBehind() error {
	b := &s.behind
	if b.lock == nil {
		return nil
	}
	err := b.stopDrains()
	if store := b.store.Load(); store != nil {
		err = errors.Join(err, store.Close(drainPatience))
	}
	return errors.Join(err, b.lock.Close())
}
