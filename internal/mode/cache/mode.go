// Package cache is reads: cached. It answers an autocommit point read with the bytes that the
// server sent a moment ago, for the same statement, to a connection with the same account and settings.
//
// A refill is some client's own read, which goes through the other modes as usual. No write
// drops a reply. Instead each connection remembers which rows it has used, and takes no reply from before that.
//
// Read handler.go, touches.go and store.go, in that order.
package cache

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/hotrow/hotrow/internal/client/session"
)

type mode struct {
	store  *store
	rules  atomic.Pointer[[]*session.Rule] // those with a cache
	misses *prometheus.CounterVec
}

// Start starts the mode. It must come first, to see the statements that other modes answer.
func Start(_ context.Context, env session.Env) (session.Mode, error) {
	add, m := promauto.With(env.Metrics.Registry), &mode{store: newStore(maxBytes)}
	m.misses = add.NewCounterVec(prometheus.CounterOpts{
		Name: "hotrow_not_cached_total", Help: "Autocommit reads of a table with reads: cached that went to the server, by reason.",
	}, []string{"rule", "reason"})
	add.NewGaugeFunc(prometheus.GaugeOpts{Name: "hotrow_cache_bytes", Help: "Memory that cached replies take."}, m.store.size)
	m.rules.Store(new([]*session.Rule))
	return m, nil
}

func (m *mode) Prepare(next []*session.Rule) (func(bool), error) {
	cached := slices.DeleteFunc(slices.Clone(next), func(r *session.Rule) bool { return r.Rule.ReadCache == 0 || r.Rule.Observe })
	return func(switched bool) {
		if !switched || slices.Equal(cached, *m.rules.Load()) {
			return
		}
		for _, r := range cached {
			m.misses.WithLabelValues(r.Rule.Name(), string(reasonRefill))
		}
		m.rules.Store(&cached)
		m.store.expireAll()
	}, nil
}

func (m *mode) Open(client session.Client) session.Handler {
	return &handler{Client: client, mode: m, rules: m.rules.Load()}
}

func (*mode) Close() error { return nil }
