package behind

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/hotrow/hotrow/internal/base/backoff"
	"github.com/hotrow/hotrow/internal/base/metrics"
	"github.com/hotrow/hotrow/internal/base/safely"
	"github.com/hotrow/hotrow/internal/server/backend"
	"github.com/hotrow/hotrow/internal/server/catalog"
	"github.com/hotrow/hotrow/internal/server/schema"
	"github.com/hotrow/hotrow/internal/sql/sqltext"
	"github.com/hotrow/hotrow/rewrite"
)

// table is the pending rows of one table. It outlives its rule for as long as it has any.
type table struct {
	store                       *store
	schema, name, quoted, label string
	positions                   *positionTable
	pool                        *backend.Pool
	metrics                     *metrics.Rule
	log                         *slog.Logger
	wake                        chan struct{}
	stop                        context.CancelFunc

	// The rest is guarded by store.mu.

	entry *catalog.Entry // the rule under which what is pending was acknowledged
	next  *catalog.Entry // differs from entry during a drain; nil if the rule is gone

	definition *schema.Table     // the version that rows and reads are named and planned by
	adds, sets rewrite.ColumnSet // every column that an early update has added to or stored in
	// snapshotOverlays are paused after a snapshot met a read that none could serve. Snapshots then begin with a flush.
	snapshotOverlays backoff.Backoff[struct{}]

	rows        map[string]*pendingRow // by identity
	pending     map[*pendingRow]bool
	retaining   map[*pendingRow]bool // with flushed layers that a view needs
	recentReads map[signature]*recentRead
	looking     map[signature]chan struct{}
	fences

	queues      [priorities][]*pendingRow // for the flusher
	unrequested time.Time                 // when the oldest change came that no flush has been asked for; zero if there is none
	flushTime   time.Duration             // a moving average
	waiting     int                       // flushes that wait for a row's lock
	parked      []*pendingRow
	unparking   bool          // a timer runs
	progress    chan struct{} // closed when a flush ends
	obstacle    error         // why the last flush did not get through
}

// ensureTable returns a rule's table, which starts under that rule if it is new. It needs s.mu.
func (s *store) ensureTable(entry *catalog.Entry) *table {
	rule := entry.Rule
	if t := s.table(rule.Schema, rule.Table); t != nil {
		return t
	}
	label := rule.Schema + "." + rule.Table
	alive, stop := context.WithCancel(s.alive)
	t := &table{
		store: s, schema: rule.Schema, name: rule.Table, quoted: sqltext.TableName(rule.Schema, rule.Table), label: label,
		positions: s.positionsIn(rule.Schema), pool: s.Pool.Share().In(rule.Schema),
		metrics: s.Metrics.Rule(label), log: s.Log.With("rule", label),
		wake: make(chan struct{}, 1), stop: stop, entry: entry, flushTime: firstFlushTime, progress: make(chan struct{}),
		rows: map[string]*pendingRow{}, pending: map[*pendingRow]bool{}, retaining: map[*pendingRow]bool{},
		recentReads: map[signature]*recentRead{}, looking: map[signature]chan struct{}{},
		fences: fences{lateByRow: map[string]*lateUpdates{}},
	}
	s.setAside.WithLabelValues(label) // alerts need these series before their first count
	s.lostFlushes.WithLabelValues(label)
	tables := append(slices.Clone(s.allTables()), t)
	s.tables.Store(&tables)
	s.workers.Go(func() { safely.Keep(t.log, func() { t.keepFlushing(alive) }) })
	return t
}

// adoptRule switches to the next rule once nothing of the old one is pending.
func (t *table) adoptRule() {
	if t.next != nil && t.next != t.entry && len(t.pending) == 0 {
		t.entry = t.next
		t.wakeFlusher()
	}
}

// adoptDefinition reports whether rows are named by this version of the table, or can be from now on.
func (t *table) adoptDefinition(definition *schema.Table) bool {
	if t.definition == nil || definition != t.definition && definition.Fingerprint != t.definition.Fingerprint {
		if len(t.pending) > 0 {
			return false
		}
		t.adds, t.sets = 0, 0
		t.wide.released = t.store.tick()
	}
	t.definition = definition
	return true
}

// currentDefinition may wait for the server, so store.mu must not be held.
func (t *table) currentDefinition() *schema.Table {
	t.store.mu.Lock()
	entry := t.entry
	t.store.mu.Unlock()
	return entry.Table()
}
