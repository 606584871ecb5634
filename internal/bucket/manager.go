package bucket

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/hotrow/hotrow/internal/backend"
	"github.com/hotrow/hotrow/internal/rules"
	"github.com/hotrow/hotrow/internal/safely"
)

const (
	registryConnections = 2
	foldConnections     = 4
)

type tableName struct{ schema, table string }

// Manager follows the tables that have buckets, by this instance's rules or by another's.
type Manager struct {
	id     instanceID
	shared *backend.Pool
	// Heartbeats must not queue behind folds, nor folds behind the flushes that they hold up.
	registry, folds *backend.Pool
	log             *slog.Logger

	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	mu     sync.Mutex // also makes its holder the publisher of tables
	rules  map[tableName]*rules.Rule
	tables versions[[]*Table]
}

// NewManager returns a Manager with no rules. Until some table has buckets, it uses only the shared pool.
func NewManager(shared *backend.Pool, log *slog.Logger) *Manager {
	m := &Manager{
		id: newID[instanceID](), shared: shared.Share(), log: log,
		registry: shared.Annex(registryConnections), folds: shared.Annex(foldConnections),
	}
	m.ctx, m.stop = context.WithCancel(context.Background())
	m.tables.publish(nil)
	m.running.Go(func() { safely.Keep(log, m.watch) })
	return m
}

// Hold returns the tables that a statement must ask about. No other is split before Release.
func (m *Manager) Hold() *Held[[]*Table] { return m.tables.hold() }

// Table returns one of the tables that Hold would, or nil.
func (m *Manager) Table(schema, name string) *Table {
	for _, t := range m.tables.peek() {
		if t.Schema == schema && t.Name == name {
			return t
		}
	}
	return nil
}

// Configure sets the rules. A table that loses its rule is still followed, since
// other instances may go on splitting it.
func (m *Manager) Configure(all []*rules.Rule) {
	m.mu.Lock()
	m.rules = map[tableName]*rules.Rule{}
	for _, rule := range all {
		name := tableName{rule.Schema, rule.Table}
		if m.rules[name] = rule; wantsBuckets(rule) {
			m.follow(name)
		}
	}
	for _, t := range m.tables.peek() {
		t.configure(m.rules[tableName{t.Schema, t.Name}])
	}
	m.mu.Unlock()
}

func wantsBuckets(rule *rules.Rule) bool { return rule != nil && rule.Buckets > 0 && !rule.Observe }

// follow needs m.mu.
func (m *Manager) follow(name tableName) {
	if m.Table(name.schema, name.table) != nil || m.ctx.Err() != nil {
		return
	}
	t := newTable(m, name, m.rules[name])
	m.tables.publish(append(slices.Clone(m.tables.peek()), t))
	m.running.Go(func() { safely.Keep(t.log, t.keep) })
}

// allKnow reports whether every statement in flight began knowing of a table.
func (m *Manager) allKnow(t *Table) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.tables.always(func(tables []*Table) bool { return slices.Contains(tables, t) })
}

// Drain folds this instance's buckets into their base rows. Rows that stay contended are split again.
func (m *Manager) Drain(ctx context.Context) error {
	for _, t := range m.tables.peek() {
		if err := t.drain(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Close drains for good, once the last statement has ended.
func (m *Manager) Close(ctx context.Context) error {
	m.Configure(nil)
	err := m.Drain(ctx)
	m.stop()
	m.running.Wait()
	m.registry.CloseIdle()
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

// await polls a condition that soon comes true, and returns false if it has not within limit.
func await(limit time.Duration, condition func() bool) bool {
	for deadline := time.Now().Add(limit); !condition(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

func nudge(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}
