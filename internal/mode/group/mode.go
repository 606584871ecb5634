// Package group lets autocommit writes of one row share a commit when they cannot be summed. They run
// as they were sent, in one transaction on the connection of one of their clients, the host. The server
// computes every answer, and nobody has one before the commit.
//
// Read handler.go, host.go and send.go, in that order.
package group

import (
	"context"
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/hotrow/hotrow/batcher"
	"github.com/hotrow/hotrow/internal/base/timing"
	"github.com/hotrow/hotrow/internal/client/borrow"
	"github.com/hotrow/hotrow/internal/client/session"
	"github.com/hotrow/hotrow/internal/config/rules"
	"github.com/hotrow/hotrow/internal/server/backend"
	"github.com/hotrow/hotrow/internal/server/catalog"
	"github.com/hotrow/hotrow/internal/server/schema"
)

// checkConnections are for checking definitions, which must not wait behind a rule's flushes.
const checkConnections = 2

type mode struct {
	limits  rules.Limits
	saving  timing.Average // what a group's commit takes, less its preparations
	pool    *backend.Pool
	pins    *catalog.Pins
	log     *slog.Logger
	metrics borrow.Metrics
}

// Start starts the mode, which is on for every rule.
func Start(_ context.Context, env session.Env) (session.Mode, error) {
	metrics := borrow.NewMetrics(env, batcher.Statement, borrow.Series{
		Groups:     prometheus.CounterOpts{Name: "hotrow_groups_total", Help: "Shared transactions of unsummed statements, by result."},
		NotGrouped: prometheus.CounterOpts{Name: "hotrow_not_grouped_total", Help: "Autocommit writes of a ruled table that were neither summed nor grouped, by reason."},
		Sizes:      prometheus.HistogramOpts{Name: "hotrow_group_statements", Help: "Statements in each committed group.", Buckets: prometheus.ExponentialBuckets(1, 2, 9)},
		Waiting:    prometheus.GaugeOpts{Name: "hotrow_group_waiting_statements", Help: "Statements that wait for a group."},
	})
	return &mode{limits: env.Config.Limits, pool: env.Pool.Annex(checkConnections), pins: env.Batcher.Pins(), log: env.Log, metrics: metrics}, nil
}

func (m *mode) Prepare(next []*session.Rule) (func(bool), error) {
	return func(switched bool) {
		for i := 0; switched && i < len(next); i++ {
			m.metrics.Start(next[i].Rule.Name())
		}
	}, nil
}

func (m *mode) Open(client session.Client) session.Handler { return &handler{Client: client, mode: m} }

func (m *mode) Close() error {
	m.pool.CloseIdle()
	return nil
}

// isCurrent reports whether a server still has a table as it was loaded.
func (m *mode) isCurrent(table *schema.Table, server string) (current bool) {
	m.pins.Want(table)
	if m.pins.Confirm(table, server) {
		return true
	}
	err := m.pool.Do(func(conn *backend.Conn) error {
		results, err := conn.Run(table.CheckSQL()...)
		current = err == nil && table.IsCurrent(conn, results) && conn.Server == server
		if conn.Server != server {
			conn.Retire() // it may be the one that still reaches the old server
		}
		return err
	})
	return current && err == nil
}

// maxLone is how many statements of one row go by themselves. A group of two would cost more than it saves,
// and where commits are fast so would a larger one.
func (m *mode) maxLone() int {
	if m.saving.Get() < 0 {
		return m.limits.RowConcurrency
	}
	return 2
}
