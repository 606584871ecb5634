// Package catalog keeps each rule together with the current definition of its table.
package catalog

import (
	"errors"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/internal/base/metrics"
	"github.com/hotrow/hotrow/internal/base/safely"
	"github.com/hotrow/hotrow/internal/config/rules"
	"github.com/hotrow/hotrow/internal/server/backend"
	"github.com/hotrow/hotrow/internal/server/schema"
	"github.com/hotrow/hotrow/internal/sql/sqltext"
	"github.com/hotrow/hotrow/rewrite"
)

const (
	refreshAfter = 2 * time.Second
	retryAfter   = 500 * time.Millisecond
	// Statements wait for a definition that is known to have changed, until its load has taken this long.
	reloadWait = 250 * time.Millisecond
)

// ErrMisfit marks a rule that is wrong for the live schema, as opposed to a server that is away.
var ErrMisfit = errors.New("a rule does not fit the schema")

// Entry is one rule and its table. A definition that it returns may be out of date,
// so whoever writes must compare the table's fingerprint in the same transaction.
type Entry struct {
	Rule    *rules.Rule
	Metrics *metrics.Rule
	Pool    *backend.Pool // the rule's share

	log   *slog.Logger
	fixed bool

	current       atomic.Pointer[version]
	invalidations atomic.Uint64

	mu           sync.Mutex
	loading      chan struct{} // closed when the load in flight ends; nil if there is none
	loadingSince time.Time
}

// version is the outcome of one load.
type version struct {
	table         *schema.Table // the last that loaded, even if this load failed
	err           error
	expires       time.Time
	invalidations uint64 // as the load began
}

// NewEntry returns an Entry that loads its table on first use.
func NewEntry(rule *rules.Rule, pool *backend.Pool, m *metrics.Metrics, log *slog.Logger) *Entry {
	e := &Entry{Rule: rule, Metrics: m.Rule(rule.Name()), Pool: pool.Share().In(rule.Schema), log: log.With("rule", rule.Name())}
	e.current.Store(&version{})
	e.Invalidate()
	return e
}

// Fixed returns an Entry whose table is given, and never read from a server.
func Fixed(rule *rules.Rule, table *schema.Table) *Entry {
	e := &Entry{Rule: rule, fixed: true}
	e.current.Store(&version{table: table, expires: time.Now().Add(math.MaxInt64)})
	return e
}

// Table returns the table's definition, or nil if it cannot be had now.
func (e *Entry) Table() *schema.Table {
	v := e.current.Load()
	switch {
	case v.invalidations != e.invalidations.Load() && v.err == nil:
		v = e.awaitReload(reloadWait)
	case time.Until(v.expires) < 0:
		e.startLoad()
	}
	if v == nil || v.err != nil {
		return nil
	}
	return v.table
}

// LastKnown returns the last definition that loaded, however old, or nil.
func (e *Entry) LastKnown() *schema.Table { return e.current.Load().table }

// MissingGrant returns the GRANT statement without which the rule, or one of its settings, is off. It is empty if none is known.
func (e *Entry) MissingGrant() string {
	v := e.current.Load()
	if lacking := (*schema.GrantError)(nil); errors.As(v.err, &lacking) {
		return lacking.OnTable
	}
	if v.table != nil && e.Rule.NeedsMetadata() {
		return v.table.MissingMetadataGrant
	}
	return ""
}

// Invalidate says that the table may have changed.
func (e *Entry) Invalidate() {
	if e.fixed {
		return
	}
	e.invalidations.Add(1)
	if e.current.Load().err != nil { // nobody waits for a table that was failing, so start early
		e.startLoad()
	}
}

// Load reads the definition now and says what is wrong, if anything.
func (e *Entry) Load() error {
	e.invalidations.Add(1)
	return e.awaitReload(math.MaxInt64).err
}

// awaitReload returns nil once a load has taken too long.
func (e *Entry) awaitReload(tooLong time.Duration) *version {
	wanted := e.invalidations.Load()
	for {
		loaded, since := e.startLoad()
		select {
		case <-loaded:
		case <-time.After(tooLong - time.Since(since)):
			return nil
		}
		if v := e.current.Load(); v.invalidations >= wanted {
			return v
		}
	}
}

func (e *Entry) startLoad() (loaded <-chan struct{}, since time.Time) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.loading == nil {
		e.loading, e.loadingSince = make(chan struct{}), time.Now()
		go func() {
			safely.Run(e.log, e.load)
			e.mu.Lock()
			defer e.mu.Unlock()
			close(e.loading)
			e.loading = nil
		}()
	}
	return e.loading, e.loadingSince
}

func (e *Entry) load() {
	previous, invalidations := e.current.Load(), e.invalidations.Load()
	table, err := loadFor(e.Rule, e.Pool, previous.table)
	next := &version{table, nil, time.Now().Add(refreshAfter), invalidations}
	if err != nil {
		next = &version{previous.table, err, time.Now().Add(retryAfter), invalidations}
	}
	e.current.Store(next)
	e.report(previous, next)
}

func loadFor(rule *rules.Rule, pool *backend.Pool, known *schema.Table) (*schema.Table, error) {
	table, err := backend.Ask(pool, func(conn *backend.Conn) (*schema.Table, error) {
		// A held sum's error only comes late, which is not worth opening all of MariaDB's tables.
		everywhere := rule.Ack != rules.AckCommit || rule.Buckets > 0 || rule.MergeTransactions && !conn.MariaDB
		return schema.LoadWithChildren(conn, rule.Schema, rule.Table, known, everywhere)
	})
	return table, judge(rule, table, err)
}

// Fits returns an error if a rule is wrong for the live schema or the server. Only the first is an ErrMisfit.
func Fits(rule *rules.Rule, pool *backend.Pool) error {
	table, err := backend.Ask(pool, func(conn *backend.Conn) (*schema.Table, error) {
		bare := &schema.Table{Cluster: conn.Cluster}
		if rewrite.CheckRule(rule, bare) != nil {
			return schema.Load(conn, rule.Schema, rule.Table, nil)
		}
		// The rule asks for no column or key, as most with a * do, so it is enough that the table exists.
		_, err := conn.Run("SELECT 1 FROM " + sqltext.TableName(rule.Schema, rule.Table) + " LIMIT 0")
		return bare, err
	})
	err = judge(rule, table, err)
	switch {
	case errors.Is(err, ErrMisfit):
		return err
	case err == nil:
		return rewrite.CheckCluster(rule, table)
	}
	return nil
}

// judge says what the outcome of a load means for a rule.
func judge(rule *rules.Rule, table *schema.Table, err error) error {
	var lacking *schema.GrantError
	switch code := backend.ErrorCode(err); {
	case rule.Pattern != "" && errors.As(err, &lacking):
		lacking.OnTable = lacking.OnSchema // so that the next table needs none
	case code == mysql.ER_NO_SUCH_TABLE || code == mysql.ER_BAD_DB_ERROR:
		return misfit{rule.At.Errorf("table %q does not exist; create it or correct the name", rule.Name())}
	case err == nil:
		if err := rewrite.CheckRule(rule, table); err != nil {
			return misfit{err}
		}
	}
	return err
}

func (e *Entry) report(previous, next *version) {
	switch {
	case next.err != nil:
		if previous.err == nil || previous.err.Error() != next.err.Error() {
			e.log.Error("cannot use the rule; its updates are not merged", "error", next.err)
		}
	case previous.err != nil || previous.table != next.table:
		if err := rewrite.CheckCluster(e.Rule, next.table); err != nil {
			e.log.Error("the rule runs without one of its settings", "error", err)
		}
		if grant := next.table.MissingMetadataGrant; grant != "" && e.Rule.NeedsMetadata() {
			e.log.Error("hotrow's account cannot see the views and triggers that may lead to the table, "+
				"so ack, buckets and transactions are at their defaults", "run", grant)
		}
		if obstacle := rewrite.TableObstacle(e.Rule, next.table); obstacle != "" && (e.Rule.HasCounters() || rewrite.GroupObstacle(next.table) != "" && e.Rule.Group == nil) {
			e.log.Warn("the table keeps updates from merging", "reason", obstacle, "because", obstacle.Explain())
		} else {
			e.log.Info("table loaded")
		}
	}
}

type misfit struct{ error }

func (misfit) Is(target error) bool { return target == ErrMisfit }
