package bucket

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hotrow/hotrow/internal/base/backoff"
	"github.com/hotrow/hotrow/internal/base/timing"
	"github.com/hotrow/hotrow/internal/config/rules"
	"github.com/hotrow/hotrow/internal/server/backend"
	"github.com/hotrow/hotrow/rewrite"
)

const (
	// trustWait is how long a statement waits for the registry to be read.
	trustWait = 3 * timing.Stall
	// quietWait bounds a wait for other transactions, which may be waiting for the waiter.
	quietWait = timing.Stall / 2
)

var (
	// errUnknown means that any row may be split.
	errUnknown = errors.New("cannot tell which rows are split into buckets; hotrow's log has the cause")
	// errUnreachable is an errUnknown that probeSQL can resolve.
	errUnreachable = fmt.Errorf("%w", errUnknown)
)

type tableName struct{ schema, name string }

// bucketTable is one table's split rows, this instance's and the others'.
type bucketTable struct {
	tableName
	manager  *manager
	registry registry
	pool     *backend.Pool
	log      *slog.Logger
	wake     chan struct{} // the keeper

	rule             atomic.Pointer[rules.Rule] // nil if it has gone; set under mu
	views            versions[*splitView]       // published by the keeper
	trustedUntil     atomic.Pointer[time.Time]
	usedAt           atomic.Int64 // by a statement, in Unix nanoseconds
	dormant, willing atomic.Bool
	failure          atomic.Pointer[error]     // of the keeper's last step
	watchedAt        atomic.Pointer[time.Time] // until when the watch has seen no other instance since the table went dormant
	// The definition is out of date while the count of DDL is ahead of the count that the keeper has followed.
	redefinitions, followed atomic.Uint64

	mu       sync.Mutex
	rows     map[string]*trackedRow // by the key text of the statements
	splits   []*split
	reaping  map[claimID]bool
	maySplit bool
	vetoed   bool                            // a live instance has no buckets in its rule
	paused   backoff.Backoff[rewrite.Reason] // of every row
}

func newTable(m *manager, name tableName) *bucketTable {
	t := &bucketTable{
		tableName: name, manager: m, registry: newRegistry(name.schema, name.name), pool: m.shared.Share().In(name.schema),
		log: m.log.With("rule", name.schema+"."+name.name), wake: make(chan struct{}, 1), rows: map[string]*trackedRow{}, reaping: map[claimID]bool{},
	}
	t.rule.Store(m.rules[name])
	t.views.publish(&splitView{})
	t.trustedUntil.Store(&time.Time{})
	t.watchedAt.Store(&time.Time{})
	t.failure.Store(new(error))
	return t
}

func (t *bucketTable) isTrusted() bool { return time.Now().Before(*t.trustedUntil.Load()) }

// tableView is a table as one statement knows it.
type tableView struct {
	*bucketTable
	*splitView
	loan    *borrowed[*splitView]
	unknown error // any row may be split, though the layout may still serve to read totals
}

// borrow returns a view whose loan must be released.
func (t *bucketTable) borrow(patient bool) tableView {
	t.usedAt.Store(time.Now().UnixNano())
	if wanted := t.redefinitions.Load(); t.followed.Load() < wanted {
		await(trustWait, func() bool { return t.followed.Load() >= wanted })
	}
	if !t.isTrusted() {
		nudge(t.wake)
		patient = patient && len(t.views.peek().claims) > 0
		await(trustWait, func() bool { return t.isTrusted() || *t.failure.Load() != nil && !patient })
	}
	unknown := errUnreachable
	if t.isTrusted() {
		unknown = nil
	} else if errors.Is(*t.failure.Load(), errOtherFormat) {
		unknown = errUnknown
	}
	loan := t.views.borrow()
	return tableView{t, loan.value, loan, unknown}
}

// counterNames lists the columns that have buckets, as far as is known.
func (t *bucketTable) counterNames() (names []string) {
	if layout := t.views.peek().layout; layout != nil {
		for _, c := range layout.counters {
			names = append(names, c.Name)
		}
	} else if rule := t.rule.Load(); rule != nil {
		names = slices.Clone(rule.Columns)
	}
	return names
}

// redefined says that the table's definition may have changed. The next borrow waits for it to be read.
func (t *bucketTable) redefined() {
	t.redefinitions.Add(1)
	nudge(t.wake)
}

func (t *bucketTable) configure(rule *rules.Rule) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.rule.Load() == rule {
		return
	}
	t.rule.Store(rule)
	for _, s := range t.splits {
		if !wantsBuckets(rule) || rule.Buckets != len(s.users) {
			s.dismiss("the rule changed")
		}
	}
	nudge(t.wake)
}

// pause stops splitting any row for a while, and tells the operator why.
func (t *bucketTable) pause(reason rewrite.Reason, why string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	isNew := t.paused.Pause(reason, timing.LongestBackoff)
	if isNew {
		t.log.Warn("rows of this table are not split for a while", "reason", reason, "because", why, "pause", timing.LongestBackoff)
	}
	for _, s := range t.splits {
		s.dismiss(why)
	}
}

func (t *bucketTable) retire(layout *tableLayout, c claim) error {
	defer nudge(t.wake)
	return t.withFoldConn(func(conn *backend.Conn) error { return layout.retire(conn, c) })
}

// withFoldConn lends a connection that keeps its place in a long queue for a row's lock.
func (t *bucketTable) withFoldConn(work func(*backend.Conn) error) error {
	return t.manager.folds.In(t.schema).Do(func(conn *backend.Conn) error {
		if _, err := conn.RunIfWritable("SET innodb_lock_wait_timeout=10"); err != nil {
			return err
		}
		return work(conn)
	})
}

// hasSplit needs t.mu.
func (t *bucketTable) hasSplit(c claim) bool {
	return slices.ContainsFunc(t.splits, func(s *split) bool { return s.id == c.id })
}

func (t *bucketTable) drain(ctx context.Context) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	own := filter(t.views.peek().claims, func(c claim) bool { return c.owner == t.manager.id })
	for _, s := range t.splits {
		s.dismiss("drained")
		own = append(own, s.claim)
	}
	for slices.ContainsFunc(own, func(c claim) bool { return t.hasSplit(c) || c.isIn(t.views.peek().claims) }) {
		if ctx.Err() != nil {
			return fmt.Errorf("buckets of %s.%s are not folded yet; nothing is lost, and hotrow settle folds them: %w", t.schema, t.name, ctx.Err())
		}
		t.yield()
	}
	return nil
}

// yield needs t.mu, and lets it go for a moment.
func (t *bucketTable) yield() {
	t.mu.Unlock()
	time.Sleep(awaitStep)
	t.mu.Lock()
}

// awaitQuiet yields until a condition holds, for quietWait at most.
func (t *bucketTable) awaitQuiet(condition func() bool) {
	for deadline := time.Now().Add(quietWait); !condition() && time.Now().Before(deadline); {
		t.yield()
	}
}
