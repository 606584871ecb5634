package bucket

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/hotrow/hotrow/batcher"
	"github.com/hotrow/hotrow/internal/base/safely"
	"github.com/hotrow/hotrow/internal/base/timing"
	"github.com/hotrow/hotrow/internal/client/session"
	"github.com/hotrow/hotrow/internal/config/rules"
	"github.com/hotrow/hotrow/internal/server/backend"
	"github.com/hotrow/hotrow/internal/server/catalog"
	"github.com/hotrow/hotrow/rewrite"
)

const (
	heartbeatConnections = 2
	foldConnections      = 4
	// foldLimit is how long hotrow waits at its end for the locks of its split rows.
	foldLimit = 2 * timing.Silence
	awaitStep = timing.Moment / 10
)

// ruleSet never changes once it is made.
type ruleSet map[tableName]*rules.Rule

func wantsBuckets(rule *rules.Rule) bool { return rule != nil && rule.Buckets > 0 && !rule.Observe }

// manager follows the tables that have buckets, by this instance's rules or by another's.
type manager struct {
	id     instanceID
	shared *backend.Pool
	// Heartbeats must not queue behind folds, nor folds behind the flushes that they hold up.
	heartbeats, folds *backend.Pool
	log               *slog.Logger

	ctx     context.Context
	stop    context.CancelCauseFunc
	running sync.WaitGroup

	mu     sync.Mutex // also makes its holder the publisher of tables
	rules  ruleSet
	tables versions[[]*bucketTable]
}

// Start starts the mode. Until some table has buckets, it uses only the shared pool.
func Start(_ context.Context, env session.Env) (session.Mode, error) {
	m := &manager{
		id: instanceID(rand.Int64()), shared: env.Pool.Share(), log: env.Log,
		heartbeats: env.Pool.Annex(heartbeatConnections), folds: env.Pool.Annex(foldConnections),
	}
	m.ctx, m.stop = context.WithCancelCause(context.Background())
	env.Batcher.UseDetours(func(r *rules.Rule) batcher.Detour { return detour{m, tableName{r.Schema, r.Table}} })
	m.tables.publish(nil)
	m.running.Go(func() { safely.Keep(m.log, m.watch) })
	return m, nil
}

// Prepare folds the tables that are to be written behind, which knows nothing of buckets.
// No row of theirs is split until their rule keeps that from happening.
func (m *manager) Prepare(next []*session.Rule) (func(bool), error) {
	all := ruleSet{}
	for _, r := range next {
		all[tableName{r.Rule.Schema, r.Rule.Table}] = r.Rule
	}
	var views []tableView
	finish := func(switched bool) {
		if switched {
			m.configure(all)
		}
		for _, view := range views {
			view.loan.release()
		}
	}
	m.discover(all)
	for _, r := range next {
		t := m.table(tableName{r.Rule.Schema, r.Rule.Table})
		if t == nil || r.Queue != nil || r.Rule.Ack == rules.AckCommit {
			continue
		}
		view := t.borrow(true)
		views = append(views, view)
		err := view.unknown
		if err == nil {
			err = view.unsplit("")
		}
		if err != nil {
			finish(false)
			return nil, r.Rule.At.Errorf("ack: %s needs the table's buckets folded first: %w", r.Rule.Ack, err)
		}
	}
	return finish, nil
}

// configure sets the rules. A table that loses its rule is still followed, since
// other instances may go on splitting it.
func (m *manager) configure(all ruleSet) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.rules = all
	for name, rule := range all {
		if wantsBuckets(rule) {
			m.follow(name)
		}
	}
	for _, t := range m.tables.peek() {
		t.configure(all[t.tableName])
	}
}

// follow needs m.mu.
func (m *manager) follow(name tableName) {
	if m.table(name) == nil && m.ctx.Err() == nil {
		t := newTable(m, name)
		m.tables.publish(append(slices.Clone(m.tables.peek()), t))
		m.running.Go(func() { safely.Keep(t.log, t.keep) })
	}
}

func (m *manager) table(name tableName) *bucketTable {
	for _, t := range m.tables.peek() {
		if t.tableName == name {
			return t
		}
	}
	return nil
}

// allKnow reports whether every statement in flight began knowing of a table.
func (m *manager) allKnow(t *bucketTable) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.tables.always(func(tables []*bucketTable) bool { return slices.Contains(tables, t) })
}

func (m *manager) Open(client session.Client) session.Handler {
	return &handler{Client: client, manager: m}
}

// Manages leaves out a side table that is empty and that the rule does not use: this instance objects before another splits a row.
func (m *manager) Manages(reach *catalog.Reach, snapshotAt time.Time) bool {
	return slices.ContainsFunc(m.tables.peek(), func(t *bucketTable) bool {
		if !reach.Touches(t.schema, t.name) {
			return false
		}
		view := t.borrow(false)
		defer view.loan.release()
		return view.unknown != nil || view.layout != nil && wantsBuckets(t.rule.Load()) || view.splitSince("", cmp.Or(snapshotAt, time.Now()))
	})
}

// Flush has nothing to wait for: what is in buckets has committed.
func (*manager) Flush(session.Client, *rewrite.Update) (string, error) { return "", nil }

// Drain folds this instance's buckets into their base rows. Rows that stay contended are split again.
func (m *manager) Drain(ctx context.Context) error {
	for _, t := range m.tables.peek() {
		if err := t.drain(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (m *manager) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), foldLimit)
	defer cancel()
	m.configure(nil)
	err := m.Drain(ctx)
	m.stop(errors.New("hotrow stops"))
	m.running.Wait()
	m.heartbeats.CloseIdle()
	m.folds.CloseIdle()
	return err
}

// sleep returns early on a signal, and false if ctx has ended.
func sleep(ctx context.Context, d time.Duration, signal <-chan struct{}) bool {
	select {
	case <-time.After(d):
	case <-signal:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// await polls a condition that soon comes true, for limit at most.
func await(limit time.Duration, condition func() bool) {
	for deadline := time.Now().Add(limit); !condition() && time.Now().Before(deadline); {
		time.Sleep(awaitStep)
	}
}

func nudge(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}
