// Package group lets autocommit writes of one row share a commit when they cannot be summed. They run
// as they were sent, in one transaction on the connection of one of their clients, the host. The server
// computes every answer, and nobody has one before the commit.
//
// Read handler.go, queue.go and host.go, in that order.
package group

import (
	"context"
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/hotrow/hotrow/internal/backend"
	"github.com/hotrow/hotrow/internal/catalog"
	"github.com/hotrow/hotrow/internal/schema"
	"github.com/hotrow/hotrow/internal/session"
)

// checkConnections are for checking definitions, which must not wait behind a rule's flushes.
const checkConnections = 2

type mode struct {
	queues
	log *slog.Logger
	// isCurrent reports whether a server still has a table as it was loaded.
	isCurrent func(table *schema.Table, server string) bool
	close     func()

	groups, notGrouped *prometheus.CounterVec
	sizes              *prometheus.HistogramVec
}

// The results of a group.
const (
	committed  = "committed"
	rolledBack = "rolled_back"
	unknown    = "unknown"
)

// Start starts the mode, which is on for every rule.
func Start(_ context.Context, env session.Env) (session.Mode, error) {
	add, pool := promauto.With(env.Metrics.Registry), env.Pool.Annex(checkConnections)
	m := &mode{
		queues: queues{limits: env.Config.Limits, byKey: map[key]*queue{}}, log: env.Log, close: pool.CloseIdle,
		isCurrent: func(table *schema.Table, server string) (current bool) {
			if env.Pins.Want(table); env.Pins.Confirm(table, server) {
				return true
			}
			err := pool.Do(func(conn *backend.Conn) error {
				results, err := conn.Run(table.CheckSQL()...)
				if current = err == nil && table.IsCurrent(conn, results) && conn.Server == server; conn.Server != server {
					conn.Retire() // it may be the one that still reaches the old server
				}
				return err
			})
			return current && err == nil
		},
		groups: add.NewCounterVec(prometheus.CounterOpts{
			Name: "hotrow_groups_total", Help: "Shared transactions of unsummed statements, by result.",
		}, []string{"rule", "result"}),
		notGrouped: add.NewCounterVec(prometheus.CounterOpts{
			Name: "hotrow_not_grouped_total", Help: "Autocommit writes of a ruled table that were neither summed nor grouped, by reason.",
		}, []string{"rule", "reason"}),
		sizes: add.NewHistogramVec(prometheus.HistogramOpts{
			Name: "hotrow_group_statements", Help: "Statements in each committed group.", Buckets: prometheus.ExponentialBuckets(1, 2, 9),
		}, []string{"rule"}),
	}
	add.NewGaugeFunc(prometheus.GaugeOpts{Name: "hotrow_group_waiting_statements", Help: "Statements that wait for a group."}, m.countWaiting)
	return m, nil
}

func (m *mode) Prepare(next []*session.Rule) (func(bool), error) {
	return func(switched bool) {
		for i := 0; switched && i < len(next); i++ { // so that the series exist from the start
			name := next[i].Rule.Name()
			m.sizes.WithLabelValues(name)
			m.notGrouped.WithLabelValues(name, string(session.ReasonUncontended))
			for _, result := range []string{committed, rolledBack, unknown} {
				m.groups.WithLabelValues(name, result)
			}
		}
	}, nil
}

func (m *mode) Open(client session.Client) session.Handler { return &handler{Client: client, mode: m} }

func (*mode) Manages(*catalog.Reach) bool { return false }

func (*mode) Drain(context.Context) error { return nil }

func (m *mode) Close() error {
	m.close()
	return nil
}
