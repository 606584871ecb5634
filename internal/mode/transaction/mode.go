// Package transaction relieves a row that transactions queue for: it is transactions: auto, group and merge.
//
// A transaction is a script: what it has sent since its first write or lock, with a digest of each reply. It can be
// moved, by running the script on another connection and comparing. It is always in one of these states:
//
//   - Alone, on its own connection.
//   - Ahead: likewise, but its sums on contended rows are answered at once and held (ahead.go).
//   - In its turn, as a guest on the connection of a group's host (turn.go, guest.go; the host is group.go and window.go).
//   - At home, on its own connection for good, with no script (home.go).
//
// Read handler.go first.
package transaction

import (
	"context"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/hotrow/hotrow/batcher"
	"github.com/hotrow/hotrow/internal/client/borrow"
	"github.com/hotrow/hotrow/internal/client/session"
	"github.com/hotrow/hotrow/internal/config/rules"
	"github.com/hotrow/hotrow/internal/server/catalog"
	"github.com/hotrow/hotrow/rewrite"
)

// Why a transaction is not grouped, or is rolled back.
const (
	reasonOptions     rewrite.Reason = "options"
	reasonWrote       rewrite.Reason = "wrote_earlier"
	reasonNoWait      rewrite.Reason = "nowait"
	reasonObjects     rewrite.Reason = "temporary_table_or_lock"
	reasonSession     rewrite.Reason = "session"
	reasonUnshareable rewrite.Reason = "unshareable"
	reasonSnapshot    rewrite.Reason = "snapshot"
	reasonSlow        rewrite.Reason = "slow"
	reasonNoGain      rewrite.Reason = "no_gain"
	reasonDeadlock    rewrite.Reason = "deadlock"
	reasonFailed      rewrite.Reason = "group_failed"
	reasonDiffers     rewrite.Reason = "reply_differs"
)

// table is one that has the setting.
type table struct {
	*session.Rule
	rule   *rules.Rule // whose Group is nil under transactions: merge
	ledger *ledger     // nil unless its sums are held. It outlives a change of the rule.
	listed atomic.Pointer[listedKeys]
}

func (t *table) takesTurns() bool { return t.rule.Group != nil }

func (t *table) routeIn(reach *catalog.Reach) catalog.Route {
	return reach.To(t.rule.Schema, t.rule.Table)
}

// isEager means that every transaction is taken to be one of many.
func (t *table) isEager() bool { return t.Queue.Interval() > 0 }

// plan is what a reload replaces.
type plan struct {
	tables     []*table
	takesTurns bool   // some table does
	kept       string // names the tables that other modes keep
}

func (p *plan) find(r *session.Rule) *table {
	for _, t := range p.tables {
		if r.Covers(t.rule.Schema, t.rule.Table) {
			return t
		}
	}
	return nil
}

type mode struct {
	plan          atomic.Pointer[plan]
	pace          pace
	shapes        rewrite.Cache // of the first among several statements
	keepers       session.Keeper
	bucketRefusal BucketRefusal
	metrics       borrow.Metrics
	rolledBack    *prometheus.CounterVec
}

// Starter returns what starts the mode.
func Starter(bucketRefusal BucketRefusal) session.Starter {
	return func(_ context.Context, env session.Env) (session.Mode, error) {
		m := &mode{keepers: env.Keepers, bucketRefusal: bucketRefusal}
		m.metrics = borrow.NewMetrics(env, batcher.Transaction, borrow.Series{
			Groups:     prometheus.CounterOpts{Name: "hotrow_transaction_groups_total", Help: "Groups of transactions, by result."},
			NotGrouped: prometheus.CounterOpts{Name: "hotrow_transactions_not_grouped_total", Help: "Transactions on a row under transactions: auto or group that committed alone, by reason."},
			Sizes:      prometheus.HistogramOpts{Name: "hotrow_group_transactions", Help: "Transactions in each committed group.", Buckets: prometheus.ExponentialBuckets(2, 2, 8)},
			Waiting:    prometheus.GaugeOpts{Name: "hotrow_group_waiting_transactions", Help: "Transactions that wait for their turn."},
		})
		m.rolledBack = promauto.With(env.Metrics.Registry).NewCounterVec(prometheus.CounterOpts{
			Name: "hotrow_transactions_rolled_back_total", Help: "Transactions that hotrow failed with 1213, by reason.",
		}, []string{"rule", "reason"})
		m.plan.Store(new(plan))
		return m, nil
	}
}

func (m *mode) Prepare(next []*session.Rule) (func(bool), error) {
	p := new(plan)
	for _, r := range next {
		rule := r.Rule
		if rule.Ack != rules.AckCommit || rule.Buckets > 0 {
			p.kept += rule.Name() + " "
		}
		if r.Asleep.Load() || rule.Group == nil && !rule.MergeTransactions {
			continue
		}
		p.tables, p.takesTurns = append(p.tables, m.tableFor(r)), p.takesTurns || rule.Group != nil
	}
	return func(switched bool) {
		if switched {
			m.plan.Store(p)
			for _, r := range next {
				m.startSeries(r.Rule.Name())
			}
		}
	}, nil
}

// tableFor keeps the table of a rule that stays, since rows are told apart by it.
func (m *mode) tableFor(r *session.Rule) *table {
	before, t := m.plan.Load().find(r), &table{Rule: r, rule: r.Rule}
	switch {
	case before != nil && before.Rule == r:
		return before
	case !r.Rule.MergeTransactions || r.Rule.Observe:
	case before != nil && before.ledger != nil:
		t.ledger = before.ledger
	default:
		t.ledger = &ledger{bucketRefusal: m.bucketRefusal}
	}
	return t
}

// startSeries has them exist from the start.
func (m *mode) startSeries(name string) {
	m.metrics.Start(name)
	for _, reason := range []rewrite.Reason{reasonSlow, reasonUnshareable, reasonDeadlock, reasonFailed, reasonDiffers} {
		m.rolledBack.WithLabelValues(name, string(reason))
	}
}

func (m *mode) Open(client session.Client) session.Handler {
	return &handler{Client: client, mode: m, ordinary: true}
}

func (*mode) Close() error { return nil }
